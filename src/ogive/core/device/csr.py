"""Compressed sparse rows on a device. Only the product itself is the library's."""

from functools import cached_property
from typing import Any

import numpy as np

from ogive.core import storage
from ogive.core.device.backends import Device
from ogive.kernels.sparse import SparseRows


class Csr:
    """Columns rise within each row, and values are float64.

    `pointers` stay on the host, so that cutting rows needs no wait for the device.
    """

    def __init__(
        self, device: Device, pointers: np.ndarray, columns: Any, values: Any, n_columns: int
    ) -> None:
        self.device, self.shape = device, (len(pointers) - 1, n_columns)
        self.n_stored, xp = int(pointers[-1]), device.xp
        index = "int32" if max(self.n_stored, *self.shape) < 2**31 - 1 else "int64"
        self.pointers = pointers.astype(index, copy=False)
        self.columns = xp.astype(columns, getattr(xp, index), copy=False)
        self.values = xp.astype(values, xp.float64, copy=False)
        self._tiles: dict[tuple[int, int], Csr] = {}

    @classmethod
    def from_host(cls, device: Device, rows: SparseRows) -> "Csr":
        matrix = storage.to_scipy(rows)
        matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
        parts = device.put(matrix.indices), device.put(matrix.data)
        return cls(device, matrix.indptr, *parts, rows.n_columns)

    @classmethod
    def checked(cls, device: Device, parts: tuple[Any, Any, Any], shape: tuple[int, int]) -> "Csr":
        """A user's matrix. One that is unsorted or malformed is mended, or refused, on the host."""
        pointers, (columns, values) = device.fetch(parts[0]), parts[1:]
        whole = len(pointers) == shape[0] + 1 and pointers[0] == 0
        if whole and pointers[-1] == columns.shape[0] == values.shape[0]:
            rows = cls(device, pointers, columns, values, shape[1])
            if (np.diff(pointers) >= 0).all() and rows._is_canonical(columns):
                return rows
        from scipy.sparse import csr_array

        matrix = csr_array(shape)
        matrix.indptr, matrix.indices = pointers, device.fetch(columns)
        matrix.data = device.fetch(values).astype(np.float64)
        return cls.from_host(device, storage.sparse_rows(matrix))

    def _is_canonical(self, columns: Any) -> bool:
        xp, rows = self.device.xp, self._rows()
        if not self.n_stored:
            return True
        rising = xp.all((columns[1:] > columns[:-1]) | (rows[1:] > rows[:-1]))
        inside = (xp.min(columns) >= 0) & (xp.max(columns) < self.shape[1])
        return bool(self.device.fetch(rising & inside))

    def on_host(self) -> SparseRows:
        columns, values = map(self.device.fetch, (self.columns, self.values))
        return storage.pack(self.pointers[:-1], self.pointers[1:], columns, values, self.shape[1])

    @cached_property
    def _own_pointers(self) -> Any:
        return self.device.put(self.pointers)

    @cached_property
    def matrix(self) -> Any:
        return self.device.sparse(self._own_pointers, self.columns, self.values, self.shape)

    @cached_property
    def transposed(self) -> "Csr":
        """A copy by columns: a transposed product would scatter its sums, in no fixed order."""
        device, xp = self.device, self.device.xp
        order = xp.argsort(self.columns, stable=True)
        marks = device.count(self.shape[1] + 1, self.columns.dtype)
        pointers = device.fetch(xp.searchsorted(xp.take(self.columns, order), marks))
        rows, values = xp.take(self._rows(), order), xp.take(self.values, order)
        return Csr(device, pointers, rows, values, self.shape[0])

    def _rows(self) -> Any:
        """The row of each entry."""
        entries = self.device.count(self.n_stored, self.columns.dtype)
        return self.device.xp.searchsorted(self._own_pointers, entries, side="right") - 1

    def times(self, dense: Any, values: Any = None) -> Any:
        """The product with a dense matrix, if need be with other values in the same places."""
        if not self.n_stored:
            return self.device.zeros(self.shape[0], dense.shape[1])
        if values is None:
            return self.matrix @ dense
        return self.device.sparse(self._own_pointers, self.columns, values, self.shape) @ dense

    def tile(self, rows: slice) -> "Csr":
        """`take` for the rows that every pass reads together. They keep their transposed copy."""
        if rows.stop - rows.start == self.shape[0]:
            return self
        if (rows.start, rows.stop) not in self._tiles:
            self._tiles[rows.start, rows.stop] = self.take(rows)
        return self._tiles[rows.start, rows.stop]

    def take(self, rows: slice | np.ndarray) -> "Csr":
        device, xp = self.device, self.device.xp
        starts, ends = self.pointers[:-1][rows], self.pointers[1:][rows]
        pointers = np.r_[0, (ends - starts).cumsum(dtype=np.int64)]
        if len(starts) and pointers[-1] and np.array_equal(starts[1:], ends[:-1]):
            run = slice(int(starts[0]), int(ends[-1]))
            return Csr(device, pointers, self.columns[run], self.values[run], self.shape[1])
        places = device.count(int(pointers[-1]), xp.int64)
        owners = xp.searchsorted(device.put(pointers), places, side="right") - 1
        places += xp.take(device.put(starts - pointers[:-1]), owners)
        columns, values = xp.take(self.columns, places), xp.take(self.values, places)
        return Csr(device, pointers, columns, values, self.shape[1])

    def select(self, columns: np.ndarray) -> "Csr":
        xp, places = self.device.xp, np.full(self.shape[1], -1)
        places[columns] = np.arange(len(columns))
        renamed = xp.take(self.device.put(places), self.columns)
        kept = xp.nonzero(renamed >= 0)[0]
        pointers = self.device.fetch(xp.searchsorted(kept, xp.astype(self._own_pointers, xp.int64)))
        values = xp.take(self.values, kept)
        return Csr(self.device, pointers, xp.take(renamed, kept), values, len(columns))
