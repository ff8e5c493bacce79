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
class Measure(Column):
    """What numbers and dates share: a standardised value, and an indicator if it had gaps."""

    mean: float = 0.0
    scale: float = 1.0
    has_gaps: bool = False

    def _parsed(self, table: Table) -> tuple[np.ndarray, np.ndarray, str]:
        """The values, the rows whose cells could not be read, and what those should have been."""
        raise NotImplementedError

    def parse(self, table: Table) -> np.ndarray:
        values, bad, kind = self._parsed(table)
        table.fault(f"cells of {self.name!r} that are not {kind}, read as missing", self.name, bad)
        return values

    def read(self, table: Table) -> Block:
        values, bad, kind = self._parsed(table)
        if (gaps := np.isnan(values)).any():
            name = self.name
            # Mostly bad cells mean another column, unless they are a few late in a stream.
            is_telling = len(bad) >= 100 or table.row_numbers()[0] < 100
            if is_telling and len(bad) > np.count_nonzero(~gaps):
                first = table.cell(name, bad[0])
                raise InputError(f"the model reads {name!r} as {kind}, but it has {first}")
            table.fault(f"cells of {name!r} that are not {kind}, read as missing", name, bad)
            gaps[bad] = False
            what = f"gaps in {name!r}, which had none in training, filled with its mean"
            table.fault(what, name, np.flatnonzero(gaps & (not self.has_gaps)))
        return self.encode(values)

    def _standardised(self, moments: Moments, **learned: Any) -> Column:
        if not moments.weight or not (moments.squares or moments.gaps):
            return Ignored(self.name, "constant" if moments.weight else "empty")
        scale = (moments.squares / (moments.weight + moments.gaps)) ** 0.5 or 1.0
        return replace(self, mean=moments.mean, scale=scale, has_gaps=moments.gaps > 0, **learned)

    def encode(self, values: np.ndarray) -> Block:
        scaled, missing = (values - self.mean) / self.scale, np.isnan(values)
        scaled[missing] = 0
        return Block([scaled, missing] if self.has_gaps else [scaled])

    def scales(self) -> np.ndarray:
        scales = super().scales()
        scales[0] = self.scale
        return scales

    def centres(self) -> list[float]:
        return [self.mean, 0.0][: 1 + self.has_gaps]


@dataclass
class Number(Measure):
    role = "number"
    unit: str = ""
    decimal: str | None = None

    def _parsed(self, table: Table) -> tuple[np.ndarray, np.ndarray, str]:
        kind = "percentages written like 45%" if self.unit == "%" else "numbers"
        return *parse_numbers(table, self.name, self.unit, self.decimal), kind

    def scan(self, values: np.ndarray, weights: np.ndarray | None) -> Moments:
        return Moments.of(values, weights)

    def freeze(self, scan: Moments) -> Column:
        return self._standardised(scan)

    def encode_cell(self, cell: Any) -> Terms | None:
        is_number = isinstance(cell, float | int | np.integer | np.floating)
        if is_number and self.unit != "%" and abs(float(cell)) <= LARGEST:
            return [(0, (float(cell) - self.mean) / self.scale)]
        return [(1, 1.0)] if self.has_gaps and cell is None else None

    @property
    def shape(self) -> tuple[int, int, list[int]]:
        return 1 + self.has_gaps, 0, []

    def terms(self, features: np.ndarray) -> list[str]:
        return [MISSING_TERM if feature else "" for feature in features]

    def detail(self) -> str:
        unit = f" {self.unit}" if self.unit else ""
        return f"mean {self.mean:.4g}{unit}" + "; gaps filled and marked" * self.has_gaps
