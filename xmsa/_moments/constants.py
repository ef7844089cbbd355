"""Which columns count as constant: the one rule for scaling, components, distances and regression."""

from .._arrays.autograd import detach
from .._arrays.floats import quiet_overflow
from .._arrays.namespace import namespace
from .._arrays.types import Array
from .floats import EPS

#: Spreads within this factor of their median are taken to be in one unit.
_ALIKE = 100
#: A spread under this many epsilons of the median is dead.
_DEAD = 10
#: Beside a larger median, a spread that only float32's rounding would hide may be in a unit of its own.
_MODERATE = 10.0


def constant_columns(spread: Array, precision: str) -> Array:
    """The mask of the columns that have no `spread`, or are dead, as some dimensions of embeddings are.

    `spread` holds the standard deviations or the ranges over the whole table, with 0 where a column varies
    only by rounding. A column is dead if nine-tenths of those that vary share a unit, and it is lost in
    their rounding. A summary must not store the verdict: a column that is dead so far may vary later.
    """
    xp, spread = namespace(spread), detach(spread)
    flat = spread == 0
    if spread.shape[0] < 10 or bool(xp.min(spread) > _DEAD * EPS["float32"] * xp.max(spread)):
        return flat
    varying = xp.count_nonzero(spread)
    rising = xp.sort(xp.where(flat, xp.inf, spread))
    median = xp.take(rising, xp.reshape(varying // 2, (1,)))
    with quiet_overflow():
        alike = xp.count_nonzero((spread >= median / _ALIKE) & (spread / _ALIKE <= median))
    moderate = xp.where(median < _MODERATE, median, _MODERATE)
    rounding = xp.maximum(EPS[precision] * moderate, EPS["float64"] * median)
    has_dead = (10 * alike >= 9 * varying) & (rising[:1] < _DEAD * rounding)
    # Once one column is dead, float32's epsilon serves for the rest, since embeddings are often widened.
    return flat | (has_dead & (spread < _DEAD * EPS["float32"] * median))
