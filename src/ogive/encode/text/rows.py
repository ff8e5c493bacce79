"""Sparse rows as plain arrays: making a SciPy matrix costs more than encoding a sentence."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.parallel import map_ordered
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

    def renumbered(self, columns: np.ndarray, width: int) -> "Rows":
        """Counts with column c as columns[c], or dropped for -1. These rows are overwritten."""
        size = kernels.renumber(*self[:3], columns)
        return Rows(self.indptr, self.indices[:size], self.data[:size], width)

    def sort(self) -> None:
        """Order each row of counts by column, in place."""
        scratch = np.empty((3, np.diff(self.indptr).max(initial=256)), np.int64)
        kernels.sort_rows(*self[:3], self.width.bit_length(), scratch)


def tally(ids: np.ndarray, bounds: np.ndarray, layout: np.ndarray, width: int) -> Rows:
    """Count each document's n-grams, given their ids by level and how levels map to columns."""
    room = min(ids.size, (bounds.size - 1) * width) + 1
    indptr = np.empty_like(bounds)
    indices, counts = np.empty(room, np.int32), np.empty(room, np.int32)
    seen = np.empty(max(2 << room.bit_length(), 1024), np.int32)
    size = kernels.tally(ids, bounds, layout, seen, indptr, indices, counts)
    return Rows(indptr, indices[:size].copy(), counts[:size].copy(), width)


def stack(blocks: Sequence[Sequence[Rows]], dtype: Any, sort: bool) -> Rows:
    """One matrix from blocks of counts, one below another, each with its parts side by side."""
    indptrs = [np.sum([part.indptr for part in parts], axis=0) for parts in blocks]
    starts = np.cumsum([0, *(indptr[-1] for indptr in indptrs)])
    indices, data = np.empty(starts[-1], np.int32), np.empty(starts[-1], dtype)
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
