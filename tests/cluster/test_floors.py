"""A floor lies under the distance to every cluster that is not listed. A false one seldom shows in a tree."""

import math

import numpy as np
import pytest
from scipy.spatial import distance

import xmsa
from xmsa._cluster.drivers.rounds import merge_in_rounds
from xmsa._cluster.lance_williams import RULES
from xmsa._cluster.plan import make_plan
from xmsa._cluster.sources.centroids import Centroids
from xmsa._cluster.sources.streamed import Streamed
from xmsa._distance.search.neighbours import Neighbours
from xmsa._distance.spaces import open_space


def assert_floors_hold(kind, x, metric, params, length):
    """After each round of average linkage."""
    n = len(x)
    d = distance.squareform(distance.pdist(x, metric, **params))
    space, _ = open_space(x, metric, params)
    checked = []

    def check(source, _):
        members = (source.owner == source.live[:, None]) / source.size[source.live, None]
        for slot, row in zip(source.live, members @ d @ members.T, strict=True):
            listed = source.owner[source.candidates[[slot, source.absorbed[slot]]]]
            unlisted = ~np.isin(source.live, listed) & (source.live != slot)
            assert np.all(source.floor[slot] * math.prod(space.factors) <= row[unlisted] * (1 + 1e-12))
            checked.append(source.floor[slot] > 0)
        return len(source.live) < n // 4

    with xmsa.kernel_policy("never"):
        plan = make_plan(
            space, RULES["average"], math.inf, 0, list_length=length, cell_size=2, block_points=1
        )
        list(merge_in_rounds(kind(space, plan, np.arange(n), np.ones(n)), check))
    assert sum(checked) > n / 4


@pytest.mark.parametrize(("kind", "metric"), [(Centroids, "sqeuclidean"), (Streamed, "cityblock")])
@pytest.mark.parametrize("length", [2, 4])
def test_floors_hold_round_after_round(kind, metric, length):
    assert_floors_hold(kind, np.random.default_rng(0).normal(size=(400, 2)), metric, {}, length)


@pytest.mark.parametrize(("metric", "params"), [("braycurtis", {}), ("minkowski", {"p": 0.2})])
def test_nothing_is_pruned_by_an_inequality_that_does_not_hold(metric, params):
    assert_floors_hold(Streamed, np.random.default_rng(0).normal(size=(400, 4)), metric, params, 2)


@pytest.mark.parametrize("seed", range(3))
def test_wards_floor_holds_after_any_merge(seed):
    """The centroid of two clusters far apart lies near others, which were far from both."""
    x = np.random.default_rng(seed).normal(size=(n := 80, 2))
    space = open_space(x, "euclidean", {})[0].squared()
    with xmsa.kernel_policy("never"):
        plan = make_plan(space, RULES["ward"], math.inf, 0, list_length=3)
        source = Centroids(space, plan, np.arange(n), np.ones(n))
        source.nearest(source.live)
        a, b = np.arange(10), np.arange(10, 20)
        source.merge(a, b, source.between(a, b))
    unit = math.prod(space.factors) ** 2
    for i, j in zip(a, b, strict=True):
        unlisted = np.setdiff1d(np.arange(20, n), source.candidates[[i, j]])
        ward = 4 / 3 * np.sum((x[unlisted] - (x[i] + x[j]) / 2) ** 2, axis=1)
        assert source.floor[i] * unit <= ward.min()


def test_the_screen_allows_for_rounding_far_from_its_centre(backend64):
    """In a grid, what is left out ties with the last that is listed."""
    grid = 0.1 * np.column_stack(np.divmod(np.arange(100), 10))
    x = np.r_[grid, grid + 300, grid - 300]
    space, _ = open_space(backend64.array(x), "euclidean", {})
    rows = backend64.array(range(300), "int64")
    reach = backend64.array(np.full(300, np.inf))
    found, floor = map(backend64.host, Neighbours(space).shortlist(rows, 2, rows, reach))
    d = distance.squareform(distance.pdist(x))
    np.put_along_axis(d, np.c_[found, np.arange(300)], np.inf, axis=1)
    ratio = floor * math.prod(space.factors) / d.min(axis=1)
    assert 0.9 < np.median(ratio) <= ratio.max() <= 1


def test_candidates_that_a_joint_list_drops_lower_its_floor():
    """Each of the first two rows lists the four on its own side, and all eight are near their union."""
    side = 1 + np.arange(4) / 100
    x = np.r_[-0.1, 0.1, -side, side][:, None]
    space, _ = open_space(x, "sqeuclidean", {})
    a, b = np.array([0]), np.array([1])
    with xmsa.kernel_policy("never"):
        plan = make_plan(space, RULES["average"], math.inf, 0, list_length=6)
        source = Centroids(space, plan, np.arange(10), np.ones(10))
        source.nearest(source.live)
        source.merge(a, b, source.between(a, b))
        source.live = np.delete(source.live, b)
        source.nearest(a)
    assert source.floor[0] * math.prod(space.factors) == pytest.approx(1.03**2 + 0.1**2)
