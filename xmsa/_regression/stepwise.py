"""Stepwise selection of the terms of a least-squares fit."""

import dataclasses
import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .._arrays.autograd import with_gradient
from .._arrays.core import detach, from_host, is_array, namespace, to_host, tracks_gradient
from .._arrays.linalg import subset
from .._arrays.types import A, ArrayT
from .._errors import InputError
from .._input.checks import as_array
from .._input.dask import is_lazy, sample_row
from .._input.frames import as_frame, column_names, pandas_index
from .._input.missing import Listwise
from .._input.rounding import unjudged
from .._input.types import Names, Rows
from .._messages import Code
from .._moments.results import Moments
from .._options import require_option
from .._results.base import Result
from .._results.summary import Summary, Table
from .coding import Coding
from .data import Sample, fit_sample, on_host
from .inference import Regression
from .ols import ols
from .selection import observations
from .solvers.choose import qr_summary
from .solvers.qr import QRSummary
from .solvers.rank import triangulate
from .solvers.records import TrainingData
from .stepwise_search import Direction, Step, Submodels, search

Criterion = Literal["aic", "bic"]


@dataclass(frozen=True, eq=False, repr=False)
class StepwisePath(Result[ArrayT]):
    """The s models that stepwise selection went through, from the first to the chosen one.

    Attributes
    ----------
    criterion : {"aic", "bic"}
    steps : tuple (s,)
        ``"Start"``, and then each term with ``+`` if it was added or ``-`` if it was dropped.
    df_resid : tuple (s,)
    rss : array (s,)
    values : array (s,)
        The criterion, on the scale of a fit's `aic` and `bic`.
    """

    criterion: Criterion
    steps: tuple[str, ...]
    df_resid: tuple[float, ...]
    rss: ArrayT
    values: ArrayT

    def table(self) -> Table:
        """The path as a table."""
        figures = {"Residual df": self.df_resid, "Residual SS": self.rss, self.criterion.upper(): self.values}
        return Table("Path", {"Step": self.steps, **figures})

    def summary(self) -> Summary:
        """The path as text, which a notebook shows as a table."""
        return Summary(
            f"Selection by {self.criterion.upper()} in {len(self.steps) - 1} step(s)", [self.table()]
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stepwise(Regression[ArrayT]):
    """A `Regression` on the chosen `columns`, with their `coef`. Its methods take the full table too.

    Its tests and intervals treat the columns as fixed in advance, so they overstate the evidence.

    Attributes
    ----------
    selected : tuple
        The positions of the chosen columns among the candidates.
    n_candidates : int
        The number of columns of the full model.
    path : StepwisePath
        The models on the way.
    """

    selected: tuple[int, ...]
    n_candidates: int
    path: StepwisePath[ArrayT]

    @property
    def columns(self) -> Names:
        """The names of the chosen columns, or their positions if they had none."""
        return self.variables.x.columns or self.selected

    def _terms(self) -> list[Any]:
        names = list(self.variables.x.columns or [f"x{j}" for j in self.selected])
        return ["Intercept", *names] if self.has_intercept else names

    def _is_matched_by_name(self, x: Any) -> bool:
        if pandas_index(x) is not None and x.ndim == 1:
            given: Names = tuple(label for label in x.index if isinstance(label, str))
        else:
            given = column_names(sample_row(x) if is_lazy(x) else x) or ()
        if self.coding is not None:
            return bool(given) or as_frame(x) is not None
        names = self.variables.x.columns
        return bool(given and names and (not is_array(x) or set(names) <= set(given)))

    def _own_columns(self, x: Any) -> Any:
        if self._is_matched_by_name(x):
            return x
        if is_lazy(x):
            table = x if is_array(x) else x.to_dask_array()
            return table[:, list(self.selected)] if table.shape[1:] == (self.n_candidates,) else table
        with unjudged():
            table = as_array(x, "x", cast=not is_array(x))
        if table.ndim == 1 and table.shape[0] == self.n_candidates:
            table = table[None, :]
        if table.ndim == 2 and table.shape[1] == self.n_candidates:
            table = subset(table, np.array(self.selected, np.int64), axis=1)
        return table if is_array(x) else from_host(table, self.slopes)

    def summary(self) -> Summary:
        """The path and the chosen fit, as text that a notebook shows as tables."""
        fit = super().summary()
        note = (
            f"Chosen among {self.n_candidates} columns by {self.path.criterion.upper()}. "
            "The tests and intervals do not allow for the selection."
        )
        return Summary(fit.heading, [note, *fit.parts, self.path.table()])


def _require_room(summary: QRSummary, n: float, parameters: int) -> None:
    if (m := summary.y.shape[1]) > 1:
        raise InputError(
            "y", f"y has {m} columns, but the selection is for one response. Pass one at a time."
        )
    if n <= parameters:
        template = (
            "{argument} has {n:g} row(s), which the full model fits exactly, so no criterion can judge it. "
            "Pass fewer columns, or consider {ridge} or {pls}."
        )
        raise InputError("x", template, n=n, ridge=Code("ridge()"), pls=Code("pls()"))


def _path(
    steps: list[Step],
    models: Submodels,
    names: Names,
    criterion: Criterion,
    summary: QRSummary,
    intercept: bool,
) -> StepwisePath:
    variables = summary.variables
    n = observations(variables, 1)
    ranks = np.array([step.fit.rank + intercept for step in steps])
    log_rss = np.log([step.fit.unexplained for step in steps]) + 2 * math.log(models.y_norm)
    deviance = n * (log_rss + math.log(2 * math.pi / n) + 1) - float(detach(variables.log_weight))
    values = deviance + _penalty(criterion, n) * (ranks + 1)
    changes = [
        f"{'+' if term in terms else '-'} {names[term]}" for term, terms, _ in steps if term is not None
    ]
    rss, values = (from_host(a, summary.x) for a in (np.exp(log_rss), values))
    if tracks_gradient(summary.x, summary.y):
        problem = summary if intercept else summary.uncentred()
        fits = [triangulate(problem.of_columns(models.columns(step.terms))) for step in steps]
        squares = namespace(rss).concat([fit.residual_norms for fit in fits]) ** 2
        values = with_gradient(values, n * namespace(rss).log(squares / rss) - variables.log_weight)
        rss = with_gradient(rss, squares)
    df = tuple((n - ranks).tolist())
    return StepwisePath(criterion, ("Start", *changes), df, variables.rounded(rss), variables.rounded(values))


def _penalty(criterion: Criterion, n: float) -> float:
    return 2.0 if criterion == "aic" else math.log(n)


def _fit_columns(data: TrainingData, summary: QRSummary, columns: np.ndarray, intercept: bool) -> Regression:
    """The fit to some `columns`, which the rows refine if the problem is ill-conditioned."""
    chosen, rows = summary.of_columns(columns), None
    if data.rows is not None and summary.method != "cholesky" and len(columns):
        rows = replace(data.rows, x=subset(data.rows.x, columns, axis=1), columns=chosen.variables.x.columns)
    source: Any = TrainingData(rows, qr=chosen)
    return ols(source, intercept=intercept)


def _extended(fit: Regression, **selection: Any) -> Stepwise:
    fields = {field.name: getattr(fit, field.name) for field in dataclasses.fields(fit)}
    fields["centred"] = fit.centred and _extended(fit.centred, **selection)
    return Stepwise(**fields | selection)


@on_host
def _select(
    data: TrainingData, coding: Coding | None, intercept: bool, criterion: Criterion, direction: Direction
) -> Stepwise:
    summary = qr_summary(data).without_dead_columns()
    p, n = summary.variables.p, observations(summary.variables, 1)
    if coding is None:
        names = summary.variables.x.columns or tuple(f"x{j}" for j in range(p))
        terms, contains = [range(j, j + 1) for j in range(p)], None
    else:
        names, terms = coding.term_names, coding.term_columns
        each = range(len(terms))
        contains = np.array([[coding.contains(i, j) for j in each] for i in each])

    on_cpu = summary._map_arrays(to_host)
    models = Submodels(on_cpu if intercept else on_cpu.uncentred(), terms)
    _require_room(summary, n, models.rank + intercept)
    steps = search(models, contains, direction, n, _penalty(criterion, n))
    chosen = sorted(steps[-1].terms)
    columns = models.columns(chosen)
    return _extended(
        _fit_columns(data, summary, columns, intercept),
        coding=coding and coding.with_terms(chosen),
        selected=tuple(columns.tolist()),
        n_candidates=p,
        path=_path(steps, models, names, criterion, summary, intercept),
    )


def stepwise(
    x: Rows[A] | Moments[A] | str,
    y: Any = None,
    criterion: Criterion = "aic",
    direction: Direction = "both",
    *,
    intercept: bool = True,
    weights: Any = None,
    data: Any = None,
    missing: Listwise = "raise",
) -> Stepwise[A]:
    r"""Choose the terms of a least-squares fit one step at a time, as R's ``step`` does.

    Each step drops or adds the term that lowers the criterion most, until none does. The columns of a
    category move together, and an interaction is never in the model without the terms that it contains.
    The data are read once.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection, Moments or formula
        As for `ols`. It gives the full model, which must leave residual degrees of freedom.
    y : array (n,)
        As for `ols`, but one response only.
    criterion : {"aic", "bic"}
    direction : {"both", "backward", "forward"}
        ``"both"`` starts from the full model, and may add a term again. ``"backward"`` only drops.
        ``"forward"`` starts from no terms, and only adds.
    intercept : bool
        It is never dropped.
    weights : array (n,), optional
        As for `ols`.
    data : data frame, optional
        As for `ols`.
    missing : {"raise", "drop"}
        As for `ols`. All models are fitted to the rows that are complete in the full one.

    Returns
    -------
    Stepwise

    Notes
    -----
    For a model of rank $r$, the criterion is, up to a constant,

    $$n \log(\mathrm{RSS} / n) + c \, r$$

    with $c = 2$ for AIC and $c = \log n$ for BIC.

    References
    ----------
    Venables, W. N. and Ripley, B. D. (2002). *Modern Applied Statistics with S*, 4th edition. Springer.

    Examples
    --------
    >>> import xmsa
    >>> x, y = [[1, 1], [2, 0], [3, 0], [4, 0], [5, 1]], [2.1, 4.1, 6.3, 7.9, 10.1]
    >>> fit = xmsa.stepwise(x, y)
    >>> fit.columns, fit.path.steps
    ((0,), ('Start', '- x1'))
    >>> fit.predict([[6, 0]]).round(2).tolist()
    [12.04]
    """
    require_option(criterion, "criterion", Criterion)
    require_option(direction, "direction", Direction)

    def fit(sample: Sample) -> Stepwise:
        return _select(sample.training_data(), sample.coding, sample.intercept, criterion, direction)

    return fit_sample(fit, x, y, weights, data=data, missing=missing, intercept=intercept)
