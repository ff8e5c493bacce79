"""A column that holds index:value pairs, as LIBSVM files do."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive.encode.column import Block, Column, Ignored
from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.numbers import LARGEST
from ogive.read.table import Table

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]  # where each row starts, indices, values


def is_sparse(column: arrow.Array) -> bool:
    """Maps from whole numbers to numbers, or lists of numbers such as embeddings."""
    kind, types = column.type, pa.types
    if types.is_map(kind):
        return types.is_integer(kind.key_type) and arrow.is_number(kind.item_field)
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return is_list and types.is_floating(kind.value_type)


def _places(indices: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Where each index is among the known ones; 0 if it is not."""
    found = pc.index_in(arrow.from_numpy(indices), arrow.from_numpy(known))
    return arrow.to_numpy(found, np.int32, 0)


@dataclass(frozen=True)
class Sizes:
    """For each index that occurs, the weight of its non-zero values and of their squares."""

    indices: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, indices: np.ndarray, sums: Iterable[np.ndarray]) -> "Sizes":
        distinct = np.sort(arrow.to_numpy(pc.unique(arrow.from_numpy(indices)), np.int64))
        places = _places(indices, distinct)
        totals = np.array([np.bincount(places, row) for row in sums])
        return cls(distinct[totals[0] > 0], totals[:, totals[0] > 0])

    def __add__(self, other: "Sizes") -> "Sizes":
        return Sizes.of(np.r_[self.indices, other.indices], np.hstack([self.sums, other.sums]))


@dataclass
class Sparse(Column):
    role = "sparse"
    indices: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    sizes: np.ndarray = field(default_factory=lambda: np.empty(0))

    def parse(self, table: Table) -> Pairs:
        column = arrow.whole(table[self.name])
        if not is_sparse(column):
            raise InputError(
                f"the model reads {self.name!r} as index:value pairs or lists of numbers"
            )
        is_map = pa.types.is_map(column.type)
        entry = (
            pa.struct([column.type.key_field, column.type.item_field]) if is_map else pa.float64()
        )
        column = column.cast(pa.large_list(entry))
        lengths = arrow.to_numpy(column.value_lengths(), np.int64, 0)
        starts, entries = np.r_[0, lengths.cumsum()], column.flatten()
        if is_map:
            keys, entries = entries.flatten()
            indices = arrow.to_numpy(keys, np.int64, 0)
        else:
            indices = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
        values = arrow.to_numpy(entries)
        if len(bad := np.flatnonzero(~(np.abs(values) <= LARGEST))):
            row = np.searchsorted(starts, bad[0], "right") - 1
            raise InputError(f"{self.name!r} has {values[bad[0]]} in {table.cell(self.name, row)}")
        return starts, indices, values

    def scan(self, values: Pairs, weights: np.ndarray | None) -> Sizes:
        starts, indices, data = values
        mass = (data != 0) * (1.0 if weights is None else np.repeat(weights, np.diff(starts)))
        return Sizes.of(indices, [mass, mass * data**2])

    def freeze(self, scan: Sizes) -> Column:
        if not len(scan.indices):
            return Ignored(self.name, "empty")
        # The size of the non-zero values is free of units, and leaves indicators as they are.
        return replace(self, indices=scan.indices, sizes=np.sqrt(scan.sums[1] / scan.sums[0]))

    def encode(self, values: Pairs) -> Block:
        from scipy.sparse import csr_array

        starts, indices, data = values
        places = _places(indices, self.indices)
        data = np.where(self.indices[places] == indices, data / self.sizes[places], 0)
        return Block(sparse=csr_array((data, places, starts), (len(starts) - 1, len(self.indices))))

    @property
    def shape(self) -> tuple[int, int, list[int]]:
        return 0, len(self.indices), []

    def terms(self, features: np.ndarray) -> list[str]:
        return list(map(str, self.indices[features].tolist()))

    def scales(self) -> np.ndarray:
        return self.sizes

    def detail(self) -> str:
        return f"{len(self.indices):,} features"
