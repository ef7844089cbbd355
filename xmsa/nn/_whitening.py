"""Whitening a batch by its own moments, within a training step."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from .. import moments, pca
from .._arrays.collectives import gathered, rank_in
from .._arrays.core import namespace
from .._errors import InputError
from .._input.checks import as_matrix, require_finite
from .._input.stacks import is_stack, map_stack
from .._moments.ranks import moments_of_all
from .._moments.shrinkage import Shrinkage, checked_shrinkage, intensity_of_rows, shrunk_moments
from .._options import require_count, require_flag
from .._runtime.calls import guarded
from ._zca import suits_zca, zca


def _by_components(rows: Any, standardize: bool, shrinkage: Shrinkage, group: Any) -> Any:
    """The whitened matrix, whatever its rank and range."""
    if group is None and not shrinkage:
        fit: Any = pca(rows, min(rows.shape), standardize=standardize, whiten="zca")
        return fit.transform(rows)
    summarise: Any = moments if group is None else functools.partial(moments_of_all, group=group)
    total = summarise(rows)
    count = min(total.n, rows.shape[1])
    if shrinkage:
        estimated = isinstance(shrinkage, str)
        intensity = intensity_of_rows(rows, total, standardize, summarise) if estimated else shrinkage
        total, count = shrunk_moments(total, intensity, standardize), rows.shape[1]
    fit = pca(total, count, standardize=standardize, whiten="zca")
    if rows.shape[0]:
        return fit.transform(rows)
    # With no rows, this rank must still reach the moments in its backward pass, where the others wait for it.
    return fit.transform(torch.cat([rows, rows.new_zeros(1, rows.shape[1])]))[:0]


def _of_matrix(rows: Any, standardize: bool, shrinkage: Shrinkage) -> Any:
    rows = as_matrix(rows, "x")
    if suits_zca(rows, shrinkage):
        whitened, clear = zca(rows, standardize, shrinkage)
        if clear[0]:
            return whitened
    require_finite(rows, "x")  # The error of pca would advise an option that is not offered here.
    return _by_components(rows, standardize, shrinkage, None)


def _of_stack(stack: Any, standardize: bool, shrinkage: Shrinkage) -> Any:
    options: dict[str, Any] = {"standardize": standardize, "shrinkage": shrinkage}
    route = functools.partial(zca, **options) if suits_zca(stack, shrinkage) else None
    return map_stack(functools.partial(_of_matrix, **options), {"x": stack}, tuple(stack.shape[-2:]), route)


def _across_ranks(rows: Tensor, standardize: bool, shrinkage: Shrinkage, group: Any) -> Tensor:
    if not is_stack(rows):
        return _by_components(rows, standardize, shrinkage, group)
    rank_in(group)
    # Each matrix takes an exchange, for which a rank with more of them would wait.
    shapes = gathered(tuple(rows.shape[:-2]), group)
    if len(set(shapes)) > 1 or 0 in shapes[0]:
        raise InputError("x", f"The ranks' batch dimensions are {shapes}. Make them equal, and not empty.")
    return torch.stack([_by_components(each, standardize, shrinkage, group) for each in rows.flatten(0, -3)])


@guarded
def whiten(
    x: Tensor, *, standardize: bool = False, shrinkage: Shrinkage = 0, batch_dims: int = 0, group: Any = None
) -> Tensor:
    r"""ZCA-whiten a batch by its own mean and covariances, with the gradient flowing through those too.

    The gradient stays finite at dead features and repeated eigenvalues.

    Parameters
    ----------
    x : Tensor (..., p)
        All leading dimensions count as rows, but for the first `batch_dims`.
    standardize : bool
        Whiten the correlations, not the covariances.
    shrinkage : float or "ledoit-wolf", default 0
        The $\rho$ below, from 0 to 1, or Ledoit and Wolf's estimate of it, which has a gradient too.
    batch_dims : int, default 0
        So many of the first dimensions index batches that are each whitened by themselves: with 1, a tensor
        (b, n, p) is b matrices.
    group : ProcessGroup, optional
        Whiten by the rows of all its ranks, such as those of ``torch.distributed.group.WORLD``. As with
        ``SyncBatchNorm``, each must make this call and the backward pass, even if it has no rows.
        By default only `x` counts.

    Returns
    -------
    Tensor (..., p)

    Notes
    -----
    For the covariances $S$, it is

    $$Z = (X - \bar x) \, C^{-1/2}, \qquad C = (1 - \rho) S + \rho \, \frac{\mathrm{tr} S}{p} I.$$

    References
    ----------
    Kessy, A., Lewin, A. and Strimmer, K. (2018). Optimal whitening and decorrelation.
    *The American Statistician* 72, 309-314.

    Ledoit, O. and Wolf, M. (2004). A well-conditioned estimator for large-dimensional covariance matrices.
    *Journal of Multivariate Analysis* 88, 365-411.

    Examples
    --------
    >>> import torch, xmsa
    >>> x = torch.randn(100, 3).cumsum(dim=1).requires_grad_()
    >>> z = xmsa.nn.whiten(x)
    >>> torch.allclose(z.T.cov(), torch.eye(3), atol=1e-4), z.requires_grad
    (True, True)
    >>> halves = xmsa.nn.whiten(x.reshape(2, 50, 3), batch_dims=1)
    >>> torch.allclose(halves[1].T.cov(), torch.eye(3), atol=1e-4)
    True
    """
    options = require_flag(standardize, "standardize"), checked_shrinkage(shrinkage)
    stacked = is_stack(x)
    batch_dims = require_count(batch_dims, "batch_dims", 0, x.ndim - 2 if stacked else 0)
    rows = x
    if stacked:
        rows = namespace(x).reshape(
            x, (*x.shape[:batch_dims], math.prod(x.shape[batch_dims:-1]), x.shape[-1])
        )
    if group is not None:
        whitened = _across_ranks(rows, *options, group)
    else:
        whitened = _of_stack(rows, *options) if batch_dims else _of_matrix(rows, *options)
    return namespace(x).reshape(whitened, x.shape) if stacked else whitened
