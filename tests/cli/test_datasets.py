"""What the reader hands to the analyses: gaps, categories, panels, titles and units."""

import csv
import io

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from xmsa.cli.messages import DataError
from xmsa.cli.reading.reader import read
from xmsa.cli.reading.settings import Reading

GAPS = "a,kind,b,y\n1,None,5,2\n,some,3,8\n4,None,2,\n2,some,9,5\n7,NA,4,1\n3,None,8,6\n9,some,1,7\n"


@pytest.mark.parametrize(
    ("options", "dropped", "gaps"),
    [
        ({"missing": "drop"}, (2, 3), 0),
        ({"missing": "auto"}, (2, 3), 0),
        ({"missing": "pairwise"}, (), 2),
        ({"missing": "drop", "mixed": True}, (2, 3, 5), 0),
        ({"missing": "drop", "target": "y"}, (2, 5), 1),
        ({"drop_missing": True, "target": "y"}, (2, 3, 5), 0),
        ({"formula": "y ~ b", "formula_only": True}, (), 1),
        ({"formula": "y ~ . - a - kind", "formula_only": True}, (), 1),
    ],
)
def test_rows_keep_their_numbers_whichever_are_dropped(save, options, dropped, gaps):
    data = read(save(GAPS), Reading(**options))
    assert data.dropped == dropped
    assert data.labels.to_list() == [i for i in range(1, 8) if i not in dropped]
    assert np.isnan(data.values).sum() == gaps


def test_most_rows_are_not_dropped_unasked(save):
    with pytest.raises(DataError, match="row 2 of the file, column 'b'"):
        read(save("a,b,c\n1,,2\n,3,4\n4,2,\n2,9,1\n5,1,3\n"), Reading(missing="auto"))


def test_repeated_text_is_a_category_and_none_is_one_of_its_levels(save):
    data = read(save(GAPS), Reading(missing="pairwise"))
    assert data.frame.columns == ["a", "kind", "b", "y"]
    assert data.frame["kind"].to_list() == ["None", "some", "None", "some", None, "None", "some"]
    assert data.complete().dropped == (2, 3, 5)


def test_levels_that_look_the_same_are_one_and_those_that_nearly_do_are_noted(save):
    levels = ["Café A", "Cafe\u0301 A", "Café  Ａ", "Aa", "AA", "AA"]
    file = save("kind,a,y\n" + "\n".join(f"{kind},{i * i},{i % 4}" for i, kind in enumerate(levels)))
    data = read(file, Reading(target="y", categories=("kind",)))
    assert data.categories[0].to_list() == [*["Café A"] * 3, "Aa", "AA", "AA"]
    assert "alike: 'Aa', 'AA'." in data.notes[0]


def test_a_row_of_totals_does_not_make_the_years_a_measurement(save):
    rows = "A,2020,6,2\nA,2021,7,3\nB,2020,4,9\nB,2021,5,1\nC,2020,2,5\nC,2021,3,8\nTotal,12123,27,28\n"
    assert read(save("town,year,a,b\n" + rows), Reading()).columns == ("a", "b")


@pytest.mark.parametrize("gap", ["NA", ""])
def test_rows_to_be_predicted_may_have_no_numbers(save, gap):
    rows = f"grade,pay\na,{gap}\nb,{gap}\na,1.5\nb,4\na,2\nb,7\nb,{gap}\n\nSource: a survey\n"
    data = read(save(rows), Reading(target="pay"))
    assert data.categories[0].to_list() == list("abababb")
    np.testing.assert_array_equal(data.values[:, 0], [np.nan, np.nan, 1.5, 4, 2, 7, np.nan])


def test_numbers_can_be_categories(save):
    file = save("cylinders,a,y\n4,1,2\n6,5,1\nrotary,2,8\n4,7,3\n6,3,9\n")
    with pytest.raises(DataError, match="--categories"):
        read(file, Reading(target="y"))
    data = read(file, Reading(target="y", categories=("cylinders",)))
    assert (data.columns, data.categories[0][2]) == (("a", "y"), "rotary")


@pytest.mark.parametrize(
    ("key", "expected"),
    [("a-c", "a b c"), ("b:a-b", "b c a-b"), ("a-b", "a-b"), ("c-a,d", "a b c d"), ("c-a-b", "c a-b")],
)
def test_ranges_by_name(save, key, expected):
    data = read(save("a,b,c,a-b,d\n1,5,2,8,3\n4,2,7,1,9\n6,3,3,5,2\n"), Reading(columns=(key,)))
    assert data.columns == tuple(expected.split())


@pytest.mark.parametrize("merged", [False, True])
def test_a_panel_is_cut_into_its_periods(save, merged):
    rows = [
        f"{'' if merged and year == 2020 else town},{year},{i % 2},{i * 7 % 5 + year % 3},{i * i + year % 7}"
        for i, town in enumerate("ABC")
        for year in (2021, 2020)
    ]
    data = read(save("town,year,zone,a,b\n" + "\n".join(rows)), Reading(by="year", group="zone"))
    assert data.columns == ("a", "b")
    assert data.labels[:3].to_list() == ["A 2021", "A 2020", "B 2021"]
    periods = dict(data.periods())
    assert list(periods) == ["2020", "2021"]
    assert periods["2020"].labels.to_list() == list("ABC")
    assert periods["2020"].group.to_list() == list("010")
    np.testing.assert_array_equal(periods["2020"].values, data.values[1::2])


def test_a_column_of_vectors_is_spread(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(9, 4))
    for kind in (pl.List(pl.Float64), pl.Array(pl.Float64, 4)):
        frame = pl.DataFrame({"text": list("abcdefghi"), "v": pl.Series(vectors).cast(kind)})
        frame.write_parquet(tmp_path / "a.parquet")
        data = read(tmp_path / "a.parquet", Reading())
        assert (data.columns, data.labels[0]) == (("v1", "v2", "v3", "v4"), "a")
        np.testing.assert_array_equal(data.values, vectors)


def test_a_client_is_told_what_was_left_out_but_not_how_the_file_was_parsed(save):
    text = "Rents\ntown;id;a;b\nA;01;1,5;5\nB;02;4;2\nC;03;2;9\nTotal;;7,5;16\n"
    notes = read(save(text), Reading()).notes
    assert notes.for_client == ["Left out, as codes: 'id'.", "Left out, as a total or an average: 'Total'."]


def written(rows, kind, path):
    if kind == "xlsx":
        with xlsxwriter.Workbook(path := path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
        return path
    csv.writer(text := io.StringIO(), delimiter=kind).writerows(rows)
    (path / "a.csv").write_bytes(text.getvalue().encode("utf-8-sig"))
    return path / "a.csv"


def random_table(generator, kind, path):
    """A file in a random layout, and what it holds."""

    def maybe(value):
        return value if generator.random() < 0.5 else None

    n, p = generator.integers(9, 30), generator.integers(2, 7)
    values = (generator.lognormal(size=(n, p)) * 10.0 ** generator.integers(0, 4, p)).round(2)
    if gap := maybe(generator.choice(["", "NA", "..", "-"])):
        values[generator.integers(n), generator.integers(p)] = np.nan
    names = [f"指标 {letter}" for letter in "abcdef"[:p]]
    text = {"place": maybe([f"Site {i}" for i in range(n)]), "zone": maybe(["East", "西部", "None"] * n)}
    text = {name: cells[:n] for name, cells in text.items() if cells}
    title, unit_line = maybe("Table 3. Sites, 2020"), maybe("单位：亿元")
    units = maybe(generator.choice(["%", "元", "kg", "t/ha"], p).tolist())
    margin = [""] * generator.integers(2)
    rows = [[title]] * bool(title) + [[""] * p + [unit_line]] * bool(unit_line) + [[]] * generator.integers(2)
    rows.append([*text, *names])
    if units:
        rows.append([""] * len(text) + list(map(generator.choice(["{}", "（{}）", "[{}]"]).format, units)))
    for i, row in enumerate(values.tolist()):
        rows += [[]] * (generator.random() < 0.03)
        rows.append([*(cells[i] for cells in text.values()), *(str(gap) if np.isnan(v) else v for v in row)])
    rows += [[], ["Source: a survey of 2021"]] * generator.integers(2)
    caption = title, unit_line, dict(zip(names, units or (), strict=False))
    return written([margin + row for row in rows], kind, path), values, names, text, caption


@pytest.mark.parametrize("kind", ["xlsx", ",", ";", "\t"])
def test_any_layout_reads_back_the_same_or_stops_with_its_cause(kind, tmp_path):
    generator = np.random.default_rng(0)
    stopped = []
    for _ in range(25):
        file, values, names, text, caption = random_table(generator, kind, tmp_path)
        try:
            data = read(file, Reading(missing="pairwise"))
        except DataError as error:
            stopped.append(str(error))
            continue
        np.testing.assert_array_equal(data.values, values)
        assert data.columns == tuple(names)
        assert data.labels.to_list() == text.get("place", list(range(1, len(values) + 1)))
        categories = {cells.name: cells.to_list() for cells in data.categories}
        assert categories == {name: cells for name, cells in text.items() if name == "zone"}
        assert (data.title, data.unit_line, data.units) == caption
    assert len(stopped) < 3
    assert all(" --" in message for message in stopped)
