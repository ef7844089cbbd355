"""Fitted principal components."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from .._arrays.autograd import detach
from .._arrays.columns import deviations
from .._arrays.linalg import matmul, squared_norms
from .._arrays.namespace import namespace, widen
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._input.batches import Batch
from .._input.dask import is_lazy
from .._input.names import names_where, require_same_rows
from .._input.types import Names
from .._moments.results import Moments
from .._moments.variances import ColumnMoments
from .._results.affine import affine
from .._results.base import Result
from .._results.new_rows import map_affine, map_rows
from .._results.summary import Summary, Table
from .._runtime.memory import require_memory
from .collinearity import Dependency, dependencies
from .n_components import parallel_thresholds, sample_size


def _ratio(a: Array, b: Array) -> Array:
    """``a / b``, or 0 where `b` is 0. A NaN is passed on."""
    xp = namespace(a)
    return a * xp.astype(b != 0, a.dtype) / xp.where(b != 0, b, 1.0)


def _like(a: Array, rows: Array) -> Array:
    return namespace(a).astype(a, rows.dtype, copy=False)


def _times(rows: Array, matrix: Array) -> Array:
    return matmul(rows, _like(matrix, rows))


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
        For a matrix without means, `mean` is 0 and no method takes rows.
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
    constant : array of bool (p,)
        The constant and dead variables, which are in no component.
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
    #: Maps centred rows to scores, which are whitened if asked but not yet turned back for ZCA.
    #: It and `zca` stay in the widest float if float32 would lose the scores of the smaller components.
    weights: Array = field(repr=False)
    #: The ZCA matrix, unless so few components are kept that applying them twice is cheaper.
    zca: Array = field(repr=False)
    moments: ColumnMoments = field(repr=False)

    @property
    def n(self) -> int | None:
        return self.moments.n

    @property
    def columns(self) -> Names | None:
        return self.moments.columns

    @property
    def constant(self) -> Array:
        return self.moments.constant

    @property
    def mean(self) -> Array:
        return namespace(self.scale).astype(self.moments.center, self.scale.dtype)

    @property
    def projection(self) -> Array:
        if self.whiten != "zca":
            return _like(self.weights, self.scale)
        if self.zca is not None:
            return _like(self.zca, self.scale)
        p = self.scale.shape[0]
        require_memory(8 * p * p, self.scale, f"The ZCA matrix of {p} columns", "Use transform() instead.")
        return matmul(_like(self.weights, self.scale), self.components)

    def _analysed_std(self) -> Array:
        """The standard deviations of the columns after scaling, in the widest float."""
        if self.standardize:
            return namespace(self.scale).astype(~self.constant, self.moments.center.dtype)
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
        self.moments._require_mean()
        return map_rows(function, x, "x", like=self.scale, width=self.scale.shape[0], columns=self.columns)

    def _standard_weights(self) -> Array:
        return self.weights if self.whiten else _ratio(self.weights, self.deviations)

    def _has_wide_weights(self) -> bool:
        return bool(self.weights.dtype != self.scale.dtype)

    def _scores(self, rows: Array, weights: Array) -> Array:
        weights = weights if self._has_wide_weights() else _like(weights, rows)
        return _like(affine(rows, weights, subtract=self.moments.center), rows)

    def _scaled(self, rows: Array) -> Array:
        center = self.moments.center
        z = deviations(rows, rounded := _like(center, rows))
        if rows.dtype != center.dtype:
            z += _like(detach(widen(rounded) - center), rows)
        return z / _like(self.scale, rows) if self.standardize else z

    def transform(self, x: Any) -> Array:
        """The scores of the rows of `x`, shape (n, k), or (n, p) for ZCA. Columns are matched by name."""
        self.moments._require_mean()
        if self.whiten == "zca" and self.zca is None:
            return self._map(lambda rows: _times(self._scores(rows, self.weights), self.components), x)
        if self._has_wide_weights():
            return self._map(
                lambda rows: self._scores(rows, self.weights if self.zca is None else self.zca), x
            )
        return map_affine(self.projection, x, "x", subtract=self.moments.center, columns=self.columns)

    def inverse_transform(self, scores: Any) -> Array:
        """The rows, in the original units, that the kept components rebuild from what `transform` gave."""
        self.moments._require_mean()
        weights, center = self.components * self.scale, self.moments.center
        if self.whiten:
            weights = weights * self.deviations[:, None]
        if self.whiten != "zca":
            return map_affine(weights, scores, "scores", add=center, columns=None)

        def rebuild(rows: Array) -> Array:
            return affine(_times(rows, self.components.T), _like(weights, rows), add=center)

        return map_rows(rebuild, scores, "scores", like=center, width=center.shape[0], columns=None)

    def hotelling_t2(self, x: Any) -> Array:
        """Each row's squared Mahalanobis distance from the mean within the kept components, shape (n,)."""
        weights = self._standard_weights()
        return self._map(lambda rows: squared_norms(self._scores(rows, weights)), x)

    def reconstruction_error(self, x: Any) -> Array:
        """Each row's squared distance from the kept components, after scaling (Q, or SPE), shape (n,)."""

        def error(rows: Array) -> Array:
            z = self._scaled(rows)
            return squared_norms(z - _times(_times(z, self.components.T), self.components))

        return self._map(error, x)

    def row_cos2(self, x: Any) -> Array:
        """The share of each row's squared distance from the mean that each component holds, shape (n, k)."""

        def cos2(rows: Array) -> Array:
            z = self._scaled(rows)
            return _ratio(_times(z, self.components.T) ** 2, squared_norms(z)[:, None])

        return self._map(cos2, x)

    def row_contributions(self, x: Any, *, weights: Any = None) -> Array:
        """Each row's share in each component's variance, shape (n, k). Over the fitted rows they sum to 1.

        A fit to weighted rows needs the `weights` of the rows of `x`, or 1 for the share of a single repeat.
        """
        if weights is None and self.moments.weighted:
            raise ValueError(
                "The fitted rows had weights, on which their contributions depend. Pass those of the rows "
                "of x as weights=..., or weights=1 for the share of a single repeat."
            )
        axes = self._standard_weights() / (sample_size(self.moments, "A row's contribution") - 1) ** 0.5
        shares = self._map(lambda rows: self._scores(rows, axes) ** 2, x)
        if weights is None or (isinstance(weights, Real) and weights == 1):
            return shares
        if is_lazy(x):
            raise TypeError("x is a Dask collection. Pass weights=1, and multiply each row by its weight.")
        require_same_rows(weights, "weights", x)
        return shares * _like(Batch.of(shares, weights=weights).weights, shares)[:, None]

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
        if not found and (constant := names_where(self.constant, self.columns)):
            parts.append(f"Constant: {constant}")
        parts += [f"Note: {dependency}." for dependency in found[:10]]
        if len(found) > 10:
            parts.append(f"Note: collinearity() lists {len(found) - 10} more.")
        return Summary(
            f"{'Correlation' if self.standardize else 'Covariance'} PCA of {rows}{p} columns", parts
        )
