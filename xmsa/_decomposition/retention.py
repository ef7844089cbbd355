"""How many components to keep."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from .._backend import Array, detach, from_host, matmul, namespace, parallel_map, require_count
from .._moments import ColumnMoments
from .._moments.floats import EPS

RULES = ("kaiser", "parallel")


def check_request(n_components: Any) -> None:
    """Refuse what is neither a count, a share nor a rule, before the data are read."""
    if n_components is None or (isinstance(n_components, str) and n_components in RULES):
        return
    choices = "a count, a share above 0 and up to 1.0, 'kaiser', 'parallel' or None"
    if isinstance(n_components, bool) or not isinstance(n_components, Real | str):
        raise TypeError(f"n_components must be {choices}, not {n_components!r}.")
    if isinstance(n_components, Integral):
        require_count(n_components, "n_components")
    elif isinstance(n_components, str) or not 0 < float(n_components) <= 1:
        raise ValueError(f"n_components must be {choices}, not {n_components!r}.")


def sample_size(summary: ColumnMoments, purpose: str) -> float:
    """The number of observations. A row with a weight counts that many times."""
    if summary.n is None:
        raise ValueError(
            f"{purpose} needs the number of observations. Pass it: Moments.from_matrix(m, n=...)."
        )
    total = float(detach(summary.divisor())) + 1
    return summary.n if total == summary.n else total


def parallel_thresholds(std: Array, summary: ColumnMoments, seed: int) -> Array:
    """The 95th percentile of each eigenvalue for as many rows of independent normal columns with this `std`.

    The triangular factor of such a table has independent entries (Bartlett's decomposition), so a draw costs
    the same however many rows there are.
    """
    xp, n = namespace(std), max(2, round(sample_size(summary, "Parallel analysis")))
    live = -xp.sort(-std[std > 0])
    p = live.shape[0]
    rank = min(n - 1, p)
    draws = 200 if rank * p <= 2**10 else 100 if rank * p <= 2**16 else 20  # Large tables vary little.
    size = max(1, min(25, 2**18 // max(1, rank * p)))
    diagonal = np.arange(rank)

    def simulate(job: tuple[int, np.random.SeedSequence]) -> Array:
        count, generator = job[0], np.random.default_rng(job[1])
        factor = np.triu(generator.standard_normal((count, rank, p)))
        factor[:, diagonal, diagonal] = np.sqrt(generator.chisquare(n - 1 - diagonal, (count, rank)))
        z = from_host(factor, std)
        z *= live / xp.sqrt(xp.vecdot(z, z, axis=-2))[:, None, :]
        return xp.linalg.eigvalsh(matmul(z, xp.matrix_transpose(z)))

    counts = [min(size, draws - start) for start in range(0, draws, size)]
    seeds = np.random.SeedSequence(require_count(seed, "seed", 0)).spawn(len(counts))
    values = xp.concat(parallel_map(simulate, list(zip(counts, seeds, strict=True)), std))
    percentile = xp.flip(xp.sort(values, axis=0)[draws * 19 // 20 - 1, :])
    return xp.concat([percentile, xp.zeros_like(std[rank:]) if rank < std.shape[0] else std[:0]])


def retain(request: Any, values: Array, std: Array, summary: ColumnMoments, seed: int) -> tuple[int, Array]:
    """The count that `request` asks for, and the thresholds of its rule, if it is one.

    `values` are the positive eigenvalues, and `std` the standard deviations of the analysed columns.
    """
    xp, rank = namespace(values), values.shape[0]
    if isinstance(request, Integral):
        return require_count(request, "n_components", 1, std.shape[0]), None
    if rank == 0:
        raise ValueError("Every column of x is constant, so there is no component. Pass columns that vary.")
    if request is None or request == 1:
        return rank, None
    slack = 16 * EPS[summary.precision]
    if request not in RULES:
        reached = xp.cumulative_sum(values) >= (float(request) - slack) * float(xp.sum(values))
        return rank + 1 - int(xp.count_nonzero(reached)), None
    if request == "kaiser":
        thresholds = xp.ones_like(std) * (xp.sum(values) / int(xp.count_nonzero(std)))
    else:
        thresholds = parallel_thresholds(std, summary, seed)
    failures = xp.nonzero(values <= thresholds[:rank] * (1 + slack))[0]
    return max(1, int(failures[0])) if failures.shape[0] else rank, thresholds
