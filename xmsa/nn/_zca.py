"""Whitening small tensors, or a stack of them at once, where no direction is near rounding."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arrays.core import float_dtype, on_cpu, to_host, tracks_gradient, widest_float
from .._arrays.floats import precision_of
from .._arrays.linalg import identity
from .._moments.floats import safe_range
from .._moments.resolution import coarsest_error, storage_error
from .._moments.shrinkage import Shrinkage, ledoit_wolf, shrunk
from .._runtime import thresholds

#: A batch whose weakest component has this share of the strongest one's variance needs no test of its rank.
_WELL_CONDITIONED = 1e-7


def _centred(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The means, the deviations from them and the covariances, in float64."""
    d = rows.double()
    mean = d.mean(dim=-2, keepdim=True)
    d = d - mean
    d -= d.mean(dim=-2, keepdim=True)  # What rounding took from the mean.
    return mean, d, d.mT @ d / (d.shape[-2] - 1)


def _are_clear(variances: Tensor, mean: Tensor, rows: Tensor) -> np.ndarray:
    """For each matrix, whether all `variances`, of its columns or components, stand well above rounding."""
    (n, p), precision = rows.shape[-2:], precision_of(rows)
    values = to_host(variances).reshape(-1, p)
    smallest, largest = values.min(axis=1), values.max(axis=1)
    least = safe_range(torch, rows.dtype)[0]
    clear = smallest > np.maximum(_WELL_CONDITIONED * largest, least**2)
    size = np.abs(to_host(mean)).reshape(-1, p).max(axis=1)
    # The error, as a share of a stored value, that could hide the weakest direction.
    hiding = np.sqrt(np.abs(smallest) / (16 * p)) / np.hypot(np.sqrt(largest), size)
    if doubtful := np.flatnonzero(clear & (hiding <= coarsest_error(precision))).tolist():
        samples = to_host(rows.detach()[..., :: -(-n // 8), :].double()).reshape(len(values), -1, p)
        clear[doubtful] = [storage_error(samples[i], precision) < hiding[i] for i in doubtful]
    return clear


def _inverse_root(cov: Tensor, spreads: Tensor, vectors: Tensor) -> Tensor:
    """W, from the spectrum of C. Each Newton step for ``W C W = I`` makes one more derivative right."""
    weight = torch.diag_embed(1 / spreads)
    if tracks_gradient(cov):
        rotated = vectors.mT @ cov @ vectors
        sums = spreads[..., None] + spreads[..., None, :]
        for _ in range(2):
            weight = weight - (weight @ rotated @ weight - identity(cov.shape[-1], cov)) / sums
    return vectors @ weight @ vectors.mT


class _ZCA(torch.autograd.Function):
    """Plain whitening, with a quick gradient. That divides by sums of spreads, not by differences."""

    @staticmethod
    def forward(context: Any, rows: Tensor, d: Tensor, spreads: Tensor, vectors: Tensor) -> Tensor:
        weight = vectors / spreads.unsqueeze(-2) @ vectors.mT
        context.save_for_backward(rows, d, spreads, vectors, weight)
        return (d @ weight).to(rows.dtype)

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        rows, d, spreads, vectors, weight = context.saved_tensors
        if torch.is_grad_enabled():  # A second derivative may follow.
            _, d, cov = _centred(rows)
            whitened = (d @ _inverse_root(cov, spreads, vectors)).to(rows.dtype)
            return *torch.autograd.grad(whitened, rows, outer, create_graph=True), None, None, None
        g = outer[0].double()
        rotated = vectors.mT @ (d.mT @ g) @ vectors
        down, across = spreads.unsqueeze(-1), spreads.unsqueeze(-2)
        divisors = down * across * (down + across) * (d.shape[-2] - 1)
        gradient = g @ weight - d @ (vectors @ ((rotated + rotated.mT) / divisors) @ vectors.mT)
        return (gradient - gradient.mean(dim=-2, keepdim=True)).to(rows.dtype), None, None, None


def suits_zca(rows: Any, shrinkage: Shrinkage) -> bool:
    """Whether `rows` are small tensors that can have full rank, of which only backward passes are wanted."""
    if type(rows) is not Tensor:
        return False
    n, p = rows.shape[-2:]
    small = n > (1 if shrinkage else p) and max(n, p) * p <= thresholds.SMALL_TENSOR_ENTRIES
    placed = on_cpu(rows) or (rows.ndim > 2 and widest_float(rows) == torch.float64)
    return small and placed and torch.autograd.forward_ad.unpack_dual(rows).tangent is None


def zca(rows: Tensor, standardize: bool, shrinkage: Shrinkage) -> tuple[Tensor, np.ndarray]:
    """A matrix or a stack whitened, and a flag for each matrix: False if it needs the care that `pca` takes.

    The first is of no use unless all flags are True.
    """
    if rows.dtype not in (torch.float32, torch.float64):
        rows = rows.to(float_dtype(rows))
    plain = not (standardize or shrinkage)
    mean, d, cov = _centred(rows.detach() if plain else rows)
    variances = cov.diagonal(dim1=-2, dim2=-1)
    least, most = safe_range(torch, rows.dtype)
    largest = to_host(variances).max(axis=-1).reshape(-1)
    if not (clear := (least**2 < largest) & (largest < most**2)).all():
        return rows, clear
    if standardize:
        if not (clear := _are_clear(variances, mean, rows)).all():
            return rows, clear
        std = variances.sqrt().unsqueeze(-2)
        mean, d, cov = mean / std, d / std, cov / std / std.mT
    if isinstance(shrinkage, str):
        lengths = d.square().sum(dim=-1)
        variation = (lengths / lengths.mean(dim=-1, keepdim=True)).var(dim=-1, correction=0)
        cov = shrunk(cov, ledoit_wolf(cov, variation, *d.shape[-2:])[..., None, None])
    elif shrinkage:
        cov = shrunk(cov, shrinkage)
    values, vectors = torch.linalg.eigh(cov.detach())
    if not (clear := _are_clear(values, mean, rows)).all():
        return rows, clear
    if plain:
        return _ZCA.apply(rows, d, values.sqrt(), vectors), clear
    return (d @ _inverse_root(cov, values.sqrt(), vectors)).to(rows.dtype), clear
