"""Dates and times, as whole seconds since 1970 on the clock that they were written by."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import NO_NUMBER, fold, spell
from ogive.read.table import Table

MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:size]: n for n, name in enumerate(MONTHS.split(), 1) for size in (3, 4, 9)}
_YEAR = r"(?P<y>\d{4}|\d\d)"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_TIME = (  # for Python and for Arrow
    r"(?:(?:t|,? +)(?P<H>[01]?\d|2[0-3]):(?P<M>[0-5]\d)(?::(?P<S>\d\d)(?:\.\d+)?)?"
    r"(?:\W?(?P<half>[ap])m)? ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?"
)
_FORMS = [
    re.compile(r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?" + form + _TIME)
    for form in (
        r"(?P<y>\d{4})(?P<by>[-/.])(?P<m>\d\d?)(?P=by)(?P<d>\d\d?)",
        r"(?P<y>(?:19|20)\d\d)-(?P<m>\d\d)",
        r"(?P<y>\d{4})[- ]?q(?P<quarter>[1-4])",
        r"(?P<y>\d{4})[- ](?P<m>[a-z]{3,9})",
        r"(?P<m>[a-z]{3,9})[- ](?P<y>\d{4})",
        r"(?P<a>\d\d?)(?P<by>[-/])(?P<b>\d\d?)(?P=by)" + _YEAR,
        r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})",
        r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)",
        _DAY + r"[- ]?(?P<m>[a-z]{3,9})\.?,?[- ]?" + _YEAR,
        r"(?P<m>[a-z]{3,9})\.? " + _DAY + ",? " + _YEAR,
    )
]
EPOCH = datetime(1970, 1, 1)
_SPREADSHEET_1970 = 25569
REAL_SECONDS = (-6.2e10, 2e11)  # databases write the years 1 and 9999 for no date


def read_date(text: str) -> dict[bool, float]:
    """The cell's time with the day first (True) and with the month first, where each is valid."""
    text = fold(text[:80])
    found = next((match for form in _FORMS if (match := form.fullmatch(text))), None)
    if not found:
        return {}
    part = found.groupdict()
    year = int(part["y"]) + (0 if len(part["y"]) == 4 else 2000 if part["y"] < "50" else 1900)
    hour = int(part["H"] or 0)
    if part["half"]:
        hour = hour % 12 + 12 * (part["half"] == "p")
    times = {}
    for day_first in (True, False):
        day, month = part.get("d", "1"), part.get("m", "")
        if "quarter" in part:
            month = str(3 * int(part["quarter"]) - 2)
        elif "a" in part:
            day, month = (part["a"], part["b"]) if day_first else (part["b"], part["a"])
        with suppress(ValueError):
            moment = datetime(
                year, int(_MONTH.get(month, month)), int(day), hour, int(part["M"] or 0)
            )
            times[day_first] = (moment - EPOCH).total_seconds() + float(part["S"] or 0)
    return times


def read_date_number(text: str) -> dict[bool, float]:
    """A date written as 20240131, or as a spreadsheet's count of days (from 1954 to 2064)."""
    if re.fullmatch(r"(19|20)\d{6}", text):
        return read_date(f"{text[:4]}-{text[4:6]}-{text[6:]}")
    if not re.fullmatch(r"[2-5]\d{4}([.,]\d+)?", text):
        return {}
    days = float(text.replace(",", ".")) - _SPREADSHEET_1970
    return dict.fromkeys((True, False), round(days * 86400))


class Dates(NamedTuple):
    seconds: np.ndarray  # NaN where a cell is missing or bad
    bad: np.ndarray
    day_first: bool | None  # the order that the cells were read in, if it mattered


def is_date(column: arrow.Array) -> bool:
    return pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)


def parse_dates(table: Table, name: str, day_first: bool | None = None) -> Dates:
    """Read a column as dates. An order of day and month, once known, is held to."""
    column = arrow.decoded(table[name])
    if arrow.is_text(column):
        with suppress(pa.ArrowInvalid):
            pc.ascii_rtrim(column[:64], "Z").cast(pa.timestamp("us"))
            column = pc.ascii_rtrim(column, "Z").cast(pa.timestamp("us"))
    if is_date(column):
        if getattr(column.type, "tz", None):
            column = pc.local_timestamp(column)
        ticks = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return _real(arrow.to_numpy(ticks) // 1e6, False, None)
    days, clocks = _split_clock(column)
    values, index = arrow.factorize(days)
    texts = [spell(value) for value in values]
    readings = [read_date(text) or read_date_number(text) for text in texts]
    if table.options.day_first is not None:
        day_first = table.options.day_first
    day_first = _order(table, name, readings, index, day_first)
    seconds = (
        np.take([reading.get(bool(day_first), np.nan) for reading in readings], index) + clocks
    )
    bad = np.isnan(seconds) & np.take([fold(text) not in NO_NUMBER for text in texts], index)
    return _real(seconds, bad, day_first)


def _real(seconds: np.ndarray, bad: Any, day_first: bool | None) -> Dates:
    unreal = (seconds <= REAL_SECONDS[0]) | (seconds >= REAL_SECONDS[1])
    return Dates(np.where(unreal, np.nan, seconds), np.flatnonzero(bad | unreal), day_first)


def _split_clock(column: arrow.Array) -> tuple[arrow.Array, np.ndarray | float]:
    """Days, of which there are few for Python to read, and seconds into them."""
    if not arrow.is_text(column) or not arrow.contains(column, ":"):
        return column, 0.0
    days, *parts = pc.extract_regex(column, rf"(?is)^(?P<day>.*?){_TIME}\s*$").flatten()
    hour, minute, second = (arrow.to_numpy(pc.ascii_lpad(p, 1, "0"), fill=0) for p in parts[:3])
    half = arrow.to_numpy(pc.binary_length(parts[3]), fill=0)
    hour = np.where(half, hour % 12 + 12 * arrow.matches(parts[3], "p"), hour)
    return days, 3600 * hour + 60 * minute + second


def _order(
    table: Table,
    name: str,
    readings: list[dict[bool, float]],
    index: np.ndarray,
    known: bool | None,
) -> bool | None:
    def first(chosen: list[Any]) -> str | None:
        rows = np.flatnonzero(np.take(chosen, index))
        return table.cell(name, rows[0]) if len(rows) else None

    words = {True: "day first", False: "month first"}
    proof = {order: first([list(r) == [order] for r in readings]) for order in words}
    if proof[True] and proof[False]:
        raise InputError(
            f"column {name!r} mixes orders: {proof[True]} has the day first, "
            f"and {proof[False]} the month"
        )
    if known is not None and proof[not known]:
        raise InputError(
            f"column {name!r} is read {words[known]}, which {proof[not known]} is not; "
            f"give --{words[not known].replace(' ', '-')} (day_first={not known}) for this file"
        )
    if known is not None or proof[True] or proof[False]:
        return bool(proof[True]) if known is None else known
    if unclear := first([len(set(r.values())) > 1 for r in readings]):
        raise InputError(
            f"column {name!r}: {unclear} can be read day first or month first, and no date in "
            "the column says which; give --day-first or --month-first (day_first=True or False)"
        )
    return None
