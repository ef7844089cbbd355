"""The parts that tables and spaces are made of, and the choice among them."""

import collections

import numpy as np
import pytest

import xmsa
from xmsa._distance import condensed, pairwise, tables
from xmsa._distance.metrics import METRICS, prepare
from xmsa._distance.ranges import extent_of
from xmsa._distance.spaces import open_space
from xmsa._runtime import kernels, thresholds

X = np.random.default_rng(0).normal(size=(90, 7))
GRID = np.round(X[:40, :4] * 2) + np.eye(4)[0] / 8  # With ties and zeros, but no opposite or constant rows.
MEASURES = [*((metric, {}) for metric in METRICS), ("minkowski", {"p": 0.5}), ("minkowski", {"p": 3})]


def grid_for(metric):
    if metric in ("dice", "yule"):
        return GRID > 0.5
    return np.abs(GRID) if metric == "jensenshannon" else GRID


def euclidean(x):
    gaps = x.astype(np.longdouble)[:, None] - x
    return np.sqrt(np.sum(gaps * gaps, axis=2)).astype(float)


def test_products_keep_their_digits_at_every_degree_of_cancellation(backend):
    """The gaps within the pairs run from 1e-9 of their distance from the centre up to all of it."""
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=(60, 12)), 2, axis=0)
    x[1::2] += np.logspace(-9, 0, 60)[:, None] * rng.normal(size=(60, 12))
    x = backend.array(x)
    with xmsa.kernel_policy("never"):
        assert pairwise.Targets(prepare("euclidean", {}, x).measure, x).by_products
        backend.assert_close(xmsa.cdist(x, x), euclidean(backend.host(x)), rtol=backend.pick(1e-13, 3e-7))


@pytest.mark.parametrize(("metric", "params"), MEASURES)
def test_a_measure_knows_whether_it_obeys_the_triangle_inequality(metric, params):
    space = open_space(grid_for(metric), metric, params)[0]
    d = np.sqrt(space.matrix()) if space.measure.squared else space.matrix()
    obeys = np.all(d[:, None, :] <= d[:, :, None] + d + 1e-12)
    assert space.measure.obeys_triangle_inequality == obeys


@pytest.mark.parametrize(("metric", "params"), MEASURES)
def test_a_change_of_unit_scales_distances_by_their_degree(backend64, metric, params):
    x, unit = grid_for(metric)[:12], 2.0**400
    degree = {"euclidean": 1, "sqeuclidean": 2, "cityblock": 1, "chebyshev": 1, "minkowski": 1}.get(metric, 0)
    expected = backend64.host(xmsa.pdist(backend64.array(x), metric, **params)) * unit**degree
    backend64.assert_close(xmsa.pdist(backend64.array(x * unit), metric, **params), expected)


def test_by_default_only_a_large_job_uses_kernels(monkeypatch):
    made = []

    def remembered(*arguments, **options):
        made.append(pairwise.Targets(*arguments, **options))
        return made[-1]

    monkeypatch.setattr(tables, "Targets", remembered)
    monkeypatch.setattr(kernels, "_loaded", set())
    monkeypatch.setattr(kernels, "_done_without", collections.defaultdict(float))
    monkeypatch.setattr(thresholds, "COMPILE_OPERATIONS", 7_000)
    monkeypatch.setattr(thresholds, "PRODUCT_TERMS", 5_000)
    d = euclidean(X)
    np.testing.assert_allclose(xmsa.cdist(X[:3], X), d[:3], rtol=1e-13)
    np.testing.assert_allclose(xmsa.cdist(X, X[:20]), d[:, :20], rtol=1e-13)
    np.testing.assert_allclose(xmsa.pdist(X), d[np.triu_indices(90, 1)], rtol=1e-13)
    assert [bool(targets.kernels) for targets in made] == [False, False, True]
    assert [targets.by_products for targets in made[:2]] == [False, True]


def test_mirror_across_blocks(backend, monkeypatch):
    monkeypatch.setattr(condensed, "tile_size", lambda _: 8 * 4**2)
    upper = np.triu(np.arange(121.0).reshape(11, 11))
    d = backend.array(upper + np.tril(np.full((11, 11), np.nan), -1))
    condensed.mirror(d)
    backend.assert_close(d, upper + np.triu(upper, 1).T, rtol=0)


def test_an_asymmetry_is_found_in_any_block(backend, monkeypatch):
    monkeypatch.setattr(condensed, "tile_size", lambda _: 8 * 4**2)
    d = euclidean(X[:11])
    d[9, 6] *= 1.001
    with pytest.raises(xmsa.InputError, match="not symmetric") as caught:
        xmsa.squareform(backend.array(d))
    assert (caught.value.argument, caught.value.row, caught.value.column) == ("d", 6, 9)


def test_a_matrix_that_is_off_by_rounding_is_evened_out(backend64):
    d = np.array([[1e-9, -1e-9, 1], [-1e-9, 0, 2], [1 + 2e-8, 2, 0]])
    space = open_space(backend64.array(d), "precomputed", {})[0]
    expected = np.array([[1e-9, 0, 1 + 1e-8], [0, 0, 2], [1 + 1e-8, 2, 0]])
    backend64.assert_close(space.matrix(), expected, rtol=1e-15)
    i, j = backend64.array([0, 0, 2], "int64"), backend64.array([1, 2, 0], "int64")
    backend64.assert_close(space.paired(i, j), [0, 1 + 1e-8, 1 + 1e-8], rtol=1e-15)


@pytest.mark.parametrize(
    ("call", "fields"),
    [
        (lambda: xmsa.cdist([[1, 2]], [[1, 1], [0, 0]], "cosine"), ("y", 1, None)),
        (lambda: xmsa.pdist([[1, 2], [3, 1], [4, 4]], "correlation"), ("x", 2, None)),
        (lambda: xmsa.cdist([[1, 2], [3, 4]], [[5, 5], [-3, -4]], "braycurtis"), ("y", 1, None)),
        (lambda: xmsa.cdist([[1, 2]], [[1, 1], [0, np.inf]]), ("y", 1, 1)),
        (lambda: xmsa.pdist([[1, 2], [3, 1]], "seuclidean", V=[1, 0]), ("V", None, 1)),
        (lambda: xmsa.pdist([[1, 2], [3, 1]], w=[0, 0]), ("w", None, None)),
    ],
)
def test_errors_say_where_the_fault_is(call, fields):
    with pytest.raises(xmsa.InputError) as caught:
        call()
    assert (caught.value.argument, caught.value.row, caught.value.column) == fields


def test_opposite_rows_on_one_side_of_a_table_are_no_fault(backend):
    x, y = backend.array([[1, 2], [-1, -2], [0, 0]]), backend.array([[3, 1], [-3, -1], [0, 0]])
    backend.assert_close(xmsa.cdist(x, y, "braycurtis"), [[3 / 7, 7 / 3, 1], [7 / 3, 3 / 7, 1], [1, 1, 0]])


def test_the_allowance_for_rounding_is_as_documented(backend):
    allowance = backend.pick(1e-7, 1e-5)
    backend.assert_close(xmsa.squareform(backend.array([[0, 1], [1 - allowance / 2, 0]])), [1])
    with pytest.raises(xmsa.InputError, match="not symmetric"):
        xmsa.squareform(backend.array([[0, 1], [1 - allowance * 2, 0]]))


def test_weights_whose_sum_float32_cannot_hold(backend):
    x = backend.array([[0] * 100, [1] * 100])
    backend.assert_close(xmsa.pdist(x, "minkowski", p=3, w=[1e37] * 100), [1e13])


def test_the_extent_skips_zeros_and_passes_on_what_is_not_finite(backend, monkeypatch):
    monkeypatch.setattr("xmsa._runtime.thresholds.LONGEST_EXTENT", 1000)
    x = np.random.default_rng(0).uniform(-4, 4, size=(867, 5)).round()
    tiny = float(np.finfo(backend.precision).smallest_normal)
    x[3, 0], x[40, 2], x[866, 4] = -0.0, -tiny, -9
    assert extent_of(backend.array(x)) == (tiny, 9)
    assert extent_of(backend.array(x * 0)) == (np.inf, 0)
    x[50, 1] = -np.inf
    assert extent_of(backend.array(x)).largest == np.inf
    x[20, 1] = -np.nan
    assert np.isnan(extent_of(backend.array(x)).largest)
