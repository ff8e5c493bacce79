"""Products with compressed sparse rows. Category codes are such rows, with no stored values."""

from typing import NamedTuple

import numpy as np

from ogive.kernels.jit import formula, kernel, summing_kernel, uint64


class SparseRows(NamedTuple):
    """Row i is columns[starts[i]:ends[i]], with no column twice. Empty `values` are all 1.

    With its own ends, any selection of rows is a view.
    """

    starts: np.ndarray
    ends: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    n_columns: int


@formula
def value_at(x: SparseRows, place: int) -> float:
    return np.float64(x.values[place]) if x.values.size else 1.0


@summing_kernel
def add_scores(x: SparseRows, w: np.ndarray, out: np.ndarray) -> None:
    """out += X w."""
    outputs = w.shape[1]
    flat = w.reshape(-1)
    for i in range(x.starts.size):
        if outputs == 1:
            total = 0.0
            for t in range(x.starts[i], x.ends[i]):
                total += value_at(x, t) * flat[x.columns[t]]
            out[i, 0] += total
        else:
            for t in range(x.starts[i], x.ends[i]):
                value, column = value_at(x, t), x.columns[t]
                for k in range(outputs):
                    out[i, k] += value * w[column, k]


@summing_kernel
def add_transposed(x: SparseRows, r: np.ndarray, out: np.ndarray, square: bool) -> None:
    """out += X'r, with each element of X squared first if asked."""
    outputs = r.shape[1]
    flat = out.reshape(-1)
    for i in range(x.starts.size):
        if outputs == 1 and not square:
            residual = r[i, 0]
            for t in range(x.starts[i], x.ends[i]):
                flat[x.columns[t]] += value_at(x, t) * residual
        else:
            for t in range(x.starts[i], x.ends[i]):
                value, column = value_at(x, t), x.columns[t]
                value = value * value if square else value
                for k in range(outputs):
                    out[column, k] += value * r[i, k]


@summing_kernel
def add_half_gram(x: SparseRows, weights: np.ndarray, out: np.ndarray) -> None:
    """out += a matrix that, added to its transpose, gives X' diag(weights) X."""
    for i in range(x.starts.size):
        for t in range(x.starts[i], x.ends[i]):
            column, scaled = x.columns[t], weights[i] * value_at(x, t)
            out[column, column] += 0.5 * scaled * value_at(x, t)
            for s in range(t + uint64(1), x.ends[i]):
                out[column, x.columns[s]] += scaled * value_at(x, s)


@kernel
def first_stray_row(x: SparseRows) -> int:
    """The first row with a column out of range, or -1."""
    for i in range(x.starts.size):
        largest = np.uint32(0)
        for t in range(x.starts[i], x.ends[i]):
            largest = max(largest, x.columns[t])
        if largest >= x.n_columns:
            return i
    return -1


@kernel
def has_repeats(x: SparseRows) -> bool:
    """Whether any row names a column twice."""
    seen = np.zeros((x.n_columns >> 3) + 1, np.uint8)  # one bit a column, to stay in cache
    for i in range(x.starts.size):
        disordered = False
        for t in range(x.starts[i] + uint64(1), x.ends[i]):
            disordered |= x.columns[t] <= x.columns[t - uint64(1)]
        if disordered:
            for t in range(x.starts[i], x.ends[i]):
                byte, bit = uint64(x.columns[t] >> 3), np.uint8(1 << (x.columns[t] & 7))
                if seen[byte] & bit:
                    return True
                seen[byte] |= bit
            for t in range(x.starts[i], x.ends[i]):
                seen[uint64(x.columns[t] >> 3)] = 0
    return False
