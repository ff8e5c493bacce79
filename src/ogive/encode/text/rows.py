"""Sparse rows as plain arrays: making a SciPy matrix costs more than encoding a sentence."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.memory import require_bytes
from ogive.core.parallel import map_ordered
from ogive.core.storage import pack
from ogive.kernels.sparse import SparseRows
from ogive.kernels.text import rows as kernels


class Rows(NamedTuple):
    """CSR with 32-bit columns. A row holds no column twice, and its parts in order."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    width: int

    @property
    def height(self) -> int:
        return self.indptr.size - 1

    def tocsr(self) -> Any:
        """A SciPy matrix over the same arrays."""
        from scipy.sparse import csr_matrix

        return csr_matrix((self.data, self.indices, self.indptr), (self.height, self.width))

    def packed(self) -> SparseRows:
        return pack(self.indptr[:-1], self.indptr[1:], *self[1:])

    def renumbered(self, columns: np.ndarray, width: int) -> "Rows":
        """Counts with column c as columns[c], or dropped for -1. These rows are overwritten."""
        size = kernels.renumber(*self[:3], columns)
        return Rows(self.indptr, self.indices[:size], self.data[:size], width)

    def only(self, kept: np.ndarray) -> "Rows":
        """A copy of the counts in a mask of columns."""
        copy = Rows(self.indptr.copy(), self.indices.copy(), self.data.copy(), self.width)
        return copy.renumbered((kept.cumsum() * kept - 1).astype(np.int32), int(kept.sum()))

    def sort(self) -> None:
        """Order each row of counts by column, in place."""
        scratch = np.empty((3, np.diff(self.indptr).max(initial=256)), np.int64)
        kernels.sort_rows(*self[:3], self.width.bit_length(), scratch)


class Pieces(NamedTuple):
    """Document d is made of the rows rows[bounds[d] : bounds[d + 1]] of a list of words."""

    rows: np.ndarray
    bounds: np.ndarray


class Tally(threading.local):
    """Counts n-grams. Each thread keeps a counter for every column, which is 0 between rows."""

    def __init__(self) -> None:
        self.seen = np.zeros(0, np.int32)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tally, ()

    def __call__(
        self, ids: np.ndarray, bounds: np.ndarray, pieces: Pieces | None,
        layout: np.ndarray, width: int,
    ) -> Rows:  # fmt: skip
        """`ids` are by level and token, and `layout` says which column each is."""
        if self.seen.size < width:
            self.seen = np.zeros(max(width, 2 * self.seen.size), np.int32)
        columns, indptr = np.empty(ids.size + kernels.STRIDE, np.int32), np.empty_like(bounds)
        kernels.list_columns(ids, bounds, layout, columns, indptr)
        if pieces is not None:
            ends = np.append(0, np.diff(indptr)[pieces.rows].cumsum())
            require_bytes(4 * ends[-1], "counting the n-grams of one document")
            taken = np.empty(ends[-1] + kernels.STRIDE, np.int32)
            kernels.take_rows(columns, indptr, pieces.rows, taken)
            columns, indptr = taken, ends[pieces.bounds]
        counts = np.empty(min(columns.size, indptr.size * width + 1), np.int32)
        size = kernels.tally(indptr, columns, self.seen, counts)
        return Rows(indptr, columns[:size], counts[:size], width)


def stack(blocks: Sequence[Sequence[Rows]], sort: bool = False) -> Rows:
    """One matrix from blocks of counts, one below another, each with its parts side by side."""
    indptrs = [np.sum([part.indptr for part in parts], axis=0) for parts in blocks]
    starts = np.cumsum([0, *(indptr[-1] for indptr in indptrs)])
    indices, data = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int32)
    firsts = [indptr[:-1] + start for indptr, start in zip(indptrs, starts, strict=False)]

    def place(block: int) -> None:
        cursors, offset = firsts[block].copy(), 0
        for part in blocks[block]:
            if sort:
                part.sort()
            kernels.place(*part[:3], offset, cursors, indices, data)
            offset += part.width

    map_ordered(place, range(len(blocks)))
    width = sum(part.width for part in blocks[0])
    return Rows(np.concatenate([*firsts, starts[-1:]]), indices, data, width)
