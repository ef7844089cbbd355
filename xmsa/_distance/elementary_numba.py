"""Logarithms and powers of SIMD vectors, which the C library would take one lane at a time."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .._runtime.jit import borrowing
from .._runtime.simd import fma, maximum, minimum, where_less

#: Highest power first: of ``2 atanh(s) / s`` in s², for |s| < 0.18, and of ``2**t``, for |t| <= 1/2.
_LOG_SERIES = tuple(2 / (2 * k + 1) for k in reversed(range(10)))
_EXP_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in reversed(range(13)))


def _layout(x: Any) -> tuple[Any, int, int]:
    """Integers as wide as the floats of a vector, the bits of their fraction, and their exponent's bias."""
    info = np.finfo(x.dtype.name)
    return ir.VectorType(ir.IntType(info.bits), x.lanes), int(info.nmant), int(info.maxexp) - 1


@intrinsic
def _exponent(typing: Any, x: Any) -> Any:
    """The floor of the binary logarithm of a positive normal number."""
    integers, fraction, bias = _layout(x)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # As the last bits of the float 2**fraction: AVX2 cannot convert 64-bit integers.
        floats = args[0].type
        biased = builder.lshr(builder.bitcast(args[0], integers), integers([fraction] * x.lanes))
        shifted = builder.or_(biased, integers([(bias + fraction) << fraction] * x.lanes))
        return builder.fsub(builder.bitcast(shifted, floats), floats([2.0**fraction + bias] * x.lanes))

    return x(x), generate


@intrinsic
def _two_to_the(typing: Any, t: Any) -> Any:
    """2 to the whole number nearest `t`, and that number. Out of range, the power is 0 or infinity."""
    integers, fraction, bias = _layout(t)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, floats = args[0], args[0].type
        for comparison, end in (("<", -bias), (">", bias + 1)):
            ends = floats([float(end)] * t.lanes)
            value = builder.select(builder.fcmp_ordered(comparison, value, ends), ends, value)
        shift = floats([2.0**fraction + bias] * t.lanes)
        biased = builder.fadd(value, shift)
        bits = builder.shl(builder.bitcast(biased, integers), integers([fraction] * t.lanes))
        parts = builder.bitcast(bits, floats), builder.fsub(biased, shift)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(t, 2)(t), generate


@borrowing
def _series(coefficients: Any, x: Any) -> Any:
    value = fma(x, coefficients[0], coefficients[1])
    for k in range(2, len(coefficients)):
        value = fma(value, x, coefficients[k])
    return value


@borrowing
def _reduced(x: Any) -> Any:
    """The whole e, and the f near 0, for which ``x = 2**e * (1 + f)``."""
    whole = _exponent(x * math.sqrt(2))
    return whole, fma(x, _two_to_the(0.0 - whole)[0], -1.0)


@borrowing
def _log1p_near_zero(f: Any) -> Any:
    s = f / (f + 2.0)
    return s * _series(_LOG_SERIES, s * s)


@borrowing
def log1p(x: Any) -> Any:
    """``log(1 + x)`` for ``x > -1``."""
    whole, f = _reduced(x + 1.0)
    return fma(whole, math.log(2), _log1p_near_zero(where_less(abs(whole), 0.5, x, f)))


@borrowing
def power(x: Any, exponent: float) -> Any:
    """``x ** exponent`` for ``x >= 0`` and a positive exponent."""
    whole, f = _reduced(x * where_less(x, 1.0, 2.0**64, 2.0**-64))  # Well within the normal numbers.
    whole += where_less(x, 1.0, -64.0, 64.0)
    logarithm = fma(_log1p_near_zero(f), 1 / math.log(2), whole) * exponent
    scale, nearest = _two_to_the(logarithm)
    rest = maximum(minimum(logarithm - nearest, 1.0), -1.0)
    return where_less(0.0, x, _series(_EXP_SERIES, rest) * scale, 0.0)
