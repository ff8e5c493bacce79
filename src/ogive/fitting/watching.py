"""What a sample of rows would misjudge about a column's role, and so is sought in all rows."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive.encode.kinds import FEW, cell_counts, sample
from ogive.encode.roles import UNIQUE_SHARE, is_unique
from ogive.read import arrow
from ogive.read.cells import NO_NUMBER, fold, spell
from ogive.read.table import Table


class Watch(NamedTuple):
    """A sample of many users' rows looks like row ids. So some values of each column that might be
    those are counted: the mean of 1 / count is the share of distinct values. And of a column that
    is nearly all gaps, a sample may have no value at all.
    """

    repeating: frozenset[str]
    probes: dict[str, arrow.Array]
    scarce: list[str]

    @classmethod
    def of(cls, head: Table, reserved: list[str], used: list[str]) -> "Watch":
        flat = {name for name, cells in head.columns.items() if not pa.types.is_nested(cells.type)}
        flat -= set(reserved)
        repeating = frozenset(name for name in flat if not is_unique(head, name))
        probes = {n: pc.unique(_as_text(sample(head[n], 500))) for n in flat - repeating - {*used}}
        scarce = [name for name in flat if _is_scarce(head, name)]
        return cls(repeating, {name: own for name, own in probes.items() if len(own)}, scarce)

    def look(self, table: Table) -> dict[str, Any]:
        """How often each probe occurs, and some values of each scarce column."""
        seen: dict[str, Any] = {}
        for name, values in self.probes.items():
            places = arrow.to_numpy(pc.index_in(_as_text(table[name]), values), int, len(values))
            seen[name] = np.bincount(places, minlength=len(values) + 1)[:-1]
        filled = {name: Counter(_first_values(table[name])) for name in self.scarce}
        return {"seen": seen, "filled": filled}

    def corrected(self, rows: Table, found: dict[str, Any]) -> Table:
        """The sample, with what was found in all the rows."""
        shares = {name: np.mean(1 / seen.clip(1)) for name, seen in found["seen"].items()}
        recurring = [name for name, share in shares.items() if share < UNIQUE_SHARE]
        columns = dict(rows.columns)
        for name in filter(partial(_is_scarce, rows), self.scarce):
            cells = list(found["filled"][name].elements())
            columns[name] = arrow.from_strings((cells + [""] * len(rows))[: len(rows)])
        return replace(rows, columns=columns, repeating=self.repeating.union(recurring))


def _is_scarce(table: Table, name: str) -> bool:
    return arrow.is_text(table[name]) and cell_counts(table[name]).total() < FEW


def _first_values(cells: arrow.Array) -> list[str]:
    values, places = arrow.factorize(cells)
    values = [spell(value) for value in values[: 2 * FEW]]
    known = [place for place, value in enumerate(values) if fold(value) not in NO_NUMBER]
    return [values[place] for place in places[np.isin(places, known)][:FEW]]


def _as_text(cells: arrow.Array) -> arrow.Array:
    return cells if pa.types.is_large_binary(cells.type) else cells.cast(pa.large_string())
