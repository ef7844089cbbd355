"""The Jensen-Shannon distance, between rows that are scaled to sum to 1."""

from .._arrays.autograd import with_gradient
from .._arrays.core import detach, namespace, tracks_gradient, widen
from .._arrays.double_words import DoubleWord, divide
from .._arrays.floats import largest_along, leading_power, two_sum
from .._arrays.indexing import where_true
from .._arrays.types import Array
from .._errors import InputError
from .angles import coarse_and_fine
from .blocks import map_rows
from .measures import Measure, Summand
from .prepared import Observations, Prepared


def _proportions(rows: Array) -> DoubleWord:
    """Each row over its sum, with twice the digits. Dividing by the largest first makes multiples equal."""
    xp = namespace(rows)
    x = divide(DoubleWord(rows), largest_along(rows, 1))
    total, rest = two_sum(*(xp.sum(part, axis=1, keepdims=True) for part in coarse_and_fine(x)))
    x = divide(x, total)
    return DoubleWord(*two_sum(x.high, x.low - x.high * (rest / total)))


def jensenshannon(data: Observations) -> Prepared:
    xp, x, dtype = namespace(data.x), data.x, data.working_dtype()
    if (undefined := where_true((xp.min(x, axis=1) < 0) | (xp.max(x, axis=1) == 0))).shape[0]:
        argument, row = data.locate(int(undefined[0]))
        template = (
            "The Jensen-Shannon distance is undefined: row {row} of {argument} has a negative value or is "
            "all zeros. It is meant for counts or proportions; drop the row, or change the metric."
        )
        raise InputError(argument, template, row=row)

    def with_remainders(rows: Array) -> tuple[Array]:
        rows = widen(rows)
        rows = rows / leading_power(largest_along(rows, 1))
        high, low = _proportions(detach(rows))
        rounded = xp.astype(high, dtype)
        remainder = xp.astype((high - widen(rounded)) + low, dtype)
        if tracks_gradient(rows):
            rounded = with_gradient(rounded, xp.astype(rows / xp.sum(rows, axis=1, keepdims=True), dtype))
        return (xp.concat([rounded, remainder], axis=1),)

    return Prepared(map_rows(with_remainders, x)[0], Measure(Summand.DIVERGENCE, root=True, divisor=2.0**0.5))
