"""The screen by products has true floors and does little work, and stored bounds give the exact tree."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial import distance

import xmsa
from tests.cluster.plans import planned
from tests.cluster.test_effort import traced
from tests.cluster.test_linkage import blobs
from xmsa._cluster.lance_williams import RULES
from xmsa._cluster.memory import GRACE
from xmsa._cluster.plan import kernel_saving, make_plan
from xmsa._cluster.sources.farthest import Farthest, open_members
from xmsa._distance.groups import smallest
from xmsa._distance.search import products, products_numba
from xmsa._distance.search.hits import Hits
from xmsa._distance.search.screen import Query, Screen
from xmsa._distance.spaces import open_space
from xmsa._runtime import thresholds

TABLES = {
    "noise": lambda rng, n, p: rng.normal(size=(n, p)),
    "blobs": lambda rng, n, p: blobs(n, p, rng.integers(99)),
    "ties": lambda rng, n, p: rng.integers(2, size=(n, p)).astype(float),
    "heavy tails": lambda rng, n, p: rng.normal(size=(n, p)) * rng.lognormal(size=(n, 1)),
    "tight": lambda rng, n, p: rng.normal(size=(n, p)) + 1e4 * rng.normal(size=(4, p))[np.arange(n) % 4],
    "twins": lambda rng, n, p: rng.normal(size=(n // 2, p)).repeat(2, 0) + 1e-7 * rng.normal(size=(n, p)),
}


@pytest.fixture(autouse=True, params=["never", "always"])
def policy(request, monkeypatch):
    """With kernels too, these small tables are screened by products."""
    monkeypatch.setattr(thresholds, "PRODUCT_SCREEN_COLUMNS", 0)
    monkeypatch.setattr(thresholds, "CLUMPED_RATIO", 0)
    with xmsa.kernel_policy(request.param):
        yield request.param


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("seed", range(6))
def test_what_a_search_leaves_out_is_above_its_floor(name, seed):
    rng = np.random.default_rng(seed)
    x = TABLES[name](rng, n := 600, [3, 20, 71][seed % 3])
    among = np.flatnonzero(rng.random(n) < 0.9)
    rows = rng.permutation(among)[: [n, 400, 90][seed // 2]]
    group = rng.integers(5, size=n) if seed % 2 else np.arange(n)
    spread = rng.random(n) * (seed % 2)
    divisor = 0.5 / rng.integers(1, 2 + seed % 3, size=n)
    d = distance.cdist(x[rows], x, "sqeuclidean") + spread[rows, None] + spread
    d /= divisor[rows, None] + divisor
    d[(group[rows, None] == group) | ~np.isin(np.arange(n), among)] = np.inf
    reach = np.where(rng.random(len(rows)) < 0.7, np.inf, 1.2 * d.min(axis=1))

    found, floor = Screen(x, 4096).shortlist(Query(rows, among, 6, group, spread, divisor, reach))
    listed = np.take_along_axis(d, found, axis=1)
    assert np.all(listed[found >= 0] < np.inf)
    assert np.mean(np.where(found >= 0, listed, np.inf).min(axis=1) <= d.min(axis=1) * 1.001) > 0.95
    assert np.mean(floor >= 0.99 * d.min(axis=1)) > 0.95
    i, k = np.nonzero(found >= 0)
    d[i, found[i, k]] = np.inf
    assert np.all(floor <= d.min(axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_hits_keep_the_least_however_often_they_are_thinned(dtype):
    values = np.random.default_rng(0).permuted(np.tile(np.arange(-1, 49, dtype=dtype), (50, 1)), axis=1)
    hits = Hits(np.full(50, np.inf, dtype), 3, most=70)
    for column in range(50):
        hits.offer(np.arange(49), np.full(49, column), values[:49, column])
    found = hits.lists()
    assert np.all(np.sort(np.take_along_axis(values, found, axis=1)[:49]) == [-1, 0, 1])
    assert hits.limit.tolist() == [2] * 49 + [math.inf]
    assert found[49].tolist() == [-1] * 3


@pytest.mark.parametrize(("name", "share"), [("noise", 0.55), ("blobs", 0.2)])
def test_the_first_search_measures_each_pair_once_and_skips_far_balls(monkeypatch, name, share):
    x = TABLES[name](np.random.default_rng(0), n := 3000, 30)
    pairs, visit = [], products._Search.visit

    def counted(search, place):
        rows, columns = place
        pairs.append(len(rows) * (columns.stop - columns.start))
        visit(search, place)

    monkeypatch.setattr(products._Search, "visit", counted)
    rows = np.arange(n)
    Screen(x, 2**15).shortlist(Query(rows, rows, 16, rows, np.zeros(n), np.full(n, 0.5), np.full(n, np.inf)))
    assert 0 < sum(pairs) < share * n * n


@pytest.mark.parametrize("name", ["noise", "ties", "one axis"])
def test_bounds_are_below_the_distances_by_no_more_than_their_error(policy, name):
    """Opposite rows along one axis have the largest product and distance that there can be."""
    x = TABLES.get(name, TABLES["noise"])(np.random.default_rng(0), n := 150, 37)
    x[:2, 0] = (40, -40) if name == "one axis" else x[:2, 0]
    screen = Screen(x, 4096)
    found = screen.products
    assert bool(found.kernels) == (policy == "always" and products_numba.BEATS_BLAS)
    d = distance.squareform(distance.pdist(screen.points.astype(float), "sqeuclidean"))
    error = found.error(found.squares[:, None] + found.squares)
    targets = found.targets(np.arange(n), 0, np.full(n, 0.5, np.float32), np.arange(n))
    short = d[:, 5:] - targets.bounds(np.arange(n), slice(5, n))
    assert np.all((short >= 0) & (short <= error[:, 5:]))
    stored, step = found.matrix()
    short = d - stored * step
    assert np.all((short >= 0) & (short <= error + step))


def test_selection_from_a_folded_tile():
    tile = np.random.default_rng(0).integers(900, size=(9, 1003)).astype(float)
    tile[0, -2:], tile[1, 2:] = -1, np.inf
    columns, last = smallest(tile, 4)
    expected = np.sort(tile)[:, :4]
    values = np.where(columns < 0, np.inf, np.take_along_axis(tile, columns, axis=1))
    np.testing.assert_array_equal(np.sort(values), expected)
    np.testing.assert_array_equal(last, expected[:, -1])


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    ("method", "metric"),
    [("complete", "euclidean"), ("complete", "cosine"), ("ward", "euclidean"), ("average", "cosine")],
)
def test_long_rows_give_the_tree_of_the_matrix(name, method, metric):
    x = TABLES[name](np.random.default_rng(1), 260, 70)
    linkage = planned(few_clusters=8, stored_bound_columns=0, list_length=5)
    tree, expected = linkage(x, method, metric), xmsa.linkage(x, method, metric)
    np.testing.assert_array_equal(tree.merges, expected.merges)
    np.testing.assert_allclose(tree.heights, expected.heights, rtol=1e-10)
    start = linkage(x, method, metric, max_height=expected.heights[150] * (1 + 1e-9))
    np.testing.assert_array_equal(start.merges[:151], expected.merges[:151])
    if name == "noise":
        d = distance.pdist(x, metric)
        np.testing.assert_allclose(tree.to_scipy(), hierarchy.linkage(d, method), rtol=1e-10)


@pytest.mark.parametrize(("method", "p", "room"), [("ward", 8, 0), ("single", 80, 0), ("complete", 160, 12)])
def test_the_least_limit_is_kept(method, p, room):
    """With `room` for so many bytes a pair, complete linkage stores its bounds."""
    x = TABLES["noise"](np.random.default_rng(0), n := 1500, p)
    linkage = planned(few_clusters=100)
    expected = linkage(x, method)  # This loads the kernels.
    limit = n * (700 + 28 * p) + room * n * n
    with traced() as peak:
        tree = linkage(x, method, memory_limit=limit)
        assert peak() < limit + GRACE
    np.testing.assert_array_equal(tree.merges, expected.merges)


def start_of_complete_linkage(x, ceiling=math.inf):
    space = replace(open_space(x, "euclidean", {})[0], tile_size=4096)
    plan = make_plan(space, RULES["complete"], ceiling, 1e9, few_clusters=8, stored_bound_columns=0)
    return space, plan, np.arange(len(x)), np.ones(len(x))


@pytest.mark.parametrize(("name", "stored"), [("noise", True), ("tight", False), ("heavy tails", False)])
def test_bounds_are_stored_only_where_they_will_last(name, stored):
    x = TABLES[name](np.random.default_rng(0), 1000, 200)
    assert isinstance(open_members(*start_of_complete_linkage(x)), Farthest) == stored


@pytest.mark.parametrize(("ceiling", "stored"), [(15, False), (22, True)])
def test_bounds_are_not_stored_for_a_low_tree(ceiling, stored):
    """Rows are about 20 apart."""
    x = TABLES["noise"](np.random.default_rng(0), 1000, 200)
    assert isinstance(open_members(*start_of_complete_linkage(x, ceiling)), Farthest) == stored


def test_the_farthest_pair_is_found_among_those_that_the_bounds_confuse():
    """The rows are all equally far apart, to nine digits."""
    rng = np.random.default_rng(0)
    x = np.eye(n := 128, 130) + 1e-9 * rng.normal(size=(n, 130))
    space, *rest = start_of_complete_linkage(x)
    source = Farthest(space, *rest, Screen(space.x, space.tile_size))
    for step in 2 ** np.arange(5):
        a = np.arange(0, n, 2 * step)
        source.merge(a, a + step, source.between(a, a + step))
    source.live = a
    expected = distance.squareform(distance.pdist(x)).reshape(4, 32, 4, 32).max(axis=(1, 3)) * (1 - np.eye(4))
    np.testing.assert_allclose(source.matrix() * math.prod(source.space.factors), expected, rtol=1e-14)


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
def test_kernels_are_compiled_only_for_a_job_that_repays_them(method):
    def repays(n, p):
        space = open_space(blobs(3, p), "euclidean", {})[0]
        saving, modules = kernel_saving(replace(space, n=n), RULES[method])
        return saving >= modules * thresholds.COMPILE_OPERATIONS

    assert not repays(3000, 200)
    assert not repays(9000, 12)
    assert repays(200_000, 2)
    assert repays(50_000, 384) == (method == "average")  # The others are matrix products.
