"""The search of stepwise selection. It makes discrete choices among small matrices, on the host."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from .._arrays.core import to_host
from .._arrays.floats import zero_as_one
from .._arrays.linalg import column_norms, invert_upper, r_factor, squared_norms
from .._moments.floats import ROUNDING, eps_of
from .solvers.qr import QRSummary
from .solvers.rank import Dependence, triangulate

Direction = Literal["both", "backward", "forward"]

#: Values of the criterion within this of each other are tied, as in R.
_TIED = 1e-7


class Fit(NamedTuple):
    """The rank of a model's slopes, and its residual sum of squares as a share of the total."""

    rank: int
    unexplained: float


class Step(NamedTuple):
    """The model after a `term` was added or dropped; None for the first."""

    term: int | None
    terms: list[int]
    fit: Fit


def _projections(blocks: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Those of `vector` on the span of the rows of each of the `blocks`, which are independent."""
    if blocks.shape[1] == 1:
        rows = blocks[:, 0, :]
        return rows * (rows @ vector / np.vecdot(rows, rows))[:, None]
    bases = np.linalg.qr(blocks.mT).Q
    return np.einsum("tij,tj->ti", bases, vector @ bases)


class Submodels:
    """The regressions of one response on subsets of the `terms`, which are runs of a summary's columns."""

    def __init__(self, summary: QRSummary, terms: Sequence[range]) -> None:
        self.summary = summary
        self.starts = np.array([columns.start for columns in terms])
        self.sizes = np.array([len(columns) for columns in terms])
        full = triangulate(summary)
        self.rank = len(full.kept)
        is_free = np.isin(np.arange(summary.variables.p), full.kept)
        if 0 < self.rank < summary.variables.p:
            dependence = Dependence.of(summary, full)
            is_free[full.kept] = np.all(np.abs(to_host(dependence.coef)) <= dependence.errors, axis=1)
        #: The terms whose columns take part in no dependence, and so add their number to any model's rank.
        self.is_free = np.logical_and.reduceat(is_free, self.starts)

        y = np.concat([summary.y, summary.residual_norms[None, :]])
        self.y_norm = float(column_norms(y)[0]) or 1.0
        x = np.concat([summary.x / zero_as_one(column_norms(summary.x)), np.zeros_like(summary.x[:1])])
        self.root = r_factor(np.concat([x, y / self.y_norm], axis=1))
        # Below this, residuals are rounding errors, which must not decide between exact fits.
        variables, slopes = summary.variables, np.abs(full.inverse @ full.effects)[:, 0]
        noise = variables.noise()[full.kept] @ slopes + eps_of(x) * variables.y_norms(centred=False)[0]
        self.least = max(ROUNDING * float(noise) / self.y_norm, eps_of(x)) ** 2

    def columns(self, terms: Sequence[int] | np.ndarray) -> np.ndarray:
        is_chosen = np.zeros(len(self.sizes), bool)
        is_chosen[terms] = True
        return np.flatnonzero(is_chosen.repeat(self.sizes))

    def _independent(self, terms: list[int]) -> np.ndarray:
        columns = self.columns(terms)
        if self.is_free[terms].all():
            return columns
        return columns[triangulate(self.summary.of_columns(columns)).kept]

    def fit(self, terms: list[int]) -> Fit:
        kept = self._independent(terms)
        return Fit(len(kept), max(r_factor(self.root[:, [*kept, -1]])[-1, -1] ** 2, self.least))

    def _blocks(
        self, terms: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The `terms` of each size in turn, with their parts of the `rows`, which stand for the `columns`."""
        for size in set(self.sizes[terms].tolist()):
            alike = terms[self.sizes[terms] == size]
            yield alike, rows[np.searchsorted(columns, self.starts[alike])[:, None] + np.arange(size)]

    def neighbours(
        self, terms: list[int], drops: list[int], adds: list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The fields of the `Fit` without each of the `drops`, and with each of the `adds`.

        One QR gives them for all free terms. The others are fitted afresh.
        """
        moves = np.array([*drops, *adds], np.int64)
        is_free = self.is_free[moves]
        free_drops, free_adds = np.split(moves[is_free], [is_free[: len(drops)].sum()])
        kept, offered = self._independent(terms), self.columns(free_adds)
        k = len(kept)
        r = r_factor(self.root[:, np.concat([kept, offered, [-1]])])
        effects, residuals = r[:k, -1], r[k:, -1]

        ranks = k + self.sizes
        ranks[drops] = k - self.sizes[drops]
        unexplained = np.empty(len(ranks))
        if len(free_drops):
            for alike, blocks in self._blocks(free_drops, invert_upper(r[:k, :k]), kept):
                unexplained[alike] = residuals @ residuals + squared_norms(_projections(blocks, effects))
        for alike, blocks in self._blocks(free_adds, r[k:, k:].T, offered):
            unexplained[alike] = squared_norms(residuals - _projections(blocks, residuals))
        for term in moves[~is_free].tolist():
            ranks[term], unexplained[term] = self.fit(_toggled(terms, term))
        return ranks[moves], np.maximum(unexplained[moves], self.least)


def _toggled(terms: list[int], term: int) -> list[int]:
    return [other for other in terms if other != term] if term in terms else [*terms, term]


def search(
    models: Submodels, contains: np.ndarray | None, direction: Direction, n: float, penalty: float
) -> list[Step]:
    """The steps of R's ``step``. ``contains[i, j]`` says that term j is marginal to term i."""

    def criterion(rank: Any, unexplained: Any) -> Any:
        return n * np.log(unexplained) + penalty * rank

    everything = list(range(len(models.sizes)))
    start = [] if direction == "forward" else everything
    steps = [Step(None, start, models.fit(start))]
    visited = {frozenset(start)}
    while True:
        _, terms, current = steps[-1]
        others = sorted({*everything} - {*terms})
        drops = [] if direction == "forward" else terms
        adds = [] if direction == "backward" else others
        if contains is not None:
            drops = [term for term in drops if not contains[terms, term].any()]
            adds = [term for term in adds if not contains[term, others].any()]
        moves = [*drops, *adds]
        ranks, unexplained = models.neighbours(terms, drops, adds)

        is_redundant = ranks == current.rank
        if is_redundant[: len(drops)].any():
            best = np.flatnonzero(is_redundant[: len(drops)])[-1]
        else:
            scores = np.where(is_redundant, np.inf, criterion(ranks, unexplained))
            if not scores.min(initial=np.inf) < criterion(*current) - _TIED:
                return steps
            best = np.argmax(scores <= scores.min() + _TIED)
        chosen = _toggled(terms, moves[best])
        if frozenset(chosen) in visited:  # Only rounding can lead back.
            return steps
        visited.add(frozenset(chosen))
        steps.append(Step(moves[best], chosen, Fit(int(ranks[best]), float(unexplained[best]))))
