"""Clustering of real data, against R, Octave and the printed tables."""

import numpy as np
import pytest

import xmsa


def from_one(groups, original=None):
    return sorted(
        sorted(1 + (i if original is None else int(original[i])) for i in group) for group in groups
    )


@pytest.mark.parametrize(
    "method", ["single", "complete", "average", "weighted", "ward", "centroid", "median"]
)
def test_usarrests(backend, reference, method):
    x = xmsa.zscore(backend.array(reference.table("usarrests/usarrests.csv", usecols=range(1, 5))))
    fits = reference.expected("usarrests")["hclust"].values()
    expected = next(fit for fit in fits if fit["scipy_method"] == method)
    tree = xmsa.linkage(x, method)
    backend.assert_close(tree.heights, np.array(expected["linkage_scipy"])[:, 2])
    np.testing.assert_array_equal(backend.host(tree.merges), np.array(expected["linkage_scipy"])[:, :2])
    for k, labels in expected["cutree"].items():
        assert (backend.host(tree.cut(int(k))) + 1).tolist() == labels
    correlation = pytest.approx(expected["cophenetic_correlation"], abs=backend.pick(1e-10, 1e-6))
    assert tree.cophenetic_correlation(x) == correlation


def test_gj_with_its_rows_shuffled(backend, reference):
    order, expected = np.random.default_rng(0).permutation(30), reference.expected("gj")
    x = reference.table("gj/gj.txt")[order]
    variables = xmsa.cluster_variables(backend.array(x))
    assert from_one(variables.groups(6)) == expected["published"]["r_type_groups_k6"]
    signed = xmsa.cluster_variables(backend.array(x), absolute=False)
    backend.assert_close(
        signed.heights,
        np.array(expected["octave"]["r_type"]["linkage_scipy"])[:, 2],
        atol=backend.pick(0, 1e-6),
    )

    regions = xmsa.linkage(xmsa.zscore(backend.array(x[:, [0, 1, 6, 7, 8, 9]])))
    backend.assert_close(regions.heights, np.array(expected["octave"]["q_type"]["linkage_scipy"])[:, 2])
    for k, groups in expected["published"]["q_type_groups"].items():
        assert from_one(regions.groups(int(k)), order) == groups


def test_ch_from_its_lower_triangle(backend, reference):
    lines = (reference.root / "ch/ch_ragged.txt").read_text().splitlines()
    ragged = [[float(value) for value in line.split()] for line in lines if line.strip()]
    padded = backend.array([row + [0] * (14 - len(row)) for row in ragged])
    for matrix in (ragged, padded):
        tree = xmsa.cluster_variables(xmsa.Moments.from_matrix(matrix), "complete")
        assert from_one(tree.groups(2)) == reference.expected("ch")["published"]["groups_k2"]
