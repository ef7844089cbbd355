"""How many components to keep."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._arrays.autograd import detach
from .._arrays.floats import bounded
from .._arrays.linalg import matmul
from .._arrays.namespace import namespace
from .._arrays.transfer import from_host, to_host
from .._arrays.types import Array
from .._errors import warn
from .._moments.floats import EPS
from .._moments.variances import ColumnMoments
from .._options import require_count
from .._runtime.memory import require_memory
from .._runtime.threads import parallel_map, thread_count

RULES = ("kaiser", "parallel")
#: The cells that one job of parallel analysis draws, unless a single table has more.
_JOB_CELLS = 2**18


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
    n = max(2, round(sample_size(summary, "Parallel analysis")))
    spread = to_host(std).astype(np.float64)
    live = -np.sort(-spread[spread > 0])
    p = len(live)
    rank = min(n - 1, p)
    draws = 200 if rank * p <= 2**10 else 100 if rank * p <= 2**16 else 20  # Large tables vary little.
    size = max(1, min(25, _JOB_CELLS // max(1, rank * p)))
    # A GPU gains nothing on batches of small matrices, which CuPy would hand to its slow Jacobi solver.
    place = std if size == 1 and std.dtype == namespace(std).float64 else live
    what = f"Parallel analysis of {p} columns"
    require_memory(24 * rank * p * min(draws, thread_count()), live, what, "Pass a count or a share instead.")
    diagonal = np.arange(rank)

    def simulate(job: tuple[int, np.random.SeedSequence]) -> np.ndarray:
        count, generator = job[0], np.random.default_rng(job[1])
        factor = np.triu(generator.standard_normal((count, rank, p)))
        factor[:, diagonal, diagonal] = np.sqrt(generator.chisquare(n - 1 - diagonal, (count, rank)))
        factor *= live / np.sqrt(np.vecdot(factor.mT, factor.mT))[:, None, :]
        xp, z = namespace(place), from_host(factor[0] if count == 1 else factor, place)
        return to_host(xp.linalg.eigvalsh(matmul(z, xp.matrix_transpose(z))))

    counts = [min(size, draws - start) for start in range(0, draws, size)]
    seeds = np.random.SeedSequence(require_count(seed, "seed", 0)).spawn(len(counts))
    values = np.vstack(parallel_map(simulate, list(zip(counts, seeds, strict=True)), place))
    above = draws // 20 if draws > 20 else 0  # Noise would exceed the second of 20 draws one time in ten.
    percentile = np.sort(values, axis=0)[-1 - above, ::-1]
    return from_host(np.pad(percentile, (0, len(spread) - rank)), std, std.dtype)


def factor_thresholds(thresholds: Array, values: Array, reduced: Array) -> Array:
    """What the eigenvalues `values` must exceed to count as factors, given the `thresholds` for components.

    Factors after the first are judged by the `reduced` eigenvalues, which have one factor's communalities on
    the diagonal. In noise, those are about the first eigenvalue's excess over 1, shared among the columns.
    """
    xp, p = namespace(values), values.shape[0]
    for_reduced = bounded(thresholds - 1 + (thresholds[0] - 1) / p, 0.0, math.inf)
    return xp.concat([thresholds[:1], (for_reduced + values - reduced)[1:]])


def rule_thresholds(rule: str, values: Array, std: Array, summary: ColumnMoments, seed: int) -> Array:
    """What each eigenvalue must exceed under `rule`, if the analysed columns have this `std`."""
    if rule == "parallel":
        return parallel_thresholds(std, summary, seed)
    xp = namespace(values)
    return xp.ones_like(std) * (xp.sum(values) / int(xp.count_nonzero(std)))


def count_above(values: Array, thresholds: Array, precision: str) -> int:
    """How many of the eigenvalues exceed their thresholds, up to the first that does not."""
    values = to_host(values)
    passed = (values > 0) & (values > to_host(thresholds)[: len(values)] * (1 + 16 * EPS[precision]))
    return int(np.argmin(np.append(passed, False)))


def rule_caveat(values: Array, thresholds: Array, passed: int, n: float | None, noun: str) -> str | None:
    """What to say if none of the eigenvalues of `n` rows `passed` its threshold, or if all did."""
    if passed == 0:
        first, threshold = to_host(values)[0], to_host(thresholds)[0]
        return (
            f"No {noun} passes the rule: the first eigenvalue, {first:.3g}, does not exceed its threshold of "
            f"{threshold:.3g}. One is kept all the same, but it may be noise."
        )
    if passed + 1 == n:
        return (
            f"The rule keeps all {passed} {noun}(s) that {passed + 1} rows can have, so it may keep noise. "
            "With fewer rows than columns, use parallel analysis or a count."
        )
    return None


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
    if request not in RULES:
        share = float(request) - 16 * EPS[summary.precision]
        reached = xp.cumulative_sum(values) >= share * float(xp.sum(values))
        return rank + 1 - int(xp.count_nonzero(reached)), None
    thresholds = rule_thresholds(request, values, std, summary, seed)
    passed = count_above(values, thresholds, summary.precision)
    if caveat := rule_caveat(values, thresholds, passed, summary.n, "component"):
        warn(caveat)
    return max(1, passed), thresholds
