"""The matrix product of SciPy's BLAS, callable from kernels."""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from ogive.kernels.intrinsics import address_of, by_reference
from ogive.kernels.jit import helper

# Linked by name: a kernel that holds an address could not be cached.
add_symbol("ogive_dgemm", get_cython_function_address("scipy.linalg.cython_blas", "dgemm"))
_dgemm: Any = types.ExternalFunction("ogive_dgemm", types.void(*[types.voidptr] * 13))
_PLAIN, _TRANSPOSED = np.uint8(ord("N")), np.uint8(ord("T"))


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
