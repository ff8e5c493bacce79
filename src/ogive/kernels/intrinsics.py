"""Single machine instructions that Numba has no name for."""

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
