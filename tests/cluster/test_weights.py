"""Whole weights give the tree of the repeated rows."""

import functools

import numpy as np
import pytest

import xmsa
from tests.optional import optional
from xmsa._arrays.core import to_host
from xmsa._cluster.linkage import build_tree
from xmsa._cluster.plan import make_plan

from .plans import ROUTES
from .test_cuts import blobs, renumbered
from .test_profile import METHODS

hierarchy = optional("scipy.cluster.hierarchy")
distance = optional("scipy.spatial.distance")
pd = optional("pandas")

X = blobs(5, 40)
WEIGHTS = np.random.default_rng(0).choice([0, 1, 1, 2, 7], 40)
ROWS = np.repeat(np.arange(40), WEIGHTS)
LEAVES = np.count_nonzero(WEIGHTS)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_the_tree_is_that_of_the_repeated_rows(method, metric):
    x = distance.pdist(X) if metric == "precomputed" else X
    tree = xmsa.linkage(x, method, metric, weights=WEIGHTS)
    z = hierarchy.linkage(X[ROWS], method)
    np.testing.assert_allclose(tree.heights, z[1 - LEAVES :, 2], rtol=1e-10)
    labels = tree.cut(5)
    assert (tree.n, tree.dropped, np.flatnonzero(labels < 0).tolist()) == (
        LEAVES,
        None,
        np.flatnonzero(WEIGHTS == 0).tolist(),
    )
    assert labels[ROWS].tolist() == xmsa.Tree.from_scipy(z).cut(5).tolist()
    expected = hierarchy.cophenet(z, distance.pdist(X[ROWS]))[0]
    assert tree.cophenetic_correlation(x) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_what_the_metric_estimates_is_weighted(backend, metric):
    tree = xmsa.linkage(backend.array(X), metric=metric, weights=backend.array(WEIGHTS))
    backend.assert_close(tree.heights, hierarchy.linkage(X[ROWS], "average", metric)[1 - LEAVES :, 2])


def test_rows_of_no_weight_widen_no_range():
    frame = pd.DataFrame({"a": np.where(WEIGHTS, X[:, 0], 1e3), "b": X[:, 1], "c": list("uvwx") * 10})
    tree = xmsa.linkage(frame, metric="gower", weights=WEIGHTS)
    repeated = xmsa.linkage(frame.iloc[ROWS], metric="gower")
    np.testing.assert_allclose(tree.heights, repeated.heights[1 - LEAVES :])
    assert tree.cophenetic_correlation(frame) == pytest.approx(
        repeated.cophenetic_correlation(frame.iloc[ROWS])
    )


def test_the_values_of_rows_of_no_weight_are_not_read():
    tree = xmsa.linkage([[0, 0], [1, 0], [np.nan, 1], [0, 1]], metric="cosine", weights=[0, 1, 0, 2])
    assert (tree.heights.tolist(), tree.cut(2).tolist()) == ([1], [-1, 0, -1, 1])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_variances_out_of_range_are_refused(scale):
    with pytest.raises(xmsa.InputError, match="Rescale"):
        xmsa.linkage(X * scale, metric="mahalanobis", weights=WEIGHTS)


def by_definition(x, weights, method):
    """The heights of Ward's or average linkage, from the members of each pair of clusters."""
    d, clusters, heights = distance.cdist(x, x), [[i] for i in range(len(x))], []
    while len(clusters) > 1:
        shares = np.array([np.isin(np.arange(len(x)), rows) * weights for rows in clusters])
        sizes = shares.sum(axis=1)
        shares /= sizes[:, None]
        ward = distance.cdist(shares @ x, shares @ x) * np.sqrt(2 / (1 / sizes + 1 / sizes[:, None]))
        between = (ward if method == "ward" else shares @ d @ shares.T) + np.diag(sizes * np.inf)
        a, b = sorted(divmod(between.argmin(), len(clusters)))
        heights.append(between[a, b])
        clusters[a] += clusters.pop(b)
    return heights


@pytest.mark.parametrize("method", ["ward", "average"])
@pytest.mark.parametrize(("low", "high"), [(-8, 8), (90, 93)])
@pytest.mark.parametrize("policy", ["never", "always"])
def test_any_weights_on_any_route(method, low, high, policy):
    x, weights = blobs(6, 60, 2), 10 ** np.random.default_rng(1).uniform(low, high, 60)
    expected = by_definition(x, weights, method)
    with xmsa.kernel_policy(policy):
        for sizes in [*ROUTES.values(), ROUTES["staged"] | {"tree_columns": 2}]:
            planner = functools.partial(make_plan, **sizes)
            for stop, count in [(None, 59), (expected[30] * 1.0000001, 31)]:
                tree = build_tree(planner, x, method, "euclidean", {}, None, stop, weights=weights)
                np.testing.assert_allclose(tree.heights, expected[:count], rtol=1e-9)


@pytest.mark.filterwarnings("ignore::xmsa.StatisticalWarning")
def test_what_follows_the_tree_counts_the_weights(backend):
    x, new = backend.array(X), blobs(7, 50)
    tree, repeated = xmsa.linkage(x, "ward", weights=WEIGHTS), xmsa.linkage(X[ROWS], "ward")
    labels = tree.cut(6, min_size=7)
    assert renumbered(to_host(labels)[ROWS]) == repeated.cut(6, min_size=7).tolist()
    assert renumbered(to_host(tree.stable_clusters(8))[ROWS]) == repeated.stable_clusters(8).tolist()
    assert tree.cophenetic_correlation(x) == pytest.approx(repeated.cophenetic_correlation(X[ROWS]))
    for least in (None, 8):
        ours, theirs = (
            xmsa.choose_k(x, tree, min_size=least),
            xmsa.choose_k(X[ROWS], repeated, min_size=least),
        )
        for name in ("silhouette", "calinski_harabasz", "davies_bouldin"):
            backend.assert_close(getattr(ours, name), getattr(theirs, name))
    theirs = xmsa.profile(X[ROWS], to_host(labels)[ROWS], tree=repeated)
    for ours in (xmsa.profile(x, labels, tree=tree), xmsa.profile(x, labels, method="ward", weights=WEIGHTS)):
        for name in ("sizes", "means", "spreads"):
            backend.assert_close(getattr(ours, name), getattr(theirs, name), atol=1e-12)
        assert to_host(ours.medoids).tolist() == ROWS[theirs.medoids].tolist()
        assert to_host(ours.predict(backend.array(new))).tolist() == theirs.predict(new).tolist()


def test_dropped_and_repeated_rows_beside_weights(tmp_path):
    x = np.array([[0], [np.nan], [0], [3], [50], [60]])
    weights = np.array([0.1, 5, 0.2, 0.6, 0, np.nan])
    xmsa.save(xmsa.linkage(x, "ward", weights=weights, missing="drop"), tmp_path / "tree.npz")
    tree = xmsa.load(tmp_path / "tree.npz")
    np.testing.assert_allclose(tree.heights, [0, 3 * np.sqrt(2 * 0.3 * 0.6 / 0.9)])
    assert (tree.dropped.tolist(), tree.cut(2, min_size=0.3).tolist()) == ([1, 5], [0, -1, 0, 1, -1, -1])
    assert "Total weight: 0.9" in tree.summary()


@pytest.mark.parametrize(
    ("weights", "problem", "row"),
    [
        ([1, 1, -2], "negative in row 2", 2),
        ([1, np.nan, 1], "row 1", 1),
        ([np.inf, 1, 1], "row 0", 0),
        ([1, 1e-30, 1], "Set such weights to 0", 1),
        ([0, 0, 0], "all 0", None),
        ([1, 0], "each of 3 rows", None),
        ([1, 1], "each of 3 rows", None),
        ([[1, 1, 1]], "one number for each row", None),
    ],
)
def test_bad_weights(weights, problem, row):
    with pytest.raises(xmsa.InputError, match=problem) as error:
        xmsa.linkage(X[:3], weights=weights)
    assert (error.value.argument, error.value.row) == ("weights", row)


@pytest.mark.parametrize("seed", range(12))
def test_heavy_and_equal_rows_are_as_stable_as_their_copies(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(2 + 3 * seed, 2))
    x[1] = x[0]
    weights = np.r_[3, 3, rng.choice([1, 1, 2, 3], 3 * seed)]
    rows = np.repeat(np.arange(len(x)), weights)
    labels = xmsa.linkage(x, "ward", weights=weights).stable_clusters(3)
    assert labels[rows].tolist() == xmsa.linkage(x[rows], "ward").stable_clusters(3).tolist()


def test_a_series_in_another_order_than_the_rows_is_refused():
    x = pd.DataFrame(X)
    turned = pd.Series(WEIGHTS + 1)[::-1]
    for call in (
        lambda: xmsa.linkage(x, weights=turned),
        lambda: xmsa.profile(x, WEIGHTS, weights=turned),
        lambda: xmsa.profile(x, turned),
        lambda: xmsa.silhouette(x, turned),
    ):
        with pytest.raises(xmsa.InputError, match="order"):
            call()
