"""Dates: a trend in days, and a weight for each month, weekday and hour."""

import datetime
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive.encode.column import MISSING_TERM, Block, Column, Terms
from ogive.encode.number import Measure, Moments
from ogive.read.dates import EPOCH, MONTHS, REAL_SECONDS, parse_dates, read_date
from ogive.read.table import Table

_DAY = 86400
_CYCLES = {
    "month": MONTHS.title().split(),
    "weekday": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
    "hour": [f"{hour:02}:00" for hour in range(24)],
}


def _cycle_codes(seconds: np.ndarray, cycle: str) -> np.ndarray:
    missing = np.isnan(seconds)
    whole = np.floor(np.where(missing, 0, seconds)).astype(np.int64)
    if cycle == "month":
        codes = whole.astype("M8[s]").astype("M8[M]").astype(np.int64) % 12
    else:  # 1970 began on a Thursday
        codes = (whole // _DAY + 3) % 7 if cycle == "weekday" else whole // 3600 % 24
    return np.where(missing, -1, codes).astype(np.int32)


@dataclass
class Date(Measure):
    role = "date"
    day_first: bool | None = None
    cycles: list[str] = field(default_factory=list)  # those that varied in training

    def _parsed(self, table: Table) -> tuple[np.ndarray, np.ndarray, str]:
        return *parse_dates(table, self.name, self.day_first)[:2], "dates"

    def scan(self, values: np.ndarray, weights: np.ndarray | None) -> list[Any]:
        known = values[~np.isnan(values)]
        seen = [
            Counter(np.flatnonzero(np.bincount(_cycle_codes(known, c))).tolist()) for c in _CYCLES
        ]
        return [Moments.of(values / _DAY, weights), *seen]

    def freeze(self, scan: list[Any]) -> Column:
        cycles = [cycle for cycle, seen in zip(_CYCLES, scan[1:], strict=True) if len(seen) > 1]
        return self._standardised(scan[0], cycles=cycles)

    def encode(self, values: np.ndarray) -> Block:
        codes = [_cycle_codes(values, cycle) for cycle in self.cycles]
        return Block(super().encode(values / _DAY).dense, codes=codes)

    def encode_cell(self, cell: Any) -> Terms | None:
        if not isinstance(cell, str | datetime.date):
            return None
        times = read_date(str(cell))
        seconds = times.get(bool(self.day_first))
        if seconds is None or (self.day_first is None and times.get(True) != seconds):
            return None
        if not REAL_SECONDS[0] < seconds < REAL_SECONDS[1]:
            return None
        moment = EPOCH + datetime.timedelta(seconds=seconds)
        codes = {"month": moment.month - 1, "weekday": moment.weekday(), "hour": moment.hour}
        terms, start = [(0, (seconds / _DAY - self.mean) / self.scale)], 1 + self.has_gaps
        for cycle in self.cycles:
            terms.append((start + codes[cycle], 1.0))
            start += len(_CYCLES[cycle])
        return terms

    @property
    def shape(self) -> tuple[int, int, list[int]]:
        return 1 + self.has_gaps, 0, [len(_CYCLES[cycle]) for cycle in self.cycles]

    def terms(self, features: np.ndarray) -> list[str]:
        levels = [level for cycle in self.cycles for level in _CYCLES[cycle]]
        names = ["(days since 1970)", *[MISSING_TERM] * self.has_gaps, *levels]
        return [names[feature] for feature in features]

    def detail(self) -> str:
        order = {None: "", True: "day first; ", False: "month first; "}[self.day_first]
        return order + ", ".join(["trend", *self.cycles])
