"""Linear algebra for kernels: a dot product, and a few routines of SciPy's BLAS and LAPACK."""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from ogive.kernels.intrinsics import address_of, by_reference
from ogive.kernels.jit import helper, summing_helper


def _routine(library: str, name: str, n_arguments: int) -> Any:
    """Linked by name: a kernel that holds an address could not be cached."""
    add_symbol(f"ogive_{name}", get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(f"ogive_{name}", types.void(*[types.voidptr] * n_arguments))


_dgemm, _dpotrf = _routine("blas", "dgemm", 13), _routine("lapack", "dpotrf", 5)
_dsyrk, _ssyrk = _routine("blas", "dsyrk", 10), _routine("blas", "ssyrk", 10)
_dtrsm = _routine("blas", "dtrsm", 11)
_PLAIN, _TRANSPOSED, _LOWER, _RIGHT = (np.uint8(ord(letter)) for letter in "NTLR")


@summing_helper
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for j in range(a.size):
        total += a[j] * b[j]
    return total


@helper
def cholesky(matrix: np.ndarray, first: int, size: int) -> bool:
    """Overwrite the upper triangle of the first `size` columns with its factor, if it has one.

    The columns before `first` hold their factor already.
    """
    old, new = by_reference(np.int32(first)), by_reference(np.int32(size - first))
    step, one = by_reference(np.int32(len(matrix))), by_reference(1.0)
    lower, plain, failed = by_reference(_LOWER), by_reference(_PLAIN), np.empty(1, np.int32)
    side, corner = address_of(matrix, first), address_of(matrix, first * (len(matrix) + 1))
    if first:
        _dtrsm(
            by_reference(_RIGHT), lower, by_reference(_TRANSPOSED), plain, new, old,
            one, address_of(matrix, 0), step, side, step,
        )  # fmt: skip
        _dsyrk(lower, plain, new, old, by_reference(-1.0), side, step, one, corner, step)
    _dpotrf(lower, new, corner, step, address_of(failed, 0))
    return failed[0] == 0


@helper
def square(a: np.ndarray, length: int, transposed: bool, out: np.ndarray) -> None:
    """Write the upper triangle of A'A, for A = a[:length] or, if transposed, a.T[:length]."""
    side, one, zero = by_reference(np.int32(len(out))), a.dtype.type(1), a.dtype.type(0)
    arguments = (
        by_reference(_LOWER), by_reference(_TRANSPOSED if transposed else _PLAIN),
        side, by_reference(np.int32(length)),
        by_reference(one), address_of(a, 0), by_reference(np.int32(a.shape[1])),
        by_reference(zero), address_of(out, 0), side,
    )  # fmt: skip
    if a.itemsize == 4:
        _ssyrk(*arguments)
    else:
        _dsyrk(*arguments)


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
