"""All the columns of a table together: rows in, a design matrix out."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core.parallel import map_ordered
from ogive.encode.category import Category
from ogive.encode.column import Block, Column, Ignored
from ogive.encode.date import Date
from ogive.encode.number import Number
from ogive.encode.sparse import Sparse
from ogive.read.table import Table

if TYPE_CHECKING:
    from ogive.core.design import Design


def _role(name: str) -> type[Column]:
    if name == "text":  # it loads Numba, which the predictions of other roles do without
        from ogive.encode.text.column import Text

        return Text
    return {kind.role: kind for kind in (Ignored, Number, Category, Date, Sparse)}[name]


def _each(task: Callable[[Column], Any], columns: list[Column], table: Table) -> list[Any]:
    """Arrow releases the GIL, so long columns are worth a thread each."""
    return (
        map_ordered(task, columns)
        if len(table) > 20_000 and len(columns) > 1
        else list(map(task, columns))
    )


class Encoder:
    """Columns side by side. Features are ordered as a Design's: all dense, sparse, then codes.

    From batches: `scan(parse(batch), weights)` on each, `column.merge` over the results, `freeze`,
    and then `design(read(batch))` for each. `learn` does all that for one table.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = list(columns)
        self.used = [column for column in columns if not isinstance(column, Ignored)]
        self.names = [column.name for column in self.used]
        self.has_text = any(column.role == "text" for column in self.used)

    def parse(self, table: Table) -> list[Any]:
        table.find(self.names)
        return _each(lambda column: column.parse(table), self.used, table)

    def scan(self, parsed: list[Any], weights: np.ndarray | None) -> list[Any]:
        return [c.scan(values, weights) for c, values in zip(self.used, parsed, strict=True)]

    def freeze(self, scans: list[Any]) -> "Encoder":
        frozen = {c.name: c.freeze(scan) for c, scan in zip(self.used, scans, strict=True)}
        return Encoder([frozen.get(column.name, column) for column in self.columns])

    def learn(self, table: Table, weights: np.ndarray | None) -> tuple["Encoder", list[Block]]:
        """The frozen encoder and the table's blocks, with each cell parsed once."""
        parsed = self.parse(table)[::-1]
        learned = {column.name: column.learn(parsed.pop(), weights) for column in self.used}
        encoder = Encoder([learned.get(column.name, [column])[0] for column in self.columns])
        return encoder, [learned[name][1] for name in encoder.names]

    def read(self, table: Table) -> list[Block]:
        """A block for each used column, which is found by name."""
        table.find(self.names)
        return _each(lambda column: column.read(table), self.used, table)

    def design(self, blocks: list[Block]) -> "Design":
        from ogive.core.design import Design
        from ogive.encode.text.rows import Rows

        dense = [part for block in blocks for part in block.dense]
        sparse = [block.sparse for block in blocks if block.sparse is not None]
        codes = [part for block in blocks for part in block.codes]
        if len(sparse) > 1:
            from scipy.sparse import hstack

            sparse = [hstack([part.tocsr() for part in sparse], "csr")]
        elif sparse and isinstance(rows := sparse[0], Rows):
            sparse = [rows.packed()]
        return Design.of(
            dense=np.array(dense, np.float64).T if dense else None,
            sparse=sparse[0] if sparse else None,
            codes=np.column_stack(codes) if codes else None,
            levels=[count for column in self.used for count in column.shape[2]],
        )

    def scores(self, table: Table, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """As the design would give them, but its kernels take longer to load than the rest."""
        table.find(self.names)
        blocks = _each(lambda c: Block() if c.shape[1] else c.read(table), self.used, table)
        dense = [part for block in blocks for part in block.dense]
        start = len(dense)
        scores = np.reshape(dense, (start, len(table))).T @ coef[:start]
        scores += intercept
        for column in self.used:
            if width := column.shape[1]:
                scores += column.scores(table, coef[start : start + width])
                start += width
        for block, column in zip(blocks, self.used, strict=True):
            for codes, count in zip(block.codes, column.shape[2], strict=True):
                weights = coef.take(start + codes, axis=0)
                weights[codes < 0] = 0
                scores += weights
                start += count
        return scores

    @cached_property
    def slots(self) -> list[np.ndarray]:
        """For each used column, where its features are among all."""
        sizes = np.array([(d, s, sum(levels)) for d, s, levels in (c.shape for c in self.used)])
        ends = sizes.T.cumsum().reshape(3, -1).T
        return [
            np.concatenate([np.arange(start, end) for start, end in zip(*row, strict=True)])
            for row in zip(ends - sizes, ends, strict=True)
        ]

    @property
    def width(self) -> int:
        return sum(map(len, self.slots))

    def owners(self) -> list[str]:
        """The column that each feature comes from, in the design's order."""
        owners = np.empty(self.width, object)
        for column, slots in zip(self.used, self.slots, strict=True):
            owners[slots] = column.name
        return owners.tolist()

    def scales(self) -> np.ndarray:
        """What each feature was divided by, in the design's order."""
        scales = np.empty(self.width)
        for column, slots in zip(self.used, self.slots, strict=True):
            scales[slots] = column.scales()
        return scales

    def encode_row(self, row: Mapping[str, Any]) -> tuple[Any, Any] | None:
        """One row's features and values, without Arrow. None if any cell needs more care."""
        features, values, runs = [], [], []
        for column, slots in zip(self.used, self.slots, strict=True):
            if column.name not in row or (terms := column.encode_cell(row[column.name])) is None:
                return None
            if isinstance(terms, tuple):
                runs.append((slots.take(terms[0]), terms[1]))
                continue
            for feature, value in terms:
                features.append(slots.item(feature))
                values.append(value)
        if not runs:
            return features, values
        if len(runs) == 1 and not features:
            return runs[0]
        places, parts = zip(*runs, (np.array(features, np.intp), np.array(values)), strict=True)
        return np.concatenate(places), np.concatenate(parts)

    def plain_numbers(self) -> list[str]:
        """The columns whose cells a reader may turn into floats by itself."""
        numbers = (column for column in self.used if isinstance(column, Number))
        return [column.name for column in numbers if column.decimal != "," and not column.unit]

    def state(self) -> list[dict[str, Any]]:
        return [column.state() for column in self.columns]

    @classmethod
    def restore(cls, state: list[dict[str, Any]]) -> "Encoder":
        return cls([_role(column["role"]).restore(column) for column in state])
