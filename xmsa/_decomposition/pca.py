"""Principal component analysis."""

import dataclasses
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._arrays.core import detach, is_tensor, namespace, tracks_gradient
from .._arrays.floats import reciprocal
from .._arrays.linalg import column_norms
from .._arrays.types import A, Array
from .._errors import InputError
from .._input.batches import Batch, is_batched
from .._input.checks import as_matrix
from .._input.host import through_numpy
from .._input.missing import Missing
from .._input.types import Rows
from .._messages import Code, Listed
from .._moments.floats import EPS
from .._moments.resolution import Sample, huge_rows, warn_of_swamping
from .._moments.results import ColumnMoments, Moments
from .._moments.smoothing import smoothed
from .._moments.tables import column_moments, product_moments, quiet_moments, warn_if_matrix
from .._options import require_flag, require_option
from .._runtime import thresholds
from .._runtime.threads import serial_blas
from .components import PCA, Whitening, padded, zca_matrix
from .eigenpairs import differentiable_eigenpairs
from .lanczos import leading_spectrum
from .n_components import Request, check_request, require_room, retain
from .spectrum import Spectrum, column_scale, moments_spectrum, signs
from .wide import WideRoot, wide_spectrum


class Options(NamedTuple):
    """The checked arguments of `pca`."""

    n_components: Request
    standardize: bool
    whiten: Whitening = False
    seed: int = 0
    missing: Missing = "raise"
    #: Whether the spectrum may end at the kept components.
    may_defer: bool = False
    effective_n: int | None = None


def pca(
    x: Rows[A] | Moments[A],
    n_components: Request = None,
    *,
    standardize: bool = False,
    whiten: Whitening = False,
    missing: Missing = "raise",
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
    missing : {"raise", "drop", "pairwise"}
        A NaN is an error; or its row is left out, and gets NaN from `PCA.transform`; or each covariance
        uses the rows that have both values, and a gap is scored as its column's mean.
    seed : int
        For the random data of ``"parallel"``.

    Returns
    -------
    PCA

    Warns
    -----
    StatisticalWarning
        If pairwise or rounded correlations are slightly indefinite, and so are smoothed.

    Notes
    -----
    The components are the unit eigenvectors $v_j$ of the covariance or correlation matrix $S$, and the
    eigenvalues are the variances of the scores $t_{ij}$ of the centred, and perhaps scaled, rows $z_i$:

    $$S v_j = \lambda_j v_j, \qquad t_{ij} = z_i^\top v_j.$$

    Whitening divides the scores by $\sqrt{\lambda_j}$, and ZCA maps $z$ to $V \Lambda^{-1/2} V^\top z$.

    The data decide the route. A table with fewer rows than columns goes through the n x n products of its
    rows. If $S$ cannot resolve the smallest components, they come from the SVD of a square root of it, which
    is taken from the rows. Otherwise $S$ is decomposed, in O(np² + p³) work in all.
    A few components of 1,024 columns or more come from a block Lanczos iteration on $S$, to the same
    accuracy. The other eigenvalues then wait until they are asked for.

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
    require_option(missing, "missing", Missing)
    options = Options(n_components, require_flag(standardize, "standardize"), whiten, seed, missing, True)
    return (through_numpy(decompose) if is_tensor(x) else decompose)(x, options)[0]


def is_wide(x: Any) -> bool:
    """Whether `x` is a table in memory with fewer rows than columns."""
    shape = _shape(x)
    return len(shape) == 2 and shape[0] < shape[1]


def _shape(x: Any) -> Any:
    """That of a table in memory; else empty."""
    return x.x.shape if isinstance(x, Batch) else () if is_batched(x) else getattr(x, "shape", ())


def decompose(x: Any, options: Options) -> tuple[PCA, Spectrum]:
    """`pca`, and the spectrum that gives further components. For a CPU tensor, those may be in NumPy."""
    if not (hasattr(x, "shape") or isinstance(x, Moments | Batch) or is_batched(x)):
        x = as_matrix(x, "x")
    if is_wide(x) and (found := _decompose_wide(x, options)):
        return found
    if options.may_defer and options.missing != "pairwise" and wants_few(x, options.n_components):
        # Large components need no test of the smallest, which costs more than they do.
        if found := _fit_leading(product_moments(x, missing=options.missing), options):
            return found
        options = options._replace(may_defer=False)
    summary = quiet_moments(x, missing=options.missing)
    warn_if_matrix(x, summary)
    options = options._replace(missing=summary._missing_in_fit(options.missing))
    has_gaps = summary.pairs is not None
    if has_gaps:
        options = options._replace(effective_n=summary.effective_n)
    if has_gaps or isinstance(x, Moments):
        summary = smoothed(summary, correlations=options.standardize, floor=0)
    few = options.may_defer and _are_few(options.n_components, summary.center.shape[0])
    differentiable = tracks_gradient(summary.center, summary.products)
    if few and not differentiable and summary.huge_rows is None and (found := _fit_leading(summary, options)):
        return found
    fit, spectrum = (through_numpy(_fit) if is_tensor(summary.center) else _fit)(summary, None, options)
    if has_gaps and _shape(x):
        _refuse_huge_rows_of(x if isinstance(x, Batch) else Batch.of(x), fit)
    elif summary.huge_rows is not None:
        _refuse_huge_rows(summary.huge_rows, fit)
    return fit, spectrum


def _decompose_wide(x: Any, options: Options) -> tuple[PCA, Spectrum] | None:
    """`decompose` with no p x p matrix, unless gaps call for the products of each pair of columns."""
    batch = x if isinstance(x, Batch) else Batch.of(x)
    complete = batch if options.missing == "raise" else batch.complete()
    if options.missing == "pairwise" and complete is not batch:
        return None
    summary = column_moments(batch, missing=options.missing)
    fit, spectrum = through_numpy(_fit)(summary, WideRoot(complete.x), options)
    _refuse_huge_rows_of(complete, fit)
    return fit, spectrum


def _has_full_rank(fit: PCA) -> bool:
    varying = int(namespace(fit.scale).count_nonzero(~fit.moments.constant))
    return fit.rank >= min(varying, (fit.n or 0) - 1)


def _refuse_huge_rows_of(batch: Batch, fit: PCA) -> None:
    """`_refuse_huge_rows` for a summary that has not looked for them."""
    if _has_full_rank(fit):
        return
    if fit.missing == "pairwise":
        xp = namespace(batch.x)
        batch = dataclasses.replace(batch, x=xp.where(xp.isnan(batch.x), 0, batch.x))
    if rows := huge_rows(batch, Sample.of(batch.x), fit.moments):
        _refuse_huge_rows(rows, fit)


def _refuse_huge_rows(rows: tuple[int, ...], fit: PCA) -> None:
    """Refuse `rows` whose rounding has hidden components, or warn if it has only blurred them."""
    if _has_full_rank(fit):
        warn_of_swamping(rows)
    elif rows:
        raise InputError(
            "x",
            "Row(s) {rows} of {argument} are so large that the smaller components are lost in their "
            "rounding. If they hold a code for missing values, mark those as missing. Else drop the rows.",
            rows=Listed(rows),
            row=rows[0],
        )
    else:
        raise InputError(
            "x",
            "Some added row(s) of {argument} are so large that the smaller components are lost in their "
            "rounding. If they hold a code for missing values, mark those as missing. Else drop the rows.",
        )


def _are_few(k: Any, p: int) -> bool:
    """Whether `k` components of `p` columns are best found without the others."""
    few = isinstance(k, Integral) and int(k) * thresholds.LANCZOS_COLUMNS_PER_COMPONENT <= p
    return few and p >= thresholds.LANCZOS_COLUMNS


def wants_few(x: Any, k: Any) -> bool:
    """Whether `x` is a tall table in memory, whose `k` components are best found without the others."""
    shape = _shape(x)
    return len(shape) == 2 and shape[0] > shape[1] and _are_few(k, shape[1]) and not tracks_gradient(x)


@through_numpy
def _fit_leading(summary: Moments, options: Options) -> tuple[PCA, Spectrum] | None:
    """The fit whose other eigenvalues wait, unless the full decomposition is needed after all."""
    largest = float(namespace(summary.center).max(summary.spread()))
    _require_feasible(summary, largest, options)
    scale = column_scale(summary, options.standardize)
    k: Any = options.n_components
    if largest == 0 or (spectrum := leading_spectrum(summary, scale, int(k))) is None:
        return None
    fit = _components(summary, spectrum, None, scale, options)
    return dataclasses.replace(fit, _rank=None, _eigenvalues=None), spectrum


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
    return through_numpy(_fit)(summary, None, Options(None, standardize))[0]


def _fit(summary: Any, wide: WideRoot | None, options: Options) -> tuple[PCA, Spectrum]:
    """The components of `Moments`, or of a `wide` table and its `ColumnMoments`."""
    xp = namespace(summary.center)
    std = summary.spread()
    largest = float(xp.max(detach(std)))
    _require_feasible(summary, largest, options)
    scale = column_scale(summary, options.standardize)
    differentiable = tracks_gradient(summary.center, summary.products)
    plain = summary._map_arrays(detach) if differentiable else summary
    source = None
    if differentiable and wide is None:
        source = summary.wide_corr if options.standardize else summary.wide_cov
    elif differentiable and wide is not None:
        source = wide.scaled(summary, scale)(slice(None))

    with serial_blas(std.shape[0] if wide is None else wide.height, std):
        if largest == 0:  # Every column is constant.
            spectrum = Spectrum.empty(detach(std))
        elif wide is not None:
            spectrum = wide_spectrum(wide, plain, detach(scale))
        else:
            spectrum = moments_spectrum(plain, detach(scale), options.standardize)
        return _components(summary, spectrum, source, scale, options), spectrum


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
    k, thresholds = retain(options.n_components, values, std, summary, options.seed, options.effective_n)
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

    # Only a root resolves components so small that their scores would have under three digits in float32.
    float32_root = summary.precision == "float32" and (from_rows or summary.corr_root is not None)
    cancels = float32_root and nonzero > 0 and values[nonzero - 1] < 1e-8 * values[0]
    weights = padded(weights, k, weights.dtype if cancels else summary.dtype)
    components = padded(vectors, k, summary.dtype).T
    return PCA(
        n_components=k,
        components=components,
        standardize=options.standardize,
        whiten=options.whiten,
        thresholds=None if thresholds is None else padded(thresholds, p, summary.dtype),
        deviations=padded(xp.sqrt(values), k, summary.dtype),
        scale=padded(scale, p, summary.dtype),
        weights=weights,
        zca=zca_matrix(weights, components, options.whiten),
        moments=summary,
        missing=options.missing,
        effective_n=options.effective_n,
        _rank=rank,
        _eigenvalues=padded(values, p, summary.dtype),
    )
