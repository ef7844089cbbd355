"""A tree keeps its metric's parameters, and whatever measures its rows again uses them."""

import dataclasses

import numpy as np
import pytest

import xmsa
from tests.distance import exact

# Motor Trend's road tests of 1974 (Henderson and Velleman, 1981), which R has as mtcars. Two cars to a line.
MTCARS = """
21 6 160 110 3.9 2.62 16.46 0 1 4 4                 21 6 160 110 3.9 2.875 17.02 0 1 4 4
22.8 4 108 93 3.85 2.32 18.61 1 1 4 1               21.4 6 258 110 3.08 3.215 19.44 1 0 3 1
18.7 8 360 175 3.15 3.44 17.02 0 0 3 2              18.1 6 225 105 2.76 3.46 20.22 1 0 3 1
14.3 8 360 245 3.21 3.57 15.84 0 0 3 4              24.4 4 146.7 62 3.69 3.19 20 1 0 4 2
22.8 4 140.8 95 3.92 3.15 22.9 1 0 4 2              19.2 6 167.6 123 3.92 3.44 18.3 1 0 4 4
17.8 6 167.6 123 3.92 3.44 18.9 1 0 4 4             16.4 8 275.8 180 3.07 4.07 17.4 0 0 3 3
17.3 8 275.8 180 3.07 3.73 17.6 0 0 3 3             15.2 8 275.8 180 3.07 3.78 18 0 0 3 3
10.4 8 472 205 2.93 5.25 17.98 0 0 3 4              10.4 8 460 215 3 5.424 17.82 0 0 3 4
14.7 8 440 230 3.23 5.345 17.42 0 0 3 4             32.4 4 78.7 66 4.08 2.2 19.47 1 1 4 1
30.4 4 75.7 52 4.93 1.615 18.52 1 1 4 2             33.9 4 71.1 65 4.22 1.835 19.9 1 1 4 1
21.5 4 120.1 97 3.7 2.465 20.01 1 0 3 1             15.5 8 318 150 2.76 3.52 16.87 0 0 3 2
15.2 8 304 150 3.15 3.435 17.3 0 0 3 2              13.3 8 350 245 3.73 3.84 15.41 0 0 3 4
19.2 8 400 175 3.08 3.845 17.05 0 0 3 2             27.3 4 79 66 4.08 1.935 18.9 1 1 4 1
26 4 120.3 91 4.43 2.14 16.7 0 1 5 2                30.4 4 95.1 113 3.77 1.513 16.9 1 1 5 2
15.8 8 351 264 4.22 3.17 14.5 0 1 5 4               19.7 6 145 175 3.62 2.77 15.5 0 1 5 6
15 8 301 335 3.54 3.57 14.6 0 1 5 8                 21.4 4 121 109 4.11 2.78 18.6 1 1 4 2
"""
RNG = np.random.default_rng(0)
#: Three clear groups in the first column, and loud noise in the second.
X = np.c_[np.arange(60) % 3 * 10 + RNG.normal(size=60), 1e3 * RNG.normal(size=60)].astype("f4").astype(float)
GAPS = np.abs(X[:, None] - X)
METRICS = {
    "euclidean": ({"w": [1, 1e-6]}, np.sqrt(GAPS**2 @ [1, 1e-6])),
    "seuclidean": ({"V": [1, 1e6]}, np.sqrt(GAPS**2 @ [1, 1e-6])),
    "mahalanobis": ({"VI": [[1, 0], [0, 1e-6]]}, np.sqrt(GAPS**2 @ [1, 1e-6])),
    "minkowski": ({"p": 3, "w": [1, 1e-9]}, np.cbrt(GAPS**3 @ [1, 1e-9])),
    "cityblock": ({"w": [1, 1e-3]}, GAPS @ [1, 1e-3]),
}


def assert_measured_by(d, x, tree, rtol, ks=range(2, 11)):
    choice, labels = xmsa.choose_k(x, tree, ks).to("numpy"), np.arange(60) % 3
    assert choice.best == 3
    indices = exact.centroid_indices(GAPS**2 @ [1, 1e-6], labels)
    found = choice.silhouette[1], choice.calinski_harabasz[1], choice.davies_bouldin[1]
    np.testing.assert_allclose(
        found, np.array([exact.silhouettes(d, labels).mean(), *indices], float), rtol=rtol
    )
    correlation = np.corrcoef(d[np.triu_indices(60, 1)], tree.to("numpy").cophenetic())[0, 1]
    assert tree.cophenetic_correlation(x) == pytest.approx(correlation, rel=rtol)


@pytest.mark.parametrize("metric", METRICS)
def test_measures_use_the_trees_own_distance(backend, metric):
    (params, d), x = METRICS[metric], backend.array(X)
    arrays = {name: backend.array(value) for name, value in params.items() if name != "p"}
    tree = xmsa.linkage(x, "average", metric, **params | arrays)
    for name, array in arrays.items():
        array[...] = 1  # The tree has a copy.
        backend.assert_close(getattr(tree, name), params[name])
    # One metric takes the tree from the host, whose parameters must follow the rows.
    tree = tree.to("numpy") if metric == "cityblock" else tree
    assert_measured_by(d, x, tree, backend.pick(1e-10, 1e-6), ks=[2, 3, 4])


@pytest.mark.parametrize("metric", METRICS)
def test_a_saved_tree_keeps_its_distance(tmp_path, metric):
    params, d = METRICS[metric]
    xmsa.save(xmsa.linkage(X, "average", metric, **params), tmp_path / "tree.npz")
    assert_measured_by(d, X, xmsa.load(tmp_path / "tree.npz"), 1e-10)


def test_parameters_can_still_be_passed():
    params, d = METRICS["minkowski"]
    tree = xmsa.linkage(X, "average", "minkowski", **params)
    assert "(minkowski, p = 3, given w)" in tree.summary()
    expected = exact.silhouettes(d, tree.cut(3)).mean()
    for other in (dataclasses.replace(tree, p=None, w=None), dataclasses.replace(tree, p=1, w=np.ones(2))):
        assert xmsa.choose_k(X, other, [3], **params).silhouette == pytest.approx([expected], rel=1e-12)


def test_weights_follow_the_names_of_their_columns():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=["group", "noise"])
    params, d = METRICS["euclidean"]
    tree = xmsa.linkage(frame, **params)
    assert_measured_by(d, frame[["noise", "group"]], tree, 1e-10)
    with pytest.raises(ValueError, match="x and the tree do not have the same columns"):
        xmsa.choose_k(frame.rename(columns={"noise": "other"}), tree)


def test_indices_are_taken_in_standard_units(backend):
    x = backend.array(np.array(MTCARS.split(), float).reshape(32, 11))
    choice = xmsa.choose_k(x, xmsa.linkage(x, "ward", "seuclidean"), [2])
    # From R: hclust(dist(scale(mtcars)), "ward.D2"), and the definitions.
    backend.assert_close(choice.calinski_harabasz, [25.3909155761])
    backend.assert_close(choice.davies_bouldin, [1.02207350576])
    backend.assert_close(choice.silhouette, [0.385935487834])


@pytest.mark.parametrize(("ks", "end"), [(range(2, 6), "largest"), (range(7, 10), "smallest")])
def test_a_choice_at_an_edge_says_so(ks, end):
    x = (np.arange(42) % 6 * 100 + np.arange(42) / 50)[:, None]
    with pytest.warns(xmsa.StatisticalWarning, match=f"the {end} tried.*wider range as ks"):
        choice = xmsa.choose_k(x, xmsa.linkage(x), ks)
    assert choice.at_edge
    assert f"the {end} tried" in choice.summary()


@pytest.mark.parametrize(
    ("x", "ks", "best"),
    [([0, 1, 10, 11], range(2, 11), 2), ([0, 0.1, 10, 20, 30], [3, 4], 4), ([0, 1, 10, 11, 20, 21], [4], 4)],
)
def test_natural_limits_are_no_edges(x, ks, best):
    x = np.array(x)[:, None]
    choice = xmsa.choose_k(x, xmsa.linkage(x), ks)
    assert (choice.best, choice.at_edge) == (best, False)
