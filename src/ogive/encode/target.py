"""The target: how its cells are read, and which loss follows from them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ogive.core.memory import MAX_CLASSES
from ogive.encode.category import Labels, Lookup, group_levels
from ogive.encode.kinds import FEW, as_number, cell_counts, is_bare, kind_of, sample
from ogive.encode.number import Number
from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import MISSING, fold, quote, spell
from ogive.read.numbers import parse_numbers, read_number
from ogive.read.table import Table

LOSSES = ("squared", "logistic", "softmax")
_AS_AMOUNTS = "--loss squared reads them as amounts"
UNKNOWN = -1.0  # the code of a label that is not one of the classes


@dataclass
class Target:
    """Like a column, it is parsed, scanned and frozen; then it encodes any batch."""

    name: str
    loss: str | None = None  # the one asked for, until it is frozen
    numeric: bool = True
    unit: str = ""
    decimal: str | None = None
    dtype: str = "O"  # of the classes that predictions come back as
    labels: list[str] = field(default_factory=list)  # the classes' names
    values: list[Any] = field(default_factory=list)  # the classes, as JSON holds them
    reading: str = ""  # how it was read, in words

    @classmethod
    def guess(cls, table: Table, name: str, loss: str | None) -> "Target":
        """Whether the cells are numbers or labels. The table may be a sample of the rows."""
        if loss not in (None, *LOSSES):
            raise InputError(f"loss must be one of {', '.join(LOSSES)}, not {loss!r}")
        cells = table[name]
        kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        if pa.types.is_nested(kind):
            raise InputError(f"the target {name!r} must hold one number or label in each row")
        dtype = _numpy_type(kind, table.from_file)
        if loss != "squared" and not _holds_numbers(table, name, loss):
            return cls(name, loss, numeric=False, dtype=dtype)
        number = as_number(table, name)
        return cls(name, loss, unit=number.unit, decimal=number.decimal, dtype=dtype)

    @cached_property
    def classes(self) -> np.ndarray | None:
        return None if self.loss == "squared" else np.array(self.values, self.dtype)

    @property
    def names(self) -> list[str]:
        return self.labels or list(map(str, self.values))

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.names)

    def parse(self, table: Table) -> np.ndarray | Labels:
        if not self.numeric:
            return Labels(*arrow.factorize(table[self.name]))
        values, bad = parse_numbers(table, self.name, self.unit, self.decimal)
        if len(bad):
            raise InputError(
                f"the target {self.name!r} holds numbers, but has {table.cell(self.name, bad[0])}; "
                "correct or empty the cell"
                + ("" if self.reading else ", or give --loss softmax if the values are classes")
            )
        return values

    def scan(self, values: np.ndarray | Labels, weights: np.ndarray | None) -> Counter[Any]:
        """Counts of the values. Of many fractions, a few and the extremes tell all that matters."""
        if isinstance(values, Labels):
            return values.tally(weights)
        known = values[~np.isnan(values) & (True if weights is None else weights > 0)]
        distinct = np.unique(known)
        fractions = distinct[distinct != np.floor(distinct)]
        if len(distinct) > MAX_CLASSES or (len(fractions) and self.loss != "softmax"):
            distinct = np.r_[
                distinct[: 1 + (FEW if len(fractions) else MAX_CLASSES)],
                fractions[:1],
                distinct[-1],
            ]
        return Counter(distinct.tolist())

    def freeze(self, scan: Counter[Any]) -> "Target":
        values = sorted(scan) if self.numeric else self._label_values(scan)
        if len(values) < (1 if self.loss == "squared" else 2):
            found = f"only one value, {quote(spell(values[0]))}" if values else "no values"
            raise InputError(f"the target {self.name!r} has {found}, so there is nothing to learn")
        if self.numeric and self._is_amount(values):
            hint = " (--loss softmax reads them as classes)" * (self.loss is None)
            return replace(
                self, loss="squared", reading=f"numbers, fitted by linear regression{hint}"
            )
        if (
            self.numeric
            and self.loss == "logistic"
            and values[0] >= 0
            and values[-1] <= 1
            and values != [0, 1]
        ):
            reading = f"probabilities, fitted by logistic regression ({_AS_AMOUNTS})"
            return replace(self, dtype="int64", values=[0, 1], reading=reading)
        return self._with_classes(values)

    def _label_values(self, scan: Counter[Any]) -> list[Any]:
        groups = group_levels(scan)
        values = sorted(group[0] for level, group in groups.items() if level)
        if self.loss is None and len(values) > max(5 * FEW, 0.8 * scan.total()):
            raise InputError(
                f"the target {self.name!r} has {len(values):,} different labels, nearly one for "
                f"each row, such as {quote(spell(values[0]))}; "
                "give --loss softmax if they are classes"
            )
        return values

    def _is_amount(self, values: list[float]) -> bool:
        if self.loss is not None or len(values) == 2:
            return self.loss == "squared"
        if not all(value.is_integer() for value in values):
            return True
        if (
            FEW < len(values) <= MAX_CLASSES
            and values[0] in (0, 1)
            and values[-1] - values[0] < len(values)
        ):
            raise InputError(
                f"the target {self.name!r} has every whole number from {values[0]:.0f} to "
                f"{values[-1]:.0f}, which can be amounts or codes of classes; give --loss squared "
                'or --loss softmax (loss="squared" or loss="softmax")'
            )
        return len(values) > FEW

    def _with_classes(self, values: list[Any]) -> "Target":
        if len(values) > (most := 2 if self.loss == "logistic" else MAX_CLASSES):
            raise InputError(
                f"the target {self.name!r} has too many different values: the limit is {most:,} "
                + ("classes, or probabilities, for loss logistic" if most == 2 else "classes")
            )
        labels, dtype = [spell(value) for value in values], self.dtype
        if self.numeric and dtype in ("file", "O"):
            dtype = "int64" if all(value.is_integer() for value in values) else "float64"
        elif dtype == "file":
            dtype, values = "O", list(labels)
            if [label.lower() for label in labels] == ["false", "true"]:
                dtype, values = "bool", [False, True]
        plain = np.array(values, dtype).tolist()
        plain = [v if isinstance(v, str | int | float) else str(v) for v in plain]
        if len(values) == 2:
            reading = f"2 classes, {quote(labels[1])} against {quote(labels[0])}, "
            reading += "fitted by logistic regression"
        else:
            shown = ", ".join(map(quote, labels[:8])) + ", ..." * (len(labels) > 8)
            reading = f"{len(labels):,} classes ({shown}), fitted by softmax regression"
        flag = _AS_AMOUNTS if self.numeric else "--loss chooses the loss"
        loss = "logistic" if len(values) == 2 else "softmax"
        return replace(
            self, loss=loss, dtype=dtype, labels=labels, values=plain, reading=f"{reading} ({flag})"
        )

    def encode(self, values: np.ndarray | Labels) -> np.ndarray:
        """Amounts, probabilities or class codes, with NaN where there is no value."""
        if not self.labels:
            return np.asarray(values)
        if not isinstance(values, Labels):
            known = np.array(self.labels, float)
            codes = np.searchsorted(known[:-1], values)
            return np.where(
                known[codes] == values, codes, np.where(np.isnan(values), np.nan, UNKNOWN)
            )
        found = [self.lookup.code(value) for value in values.values]
        gaps = [
            code < 0 and fold(spell(v)) in MISSING
            for code, v in zip(found, values.values, strict=True)
        ]
        return np.where(gaps, np.nan, found)[values.places]


def _numpy_type(kind: pa.DataType, from_file: bool) -> str:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return np.dtype({"float": "float32"}.get(str(kind), str(kind))).name
    return "file" if from_file else "O"


def _holds_numbers(table: Table, name: str, loss: str | None) -> bool:
    cells = table[name]
    if not (arrow.is_text(cells) or pa.types.is_integer(cells.type)):
        return arrow.is_number(cells)
    # A float would lose leading zeros, and digits past the 15th.
    coded = arrow.matches(sample(cells).cast(pa.large_string()), r"^(0\d+|-?\d{16,})$").any()
    if not arrow.is_text(cells):
        return not coded
    if is_bare(cells) and table.from_file:
        return not coded
    counts = cell_counts(cells)
    readings = [read_number(cell) for cell in counts]
    if loss == "softmax" and not all(readings):
        return False
    if len(counts) > FEW and loss != "softmax" and sum(map(bool, readings)) > len(counts) / 2:
        return not coded
    # Labels such as 007, "5 stars" and a frame's "1" must come back as they were written.
    written = any(r and r.unit for r in readings) or coded
    whole = all(not r or r.value().is_integer() for r in readings)
    if written or (whole and not table.from_file):
        return False
    return isinstance(kind_of(table, name), Number)
