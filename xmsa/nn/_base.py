"""What the modules share: buffers that keep their precision, the map and its inverse."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from .._arrays.core import move, namespace, tracks_gradient
from .._arrays.linalg import matmul, torch_rounds_products
from .._errors import InputError, InputTypeError
from .._results.affine import affine
from .._runtime import thresholds
from .._runtime.calls import is_transformed, tracer

_HALF = (torch.float16, torch.bfloat16)

# The compiler cannot follow this check in `matmul`, but it guards each graph on the settings behind it.
torch.compiler.assume_constant_result(torch_rounds_products)


def suits_tiles(x: Tensor) -> bool:
    """Whether `x` is a large, plain CPU tensor whose operations nothing is recording."""
    if torch.compiler.is_compiling() or tracer() or type(x) is not Tensor:
        return False
    large = x.numel() >= thresholds.TILED_MODULE_ENTRIES and x.device.type == "cpu"
    return large and not (tracks_gradient(x) or is_transformed())


class Fitted(torch.nn.Module):
    """A map of the last dimension that starts by subtracting ``mean + remainder``.

    The remainder is what rounding took from the mean. Until there is a fit, the buffers in `_names` are
    empty. Those in `_optional` are None unless a fit or a state has them.
    """

    _names: ClassVar[tuple[str, ...]]
    _optional: ClassVar[tuple[str, ...]] = ()
    mean: Tensor
    remainder: Tensor

    def __init__(self) -> None:
        super().__init__()
        self._half: torch.dtype | None = None
        for name in self._names:
            self.register_buffer(name, torch.empty(0))
        for name in self._optional:
            self.register_buffer(name, None)

    def _adopt(self, dtype: str, mean: Any, remainder: Any = None, **others: Any) -> Self:
        """Keep a fit: on the device of its data, unless the module has been moved off the CPU."""
        place = self.mean.device
        if place.type in ("cpu", "meta"):
            place = mean.device if isinstance(mean, Tensor) else torch.device("cpu")
        remainder = namespace(mean).zeros_like(mean) if remainder is None else remainder
        buffers = dict.fromkeys(self._optional) | {"mean": mean, "remainder": remainder} | others
        with torch.inference_mode(False):
            for name, value in buffers.items():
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
        if prefix + "mean" in state:
            for name in self._optional:
                saved = state.get(prefix + name)
                setattr(self, name, self.mean.new_zeros(saved.shape) if isinstance(saved, Tensor) else None)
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

    def _require_fit(self) -> None:
        if self.mean.shape[0] == 0:
            remedy = "Call fit" if hasattr(self, "fit") else "Make it from a result"
            raise RuntimeError(f"This {type(self).__name__} is not fitted. {remedy}, or load a state_dict.")

    def _checked_dtype(self, x: Tensor, name: str, width: int) -> torch.dtype:
        """The dtype of what is computed from `x`, which must have this `width`."""
        if not isinstance(x, Tensor) or x.is_complex():
            raise InputTypeError(
                name, f"{name} must be a tensor of real numbers, not {getattr(x, 'dtype', type(x))!r}."
            )
        if x.ndim == 0 or x.shape[-1] != width:
            need = f"this {type(self).__name__} needs a last dimension of {width}"
            raise InputError(name, f"{name} has shape {tuple(x.shape)}, but {need}.")
        if x.is_floating_point():
            return torch.promote_types(x.dtype, torch.float32)
        return torch.float32 if x.device.type == "mps" else torch.float64

    def _center(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The mean and its remainder in this `dtype`."""
        mean = self.mean.to(dtype)
        return mean, (self.mean - mean + self.remainder).to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        """The map of `x`, shape (..., p). As in PyTorch's own modules, a NaN is passed on."""
        self._require_fit()
        dtype = self._checked_dtype(x, "x", self.mean.shape[0])
        working = self._working_dtype(x, dtype)
        return self._map(x.to(working), *self._center(working)).to(self._half or dtype)

    def extra_repr(self) -> str:
        options = [
            f"{key}={value!r}" for key, value in vars(self).items() if key[0] != "_" and key != "training"
        ]
        return ", ".join([*options, f"in_features={self.mean.shape[0]}" if self.mean.numel() else "unfitted"])


class Projection(Fitted):
    """A product with `weight`. If its terms cancel, it is taken in float64, with a `weight_remainder`."""

    _names: ClassVar[tuple[str, ...]] = ("mean", "remainder", "weight")
    _optional: ClassVar[tuple[str, ...]] = ("weight_remainder",)
    weight: Tensor
    weight_remainder: Tensor | None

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
        if not suits_tiles(x):  # A trace of this holds for any number of leading dimensions.
            result = matmul(x - mean, weight) + offset
            return result.squeeze(-1) if self.weight.ndim == 1 else result
        shape = (*x.shape[:-1], *self.weight.shape[1:])
        rows = x.reshape(-1, x.shape[-1])
        return affine(rows, weight, subtract=mean if mean.any() else None, add=offset).reshape(shape)


class Invertible(Fitted):
    """A map that can be undone, but for what it leaves out."""

    def _output_width(self) -> int:
        raise NotImplementedError

    def _deviations(self, z: Tensor) -> Tensor:
        """The deviations from the mean that give the outputs `z`."""
        raise NotImplementedError

    def inverse(self, z: Tensor) -> Tensor:
        """The inputs (..., p) that give the outputs `z`. Components not kept stay at their means."""
        self._require_fit()
        dtype = self._checked_dtype(z, "z", self._output_width())
        mean, remainder = self._center(dtype)
        return (self._deviations(z.to(dtype)) + remainder + mean).to(self._half or dtype)


class Components(Projection, Invertible):
    """A projection that a product with `inverse_weight` undoes."""

    _optional: ClassVar[tuple[str, ...]] = (*Projection._optional, "inverse_weight")
    inverse_weight: Tensor | None

    def _inverse_weight(self) -> Tensor:
        if self.inverse_weight is None:
            raise RuntimeError(
                f"This {type(self).__name__} has no inverse: only scalings and principal components do. "
                "If it was loaded from a state_dict without inverse_weight, fit it again."
            )
        return self.inverse_weight

    def _output_width(self) -> int:
        return self._inverse_weight().shape[0]

    def _deviations(self, z: Tensor) -> Tensor:
        return matmul(z, self._inverse_weight().to(z.dtype))
