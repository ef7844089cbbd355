"""The portable path suits a GPU: few operations, few waits, and no copy of the data to the host.

CPU tensors take that path here, with the tiles of an 80 GB card, and torch's dispatch mode does the counting.
"""

import contextlib
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import xmsa
from tests.cluster.plans import planned
from xmsa._arrays.indexing import pick, smallest_indices
from xmsa._cluster import memory as planning
from xmsa._cluster.drivers import boruvka as spanning
from xmsa._cluster.sources import base as source
from xmsa._runtime import memory
from xmsa._runtime import tiles as budget

aten = torch.ops.aten
WAITS = (aten._local_scalar_dense, aten.is_nonzero, aten.nonzero, aten.masked_select, aten.equal)


@dataclass
class Tally:
    operations: int = 0  # Those that launch a kernel.
    waits: int = 0  # Values that the host needs from the device, or sends to it.
    moved: int = 0  # The items that cross in either direction.
    rounds: int = 0


class Counting(TorchDispatchMode):
    def __init__(self, tally):
        super().__init__()
        self.tally = tally

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kind = function.overloadpacket
        masked = kind is aten.index and any(i is not None and i.dtype == torch.bool for i in args[1])
        sent = kind is aten.lift_fresh
        self.tally.operations += not function.is_view
        self.tally.waits += kind in WAITS or masked or sent
        self.tally.moved += args[0].numel() if sent else 0
        return function(*args, **kwargs or {})


@pytest.fixture
def counting(gpu_path, monkeypatch):
    for module in (budget, memory, planning):
        monkeypatch.setattr(module, "free_memory", lambda _: 80 * 10**9)

    @contextlib.contextmanager
    def count():
        tally = Tally()

        def watch(owner, name, note):
            def watched(first, *args, **kwargs):
                note(first)
                return original(first, *args, **kwargs)

            original = getattr(owner, name)
            patch.setattr(owner, name, watched)

        def read(tensor):
            tally.waits += 1
            tally.moved += tensor.numel()

        def end_round(_):
            tally.rounds += 1

        with monkeypatch.context() as patch, Counting(tally):
            watch(torch.Tensor, "numpy", read)
            watch(source.DistanceSource, "merge", end_round)
            watch(spanning._Forest, "join", end_round)
            yield tally

    return count


def clustered(n, p):
    rng = np.random.default_rng(0)
    x = 4 * rng.normal(size=(20, p))[rng.integers(20, size=n)] + rng.normal(size=(n, p))
    return torch.from_numpy(x).float()


@pytest.mark.parametrize(
    ("method", "metric", "stored", "operations", "waits"),
    [
        ("average", "euclidean", True, 1300, 120),
        ("single", "euclidean", False, 1700, 100),
        ("ward", "euclidean", False, 5500, 180),
        ("average", "cosine", False, 7400, 215),
        ("average", "euclidean", False, 9500, 500),
        ("complete", "cityblock", False, 6200, 300),
    ],
)
def test_a_tree_is_a_few_rounds_of_large_operations(counting, method, metric, stored, operations, waits):
    n, last = 1600, 133
    # A million rows have a matrix that fits only near the end.
    linkage = planned(host_clusters=last, matrix_clusters=10 * n if stored else last)
    x = clustered(n, 24)
    with counting() as tally:
        linkage(x, method, metric)
    assert tally.rounds < 2 * np.log2(n)
    assert tally.operations < operations
    assert tally.waits < waits
    # The last matrix and the tree cross to the host, and so do the neighbours in a stored matrix.
    assert tally.moved < last**2 + (28 if stored else 8) * n


@pytest.mark.parametrize(
    "job",
    [
        lambda x, y: xmsa.moments(x).cov,
        lambda x, y: xmsa.zscore(x),
        lambda x, y: xmsa.minmax(x),
        lambda x, y: xmsa.pca(x, 3).transform(x),
        lambda x, y: xmsa.ols(x, y).stderr,
        lambda x, y: xmsa.ols(x, y, solver="qr").predict(x),
        lambda x, y: xmsa.ridge(x, y).coef,
        lambda x, y: xmsa.cdist(x, x[:9] + 1),
    ],
    ids=["moments", "zscore", "minmax", "pca", "ols", "qr", "ridge", "cdist"],
)
def test_more_rows_take_no_more_operations(counting, job):
    tallies = []
    for n in (5_003, 60_003):
        x = torch.from_numpy(np.random.default_rng(0).normal(size=(n, 25))).float()
        with counting() as tally:
            job(x[:, 1:], x[:, 0] + x[:, 1])
        tallies.append(tally)
    few, many = tallies
    assert many.operations <= few.operations < 250
    assert many.waits <= few.waits < 25
    assert many.moved == few.moved < 60


@pytest.mark.parametrize("width", [70, 1000, 4099])
def test_selection_in_two_steps(backend, width):
    x = np.random.default_rng(0).integers(3 * width, size=(7, width)).astype(float)
    x[0, -3:], x[1, 2:] = -1, np.inf
    columns = smallest_indices(backend.array(x), 4)
    assert all(len(set(row)) == 4 for row in backend.host(columns).tolist())
    values = backend.host(pick(backend.array(x), columns))
    np.testing.assert_array_equal(np.sort(values), np.sort(x)[:, :4])
    np.testing.assert_array_equal(values[:, -1], values.max(axis=1))


def test_tiles_follow_the_free_memory(gpu_path, monkeypatch):
    like = torch.zeros(1)
    for free, size in ((80e9, 2**28), (2**32, 2**24), (1e6, 2**19)):
        monkeypatch.setattr(budget, "free_memory", lambda _, free=free: int(free))
        assert budget.tile_size(like) == size
    with budget.holding_tile_size(4096):
        assert budget.tile_size(like) == 4096


def test_maps_in_tiles(gpu_path, monkeypatch):
    x = clustered(700, 5).double()
    expected = xmsa.pca(x.numpy(), 2).transform(x.numpy())
    monkeypatch.setattr(xmsa._results.affine, "tile_items", lambda _: 1000)
    np.testing.assert_allclose(xmsa.pca(x, 2).transform(x), expected, atol=1e-10)


def test_a_gradient_survives_a_change_in_free_memory(gpu_path, monkeypatch):
    x = clustered(300, 8).double().requires_grad_()
    monkeypatch.setattr(xmsa._distance.tables, "tile_size", lambda _: 50_000)
    monkeypatch.setattr(budget, "free_memory", lambda _: 0)
    total = xmsa.pdist(x, "chebyshev").sum()
    monkeypatch.setattr(budget, "free_memory", lambda _: 10**10)
    np.testing.assert_allclose(*(torch.autograd.grad(s, x)[0] for s in (total, torch.pdist(x, np.inf).sum())))
