"""One tree on two ranks of one thread, against one process of one thread. The ranks use gloo on loopback.

The serial share is the part of the work that every rank repeats, exchanges included. With CPU times of t1
alone and t2 on each of two ranks, it is 2 t2 / t1 - 1.
"""

import argparse
import multiprocessing
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch.distributed as dist

import xmsa

from . import data
from .harness import seconds

RANKS = 2
#: The rows, and the method and the metric.
CASES = {
    "Cosine average, 50,000 x 384": (lambda: data.embeddings(50_000).astype("float32"), "average", "cosine"),
    "Ward, 200,000 x 32": (lambda: data.clustered(200_000, 32), "ward", "euclidean"),
}
COLUMNS = "Case", "One process", "Two ranks", "Speed-up", "Serial share", "Rows", "Results", "Collectives"


class Times(NamedTuple):
    wall: float
    cpu: float


class Traffic:
    """Counts the collectives, and the bytes that each leaves on a rank: the rank's own among them."""

    def __init__(self):
        self.sizes = []
        all_gather, broadcast = dist.all_gather, dist.broadcast

        def counted_all_gather(parts, own, **options):
            self.sizes.append(len(parts) * own.nbytes)
            all_gather(parts, own, **options)

        def counted_broadcast(part, **options):
            self.sizes.append(part.nbytes)
            broadcast(part, **options)

        dist.all_gather, dist.broadcast = counted_all_gather, counted_broadcast


def timed(function, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments)
    return result, Times(time.perf_counter() - wall, time.process_time() - cpu)


def measure(name, rank, traffic, repeats):
    """The cells of a row, on the first rank."""
    make, *options = CASES[name]
    x = make()
    with xmsa.kernel_policy("always"):
        xmsa.linkage(x[:6000], *options)  # Loads the kernels.
    alone, together = [], []
    for _ in range(repeats):
        if rank == 0:
            expected, times = timed(xmsa.linkage, x, *options)
            alone.append(times)
        dist.barrier()
        traffic.sizes.clear()
        tree, times = timed(xmsa.distributed.linkage, np.array_split(x, RANKS)[rank], *options)
        dist.all_gather_object(of_ranks := [None] * RANKS, times)
        together.append(Times(max(t.wall for t in of_ranks), np.mean([t.cpu for t in of_ranks])))
    if rank:
        return None
    np.testing.assert_array_equal(tree.merges, expected.merges)
    one, two = (Times(*np.min(times, axis=0)) for times in (alone, together))
    return [
        name,
        seconds(one.wall),
        seconds(two.wall),
        f"{one.wall / two.wall:.2f}x",
        f"{RANKS * two.cpu / one.cpu - 1:.0%}",
        f"{x.nbytes / 1e6:.0f} MB",
        f"{(sum(traffic.sizes) - x.nbytes) / 1e6:.0f} MB",
        f"{len(traffic.sizes):,}",
    ]


def run(rank, store, options):
    dist.init_process_group("gloo", store=dist.FileStore(store, RANKS), rank=rank, world_size=RANKS)
    traffic = Traffic()
    for name in filter(re.compile(options.pattern).search, CASES):
        if cells := measure(name, rank, traffic, options.repeats):
            print(f"| {' | '.join(cells)} |", flush=True)
    dist.destroy_process_group()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cases whose name matches this regex")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each, of which the best counts")
    options = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))
    print(f"| {' | '.join(COLUMNS)} |\n|" + "---|" * len(COLUMNS), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        context, store = multiprocessing.get_context("spawn"), str(Path(folder, "store"))
        ranks = [context.Process(target=run, args=(rank, store, options)) for rank in range(RANKS)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    sys.exit(any(process.exitcode for process in ranks))


if __name__ == "__main__":
    main()
