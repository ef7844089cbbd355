"""Products at full precision, triangular factors and norms, which the standard leaves to each library."""

import contextlib
import os
import sys
from typing import Any

import numpy as np

from .core import detach, device, from_host, is_cupy, is_tensor, namespace, tracks_gradient, widen
from .floats import largest, quiet_overflow
from .types import Array

_INVERTED_DIRECTLY = 48


def r_factor(a: Array) -> Any:
    """The R of Householder's QR, without forming Q. Not differentiable."""
    if isinstance(a, np.ndarray):
        n, p = a.shape
        if p < 2 * n:
            return np.linalg.qr(a, mode="r")
        q, r = np.linalg.qr(a[:, :n])  # A product reflects the other columns sooner than LAPACK does.
        return np.concat([r, matmul(q.T, a[:, n:])], axis=1)
    if is_tensor(a):
        return sys.modules["torch"].linalg.qr(a, mode="r")[1]
    if is_cupy(a):
        return sys.modules["cupy"].linalg.qr(a, mode="r")
    return namespace(a).linalg.qr(a)[1]


def _reporting_failure(a: Array) -> contextlib.AbstractContextManager[None]:
    """CuPy ignores its solvers' status unless it is told not to."""
    if not is_cupy(a):
        return contextlib.nullcontext()
    import cupyx

    return cupyx.errstate(linalg="raise")


def upper_cholesky(a: Array) -> Array | None:
    """The upper triangle R with ``R.T @ R == a``, or None if `a` is not positive definite."""
    xp = namespace(a)
    if is_tensor(a):
        lower, failure = sys.modules["torch"].linalg.cholesky_ex(a)
        return None if int(failure) else lower.T
    try:
        with _reporting_failure(a):
            lower = xp.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return None
    # cuSOLVER may also pass a NaN on.
    return lower.T if isinstance(a, np.ndarray) or bool(xp.all(xp.linalg.diagonal(lower) > 0)) else None


def invert_upper(r: Array) -> Any:
    """The inverse of an upper triangle with no zero on its diagonal, by halves and matrix products."""
    xp, size = namespace(r), r.shape[0]
    if is_tensor(r):
        identity = xp.eye(size, dtype=r.dtype, device=r.device)
        return sys.modules["torch"].linalg.solve_triangular(r, identity, upper=True)
    if is_cupy(r) and size:  # Its `inv` pivots the transpose, which spoils the triangle.
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(r, xp.eye(size, dtype=r.dtype))
    if size <= _INVERTED_DIRECTLY:
        return xp.linalg.inv(r)
    half = size // 2
    inverse = xp.zeros(r.shape, dtype=r.dtype, device=device(r))
    inverse[:half, :half] = first = invert_upper(r[:half, :half])
    inverse[half:, half:] = second = invert_upper(r[half:, half:])
    inverse[:half, half:] = -matmul(first, matmul(r[:half, half:], second))
    return inverse


def column_norms(a: Array) -> Any:
    """The length of each column, safe from overflow and underflow, and with a zero gradient at zero."""
    xp = namespace(a)
    if a.shape[0] == 0 or a.shape[1] == 0:
        return xp.zeros(a.shape[1], dtype=a.dtype, device=device(a))
    with quiet_overflow():
        squares = np.einsum("ij,ij->j", a, a) if isinstance(a, np.ndarray) else xp.sum(a * a, axis=0)
        limit = 1e280 if a.dtype == xp.float64 else 1e28
        if bool(xp.all((squares < limit) & (squares > 1 / limit))):
            return xp.sqrt(squares)
        size = xp.max(xp.abs(detach(a)), axis=0)
        scaled = a / xp.where(size == 0, 1.0, size)
        return size * xp.sqrt(xp.where(size == 0, 1.0, xp.sum(scaled * scaled, axis=0)))


def torch_rounds_products(device_type: str) -> bool:
    """Whether PyTorch is set to multiply float32 matrices with fewer digits on this type of device."""
    backends = sys.modules["torch"].backends
    engine = backends.cuda if device_type == "cuda" else backends.mkldnn
    return engine.matmul.fp32_precision in ("tf32", "bf16")


def _tensor_matmul(a: Any, b: Any) -> Any:
    """`matmul` for tensors of one dtype, in a form that ``torch.compile`` can follow."""
    torch, kind = sys.modules["torch"], a.device.type
    if a.dtype == torch.float32 and kind in ("cpu", "cuda") and torch_rounds_products(kind):
        return (a.double() @ b.double()).float()
    if kind != "meta" and torch.is_autocast_enabled(kind):
        with torch.autocast(kind, enabled=False):
            return a @ b
    return a @ b


def matmul(a: Array, b: Array) -> Any:
    """``a @ b`` at full precision, whatever the TF32 and autocast settings. For every float32 product.

    The settings are global, so changing them would reach into other threads.
    """
    if isinstance(a, np.ndarray):
        return a @ b
    if is_tensor(a) and a.dtype == b.dtype:
        return _tensor_matmul(a, b)
    xp = namespace(a)
    if is_cupy(a) and a.dtype == b.dtype == xp.float32 and os.environ.get("CUPY_TF32", "0") != "0":
        return xp.astype(widen(a) @ widen(b), a.dtype)
    return xp.matmul(a, b)


def squared_norms(x: Array) -> Any:
    """The sum of squares of each row. Autocast would take `vecdot` in half precision."""
    return np.vecdot(x, x) if isinstance(x, np.ndarray) else namespace(x).sum(x * x, axis=-1)


def hypot(a: Array, b: Array) -> Any:
    """Like ``xp.hypot``, but with a zero gradient at zero."""
    xp = namespace(a)
    return column_norms(xp.stack([a, b])) if tracks_gradient(a, b) else xp.hypot(a, b)


def subset(a: Array, indices: np.ndarray, axis: int = 0) -> Any:
    """The entries of `a` at the rising `indices`, which are on the host."""
    return a if len(indices) == a.shape[axis] else namespace(a).take(a, from_host(indices, a), axis=axis)


def identity(size: int, like: Array) -> Any:
    return namespace(like).eye(size, dtype=like.dtype, device=device(like))


def squared_spectral_norm(a: Array) -> float:
    """An estimate of the largest squared singular value, by power iteration from the longest row."""
    if 0 in a.shape:
        return 0.0
    xp, a = namespace(a), detach(a)
    squares = xp.vecdot(a, a)
    longest = int(xp.argmax(squares))
    image = matmul(a, a[longest, :]) / squares[longest]
    back = matmul(image, a)
    return largest(xp.vecdot(back, back) / xp.vecdot(image, image))
