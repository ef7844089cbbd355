"""PyTorch modules that are fitted in one pass rather than trained, and whitening within a training step."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, Self

from ._extras import require_extra

with require_extra("torch", "torch"):
    import torch
    from torch import Tensor

from . import pca, ridge, scaler
from ._arrays.columns import columnwise
from ._arrays.core import (
    from_host,
    is_array,
    move,
    namespace,
    on_cpu,
    to_host,
    tracks_gradient,
    widen,
)
from ._arrays.floats import precision_of, quiet_overflow
from ._arrays.linalg import column_norms, identity, matmul, torch_rounds_products
from ._errors import InputError, InputTypeError
from ._input.batches import is_batched
from ._input.checks import as_like, as_matrix
from ._input.dask import is_lazy
from ._moments.floats import safe_range
from ._moments.ranks import moments_of_all
from ._moments.resolution import storage_error
from ._options import require_count, require_option
from ._results.affine import affine, in_tiles
from ._runtime import thresholds
from ._runtime.calls import refuse_tracing
from ._scaling.fitted import scale_rows

__all__ = ["PCA", "LinearProbe", "Standardize", "Whiten", "whiten"]

_HALF = (torch.float16, torch.bfloat16)
#: Terms this many times larger than the result that they add up to leave float32 with three digits.
_CANCELLING = 1e4
#: A batch whose weakest component has this share of the strongest one's variance needs no test of its rank.
_WELL_CONDITIONED = 1e-7

# The compiler cannot follow this check in `matmul`, but it guards each graph on the settings behind it.
torch.compiler.assume_constant_result(torch_rounds_products)


def _rows(x: Any) -> Any:
    """An array with leading batch dimensions as a matrix; anything else as it is."""
    return x.reshape(-1, x.shape[-1]) if is_array(x) and x.ndim > 2 else x


def _is_loader(source: Any) -> bool:
    """Whether `source` gives batches, which may have leading dimensions."""
    first: Any = source[0] if isinstance(source, list | tuple) and source else None
    first = first[0] if _is_bundle(first) else first
    return not is_lazy(source) and (is_batched(source) or getattr(first, "ndim", 0) > 2)


def _features(source: Any) -> Any:
    """The `_rows` of a tensor, or those of each batch of a loader, without any labels."""
    if not _is_loader(source):
        return _rows(source)
    return (_rows(item[0] if _is_bundle(item) else item) for item in source)


def _is_bundle(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) > 0 and is_array(item[0])


def _suits_tiles(x: Tensor) -> bool:
    """Whether `x` is a large, plain CPU tensor whose operations nothing is recording."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or type(x) is not Tensor:
        return False
    recorded = tracks_gradient(x) or torch._C._are_functorch_transforms_active()
    return x.numel() >= thresholds.TILED_MODULE_ENTRIES and x.device.type == "cpu" and not recorded


class _Fitted(torch.nn.Module):
    """A map of the last dimension that starts by subtracting ``mean + remainder``.

    The remainder is what rounding took from the mean. Until there is a fit, all buffers are empty.
    """

    _names: ClassVar[tuple[str, ...]]
    mean: Tensor
    remainder: Tensor

    def __init__(self) -> None:
        super().__init__()
        self._half: torch.dtype | None = None
        for name in self._names:
            self.register_buffer(name, torch.empty(0))

    def _adopt(self, dtype: str, center: Any, remainder: Any, **others: Any) -> Self:
        """Keep a fit: on the device of its data, unless the module has been moved off the CPU."""
        place = self.mean.device
        if place.type in ("cpu", "meta"):
            place = center.device if isinstance(center, Tensor) else torch.device("cpu")
        with torch.inference_mode(False):
            for name, value in {"mean": center, "remainder": remainder, **others}.items():
                if value is not None:
                    value = move(value, namespace(self.mean), place).detach()
                    value = value.clone(memory_format=torch.contiguous_format)
                setattr(self, name, value)
            self._cast(lambda buffer: buffer.to(getattr(torch, dtype)))
        return self

    def _cast(self, convert: Callable[[Tensor], Tensor]) -> None:
        before = dict(self.named_buffers(remove_duplicate=False))
        super()._apply(convert)
        for name, remainder in (("mean", "remainder"), ("weight", "weight_remainder")):
            if remainder in before and (dtype := getattr(self, name).dtype).itemsize < before[name].itemsize:
                lost = convert(before[name] - before[name].to(dtype))
                setattr(self, remainder, getattr(self, remainder) + lost)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow ``to``, but keep at least float32: half precision only sets the dtype of the output."""

        def convert(buffer: Tensor) -> Tensor:
            result = fn(buffer)
            return buffer.to(result.device, torch.float32) if result.dtype in _HALF else result

        dtype = fn(torch.empty(0, dtype=self._half or torch.float32)).dtype
        self._half = dtype if dtype in _HALF else None
        self._cast(convert)
        return self

    def _saved_shape(self, name: str, shape: torch.Size) -> tuple[int, ...]:
        """The `shape` of a saved buffer, corrected where the module's own options decide it."""
        return tuple(shape)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any, **options: Any) -> None:
        """An unfitted module takes its sizes from the state, and no module rounds what it loads."""
        unfitted = self.mean.numel() == 0
        for name in dict(self.named_buffers(remove_duplicate=False)):
            saved, own = state.get(prefix + name), getattr(self, name)
            if isinstance(saved, Tensor):
                wide = saved.dtype == torch.float64 and own.device.type != "mps"
                dtype = torch.float64 if wide else own.dtype
                shape = self._saved_shape(name, saved.shape) if saved.numel() else (0,)
                setattr(self, name, own.new_zeros(shape, dtype=dtype) if unfitted else own.to(dtype))
        super()._load_from_state_dict(state, prefix, *rest, **options)

    def _working_dtype(self, x: Tensor, dtype: torch.dtype) -> torch.dtype:
        """The precision that an output of this `dtype` is computed in."""
        return dtype

    def _map(self, x: Tensor, mean: Tensor, remainder: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        """The map of `x`, shape (..., p). As in PyTorch's own modules, a NaN is passed on."""
        name, p = type(self).__name__, self.mean.shape[0]
        if p == 0:
            raise RuntimeError(f"This {name} is not fitted. Call fit, or load a state_dict.")
        if not isinstance(x, Tensor) or x.is_complex():
            raise InputTypeError(
                "x", f"x must be a tensor of real numbers, not {getattr(x, 'dtype', type(x))!r}."
            )
        if x.ndim == 0 or x.shape[-1] != p:
            raise InputError(
                "x", f"x has shape {tuple(x.shape)}, but this {name} needs a last dimension of {p}."
            )
        dtype = (
            x.dtype if x.is_floating_point() else torch.float64 if x.device.type != "mps" else torch.float32
        )
        dtype = torch.promote_types(dtype, torch.float32)
        working = self._working_dtype(x, dtype)
        mean = self.mean.to(working)
        result = self._map(x.to(working), mean, (self.mean - mean + self.remainder).to(working))
        return result.to(self._half or dtype)

    def extra_repr(self) -> str:
        options = [
            f"{key}={value!r}" for key, value in vars(self).items() if key[0] != "_" and key != "training"
        ]
        return ", ".join([*options, f"in_features={self.mean.shape[0]}" if self.mean.numel() else "unfitted"])


class Standardize(_Fitted):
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
    def fit(self, x: Any) -> Self:
        """Fit to a tensor (..., p), a DataLoader or other iterable of them, or `Moments`."""
        fit = scaler(_features(x), correction=self.correction)
        return self._adopt(fit.precision, fit.center, fit.remainder, scale=fit.scale)

    def _map(self, x: Tensor, mean: Tensor, remainder: Tensor) -> Tensor:
        scale = self.scale.to(x.dtype)
        if not _suits_tiles(x):
            return (x - mean - remainder) / scale
        formula = (scale_rows, None, None, mean, remainder, None, scale, 0, 1)
        with quiet_overflow():
            return in_tiles(columnwise, x.reshape(-1, len(mean)), *formula, summed=False)[0].reshape(x.shape)


class _Projection(_Fitted):
    """A product with `weight`. If its terms cancel, it is taken in float64, with a `weight_remainder`."""

    _names: ClassVar[tuple[str, ...]] = ("mean", "remainder", "weight")
    weight: Tensor
    weight_remainder: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight_remainder", None)

    def _adopt_weight(
        self, dtype: str, center: Any, remainder: Any, weight: Any, *, cancels: bool, **others: Any
    ) -> Self:
        rest = namespace(weight).zeros_like(weight) if cancels else None
        return self._adopt(dtype, center, remainder, weight=weight, weight_remainder=rest, **others)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any, **options: Any) -> None:
        if prefix + "weight" in state:
            self.weight_remainder = (
                torch.zeros_like(self.weight) if prefix + "weight_remainder" in state else None
            )
        super()._load_from_state_dict(state, prefix, *rest, **options)

    def _working_dtype(self, x: Tensor, dtype: torch.dtype) -> torch.dtype:
        return dtype if self.weight_remainder is None or x.device.type == "mps" else torch.float64

    def _offset(self, remainder: Tensor, weight: Tensor) -> Tensor:
        return -matmul(remainder, weight)

    def _map(self, x: Tensor, mean: Tensor, remainder: Tensor) -> Tensor:
        weight = self.weight.to(x.dtype)
        if self.weight_remainder is not None:
            weight = weight + self.weight_remainder.to(x.dtype)
        weight = weight.reshape(weight.shape[0], -1)
        offset = self._offset(remainder, weight)
        if not _suits_tiles(x):  # A trace of this holds for any number of leading dimensions.
            result = matmul(x - mean, weight) + offset
            return result.squeeze(-1) if self.weight.ndim == 1 else result
        shape = (*x.shape[:-1], *self.weight.shape[1:])
        rows = x.reshape(-1, x.shape[-1])
        return affine(rows, weight, subtract=mean if mean.any() else None, add=offset).reshape(shape)

    @torch.no_grad()
    def _fit_components(self, x: Any, n_components: Any, **options: Any) -> Self:
        fit = pca(_features(x), n_components, **options)
        fit.moments._require_mean()
        spreads = to_host(fit.deviations)[: fit.rank]
        cancels = len(spreads) > 0 and spreads[0] / _CANCELLING > spreads[-1]
        weight = widen(fit.weights) if cancels else fit.projection
        if cancels and fit.whiten == "zca":
            weight = matmul(weight, widen(fit.components))
        moments = fit.moments
        return self._adopt_weight(
            moments.precision, moments.center, moments.remainder, weight, cancels=cancels
        )


class PCA(_Projection):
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

    Examples
    --------
    >>> import torch, xmsa
    >>> tokens = torch.randn(32, 10, 8)
    >>> xmsa.nn.PCA(3).fit(tokens)(tokens).shape
    torch.Size([32, 10, 3])
    """

    def __init__(
        self, n_components: float | str | None = None, *, standardize: bool = False, whiten: bool = False
    ) -> None:
        super().__init__()
        self.n_components = n_components
        self.standardize = standardize
        self.whiten = whiten

    def fit(self, x: Any) -> Self:
        """Fit to a tensor (..., p), a DataLoader or other iterable of them, or `Moments`."""
        return self._fit_components(x, self.n_components, standardize=self.standardize, whiten=self.whiten)

    def _saved_shape(self, name: str, shape: torch.Size) -> tuple[int, ...]:
        k = self.n_components
        return (shape[0], k) if name == "weight" and isinstance(k, int) else tuple(shape)


class Whiten(_Projection):
    """Uncorrelated features of unit variance. Directions in which the fitted data do not vary become 0.

    Parameters
    ----------
    n_components : int, float or str, optional
        How many to keep, as for `xmsa.pca`.
    method : {"zca", "pca"}
        ZCA keeps the p features, as close to the originals as it can. PCA gives the k scores.
    standardize : bool
        Whiten the correlations, not the covariances.

    Attributes
    ----------
    mean : Tensor (p,)
    weight : Tensor (p, p) or (p, k)

    Examples
    --------
    >>> import torch, xmsa
    >>> x = torch.randn(100, 3).cumsum(dim=1)
    >>> torch.allclose(xmsa.nn.Whiten().fit(x)(x).T.cov(), torch.eye(3), atol=1e-4)
    True
    """

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        method: Literal["zca", "pca"] = "zca",
        standardize: bool = False,
    ) -> None:
        super().__init__()
        require_option(method, "method", ("zca", "pca"))
        self.n_components = n_components
        self.method = method
        self.standardize = standardize

    def fit(self, x: Any) -> Self:
        """Fit to a tensor (..., p), a DataLoader or other iterable of them, or `Moments`."""
        how = "zca" if self.method == "zca" else True
        return self._fit_components(x, self.n_components, standardize=self.standardize, whiten=how)


class LinearProbe(_Projection):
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
        """The `_rows` of `x`, and a target or a row of targets for each."""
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
        return _rows(x), y

    def _pairs(self, source: Any) -> Iterator[tuple[Any, Any]]:
        for item in source:
            if not (_is_bundle(item) and len(item) == 2):
                raise InputTypeError("y", "y is missing. Pass y, or let each batch be an (x, y) pair.")
            if len(item[0]):
                yield self._pair(*item)

    @torch.no_grad()
    def fit(self, x: Any, y: Any = None) -> Self:
        """Fit to a tensor (..., p) and targets (...) or (..., m), or to a DataLoader of such pairs."""
        if _is_loader(x) and y is not None:
            raise InputTypeError("y", "With batches, let each be an (x, y) pair, and leave y out.")
        x, y = self._pair(x, y) if y is not None else (self._pairs(x) if _is_loader(x) else x, None)
        fit = ridge(x, y, self.alpha, intercept=self.intercept, standardize=self.standardize)
        features, targets = fit.variables.x, fit.variables.y
        features._require_mean()
        if self.intercept and fit._cancels:
            center, remainder, bias = features.center, features.remainder, targets.center
        else:
            center = remainder = namespace(features.center).zeros_like(features.center)
            bias = fit.intercepts
        terms = column_norms(features._norms()[:, None] * fit.slopes)
        cancels = bool(namespace(terms).any(terms / _CANCELLING > targets._norms()))
        weight = namespace(terms).reshape(fit.slopes, fit.coef.shape)
        return self._adopt_weight(
            fit.variables.result_precision, center, remainder, weight, cancels=cancels, bias=bias
        )

    def _saved_shape(self, name: str, shape: torch.Size) -> tuple[int, ...]:
        return (self.n_classes,) if name == "bias" and self.n_classes else tuple(shape)

    def _offset(self, remainder: Tensor, weight: Tensor) -> Tensor:
        return self.bias.to(weight.dtype) + super()._offset(remainder, weight)


def _whiten_twice_differentiably(rows: Tensor, spreads: Tensor, vectors: Tensor) -> Tensor:
    """Each Newton step for ``W C W = I`` leaves W as it is, and makes one more derivative right."""
    d = (rows.double() - rows.double().mean(dim=0)) @ vectors
    cov = d.T @ d / (len(d) - 1)
    weight = torch.diag(1 / spreads)
    for _ in range(2):
        weight = weight - (weight @ cov @ weight - identity(len(cov), cov)) / (spreads[:, None] + spreads)
    return (d @ weight @ vectors.T).to(rows.dtype)


def _clear_spectrum(rows: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
    """The centred `rows`, and the spreads and axes of their components, unless rounding may hide one."""
    n, p = rows.shape
    d = rows.detach().double()
    share = storage_error(to_host(d)[:: -(-n // 8)], precision_of(rows))
    mean = d.mean(dim=0)
    d = d - mean
    d -= d.mean(dim=0)  # What rounding took from the mean.
    cov = d.T @ d / (n - 1)
    least, most = safe_range(torch, rows.dtype)
    if not float(cov.trace()) < most**2:
        return None
    values, vectors = torch.linalg.eigh(cov)
    smallest, largest = float(values[0]), float(values[-1])
    size = float(mean.abs().max())
    noise = 16 * p * share**2 * (largest + size * size)
    return (
        (d, values.sqrt(), vectors) if smallest > max(_WELL_CONDITIONED * largest, noise, least**2) else None
    )


class _ZCA(torch.autograd.Function):
    """Whitening with a `_clear_spectrum`. Its gradient divides by sums of spreads, not by differences."""

    @staticmethod
    def forward(context: Any, rows: Tensor, d: Tensor, spreads: Tensor, vectors: Tensor) -> Tensor:
        weight = vectors / spreads @ vectors.T
        context.save_for_backward(rows, d, spreads, vectors, weight)
        return (d @ weight).to(rows.dtype)

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        rows, d, spreads, vectors, weight = context.saved_tensors
        if torch.is_grad_enabled():  # A second derivative may follow.
            whitened = _whiten_twice_differentiably(rows, spreads, vectors)
            return *torch.autograd.grad(whitened, rows, outer, create_graph=True), None, None, None
        g = outer[0].double()
        rotated = vectors.T @ (d.T @ g) @ vectors
        divisors = torch.outer(spreads, spreads) * (spreads[:, None] + spreads) * (len(d) - 1)
        gradient = g @ weight - d @ (vectors @ ((rotated + rotated.T) / divisors) @ vectors.T)
        return (gradient - gradient.mean(dim=0)).to(rows.dtype), None, None, None


def _suits_zca(rows: Any) -> bool:
    """Whether `rows` are a small, tall CPU tensor, of which at most a plain backward pass is wanted."""
    if type(rows) is not Tensor or not on_cpu(rows) or torch._C._are_functorch_transforms_active():
        return False
    small = rows.shape[0] > rows.shape[1] and rows.numel() <= thresholds.SMALL_TENSOR_ENTRIES
    return small and torch.autograd.forward_ad.unpack_dual(rows).tangent is None


def _whiten_across(rows: Tensor, standardize: bool, group: Any) -> Tensor:
    total = moments_of_all(rows, group)
    fit: Any = pca(total, min(total.n or 0, total.center.shape[0]), standardize=standardize, whiten="zca")
    if len(rows):
        return fit.transform(rows)
    # With no rows, this rank must still reach the moments in its backward pass, where the others wait for it.
    return fit.transform(torch.cat([rows, rows.new_zeros(1, rows.shape[1])]))[:0]


@torch.compiler.disable
def whiten(x: Tensor, *, standardize: bool = False, group: Any = None) -> Tensor:
    r"""ZCA-whiten a batch by its own mean and covariances, with the gradient flowing through those too.

    The gradient stays finite at dead features and repeated eigenvalues. The rank is decided from the values,
    so ``torch.compile`` runs this step outside its graph.

    Parameters
    ----------
    x : Tensor (..., p)
        All leading dimensions count as rows.
    standardize : bool
        Whiten the correlations, not the covariances.
    group : ProcessGroup, optional
        Whiten by the rows of all its ranks, such as those of ``torch.distributed.group.WORLD``. As with
        ``SyncBatchNorm``, each must make this call and the backward pass, even if it has no rows.
        By default only `x` counts.

    Returns
    -------
    Tensor (..., p)

    Notes
    -----
    For the covariances $V \Lambda V^\top$, it is $Z = (X - \bar x) V \Lambda^{-1/2} V^\top$.

    References
    ----------
    Kessy, A., Lewin, A. and Strimmer, K. (2018). Optimal whitening and decorrelation.
    *The American Statistician* 72, 309-314.

    Examples
    --------
    >>> import torch, xmsa
    >>> x = torch.randn(100, 3).cumsum(dim=1).requires_grad_()
    >>> z = xmsa.nn.whiten(x)
    >>> torch.allclose(z.T.cov(), torch.eye(3), atol=1e-4), z.requires_grad
    (True, True)
    """
    refuse_tracing("nn.whiten", x)
    if group is not None:
        return _whiten_across(_rows(x), standardize, group).reshape(x.shape)
    rows = as_matrix(_rows(x), "x")
    if standardize is False and _suits_zca(rows) and (spectrum := _clear_spectrum(rows)):
        return _ZCA.apply(rows, *spectrum).reshape(x.shape)
    fit: Any = pca(rows, min(rows.shape), standardize=standardize, whiten="zca")
    return fit.transform(rows).reshape(x.shape)
