"""A design by columns: a few of them as a design of their own, or laid out one by one."""

from typing import Any, cast

import numpy as np

from ogive.core import storage
from ogive.core.design import Design
from ogive.core.memory import require_bytes
from ogive.core.parallel import map_ordered, reduce_ordered, row_slices
from ogive.kernels import columns as kernels
from ogive.kernels.coordinates import Columns
from ogive.kernels.gram import add_square, mirror
from ogive.kernels.sparse import SparseRows

_TILE_ROWS = 2048


def select(design: Design, columns: np.ndarray) -> Design:
    """These columns, which are sorted and distinct."""
    if len(columns) == design.n_columns:
        return design
    if design.device:
        return cast(Any, design).select(columns)
    split = int(columns.searchsorted(design.n_dense))
    dense = _dense_columns(design, columns[:split]) if split < design.n_dense else design.dense
    rows = None
    if split < len(columns):
        rows = _sparse_columns(design, columns[split:] - design.n_dense)
    return Design(dense, rows, design.centre[columns[:split]])


def _dense_columns(design: Design, columns: np.ndarray) -> np.ndarray:
    x, places, zeros = design.dense_rows, columns.astype(np.uint64), np.zeros(len(columns))
    if x.column_step > 1:
        return design.dense[:, columns]
    out, ones = np.empty((design.n_rows, len(columns)), x.data.dtype), np.ones(design.n_rows)
    map_ordered(
        lambda rows: kernels.gather(x, rows.start, places, zeros, ones[rows], out[rows]),
        row_slices(design.n_rows, 8 * out.size) if out.size else [],
    )
    return out


def gram_among(design: Design, columns: np.ndarray, weights: Any, dtype: Any) -> np.ndarray:
    """Z' diag(weights) Z, for these columns of Z = [X, 1]. Products are in `dtype`."""
    own = columns[columns < design.n_columns]
    if design.device or design.sparse or design.dense_rows.column_step > 1:
        return select(design, own).gram(weights, dtype=dtype)[: len(columns), : len(columns)]
    places, centre, roots = own.astype(np.uint64), design.centre[own], np.sqrt(weights)
    out, products = np.zeros((len(columns),) * 2), np.empty((len(columns),) * 2, dtype)
    room = np.empty((min(design.n_rows, _TILE_ROWS), len(columns)), dtype)
    for first in range(0, design.n_rows, _TILE_ROWS):
        factors = roots[first : first + _TILE_ROWS]
        tile = room[: len(factors)]
        kernels.gather(design.dense_rows, first, places, centre, factors, tile)
        tile[:, len(own) :] = factors[:, None]
        add_square(tile, len(tile), False, products, out)
    mirror(out)
    return out


def _sparse_columns(design: Design, columns: np.ndarray) -> SparseRows:
    """Each block of rows writes from its own offset, and leaves a gap that is never touched."""
    old = design.sparse
    assert old
    places = np.full(old.n_columns, -1, np.int32)
    places[columns] = np.arange(len(columns))
    starts, ends = np.zeros((2, design.n_rows + 1), np.uint64)
    np.cumsum(old.ends - old.starts, out=starts[1:])
    kept = np.empty(design.n_stored, np.int32)
    values = np.empty(len(kept) if old.values.size else 0, old.values.dtype)

    def pick(rows: slice) -> None:
        part = old._replace(starts=old.starts[rows], ends=old.ends[rows])
        kernels.pick_columns(part, places, starts[rows], ends[rows], kept, values)

    map_ordered(pick, row_slices(design.n_rows, design.n_stored))
    return storage.pack(starts[:-1], ends[:-1], kept, values, len(columns))


def correlations(design: Design, residuals: np.ndarray) -> np.ndarray:
    """[X, 1]'residuals, on all threads."""
    width = residuals.shape[1]
    slices = row_slices(design.n_rows, design.work(width), 4 * design.n_columns * width)
    return reduce_ordered(
        lambda rows: design.take(rows).transposed(residuals[rows]), slices, np.ndarray.__iadd__
    )


def longest_row(design: Design) -> float:
    """A bound on the length of any row, uncentred."""
    square = float(np.einsum("ij,ij->i", design.dense, design.dense).max(initial=0))
    if rows := design.sparse:
        largest = float(np.abs(rows.values).max()) if rows.values.size else 1
        square += float((rows.ends - rows.starts).max(initial=0)) * largest * largest
    return square**0.5


def write_columns(design: Design, out: np.ndarray) -> None:
    """Write the centred dense columns as the rows of out, a tile at a time."""

    def turn(part: slice) -> None:
        for first in range(part.start, part.stop, 256):
            rows = slice(first, min(first + 256, part.stop))
            np.subtract(design.dense[rows].T, design.centre[:, None], out=out[:, rows])

    map_ordered(turn, row_slices(design.n_rows, 2 * out.size))


def by_columns(design: Design) -> tuple[Columns, np.ndarray]:
    """A centred copy in which each column is contiguous, and the columns' lengths."""
    n_rows, n_full = design.n_rows, design.n_rows * design.n_dense
    require_bytes(8 * n_full + 12 * design.n_stored, "a copy of the columns in the model")
    starts = np.arange(0, n_full + 1, n_rows, dtype=np.uint64)
    values, rows = np.empty(n_full + design.n_stored), np.empty(design.n_stored, np.uint32)
    dense = values[:n_full].reshape(-1, n_rows)
    write_columns(design, dense)
    squares = np.einsum("ji,ji->j", dense, dense)
    if design.sparse:
        ends, more = _transpose(design, rows, values[n_full:])
        starts, squares = np.append(starts, ends + np.uint64(n_full)), np.append(squares, more)
    return Columns(starts, rows, values, n_full), np.sqrt(squares)


def _transpose(design: Design, rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Write the sparse part by columns. Returns each column's end and its sum of squares."""
    width = design.n_columns - design.n_dense
    slices = row_slices(design.n_rows, 4 * design.n_stored, 4 * width)
    parts = [design.take(part).sparse for part in slices]
    counts, squares = np.zeros((len(parts), width), np.uint64), np.zeros((len(parts), width))
    map_ordered(lambda k: kernels.count_columns(parts[k], counts[k], squares[k]), range(len(parts)))
    ends = counts.sum(axis=0).cumsum()
    cursors = ends - counts[::-1].cumsum(axis=0)[::-1]
    map_ordered(
        lambda k: kernels.transpose(parts[k], slices[k].start, cursors[k], rows, values),
        range(len(parts)),
    )
    return ends, squares.sum(axis=0)
