"""The library's messages are said again from their parts, and a user's text in them is left alone."""

import pytest

from xmsa._errors import InputError, warn
from xmsa._messages import Code, Listed, Message
from xmsa.cli.reading.reader import read
from xmsa.cli.reading.settings import Reading
from xmsa.cli.restating import analysing, restated

LABELLED = "town,n_components of x,{0}\nAyr,1,5\nBath,4,2\nCork,2,9\n"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (Message("Row {row!r}, column {column!r}", row=1, column=1), "Row 'Bath', column '{0}'"),
        (Message("{rows}; {columns}", rows=Listed([0, 2]), columns=Listed([1])), "'Ayr', 'Cork'; '{0}'"),
        (Message("{column!r}", column="n_components of x"), "'n_components of x'"),
        (Message("Lower {argument}.", argument="n_components"), "Lower --components."),
        (
            Message("{a}, {b}", a=Code("metric", "cosine"), b=Code("ridge()")),
            "--metric cosine, --method ridge",
        ),
        (Message("{a}", a=Message("pass {b}", b=Code("standardize", True))), "pass --scale zscore"),
        (Message("{a}", a=Code("seed", 3)), "seed=3"),
    ],
)
def test_parts(save, message, expected):
    assert restated(message, read(save(LABELLED), Reading())) == expected


def test_rows_without_labels_keep_their_numbers_in_the_table(save):
    data = read(save("a,b\n1,5\n,3\n4,2\n2,9\n"), Reading(drop_missing=True))
    with analysing(data):
        warn("{argument} is odd in row {row}.", argument="x", row=1)
    assert data.notes[-1] == "The table is odd in row 3."


def test_an_error_keeps_its_fields(save):
    data = read(save(LABELLED), Reading())
    with pytest.raises(InputError, match=r"^The table is odd in row Cork\.$") as caught, analysing(data):
        raise InputError("x", "{argument} is odd in row {row}.", row=2)
    assert (caught.value.argument, caught.value.row) == ("x", 2)


def test_a_row_that_the_library_refuses_is_named(run, save):
    file = save("town,a,b\nAyr,1,5\nBath,0,0\nCork,2,9\n")
    run("cluster", file, "--metric", "cosine", "--scale", "none").assert_refused("Bath")


def test_the_errors_of_a_chinese_report_are_chinese(run, save):
    arguments = ("-o", "a.html", "--lang", "zh")
    run("report", save("a,b\n1,5\n,3\n4,2\n"), *arguments, "--missing", "raise").assert_refused(
        "第 3 行", "“a”列", "--missing drop"
    )
    run("report", save(LABELLED), *arguments, "-k", 9).assert_refused("-k", "整数")
