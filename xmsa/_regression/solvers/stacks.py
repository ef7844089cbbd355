"""Least squares for many small matrices at once, by the normal equations and refinement."""

from ..._arrays.autograd import with_gradient
from ..._arrays.core import detach, float_dtype, namespace, tracks_gradient, widen
from ..._arrays.floats import precision_of
from ..._arrays.indexing import filled, spans
from ..._arrays.linalg import identity, matmul, squared_norms
from ..._arrays.types import Array
from ..._input.host import through_numpy
from ..._moments.floats import COLUMNS_FOR_DEAD, EPS, eps_of, may_have_dead, safe_range
from ..._runtime.threads import joined_map
from ..._runtime.tiles import tile_size
from .choose import TOLERATED
from .residuals import split_sums

#: The share of the error that a step may leave. Three steps then reach the last digits.
_CONTRACTION = 1e-5


def _squares(a: Array) -> Array:
    """The sum of squares of each column of each matrix."""
    return squared_norms(a.mT)


def _solved(a: Array, b: Array) -> tuple[Array, Array, Array]:
    xp, (n, p), precision, dtype = namespace(a), a.shape[1:], precision_of(a), float_dtype(a)
    a, b = widen(a), widen(b)
    gram = matmul(a.mT, a)
    norms, b_norms = xp.sqrt(xp.linalg.diagonal(detach(gram))), xp.sqrt(_squares(detach(b)))
    least, most = safe_range(xp, a.dtype)
    sizes = xp.concat([norms, b_norms], axis=1)
    certain = xp.all((sizes > least) & (sizes < most), axis=1)
    if p >= COLUMNS_FOR_DEAD:
        shifted = detach(a) - detach(a)[:, :1, :]
        spreads = xp.sqrt(_squares(shifted - xp.mean(shifted, axis=1, keepdims=True)))
        certain = certain & ~may_have_dead(spreads) & ~may_have_dead(norms)

    # One singular matrix would make the library refuse all. Refinement removes the `nudge` that prevents it.
    eps, scale, unit = eps_of(a), norms[:, :, None] * norms[:, None, :], identity(p, a)
    nudge = (n + p) * eps
    inverse = xp.linalg.inv(xp.where(certain[:, None, None], gram / scale, unit) + nudge * unit)
    condition = xp.sum(xp.abs(xp.linalg.diagonal(detach(inverse))), axis=1)
    # The second bound keeps the rank well clear of the rounding of the stored values.
    certain = certain & (condition < min(_CONTRACTION / nudge, 0.1 / EPS[precision]))
    inverse = inverse / scale

    solution = matmul(inverse, matmul(a.mT, b))
    # float32 can spare this step, if the error is lost even in residuals as small as the rounding of `b`.
    if bool(xp.any(certain & (nudge * condition > TOLERATED[precision] * EPS[precision]))):
        solution = solution + matmul(inverse, matmul(a.mT, b - matmul(a, solution)))
    rss = _squares(b - matmul(a, solution))
    terms = b_norms + xp.sum(norms[:, :, None] * xp.abs(detach(solution)), axis=1)
    tolerated = TOLERATED[precision] / eps
    cancels = (condition > tolerated) | xp.any(terms > tolerated * xp.sqrt(detach(rss)), axis=1)
    if bool(xp.any(cancels & certain)):  # One more step, from residuals in extended precision.
        leading, trailing, squares = split_sums(
            detach(a), detach(b), None, filled((), 0, a), detach(solution)
        )
        gradient = (leading + trailing)[:, :p, :]
        step = matmul(detach(inverse), gradient)
        removed = xp.sum(gradient * step, axis=1)
        is_exact = squares - removed <= 4 * _CONTRACTION * removed
        solution, rss = solution + step, with_gradient(xp.where(is_exact, 0.0, squares - removed), rss)
    return xp.astype(solution, dtype, copy=False), xp.astype(rss, dtype, copy=False), certain


@through_numpy
def solve_stack(a: Array, b: Array) -> tuple[Array, ...]:
    """For stacks of tall `a` and of `b`: the solutions, the residual sums of squares, and which are certain.

    Those matrices are clearly of full rank, and their answers as accurate as `solve` makes them.
    """
    count, n, p = a.shape
    step = count if tracks_gradient(a, b) else tile_size(a, arrays=2) // (n * (p + b.shape[2]))
    return joined_map(lambda piece: _solved(a[piece, ...], b[piece, ...]), spans(count, step), a)
