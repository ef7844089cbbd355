"""The short ways for many responses and for small ridge fits, against the definitions."""

import numpy as np
import pytest

import xmsa
from xmsa._runtime import thresholds


def sample(n=90, p=4, m=70):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, p)) + np.arange(p)
    return (
        x,
        (x - np.arange(p)) @ rng.normal(size=(p, m)) + rng.normal(size=(n, m)),
        rng.integers(0, 4, n) / 2,
    )


def by_definition(x, y, w, alpha, intercept=True):
    a = np.c_[np.ones(len(x)), x] if intercept else x
    penalty = np.sqrt(alpha) * np.eye(a.shape[1])[int(intercept) :]
    stacked = np.r_[a * np.sqrt(w)[:, None], penalty]
    params = np.linalg.lstsq(stacked, np.r_[y * np.sqrt(w)[:, None], np.zeros((len(penalty), y.shape[1]))])[0]
    return params, w @ (y - a @ params) ** 2


@pytest.mark.parametrize(
    ("offset", "weighted", "intercept"), [(0, False, True), (9, True, True), (3, False, False)]
)
def test_many_responses_take_the_normal_equations(backend, monkeypatch, offset, weighted, intercept):
    monkeypatch.setattr(thresholds, "RESPONSE_PRODUCT_ROWS", 32)
    x, y, w = sample(m=100)
    y, w = y + offset, w if weighted else np.ones(len(x))
    if offset:
        y[:, 5] = 2.5
    data = backend.array(x), backend.array(y)
    options = {"weights": backend.array(w) if weighted else None, "intercept": intercept}
    for alpha, fit in ((0, xmsa.ols(*data, **options)), (3, xmsa.ridge(*data, 3, **options))):
        params, rss = by_definition(x, y, w, alpha, intercept)
        assert fit.solver == "cholesky"
        backend.assert_close(fit.params, params, atol=backend.pick(1e-12, 2e-5))
        backend.assert_close(fit.rss, rss, atol=1e-20)


def test_many_responses_beside_dead_and_constant_columns(backend):
    x, y, _ = sample(p=12, m=80)
    x[:, 3] *= 1e-33
    x[:, 7] = 0.1
    fit = xmsa.ridge(backend.array(x), backend.array(y), 2)
    expected = by_definition(np.delete(x, [3, 7], axis=1), y, np.ones(len(x)), 2)[0][1:]
    backend.assert_close(fit.coef, np.insert(expected, [3, 6], 0, axis=0), atol=backend.pick(1e-12, 2e-5))


@pytest.mark.parametrize("unit", [1e-15, 1e15])
def test_many_responses_in_extreme_units(backend, unit):
    x, y, _ = sample()
    expected = by_definition(x, y, np.ones(len(x)), 0)[0][1:]
    fit = xmsa.ols(backend.array(x * unit), backend.array(y * unit))
    backend.assert_close(fit.coef, expected, atol=backend.pick(1e-12, 2e-5))


def test_a_gap_among_many_responses_is_named():
    x, y, _ = sample()
    y[4, 66] = np.nan
    with pytest.raises(xmsa.InputError) as error:
        xmsa.ridge(x, y)
    assert (error.value.argument, error.value.row, error.value.column) == ("y", 4, 66)


@pytest.mark.parametrize("collinear", [False, True])
def test_rows_can_be_added_to_an_estimator_with_many_targets(collinear):
    estimators = pytest.importorskip("xmsa.estimators")
    x, y, w = sample()
    x = np.c_[x, x[:, 0] - x[:, 1]] if collinear else x
    model = estimators.Ridge(2.0).fit(x[:50], y[:50]).partial_fit(x[50:], y[50:])
    params, rss = by_definition(x, y, np.ones_like(w), 2)
    np.testing.assert_allclose(model.result_.params, params, atol=1e-11)
    np.testing.assert_allclose(model.result_.rss, rss, rtol=1e-10)


@pytest.mark.parametrize("standardize", [False, True])
def test_a_small_ridge_fit_is_the_same_by_either_way(backend, monkeypatch, standardize):
    x, y, _ = map(backend.array, sample(m=2))
    direct = xmsa.ridge(x, y, 0.7, standardize=standardize)
    monkeypatch.setattr(thresholds, "DIRECT_RIDGE_ENTRIES", 0)
    careful = xmsa.ridge(x, y, 0.7, standardize=standardize)
    for name in ("params", "rss", "r2", "df", "gcv", "standardized_coef"):
        backend.assert_close(getattr(direct, name), backend.host(getattr(careful, name)))


@pytest.mark.parametrize(("offset", "spread", "noise"), [(0, 1, 1), (50, 1, 1), (0, 0.01, 1), (0, 1, 1e-4)])
def test_a_small_ridge_fit_in_float32_keeps_its_digits(offset, spread, noise):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(256, 1)) * (1 - spread) + spread * rng.normal(size=(256, 32)) + offset).astype("f")
    y = (x @ rng.normal(size=(32, 1)) + noise * rng.normal(size=(256, 1))).astype("f")
    params, rss = by_definition(x.astype(float), y.astype(float), np.ones(256), 0.01)
    fit = xmsa.ridge(x, y, 0.01)
    np.testing.assert_allclose(fit.params, params, rtol=0, atol=1e-5 * np.abs(params).max())
    np.testing.assert_allclose(fit.rss, rss, rtol=1e-5)


def test_a_small_ridge_fit_has_first_and_second_derivatives():
    torch = pytest.importorskip("torch")
    inputs = [torch.tensor(a, requires_grad=True) for a in (*sample(7, 2, 2)[:2], np.array(0.6))]

    def outputs(x, y, alpha):
        fit = xmsa.ridge(x, y, alpha, standardize=True)
        return fit.params, fit.r2, fit.df

    assert torch.autograd.gradcheck(outputs, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(outputs, inputs, fast_mode=True)
