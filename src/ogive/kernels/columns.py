"""Columns: picking some out of rows, and laying them out one by one."""

import numpy as np

from ogive.kernels.dense import DenseRows
from ogive.kernels.intrinsics import prefetch
from ogive.kernels.jit import kernel, uint64
from ogive.kernels.losses import scalar_residuals, vector_residuals
from ogive.kernels.sparse import SparseRows, value_at


@kernel
def gather(
    x: DenseRows, first: int, columns: np.ndarray, centre: np.ndarray, factors: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    """Write (some columns - centre) * each row's factor, for contiguous rows from `first` on."""
    data, step = x.data, uint64(x.row_step)
    for i in range(factors.size):
        source, factor = uint64(first + i) * step, factors[i]
        for j in range(uint64(columns.size)):
            # The processor cannot foresee scattered reads, nor the next row of a sample.
            prefetch(data, np.intp(source + step + step + columns[j]))
            out[i, j] = (data[source + columns[j]] - centre[j]) * factor


@kernel
def pick_columns(
    x: SparseRows, places: np.ndarray, starts: np.ndarray, ends: np.ndarray,
    columns: np.ndarray, values: np.ndarray,
) -> None:  # fmt: skip
    """Copy the entries whose column has a place of 0 or more, under that number, from starts[0]."""
    count = starts[0]
    for i in range(x.starts.size):
        starts[i] = count
        for t in range(x.starts[i], x.ends[i]):
            place = places[x.columns[t]]
            columns[count] = place  # written either way: a branch here would be unpredictable
            if x.values.size:
                values[count] = x.values[t]
            count += uint64(place >= 0)
        ends[i] = count


@kernel
def residuals_in_place(loss: int, u: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Sum the weighted loss, and overwrite (n, K) scores with its derivatives."""
    if u.shape[1] == 1:
        return scalar_residuals(loss, u.reshape(-1), y.reshape(-1), weights)
    return vector_residuals(loss, u, y, weights)


@kernel
def count_columns(x: SparseRows, counts: np.ndarray, squares: np.ndarray) -> None:
    for i in range(x.starts.size):
        for t in range(x.starts[i], x.ends[i]):
            counts[x.columns[t]] += uint64(1)
            squares[x.columns[t]] += value_at(x, t) ** 2


@kernel
def transpose(
    x: SparseRows, first_row: int, cursors: np.ndarray, rows: np.ndarray, values: np.ndarray
) -> None:
    """Write each entry at its column's cursor."""
    for i in range(x.starts.size):
        for t in range(x.starts[i], x.ends[i]):
            place = cursors[x.columns[t]]
            cursors[x.columns[t]] = place + uint64(1)
            rows[place], values[place] = first_row + i, value_at(x, t)
