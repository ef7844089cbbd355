"""A few components of many columns, found without the others."""

import pickle

import numpy as np
import pytest

import xmsa
from xmsa._decomposition import lanczos
from xmsa._runtime import thresholds

P = 160


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(thresholds, "LANCZOS_COLUMNS", P)
    monkeypatch.setattr(thresholds, "LANCZOS_BLOCK", 4)


def with_variances(variances, seed=0, n=200):
    """A table whose covariances have exactly these eigenvalues."""
    rng = np.random.default_rng(seed)
    scores = np.linalg.qr(np.c_[np.ones(n), rng.normal(size=(n, P))]).Q[:, 1:]
    axes = np.linalg.qr(rng.normal(size=(P, P))).Q
    return scores * np.sqrt(np.asarray(variances) * (n - 1)) @ axes + rng.normal(size=P)


FALLING = 1 / np.arange(1, P + 1) ** 1.5


def waits(fit):
    """Whether the other eigenvalues are still to be found."""
    return "eigenvalues" not in repr(fit) and "_rank_and_eigenvalues" not in vars(fit)


def assert_leading(backend, fit, x, k, standardize=False):
    """The kept components are orthonormal eigenvectors of the largest eigenvalues, tied or not."""
    matrix = (np.corrcoef if standardize else np.cov)(np.asarray(x, backend.precision).astype(float).T)
    values = np.linalg.eigvalsh(matrix)[::-1]
    error = backend.pick(1e-13, 1e-6)
    vectors = backend.host(fit.components).astype(float)
    backend.assert_close(fit.deviations**2, values[:k], rtol=20 * error)
    backend.assert_close(fit.shares, values[:k] / values.sum(), rtol=20 * error)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(k), atol=error)
    np.testing.assert_allclose(vectors @ matrix, values[:k, None] * vectors, atol=error * values[0])
    return values


@pytest.mark.parametrize("standardize", [False, True])
def test_the_others_wait(backend, standardize):
    x = with_variances(FALLING)
    fit = xmsa.pca(backend.array(x), 5, standardize=standardize, whiten=True)
    values = assert_leading(backend, fit, x, 5, standardize)
    scores = backend.host(fit.transform(backend.array(x)))
    np.testing.assert_allclose(np.cov(scores.T), np.eye(5), atol=backend.pick(1e-12, 1e-5))
    assert (backend.host(fit.components).sum(axis=1) > 0).all()
    assert waits(fit)
    assert waits(moved := fit.to("numpy"))
    backend.assert_close(fit.eigenvalues, values, atol=backend.pick(1e-13, 1e-6) * values[0])
    assert fit.rank == moved.rank == P


SPECTRA = {
    "flat": np.ones(P),
    "nearly flat": np.linspace(1.001, 1, P),
    "tied at the last": np.r_[5, 4, 3, [2] * 9, FALLING[12:]],
    "more ties than a block": np.r_[[2] * 7, FALLING[7:]],
    "more near ties than a block": np.r_[2 + 1e-12 * np.arange(7), FALLING[7:]],
    "more close values than a block": np.r_[2 + 1e-7 * np.arange(7), FALLING[7:]],
    "two values": np.r_[[3] * 6, np.ones(P - 6)],
}


@pytest.mark.parametrize("name", SPECTRA)
def test_ties_hide_no_component(backend64, name):
    x = with_variances(SPECTRA[name])
    assert_leading(backend64, xmsa.pca(backend64.array(x), 8), x, 8)


@pytest.mark.parametrize("seed", range(12))
def test_any_answer_of_the_iteration_is_right(seed):
    rng = np.random.default_rng(seed)
    values = np.sort(rng.choice(rng.lognormal(0, 3, rng.choice([30, 1000])), P))[::-1]
    values[10:] /= 20
    axes = np.linalg.qr(rng.normal(size=(P, P))).Q if seed % 2 else np.eye(P)
    k = int(rng.integers(1, 10))
    found = lanczos.leading_eigenpairs(lambda rows: rows @ axes * values @ axes.T, values, k, 0.0)
    if found is None:
        assert np.unique(values[:k], return_counts=True)[1].max() >= thresholds.LANCZOS_BLOCK
    else:
        np.testing.assert_allclose(found[0], values[:k], rtol=0, atol=1e-13 * values[0])


@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_extreme_units_and_constant_columns(unit):
    x = with_variances(FALLING)
    x[:, 7] = 3
    fit = xmsa.pca(x * unit, 3)
    assert waits(fit)
    assert not fit.components[:, 7].any()
    np.testing.assert_allclose(fit.deviations / unit, np.linalg.eigvalsh(np.cov(x.T))[:-4:-1] ** 0.5)
    assert fit.rank == P - 1


def test_small_components_take_the_full_route():
    few = with_variances(np.r_[1, 1e-3, 1e-12, np.zeros(P - 3)])
    fit = xmsa.pca(few, 5)
    assert fit.rank == 3
    np.testing.assert_allclose(fit.deviations**2, [1, 1e-3, 1e-12, 0, 0], rtol=1e-7)
    x = with_variances(FALLING)
    x[4] = 1e9
    assert xmsa.pca(x, 1).rank == P


def test_summaries_and_gaps():
    x = with_variances(FALLING)
    gappy = np.insert(x, 3, np.r_[np.nan, x[0, 1:]], axis=0)
    given = xmsa.Moments.from_matrix(np.cov(x.T))
    dropped = xmsa.pca(gappy, 4, missing="drop")
    for fit in (xmsa.pca(np.split(x, 2), 4), xmsa.pca(given, 4), dropped):
        assert waits(fit)
        np.testing.assert_allclose(fit.deviations**2, FALLING[:4], rtol=1e-12)
    assert dropped.dropped.tolist() == [3]


def test_an_indefinite_matrix_is_still_refused():
    matrix = np.corrcoef(with_variances(FALLING).T)
    matrix[:3, :3] = [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]
    with pytest.raises(xmsa.InputError, match="far from positive semi-definite"):
        xmsa.pca(xmsa.Moments.from_matrix(matrix), 2)


def test_saved_and_pickled_fits_have_every_eigenvalue(tmp_path, monkeypatch):
    monkeypatch.setattr("xmsa._decomposition.schema._NARROW", 8)
    fit = xmsa.pca(with_variances(FALLING), 3)
    copy = pickle.loads(pickle.dumps(fit))
    xmsa.save(fit, tmp_path / "fit")
    for restored in (copy, xmsa.load(tmp_path / "fit")):
        np.testing.assert_allclose(restored.eigenvalues, FALLING)
        assert restored.rank == P


def test_gradients():
    torch = pytest.importorskip("torch")
    x = torch.tensor(with_variances(FALLING), requires_grad=True)
    (ours,) = torch.autograd.grad(xmsa.pca(x, 2).shares.sum(), x)
    values = torch.linalg.eigvalsh(x.T.cov())
    torch.testing.assert_close(ours, torch.autograd.grad(values[-2:].sum() / values.sum(), x)[0])


def test_the_estimator():
    pytest.importorskip("sklearn")
    from xmsa.estimators import PCA

    x = with_variances(FALLING)
    model = PCA(3).fit(x)
    np.testing.assert_allclose(model.explained_variance_, FALLING[:3])
    np.testing.assert_allclose(model.explained_variance_ratio_, FALLING[:3] / FALLING.sum())
    assert waits(model.result_)
    np.testing.assert_allclose(model.noise_variance_, FALLING[3:].mean())
    np.testing.assert_allclose(model.partial_fit(x).explained_variance_, FALLING[:3] * 398 / 399)
