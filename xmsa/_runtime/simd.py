"""Explicit SIMD vectors for Numba kernels.

LLVM vectorises only innermost loops, which leaves a pairwise kernel waiting for memory. With these types a
kernel keeps a whole block of results in registers. A *register* is one hardware vector; a *strip* is as many
as leave room for four accumulators of that size. Vectors support ``+ - * /`` and ``abs``, with each other and
with scalars. Offsets count items from the start of an array's buffer, and are not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
STRIP_BYTES = 256 if "+avx512f" in _FEATURES else 64
#: Whether one instruction does `add_pair_products` on a whole register, or all but its addition.
MULTIPLIES_PAIRS = "+avx2" in _FEATURES

_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, size: int) -> None:
        self.dtype, self.lanes = dtype, 8 * size // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        item = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, vector.lanes))


def _spread(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    """`value` as a vector: a scalar is copied into every lane."""
    if isinstance(source, Vector):
        return value
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, source, vector.dtype), _I32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_I32, vector.lanes), None))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _pointer(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    address = _address(context, builder, signature.args[0], *args[:2])
    return builder.bitcast(address, context.get_value_type(vector).as_pointer())


def _loader(size: int) -> Any:
    def load(typing: Any, array: Any, offset: Any) -> Any:
        vector = Vector(array.dtype, size)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointer = _pointer(context, builder, signature, args, vector)
            return builder.load(pointer, align=1, typ=context.get_value_type(vector))

        return vector(array, types.intp), generate

    return intrinsic(load)


def _filler(size: int) -> Any:
    def fill(typing: Any, array: Any, value: Any) -> Any:
        vector = Vector(array.dtype, size)
        return vector(array, value), lambda context, builder, _, args: _spread(
            context, builder, args[1], value, vector
        )

    return intrinsic(fill)


#: ``load_strip(array, offset)``; ``full_strip(array, value)`` has the dtype of `array`.
load_strip, full_strip = _loader(STRIP_BYTES), _filler(STRIP_BYTES)
load_register, full_register = _loader(REGISTER_BYTES), _filler(REGISTER_BYTES)
#: Half a strip, which leaves room for eight accumulators.
load_half, full_half = _loader(STRIP_BYTES // 2), _filler(STRIP_BYTES // 2)
#: A cache line, whatever the hardware's registers hold.
load_line, full_line = _loader(64), _filler(64)


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, signature, args, vector), align=1)

    return (types.void(array, types.intp, vector), generate) if vector.dtype == array.dtype else None


@intrinsic
def item_bytes(typing: Any, array: Any) -> Any:
    """``array.itemsize`` as a constant, which the compiler can fold."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, array.dtype.bitwidth // 8)


@intrinsic
def lanes_of(typing: Any, array: Any) -> Any:
    """The items of `array` in a strip, likewise as a constant."""
    lanes = Vector(array.dtype, STRIP_BYTES).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, lanes)


@intrinsic
def load_item(typing: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), typ=context.get_value_type(array.dtype))

    return array.dtype(array, types.intp), generate


@intrinsic
def store_item(typing: Any, array: Any, offset: Any, item: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, *args[:2]))

    return types.void(array, types.intp, array.dtype), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring an item into the second-level cache. Any offset is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, array, *args), cgutils.voidptr_t)
        builder.call(function, [address, _I32(0), _I32(2), _I32(1)])

    return types.void(array, types.intp), generate


@intrinsic
def accumulate(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add `vector` to the items at `offset`, whose dtype may be wider."""
    wide = Vector(array.dtype, vector.lanes * array.dtype.bitwidth // 8)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, kind = _pointer(context, builder, signature, args, wide), context.get_value_type(wide)
        addend = args[2] if wide == vector else builder.fpext(args[2], kind)
        builder.store(builder.fadd(builder.load(pointer, align=1, typ=kind), addend), pointer, align=1)

    return types.void(array, types.intp, vector), generate


@intrinsic
def transpose(
    typing: Any, source: Any, start: Any, gap: Any, count: Any, target: Any, at: Any, step: Any
) -> Any:
    """Load a square of registers that lie `gap` apart, and store its transpose `step` apart.

    Only the first `count` registers are read: the last of them stands in for the others.
    """
    vector = Vector(source.dtype, REGISTER_BYTES)
    lanes, half = vector.lanes, vector.lanes // 2

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, count = context.get_value_type(vector), args[3]

        def pointer(array_type: Any, layout: Any, k: Any) -> Any:
            array, first, stride = layout
            offset = builder.add(first, builder.mul(stride, k))
            return builder.bitcast(_address(context, builder, array_type, array, offset), kind.as_pointer())

        last = builder.sub(count, count.type(1))
        picks = [
            builder.select(builder.icmp_signed("<", k, count), k, last) for k in map(count.type, range(lanes))
        ]
        rows = [builder.load(pointer(source, args[:3], k), align=1, typ=kind) for k in picks]
        masks = [[low + i // 2 + i % 2 * lanes for i in range(lanes)] for low in (0, half)]
        for _ in range(lanes.bit_length() - 1):  # So many perfect shuffles make a transpose.
            rows = [
                builder.shuffle_vector(rows[k], rows[k + half], ir.Constant(ir.VectorType(_I32, lanes), mask))
                for k in range(half)
                for mask in masks
            ]
        for k, row in enumerate(rows):
            builder.store(row, pointer(target, args[4:], count.type(k)), align=1)

    return types.void(source, types.intp, types.intp, types.intp, target, types.intp, types.intp), generate


def _operation(arity: int, emit: Callable[..., Any], result: Callable[[Vector], Any] = lambda v: v) -> Any:
    """An intrinsic that spreads its scalar operands and hands them all to ``emit(builder, *values)``."""

    def resolve(*operands: Any) -> Any:
        vector = next(operand for operand in operands if isinstance(operand, Vector))

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = (_spread(context, builder, *pair, vector) for pair in zip(args, operands, strict=True))
            return emit(builder, *values)

        return result(vector)(*operands), generate

    # Numba reads the number of arguments from the signature.
    by_arity = {
        1: lambda typing, a: resolve(a),
        2: lambda typing, a, b: resolve(a, b),
        3: lambda typing, a, b, c: resolve(a, b, c),
        4: lambda typing, a, b, c, d: resolve(a, b, c, d),
    }
    return intrinsic(by_arity[arity])


def _call(builder: Any, name: str, returns: Any, *values: Any, fastmath: tuple[str, ...] = ()) -> Any:
    vector = values[-1].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(returns, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
    return builder.call(function, values, fastmath=fastmath)


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


def _sum(builder: Any, a: Any) -> Any:
    return _call(builder, "vector.reduce.fadd", a.type.element, a.type.element(0), a, fastmath=("reassoc",))


def _least(builder: Any, a: Any) -> Any:
    return _call(builder, "vector.reduce.fmin", a.type.element, a, fastmath=("nnan", "nsz"))


def _add_pair_products(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    count = 2 * a.type.count
    halves = [builder.bitcast(value, ir.VectorType(ir.IntType(16), count)) for value in (a, b)]
    products = builder.mul(*(builder.sext(half, ir.VectorType(_I32, count)) for half in halves))
    even, odd = (
        builder.shuffle_vector(products, products, ir.Constant(a.type, list(range(first, count, 2))))
        for first in (0, 1)
    )
    return builder.add(sums, builder.add(even, odd))


#: ``add_pair_products(a, b, sums)`` takes each int32 of a and b as two int16, and adds their dot product.
add_pair_products = _operation(3, _add_pair_products)
#: From int32 to float32.
to_float = _operation(
    1,
    lambda builder, a: builder.sitofp(a, ir.VectorType(ir.FloatType(), a.type.count)),
    lambda vector: Vector(types.float32, 4 * vector.lanes),
)
#: ``fma(a, b, c)`` is ``a * b + c``, fused if that is faster. ``exact_fma`` always rounds only once.
fma = _operation(3, lambda builder, a, b, c: _call(builder, "fmuladd", a.type, a, b, c))
exact_fma = _operation(3, lambda builder, a, b, c: _call(builder, "fma", a.type, a, b, c))
sqrt = _operation(1, lambda builder, a: _call(builder, "sqrt", a.type, a))
minimum = _operation(2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _operation(2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
#: ``where_less(a, b, c, d)`` is ``c if a < b else d`` in each lane.
where_less = _operation(4, lambda builder, a, b, c, d: builder.select(builder.fcmp_ordered("<", a, b), c, d))
#: ``less(a, b)`` is a uint64 whose bit i says that ``a[i] < b[i]``.
less = _operation(
    2, lambda builder, a, b: _bits(builder, builder.fcmp_ordered("<", a, b)), lambda _: types.uint64
)
total = _operation(1, _sum, lambda vector: vector.dtype)
least = _operation(1, _least, lambda vector: vector.dtype)
_absolute = _operation(1, lambda builder, a: _call(builder, "fabs", a.type, a))


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The first lane that `less` has marked."""
    return types.intp(types.uint64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def without_lowest_bit(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.and_(args[0], builder.sub(args[0], args[0].type(1)))

    return types.uint64(types.uint64), generate


@overload(abs)
def _abs(a: Any) -> Any:
    def implementation(a: Any) -> Any:
        return _absolute(a)

    return implementation if isinstance(a, Vector) else None


def _define_operator(instruction: str, *symbols: Any) -> None:
    apply = _operation(2, lambda builder, a, b: getattr(builder, instruction)(a, b))

    def resolve(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if isinstance(a, Vector) or isinstance(b, Vector) else None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(resolve)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)


def lanes(dtype: Any) -> int:
    return STRIP_BYTES // np.dtype(dtype).itemsize


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line: a load that crosses two takes twice as long."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return raw[start : start + size].view(dtype).reshape(shape)
