"""Each option reaches its analysis: the results are those of the formulas."""

import re

import numpy as np
import polars as pl
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

N = 36
_generator = np.random.default_rng(0)
X = (_generator.normal(size=(N, 4)) + _generator.normal(size=(N, 1)) + 9).round(2)
KIND = _generator.integers(3, size=N)
Y = (X[:, :2] @ [2, -1] + 3 * KIND + _generator.normal(size=N)).round(2)
FIRM = np.arange(N) % 9


@pytest.fixture
def table(tmp_path):
    def write(x=X, **others):
        columns = dict(zip("abcd", x.T, strict=True)) | others
        pl.DataFrame(columns).fill_nan(None).write_csv(tmp_path / "table.csv")
        return tmp_path / "table.csv"

    return write


def words(codes):
    return np.array(["high", "low", "mid"])[codes]


def with_gaps(x, *places):
    x = x.copy()
    for place in places:
        x[place] = np.nan
    return x


def test_categories_predict_and_rows_with_no_target_are_predicted(run, table):
    design = np.column_stack([np.ones(N), X, KIND == 1, KIND == 2])
    expected = np.linalg.lstsq(design[3:], Y[3:])[0]
    file = table(kind=words(KIND), y=with_gaps(Y, 0, 1, 2))
    facts = run("regress", file, "--target", "y", "--json").facts
    assert facts["params"] == pytest.approx(expected)
    assert facts["predicted"] == pytest.approx(design @ expected)
    assert run("regress", file, "--target", "y", "--drop-missing", "--json").facts["dropped"] == [1, 2, 3]


def test_a_formula_with_clustered_errors(run, table):
    design = np.column_stack([np.ones(N), np.log(X[:, 0]), X[:, 1]])
    params = np.linalg.lstsq(design, Y)[0]
    sums = np.array([design[firm == FIRM].T @ (Y - design @ params)[firm == FIRM] for firm in range(9)])
    bread = np.linalg.inv(design.T @ design)
    covariance = bread @ sums.T @ sums @ bread * 9 / 8 * (N - 1) / (N - 3)
    file = table(with_gaps(X, (5, 3)), firm=FIRM, y=Y)
    facts = run("regress", file, "--formula", "y ~ log(a) + b", "--cluster-by", "firm", "--json").facts
    assert facts["params"] == pytest.approx(params)
    assert facts["stderr"] == pytest.approx(np.sqrt(np.diag(covariance)))


def test_whole_numbers_are_levels_and_still_numbers(run, table):
    facts = run(
        "regress", table(k=KIND, f=FIRM + 1, y=Y), "--formula", "y ~ C(k) + I(f ** -1)", "--json"
    ).facts
    assert facts["terms"][1:3] == ["C(k)[T.1]", "C(k)[T.2]"]
    design = np.column_stack([np.ones(N), KIND == 1, KIND == 2, 1 / (FIRM + 1)])
    assert facts["params"] == pytest.approx(np.linalg.lstsq(design, Y)[0])


def test_pls_and_stepwise(run, table):
    y = Y - 3 * KIND
    arguments = ("regress", table(y=y), "--target", "y", "--json", "--method")
    for options, width in [(("pls", "-n", 4), 4), (("stepwise", "--criterion", "bic"), 2)]:
        design = np.column_stack([np.ones(N), X[:, :width]])
        expected = design @ np.linalg.lstsq(design, y)[0]
        assert run(*arguments, *options).facts["predicted"] == pytest.approx(expected)


def test_pairwise_components(run, table):
    x = with_gaps(X, (0, 0), (1, 1), (2, 1))
    corr = np.eye(4)
    for i, j in zip(*np.tril_indices(4, -1), strict=True):
        corr[i, j] = np.corrcoef(X[~np.isnan(x[:, i] + x[:, j])][:, [i, j]].T)[0, 1]
    facts = run("pca", table(x), "--missing", "pairwise", "--json").facts
    assert facts["eigenvalues"] == pytest.approx(np.linalg.eigvalsh(corr)[::-1])


def test_gower_takes_categories_and_gaps(run, table):
    x = with_gaps(X, (0, 0))
    parts = np.abs(x[:, None] - x) / (np.nanmax(x, axis=0) - np.nanmin(x, axis=0))
    distances = np.nanmean(np.dstack([parts, KIND[:, None] != KIND]), axis=2)
    facts = run("cluster", table(x, kind=words(KIND)), "--metric", "gower", "--json").facts
    assert facts["heights"] == pytest.approx(hierarchy.linkage(squareform(distances), "average")[:, 2])


def test_a_group_is_in_no_analysis(run, table):
    expected = run("cluster", table(), "--json").facts["heights"]
    assert run("cluster", table(g=KIND), "--group", "g", "--json").facts["heights"] == expected


def test_embeddings_are_not_standardised(run):
    np.save("x.npy", X)
    facts = run("cluster", "x.npy", "--metric", "cosine", "--json").facts
    assert facts["heights"] == pytest.approx(hierarchy.linkage(X, "average", "cosine")[:, 2])


def test_efficacy_scores_of_every_kind_of_indicator(run, table):
    merit = np.column_stack([X[:, 0], -X[:, 1], -abs(X[:, 2] - 9), -abs(X[:, 3] - X[:, 3].clip(8, 10))])
    worst = merit.min(axis=0)
    expected = 60 + 40 * (merit - worst) / ([*merit.max(axis=0)[:2], 0, 0] - worst)
    options = "--larger-is-better a --smaller-is-better b --best c=9,d=8:10 --weights a=4,b-d=2 --json"
    scores = run("rank", table(), *options.split()).facts["scores"]
    assert scores == pytest.approx(expected @ [0.4, 0.2, 0.2, 0.2])


def test_a_panel_is_ranked_within_each_year(run, table):
    file = table(firm=[f"F{i}" for i in FIRM], year=2020 + np.arange(N) // 9)
    facts = run("rank", file, "--by", "year", "--weights", "entropy", "--json").facts
    scores = np.reshape(facts["scores"], (4, 9))
    assert facts["ranks"] == (1 + (-scores).argsort().argsort()).ravel().tolist()


@pytest.mark.parametrize(
    "command",
    [
        "cluster --group e",
        "cluster --variables",
        "pca",
        "rank --best a=9 --weights entropy",
        "factor --reverse b",
        *(f"regress --target y --method {method}" for method in ("ols", "ridge", "pcr", "pls", "stepwise")),
    ],
)
def test_every_command_speaks_chinese(run, table, command):
    file = table(with_gaps(X, (0, 0)), e=np.array(list("甲乙丙"))[KIND], y=Y, f=np.ones(N))
    result = run(*command.split(), file, "--lang", "zh", "--missing", "drop")
    assert result.status == 0, result.err
    text = re.sub(r"--?[-a-z]+( [a-z]+)?", "", result.out + result.err)
    assert re.findall(r"[A-Za-z]+ [a-z]{2,} [a-z]{2,}", text) == []
