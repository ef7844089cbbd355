"""The k-d tree finds what measuring all pairs does, and linkage gives the same tree with it as without."""

import functools

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial import distance

import xmsa
from tests.cluster.plans import planned
from tests.cluster.test_effort import traced
from xmsa._distance.search.farthest import Hierarchy
from xmsa._distance.search.kdtree import KDTree
from xmsa._distance.search.ties import tie_keys
from xmsa._runtime import thresholds


@pytest.fixture(autouse=True)
def kernels_in_small_pieces(monkeypatch):
    monkeypatch.setattr(thresholds, "TREE_BLOCK_POINTS", 32)
    monkeypatch.setattr(thresholds, "TREE_PIECE_POINTS", 64)
    monkeypatch.setattr(thresholds, "TREE_CALL_TERMS", 64)
    monkeypatch.setattr(thresholds, "TREE_CALL_MERGES", 16)
    with xmsa.kernel_policy("always"):
        yield


def on_a_sphere(rng, n, p):
    x = rng.normal(size=(n, p + 1))
    return x / np.linalg.norm(x, axis=1, keepdims=True)


SHAPES = {
    "normal": lambda rng, n, p: rng.normal(size=(n, p)),
    "ratings": lambda rng, n, p: rng.integers(1 + round(n ** (1 / p)), size=(n, p)).astype(float),
    "grid": lambda rng, n, p: (
        0.1 * np.column_stack(np.unravel_index(np.arange(n), [int(n ** (1 / p)) + 1] * p))
    ),
    "offset": lambda rng, n, p: rng.normal(size=(n, p)) + 1e13 * rng.integers(1, 3, size=(n, 1)),
    "tight": lambda rng, n, p: 1e-8 * rng.normal(size=(n, p)) + 2.0**20 * rng.integers(2, size=(n, p)),
    "scales": lambda rng, n, p: rng.normal(size=(n, p)) * 10 ** rng.uniform(-30, 30, (n, 1)),
    "chain": lambda rng, n, p: np.arange(float(n))[:, None] ** 2 * np.ones(p),
    "sphere": on_a_sphere,
}


def in_order(d, rank):
    """The columns of each row of `d` by the tie rule."""
    return np.lexsort((np.broadcast_to(rank, d.shape), tie_keys(d)))


@pytest.mark.parametrize("n", [1, 2, 8, 9, 64, 65, 700])
@pytest.mark.parametrize("shape", SHAPES)
def test_lists_and_floors_are_those_of_all_pairs(shape, n):
    rng = np.random.default_rng(n)
    x = SHAPES[shape](rng, n, rng.integers(1, 5))
    length, root = rng.choice([1, 1, 5]), rng.random() < 0.5
    tree = KDTree(x, root=root, divided=True)
    np.testing.assert_array_equal(np.sort(tree.order), np.arange(n))
    d = distance.cdist(x[tree.order], x[tree.order], "sqeuclidean")
    tree.refit()
    changed = np.flatnonzero(rng.random(n) < 0.5)
    tree.spread[changed] = rng.choice([0, np.median(d) / 100, np.inf], len(changed))
    tree.divisor[changed] = 0.5 / rng.integers(1, 9, len(changed))
    tree.refit(changed)
    d = (d + (tree.spread[:, None] + tree.spread)) / (tree.divisor[:, None] + tree.divisor)
    d = np.sqrt(d) if root else d
    np.fill_diagonal(d, np.inf)
    points = np.flatnonzero(tree.spread < np.inf)
    reach = rng.choice(np.r_[d[0], [np.inf] * n], n)
    found, lengths = np.full((n, length), -1), np.zeros((n, length))
    tree.search(points, found, lengths, reach.copy())
    for i, expected in zip(points, in_order(d[points], tree.order), strict=True):
        listed = found[i][found[i] != i]
        np.testing.assert_array_equal(listed, expected[: len(listed)])
        np.testing.assert_allclose(lengths[i, : len(listed)], d[i, listed], rtol=1e-14)
        if len(listed) < length:
            assert reach[i] <= lengths[i, -1] <= np.min(np.delete(d[i], listed))


@pytest.mark.parametrize("shape", SHAPES)
def test_each_group_finds_its_nearest_outsider(shape):
    x = SHAPES[shape](np.random.default_rng(0), n := 600, 2)
    tree = KDTree(x, root=True)
    tree.refit()
    tree.group[:] = group = np.arange(n) // 90
    tree.refit(moved=False)
    d = np.where(group[:, None] == group, np.inf, distance.cdist(x[tree.order], x[tree.order]))
    found, lengths = np.full((n, 1), -1), np.zeros((n, 1))
    tree.search(np.arange(n), found, lengths, np.full(n, np.inf))
    keys = tie_keys(d.min(axis=1))
    first = keys == np.where(group[:, None] == group, keys, np.inf).min(axis=1)
    np.testing.assert_array_equal(found[first, 0], in_order(d[first], tree.order)[:, 0])
    assert np.all(tie_keys(lengths[:, 0]) <= keys)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_farthest_pair_of_any_two_clusters(shape):
    rng = np.random.default_rng(0)
    x = SHAPES[shape](rng, 256, 2)
    remainder = np.spacing(x) * rng.uniform(-0.5, 0.5, x.shape)
    clusters = Hierarchy.of_rows(x, remainder)
    for step in 2 ** np.arange(7):
        clusters = clusters.merged(np.arange(0, 256, 2 * step), np.arange(step, 256, 2 * step))
    resume = KDTree(x, root=False, farthest=True).cpu.resume
    stack = np.empty((16, 2), np.int64), np.full(16, np.inf)
    stack[0][0] = clusters.node[::128]
    height, largest = 1, 0.0
    while height:
        height, largest, _ = resume(clusters, *stack, height, largest, np.inf, 5)
    gaps = (x[:128, None] - x[128:]) + (remainder[:128, None] - remainder[128:])
    assert largest == pytest.approx(np.sum(gaps**2, axis=2).max(), rel=1e-15)


CASES = [
    ("single", "euclidean"),
    ("single", "seuclidean"),
    ("single", "sqeuclidean"),
    ("complete", "euclidean"),
    ("complete", "cosine"),
    ("ward", "euclidean"),
    ("ward", "mahalanobis"),
    ("average", "sqeuclidean"),
    ("weighted", "cosine"),
]


def assert_same_tree(shape, method, metric, seed):
    rng = np.random.default_rng([seed, list(SHAPES).index(shape), CASES.index((method, metric))])
    x = SHAPES[shape](rng, rng.integers(20, 300), rng.integers(1, 4))
    if metric == "cosine":
        x = np.c_[x, rng.uniform(1, 2, len(x))]
    elif metric in ("seuclidean", "mahalanobis") and np.linalg.cond(np.atleast_2d(np.cov(x.T))) > 1e8:
        metric = "euclidean"
    with xmsa.kernel_policy("never"):
        expected = xmsa.linkage(x, method, metric)
    linkage = functools.partial(
        planned(few_clusters=0, slow_rounds=rng.choice([0, 2, 48])), x, method, metric
    )
    tree = linkage(memory_limit=rng.choice([None, 0]))
    np.testing.assert_array_equal(tree.merges, expected.merges)
    np.testing.assert_allclose(tree.heights, expected.heights, rtol=1e-10)
    height = rng.choice(expected.heights) * (1 + 1e-9)
    np.testing.assert_array_equal(linkage(max_height=height).merges, tree.merges[tree.heights <= height])
    return tree.algorithm


@pytest.mark.parametrize(("method", "metric"), CASES)
def test_linkage_gives_the_same_tree(method, metric):
    algorithms = [assert_same_tree(shape, method, metric, 0) for shape in SHAPES]
    assert any("k-d tree" in algorithm for algorithm in algorithms)


@pytest.mark.parametrize("method", ["ward", "complete"])
def test_chains_take_over_from_stalled_rounds(method):
    x = np.arange(600.0)[:, None] ** 1.7
    tree = planned(few_clusters=50)(x, method)
    assert tree.algorithm == "rounds on k-d tree, chains on k-d tree"
    np.testing.assert_allclose(tree.to_scipy(), hierarchy.linkage(x, method), rtol=1e-10)


@pytest.mark.parametrize("method", ["ward", "complete"])
def test_scattered_points_need_no_chains(method):
    assert (
        xmsa.linkage(SHAPES["normal"](np.random.default_rng(0), 3000, 2), method).algorithm
        == "rounds on k-d tree"
    )


@pytest.mark.parametrize("method", ["single", "ward", "complete"])
def test_the_least_limit_is_kept(method):
    """Just above a power of eight, the heap has the most unused nodes."""
    n, p = 4200, thresholds.TREE_FARTHEST_COLUMNS if method == "complete" else thresholds.TREE_COLUMNS
    x = np.random.default_rng(0).normal(size=(n, p)) * 0.1 ** np.arange(p)
    limit = n * (700 + 28 * p)
    xmsa.linkage(x, method, max_height=0.01)  # This loads the kernels.
    with traced() as peak:
        assert "k-d tree" in planned(slow_rounds=10**6)(x, method, memory_limit=limit).algorithm
        assert peak() < limit


@pytest.mark.parametrize("shape", ["arch", "rising", "constant"])
def test_no_order_of_rows_makes_a_split_quadratic(monkeypatch, shape):
    """Counts the lines of keys that the kernel compares, when it runs as plain Python."""
    from xmsa._distance.search import kdtree_numba as kernels

    lines = []

    def load_line(array, offset):
        lines.append(offset)
        return array[offset : offset + 8]

    monkeypatch.setattr(kernels, "load_line", load_line)
    monkeypatch.setattr(kernels, "less", lambda a, b: np.sum((a < b) << np.arange(8)))
    monkeypatch.setattr(kernels, "load_item", lambda array, offset: array.item(offset))
    monkeypatch.setattr(kernels, "store_item", np.ndarray.__setitem__)
    t = np.linspace(-1, 1, n := 2048)
    x = {"arch": t * t, "rising": t, "constant": 0 * t}[shape]
    order = np.arange(n)
    kernels._split.py_func(x[:, None], order, np.zeros(n + 8), 0, n, n // 2, n // 2)
    assert x[order[: n // 2]].max() <= x[order[n // 2 :]].min()
    assert len(lines) < n
