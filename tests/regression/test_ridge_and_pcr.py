"""Ridge and principal component regression against their definitions."""

import mpmath
import numpy as np
import pytest

import xmsa

at_any_edge = pytest.mark.filterwarnings("ignore:The best penalty")


def sample(n, p, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(n, p)) * generator.uniform(1, 3, p) + generator.normal(size=(n, 1)) + 2
    y = x @ generator.normal(size=(p, 2)) + 3 * generator.normal(size=(n, 2))
    return x, y, generator.integers(0, 4, n) / 50


def ridge_by_definition(x, y, w, alpha, intercept, standardize):
    n, mean = np.count_nonzero(w), np.average(x, 0, w)
    scale = np.sqrt(np.average((x - mean) ** 2, 0, w)) if standardize else np.ones(x.shape[1])
    a = np.c_[np.ones(len(x)), x] if intercept else x
    penalty = np.diag([0] * intercept + list(alpha * scale**2))
    smoother = np.linalg.solve(a.T * w @ a + penalty, a.T * w)
    trace, rss = np.trace(a @ smoother), w @ (y - a @ smoother @ y) ** 2
    return smoother @ y, trace - intercept, rss, n * rss / (n - trace) ** 2


@at_any_edge
@pytest.mark.parametrize("shape", [(30, 4), (200, 4), (12, 25)])
@pytest.mark.parametrize(("intercept", "standardize"), [(True, False), (True, True), (False, False)])
def test_ridge_and_its_path(backend, shape, intercept, standardize):
    data, alphas = sample(*shape), [0.05, 10, 0.7]
    x, y, w = map(backend.array, data)
    options = {"weights": w, "intercept": intercept, "standardize": standardize}
    expected = [ridge_by_definition(*data, alpha, intercept, standardize) for alpha in alphas]
    params, df, rss, gcv = map(np.array, zip(*expected, strict=True))
    tolerances = {"rtol": backend.pick(1e-9, 1e-4), "atol": backend.pick(0, 1e-5)}

    fit = xmsa.ridge(x, y, alphas[0], **options)
    for found, values in ((fit.params, params), (fit.df, df), (fit.rss, rss), (fit.gcv, gcv)):
        backend.assert_close(found, values[0], **tolerances)
    fit = xmsa.ridge(x, y, alphas, **options)
    path, scores, n = fit.path, gcv, np.count_nonzero(data[2])
    if shape[1] > n:
        room = n - intercept - df[:, None] - 1
        scores = np.where(room > 0, n * rss / room**2, np.inf)
        backend.assert_close(path.corrected_gcv, scores, **tolerances)
    best = np.argmin(scores.sum(axis=1)) if np.isfinite(scores).any() else np.argmax(alphas)
    for found, values in (
        (path.coef, params[:, intercept:]),
        (path.df, df),
        (path.rss, rss),
        (path.gcv, gcv),
    ):
        backend.assert_close(found, values, **tolerances)
    backend.assert_close(path.intercept, params[:, 0] * intercept, **tolerances)
    backend.assert_close(fit.params, params[best], **tolerances)
    assert fit.alpha == alphas[best]
    assert "best of 3" in fit.summary()
    assert "GCV" in path.summary()


def test_ridge_matches_scikit_learn():
    from sklearn.linear_model import Ridge

    x, y, w = sample(50, 5)
    theirs = Ridge(3.0).fit(x, y, w)
    np.testing.assert_allclose(
        xmsa.ridge(x, y, 3.0, weights=w).params, np.c_[theirs.intercept_, theirs.coef_].T
    )


@at_any_edge
def test_ridge_on_very_many_columns():
    x, y, _ = sample(40, 7001)
    centred = x - x.mean(axis=0)
    expected = centred.T @ np.linalg.solve(centred @ centred.T + 50 * np.eye(40), y - y.mean(axis=0))
    np.testing.assert_allclose(xmsa.ridge(x, y, 50).coef, expected, atol=1e-12)
    np.testing.assert_allclose(xmsa.ridge(x, y, [1, 50]).path.coef[1], expected, atol=1e-12)


def test_gcv_finds_the_minimum_by_itself(backend64):
    x, y, _ = sample(25, 15)
    fit = xmsa.ridge(backend64.array(x), backend64.array(y[:, 0]), "gcv")
    scores = [
        ridge_by_definition(x, y[:, 0], np.ones(25), a, True, False)[3] for a in np.logspace(-3, 4, 300)
    ]
    backend64.assert_close(fit.gcv, min(scores), rtol=2e-3)


@pytest.mark.parametrize("shape", [(40, 4), (200, 4), (6, 9)])
@at_any_edge
def test_ridge_with_unequal_units(backend64, shape):
    x, y, _ = sample(*shape)
    x, y = x * np.resize([1e-6, 1e9, 1, 1e4], shape[1]), y[:, 0]
    with mpmath.workdps(60):
        a = mpmath.matrix(np.c_[np.ones(len(x)), x].tolist())
        gram = a.T * a + mpmath.diag([0] + [1e-10] * shape[1])
        expected = np.array(mpmath.lu_solve(gram, a.T * mpmath.matrix(y.tolist())), dtype=float).ravel()
    x, y = backend64.array(x), backend64.array(y)
    backend64.assert_close(xmsa.ridge(x, y, 1e-10).params, expected, rtol=1e-9)
    backend64.assert_close(xmsa.ridge(x, y, [1e-10, 1]).path.coef[0, :], expected[1:], rtol=1e-7)


@pytest.mark.parametrize("n", [30, 50_000])
@pytest.mark.parametrize("standardize", [False, True])
@at_any_edge
def test_ridge_on_repeated_and_constant_columns(backend, n, standardize):
    x, y, _ = sample(n, 2)
    table, y_ = backend.array(np.c_[x, x[:, 1], np.full(n, 0.1)]), backend.array(y[:, 0])
    plain = np.linalg.lstsq(x - x.mean(axis=0), y[:, 0])[0]
    expected = [plain[0], plain[1] / 2, plain[1] / 2, 0]
    backend.assert_close(xmsa.ridge(table, y_, 0, standardize=standardize).coef, expected)
    backend.assert_close(
        xmsa.ridge(table, y_, [0, 1], standardize=standardize).path.coef[0, :], expected, atol=1e-14
    )
    backend.assert_close(xmsa.ridge(table, y_, 1e-5, standardize=standardize).coef, expected, rtol=1e-4)


@pytest.mark.parametrize("live", [0, 7])
@at_any_edge
def test_ridge_path_with_columns_of_zeros(backend64, live):
    x, y, _ = sample(20, 9)
    x[:, np.random.default_rng(0).permutation(9)[live:]] = 0
    fit = xmsa.ridge(backend64.array(x), backend64.array(y), [0, 1], intercept=False)
    backend64.assert_close(fit.path.coef[0, ...], np.linalg.lstsq(x, y)[0], atol=1e-13)


def pcr_by_definition(x, y, w, k, standardize):
    mean, level = np.average(x, 0, w), np.average(y, 0, w)
    scale = np.sqrt(np.average((x - mean) ** 2, 0, w)) if standardize else np.ones(x.shape[1])
    u, values, vt = np.linalg.svd((x - mean) / scale * np.sqrt(w)[:, None], full_matrices=False)
    k = min(k, np.count_nonzero(values > 1e-9))
    coef = (vt[:k].T / values[:k]) @ u[:, :k].T @ ((y - level) * np.sqrt(w)[:, None]) / scale[:, None]
    return np.vstack([level - mean @ coef, coef]), np.cumsum(values**2) / np.sum(values**2)


@pytest.mark.parametrize("shape", [(30, 5), (200, 5), (14, 25)])
@pytest.mark.parametrize("standardize", [True, False])
def test_pcr_by_count_and_share(backend, shape, standardize):
    data = sample(*shape)
    x, y, w = map(backend.array, data)
    params, shares = pcr_by_definition(*data, 3, standardize)
    fit = xmsa.pcr(x, y, 3, weights=w, standardize=standardize)
    backend.assert_close(fit.params, params, atol=backend.pick(0, 1e-4))
    backend.assert_close(fit.path.coef[2, ...], params[1:], atol=backend.pick(0, 1e-4))
    backend.assert_close(fit.rss, data[2] @ (data[1] - params[0] - data[0] @ params[1:]) ** 2, rtol=1e-4)
    assert xmsa.pcr(x, y, 0.85, weights=w, standardize=standardize).n_components == 1 + np.argmax(
        shares >= 0.85
    )
    assert "Used: 3 component" in fit.summary()


@pytest.mark.parametrize("shape", [(43, 5), (500, 4), (14, 25)])
def test_cross_validation_refits_every_fold(backend64, shape):
    x, y, w = sample(*shape)
    fit = xmsa.pcr(backend64.array(x), backend64.array(y), "cv", weights=backend64.array(w), folds=3)
    pairs = [(backend64.array(x[i : i + 8]), backend64.array(y[i : i + 8])) for i in range(0, len(x), 8)]
    streamed = xmsa.pcr(iter(pairs), n_components="cv", weights=backend64.array(w), folds=3)
    x, y, w = x[w > 0], y[w > 0], w[w > 0]
    press = np.zeros((fit.pca.rank, 2))
    for k in range(fit.pca.rank):
        for held in (np.arange(len(x)) % 3 == fold for fold in range(3)):
            params = pcr_by_definition(x[~held], y[~held], w[~held], k + 1, True)[0]
            press[k] += w[held] @ (y[held] - params[0] - x[held] @ params[1:]) ** 2
    backend64.assert_close(fit.path.press, press)
    backend64.assert_close(streamed.path.press, press)
    assert fit.n_components == 1 + np.argmin(press.sum(axis=1))
    assert "PRESS" in fit.summary()


@pytest.mark.parametrize("copies", [1, 10_000])
def test_null_components_are_not_regressed_on(backend, copies):
    x = np.tile([[1, 2, 3, 7], [2, 1, 3, 7], [4, 5, 9, 7], [7, 3, 10, 7], [3, 9, 12, 7]], (copies, 1)) / 10
    y = np.tile([1.0, 3, 2, 5, 4], copies)
    fit = xmsa.pcr(backend.array(x), backend.array(y), 4, standardize=False)
    assert fit.n_components == 2
    expected = np.linalg.pinv(x[:5] - x[:5].mean(axis=0), rcond=1e-10) @ y[:5]
    backend.assert_close(fit.coef, expected, rtol=backend.pick(1e-10, 1e-4), atol=1e-14)


@pytest.mark.parametrize("n", [50, 50_000])
def test_all_components_give_least_squares_even_if_ill_conditioned(backend64, n):
    x, y, _ = sample(n, 3)
    x[:, 2] = x[:, 0] + 1e-5 * x[:, 2]
    expected = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean(axis=0))[0]
    backend64.assert_close(xmsa.pcr(backend64.array(x), backend64.array(y), 3).coef, expected, rtol=1e-7)
