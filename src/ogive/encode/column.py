"""What every role of column can do."""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np

from ogive.read.table import Table

Terms = list[tuple[int, float]] | tuple[np.ndarray, np.ndarray]  # pairs or, if many, two arrays

MISSING_TERM = "(missing)"
ROW_ID = "a row id"  # a reason to ignore a column


@dataclass
class Block:
    """One column's features for some rows. They are numbered dense, then sparse, then codes."""

    dense: list[np.ndarray] = field(default_factory=list)
    sparse: Any = None  # a SciPy CSR matrix, or text's Rows
    codes: list[np.ndarray] = field(default_factory=list)  # int32; -1 is no level


@dataclass
class Column:
    """A column and its role.

    Learning is `parse` and `scan` on each batch, `merge` over the scans, then `freeze`. The frozen
    column encodes any batch the same way. Its dataclass fields are what the model file holds.
    """

    role: ClassVar[str]
    name: str
    reason: str = ""  # why it has this role, where that is not plain

    def parse(self, table: Table) -> Any:
        """The column's cells as values of the role's own kind."""
        raise NotImplementedError

    def scan(self, values: Any, weights: np.ndarray | None) -> Any:
        """Statistics of one batch: something with `+`, or a list of such."""
        raise NotImplementedError

    def freeze(self, scan: Any) -> "Column":
        """The column with what it has learned; `Ignored` if there was nothing to learn."""
        raise NotImplementedError

    def encode(self, values: Any) -> Block:
        raise NotImplementedError

    def learn(self, values: Any, weights: np.ndarray | None) -> tuple["Column", Block]:
        """`scan`, `freeze` and `encode`, where one batch is all the rows."""
        column = self.freeze(self.scan(values, weights))
        return column, Block() if isinstance(column, Ignored) else column.encode(values)

    def read(self, table: Table) -> Block:
        """Encode rows that the column has not learned from."""
        return self.encode(self.parse(table))

    def scores(self, table: Table, coef: np.ndarray) -> np.ndarray:
        """The sparse features of `read` times their weights."""
        return self.read(table).sparse @ coef

    def encode_cell(self, cell: Any) -> Terms | None:
        """(feature, value) pairs for one Python value, or None to leave it to `read`."""
        return None

    @property
    def shape(self) -> tuple[int, int, list[int]]:
        """How many dense and sparse features there are, and the levels of each column of codes."""
        raise NotImplementedError

    def terms(self, features: np.ndarray) -> list[str]:
        """Names for some of the column's features; "" where it is the column itself."""
        raise NotImplementedError

    def scales(self) -> np.ndarray:
        """What `encode` has divided each feature by, so that units do not sway the penalty."""
        dense, sparse, levels = self.shape
        return np.ones(dense + sparse + sum(levels))

    def centres(self) -> list[float]:
        """What `encode` has subtracted from each dense feature, before dividing."""
        return [0.0] * self.shape[0]

    def detail(self) -> str:
        """A few words on what was learned."""
        return ""

    def state(self) -> dict[str, Any]:
        """Plain data: what JSON holds, and NumPy arrays of numbers."""
        return {"role": self.role} | {f.name: getattr(self, f.name) for f in fields(self)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(**{key: value for key, value in state.items() if key != "role"})


@dataclass
class Ignored(Column):
    role = "ignored"


def merge(first: Any, second: Any) -> Any:
    """The scan of two batches together. `first` may be overwritten."""
    if isinstance(first, Counter):  # in place: a copy for each batch would be quadratic
        first.update(second)
        return first
    if isinstance(first, dict):
        return {key: merge(first[key], second[key]) for key in first}
    return list(map(merge, first, second)) if isinstance(first, list) else first + second
