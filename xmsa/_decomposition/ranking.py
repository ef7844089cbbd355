"""Rows ranked by a composite score."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from .._arrays.core import device, float_dtype, namespace, to_host, widen
from .._arrays.indexing import inverse_permutation
from .._arrays.linalg import matmul
from .._arrays.types import Array, ArrayT
from .._errors import InputError
from .._input.host import through_numpy
from .._input.missing import Missing
from .._input.types import Names, Rows
from .._messages import Code, Message
from .._moments.floats import eps_of
from .._results.affine import affine
from .._results.base import Result
from .._results.new_rows import map_rows
from .._results.summary import Summary, Table
from .._scaling.fitted import Scaler, scale_rows
from .._scaling.kinds import merit
from .components import PCA

Method = Literal["pca", "efficacy"]


def component_weights(fit: PCA) -> Array:
    """The sum of the components' weights times their shares, as a column."""
    return matmul(widen(fit.weights), widen(fit.explained_ratio[: fit.n_components])[:, None])


def component_scores(fit: PCA, oriented: Array) -> Array:
    """The sum of the components times their shares: in the widest float, so that float32 ties no rows."""
    return affine(oriented, component_weights(fit), subtract=fit.moments.center)[:, 0]


def efficacy_scores(scaler: Scaler, x: Array) -> Array:
    """The score of each value, in the widest float."""
    return scaler._map(scale_rows, widen(x), summed=False)[0]


def weighted_sums(scores: Array, weights: Array) -> Array:
    return namespace(scores).sum(scores * weights, axis=1)


@through_numpy
def rank(scores: Array) -> tuple[Array, Array]:
    """The competition ranks of `scores`, and the positions from best to worst."""
    xp = namespace(scores)
    n = scores.shape[0]
    order = xp.argsort(-scores, stable=False)
    ordered = xp.take(scores, order)
    rounding = 64 * eps_of(scores) * max(float(ordered[0]), -float(ordered[-1]))
    drops = ordered[:-1] - ordered[1:] > rounding
    places = inverse_permutation(order)
    if bool(xp.all(drops)):
        return places + 1, order
    tier = xp.cumulative_sum(xp.astype(drops, order.dtype), include_initial=True)
    ranks = xp.take(xp.searchsorted(tier, tier), places) + 1
    return ranks, xp.argsort(ranks * n + xp.arange(n, device=device(ranks)), stable=False)


def fragile_message(fragile: tuple[int, ...]) -> Message:
    names = [f"PC{j + 1}" for j in fragile]
    return Message(
        "The sign of {components} is fragile: within sampling error, its entries sum to zero or its variance "
        "is tied. Another sample of rows could flip it and change the ranks. Keep fewer components, or pass "
        "{option} to see how far the ranks move.",
        components=", ".join(names if len(names) <= 10 else [*names[:10], "..."]),
        option=Code("bootstrap", 1000),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Composite(Result[ArrayT]):
    """The scores and ranks of n rows on p indicators, from k principal components or from efficacy scores.

    Attributes
    ----------
    scores : array (n,)
        The weighted sums of the component scores or the efficacy scores; NaN for a `dropped` row.
    ranks : array of int (n,)
        1 is best. Scores that are equal up to rounding share the best rank among them, as in 1, 2, 2, 4.
        A dropped row has -1.
    order : array of int
        The positions of the rows that have a rank, best first. Tied rows keep their order.
    weights : array (k,) or (p,)
        Each kept component's share of the total variance, or each indicator's share in the score.
    pca : PCA or None
        The correlation PCA of the oriented columns, if `method` is ``"pca"``.
    scaler : Scaler or None
        What gives the efficacy score of each value, if `method` is ``"efficacy"``.
    fragile : tuple of int
        The kept components, counted from 0, whose sign or direction is within sampling error of another.
    rank_intervals : array of int (n, 2) or None
        With `bootstrap`, the best and worst rank of each row in the central 95% of the resamples.
    sign_flips : array (k,) or None
        With `bootstrap`, the share of the resamples in which each component pointed the other way.
    rows : tuple or None
        The index of a pandas table. `ranking` has it best first.
    missing : str
        What a NaN does, in `transform` too.
    dropped : array of int or None
        The positions of the rows that have no score for their gaps, if there are any.

    Notes
    -----
    The properties are `net_weights`, `ranking`, `method`, `columns` and `n_dropped`.
    """

    scores: ArrayT
    ranks: ArrayT
    order: ArrayT
    weights: ArrayT
    pca: PCA[ArrayT] | None = None
    scaler: Scaler[ArrayT] | None = None
    fragile: tuple[int, ...] = ()
    rank_intervals: ArrayT | None = None
    sign_flips: ArrayT | None = field(default=None, repr=False)
    rows: Names | None = None
    missing: Missing = field(default="raise", repr=False)
    dropped: ArrayT | None = field(default=None, repr=False)
    #: The argument of `merit` that orients the columns. Files before format 3 lack it.
    ideal: Array | None = field(default=None, repr=False)
    #: With ``missing="pairwise"``, the values that gaps count as.
    fill: Array | None = field(default=None, repr=False)

    @property
    def _fit(self) -> Any:
        return self.pca or self.scaler

    @property
    def method(self) -> Method:
        """What was combined."""
        return "efficacy" if self.pca is None else "pca"

    @property
    def columns(self) -> Names | None:
        """The names of the indicators, if they have any."""
        return self._fit.columns

    @property
    def n_dropped(self) -> int:
        """The number of `dropped` rows."""
        return 0 if self.dropped is None else self.dropped.shape[0]

    @property
    def net_weights(self) -> ArrayT:
        """What a unit of each indicator's oriented z-score, or efficacy score, adds to the score, shape (p,).

        A negative one means that a better value lowers the score.
        """
        return self.weights if self.pca is None else matmul(self.weights, self.pca.components)

    @property
    def ranking(self) -> Names:
        """The rows best first: by name if they have names, else by position."""
        order = to_host(self.order).tolist()
        return tuple(order if self.rows is None else (self.rows[i] for i in order))

    def transform(self, x: Rows[ArrayT]) -> ArrayT:
        """The scores of the rows of `x` on the fitted scale, shape (n,). Columns are matched by name."""
        if (ideal := self.ideal) is None:
            raise InputError(
                None,
                "This result was saved by a release that did not keep the kinds of its columns, so it cannot "
                "score new rows. Call composite() again.",
            )

        def score(rows: Array) -> Array:
            if self.pca is None:
                scores = weighted_sums(efficacy_scores(self._fit, rows), widen(self.weights))
            else:
                scores = component_scores(self.pca, merit(rows, ideal))
            return namespace(rows).astype(scores, float_dtype(rows), copy=False)

        p = ideal.shape[1]
        return map_rows(
            score, x, "x", like=ideal, width=p, columns=self.columns, missing=self.missing, fill=self.fill
        )

    def _rows_table(self, order: Any) -> Table:
        table = {
            "Row": order if self.rows is None else [self.rows[i] for i in order],
            "Rank": to_host(self.ranks)[order],
            "Score": to_host(self.scores)[order],
        }
        if self.rank_intervals is not None:
            table["Best (2.5%)"], table["Worst (97.5%)"] = to_host(self.rank_intervals)[order].T
        return Table("Ranking", table)

    def _main_table(self) -> Table:
        return self._rows_table(np.arange(self.scores.shape[0]))

    def summary(self) -> Summary:
        """The ranking and the weights, as text that a notebook shows as tables."""
        weights, net = to_host(self.weights), to_host(self.net_weights)
        notes = [f"Incomplete rows dropped: {self.n_dropped}"] if self.n_dropped else []
        tables = [self._rows_table(to_host(self.order))]
        if self.pca is None:
            notes.insert(0, "Weighted means of efficacy scores: 60 is unacceptable, and 100 satisfactory.")
        else:
            notes.insert(0, f"From {len(weights)} component(s), with {weights.sum():.2%} of the variance.")
            components = {
                "Component": [f"PC{j + 1}" for j in range(len(weights))],
                "Eigenvalue": self.pca.eigenvalues[: len(weights)],
                "Weight": weights,
            }
            if self.sign_flips is not None:
                components["Sign flips"] = self.sign_flips
            tables.append(Table("Components", components))
        if self.fragile:
            notes.append(f"Note: {fragile_message(self.fragile)}")
        tables.append(Table("Indicators", {"Indicator": self.columns or range(len(net)), "Net weight": net}))
        heading = f"Composite scores of {self.order.shape[0]} rows and {len(net)} columns"
        return Summary(heading, [*notes, *tables])
