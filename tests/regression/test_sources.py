"""Regression from batches, Moments and files, and its gradients."""

import functools
import importlib
import tracemalloc
import warnings

import numpy as np
import pytest
import torch

import xmsa
from tests.optional import optional
from xmsa._regression.data import summarise
from xmsa._regression.solvers import choose
from xmsa._runtime import thresholds

da = optional("dask.array")
pd = optional("pandas")

METHODS = {
    "ols": xmsa.ols,
    "origin": functools.partial(xmsa.ols, intercept=False),
    "ridge": xmsa.ridge,
    "path": functools.partial(xmsa.ridge, alpha=[0, 1e-3, 0.1, 10, 1e4], standardize=True),
    "pcr": functools.partial(xmsa.pcr, n_components=2),
}


def sample(n, p, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(n, p)) + np.linspace(0, 3, n)[:, None]
    return x, 2 + x @ generator.uniform(1, 2, p) + generator.normal(size=n), generator.integers(0, 4, n) / 2


def pairs(x, y, cuts, array=np.asarray):
    return ((array(a), array(b)) for a, b in zip(np.split(x, cuts), np.split(y, cuts), strict=True))


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("offset", [0, 1e9])
def test_uneven_batches_agree_with_memory(backend64, name, offset):
    x, y, w = sample(900, 4)
    x[:, 0] += offset
    x[:300, 1] = 1
    whole = METHODS[name](x, y, weights=w)
    source = pairs(x, y, [1, 1, 4, 60, 120, 180, 240, 300, 700], backend64.array)
    fit = METHODS[name](source, weights=backend64.array(w))
    for attribute in ("params", "rss", "r2", *["stderr", "aic"] * isinstance(fit, xmsa.Regression)):
        backend64.assert_close(getattr(fit, attribute), getattr(whole, attribute))


@pytest.mark.parametrize("name", METHODS)
def test_moments_and_sums_of_summaries_agree_with_memory(backend, name):
    x, y, w = sample(200, 4)
    whole, tolerance = METHODS[name](x, y, weights=w), backend.pick(1e-10, 1e-4)
    moments = xmsa.moments(backend.array(np.c_[y, x]), weights=backend.array(w))
    backend.assert_close(METHODS[name](moments, 0).params, whole.params, rtol=tolerance)
    first, second = (
        summarise(*(backend.array(a[rows]) for a in (x, y, w))) for rows in (slice(7), slice(7, None))
    )
    backend.assert_close(METHODS[name](first + second).params, whole.params, rtol=tolerance)


@pytest.mark.parametrize(("n", "p", "size"), [(30, 50, 7), (1500, 70, 50)])
@pytest.mark.parametrize("method", [xmsa.ridge, functools.partial(xmsa.pcr, n_components=12)])
def test_batches_with_fewer_rows_than_columns(method, n, p, size):
    x, y, _ = sample(n, p)
    np.testing.assert_allclose(
        method(pairs(x, y, range(size, n, size))).params, method(x, y).params, rtol=1e-10
    )


@pytest.mark.parametrize("size", [50, 500, 40_000])
def test_ill_conditioned_batches_do_not_square_the_condition(size):
    x, y, _ = sample(3 * size, 4)
    x[:, 3] = x[:, 0] + 1e-7 * x[:, 3]
    y = x @ [1, 2, 3, 4] + 1e-8 * y
    fit, whole = xmsa.ols(pairs(x, y, [size, 2 * size])), xmsa.ols(x, y)
    np.testing.assert_allclose(fit.coef, whole.coef, rtol=1e-7)
    np.testing.assert_allclose(fit.stderr, whole.stderr, rtol=1e-6)


def test_one_pass_says_when_it_cannot_be_accurate():
    x, y, _ = sample(200, 2)
    with pytest.warns(xmsa.StatisticalWarning, match="One pass allows no refinement"):
        xmsa.ols(pairs(np.c_[x[:, 0], x[:, 0] + 1e-12 * x[:, 1]], y, [99]))
    with pytest.warns(xmsa.StatisticalWarning, match="coefficients.*pass the rows"):
        xmsa.ols(xmsa.Moments.from_matrix(np.cov([x[:, 0], x[:, 0] + 1e-5 * x[:, 1], y]), n=200))
    with pytest.warns(xmsa.StatisticalWarning, match="standard errors.*pass the rows"):
        xmsa.ols(xmsa.Moments.from_matrix(np.cov([*x.T, x[:, 0] + 1e-9 * y]), n=200))


def test_responses_among_moments():
    x, y, _ = sample(40, 3)
    table = pd.DataFrame(np.c_[x, y], columns=list("abcy"))
    moments = xmsa.moments(table)
    np.testing.assert_allclose(xmsa.ols(moments).stderr, xmsa.ols(x, y).stderr)
    fit = xmsa.ols(moments, ["y", "a"])
    assert (fit.columns, fit.responses) == (("b", "c"), ("y", "a"))
    np.testing.assert_allclose(fit.predict(table), xmsa.ols(x[:, 1:], np.c_[y, x[:, 0]]).predict(x[:, 1:]))
    with pytest.raises(TypeError, match="y picks the responses"):
        xmsa.ols(moments, y)
    with pytest.warns(xmsa.StatisticalWarning, match=r"column\(s\) 3 "):
        fit = xmsa.ols(xmsa.moments(np.c_[x, x[:, 0] - x[:, 1], y]))
    np.testing.assert_allclose(fit.params, [*xmsa.ols(x, y).params, 0])


def test_a_correlation_matrix_gives_standardized_coefficients():
    x, y, _ = sample(40, 3)
    corr, whole = np.corrcoef(np.c_[x, y].T), xmsa.ols(x, y)
    fit = xmsa.ols(xmsa.Moments.from_matrix(corr, n=40))
    np.testing.assert_allclose(fit.coef, whole.standardized_coef)
    np.testing.assert_allclose(fit.tvalues[-3:], whole.tvalues[1:])
    unknown = xmsa.ols(xmsa.Moments.from_matrix(corr))
    assert "R²" in unknown.summary()
    with pytest.raises(ValueError, match="number of observations"):
        unknown.conf_int()
    for improper in ([[1], [0.9, 1], [0.9, -0.2, 1]], [[1], [0.9, 1], [0.9, -0.2, 1], [0, 0, 0, 1]]):
        with pytest.raises(ValueError, match="not positive semi-definite"):
            xmsa.ols(xmsa.Moments.from_matrix(improper))


def test_summaries_match_columns_by_name():
    x, y, _ = sample(40, 3)
    table = pd.DataFrame(x, columns=list("abc"))
    merged = summarise(table[:9], y[:9]) + summarise(table[9:][list("cab")], y[9:])
    np.testing.assert_allclose(xmsa.ols(merged).params, xmsa.ols(x, y).params)
    with pytest.raises(ValueError, match="same columns"):
        merged + summarise(x[:, :2], y)


def test_a_memory_map_is_read_in_batches(tmp_path, monkeypatch):
    x, y, w = sample(1000, 3)
    np.save(tmp_path / "x.npy", x)
    monkeypatch.setattr(thresholds, "MAPPED_BYTES", 5000)
    fit = xmsa.ols(np.load(tmp_path / "x.npy", mmap_mode="r"), y, weights=w)
    np.testing.assert_allclose(fit.tvalues, xmsa.ols(x, y, weights=w).tvalues, rtol=1e-10)


@pytest.mark.parametrize("method", [*METHODS.values(), functools.partial(xmsa.pcr, n_components="cv")])
def test_dask_chunks_agree_with_memory(method):
    x, y, w = sample(300, 3)
    lazy = da.from_array(x, chunks=((7, 0, 190, 103), 3))
    fit, whole = method(lazy, da.from_array(y, chunks=110), weights=w), method(x, y, weights=w)
    np.testing.assert_allclose(fit.params, whole.params, rtol=1e-10)
    predictions = fit.predict(lazy)
    assert isinstance(predictions, da.Array)
    np.testing.assert_allclose(predictions.compute(), whole.predict(x), rtol=1e-10)


def leaves(*arrays):
    return tuple(torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in arrays)


def gradcheck(function, *arrays, twice=False):
    def outputs(*tensors):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", xmsa.StatisticalWarning)
            results = function(*tensors)
        assert all(result.requires_grad for result in results)
        return results

    assert torch.autograd.gradcheck(outputs, leaves(*arrays), fast_mode=True)
    assert not twice or torch.autograd.gradgradcheck(outputs, leaves(*arrays), fast_mode=True)


@pytest.mark.parametrize("solver", ["auto", "qr", "svd"])
@pytest.mark.parametrize("shape", [(9, 3), (80, 3), (3, 3), (3, 6)])
def test_gradient_of_lstsq(solver, shape):
    gradcheck(lambda a, b: (xmsa.lstsq(a, b, solver=solver).solution,), *sample(*shape)[:2], twice=True)


@pytest.mark.parametrize("solver", ["auto", "qr"])
@pytest.mark.parametrize("intercept", [True, False])
def test_gradient_of_inference(solver, intercept):
    def statistics(x, y, w):
        fit = xmsa.ols(x, y, weights=w, solver=solver, intercept=intercept)
        names = ("params", "stderr", "pvalues", "r2", "f_pvalue", "aic", "vif", "standardized_coef")
        rows, robust = fit.diagnostics(x, y, weights=w), fit.robust(x, y, weights=w)
        extras = fit.predict(x), fit.prediction_interval(x), rows.cooks_distance, robust.stderr
        return *(getattr(fit, name) for name in names), *extras

    x, y, w = sample(9, 3)
    gradcheck(statistics, x, y, w + 1)


@pytest.mark.parametrize("shape", [(9, 3), (80, 3), (4, 6)])
@pytest.mark.parametrize("standardize", [False, True])
def test_gradient_of_ridge_and_pcr(shape, standardize):
    def fits(x, y, alpha):
        fit = xmsa.ridge(x, y, alpha[0], standardize=standardize)
        chosen = xmsa.ridge(x, y, alpha, standardize=standardize)
        components = xmsa.pcr(x, y, 2, standardize=standardize)
        return fit.params, fit.gcv, chosen.params, chosen.path.coef, components.params

    gradcheck(fits, *sample(*shape)[:2], [0.5, 3])


@pytest.mark.parametrize("n", [9, 80])
def test_gradient_at_constant_and_repeated_columns_and_exact_fits(n):
    def fits(x, y):
        table = torch.cat([x, torch.ones(n, 1), 2 * x[:, :1]], dim=1)
        exact = xmsa.ols(x, x @ y[:2] + 1)
        shortest = xmsa.ols(table, y, min_norm=True).params, xmsa.lstsq(table, y).solution
        return xmsa.ols(table, y).params, *shortest, xmsa.ridge(table, y).params, exact.params, exact.rss

    x, y, _ = sample(n, 2)
    gradcheck(fits, x, y)
    gradcheck(lambda x, y: (xmsa.ridge(x, y).params,), np.c_[x, np.ones(n)], y)
    for method in (*METHODS.values(), functools.partial(xmsa.ols, solver="qr")):
        table, response = leaves(np.c_[x, np.ones(n), np.zeros(n)], y)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", xmsa.StatisticalWarning)
            fit = method(table, response)
        (fit.params.sum() + fit.r2 + fit.predict(table).sum()).backward()
        assert torch.isfinite(table.grad).all()
        assert torch.isfinite(response.grad).all()


def test_gradient_through_batches_and_moments():
    def fits(x, y):
        source = [(x[rows], y[rows]) for rows in (slice(3), slice(3, 70), slice(70, None))]
        singular = xmsa.moments(torch.cat([x, x[:, :1], y[:, None]], dim=1))
        return xmsa.ols(source).params, xmsa.ols(singular).params, xmsa.ridge(singular).params

    gradcheck(fits, *sample(150, 2)[:2])


def test_gradient_to_the_penalty_or_the_response_alone():
    x, y, _ = sample(80, 2)
    gradcheck(lambda alpha: (xmsa.ridge(torch.tensor(x), torch.tensor(y), alpha).params,), 0.5)
    gradcheck(lambda y: (xmsa.ols(torch.tensor(x), y).params, xmsa.pcr(torch.tensor(x), y).params), y)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_huge_frames_are_not_copied_whole(monkeypatch, library):
    monkeypatch.setattr(thresholds, "MAPPED_BYTES", 0)
    monkeypatch.setattr(thresholds, "LARGE_FRAME", 0)
    generator, module = np.random.default_rng(0), importlib.import_module(library)
    x, y = generator.integers(100, size=(100_000, 8)), generator.normal(size=100_000)
    frame, expected = module.DataFrame(dict(zip("abcdefgh", x.T, strict=True))), xmsa.ols(x, y)
    xmsa.ols(frame, y)  # Whatever is loaded once is not the fit's.
    tracemalloc.start()
    try:
        fit = xmsa.ols(frame, module.Series(y))
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 2
    finally:
        tracemalloc.stop()
    assert fit.columns == tuple("abcdefgh")
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-9)


def test_estimators_warn_of_lost_digits_as_ols_does(monkeypatch):
    from xmsa.estimators import LinearRegression

    monkeypatch.setattr(choose, "_needs_refinement", lambda *_: True)
    monkeypatch.setattr(choose, "refined", lambda solution, *_: solution._replace(error=0.1))
    with pytest.warns(xmsa.StatisticalWarning, match="correct digits. Drop nearly collinear"):
        LinearRegression().fit([[1], [2], [4]], [1, 3, 4])
