"""Numbers: standardised, with gaps filled by the mean and marked by an indicator."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ogive.encode.column import MISSING_TERM, Block, Column, Ignored, Terms
from ogive.errors import InputError
from ogive.read.numbers import LARGEST, parse_numbers
from ogive.read.table import Table


@dataclass(frozen=True)
class Moments:
    """Weighted sums that merge without cancellation."""

    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0  # about the mean
    gaps: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None) -> "Moments":
        gaps = 0.0
        if (missing := np.isnan(values)).any():
            gaps = float(missing.sum() if weights is None else weights[missing].sum())
            values, weights = values[~missing], None if weights is None else weights[~missing]
        if not len(values):
            return cls(gaps=gaps)
        shifted = values - values[0]  # so that a constant has exactly no spread
        mean, weight = np.average(shifted, weights=weights, returned=True)
        shifted -= mean
        squares = weight * np.average(np.square(shifted, out=shifted), weights=weights)
        return cls(float(weight), float(values[0] + mean), float(squares), gaps)

    def __add__(self, other: "Moments") -> "Moments":
        weight, step = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight if weight else 0.0
        squares = self.squares + other.squares + step**2 * self.weight * share
        return Moments(weight, self.mean + step * share, squares, self.gaps + other.gaps)


@dataclass
class Number(Column):
    role = "number"
    unit: str = ""
    decimal: str | None = None
    mean: float = 0.0
    scale: float = 1.0
    has_gaps: bool = False

    @property
    def _kind(self) -> str:
        return "percentages written like 45%" if self.unit == "%" else "numbers"

    def parse(self, table: Table) -> np.ndarray:
        values, bad = parse_numbers(table, self.name, self.unit, self.decimal)
        report_bad(table, self.name, bad, self._kind)
        return values

    def read(self, table: Table) -> Block:
        values, bad = parse_numbers(table, self.name, self.unit, self.decimal)
        report_bad(table, self.name, bad, self._kind, values)
        if not self.has_gaps and (gaps := np.isnan(values)).any():
            gaps[bad] = False
            what = f"gaps in {self.name!r}, which had none in training, filled with its mean"
            table.fault(what, self.name, np.flatnonzero(gaps))
        return self.encode(values)

    def scan(self, values: np.ndarray, weights: np.ndarray | None) -> Moments:
        return Moments.of(values, weights)

    def freeze(self, scan: Moments) -> Column:
        if not scan.weight or not (scan.squares or scan.gaps):
            return Ignored(self.name, "constant" if scan.weight else "empty")
        scale = (scan.squares / (scan.weight + scan.gaps)) ** 0.5
        return replace(self, mean=scan.mean, scale=scale or 1.0, has_gaps=scan.gaps > 0)

    def encode(self, values: np.ndarray) -> Block:
        scaled, missing = (values - self.mean) / self.scale, np.isnan(values)
        scaled[missing] = 0
        return Block([scaled, missing] if self.has_gaps else [scaled])

    def encode_cell(self, cell: Any) -> Terms | None:
        if self.unit == "%":
            return None
        if isinstance(cell, float | int | np.integer | np.floating) and abs(float(cell)) <= LARGEST:
            return [(0, (float(cell) - self.mean) / self.scale)]
        return [(1, 1.0)] if self.has_gaps and cell is None else None

    @property
    def shape(self) -> tuple[int, int, list[int]]:
        return 1 + self.has_gaps, 0, []

    def terms(self, features: np.ndarray) -> list[str]:
        return [MISSING_TERM if feature else "" for feature in features]

    def scales(self) -> np.ndarray:
        return np.array([self.scale, 1.0][: 1 + self.has_gaps])

    def centres(self) -> list[float]:
        return [self.mean, 0.0][: 1 + self.has_gaps]

    def detail(self) -> str:
        unit = f" {self.unit}" if self.unit else ""
        return f"mean {self.mean:.4g}{unit}" + "; gaps filled and marked" * self.has_gaps


def report_bad(
    table: Table, name: str, bad: np.ndarray, kind: str, new: np.ndarray | None = None
) -> None:
    """Count cells that could not be read. If most of `new` rows are such, the column is wrong."""
    # A few in a later part of a stream say nothing of the whole column.
    is_telling = len(bad) >= 100 or (len(bad) and table.row_numbers()[0] < 100)
    if is_telling and new is not None and len(bad) > np.count_nonzero(~np.isnan(new)):
        first = table.cell(name, bad[0])
        raise InputError(f"the model reads {name!r} as {kind}, but it has {first}")
    table.fault(f"cells of {name!r} that are not {kind}, read as missing", name, bad)
