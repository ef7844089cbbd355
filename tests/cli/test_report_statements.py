"""What the report says holds for the numbers, on generated tables."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from xmsa.cli.report import page
from xmsa.cli.report.wording import significant

from .test_report import Page


@pytest.fixture
def table(save):
    def write(values=None, **columns):
        numbers = {} if values is None else {f"v{j}": column for j, column in enumerate(values.T)}
        return save(pl.DataFrame(numbers | columns).fill_nan(None).write_csv(null_value="NA"))

    return write


@pytest.fixture
def said(run, monkeypatch):
    """The summary of a report, and the rest of it."""
    monkeypatch.setattr(page, "_picture", lambda figure: "data:,")

    def call(file, *options):
        result = run("report", file, "-o", "report.html", *options)
        assert result.status == 0, result.err
        summary, body = Path("report.html").read_text("utf-8").split("<main>")
        Path("summary.html").write_text(summary, "utf-8")
        Path("body.html").write_text(body, "utf-8")
        return Page("summary.html").text, Page("body.html").text

    return call


def related(seed, n=60, p=5, noise=1.0):
    random = np.random.default_rng(seed)
    return random.normal(size=(n, 1)) + noise * random.normal(size=(n, p))


def least_squares(x, y, new):
    return np.c_[np.ones(len(new)), new] @ np.linalg.lstsq(np.c_[np.ones(len(x)), x], y)[0]


def test_a_ranking_must_be_asked_for(said, table):
    file = table(related(0))
    assert "Highest" not in "".join(said(file))
    assert "Highest: rows" in said(file, "--smaller-is-better", "v0")[0]


@pytest.mark.parametrize("seed", range(3))
def test_outliers_stand_apart_from_the_one_cut(run, said, table, seed):
    x = np.random.default_rng(seed).normal(size=(62, 3))
    x[:25] += 10
    x[60:] = [[60, -60, 0], [-60, 60, 0]]
    file = table(x)
    facts = run("cluster", file, "--scale", "none", "--json").facts
    assert facts["groups"] == [list(range(1, 26)), list(range(26, 61))]
    assert (facts["outliers"], facts["clusters"][-2:]) == ([61, 62], [0, 0])
    summary, body = said(file, "--sections", "rows", "--linkage", "average")
    assert "2 clusters, of 25, 35 rows. Outliers, in no cluster (2): rows 61, 62." in summary
    assert "cut into 2 clusters" in body
    assert significant(x[:25, 0].mean()) + significant(x[25:60, 0].mean()) in body


def test_rows_keep_their_numbers_and_the_summary_counts_the_dropped(said, table):
    x = related(1, n=40)
    x[[2, 5, 17, 30], 1] = np.nan
    summary, body = said(table(x), "-k", 2)
    assert "4 of the 40 rows read (10.0%)" in summary
    assert "Left out: rows 3, 6, 18, 31." in body
    members = ", ".join(re.findall(r"Cluster \d \(\d+\): rows? (.*)", body)).split(", ")
    assert sorted(map(int, members)) == sorted(set(range(1, 41)) - {3, 6, 18, 31})


@pytest.mark.parametrize("noise", [0.15, 0.3, 0.5, 3])
def test_collinearity_and_stand_ins_follow_the_correlations(said, table, noise):
    x = related(2, noise=noise)
    corr = np.corrcoef(x.T)
    body = said(file := table(x), "--sections", "data,variables")[1]
    assert ("No column is collinear" in body) == (np.linalg.inv(corr).diagonal().max() <= 10)
    claims = re.findall(r"'v(\d)' can stand for (.*) \(\|r\| is ([\d.]+)", body)
    assert bool(claims) == (np.abs(np.triu(corr, 1)).max() >= 0.8)
    for one, others, least in claims:
        assert 0.8 <= float(least) <= min(abs(corr[int(one), int(j)]) for j in re.findall(r"\d", others))
    assert "No column is collinear" not in said(file, "--target", "v0", "--sections", "data")[1]


def test_a_fit_is_headlined_by_the_rows_held_out(said, table):
    x = related(3, n=80, noise=0.5)
    x[60:, 0] *= -1
    errors = x[60:, 0] - least_squares(x[:60, 1:], x[:60, 0], x[60:, 1:])
    r2 = 1 - np.mean(errors**2) / x[60:, 0].var()
    summary = said(table(x), "--target", "v0", "--train", 60, "--sections", "regression")[0]
    assert f"no better than the mean of those rows: R² is {r2:.2f}" in summary
    assert "explains" not in summary


def test_cross_validation_of_ten_rows_leaves_each_out(run, table):
    x = related(4, n=10, p=3)
    others = ~np.eye(10, dtype=bool)
    errors = [x[i, 0] - least_squares(x[k, 1:], x[k, 0], x[[i], 1:]) for i, k in enumerate(others)]
    found = run("regress", table(x), "--target", "v0", "--json").facts["cross_validation"]
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_noise_is_not_said_to_predict_and_least_squares_can_lose(said, table):
    noise = np.random.default_rng(5).normal(size=(30, 20))
    summary = said(table(noise), "--target", "v0", "--sections", "regression")[0]
    assert (
        "Least squares regression\nIn cross-validation of 30 rows, the fit predicts 'v0' no better" in summary
    )
    assert "predicts best" in summary


def test_a_category_is_tested_whole_and_rows_with_no_target_are_predicted(run, table):
    random = np.random.default_rng(6)
    grade = np.array(["a", "b", "c"] * 13 + ["rare"])
    pay = np.exp(random.normal(size=40) + (grade == "b"))
    pay[3:5] = np.nan
    file = table(grade=grade, pay=pay)
    facts = run("regress", file, "--formula", "log(pay) ~ grade", "--json").facts
    groups = [np.log(pay[(grade == level) & ~np.isnan(pay)]) for level in np.unique(grade)]
    assert facts["term_tests"]["pvalues"] == pytest.approx([stats.f_oneway(*groups).pvalue])
    assert facts["predicted"][3:5] == pytest.approx([groups[0].mean(), groups[1].mean()])
    assert facts["cross_validation"]["n"] == 38


def test_clustered_errors(run, table):
    x = related(7, n=48, p=2)
    firm = np.arange(48) // 4
    design = np.c_[np.ones(48), x[:, 1]]
    scores = design * (x[:, 0] - least_squares(x[:, 1], x[:, 0], x[:, 1]))[:, None]
    spread = scores.reshape(12, 4, 2).sum(axis=1) @ np.linalg.inv(design.T @ design)
    facts = run("regress", table(x, firm=firm), "--target", "v0", "--cluster-by", "firm", "--json").facts
    assert facts["stderr"] == pytest.approx(np.sqrt((spread**2).sum(axis=0) * 12 / 11 * 47 / 46))


@pytest.mark.parametrize("method", ["ridge", "pcr", "pls", "stepwise"])
def test_every_method_takes_categories(run, table, method):
    file = table(related(8), kind=["a", "b", "c"] * 20)
    result = run("regress", file, "--target", "v0", "--method", method)
    assert "In cross-validation of 60 rows" in result.out, result.err


def test_a_panel_is_ranked_within_periods_on_one_scale(run, table):
    x = related(9, n=18, p=3) + np.repeat([0, 1, 2], 6)[:, None]
    file = table(x, town=list("abcdef") * 3, year=np.repeat([2020, 2021, 2022], 6))
    options = "--by", "year", "--weights", "v0=2,v1=1,v2=1", "--smaller-is-better", "v1", "--best", "v2=0:1"
    facts = run("rank", file, *options, "--json").facts
    better = np.c_[x[:, 0], -x[:, 1], -np.abs(x[:, 2] - x[:, 2].clip(0, 1))]
    scores = (60 + 40 * (better - better.min(axis=0)) / np.ptp(better, axis=0)) @ [0.5, 0.25, 0.25]
    assert facts["scores"] == pytest.approx(scores)
    assert facts["ranks"] == stats.rankdata(-scores.reshape(3, 6), axis=1).ravel().tolist()


def test_reliability_reverses_the_items_that_oppose(run, table):
    x = related(10, n=200)
    alpha = 5 / 4 * (1 - x.var(axis=0).sum() / x.sum(axis=1).var())
    (scale,) = run("factor", table(x * [1, 1, -1, 1, 1]), "--json").facts["reliability"]
    assert (scale["alpha"], scale["reversed"]) == (pytest.approx(alpha), ["v2"])


def test_many_rows_get_sizes_and_medoids_and_groups_are_counted(run, table):
    x = np.random.default_rng(11).normal(size=(300, 3)) + np.repeat([0, 9], 150)[:, None]
    file = table(x, kind=["a"] * 120 + ["b"] * 180)
    result = run("cluster", file, "--scale", "none", "--group", "kind")
    assert "for 90% of their rows, against 60%" in result.out
    assert "rows 1, 2" not in result.out
    facts = run("cluster", file, "--scale", "none", "--json").facts
    medoids = [1 + i + cdist(x[i : i + 150], x[i : i + 150]).sum(axis=0).argmin() for i in (0, 150)]
    assert (facts["sizes"], facts["medoids"]) == ([150, 150], medoids)


def test_loadings_are_sorted_and_in_one_format(run, table):
    x = np.c_[related(12, 400, 3), related(13, 400, 3)][:, [0, 3, 1, 4, 2, 5]]
    shown = run("factor", table(x), "-n", 2).out.split("Loadings\n")[1]
    cells = [line.split()[1:3] for line in shown.splitlines()[1:7]]
    assert all(re.fullmatch(r"-?\d\.\d{3}", cell) for row in cells for cell in row)
    keys = [(row.argmax(), -row.max()) for row in np.abs(np.array(cells, float))]
    assert keys == sorted(keys)


def test_the_page_has_no_notes_on_parsing(said, table):
    text = "".join(said(table(related(14, n=12), name=list("abcdefghijkl"))))
    assert not re.search("labels the rows|--[a-z]", text)


@pytest.mark.parametrize(
    ("value", "text"), [(0.00069222, "0.0006922"), (9.99996, "10.00"), (75846.4, "75,846"), (-0.0, "0")]
)
def test_significant_digits(value, text):
    assert significant(value) == text
