"""Fitted principal components."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._backend import Array, Names, detach, matmul, namespace, require_memory, to_host, widen
from .._backend.columns import deviations
from .._backend.linalg import affine, by_rows
from .._moments import ColumnMoments, Moments
from .._result import Result
from .._rows import map_rows
from .._summary import Summary, Table
from .collinearity import Dependency, dependencies
from .retention import parallel_thresholds, sample_size


def _ratio(a: Array, b: Array) -> Array:
    """``a / b``, or 0 where `b` is 0. A NaN is passed on."""
    xp = namespace(a)
    return a * xp.astype(b != 0, a.dtype) / xp.where(b != 0, b, 1.0)


@dataclass(frozen=True, eq=False, repr=False)
class PCA(Result):
    """The principal components of a table of p variables, of which k are kept.

    Attributes
    ----------
    n_components : int
        k.
    rank : int
        The number of components whose variance is not zero. Any kept beyond it are rows of zeros.
    eigenvalues, explained_ratio : array (p,)
        The variance of every component, kept or not, and its share of the total.
    components : array (k, p)
        Unit eigenvectors as rows, each with a positive sum.
    loadings : array (p, k)
        The correlation of each variable with each component.
    cos2, communalities : array (p, k), (p,)
        The share of each variable's variance that each component, and all kept ones, account for.
    contributions : array (p, k)
        Each variable's share in each component. Columns sum to 1.
    deviations : array (k,)
        The standard deviations of the kept components.
    mean, scale : array (p,)
        What is subtracted from each column, and what it is then divided by: 1 unless standardised.
        The mean of a fit to a matrix is 0.
    std : array (p,)
        The standard deviations of the variables.
    projection : array (p, k), or (p, p) for ZCA
        The whole linear map: ``transform(x)`` is ``(x - mean) @ projection``.
    thresholds : array (p,) or None
        What the eigenvalues had to exceed under ``"kaiser"`` or ``"parallel"``.
    standardize : bool
    whiten : bool or "zca"
    n : int or None
        The number of observations.
    columns : tuple or None
        The names of the variables.
    moments : Moments
        The summary that was analysed. With fewer rows than columns, it has no cross-products.
    """

    n_components: int
    rank: int
    eigenvalues: Array
    components: Array
    standardize: bool
    whiten: bool | str
    thresholds: Array = field(repr=False)
    explained_ratio: Array = field(repr=False)
    deviations: Array = field(repr=False)
    scale: Array = field(repr=False)
    std: Array = field(repr=False)
    #: Maps centred rows to scores, which are whitened if asked but not yet turned back for ZCA.
    weights: Array = field(repr=False)
    moments: ColumnMoments = field(repr=False)

    @property
    def n(self) -> int | None:
        return self.moments.n

    @property
    def columns(self) -> Names | None:
        return self.moments.columns

    @property
    def mean(self) -> Array:
        return namespace(self.scale).astype(self.moments.center, self.scale.dtype)

    @property
    def projection(self) -> Array:
        if self.whiten != "zca":
            return self.weights
        p = self.scale.shape[0]
        require_memory(8 * p * p, self.scale, f"The ZCA matrix of {p} columns", "Use transform() instead.")
        return matmul(self.weights, self.components)

    def _analysed_std(self) -> Array:
        """The standard deviations of the columns after scaling, in the widest float."""
        if self.standardize:
            return namespace(self.scale).astype(~self.moments.constant, self.moments.center.dtype)
        return self.moments.spread()

    @property
    def loadings(self) -> Array:
        loadings = _ratio(widen(self.components.T * self.deviations), self._analysed_std()[:, None])
        return namespace(loadings).astype(loadings, self.scale.dtype, copy=False)

    @property
    def cos2(self) -> Array:
        return self.loadings**2

    @property
    def communalities(self) -> Array:
        return namespace(self.scale).sum(self.cos2, axis=1)

    @property
    def contributions(self) -> Array:
        return self.components.T**2

    def _map(self, function: Callable[[Array], Array], x: Any) -> Array:
        return map_rows(function, x, "x", like=self.scale, width=self.scale.shape[0], columns=self.columns)

    def _apply(self, rows: Array, weights: Array) -> Array:
        weights = namespace(rows).astype(weights, rows.dtype, copy=False)
        return affine(rows, weights, subtract=self.moments.center, spread=self.std)

    def _standard_scores(self, rows: Array) -> Array:
        return self._apply(rows, self.weights if self.whiten else _ratio(self.weights, self.deviations))

    def _measure(self, function: Callable[[Array, Array], Array], x: Any) -> Array:
        """`function` of the centred, scaled rows of `x` and of the components, in the precision of `x`."""
        xp, center = namespace(self.scale), self.moments.center

        def measure(rows: Array) -> Array:
            axes, scale, mean = (xp.astype(a, rows.dtype) for a in (self.components, self.scale, center))
            excess = xp.astype(detach(widen(mean) - center), rows.dtype)

            def tile(part: Array) -> Array:
                z = deviations(part, mean)
                if rows.dtype != center.dtype:
                    z += excess
                return function(z / scale if self.standardize else z, axes)

            return by_rows(tile, rows)

        return self._map(measure, x)

    def transform(self, x: Any) -> Array:
        """The scores of the rows of `x`, shape (n, k), or (n, p) for ZCA. Columns are matched by name."""

        def scores(rows: Array) -> Array:
            if self.whiten != "zca":
                return self._apply(rows, self.weights)
            k, p = self.components.shape
            if rows.shape[0] > p and 2 * k > p:
                return self._apply(rows, self.projection)
            back = namespace(rows).astype(self.components, rows.dtype, copy=False)
            return affine(self._apply(rows, self.weights), back)

        return self._map(scores, x)

    def inverse_transform(self, scores: Any) -> Array:
        """The rows, in the original units, that the kept components rebuild from what `transform` gave."""
        xp, zca = namespace(self.scale), self.whiten == "zca"
        weights = self.components * self.scale
        if self.whiten:
            weights = weights * self.deviations[:, None]

        def rebuild(rows: Array) -> Array:
            if zca:
                rows = affine(rows, xp.astype(self.components.T, rows.dtype, copy=False))
            return affine(rows, xp.astype(weights, rows.dtype, copy=False), add=self.moments.center)

        width = self.components.shape[1 if zca else 0]
        return map_rows(rebuild, scores, "scores", like=self.scale, width=width, columns=None)

    def hotelling_t2(self, x: Any) -> Array:
        """Each row's squared Mahalanobis distance from the mean within the kept components, shape (n,)."""
        return self._map(lambda rows: _squared_lengths(self._standard_scores(rows)), x)

    def reconstruction_error(self, x: Any) -> Array:
        """Each row's squared distance from the kept components, after scaling (Q, or SPE), shape (n,)."""
        return self._measure(lambda z, axes: _squared_lengths(z - matmul(matmul(z, axes.T), axes)), x)

    def row_cos2(self, x: Any) -> Array:
        """The share of each row's squared distance from the mean that each component holds, shape (n, k)."""
        return self._measure(lambda z, axes: _ratio(matmul(z, axes.T) ** 2, _squared_lengths(z)[:, None]), x)

    def row_contributions(self, x: Any) -> Array:
        """Each row's share in each component's variance, shape (n, k). Over the fitted rows they sum to 1."""
        divisor = sample_size(self.moments, "A row's contribution") - 1
        return self._map(lambda rows: self._standard_scores(rows) ** 2 / divisor, x)

    def parallel_thresholds(self, seed: int = 0) -> Array:
        """What each eigenvalue exceeds 5% of the time if the variables are independent, shape (p,)."""
        thresholds = parallel_thresholds(detach(self._analysed_std()), self.moments, seed)
        return namespace(thresholds).astype(thresholds, self.scale.dtype)

    def collinearity(self, threshold: float = 0.01) -> list[Dependency]:
        """The variables behind each eigenvalue of the correlation matrix that is at most `threshold`.

        Exact dependencies come first. A constant column is a dependency of one variable.
        """
        if not 0 <= threshold < 1:
            raise ValueError(f"threshold must be at least 0 and below 1, not {threshold!r}.")
        if not isinstance(self.moments, Moments):
            raise ValueError(
                f"With {self.n} rows and {self.scale.shape[0]} columns, any {self.n} of the columns are "
                "collinear, so there is nothing to single out. Fit fewer columns than rows."
            )
        return dependencies(self.moments, threshold)

    def summary(self) -> Summary:
        """The variances, the loadings and any collinearity, as text that a notebook shows as tables."""
        k, p = self.components.shape
        shown = min(p, max(k, self.n or p)) if self.moments.has_mean else p
        ratio = to_host(self.explained_ratio)[:shown]
        variances = {
            "Component": [f"PC{j + 1}" for j in range(shown)],
            "Eigenvalue": self.eigenvalues[:shown],
            "Share": ratio,
            "Cumulative": ratio.cumsum(),
        }
        if self.thresholds is not None:
            variances["Threshold"] = self.thresholds[:shown]
        loadings = {f"PC{j + 1}": column for j, column in enumerate(to_host(self.loadings).T)}
        rows = "" if self.n is None else f"{self.n} rows and "
        parts: list[str | Table] = [
            f"Kept: {k} component(s), with {ratio[:k].sum():.2%} of the variance. Rank: {self.rank}.",
            Table("Variances", variances),
            Table(
                "Loadings (correlations)",
                {"Variable": self.columns or range(p), **loadings, "Communality": self.communalities},
            ),
        ]
        found = self.collinearity() if isinstance(self.moments, Moments) and shown == p != self.n else []
        parts += [f"Note: {dependency}." for dependency in found[:10]]
        if len(found) > 10:
            parts.append(f"Note: collinearity() lists {len(found) - 10} more.")
        return Summary(
            f"{'Correlation' if self.standardize else 'Covariance'} PCA of {rows}{p} columns", parts
        )


def _squared_lengths(rows: Array) -> Array:
    return namespace(rows).vecdot(rows, rows)
