"""Products with compressed sparse rows. Category codes are such rows, with no stored values."""

from typing import NamedTuple

import numpy as np

from ogive.kernels.intrinsics import add_multiple
from ogive.kernels.jit import bare_helper, bare_kernel, formula, kernel, uint64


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


@formula
def row_dot(x: SparseRows, row: int, w: np.ndarray) -> float:
    """x[row] . w, summed in order: left free, the compiler picks gathers, which are slower."""
    total = 0.0
    for t in range(x.starts[row], x.ends[row]):
        total += value_at(x, t) * w[x.columns[t]]
    return total


@formula
def add_row(x: SparseRows, row: int, factor: float, out: np.ndarray) -> None:
    """out += factor * x[row]."""
    for t in range(x.starts[row], x.ends[row]):
        out[x.columns[t]] += factor * value_at(x, t)


@bare_helper
def add_row_scores(x: SparseRows, row: int, w: np.ndarray, out: np.ndarray) -> None:
    """out += x[row] w. A few sums stay in registers: through memory, each waits for the last."""
    outputs, last = out.size, out.size - 1
    if outputs > 20:
        for t in range(x.starts[row], x.ends[row]):
            add_multiple(out, 0, w, x.columns[t] * outputs, value_at(x, t), outputs)
        return
    for k in range(0, outputs, 4):
        a, b, c = uint64(min(k + 1, last)), uint64(min(k + 2, last)), uint64(min(k + 3, last))
        s0, s1, s2, s3 = out[k], out[a], out[b], out[c]
        for t in range(x.starts[row], x.ends[row]):
            value, j = value_at(x, t), x.columns[t]
            s0, s1 = s0 + value * w[j, uint64(k)], s1 + value * w[j, a]
            s2, s3 = s2 + value * w[j, b], s3 + value * w[j, c]
        out[k], out[a], out[b], out[c] = s0, s1, s2, s3


@bare_kernel
def add_scores(x: SparseRows, w: np.ndarray, out: np.ndarray) -> None:
    """out += X w."""
    if w.shape[1] == 1:
        flat = w.reshape(-1)
        for i in range(x.starts.size):
            out[i, 0] += row_dot(x, i, flat)
    else:
        for i in range(x.starts.size):
            add_row_scores(x, i, w, out[i])


@kernel
def add_transposed(x: SparseRows, r: np.ndarray, out: np.ndarray, square: bool) -> None:
    """out += X'r, with each element of X squared first if asked."""
    flat, outputs = out.reshape(-1), r.shape[1]
    if outputs == 1 and not square:
        for i in range(x.starts.size):
            add_row(x, i, r[i, 0], flat)
        return
    for i in range(x.starts.size):
        for t in range(x.starts[i], x.ends[i]):
            value = value_at(x, t) ** 2 if square else value_at(x, t)
            if outputs == 1:
                flat[x.columns[t]] += value * r[i, 0]
            else:
                add_multiple(out, x.columns[t] * outputs, r, i * outputs, value, outputs)


@kernel
def add_half_gram(x: SparseRows, weights: np.ndarray, out: np.ndarray) -> None:
    """out += a matrix that, added to its transpose, gives X' diag(weights) X."""
    for i in range(x.starts.size):
        for t in range(x.starts[i], x.ends[i]):
            column, scaled = x.columns[t], weights[i] * value_at(x, t)
            out[column, column] += 0.5 * scaled * value_at(x, t)
            for s in range(t + uint64(1), x.ends[i]):
                out[column, x.columns[s]] += scaled * value_at(x, s)


@kernel
def add_quadratic(x: SparseRows, matrix: np.ndarray, out: np.ndarray) -> None:
    """out += the diagonal of X matrix X'."""
    for i in range(x.starts.size):
        total = 0.0
        for t in range(x.starts[i], x.ends[i]):
            for s in range(x.starts[i], x.ends[i]):
                total += value_at(x, t) * value_at(x, s) * matrix[x.columns[t], x.columns[s]]
        out[i] += total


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
