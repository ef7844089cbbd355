"""The modules that fit themselves to rows."""

from collections.abc import Hashable
from typing import Any, Literal, Self

import torch
from torch import Tensor

from .. import moments, pca, ridge, scaler
from .._arrays.columns import columnwise
from .._arrays.core import from_host, is_array
from .._arrays.floats import quiet_overflow
from .._decomposition.n_components import Request
from .._errors import InputError, InputTypeError
from .._input.checks import as_like, as_matrix
from .._moments.shrinkage import Shrinkage, checked_shrinkage, moments_and_intensity, shrunk_moments
from .._moments.smoothing import smoothed
from .._options import require_count, require_option
from .._results.affine import in_tiles
from .._runtime.calls import refuse_tracing, refuse_transforms
from .._scaling.fitted import scale_rows
from ._base import Components, Invertible, Projection, suits_tiles
from ._buffers import of_components, of_linear_model
from ._sources import features, is_loader, pairs, rows_of


class Standardize(Invertible):
    """Z-scores of the last dimension. A constant feature becomes 0.

    Parameters
    ----------
    correction : float, default 1
        The variance divides by ``n - correction``.

    Attributes
    ----------
    mean, scale : Tensor (p,)

    Examples
    --------
    >>> import torch, xmsa
    >>> layer = xmsa.nn.Standardize().fit(torch.tensor([[1.0, 7], [3, 7], [5, 7]]))
    >>> layer(torch.tensor([7.0, 7]))
    tensor([2., 0.])
    """

    _names = ("mean", "remainder", "scale")
    scale: Tensor

    def __init__(self, *, correction: float = 1) -> None:
        super().__init__()
        self.correction = correction

    @torch.no_grad()
    def fit(self, x: Any, *, key: Hashable = None) -> Self:
        """Fit to a tensor (..., p), a DataLoader or other iterable of them, or `Moments`.

        Of batches that are dicts, the entry under `key` is used.
        """
        fit = scaler(features(x, key), correction=self.correction)
        return self._adopt(fit.precision, fit.center, fit.remainder, scale=fit.scale)

    def _map(self, x: Tensor, mean: Tensor, remainder: Tensor) -> Tensor:
        scale = self.scale.to(x.dtype)
        if not suits_tiles(x):
            return (x - mean - remainder) / scale
        formula = (scale_rows, None, None, mean, remainder, None, scale, 0, 1)
        with quiet_overflow():
            return in_tiles(columnwise, x.reshape(-1, len(mean)), *formula, summed=False)[0].reshape(x.shape)

    def _output_width(self) -> int:
        return self.scale.shape[0]

    def _deviations(self, z: Tensor) -> Tensor:
        return z * self.scale.to(z.dtype)


class PCA(Components):
    """The scores on the principal components of the last dimension: (..., p) becomes (..., k).

    Parameters
    ----------
    n_components : int, float or str, optional
        How many to keep, as for `xmsa.pca`.
    standardize : bool
        Decompose the correlations, not the covariances.
    whiten : bool
        Give the scores unit variance.

    Attributes
    ----------
    mean : Tensor (p,)
    weight : Tensor (p, k)
        The scores are ``(x - mean) @ weight``.
    inverse_weight : Tensor (k, p)
        Their `inverse` is ``z @ inverse_weight + mean``.

    Examples
    --------
    >>> import torch, xmsa
    >>> tokens = torch.randn(32, 10, 8)
    >>> layer = xmsa.nn.PCA(3).fit(tokens)
    >>> layer(tokens).shape, layer.inverse(layer(tokens)).shape
    (torch.Size([32, 10, 3]), torch.Size([32, 10, 8]))
    """

    def __init__(
        self, n_components: Request = None, *, standardize: bool = False, whiten: bool = False
    ) -> None:
        super().__init__()
        self.n_components = n_components
        self.standardize = standardize
        self.whiten = whiten

    @torch.no_grad()
    def fit(self, x: Any, *, key: Hashable = None) -> Self:
        """Fit to a tensor (..., p), a DataLoader or other iterable of them, or `Moments`.

        Of batches that are dicts, the entry under `key` is used.
        """
        fit = pca(features(x, key), self.n_components, standardize=self.standardize, whiten=self.whiten)
        return self._adopt(**of_components(fit))

    def _saved_shape(self, name: str, shape: torch.Size) -> tuple[int, ...]:
        k = self.n_components
        return (shape[0], k) if name == "weight" and isinstance(k, int) else tuple(shape)


class Whiten(Components):
    """Uncorrelated features of unit variance. Directions in which the fitted data do not vary become 0.

    Parameters
    ----------
    n_components : int, float or str, optional
        How many to keep, as for `xmsa.pca`.
    method : {"zca", "pca"}
        ZCA keeps the p features, as close to the originals as it can. PCA gives the k scores.
    standardize : bool
        Whiten the correlations, not the covariances.
    shrinkage : float or "ledoit-wolf", default 0
        As for `whiten`. With any, directions in which the fitted data do not vary are kept.

    Attributes
    ----------
    mean : Tensor (p,)
    weight : Tensor (p, p) or (p, k)
    intensity : Tensor () or None
        The shrinkage that ``"ledoit-wolf"`` chose.

    Examples
    --------
    >>> import torch, xmsa
    >>> x = torch.randn(100, 3).cumsum(dim=1)
    >>> torch.allclose(xmsa.nn.Whiten().fit(x)(x).T.cov(), torch.eye(3), atol=1e-4)
    True
    """

    _optional = (*Components._optional, "intensity")
    intensity: Tensor | None

    def __init__(
        self,
        n_components: Request = None,
        *,
        method: Literal["zca", "pca"] = "zca",
        standardize: bool = False,
        shrinkage: Shrinkage = 0,
    ) -> None:
        super().__init__()
        require_option(method, "method", ("zca", "pca"))
        self.n_components = n_components
        self.method = method
        self.standardize = standardize
        self.shrinkage = checked_shrinkage(shrinkage)

    @torch.no_grad()
    def fit(self, x: Any, *, key: Hashable = None) -> Self:
        """Fit to a tensor (..., p), a DataLoader or other iterable of them, or `Moments`.

        Of batches that are dicts, the entry under `key` is used.
        """
        rows, count, standardize = features(x, key), self.n_components, self.standardize
        how: Any = "zca" if self.method == "zca" else True
        if not self.shrinkage:
            return self._adopt(**of_components(pca(rows, count, standardize=standardize, whiten=how)))
        if estimated := isinstance(self.shrinkage, str):
            refuse_tracing("Whiten.fit", rows)
            summary, intensity = moments_and_intensity(rows, standardize)
        else:
            summary, intensity = smoothed(moments(rows), correlations=standardize, floor=0), self.shrinkage
        if not isinstance(count, int | None):  # A rule judges the variances of the data, not the shrunk ones.
            count = pca(summary, count, standardize=standardize).n_components
        fit = pca(shrunk_moments(summary, intensity, standardize), count, standardize=standardize, whiten=how)
        buffers = of_components(fit) | {"dtype": summary.precision}
        return self._adopt(**buffers, intensity=intensity if estimated else None)


class LinearProbe(Projection):
    """A ridge regression from the last dimension to targets, or to a score for each class.

    Parameters
    ----------
    alpha : float, sequence or str
        The penalty, as for `xmsa.ridge`. 0 means least squares.
    intercept : bool
        Whether to fit a `bias`.
    standardize : bool
        Penalise the coefficients of the standardised features.
    n_classes : int, optional
        If given, the targets are labels from 0, and the greatest of this many outputs names the class.

    Attributes
    ----------
    mean : Tensor (p,)
        Zero, unless the means of the features are large enough to cost digits.
    weight : Tensor (p,) or (p, m)
    bias : Tensor (m,)
        The output is ``(x - mean) @ weight + bias``.

    Examples
    --------
    >>> import torch, xmsa
    >>> x, labels = torch.tensor([[0.0], [1], [8], [9]]), torch.tensor([0, 0, 1, 1])
    >>> xmsa.nn.LinearProbe(n_classes=2).fit(x, labels)(x).argmax(dim=-1)
    tensor([0, 0, 1, 1])
    """

    _names = ("mean", "remainder", "weight", "bias")
    bias: Tensor

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        intercept: bool = True,
        standardize: bool = False,
        n_classes: int | None = None,
    ) -> None:
        super().__init__()
        self.alpha = alpha
        self.intercept = intercept
        self.standardize = standardize
        self.n_classes = None if n_classes is None else require_count(n_classes, "n_classes", 2)

    def _pair(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The `rows_of` `x`, and a target or a row of targets for each."""
        if not is_array(x):
            x = as_matrix(x, "x")
        y = as_like(y, "y", x)
        if x.ndim > 2:
            if y.shape[: x.ndim - 1] != x.shape[:-1]:
                raise InputError(
                    "y", f"y has shape {tuple(y.shape)}, but x needs targets for {tuple(x.shape[:-1])}."
                )
            y = y.reshape(-1, *y.shape[x.ndim - 1 :])
        if self.n_classes is not None:
            y = y.reshape(-1, 1) == from_host(range(self.n_classes), y)
            if not y.any(1).all():
                raise InputError(
                    "y", f"y must hold class labels from 0 to {self.n_classes - 1}. Check n_classes."
                )
        return rows_of(x), y

    @torch.no_grad()
    def fit(self, x: Any, y: Any = None, *, key: Hashable = None, y_key: Hashable = None) -> Self:
        """Fit to a tensor (..., p) and targets (...) or (..., m), or to a DataLoader of such pairs.

        Of batches that are dicts, the entries under `key` and `y_key` are used.
        """
        refuse_transforms("a module's fit")
        if is_loader(x):
            if y is not None:
                raise InputTypeError(
                    "y", "With batches, let each be an (x, y) pair or a dict, and leave y out."
                )
            x = (self._pair(*pair) for pair in pairs(x, key, y_key))
        elif key is not None or y_key is not None:
            raise InputTypeError("key", "key and y_key pick from batches that are dicts. Leave them out.")
        elif y is not None:
            x, y = self._pair(x, y)
        fit = ridge(x, y, self.alpha, intercept=self.intercept, standardize=self.standardize)
        return self._adopt(**of_linear_model(fit))

    def _saved_shape(self, name: str, shape: torch.Size) -> tuple[int, ...]:
        return (self.n_classes,) if name == "bias" and self.n_classes else tuple(shape)

    def _offset(self, remainder: Tensor, weight: Tensor) -> Tensor:
        return self.bias.to(weight.dtype) + super()._offset(remainder, weight)
