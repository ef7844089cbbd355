"""A written workbook has whole tables, numbers as numbers and text as text."""

import zipfile

import numpy as np
import pytest
from python_calamine import CalamineWorkbook

from xmsa._results.summary import Table
from xmsa.cli.demo import TABLE
from xmsa.cli.messages import DataError
from xmsa.cli.workbook import as_workbook


def sheets(path):
    with CalamineWorkbook.from_path(path) as book:
        return {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in book.sheet_names
        }


def test_text_stays_text_and_tables_are_whole(run, save):
    labels = [
        "=1+1",
        "{=A1}",
        "007",
        "12",
        "TRUE",
        "mailto:x",
        "<r><t>x</t></r>",
        "<r>&</r>",
        "_x0041_",
        "北京",
    ]
    labels += [f"row {i}" for i in range(90)]
    x = np.random.default_rng(0).normal(size=(100, 20)).round(3)
    lines = [
        ["=name", *(f"=v{j}" for j in range(20))],
        *([a, *row] for a, row in zip(labels, x, strict=True)),
    ]
    file = save("\n".join(",".join(map(str, line)) for line in lines))
    facts = run("pca", file, "-n", 20, "--json", "-o", "out.xlsx").facts
    header, *rows = next(iter(sheets("out.xlsx").values()))
    assert [row[0] for row in (header, *rows)] == ["=name", *labels]
    np.testing.assert_allclose([row[1:] for row in rows], facts["scores"], rtol=1e-14)
    with zipfile.ZipFile("out.xlsx") as archive:
        parts = b"".join(archive.read(name) for name in archive.namelist() if "worksheets/" in name)
    assert b"<f" not in parts
    assert b"<hyperlink" not in parts


def test_sheet_names_are_valid_and_distinct(save):
    titles = ["a/b[c]:d*?\\", "A b c d", "'quoted'", "x" * 40, "X" * 41, "History", "", "\x00\n", "😀" * 20]
    found = sheets(save(as_workbook([Table(title, {"n": [i]}) for i, title in enumerate(titles)]), "a.xlsx"))
    assert list(found.values()) == [[["n"], [i]] for i in range(len(titles))]
    assert list(found)[:6] == ["a b c d", "A b c d (2)", "quoted", "x" * 31, "X" * 27 + " (2)", "History (2)"]


def test_what_has_no_value_is_blank(save):
    table = Table("t", {"a": [1, 2, 3], "b": np.array([np.nan, np.inf, 0.5]), "c": [None, "x", None]})
    assert sheets(save(as_workbook([table]), "a.xlsx"))["t"][1:] == [
        [1, "", ""],
        [2, "inf", "x"],
        [3, 0.5, ""],
    ]


@pytest.mark.parametrize("values", [range(2**20), ["x" * 2**15]])
def test_nothing_is_cut_off_to_fit(values):
    with pytest.raises(DataError, match=r"Write \.csv"):
        as_workbook([Table("t", {"a": values})])


@pytest.mark.parametrize(
    "command", ["cluster", "pca", "rank", "factor", "regress --target 2", "report --target 2"]
)
def test_every_command_writes_its_numbers_as_numbers(run, command):
    assert run(*command.split(), TABLE, "-o", "out.xlsx").status == 0
    *tables, notes = sheets("out.xlsx").values()
    texts = [cell for table in tables for row in table[1:] for cell in row[1:] if isinstance(cell, str)]
    assert [text for text in texts if text.strip("<-% ").replace(".", "").isdecimal()] == []
    assert len(tables) > 0
    assert any("'state' labels the rows" in text for _, text in notes)
