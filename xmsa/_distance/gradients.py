"""The gradient of a table of Euclidean or city block distances, from its formula instead of a record.

The table itself can then come from the fastest path, and nothing but it and the rows is remembered.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

from .._arrays.autograd import tracks_gradient
from .._arrays.indexing import filled, positions, spans
from .._arrays.linalg import matmul, squared_norms
from .._arrays.namespace import is_tensor, namespace, on_cpu, widen, widest_float
from .._arrays.transfer import from_host, to_host
from .._arrays.types import Array
from .._input.host import host_view
from .._runtime.kernels import load_numba
from .._runtime.tiles import tile_size
from .condensed import condensed_index
from .measures import Measure, Summand

#: Up to this many terms, autograd's own record is as fast.
FEW_TERMS = 2**16
#: A step cannot be interrupted, so on a CPU none has more terms than this.
_STEP_TERMS = 2**29


def _of_squares(measure: Measure, x: Array, y: Array, d: Array, slope: Array) -> tuple[Array, Array]:
    """Sums of ``share * (a - b)`` as matrix products, but from differences wherever those would cancel."""
    xp, centre = namespace(x), y.mean(0)
    a, b, single = x - centre, y - centre, x.dtype == xp.float32
    near = squared_norms(a if measure.weights is None else a * measure.weights.sqrt())
    i, j = xp.nonzero(d <= measure.finish(near * (2.0**-8 if single else 2.0**-20)).to(d.dtype)[:, None])
    if 64 * len(i) > d.numel() and x.dtype != widest_float(x):
        to_x, to_y = _of_squares(measure, widen(x), widen(y), d, widen(slope))
        return to_x.to(x.dtype), to_y.to(x.dtype)
    share = slope / d if measure.root else 2 * slope
    share[i, j] = 0
    to_x = share.sum(1)[:, None] * a - matmul(share, b)
    to_y = share.sum(0)[:, None] * b - matmul(share.T, a)
    for piece in spans(len(i), tile_size(x) // x.shape[1]):
        pairs = rows, columns = i[piece], j[piece]
        length = xp.where(d[pairs] > 0, d[pairs], math.inf)[:, None] if measure.root else 0.5
        pull = (x[rows] - y[columns]) / length * slope[pairs][:, None]
        to_x.index_add_(0, rows, pull)
        to_y.index_add_(0, columns, pull, alpha=-1)
    return to_x, to_y


def _of_absolutes(x: Array, y: Array, slope: Array, work: float) -> tuple[Array, Array]:
    """Sums of ``slope * sign(a - b)``."""
    if (view := host_view(x)) is not None and (cpu := load_numba(__name__, view, operations=work)):
        a, b, slopes = view, host_view(y), to_host(slope)
        return from_host(cpu.sign_sums(a, b, slopes.T), x), from_host(cpu.sign_sums(b, a, slopes), x)
    to_x, to_y, pairs = x.new_zeros(x.shape), y.new_zeros(y.shape), tile_size(x) // x.shape[1]
    for columns in spans(len(y), pairs):
        for rows in spans(len(x), pairs // len(y)):
            pull = (x[rows, None] - y[columns]).sign_().mul_(slope[rows, columns, None])
            to_x[rows] += pull.sum(1)
            to_y[columns] -= pull.sum(0)
    return to_x, to_y


def _tile(table: Array, rows: slice, n: int, blank: float) -> Array:
    """Some `rows` of a table. If it is condensed, they start at the diagonal, and its gaps are `blank`."""
    if table.ndim == 2:
        return table[rows]
    first, last = (condensed_index(n, i, i + 1) for i in (rows.start, rows.stop))
    upper = positions(rows.stop - rows.start, table)[:, None] < positions(n - rows.start, table)
    return filled(upper.shape, blank, table).masked_scatter_(upper, table[first:last])


def _pull_back(measure: Measure, rows: Array, table: Array, slope: Array) -> Array:
    """The gradient for `rows`: the table's own rows come first among them, and its columns last."""
    total, n, squares = rows.new_zeros(rows.shape), len(rows), measure.summand == Summand.SQUARE
    height, width = table.shape if table.ndim == 2 else (n - 1, n)
    step = max(16, tile_size(rows) * (1 if squares else 4) // width)
    if on_cpu(rows):
        step = min(step, _STEP_TERMS // (width * rows.shape[1]))
    for own in spans(height, step):
        others, slopes = slice(n - width if table.ndim == 2 else own.start, n), _tile(slope, own, n, 0)
        if squares:
            parts = _of_squares(measure, rows[own], rows[others], _tile(table, own, n, math.inf), slopes)
        else:
            parts = _of_absolutes(rows[own], rows[others], slopes, 4 * table.numel() * rows.shape[1])
        total[own] += parts[0]
        total[others] += parts[1]
    return total * (1 if measure.weights is None else measure.weights) / measure.divisor


@functools.cache
def _table_function() -> Any:
    torch = sys.modules["torch"]

    def forward(context: Any, rows: Array, measure: Measure, table: Callable[[Array], Array]) -> Array:
        context.measure, context.table, out = measure, table, table(rows.detach())
        context.save_for_backward(rows)
        context.kept = [(out.detach(), out._version)]  # Not saved, so that the caller may still write to it.
        return out

    def backward(context: Any, slope: Array) -> Any:
        (rows,), again, functorch = context.saved_tensors, torch.is_grad_enabled(), torch._C._functorch
        if not (again or functorch.is_batchedtensor(slope) or functorch.is_legacy_batchedtensor(slope)):
            out, version = context.kept.pop() if context.kept else (None, None)
            out = out if out is not None and out._version == version else context.table(rows.detach())
            return _pull_back(context.measure, rows, out, slope), None, None
        with torch.enable_grad():  # A second derivative, or a batch of gradients, needs the record after all.
            return *torch.autograd.grad(context.table(rows), rows, slope, create_graph=again), None, None

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Distances", (torch.autograd.Function,), methods)


def has_pullback(measure: Measure, rows: Array, work: float) -> bool:
    """Whether a table of `work` terms needs a plain backward gradient that `with_pullback` can give."""
    if not (is_tensor(rows) and rows.requires_grad and tracks_gradient(rows)) or tracks_gradient(
        measure.weights
    ):
        return False
    torch = sys.modules["torch"]
    transformed = torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()
    plain = not transformed and torch.autograd.forward_ad.unpack_dual(rows).tangent is None
    return plain and measure.summand in (Summand.SQUARE, Summand.ABSOLUTE) and work > FEW_TERMS


def with_pullback(measure: Measure, rows: Array, table: Callable[[Array], Array]) -> Array:
    """``table(rows)``, which is laid out as by `pdist`, or as by `cdist` of the first rows and the last."""
    return _table_function().apply(rows, measure, table)
