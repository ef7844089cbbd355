"""The boolean metrics and the Jensen-Shannon distance, where they are hard."""

import itertools

import numpy as np
import pytest

import xmsa
from tests.cluster.plans import ROUTES, planned
from tests.distance import exact

BOOLEAN = ["dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]


def jensen_shannon(u, v):
    mpmath = pytest.importorskip("mpmath")
    with mpmath.workdps(80):
        p, q = ([mpmath.mpf(value) / mpmath.fsum(row) for value in row] for row in (u, v))
        terms = (c * mpmath.log(2 * c / (a + b)) for a, b in zip(p, q, strict=True) for c in (a, b) if c)
        return float(mpmath.sqrt(mpmath.fsum(terms) / 2))


def test_close_proportions_keep_their_digits(backend):
    rng = np.random.default_rng(0)
    steps = np.logspace(backend.pick(-14, -6), 0, 9)[:, None]
    x = rng.random(6) * (1 + steps * rng.random((9, 6))) * rng.uniform(1, 1e6, (9, 1))
    x = np.r_[x, [[0, 0, 1, 0, 1e-20, 2], [3, 0, 0, 1, 0, 0]]].astype(backend.precision)
    expected = [jensen_shannon(u, v) for u, v in itertools.combinations(x.tolist(), 2)]
    backend.assert_close(
        xmsa.pdist(backend.array(x), "jensenshannon"), expected, rtol=backend.pick(1e-13, 2e-6)
    )


def test_multiples_of_a_row_are_at_distance_zero(backend):
    x = backend.array(np.outer([1, 3, 7, 2.0**100], [1, 5, 0, 11]))
    backend.assert_close(xmsa.pdist(x, "jensenshannon"), np.zeros(6))


@pytest.mark.parametrize("row", [[0, 0], [2, -1]])
def test_a_row_that_is_no_distribution_is_named(row):
    with pytest.raises(xmsa.InputError, match="row 1 of y has a negative value or is all zeros"):
        xmsa.cdist([[1, 1]], [[1, 2], row], "jensenshannon")


def test_a_light_column_is_not_lost_beside_heavy_ones(backend64):
    x, w = backend64.array([[1, 1, 0, 1, 0], [1, 1, 0, 0, 1]]), [0.3, 0.7, 1, 1e-20, 1e-20]
    for metric, expected in zip(BOOLEAN, [1e-20, 2e-20, 0.5, 4e-20, 2e-40], strict=True):
        backend64.assert_close(xmsa.pdist(x, metric, w=w), [expected], rtol=1e-14)


@pytest.mark.parametrize("metric", BOOLEAN)
def test_any_value_but_zero_is_true_and_empty_rows_are_alike(backend64, metric):
    x = np.array([[0, 0, 0], [0, 0, 0], [2, 0, -0.5], [0, 3, 1]])
    d = xmsa.pdist(backend64.array(x), metric)
    backend64.assert_close(d, xmsa.pdist(x != 0, metric))
    assert backend64.host(d)[0] == (1 if metric == "russellrao" else 0)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("metric", [*BOOLEAN, "jensenshannon"])
def test_linkage_of_repeated_rows(route, metric):
    distance = pytest.importorskip("scipy.spatial.distance")
    x = np.random.default_rng(0).integers(3 if metric == "jensenshannon" else 2, size=(60, 6))
    x = x[x.any(axis=1)]
    x = np.r_[x, x[:4], x[:2]]
    d = distance.squareform(np.nan_to_num(distance.pdist(x, metric)))
    d[d < 1e-7] = 0  # SciPy leaves rounding between multiples of a row.
    for method in ("single", "complete", "average", "weighted"):
        tree = planned(**ROUTES[route])(x, method, metric)
        for heights in exact.replayed_heights(d, tree.merges, method):
            np.testing.assert_allclose(tree.heights, heights.astype(float), rtol=1e-10)


def test_a_silhouette_leaves_out_the_distance_to_itself(backend64):
    x, labels = np.random.default_rng(0).integers(2, size=(20, 6)), np.arange(20) % 3
    d = (1 - x @ x.T / 6) * (1 - np.eye(20))
    found = xmsa.silhouette(backend64.array(x), labels, "russellrao", per_row=True)
    backend64.assert_close(found, exact.silhouettes(d, labels), atol=1e-14)


@pytest.mark.parametrize("p", [0.02, 0.7, 2.5, 40.5])
def test_fractional_powers_over_the_whole_range(backend, p):
    smallest = np.log10(np.finfo(backend.precision).smallest_subnormal) + 1
    x = np.c_[np.ones(90), np.r_[np.logspace(smallest, 0, 45), np.linspace(0, 1, 45)]].astype(
        backend.precision
    )
    expected = np.sum(x.astype(np.longdouble) ** p, axis=1) ** (1 / np.longdouble(p))
    found = xmsa.cdist(backend.array([[0, 0]]), backend.array(x), "minkowski", p=p)
    backend.assert_close(found, expected[None].astype(float), rtol=backend.pick(5e-14, 2e-5))
