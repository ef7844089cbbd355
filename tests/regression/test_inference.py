"""Tests and intervals follow how a fit was made: its covariance, its weights, its rank and its means."""

import dataclasses
import functools
import pickle

import numpy as np
import pytest

import xmsa
from tests.hard_tables import in_turn

X = np.arange(1.0, 9)
Y = np.array([1.2, 1.9, 3.4, 3.6, 5.9, 5.2, 8.8, 12])
warns = functools.partial(pytest.warns, xmsa.StatisticalWarning)
aliased_on_purpose = pytest.mark.filterwarnings("ignore:The design has rank", "ignore:x has .* parameters")


def table(n=16):
    """Two measurements and a dummy, a response with unequal variances, and weights."""
    i = np.arange(1, n + 1)
    x = np.c_[np.sin(i), np.cos(2 * i) + 2 * i / n, i % 2]
    return x, 1 + x @ [2, -1, 1] + np.sin(5 * i) * 2 * i / n, 1 + i % 3


def assert_same(backend, fit, expected, names):
    for name in names.split():
        backend.assert_close(getattr(fit, name), getattr(expected, name), rtol=backend.pick(1e-9, 1e-4))


def test_robust_f_of_one_slope_is_its_t_squared(backend, tmp_path):
    x, y = backend.array(X), backend.array(Y)
    xmsa.save(xmsa.ols(x, y).robust(x, y), tmp_path / "fit")
    fit = xmsa.load(tmp_path / "fit").to(x)
    for f, p in [(fit.fvalue, fit.f_pvalue), *((t.fvalues[0], t.pvalues[0]) for t in tables(fit))]:
        backend.assert_close(f, 21.0364, rtol=1e-5)
        backend.assert_close(p, 0.0037446, rtol=2e-5)
    assert "21.036" in fit.summary()
    assert "50.78" not in fit.summary()


def tables(fit):
    return fit.anova(), fit.anova(sequential=True)


@pytest.mark.parametrize(
    ("kind", "f", "p"),  # From R's car::linearHypothesis with sandwich::vcovHC.
    [
        ("HC0", 44.6981449774, 8.68323117487e-07),
        ("HC1", 33.5236087330, 4.10175468169e-06),
        ("HC2", 29.3289810223, 8.30034109201e-06),
        ("HC3", 19.1134577091, 7.26985944054e-05),
    ],
)
def test_robust_f_is_walds(backend, kind, f, p):
    x, y, w = table()
    x, y, w = backend.array(x), backend.array(np.c_[y, 3 * y]), backend.array(w)
    fit = xmsa.ols(x, y, weights=w).robust(x, y, kind, weights=w)
    backend.assert_close(fit.fvalue, [f, f])
    backend.assert_close(fit.f_pvalue, [p, p], rtol=backend.pick(1e-9, 1e-4))
    last = fit.anova(sequential=True).fvalues[2, :]
    backend.assert_close(last, backend.host(fit.tvalues)[-1] ** 2)


def test_robust_f_through_the_origin(backend):
    x, y = map(backend.array, table()[:2])
    backend.assert_close(xmsa.ols(x, y, intercept=False).robust(x, y).fvalue, 22.7749462151)


def test_robust_f_is_undefined_under_a_singular_covariance(backend):
    x, y = backend.array(np.eye(8)[:, :2]), backend.array(Y)
    backend.assert_close(xmsa.ols(x, y).robust(x, y, "HC0").fvalue, np.nan)


@aliased_on_purpose
@pytest.mark.parametrize(
    "cases",
    [
        [([0, 1], {}, 1), ([1, 0], {}, 20)],
        [([0, 1], {"min_norm": True}, 20), ([1, 0], {"intercept": False}, 1)],
    ],
)
def test_a_point_that_cannot_be_estimated_gets_nan(backend, cases):
    for order, options, copies in in_turn(backend, cases):
        x, y = np.tile(np.c_[X, X / 3][:, order], (copies, 1)), np.tile(Y, copies)
        new = np.array([[3, 1], [3, 20], [3000, 1000], [3, 1.01]])[:, order]
        fit = xmsa.ols(backend.array(x), backend.array(y), **options)
        single = xmsa.ols(x[:, 0], y, intercept=fit.has_intercept)
        for method in ("confidence_interval", "prediction_interval"):
            expected = getattr(single, method)(new[:, 0])
            expected[[1, 3]] = np.nan
            with warns(match=r"Row\(s\) 1, 3 of x cannot be estimated.*NaN"):
                backend.assert_close(getattr(fit, method)(backend.array(new)), expected)
        with warns(match=r"Row\(s\) 1, 3 of x cannot be estimated"):
            assert np.isfinite(backend.host(fit.predict(backend.array(new)))).all()
        backend.assert_close(fit.predict(backend.array(x)), single.predict(x[:, 0]))


@aliased_on_purpose
@pytest.mark.parametrize("cases", [[(12, "rows"), (400, "rows")], [(40, "batches"), (400, "moments")]])
def test_only_rows_in_the_span_can_be_estimated(backend, cases):
    for n, source in in_turn(backend, cases):
        rng = np.random.default_rng(n)
        mixture = rng.normal(size=(4, 20)) * np.logspace(-2, 2, 20)
        mixture[:, 7] = 0
        rows = (rng.normal(size=(n + 6, 4)) @ mixture + rng.normal(size=20)).astype(backend.precision)
        x, y, new = backend.array(rows[:n]), backend.array(rng.normal(size=n)), rows[n:]
        new[[0, 1, 2], [0, 7, 19]] += [0.05, 0.5, 500]
        if source == "moments":
            fit = xmsa.ols(xmsa.moments(backend.xp.concat([x, y[:, None]], axis=1)))
        else:
            fit = xmsa.ols(x, y) if source == "rows" else xmsa.ols([(x[:5, :], y[:5]), (x[5:, :], y[5:])])
        assert fit.rank == 5
        assert np.isfinite(backend.host(fit.confidence_interval(x))).all()
        with warns(match=r"Row\(s\) 0, 1, 2 of"):
            fit.confidence_interval(backend.array(new))


@aliased_on_purpose
def test_intervals_say_when_they_cannot_be_checked_or_found():
    fit = xmsa.ols(np.c_[X, 2 * X], Y)
    with warns(match="Fit it again"):
        dataclasses.replace(fit, null_space=None).confidence_interval([[3, 6]])
    with warns(match="no residual degrees of freedom"):
        assert np.isnan(xmsa.ols(np.eye(3), Y[:3]).confidence_interval(np.eye(3))).all()
    lazy = pytest.importorskip("dask.array").from_array(np.array([[3.0, 6], [3, 20]]), chunks=(1, 2))
    with warns(match="will get NaN"):
        assert np.isnan(fit.confidence_interval(lazy).compute()[:, 0]).tolist() == [False, True]


@pytest.mark.parametrize(
    "cases",  # Column 4 is constant, and 2 and 3 are a full set of dummies.
    [
        [([4, 0, 1, 2], "rows", 200), ([0, 1, 2, 4], "batches", 16)],
        [([0, 1, 2, 3], "rows", 16), ([0, 1, 2, 3], "moments", 200)],
    ],
)
def test_columns_that_span_a_constant_act_as_an_intercept(backend, cases):
    for columns, source, n in in_turn(backend, cases):
        plain, y, _ = table(n)
        x, y_ = backend.array(np.c_[plain, 1 - plain[:, 2], np.full(n, 0.1)][:, columns]), backend.array(y)
        data = {
            "rows": (x, y_),
            "batches": ([(x[:5, :], y_[:5]), (x[5:, :], y_[5:])],),
            "moments": (xmsa.moments(backend.xp.concat([x, y_[:, None]], axis=1)),),
        }[source]
        fit, expected = xmsa.ols(*data, intercept=False), xmsa.ols(plain, y)
        assert (fit.df_model, fit.df_resid) == (3, n - 4)
        assert_same(backend, fit, expected, "r2 adjusted_r2 fvalue")
        assert_same(backend, fit.robust(x, y_), expected.robust(plain, y), "fvalue")
        for ours, theirs in zip(tables(fit), tables(expected), strict=True):
            assert ours.df == theirs.df
            assert_same(backend, ours, theirs, "sum_squares fvalues")
        backend.assert_close(fit.vif[columns.index(0)], expected.vif[0])
        ridge = xmsa.ridge(*data, alpha=0.01, intercept=False)
        backend.assert_close(ridge.r2, 1 - backend.host(ridge.rss) / (n * y.var()))


def test_a_nearly_constant_column_is_no_intercept(backend64):
    fit = xmsa.ols(backend64.array(1.7e9 + X), backend64.array(Y), intercept=False)
    assert fit.df_model == 1
    backend64.assert_close(fit.r2, ((1.7e9 + X) @ Y) ** 2 / np.sum((1.7e9 + X) ** 2) / (Y @ Y))


@pytest.mark.parametrize(("weights", "intercept"), [(table()[2], True), (np.arange(16) % 2 * 2, False)])
def test_the_weights_of_moments_count_repeated_rows(backend, weights, intercept):
    x, y = table()[0][:, :2], table()[1]
    many_x, many_y = np.repeat(x, weights, axis=0), np.repeat(y, weights)
    x_, y_, w_ = map(backend.array, (x, y, weights))
    moments = xmsa.moments(backend.array(np.c_[x, y]), weights=w_)
    fit, expected = xmsa.ols(moments, intercept=intercept), xmsa.ols(many_x, many_y, intercept=intercept)
    assert fit.df_resid == expected.df_resid
    assert_same(backend, fit, expected, "params stderr pvalues sigma adjusted_r2 fvalue aic bic")
    backend.assert_close(fit.prediction_interval(x_), expected.prediction_interval(x), atol=1e-5)
    assert_same(backend, fit.robust(x_, y_, weights=w_), expected.robust(many_x, many_y), "stderr fvalue")
    rows, repeats = fit.diagnostics(x_, y_, weights=w_), expected.diagnostics(many_x, many_y)
    found = np.repeat(backend.host(rows.cooks_distance), weights)
    np.testing.assert_allclose(found, repeats.cooks_distance, atol=1e-5)
    assert_same(backend, xmsa.ridge(moments), xmsa.ridge(many_x, many_y), "params gcv")
    assert_same(backend, xmsa.pcr(moments).path, xmsa.pcr(xmsa.moments(np.c_[many_x, many_y])).path, "gcv")


def test_weights_of_moments_that_sum_to_one_give_coefficients_but_no_errors():
    x, y, w = table()
    fit = xmsa.ols(xmsa.moments(np.c_[x, y], weights=w / w.sum()))
    np.testing.assert_allclose(fit.params, xmsa.ols(x, y, weights=w).params)
    assert "which count as 1," in fit.summary()
    with pytest.raises(ValueError, match="count repeated rows, and sum to 1"):
        fit.conf_int()


def test_a_new_row_has_the_typical_weight(backend):
    x, y, w = table()
    x_, y_ = backend.array(x), backend.array(y)
    equal = xmsa.ols(x_, y_, weights=backend.array(np.full(16, 100)))
    backend.assert_close(equal.prediction_interval(x_), xmsa.ols(x, y).prediction_interval(x), atol=1e-5)
    expected = xmsa.ols(x, y, weights=w).prediction_interval(x, weights=np.exp(np.log(w).mean()))
    with warns(match="geometric mean.*Pass weights"):
        found = xmsa.ols(x_, y_, weights=backend.array(100 * w)).prediction_interval(x_)
    backend.assert_close(found, expected, atol=1e-5)


METHODS = [xmsa.ols, functools.partial(xmsa.ridge, alpha=[0, 0.1, 1e3]), xmsa.pcr]


@pytest.mark.parametrize("method", METHODS)
def test_a_matrix_without_means_gives_no_intercept_and_takes_no_rows(backend, method):
    x, y, _ = table()
    joint = np.c_[x, y]
    expected = method(xmsa.moments(joint))
    fit = method(xmsa.Moments.from_matrix(backend.array(np.cov(joint.T)), n=16))
    backend.assert_close(fit.params, [np.nan, *expected.coef])
    backend.assert_close(fit.intercept, np.nan)
    assert "Intercept" not in fit.summary()
    with pytest.raises(ValueError, match="means are unknown"):
        fit.predict(backend.array(x))
    known = {"n": 16, "mean": joint.mean(axis=0).tolist(), "std": joint.std(axis=0, ddof=1).tolist()}
    fit = method(xmsa.Moments.from_matrix(backend.array(np.corrcoef(joint.T)), **known))
    backend.assert_close(fit.predict(backend.array(x)), expected.predict(x), atol=1e-5)


def test_a_matrix_without_means_gives_no_test_of_the_intercept():
    x, y, _ = table()
    moments = xmsa.Moments.from_matrix(np.cov(np.c_[x, y].T), n=16)
    fit, expected = xmsa.ols(moments), xmsa.ols(x, y)
    for name in ("stderr", "tvalues", "pvalues"):
        np.testing.assert_allclose(getattr(fit, name), [np.nan, *getattr(expected, name)[1:]])
    assert np.isnan(np.r_[fit.conf_int()[0], fit.cov_params[0], xmsa.pcr(moments).path.intercept]).all()
    for call in (
        lambda: fit.confidence_interval(x),
        lambda: fit.prediction_interval(x),
        lambda: fit.diagnostics(x, y),
        lambda: fit.robust(x, y),
        lambda: xmsa.pcr(moments).pca.transform(x),
        lambda: xmsa.ols(moments, intercept=False),
        lambda: xmsa.ridge(moments, intercept=False),
    ):
        with pytest.raises(ValueError, match="means are unknown"):
            call()


@aliased_on_purpose
def test_square_results_of_a_very_wide_fit_are_refused():
    x = np.random.default_rng(0).normal(size=(3, 400_000))
    with pytest.raises(MemoryError, match=r"covariance matrix of 400001 parameters needs .* Use stderr"):
        xmsa.ols(x, Y[:3]).cov_params  # noqa: B018
    for method in (xmsa.lstsq, xmsa.ols, xmsa.ridge, functools.partial(xmsa.ridge, alpha="gcv"), xmsa.pcr):
        with pytest.raises(MemoryError, match=r"needs .* is free"):
            method(x, x)


def test_a_very_wide_estimator_is_pickled_without_a_square_matrix():
    model = pytest.importorskip("xmsa.estimators").PCR(folds=2)
    x = np.random.default_rng(0).normal(size=(3, 200_000))
    assert pickle.loads(pickle.dumps(model.partial_fit(x, np.ones(3)))).n_components_ == 1
