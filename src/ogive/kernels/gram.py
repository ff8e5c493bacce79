"""X' D X for dense rows. BLAS spends longer packing a narrow matrix than multiplying it."""

from typing import Any

import numpy as np
from numba.core.codegen import get_host_cpu_features

from ogive.kernels import blas
from ogive.kernels.dense import DenseRows
from ogive.kernels.intrinsics import prefetch
from ogive.kernels.jit import aligned_zeros, kernel, summing_helper, uint64

# Up to this many columns `add_block` beats BLAS. Its 16 sums need the 32 registers of AVX-512.
_NARROW = 224 if "+avx512f" in get_host_cpu_features() else 16


def gram(x: DenseRows, weights: np.ndarray, border: np.ndarray, dtype: Any) -> np.ndarray:
    """Z' diag(weights) Z for Z = [X, 1, border]. Tiles multiply in `dtype` and add in float64."""
    width, kind = x.centre.size + 1 + border.shape[1], np.dtype(dtype)
    if width <= _NARROW or (width <= 224 and x.n_rows <= 512):
        tile = new_tile(width, min(x.n_rows, 512), kind)
        out = np.zeros((len(tile), len(tile)))
        _add_narrow(x, weights, border, tile, out)
        return out[:width, :width]
    length, turned = min(x.n_rows, 1024), x.column_step > 1  # a tile keeps the order of X
    tile = new_tile(width, length, kind) if turned else np.empty((length, width), kind)
    load = _load_transposed if turned else _load_rows
    out, products = np.zeros((width, width)), np.empty((width, width), kind)
    for start in range(0, x.n_rows, tile.shape[turned] or 1):
        add_square(tile, load(x, weights, border, start, tile), turned, products, out)
    mirror(out)
    return out


def new_tile(width: int, n_rows: int, dtype: np.dtype) -> np.ndarray:
    """Room for some rows, transposed, in whole groups of four columns and whole cache lines."""
    line = 64 // dtype.itemsize
    # An odd number of lines, or all columns would compete for the same few cache sets.
    height, length = -(-width // 4) * 4, line * (-(-n_rows // line) | 1)
    return aligned_zeros(height, length, dtype)


@kernel
def _load_rows(
    x: DenseRows, weights: np.ndarray, border: np.ndarray, start: int, tile: np.ndarray
) -> int:
    """Fill the tile from Z, each row times the root of its weight. Returns the number of rows."""
    rows, columns = min(len(tile), x.n_rows - start), x.centre.size
    for i in range(rows):
        source, root = uint64((start + i) * x.row_step), np.sqrt(weights[start + i])
        for j in range(uint64(columns)):
            tile[i, j] = (x.data[source + j] - x.centre[j]) * root
        tile[i, columns] = root
        for k in range(border.shape[1]):
            tile[i, columns + 1 + k] = root * border[start + i, k]
    return rows


@kernel
def _load_transposed(
    x: DenseRows, weights: np.ndarray, border: np.ndarray, start: int, tile: np.ndarray
) -> int:
    """`_load_rows`, with a column of Z in each row of the tile."""
    rows, columns = min(tile.shape[1], x.n_rows - start), x.centre.size
    roots = np.empty(rows)
    for i in range(uint64(rows)):
        tile[columns, i] = roots[i] = np.sqrt(weights[uint64(start) + i])
    for k in range(border.shape[1]):
        for i in range(rows):
            tile[columns + 1 + k, i] = roots[i] * border[start + i, k]
    step, done = uint64(x.row_step), uint64(0)
    while step > 1 and done + uint64(8) <= rows:  # eight rows fill a cache line of each column
        source = (uint64(start) + done) * step
        for j in range(uint64(columns)):
            centre = x.centre[j]
            for i in range(uint64(8)):
                tile[j, done + i] = (x.data[source + i * step + j] - centre) * roots[done + i]
        done += uint64(8)
    for j in range(uint64(columns)):
        source, centre = uint64(start) * step + j * uint64(x.column_step), x.centre[j]
        for i in range(done, uint64(rows)):
            tile[j, i] = (x.data[source + i * step] - centre) * roots[i]
    return rows


@summing_helper
def add_block(tile: np.ndarray, rows: int, j: int, k: int, out: np.ndarray) -> None:
    """The 16 products of four columns with four others, from 8 loads."""
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = tile.dtype.type(0)
    s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = tile.dtype.type(0)
    for i in range(uint64(rows)):
        a0, a1, a2, a3 = tile[j, i], tile[j + 1, i], tile[j + 2, i], tile[j + 3, i]
        b0, b1, b2, b3 = tile[k, i], tile[k + 1, i], tile[k + 2, i], tile[k + 3, i]
        s00, s01, s02, s03 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2, s03 + a0 * b3
        s10, s11, s12, s13 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2, s13 + a1 * b3
        s20, s21, s22, s23 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2, s23 + a2 * b3
        s30, s31, s32, s33 = s30 + a3 * b0, s31 + a3 * b1, s32 + a3 * b2, s33 + a3 * b3
    sums = (s00, s01, s02, s03, s10, s11, s12, s13, s20, s21, s22, s23, s30, s31, s32, s33)
    for place in range(16):
        out[uint64(j + place // 4), uint64(k + place % 4)] += sums[place]


@kernel
def _add_narrow(
    x: DenseRows, weights: np.ndarray, border: np.ndarray, tile: np.ndarray, out: np.ndarray
) -> None:
    height, length = tile.shape
    line, blocks = 64 // x.data.itemsize, height // 4 * (height // 4 + 1) // 2
    share = length * x.row_step // line // blocks + 1 if x.row_step == x.centre.size else 0
    for start in range(0, x.n_rows, length):
        rows = _load_transposed(x, weights, border, start, tile)
        ahead = (start + length) * x.row_step
        for j in range(0, height, 4):
            for k in range(j, height, 4):
                for _ in range(share):  # fetch the next tile meanwhile
                    prefetch(x.data, ahead)
                    ahead += line
                add_block(tile, rows, j, k, out)
    mirror(out)


@kernel
def add_square(
    tile: np.ndarray, rows: int, transposed: bool, products: np.ndarray, out: np.ndarray
) -> None:
    """Add the products of a tile's columns to the upper triangle. `products` is room for them."""
    blas.square(tile, rows, transposed, products)
    for j in range(uint64(len(out))):
        for k in range(j, uint64(len(out))):
            out[j, k] += products[j, k]


@kernel
def mirror(out: np.ndarray) -> None:
    for j in range(len(out)):
        for k in range(j):
            out[j, k] = out[k, j]
