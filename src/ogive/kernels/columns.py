"""Columns: picking them out of sparse rows, and coordinate descent along them."""

from typing import NamedTuple

import numpy as np

from ogive.kernels.blas import dot
from ogive.kernels.jit import formula, kernel, uint64
from ogive.kernels.quadratic import coordinate_minimum
from ogive.kernels.sparse import SparseRows, add_row, value_at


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
def add_gram_rows(x: SparseRows, weights: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """out[place] += that column's row of X' diag(weights) [X, 1], for each place of 0 or more."""
    for i in range(x.starts.size):
        for t in range(x.starts[i], x.ends[i]):
            place = places[x.columns[t]]
            if place >= 0:
                add_row(x, i, weights[i] * value_at(x, t), out[place])
                out[place, -1] += weights[i] * value_at(x, t)


class Columns(NamedTuple):
    """Column j is values[starts[j]:starts[j + 1]].

    The first `n_full` values belong to dense columns. The others have their places in `rows`.
    """

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    n_full: int


class Bowl(NamedTuple):
    """A quadratic in some coordinates, each a column and a class, plus an L1 term.

    `curvatures` is (K, n). For softmax it holds weight * q, and `shares` holds q; else K is 1 and
    `shares` is empty. Each column counts less its entry in `means`.
    """

    columns: np.ndarray
    classes: np.ndarray
    start: np.ndarray
    gradient: np.ndarray
    ridge: np.ndarray
    thresholds: np.ndarray
    means: np.ndarray
    sums: np.ndarray
    bends: np.ndarray
    curvatures: np.ndarray
    shares: np.ndarray


@formula
def _entries(x: Columns, column: int) -> tuple[np.ndarray, np.ndarray]:
    """A column's values and their rows, of which a dense column has none."""
    start, stop = x.starts[column], x.starts[column + 1]
    return x.values[start:stop], x.rows[max(start - x.n_full, 0) : max(stop - x.n_full, 0)]


@formula
def _column_dot(values: np.ndarray, rows: np.ndarray, vector: np.ndarray) -> float:
    if not rows.size:
        return dot(values, vector)
    even = odd = 0.0  # two sums, so that neither waits for the other
    for t in range(values.size // 2):
        even += values[2 * t] * vector[rows[2 * t]]
        odd += values[2 * t + 1] * vector[rows[2 * t + 1]]
    return even + odd + (values[-1] * vector[rows[-1]] if values.size % 2 else 0.0)


@formula
def _add(
    values: np.ndarray, rows: np.ndarray, factor: float, weights: np.ndarray, out: np.ndarray
) -> None:
    """out += factor * weights * the column."""
    if rows.size:
        for t in range(values.size):
            out[rows[t]] += factor * values[t] * weights[rows[t]]
    else:
        for i in range(values.size):
            out[i] += factor * values[i] * weights[i]


@kernel
def measure(x: Columns, bowl: Bowl, sizes: np.ndarray) -> None:
    """Fill in each coordinate's sums of x, x^2 and |x|, weighted by its curvature."""
    for c in range(bowl.columns.size):
        values, rows = _entries(x, bowl.columns[c])
        total, squares, size, k = 0.0, 0.0, 0.0, bowl.classes[c]
        for t in range(values.size):
            i = rows[t] if rows.size else uint64(t)
            weighted = values[t] * bowl.curvatures[k, i]
            if bowl.shares.size:
                weighted *= max(1 - bowl.shares[k, i], 1e-16)
            total, squares = total + weighted, squares + weighted * values[t]
            size += abs(weighted)
        bowl.sums[c], bowl.bends[c], sizes[c] = total, squares, size


@kernel
def sweep(x: Columns, bowl: Bowl, order: np.ndarray, point: np.ndarray, pulls: np.ndarray) -> float:
    """One epoch of coordinate descent. Returns how much it lowered the bowl.

    Row k of `pulls` is the curvature times the change of class k's scores. Softmax has one more
    row for their sum.
    """
    gain = shift = 0.0
    for c in range(point.size):
        shift += bowl.sums[c] * (point[c] - bowl.start[c])
    for c in order:
        values, rows = _entries(x, bowl.columns[c])
        old, k, threshold = point[c], bowl.classes[c], bowl.thresholds[c]
        slope = bowl.gradient[c] + bowl.ridge[c] * (old - bowl.start[c]) - bowl.means[c] * shift
        if bowl.shares.size:
            for t in range(values.size):
                i = rows[t] if rows.size else uint64(t)
                slope += values[t] * (pulls[k, i] - bowl.shares[k, i] * pulls[-1, i])
        else:
            slope += _column_dot(values, rows, pulls[0])
        point[c] = coordinate_minimum(old, slope, bowl.bends[c], threshold)
        step = point[c] - old
        if step != 0:
            gain -= step * (slope + 0.5 * step * bowl.bends[c])
            gain -= threshold * (abs(point[c]) - abs(old))
            shift += step * bowl.sums[c]
            _add(values, rows, step, bowl.curvatures[k], pulls[k])
            if bowl.shares.size:
                _add(values, rows, step, bowl.curvatures[k], pulls[-1])
    return gain
