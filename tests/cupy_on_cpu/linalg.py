"""cuBLAS and cuSOLVER for real numbers, as far as ``cupy.linalg`` needs them. Matrices are in Fortran order.

As on a card, a solver that fails only writes a status, which CuPy ignores by default. CuPy always multiplies
with alpha = 1 and beta = 0.
"""

import functools
import types

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from .counts import record
from .devices import view, view_of

_PRECISIONS = {"s": np.dtype("float32"), "d": np.dtype("float64")}
_CUDA_TYPES = list(_PRECISIONS.values())  # By cudaDataType.


def _vector(dtype, address, length):
    return view(address, (length,), dtype)


def _matrix(dtype, address, rows, columns, leading, transposed=False):
    strides = dtype.itemsize, leading * dtype.itemsize
    return view(address, (rows, columns), dtype, strides[::-1] if transposed else strides)


def _set_status(address, status):
    _vector(np.int32, address, 1)[0] = status


def _lapack(name, matrix, *arguments, **options):
    return get_lapack_funcs(name, dtype=matrix.dtype)(matrix, *arguments, **options)


def _addresses(table, count):
    return _vector(np.uintp, table, count).tolist()


def _multiply(dtype, trans_a, trans_b, m, n, k, a, lda, b, ldb, c, ldc):
    left, right = _matrix(dtype, a, m, k, lda, trans_a), _matrix(dtype, b, k, n, ldb, trans_b)
    _matrix(dtype, c, m, n, ldc)[...] = left @ right


def gemmEx(handle, trans_a, trans_b, m, n, k, alpha, a, kind, lda, b, _b, ldb, beta, c, _c, ldc, *_):
    _multiply(_CUDA_TYPES[kind], trans_a, trans_b, m, n, k, a, lda, b, ldb, c, ldc)


def gemmStridedBatchedEx(
    handle, trans_a, trans_b, m, n, k, alpha, a, kind, lda, step_a, b, _b, ldb, step_b,
    beta, c, _c, ldc, step_c, count, *_,
):  # fmt: skip
    dtype = _CUDA_TYPES[kind]
    for i in range(0, count * dtype.itemsize, dtype.itemsize):
        _multiply(
            dtype, trans_a, trans_b, m, n, k, a + i * step_a, lda, b + i * step_b, ldb, c + i * step_c, ldc
        )


def gemmBatched(
    dtype, handle, trans_a, trans_b, m, n, k, alpha, all_a, lda, all_b, ldb, beta, all_c, ldc, count
):
    for a, b, c in zip(*(_addresses(table, count) for table in (all_a, all_b, all_c)), strict=True):
        _multiply(dtype, trans_a, trans_b, m, n, k, a, lda, b, ldb, c, ldc)


def trsm(dtype, handle, side, upper, trans, unit, m, n, alpha, a, lda, b, ldb):
    a, b = _matrix(dtype, a, m, m, lda), _matrix(dtype, b, m, n, ldb)
    b[...] = get_blas_funcs("trsm", dtype=dtype)(1, a, b, lower=not upper, trans_a=trans, diag=unit)


def getrf(dtype, handle, m, n, a, lda, workspace, pivots, status):
    a = _matrix(dtype, a, m, n, lda)
    a[...], rows, info = _lapack("getrf", a)
    _vector(np.int32, pivots, min(m, n))[...] = rows + 1  # SciPy counts them from 0, and cuSOLVER from 1.
    _set_status(status, info)


def getrfBatched(dtype, handle, n, all_a, lda, pivots, statuses, count):
    for i, a in enumerate(_addresses(all_a, count)):
        getrf(dtype, handle, n, n, a, lda, None, pivots + 4 * n * i, statuses + 4 * i)


def getriBatched(dtype, handle, n, all_a, lda, pivots, all_c, ldc, statuses, count):
    for i, (a, c) in enumerate(zip(_addresses(all_a, count), _addresses(all_c, count), strict=True)):
        _matrix(dtype, c, n, n, ldc)[...] = np.eye(n)
        getrs(dtype, handle, 0, n, n, a, lda, pivots + 4 * n * i, c, ldc, statuses + 4 * i)


def getrs(dtype, handle, trans, n, count, a, lda, pivots, b, ldb, status):
    a, b = _matrix(dtype, a, n, n, lda), _matrix(dtype, b, n, count, ldb)
    b[...], info = _lapack("getrs", a, _vector(np.int32, pivots, n) - 1, b, trans=trans)
    _set_status(status, info)


def potrf(dtype, handle, upper, n, a, lda, workspace, size, status):
    a = _matrix(dtype, a, n, n, lda)
    a[...], info = _lapack("potrf", a, lower=not upper, clean=False)
    _set_status(status, info)


def geqrf(dtype, handle, m, n, a, lda, tau, workspace, size, status):
    a, tau = _matrix(dtype, a, m, n, lda), _vector(dtype, tau, min(m, n))
    a[...], tau[...], _, info = _lapack("geqrf", a)
    _set_status(status, info)


def orgqr(dtype, handle, m, n, k, a, lda, tau, workspace, size, status):
    a = _matrix(dtype, a, m, n, lda)
    a[...], _, info = _lapack("orgqr", a, _vector(dtype, tau, k))
    _set_status(status, info)


def gesvd(dtype, handle, job_u, job_vt, m, n, a, lda, s, u, ldu, vt, ldvt, workspace, size, _, status):
    """Where a job is "O", for overwriting `a`, CuPy passes that same address for the vectors."""
    a, s = _matrix(dtype, a, m, n, lda), _vector(dtype, s, n)
    if not np.isfinite(a).all():  # LAPACK would print a complaint.
        s[...] = np.nan
        _set_status(status, 1)
        return
    left, s[...], right, info = _lapack("gesvd", a, full_matrices=chr(job_u) == "A")
    if chr(job_u) != "N":
        _matrix(dtype, u, *left.shape, ldu)[...] = left
        _matrix(dtype, vt, n, n, lda if chr(job_vt) == "O" else ldvt)[...] = right
    _set_status(status, info)


def xsyevd(handle, parameters, with_vectors, upper, n, kind, a, lda, _w, w, *rest):
    a, w = _matrix(_CUDA_TYPES[kind], a, n, n, lda), _vector(_CUDA_TYPES[kind], w, n)
    w[...], a[...], info = _lapack("syevd", a, compute_v=with_vectors, lower=not upper)
    _set_status(rest[-1], info)


def syevj(a, triangle, with_vectors):
    """CuPy's wrapper of the Jacobi solver, to which it sends every stack of matrices."""
    import cupy

    values, vectors = cupy.empty(a.shape[:-1], a.dtype), cupy.empty(a.shape, a.dtype)
    view_of(values)[...], view_of(vectors)[...] = np.linalg.eigh(view_of(a), triangle)
    return (values, vectors) if with_vectors else values


def _counted(routine, *first):
    @functools.wraps(routine)
    def call(*arguments):
        record.routine(routine.__name__)
        with np.errstate(all="ignore"):
            return routine(*first, *arguments)

    return call


def _library(name, *, typed=(), untyped=(), **others):
    """A module with each `typed` routine in both precisions, as sgetrf and dgetrf."""
    routines = {routine.__name__: _counted(routine) for routine in untyped}
    for letter, dtype in _PRECISIONS.items():
        routines |= {letter + routine.__name__: _counted(routine, dtype) for routine in typed}
    housekeeping = ["create", "destroy", "setStream", *(f"{routine}_bufferSize" for routine in routines)]
    module = types.ModuleType(name)
    vars(module).update(dict.fromkeys(housekeeping, lambda *_: 1) | routines | others)
    return module


cublas = _library(
    "cupy_backends.cuda.libs.cublas",
    typed=[gemmBatched, getrfBatched, getriBatched, trsm],
    untyped=[gemmEx, gemmStridedBatchedEx],
    CUBLAS_OP_N=0,
    CUBLAS_OP_T=1,
    CUBLAS_OP_C=2,
    CUBLAS_FILL_MODE_LOWER=0,
    CUBLAS_FILL_MODE_UPPER=1,
    CUBLAS_DIAG_NON_UNIT=0,
    CUBLAS_DIAG_UNIT=1,
    CUBLAS_SIDE_LEFT=0,
    CUBLAS_GEMM_DEFAULT=-1,
    CUBLAS_GEMM_DEFAULT_TENSOR_OP=99,
    CUBLAS_COMPUTE_32F=68,
    CUBLAS_COMPUTE_32F_PEDANTIC=69,
    CUBLAS_COMPUTE_64F=70,
    CUBLAS_COMPUTE_64F_PEDANTIC=71,
    CUBLAS_COMPUTE_32F_FAST_TF32=77,
)
cusolver = _library(
    "cupy_backends.cuda.libs.cusolver",
    typed=[geqrf, gesvd, getrf, getrs, orgqr, potrf],
    untyped=[xsyevd],
    xsyevd_bufferSize=lambda *_: (1, 1),
    createParams=lambda: 1,
    destroyParams=lambda _: None,
    CUSOLVER_EIG_MODE_NOVECTOR=0,
    CUSOLVER_EIG_MODE_VECTOR=1,
)
cupyx_cusolver = _library("cupyx.cusolver", untyped=[syevj])
