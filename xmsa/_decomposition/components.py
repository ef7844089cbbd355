"""Fitted principal components."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, TypeAlias

from .._arrays.columns import deviations
from .._arrays.core import detach, namespace, to_host, widen
from .._arrays.floats import zero_as_one
from .._arrays.indexing import filled
from .._arrays.linalg import matmul, squared_norms
from .._arrays.types import Array, ArrayT
from .._errors import InputError, InputTypeError
from .._input.batches import Batch
from .._input.dask import is_lazy
from .._input.missing import Missing
from .._input.names import names_where, require_same_rows
from .._input.stacks import is_stack, map_stack
from .._input.types import Names, Rows
from .._moments.results import ColumnMoments, Moments
from .._results.affine import affine
from .._results.base import Result
from .._results.new_rows import map_affine, map_rows
from .._results.summary import Summary, Table
from .._runtime.loading import cached_property
from .._runtime.memory import require_memory
from .collinearity import Dependency, dependencies
from .n_components import parallel_thresholds, sample_size
from .spectrum import column_scale, moments_spectrum

Whitening: TypeAlias = bool | Literal["zca"]


def _cast(a: Array, like: Array) -> Any:
    return namespace(a).astype(a, like.dtype, copy=False)


def _times(rows: Array, matrix: Array) -> Array:
    return matmul(rows, _cast(matrix, rows))


def padded(a: Array, size: int, dtype: Any) -> Any:
    """`a` in `dtype`, with its last axis cut, or filled with zeros, to `size`."""
    xp = namespace(a)
    a = xp.astype(a, dtype, copy=False)
    if a.shape[-1] >= size:
        return a[..., :size]
    return xp.concat([a, filled((*a.shape[:-1], size - a.shape[-1]), 0.0, a)], axis=-1)


def zca_matrix(weights: Array, components: Array, whiten: Whitening) -> Array | None:
    """The p x p matrix for ZCA, unless so few components are kept that applying them twice is cheaper."""
    k, p = components.shape
    return (
        _cast(matmul(widen(weights), widen(components)), weights) if whiten == "zca" and 2 * k > p else None
    )


@dataclass(frozen=True, eq=False, repr=False)
class PCA(Result[ArrayT]):
    """The principal components of a table of p variables, of which k are kept.

    Attributes
    ----------
    n_components : int
        k.
    components : array (k, p)
        Unit eigenvectors as rows, each with a positive sum.
    deviations : array (k,)
        The standard deviations of the kept components.
    scale : array (p,)
        What each centred column is divided by: 1 unless standardised.
    thresholds : array (p,) or None
        What the eigenvalues had to exceed under ``"kaiser"`` or ``"parallel"``.
    standardize : bool
        Whether the correlations were analysed.
    whiten : bool or "zca"
        How the scores are whitened.
    missing : str
        What a NaN in new rows does. ``"raise"``: it is an error. ``"drop"``: the row gets NaN.
        ``"pairwise"``: it counts as its column's mean.
    effective_n : int or None
        After a pairwise fit to rows with gaps, the harmonic mean of the pairs' counts, for parallel analysis.
    moments : Moments
        The summary that was analysed. With fewer rows than columns, it has no cross-products. Nor has it
        once saved, if there are over 512 columns and fewer than a quarter as many components.

    Notes
    -----
    The properties are `eigenvalues`, `explained_ratio`, `rank`, `shares`, `loadings`, `cos2`,
    `communalities`, `contributions`, `mean`, `projection`, `constant`, `n`, `dropped`, `n_dropped` and
    `columns`. If few components of many columns were asked for, the first three wait until one is used.
    """

    n_components: int
    components: ArrayT
    standardize: bool
    whiten: Whitening
    thresholds: ArrayT | None = field(repr=False)
    deviations: ArrayT = field(repr=False)
    scale: ArrayT = field(repr=False)
    #: Maps centred rows to scores, which are whitened if asked but not yet turned back for ZCA.
    #: It and `zca` stay in the widest float if float32 would lose the scores of the smaller components.
    weights: Array = field(repr=False)
    zca: Array | None = field(repr=False, compare=False)
    moments: ColumnMoments = field(repr=False)
    missing: Missing = field(repr=False)
    effective_n: int | None = field(repr=False)
    #: These are None if only the kept components have been found.
    _rank: int | None = field(repr=False)
    _eigenvalues: Array | None = field(repr=False)

    @cached_property
    def _rank_and_eigenvalues(self) -> tuple[int, Any]:
        if self._rank is not None:
            return self._rank, self._eigenvalues
        summary: Any = self.moments
        values = moments_spectrum(summary, column_scale(summary, self.standardize), self.standardize).values
        return values.shape[0], padded(values, self.scale.shape[0], self.scale.dtype)

    def _shown_names(self) -> list[str]:
        count, *others = super()._shown_names()
        return [count, *others] if self._rank is None else [count, "rank", "eigenvalues", *others]

    @property
    def rank(self) -> int:
        """The number of components whose variance is not zero. Any kept beyond it are rows of zeros."""
        return self._rank_and_eigenvalues[0]

    @property
    def eigenvalues(self) -> ArrayT:
        """The variance of every component, kept or not, shape (p,)."""
        return self._rank_and_eigenvalues[1]

    @property
    def shares(self) -> ArrayT:
        """The `explained_ratio` of the kept components, shape (k,). It needs no other eigenvalue."""
        total = namespace(self.scale).sum(self._analysed_std() ** 2)
        return _cast(widen(self.deviations) ** 2 / zero_as_one(total), self.scale)

    @property
    def explained_ratio(self) -> ArrayT:
        """Every component's share of the total variance, shape (p,)."""
        return self.eigenvalues / zero_as_one(namespace(self.scale).sum(self.eigenvalues))

    @property
    def n(self) -> int | None:
        """The number of observations, if it is known."""
        return self.moments.n

    @property
    def dropped(self) -> ArrayT | None:
        """The positions of the rows that were left out for their gaps, if there were any."""
        return self.moments.dropped

    @property
    def n_dropped(self) -> int:
        """The number of `dropped` rows."""
        return self.moments.n_dropped

    @property
    def columns(self) -> Names | None:
        """The names of the variables, if they have any."""
        return self.moments.columns

    @property
    def constant(self) -> ArrayT:
        """The mask of the constant and dead variables, which are in no component, shape (p,)."""
        return self.moments.constant

    @property
    def mean(self) -> ArrayT:
        """What is subtracted from each column, shape (p,). For a matrix without means it is 0."""
        return namespace(self.scale).astype(self.moments.center, self.scale.dtype)

    @property
    def projection(self) -> ArrayT:
        """The map of ``transform(x)``, which is ``(x - mean) @ projection``: (p, k), or (p, p) for ZCA."""
        if (matrix := self._matrix()) is not None:
            return _cast(matrix, self.scale)
        p = self.scale.shape[0]
        require_memory(8 * p * p, self.scale, f"The ZCA matrix of {p} columns", "Use transform() instead.")
        return _cast(matmul(_cast(self.weights, self.scale), self.components), self.scale)

    def _matrix(self) -> Array | None:
        """The `projection` as it is held, if it is."""
        return self.zca if self.whiten == "zca" else self.weights

    def _analysed_std(self) -> Array:
        """The standard deviations of the columns after scaling, in the widest float."""
        if self.standardize:
            return namespace(self.scale).astype(~self.moments.constant, self.moments.center.dtype)
        return self.moments.spread()

    @property
    def loadings(self) -> ArrayT:
        r"""The correlations $v_{ij} \sqrt{\lambda_j} / s_i$ of variables with components, shape (p, k)."""
        covariances = widen(self.components.T * self.deviations)
        return _cast(covariances / zero_as_one(self._analysed_std())[:, None], self.scale)

    @property
    def cos2(self) -> ArrayT:
        """The squared `loadings`: the share of each variable's variance in each component."""
        return self.loadings**2

    @property
    def communalities(self) -> ArrayT:
        """The share of each variable's variance that the kept components account for, shape (p,)."""
        return namespace(self.scale).sum(self.cos2, axis=1)

    @property
    def contributions(self) -> ArrayT:
        """Each variable's share $v_{ij}^2$ in each component, shape (p, k). Columns sum to 1."""
        return self.components.T**2

    def _map(self, function: Callable[[Array], Array], x: Any) -> Any:
        self.moments._require_mean()
        center, p = self.moments.center, self.scale.shape[0]
        return map_rows(
            function,
            x,
            "x",
            like=self.scale,
            width=p,
            columns=self.columns,
            missing=self.missing,
            fill=center,
        )

    def _standard_weights(self) -> Array:
        return self.weights if self.whiten else self.weights / zero_as_one(self.deviations)

    def _scores(self, rows: Array, weights: Array) -> Array:
        if self.weights.dtype == self.scale.dtype:  # Wider weights stay so.
            weights = _cast(weights, rows)
        return _cast(affine(rows, weights, subtract=self.moments.center), rows)

    def _scaled(self, rows: Array) -> Array:
        center = self.moments.center
        rounded = _cast(center, rows)
        z = deviations(rows, rounded)
        if rows.dtype != center.dtype:
            z += _cast(detach(widen(rounded) - center), rows)
        return z / _cast(self.scale, rows) if self.standardize else z

    def transform(self, x: Rows[ArrayT]) -> ArrayT:
        """The scores of the rows of `x`, shape (n, k), or (n, p) for ZCA. Columns are matched by name.

        A [stack](conventions.md#stacks-of-matrices) keeps its leading dimensions, as in the other
        methods that take rows.
        """
        self.moments._require_mean()
        if (matrix := self._matrix()) is None:
            return self._map(lambda rows: _times(self._scores(rows, self.weights), self.components), x)
        if matrix.dtype != self.scale.dtype:
            return self._map(lambda rows: self._scores(rows, matrix), x)
        return map_affine(
            matrix, x, "x", subtract=self.moments.center, columns=self.columns, missing=self.missing
        )

    def _inverse_weights(self) -> Array:
        """What maps the scores, not turned back for ZCA, to centred rows: shape (k, p)."""
        weights = self.components * self.scale
        return weights * self.deviations[:, None] if self.whiten else weights

    def inverse_transform(self, scores: Rows[ArrayT]) -> ArrayT:
        """The rows, in the original units, that the kept components rebuild from what `transform` gave."""
        self.moments._require_mean()
        center = self.moments.center
        missing: Missing = "raise" if self.missing == "raise" else "drop"
        weights = self._inverse_weights()
        if self.whiten != "zca":
            return map_affine(weights, scores, "scores", add=center, columns=None, missing=missing)

        def rebuild(rows: Array) -> Array:
            return affine(_times(rows, self.components.T), _cast(weights, rows), add=center)

        return map_rows(
            rebuild, scores, "scores", like=center, width=center.shape[0], columns=None, missing=missing
        )

    def hotelling_t2(self, x: Rows[ArrayT]) -> ArrayT:
        """Each row's squared Mahalanobis distance from the mean within the kept components, shape (n,)."""
        weights = self._standard_weights()
        return self._map(lambda rows: squared_norms(self._scores(rows, weights)), x)

    def reconstruction_error(self, x: Rows[ArrayT]) -> ArrayT:
        """Each row's squared distance from the kept components, after scaling (Q, or SPE), shape (n,)."""

        def error(rows: Array) -> Array:
            z = self._scaled(rows)
            return squared_norms(z - _times(_times(z, self.components.T), self.components))

        return self._map(error, x)

    def row_cos2(self, x: Rows[ArrayT]) -> ArrayT:
        """The share of each row's squared distance from the mean that each component holds, shape (n, k)."""

        def cos2(rows: Array) -> Array:
            z = self._scaled(rows)
            return _times(z, self.components.T) ** 2 / zero_as_one(squared_norms(z))[:, None]

        return self._map(cos2, x)

    def row_contributions(self, x: Rows[ArrayT], *, weights: Any = None) -> ArrayT:
        """Each row's share in each component's variance, shape (n, k). Over the fitted rows they sum to 1.

        A fit to weighted rows needs the `weights` of the rows of `x`, or 1 for the share of a single repeat.
        """
        if weights is None and self.moments.weighted:
            raise InputError(
                "weights",
                "The fitted rows had weights, on which their contributions depend. Pass those of the rows "
                "of x as weights=..., or weights=1 for the share of a single repeat.",
            )
        if weights is not None and is_stack(x):
            shape = (x.shape[-2], self.components.shape[0])
            return map_stack(lambda matrix: self.row_contributions(matrix, weights=weights), {"x": x}, shape)
        axes = self._standard_weights() / (sample_size(self.moments, "A row's contribution") - 1) ** 0.5
        shares = self._map(lambda rows: self._scores(rows, axes) ** 2, x)
        if weights is None or (isinstance(weights, Real) and weights == 1):
            return shares
        if is_lazy(x):
            raise InputTypeError(
                "x", "x is a Dask collection. Pass weights=1, and multiply each row by its weight."
            )
        require_same_rows(weights, "weights", x)
        checked: Any = Batch.of(shares, weights=weights).weights
        return shares * _cast(checked, shares)[:, None]

    def parallel_thresholds(self, seed: int = 0) -> ArrayT:
        """What each eigenvalue exceeds 5% of the time if the variables are independent, shape (p,)."""
        std = detach(self._analysed_std())
        return _cast(parallel_thresholds(std, self.moments, seed, self.effective_n), self.scale)

    def collinearity(self, threshold: float = 0.01) -> list[Dependency]:
        """The variables behind each eigenvalue of the correlation matrix that is at most `threshold`.

        Exact dependencies come first. A constant column is a dependency of one variable.
        It needs the cross-products in `moments`.
        """
        if not 0 <= threshold < 1:
            raise InputError("threshold", f"threshold must be at least 0 and below 1, not {threshold!r}.")
        if isinstance(self.moments, Moments):
            return dependencies(self.moments, threshold)
        p = self.scale.shape[0]
        if self.n is not None and self.n < p:
            raise InputError(
                None,
                f"With {self.n} rows and {p} columns, any {self.n} of the columns are collinear, so there is "
                "nothing to single out. Fit fewer columns than rows.",
            )
        raise InputError(
            None,
            f"This fit was saved without the cross-products of its {p} columns, which collinearity() needs. "
            "Call it before saving, or save fit.moments too and pass them to pca().",
        )

    def _main_table(self) -> Table:
        loadings = {f"PC{j + 1}": column for j, column in enumerate(to_host(self.loadings).T)}
        variables = self.columns or range(self.scale.shape[0])
        return Table(
            "Loadings (correlations)", {"Variable": variables, **loadings, "Communality": self.communalities}
        )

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
        rows = "" if self.n is None else f"{self.n} rows and "
        parts: list[str | Table] = [
            f"Kept: {k} component(s), with {ratio[:k].sum():.2%} of the variance. Rank: {self.rank}.",
            *([f"Incomplete rows dropped: {self.n_dropped}"] if self.n_dropped else []),
            Table("Variances", variances),
            self._main_table(),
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
