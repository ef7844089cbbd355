"""The one route from data to a solution: choose a method and factor, then solve, then refine."""

import math
from dataclasses import replace

import numpy as np

from ..._arrays.core import detach, from_host, namespace
from ..._arrays.floats import largest, ratio, root
from ..._arrays.linalg import column_norms, matmul, subset
from ..._errors import warn
from ..._messages import Code
from ..._moments.floats import EPS, among_zeros, eps_of
from ..._runtime import thresholds
from ..variables import noise_shares
from .cholesky import REFINABLE, SOLVABLE, TRUSTED, gram_of, normal_equations, without_dead_columns
from .qr import QRSummary
from .qr_of_rows import balanced_rows, by_reflection, by_svqb, by_tiles
from .rank import triangulate, with_dependence
from .records import Solution, Solver, Specification, TrainingData, Triangle
from .refine import refined
from .wide import solve_wide

#: The estimated relative error above which another pass over the rows is worth its time.
TOLERATED = {"float64": 2e-13, "float32": 1e-5}


def factorise(data: TrainingData, spec: Specification, *, reusable: bool = False) -> Triangle | QRSummary:
    """A factor of `data`, by the first of these rules that applies.

    1. A QR summary, such as that of batches, is a factor already.
    2. Rows that are no more than the parameters are only centred. So are a few that must be `reusable`.
    3. Cholesky's method, unless QR or the SVD was asked for, if the cross-products are accurate enough.
    4. Without rows, the eigenvectors of the cross-products.
    5. Few rows, or rows that carry a gradient, are only centred, and left to one QR in `triangulate`.
    6. A second pass of matrix products (SVQB), for a large table whose cross-products are in float64.
    7. Householder's QR, a tile of rows at a time.

    A `reusable` factor must serve any later problem without refinement, even after merging.
    """
    rows, gram, summary = data
    if summary is not None:
        return summary

    if rows is not None:
        n, p = rows.x.shape
        # A square system is seldom well enough conditioned for the normal equations to be worth a try.
        is_square = n - spec.intercept == p and spec.alpha is None and spec.solver == "auto"
        if n - spec.intercept < p or is_square or (reusable and n <= thresholds.UNFACTORED_ROWS):
            return by_reflection(rows)

    if spec.solver in ("auto", "normal"):
        gram = gram_of(rows) if gram is None and rows is not None else gram
        if gram is not None and not gram.variables.is_wide(spec.intercept):
            may_be_merged = reusable and rows is not None  # A column that is dead so far may vary later.
            triangle = normal_equations(gram if may_be_merged else without_dead_columns(gram), spec)
            if triangle is not None and _is_accurate_enough(triangle, data, spec, reusable):
                return triangle

    if rows is None:
        assert gram is not None
        return QRSummary.of_gram(without_dead_columns(gram) if reusable else gram)
    if rows.has_gradient or n <= 2 * p:
        return by_reflection(rows)
    is_large = n > thresholds.SVQB_ROWS_PER_COLUMN * p and n * p > thresholds.SVQB_ENTRIES
    if is_large and gram is not None and spec.solver in ("auto", "normal"):
        if not gram.is_whole:  # SVQB would transform the responses too, which pays only for a few.
            gram = gram_of(rows, whole=True) if rows.blocks[1].shape[1] <= p else None
        if gram is not None and eps_of(gram.matrix) == EPS["float64"]:
            return by_svqb(rows, gram)
    return by_tiles(rows)


def _is_accurate_enough(triangle: Triangle, data: TrainingData, spec: Specification, reusable: bool) -> bool:
    """Whether Cholesky's `triangle` will do, given what refinement can repair."""
    rows, precision = data.rows, triangle.variables.precision
    if reusable:
        return max(triangle.error, triangle.rss_error) <= TRUSTED[precision]
    if rows is not None and rows.has_gradient:  # Refinement corrects values, but not their gradients.
        accurate = max(triangle.error, triangle.rss_error) <= TRUSTED[precision]
    elif rows is not None and spec.inference:  # Nor does it correct standard errors.
        accurate = triangle.error <= TRUSTED[precision]
    elif rows is not None and spec.solver == "auto":
        accurate = triangle.error <= REFINABLE[precision]
    else:
        accurate = triangle.error <= SOLVABLE
    if not accurate or spec.alpha is not None:
        return accurate
    # The rounding of the stored values may hide a dependence, which only `triangulate` can sort out.
    return largest(noise_shares(triangle.inverse, subset(triangle.variables.noise(), triangle.kept))) < 1


def _as_summary(factor: Triangle | QRSummary, data: TrainingData) -> QRSummary:
    """The `factor` of `data` as a summary, with its `balanced` form if some rows dominate it."""
    summary = QRSummary.of_triangle(factor) if isinstance(factor, Triangle) else factor
    if data.qr is not None or data.rows is None or (rows := balanced_rows(data.rows, summary)) is None:
        return summary
    balanced = factorise(TrainingData(rows), Specification(), reusable=True)
    return replace(summary, balanced=_as_summary(balanced, TrainingData()))


def qr_summary(data: TrainingData, solver: Solver = "auto") -> QRSummary:
    """The summary of `data` from which any problem can be solved."""
    return _as_summary(factorise(data, Specification(solver=solver), reusable=True), data)


def with_gram(data: TrainingData, intercept: bool = True) -> TrainingData:
    """`data` with the cross-products of its rows, for work that needs them twice. Wide rows get none."""
    rows = data.rows
    if rows is None or data.gram is not None or rows.x.shape[0] - intercept < rows.x.shape[1]:
        return data
    return data._replace(gram=gram_of(rows))


def _back_substituted(triangle: Triangle, spec: Specification) -> Solution:
    """The solution with zeros for the columns that `triangle` leaves out."""
    variables, kept, inverse = triangle.variables, triangle.kept, triangle.inverse
    slopes = matmul(inverse, triangle.effects) if triangle.slopes is None else triangle.slopes
    # With this step, the inverse leaves as small a residual as substitution would. It gains less than the
    # normal equations lose, so for many responses it is not worth its time.
    if triangle.method != "cholesky" or slopes.shape[1] <= variables.p:
        slopes = slopes + matmul(inverse, triangle.effects - matmul(triangle.r, slopes))
    slopes = among_zeros(slopes, kept, variables.p)
    whitener = among_zeros(inverse, kept, variables.p)
    df = len(kept)
    if spec.alpha is not None:
        xp = namespace(slopes)
        df = df - xp.sum(spec.penalty(variables) * xp.vecdot(whitener, whitener))
    aliased = np.ones(variables.p + 1, dtype=bool)
    aliased[0] = aliased[1 + kept] = False
    model = (
        variables,
        slopes,
        variables.intercepts(slopes, spec.intercept),
        triangle.residual_norms,
        spec.intercept,
    )
    basis = len(kept), whitener, triangle.effects, from_host(aliased, slopes)
    return Solution(*model, triangle.method, *basis, df, triangle.error, triangle.rss_error)


def _needs_refinement(solution: Solution, spec: Specification) -> bool:
    variables, error = solution.variables, solution.error
    # A penalty moves the answer far more than such errors do.
    tolerated = (TOLERATED if spec.alpha is None else TRUSTED)[variables.precision]
    if max(error, solution.rss_error) > tolerated:
        return True
    if spec.intercept:
        # The intercept is a difference, which magnifies the errors of the slopes if the means are large.
        xp = namespace(solution.slopes)
        origin = matmul(detach(variables.x.center), detach(solution.whitener))
        terms = xp.sqrt(xp.vecdot(origin, origin)) * detach(variables.y_norms())
        scatter = solution.residual_norms / math.sqrt(float(detach(variables.total_weight)))
        error *= largest(ratio(terms, xp.abs(solution.intercepts) + scatter))
    return not error <= tolerated


def solve(data: TrainingData, spec: Specification) -> Solution:
    """The solution of the problem `spec`: `factorise`, solve, and refine if the rows are at hand.

    A QR summary with more parameters than rows is solved in the space of the rows, by `solve_wide`.
    """
    if spec.solver == "normal":
        data = with_gram(data, spec.intercept)
    factor, summary = factorise(data, spec), None
    if isinstance(factor, QRSummary):
        summary = _as_summary(factor, data).without_dead_columns()
        summary = summary if spec.intercept else summary.uncentred()
        if summary.variables.is_wide(spec.intercept):
            return solve_wide(summary, spec)
        if spec.alpha is not None:
            summary = summary.penalised(spec.penalty(summary.variables))
        factor = triangulate(summary, spec)

    solution = _back_substituted(factor, spec)
    if data.rows is not None and _needs_refinement(solution, spec):
        solution = refined(solution, data.rows, spec)

    if solution.rank < factor.variables.p:
        solution = with_dependence(solution, summary, factor, spec)
    elif spec.solver == "normal" and summary is not None and data.rows is not None and data.gram is not None:
        rejected = normal_equations(data.gram, spec)
        if rejected is None or rejected.error > SOLVABLE:
            template = "The columns are too nearly collinear for {asked}, so QR was used. Pass {better}."
            warn(template, argument="solver", asked=Code("solver", "normal"), better=Code("solver", "auto"))
    if spec.alpha is None:
        return solution
    penalties = column_norms(root(spec.penalty(factor.variables))[:, None] * solution.slopes)
    total = solution.residual_norms
    return solution._replace(residual_norms=root(total - penalties) * root(total + penalties))
