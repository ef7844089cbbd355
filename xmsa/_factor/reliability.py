"""The internal consistency of a scale that sums its items."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays.core import from_host, is_array, to_host
from .._arrays.types import A, Array, ArrayT
from .._decomposition.spectrum import signs
from .._errors import InputError, warn
from .._input.missing import Missing
from .._input.names import column_positions, name_of, names_where
from .._input.types import Names, Rows
from .._messages import Code, Listed, Message
from .._moments.floats import EPS
from .._moments.results import Moments
from .._results.base import Result
from .._results.summary import Summary, Table
from .correlations import Correlations, FromRows
from .extraction import FLOOR, at_floor, common_factors


@dataclass(frozen=True, eq=False, repr=False)
class Reliability(FromRows[ArrayT], Result[ArrayT]):
    """How consistently p items measure one thing. All figures are those after the reversals.

    Attributes
    ----------
    alpha : float
        Cronbach's alpha, for the sum of the items.
    standardized_alpha : float
        The same for the sum of their z-scores.
    omega : float or None
        McDonald's omega total for the sum of their z-scores, from one common factor. None for 2 items.
    item_total : array (p,)
        The correlation of each item with the sum of all.
    corrected_item_total : array (p,)
        Its correlation with the sum of the others; NaN if that is constant.
    alpha_if_deleted : array (p,) or None
        The `alpha` of the others. None for 2 items.
    loadings : array (p,) or None
        The items' loadings on the factor behind `omega`.
    reversed : tuple
        The items that were reversed, by name or position.
    opposed : tuple
        Those that still run against the scale: their loading on its first principal component is negative.
    n : int or None
        The number of rows.
    columns : tuple or None
        The names of the items.
    dropped : integer array or None
        The positions of the `n_dropped` incomplete rows that were left out, if there were any.
    """

    alpha: float
    standardized_alpha: float
    omega: float | None
    item_total: ArrayT
    corrected_item_total: ArrayT
    alpha_if_deleted: ArrayT | None
    loadings: ArrayT | None
    reversed: Names
    opposed: Names
    n: int | None
    columns: Names | None

    def summary(self) -> Summary:
        """The coefficients and a table of the items, as text that a notebook shows as a table."""
        p = self.item_total.shape[0]
        omega = "" if self.omega is None else f", omega {self.omega:.4f}"
        notes = [f"Alpha {self.alpha:.4f}, standardized {self.standardized_alpha:.4f}{omega}"]
        if self.reversed:
            notes.append(f"Reversed: {Listed(self.reversed)}")
        if self.opposed:
            notes.append(f"Note: {_opposed_message(self.opposed)}")
        items = {
            "Item": self.columns or range(p),
            "Item-total": self.item_total,
            "Corrected": self.corrected_item_total,
            "Alpha if deleted": self.alpha_if_deleted,
            "Loading": self.loadings,
        }
        table = Table("", {heading: values for heading, values in items.items() if values is not None})
        rows = "" if self.n is None else f" in {self.n} rows"
        return Summary(f"Reliability of {p} items{rows}", [*notes, *self._gap_notes(), table])


def _opposed_message(items: Names) -> Message:
    return Message(
        "Item(s) {columns} run against the rest of the scale, which lowers its reliability. "
        "If they are keyed the wrong way, change {option}.",
        columns=Listed(items),
        option=Code("reverse"),
    )


def _keys(reverse: Any, columns: Names | None, p: int) -> np.ndarray:
    """-1 for the items to `reverse`, and 1 for the others."""
    given = to_host(reverse).tolist() if is_array(reverse) else [] if reverse is None else reverse
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    keys = np.ones(p)
    for j in column_positions(items, columns, p, "reverse"):
        if keys[j] < 0:
            raise InputError(
                "reverse",
                "{argument} has item {column!r} twice. List each reversed item once, by name or position.",
                column=name_of(j, columns),
            )
        keys[j] = -1
    return keys


def _covariances(summary: Moments) -> np.ndarray:
    """The covariances as they were given, unsmoothed and on the host, in a unit that keeps them in range."""
    if summary.pairs is not None:  # Each pair has its own spreads, so its correlation does not imply them.
        cov = to_host(summary.wide_cov).astype(np.float64)
        return cov / cov.max()
    std = to_host(summary.spread()).astype(np.float64)
    return to_host(summary.wide_corr) * np.outer(std / std.max(), std / std.max())


def _alpha(count: int, item_variance: Any, total_variance: Any) -> Any:
    return count / (count - 1) * (1 - item_variance / total_variance)


def _omega(correlations: Correlations, keys: np.ndarray) -> tuple[float, np.ndarray]:
    """Omega total and the loadings behind it. Reversing an item changes only the sign of its loading."""
    found = common_factors(correlations, 1, likelihood=False)
    if heywood := names_where(at_floor(found.uniquenesses), correlations.summary.columns):
        warn(
            "Heywood case: the factor behind omega leaves item(s) {columns} the least uniqueness allowed, "
            "{floor}. Read omega with care, or drop a redundant item.",
            columns=heywood,
            floor=FLOOR,
        )
    loadings = to_host(found.loadings) * keys[:, None]
    omega = 1 - float(to_host(found.uniquenesses).sum() / (keys @ to_host(correlations.matrix) @ keys))
    return omega, (loadings * signs(loadings, correlations.summary.precision))[:, 0]


def reliability(
    x: Rows[A] | Moments[A],
    reverse: Iterable[str | int] | str | int | Array | None = None,
    *,
    missing: Missing = "raise",
) -> Reliability[A]:
    r"""Cronbach's alpha, McDonald's omega and item statistics of the scale that sums the columns of `x`.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection or Moments
        Respondents in rows, and the items of one scale in columns: at least 2, and 3 for omega.
    reverse : str, int or a sequence of them, optional
        The reverse-keyed items, by name or position.
    missing : {"raise", "drop", "pairwise"}
        Refuse a NaN, leave out the rows that have one, or correlate each pair over the rows that have both.

    Returns
    -------
    Reliability
        It is detached: no gradient flows to `x`.

    Warns
    -----
    StatisticalWarning
        Naming the items that seem to be keyed the wrong way, and for a Heywood case.

    Notes
    -----
    With the covariances $c_{ij}$ and correlations $r_{ij}$ of $p$ items, and the uniquenesses $\psi_i$ of
    one least squares factor,

    $$\alpha = \frac{p}{p - 1} \left(1 - \frac{\sum_i c_{ii}}{\sum_{ij} c_{ij}}\right), \qquad
    \omega = 1 - \frac{\sum_i \psi_i}{\sum_{ij} r_{ij}}.$$

    References
    ----------
    Cronbach, L. J. (1951). Coefficient alpha and the internal structure of tests. *Psychometrika* 16.

    McDonald, R. P. (1999). *Test Theory: A Unified Treatment*. Erlbaum.

    Examples
    --------
    >>> import xmsa
    >>> r = xmsa.Moments.from_matrix([[1], [0.5, 1], [-0.5, -0.5, 1]])
    >>> scale = xmsa.reliability(r, reverse=[2])
    >>> round(scale.alpha, 4), round(scale.omega, 4), scale.alpha_if_deleted.round(4).tolist()
    (0.75, 0.75, [0.6667, 0.6667, 0.6667])
    """
    correlations = Correlations.of(x, missing)
    summary = correlations.summary
    names = summary.columns
    p = correlations.matrix.shape[0]
    keys = _keys(reverse, names, p)
    cov = _covariances(summary) * np.outer(keys, keys)
    variances = np.diag(cov)
    z_variance = np.sum(cov / np.sqrt(np.outer(variances, variances)))
    rounding = 16 * p * EPS[summary.precision]
    if cov.sum() <= rounding * variances.sum() or z_variance <= rounding * p:
        raise InputError(
            "x",
            "The items of {argument} have a constant sum, so it has no reliability. Reverse those that "
            "oppose the others with {option}; ranks and shares of a fixed total make no scale.",
            option=Code("reverse"),
        )
    component = to_host(correlations.vectors[:, :1]) * keys[:, None]
    component = component[:, 0] * signs(component, summary.precision)
    opposed = tuple(names_where(component < -(rounding**0.5), names))
    if opposed:
        message = _opposed_message(opposed)
        warn(message.template, **message.values)

    # The other items are summed afresh, as subtracting one in large units would cancel their digits.
    others = 1 - np.eye(p)
    with_rest = cov @ others
    rest_items = variances @ others
    rest_variance = np.sum(others * with_rest, axis=0)
    rest_variance = np.where(rest_variance > rounding * rest_items, rest_variance, np.nan)

    def placed(values: Array) -> Any:
        return from_host(values, summary.center, summary.dtype)

    omega = loadings = alpha_if_deleted = None
    if p > 2:
        omega, on_factor = _omega(correlations, keys)
        loadings = placed(on_factor)
        alpha_if_deleted = placed(_alpha(p - 1, rest_items, rest_variance))
    return Reliability(
        alpha=float(_alpha(p, variances.sum(), cov.sum())),
        standardized_alpha=float(_alpha(p, p, z_variance)),
        omega=omega,
        item_total=placed(cov.sum(axis=1) / np.sqrt(variances * cov.sum())),
        corrected_item_total=placed(np.diag(with_rest) / np.sqrt(variances * rest_variance)),
        alpha_if_deleted=alpha_if_deleted,
        loadings=loadings,
        reversed=tuple(name_of(j, names) for j in range(p) if keys[j] < 0),
        opposed=opposed,
        n=summary.n,
        columns=names,
        dropped=summary.dropped,
    )
