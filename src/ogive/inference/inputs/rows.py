"""The usable rows of an input, and what must be known of them all before they become a design."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ogive.errors import InputError
from ogive.inference.inputs.expression import Numbers, Value
from ogive.inference.inputs.labels import Labels, levels_in
from ogive.inference.inputs.variables import NUMBERS, Kind, Variable
from ogive.read.cells import quote
from ogive.read.table import Notes, Table

SIDE_KINDS: dict[str, Kind] = {"weight": NUMBERS, "offset": NUMBERS, "cluster": []}


@dataclass
class Rows:
    """`values` are the formula's factors, and `sides` the response, weight, offset and cluster.

    These, and the `design` that arrays come as, have the rows that are `kept`. `variables` and
    `row_numbers` have all of the input's.
    """

    values: dict[str, Value]
    sides: dict[str, Any]
    row_numbers: np.ndarray
    notes: Notes
    design: Any = None
    variables: dict[str, Variable] = field(default_factory=dict)
    kept: np.ndarray = field(default_factory=lambda: np.arange(0))
    gaps: Counter[str] = field(default_factory=Counter)
    n_weightless: int = 0

    def where(self, faulty: Any) -> str:
        return f"data row {self.row_numbers[self.kept[faulty.argmax()]] + 1}"

    def usable(self, missing: np.ndarray | None) -> "Rows":
        """Without the rows that are `missing` something, or have no weight or no trials."""
        self.kept = np.arange(len(self.row_numbers))
        used = np.ones(len(self.kept), bool) if missing is None else ~missing
        n_complete = np.count_nonzero(used)
        if len(counts := getattr(self.sides.get("response"), "columns", ())) == 2:
            used &= np.any(counts, axis=0)
        if (weights := self.sides.get("weight")) is not None:
            if (weights < 0).any():
                raise InputError(f"the weight is negative in {self.where(weights < 0)}")
            used &= weights != 0
        if used.all():
            return self
        kept = self.kept[used]
        values, sides = ({k: v[kept] for k, v in own.items()} for own in (self.values, self.sides))
        return replace(
            self, values=values, sides=sides, design=self.design and self.design.take(kept),
            kept=kept, n_weightless=int(n_complete - len(kept)),
        )  # fmt: skip


def gaps_in(column: Variable, name: str, table: Table) -> np.ndarray | None:
    """The rows with no value, if there are any. Infinity is an error, as in R."""
    if isinstance(column, Numbers):
        return either(*(gaps_in(own, name, table) for own in column.columns))
    if isinstance(column, Labels) or column.dtype.kind == "M":
        missing = column.codes < 0 if isinstance(column, Labels) else np.isnat(column)
        return missing if missing.any() else None
    if (finite := np.isfinite(column)).all():
        return None
    if (infinite := np.isinf(column)).any():
        row = table.row_numbers()[infinite.argmax()]
        raise InputError(f"{quote(name)} is infinite in data row {row + 1}")
    return ~finite


def either(*masks: np.ndarray | None) -> np.ndarray | None:
    present = [mask for mask in masks if mask is not None]
    return np.logical_or.reduce(present) if present else None


class Tally(NamedTuple):
    """The rows of each level of some labels, of which `example` has no rows."""

    counts: Counter[Any]
    example: Labels
    in_order: bool = True

    def levels(self) -> list[Any]:
        return list(+self.counts) if self.in_order else levels_in(self.counts)


Seen = Tally | Numbers  # a few telling rows of the numbers


class Survey(NamedTuple):
    """What some rows show. Those of several parts merge."""

    values: dict[str, Seen]
    sides: dict[str, Seen]
    n_rows: int
    n_incomplete: int
    n_weightless: int
    gaps: Counter[str]
    notes: Notes

    @classmethod
    def of(cls, rows: Rows) -> "Survey":
        values = {text: _seen(value) for text, value in rows.values.items()}
        sides = {
            k: _seen(v, k == "response") for k, v in rows.sides.items() if isinstance(v, Value)
        }
        n_rows = len(rows.kept)
        n_incomplete = len(rows.row_numbers) - n_rows - rows.n_weightless
        return cls(values, sides, n_rows, n_incomplete, rows.n_weightless, rows.gaps, rows.notes)

    def merged(self, later: "Survey") -> "Survey":
        seen = self[:2] if self.n_rows else later[:2]
        if self.n_rows and later.n_rows:
            seen = _both(self.values, later.values), _both(self.sides, later.sides)
        sums: Any = [left + right for left, right in zip(self[2:], later[2:], strict=True)]  # type: ignore[operator]
        return Survey(*seen, *sums)

    def require_rows(self) -> None:
        if self.n_rows:
            return
        if not (total := self.n_incomplete + self.n_weightless):
            raise InputError("the data has no rows")
        for name, count in self.gaps.most_common(1):
            raise InputError(
                f"no row is complete: {quote(name)} has no usable value in {count:,} of {total:,}"
            )
        raise InputError("no row is left: each has a weight of 0 or a term that is undefined")


def _seen(value: Value, telling: bool = False) -> Seen:
    """Of numbers, the least, the greatest and one other tell what kind of response they are."""
    if isinstance(value, Labels):
        return Tally(value.tally(), value[[]])
    if not telling or not len(y := value.columns[0]):
        return value[[]]
    low, high = y.argmin(), y.argmax()
    return value[[low, high, ((y > y[low]) & (y < y[high])).argmax()]]


def _both(left: Mapping[str, Any], right: Mapping[str, Any]) -> dict[str, Seen]:
    both: dict[str, Seen] = {}
    for name, seen in left.items():
        if isinstance(seen, Tally):
            seen.counts.update(right[name].counts)
            both[name] = seen._replace(in_order=seen.example.declared)
        else:
            both[name] = replace(seen, columns=list(np.hstack([seen.columns, right[name].columns])))
    return both
