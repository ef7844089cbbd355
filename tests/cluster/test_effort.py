"""No shape of data makes linkage search, launch, wait or allocate much more than ordinary data does."""

import collections
import contextlib
import itertools
import tracemalloc

import numpy as np
import pytest

import xmsa
from tests.cluster.plans import planned
from xmsa._cluster import assembly
from xmsa._cluster.drivers import boruvka as spanning
from xmsa._cluster.drivers import layouts
from xmsa._cluster.sources import base as source
from xmsa._cluster.sources import streamed

hierarchy = pytest.importorskip("scipy.cluster.hierarchy")

METHODS = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]


@pytest.fixture
def tally(monkeypatch):
    """Counts the searches of a matrix, the exact searches of shortlisted clusters, and rounds or windows."""
    counts = collections.Counter()

    def watch(owner, name, amount):
        original = getattr(owner, name)

        def watched(self, first, *others):
            counts[name] += amount(first)
            return original(self, first, *others)

        monkeypatch.setattr(owner, name, watched)

    watch(layouts.MatrixLayout, "closest", lambda _: 1)
    watch(source.DistanceSource, "nearest", len)
    watch(streamed.Streamed, "regroup", lambda _: 1)
    return counts


def hubs(seed, n):
    """Distances under which all are nearest to one cluster, which each merge moves a little away."""
    rng = np.random.default_rng(seed)
    rank = [np.arange(n), np.arange(n)[::-1], rng.permutation(n)][seed % 3]
    noise = np.triu(rng.uniform(0, 0.1, (n, n)), 1)
    return (n + np.minimum.outer(rank, rank) + noise + noise.T) * (1 - np.eye(n))


def heavy_tails(seed, n, p=24):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)) * rng.lognormal(size=(n, 1))


def tight_clusters(seed, n):
    rng = np.random.default_rng(seed)
    p, count, spread = rng.choice([2, 8, 20]), rng.integers(2, 12), 10.0 ** rng.uniform(-7, -1)
    return spread * rng.normal(size=(n, p)) + 1e6 * rng.normal(size=(count, p))[rng.integers(count, size=n)]


def one_huge_row(seed, n):
    x = np.random.default_rng(seed).normal(size=(n, 8))
    x[-(seed % 2)] = [1e9, 1e15, 1e40][seed % 3]
    return x


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("seed", range(3))
def test_a_hub_costs_a_few_searches_for_each_merge(tally, method, seed):
    d = hubs(seed, n := 300)
    expected = hierarchy.linkage(d[np.triu_indices(n, 1)], method)
    for policy in ("never", "always"):
        with xmsa.kernel_policy(policy):
            np.testing.assert_allclose(
                xmsa.linkage(d, method, "precomputed").to_scipy(), expected, rtol=1e-10
            )
    assert 0 < tally["closest"] < 8 * n


def test_a_tied_hub_takes_in_the_rows_in_order(backend):
    i = np.arange(n := 120)
    d = (n + np.minimum.outer(i, i)) * (1 - np.eye(n))
    tree = xmsa.linkage(backend.array(d), "complete", "precomputed")
    backend.assert_close(tree.heights, n + i[:-1])
    np.testing.assert_array_equal(backend.host(tree.merges)[1:], np.c_[i[2:], n + i[:-2]])


@pytest.mark.parametrize("make", [tight_clusters, one_huge_row])
@pytest.mark.parametrize("seed", range(6))
def test_the_fast_search_resolves_every_scale(tally, make, seed):
    linkage = planned(few_clusters=50)
    x = make(seed, n := 600)
    with xmsa.kernel_policy("always"):
        for method in ("ward", "centroid", "single"):
            found, expected = linkage(x, method).to_scipy(), hierarchy.linkage(x, method)
            np.testing.assert_allclose(found[:, 2:], expected[:, 2:], rtol=1e-9)
    assert tally["nearest"] < n // 20


@pytest.mark.parametrize("method", ["centroid", "median", "ward"])
@pytest.mark.parametrize("policy", ["never", "always"])
def test_tight_clusters_tie_as_others_do(method, policy):
    """The last cluster is nearer to the middle one than the first is, but only in the 13th digit."""
    centres = np.repeat([0, 2.0**20, 2.0**21 - 1e-7], 60)
    x = centres + 1e-8 * np.random.default_rng(0).normal(size=180)
    with xmsa.kernel_policy(policy):
        for order in itertools.permutations(range(3)):
            rows = x.reshape(3, 60)[list(order)].reshape(-1, 1)
            labels = dict(zip(order, xmsa.linkage(rows, method).cut(2)[::60], strict=True))
            first_end = min(0, 2, key=order.index)
            assert labels[1] == labels[first_end]


@pytest.mark.parametrize("seed", range(4))
def test_single_linkage_breaks_wholesale_ties_by_the_rule(backend64, seed):
    """Distances between the clusters agree to 13 digits, and the clusters are the corners of a square."""
    rng = np.random.default_rng(seed)
    corner = rng.integers(4, size=90)
    corner = np.sort(corner) if seed % 2 else corner
    x = 2.0**20 * np.c_[corner // 2, corner % 2] + 1e-8 * rng.normal(size=(90, 2))
    tree = xmsa.linkage(backend64.array(x), "single")
    # Pairs of rows in rising order, of which those that join two adjacent corners for the first time merge.
    labels, expected = corner.copy(), []
    for i, j in zip(*np.triu_indices(90, 1), strict=True):
        if labels[i] != labels[j] and corner[i] ^ corner[j] != 3:
            labels[labels == labels[j]] = labels[i]
            expected.append(labels[:, None] == labels)
    for k, together in zip((3, 2), expected, strict=False):
        found = backend64.host(tree.cut(k))
        np.testing.assert_array_equal(found[:, None] == found, together)


@pytest.mark.parametrize("policy", ["never", "always"])
@pytest.mark.parametrize("method", ["average", "weighted"])
def test_heavy_tails_merge_many_at_a_time_without_a_matrix(tally, policy, method):
    x = heavy_tails(0, n := 900)
    with xmsa.kernel_policy(policy):
        tree = xmsa.linkage(x, method, memory_limit=3e6)
    np.testing.assert_allclose(tree.to_scipy(), hierarchy.linkage(x, method), rtol=1e-10)
    assert tally["regroup"] < n // 8


@pytest.mark.parametrize("method", ["average", "complete"])
def test_lists_of_large_clusters_are_not_measured_again_and_again(monkeypatch, method):
    pairs, between = [], streamed.Streamed.between

    def counted(self, a, b):
        pairs.append(np.sum(self.members.sizes[a] * self.members.sizes[b]))
        return between(self, a, b)

    monkeypatch.setattr(streamed.Streamed, "between", counted)
    x = np.random.default_rng(0).normal(size=(n := 1000, 40))
    tree = xmsa.linkage(x, method, "seuclidean", memory_limit=2.3e6)
    np.testing.assert_allclose(tree.to_scipy(), hierarchy.linkage(x, method, "seuclidean"), rtol=1e-10)
    assert sum(pairs) < n * n / 4


@pytest.mark.parametrize("method", ["average", "complete", "weighted"])
@pytest.mark.parametrize(
    "make", [heavy_tails, lambda seed, n: np.random.default_rng(seed).normal(size=(n, 30))]
)
def test_max_height_loses_no_merge_in_little_memory(method, make):
    x = make(0, n := 700)
    whole = hierarchy.linkage(x, method)
    for made in (n // 2, n * 5 // 6):
        height = whole[made - 1 : made + 1, 2].mean()
        tree = xmsa.linkage(x, method, memory_limit=1.4e6, max_height=height)
        np.testing.assert_array_equal(tree.merges, whole[:made, :2])


@contextlib.contextmanager
def traced():
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64", "frame"])
def test_a_small_limit_refuses_before_any_copy(dtype):
    x = np.broadcast_to(np.arange(100), (100_000, 100))
    x = pytest.importorskip("pandas").DataFrame(x, dtype="int8") if dtype == "frame" else x.astype(dtype)
    xmsa.linkage(x[:3])
    with traced() as peak:
        with pytest.raises(MemoryError, match=r"needs at least (350|430) MB, but memory_limit is 1 MB"):
            xmsa.linkage(x, metric="cosine", memory_limit=1e6)
        assert peak() < 1e6


@pytest.mark.parametrize(
    ("method", "metric", "copies"),
    [
        ("ward", "euclidean", 0),
        ("average", "cosine", 2),
        ("complete", "cityblock", 0),
        ("single", "euclidean", 0),
    ],
)
def test_the_least_limit_is_kept(method, metric, copies):
    n, p = 4000, 16
    rng = np.random.default_rng(0)
    x = 4 * rng.normal(size=(20, p))[rng.integers(20, size=n)] + rng.normal(size=(n, p))
    limit = n * (700 + (28 + 8 * copies) * p)
    with xmsa.kernel_policy("always"):
        expected = xmsa.linkage(x, method, metric, memory_limit=2 * limit)  # This loads the kernels.
        with traced() as peak:
            tree = xmsa.linkage(x, method, metric, memory_limit=limit)
            assert peak() < limit
    np.testing.assert_array_equal(tree.merges, expected.merges)


def test_a_round_that_finds_no_edge_is_an_error(monkeypatch):
    first_edges = spanning._Forest.first_edges

    def only_in_the_first_round(forest):
        edges = first_edges(forest)
        return edges.where(np.full(len(edges.i), len(set(forest.component)) == 4))

    monkeypatch.setattr(spanning._Forest, "first_edges", only_in_the_first_round)
    with pytest.raises(RuntimeError, match="4 rows gave 2 merges"):
        planned(tree_columns=0)([[0], [1], [5], [7]], "single")


@pytest.mark.parametrize(
    ("a", "b", "heights", "message"),
    [
        ([0, 1, 0], [1, 2, 2], [1, 2, 3], "merged with itself"),
        ([0, 1, 2], [1, 2, 4], [1, 2, 3], "no pair of rows"),
        ([0, 1, -1], [1, 2, 3], [1, 2, 3], "no pair of rows"),
        ([0, 1, 2], [1, 2, 3], [1, 2, np.nan], "not finite"),
    ],
)
def test_a_corrupt_tree_is_an_error(a, b, heights, message):
    with pytest.raises(RuntimeError, match=message):
        assembly.assemble(4, [(np.array(a), np.array(b), np.array(heights, float))], sort=True, whole=False)


def counted_on_a_card(stand_in, backend, x, method, **options):
    on_card = backend.array(x)
    with stand_in.device_memory(80 * 10**9), stand_in.counting() as counts:
        tree = xmsa.linkage(on_card, method, **options)
    np.testing.assert_allclose(tree.to_scipy(), hierarchy.linkage(x, method), rtol=1e-9)
    return counts


@pytest.mark.parametrize(("method", "n", "launches"), [("average", 3000, 500), ("centroid", 1500, 80)])
def test_a_gpu_launches_and_waits_little(stand_in, backend64, method, n, launches):
    rng = np.random.default_rng(0)
    x = 4 * rng.normal(size=(20, 32))[rng.integers(20, size=n)] + rng.normal(size=(n, 32))
    counts = counted_on_a_card(stand_in, backend64, x, method)
    assert counts.launches < launches
    assert counts.downloads < 30
    # NVRTC takes 0.1 s for a kernel, and nearly 2 s for one that uses CUB.
    assert len(counts.kernels) <= 42
    assert not [kernel.name for kernel in counts.kernels if kernel.uses_cub]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("limit", [None, 6e6])
def test_a_gpu_never_waits_at_every_merge(stand_in, backend64, method, limit):
    chain = np.arange(n := 1500.0)[:, None] ** 2
    assert counted_on_a_card(stand_in, backend64, chain, method, memory_limit=limit).downloads < n / 3
