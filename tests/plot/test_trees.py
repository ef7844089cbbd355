"""Dendrograms, heat maps and the choice of k show the numbers that they were given."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from scipy.stats import zscore

import xmsa
from xmsa import plot

X = np.random.default_rng(0).normal(size=(300, 5)) * [1, 2, 3, 4, 5]


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(labels):
    return [label.get_text() for label in labels]


def tip_colours(ax):
    """The colour of the uppermost layer of line that reaches each tip."""
    found = {}
    for lines in ax.collections:
        for line, colour in zip(lines.get_segments(), lines.get_colors(), strict=True):
            found |= {round(x): to_hex(colour) for x, y in line if y == 0}
    return [found[i] for i in range(len(found))]


def same_partition(a, b):
    return len(set(a)) == len(set(b)) == len(set(zip(a, b, strict=True)))


@pytest.mark.parametrize("method", ["single", "ward", "centroid"])
@pytest.mark.parametrize(("n", "shown"), [(25, 25), (300, 12)])
def test_lines_and_labels_are_scipys(ax, method, n, shown):
    expected = hierarchy.dendrogram(hierarchy.linkage(X[:n], method), shown, "lastp", no_plot=True)
    plot.dendrogram(xmsa.linkage(X[:n], method), max_leaves=shown, ax=ax)
    links = np.stack([(np.array(expected["icoord"]) - 5) / 10, expected["dcoord"]], axis=-1)
    drawn = np.array(ax.collections[0].get_segments())
    np.testing.assert_allclose(drawn[np.argsort(drawn[:, 1, 1])], links[np.argsort(links[:, 1, 1])])
    assert texts(ax.get_xticklabels()) == expected["ivl"]


@pytest.mark.parametrize("method", ["average", "centroid"])
@pytest.mark.parametrize("k", [1, 2, 7, 15])
def test_each_cluster_has_its_own_colour(ax, method, k):
    tree = xmsa.linkage(X[:40], method)
    plot.dendrogram(tree, k, ax=ax)
    assert same_partition(tip_colours(ax), tree.cut(k)[tree.leaf_order])


def test_neighbours_differ_when_colours_repeat(ax):
    tree = xmsa.linkage(X[:50])
    colours, clusters = np.array(tip_colours(plot.dendrogram(tree, 35, ax=ax))), tree.cut(35)[tree.leaf_order]
    np.testing.assert_array_equal(colours[1:] != colours[:-1], clusters[1:] != clusters[:-1])


def test_the_cut_is_marked_only_where_a_height_gives_it():
    tree = xmsa.linkage([[0], [1], [4], [11]], "single")
    assert plot.dendrogram(tree, 2).lines[0].get_ydata()[0] == 5
    assert plot.dendrogram(tree, height=2).lines[0].get_ydata()[0] == 2
    assert not plot.dendrogram(xmsa.linkage(np.arange(6.0)[:, None], "single"), 3).lines
    inverted = xmsa.linkage([[0, 0], [10, 0], [5, 9], [40, 0], [40, 11]], "centroid")
    assert not plot.dendrogram(inverted, 4).lines


@pytest.mark.parametrize("x", [np.arange(1500.0)[:, None] ** 2, np.zeros((1500, 2))], ids=["chain", "equal"])
def test_deep_trees(x):
    tree = xmsa.linkage(x, "single")
    labels = texts(plot.dendrogram(tree, 3).get_xticklabels())
    sizes = [int(label.strip("()").replace(",", "")) if "(" in label else 1 for label in labels]
    assert (len(sizes), sum(sizes)) == (40, 1500)
    whole = plot.dendrogram(tree, max_leaves=1500)
    assert len(whole.collections[0].get_segments()) == 1499
    assert not whole.get_xticklabels()


def test_a_stopped_tree_is_a_forest(ax):
    tree = xmsa.linkage([[0], [1], [10], [12], [50]], "single", max_height=3)
    plot.dendrogram(tree, ax=ax)
    assert max(line[:, 1].max() for lines in ax.collections for line in lines.get_segments()) == 3
    assert same_partition(tip_colours(ax), np.array([0, 0, 1, 1, 2])[tree.leaf_order])


def test_a_forest_of_many_trees_shows_the_largest(ax):
    x = np.r_[10.0 * np.arange(200), 5001, 5002, 5003, 6001, 6002][:, None]
    plot.dendrogram(xmsa.linkage(x, "single", max_height=2), max_leaves=5, ax=ax)
    assert sorted(texts(ax.get_xticklabels())) == ["200", "201", "202", "203", "204"]
    assert texts(ax.texts) == ["Smaller clusters not shown: 200"]


def test_long_names_turn_the_tree_on_its_side():
    frame = pd.DataFrame(X, columns=[f"a rather long name, number {j}" for j in range(5)])
    tree = xmsa.cluster_variables(frame)
    ax = plot.dendrogram(tree)
    assert texts(ax.get_yticklabels()) == list(frame.columns[tree.leaf_order])
    assert ax.get_xlabel() == "1 − |r|"


def test_labels_are_taken_by_position(ax):
    plot.dendrogram(xmsa.linkage([[0], [9], [1]]), labels=pd.Series(["a", "b", "c"], [2, 1, 0]), ax=ax)
    assert texts(ax.get_xticklabels()) == ["b", "a", "c"]


@pytest.mark.parametrize("inches", [2, 6, 12])
def test_leaf_labels_do_not_collide(inches):
    ax = plot.dendrogram(xmsa.linkage(X[:80]), ax=Figure((inches, 3)).subplots())
    ax.figure.draw_without_rendering()
    boxes = np.array([label.get_window_extent().intervalx for label in ax.get_xticklabels()])
    assert np.all(boxes[1:, 0] >= boxes[:-1, 1] - 0.5)


def test_heatmap_follows_wards_trees(ax):
    frame = pd.DataFrame(X[:20], [f"r{i}" for i in range(20)], list("abcde"))
    z = zscore(X[:20], ddof=1)
    rows, columns = (hierarchy.leaves_list(hierarchy.linkage(a, "ward")) for a in (z, z.T))
    plot.heatmap(frame, ax=ax)
    np.testing.assert_allclose(ax.images[0].get_array(), z[rows][:, columns])
    assert texts(ax.get_yticklabels()) == list(frame.index[rows])
    assert texts(ax.get_xticklabels()) == list(frame.columns[columns])
    for lines, along, count in zip(ax.collections, (1, 0), (20, 5), strict=True):
        corners = np.concatenate(lines.get_segments())
        ground = corners[:, 1 - along] == corners[:, 1 - along].max()
        assert sorted(corners[ground, along]) == list(range(count))
    assert ax.figure.axes == [ax]


def test_heatmap_averages_rows_too_thin_to_see(ax):
    x = np.column_stack([np.arange(5000.0), np.ones(5000)])
    cells = plot.heatmap(x, False, False, standardize=False, ax=ax).images[0].get_array()
    assert len(cells) < 500
    np.testing.assert_allclose(cells[:, 0], (np.arange(len(cells)) + 0.5) * 5000 / len(cells), atol=1.5)
    assert ax.get_ylabel() == "5,000 rows"


def test_heatmap_of_moments_shows_correlations(ax):
    plot.heatmap(xmsa.moments(X), column_labels=list("abcde"), ax=ax)
    order = ["abcde".index(label) for label in texts(ax.get_xticklabels())]
    assert texts(ax.get_yticklabels()) == texts(ax.get_xticklabels())
    np.testing.assert_allclose(ax.images[0].get_array(), np.corrcoef(X[:, order].T))


def test_k_choice_marks_the_best_by_each_measure():
    choice = xmsa.choose_k(X, xmsa.linkage(X, "ward"))
    for measure, pick in {
        "silhouette": np.argmax,
        "calinski_harabasz": np.argmax,
        "davies_bouldin": np.argmin,
    }.items():
        curve, best = plot.k_choice(choice, measure).lines
        np.testing.assert_array_equal(curve.get_xydata().T, [choice.ks, getattr(choice, measure)])
        assert best.get_xdata()[0] == choice.ks[pick(getattr(choice, measure))]


def test_bad_input_is_named_and_opens_no_figure():
    from matplotlib import pyplot

    tree, frame = xmsa.linkage(X[:9]), pd.DataFrame(X, columns=list("abcde"))
    columns = xmsa.cluster_variables(frame)
    for call, error, message in [
        (lambda: plot.dendrogram(tree.to_scipy()), TypeError, "tree must be the result of linkage"),
        (lambda: plot.dendrogram(tree, 10), ValueError, "k must be"),
        (lambda: plot.dendrogram(tree, 2, height=1), TypeError, "not both"),
        (lambda: plot.dendrogram(tree, labels=["a"]), ValueError, "labels has 1 entries, but needs 9"),
        (lambda: plot.dendrogram(tree, labels="name"), TypeError, "one entry for each leaf"),
        (lambda: plot.dendrogram(tree, lang="fr"), ValueError, "Unknown lang"),
        (lambda: plot.dendrogram(tree, ax=Figure()), TypeError, "ax must be one"),
        (lambda: plot.heatmap(X, tree), ValueError, "rows has 9 leaves, but x has 300"),
        (lambda: plot.heatmap(X, "ward"), TypeError, "rows must be a Tree"),
        (lambda: plot.heatmap(frame[list("edcba")], None, columns), ValueError, "another order"),
        (lambda: plot.heatmap([[1, 2], [3, np.nan]]), ValueError, "row 1, column 1"),
        (lambda: plot.k_choice(xmsa.choose_k(frame, columns), "davies_bouldin"), ValueError, "needs rows"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not pyplot.get_fignums()
