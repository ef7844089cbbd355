"""Regression on tables at the edge of the precision, against exact arithmetic."""

import functools
from fractions import Fraction

import numpy as np
import pytest

import xmsa
from tests import hard_tables
from tests.hard_tables import in_turn
from xmsa._input.batches import Batch
from xmsa._regression.solvers.choose import solve
from xmsa._regression.solvers.records import Specification, TrainingData
from xmsa._regression.solvers.refine import refined


def exact_fit(x, y, weights=None, alpha=0):
    """The slopes and their standard errors per unit of error variance, by Gauss-Jordan in fractions."""
    p, total = x.shape[1], len(x) if weights is None else sum(map(Fraction, weights))
    scatter = hard_tables.exact_moments(np.c_[x, y], weights)[1] * (total - 1)
    identity = np.eye(p, dtype=int).astype(object)
    table = np.c_[scatter[:p, :p] + identity * Fraction(alpha), scatter[:p, p], identity]
    for j in range(p):
        pivot = table[j] / table[j, j]
        table = table - np.outer(table[:, j], pivot)
        table[j] = pivot
    return table[:, p].astype(float), np.sqrt(np.diag(table[:, p + 1 :]).astype(float))


def placed(backend, weights):
    return None if weights is None else backend.array(weights, "float64")


def from_rows(backend, method, x, y, weights):
    return method(backend.array(x), backend.array(y), weights=placed(backend, weights))


def from_batches(backend, method, x, y, weights):
    """The first and the last row come alone."""
    cuts = [1, 9, len(x) - 1]
    pairs = zip(np.split(x, cuts), np.split(y, cuts), strict=True)
    return method([(backend.array(a), backend.array(b)) for a, b in pairs], weights=placed(backend, weights))


def from_moments(backend, method, x, y, weights):
    return method(xmsa.moments(backend.array(np.c_[x, y]), weights=placed(backend, weights)))


SOURCES = [from_rows, from_batches, from_moments]
each_source = pytest.mark.parametrize("source", SOURCES)


def hard_table(kind, seed, n, precision):
    """Four columns and their weights."""
    rng, place = np.random.default_rng(seed), -(seed % 2)
    x = rng.normal(size=(n, 4)) + rng.normal(size=(n, 1))
    if kind == "collinear":
        return hard_tables.nearly_collinear(seed, n, 4, precision), None
    if kind == "huge row":
        return hard_tables.with_huge_row(seed, n, 4, precision, place, 1e9), None
    if kind == "huge rows":
        x[[place, 20]] = 1e8 * rng.uniform(1, 2, (2, 4))
        return x.astype(precision), None
    weights = hard_tables.extreme_weights(seed, n, 1e12, place)
    weights[[5, 20]] = 1e15, 1e10
    return (x + np.array([2000, 50, 0, -300])).astype(precision), weights


@functools.cache
def hard_problem(kind, seed, n, precision):
    x, weights = hard_table(kind, seed, n, precision)
    y = (x @ np.array([1.0, 2, -3, 4]) + np.std(x[30:, 0] - x[30:, 1]) * np.sin(np.arange(n))).astype(
        precision
    )
    return x, y, weights, exact_fit(x, y, weights), exact_fit(x, y, weights, 1e-3)[0]


@pytest.mark.parametrize(
    ("kind", "turn"), [("collinear", 2), ("huge row", 0), ("huge rows", 1), ("heavy weights", 2)]
)
def test_hard_tables_against_exact_arithmetic(backend, kind, turn):
    cases = [(from_rows, 0, 130), (from_batches, 1, 50), (from_moments, 1, 50)]
    for source, seed, n in in_turn(backend, cases, turn):
        x, y, weights, (slopes, errors), shrunk = hard_problem(kind, seed, n, backend.precision)
        fit = source(backend, xmsa.ols, x, y, weights)
        backend.assert_close(fit.coef, slopes, rtol=1e-5)
        backend.assert_close(fit.stderr[1:] / fit.sigma, errors, rtol=1e-5)
        ridge = source(backend, functools.partial(xmsa.ridge, alpha=1e-3), x, y, weights)
        backend.assert_close(ridge.coef, shrunk, rtol=1e-4)
        components = source(backend, functools.partial(xmsa.pcr, n_components=4), x, y, weights)
        backend.assert_close(components.coef, slopes, rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "source"), [("huge row", from_rows), ("huge rows", from_batches), ("heavy weights", from_rows)]
)
def test_a_total_column_is_found_among_dominant_rows(backend, kind, source):
    x, y, weights, (slopes, _), _ = hard_problem(kind, 0, 50, backend.precision)
    table = np.c_[x, x[:, 0] + x[:, 1]]
    with pytest.warns(xmsa.StatisticalWarning, match=r"column\(s\) 4 of"):
        fit = source(backend, xmsa.ols, table, y, weights)
    backend.assert_close(fit.coef, [*slopes, 0], rtol=1e-5)
    with pytest.warns(xmsa.StatisticalWarning, match=r"Row\(s\) 50 of"):
        fit.predict(backend.array(np.r_[table, table[30:31] + np.eye(5)[4]]))
    components = source(backend, functools.partial(xmsa.pcr, n_components=None), table, y, weights)
    assert components.n_components == 4


@pytest.mark.parametrize(("source", "row"), [(from_rows, 0), (from_batches, -1)])
def test_a_wide_table_with_a_huge_row_keeps_its_rank(backend, source, row):
    x = hard_tables.with_huge_row(0, 12, 30, backend.precision, row, 1e9)
    y = np.cos(np.arange(12.0))
    with pytest.warns(xmsa.StatisticalWarning, match="only rank 12"):
        fit = source(backend, xmsa.ols, x, y, None)
    others = np.delete(np.arange(12), row)
    gaps = x[others] @ backend.host(fit.coef).astype(float) - y[others]
    np.testing.assert_allclose(gaps, gaps.mean(), atol=1e-5)


@pytest.mark.parametrize(("source", "n"), [(from_rows, 50), (from_batches, 3000), (from_moments, 50)])
def test_one_heavy_weight_makes_no_column_constant(backend, source, n):
    x = (np.random.default_rng(0).normal(size=(n, 2)) + np.array([2000, 50])).astype(backend.precision)
    y, weights = x @ np.array([1.0, 2]), np.r_[1e12, np.ones(n - 1)]
    methods = [xmsa.ols, functools.partial(xmsa.ridge, alpha=[1e-3]), functools.partial(xmsa.pcr, folds=2)]
    for method in in_turn(backend, methods, SOURCES.index(source)):
        fit = source(backend, method, x, y, weights)
        backend.assert_close(fit.coef, [1, 2], rtol=2e-4)


def test_pcr_uses_small_components(backend):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(500, 1)) + 1e-3 * rng.normal(size=(500, 20))).astype("f4")
    y = 1e3 * (x[:, 0] - x[:, 1])
    for source in in_turn(backend, SOURCES, 2):
        fit = source(backend, functools.partial(xmsa.pcr, n_components=20), x, y, None)
        assert fit.n_components == fit.pca.rank == 20
        backend.assert_close(fit.r2, 1, rtol=1e-6)
        backend.assert_close(fit.coef, [1e3, -1e3, *[0] * 18], atol=1e-2)


@pytest.mark.parametrize(("n", "alpha", "turn"), [(500, 1, 2), (40, [1], 0)])
def test_ridge_leaves_out_a_column_that_varies_only_by_rounding(backend, n, alpha, turn):
    rng = np.random.default_rng(0)
    times = backend.pick(1.7e18 + rng.uniform(0, 1200, n), 1.7e9 + rng.uniform(0, 600, n))
    x = np.c_[times, rng.normal(size=n)]
    y = 2 * x[:, 1] + rng.normal(size=n)
    centred = x[:, 1].astype(np.longdouble) - x[:, 1].mean(dtype=np.longdouble)
    slope = float(centred @ y / (centred @ centred + 1))
    expected = [y.mean() - slope * x[:, 1].mean(), 0, slope]
    for source in in_turn(backend, SOURCES, turn):
        fit = source(backend, functools.partial(xmsa.ridge, alpha=alpha), x, y, None)
        backend.assert_close(fit.params, expected, atol=backend.pick(0, 1e-6))
        assert "Constant: 0" in fit.summary()


def test_refinement_keeps_a_solution_that_its_steps_would_spoil(backend64):
    rng = np.random.default_rng(0)
    rows = Batch.of(backend64.array(rng.normal(size=(40, 3))), backend64.array(rng.normal(size=40)))
    right = solve(TrainingData(rows), Specification())
    rough = right._replace(slopes=right.slopes * 1.01, whitener=right.whitener * 30, error=1e-3)
    found = refined(rough, rows, Specification())
    backend64.assert_close(found.slopes, backend64.host(rough.slopes), rtol=0)
    assert found.error > 0.01


@functools.cache
def nearly_singular_problem():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(257, 1)) + 3e-6 * rng.normal(size=(257, 7)), rng.normal(size=257)
    return x, y, exact_fit(x, y)[1]


def test_the_normal_solver_gives_accurate_standard_errors(backend64):
    x, y, errors = nearly_singular_problem()
    fit = xmsa.ols(backend64.array(x), backend64.array(y), solver="normal")
    backend64.assert_close(fit.stderr[1:] / fit.sigma, errors, rtol=1e-9)


DEAD = {
    "ols": xmsa.ols,
    "origin": functools.partial(xmsa.ols, intercept=False),
    "ridge": functools.partial(xmsa.ridge, standardize=True),
    "path": functools.partial(xmsa.ridge, alpha=[0.1], standardize=True),
    "pcr": functools.partial(xmsa.pcr, n_components=10),
}


@pytest.mark.filterwarnings("ignore:The design has rank", "ignore:x has 20 row")
@pytest.mark.parametrize(("turn", "name"), list(enumerate(DEAD)))
def test_dead_columns_count_as_constant(backend, name, turn):
    for source, n in in_turn(backend, [(from_rows, 200), (from_batches, 20)], turn):
        x, dead = hard_tables.with_dead_columns(0, n, 30, backend.precision)
        y = x @ np.arange(30) + np.sin(np.arange(n))
        fit, expected = source(backend, DEAD[name], x, y, None), np.zeros(30)
        expected[~dead] = DEAD[name](x[:, ~dead].astype(float), y).coef
        backend.assert_close(fit.coef, expected, rtol=1e-8, atol=backend.pick(1e-9, 5e-3))
        assert backend.host(fit.constant).tolist() == dead.tolist()
        assert ", ".join(map(str, np.flatnonzero(dead))) in fit.summary()
        noisy = x + 1e-7 * np.random.default_rng(1).normal(size=x.shape)
        backend.assert_close(
            fit.predict(backend.array(noisy)), x @ expected + float(fit.intercept), atol=2e-3
        )


def test_dead_columns_among_moments_count_as_constant(backend):
    x, dead = hard_tables.with_dead_columns(0, 200, 30, backend.precision)
    y, expected = np.sin(np.arange(200)), np.zeros(30)
    expected[~dead] = np.linalg.lstsq(x[:, ~dead] - x[:, ~dead].mean(axis=0, dtype=float), y)[0]
    with pytest.warns(xmsa.StatisticalWarning, match="rank 28"):
        fit = from_moments(backend, xmsa.ols, x, y, None)
    backend.assert_close(fit.coef, expected, atol=backend.pick(0, 1e-5))


def test_lstsq_leaves_out_dead_columns(backend):
    x, dead = hard_tables.with_dead_columns(0, 200, 30, backend.precision)
    y, expected = np.sin(np.arange(200)), np.zeros(30)
    expected[~dead] = np.linalg.lstsq(x[:, ~dead].astype(float), y)[0]
    found = xmsa.lstsq(backend.array(x), backend.array(y))
    assert found.rank == 27
    backend.assert_close(found.solution, expected, atol=backend.pick(0, 1e-5))


@each_source
def test_small_units_are_not_dead(backend, source):
    x = hard_tables.in_mixed_units(0, 100, 12, backend.precision).astype(float)
    y = 1e-25 * (x[:, 0] / 1e9 + x[:, -1] / 1e-4 + np.sin(np.arange(100)))
    scaled = (x - x.mean(axis=0)) / x.std(axis=0)
    expected = np.linalg.lstsq(scaled, y / y.std())[0]
    backend.assert_close(source(backend, xmsa.ols, x, y, None).standardized_coef, expected, atol=1e-5)


def graded_problem(precision):
    """A short table with large means, in which each row outweighs all the lighter ones."""
    rng = np.random.default_rng(1)
    table = (rng.normal(size=(25, 11)) + 1000).astype(precision)
    return table, rng.permutation(np.geomspace(1e-9, 1e9, 25))


@functools.cache
def graded_slopes(precision):
    table, weights = graded_problem(precision)
    return exact_fit(table[:, :-1], table[:, -1], weights)[0]


def test_moments_with_graded_weights_keep_their_rank(backend):
    for cuts in in_turn(backend, [[5, 12, 20], []]):
        table, weights = graded_problem(backend.precision)
        summary = xmsa.moments(map(backend.array, np.split(table, cuts)), weights=placed(backend, weights))
        assert xmsa.pca(summary).rank == 11
        for fit in (xmsa.ols(summary), xmsa.pcr(summary, n_components=10)):
            backend.assert_close(fit.coef, graded_slopes(backend.precision), rtol=1e-5)


def test_graded_weights_do_not_turn_rounding_into_components(backend):
    table, weights = graded_problem("float64")
    repeated = table[:, :3] @ np.random.default_rng(0).uniform(size=(3, 11))
    assert xmsa.pca(xmsa.moments(backend.array(repeated), weights=placed(backend, weights))).rank == 3
