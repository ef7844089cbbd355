"""Least squares: solvers, rank, hard numbers, statistics and bad input."""

import dataclasses
import pickle
import tracemalloc

import mpmath
import numpy as np
import pytest
from scipy import stats

import xmsa
from tests.optional import optional

pd = optional("pandas")
pl = optional("polars")

SOLVERS = ["auto", "normal", "qr", "svd"]
deficient = lambda match="rank": pytest.warns(xmsa.StatisticalWarning, match=match)  # noqa: E731


def sample(n, p, m=None, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(n, p)) + generator.normal(size=p)
    shape = () if m is None else (m,)
    return x, 2 + x @ generator.normal(size=(p, *shape)) + generator.normal(size=(n, *shape))


def with_ones(x):
    return np.c_[np.ones(len(x)), x]


@pytest.mark.parametrize("solver", SOLVERS)
def test_known_weights_are_recovered(backend, solver):
    x, weights = sample(40, 5)[0], np.arange(1.0, 6)
    found = xmsa.lstsq(backend.array(x), backend.array(x @ weights), solver=solver)
    assert found.rank == 5
    backend.assert_close(found.solution, weights, rtol=backend.pick(1e-14, 1e-6))
    backend.assert_close(found.residuals, 0, atol=backend.pick(1e-27, 1e-10))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("n", "p", "rank", "m"),
    [
        (30, 6, 6, 2),
        (30, 6, 3, 2),
        (6, 6, 6, 1),
        (6, 6, 2, 1),
        (5, 9, 5, 3),
        (5, 9, 2, 3),
        (1, 3, 1, 1),
        (4, 2, 0, 1),
        (2, 4, 0, 1),
        (150, 2, 2, 90),
    ],
)
def test_lstsq_matches_the_pseudo_inverse(backend, solver, n, p, rank, m):
    generator = np.random.default_rng(n + rank)
    a = generator.integers(-9, 9, (n, rank)) @ generator.integers(-9, 9, (rank, p))
    b = generator.integers(-9, 9, (n, m))
    expected = np.linalg.pinv(a, rcond=1e-10) @ b
    found = xmsa.lstsq(backend.array(a), backend.array(b), solver=solver)
    assert found.rank == rank
    backend.assert_close(found.solution, expected, atol=backend.pick(1e-12, 1e-6))
    backend.assert_close(found.residuals, np.sum((a @ expected - b) ** 2, axis=0), atol=1e-9)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n", [12, 20_000])
def test_units_and_offsets_are_not_rank_deficiency(backend64, solver, n):
    i = np.arange(float(n))
    x = np.c_[1e6 * (i % 5), i % 3]
    fit = xmsa.ols(backend64.array(x), backend64.array(1 + 2e-6 * x[:, 0] + 3 * x[:, 1]), solver=solver)
    backend64.assert_close(fit.params, [1, 2e-6, 3], rtol=1e-14)
    backend64.assert_close(fit.r2, 1, rtol=1e-15)
    for start in (1.7e9, 1e14):
        time, y = backend64.array(start + i[:, None]), backend64.array(5 + 2 * i)
        fit = xmsa.ols(time, y, solver=solver)
        backend64.assert_close(fit.params, [5 - 2 * start, 2], rtol=1e-15)
        backend64.assert_close(fit.predict(time), 5 + 2 * i, rtol=1e-11)
    if solver != "normal":
        found = xmsa.lstsq(backend64.array(with_ones(1.7e9 + i)), y, solver=solver)
        backend64.assert_close(found.solution, [5 - 3.4e9, 2], rtol=1e-14)


@pytest.mark.parametrize("n", [30, 300])
@pytest.mark.parametrize(
    ("units", "y_unit"), [([1e200, 1, 1e-200], 1), ([1e-170] * 3, 1e-170), ([1, 1, 1], 1e250)]
)
def test_extreme_units_change_nothing_else(backend64, n, units, y_unit):
    x, y = sample(n, 3)
    plain, fit = xmsa.ols(x, y), xmsa.ols(backend64.array(x * units), backend64.array(y * y_unit))
    backend64.assert_close(fit.coef, plain.coef * y_unit / np.array(units))
    for name in ("tvalues", "r2", "fvalue", "vif"):
        backend64.assert_close(getattr(fit, name), getattr(plain, name))


def test_long_float32_columns_far_from_zero(backend):
    x, y = sample(100_000, 2)
    x, y = (x + 1e4).astype(np.float32).astype(float), y.astype(np.float32).astype(float)
    slopes = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean())[0]
    fit = xmsa.ols(backend.array(x), backend.array(y))
    backend.assert_close(fit.coef, slopes)
    backend.assert_close(fit.predict(backend.array(x)), (x - x.mean(axis=0)) @ slopes + y.mean(), atol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("copies", [1, 12_000])
def test_dummy_variable_trap(backend, solver, copies):
    g, y = np.arange(6 * copies) % 2, np.tile([1, 4, 2, 6, 3, 8.0], copies)
    x = backend.array(np.c_[g, 1 - g])
    with deficient(r"rank 2, not 3: column\(s\) 1 "):
        fit = xmsa.ols(x, backend.array(y), solver=solver)
    assert (fit.rank, fit.df_resid) == (2, 6 * copies - 2)
    backend.assert_close(fit.predict(x), 2 + 4 * g)
    backend.assert_close(fit.rss, 10 * copies)
    assert backend.host(fit.aliased).tolist() == np.isnan(backend.host(fit.pvalues)).tolist() == [0, 0, 1]
    with deficient():
        shortest = xmsa.ols(x, backend.array(y), solver=solver, min_norm=True)
    backend.assert_close(shortest.params, [4, 2, -2])
    assert np.isnan(backend.host(shortest.pvalues)).all()


@pytest.mark.parametrize("n", [40, 30_000])
def test_dependence_up_to_the_rounding_of_the_data(backend, n):
    x, y = sample(n, 4)
    x = (x + 1000).astype(backend.precision)
    table = np.c_[x[:, :2], x[:, 0] + x[:, 1], np.full(n, 0.1), x[:, 2:], x[:, 3] / 3]
    with deficient(r"column\(s\) 2, 3, 6 "):
        fit = xmsa.ols(backend.array(table), backend.array(y))
    slopes = np.linalg.lstsq(x - x.mean(axis=0, dtype=float), y - y.mean())[0]
    backend.assert_close(fit.coef, [*slopes[:2], 0, 0, *slopes[2:], 0])


def test_shortest_solution_with_unequal_units(backend64):
    x, y = sample(20, 2)
    plain = np.linalg.lstsq(x, y)[0]
    found = xmsa.lstsq(backend64.array(x[:, [0, 1, 0]] * [1e9, 1e-9, 1e9]), backend64.array(y))
    backend64.assert_close(found.solution, [plain[0] / 2e9, plain[1] * 1e9, plain[0] / 2e9])


@pytest.mark.parametrize("copies", [1, 1500])
@pytest.mark.parametrize("degree", [4, 7, 10])
def test_ill_conditioned_polynomials_against_exact_arithmetic(backend64, degree, copies):
    t = np.linspace(1, 3, 25)
    x, y, w = t[:, None] ** np.arange(1, degree + 1), np.sin(40 * t), 1 + np.arange(25) % 3 / 3
    with mpmath.workdps(60):
        a, weight = mpmath.matrix(with_ones(x).tolist()), mpmath.diag(w.tolist())
        inverse = (a.T * weight * a) ** -1
        expected = np.array(inverse * (a.T * weight * mpmath.matrix(y.tolist())), dtype=float).ravel()
        errors = np.sqrt([float(inverse[j, j]) / copies for j in range(degree + 1)])
    x, y, w = (backend64.array(np.concatenate([values] * copies)) for values in (x, y, w))
    fit = xmsa.ols(x, y, weights=w)
    # QR alone leaves six digits at degree 10. Refinement has fewer spare bits for longer tiles, and the
    # rounding errors of repeated rows add up, so it reaches about ten on a device's tiles.
    backend64.assert_close(fit.params, expected, rtol=1e-11 if copies == 1 else 1e-9)
    backend64.assert_close(fit.stderr / fit.sigma, errors, rtol=10.0 ** (degree - 16))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n", [6, 6000])
def test_constant_response(backend, solver, n):
    fit = xmsa.ols(backend.array(np.arange(n)[:, None]), backend.array(np.full(n, 0.1)), solver=solver)
    backend.assert_close(fit.params, [0.1, 0])
    backend.assert_close(fit.predict(backend.array([[7]])), [0.1])
    backend.assert_close(fit.r2, np.nan)
    assert "nan" in fit.summary()


def test_only_constant_columns_and_only_one_row(backend):
    with deficient("rank 1"):
        fit = xmsa.ols(backend.array(np.ones((4, 2))), backend.array([1, 2, 3, 6]))
    backend.assert_close(fit.params, [3, 0, 0])
    backend.assert_close(fit.stderr, [np.sqrt(14 / 12), np.nan, np.nan])
    backend.assert_close(fit.diagnostics(backend.array(np.ones((4, 2))), [1, 2, 3, 6]).leverage, [0.25] * 4)
    assert "Rank 1" in fit.summary()
    with deficient("1 row"):
        backend.assert_close(xmsa.ols(backend.array([[1, 2]]), backend.array([5])).params, [5, 0, 0])


@pytest.mark.parametrize("solver", ["auto", "qr"])
@pytest.mark.parametrize("repeated", [0, 3])
def test_more_columns_than_rows(backend, solver, repeated):
    x, y = sample(12, 40)
    x[12 - repeated :] = x[:repeated]
    centred = x - x.mean(axis=0)
    inverse = np.linalg.pinv(centred, rcond=1e-10)
    data = backend.array(x), backend.array(y)
    with deficient("shortest"):
        fit = xmsa.ols(*data, solver=solver)
    assert (fit.rank, fit.df_resid) == (12 - repeated, repeated)
    backend.assert_close(fit.coef, inverse @ y, atol=backend.pick(0, 1e-5))
    backend.assert_close(fit.stderr, np.full(41, np.nan))
    rows = fit.diagnostics(*data)
    backend.assert_close(rows.leverage, np.diag(centred @ inverse) + 1 / 12)
    backend.assert_close(rows.fitted, centred @ inverse @ y + y.mean(), rtol=backend.pick(1e-10, 1e-4))
    assert "Rank" in fit.summary()


@pytest.mark.parametrize("solver", ["auto", "qr"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n", [25, 200])
def test_weighted_statistics_of_several_responses(backend64, solver, intercept, n):
    x, y = sample(n, 3, 2)
    w = np.arange(n) % 4 / 1000
    a = (with_ones(x) if intercept else x) * np.sqrt(w)[:, None]
    params, rss = np.linalg.lstsq(a, y * np.sqrt(w)[:, None])[:2]
    df = np.count_nonzero(w) - a.shape[1]
    errors = np.sqrt(np.diag(np.linalg.inv(a.T @ a))[:, None] * rss / df)
    total = w @ (y - intercept * np.average(y, 0, w)) ** 2

    x_, y_, w_ = map(backend64.array, (x, y, w))
    fit = xmsa.ols(x_, y_, weights=w_, intercept=intercept, solver=solver)
    backend64.assert_close(fit.params, params)
    backend64.assert_close(fit.pvalues, 2 * stats.t.sf(np.abs(params / errors), df), rtol=1e-9)
    backend64.assert_close(fit.conf_int(level=0.9), np.stack(stats.t.interval(0.9, df, params, errors), -1))
    backend64.assert_close(fit.r2, 1 - rss / total)
    backend64.assert_close(fit.f_pvalue, stats.f.sf((total - rss) / 3 / (rss / df), 3, df), rtol=1e-9)
    spreads = np.sqrt(np.diag(np.cov(np.c_[x, y].T, aweights=w)))
    backend64.assert_close(fit.standardized_coef, params[-3:] * spreads[:3, None] / spreads[3:])

    single = xmsa.ols(x[w > 0], y[w > 0, 1], weights=w[w > 0], intercept=intercept)
    robust, alone = fit.robust(x_, y_, weights=w_), single.robust(x[w > 0], y[w > 0, 1], weights=w[w > 0])
    backend64.assert_close(robust.cov_params[1, ...], alone.cov_params)
    backend64.assert_close(fit.aic[1], single.aic)
    backend64.assert_close(
        fit.prediction_interval(x_, weights=1)[:, 1, :], single.prediction_interval(x, weights=1), atol=1e-13
    )
    new = with_ones(x) if intercept else x
    margin = stats.t.ppf(0.975, df) * np.sqrt(np.sum(new @ alone.cov_params * new, axis=1))
    backend64.assert_close(robust.confidence_interval(x_)[:, 1, 1], single.predict(x) + margin)


def test_sequential_anova_is_the_gain_of_each_column(backend64):
    x, y = sample(30, 3)
    rss = [np.linalg.lstsq(with_ones(x[:, :k]), y)[1][0] for k in range(4)]
    with deficient():
        table = xmsa.ols(backend64.array(x[:, [0, 0, 1, 2]]), backend64.array(y)).anova(sequential=True)
    assert (table.sources, table.df) == (("x0", "x2", "x3", "Residual", "Total"), (1, 1, 1, 26, 29))
    backend64.assert_close(table.sum_squares, [*-np.diff(rss), rss[3], rss[0]])
    backend64.assert_close(table.pvalues[:3], stats.f.sf(-np.diff(rss) / (rss[3] / 26), 1, 26))


def test_diagnostics_need_the_fitted_rows():
    x, y = sample(30, 2)
    x = np.c_[x, np.arange(30) == 7]
    fit = xmsa.ols(x, y)
    assert np.isnan(fit.diagnostics(x, y).cooks_distance).nonzero()[0].tolist() == [7]
    with pytest.raises(ValueError, match="Row 7 has leverage 1"):
        fit.robust(x, y)
    for arguments in ((x[1:], y[1:]), (x, y[::-1])):
        with pytest.raises(ValueError, match="same x, y and weights"):
            fit.diagnostics(*arguments)
    with pytest.raises(ValueError, match="same x, y and weights"):
        xmsa.ols(x, y, weights=np.arange(1, 31)).robust(x, y, "HC0")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("method", [xmsa.ols, xmsa.ridge, xmsa.pcr])
def test_columns_are_matched_by_name(frame, method):
    x, y = sample(20, 3, seed=1)
    table = frame({"北京": x[:, 0], "b": x[:, 1], "<c>": x[:, 2], "y": y})
    fit = method(table[["北京", "b", "<c>"]], table["y"])
    np.testing.assert_allclose(fit.predict(table[["<c>", "y", "b", "北京"]]), method(x, y).predict(x))
    assert "北京" in fit.summary()
    assert "&lt;c&gt;" in fit.summary()._repr_html_()
    with pytest.raises(ValueError, match=r"lacks.*'b'"):
        fit.predict(table[["北京", "<c>", "y"]])


def test_row_names_reach_the_diagnostics():
    x, y = sample(20, 2)
    y[4] += 50
    table = pd.DataFrame(x, columns=["a", "b"], index=[f"row{i}" for i in range(20)])
    text = xmsa.ols(table, y).diagnostics(table[["b", "a"]], y).summary()
    assert text.splitlines()[4].startswith("row4 ")


@pytest.mark.parametrize("solver", ["auto", "qr"])
@pytest.mark.parametrize("n", [20, 300])
def test_layouts_and_dtypes_of_input(solver, n):
    x, y = np.random.default_rng(0).integers(0, 255, (n, 3)), sample(n, 1)[1]
    expected = np.linalg.lstsq(with_ones(x), y)[0]
    frozen = x.astype(float)
    frozen.flags.writeable = False
    for table in (
        frozen,
        x.astype(np.uint8),
        x.astype(">f8"),
        np.asfortranarray(x),
        x[::-1].copy()[::-1],
        x.tolist(),
    ):
        np.testing.assert_allclose(xmsa.ols(table, y, solver=solver).params, expected, rtol=1e-11)
    assert xmsa.ols(x.astype(np.float16), y, solver=solver).coef.dtype == np.float32


def arrays_of(result):
    for field in dataclasses.fields(result):
        value = getattr(result, field.name)
        yield from (
            arrays_of(value) if dataclasses.is_dataclass(value) else [value] * isinstance(value, np.ndarray)
        )


@pytest.mark.parametrize("method", [xmsa.ols, xmsa.ridge, xmsa.pcr, xmsa.lstsq])
def test_fits_neither_copy_nor_keep_the_data(method):
    x, y = sample(400_000, 20)
    y = x @ np.arange(20) + 1e-4 * y
    with xmsa.kernel_policy("never"):
        tracemalloc.start()
        fit = method(x, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert not any(np.may_share_memory(a, x) or np.may_share_memory(a, y) for a in arrays_of(fit))
    assert len(pickle.dumps(fit)) < 50_000
    assert repr(pickle.loads(pickle.dumps(fit)).to("torch")) == repr(fit)


@pytest.mark.parametrize("shape", [(5, 9), (30, 3), (300, 3)])
@pytest.mark.parametrize(
    "method",
    [
        xmsa.ols,
        lambda x, y: xmsa.ols(x, y, solver="qr"),
        xmsa.ridge,
        xmsa.pcr,
        lambda x, y: xmsa.pcr(x, y, "cv"),
    ],
)
def test_missing_values_are_named(backend64, method, shape):
    x, y = sample(*shape)
    bad_x, bad_y = x.copy(), y.copy()
    bad_x[3, 2], bad_y[4] = np.nan, np.inf
    with pytest.raises(ValueError, match=r"x has NaN .* row 3, column 2"):
        method(backend64.array(bad_x), backend64.array(y))
    with pytest.raises(ValueError, match="y has infinity in row 4"):
        method(backend64.array(x), backend64.array(bad_y))


X, Y = sample(10, 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xmsa.ols(X), TypeError, "y is missing"),
        (lambda: xmsa.ols(X, Y[1:]), ValueError, "y has shape"),
        (lambda: xmsa.ols(Y[:, None, None], Y), ValueError, "2-D"),
        (lambda: xmsa.ols(X, Y, solver="lu"), ValueError, "Unknown solver"),
        (lambda: xmsa.ols(X, Y, intercept="no"), TypeError, "intercept must be True or False"),
        (lambda: xmsa.ols(X, Y, weights=0 * Y), ValueError, "all zero"),
        (lambda: xmsa.ols(X, Y, weights=-np.ones(10)), ValueError, "negative"),
        (lambda: xmsa.ols(X, Y).predict([[1, np.nan]]), ValueError, "NaN"),
        (lambda: xmsa.ols(X, Y).predict([[1, 2, 3]]), ValueError, "needs 2"),
        (lambda: xmsa.ols(X, Y).conf_int(level=95), ValueError, "level"),
        (lambda: xmsa.ols(X, Y).prediction_interval([[1, np.inf]]), ValueError, "infinity"),
        (lambda: xmsa.ols(X, Y).prediction_interval(X, weights=[1, 2]), ValueError, "weights has 2"),
        (lambda: xmsa.ols(X, Y).robust(X, Y, "HC9"), ValueError, "Unknown kind"),
        (lambda: xmsa.lstsq(X, Y[1:]), ValueError, "b has shape"),
        (lambda: xmsa.lstsq(X * np.nan, Y), ValueError, "a has NaN"),
        (lambda: xmsa.ridge(X, Y, -1), ValueError, "alpha must be"),
        (lambda: xmsa.ridge(X, Y, [1, np.nan]), ValueError, "alpha must be"),
        (lambda: xmsa.pcr(X, Y, 3), ValueError, "from 1 to 2"),
        (lambda: xmsa.pcr(X, Y, "all"), ValueError, "'cv'"),
        (lambda: xmsa.pcr(X, Y, "cv", folds=1), ValueError, "folds"),
        (lambda: xmsa.pcr(X[:2], Y[:2], "cv"), ValueError, "too few"),
        (lambda: xmsa.relative_l1_error([0, 0], [1, 1]), ValueError, "all zero"),
        (lambda: xmsa.relative_l1_error([1, 2], [1]), ValueError, "shape"),
        (lambda: xmsa.relative_l1_error([1, 2], [1, np.nan]), ValueError, "y_pred has NaN"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_relative_error_does_not_broadcast_a_column(backend):
    backend.assert_close(xmsa.relative_l1_error(backend.array([10, -10]), backend.array([[11], [-7]])), 0.2)
    backend.assert_close(xmsa.relative_l1_error([10, -10], backend.array([11, -7])), 0.2)


def test_a_wide_fit_keeps_no_copy_of_the_rows():
    x, y = sample(200, 1000)
    xmsa.lstsq(x, y)  # Whatever is loaded once is not the fit's.
    tracemalloc.start()
    try:
        with deficient():
            fit = xmsa.ols(x, y)
        assert tracemalloc.get_traced_memory()[0] < x.nbytes / 4
    finally:
        tracemalloc.stop()
    assert fit.rank == 200
