"""Principal component analysis."""

import dataclasses
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._arrays.core import detach, is_tensor, namespace, tracks_gradient
from .._arrays.floats import reciprocal
from .._arrays.indexing import filled
from .._arrays.linalg import column_norms
from .._arrays.types import A, Array
from .._errors import InputError
from .._input.batches import Batch, is_batched
from .._input.checks import as_matrix
from .._input.host import through_numpy
from .._input.types import Rows
from .._messages import Code
from .._moments.floats import EPS
from .._moments.resolution import Sample, warn_of_huge_rows
from .._moments.results import ColumnMoments, Moments
from .._moments.tables import column_moments, variable_moments
from .._options import require_flag
from .._runtime.threads import serial_blas
from .components import PCA, Whitening, zca_matrix
from .eigenpairs import differentiable_eigenpairs
from .n_components import Request, check_request, require_room, retain
from .spectrum import Spectrum, matrix_spectrum, root_spectrum, signs
from .wide import WideRoot, wide_spectrum


class Options(NamedTuple):
    """The checked arguments of `pca`."""

    n_components: Request
    standardize: bool
    whiten: Whitening = False
    seed: int = 0


def pca(
    x: Rows[A] | Moments[A],
    n_components: Request = None,
    *,
    standardize: bool = False,
    whiten: Whitening = False,
    seed: int = 0,
) -> PCA[A]:
    r"""Exact principal components of the covariances or the correlations of the columns of `x`.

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
    The components are the unit eigenvectors $v_j$ of the covariance or correlation matrix $S$, and the
    eigenvalues are the variances of the scores $t_{ij}$ of the centred, and perhaps scaled, rows $z_i$:

    $$S v_j = \lambda_j v_j, \qquad t_{ij} = z_i^\top v_j.$$

    Whitening divides the scores by $\sqrt{\lambda_j}$, and ZCA maps $z$ to $V \Lambda^{-1/2} V^\top z$.

    The data decide the route. A table with fewer rows than columns goes through the n x n products of its
    rows. If $S$ cannot resolve the smallest components, they come from the SVD of a square root of it, which
    is taken from the rows. Otherwise $S$ is decomposed, in O(np² + p³) work in all.

    Gradients flow to `x`, and stay finite at constant columns and repeated eigenvalues.

    References
    ----------
    Jolliffe, I. T. (2002). *Principal Component Analysis*, 2nd edition. Springer.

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
    check_request(n_components)
    if whiten not in (False, True, "zca"):
        raise InputError("whiten", f"whiten must be False, True or 'zca', not {whiten!r}.")
    whiten = "zca" if whiten == "zca" else bool(whiten)
    options = Options(n_components, require_flag(standardize, "standardize"), whiten, seed)
    return (through_numpy(decompose) if is_tensor(x) else decompose)(x, options)[0]


def is_wide(x: Any) -> bool:
    """Whether `x` is a table in memory with fewer rows than columns."""
    shape: Any = () if is_batched(x) else getattr(x, "shape", ())
    return len(shape) == 2 and shape[0] < shape[1]


def decompose(x: Any, options: Options) -> tuple[PCA, Spectrum]:
    """`pca`, and the spectrum that gives further components. For a CPU tensor, those may be in NumPy."""
    if not (hasattr(x, "shape") or isinstance(x, Moments) or is_batched(x)):
        x = as_matrix(x, "x")
    summary = column_moments(x) if is_wide(x) else variable_moments(x)
    wide = None if isinstance(summary, Moments) else WideRoot(as_matrix(x, "x", cast=False))
    fit, spectrum = (through_numpy(_fit) if is_tensor(summary.center) else _fit)(summary, wide, options)
    if wide is not None and fit.rank < wide.height:
        warn_of_huge_rows(Batch(wide.rows), Sample.of(wide.rows), summary)
    return fit, spectrum


def pca_of_root(summary: ColumnMoments, root: Array, standardize: bool, noise: Array) -> PCA:
    """All components of `summary`, given an accurate `root` with ``root.T @ root`` as its products.

    `noise` is the `storage_noise` of the rows.
    If `summary` lacks the cross-products, no p x p matrix is formed.
    """
    if not isinstance(summary, Moments):
        wide = WideRoot(root if summary.unit is None else root * summary.unit, noise)
        return _fit(summary, wide, Options(None, standardize))[0]
    if not summary._is_resolved():
        corr_root = detach(root) * reciprocal(column_norms(detach(root)))
        summary = dataclasses.replace(summary, corr_root=corr_root, noise=noise)._compressed()
    return pca(summary, standardize=standardize)


def _fit(summary: Any, wide: WideRoot | None, options: Options) -> tuple[PCA, Spectrum]:
    """The components of `Moments`, or of a `wide` table and its `ColumnMoments`."""
    xp = namespace(summary.center)
    std = summary.spread()
    largest = float(xp.max(detach(std)))
    _require_feasible(summary, largest, options)
    scale = xp.where(summary.constant, 1.0, std) if options.standardize else xp.ones_like(std)
    differentiable = tracks_gradient(summary.center, summary.products)
    plain = summary._map_arrays(detach) if differentiable else summary
    if wide is None:
        source = summary.wide_corr if options.standardize else summary.wide_cov
    else:
        source = wide.scaled(summary, scale)(slice(None)) if differentiable else None

    with serial_blas(std.shape[0] if wide is None else wide.height, std):
        if largest == 0:  # Every column is constant.
            spectrum = Spectrum.empty(detach(std))
        elif wide is not None:
            spectrum = wide_spectrum(wide, plain, detach(scale))
        elif summary.corr_root is not None:  # The products cannot resolve the smallest components.
            spectrum = root_spectrum(plain, detach(scale))
        else:
            spectrum = matrix_spectrum(detach(source), plain, detach(scale))
        return _components(summary, spectrum, source if differentiable else None, scale, options), spectrum


def _require_feasible(summary: ColumnMoments, largest_std: float, options: Options) -> None:
    """Refuse variances that the dtype cannot hold, and a count of components that the memory cannot."""
    p = summary.center.shape[0]
    limits = np.finfo(summary.precision)
    in_range = float(limits.tiny) < largest_std * largest_std < float(limits.max) / p
    if largest_std and not (in_range or options.standardize):
        raise InputError(
            "x",
            "The variances of {argument} are too large or too small for {dtype}. "
            "Change the units, or pass {option}.",
            dtype=summary.precision,
            option=Code("standardize", True),
        )
    if isinstance(options.n_components, Integral):
        k = int(options.n_components)
        zca_size = 24 * p * p if options.whiten == "zca" and 2 * k > p else 0
        require_room(3 * limits.dtype.itemsize * min(k, p) * p + zca_size, k, summary.center)


def _components(summary: Any, spectrum: Spectrum, source: Any, scale: Array, options: Options) -> PCA:
    """The kept part of the `spectrum` as a result. Gradients flow to its `source`, unless that is None."""
    xp = namespace(scale)
    p = scale.shape[0]
    values = spectrum.values
    rank = values.shape[0]
    std = detach(summary.spread() / scale)
    k, thresholds = retain(options.n_components, values, std, summary, options.seed)
    nonzero = min(k, rank)
    vectors = spectrum.leading(nonzero if source is None else rank)
    vectors *= signs(vectors, summary.precision)
    from_rows = not isinstance(summary, Moments)
    if source is None:
        weights = vectors / xp.sqrt(values[:nonzero]) if options.whiten else vectors
    else:
        tie = EPS[summary.precision] ** (2 / 3)
        values, vectors, whitening = differentiable_eigenpairs()(source, values, vectors, from_rows, tie)
        weights = whitening if options.whiten else vectors
    if options.standardize:
        weights = weights / scale[:, None]

    def padded(a: Array, size: int, dtype: Any = summary.dtype) -> Array:
        """`a` with its last axis cut, or filled with zeros, to `size`."""
        a = xp.astype(a, dtype, copy=False)
        if a.shape[-1] >= size:
            return a[..., :size]
        zeros = filled((*a.shape[:-1], size - a.shape[-1]), 0.0, a)
        return xp.concat([a, zeros], axis=-1)

    # Only a root resolves components so small that their scores would have under three digits in float32.
    float32_root = summary.precision == "float32" and (from_rows or summary.corr_root is not None)
    cancels = float32_root and nonzero > 0 and values[nonzero - 1] < 1e-8 * values[0]
    weights = padded(weights, k, weights.dtype if cancels else summary.dtype)
    components = padded(vectors, k).T
    return PCA(
        n_components=k,
        rank=rank,
        eigenvalues=padded(values, p),
        components=components,
        standardize=options.standardize,
        whiten=options.whiten,
        thresholds=None if thresholds is None else padded(thresholds, p),
        deviations=padded(xp.sqrt(values), k),
        scale=padded(scale, p),
        weights=weights,
        zca=zca_matrix(weights, components, options.whiten),
        moments=summary,
    )
