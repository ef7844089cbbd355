"""Sharing out one call's searches among the ranks of a process group. Alone, a process does them all.

All ranks run the same driver on the same rows, and must come to the same exchanges. But they may differ in
memory, threads, kernels and rounding. So whatever steers a driver is either computed by one rank for all
(`split`, `write_rows`), or `agreed`, or follows from those by integer and element-wise steps.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from .._arrays.core import from_host, is_array, namespace, to_host
from .._arrays.indexing import inverse_permutation, positions, take, where_true
from .._arrays.types import Array
from .._context import holding
from . import thresholds
from .loading import load
from .threads import parallel_map

if TYPE_CHECKING:
    from .._arrays.team import Team

T = TypeVar("T")

_team: contextvars.ContextVar["Team | None"] = contextvars.ContextVar("xmsa.team", default=None)


@contextlib.contextmanager
def together(group: Any) -> Iterator["Team"]:
    """A context in which the ranks of `group` share the work. An error on one is raised on all."""
    team = load("xmsa._arrays.team").Team(group)
    try:
        with holding(_team, team):
            yield team
        team.of_each(None)  # A rank may have failed since the last exchange.
    except Exception as error:
        team.fail(error)
        raise


def alone() -> contextlib.AbstractContextManager[None]:
    """A context in which this rank works by itself, and exchanges nothing."""
    return holding(_team, None)


def has_company() -> bool:
    return _team.get() is not None


def ranks_on_host() -> int:
    """How many ranks, this one included, draw on the memory of this machine."""
    return 1 if (team := _team.get()) is None else team.on_this_host


def of_each(value: T) -> list[T]:
    """Each rank's `value`, which must be on the host."""
    return [value] if (team := _team.get()) is None else team.of_each(value)


def agreed(value: Any) -> Any:
    """The first rank's `value`: an array, or anything on the host."""
    if (team := _team.get()) is None:
        return value
    if is_array(value) and namespace(value).__name__ != "numpy":
        return from_host(agreed(to_host(value)), value)
    return team.of_each(None if team.rank else value)[0]


def joined(*arrays: Array) -> tuple[Any, ...]:
    """Each of `arrays`, which are equally long, from all ranks in rank order. An int64 must number rows."""
    return arrays if (team := _team.get()) is None else team.joined(arrays)


def _dealt(count: int, like: Array, ranks: int) -> Any:
    """The rank of each of `count` items. Runs keep neighbours together, and many runs even out the work."""
    run = max(1, min(count // (thresholds.RUNS_PER_RANK * ranks), thresholds.LONGEST_DEALT_RUN))
    return positions(count, like) // run % ranks


def own_share(count: int, like: Array) -> Any:
    """Those of ``range(count)`` that fall to this rank, rising."""
    if (team := _team.get()) is None:
        return positions(count, like)
    return where_true(_dealt(count, like, team.size) == team.rank)


def own_tasks(tasks: Sequence[T]) -> Sequence[T]:
    """Those of `tasks` that fall to this rank."""
    return tasks if (team := _team.get()) is None else tasks[team.rank :: team.size]


def split(function: Callable[..., Sequence[Array]], *arrays: Array) -> tuple[Any, ...]:
    """``function(*arrays)``, for a function that treats each row by itself. Each rank computes a share."""
    team, count = _team.get(), arrays[0].shape[0]
    if team is None or count == 0:
        return tuple(function(*arrays))
    own = own_share(count, arrays[0])
    rows = own if own.shape[0] else positions(1, own)  # Even a rank with no share must know the shapes.
    with alone():
        results = function(*(take(array, rows) for array in arrays))
    results = team.joined([result[: own.shape[0], ...] for result in results], count)
    back = inverse_permutation(namespace(own).argsort(_dealt(count, own, team.size), stable=True))
    return tuple(take(result, back) for result in results)


def write_rows(write: Callable[[slice], None], blocks: Sequence[slice], *outputs: Array) -> None:
    """`parallel_map` of a function that writes a block of rows of `outputs`. Each rank writes a share."""
    parallel_map(write, own_tasks(blocks), outputs[0])
    if (team := _team.get()) is not None:
        for out in outputs:
            team.fill(out, blocks, range(team.size))
