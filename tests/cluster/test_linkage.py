"""Every source and driver gives the one right tree."""

import functools
import itertools
from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy.cluster import hierarchy
from scipy.spatial import distance

import xmsa
from tests.cluster.plans import ROUTES, planned
from xmsa._runtime import thresholds
from xmsa._runtime.kernels import kernel_policy

METHODS = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]
SIGNED_METRICS = [
    *("sqeuclidean", "seuclidean", "cityblock", "chebyshev", "minkowski", "mahalanobis"),
    *("cosine", "correlation", "canberra", "braycurtis", "hamming", "jaccard"),
]
SQUARED = ("ward", "centroid", "median")


@pytest.fixture(params=ROUTES)
def route(request):
    return request.param


@pytest.fixture
def linkage(route):
    return planned(**ROUTES[route])


def blobs(n, p, seed=0):
    rng = np.random.default_rng(seed)
    x = 8 * rng.normal(size=(5, p))[rng.integers(5, size=n)] + rng.normal(size=(n, p))
    return x.astype(np.float32).astype(float)


def assert_tree(backend, tree, expected, atol=0.0):
    np.testing.assert_array_equal(backend.host(tree.merges), expected[:, :2])
    np.testing.assert_array_equal(backend.host(tree.sizes), expected[:, 3])
    backend.assert_close(tree.heights, expected[:, 2], rtol=backend.pick(1e-11, 1e-6), atol=atol)


def update(method, to_a, to_b, ab, na, nb, nc):
    """Lance and Williams's formulas, from the textbook."""
    match method:
        case "single" | "complete":
            return (np.minimum if method == "single" else np.maximum)(to_a, to_b)
        case "average":
            return (na * to_a + nb * to_b) / (na + nb)
        case "weighted":
            return (to_a + to_b) / 2
        case "ward":
            return ((na + nc) * to_a + (nb + nc) * to_b - nc * ab) / (na + nb + nc)
        case "centroid":
            return (na * to_a + nb * to_b) / (na + nb) - na * nb * ab / (na + nb) ** 2
    return (to_a + to_b) / 2 - ab / 4


def assert_replays(tree, d, method):
    """Each merge joins a closest pair, at that pair's distance."""
    d = distance.squareform(d) ** (2 if method in SQUARED else 1)
    size, slot = np.ones(len(d)), list(range(len(d)))
    np.fill_diagonal(d, np.inf)
    for left, right, height, _ in tree.to_scipy():
        a, b = slot[int(left)], slot[int(right)]
        assert d[a, b] <= d.min() * (1 + 1e-9) + 1e-13
        assert height ** (2 if method in SQUARED else 1) == pytest.approx(d[a, b], rel=1e-9, abs=1e-13)
        d[a] = d[:, a] = update(method, d[a], d[b], d[a, b], size[a], size[b], size)
        d[a, a] = d[b] = d[:, b] = np.inf
        size[a] += size[b]
        slot.append(a)


@functools.cache
def exact_tree(rows, method):
    """The tie rule in rational arithmetic, on squared Euclidean distances."""
    n = len(rows)
    d = {
        (i, j): Fraction(sum((u - v) ** 2 for u, v in zip(rows[i], rows[j], strict=True)))
        for i, j in itertools.permutations(range(n), 2)
    }
    node, size, slot, merges = dict(enumerate(range(n))), dict.fromkeys(range(n), 1), list(range(n)), []
    points = dict(d)
    while len(node) > 1:
        if method == "single":
            _, i, j = min((value, i, j) for (i, j), value in points.items() if slot[i] != slot[j])
            a, b = sorted((slot[i], slot[j]))
        else:
            _, a, b = min((d[pair], *pair) for pair in itertools.combinations(node, 2))
        for c in node.keys() - {a, b}:
            d[a, c] = d[c, a] = update(method, d[a, c], d[b, c], d[a, b], size[a], size[b], size[c])
        size[a] += size[b]
        merges.append([*sorted((node[a], node.pop(b))), float(d[a, b]), size[a]])
        node[a], slot = n + len(merges) - 1, [a if s == b else s for s in slot]
    return np.array(merges)


@pytest.mark.parametrize("method", METHODS)
def test_matches_scipy_on_every_route(backend, linkage, method):
    x = blobs(70, 10)
    assert_tree(backend, linkage(backend.array(x), method), hierarchy.linkage(x, method))


@pytest.mark.parametrize("method", METHODS)
def test_ties_follow_the_rule_on_every_route(backend64, linkage, method):
    rng = np.random.default_rng(1)
    x = rng.permutation(np.r_[list(itertools.product(range(3), repeat=3)), rng.integers(4, size=(13, 3))])
    expected = exact_tree(tuple(map(tuple, x.tolist())), method).copy()
    expected[:, 2] **= 0.5 if method in SQUARED else 1
    tree = linkage(backend64.array(x), method, "euclidean" if method in SQUARED else "sqeuclidean")
    assert_tree(backend64, tree, expected)


@pytest.mark.parametrize("policy", ["never", "always"])
@pytest.mark.parametrize("metric", SIGNED_METRICS)
def test_every_metric(linkage, policy, metric):
    x = np.round(blobs(60, 7) / 4) if metric in ("hamming", "jaccard") else blobs(60, 7)
    params = {"p": 0.7} if metric == "minkowski" else {}
    with kernel_policy(policy):
        for method in METHODS[:4] + ["ward"] * (metric in ("seuclidean", "mahalanobis")):
            assert_replays(linkage(x, method, metric, **params), distance.pdist(x, metric, **params), method)


AWKWARD = {
    "repeated": lambda rng: np.repeat(rng.normal(size=(4, 3)), 40, axis=0),
    "ratings": lambda rng: rng.integers(1, 6, size=(200, 3)),
    "binary": lambda rng: rng.integers(2, size=(150, 12)),
    "all tied": lambda rng: np.eye(70, 71),
    "grid": lambda rng: 0.1 * np.column_stack(np.divmod(np.arange(144), 12)),
    "chain": lambda rng: np.arange(130)[:, None] ** 2,
    "noise": lambda rng: rng.normal(size=(150, 128)),
    "heavy tails": lambda rng: rng.normal(size=(140, 40)) * rng.lognormal(size=(140, 1)),
    "far apart": lambda rng: rng.normal(size=(140, 9)) + 1e9 * rng.integers(2, size=(140, 1)),
    "tight": lambda rng: 1e-6 * rng.normal(size=(120, 8)) + 1e6 * rng.normal(size=(3, 8))[np.arange(120) % 3],
    "outlier": lambda rng: np.r_[rng.normal(size=(90, 2)), [[1e40, 0]]],
}


@pytest.mark.parametrize("policy", ["never", "always"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_inputs_replay(linkage, policy, name):
    x = AWKWARD[name](np.random.default_rng(0)).astype(float)
    with kernel_policy(policy):
        for method in METHODS:
            assert_replays(linkage(x, method), distance.pdist(x), method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("p", [2, 40])
def test_larger_input_with_little_memory(method, p):
    x = blobs(2600, p, seed=p)
    expected = hierarchy.linkage(x, method)
    with kernel_policy("always"):
        for given in (x, torch.from_numpy(x)):
            found = xmsa.linkage(given, method, memory_limit=None if given is x else 6e6).to_scipy()
            np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("square", [False, True])
def test_precomputed(backend64, route, linkage, method, square):
    d = distance.pdist(blobs(40, 3))
    given = backend64.array(distance.squareform(d) if square else d)
    if route != "stored" and method in SQUARED:
        with pytest.raises(MemoryError, match=r"12\.8 kB.*Pass the observations"):
            linkage(given, method, "precomputed")
    else:
        assert_tree(backend64, linkage(given, method, "precomputed"), hierarchy.linkage(d, method))
    np.testing.assert_array_equal(backend64.host(given), distance.squareform(d) if square else d)


@pytest.mark.parametrize("method", METHODS)
def test_max_height_gives_the_start_of_the_tree(backend64, linkage, method):
    x = blobs(60, 3)
    whole = hierarchy.linkage(x, method)
    height = whole[:25, 2].max()
    made = np.argmax(whole[:, 2] > height)
    tree = linkage(backend64.array(x), method, max_height=height)
    assert_tree(backend64, tree, whole[:made])


def test_max_height_at_its_ends():
    x = np.array([[0.0, 1], [0, 2], [3, 0], [0, 1]])
    assert xmsa.linkage(x, max_height=0).cut(height=0).tolist() == [0, 1, 2, 0]
    assert xmsa.linkage(x, metric="cosine", max_height=0.1).cut(height=0.1).tolist() == [0, 0, 1, 0]
    assert xmsa.linkage(x[:3], max_height=0.5).heights.shape == (0,)
    assert xmsa.linkage(x, max_height=np.inf).heights.shape == (3,)


@pytest.mark.parametrize("method", ["single", "average", "ward", "median"])
@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700, 2.0**-90, 2.0**200])
def test_units_do_not_matter(linkage, method, unit):
    x = blobs(50, 10)
    expected = hierarchy.linkage(x, method) * [1, 1, unit, 1]
    for policy in ("never", "always"):
        with kernel_policy(policy):
            np.testing.assert_allclose(linkage(x * unit, method).to_scipy(), expected, rtol=1e-11)


def test_one_and_two_rows(backend):
    for method in METHODS:
        assert backend.host(xmsa.linkage(backend.array([[1, 2]]), method).cut(1)).tolist() == [0]
        backend.assert_close(xmsa.linkage(backend.array([[0, 0], [3, 4]]), method).heights, [5])


def test_distances_must_be_declared(backend):
    s = backend.array([[0, 2, 6], [2, 0, 5], [6, 5, 0]])
    backend.assert_close(xmsa.linkage(s, metric="precomputed").heights, [2, 5.5])
    with pytest.warns(xmsa.StatisticalWarning, match="metric='precomputed'"):
        xmsa.linkage(s)


def test_rounding_in_precomputed_distances_is_allowed(backend):
    s = 1 - np.corrcoef(np.sin(np.arange(40.0).reshape(8, 5) ** 2).T[[0, 1, 2, 3, 4, 4]])
    s[4, 5] = -2e-16
    expected = hierarchy.linkage(np.abs(s[np.triu_indices(6, 1)]), "average")
    assert_tree(backend, xmsa.linkage(backend.array(s), metric="precomputed"), expected, atol=1e-15)


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        ([1.0, -2, 3], {"metric": "precomputed"}, ValueError, "negative distance, -2"),
        ([1.0, np.nan, 3], {"metric": "precomputed"}, ValueError, "NaN"),
        ([[0, 1], [3, 0]], {"metric": "precomputed"}, ValueError, "not symmetric"),
        ([[0, 1, 2], [1, 0, 2]], {"metric": "precomputed"}, ValueError, "square or condensed"),
        ([1.0, 2, 3], {}, ValueError, "metric='precomputed'.*reshape"),
        ([[1, np.nan], [2, 5]], {"metric": "chebyshev"}, ValueError, "row 0, column 1"),
        ([[1], [2]], {"method": "wards"}, ValueError, "Unknown method 'wards'"),
        ([[1], [2]], {"method": "ward", "metric": "cosine"}, ValueError, "needs Euclidean"),
        ([[1], [2]], {"memory_limit": "1GB"}, ValueError, "memory_limit must be a number of bytes"),
        ([[1], [2]], {"max_height": -1}, ValueError, "max_height must be a distance"),
        ([["a"], ["b"]], {}, TypeError, "text"),
        (np.empty((0, 3)), {}, ValueError, "empty"),
        (np.zeros((50_000, 2)), {"memory_limit": 1e6}, MemoryError, "needs at least .* memory_limit is 1 MB"),
    ],
)
def test_bad_input(x, options, error, message):
    with pytest.raises(error, match=message):
        xmsa.linkage(x, **options)


def test_tensors_are_detached_and_settings_do_not_matter(linkage):
    x = blobs(70, 12)
    tensor = torch.tensor(x, dtype=torch.float32, requires_grad=True)
    with kernel_policy("never"), torch.autocast("cpu"):
        tree = linkage(tensor, "ward")
    assert not tree.heights.requires_grad
    np.testing.assert_allclose(tree.to_scipy(), hierarchy.linkage(x, "ward"), rtol=1e-6)


@pytest.mark.parametrize("name", ["chain", "heavy tails", "all tied"])
def test_work_stays_quadratic(monkeypatch, name):
    """Counts the distances measured when a single cluster takes in the others one by one."""
    make = {
        "chain": lambda n: np.arange(float(n))[:, None] ** 2,
        "heavy tails": lambda n: np.eye(n, n + 1) * np.linspace(1, 2, n)[:, None],
        "all tied": lambda n: np.eye(n, n + 1),
    }[name]
    counts, formula = [], xmsa._distance.measures.Measure
    finish = formula.finish
    monkeypatch.setattr(formula, "finish", lambda self, d: counts.append(d.size) or finish(self, d))
    linkage = planned(matrix_clusters=0)
    with kernel_policy("never"):
        linkage(make(200))
        small = sum(counts)
        linkage(make(400))
    assert sum(counts) - small < 5 * small  # Twice the rows: 4 times the work if quadratic, 8 if cubic.


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_in_a_terminal(monkeypatch, capsys, terminal):
    monkeypatch.setattr(thresholds, "PROGRESS_DELAY", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    xmsa.linkage(blobs(50, 2))
    assert ("linkage" in capsys.readouterr().err) == terminal
