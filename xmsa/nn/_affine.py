"""A fitted result as a module."""

from typing import Any, Literal

import torch
from torch import Tensor

from .. import PCA, PLS, Composite, Factors, LeastSquares, Scaler
from .._errors import InputError, InputTypeError
from .._regression.model import LinearModel
from . import _buffers
from ._base import Components


def _buffers_of(result: Any, method: str | None) -> _buffers.Buffers:
    match result, method:
        case Scaler(), None:
            return _buffers.of_scaler(result)
        case PCA(), None:
            return _buffers.of_components(result)
        case LinearModel(), None:
            return _buffers.of_linear_model(result)
        case PLS(), "transform":
            return _buffers.of_pls_scores(result)
        case LeastSquares(), None:
            return _buffers.of_solution(result)
        case Factors(), None:
            return _buffers.of_factors(result, "regression")
        case Factors(), "bartlett":
            return _buffers.of_factors(result, "bartlett")
        case Composite(), None:
            return _buffers.of_composite(result)
    kind = type(result).__name__
    if method is not None:
        advice = (
            "Leave it out, or pass 'transform' with the result of pls, or 'bartlett' with that of factor."
        )
        raise InputError("method", f"A {kind} has no method {method!r} to make a module of. {advice}")
    raise InputTypeError(
        "result",
        f"result is a {kind}, which is no affine map of rows. "
        "Pass the result of scaler, pca, factor, composite, lstsq or a regression.",
    )


class Affine(Components):
    """A fitted result as a module: its `predict`, or else its `transform`, of the last dimension.

    Parameters
    ----------
    result : Scaler, PCA, Factors, Composite, LeastSquares or a regression, optional
        From any back end. Without it, the module waits for a ``state_dict``.
    method : {"transform", "bartlett"}, optional
        The scores of `PLS` in place of its predictions, or Bartlett's scores of `Factors`.

    Attributes
    ----------
    mean : Tensor (p,)
    weight : Tensor (p,) or (p, m)
    bias : Tensor (m,) or None
        The output is ``(x - mean) @ weight + bias``.
    scale : Tensor (p,)
        A scaler has this in place of `weight`. Its output is ``(x - mean) / scale + bias``.

    Examples
    --------
    >>> import torch, xmsa
    >>> layer = xmsa.nn.Affine(xmsa.ols([[0], [1], [2]], [1, 3, 5]))
    >>> layer(torch.tensor([[10.0], [20.0]]))
    tensor([21., 41.])
    >>> xmsa.nn.Affine().load_state_dict(layer.state_dict())
    <All keys matched successfully>
    """

    _names = ("mean", "remainder")
    _optional = ("weight", "bias", "scale", "noise", *Components._optional)
    bias: Tensor | None
    scale: Tensor | None
    #: Differences from `mean` below this are the rounding noise of a constant column.
    noise: Tensor | None

    def __init__(self, result: Any = None, method: Literal["transform", "bartlett"] | None = None) -> None:
        super().__init__()
        if result is not None:
            with torch.no_grad():
                self._adopt(**_buffers_of(result, method))

    def _offset(self, remainder: Tensor, weight: Tensor) -> Tensor:
        offset = super()._offset(remainder, weight)
        return offset if self.bias is None else offset + self.bias.to(weight.dtype)

    def _map(self, x: Tensor, mean: Tensor, remainder: Tensor) -> Tensor:
        if self.scale is None or self.bias is None:
            return super()._map(x, mean, remainder)
        d = x - mean - remainder
        if self.noise is not None:
            d = torch.where(d.abs() < self.noise, 0.0, d)
        return d / self.scale.to(x.dtype) + self.bias.to(x.dtype)

    def _output_width(self) -> int:
        return super()._output_width() if self.scale is None else len(self.scale)

    def _deviations(self, z: Tensor) -> Tensor:
        if self.scale is None or self.bias is None:
            return super()._deviations(z)
        return (z - self.bias.to(z.dtype)) * self.scale.to(z.dtype)
