"""Assigning new rows to clusters, by the rule of a linkage method."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays.core import detach, from_host, namespace, to_host, widen
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import filled, positions, spans, take
from .._arrays.types import Array, ArrayT
from .._distance.gower import categories_of, encode, encode_like
from .._distance.groups import reduce_groups
from .._distance.metrics import PARAMETERS, prepare
from .._distance.pairwise import Targets
from .._distance.search.ties import first_minimum
from .._errors import InputError
from .._input.checks import require_finite
from .._input.host import through_numpy
from .._input.missing import Missing, incomplete_rows, with_gaps, without_rows
from .._input.names import column_positions
from .._input.types import Names
from .._results.base import Result
from .._results.new_rows import new_rows
from .._runtime import thresholds
from .._runtime.kernels import job
from .._runtime.threads import joined_map
from .._runtime.tiles import tile_size
from .lance_williams import Rule
from .tree import metric_fields
from .weights import ESTIMATED, estimate


def fixed_metric(
    x: Any, table: Array, metric: str, params: dict[str, Any], rows: np.ndarray
) -> dict[str, Any]:
    """The fields of a `Classifier` that keep new rows from changing what the metric took from `rows`."""
    xp, extra = namespace(table), dict[str, Any]()
    estimated = metric in ESTIMATED and params.get(ESTIMATED[metric]) is None
    if estimated or metric == "gower":
        values = take(table, from_host(rows, table))
        low = xp.min(xp.where(xp.isnan(values), math.inf, values), axis=0)
        extra["ranges"] = xp.stack([low, xp.max(xp.where(xp.isnan(values), -math.inf, values), axis=0)])
    if estimated:
        params = params | {ESTIMATED[metric]: estimate(metric, values, None)}
    if metric == "gower":
        _, params = encode(params, x=x)
        extra["categories"] = categories_of(x, params)
    fields = metric_fields(x, params, table)
    return {name: fields[name] for name in PARAMETERS if name in fields} | extra


@dataclass(frozen=True, eq=False, repr=False)
class Classifier(Result[ArrayT]):
    """What a profile keeps for `predict`.

    The score of a cluster is its factor times the least, greatest or weighted mean distance to its `rows`.
    For precomputed distances, a centroid's squared distance is the mean squared one less the `variances`.
    """

    rows: ArrayT  # Members, medoids or centroids. For precomputed distances, their positions.
    owners: ArrayT  # The cluster of each, rising.
    shares: ArrayT
    factors: ArrayT
    width: int
    variances: ArrayT | None = None
    ranges: ArrayT | None = None  # Each column's least and greatest value, where the metric depends on them.
    categories: tuple[Any, ...] | None = None
    w: ArrayT | None = None
    p: float | None = None
    V: ArrayT | None = None
    VI: ArrayT | None = None
    categorical: Names | None = None
    asymmetric: Names | None = None

    @property
    def _params(self) -> dict[str, Any]:
        return {name: value for name in PARAMETERS if (value := getattr(self, name)) is not None}

    def _marked(self, name: str, columns: Names | None) -> list[int]:
        return column_positions(list(getattr(self, name) or ()), columns, self.width, name)

    def _categories(self, columns: Names | None) -> list[bool]:
        """Which columns hold categories."""
        nominal = self._marked("categorical", columns)
        return [j in nominal or bool(self.categories and self.categories[j]) for j in range(self.width)]

    def _within(self, x: Array, ranges: Array, metric: str, columns: Names | None) -> Array:
        """`x` such that it changes no range of ``gower``, or adds nothing in a column without variance."""
        xp = namespace(x)
        low, high = xp.unstack(xp.astype(ranges, x.dtype))
        bounded = low == high
        if metric == "gower":
            marked = self._marked("categorical", columns) + self._marked("asymmetric", columns)
            bounded = from_host([j not in marked for j in range(self.width)], x)
        return xp.where(bounded & xp.isfinite(x), xp.minimum(xp.maximum(x, low), high), x)

    def _assign(self, x: Any, rule: Rule, metric: str, columns: Names | None, missing: Missing) -> Array:
        """The number of the nearest cluster for each row of `x`; -1 for one that is dropped."""
        if metric == "gower":
            x = encode_like(x, self.width, columns, self.categories, self._params)
        x = detach(new_rows(x, "x", like=self.factors, width=self.width, columns=columns))
        if metric == "precomputed":
            return _from_distances(x, self, rule, missing)
        x = x if x.dtype == self.rows.dtype else widen(x)
        if self.ranges is not None:
            x = self._within(x, self.ranges, metric, columns)
        if missing == "drop" and len(incomplete_rows(x)) == x.shape[0]:
            return filled(x.shape[0], -1, self.owners)
        return _from_rows(x, self, rule, metric, columns, missing)

    def _gather(self, scores: Array, tile: Array, part: slice, rule: Rule) -> None:
        """Take the distances to a `part` of the rows into the `scores`."""
        each = positions(tile.shape[0], tile), filled(tile.shape[0], 1, tile)
        groups = self.owners[part], self.shares[part]
        reduce_groups(scores, tile, each, groups, "maximum" if rule.farthest else "add")


@through_numpy
def _from_distances(d: Array, classifier: Classifier, rule: Rule, missing: Missing) -> Array:
    xp, k = namespace(d), classifier.factors.shape[0]
    needed = from_host(np.isin(np.arange(d.shape[1]), to_host(classifier.rows)), d)
    d = xp.where(needed, widen(d), 0.0)  # Dropped rows have no distances.
    dropped = incomplete_rows(d) if missing == "drop" else np.empty(0, np.int64)
    require_finite(xp.where(xp.isnan(d), 0.0, d) if len(dropped) else d, "x")
    if len(dropped) == d.shape[0]:
        return filled(d.shape[0], -1, classifier.owners)
    d = take(without_rows(d, dropped), classifier.rows, axis=1)
    if (low := float(xp.min(d))) < -(float(xp.finfo(xp.float32).eps) ** 0.5) * float(xp.max(d)):
        template = "{argument} has a negative distance, {value:.6g}. Pass distances, such as 1 - similarity."
        raise InputError("x", template, value=low)
    if rule.nearest:
        return with_gaps(classifier.owners[first_minimum(d)[0]], dropped, -1)
    scores = filled((d.shape[0], k), 0, d)
    classifier._gather(scores, d * d if rule.geometric else d, slice(0, d.shape[1]), rule)
    if classifier.variances is not None:
        scores = (
            xp.where(scores > classifier.variances, scores - classifier.variances, 0.0) * classifier.factors
        )
    return with_gaps(first_minimum(scores * classifier.factors)[0], dropped, -1)


@through_numpy
def _from_rows(
    x: Array, classifier: Classifier, rule: Rule, metric: str, columns: Names | None, missing: Missing
) -> Array:
    xp, k, count = namespace(x), classifier.factors.shape[0], classifier.rows.shape[0]
    known = xp.astype(classifier.rows, x.dtype, copy=False)
    if classifier.ranges is not None:
        known = xp.concat([xp.astype(classifier.ranges, x.dtype), known])
    elif missing == "pairwise":  # A column may have only gaps in both.
        known = xp.concat([xp.zeros_like(known[:1, :]), known])
    prepared = prepare(metric, classifier._params, x, known, columns, precise=True, missing=missing)
    rows, total = prepared.rows, prepared.rows.shape[0]
    m = total - known.shape[0]
    height = thresholds.LEAST_BLOCK_ROWS if count > thresholds.LEAST_BLOCK_ROWS else tile_size(rows) // count
    parts = spans(count, max(64, tile_size(rows) // min(height, m) // 64 * 64))  # Whole panels of a kernel.

    def assign(block: slice) -> tuple[Array]:
        tiles = ((part, targets.tile(rows[block, :], part)) for part in parts)
        if rule.nearest:
            found = [(part.start, *first_minimum(tile)) for part, tile in tiles]
            best = first_minimum(xp.stack([least for _, _, least in found], axis=1))[0]
            nearest = xp.stack([start + column for start, column, _ in found], axis=1)
            return (classifier.owners[nearest[positions(best.shape[0], best), best]],)
        scores = filled((block.stop - block.start, k), 0, rows)
        for part, tile in tiles:
            classifier._gather(scores, tile, part, rule)
        return (first_minimum(scores * classifier.factors)[0],)

    with quiet_overflow(), job(m * count * prepared.measure.kernel_saving(rows.shape[1])):
        targets = Targets(prepared.measure, rows[total - count :, :], rows=m)
        (labels,) = joined_map(assign, spans(m, height), rows)
    return with_gaps(labels, prepared.dropped, -1)
