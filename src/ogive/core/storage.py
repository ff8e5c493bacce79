"""The one door from users' matrices to the few array types that kernels are compiled for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ogive.core.parallel import map_ordered, row_slices
from ogive.errors import InputError
from ogive.kernels import sparse as kernels
from ogive.kernels.dense import DenseRows
from ogive.kernels.jit import frozen
from ogive.kernels.sparse import SparseRows

MAX_COLUMNS = 2**31 - 1
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def float_type(dtype: np.dtype) -> np.dtype:
    """float32 where it holds every value exactly, else float64."""
    return dtype if dtype in _FLOATS else _FLOATS[np.can_cast(dtype, np.float32)]


def dense_matrix(matrix: np.ndarray) -> np.ndarray:
    """Floats with contiguous rows or columns, copied only if they are not that already."""
    if matrix.dtype in _FLOATS and matrix.flags.aligned:
        steps = matrix.strides
        if matrix.flags.forc or (matrix.itemsize in steps and min(steps) > 0):
            return matrix
    return matrix.astype(float_type(matrix.dtype))


def dense_rows(matrix: np.ndarray, centre: np.ndarray) -> DenseRows:
    n_rows, width = matrix.shape
    if matrix.flags.c_contiguous:
        return DenseRows(frozen(matrix.reshape(-1)), n_rows, width, 1, centre)
    row_step, column_step = (stride // matrix.itemsize for stride in matrix.strides)
    if width == 1:
        column_step = 1
    span = (n_rows - 1) * row_step + (width - 1) * column_step + 1
    data = as_strided(matrix, (span,), (matrix.itemsize,), writeable=False)
    return DenseRows(data, n_rows, row_step, column_step, centre)


def pack(starts: Any, ends: Any, columns: np.ndarray, values: Any, n_columns: int) -> SparseRows:
    """Sparse rows from arrays that are known to be sound."""
    if n_columns > MAX_COLUMNS:
        raise InputError(f"X has {n_columns:,} sparse columns, and the limit is {MAX_COLUMNS:,}")
    if columns.dtype == np.int32:
        columns = columns.view(np.uint32)
    values = np.asarray(values)
    return SparseRows(
        frozen(starts, np.uint64),
        frozen(ends, np.uint64),
        frozen(columns, np.uint32),
        frozen(values, float_type(values.dtype)),
        int(n_columns),
    )


def sparse_rows(matrix: Any, repeats: bool = True) -> SparseRows:
    """Any SciPy sparse matrix, checked: neither our kernels nor SciPy's check bounds."""
    if matrix.format != "csr":
        _check_convertible(matrix)
        matrix = matrix.astype(float_type(matrix.dtype), copy=False).tocsr()
    n_rows, n_columns = matrix.shape
    _check_pointers(matrix, n_rows, "row")
    columns = matrix.indices
    if columns.dtype != np.int32:  # clipped, so that a stray index stays stray
        narrow = np.empty(len(columns), np.int32)
        columns = np.clip(columns, -1, MAX_COLUMNS, out=narrow, casting="unsafe")
    rows = pack(matrix.indptr[:-1], matrix.indptr[1:], columns, matrix.data, n_columns)

    def inspect(part: slice) -> bool:
        block = rows._replace(starts=rows.starts[part], ends=rows.ends[part])
        if (row := kernels.first_stray_row(block)) >= 0:
            raise InputError(
                f"X is malformed: row {part.start + row} has a column index "
                f"outside 0 to {n_columns - 1}"
            )
        return bool(repeats and kernels.has_repeats(block))

    if n_columns and any(map_ordered(inspect, row_slices(n_rows, 2 * len(columns)))):
        merged = to_scipy(rows).astype(np.float64)
        merged.sum_duplicates()
        return from_scipy(merged)
    return rows


def _check_pointers(matrix: Any, count: int, unit: str) -> None:
    pointers = matrix.indptr
    if len(pointers) != count + 1 or pointers[0] != 0:
        raise InputError(f"X is malformed: indptr must start at 0 and have {count + 1} entries")
    if (falling := pointers[1:] < pointers[:-1]).any():
        raise InputError(f"X is malformed: indptr decreases at {unit} {falling.argmax()}")
    if not pointers[-1] <= len(matrix.indices) == len(matrix.data):
        raise InputError(
            f"X is malformed: indptr ends at {pointers[-1]}, with {len(matrix.indices)} indices "
            f"and {len(matrix.data)} values"
        )


def _check_convertible(matrix: Any) -> None:
    n_rows, n_columns = matrix.shape
    if matrix.format == "csc":
        _check_pointers(matrix, n_columns, "column")
        _check_indices(matrix.indices[: matrix.indptr[-1]], n_rows, "row")
    elif matrix.format == "bsr":
        _check_pointers(matrix, n_rows // matrix.blocksize[0], "block row")
    elif matrix.format == "coo":
        if not len(matrix.row) == len(matrix.col) == len(matrix.data):
            raise InputError("X is malformed: its row, col and data arrays differ in length")
        _check_indices(matrix.row, n_rows, "row")
        _check_indices(matrix.col, n_columns, "column")


def _check_indices(indices: np.ndarray, count: int, unit: str) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        place = ((indices < 0) | (indices >= count)).argmax()
        raise InputError(
            f"X is malformed: entry {place} has the {unit} index {indices[place]}, "
            f"outside 0 to {count - 1}"
        )


def coded_rows(codes: np.ndarray, levels: Sequence[int]) -> SparseRows:
    """Indicator columns with no stored values: a code plus its factor's first column."""
    n_rows, n_factors = codes.shape
    columns = np.empty((n_rows, n_factors), np.int32)
    first, gaps = 0, False
    for factor, count in enumerate(levels):
        own = codes[:, factor]
        lowest, highest = own.min(initial=0), own.max(initial=-1)
        if lowest < -1 or highest >= count:
            raise InputError(f"factor {factor} has codes outside -1 to {count - 1}")
        np.add(own, np.int32(first), out=columns[:, factor], casting="unsafe")
        first, gaps = first + count, gaps or lowest < 0
    if not gaps:
        pointers = np.arange(0, columns.size + 1, n_factors, dtype=np.uint64)
        return pack(pointers[:-1], pointers[1:], columns.reshape(-1), (), first)
    present = codes >= 0
    pointers = np.r_[0, present.sum(axis=1).cumsum()]
    return pack(pointers[:-1], pointers[1:], columns[present], (), first)


def compact(rows: SparseRows) -> SparseRows:
    """The same rows in order, with nothing between or around them."""
    lengths = (rows.ends - rows.starts).astype(np.int64)
    pointers = np.r_[0, lengths.cumsum()]
    places: Any
    if len(lengths) and np.array_equal(rows.starts[1:], rows.ends[:-1]):
        places = slice(rows.starts[0], rows.ends[-1])
    else:
        places = np.repeat(rows.starts.astype(np.int64) - pointers[:-1], lengths)
        places += np.arange(pointers[-1])
    values = rows.values[places] if rows.values.size else rows.values
    return pack(pointers[:-1], pointers[1:], rows.columns[places], values, rows.n_columns)


def to_scipy(rows: SparseRows) -> Any:
    """A CSR array, which may share the rows' read-only memory."""
    from scipy.sparse import csr_array

    rows = compact(rows)
    size = len(rows.columns)
    pointers = np.append(rows.starts, np.uint64(size)).astype(np.int32 if size < 2**31 else int)
    values = rows.values if rows.values.size else np.ones(size)
    shape = (len(rows.starts), rows.n_columns)
    return csr_array((values, rows.columns.view(np.int32), pointers), shape=shape)


def from_scipy(matrix: Any) -> SparseRows:
    """The rows of a CSR matrix that is known to be sound."""
    return pack(matrix.indptr[:-1], matrix.indptr[1:], matrix.indices, matrix.data, matrix.shape[1])


def side_by_side(left: SparseRows, right: SparseRows) -> SparseRows:
    from scipy.sparse import hstack

    return from_scipy(hstack([to_scipy(left), to_scipy(right)], format="csr"))
