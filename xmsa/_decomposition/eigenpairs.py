"""What the libraries' decompositions lack: accuracy in mixed units, and gradients at equal eigenvalues."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from .._arrays.core import from_host, namespace, to_host
from .._arrays.linalg import matmul
from .._arrays.types import Array
from .._errors import InputError
from .._runtime.loading import load

#: A second derivative divides rounding errors by the square of the relative gap, so it needs this much.
_TWICE_DIFFERENTIABLE = 1e-6


def graded_svd(a: Array) -> tuple[Array, Array]:
    """The singular values and right singular vectors (as columns) of `a`, which is no taller than wide.

    Each value is accurate relative to its own size, however unequal the scales of the columns are. The usual
    algorithm errs by a multiple of the largest one, so beyond a moderate range Jacobi's takes over.
    """
    xp = namespace(a)
    sizes = xp.max(xp.abs(a), axis=0)
    largest = xp.max(sizes)
    if bool(xp.all((sizes == 0) | (sizes > largest * xp.finfo(a.dtype).eps ** 0.3))):
        vectors, values, _ = xp.linalg.svd(a.T, full_matrices=False)
        return values, vectors
    dgejsv = load("scipy.linalg.lapack").dgejsv
    # Pivot rows and columns, and ask for both sets of vectors: alone, the left ones are less accurate.
    values, vectors, _, work, _, _ = dgejsv(to_host(a).T, joba=2, jobu=0, jobv=0, jobr=0, jobp=0)
    return from_host(values * (work[0] / work[1]), a, a.dtype), from_host(vectors, a, a.dtype)


def _refuse_second_derivative(_: Array) -> None:
    raise InputError(
        "x",
        "x has equal eigenvalues, where a second derivative of its components cannot be computed. "
        "Add a little noise to x, or take only the first derivative.",
    )


@functools.cache
def differentiable_eigenpairs() -> Callable[[Array, Array, Array, bool, float], tuple[Array, Array, Array]]:
    """A function of ``(source, values, vectors, rows, tie)`` that lets gradients flow to the tensor `source`.

    It gives `values`, `vectors` and ``vectors / sqrt(values)``. They are all the non-zero eigenpairs of
    `source`, or with `rows` of ``source.T @ source``, which is never formed. Values within a relative `tie`
    count as equal. There, where plain ``eigh`` divides by zero, the gradient is finite, and exact for every
    function that does not depend on the choice of basis. A second derivative is refused there.
    """
    torch = sys.modules["torch"]

    def forward(context: Any, source: Array, values: Any, vectors: Any, rows: bool, tie: float) -> Any:
        outputs = values.clone(), vectors.clone(), vectors * values.rsqrt()
        context.save_for_backward(source, *outputs[:2])
        context.rows = rows
        context.tie = tie
        return outputs

    def backward(context: Any, d_values: Any, d_vectors: Array, d_whitening: Array) -> Any:
        source, values, vectors = context.saved_tensors
        if torch.is_grad_enabled():
            close = (values - values[:, None]).abs() <= max(context.tie, _TWICE_DIFFERENTIABLE) * values
            if close.count_nonzero() > len(values):  # A tangent differentiates this too, but not in `values`.
                values = values.view_as(values)
                values.register_hook(_refuse_second_derivative)
        inverse_root = values.rsqrt()
        gap = values - values[:, None]
        tied = gap.abs() <= context.tie * values
        d_total = d_vectors + d_whitening * inverse_root
        coordinates = matmul(vectors.T, d_total)
        # Within a tie the vectors are held fixed, and the whitening is the block's inverse square root.
        block = -0.5 * matmul(vectors.T, d_whitening) * inverse_root / values + d_values.diag()
        d_product = matmul(vectors, torch.where(tied, block, coordinates / torch.where(tied, 1.0, gap)))
        if vectors.shape[1] < vectors.shape[0]:  # The vectors can also turn into the null space.
            d_product = d_product + (d_total - matmul(vectors, coordinates)) / values
        if context.rows:
            d_source = matmul(matmul(source, d_product), vectors.T)
            d_source = d_source + matmul(matmul(source, vectors), d_product.T)
        else:
            d_source = matmul(d_product, vectors.T)
            d_source = (d_source + d_source.T) / 2
        return d_source, None, None, None, None

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type("Eigenpairs", (torch.autograd.Function,), methods)
    return function.apply
