"""Compiling the kernels ahead of their first use."""

from typing import get_args

import numpy as np

from ._cluster.lance_williams import Method
from ._cluster.linkage import linkage
from ._cluster.quality.silhouettes import silhouette
from ._distance.condensed import squareform
from ._distance.neighbors import neighbors
from ._distance.tables import pdist
from ._regression.ols import ols
from ._runtime import thresholds
from ._runtime.kernels import kernel_policy
from ._scaling.methods import zscore


def warm_up() -> None:
    """Compile the CPU's kernels into the cache on disk, and load them into this process.

    Run it when building an image or a CI job, or before timing anything. With an empty cache it takes about
    a minute, and after that about two seconds. Later processes load the kernels as soon as that pays,
    if they have the same kind of CPU and can write to the cache folder. ``xmsa warm-up`` does the same.

    Examples
    --------
    >>> import xmsa
    >>> xmsa.warm_up()  # doctest: +SKIP
    """
    rows = 2 * thresholds.FEW_CLUSTERS  # Enough for some rounds before the distances are stored.
    table = np.random.default_rng(0).normal(size=(rows, 96))
    plane = np.ascontiguousarray(table[:, :2])
    clumps = table[:, :12] + 8 * table[np.arange(rows) % 20, :12]
    tight = 1e-9 * clumps + table[np.arange(rows) % 5, :12]  # Too fine for float32.
    widening = np.arange(rows)[:, None] ** 2.0  # Rounds stall here, and chains take over.
    with kernel_policy("always"):
        for method in get_args(Method):
            for x in (plane, clumps, tight, table[:300]):
                linkage(x, method)
        linkage(table, "ward")
        neighbors(table[:64], table, k=1)
        linkage(widening, "ward")
        linkage(widening, "complete")
        linkage(plane, "average", "cityblock")
        linkage(plane[:50]).reordered(plane[:50])
        silhouette(plane, np.arange(rows) % 100)
        for x in map(table.astype, ("float64", "float32")):
            squareform(pdist(x[:100]))
            pdist(x[:100], "cityblock")
            pdist(np.where(np.eye(8, dtype=bool), np.nan, x[:8, :8]), missing="pairwise")
            pdist(x[:8].reshape(2, 4, -1))
            pdist(x[:8].reshape(2, 4, -1), "cityblock")
            zscore(x)
            ols(x[:, :8], x[:, :8].sum(axis=1))  # An exact fit is refined.
