"""Two habits of torch's arithmetic on CUDA, for CPU tensors."""

import contextlib

import numpy as np
import pytest


def _by_reciprocal(divide, multiply):
    """CUDA divides by a number by multiplying with its rounded reciprocal, which may overflow."""

    def operator(x, divisor):
        if not (isinstance(divisor, int | float) and x.is_floating_point()):
            return divide(x, divisor)
        return multiply(x, _reciprocal(divisor, x.itemsize))

    return operator


def _reciprocal(number, itemsize):
    kind = np.float64 if itemsize == 8 else np.float32
    with np.errstate(all="ignore"):
        return float(1 / kind(number))


def _floats_only(multiply):
    def operator(a, b, **options):
        if not a.is_floating_point():
            raise NotImplementedError(f"CUDA has no matrix product for {a.dtype}.")
        return multiply(a, b, **options)

    return operator


@contextlib.contextmanager
def arithmetic():
    import torch

    tensor = torch.Tensor
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tensor, "__truediv__", _by_reciprocal(tensor.__truediv__, tensor.mul))
        patch.setattr(tensor, "__itruediv__", _by_reciprocal(tensor.__itruediv__, tensor.mul_))
        patch.setattr(tensor, "__matmul__", _floats_only(tensor.__matmul__))
        patch.setattr(torch, "matmul", _floats_only(torch.matmul))
        yield
