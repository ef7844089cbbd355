"""One table from the rows of all the ranks of a process group, once they are seen to belong together."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._arrays.core import detach, from_host, is_array, library_name, on_cpu, to_host
from .._arrays.indexing import empty, spans
from .._errors import InputError
from .._runtime import thresholds
from .._runtime.loading import load
from .._runtime.memory import require_memory
from .checks import as_array, as_matrix
from .frames import as_frame, column_names, row_index
from .named import Labels, with_labels
from .names import require_same_rows

if TYPE_CHECKING:
    from .._arrays.team import Team

_NARWHALS = "narwhals.stable.v2"
_MOST_ROWS = 2**31 - 1  # Their numbers are sent in int32.


class _Part(NamedTuple):
    """What a rank says of its rows."""

    place: str
    n: int = 0
    traits: Any = None  # By name: all that must be alike on the ranks that have rows.
    labels: Any = None  # Their pandas index.


def count_rows(x: Any) -> int | None:
    """0 for None too, and None for what has no length."""
    if x is None:
        return 0
    if shape := getattr(x, "shape", None):
        return shape[0]
    return len(x) if isinstance(x, list | tuple) else None


def _require_alike(values: Mapping[int, Any], argument: str, what: str, remedy: str) -> None:
    """Of the ranks' `values`."""
    (first, expected), *others = values.items()
    for rank, value in others:
        if not (value is expected or np.array_equal(value, expected)):
            found = f"{expected!r:.100} on rank {first}, but {value!r:.100} on rank {rank}"
            raise InputError(argument, f"The ranks differ in {what}: {found}. {remedy}")


def on_host_if_cpu(value: Any) -> Any:
    """A CPU tensor as a NumPy array, since all ranks must search in one library; anything else as it is."""
    return to_host(value) if is_array(value) and on_cpu(value) else value


def require_same_options(team: "Team", options: Mapping[str, Any]) -> None:
    each = team.of_each({name: to_host(v) if is_array(v) else v for name, v in options.items()})
    for name in dict.fromkeys(itertools.chain(*each)):
        values = {rank: given.get(name) for rank, given in enumerate(each)}
        _require_alike(values, name, name, "Pass the same on all.")


def _described(x: Any, name: str) -> tuple[Any, _Part]:
    """`x` as a Narwhals frame or a matrix, and its description."""
    place = f"{library_name(x)} on an accelerator" if is_array(x) and not on_cpu(x) else "main memory"
    if count_rows(x) == 0:
        return (np.empty(0) if place == "main memory" else x), _Part(place)
    if hasattr(table := as_frame(x), "columns"):
        kind, dtype = f"{table.implementation} frame", ", ".join(map(str, table.schema.values()))
    else:
        table = on_host_if_cpu(detach(as_matrix(x, name)))
        kind, dtype = "array", to_host(table[:0, :]).dtype.name
    traits = {"kind": kind, "number of columns": table.shape[1], "columns": column_names(x), "dtype": dtype}
    return table, _Part(place, table.shape[0], traits, row_index(x))


def _whole_frame(team: "Team", own: Any, parts: list[_Part]) -> Any:
    nw = load(_NARWHALS)
    frames = team.of_each(own.to_native() if parts[team.rank].n else None)
    whole = nw.concat([as_frame(frame) for frame in frames if frame is not None])
    return (nw.maybe_reset_index(whole) if all(part.labels is None for part in parts) else whole).to_native()


def _whole_matrix(team: "Team", own: Any, parts: list[_Part], traits: Any, name: str) -> Any:
    starts = [0, *itertools.accumulate(part.n for part in parts)]
    n, p = starts[-1], traits["number of columns"]
    like = from_host(np.empty(0, traits["dtype"]), own)
    size = n * p * np.dtype(traits["dtype"]).itemsize
    require_memory(
        size, like, f"Holding all {n:,} rows of {name} on each rank", "Pass fewer rows or columns."
    )
    whole = empty((n, p), like)
    if parts[team.rank].n:
        whole[starts[team.rank] : starts[team.rank + 1], :] = own
    blocks, owners = [], []
    for rank, part in enumerate(parts):
        for piece in spans(part.n, thresholds.SENT_ENTRIES // p):
            blocks.append(slice(starts[rank] + piece.start, starts[rank] + piece.stop))
            owners.append(rank)
    team.fill(whole, blocks, owners)
    first, *others = indexes = [part.labels for part in parts if part.n]
    index = None if any(index is None for index in indexes) else first.append(others)
    return with_labels(whole, Labels(index, traits["columns"]))


def rows_of_all(team: "Team", x: Any, name: str) -> Any:
    """The rows `x` of all ranks, in rank order and without a gradient. In main memory, NumPy holds them."""
    own, part = _described(x, name)
    parts = team.of_each(part)
    remedy = "Move them all to one kind of device. A rank with no rows passes an empty array there."
    _require_alike({rank: part.place for rank, part in enumerate(parts)}, name, f"where {name} is", remedy)
    if not (present := {rank: part.traits for rank, part in enumerate(parts) if part.n}):
        raise InputError(name, f"{name} has no rows on any rank. At least one needs some.")
    if (n := sum(part.n for part in parts)) > _MOST_ROWS:
        raise InputError(name, f"{name} has {n:,} rows on all ranks together. Pass at most {_MOST_ROWS:,}.")
    traits = present[min(present)]
    for trait in traits:
        values = {rank: theirs[trait] for rank, theirs in present.items()}
        _require_alike(values, name, f"the {trait} of {name}", "Make them alike.")
    if traits["kind"] != "array":
        return _whole_frame(team, own, parts)
    team.exchange_beside(own)
    return _whole_matrix(team, own, parts, traits, name)


def weights_of_all(team: "Team", weights: Any, x: Any) -> np.ndarray | None:
    """The `weights` of the rows `x` of all ranks, on the host; or None if no rank has any."""
    own = None
    if (n := count_rows(x)) and weights is not None:
        require_same_rows(weights, "weights", x)
        own = to_host(as_array(weights, "weights"))
        if own.shape != (n,):
            raise InputError(
                "weights", f"weights must hold one number for each of {n} rows, not {own.shape}."
            )
    each = {rank: part for rank, (count, part) in enumerate(team.of_each((n, own))) if count}
    given = {rank: part is not None for rank, part in each.items()}
    _require_alike(given, "weights", "whether they have weights", "Pass them on all that have rows.")
    return np.concat(list(each.values())) if any(given.values()) else None
