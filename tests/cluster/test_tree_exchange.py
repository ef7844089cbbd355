"""Trees from SciPy, their optimal order, comparing two, and the estimator's early stop."""

import itertools
import pickle

import numpy as np
import pytest

import xmsa
from tests.optional import optional
from xmsa._cluster.min_plus import min_plus
from xmsa._runtime import thresholds

from .test_cuts import blobs

hierarchy = optional("scipy.cluster.hierarchy")
distance = optional("scipy.spatial.distance")
metrics = optional("sklearn.metrics")
estimators = optional("xmsa.estimators")

X = blobs(8, 70)


def length(order, metric="euclidean", x=X):
    return distance.cdist(x, x, metric)[order[:-1], order[1:]].sum()


def test_a_linkage_matrix_comes_back(backend):
    z = hierarchy.linkage(X, "centroid", optimal_ordering=True).astype(backend.precision)
    tree = xmsa.Tree.from_scipy(backend.array(z))
    np.testing.assert_array_equal(tree.to_scipy(), z)
    np.testing.assert_array_equal(backend.host(tree.leaf_order), hierarchy.leaves_list(z.astype(float)))
    assert tree.summary().startswith("Tree of 70 leaves")


def test_a_stopped_tree_and_a_single_leaf_come_back():
    for tree in (xmsa.linkage(X, max_height=2), xmsa.linkage(X, max_height=0), xmsa.linkage(X[:1])):
        again = xmsa.Tree.from_scipy(tree.to_scipy(), "average")
        assert (again.n, again.merges.tolist()) == (tree.n, tree.merges.tolist())


@pytest.mark.parametrize(
    ("last", "problem"),
    [
        ([2, 4, 2, 3], "does not exist"),
        ([2.5, 3, 2, 3], "does not exist"),
        ([np.nan, 3, 2, 3], "does not exist"),
        ([1, 3, 2, 3], "second time"),
        ([2, 3, -1, 3], "negative"),
        ([2, 3, np.nan, 3], "NaN"),
        ([2, 3, 2, 2], "wrong size"),
    ],
)
def test_a_bad_linkage_matrix_is_refused(last, problem):
    with pytest.raises(xmsa.InputError, match=f"Row 1 of z .*{problem}"):
        xmsa.Tree.from_scipy([[0, 1, 1, 2], last])


@pytest.mark.parametrize("shape", [(1, 1, 5), (3, 2, 1), (7, 9, 21), (131, 6, 140), (30, 5, 4)])
def test_min_plus(backend, monkeypatch, shape):
    monkeypatch.setattr(thresholds, "THREADED_MIN_PLUS", 1000)
    monkeypatch.setattr(thresholds, "MIN_PLUS_COLUMNS", 50)
    rng = np.random.default_rng(0)
    a, b = rng.integers(999, size=shape[:2]), rng.integers(999, size=shape[1:])
    backend.assert_close(min_plus(backend.array(a), backend.array(b)), (a[:, :, None] + b).min(axis=1))


@pytest.mark.parametrize(("method", "metric"), [("single", "cityblock"), ("average", "cosine")])
def test_the_order_is_as_short_as_scipys(backend, method, metric):
    tree = xmsa.linkage(backend.array(X), method, metric)
    ordered = tree.reordered(backend.array(X))
    order = backend.host(ordered.leaf_order)
    theirs = hierarchy.leaves_list(hierarchy.linkage(X, method, metric, optimal_ordering=True))
    assert length(order, metric) <= length(theirs, metric) * (1 + 1e-10)
    np.testing.assert_array_equal(hierarchy.leaves_list(ordered.to_scipy()), order)
    np.testing.assert_array_equal(backend.host(ordered.cophenetic()), backend.host(tree.cophenetic()))


@pytest.mark.parametrize("n", [1, 2, 3, 5, 9])
def test_no_turning_of_branches_is_shorter(n):
    def orders(node):
        if node < n:
            return [[node]]
        pairs = itertools.product(*map(orders, tree.merges[node - n]))
        return [order for a, b in pairs for order in (a + b, b + a)]

    for seed in range(5):
        x = blobs(seed, n).round(seed % 2)
        tree = xmsa.linkage(x, "complete")
        least = min(length(order, x=x) for order in orders(2 * n - 2))
        assert length(tree.reordered(x).leaf_order, x=x) == pytest.approx(least)


def test_the_order_skips_dropped_rows_and_reaches_the_plots():
    pytest.importorskip("matplotlib")
    from xmsa.plot._branches import Branches

    x = [[1], [np.nan], [0], [7], [5]]
    tree = xmsa.linkage(x, missing="drop").reordered(x)
    assert tree.leaf_order.tolist() == [2, 0, 4, 3]
    assert Branches(tree, 10).tips.tolist() == [1, 0, 3, 2]


def test_an_order_that_does_not_fit_is_refused():
    x = np.zeros((10**6, 1))
    with pytest.raises(MemoryError, match="optimal order of 1,000,000 leaves"):
        xmsa.linkage(x, "single").reordered(x)


def test_two_trees_are_compared(backend):
    a, b = (xmsa.linkage(backend.array(X), method) for method in ("single", "median"))
    expected = np.corrcoef(hierarchy.cophenet(a.to_scipy()), hierarchy.cophenet(b.to_scipy()))[0, 1]
    assert a.cophenetic_correlation(b) == pytest.approx(expected, rel=1e-10)
    for k, least in [(1, None), (9, None), (70, None), (4, 3)]:
        expected = metrics.adjusted_rand_score(
            *(backend.host(tree.cut(k, min_size=least)) for tree in (a, b))
        )
        assert a.adjusted_rand_index(b, k, min_size=least) == pytest.approx(expected)
    with pytest.raises(xmsa.InputError, match="other leaves"):
        a.cophenetic_correlation(xmsa.linkage(X[1:]))


@pytest.mark.parametrize("method", ["ward", "centroid"])
def test_the_estimator_stops_early_and_finishes_on_demand(method, monkeypatch):
    options = {"n_clusters": None, "distance_threshold": 2.0, "linkage": method}
    whole = estimators.AgglomerativeClustering(**options, compute_full_tree=True).fit(X)
    stops = []

    def watched(*args, **options):
        stops.append(options.get("max_height"))
        return xmsa.linkage(*args, **options)

    monkeypatch.setattr("xmsa.estimators._clustering.linkage", watched)
    x = X.copy()
    model = estimators.AgglomerativeClustering(**options).fit(x)
    assert (stops, model.labels_.tolist()) == ([2.0], whole.labels_.tolist())
    x[:] = 0
    saved = pickle.dumps(model.set_params(linkage="single"))
    assert X[0].tobytes() not in saved
    for each in (model, pickle.loads(saved)):
        np.testing.assert_array_equal(each.children_, whole.children_)
        np.testing.assert_array_equal(each.distances_, whole.distances_)
    assert stops == [2.0, None]
    assert not hasattr(estimators.AgglomerativeClustering(), "tree_")


def test_merges_that_are_not_listed_by_height_are_cut_by_height():
    tree = xmsa.Tree.from_scipy([[0, 1, 5.0, 2], [2, 3, 1.0, 2], [5, 4, 9.0, 4]])
    assert tree.cut(height=2).tolist() == tree.cut(3).tolist() == [0, 1, 2, 2]
    assert tree.leaf_order.tolist() == [2, 3, 0, 1]
