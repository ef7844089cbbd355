"""The road from what a user passes to a `Solution`, which `lstsq`, `ols` and `ridge` share."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .._arrays.autograd import detach, root, tracks_gradient
from .._arrays.floats import quiet_overflow
from .._arrays.linalg import column_norms, upper_cholesky
from .._arrays.namespace import device, namespace
from .._arrays.transfer import move
from .._arrays.types import Array
from .._decomposition.spectrum import eigh, null_level, require_semidefinite
from .._errors import warn
from .._input.batches import Batch, is_batched, reduce_batches
from .._input.frames import in_pieces
from .._moments.results import Moments
from .._options import require_option
from .._results.base import Result
from .._runtime import thresholds
from .arithmetic import largest, subset
from .design import Design, Scatter, split_moments
from .outline import Outline
from .solvers.reduction import (
    Measured,
    by_second_pass,
    design_of,
    from_scatter,
    measured,
    normal_equations,
    of_joint_root,
    on_host,
    trusted_design,
    with_balanced,
    with_scatter,
)
from .solvers.refine import refined
from .solvers.solve import Dependence, Solution, from_triangle, least_norm, noise_shares, triangulate
from .solvers.triangles import TRUSTED, Triangle
from .solvers.wide import solve_wide

R = TypeVar("R", bound=Result)

SOLVERS = ("auto", "normal", "qr", "svd")
#: The relative error of the normal equations that refinement removes in a step or two.
_REFINABLE = {"float64": 1e-6, "float32": 1e-3}
#: The error beyond which it needs many.
_SOLVABLE = 1e-3


Source: TypeAlias = Batch | Design | Scatter


def summarise(x: Any, y: Any = None, weights: Any = None, solver: str = "auto") -> Design:
    """The mergeable summary of rows or batches. `ols`, `ridge` and `pcr` take it in place of `x`."""
    summary = functools.partial(design_of, solver=solver)
    return reduce_batches(x, summary, operator.add, y, weights, paired=True)


def read(x: Any, y: Any, weights: Any, solver: str = "auto") -> Source:
    """Rows in memory as they are, and everything else as its summary."""
    require_option(solver, "solver", SOLVERS)
    if isinstance(x, Moments | Design) and weights is not None:
        raise TypeError("weights cannot be applied to Moments. Pass them to moments() with the rows.")
    if isinstance(x, Batch | Design | Scatter):
        return x
    if isinstance(x, Moments):
        moments, outline = split_moments(x, y)
        if moments.corr_root is not None and not tracks_gradient(moments.products):
            return of_joint_root(outline, moments.corr_root * outline.norms)
        if outline.n != 1 and upper_cholesky(detach(moments.scatter)) is None:
            values = eigh(detach(moments.wide_corr))[0]
            require_semidefinite(float(values[-1]), null_level(values, moments.precision))
        return Scatter(moments.scatter, outline)
    # One pass allows no refinement, so only what is too large to copy or to read twice goes in batches.
    x = in_pieces(x, thresholds.MAPPED_BYTES // 8)
    if is_batched(x) or (isinstance(x, np.memmap) and x.nbytes > thresholds.MAPPED_BYTES):
        return summarise(x, y, weights, solver)
    return reduce_batches(x, lambda batch: batch, operator.add, y, weights, paired=True)


def with_source(source: Source, compute: Callable[[Any], R]) -> R:
    """``compute(source)``, on the host's threads if it can be."""
    if isinstance(source, Batch):
        return on_host(source, compute)
    with quiet_overflow():
        return compute(source)


def with_summary(source: Source, fit: Callable[[Source], R]) -> tuple[R, Source | None]:
    """``fit(source)``, and from the same pass a summary to which more rows can be added.

    There is none for more columns than rows, where it would amount to the rows themselves.
    """
    n, p = source.x.shape if isinstance(source, Batch) else (source.outline.n, source.outline.p)
    if isinstance(source, Scatter) or (n or 0) <= p:
        return fit(source), source if isinstance(source, Scatter) else None
    with quiet_overflow():
        if isinstance(source, Design):
            return fit(source), source.compressed()
        first = measured(source)
        summary = first or design_of(source).compressed()

    def compute(rows: Batch) -> R:
        placed = first and Scatter(
            move(first.matrix, namespace(rows.x), device(rows.x)), first.outline.to(rows.x)
        )
        return fit(Measured(**vars(rows), first=placed))

    return with_source(source, compute), summary


def as_design(source: Source) -> Design:
    if isinstance(source, Scatter):
        source = source.without_noise()
        return trusted_design(*source) or from_scatter(*source)
    return (design_of(source) if isinstance(source, Batch) else source).without_noise()


def for_origin(source: Source) -> Source:
    """`source`, checked for a fit without an intercept, which looks at the scatter more than once."""
    if isinstance(source, Batch):
        return with_scatter(source)
    source.outline._require_mean()
    return source


def spans_constant(source: Source, outline: Outline) -> bool:
    """Whether a column of ones, or a full set of dummies, gives a fit without an intercept one after all."""
    xp = namespace(outline.center)
    if bool(xp.any(outline._used(False) & ~outline._used(True))):
        return True
    if outline.is_wide(True):  # Any such table spans every vector.
        return False
    scatter = measured(source) if isinstance(source, Batch) else source
    if isinstance(scatter, Scatter):
        triangle = normal_equations(*scatter.without_noise())
        if triangle is not None and triangle.error < _SOLVABLE:  # The centred columns are independent.
            return False
    design = as_design(source)
    centred, uncentred = (len(triangulate(d, "qr", False).kept) for d in (design, design.uncentred()))
    return centred < uncentred


@dataclass(frozen=True)
class Problem:
    """What to solve. `alpha` is ridge's penalty, or None; `inference` asks for an accurate whitener."""

    intercept: bool
    solver: str = "auto"
    min_norm: bool = True
    inference: bool = False
    alpha: Any = None
    standardize: bool = False

    def scale(self, outline: Outline) -> Array:
        """What ridge divides the columns by, or None."""
        if not self.standardize:
            return None
        norms = outline.norms[: outline.p]
        return namespace(norms).where(norms > 0, norms / outline.total_weight**0.5, 1.0)

    def penalty(self, outline: Outline) -> Array:
        """The factor of each squared coefficient in what is minimised, or None."""
        if self.alpha is None:
            return None
        norms, scale = outline.norms[: outline.p], self.scale(outline)
        return self.alpha * (namespace(norms).ones_like(norms) if scale is None else scale * scale)


def _finished(
    triangle: Triangle, outline: Outline, problem: Problem, rows: Batch | None, design: Design | None
) -> Solution:
    penalty = problem.penalty(outline)
    solution = from_triangle(triangle, outline, problem.intercept, penalty)
    if rows is not None:
        solution = refined(solution, rows, problem.intercept, penalty)
    if solution.rank < outline.p:
        dependence = None if design is None else Dependence.of(design, triangle)
        if problem.inference and dependence:
            null = dependence.null_vectors(outline._used(problem.intercept))
            solution = dataclasses.replace(solution, null=null)
        if problem.min_norm:
            solution = least_norm(solution, dependence, problem.intercept)
    if penalty is not None:
        paid = column_norms(root(penalty)[:, None] * solution.coef)
        solution = dataclasses.replace(solution, rest=root(solution.rest - paid) * root(solution.rest + paid))
    return solution


def solve_design(design: Design, problem: Problem, rows: Batch | None = None) -> Solution:
    """The solution of `design`, refined against the `rows` behind it if they are at hand."""
    design = design.without_noise()
    design = design if problem.intercept else design.uncentred()
    outline = design.outline
    if outline.is_wide(problem.intercept):
        return solve_wide(design, problem.intercept, problem.solver, problem.alpha, problem.scale(outline))
    if (penalty := problem.penalty(outline)) is not None:
        design = design.penalised(penalty)
    return _finished(triangulate(design, problem.solver, penalty is not None), outline, problem, rows, design)


def _by_normal_equations(scatter: Scatter, problem: Problem, rows: Batch | None) -> Solution | None:
    """The solution by Cholesky's method, or None if the problem's condition does not allow it."""
    if scatter.outline.is_wide(problem.intercept) or problem.solver in ("qr", "svd"):
        return None
    scatter = scatter.without_noise()
    outline, penalty = scatter.outline, problem.penalty(scatter.outline)
    if (triangle := normal_equations(*scatter, problem.intercept, penalty)) is None:
        return None
    error, limit = triangle.error, _REFINABLE[outline.precision]
    if rows is not None and rows.has_gradient:  # Refinement corrects values, but not their gradients.
        error, limit = max(error, triangle.rest_error), TRUSTED[outline.precision]
    elif rows is not None and problem.inference:  # Nor does it correct standard errors.
        limit = TRUSTED[outline.precision]
    elif rows is None or problem.solver == "normal":
        limit = _SOLVABLE
    if error > limit:
        return None
    if penalty is None and largest(noise_shares(triangle.inverse, subset(outline.noise, triangle.kept))) >= 1:
        return None
    return _finished(triangle, outline, problem, rows, None)


def _solve_rows(rows: Batch, problem: Problem) -> Solution:
    n, p = rows.x.shape
    if n - problem.intercept < p or problem.solver in ("qr", "svd"):
        return solve_design(design_of(rows, problem.solver), problem, rows)
    # A square system is seldom well enough conditioned for the normal equations to be worth a try.
    square = n - problem.intercept == p and problem.alpha is None and problem.solver == "auto"
    first = None if square else measured(rows)
    if first is not None and (solution := _by_normal_equations(first, problem, rows)) is not None:
        return solution
    solution = solve_design(with_balanced(by_second_pass(rows, first), rows), problem, rows)
    if problem.solver == "normal" and first is not None and solution.rank == p:
        triangle = normal_equations(*first, problem.intercept)
        if triangle is None or triangle.error > _SOLVABLE:
            warn(
                "The columns are too nearly collinear for solver='normal', so QR was used. "
                "Pass solver='auto'."
            )
    return solution


def warn_if_inaccurate(error: float, what: str, source: Source, precision: str) -> None:
    """Say so if the relative `error` is large, with a better way to pass the data if there is one."""
    limit = 1e-8 if isinstance(source, Scatter) else 1e-5
    if error > (1e-2 if precision == "float32" else limit):
        remedy = {
            Scatter: "Moments square the condition of the problem: pass the rows, in memory or as batches.",
            Design: "One pass allows no refinement: pass the rows in memory, or drop collinear columns.",
        }.get(type(source), "Drop nearly collinear columns.")
        digits = max(0, int(-math.log10(min(error, 1.0))))
        warn(f"The problem is so ill-conditioned that {what} may have only {digits} correct digits. {remedy}")


def solve(source: Source, problem: Problem) -> Solution:
    if isinstance(source, Batch):
        solution = _solve_rows(source, problem)
    elif isinstance(source, Design):
        solution = solve_design(source, problem)
    else:
        solution = _by_normal_equations(source, problem, None) or solve_design(from_scatter(*source), problem)
    precision = solution.outline.precision
    warn_if_inaccurate(solution.error, "the coefficients", source, precision)
    if problem.inference and isinstance(source, Scatter) and solution.rest_error > 1e-3:
        warn_if_inaccurate(max(solution.rest_error, 0.011), "the standard errors", source, precision)
    return solution
