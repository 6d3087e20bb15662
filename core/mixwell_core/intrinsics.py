"""Portable LLVM vector operations, for loops that the compiler does not vectorise by itself.

All take C-contiguous arrays and flat indices, and none checks bounds: callers pad their arrays.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

VECTOR_BYTES = 64
_BYTE, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    """64 bytes of floats held in registers: 16 of float32, or 8 of float64."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    """The address of element args[1] of the array args[0]."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, args: list[Any], **options: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


def _suffix(vector: Vector) -> str:
    return f"v{vector.lanes}f{vector.dtype.bitwidth}"


def _spread(context: Any, builder: Any, vector: Vector, value: Any) -> Any:
    blank = ir.Constant(context.get_value_type(vector), None)
    first = builder.insert_element(blank, value, _INT(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INT, vector.lanes), None))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The vector that starts at array.flat[index]."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _address(context, builder, signature, args, context.get_value_type(vector)), align=1
        )

    return vector(array, index), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from array.flat[index] on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=1)

    return types.void(array, index, Vector(array.dtype)), emit


@intrinsic
def load_doubles(typing: Any, array: Any, index: Any) -> Any:
    """Eight floats of either width from array.flat[index] on, as float64."""
    vector = Vector(types.float64)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), vector.lanes)
        loaded = builder.load(_address(context, builder, signature, args, stored), align=1)
        return builder.fpext(loaded, context.get_value_type(vector))

    return vector(array, index), emit


@intrinsic
def store_singles(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector of float64 to the float32 array.flat[index] and the seven after it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        narrow = builder.fptrunc(args[2], ir.VectorType(ir.FloatType(), vector.lanes))
        builder.store(narrow, _address(context, builder, signature, args, narrow.type), align=1)

    return types.void(array, index, Vector(types.float64)), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    vector = Vector(value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(context, builder, vector, args[0])

    return vector(value), emit


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.{_suffix(a)}", args[0].type, list(args))

    return a(a, a, a), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = args[0].type.element
        name = f"llvm.vector.reduce.fadd.{_suffix(vector)}"
        return _call(builder, name, element, [element(-0.0), args[0]], fastmath=("reassoc",))

    return vector.dtype(vector), emit


def _lane_by_lane(instruction: Any) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: instruction(builder, *args)

    return apply


def _define_operator(symbol: Any, instruction: Any) -> None:
    apply = _lane_by_lane(instruction)
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) and a == b else None)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
larger = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smaller = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic
def filled(typing: Any, like: Any, value: Any) -> Any:
    """A vector of the element type of `like`, an array or a vector, with `value` in every lane."""
    vector = Vector(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(context, builder, vector, context.cast(builder, args[1], value, like.dtype))

    return vector(like, value), emit


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """How many of the array's elements one vector holds, as a constant."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).lanes)


@intrinsic
def greatest(typing: Any, vector: Any) -> Any:
    """The largest of a vector's lanes, none of which may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.{_suffix(vector)}"
        return _call(builder, name, args[0].type.element, [args[0]], fastmath=("nnan",))

    return vector.dtype(vector), emit


@intrinsic
def equal_mask(typing: Any, a: Any, b: Any) -> Any:
    """Bit i tells whether lane i is the same in both vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("==", *args), ir.IntType(a.lanes)), _LONG)

    return types.uint64(a, a), emit


@intrinsic
def exp2(typing: Any, vector: Any) -> Any:
    """2 to the power of each lane, for powers up to 0. What would underflow gives a tiny number."""
    bits = vector.dtype.bitwidth
    fraction_bits, lowest, terms = (23, -60.0, 7) if bits == 32 else (52, -500.0, 14)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # 2^x = 2^n · 2^f with n = round(x): a Taylor series gives 2^f, and n is added to its exponent.
        floats, words = args[0].type, ir.VectorType(ir.IntType(bits), vector.lanes)

        def constant(value: float, kind: Any = floats) -> Any:
            return ir.Constant(kind, [value] * vector.lanes)

        x = builder.select(builder.fcmp_ordered(">", args[0], constant(lowest)), args[0], constant(lowest))
        n = _call(builder, f"llvm.rint.{_suffix(vector)}", floats, [x])
        f = builder.fsub(x, n)
        series, *rest = (constant(math.log(2) ** k / math.factorial(k)) for k in reversed(range(terms)))
        for coefficient in rest:
            series = _call(builder, f"llvm.fmuladd.{_suffix(vector)}", floats, [series, f, coefficient])
        in_lowest_bits = builder.bitcast(builder.fadd(n, constant(1.5 * 2.0**fraction_bits)), words)
        exponent = builder.shl(in_lowest_bits, constant(fraction_bits, words))
        return builder.bitcast(builder.add(builder.bitcast(series, words), exponent), floats)

    return vector(vector), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring array.flat[index] into the cache. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, _BYTE)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, index), emit


@intrinsic
def load_word(typing: Any, data: Any, index: Any) -> Any:
    """The eight bytes from data[index] on, as a little-endian integer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _LONG), align=1)

    return types.uint64(data, index), emit


@intrinsic
def nonzero_mask(typing: Any, data: Any, index: Any) -> Any:
    """Bit i tells whether the byte data[index + i] is not zero, for 64 bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        block = ir.VectorType(_BYTE, VECTOR_BYTES)
        loaded = builder.load(_address(context, builder, signature, args, block), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", loaded, ir.Constant(block, None)), _LONG)

    return types.uint64(data, index), emit


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a 64-bit mask, or 64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), emit


def _flags(builder: Any, bits: Any, count: int) -> Any:
    """The lowest bits of a 64-bit mask as a vector of booleans."""
    return builder.bitcast(builder.trunc(bits, ir.IntType(count)), ir.VectorType(ir.IntType(1), count))


def _first_flags(builder: Any, how_many: Any, count: int) -> Any:
    return _flags(builder, builder.sub(builder.shl(_LONG(1), how_many), _LONG(1)), count)


def _store_first(builder: Any, suffix: str, address: Any, values: Any, how_many: Any) -> None:
    flags = _first_flags(builder, how_many, values.type.count)
    _call(builder, f"llvm.masked.store.{suffix}.p0", ir.VoidType(), [values, address, _INT(1), flags])


def _store_packed(builder: Any, suffix: str, address: Any, values: Any, bits: Any) -> None:
    # Packing in a register first: several processors are slow to pack straight into memory.
    arguments = [values, _flags(builder, bits, values.type.count), ir.Constant(values.type, ir.Undefined)]
    packed = _call(builder, f"llvm.experimental.vector.compress.{suffix}", values.type, arguments)
    _store_first(builder, suffix, address, packed, builder.ctpop(bits))


@intrinsic
def count_ones(typing: Any, bits: Any) -> Any:
    """How many bits of a 64-bit mask are set."""
    return types.uint64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def at_least_mask(typing: Any, a: Any, b: Any) -> Any:
    """Bit i tells whether a >= b in lane i."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", *args), ir.IntType(a.lanes)), _LONG)

    return types.uint64(a, a), emit


@intrinsic
def load_first(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """`load` of the first `count` lanes alone, with 0 in the others. Nothing beyond them is read."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(vector)
        address = _address(context, builder, signature, args, kind)
        arguments = [address, _INT(1), _first_flags(builder, args[2], vector.lanes), ir.Constant(kind, None)]
        return _call(builder, f"llvm.masked.load.{_suffix(vector)}.p0", kind, arguments)

    return vector(array, index, types.int64), emit


@intrinsic
def store_first(typing: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    """`store` of the first `count` lanes alone."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, args[2].type)
        _store_first(builder, _suffix(vector), address, args[2], args[3])

    return types.void(array, index, Vector(array.dtype), types.int64), emit


@intrinsic
def store_selected(typing: Any, array: Any, index: Any, vector: Any, bits: Any) -> Any:
    """Write the lanes whose bits are set, without gaps, from array.flat[index] on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, args[2].type)
        _store_packed(builder, _suffix(vector), address, args[2], args[3])

    return types.void(array, index, Vector(array.dtype), types.uint64), emit


@intrinsic
def store_positions(typing: Any, array: Any, index: Any, first: Any, bits: Any) -> Any:
    """Write first + i for each set bit i of a 16-bit mask, from the uint32 array.flat[index] on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.VectorType(_INT, 16)
        blank = ir.Constant(kind, None)
        start = builder.shuffle_vector(builder.insert_element(blank, args[2], _INT(0)), blank, blank)
        positions = builder.add(start, ir.Constant(kind, list(range(16))))
        _store_packed(
            builder, "v16i32", _address(context, builder, signature, args, kind), positions, args[3]
        )

    return types.void(array, index, types.uint32, types.uint64), emit
