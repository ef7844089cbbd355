"""Profiles and their predictions, against the definitions on SciPy's distances."""

import numpy as np
import pytest

import xmsa
from xmsa._arrays.core import to_host

from .test_cuts import blobs

METHODS = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]


def cdist(*args, **params):
    return pytest.importorskip("scipy.spatial.distance").cdist(*args, **params)


def nearest_by_merging(d, between, tree, labels, weights):
    """Lance and Williams's update of the distances `d` from new rows, along the merges of `tree`."""
    method, n = tree.method, tree.n
    geometric = method in ("ward", "centroid", "median")
    power = 2 if geometric else 1
    shares = list(np.eye(n))
    to, size = list(d.T**power), list(weights)
    for a, b in to_host(tree.merges):
        s = 0.5 if method in ("weighted", "median") else size[a] / (size[a] + size[b])
        gap = shares[a] - shares[b]
        mean = s * to[a] + (1 - s) * to[b] + geometric * s * (1 - s) * (gap @ between**2 @ gap) / 2
        to.append(
            {"single": np.minimum(to[a], to[b]), "complete": np.maximum(to[a], to[b])}.get(method, mean)
        )
        shares.append(s * shares[a] + (1 - s) * shares[b])
        size.append(size[a] + size[b])
    node = {tuple(np.flatnonzero(share)): i for i, share in enumerate(shares)}
    tops = [node[tuple(np.flatnonzero(labels == c))] for c in range(labels.max() + 1)]
    return np.argmin([to[i] * (size[i] / (size[i] + 1) if method == "ward" else 1) for i in tops], axis=0)


@pytest.mark.parametrize("metric", ["cityblock", "cosine", "mahalanobis"])
def test_sizes_means_and_medoids(backend, metric):
    x = blobs(0, 70)
    labels = np.random.default_rng(0).choice([-1, 2, 5, 11], 70)
    labels[9] = 7
    found = xmsa.profile(backend.array(x), backend.array(labels, "int64"), metric)
    params = {"VI": np.linalg.inv(np.cov(x.T))} if metric == "mahalanobis" else {}
    d = cdist(x, x, metric, **params)
    members = [np.flatnonzero(labels == c) for c in (2, 5, 7, 11)]
    means = [d[np.ix_(rows, rows)].mean(1) for rows in members]
    medoids = [rows[mean.argmin()] for rows, mean in zip(members, means, strict=True)]
    assert (found.clusters, found.n_noise) == ((2, 5, 7, 11), np.sum(labels == -1))
    assert to_host(found.sizes).tolist() == list(map(len, members))
    assert to_host(found.medoids).tolist() == medoids
    backend.assert_close(found.spreads, list(map(min, means)), atol=1e-12)
    backend.assert_close(found.means, [x[rows].mean(0) for rows in members])
    new = blobs(1, 30) * [1, 9, 1]
    expected = np.array(found.clusters)[cdist(new, x[medoids], metric, **params).argmin(1)]
    assert to_host(found.predict(backend.array(new))).tolist() == expected.tolist()


def check_predictions(array, method, metric):
    rng = np.random.default_rng(1)
    x, new = rng.normal(size=(40, 3)) * [1, 5, 9], rng.normal(size=(60, 3)) * 6
    between, d = (cdist(rows, x, "seuclidean", V=x.var(0, ddof=1)) for rows in (x, new))
    x, new = map(array, (between, d) if metric == "precomputed" else (x, new))
    tree = xmsa.linkage(x, method, metric)
    labels = tree.cut(4, min_size=2)
    expected = nearest_by_merging(d, between, tree, to_host(labels), np.ones(40))
    assert to_host(xmsa.profile(x, labels, tree=tree).predict(new)).tolist() == expected.tolist()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("metric", ["seuclidean", "precomputed"])
def test_new_rows_follow_the_rule_of_the_tree(method, metric):
    check_predictions(np.asarray, method, metric)


@pytest.mark.parametrize(("method", "metric"), [("complete", "seuclidean"), ("ward", "precomputed")])
def test_new_rows_on_every_back_end(backend, method, metric):
    check_predictions(backend.array, method, metric)


@pytest.mark.parametrize("method", ["single", "complete", "average"])
def test_many_tiles_give_the_same(method):
    rng = np.random.default_rng(2)
    x, new, labels = rng.normal(size=(2500, 4)), rng.normal(size=(300, 4)), rng.integers(5, size=2500)
    found = xmsa.profile(x, labels, "cosine", method=method)
    d, reduce = cdist(new, x, "cosine"), {"single": np.min, "complete": np.max, "average": np.mean}[method]
    assert (
        found.predict(new).tolist() == np.argmin([reduce(d[:, labels == c], 1) for c in range(5)], 0).tolist()
    )
    for c, medoid in enumerate(found.medoids):
        rows = np.flatnonzero(labels == c)
        assert medoid == rows[cdist(x[rows], x[rows], "cosine").sum(1).argmin()]


def test_gaps(backend):
    x = backend.array(np.array([[0, 0], [1, np.nan], [2, 2], [10, 10], [12, np.nan]]))
    new = backend.array(np.array([[np.nan, 9], [1, 1]]))
    dropped = xmsa.profile(x, [0, 0, 0, 1, 1], missing="drop")
    assert (to_host(dropped.sizes).tolist(), to_host(dropped.medoids).tolist()) == ([2, 1], [0, 3])
    assert (dropped.n_dropped, to_host(dropped.predict(new)).tolist()) == (2, [-1, 0])
    assert to_host(dropped.predict(new[:1, :])).tolist() == [-1]
    assert to_host(xmsa.profile(x, [0, 0, 0, 1, 1], missing="pairwise").means).tolist() == [[1, 1], [11, 10]]
    with pytest.raises(xmsa.InputError, match="row 0"):
        xmsa.profile(x[2:4, :], [0, 1]).predict(new)


def test_a_frame_of_mixed_types_keeps_its_categories_and_ranges(tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {"pay": [0.0, 1, 9, 10, 100], "town": list("aabbc"), "car": [True, True, True, False, True]},
        index=list("vwxyz"),
    )
    found = xmsa.profile(frame, ["low", "low", "high", "high", "top"], "gower", method="average")
    xmsa.save(found, tmp_path / "profile.xmsa")
    new = pd.DataFrame({"town": list("bqaq"), "car": True, "pay": [0.0, 0.0, 30, 1e9]})
    for each in (found, xmsa.load(tmp_path / "profile.xmsa")):
        assert each.predict(new).tolist() == ["high", "low", "low", "top"]
    table = found.to_frame()
    assert table["Medoid"].to_dict() == {"high": "x", "low": "v", "top": "z"}
    np.testing.assert_array_equal(found.means[0], [9.5, np.nan, 0.5])


@pytest.mark.parametrize("labels", [[3, -1, 3], np.array([3, -1, 3], object), ["a", -1, "a"]])
def test_noise_among_labels_of_any_type(labels):
    found = xmsa.profile([[0], [9], [1]], labels, "l1")
    assert (found.clusters, found.n_noise, found.metric) == ((labels[0],), 1, "cityblock")


def test_medoids_and_new_rows_may_all_lack_a_column():
    found = xmsa.profile([[0, np.nan], [1, 1], [-1, 1], [9, np.nan]], [0, 0, 0, 1], missing="pairwise")
    assert found.predict([[8, np.nan]]).tolist() == [1]


def test_similarities_are_not_taken_for_distances():
    with pytest.raises(xmsa.InputError, match="negative distance"):
        xmsa.profile([1, 2, 3], [0, 0, 1], "precomputed").predict([[-0.2, 0.9, 0.1]])


def test_a_column_without_variance_does_not_count():
    x = np.array([[0, 7], [0.1, 7], [-0.1, 7], [0, 7], [1, 7]])
    assert xmsa.profile(x, [0, 0, 0, 0, 1], "seuclidean", method="ward").predict([[0.1, 900]]).tolist() == [0]


def test_variables_are_profiled_by_their_distances():
    x = blobs(4, 50, 6)
    tree = xmsa.cluster_variables(x)
    found = xmsa.profile(x, tree.cut(2), tree=tree)
    assert found.means is None
    assert found.predict(1 - np.abs(np.corrcoef(x.T))).tolist() == tree.cut(2).tolist()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"labels": [-1] * 4}, "no cluster"),
        ({"labels": [0, 1]}, "one label for each of 4"),
        ({"method": "median"}, "Pass tree="),
        ({"method": "ward", "metric": "cityblock"}, "needs Euclidean"),
        ({"method": "mean"}, "Unknown method"),
        ({"tree": "ward"}, "must be the Tree"),
    ],
)
def test_bad_arguments(options, problem):
    with pytest.raises((xmsa.InputError, xmsa.InputTypeError), match=problem):
        xmsa.profile(blobs(0, 4), **{"labels": [0, 0, 1, 1]} | options)


def test_distances_to_named_leaves_are_matched_by_name():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": [0, 1, 2, 3], "b": [0, 1, 2, 4], "c": [1, 0, 0, 1]})
    d = 1 - frame.corr().abs()
    for x, tree in ((frame, xmsa.cluster_variables(frame)), (d, xmsa.linkage(d, metric="precomputed"))):
        assert xmsa.profile(x, tree.cut(2), tree=tree).predict(d[list("cab")]).tolist() == [0, 0, 1]
