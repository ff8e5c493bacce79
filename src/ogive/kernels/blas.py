"""SciPy's BLAS, callable from kernels. Matrices are column-major, as in Fortran."""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from ogive.kernels.intrinsics import address_of, by_reference
from ogive.kernels.jit import formula, helper


def _routine(name: str, arguments: int) -> Any:
    # Linked by name: a kernel that holds an address could not be cached.
    add_symbol(f"ogive_{name}", get_cython_function_address("scipy.linalg.cython_blas", name))
    return types.ExternalFunction(f"ogive_{name}", types.void(*[types.voidptr] * arguments))


_dgemm, _dsyrk, _ssyrk = _routine("dgemm", 13), _routine("dsyrk", 10), _routine("ssyrk", 10)
_PLAIN, _TRANSPOSED, _LOWER = (np.uint8(ord(letter)) for letter in "NTL")


@helper
def add_product(a: np.ndarray, b: np.ndarray, transpose_b: bool, out: np.ndarray) -> None:
    """out += B a in NumPy's terms, where B is the flat array b, or its transpose."""
    rows, inner = by_reference(np.int32(out.shape[0])), by_reference(np.int32(a.shape[0]))
    width, one = by_reference(np.int32(a.shape[1])), by_reference(1.0)
    _dgemm(
        by_reference(_PLAIN), by_reference(_TRANSPOSED if transpose_b else _PLAIN),
        width, rows, inner,
        one, address_of(a, 0), width, address_of(b, 0), rows if transpose_b else inner,
        one, address_of(out, 0), width,
    )  # fmt: skip


@formula
def set_gram(tile: np.ndarray, rows: int, by_rows: bool, out: np.ndarray) -> None:
    """Set the upper triangle of out to T'T, for the flat float32 or float64 array T."""
    size, length = by_reference(np.int32(out.shape[0])), by_reference(np.int32(rows))
    order = by_reference(_PLAIN if by_rows else _TRANSPOSED)
    one, zero = by_reference(tile.dtype.type(1)), by_reference(tile.dtype.type(0))
    arguments = (
        by_reference(_LOWER), order, size, length,
        one, address_of(tile, 0), size if by_rows else length, zero, address_of(out, 0), size,
    )  # fmt: skip
    if tile.itemsize == 4:
        _ssyrk(*arguments)
    else:
        _dsyrk(*arguments)
