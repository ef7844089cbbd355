"""Files as people save them give the clean file's numbers, or one line that says what to pass."""

import gzip
import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from xmsa._runtime import memory, thresholds
from xmsa.cli.reading import formats
from xmsa.cli.reading.reader import read
from xmsa.cli.reading.settings import Reading

LABELS = ["北京", "Köln", "Lyon", "NA", "Oslo", "Porto"]
NAMES = ("income", "rent", "人口")
VALUES = np.array(
    [[1250.5, 12.5, 31], [980.25, -3, 47], [2100, 7.75, 12], [1500, 0.5, 58], [760, 9, 23], [3020.75, 4, 40]]
)


def table(separator=",", number="{:g}".format, header=("city", *NAMES), labels=LABELS):
    rows = [[label, *map(number, row)] for label, row in zip(labels, VALUES, strict=True)]
    return "".join(separator.join(row) + "\n" for row in [header, *rows] if row)


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


CLEAN = table()
HEADER, BODY = CLEAN.split("\n", 1)
TOTAL = "9611.5,30.75,211\n"

# The file, and what a note must mention.
SAVED = {
    "clean": (CLEAN, "'city' labels"),
    "no last line break": (CLEAN.rstrip(), ""),
    "byte-order mark": (CLEAN.encode("utf-8-sig"), ""),
    "windows": (CLEAN.replace("\n", "\r\n"), ""),
    "old mac": (CLEAN.replace("\n", "\r"), ""),
    "unicode text": (table("\t").replace("\n", "\r\n").encode("utf-16"), ""),
    "tabs": (table("\t"), ""),
    "bars": (table("|"), ""),
    "aligned": (table("  ", "{:10g}".format), ""),
    "tabs and spaces": (re.sub(r"(?<=\d)\t(?=-?\d+\.)", "   ", table("\t")), ""),
    "comma and space": (table(", "), ""),
    "all quoted": (re.sub("[^,\n]+", r'"\g<0>"', CLEAN), ""),
    "decimal commas": (table(";", lambda value: f"{value:g}".replace(".", ",")), "decimal commas"),
    "points between thousands": (table(";", european), "thousands separators: 'income'"),
    "quoted decimal commas": (table(",", lambda value: f'"{european(value)}"'), "decimal commas"),
    "commas between thousands": (table(",", '"{:,.2f}"'.format), "thousands separators: 'income'"),
    "spaces between thousands": (
        table(";", lambda value: european(value).replace(".", "\u202f")),
        "thousands",
    ),
    "percent": (table(",", "{:g}%".format), "% sign"),
    "currency": (table(",", "${:g}".format), "currency"),
    "typeset minus": (CLEAN.replace("-", "−"), ""),
    "exponents": (table(",", "{:.6E}".format), ""),
    "blank rows": ("\n\n" + CLEAN.replace("\n", "\n\n,,,\n") + " \n", ""),
    "blank columns": (re.sub("(?m)^(?=.)", ",", table(",,")), ""),
    "trailing separators": (CLEAN.replace("\n", ",,\n"), ""),
    "trailing separators below the header": (HEADER + "\n" + BODY.replace("\n", ",\n"), ""),
    "title": ("Cities of 2020\n\n" + CLEAN, "Cities of 2020"),
    "padded title": ('"Table 1, cities",,,\nYear:,2020,,\n' + CLEAN, "Table 1"),
    "title between spaces": ("Table 3 of the yearbook for 1995\n" + table(" "), "Table 3"),
    "separator line": ("sep=;\n" + table(";"), "sep="),
    "merged cells in the header": (f"city,money,,人口\n,income,rent,\n{BODY}", ""),
    "units": (f"{HEADER}\n,EUR,EUR,1000s\n{BODY}", "EUR"),
    "note": (CLEAN + "\nSource: the yearbook\n", "Source: the yearbook"),
    "note between spaces": (table(" ") + "Source: the yearbook of the year 1995\n", "Source"),
    "note beside": (CLEAN.replace(",12\n", ",12,,check this\n"), "check this"),
    "total": (CLEAN + "Total," + TOTAL + "Source: us,,,\n", "row 8 ('Total')"),
    "total first": (f"{HEADER}\n合 计,{TOTAL}{BODY}", "合 计"),
    "empty column": (HEADER + ",spare\n" + BODY, "empty: 'spare'"),
    "text column": (HEADER + ",kind\n" + BODY.replace("\n", ",a\n"), "text: 'kind'"),
    "written by R": (table(" ", header=NAMES), "one name short"),
}


@pytest.mark.parametrize("case", SAVED)
def test_saved_file_gives_the_clean_table(save, case):
    content, mention = SAVED[case]
    data = read(save(content), Reading())
    np.testing.assert_array_equal(data.values, VALUES)
    assert (data.columns, data.labels.to_list()) == (NAMES, LABELS)
    assert mention in " ".join(data.notes)


@pytest.mark.parametrize(
    "case", ["byte-order mark", "windows", "unicode text", "title", "decimal commas", "note"]
)
def test_long_files_are_read_as_short_ones(save, monkeypatch, case):
    content = SAVED[case][0]
    encoding = "utf-16" if case == "unicode text" else "utf-8"
    text = content if isinstance(content, str) else content.decode(encoding)
    rows = "".join(line for line in text.splitlines(keepends=True) if line.startswith(tuple(LABELS)))
    monkeypatch.setattr(formats, "_CHUNK", 2001)
    data = read(save(text.replace(rows, rows * 400).encode(encoding)), Reading(label="city"))
    np.testing.assert_array_equal(data.values, np.tile(VALUES, (400, 1)))
    assert data.labels.to_list() == LABELS * 400


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
def test_no_header(save, separator):
    text = io.StringIO()
    np.savetxt(text, VALUES, delimiter=separator)
    data = read(save(text.getvalue()), Reading())
    np.testing.assert_array_equal(data.values, VALUES)
    assert (data.columns, data.labels.to_list()) == (("x1", "x2", "x3"), [1, 2, 3, 4, 5, 6])
    assert "no header" in data.notes[0]


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        (("city", "2019", "2020", "2021"), ("2019", "2020", "2021")),
        (("city", "base", "2010", "2020"), ("base", "2010", "2020")),
        (("", "0", "1", "2"), ("0", "1", "2")),
        (("city", "a", "b", "a"), ("a", "b", "a (4)")),
        (("city", "Na", "K", "None"), ("Na", "K", "None")),
        (("x^2", "a", "b", "c"), ("a", "b", "c")),
    ],
)
def test_unusual_headers(save, header, columns):
    data = read(save(table(header=header)), Reading())
    np.testing.assert_array_equal(data.values, VALUES)
    assert data.columns == columns


def test_header_of_numpy_savetxt(tmp_path):
    np.savetxt(tmp_path / "a.txt", VALUES, header="a b c")
    assert read(tmp_path / "a.txt", Reading()).columns == ("a", "b", "c")


@pytest.mark.parametrize(
    ("heading", "labels"),
    [
        ("area", ["007", "012", "100", "031", "044", "250"]),
        ("Patient ID", ["17", "12", "12", "31", "44", "25"]),
        ("学号", [f"2020123456789012345{i}" for i in range(6)]),
        ("year", [str(year) for year in range(2001, 2007)]),
        ("", list("012345")),
    ],
)
def test_codes_label_the_rows(save, heading, labels):
    data = read(save(table(header=(heading, *NAMES), labels=labels)), Reading())
    np.testing.assert_array_equal(data.values, VALUES)
    assert data.labels.to_list() == labels
    assert ("repeated" in " ".join(data.notes)) == (len(set(labels)) < 6)


def test_a_column_that_counts_is_analysed_with_a_note(save):
    file = save(table(header=("t", *NAMES), labels=list("123456")))
    assert "--label 1" in read(file, Reading()).notes[0]
    assert read(file, Reading(label="1")).columns == NAMES


# The file, what the error must mention, and the options that settle it.
UNCLEAR = {
    "chinese encoding": (CLEAN.encode("gb18030"), ["gb18030"], ["--encoding", "gb18030"]),
    "utf-16 with no mark": (
        table(header=("a", "b", "c", "d"), labels=list("uvwxyz")).encode("utf-16-le"),
        [],
        ["--encoding", "utf-16-le"],
    ),
    "numbered header": (table(header=("city", "1", "2", "3")), ["Row 1"], ["--header"]),
    "unlabelled total": (CLEAN + "Europe," + TOTAL, ["Row 8 ('Europe')"], ["--totals", "drop"]),
    "total of rates": (CLEAN + "全国,1400,5,33\n", ["全国"], ["--totals", "drop"]),
    "missing": (CLEAN + "Rome,1,,2\nBern,NA,1,2\n", ["row 8 ('Rome'), column 'rent'"], ["--missing", "drop"]),
    "numbers in a note": (CLEAN + "\nSee,1,2,page 3\n", ["Row 9", "'page 3'"], ["--skip-footer", "1"]),
    "word for a gap": (CLEAN + "Rome,1,2,secret\n", ["--na 'secret'"], ["--na", "secret", "--drop-missing"]),
    "words in a column": (
        re.sub("\n", ",7\n", CLEAN).replace("口,7", "口,z").replace("12,7", "12,<5"),
        ["Row 4", "'<5'"],
        ["--drop", "z"],
    ),
}


@pytest.mark.parametrize("case", UNCLEAR)
def test_unclear_file_names_the_option(run, save, case):
    content, mentions, options = UNCLEAR[case]
    expected = run("rank", save(CLEAN), "--json").facts["scores"]
    run("rank", save(content)).assert_refused(options[0], *mentions)
    assert run("rank", save(content), "--json", *options).facts["scores"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "mentions"),
    [
        ("", ["No numbers"]),
        ("a,b\n1,5,2,5\n3,1,4,2\n7,5,1,0\n", ["header"]),
        ("1,5 2,5\n3,5 4,1\n7,2 1,1\n", ["--separator"]),
        ("a,b,c\nplace,2019,2020\nx,1,2\ny,4,3\n", ["Row 2", "--skip-rows 1"]),
        ("a,b\n", ["No numbers"]),
        ("a,b\n1,2\n", ["1 row"]),
        (b"PK\x03\x04\x00\x00", ["not text"]),
        (CLEAN.replace("2100", "inf"), ["Row 4", "'inf'"]),
        (CLEAN.replace("2100", "1e999"), ["Row 4", "'1e999'"]),
        (CLEAN.replace("2100", "2,100"), ["Row 4", "more cells"]),
        (CLEAN.replace("Lyon", "Lyon, FR"), ["Row 4", "'FR'"]),
        (CLEAN.replace("Lyon", '"Lyon'), ["quote"]),
        (CLEAN.replace("7.75", "7.75%"), ["'rent'", "% sign"]),
        (CLEAN.replace("Lyon,2100,7.75,12", "Lyon,,,"), ["row 4 ('Lyon')", "--missing drop"]),
        (BODY.replace("12.5", "12.x"), ["Row 1", "--no-header"]),
        (table(";").replace("7.75", "7,75"), ["'7,75'", "--decimal"]),
        ("a\tb\n1,250\t3\n2,500\t4\n7\t1\n", ["'1,250'", "--decimal"]),
        ("a;b\n1.250;3\n2.500;4\n7;1\n", ["'1.250'", "--decimal"]),
        ("a;b\n" + "1;2\n3;5\n" * 600 + "1,250;3\n", ["Row 1202", "--decimal"]),
        ("a,b\n" + "1,2\n3,5\n" * 600 + "1,250,3\n", ["Row 1202", "more cells"]),
        ("a,b,c\n4,1,2\n1,9,3\n2,3,8\n", ["--matrix", "--no-matrix"]),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_bad_file_is_one_clear_line(run, save, content, mentions):
    run("pca", save(content)).assert_refused(*mentions)


def test_decimal_option_settles_the_value(save):
    file = save("a\tb\n1,250\t3\n2,500\t4\n7\t1\n")
    assert read(file, Reading(decimal=",")).values[:, 0].tolist() == [1.25, 2.5, 7]
    assert read(file, Reading(decimal=".")).values[:, 0].tolist() == [1250, 2500, 7]


def test_a_point_that_could_set_off_thousands_is_noted(save):
    file = save("a\tb\n1.250\t3\n2.500\t4\n7\t1\n")
    assert "1.250" in read(file, Reading()).notes[0]
    assert read(file, Reading(decimal=",")).values[:, 0].tolist() == [1250, 2500, 7]


def test_dropped_rows_are_counted_and_the_rest_keep_their_numbers(save):
    data = read(save("a,b\n1,\n2,5\n\n?,1\n4,7\n5,1\n"), Reading(drop_missing=True))
    assert data.labels.to_list() == [2, 4, 5]
    assert "2 of 5 rows" in data.notes[0]


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"columns": ("人口,2",)}, ("人口", "income")),
        ({"columns": ("3-",)}, ("rent", "人口")),
        ({"columns": ("city", "rent")}, ("rent",)),
        ({"drop": ("2-3",)}, ("人口",)),
        ({"label": "rent"}, ("income", "人口")),
        ({"target": "income"}, ("rent", "人口", "income")),
    ],
)
def test_columns_by_name_or_number(save, options, columns):
    data = read(save(CLEAN), Reading(**options))
    assert data.columns == columns
    np.testing.assert_array_equal(data.values, VALUES[:, [NAMES.index(name) for name in columns]])


def test_unknown_and_ambiguous_columns(run, save):
    run("pca", save(CLEAN), "--drop", "rnet").assert_refused("'rnet'", "'rent'")
    run("pca", save(CLEAN), "--drop", "0").assert_refused("from 1 to 4")
    file = save(table(header=("", "0", "1", "2")))
    run("pca", file, "--drop", "2").assert_refused("'#4' or '#2'")
    assert run("pca", file, "--drop", "#2", "--json").facts["columns"] == ["1", "2"]


def test_workbooks(run, tmp_path):
    tiny = VALUES / 3e12
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Empty")
        for name, values in (("甲", tiny), ("Other", VALUES)):
            sheet = book.add_worksheet(name)
            sheet.merge_range("B2:E2", "A title")
            sheet.write_row("B4", ["code", 2019, 2020, 2021])
            for i, row in enumerate(values):
                sheet.write_row(4 + i, 1, [f"0{i}", *row])
    run("pca", "book.xlsx").assert_refused("'甲', 'Other'", "--sheet")
    run("pca", "book.xlsx", "--sheet", "9").assert_refused("'Other'")
    run("pca", "book.xlsx", "--sheet", "Empty").assert_refused("No numbers")
    data = read(tmp_path / "book.xlsx", Reading(sheet="甲"))
    np.testing.assert_allclose(data.values, tiny, rtol=1e-15)
    assert (data.columns, data.labels[1]) == (("2019", "2020", "2021"), "01")
    np.testing.assert_array_equal(read(tmp_path / "book.xlsx", Reading(sheet="3")).values, VALUES)


def test_parquet(run, tmp_path):
    frame = pd.DataFrame(VALUES, LABELS, NAMES).astype({"人口": "int16", "rent": "float32"})
    frame.assign(tags=[[1]] * 6, day=pd.Timestamp("2020-01-02")).to_parquet(tmp_path / "a[1].parquet")
    data = read(tmp_path / "a[1].parquet", Reading())
    np.testing.assert_array_equal(data.values, VALUES)
    assert (data.columns, data.labels.to_list()) == (NAMES, LABELS)
    assert "'tags', 'day'" in data.notes[1]
    pl.DataFrame({"a": [1.0, np.nan, 3, 4], "^b.*$": [1, 2, None, 0]}).write_parquet(tmp_path / "b.parquet")
    run("pca", "b.parquet").assert_refused(
        "row 2 of the file, column 'a'", "row 3 of the file, column '^b.*$'"
    )


@pytest.mark.parametrize(
    "array", [VALUES, np.asfortranarray(VALUES).astype(">f4"), VALUES[:3] > 12, VALUES.T]
)
def test_npy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(read(tmp_path / "a.npy", Reading(matrix=False)).values, array)


def test_files_that_are_not_what_they_say(run, save, tmp_path):
    with xlsxwriter.Workbook("book") as book:
        book.add_worksheet().write_column(0, 0, [1, 5, 2])
    pl.DataFrame(VALUES).write_parquet("frame")
    workbook, parquet = (tmp_path / "book").read_bytes(), (tmp_path / "frame").read_bytes()
    for content, name, mention in [
        (CLEAN, "a.xlsx", "ending .csv"),
        (CLEAN, "a.parquet", "ending .csv"),
        (CLEAN, "a.npy", "ending .csv"),
        (workbook, "a.csv", "ending .xlsx"),
        (parquet, "a.xls", "ending .parquet"),
        ("<html><table><tr><td>1</td>", "a.xls", "web page"),
        (gzip.compress(CLEAN.encode()), "a.tsv.gz", "Unpack"),
        ('[{"a": 1, "b": 2}]', "a.csv", "JSON"),
        (workbook[:900], "a.xlsx", "damaged"),
        (parquet[:90], "a.parquet", "damaged"),
        ("", "a.xlsx", "empty"),
    ]:
        result = run("pca", save(content, name))
        result.assert_refused(name, mention)
        assert "--encoding" not in result.err
    assert read(save(workbook, "a.xls"), Reading()).values.tolist() == [[1], [5], [2]]
    for array in (np.ones((2, 2, 2)), np.ones((3, 2), complex), np.array([[{}]])):
        np.save(tmp_path / "a.npy", array)
        run("pca", "a.npy").assert_refused("a.npy")
    run("pca", "absent.csv").assert_refused("absent.csv")


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.npy"])
def test_too_large_a_file_is_refused_with_a_way_out(run, tmp_path, monkeypatch, name):
    values = np.random.default_rng(0).normal(size=(20_000, 5))
    frame = pl.DataFrame(values)
    {"a.csv": frame.write_csv, "a.parquet": frame.write_parquet, "a.npy": lambda path: np.save(path, values)}[
        name
    ](name)
    monkeypatch.setattr(thresholds, "ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "free_memory", lambda like: 10**6)
    run("pca", name).assert_refused(name, "MB", "--max-rows")
    assert run("pca", name, "--max-rows", 500, "--json").facts["rows"] == 500


@pytest.mark.parametrize(
    "content",
    [
        "1\n.5 1\n.2 -.4 1\n.1 .3 .6 1\n",
        "1,.5,.2,.1\n,1,-.4,.3\n,,1,.6\n,,,1\n",
        ",a,b,c,d\na,1,,,\nb,.5,1,,\nc,.2,-.4,1,\nd,.1,.3,.6,1\n",
        "a 1\nb .5 1\nc .2 -.4 1\nd .1 .3 .6 1\n",
        "a;b;c;d\n1;0,5;0,2;0,1\n0,5;1;-0,4;0,3\n0,2;-0,4;1;0,6\n0,1;0,3;0,6;1\n",
    ],
)
@pytest.mark.parametrize("matrix", [True, None])
def test_correlation_matrices(save, content, matrix):
    expected = np.array([[1, 0.5, 0.2, 0.1], [0.5, 1, -0.4, 0.3], [0.2, -0.4, 1, 0.6], [0.1, 0.3, 0.6, 1]])
    data = read(save(content), Reading(matrix=matrix))
    np.testing.assert_allclose(data.moments.corr, expected)
    assert data.columns == (tuple("abcd") if "a" in content else ("x1", "x2", "x3", "x4"))
    smaller = read(save(content), Reading(matrix=matrix, drop=("2",)))
    np.testing.assert_allclose(smaller.moments.corr, expected[np.ix_([0, 2, 3], [0, 2, 3])])


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_come_back_as_written(save, seed):
    generator = np.random.default_rng(seed)
    n, p = generator.integers(3, 40), generator.integers(2, 9)
    values = (generator.normal(size=(n, p)) * 10.0 ** generator.integers(0, 4, p)).round(
        generator.choice([0, 2, 9])
    )
    separator = ",;\t "[seed % 4]
    decimal = "," if separator in ";\t" and seed % 3 else "."
    labelled, headed = generator.integers(2, size=2).astype(bool).tolist()
    frame = pd.DataFrame(
        values, [f"Site {i}" for i in range(n)], [f"rate {j}" for j in range(p)]
    ).rename_axis("site")
    text = frame.to_csv(sep=separator, decimal=decimal, index=labelled, header=headed)
    np.testing.assert_array_equal(read(save(text), Reading()).values, values)


@pytest.mark.parametrize("header", ["", "price\n"])
def test_one_column_of_decimal_commas_is_not_taken_for_two(run, save, header):
    path = save(header + "1,5\n2,25\n3,75\n10,5\n4,1\n")
    run("cluster", path).assert_refused("decimal commas", "--separator")
    assert read(path, Reading(separator=";")).values.tolist() == [[1.5], [2.25], [3.75], [10.5], [4.1]]
    assert read(save("a,b\n1,5\n2,25\n3,7\n"), Reading()).values.shape == (3, 2)


def test_the_rows_of_a_matrix_are_matched_to_its_columns_by_name(save):
    data = read(save(",a,b,c\nc,.2,.3,1\na,1,.5,.2\nb,.5,1,.3\n"), Reading(matrix=True))
    assert data.columns == ("a", "b", "c")
    assert data.values.tolist() == [[1, 0.5, 0.2], [0.5, 1, 0.3], [0.2, 0.3, 1]]
