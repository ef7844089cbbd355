"""The normal equations, by Cholesky's method."""

import math

import numpy as np

from ..._arrays.core import detach, namespace, to_host
from ..._arrays.floats import largest, ratio, root
from ..._arrays.linalg import identity, invert_upper, matmul, squared_spectral_norm, subset, upper_cholesky
from ..._arrays.types import Array
from ..._input.batches import Batch
from ..._moments.floats import EPS, eps_of, zeroed
from ..._moments.results import Moments
from ..._moments.tables import measure
from ..._runtime import thresholds
from ..variables import Variables
from .many_responses import partial_gram
from .records import Gram, Specification, Triangle

#: The relative error that the normal equations may leave in what cannot be refined, such as standard errors.
TRUSTED = {"float64": 5e-12, "float32": 5e-5}
#: The relative error that refinement removes in a step or two.
REFINABLE = {"float64": 1e-6, "float32": 1e-3}
#: The relative error beyond which it needs many.
SOLVABLE = 1e-3


def gram_of(rows: Batch, *, whole: bool = False) -> Gram | None:
    """The cross-products that the normal equations need, or else the `whole` of them.

    None if they are out of range, or if the whole would be mostly about responses.
    """
    p, m = (block.shape[1] for block in rows.blocks)
    has_many = m > thresholds.WHOLE_GRAM_RESPONSES_PER_COLUMN * p + thresholds.WHOLE_GRAM_SPARE_RESPONSES
    if has_many and not (whole or rows.has_gradient):
        return partial_gram(rows)
    if m > thresholds.GRAM_RESPONSES_PER_COLUMN * p + thresholds.GRAM_SPARE_RESPONSES:
        return None
    joint = measure(rows, Moments)
    return Gram(joint.products, Variables.of_batch(rows, joint)) if joint.unit is None else None


def without_dead_columns(gram: Gram) -> Gram:
    """`gram` with exact zeros for dead columns. It must not be merged with others afterwards."""
    if (dead := gram.variables.dead()) is None:
        return gram
    xp = namespace(dead)
    responses = xp.zeros_like(gram.variables.y.center, dtype=xp.bool)
    columns = xp.concat([dead, responses])
    matrix = zeroed(gram.matrix, columns[: gram.matrix.shape[0], None] | columns)
    return Gram(matrix, gram.variables.cleared(dead))


def cholesky(xx: Array, xy: Array, yy: Array, rounding: Array, variables: Variables) -> Triangle | None:
    """The triangle of ``x.T @ x``, ``x.T @ y`` and the squared norms of y; None if it breaks down.

    The product of two columns of ``[x | y]`` is uncertain by the product of their `rounding`. Columns of
    zeros are left out. Scaling the others would change nothing but the last bits.
    """
    xp, p = namespace(xx), xx.shape[0]
    kept = np.flatnonzero(to_host(xp.linalg.diagonal(xx)))
    r = upper_cholesky(subset(subset(xx, kept), kept, axis=1))
    if r is None:
        return None
    inverse = invert_upper(r)
    effects = matmul(inverse.T, subset(xy, kept))
    slopes = matmul(inverse, effects)
    rss = yy - xp.sum(effects * effects, axis=0)

    x_rounding = subset(rounding[:p], kept)
    error = squared_spectral_norm(x_rounding[:, None] * detach(inverse))
    rss_noise = rounding[p:] ** 2 + xp.sum((x_rounding[:, None] * detach(slopes)) ** 2, axis=0)
    rss_error = largest(ratio(rss_noise, xp.abs(detach(rss))))
    return Triangle(kept, r, inverse, effects, root(rss), error, rss_error, variables, "cholesky", slopes)


def normal_equations(gram: Gram, spec: Specification) -> Triangle | None:
    """`cholesky` for the problem `spec`, whose products are as uncertain as the stored values make them."""
    matrix, variables = gram
    xp, p = namespace(matrix), variables.p
    squares = xp.linalg.diagonal(matrix)
    if squares.shape[0] == p:
        squares = xp.concat([squares, variables.y.products])
    rounding = math.sqrt(EPS[variables.precision]) * root(detach(squares))
    if not spec.intercept:
        variables.x._require_mean()
        mean = variables.mean_row()
        matrix = matrix + mean[: matrix.shape[0], None] * mean
        squares = squares + mean * mean
        rounding = xp.hypot(rounding, math.sqrt(eps_of(matrix)) * detach(mean))
    xx = matrix[:p, :p]
    if spec.alpha is not None:
        xx = xx + identity(p, xx) * spec.penalty(variables)
    return cholesky(xx, matrix[:p, p:], squares[p:], rounding, variables)
