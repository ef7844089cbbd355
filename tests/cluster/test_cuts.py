"""Cuts with a least size, and stable clusters, against plain loops and scikit-learn."""

import numpy as np
import pytest

import xmsa
from xmsa._arrays.core import to_host


def blobs(seed, n=90, p=3):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(6, p)) * 5
    x = centres[rng.integers(6, size=n)] + rng.standard_t(3, size=(n, p)) * 0.6
    return x.astype(np.float32).astype(float)


def renumbered(labels):
    seen = {-1: -1}
    return [seen.setdefault(label, len(seen) - 1) for label in np.asarray(labels).tolist()]


def without_small(labels, least):
    return renumbered(np.where(np.bincount(labels)[labels] >= least, labels, -1))


@pytest.mark.parametrize("method", ["single", "average", "centroid"])
@pytest.mark.parametrize("least", [1, 3, 8])
def test_a_cut_is_the_highest_with_k_large_clusters(method, least):
    tree = xmsa.linkage(blobs(0), method)
    highest = {}
    for count in range(90, 0, -1):
        labels = without_small(tree.cut(count), least)
        highest[max(labels) + 1] = labels
    most = max(highest)
    for k in range(1, most + 1):
        assert tree.cut(k, min_size=least).tolist() == highest[k]
    with pytest.raises(xmsa.InputError, match=f"no cut has more than {most} cluster"):
        tree.cut(most + 1, min_size=least)


def test_heights_groups_and_several_cuts_line_up_with_the_input(backend):
    x = blobs(1, 40)
    x[7, 1] = np.nan
    tree = xmsa.linkage(backend.array(x), missing="drop")
    whole = np.delete(to_host(tree.cut(height=2.0)), 7)
    labels = to_host(tree.cut(height=2.0, min_size=3))
    assert labels.tolist() == np.insert(without_small(whole, 3), 7, -1).tolist()
    groups = [np.flatnonzero(labels == c).tolist() for c in range(labels.max() + 1)]
    assert tree.groups(height=2.0, min_size=3) == groups
    assert tree.groups(height=0, min_size=3) == []
    several = tree.cut(range(2, 5), min_size=3)
    assert type(several) is type(tree.merges)
    assert to_host(several).T.tolist() == [to_host(tree.cut(k, min_size=3)).tolist() for k in (2, 3, 4)]
    assert (
        to_host(tree.cut(height=backend.array(np.array([2.0])), min_size=3))[:, 0].tolist() == labels.tolist()
    )


def test_bad_cuts_are_refused():
    x = blobs(2)
    tree, stopped = xmsa.linkage(x), xmsa.linkage(x, max_height=2)
    for least in (0, 2.5, "3", True):
        with pytest.raises((xmsa.InputError, xmsa.InputTypeError), match="min_size must be a whole number"):
            tree.cut(2, min_size=least)
    with pytest.raises(xmsa.InputError, match="empty"):
        tree.cut([])
    with pytest.raises(xmsa.InputError, match="stops at max_height"):
        stopped.cut(1, min_size=2)
    with pytest.raises(xmsa.InputError, match="stops at max_height"):
        stopped.stable_clusters(3)
    with pytest.raises(xmsa.InputError, match="lower than one within"):
        xmsa.linkage([[0, 0], [2, 0], [1, 1.9]], "centroid").stable_clusters(2)


@pytest.mark.parametrize("least", [2, 3, 5, 15, 200])
@pytest.mark.parametrize("copies", [False, True])
def test_stable_clusters_of_single_linkage_are_hdbscans(least, copies):
    cluster = pytest.importorskip("sklearn.cluster")
    for seed in range(6):
        x = blobs(seed, 300)
        x = np.r_[x, x[:40], x[:10]] if copies else x
        expected = cluster.HDBSCAN(least, min_samples=1, copy=True).fit(x).labels_
        assert xmsa.linkage(x, "single").stable_clusters(least).tolist() == renumbered(expected)


def test_stable_clusters_of_tiny_trees(backend):
    for rows, expected in [([0], [-1]), ([0, 1], [-1, -1]), ([0, 0, 9, np.nan, 9], [0, 0, 1, -1, 1])]:
        tree = xmsa.linkage(backend.array(np.array(rows, float)[:, None]), "ward", missing="drop")
        assert to_host(tree.stable_clusters(2)).tolist() == expected


@pytest.mark.filterwarnings("ignore::xmsa.StatisticalWarning")
def test_choose_k_scores_the_rows_in_clusters(backend):
    metrics = pytest.importorskip("sklearn.metrics")
    x = blobs(3, 60)
    tree = xmsa.linkage(backend.array(x), "single")
    choice = xmsa.choose_k(backend.array(x), tree, range(2, 30), min_size=4)
    with pytest.raises(xmsa.InputError, match=f"more than {choice.ks[-1]} cluster"):
        xmsa.choose_k(backend.array(x), tree, [29], min_size=4)
    for i, k in enumerate(choice.ks):
        labels = to_host(tree.cut(k, min_size=4))
        kept = labels >= 0
        assert float(choice.coverage[i]) == pytest.approx(kept.mean())
        for name in ("silhouette", "calinski_harabasz", "davies_bouldin"):
            expected = getattr(metrics, f"{name}_score")(x[kept], labels[kept])
            assert float(getattr(choice, name)[i]) == pytest.approx(expected, rel=1e-5)
