"""Cuts, orders and measures of a tree."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial import distance

import xmsa
from tests.optional import optional
from xmsa._distance import spaces

pd = optional("pandas")
metrics = optional("sklearn.metrics")

X = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32).astype(float)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(spaces, "tile_size", lambda _: 1000)


def by_first_appearance(labels):
    return pd.factorize(np.asarray(labels))[0]


@pytest.mark.parametrize("method", ["average", "centroid"])
def test_walks_match_scipy(backend, small_tiles, method):
    tree, z = xmsa.linkage(backend.array(X), method), hierarchy.linkage(X, method)
    np.testing.assert_array_equal(backend.host(tree.leaf_order), hierarchy.leaves_list(z))
    correlation, heights = hierarchy.cophenet(z, distance.pdist(X))
    backend.assert_close(tree.cophenetic(), heights)
    assert tree.cophenetic_correlation(backend.array(X)) == pytest.approx(
        correlation, rel=backend.pick(1e-11, 1e-6)
    )
    for height in (0, 0.8, 1.7, 99):
        expected = by_first_appearance(hierarchy.fcluster(z, height, "distance"))
        np.testing.assert_array_equal(backend.host(tree.cut(height=height)), expected)


def test_ties_still_give_exactly_k_nested_clusters(backend):
    tree = xmsa.linkage(backend.array(np.arange(6)[:, None]), "single")
    for k in range(1, 7):
        assert backend.host(tree.cut(k)).tolist() == [0] * (7 - k) + list(range(1, k))


def test_a_height_cut_includes_its_boundary(backend):
    tree = xmsa.linkage(backend.array(X[:40]))
    for step, height in enumerate(backend.host(tree.heights).tolist()):
        assert backend.host(tree.cut(height=height)).max() == 38 - step
    assert xmsa.linkage([[0.1], [0.4], [9]]).cut(height=0.3).tolist() == [0, 0, 1]


def test_inversions_keep_their_order(backend):
    tree = xmsa.linkage(backend.array([[0, 0], [10, 0], [5, 9], [40, 0], [40, 11]]), "centroid")
    backend.assert_close(tree.heights, [10, 9, 11, 35.0891721], rtol=1e-7)
    assert tree.groups(4) == [[0, 1], [2], [3], [4]]


@pytest.mark.parametrize(
    ("x", "method"), [(np.arange(1500.0)[:, None] ** 2, "single"), (np.zeros((1500, 2)), "average")]
)
def test_deep_trees(x, method):
    tree = xmsa.linkage(x, method)
    assert tree.leaf_order.tolist() == [*range(1499, 1, -1), 0, 1]
    assert tree.cut(2).tolist() == [0] * 1499 + [1]
    assert hierarchy.is_valid_linkage(tree.to_scipy())


def test_a_stopped_tree():
    tree = xmsa.linkage([[0], [1], [10], [12], [30]], max_height=2)
    assert tree.groups(height=2) == tree.groups(3) == [[0, 1], [2, 3], [4]]
    assert tree.leaf_order.tolist() == [2, 3, 4, 0, 1]
    assert hierarchy.is_valid_linkage(tree.to_scipy())
    assert xmsa.squareform(np.minimum(tree.cophenetic(), 99))[2].tolist() == [99, 99, 0, 2, 99]
    assert "Stopped at height 2, with 3 clusters" in tree.summary()
    for cut in ({"k": 2}, {"height": 3}):
        with pytest.raises(ValueError, match="stops at max_height=2"):
            tree.cut(**cut)


def test_names_reach_groups_and_the_summary():
    frame = pd.DataFrame({"a": [0, 9, 1], "b": [1, 17, 3], "c": [5, 5, 4]}, index=["北京", "<b>", "c"])
    assert xmsa.linkage(frame).groups(2) == [["北京", "c"], ["<b>"]]
    assert "&lt;b&gt;" in xmsa.linkage(frame).summary()._repr_html_()
    assert xmsa.cluster_variables(frame).groups(2) == [["a", "b"], ["c"]]
    with pytest.raises(ValueError, match="another order"):
        xmsa.linkage(frame).cophenetic_correlation(frame[::-1])


@pytest.mark.parametrize(
    ("cut", "error"),
    [
        ({}, TypeError),
        ({"k": 2, "height": 1}, TypeError),
        ({"k": 1.5}, TypeError),
        ({"k": 4}, ValueError),
        ({"height": np.nan}, ValueError),
    ],
)
def test_bad_cuts(cut, error):
    with pytest.raises(error, match=r"k|height"):
        xmsa.linkage([[0], [1], [3]]).cut(**cut)


@pytest.mark.parametrize("k", [3, 120])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "precomputed"])
def test_silhouette_matches_scikit_learn(backend, small_tiles, metric, k):
    labels, x = np.random.default_rng(k).integers(k, size=300), X
    if metric == "precomputed":
        x = distance.squareform(distance.pdist(X))
    expected = metrics.silhouette_samples(x, labels, metric=metric)
    arguments = backend.array(x), backend.array(labels, np.int64), metric
    backend.assert_close(xmsa.silhouette(*arguments, per_row=True), expected, atol=backend.pick(1e-12, 1e-6))
    assert float(xmsa.silhouette(*arguments)) == pytest.approx(expected.mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1], "one label for each of 3"),
        ([1, 1, 1], "1 cluster"),
        ([0, 1, 2], "3 cluster"),
        (["a", None, "a"], "row 1"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        xmsa.silhouette([[0], [1], [3]], labels)


def test_choose_k_matches_scikit_learn(backend):
    x = backend.host(backend.array(X + 6 * np.eye(4)[np.arange(300) % 4])).astype(float)
    tree = xmsa.linkage(backend.array(x), "ward")
    choice = xmsa.choose_k(backend.array(x), tree, [2, 4, 7, 60, 400])
    assert (choice.ks, choice.best) == ((2, 4, 7, 60), 4)
    for name in ("silhouette", "calinski_harabasz", "davies_bouldin"):
        expected = [getattr(metrics, f"{name}_score")(x, backend.host(tree.cut(k))) for k in choice.ks]
        backend.assert_close(getattr(choice, name), expected, rtol=backend.pick(1e-7, 1e-6))
    assert "highest at k = 4" in choice.summary()


@pytest.mark.parametrize("similarity", ["correlation", "cosine"])
@pytest.mark.parametrize("absolute", [True, False])
def test_cluster_variables(backend, similarity, absolute):
    x = X.reshape(100, 12) + 0.25
    r = 1 - distance.pdist(x.T, similarity)
    d = 1 - (np.abs(r) if absolute else r)
    tree = xmsa.cluster_variables(backend.array(x), similarity=similarity, absolute=absolute)
    backend.assert_close(tree.heights, hierarchy.linkage(d, "average")[:, 2])
    expected = metrics.silhouette_score(
        distance.squareform(d), backend.host(tree.cut(3)), metric="precomputed"
    )
    backend.assert_close(xmsa.choose_k(backend.array(x), tree, [3]).silhouette, [expected], atol=1e-7)


def test_cluster_variables_from_batches():
    whole, batched = xmsa.cluster_variables(X), xmsa.cluster_variables(iter(np.split(X, [7, 200])))
    np.testing.assert_allclose(batched.to_scipy(), whole.to_scipy(), rtol=1e-12)


def test_cluster_variables_guards():
    with pytest.raises(ValueError, match="Column 'b' of x is constant"):
        xmsa.cluster_variables(pd.DataFrame({"a": [1, 2, 4], "b": [0.1] * 3}))
    with pytest.warns(xmsa.StatisticalWarning, match="Moments.from_matrix"):
        xmsa.cluster_variables(np.tril(np.corrcoef(X.T)))
