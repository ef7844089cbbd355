"""Components far below the largest are resolved from every source of rows, and null ones stay null."""

import functools
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import xmsa
from tests import hard_tables

#: Wide; short enough for a QR; tall; and tall enough for products in float32.
SHAPES = [(6, 9), (12, 7), (60, 5), (900, 5)]


def sources(backend, x, weights=None):
    """The table whole, as a stream, and as a sum of moments, with its first and last rows by themselves.

    Back ends other than NumPy take only the tables of 12 rows in parts.
    """
    n = len(x)

    def split(values, cuts):
        return [backend.array(part) for part in np.split(values, cuts)]

    def stream(cuts):
        return xmsa.moments(iter(split(x, cuts)), weights=None if weights is None else split(weights, cuts))

    def added(cuts):
        shares = [None] * (len(cuts) + 1) if weights is None else split(weights, cuts)
        return sum(xmsa.moments(a, weights=w) for a, w in zip(split(x, cuts), shares, strict=True))

    yield backend.array(x) if weights is None else stream([])
    if backend.name == "numpy":
        yield from (stream([]), stream([1, n // 3, n // 2, n - 2, n - 1]), added([1, n - 1]))
    elif n == 12:
        yield from (merge([1, n - 1]) for merge in hard_tables.in_turn(backend, [stream, added]))


def assert_spectrum(backend, x, *, rtol, weights=None, standardize=False, rank=None):
    rank = rank or min(len(x) - 1, x.shape[1])
    values, loadings = hard_tables.long_pca(x, weights, standardize)
    for source in sources(backend, x, weights):
        fit = xmsa.pca(source, standardize=standardize)
        assert fit.rank == rank
        backend.assert_close(fit.eigenvalues[:rank], values[:rank], rtol=rtol)
        backend.assert_close(fit.cos2, loadings[:, :rank] ** 2, atol=10 * rtol)
        backend.assert_close(fit.communalities, np.ones(x.shape[1]))


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
def test_nearly_collinear_columns(backend, seed, shape):
    x = hard_tables.nearly_collinear(seed, *shape, backend.precision)
    assert_spectrum(backend, x, rtol=1e-5, standardize=seed % 2 == 0)
    white = backend.host(xmsa.pca(backend.array(x), whiten=True).transform(backend.array(x)))
    np.testing.assert_allclose(np.cov(white.T), np.eye(white.shape[1]), atol=backend.pick(1e-5, 1e-2))


@pytest.mark.parametrize(
    ("seed", "shape", "row", "size"),
    [(0, (6, 9), -1, 1e9), (1, (12, 7), 0, 1e9), (2, (900, 5), 0, 99999), (3, (900, 5), -1, 1e9)],
)
def test_one_huge_row(backend, seed, shape, row, size):
    assert_spectrum(backend, hard_tables.with_huge_row(seed, *shape, backend.precision, row, size), rtol=1e-6)


@pytest.mark.parametrize(("n", "size"), [(100, 1e9), (700, 1e8)])
def test_one_huge_row_beside_large_means(backend, n, size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 4)) + 5 * rng.normal(size=(n, 1)) + 1000
    x[0] = size * rng.uniform(1, 2, 4)
    assert_spectrum(backend, x.astype(backend.precision), rtol=1e-6)


@pytest.mark.parametrize(("shape", "whiten"), [((900, 3), True), ((900, 3), "zca"), ((6, 9), True)])
def test_scores_beside_a_huge_row(backend, shape, whiten):
    x = backend.array(hard_tables.with_huge_row(0, *shape, backend.precision, 0, 1e9))
    fit, n = xmsa.pca(x, whiten=whiten), shape[0]
    scores = fit.transform(x)
    assert scores.dtype == fit.projection.dtype == backend.dtype
    np.testing.assert_allclose(np.cov(backend.host(scores).T), np.eye(fit.rank), atol=1e-5)
    assert backend.host(xmsa.pca(x).hotelling_t2(x)).sum() == pytest.approx(fit.rank * (n - 1), rel=1e-5)


@pytest.mark.parametrize(("shape", "code"), [((900, 3), 1e17), ((8, 9), 9.97e36)])
def test_a_row_that_swamps_the_others_is_named(backend, shape, code):
    x = hard_tables.with_huge_row(0, *shape, backend.precision, 6, code)
    for cuts, name in (([], "6"), ([2], "6"), ([6, 7], "6")):
        parts = [backend.array(part) for part in np.split(x, cuts)]
        with pytest.raises(xmsa.InputError, match=f"{name} of x are so large"):
            xmsa.pca(parts if cuts else parts[0], standardize=True)
    with pytest.warns(xmsa.StatisticalWarning, match="so large"):
        summary = xmsa.moments(backend.array(x))
    with pytest.raises(xmsa.InputError, match="6 of x are so large"):
        xmsa.pca(summary, 1, standardize=True)


@pytest.mark.filterwarnings("ignore:.*negative eigenvalue")
@pytest.mark.parametrize("missing", ["drop", "pairwise"])
@pytest.mark.parametrize("shape", [(50, 3), (9, 12)])
def test_a_huge_row_among_gaps_is_named_by_its_place_in_the_input(missing, shape):
    x = hard_tables.with_huge_row(0, *shape, "float64", 6, 1e20)
    x[2, 0] = np.nan
    with pytest.raises(xmsa.InputError, match="6 of x are so large"):
        xmsa.composite(x, missing=missing)


@pytest.mark.filterwarnings("ignore:.*so large")
@pytest.mark.parametrize("shape", [(12, 7), (900, 5), (8, 30)])
@pytest.mark.parametrize("size", [1e11, 1e12, 3e12, 1e13, 1e14, 1e15, 1e16])
def test_a_huge_row_hides_no_component_in_silence(shape, size):
    x = hard_tables.with_huge_row(0, *shape, "float64", 6, size)
    try:
        fit = xmsa.pca(x)
    except xmsa.InputError as error:
        assert (error.row, size >= 1e13) == (6, True)  # noqa: PT017
    else:
        np.testing.assert_allclose(fit.eigenvalues[1:5], hard_tables.long_pca(x)[0][1:5], rtol=0.02)


def test_probabilities_near_zero_are_no_huge_rows(backend):
    odds = np.exp(20 * np.random.default_rng(0).normal(size=(200, 30)))
    assert xmsa.pca(backend.array(odds / odds.sum(axis=1, keepdims=True))).rank == 29


@pytest.mark.parametrize(("n", "heavy", "row"), [(12, 1e30, 0), (1400, 1e12, 3)])
def test_one_heavy_weight(backend, n, heavy, row):
    x = (np.random.default_rng(n).normal(size=(n, 3)) + np.array([2000, 50, 0])).astype(backend.precision)
    weights = hard_tables.extreme_weights(n, n, heavy, row).astype(backend.precision)
    assert_spectrum(backend, x, weights=weights, rtol=backend.pick(1e-12, 1e-6))
    x, weights = x[:12], weights[:12]  # Fractions are slow.
    mean, cov = hard_tables.exact_moments(x, weights)
    fit = xmsa.scaler(backend.array(x), weights=backend.array(weights))
    std = np.sqrt(cov.diagonal().astype(float))
    expected = (np.array([*map(Fraction, x[0].tolist())]) - mean).astype(float) / std
    backend.assert_close(fit.scale, std, rtol=backend.pick(1e-13, 1e-6))
    backend.assert_close(fit.transform(backend.array(x[:1])), expected[None], atol=1e-9)


def test_two_heavy_weights(backend):
    x = (np.random.default_rng(0).normal(size=(40, 4)) + 2000).astype(backend.precision)
    weights = np.r_[2.0**40, np.ones(38), 2.0**40]
    assert_spectrum(backend, x, weights=weights, rtol=1e-6)


@pytest.mark.parametrize("shape", [(10, 12), (60, 5)])
def test_a_total_of_large_columns(backend, shape):
    x = hard_tables.with_total_column(0, *shape, backend.precision)
    assert_spectrum(backend, x, rtol=backend.pick(1e-9, 1e-3), rank=min(shape[0], shape[1]) - 1)


@pytest.mark.parametrize("shape", [(10, 30), (60, 5)])
def test_the_rounding_of_a_total_takes_nothing_from_small_columns(backend, shape):
    x = hard_tables.with_total_column(0, *shape, backend.precision, backend.pick(1e15, 1e9))
    fit = xmsa.pca(backend.array(x))
    assert fit.rank == min(shape) - 1
    backend.assert_close(fit.communalities, np.ones(shape[1]))


@pytest.mark.parametrize("large", [1, 5])
def test_a_wide_table_in_units_far_apart(backend, large):
    x = np.random.default_rng(large).normal(3, 1, size=(6, 10)) * np.where(np.arange(10) < large, 1e6, 1e-6)
    assert_spectrum(backend, x.astype(backend.precision), rtol=backend.pick(1e-10, 1e-5))


def test_distant_batches_that_are_each_resolved(backend64):
    x = np.random.default_rng(0).normal(size=(40, 3)) + np.repeat([[0], [1e9]], 20, axis=0)
    parts = [backend64.array(part) for part in np.split(x, 2)]
    for source in (parts, sum(map(xmsa.moments, parts))):
        backend64.assert_close(xmsa.pca(source).eigenvalues, hard_tables.long_pca(x)[0], rtol=1e-6)


def test_a_stream_that_turns_collinear(backend):
    x = hard_tables.nearly_collinear(0, 2000, 5, backend.precision)
    x[:20] = backend.pick(1e-9, 1e-4) * np.random.default_rng(1).normal(size=(20, 5))
    fit = xmsa.pca(backend.array(part) for part in np.split(x, [10, 20, 1000]))
    backend.assert_close(fit.eigenvalues, hard_tables.long_pca(x)[0], rtol=1e-5)


def test_dask_blocks():
    array = pytest.importorskip("dask.array")
    x = hard_tables.with_huge_row(0, 2500, 4, "float32", row=-1)
    fit = xmsa.pca(array.from_array(x, chunks=(1100, 4)))
    np.testing.assert_allclose(fit.eigenvalues, hard_tables.long_pca(x)[0], rtol=1e-5)


@functools.cache
def singular_tables(precision):
    """Tables whose rank is short of full but for rounding, each with that rank."""
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.normal(size=shape).astype(precision)

    shares = np.exp(normal(200, 30))
    sizes = rng.lognormal(0, 4, size=(900, 1)) * rng.uniform(size=(900, 4))
    narrow = rng.normal(size=(200, 30))
    narrow = (narrow - narrow.mean(axis=1, keepdims=True)).astype("f4" if precision == "float64" else "f2")
    return {
        "product": (normal(200, 10) @ normal(10, 30), 10),
        "wide product": (normal(12, 3) @ normal(3, 60), 3),
        "repeated rows": (np.tile(normal(4, 20), (3, 1)), 3),
        "shares": (shares / shares.sum(axis=1, keepdims=True), 29),
        "indicators": (np.eye(5)[rng.integers(5, size=900)], 4),
        "heavy tails": (np.c_[sizes, sizes.sum(axis=1)], 4),
        "widened": (narrow, 29),
    }


@pytest.mark.parametrize("name", list(singular_tables("float64")))
def test_null_components_stay_null(backend, name):
    x, rank = singular_tables(backend.precision)[name]
    assert {xmsa.pca(source).rank for source in sources(backend, x)} == {rank}


def test_a_square_layer_is_whitened_in_full(backend):
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(48, 48)))[0] * np.geomspace(1, 1e-4, 48)
    x = backend.array(rng.normal(size=(200, 48)) @ mixing.T)
    white = backend.host(xmsa.pca(x, whiten="zca").transform(x))
    np.testing.assert_allclose(np.cov(white.T), np.eye(48), atol=backend.pick(1e-7, 1e-3))


def test_collinearity_agrees_with_the_rank(backend):
    x = hard_tables.nearly_collinear(0, 60, 2, backend.precision)
    x = np.c_[x, np.random.default_rng(1).normal(size=(60, 1)) * [1, 2]].astype(backend.precision)
    exact, near = xmsa.pca(backend.array(x)).collinearity()
    assert (exact.variables, exact.variance, near.variables) == ((2, 3), 0, (0, 1))
    assert near.variance == pytest.approx(hard_tables.long_pca(x, standardize=True)[0][2], rel=1e-5)


def test_selected_and_saved_moments_keep_their_resolution(tmp_path):
    x = hard_tables.nearly_collinear(0, 60, 5, "float64")
    xmsa.save(xmsa.moments(x), tmp_path / "moments")
    fit = xmsa.pca(xmsa.load(tmp_path / "moments").select([3, 0, 1]))
    np.testing.assert_allclose(fit.eigenvalues, hard_tables.long_pca(x[:, [3, 0, 1]])[0], rtol=1e-5)


@pytest.mark.parametrize("shape", [(5, 7), (20, 3)])
def test_gradients_of_small_components(shape):
    torch = pytest.importorskip("torch")
    x = torch.tensor(hard_tables.nearly_collinear(0, *shape, "float64", 1e-6), requires_grad=True)
    rank = min(shape[0] - 1, shape[1])
    (ours,) = torch.autograd.grad(xmsa.pca(x).deviations.sum(), x)
    (theirs,) = torch.autograd.grad(torch.linalg.svdvals(x - x.mean(0))[:rank].sum(), x)
    np.testing.assert_allclose(ours * (shape[0] - 1) ** 0.5, theirs, atol=1e-7)


@pytest.mark.parametrize("whiten", [False, "zca"])
def test_too_many_components_are_refused_at_once(whiten):
    x = np.random.default_rng(0).normal(size=(3, 400_000))
    tracemalloc.start()
    with pytest.raises(MemoryError, match=r"Keeping 400000 components .* Lower n_components"):
        xmsa.pca(x, 400_000, whiten=whiten)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * x.nbytes
