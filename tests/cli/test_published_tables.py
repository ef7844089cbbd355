"""Tables as statistics offices and spreadsheets save them, and clean tables that only look like those."""

import csv
import io

import numpy as np
import pytest
import xlsxwriter

from xmsa.cli.reading import totals
from xmsa.cli.reading.reader import read
from xmsa.cli.reading.settings import Reading

X = np.array(
    [[23, 410, 7.5, 61], [31, 275, 9.25, 48], [17, 352, 4, 77], [44, 198, 6.5, 53], [29, 521, 8, 39]]
)
X = np.vstack([X, [38, 307, 5.75, 66]])


def lines(rows=range(6), cell="{:g}".format, labels="ABCDEF", mark=","):
    return "".join(mark.join([labels[i], *map(cell, X[i])]) + "\n" for i in rows)


def total(label, rows=range(6)):
    """Sums, but for a rate in the third column."""
    sums = X[list(rows)].sum(axis=0) / [1, 1, len(rows), 1]
    return ",".join([label, *map("{:g}".format, sums)]) + "\n"


def panel(heading, years=("2020", "2021"), labels="AABBCC"):
    return f"town,{heading},a,b,c,d\n" + lines(labels=[f"{t},{years[i % 2]}" for i, t in enumerate(labels)])


HEAD, BODY, EAST, WEST = "town,a,b,c,d\n", lines(), range(3), range(3, 6)
DROP = ("--totals", "drop")

# Each holds X. With options, it must first be refused with the name of the first.
PUBLISHED = {
    "years below merged names": ["town,pay,,jobs,\n,2021,2022,2021,2022\n" + BODY],
    "years below repeated names": ["town,pay,pay,jobs,jobs\nYear,2021,2022,2021,2022\n" + BODY],
    "years above names": [",2021,2021,2022,2022\ntown,pay,jobs,pay,jobs\n" + BODY],
    "years and a word": ["town,pay,,,jobs\n,2021,2022,growth,2022\n" + BODY],
    "quarters below years": ["town,2021,,2022,\n,1,2,1,2\n" + BODY],
    "numbered columns": [HEAD + "甲,(1),(2),(3),(4)\n" + BODY],
    "names that look flagged": ["town,7 d,14 d,21 d,28 d\n" + BODY],
    "the header again": ["town,2019,2020,2021,2022\n".join(["", lines(EAST), lines(WEST)])],
    "world inside": [HEAD + lines(range(4)) + total("World") + lines(range(4, 6))],
    "unnamed total inside": [HEAD + lines(range(4)) + total("Europe") + lines(range(4, 6)), *DROP],
    "subtotals above": [HEAD + total("东部", EAST) + lines(EAST) + total("西部", WEST) + lines(WEST), *DROP],
    "named subtotals": [
        HEAD + lines(EAST) + total("小计", EAST) + lines(WEST) + total("小计", WEST) + total("合计")
    ],
    "nested, with a group of one": [
        HEAD + total("Land") + "".join(total("Part", rows) + lines(rows) for rows in ([0, 1], [2], WEST)),
        *DROP,
    ],
    "regions above all towns": [HEAD + total("N", [0, 2, 4]) + total("S", [1, 3, 5]) + BODY, *DROP],
    "aggregates": [HEAD + "Euro area (19),30,300,6,50\nHigh income,35,310,7,52\n" + BODY, *DROP],
    "mean and deviation": [HEAD + BODY + "Mean,30.3,343.8,6.8,57.3\nSD,9.8,112.4,1.8,13.6\n", *DROP],
    "median alone": [HEAD + BODY + "Median,30,329.5,7,57\n", *DROP],
    "deviation alone": [HEAD + BODY + "Std. dev.,9.8,112.4,1.8,13.6\n", *DROP],
    "unnamed mean": [HEAD + BODY + "Promedio,30.33,343.83,6.83,57.33\n", *DROP],
    "weights": [HEAD + "Weight,0.2,0.3,0.4,0.1\n" + BODY, *DROP],
    "weights as points": [HEAD + BODY + "权重,2,3,1,1\n", *DROP],
    "unnamed weights and total": [HEAD + "w,0.2,0.3,0.4,0.1\n" + BODY + total("Land"), *DROP],
    "total among rates": [HEAD + lines(EAST) + "Ruritania,30.1,2063,6.9,56\n" + lines(WEST), *DROP],
    "unnamed weighted mean": [HEAD + BODY + "Land,30.33,326.52,6.94,55.88\n", *DROP],
    "panel of numbered months": [panel("month", ("202001", "202002"))],
    "panel of short years": [panel("yr", ("21", "20"))],
    "panel of waves": [panel("wave", ("1", "2"))],
    "formulas": [HEAD + lines(cell='="{:g}"'.format)],
    "codes as formulas": ["town,area,a,b,c,d\n" + lines(labels=[f'{t},="0{ord(t)}"' for t in "ABCDEF"])],
    "margins": [HEAD + lines(EAST, "{:g} ± 3".format) + lines(WEST, "{:g}+/-0.5".format)],
    "a year for a title": [",2022\ntown,kind,a,b,c,d\n" + lines(labels=[t + ",x" for t in "ABCDEF"])],
    "panel": [panel("年份")],
    "panel in another language": [panel("vuosi")],
    "panel of numbered firms": [panel("year", labels="112233")],
    "panel of quarters": [panel("year,quarter", ("2020,1", "2020,2"))],
    "panel of months": [panel("时间", ("202011", "202012"))],
    "panel of years with their unit": [panel("年份", ("2020年", "2021年"))],
    "full-width digits": [HEAD + BODY.translate({c: c + 0xFEE0 for c in b"0123456789."})],
    "flags": ["geo,2019,2020,2021,2022\n" + lines(EAST, "{:g} bp".format) + lines(WEST, "{:g} ".format)],
    "flags in columns of their own": [
        "Dataset:,Pay\n\nTIME,2019,,2020,,2021,,2022,\nGEO (Labels)\n"
        + lines(EAST, "{:g},p".format)
        + lines(WEST, "{:g},".format)
        + "\nSpecial value\n:,not available\np,provisional\n"
    ],
    "footnotes": [
        HEAD
        + lines([0], "{:g}*".format)
        + lines([1], "{:g}¹".format)
        + lines([2], "{:g} (e)".format)
        + lines(WEST)
    ],
    "units": [HEAD + lines(cell="{:g} kg".format)],
    "ten thousands": ["地区,2019年,2020年,2021年,2022年\n" + lines(cell="{:g}万".format)],
    "colons for gaps": [HEAD + lines(EAST) + "Z,1,: c,2,:\n" + lines(WEST), "--missing", "drop"],
    "many empty years": [
        f"Data Source,Indicators,\n\nName,{','.join(map(str, range(2000, 2016)))},\n"
        + lines(labels=[t + "," * 12 for t in "ABCDEF"])
    ],
    "several answers": [
        "town,ticked,a,b,c,d\n" + lines(labels=['A,"1,3"', "B,2", 'C,"2,4"', "D,1", 'E,"1,2"', "F,4"]),
        "--drop",
        "ticked",
    ],
    "mostly below a limit": [
        "town,lead,a,b,c,d\n" + lines(labels=["A,<1", "B,<1", "C,2.5", "D,<2", "E,<1", "F,4"]),
        "--drop",
        "lead",
    ],
}


def typed(cell):
    return float(cell) if cell.isascii() and cell.replace(".", "", 1).isdecimal() else cell


@pytest.fixture(params=["csv", "xlsx"])
def publish(request, save, tmp_path):
    """Saves text as it is, or its cells in a workbook beside a sheet of notes."""

    def workbook(text):
        with xlsxwriter.Workbook(tmp_path / "table.xlsx", {"strings_to_formulas": False}) as book:
            notes, sheet = book.add_worksheet("Read me"), book.add_worksheet("Data")
            for i, row in enumerate([("Year", 2022), ("Version", 1.2), (1, "Pay is gross"), (2, "Jobs too")]):
                notes.write_row(i, 0, row)
            for i, row in enumerate(csv.reader(io.StringIO(text))):
                sheet.write_row(i, 0, list(map(typed, row)))
        return tmp_path / "table.xlsx"

    return save if request.param == "csv" else workbook


@pytest.mark.parametrize("case", PUBLISHED)
def test_published_table_gives_the_clean_result(run, publish, case):
    text, *options = PUBLISHED[case]
    file = publish(text)
    if options:
        run("pca", file).assert_refused(options[0])
    expected = np.linalg.eigvalsh(np.corrcoef(X.T))[::-1]
    assert run("pca", file, "--json", *options).facts["eigenvalues"] == pytest.approx(expected)


def test_merged_cells_give_joined_names(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for cells, name in {"A1:A2": "town", "B1:C1": "pay", "D1:E1": "jobs"}.items():
            sheet.merge_range(cells, name)
        sheet.write_row("B2", [2021, 2022, 2021, 2022])
        for i, row in enumerate(X):
            sheet.write_row(2 + i, 0, ["ABCDEF"[i], *row])
    data = read(tmp_path / "a.xlsx", Reading())
    assert (data.labels.name, *data.columns) == ("town", "pay 2021", "pay 2022", "jobs 2021", "jobs 2022")
    np.testing.assert_array_equal(data.values, X)


def test_keys_with_commas_between_tabs(save):
    keys = [f"A,PC,T,{country}" for country in "ABCDEF"]
    text = "freq,unit,sex,geo\\TIME_PERIOD\t2019 \t2020 \t2021 \t2022 \n" + lines(
        range(6), "{:g} ".format, keys, "\t"
    )
    np.testing.assert_array_equal(read(save(text), Reading()).values, X)


def test_a_decimal_option_leaves_the_true_numbers_of_a_workbook_alone(run, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["a", 1.234, "20,5", 7])
    run("cluster", "a.xlsx").assert_refused("'20,5'", "--decimal comma")
    assert read(tmp_path / "a.xlsx", Reading(decimal=",")).values.ravel().tolist() == [1.234, 20.5, 7]


@pytest.mark.parametrize("codes", [("-99", "refused"), ("-99,refused",)])
def test_codes_for_missing_values(publish, codes):
    file = publish(HEAD + "Y,refused,refused,refused,1\n" + lines(EAST) + "Z,1,-99.0,2,3\n" + lines(WEST))
    np.testing.assert_array_equal(read(file, Reading(na=codes, drop_missing=True)).values, X)


def test_a_likely_code_is_noted(save):
    assert "--na -99" in read(save(HEAD + BODY + "Z,1,-99,2,3\n"), Reading()).notes[0]


def test_rows_are_dropped_by_label(run, save):
    file = save(HEAD + BODY + '"Korea, Rep.",1,2,3,4\nY,4,3,2,1\nZ,5,5,1,1\n')
    np.testing.assert_array_equal(read(file, Reading(drop_rows=("Korea, Rep.", "Y,Z"))).values, X)
    run("pca", file, "--drop-rows", "Q").assert_refused("no row 'Q'")


@pytest.mark.parametrize(
    ("text", "mention", "harmful"),
    [
        (HEAD + lines(EAST) + "Z,1,n.d.,2,3\n" + lines(WEST), "--na 'n.d.'", "--skip-footer"),
        (HEAD + BODY + "Z,<1,<2,<1,3\n", "'<1'", "--skip-footer"),
        (HEAD + "Z,<1,<2,<1,3\n" + BODY, "'<1'", "--skip-rows"),
        (HEAD + BODY + 'Z,"1,2,4",2,1,3\n', "--drop", "--na"),
        ("a,b,c\n1,2,\n4,1,\n2,7,5\n8,3,\n", "--drop for 'c', which keeps every row", "--missing drop"),
        ("n,a,b\nA,1.2万,3\nB,3亿,4\nC,5万,1\n", "'3亿'", "--skip"),
        ("n,a,b\nA,$1,3\nB,€3,4\nC,$5,1\n", "'€3'", "--skip"),
        ("n,a,b\nA,1.2k,3\nB,3.5M,4\nC,5.1k,1\nD,800,2\n", "'3.5M'", "--skip"),
        ("n,a,b\nA,980,3\nB,1.250,4\nC,2.310,1\n", "--decimal", "--skip"),
        ("a;b\n7,25;1,3\n4,5;2\n8;2,4\n3,1;1\n6;1,2\n2;4\n", "list of answers", "--skip"),
        ("town,pay,,jobs,\nmonth,202101,202102,202101,202102\n" + BODY, "header or data", "--skip-rows 2"),
        ("n,a,b\nA,1200.5E,3\nB,-3300E,4\nC,2200A,1\nD,1800B,2\n", "'a' seems to hold numbers", "--skip"),
        ("n,a,b\nA,3,1200 A\nB,4,950 C\nC,1,2200 B\n", "'b' seems to hold numbers", "--skip"),
        ("n,a,b\nA,1200A,3\nB,950C,4\nC,2200B,1\n", "'a' seems to hold numbers", "--skip"),
        ("n,a,b\nA,12 (3.1),3\nB,9 (2.0),4\nC,14 (1.2),1\n", "'a' seems to hold numbers", "--skip"),
        ("n,a,b\nA,1:20,3\nB,2:05,4\nC,1:45,1\n", "'1:20'", "--skip"),
        ("n,lap,b\nA,11:20,3\nB,12:05,4\nC,13:45,1\n", "'11:20'", "--skip"),
        ("n,a,b\nA,▲1.5,3\nB,▼2.5,4\nC,▼0.5,1\n", "'▼2.5'", "--skip"),
        ("n,a,b\nA,▲1.5,3\nB,▲2.5,4\nC,▲0.5,1\n", "a rise", "--skip"),
        ("n,a,b\nA,10³,3\nB,500,4\nC,20,1\n", "'10³'", "--skip"),
    ],
)
def test_advice_keeps_the_data(run, save, text, mention, harmful):
    result = run("pca", save(text))
    result.assert_refused(mention)
    assert harmful not in result.err


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("n,a,b,c\n" + "".join(f"r{i},{i},{20 * i},{np.pi * i}\n" for i in range(1, 9)), (8, 3)),
        ("n,price,rent\nA,2050,1900\nB,1700,2400\nC,2600,1500\nD,950,1200\n", (4, 2)),
        ("n,gnp,year,jobs\nA,83,1947,60\nB,88,1948,61\nC,89,1949,64\n", (3, 3)),
        ("n,a,b\nHigh income,5,3\nMiddle income,2,9\nLow income,7,4\nSD,1,1\n", (4, 2)),
        ("n;a;b\nA;1,5;3\nB;2;4,5\nC;3,5;1\n", (3, 2)),
        ("n,class,stage,a,b\n1月,1班,1a,5,3\n2月,2班,2b,2,9\n3月,1班,1b,7,4\n4月,2班,2a,1,1\n", (4, 2)),
        ("n,room,start,a,b\nA,101A,9:30,5,3\nB,204B,14:05,2,9\nC,12C,8:15,7,4\n", (3, 2)),
        ("dose,a\n" + "".join(f"{2**i},{7 * i % 11}\n" for i in range(11)), (11, 2)),
        ("n,rare,a\nA,0,1\nB,0,9\nC,1,2\nD,0,4\nE,0,-7\nF,0,-6\nG,0,3\n", (7, 2)),
        ("t,a,b\n0:00,5,3\n0:30,2,9\n1:00,7,4\n", (3, 2)),
        ("trait,a,b\nWeight,71,83\nHeight,172,190\nAge,30,44\n", (3, 2)),
        ("n,a,won,b\nA,5,0,3\nA,2,1,9\nB,7,0,4\nB,1,1,1\n", (4, 3)),
        ("n,dose,a\nA,1,3\nA,2,9\nB,1,4\nB,2,1\n", (4, 2)),
        ("n,a,b\n1.1 Food,5,3\n1.2 Drink,2,9\n2.1 Shoes,7,4\n", (3, 2)),
    ],
)
def test_clean_tables_raise_no_alarm(save, text, shape):
    assert read(save(text), Reading()).values.shape == shape


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("١٢٠٠٫٥", 1200.5),
        ("١٬٢٠٠٫٥", 1200.5),
        ("△3,300.5", -3300.5),
        ("▲ 33", -33),
        ("2.2×10^3", 2200),
        ("2.5 × 10⁻²", 0.025),
        ("2200 [note 12]", 2200),
        ("3.300,-- €", 3300),
        ("3.300,-", 3300),
        ("CHF 45.–", 45),
    ],
)
def test_local_notations(save, cell, value):
    assert read(save(f"n;a;b\nA;7;3\nB;{cell};4\nC;9;1\n"), Reading()).values[1, 0] == value


def test_times_of_day_are_text_with_a_note(save):
    data = read(save("n,start,a\nA,9:30,5\nB,14:05,2\nC,8:15,7\n"), Reading())
    assert "'start' has figures such as '9:30'" in data.notes[0]


def test_waves_are_kept_when_asked_for_and_in_a_regression(save):
    file = save(panel("wave", ("1", "2")))
    assert "wave" in read(file, Reading(columns=("2-6",))).columns
    data = read(file, Reading(target="d"))
    assert "wave" in data.columns
    assert "every label" in " ".join(data.notes)


TABLES = {
    "ratings": lambda r, n, p: r.integers(1, 6, (n, p)),
    "counts": lambda r, n, p: r.poisson(np.exp(r.normal(0, 2, (n, p)))),
    "uniform": lambda r, n, p: r.integers(1, 100, (n, p)),
    "nearly proportional": lambda r, n, p: np.exp(
        r.normal(5, 1, (n, 1)) + r.normal(range(p), 0.02, (n, p))
    ).round(),
}


@pytest.mark.parametrize("kind", TABLES)
def test_no_row_of_a_random_table_is_taken_for_a_sum(kind):
    generator = np.random.default_rng(0)
    for n, p in zip(
        generator.choice([4, 6, 10, 30, 200], 25), generator.choice([2, 3, 5, 12], 25), strict=True
    ):
        with np.errstate(all="ignore"):
            assert not totals._sums(TABLES[kind](generator, n, p).astype(float)).any()


@pytest.mark.parametrize(("groups", "width"), [(3, 2), (8, 5), (5, 60), (600, 3)])
@pytest.mark.parametrize("order", [1, -1])
def test_rounded_subtotals_are_found_in_tables_of_any_size(save, groups, width, order):
    generator = np.random.default_rng(groups)
    parts = [generator.uniform(50, 900, (generator.integers(2, 6), width)) for _ in range(groups)]
    rows = np.vstack([np.vstack(parts).sum(axis=0), *(np.vstack([part.sum(axis=0), part]) for part in parts)])
    file = save("\n".join(",".join(map(str, row)) for row in rows.round(1)[::order]))
    data = read(file, Reading(totals="drop"))
    np.testing.assert_array_equal(data.values, np.vstack(parts).round(1)[::order])


# A positive number, and a negative one.
FORMATS = [
    ("{}", "-{}"),
    ("+{}", "−{}"),
    ("{} ", "({})"),
    ("{}", "{}-"),
    ("${}", "-${}"),
    (" $ {} ", " $ ({})"),
    ("{}\u00a0€", "–{}\u00a0€"),
    ("CHF {}", "CHF -{}"),
    ("{} %", "({}%)"),
    ("{} p", "-{}"),
    ("{}元", "-{}元"),
    ("{} km", "-{} km"),
]
# The separator, the decimal mark, and what sets off thousands.
LOCALES = [",.", ",.,", ";,", ";,.", ";,\u202f", ";.'", "\t.", "\t. ", "\t,", ",,.", "|."]


@pytest.mark.parametrize("seed", range(66))
def test_any_mix_of_habits_gives_the_numbers_written(save, seed):
    generator = np.random.default_rng(seed)
    n, p = generator.integers(5, 25), generator.integers(2, 7)
    values = (generator.normal(1, 1, (n, p)) * 10.0 ** generator.integers(1, 7, p)).round(2)
    separator, decimal, *group = LOCALES[seed % len(LOCALES)]
    marks = str.maketrans({".": decimal, ",": "".join(group)})
    formats = [FORMATS[i] for i in generator.integers(len(FORMATS), size=p)]

    def written(label, row):
        digits = (f"{abs(value):,.2f}".translate(marks) for value in row)
        return [label, *(form[int(v < 0)].format(d) for form, v, d in zip(formats, row, digits, strict=True))]

    titled, yearly, totalled, spaced, noted = generator.integers(2, size=5)
    rows = [written(f"Site {i}", row) for i, row in enumerate(values)]
    if totalled:
        rows.insert(generator.integers(n + 1), written("Total", values.sum(axis=0)))
    if spaced:
        rows.insert(generator.integers(n), [])
    header = ["site", *(2015 + j if yearly else f"rate {j}" for j in range(p))]
    text = io.StringIO()
    above, below = [["Table 3. Sites, 2020"], []] * titled, [[], ["Source: a survey of 2021"]] * noted
    csv.writer(text, delimiter=separator).writerows([*above, header, *rows, *below])
    data = read(save(text.getvalue()), Reading())
    np.testing.assert_array_equal(data.values, values)
    assert data.columns == tuple(map(str, header[1:]))
