"""A design by columns: a few of them as a design of their own, or laid out one by one."""

import numpy as np

from ogive.core import storage
from ogive.core.design import Design
from ogive.core.memory import require_bytes
from ogive.core.parallel import map_ordered, row_slices
from ogive.kernels import columns as kernels
from ogive.kernels.jit import frozen
from ogive.kernels.sparse import SparseRows


def select(design: Design, columns: np.ndarray) -> Design:
    """These columns, which are sorted and distinct."""
    if len(columns) == design.n_columns:
        return design
    if design.device:
        return design.select(columns)
    split = int(columns.searchsorted(design.n_dense))
    dense = _dense_columns(design, columns[:split]) if split < design.n_dense else design.dense
    rows = None
    if split < len(columns):
        rows = _sparse_columns(design, columns[split:] - design.n_dense)
    return Design(dense, rows, design.centre[columns[:split]])


def _dense_columns(design: Design, columns: np.ndarray) -> np.ndarray:
    dense = design.dense
    if not dense.flags.c_contiguous:
        return dense[:, columns]
    out = np.empty((design.n_rows, len(columns)), dense.dtype)
    map_ordered(
        lambda rows: dense[rows].take(columns, axis=1, out=out[rows], mode="clip"),
        row_slices(design.n_rows, 8 * out.size),
    )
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


def by_columns(design: Design) -> kernels.Columns:
    """A centred copy in which each column is contiguous. A column of ones comes first."""
    n_rows, n_full = design.n_rows, design.n_rows * (design.n_dense + 1)
    require_bytes(8 * n_full + 32 * design.n_stored, "a copy of the columns in the model")
    starts, rows = np.arange(0, n_full + 1, n_rows), np.empty(0, np.uint32)
    values = np.empty(n_full + design.n_stored)
    values[:n_rows] = 1
    np.subtract(design.dense, design.centre, out=values[n_rows:n_full].reshape(-1, n_rows).T)
    if design.sparse:
        matrix = storage.to_scipy(design.sparse).tocsc()
        starts = np.r_[starts, n_full + matrix.indptr[1:].astype(np.intp)]
        rows, values[n_full:] = matrix.indices, matrix.data
    return kernels.Columns(starts, frozen(rows, np.uint32), values, n_full)
