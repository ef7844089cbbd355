"""The fused kernels agree with their portable definitions: on a card, or else in Triton's interpreter."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial import distance

import xmsa
from tests.cluster.plans import planned
from xmsa._distance.groups import reduce_groups
from xmsa._distance.measures import Measure, Summand
from xmsa._distance.pairwise import Targets, paired
from xmsa._distance.search.screen import Query, Screen
from xmsa._runtime.kernels import kernel_policy

pytestmark = pytest.mark.fused


def sample(n, p, seed=0):
    return np.random.default_rng(seed).normal(size=(n, p)).astype(np.float32).astype(float)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "term", [term for term in Summand if term <= Summand.CAPPED], ids=lambda term: term.name
)
def test_tiles(backend, term, weighted):
    y = np.round(sample(530, 3), 0 if term in (Summand.UNEQUAL, Summand.JACCARD) else 2)
    y = np.abs(np.sign(y)) if term == Summand.JACCARD else y
    y[1] = y[520] = 0
    options = {"power": 2.5, "root": term == Summand.SQUARE, "divisor": 3.0 if weighted else 1.0}
    w = np.array([0.5, 2, 1]) if weighted else None
    targets = Targets(Measure(term, backend.array(w) if weighted else None, **options), backend.array(y))
    assert targets.kernels
    y = y.astype(backend.precision).astype(float)
    expected = Measure(term, w, **options)(y[:9].T[:, :, None], y[5:525].T[:, None, :])
    backend.assert_close(targets.tile(backend.array(y[:9]), slice(5, 525)), expected)


def test_tables_cross_panels_and_blocks(backend):
    x = sample(600, 2)
    backend.assert_close(xmsa.pdist(backend.array(x), "cityblock"), distance.pdist(x, "cityblock"))
    by_columns = backend.array(x.T).T
    backend.assert_close(xmsa.cdist(by_columns[:40, :], by_columns), distance.cdist(x[:40], x))


def test_close_rows_far_from_the_origin(backend):
    x = 30000 + np.arange(30)[:, None] * [0.75, 1, 0, 0, 0, 0]
    backend.assert_close(xmsa.pdist(backend.array(x)), distance.pdist(x), rtol=0)


@pytest.mark.parametrize("p", [1, 7, 70])
def test_listed_pairs(backend64, p):
    x, offsets = 1e9 + sample(50, p), 1e-9 * sample(50, p, seed=1)
    i, j = np.random.default_rng(0).integers(50, size=(2, 600))
    given = backend64.array(x), *(backend64.array(index, "int64") for index in (i, j))
    for moved in (None, offsets):
        found = paired(
            Measure(Summand.SQUARE), *given, offsets=moved if moved is None else backend64.array(moved)
        )
        backend64.assert_close(found, paired(Measure(Summand.SQUARE), x, i, j, offsets=moved), rtol=1e-14)
    assert paired(Measure(Summand.SQUARE), given[0], given[1][:0], given[2][:0]).shape == (0,)


@pytest.mark.parametrize("reduction", ["add", "maximum"])
def test_reduction_by_group(backend, reduction):
    rng = np.random.default_rng(0)
    tile, expected = rng.random((70, 600)), rng.random((9, 30))
    groups = (
        (np.sort(rng.integers(9, size=70)), rng.random(70)),
        (rng.integers(30, size=600), rng.random(600)),
    )
    out = backend.array(expected)
    placed = [(backend.array(group, "int64"), backend.array(weight)) for group, weight in groups]
    reduce_groups(out, backend.array(tile.T).T, *placed, reduction)
    with kernel_policy("never"):
        reduce_groups(expected, tile, *groups, reduction)
    backend.assert_close(out, expected)


POINTS = {
    "noise": lambda n, p: sample(n, p),
    "tight clusters": lambda n, p: 1e-3 * sample(n, p) + sample(4, p, seed=1)[np.arange(n) % 4],
    "far apart": lambda n, p: sample(n, p) + 1e9 * (np.arange(n) % 2)[:, None],
    "outlier": lambda n, p: np.r_[1e-7 * sample(n - 1, p), np.ones((1, p))],
    "heavy tails": lambda n, p: sample(n, p) * np.exp(3 * sample(n, 1, seed=1)),
    "lattice": lambda n, p: np.round(sample(n, p)),
}


def screened(backend, x, weighed):
    """The true distances from some rows, with their shortlists and floors."""
    rng, n = np.random.default_rng(0), len(x)
    among, group = np.flatnonzero(rng.random(n) < 0.9), rng.integers(n // 3, size=n)
    rows, half, spread = among[:: len(among) // 20], np.full(n, 0.5), np.zeros(n)
    if weighed:
        half, spread = (
            0.5 / rng.integers(1, 50, size=n),
            rng.random(n) * np.median(np.diff(x[::4], axis=0) ** 2),
        )
    true = np.full((len(rows), n), math.inf)
    true[:, among] = distance.cdist(x[rows], x[among], "sqeuclidean") + spread[rows, None] + spread[among]
    true = np.where(group[rows, None] == group, math.inf, true / (half[rows, None] + half))
    screen = Screen(backend.array(x), 2**19)
    assert screen.gpu
    rows_, among_, group_ = (backend.array(index, "int64") for index in (rows, among, group))
    reach = backend.array(np.full(len(rows), math.inf))
    query = Query(rows_, among_, 8, group_, backend.array(spread), backend.array(half), reach)
    return true, *map(backend.host, screen.shortlist(query))


@pytest.mark.parametrize(("n", "p", "weighed"), [(700, 3, True), (700, 33, False), (1300, 12, True)])
@pytest.mark.parametrize("name", POINTS)
def test_the_floor_lies_under_all_that_is_left_out(backend64, name, n, p, weighed):
    true, found, floor = screened(backend64, POINTS[name](n, p), weighed)
    assert np.isfinite(np.take_along_axis(true, found, axis=1)).all()
    assert all(len(set(row)) == len(row) for row in found.tolist())
    nearest = true.min(axis=1)
    np.put_along_axis(true, found, math.inf, axis=1)
    assert (floor <= true.min(axis=1)).all()
    if name in ("noise", "tight clusters"):  # A floor of zero would be true as well, but useless.
        assert (nearest < floor).mean() > 0.9


def test_a_list_longer_than_the_targets(backend64):
    x, index = backend64.array(sample(4, 12)), backend64.array(range(4), "int64")
    zeros = backend64.array(np.zeros(4))
    found, floor = Screen(x, 2**19).shortlist(
        Query(index, index, 5, index // 2, zeros, zeros + 0.5, zeros + 9)
    )
    assert np.sort(backend64.host(found)).tolist() == 2 * [[-1, -1, -1, 2, 3]] + 2 * [[-1, -1, -1, 0, 1]]
    assert np.isinf(backend64.host(floor)).all()


@pytest.mark.parametrize(
    ("method", "metric", "p"),
    [
        ("single", "euclidean", 2),
        ("single", "euclidean", 12),
        ("ward", "euclidean", 12),
        ("average", "cosine", 12),
        ("average", "euclidean", 3),
        ("complete", "cityblock", 3),
    ],
)
def test_whole_trees(backend64, method, metric, p):
    linkage = planned(matrix_clusters=15, list_length=4)
    x = sample(60, p) + 5 * sample(3, p, seed=1)[np.arange(60) % 3]
    found = linkage(backend64.array(x), method, metric).to_scipy()
    np.testing.assert_allclose(found, hierarchy.linkage(x, method, metric), rtol=1e-10)


@pytest.mark.parametrize("number", [0, 1])
def test_kernels_join_the_queue_of_their_arrays(stand_in, number):
    """The stand-in refuses a launch on another device or stream."""
    cupy, x = sys.modules["cupy"], sample(9, 3)
    with cupy.cuda.Device(number):
        for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)):
            with stream, stand_in.counting() as counts:
                found = xmsa.pdist(cupy.asarray(x), "cityblock")
            assert counts.routines["_fill"] == 1
            np.testing.assert_allclose(found.get(), distance.pdist(x, "cityblock"), rtol=1e-14)


def test_every_kernel_compiles_for_an_h100(tmp_path):
    pytest.importorskip("triton")
    script = Path(__file__).with_name("compile_kernels.py")
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, script], env=settings, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    kernels = [json.loads(line) for line in done.stdout.splitlines()]
    assert {k["kernel"].split("-")[0] for k in kernels} == {
        "_fill",
        "_squares",
        "_reduce",
        "_search",
        "_choose",
    }
    assert all(k["cubin"] and k["shared"] < 99_000 for k in kernels)  # The least that any supported GPU has.
    assert sum(k["tensor cores"] for k in kernels) == 2
