"""Numbers as people write them: decimal commas, grouped thousands, units, marks for gaps."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import NO_NUMBER, fold
from ogive.read.table import Table

_CURRENCY = "[$¢-¥\u20a0-\u20bf]|r\\$|us\\$|usd|eur|gbp|chf"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<before>{_CURRENCY}) ?(?P<late>-?))?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>e[-+]?\d+)?"
    rf" ?(?P<after>%|{_CURRENCY}|°?[^\W\d_]{{1,8}}[23]?(?:/[^\W\d_]{{1,3}})?|°)?"
)
_GROUPED = r"[1-9]\d{{0,2}}(?:{0}\d{{2,3}})*{0}\d{{3}}"  # pairs of digits too, as in India
_DIGITS = {
    ".": re.compile("(?:\\d*|" + _GROUPED.format("[,' ]") + r")(?:\.\d*)?"),
    ",": re.compile("(?:\\d*|" + _GROUPED.format("[.' ]") + r")(?:,\d+)?"),
}
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
_TYPOGRAPHY = str.maketrans("\u2212\u2019", "-'", "\0")
_LONGEST = 400
LARGEST = 1e150  # squares must be finite; beyond lie only stand-ins for infinity


class Reading(NamedTuple):
    """A cell's value under each decimal mark that fits it, and the unit beside it."""

    values: dict[str, float]
    unit: str


def read_number(text: str) -> Reading | None:
    if len(text) > _LONGEST:
        return None
    text = fold(text).translate(_TYPOGRAPHY)
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    if not (found := _NUMBER.fullmatch(text)):
        return None
    sign = "-" if "-" in (found["sign"], found["late"]) else ""
    values = {
        mark: float(
            sign
            + re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(",", ".")
            + (found["exponent"] or "")
        )
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(found["digits"])
    }
    return Reading(values, (found["before"] or "") + (found["after"] or "")) if values else None


def decimal_mark(readings: Iterable[Reading | None]) -> str | None:
    """The mark that most cells prove, as 12,5 does and 1,250 does not."""
    proofs = [next(iter(r.values)) for r in readings if r and len(r.values) == 1]
    return max(".,", key=proofs.count) if proofs else None


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where a cell is missing or bad
    bad: np.ndarray  # the rows whose cell is neither a finite number nor a mark for a gap
    decimal: str | None  # the mark that the cells were read with, if it mattered


def parse_numbers(table: Table, name: str, unit: str = "", decimal: str | None = None) -> Numbers:
    """Read a column as numbers. `decimal` serves only where the input itself leaves it open."""
    column = table[name]
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if arrow.is_text(column):
        values, bad, decimal = _parse_text(table, name, column, unit, decimal)
    elif arrow.is_number(column) or column.type in (pa.bool_(), pa.null()):
        values, bad, decimal = arrow.to_numpy(column), np.empty(0, int), None
    else:
        raise InputError(f"column {name!r} holds values of type {column.type}, not numbers")
    if (infinite := np.abs(values) > LARGEST).any():
        values, bad = np.where(infinite, np.nan, values), np.union1d(bad, np.flatnonzero(infinite))
    return Numbers(values, bad, decimal)


def _parse_text(
    table: Table, name: str, column: arrow.Array, unit: str, fallback: str | None
) -> Numbers:
    points = (table.options.decimal or table.decimal or fallback) != ","
    if points:
        with suppress(pa.ArrowInvalid):
            column[:64].cast(pa.float64())  # a failed cast is slow: it goes on after the failure
            return Numbers(arrow.to_numpy(column), np.empty(0, int), None)
    column = pc.utf8_trim_whitespace(column)
    # Arrow converts the cells that can mean only one thing; Python reads each distinct other one.
    is_plain = arrow.matches(column, _PLAIN if points else r"^[-+]?\d+(,(\d\d?|\d{4,}))?$")
    plain, others = np.flatnonzero(is_plain), np.flatnonzero(~is_plain)
    texts, index = arrow.factorize(arrow.take(column, others))
    readings = [read_number(text) if text else None for text in texts]
    readings = [r if r and r.unit in ("", unit) else None for r in readings]
    simple = arrow.take(column, plain)
    shown = decimal_mark([*readings, *map(read_number, simple[:1000].to_pylist())])
    mark = table.options.decimal or shown or table.decimal or fallback
    if points and mark == ",":  # the plain cells may hold thousands points
        return _parse_text(_with_comma(table), name, column, unit, mark)
    unclear = [bool(r and len(set(r.values.values())) > 1) for r in readings]
    if mark is None and any(unclear):
        raise InputError(
            f"column {name!r}: {table.cell(name, others[np.take(unclear, index)][0])} can be read "
            "with a decimal comma or a thousands comma; say which with --decimal , or --decimal ."
        )
    read = [
        r.values.get(mark or ".", next(iter(r.values.values()))) if r else np.nan for r in readings
    ]
    bad = [not r and fold(t or "") not in NO_NUMBER for r, t in zip(readings, texts, strict=True)]
    values = np.empty(len(column))
    values[plain] = arrow.to_numpy(simple if points else pc.replace_substring(simple, ",", "."))
    values[others] = np.take(read, index)
    return Numbers(values, others[np.take(bad, index)], mark)


def _with_comma(table: Table) -> Table:
    return replace(table, options=replace(table.options, decimal=","))


def exact_numbers(table: Table, name: str, what: str) -> np.ndarray:
    """A column in which every row needs a number, such as weights."""
    values = parse_numbers(table, name).values
    if len(gaps := np.flatnonzero(np.isnan(values))):
        raise InputError(
            f"{what} {name!r} needs a number in every row, but has {table.cell(name, gaps[0])}"
        )
    return values


def row_weights(table: Table, name: str) -> np.ndarray:
    weights = exact_numbers(table, name, "the weight")
    if len(negative := np.flatnonzero(weights < 0)):
        raise InputError(f"the weight {name!r} is negative: {table.cell(name, negative[0])}")
    return weights
