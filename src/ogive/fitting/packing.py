"""Numbers in 32 bits, where that holds them exactly: on disk, the bytes are most of the cost."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ogive.core import storage
from ogive.core.design import Design
from ogive.kernels import cells
from ogive.kernels.jit import frozen

_TENS = 10.0 ** np.arange(10)


class Packed(NamedTuple):
    """A column of `(stored / ten - mean) / scale`, with 0 in its gaps."""

    stored: np.ndarray
    ten: float = 1.0
    mean: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, values: np.ndarray) -> "Packed":
        """Short decimals become integers, and others float32 if they came from that."""
        values, whole = frozen(values), np.empty(len(values), np.int32)
        for ten in _TENS:
            if cells.pack(values, ten, whole):
                return cls(whole, ten)
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        return cls(values if (np.abs(narrow - values) > 0).any() else narrow)

    def gaps(self) -> "Packed":
        return Packed(np.float32(1) - (self.stored > cells.least(self.stored)))


class PackedDesign(Design):
    """Its dense columns are unpacked for the rows, and only in the passes, that read them."""

    def __init__(self, groups: list[Any], rest: Design, centre: np.ndarray) -> None:
        """A group has columns of one type, with their recipes and their places."""
        self._groups, self._rest, self.sparse, self.centre = groups, rest, rest.sparse, centre
        self.n_rows, self.n_stored, self.n_dense = rest.n_rows, rest.n_stored, len(centre)
        self.n_columns = self.n_dense + rest.n_columns

    @classmethod
    def beside(cls, columns: list[Packed], rest: Design) -> "PackedDesign":
        """`rest` has the sparse columns, and no dense ones."""
        kinds, groups = np.array([column.stored.dtype.char for column in columns]), []
        for places in (np.flatnonzero(kinds == kind) for kind in np.unique(kinds)):
            own = [columns[place] for place in places]
            groups.append((np.array([c[0] for c in own]), np.array([c[1:] for c in own]), places))
        return cls(groups, rest, np.zeros(len(columns)))

    def __reduce__(self) -> tuple[Any, ...]:
        if sum(stored.nbytes for stored, *_ in self._groups) >= 6 * self.n_rows * self.n_dense:
            return super().__reduce__()  # unpacking would cost more than it saves
        return PackedDesign, (self._groups, self._rest, self.centre)

    @cached_property
    def dense(self) -> np.ndarray:  # type: ignore[override]
        dense = np.empty((self.n_dense, self.n_rows))
        for group in self._groups:
            cells.unpack(*map(frozen, group), cells.least(group[0]), dense)
        return dense.T

    @cached_property
    def dense_rows(self) -> Any:  # type: ignore[override]
        return storage.dense_rows(self.dense, self.centre.copy())

    def dense_part(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.take(rows).dense

    def take(self, rows: slice | np.ndarray) -> Design:
        if "dense" in vars(self):
            return super().take(rows)
        groups = [(stored[:, rows], *others) for stored, *others in self._groups]
        return PackedDesign(groups, self._rest.take(rows), self.centre)

    def centred(self, centre: np.ndarray) -> Design:
        return PackedDesign(self._groups, self._rest, centre)
