"""Each metric as a preparation of the rows, followed by a `Formula`."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from .._backend import (
    Array,
    Names,
    as_like,
    detach,
    matmul,
    name_of,
    namespace,
    power_of_two,
    quiet_overflow,
    require_finite,
    require_option,
    squared_norms,
    widen,
    widest_float,
)
from .._backend.indexing import take, where_true
from .._backend.pairwise import Formula, Term
from .._moments import column_moments, moments
from .duplicates import first_copies


@dataclass(frozen=True, eq=False)
class Prepared:
    """Rows whose distances under `formula`, once passed through `restore`, are those of the metric."""

    rows: Array
    formula: Formula
    unit: float = 1.0

    def restore(self, distances: Array) -> Array:
        if self.unit == 1:
            return distances
        with quiet_overflow():
            squared = self.formula.term == Term.SQUARE and not self.formula.root
            return distances * self.unit * self.unit if squared else distances * self.unit


@dataclass(frozen=True, eq=False)
class Sample:
    """All the rows to be compared, and what messages call them. Rows from `split` on are those of y."""

    x: Array
    dtype: Any  # That of the prepared rows.
    largest: float
    split: int
    columns: Names | None = None

    def row(self, i: Any) -> str:
        return f"row {int(i)} of x" if int(i) < self.split else f"row {int(i) - self.split} of y"

    def per_column(self, values: Any, name: str) -> Array:
        values, p = as_like(values, name, self.x), self.x.shape[1]
        if tuple(values.shape) != (p,):
            raise ValueError(
                f"{name} must hold one value for each of {p} columns, not {tuple(values.shape)}."
            )
        require_finite(values, name)
        return values

    def weighted(self, w: Any) -> tuple[Array, Array]:
        """The columns that have a positive weight, and those weights."""
        xp = namespace(self.x)
        x = xp.astype(self.x, self.dtype, copy=False)
        if w is None:
            return x, None
        w = self.per_column(w, "w")
        if bool(xp.any(w < 0)) or not bool(xp.any(w > 0)):
            raise ValueError("w must have no negative weight and at least one positive weight.")
        kept = where_true(w > 0)
        return take(x, kept, axis=1), xp.astype(w[kept], self.dtype)


def largest_magnitude(x: Array) -> float:
    """The largest absolute value: NaN or infinity if `x` holds one."""
    xp, x = namespace(x), detach(x)
    return float(xp.maximum(xp.max(x), -xp.min(x)))


def safe_unit(largest: float, like: Array) -> float:
    """A power of two to divide by, if values up to `largest` could leave the range when squared; else 1."""
    info = namespace(like).finfo(like.dtype)
    if largest == 0 or float(info.max) ** -0.1 < largest < float(info.max) ** 0.25:
        return 1.0
    return max(2.0 ** (math.frexp(largest)[1] - 20), float(info.smallest_normal))


def _in_range(x: Array, formula: Formula, largest: float, *, scale_free: bool = False) -> Prepared:
    unit = safe_unit(largest, x)
    return Prepared(x if unit == 1 else x / unit, formula, 1.0 if scale_free else unit)


def _summed(term: Term, *, root: bool = False, scale_free: bool = False) -> Callable[..., Prepared]:
    def prepare(sample: Sample, *, w: Any = None) -> Prepared:
        x, w = sample.weighted(w)
        return _in_range(x, Formula(term, w, root=root), sample.largest, scale_free=scale_free)

    return prepare


def _minkowski(sample: Sample, *, p: float = 2, w: Any = None) -> Prepared:
    if isinstance(p, bool) or not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be a positive number or infinity, not {p!r}.")
    if special := {1.0: "cityblock", 2.0: "euclidean", math.inf: "chebyshev"}.get(float(p)):
        return METRICS[special](sample, w=w)
    x, w = sample.weighted(w)
    return _in_range(x, Formula(Term.POWER, w, power=float(p)), sample.largest)


def _seuclidean(sample: Sample, *, V: Any = None) -> Prepared:
    xp, x = namespace(sample.x), sample.x
    if V is None:
        spread = column_moments(x).spread()
    else:
        spread = widen(sample.per_column(V, "V"))
        if bool(xp.any(spread <= 0)):
            column = name_of(int(xp.argmin(spread)), sample.columns)
            raise ValueError(f"V must be positive, but is not for column {column}. Drop that column.")
        spread = xp.sqrt(spread)
    # Dividing by a power of two is exact, so close rows far from the origin keep their difference.
    varies = spread > 0
    spread = xp.where(varies, spread, 1.0)
    step = power_of_two(xp.round(xp.log2(detach(spread))))
    x = xp.astype(xp.where(varies, widen(x) / step, 0.0), sample.dtype)
    formula = Formula(Term.SQUARE, xp.astype((step / spread) ** 2, x.dtype), root=True)
    return _in_range(x, formula, largest_magnitude(x))


def _whitening(sample: Sample) -> Array:
    """A matrix W for which W W' is the inverse covariance."""
    xp, (n, p) = namespace(sample.x), sample.x.shape
    remedy = "Drop the redundant columns, or pass VI."
    if n <= p:
        raise ValueError(f"The covariance of {p} columns in {n} rows is singular. Add rows, or pass VI.")
    summary = moments(widen(sample.x))
    values, vectors = xp.linalg.eigh(detach(summary.wide_corr))
    rounding = p * max(16 * xp.finfo(values.dtype).eps, (16 * xp.finfo(sample.x.dtype).eps) ** 2)
    if float(values[0]) <= rounding:
        involved = where_true(xp.abs(vectors[:, 0]) > 1e-3)
        names = ", ".join(name_of(int(involved[j]), sample.columns) for j in range(min(9, involved.shape[0])))
        raise ValueError(f"The covariance is singular: column(s) {names} are constant or collinear. {remedy}")
    return xp.linalg.inv(xp.linalg.cholesky(summary.wide_corr)).T / summary.spread()[:, None]


def _square_root(VI: Any, sample: Sample) -> Array:
    """A matrix W for which W W' is `VI`."""
    xp, p = namespace(sample.x), sample.x.shape[1]
    VI = as_like(VI, "VI", sample.x)
    if tuple(VI.shape) != (p, p):
        raise ValueError(f"VI must be the {p} x {p} inverse covariance, but has shape {tuple(VI.shape)}.")
    require_finite(VI, "VI")
    rounding, VI = 16 * p * float(xp.finfo(VI.dtype).eps), widen(VI)
    scale = xp.sqrt(xp.abs(xp.linalg.diagonal(detach(VI))))
    scale = xp.where(scale > 0, scale, 1.0)
    balanced = (VI + VI.T) / 2 / scale / scale[:, None]
    values, vectors = xp.linalg.eigh(balanced)
    if (lowest := float(detach(values)[0])) < -rounding:
        raise ValueError("VI has a negative eigenvalue, so it gives no distance. Pass an inverse covariance.")
    if lowest > rounding:  # Cholesky's factor has a gradient even at equal eigenvalues.
        return xp.linalg.cholesky(balanced) * scale[:, None]
    return (
        vectors
        * xp.sqrt(xp.where(values > rounding, values, 1.0))
        * xp.where(values > rounding, scale[:, None], 0.0)
    )


def _mahalanobis(sample: Sample, *, VI: Any = None) -> Prepared:
    xp, x = namespace(sample.x), widen(sample.x)
    transform = _whitening(sample) if VI is None else _square_root(VI, sample)
    whitened = matmul(x - detach(xp.mean(x, axis=0)), transform)
    if (first := first_copies(detach(x))) is not None:  # A product may round equal rows differently.
        whitened = detach(take(whitened, first)) + (whitened - detach(whitened))
    return _in_range(whitened, Formula(Term.SQUARE, root=True), largest_magnitude(whitened))


def _angular(sample: Sample, w: Any, metric: str) -> Prepared:
    """1 - cos as half the squared distance between unit vectors, which stays accurate near 0."""
    xp, (given, w) = namespace(sample.x), sample.weighted(w)
    x, w = widen(given), None if w is None else widen(w)
    size = xp.maximum(xp.max(detach(x), axis=1), -xp.min(detach(x), axis=1))[:, None]
    smallest = float(xp.finfo(x.dtype).smallest_normal)
    x = x / power_of_two(xp.floor(xp.log2(xp.clip(size, smallest, 1 / smallest))))
    undefined, cause = size[:, 0] == 0, "is all zeros"
    if metric == "correlation":
        x = x - detach(x[:, :1])
        undefined, cause = xp.max(xp.abs(x), axis=1) <= 4 * xp.finfo(sample.x.dtype).eps, "is constant"
        x = x - (xp.mean(x, axis=1) if w is None else xp.sum(x * w, axis=1) / xp.sum(w))[:, None]
    if bool(xp.any(undefined)):
        row = sample.row(where_true(undefined)[0])
        raise ValueError(f"The {metric} distance is undefined: {row} {cause}. Drop it, or change the metric.")
    x = x if w is None else x * xp.sqrt(w)
    x = x / xp.sqrt(squared_norms(x))[:, None]
    return Prepared(xp.astype(x, given.dtype, copy=False), Formula(Term.SQUARE, divisor=2.0))


def _cosine(sample: Sample, *, w: Any = None) -> Prepared:
    return _angular(sample, w, "cosine")


def _correlation(sample: Sample, *, w: Any = None) -> Prepared:
    return _angular(sample, w, "correlation")


def _braycurtis(sample: Sample, *, w: Any = None) -> Prepared:
    prepared = _summed(Term.BRAY_CURTIS, scale_free=True)(sample, w=w)
    xp, x, n = namespace(sample.x), detach(prepared.rows), sample.x.shape[0]
    if bool(xp.any(x < 0)):
        left, right = (x, x) if sample.split == n else (x[: sample.split, :], x[sample.split :, :])
        if (first := first_copies(xp.concat([left, -right]))) is not None:
            partners = first[left.shape[0] :]
            opposite = where_true((partners < left.shape[0]) & xp.any(right != 0, axis=1))
            if opposite.shape[0]:
                j = int(opposite[0])
                raise ValueError(
                    f"The Bray-Curtis distance is infinite: {sample.row(partners[j])} is the negative of "
                    f"{sample.row(j + n - right.shape[0])}. It is meant for counts; choose another metric."
                )
    return prepared


def _hamming(sample: Sample, *, w: Any = None) -> Prepared:
    xp, (x, w) = namespace(sample.x), sample.weighted(w)
    if w is None:
        return Prepared(x, Formula(Term.UNEQUAL, divisor=x.shape[1]))
    return Prepared(x, Formula(Term.UNEQUAL, w / xp.sum(w)))


def _jaccard(sample: Sample, *, w: Any = None) -> Prepared:
    xp, (x, w) = namespace(sample.x), sample.weighted(w)
    return Prepared(xp.abs(xp.sign(x)), Formula(Term.JACCARD, w))


METRICS: dict[str, Callable[..., Prepared]] = {
    "euclidean": _summed(Term.SQUARE, root=True),
    "sqeuclidean": _summed(Term.SQUARE),
    "seuclidean": _seuclidean,
    "cityblock": _summed(Term.ABSOLUTE),
    "chebyshev": _summed(Term.LARGEST),
    "minkowski": _minkowski,
    "mahalanobis": _mahalanobis,
    "cosine": _cosine,
    "correlation": _correlation,
    "canberra": _summed(Term.CANBERRA, scale_free=True),
    "braycurtis": _braycurtis,
    "hamming": _hamming,
    "jaccard": _jaccard,
}


def prepare(
    metric: str, params: dict[str, Any], x: Array, y: Array = None, columns: Any = None, wide: bool = False
) -> Prepared:
    """The rows of `x`, followed by those of `y`, checked and ready for `metric`; if `wide`, in float64."""
    require_option(metric, "metric", METRICS)
    if params:
        accepted = list(inspect.signature(METRICS[metric]).parameters)[1:]
        if unknown := [name for name in params if name not in accepted]:
            raise TypeError(f"The {metric} metric has no parameter {unknown[0]!r}. It takes {accepted}.")
    rows = x if y is None else namespace(x).concat([x, y])
    if not math.isfinite(largest := largest_magnitude(rows)):
        require_finite(x, "x", columns=columns)
        require_finite(y, "y", columns=columns)
    with quiet_overflow():
        return METRICS[metric](
            Sample(rows, widest_float(x) if wide else x.dtype, largest, x.shape[0], columns), **params
        )
