"""Products with dense rows, a tile at a time, so that each row comes from memory once.

Columns are centred before they are multiplied: subtracting the centre's term afterwards
cancels every digit of a column whose mean is far larger than its spread.
"""

from typing import NamedTuple

import numpy as np

from ogive.kernels import blas
from ogive.kernels.intrinsics import prefetch
from ogive.kernels.jit import formula, helper, kernel, summing_helper, summing_kernel, uint64
from ogive.kernels.losses import scalar_residuals, vector_residuals

_TILE = 2**18  # elements, at most


class DenseRows(NamedTuple):
    """X[i, j] is data[i * row_step + j * column_step] - centre[j]. One of the steps is 1."""

    data: np.ndarray
    n_rows: int
    row_step: int
    column_step: int
    centre: np.ndarray


# A line is a run that is contiguous in memory: a row in C order, a column in Fortran order.
# The next two functions serve both orders with their roles swapped. Each takes four lines at a
# time, which shares the loads of the vector; past the last line, they repeat it and ignore it.


@formula
def _four_lines(first: int, step: int, line: int, last: int) -> tuple[int, int, int, int]:
    return (
        uint64(first + step * line),
        uint64(first + step * min(line + 1, last)),
        uint64(first + step * min(line + 2, last)),
        uint64(first + step * min(line + 3, last)),
    )


@formula
def _fetch(data: np.ndarray, first: int, count: int) -> None:
    for place in range(first, first + count, 64 // data.itemsize):
        prefetch(data, place)


@summing_helper
def _add_dots(
    data: np.ndarray, first: int, step: int, along: np.ndarray, across: np.ndarray,
    vector: np.ndarray, out: np.ndarray, ahead: int, share: int,
) -> None:  # fmt: skip
    """out[l] += sum over t of (line l [t] - along[t] - across[l]) * vector[t]."""
    last = out.size - 1
    for line in range(0, out.size, 4):
        _fetch(data, ahead + line // 4 * share, share)
        a, b, c, d = _four_lines(first, step, line, last)
        l1, l2, l3 = min(line + 1, last), min(line + 2, last), min(line + 3, last)
        s0 = s1 = s2 = s3 = 0.0
        for t in range(uint64(vector.size)):
            s0 += _centred(data[a + t], along[t], across[line]) * vector[t]
            s1 += _centred(data[b + t], along[t], across[l1]) * vector[t]
            s2 += _centred(data[c + t], along[t], across[l2]) * vector[t]
            s3 += _centred(data[d + t], along[t], across[l3]) * vector[t]
        out[line], out[l1], out[l2], out[l3] = (
            out[line] + s0, out[l1] + s1, out[l2] + s2, out[l3] + s3,
        )  # fmt: skip


@summing_helper
def _add_multiples(
    data: np.ndarray, first: int, step: int, along: np.ndarray, across: np.ndarray,
    factors: np.ndarray, out: np.ndarray, ahead: int, share: int,
) -> None:  # fmt: skip
    """out[t] += sum over l of (line l [t] - along[t] - across[l]) * factors[l]."""
    last = factors.size - 1
    for line in range(0, factors.size, 4):
        _fetch(data, ahead + line // 4 * share, share)
        a, b, c, d = _four_lines(first, step, line, last)
        l1, l2, l3 = min(line + 1, last), min(line + 2, last), min(line + 3, last)
        m0, m1, m2, m3 = across[line], across[l1], across[l2], across[l3]
        f0, f1 = factors[line], factors[l1] * (line + 1 <= last)
        f2, f3 = factors[l2] * (line + 2 <= last), factors[l3] * (line + 3 <= last)
        for t in range(uint64(out.size)):
            out[t] += (
                _centred(data[a + t], along[t], m0) * f0
                + _centred(data[b + t], along[t], m1) * f1
                + _centred(data[c + t], along[t], m2) * f2
                + _centred(data[d + t], along[t], m3) * f3
            )


@formula
def _centred(x: float, along: float, across: float) -> float:
    return x - along - across  # in a function of its own, where it cannot be reordered


@formula
def _tile_rows(x: DenseRows) -> int:
    """Rows that fit the fastest cache; in Fortran order, enough for long runs of each column."""
    width = max(x.centre.size, 1)
    return max(16, min(256, 4096 // width & -8)) if x.column_step == 1 else 1024


@summing_kernel
def vector_pass(
    x: DenseRows, w: np.ndarray, intercept: float, rest: np.ndarray,
    loss: int, y: np.ndarray, weights: np.ndarray, gradient: np.ndarray,
) -> tuple[float, float]:  # fmt: skip
    """The loss and its gradient X'(prediction - y), for one score a row.

    `rest` is empty, or brings the rest of each score and takes back the residual. With no
    targets, it takes back the score. Returns the summed loss and the intercept's gradient.
    """
    tile_rows = _tile_rows(x)
    scratch, zeros = np.empty(tile_rows), np.zeros(tile_rows)
    total = residual_sum = 0.0
    data, centre, by_rows = x.data, x.centre, x.column_step == 1
    step = x.row_step if by_rows else x.column_step
    # Memory should never idle, so each of the two products fetches half of the next tile.
    # The processor does that better by itself where rows are long.
    share = (2 if y.size else 4) * step if by_rows and step <= min(2 * w.size, 256) else 0
    for start in range(0, x.n_rows, tile_rows):
        stop, first = min(start + tile_rows, x.n_rows), start * x.row_step
        ahead = stop * step
        u = rest[start:stop] if rest.size else scratch[: stop - start]
        for i in range(u.size):
            u[i] = u[i] + intercept if rest.size else intercept
        if w.size and by_rows:  # u += X w
            _add_dots(data, first, step, centre, zeros, w, u, ahead, share)
        elif w.size:
            _add_multiples(data, first, step, zeros, centre, w, u, ahead, share)
        if y.size:
            total += scalar_residuals(loss, u, y[start:stop], weights[start:stop])
            for i in range(u.size):
                residual_sum += u[i]
            ahead += tile_rows // 4 * share
            if w.size and by_rows:  # gradient += X'(prediction - y)
                _add_multiples(data, first, step, centre, zeros, u, gradient, ahead, share)
            elif w.size:
                _add_dots(data, first, step, zeros, centre, u, gradient, ahead, share)
    return total, residual_sum


@helper
def _load_tile(x: DenseRows, start: int, stop: int, tile: np.ndarray) -> None:
    """Copy centred rows into a flat float64 tile, in the same memory order."""
    first, rows, columns = uint64(start), uint64(stop - start), uint64(x.centre.size)
    if x.column_step == 1:
        for i in range(rows):
            source, target = (first + i) * uint64(x.row_step), i * columns
            for j in range(columns):
                tile[target + j] = x.data[source + j] - x.centre[j]
    else:
        for j in range(columns):
            source, target, centre = first + j * uint64(x.column_step), j * rows, x.centre[j]
            for i in range(rows):
                tile[target + i] = x.data[source + i] - centre


@kernel
def matrix_pass(
    x: DenseRows, w: np.ndarray, intercept: np.ndarray, rest: np.ndarray,
    loss: int, y: np.ndarray, weights: np.ndarray, gradient: np.ndarray,
) -> tuple[float, np.ndarray]:  # fmt: skip
    """`vector_pass` for several scores a row, where BLAS multiplies each tile."""
    width, outputs = w.shape
    by_rows = x.column_step == 1
    # Small tiles stay in cache, but BLAS reads all of w for each: large models get large tiles.
    tile_rows = min(x.n_rows, 64 if by_rows and w.size < 15_000 else 256, 8 + _TILE // (width + 1))
    tile = np.empty(tile_rows * width)
    scratch = np.empty((tile_rows, outputs))
    total, residual_sum = 0.0, np.zeros(outputs)
    for start in range(0, x.n_rows, tile_rows):
        stop = min(start + tile_rows, x.n_rows)
        u = rest[start:stop] if rest.size else scratch[: stop - start]
        for i in range(stop - start):
            for k in range(outputs):
                u[i, k] = u[i, k] + intercept[k] if rest.size else intercept[k]
        if width:
            _load_tile(x, start, stop, tile)
            blas.add_product(w, tile, not by_rows, u)
        if y.size:
            total += vector_residuals(loss, u, y[start:stop], weights[start:stop])
            for i in range(stop - start):
                for k in range(outputs):
                    residual_sum[k] += u[i, k]
            if width:
                blas.add_product(u, tile, by_rows, gradient)
    return total, residual_sum


@summing_kernel
def add_moments(x: DenseRows, weights: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    """sums += X'weights, and squares, unless empty, likewise with each element of X squared."""
    width = x.centre.size
    if weights.shape[1] == 1 and x.column_step == 1 and width > 16:  # BLAS gains nothing here
        first, second = sums.reshape(-1), squares.reshape(-1)
        for i in range(x.n_rows):
            source, weight = uint64(i * x.row_step), weights[i, 0]
            for j in range(uint64(width)):
                first[j] += weight * _centred(x.data[source + j], x.centre[j], 0.0)
            for j in range(uint64(second.size)):
                second[j] += weight * _centred(x.data[source + j], x.centre[j], 0.0) ** 2
        return
    tile_rows = min(64 if x.column_step == 1 else 256, 8 + _TILE // 4 // width)
    tile = np.empty(tile_rows * width)
    for start in range(0, x.n_rows, tile_rows):
        part = weights[start : start + tile_rows]
        _load_tile(x, start, start + part.shape[0], tile)
        blas.add_product(part, tile, x.column_step == 1, sums)
        if squares.size:
            for t in range(part.shape[0] * width):
                tile[t] *= tile[t]
            blas.add_product(part, tile, x.column_step == 1, squares)
