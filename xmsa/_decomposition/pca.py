"""Principal component analysis."""

import dataclasses
from numbers import Integral
from typing import Any

import numpy as np

from .._arrays.autograd import detach, tracks_gradient
from .._arrays.floats import reciprocal
from .._arrays.linalg import column_norms, matmul
from .._arrays.namespace import device, namespace
from .._arrays.transfer import to_host
from .._arrays.types import Array
from .._input.batches import Batch, is_batched
from .._input.checks import as_matrix
from .._input.host import host_view
from .._moments.floats import EPS
from .._moments.resolution import Sample, warn_of_huge_rows
from .._moments.results import Moments
from .._moments.tables import column_moments, moments, variable_moments
from .._moments.variances import ColumnMoments
from .._options import require_flag
from .._runtime.memory import require_memory
from .._runtime.threads import serial_blas
from .components import PCA
from .eigenpairs import attach_eigenpairs
from .n_components import check_request, retain
from .signs import signs
from .spectrum import Spectrum, moment_spectrum
from .wide import WideRoot, wide_spectrum


def _summarise(x: Any) -> tuple[Any, Array]:
    """The moments of `x`; or, for a table in memory that is wider than tall, its variances and its rows."""
    if isinstance(x, Moments) or is_batched(x):
        return moments(x), None
    if not hasattr(x, "shape"):
        x = as_matrix(x, "x")
    if len(x.shape) == 2 and x.shape[0] < x.shape[1]:
        return column_moments(x), as_matrix(x, "x", cast=False)
    return variable_moments(x), None


def _padded(a: Array, size: int) -> Array:
    """`a` with its last axis cut, or filled with zeros, to `size`."""
    xp, missing = namespace(a), size - a.shape[-1]
    if missing <= 0:
        return a[..., :size]
    return xp.concat([a, xp.zeros((*a.shape[:-1], missing), dtype=a.dtype, device=device(a))], axis=-1)


def _require_in_range(std: Array, precision: str) -> None:
    largest, limits = float(namespace(std).max(detach(std))), np.finfo(precision)
    if largest and not float(limits.tiny) < largest * largest < float(limits.max) / std.shape[0]:
        raise ValueError(
            f"The variances of x are too large or too small for {precision}. "
            "Change the units, or pass standardize=True."
        )


def _require_room(k: int, zca: bool, summary: ColumnMoments) -> None:
    """Refuse k components that do not fit, with their weights and any p x p matrix for ZCA."""
    p, itemsize = summary.center.shape[0], np.dtype(summary.precision).itemsize
    size = 3 * itemsize * min(k, p) * p + (16 * p * p if zca and 2 * k > p else 0)
    require_memory(size, summary.center, f"Keeping {k} components of {p} columns", "Lower n_components.")


def _cancel_in_float32(values: Array, precision: str) -> bool:
    """Whether scores with these falling variances would have fewer than three digits in float32."""
    return precision == "float32" and bool(values[-1] < 1e-8 * values[0])


def _fit(
    summary: Any, rows: WideRoot | None, request: Any, standardize: bool, whiten: bool | str, seed: int
) -> tuple[PCA, Spectrum]:
    xp, std = namespace(summary.center), summary.spread()
    if not standardize:
        _require_in_range(std, summary.precision)
    scale = xp.where(summary.constant, 1.0, std) if standardize else xp.ones_like(std)
    if isinstance(request, Integral):
        _require_room(int(request), whiten == "zca", summary)
    differentiable = tracks_gradient(summary.center, summary.products)
    plain = summary._map_arrays(detach) if differentiable else summary
    if rows is None:
        source = summary.wide_corr if standardize else summary.wide_cov
        spectrum = moment_spectrum(detach(source), plain, detach(scale))
    else:
        source = rows.scaled(summary, scale)(slice(None)) if differentiable else None
        spectrum = wide_spectrum(rows, plain, detach(scale))

    values, leading = spectrum
    rank = values.shape[0]
    k, thresholds = retain(request, values, detach(std / scale), plain, seed)
    real = min(k, rank)
    vectors = leading(rank if differentiable else real)
    vectors *= signs(vectors, summary.precision)
    if differentiable:
        tie = EPS[summary.precision] ** (2 / 3)
        values, vectors, white = attach_eigenpairs(source, values, vectors, rows=rows is not None, tie=tie)
        weights = white if whiten else vectors
    else:
        weights = vectors / xp.sqrt(values[:real]) if whiten else vectors
    if standardize:
        weights = weights / scale[:, None]

    def finished(a: Array, size: int, dtype: Any = summary.dtype) -> Array:
        return _padded(xp.astype(a, dtype, copy=False), size)

    p = std.shape[0]
    unresolved = rows is not None or summary.corr_root is not None
    cancels = unresolved and real > 0 and _cancel_in_float32(values[:real], summary.precision)
    weights_dtype = weights.dtype if cancels else summary.dtype
    zca = matmul(weights[:, :real], vectors[:, :real].T) if whiten == "zca" and 2 * k > p else None
    fit = PCA(
        n_components=k,
        rank=rank,
        eigenvalues=finished(values, p),
        components=finished(vectors, k).T,
        standardize=standardize,
        whiten=whiten,
        thresholds=None if thresholds is None else finished(thresholds, p),
        explained_ratio=finished(values / xp.sum(values), p),
        deviations=finished(xp.sqrt(values), k),
        scale=finished(scale, p),
        weights=finished(weights, k, weights_dtype),
        zca=None if zca is None else finished(zca, p, weights_dtype),
        moments=summary,
    )
    return fit, spectrum


def pca(
    x: Any,
    n_components: int | float | str | None = None,
    *,
    standardize: bool = False,
    whiten: bool | str = False,
    seed: int = 0,
) -> PCA:
    """Exact principal components of the covariances or the correlations of the columns of `x`.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection or Moments
        Observations in rows. For row weights, pass ``moments(x, weights=...)``; for a covariance or
        correlation matrix, ``Moments.from_matrix(m)``.
    n_components : int, float, "kaiser", "parallel" or None
        A count; the share of the variance to reach, such as 0.85; the eigenvalues above their mean; or those
        above the 95th percentile of independent data. None keeps every component that has any variance.
    standardize : bool
        Divide each column by its standard deviation, and so analyse the correlations.
    whiten : bool or "zca"
        Give the scores unit variance. ``"zca"`` also turns them back to the axes of the variables.
    seed : int
        For the random data of ``"parallel"``.

    Returns
    -------
    PCA

    Notes
    -----
    O(np² + p³) work. With fewer rows than columns, no p x p matrix is formed. Components that the
    covariances cannot resolve come from the SVD of a square root of them, which is taken from the rows.
    Gradients flow to `x`, and stay finite at constant columns and repeated eigenvalues.

    Examples
    --------
    >>> import xmsa
    >>> x = [[1, 2], [2, 1], [3, 5], [5, 4], [6, 9]]
    >>> fit = xmsa.pca(x, 0.85, standardize=True)
    >>> fit.n_components, fit.eigenvalues.round(4).tolist()
    (1, [1.8361, 0.1639])
    >>> fit.transform(x)[:, 0].round(2).tolist()
    [-1.32, -1.2, 0.05, 0.5, 1.98]
    """
    return pca_and_spectrum(x, n_components, standardize, whiten, seed)[0]


def pca_and_spectrum(
    x: Any, n_components: Any, standardize: bool, whiten: bool | str, seed: int
) -> tuple[PCA, Spectrum]:
    """`pca`, and the spectrum that gives further components. For a CPU tensor, that may be in NumPy."""
    check_request(n_components)
    if whiten not in (False, True, "zca"):
        raise ValueError(f"whiten must be False, True or 'zca', not {whiten!r}.")
    standardize = require_flag(standardize, "standardize")
    options = n_components, standardize, "zca" if whiten == "zca" else bool(whiten), seed
    summary, rows = _summarise(x)
    like = summary.products
    hosted = namespace(like) is not np and host_view(like) is not None
    if hosted:  # NumPy's small operations cost far less.
        summary, rows = summary.to("numpy"), None if rows is None else to_host(as_matrix(rows, "x"))
    root = None if rows is None else WideRoot.of_rows(rows, summary)
    with serial_blas((like if rows is None else rows).shape[0], summary.products):
        fit, spectrum = _fit(summary, root, *options)
    if rows is not None and fit.rank < rows.shape[0] - 1:
        warn_of_huge_rows(Batch(rows), Sample.of(rows), summary)
    return fit.to(like) if hosted else fit, spectrum


def pca_of_root(summary: ColumnMoments, root: Array, standardize: bool, noise: Array) -> PCA:
    """All components of `summary`, given an accurate `root` with ``root.T @ root`` as its products.

    `noise` is the `storage_noise` of the rows.
    If `summary` lacks the cross-products, no p x p matrix is formed.
    """
    if not isinstance(summary, Moments):
        unit = namespace(root).ones_like(summary.center) if summary.unit is None else summary.unit
        wide = WideRoot(lambda span: root[:, span] * unit[span], root.shape[0], lambda: noise)
        with serial_blas(root.shape[0], root):
            return _fit(summary, wide, None, standardize, False, 0)[0]
    if not summary._is_resolved():
        corr_root = detach(root) * reciprocal(column_norms(detach(root)))
        summary = dataclasses.replace(summary, corr_root=corr_root, noise=noise)._compressed()
    return pca(summary, standardize=standardize)
