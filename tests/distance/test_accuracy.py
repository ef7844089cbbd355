"""Distances, and all that is made of them, against exact values on rows that are hard to tell apart."""

import functools

import numpy as np
import pytest

import xmsa
from tests import hard_tables
from tests.distance import exact
from xmsa._distance import spaces, tables
from xmsa._distance.close_pairs import crowded_rows
from xmsa._runtime import thresholds

N, P = 15, 5
MANY = 72  # Too many rows for a matrix under the least memory limit.
METHODS = ("single", "complete", "average", "weighted", "ward", "centroid", "median")
RNG = np.random.default_rng(0)
METRICS = {
    "weights": ("euclidean", {"w": RNG.uniform(0.5, 2, P)}),
    "extreme weights": ("euclidean", {"w": 3 * 10.0 ** np.array([-50, -7, 0, -30, -12])}),
    "seuclidean": ("seuclidean", {}),
    "given V": ("seuclidean", {"V": RNG.uniform(0.5, 2, P)}),
    "mahalanobis": ("mahalanobis", {}),
    "given VI": ("mahalanobis", {"VI": np.cov(RNG.normal(size=(P, 9)))}),
    "cosine": ("cosine", {}),
    "correlation": ("correlation", {}),
    "weighted correlation": ("correlation", {"w": 10.0 ** np.array([-3, 0, 6, -1, 1])}),
}
LINEAR = [name for name, (metric, _) in METRICS.items() if metric not in ("cosine", "correlation")]
ANGULAR = [name for name in METRICS if name not in LINEAR]
CASES = [
    *(
        (kind, name)
        for kind in ("huge first", "tight clusters", "fill values")
        for name in LINEAR
        if name != "given V"
    ),
    ("huge last", "seuclidean"),
    ("huge last", "mahalanobis"),
    ("fill values", "given V"),
    *((kind, name) for kind in ("nearly parallel", "tight clusters") for name in ANGULAR),
    ("far origin", "given VI"),
    ("far origin", "cosine"),
]
#: One case for each way in which rows reach the methods of linkage.
ROUTES = [
    ("huge first", "weights"),
    ("fill values", "given V"),
    ("tight clusters", "given VI"),
    ("fill values", "given VI"),
    ("huge last", "mahalanobis"),
    ("nearly parallel", "cosine"),
]


@functools.cache
def case(kind, name, precision, n=N):
    """The rows, the metric with its parameters, and the exact squares and distances."""
    metric, params = METRICS[name]
    x = exact.hard_rows(kind, CASES.index((kind, name)), n, P, precision)
    squares = exact.exact_squares(x, metric, **params)
    listed = {key: value.tolist() for key, value in params.items()}
    return x, {"metric": metric, **listed}, squares, exact.distances_from(squares, metric)


def assert_exact(backend, found, expected):
    tiny = float(np.finfo(backend.precision).smallest_normal)
    backend.assert_close(found, np.asarray(expected, float), rtol=backend.pick(2e-12, 2e-5), atol=tiny)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(thresholds, "CPU_TILE", 512)
    monkeypatch.setattr(tables, "tile_size", lambda _: 1500)
    monkeypatch.setattr(spaces, "tile_size", lambda _: 1500)


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_tables(backend, kind, name):
    x, options, _, d = case(kind, name, backend.precision)
    assert_exact(backend, xmsa.pdist(backend.array(x), **options), d[np.triu_indices(N, 1)])
    if (kind, name) in ROUTES:
        assert_exact(backend, xmsa.cdist(backend.array(x[:9]), backend.array(x[9:]), **options), d[:9, 9:])


@pytest.mark.parametrize("policy", ["never", "always"])
@pytest.mark.parametrize(("kind", "name"), ROUTES)
def test_tables_and_silhouettes_in_blocks(small_blocks, policy, kind, name):
    x, options, _, d = case(kind, name, "float64", MANY)
    labels = np.argmin(d[:, 1:9], axis=1)
    with xmsa.kernel_policy(policy):
        np.testing.assert_allclose(xmsa.squareform(xmsa.pdist(x, **options)), d, rtol=2e-12)
        np.testing.assert_allclose(xmsa.cdist(x, x, **options), d, rtol=2e-12)
        found = xmsa.silhouette(x, labels, per_row=True, **options)
    np.testing.assert_allclose(found, exact.silhouettes(d, labels), atol=1e-11)


def assert_right_tree(tree, d, rtol):
    tree = tree.to("numpy")
    heights, lowest = exact.replayed_heights(d, tree.merges, tree.method)
    np.testing.assert_allclose(tree.heights, heights, rtol=rtol)
    np.testing.assert_allclose(heights, lowest, rtol=1e-10)


@pytest.mark.parametrize(("kind", "name"), ROUTES)
def test_trees_and_their_measures(backend, kind, name):
    rows, options, squares, d = case(kind, name, backend.precision)
    x, rtol = backend.array(rows), backend.pick(1e-10, 1e-6)
    tree = xmsa.linkage(x, "ward" if name in LINEAR else "average", **options)
    assert_right_tree(tree, d, rtol)

    ks = [2, 7, N - 1]
    choice, cuts = xmsa.choose_k(x, tree, ks), [backend.host(tree.cut(k)) for k in ks]
    backend.assert_close(choice.silhouette, [float(exact.silhouettes(d, c).mean()) for c in cuts], rtol=rtol)
    ratios, overlaps = np.array([exact.centroid_indices(squares, c) for c in cuts], float).T
    with np.errstate(over="ignore"):
        backend.assert_close(choice.calinski_harabasz, ratios.astype(backend.precision), rtol=rtol)
    backend.assert_close(choice.davies_bouldin, overlaps, rtol=rtol)
    correlation = np.corrcoef(d[np.triu_indices(N, 1)].astype(float), backend.host(tree.cophenetic()))[0, 1]
    assert tree.cophenetic_correlation(x) == pytest.approx(correlation, rel=rtol)


@pytest.mark.parametrize("policy", ["never", "always"])
@pytest.mark.parametrize("limit", [None, 1])
@pytest.mark.parametrize(("kind", "name"), ROUTES)
def test_every_method_with_and_without_a_matrix(policy, limit, kind, name):
    x, options, _, d = case(kind, name, "float64", MANY)
    needs_matrix = (kind, name) == ("fill values", "given VI")
    for method in METHODS[:4] if name in ANGULAR or (limit and needs_matrix) else METHODS:
        with xmsa.kernel_policy(policy):
            assert_right_tree(xmsa.linkage(x, method, memory_limit=limit, **options), d, 1e-10)


@pytest.mark.parametrize("name", ["cosine", "correlation", "given VI"])
def test_a_few_close_rows_are_found_among_many(backend64, name):
    """The first rows come in close pairs, one of which has a copy. The rest are far from all others."""
    rng, (metric, params) = np.random.default_rng(0), METRICS[name]
    x = rng.normal(size=(400, P))
    x[1:24:2] = x[:24:2] + np.logspace(-14, -5, 12)[:, None] * rng.normal(size=(12, P))
    x[24], x[-1] = x[0], x[-2]
    params = {key: value.tolist() for key, value in params.items()}
    space, first = spaces.open_space(backend64.array(x), metric, params)[0], backend64.array(range(25), "i8")
    found = space.tile(first, slice(0, 25)) * float(np.prod(space.factors))
    assert_exact(
        backend64, found, exact.distances_from(exact.exact_squares(x[:25], metric, **params), metric)
    )

    apart = spaces.open_space(backend64.array(x[25:]), metric, params)[0]
    assert apart.remainder is None
    np.testing.assert_array_equal(*backend64.host(apart.x)[-2:])


@pytest.mark.parametrize("p", [2, 6, 60])
def test_no_crowded_row_is_missed(p):
    rng, radius = np.random.default_rng(p), 2.0**-10
    x, steps = rng.normal(size=(3000, p)), rng.normal(size=(500, p))
    x[500:1000] = x[:500] + 0.999 * radius * steps / np.linalg.norm(steps, axis=1, keepdims=True)
    found = crowded_rows(x, radius / 2**40, None)
    np.testing.assert_array_equal(found[:1000], np.arange(1000))
    assert len(found) < 1500


@pytest.mark.parametrize("options", [{"w": [1]}, {"metric": "seuclidean", "V": [1]}])
def test_ward_beside_a_huge_row(backend, options):
    tree = xmsa.linkage(backend.array([[1e17], [0], [1], [3], [7]]), "ward", **options)
    backend.assert_close(tree.heights[:3], [1, 5 / 3**0.5, 17 / 6**0.5])


def test_mahalanobis_beside_a_far_row(backend):
    d = xmsa.pdist(backend.array([[0, 0], [1e-6, 0], [1e9, 1e9]]), "mahalanobis", VI=[[1, 0], [0, 1]])
    backend.assert_close(d[:1], [1e-6])


@pytest.mark.parametrize("huge", [[1e30, 1e30, 0], [1e200, -3e200, 2e200]])
def test_a_covariance_swamped_by_one_row(backend64, huge):
    x = np.r_[np.random.default_rng(0).normal(size=(11, 3)), [huge]]
    d = np.sqrt(exact.exact_squares(x, "mahalanobis", digits=500))
    assert_exact(backend64, xmsa.pdist(backend64.array(x), "mahalanobis"), d[np.triu_indices(12, 1)])


@pytest.mark.parametrize("seed", range(3))
def test_a_total_column_is_still_singular_beside_a_huge_row(backend, seed):
    x = np.random.default_rng(seed).lognormal(sigma=seed + 0.1, size=(40, 4))
    x[seed] *= 1e9
    x[:, 2] = x[:, 0] + x[:, 1]
    with pytest.raises(ValueError, match="singular"):
        xmsa.pdist(backend.array(x), "mahalanobis")


def test_the_rounding_of_a_total_far_from_the_origin_is_not_amplified(backend):
    x = np.random.default_rng(0).normal(size=(50, 2)) + backend.pick(1e12, 1e4)
    with pytest.raises(ValueError, match=r"column\(s\) 0, 1, 2 are collinear"):
        xmsa.pdist(backend.array(np.c_[x, x.sum(axis=1)]), "mahalanobis")


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_parallel_rows_are_at_distance_zero(backend, metric):
    x = np.random.default_rng(0).integers(-9, 9, size=(6, 7)) * np.array([1, 3, 7, 11])[:, None, None]
    x = backend.array((x + np.arange(4)[:, None, None] * (metric == "correlation")).reshape(24, 7))
    assert not backend.host(xmsa.cdist(x, x, metric))[np.arange(24) % 6, np.arange(24)].any()
    assert not backend.host(xmsa.linkage(x, "average", metric).heights)[:18].any()


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_dead_and_constant_columns_add_nothing(backend, metric):
    x, dead = hard_tables.with_dead_columns(0, 60, 40, backend.precision)
    x[:, dead] *= backend.pick(1e-9, 1)
    live = x[:, ~dead].astype(float)
    covariance = np.cov(live.T) if metric == "mahalanobis" else np.diag(live.var(axis=0, ddof=1))
    gaps = live[:, None] - live
    d = np.sqrt(np.sum(gaps @ np.linalg.inv(covariance) * gaps, axis=2))
    x = backend.array(np.c_[x, np.full(60, 0.1)])
    backend.assert_close(xmsa.cdist(x, x, metric), d)
    assert_right_tree(xmsa.linkage(x, "ward", metric), d, backend.pick(1e-10, 1e-6))


@pytest.mark.parametrize("similarity", ["correlation", "cosine"])
def test_nearly_parallel_variables(backend, similarity):
    x = exact.hard_rows("nearly parallel", 0, 8, 30, backend.precision)
    d = exact.exact_squares(x, similarity) / 2
    tree = xmsa.cluster_variables(backend.array(x.T * np.resize([1, -1], 8)), similarity=similarity)
    assert_right_tree(tree, d, backend.pick(1e-10, 1e-6))


def by_definition(x, metric, w):
    """The distances in long double, whose range holds any product of float64s."""
    x, w = np.asarray(x, np.longdouble), np.asarray(w, np.longdouble)
    i, j = np.triu_indices(len(x), 1)
    gaps, sizes = np.abs(x[i] - x[j]), np.abs(x[i]) + np.abs(x[j])
    return {
        "euclidean": np.sqrt(gaps**2 @ w),
        "cityblock": gaps @ w,
        "minkowski": np.cbrt(gaps**3 @ w),
        "canberra": gaps / sizes @ w,
        "braycurtis": gaps @ w / (sizes @ w),
    }[metric].astype(float)


long_double = pytest.mark.skipif(np.finfo(np.longdouble).maxexp < 2000, reason="long double is only float64")


@long_double
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "minkowski", "canberra", "braycurtis"])
@pytest.mark.parametrize(("high", "low"), [(0.6, 0), (0, -0.9), (1, -0.8)])
def test_values_across_the_whole_range(backend, metric, high, low):
    top, x = backend.pick(1e307, 1e37), np.random.default_rng(0).uniform(0.5, 1, size=(9, 6))
    x = backend.array(x * np.r_[top**high, [top**low] * 8][:, None])
    options = {"p": 3} if metric == "minkowski" else {}
    expected = by_definition(backend.host(x), metric, np.ones(6))
    backend.assert_close(xmsa.pdist(x, metric, **options), expected)


@long_double
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "minkowski", "braycurtis"])
def test_weights_beyond_the_range_of_the_dtype(backend, metric):
    x = np.random.default_rng(0).uniform(0.5, 1, size=(9, 3)) * [1e30, 1, 1e-30]
    x[:5, 1:] = x[0, 1:]
    x, w = backend.array(x), [1e-60, 1, 1e50]
    options = {"p": 3} if metric == "minkowski" else {}
    expected = by_definition(backend.host(x), metric, w)
    backend.assert_close(xmsa.pdist(x, metric, w=w, **options), expected, atol=backend.pick(0, 1e-38))


@long_double
@pytest.mark.parametrize("precomputed", [False, True])
@pytest.mark.parametrize(
    ("huge", "small", "method"),
    [(1e300, 1, "ward"), (1, 1e-200, "ward"), (1e300, 1, "average"), (1e300, 1e-200, "complete")],
)
def test_trees_across_the_whole_range(backend64, precomputed, huge, small, method):
    x = np.r_[[[huge, huge]], small * np.random.default_rng(0).normal(size=(11, 2))]
    d = np.sqrt(exact.exact_squares(x, "euclidean"))
    given = backend64.array(d if precomputed else x)
    tree = xmsa.linkage(given, method, "precomputed" if precomputed else "euclidean")
    assert_right_tree(tree, d, 1e-10)
    assert tree.cophenetic_correlation(given) == pytest.approx(1, abs=1e-3)
    labels, choice = backend64.host(tree.cut(4)), xmsa.choose_k(given, tree, [4])
    backend64.assert_close(choice.silhouette, [float(exact.silhouettes(d, labels).mean())])
    if not precomputed:
        backend64.assert_close(choice.davies_bouldin, [float(exact.centroid_indices(d**2, labels)[1])])


def test_squares_that_no_float_can_hold_are_refused():
    x = np.array([[1e300], [0], [1e-20]])
    for call in (
        lambda: xmsa.pdist(x, "sqeuclidean"),
        lambda: xmsa.linkage(x, "ward"),
        lambda: xmsa.linkage(xmsa.pdist(x), "ward", "precomputed"),
    ):
        with pytest.raises(ValueError, match="no float can hold the squares of both"):
            call()


@pytest.mark.parametrize("rows", [9, 200])
def test_gradients_of_close_pairs(rows):
    torch = pytest.importorskip("torch")
    x = torch.tensor(exact.hard_rows("tight clusters", 0, rows, P, "float64"), requires_grad=True)
    VI = torch.tensor(METRICS["given VI"][1]["VI"], requires_grad=True)
    i, j = torch.triu_indices(rows, rows, 1)
    theirs = (((x[i] - x[j]) @ VI) * (x[i] - x[j])).sum(1).sqrt()
    close = (theirs < 1).double()
    ours = torch.autograd.grad(xmsa.pdist(x, "mahalanobis", VI=VI), (x, VI), close)
    for found, expected in zip(ours, torch.autograd.grad(theirs, (x, VI), close), strict=True):
        torch.testing.assert_close(found, expected, rtol=1e-9, atol=0)


def test_gradient_through_an_ill_conditioned_covariance():
    torch = pytest.importorskip("torch")
    x = torch.tensor(hard_tables.nearly_collinear(0, 7, 3, "float64", gap=1e-3), requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: xmsa.pdist(x, "mahalanobis"), x, eps=1e-8, fast_mode=True)
