"""Calls for groups of ranks to make. Each takes a rank's `Seat`, and what it returns or raises is kept."""

import contextlib
import functools
import importlib
import os
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import torch

import xmsa
from tests.cluster.plans import ROUTES
from xmsa._arrays import core
from xmsa._cluster.plan import make_plan
from xmsa._distance.search import products

REDUCIBLE = "single", "complete", "average", "weighted", "ward"
#: For each size of group, the shares of the rows at which the ranks' parts end.
CUTS = {2: [0.3], 3: [0.8, 0.8]}


class Seat(NamedTuple):
    group: Any
    rank: int
    size: int

    def part(self, x):
        edges = [0, *(int(cut * len(x)) for cut in CUTS[self.size]), len(x)]
        return x[edges[self.rank] : edges[self.rank + 1]]

    def pick(self, values):
        return values[self.rank % len(values)]

    @property
    def last(self):
        return self.rank == self.size - 1


def blobs(n, p):
    rng = np.random.default_rng(n + p)
    return 3 * rng.normal(size=(6, p))[rng.integers(6, size=n)] + rng.normal(size=(n, p))


def noise(n, p):
    return np.random.default_rng(n + p).normal(size=(n, p))


def ratings(n, p):
    """Distances tie, and some rows repeat."""
    return np.random.default_rng(n + p).integers(4, size=(n, p)).astype(float)


def planning(**sizes):
    module = importlib.import_module("xmsa._cluster.linkage")
    return mock.patch.object(module, "make_plan", functools.partial(make_plan, **sizes))


def as_gpu():
    return mock.patch.object(core, "CPU_DEVICES", frozenset())


def small_tiles():
    return mock.patch("xmsa._runtime.thresholds.CPU_TILE", 2**13)


class Job(NamedTuple):
    """A tree. The ranks take their kernel `policies` in turn, and `algorithm` is part of what must run."""

    x: Any
    method: str
    algorithm: str
    metric: str = "euclidean"
    sizes: dict = ROUTES["staged"]
    policies: tuple = ("always", "never")
    on_gpu: bool = False

    def __call__(self, seat):
        x = torch.from_numpy(seat.part(self.x)) if self.on_gpu else seat.part(self.x)
        with contextlib.ExitStack() as stack:
            stack.enter_context(as_gpu() if self.on_gpu else small_tiles())
            stack.enter_context(planning(**self.sizes))
            stack.enter_context(xmsa.kernel_policy(seat.pick(self.policies)))
            return xmsa.distributed.linkage(x, self.method, self.metric, seat.group)


def _rounds(method):
    return {"single": "boruvka on points", "ward": "rounds on centroids"}.get(method, "rounds on members")


ON_TREE = {"sizes": {"few_clusters": 12}, "policies": ("always",)}
GRID = np.column_stack(np.divmod(np.arange(144.0), 12))
TREES = {
    **{f"{m}": Job(blobs(150, 10), m, _rounds(m)) for m in REDUCIBLE},
    **{f"{m}, tied": Job(ratings(100, 4), m, _rounds(m), policies=("never", "always")) for m in REDUCIBLE},
    **{
        f"{m}, k-d tree": Job(ratings(150, 5), m, "k-d tree", **ON_TREE)
        for m in ("single", "complete", "ward")
    },
    **{
        f"{m}, as on a GPU": Job(ratings(70, 4), m, _rounds(m), on_gpu=True)
        for m in ("single", "average", "ward")
    },
    "single, products": Job(noise(300, 70), "single", "boruvka on points", "cosine"),
    "average, products": Job(noise(300, 70), "average", "rounds on centroids", "cosine"),
    "single, tiles": Job(ratings(100, 4), "single", "boruvka on points", "cityblock"),
    "weighted, tiles": Job(blobs(80, 4), "weighted", "rounds on members", "cityblock"),
    "complete, stored bounds": Job(
        noise(120, 160), "complete", "rounds on members", sizes={"few_clusters": 12}
    ),
    "average, windows": Job(blobs(60, 3), "average", "windows on members", sizes=ROUTES["stalled"]),
    "ward, chains on k-d tree": Job(
        GRID, "ward", "chains on k-d tree", sizes={"few_clusters": 12, "slow_rounds": 2}, policies=("always",)
    ),
    "ward, one rank has no k-d tree": Job(
        blobs(80, 2), "ward", "rounds on centroids", sizes={"few_clusters": 12}
    ),
    "median": Job(blobs(50, 3), "median", "queue"),
    "two rows": Job(blobs(2, 3), "single", "boruvka"),
}


class Search(NamedTuple):
    x: Any
    y: Any = None
    options: dict = {"k": 3}  # noqa: RUF012
    policies: tuple = ("always", "never")

    def __call__(self, seat):
        y = None if self.y is None else seat.part(self.y)
        with small_tiles(), xmsa.kernel_policy(seat.pick(self.policies)):
            return xmsa.distributed.neighbors(seat.part(self.x), y, group=seat.group, **self.options)


SEARCHES = {
    "products": Search(noise(300, 70), options={"k": 5, "metric": "cosine"}),
    "two screens, tied": Search(ratings(400, 8)),
    "radius, tied": Search(ratings(400, 8), options={"radius": 2.0}),
    "k-d tree": Search(ratings(400, 3), policies=("always",)),
    "tiles": Search(ratings(90, 4), options={"radius": 1.0, "metric": "cityblock"}),
    "queries": Search(noise(100, 12), noise(400, 12)),
    "queries in a k-d tree": Search(noise(300, 3), noise(400, 3), {"radius": 0.3}, ("always",)),
    "inner products": Search(noise(200, 12), options={"k": 2, "metric": "inner_product"}),
    "one query": Search(noise(1, 4), noise(30, 4), {"radius": 2.0}),
}

X, WEIGHTS = blobs(40, 3), np.arange(40) % 4
FRAME = pd.DataFrame(X, [f"row {i}" for i in range(40)], [*"abc"])
SCALER = xmsa.scaler(FRAME)
MIXED = pd.DataFrame({"size": X[:, 0], "kind": [*"ab" * 15, *"c" * 10]})
GAPS = np.where(np.arange(40)[:, None] == 35, np.nan, X)
LARGE = noise(2600, 12)


def _linkage(seat, x=X, method="average", metric="euclidean", **options):
    return xmsa.distributed.linkage(x, method, metric, seat.group, **options)


def _unequal_memory(seat):
    return _linkage(seat, seat.part(LARGE), "ward", memory_limit=4e6 if seat.last else None)


def products_measured(call):
    """How many entries the tiles of the screen have in `call`."""
    visit, entries = products._Search.visit, []

    def counted(search, place):
        entries.append(len(place[0]) * (place[1].stop - place[1].start))
        visit(search, place)

    with mock.patch.object(products._Search, "visit", counted), small_tiles(), xmsa.kernel_policy("never"):
        call()
    return sum(entries)


def _failing_midway(seat, failure):
    """The last rank meets `failure` after its first merges."""
    module = importlib.import_module("xmsa._cluster.drivers.rounds")
    with mock.patch.object(module, "advance", side_effect=failure if seat.last else None):
        return TREES["ward"](seat)


OTHERS = {
    "unequal memory": _unequal_memory,
    "libraries": lambda s: _linkage(s, s.pick([torch.tensor, np.array])(s.part(X).astype("float32"))),
    "None": lambda s: _linkage(s, X.tolist() if s.last else None),
    "weights": lambda s: _linkage(s, s.part(X), "ward", "seuclidean", weights=s.part(WEIGHTS), max_height=2),
    "frames": lambda s: _linkage(s, s.part(FRAME)),
    "scaled frames": lambda s: _linkage(s, SCALER.transform(part) if len(part := s.part(FRAME)) else None),
    "gower": lambda s: _linkage(s, s.part(MIXED).reset_index(drop=True), metric="gower"),
    "dropped": lambda s: _linkage(s, s.part(GAPS), missing="drop"),
    "precomputed": lambda s: _linkage(s, s.part(xmsa.cdist(X, X)), metric="precomputed"),
    "products measured": lambda s: products_measured(
        lambda: xmsa.distributed.neighbors(s.part(LARGE), k=3, group=s.group)
    ),
}
#: The call, and the error that every rank must get.
REFUSALS = {
    "NaN": (lambda s: _linkage(s, s.part(GAPS)), xmsa.InputError, "NaN .* row 35, column 0"),
    "text": (lambda s: _linkage(s, [["a"]] if s.last else X), TypeError, "must hold real numbers"),
    "vector": (lambda s: _linkage(s, X[:, 0] if s.last else X), xmsa.InputError, "must be 2-D"),
    "no rows": (lambda s: _linkage(s, X[:0]), xmsa.InputError, "no rows on any rank"),
    "method": (lambda s: _linkage(s, X, s.pick(["ward", "single"])), xmsa.InputError, "differ in method"),
    "unknown method": (lambda s: _linkage(s, X, "best"), xmsa.InputError, "Unknown method"),
    "parameter": (lambda s: _linkage(s, w=np.arange(3) + s.rank), xmsa.InputError, "differ in w"),
    "width": (lambda s: _linkage(s, X[:, s.last :]), xmsa.InputError, "number of columns of x: 3 on rank 0"),
    "names": (lambda s: _linkage(s, FRAME[[*s.pick(["abc", "cba"])]]), xmsa.InputError, "the columns of x"),
    "dtype": (lambda s: _linkage(s, X.astype(s.pick(["f4", "f8"]))), xmsa.InputError, "dtype of x"),
    "some weights": (lambda s: _linkage(s, weights=s.pick([WEIGHTS, None])), xmsa.InputError, "have weights"),
    "few weights": (lambda s: _linkage(s, weights=WEIGHTS[s.last :]), xmsa.InputError, "each of 40 rows"),
    "memory": (
        lambda s: _linkage(s, LARGE, memory_limit=0 if s.last else None),
        MemoryError,
        "needs at least",
    ),
    "midway": (lambda s: _failing_midway(s, RuntimeError("The card is full")), RuntimeError, "card is full"),
    "k": (
        lambda s: xmsa.distributed.neighbors(X, k=1 + s.rank, group=s.group),
        xmsa.InputError,
        "differ in k",
    ),
    "gradient": (
        lambda s: xmsa.distributed.neighbors(torch.tensor(X, requires_grad=s.last), k=1, group=s.group),
        TypeError,
        "No gradient can flow to x",
    ),
}
#: The refusals come first, since the group must still work after them.
CALLS = {
    **{("refusal", name): call for name, (call, *_) in REFUSALS.items()},
    **{("tree", name): call for name, call in TREES.items()},
    **{("search", name): call for name, call in SEARCHES.items()},
    **{("other", name): call for name, call in OTHERS.items()},
}


def lose_the_last_rank(seat):
    return _failing_midway(seat, lambda _: os._exit(0))
