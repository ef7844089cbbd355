"""The search of stepwise selection. It makes discrete choices among small matrices, on the host."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from .._arrays.floats import zero_as_one
from .._arrays.linalg import column_norms, invert_upper, r_factor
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


def _projections(
    matrix: np.ndarray, groups: dict[int, np.ndarray], vector: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """For each of the `groups` of columns of `matrix`, its key and the projection of `vector` on its span."""
    by_size = defaultdict(list)
    for key, columns in groups.items():
        by_size[len(columns)].append(key)
    for size, keys in by_size.items():
        blocks = matrix[:, np.array([groups[key] for key in keys])].transpose(1, 0, 2)
        bases = (
            blocks / np.linalg.norm(blocks, axis=1, keepdims=True) if size == 1 else np.linalg.qr(blocks).Q
        )
        yield from zip(keys, np.einsum("tij,tj->ti", bases, vector @ bases), strict=True)


class Submodels:
    """The regressions of one response on subsets of the `terms`, which are groups of a summary's columns."""

    def __init__(self, summary: QRSummary, terms: Sequence[Sequence[int]]) -> None:
        self.summary = summary
        self.terms = [np.array(columns) for columns in terms]
        full = triangulate(summary)
        self.rank = len(full.kept)
        #: The columns that take part in no dependence, and so add one to the rank of any model.
        self.is_free = np.isin(np.arange(summary.variables.p), full.kept)
        if 0 < self.rank < summary.variables.p:
            dependence = Dependence.of(summary, full)
            self.is_free[full.kept] = np.all(abs(dependence.coef) <= dependence.errors, axis=1)
        self.free_terms = {term for term, columns in enumerate(self.terms) if self.is_free[columns].all()}

        y = np.concat([summary.y, summary.residual_norms[None, :]])
        self.y_norm = float(column_norms(y)[0]) or 1.0
        x = np.concat([summary.x / zero_as_one(column_norms(summary.x)), np.zeros_like(summary.x[:1])])
        self.root = r_factor(np.concat([x, y / self.y_norm], axis=1))
        # Below this, residuals are rounding errors, which must not decide between exact fits.
        variables, slopes = summary.variables, np.abs(full.inverse @ full.effects)[:, 0]
        noise = variables.noise()[full.kept] @ slopes + eps_of(x) * variables.y_norms(centred=False)[0]
        self.least = max(ROUNDING * float(noise) / self.y_norm, eps_of(x)) ** 2

    def columns(self, terms: Sequence[int]) -> np.ndarray:
        return np.concat([np.empty(0, np.int64), *(self.terms[term] for term in sorted(terms))])

    def _independent(self, terms: Sequence[int]) -> np.ndarray:
        columns = self.columns(terms)
        if self.free_terms.issuperset(terms):
            return columns
        return columns[triangulate(self.summary.of_columns(columns)).kept]

    def _fit(self, rank: int, unexplained: float) -> Fit:
        return Fit(rank, max(float(unexplained), self.least))

    def fit(self, terms: Sequence[int]) -> Fit:
        kept = self._independent(terms)
        return self._fit(len(kept), r_factor(self.root[:, [*kept, -1]])[-1, -1] ** 2)

    def neighbours(self, terms: list[int], drops: list[int], adds: list[int]) -> dict[int, Fit]:
        """The fit without each of the `drops`, and with each of the `adds`, from one QR where possible."""
        kept = self._independent(terms)
        k = len(kept)
        free_adds = [term for term in adds if term in self.free_terms]
        order = np.concat([kept, self.columns(free_adds)])
        r = r_factor(self.root[:, [*order, -1]])
        effects, residuals = r[:k, -1], r[k:, -1]
        place = np.empty(len(self.is_free), np.int64)
        place[order] = np.arange(len(order))

        fits = {}
        rss = residuals @ residuals
        if groups := {term: place[self.terms[term]] for term in drops if term in self.free_terms}:
            for term, lost in _projections(invert_upper(r[:k, :k]).T, groups, effects):
                fits[term] = self._fit(k - len(groups[term]), rss + lost @ lost)
        groups = {term: place[self.terms[term]] for term in free_adds}
        for term, gained in _projections(r[k:], groups, residuals):
            left = residuals - gained
            fits[term] = self._fit(k + len(groups[term]), left @ left)
        return {term: fits.get(term) or self.fit(_toggled(terms, term)) for term in [*drops, *adds]}


def _toggled(terms: list[int], term: int) -> list[int]:
    return [other for other in terms if other != term] if term in terms else [*terms, term]


def search(
    models: Submodels, contains: np.ndarray | None, direction: Direction, n: float, penalty: float
) -> list[Step]:
    """The steps of R's ``step``. ``contains[i, j]`` says that term j is marginal to term i."""

    def criterion(fit: Fit) -> float:
        return n * math.log(fit.unexplained) + penalty * fit.rank

    everything = list(range(len(models.terms)))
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
        fits = models.neighbours(terms, drops, adds)

        if redundant := [term for term in drops if fits[term].rank == current.rank]:
            best = redundant[-1]
        else:
            scores = {term: criterion(fit) for term, fit in fits.items() if fit.rank != current.rank}
            least = min(scores.values(), default=math.inf)
            best = next((term for term, score in scores.items() if score <= least + _TIED), -1)
            if not least < criterion(current) - _TIED:
                return steps
        chosen = _toggled(terms, best)
        if frozenset(chosen) in visited:  # Only rounding can lead back.
            return steps
        visited.add(frozenset(chosen))
        steps.append(Step(best, chosen, fits[best]))
