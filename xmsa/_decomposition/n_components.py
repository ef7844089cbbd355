"""How many components to keep."""

import math
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host
from .._arrays.linalg import matmul
from .._arrays.types import Array
from .._errors import InputError, InputTypeError, warn
from .._messages import Code, Message
from .._moments.floats import EPS
from .._moments.results import ColumnMoments
from .._options import require_count
from .._runtime import thresholds
from .._runtime.memory import require_memory
from .._runtime.threads import parallel_map, thread_count

Rule = Literal["kaiser", "parallel"]
#: A count, a share of the variance, a rule, or None for all.
Request: TypeAlias = int | float | Rule | None
RULES = get_args(Rule)


def check_request(n_components: Any, *other_rules: str) -> None:
    """Refuse what is neither a count, a share nor a rule, before the data are read."""
    rules = (*other_rules, *RULES)
    if n_components is None or (isinstance(n_components, str) and n_components in rules):
        return
    is_number = isinstance(n_components, Real) and not isinstance(n_components, bool)
    if is_number and isinstance(n_components, Integral):
        require_count(n_components, "n_components")
    elif not (is_number and 0 < n_components <= 1):
        raise (InputError if is_number or isinstance(n_components, str) else InputTypeError)(
            "n_components",
            "{argument} must be a count, a share above 0 and up to 1.0, {rules} or None, not {given!r}.",
            rules=", ".join(map(repr, rules)),
            given=n_components,
        )


def require_room(size: int, k: int, like: Array) -> None:
    """Refuse `k` components, each like the vector `like`, if their `size` in bytes does not fit."""
    what = Message("Keeping {k} components of {p} columns", k=k, p=like.shape[0])
    require_memory(size, like, what, Message("Lower {option}.", option=Code("n_components")))


def sample_size(summary: ColumnMoments, purpose: str) -> float:
    """The number of observations. A row with a weight counts that many times."""
    if summary.n is None:
        raise InputError(
            "x",
            "{purpose} needs the number of observations. Pass it: {option}.",
            purpose=purpose,
            option=Code("Moments.from_matrix(m, n=...)"),
        )
    total = float(detach(summary.divisor())) + 1
    return summary.n if total == summary.n else total


def parallel_thresholds(std: Array, summary: ColumnMoments, seed: int, n: int | None = None) -> Array:
    """The 95th percentile of each eigenvalue for as many rows of independent normal columns with this `std`.

    The triangular factor of such a table has independent entries (Bartlett's decomposition), so a draw costs
    the same however many rows there are. `n` stands in for their number, if pairs of columns had fewer.
    """
    n = max(2, n or round(sample_size(summary, Message("Parallel analysis"))))
    spread = to_host(std).astype(np.float64)
    varying = -np.sort(-spread[spread > 0])
    p = len(varying)
    rank = min(n - 1, p)
    draws = 200 if rank * p <= 2**10 else 100 if rank * p <= 2**16 else 20  # Large tables vary little.
    size = max(1, min(25, thresholds.PARALLEL_ANALYSIS_CELLS // max(1, rank * p)))
    # A GPU gains nothing on batches of small matrices, which CuPy would hand to its slow Jacobi solver.
    place = std if size == 1 and std.dtype == namespace(std).float64 else varying
    size_in_bytes = 24 * rank * p * min(draws, thread_count())
    what = Message("Parallel analysis of {p} columns", p=p)
    require_memory(size_in_bytes, varying, what, Message("Pass a count or a share instead."))
    xp = namespace(place)
    diagonal = np.arange(rank)
    seeds = np.random.SeedSequence(require_count(seed, "seed", 0)).spawn(math.ceil(draws / size))

    def simulate(job: int) -> np.ndarray:
        count = min(size, draws - job * size)
        generator = np.random.default_rng(seeds[job])
        factor = np.triu(generator.standard_normal((count, rank, p)))
        factor[:, diagonal, diagonal] = np.sqrt(generator.chisquare(n - 1 - diagonal, (count, rank)))
        factor *= varying / np.sqrt(np.vecdot(factor.mT, factor.mT))[:, None, :]
        z = from_host(factor[0] if count == 1 else factor, place)
        return to_host(xp.linalg.eigvalsh(matmul(z, xp.matrix_transpose(z))))

    values = np.vstack(parallel_map(simulate, range(len(seeds)), place))
    above = draws // 20 if draws > 20 else 0  # Noise would exceed the second of 20 draws one time in ten.
    percentile = np.sort(values, axis=0)[-1 - above, ::-1]
    return from_host(np.pad(percentile, (0, len(spread) - rank)), std, std.dtype)


def rule_thresholds(
    rule: str, values: Array, std: Array, summary: ColumnMoments, seed: int, n: int | None = None
) -> Array:
    """What each eigenvalue must exceed under `rule`, if the analysed columns have this `std`."""
    if rule == "parallel":
        return parallel_thresholds(std, summary, seed, n)
    xp = namespace(values)
    return xp.ones_like(std) * (xp.sum(values) / int(xp.count_nonzero(std)))


def count_above(values: Array, thresholds: Array, precision: str) -> int:
    """How many of the eigenvalues exceed their thresholds, up to the first that does not."""
    values = to_host(values)
    passed = (values > 0) & (values > to_host(thresholds)[: len(values)] * (1 + 16 * EPS[precision]))
    return int(np.argmin(np.append(passed, False)))


def rule_caveat(values: Array, thresholds: Array, passed: int, n: float | None, noun: str) -> Message | None:
    """What to say if none of the eigenvalues of `n` rows `passed` its threshold, or if all did."""
    if passed == 0:
        return Message(
            "No {noun} passes the rule: the first eigenvalue, {first:.3g}, does not exceed its threshold of "
            "{threshold:.3g}. One is kept all the same, but it may be noise.",
            noun=noun,
            first=float(values[0]),
            threshold=float(thresholds[0]),
        )
    if passed + 1 == n:
        return Message(
            "The rule keeps all {k} {noun}(s) that {n} rows can have, so it may keep noise. "
            "With fewer rows than columns, use parallel analysis or a count.",
            noun=noun,
            k=passed,
            n=passed + 1,
        )
    return None


def retain(
    request: Any, values: Array, std: Array, summary: ColumnMoments, seed: int, n: int | None = None
) -> tuple[int, Array | None]:
    """The count that `request` asks for, and the thresholds of its rule, if it is one.

    `values` are the positive eigenvalues, and `std` the standard deviations of the analysed columns.
    """
    xp = namespace(values)
    rank = values.shape[0]
    if isinstance(request, Integral):
        return require_count(request, "n_components", 1, std.shape[0]), None
    if rank == 0:
        raise InputError(
            "x", "Every column of {argument} is constant, so there is no component. Pass columns that vary."
        )
    if request is None or request == 1:
        return rank, None
    if request not in RULES:
        share = float(request) - 16 * EPS[summary.precision]
        reached = xp.cumulative_sum(values) >= share * float(xp.sum(values))
        return rank + 1 - int(xp.count_nonzero(reached)), None
    thresholds = rule_thresholds(request, values, std, summary, seed, n)
    passed = count_above(values, thresholds, summary.precision)
    if caveat := rule_caveat(values, thresholds, passed, summary.n, Message("component")):
        warn(caveat.template, **caveat.values)
    return max(1, passed), thresholds
