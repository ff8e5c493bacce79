"""Where a device's rows are kept: in its own memory, or on the host and sent a tile at a time."""

from typing import Any

import numpy as np

from ogive.core import storage
from ogive.core.columns import select
from ogive.core.design import Design
from ogive.core.device import device_of
from ogive.core.device.backends import Device, named_device
from ogive.core.device.csr import Csr
from ogive.core.device.design import DeviceDesign
from ogive.errors import InputError

_SPARSE_BYTES = 60  # for each entry: by rows, by columns, and the sort that leads there


class Resident(DeviceDesign):
    """The dense array is the user's own. It is never written to, nor copied to select columns."""

    def __init__(
        self, device: Device, dense: Any, sparse: Csr | None,
        centre: np.ndarray | None = None, chosen: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        self._dense, self._sparse, self._chosen = dense, sparse, chosen
        self.xp = device.xp
        self._own_chosen = None if chosen is None else device.put(chosen)
        n_dense = dense.shape[1] if chosen is None else len(chosen)
        n_sparse, n_stored = (sparse.shape[1], sparse.n_stored) if sparse else (0, 0)
        shape = dense.shape[0], n_dense, n_dense + n_sparse, n_stored
        super().__init__(device, shape, np.zeros(n_dense) if centre is None else centre)

    @classmethod
    def of_matrix(cls, matrix: Any) -> "Resident":
        device = device_of(matrix)
        parts = device.unpack(matrix)
        is_sparse = isinstance(parts, tuple)
        if device.xp.isdtype((parts[2] if is_sparse else parts).dtype, "complex floating"):
            raise InputError("Complex data not supported: X must be real")
        if not is_sparse:
            return cls(device, parts, None)
        sparse = Csr.checked(device, parts, tuple(matrix.shape))
        return cls(device, device.zeros(matrix.shape[0], 0), sparse)

    def matrix(self) -> Any:
        """What `of_matrix` reads."""
        return self._sparse.matrix if self._sparse else self._dense

    def _columns(self, dense: Any) -> Any:
        if self._chosen is None or not self.n_dense:
            return dense[:, : self.n_dense]
        return self.xp.take(dense, self._own_chosen, axis=1)

    def _read(self, rows: slice) -> tuple[Any, Csr | None]:
        return self._columns(self._dense[rows, :]), self._sparse and self._sparse.tile(rows)

    def _fused(self, theta: Any, *sides: Any) -> Any:
        is_plain = theta.shape[1] == 1 and self._chosen is None and not self._sparse
        if not (is_plain and self.device.fuses(self._dense)):
            return None
        own = map(self.device.own, sides)
        return self.device.vector_pass(self._dense, self._own_centre, theta, *own)

    def put(self, array: Any) -> Any:
        return self.device.own(array)

    def fetch(self, array: Any) -> np.ndarray:
        return self.device.fetch(array)

    def own_scores(self, coef: np.ndarray, intercept: np.ndarray) -> Any:
        tiles = (scores for _, scores in self.tile_scores(coef, intercept))
        return self.xp.concat([self.device.zeros(0, len(intercept)), *tiles], axis=0)

    def take(self, rows: slice | np.ndarray) -> "Resident":
        if isinstance(rows, slice):
            start, stop, step = rows.indices(self.n_rows)
            dense = self._dense[start:stop:step, :] if start < stop else self._dense[:0, :]
        else:
            dense = self.device.xp.take(self._dense, self.device.put(rows), axis=0)
        sparse = self._sparse and self._sparse.take(rows)
        return Resident(self.device, dense, sparse, self.centre, self._chosen)

    def select(self, columns: np.ndarray) -> "Resident":
        if len(columns) == self.n_columns:
            return self
        own, rest = np.split(columns, [columns.searchsorted(self.n_dense)])
        sparse = self._sparse.select(rest - self.n_dense) if self._sparse and len(rest) else None
        chosen = own if self._chosen is None else self._chosen[own]
        return Resident(self.device, self._dense, sparse, self.centre[own], chosen)

    def centred(self, centre: np.ndarray) -> "Resident":
        return Resident(self.device, self._dense, self._sparse, centre, self._chosen)

    def on_host(self) -> Design:
        dense = storage.dense_matrix(self.device.fetch(self._columns(self._dense)))
        return Design(dense, self._sparse.on_host() if self._sparse else None, self.centre)


class Streamed(DeviceDesign):
    """Rows that do not fit the device. Their targets and weights stay on the host with them."""

    def __init__(self, device: Device, host: Design) -> None:
        self._host = host
        shape = host.n_rows, host.n_dense, host.n_columns, host.n_stored
        super().__init__(device, shape, host.centre)

    def _read(self, rows: slice) -> tuple[Any, Csr | None]:
        return _sent(self.device, self._host.take(rows))

    def take(self, rows: slice | np.ndarray) -> "Streamed":
        return Streamed(self.device, self._host.take(rows))

    def select(self, columns: np.ndarray) -> "Streamed":
        return Streamed(self.device, select(self._host, columns))

    def centred(self, centre: np.ndarray) -> "Streamed":
        return Streamed(self.device, self._host.centred(centre))

    def on_host(self) -> Design:
        return self._host


def _sent(device: Device, host: Design) -> tuple[Any, Csr | None]:
    return device.put(host.dense), Csr.from_host(device, host.sparse) if host.sparse else None


def on_device(design: Design, name: str, outputs: int) -> Design:
    if design.device and name in (design.device.name, design.device.name.partition(":")[0]):
        return design
    return placed(design.on_host(), named_device(name), outputs)


def placed(host: Design, device: Device, outputs: int) -> DeviceDesign:
    """Room is left for a held-out fold's copy, for a few arrays of scores, and for the tiles."""
    rows = 1.25 * host.dense.nbytes + _SPARSE_BYTES * host.n_stored
    if rows + 8 * (host.n_rows * (5 * outputs + 4) + 4 * device.tile_size) > device.free_bytes():
        return Streamed(device, host)
    return Resident(device, *_sent(device, host), host.centre)
