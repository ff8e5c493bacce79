"""Single machine instructions that Numba has no name for."""

import sys
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # callers omit the first argument, which confuses type checks


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, sig, args: builder.fma(*args)


@intrinsic
def bits_of(_: Any, value: Any) -> Any:
    """The 64 bits of a float, as an integer."""
    signature = types.int64(types.float64)
    return signature, lambda context, builder, sig, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def float_of(_: Any, bits: Any) -> Any:
    """The float with these 64 bits."""
    signature = types.float64(types.int64)
    return signature, lambda context, builder, sig, args: builder.bitcast(args[0], ir.DoubleType())


def _element(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    data = context.make_array(sig.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)


@intrinsic
def address_of(_: Any, array: Any, index: Any) -> Any:
    """A pointer to an element, by its place in memory. The caller keeps the array alive."""
    return types.voidptr(array, types.intp), _element


@intrinsic
def eight_bytes(_: Any, array: Any, index: Any) -> Any:
    """array[index : index + 8] as one integer, with the first byte lowest."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        place = builder.bitcast(_element(context, builder, sig, args), ir.IntType(64).as_pointer())
        word = builder.load(place, align=1)
        return word if sys.byteorder == "little" else builder.bswap(word)

    return types.uint64(array, index), generate


@intrinsic
def by_reference(_: Any, value: Any) -> Any:
    """A pointer to a copy of a scalar on the stack, as Fortran takes its arguments."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, args[0]), cgutils.voidptr_t)

    return types.voidptr(value), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading an element into cache. An index out of bounds is harmless."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [_element(context, builder, sig, args), word(0), word(2), word(1)])

    return types.void(array, types.intp), generate


@intrinsic
def add_multiple(
    _: Any, target: Any, at: Any, source: Any, start: Any, factor: Any, count: Any
) -> Any:
    """target[at : at + count] += factor * source[start : start + count], by place in memory.

    Both are of one float type. Eight at a time, the last few under a mask. A compiled loop spends
    longer on its overlap test and its leftovers than on a row of a dozen classes.
    With tuples for `start` and `factor` it adds several multiples, and stores once.
    """
    terms = len(start) if isinstance(start, types.BaseTuple) else 0

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> None:
        word, index = ir.IntType(32), ir.IntType(64)
        vector, mask = (
            ir.VectorType(context.get_value_type(target.dtype), 8),
            ir.VectorType(ir.IntType(1), 8),
        )
        shape, size = f"v8f{target.dtype.bitwidth}", word(target.dtype.bitwidth // 8)

        def call(name: str, result: Any, *values: Any) -> Any:
            kind = ir.FunctionType(result, [value.type for value in values])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

        def spread(value: Any) -> Any:
            lanes = ir.VectorType(value.type, 8)(None)
            lanes = builder.insert_element(lanes, value, word(0))
            return builder.shuffle_vector(lanes, lanes, ir.VectorType(word, 8)(None))

        def load(k: int, offset: Any, live: Any) -> tuple[Any, Any]:
            data = context.make_array(sig.args[k])(context, builder, args[k]).data
            place = builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())
            return place, call(
                f"llvm.masked.load.{shape}.p0", vector, place, size, live, vector(None)
            )

        def add_eight(first: Any, live: Any) -> None:
            place, total = load(0, builder.add(args[1], first), live)
            pairs = (cgutils.unpack_tuple(builder, a) if terms else [a] for a in args[3:5])
            for offset, times in zip(*pairs, strict=True):
                other = load(2, builder.add(offset, first), live)[1]
                total = call(f"llvm.fmuladd.{shape}", vector, spread(times), other, total)
            call(f"llvm.masked.store.{shape}.p0", ir.VoidType(), total, place, size, live)

        whole = builder.and_(args[5], index(-8))
        with cgutils.for_range_slice(builder, index(0), whole, index(8)) as (first, _):
            add_eight(first, mask([1] * 8))
        with builder.if_then(builder.icmp_signed("<", whole, args[5])):
            left = spread(builder.sub(args[5], whole))
            add_eight(whole, builder.icmp_signed("<", left.type(list(range(8))), left))

    each = [types.UniTuple(kind, terms) if terms else kind for kind in (types.intp, target.dtype)]
    return types.void(target, types.intp, source, *each, types.intp), generate
