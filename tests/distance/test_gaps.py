"""Missing values in distances and trees: against R, and against the same call on what is left."""

import functools
import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import xmsa
from tests.cluster.plans import ROUTES
from tests.optional import optional
from xmsa._cluster.linkage import build_tree
from xmsa._cluster.plan import make_plan

pd = optional("pandas")

R = json.loads(Path(__file__).with_name("answers.json").read_text())
X = np.array(R["x"], float)
DROPPED = np.flatnonzero(np.isnan(X).any(axis=1))
KEPT = np.delete(np.arange(len(X)), DROPPED)
METHODS = {"single": "single", "complete": "complete", "average": "average", "weighted": "mcquitty"}
nan = np.nan


def lined_up(square):
    out = np.full((len(X), len(X)), nan)
    out[np.ix_(KEPT, KEPT)] = square
    return out


def upper(square):
    return square[np.triu_indices(len(square), 1)]


@pytest.mark.parametrize("metric", R["dist"])
def test_pairwise_agrees_with_r(backend, metric):
    x = backend.array(np.where(X <= 0.5, 0, X) if metric == "jaccard" else X)
    options = {"missing": "pairwise"} | ({"p": 2.5} if metric == "minkowski" else {})
    backend.assert_close(xmsa.pdist(x, metric, **options), R["dist"][metric])
    across = xmsa.cdist(x[:4, :], x[4:, :], metric, **options)
    backend.assert_close(across, xmsa.squareform(R["dist"][metric])[:4, 4:])


@pytest.mark.parametrize("policy", ["never", "always"])
@pytest.mark.parametrize(
    "metric",
    ["sqeuclidean", "cityblock", "braycurtis", "hamming", "dice", "russellrao", "yule", "rogerstanimoto"],
)
def test_weighted_pairs_use_the_columns_that_both_have(policy, metric):
    distance = pytest.importorskip("scipy.spatial.distance")
    w = np.array([0.5, 2, 0, 1, 3, 1])
    x = np.c_[np.sign(np.round(X)), np.ones(len(X))]
    expected = []
    for u, v in itertools.combinations(x, 2):
        both = ~np.isnan(u + v)
        scale = w.sum() / w[both].sum() if metric in ("sqeuclidean", "cityblock") else 1
        expected.append(scale * getattr(distance, metric)(u[both], v[both], w=w[both]))
    with xmsa.kernel_policy(policy):
        np.testing.assert_allclose(xmsa.pdist(x, metric, w=w, missing="pairwise"), expected, atol=1e-14)


@pytest.mark.parametrize("method", METHODS)
def test_pairwise_linkage_agrees_with_r(backend64, method):
    tree = xmsa.linkage(backend64.array(X), method, missing="pairwise")
    backend64.assert_close(tree.heights, R["heights"][METHODS[method]])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("method", METHODS)
def test_no_route_relies_on_the_triangle_inequality(route, method):
    hierarchy = pytest.importorskip("scipy.cluster.hierarchy")
    rng = np.random.default_rng(0)
    x = rng.normal(size=(70, 3)) * [0.01, 1, 1] + 9 * rng.integers(3, size=(70, 3)) * [0, 1, 1]
    x[:, 1:][rng.random((70, 2)) < 0.3] = nan
    x = np.r_[x, x[:5]]
    expected = hierarchy.linkage(xmsa.pdist(x, missing="pairwise"), method)
    planner = functools.partial(make_plan, **ROUTES[route])
    tree = build_tree(planner, x, method, "euclidean", {}, None, None, "pairwise")
    np.testing.assert_allclose(tree.heights, expected[:, 2], rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis", "cosine", "gower"])
def test_dropped_rows_are_blank_in_tables(backend, metric):
    x = backend.array(X[:, 1:])
    kept = np.flatnonzero(~np.isnan(X[:, 1:]).any(axis=1))
    expected = np.full((len(X), len(X)), nan)
    expected[np.ix_(kept, kept)] = xmsa.squareform(xmsa.pdist(X[kept, 1:], metric))
    close = {"rtol": backend.pick(1e-10, 1e-4)}
    backend.assert_close(xmsa.pdist(x, metric, missing="drop"), upper(expected), **close)
    backend.assert_close(xmsa.cdist(x, x, metric, missing="drop"), expected, **close)
    backend.assert_close(xmsa.cdist(x[:6, :], x[6:, :], metric, missing="drop"), expected[:6, 6:], **close)


def test_a_tree_lines_up_with_its_input(backend64):
    x, whole = backend64.array(X), xmsa.linkage(X[KEPT], "ward")
    tree = xmsa.linkage(x, "ward", missing="drop")
    assert (tree.n, tree.n_dropped) == (len(KEPT), len(DROPPED))
    assert backend64.host(tree.dropped).tolist() == DROPPED.tolist()
    assert backend64.host(tree.leaves).tolist() == KEPT.tolist()
    labels = backend64.host(tree.cut(3))
    assert labels[KEPT].tolist() == whole.cut(3).tolist()
    assert set(labels[DROPPED]) == {-1}
    assert tree.groups(3) == [KEPT[group].tolist() for group in whole.groups(3)]
    assert backend64.host(tree.leaf_order).tolist() == KEPT[whole.leaf_order].tolist()
    backend64.assert_close(tree.cophenetic(), upper(lined_up(xmsa.squareform(whole.cophenetic()))))
    assert tree.cophenetic_correlation(x) == pytest.approx(whole.cophenetic_correlation(X[KEPT]))
    ours, theirs = xmsa.choose_k(x, tree, [3]), xmsa.choose_k(X[KEPT], whole, [3])
    backend64.assert_close(ours.silhouette, theirs.silhouette)
    backend64.assert_close(ours.davies_bouldin, theirs.davies_bouldin)
    for result in (tree, ours):
        assert f"Incomplete rows dropped: {len(DROPPED)}" in result.summary()
    scores = np.full(len(X), nan)
    scores[KEPT] = xmsa.silhouette(X[KEPT], whole.cut(3), per_row=True)
    backend64.assert_close(xmsa.silhouette(x, tree.cut(3), per_row=True, missing="drop"), scores)
    backend64.assert_close(xmsa.silhouette(x, tree.cut(3), missing="drop"), np.nanmean(scores))


@pytest.mark.parametrize("blank", [[0], [0, 1, 7], [5, 6]])
def test_a_table_with_blank_rows_can_be_passed_on(backend64, blank):
    x = np.random.default_rng(0).normal(size=(8, 2))
    x[blank, 0] = nan
    x = backend64.array(x)
    d, expected = xmsa.pdist(x, missing="drop"), xmsa.linkage(x, missing="drop").to("numpy")
    backend64.assert_close(xmsa.squareform(xmsa.squareform(d)), backend64.host(d))
    for table in (d, xmsa.squareform(d), xmsa.cdist(x, x, missing="drop")):
        tree = xmsa.linkage(table, metric="precomputed", missing="drop")
        backend64.assert_close(tree.heights, expected.heights)
        assert backend64.host(tree.cut(2)).tolist() == expected.cut(2).tolist()


def test_names_frames_plots_and_saving(tmp_path):
    x = pd.DataFrame(X, index=list("abcdefghijklmn"))
    xmsa.save(xmsa.linkage(x, missing="drop"), tmp_path / "tree")
    tree, whole = xmsa.load(tmp_path / "tree"), xmsa.linkage(x.dropna())
    assert tree.names == tuple(x.index)
    assert tree.groups(3) == whole.groups(3)
    pd.testing.assert_frame_equal(tree.to_frame(), whole.to_frame())
    np.testing.assert_array_equal(tree.to_frame()[["Left", "Right", "Height", "Size"]], tree.to_scipy())
    assert xmsa.choose_k(x, tree, [3]).to_frame().index.tolist() == [3]
    order = [whole.names[i] for i in whole.leaf_order]
    assert [label.get_text() for label in xmsa.plot.dendrogram(tree, 2).get_xticklabels()] == order
    ax = xmsa.plot.heatmap(x, tree, False, standardize=False)
    assert [label.get_text() for label in ax.get_yticklabels()] == order
    np.testing.assert_array_equal(ax.images[0].get_array(), x.loc[order])
    assert xmsa.plot.heatmap(x, xmsa.linkage(x, missing="pairwise")).images[0].get_array().mask.sum() == 9


def test_variables(backend64):
    x = backend64.array(X)
    backend64.assert_close(xmsa.cluster_variables(x, missing="pairwise").heights, R["variables"])
    tree, whole = xmsa.cluster_variables(x, missing="drop"), xmsa.cluster_variables(X[KEPT])
    backend64.assert_close(tree.heights, whole.heights)
    assert tree.n_dropped == len(DROPPED)
    assert backend64.host(tree.cut(2)).tolist() == whole.cut(2).tolist()
    assert tree.cophenetic_correlation(x) == pytest.approx(whole.cophenetic_correlation(X[KEPT]))


@pytest.mark.parametrize("missing", ["drop", "pairwise"])
def test_complete_rows_give_the_same_as_ever(missing):
    np.testing.assert_array_equal(xmsa.pdist(X[KEPT], missing=missing), xmsa.pdist(X[KEPT]))
    tree = xmsa.linkage(X[KEPT], missing=missing)
    assert (tree.dropped, tree.n_dropped) == (None, 0)


@pytest.mark.parametrize("missing", ["drop", "pairwise"])
@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "gower"])
def test_gradients_pass_the_gaps(missing, metric):
    torch = pytest.importorskip("torch")
    x, gaps = torch.tensor(np.nan_to_num(X), requires_grad=True), torch.tensor(np.isnan(X))

    def table(x):
        return xmsa.pdist(x.masked_fill(gaps, nan), metric, missing=missing).nan_to_num()

    assert torch.autograd.gradcheck(table, x, fast_mode=True)


APART = [[1, 2, 3], [1, 2, nan], [1, nan, nan], [4, 5, 6], [nan, 2, 3]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: xmsa.pdist(a(APART)), "row 1, column 2.*missing='drop'"),
        (lambda a: xmsa.pdist(a(APART), missing="pairwise"), "Row 2 of x and row 4 of x have no column"),
        (lambda a: xmsa.linkage(a(APART), metric="gower"), "Row 2 of x and row 4 of x have no column"),
        (lambda a: xmsa.cdist(a(APART[:3]), a(APART[3:]), missing="pairwise"), "Row 2 of x and row 1 of y"),
        (lambda a: xmsa.pdist(a(APART), w=[0, 1, 1], missing="pairwise"), "Row 2 of x has only missing"),
        (lambda a: xmsa.pdist(a([[1, nan], [2, nan]]), missing="drop"), "Column 1 of x has only missing"),
        (lambda a: xmsa.pdist(a([[1, nan], [nan, 2]]), missing="drop"), "Every row of x has a missing"),
        (lambda a: xmsa.pdist(a([[1, nan], [np.inf, 2]]), missing="pairwise"), "infinity in row 1, column 0"),
        (
            lambda a: xmsa.cdist(a(APART), a([*APART, [0, 0, 0]]), "cosine", missing="drop"),
            "row 5 of y is all",
        ),
        (lambda a: xmsa.pdist(a(X), "cosine", missing="pairwise"), "no meaning for metric='cosine'"),
        (lambda a: xmsa.pdist(a(-X), "braycurtis", missing="pairwise"), "gaps and negative values"),
        (lambda a: xmsa.linkage(a(X), "ward", missing="pairwise"), "ward method needs Euclidean"),
        (lambda a: xmsa.cluster_variables(a(X), similarity="cosine", missing="pairwise"), "no meaning"),
        (lambda a: xmsa.linkage(a([1, nan, 2]), metric="precomputed", missing="drop"), "but not for all"),
        (lambda a: xmsa.squareform(a([1, nan, 2])), "has NaN"),
        (lambda a: xmsa.choose_k(a(X[::-1]), xmsa.linkage(a(X), missing="drop")), "gaps in other rows"),
        (lambda a: xmsa.pdist(a(X), missing="omit"), "Unknown missing"),
    ],
)
def test_errors_name_the_fault(backend64, call, message):
    with pytest.raises(xmsa.InputError, match=message):
        call(backend64.array)


def test_rows_on_one_side_of_a_table_need_no_column_in_common():
    d = xmsa.cdist([[1, nan], [nan, 2]], [[0, 0]], "cityblock", missing="pairwise")
    assert d.tolist() == [[2], [4]]
