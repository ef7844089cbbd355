"""Real powers of SIMD vectors, which LLVM would take one lane at a time."""

import math
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from .._runtime.jit import inline
from .._runtime.simd import Vector, fma, maximum, minimum, where_less

_LN2 = math.log(2)
# ln m = 2s(1 + s²/3 + s⁴/5 + ...) with s = (m - 1)/(m + 1), and Taylor's series of exp, highest term first.
_LOG_SERIES = tuple(2 / (_LN2 * k) for k in range(21, 0, -2))
_EXP_SERIES = tuple(_LN2**k / math.factorial(k) for k in range(13, -1, -1))


def _layout(vector: Vector) -> tuple[Any, int, int]:
    """Integers as wide as the lanes, the bits of the fraction, and the bias of the exponent."""
    bits = vector.dtype.bitwidth
    return ir.VectorType(ir.IntType(bits), vector.lanes), *((52, 1023) if bits == 64 else (23, 127))


@intrinsic
def _exponent(typing: Any, x: Any) -> Any:
    """The floor of the binary logarithm."""
    integers, fraction, bias = _layout(x)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.lshr(builder.bitcast(args[0], integers), integers([fraction] * x.lanes))
        return builder.sitofp(builder.sub(biased, integers([bias] * x.lanes)), args[0].type)

    return x(x), generate


@intrinsic
def _two_to_the(typing: Any, whole: Any) -> Any:
    """2 to a whole power: 0 or infinity if that is out of range."""
    integers, fraction, bias = _layout(whole)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.add(builder.fptosi(args[0], integers), integers([bias] * whole.lanes))
        for comparison, end in (("<", 0), (">", 2 * bias + 1)):
            ends = integers([end] * whole.lanes)
            biased = builder.select(builder.icmp_signed(comparison, biased, ends), ends, biased)
        return builder.bitcast(builder.shl(biased, integers([fraction] * whole.lanes)), args[0].type)

    return whole(whole), generate


@intrinsic
def _truncated(typing: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(builder.fptosi(args[0], _layout(x)[0]), args[0].type)

    return x(x), generate


@inline
def _series(coefficients: Any, x: Any) -> Any:
    value = x * 0.0
    for coefficient in coefficients:
        value = fma(value, x, coefficient)
    return value


@inline
def power(x: Any, exponent: float) -> Any:
    """``x ** exponent`` for ``x >= 0`` and a positive exponent."""
    whole = _exponent(x * math.sqrt(2))
    mantissa = x * _two_to_the(0.0 - whole)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    logarithm = maximum(minimum(fma(s, _series(_LOG_SERIES, s * s), whole) * exponent, 2000.0), -2000.0)
    whole = _truncated(logarithm + 2048.5) - 2048.0
    return where_less(0.0, x, _series(_EXP_SERIES, logarithm - whole) * _two_to_the(whole), 0.0)
