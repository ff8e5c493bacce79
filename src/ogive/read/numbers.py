"""Numbers as people write them: decimal commas, grouped thousands, units, marks for gaps."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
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
_PLAIN = r"[-+]?(\d+[{0}]?\d*|[{0}]\d+)(e[-+]?\d+)?"  # with the decimal marks to allow
_BARE = re.compile(_PLAIN.format(".,"))
_MARKED = r"\d[.,]\d"
_UNCLEAR = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"
_TYPOGRAPHY = str.maketrans("\u2212\u2019", "-'", "\0\x1a")
_USUAL_GAPS = arrow.from_strings(["", "NA", "N/A", "n/a", "?", "null", "NULL"])
_LONGEST = 400
LARGEST = 1e150  # squares must be finite; beyond lie only stand-ins for infinity


class Reading(NamedTuple):
    """A cell's value under each decimal mark that fits it, and the unit beside it."""

    values: dict[str, float]
    unit: str

    def value(self, mark: str = ".") -> float:
        """Under `mark` if that fits, or else under the one that does."""
        return self.values.get(mark, next(iter(self.values.values())))


def read_number(text: str) -> Reading | None:
    if len(text) > _LONGEST:
        return None
    text = fold(text).translate(_TYPOGRAPHY)
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    elif text.endswith("-"):  # a ledger's minus, except in the price 12,-
        text = "-" * (text[-2:-1] not in ".,") + text[:-1].rstrip(" .,")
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


def is_number(text: str) -> bool:
    return len(text) <= _LONGEST and bool(_BARE.fullmatch(text) or read_number(text))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of the first cells to show one prove, as 12,5 does and 1,250 does not."""
    marked = (cell for cell in cells if re.search(_MARKED, cell) and not re.match(_UNCLEAR, cell))
    readings = map(read_number, islice(marked, 100))
    proofs = [next(iter(r.values)) for r in readings if r and len(r.values) == 1]
    return max(".,", key=proofs.count) if proofs else None


def _presumed_decimal(table: Table, usual: str | None) -> str | None:
    """A frame's strings show no habit of their own, so the model's comes first."""
    marks = (table.decimal, usual) if table.from_file else (usual, table.decimal)
    return table.options.decimal or marks[0] or marks[1]


def column_decimal(table: Table, name: str, usual: str | None = None) -> str | None:
    """The decimal mark of a column of text: as given, as its cells or else the file's prove, or
    as is `usual` for it. None if nothing says and nothing depends on it."""
    cells, mark = table[name], _presumed_decimal(table, usual)
    if table.options.decimal or not arrow.contains(cells, ".,"):
        return mark
    unclear = arrow.matches(cells, _UNCLEAR)
    proofs = np.flatnonzero(arrow.matches(cells, _MARKED) & ~unclear)
    if not mark or 20 * len(proofs) > unclear.sum():  # fewer would be slips
        some = arrow.take(cells, proofs[:: len(proofs) // 50 + 1]).to_pylist()
        mark = decimal_mark(some) or mark
    if mark is None and len(rows := np.flatnonzero(unclear & arrow.matches(cells, ","))):
        raise InputError(
            f"column {name!r}: {table.cell(name, rows[0])} can be read with a decimal comma or a "
            "thousands comma; say which with --decimal , or --decimal . (decimal= in Python)"
        )
    return mark


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where a cell is missing or bad
    bad: np.ndarray  # the rows whose cell is neither a finite number nor a mark for a gap


def parse_numbers(table: Table, name: str, unit: str = "", decimal: str | None = None) -> Numbers:
    """Read a column as numbers. `decimal` serves only where the input itself leaves it open."""
    column = arrow.decoded(table[name])
    if arrow.is_text(column):
        values, bad = _parse_text(replace(table, columns={name: column}), name, unit, decimal)
    elif arrow.is_number(column) or column.type in (pa.bool_(), pa.null()):
        values, bad = arrow.to_numpy(column), np.empty(0, int)
    else:
        raise InputError(f"column {name!r} holds values of type {column.type}, not numbers")
    unread = np.abs(values) > LARGEST
    if unit == "%":
        unread |= _may_be_shares(column, values)
    if unread.any():
        values, bad = np.where(unread, np.nan, values), np.union1d(bad, np.flatnonzero(unread))
    return Numbers(values, bad)


def _may_be_shares(cells: arrow.Array, values: np.ndarray) -> np.ndarray:
    """A spreadsheet shows 0.45 as 45%, and saves it either way."""
    bare = (np.abs(values) > 0) & (~arrow.matches(cells, "%") if arrow.is_text(cells) else True)
    return bare & (np.abs(values[bare]) <= 1).all()


def are_bare(cells: arrow.Array) -> bool:
    """Whether there are only numbers with no unit, and the usual marks for gaps."""
    cells = pc.ascii_trim_whitespace(cells)
    for mark in ".,":
        if (values := _cast(cells, mark)) is not None:
            return bool(np.isfinite(values).any())
    return False


def _cast(column: arrow.Array, mark: str | None) -> np.ndarray | None:
    """The values of a column as a program writes it, or None if it has other cells."""
    if mark == ",":
        if arrow.contains(column, "."):
            return None
        column = pc.replace_substring(column, ",", ".")
    for with_gaps in (False, True):
        if with_gaps:
            column = pc.if_else(pc.is_in(column, _USUAL_GAPS), pa.nulls(1, column.type)[0], column)
        with suppress(pa.ArrowInvalid):
            column[:200].cast(pa.float64())  # a cast goes on after a failure, and slowly
            return arrow.to_numpy(column)
    return None


def _parse_text(table: Table, name: str, unit: str, usual: str | None) -> Numbers:
    """Arrow converts the cells that are written plainly; Python reads each distinct other one."""
    column = table[name]
    if (values := _cast(column, _presumed_decimal(table, usual))) is not None:
        return Numbers(values, np.empty(0, int))
    mark, column = column_decimal(table, name, usual) or ".", pc.utf8_trim_whitespace(column)
    is_plain = arrow.matches(column, f"^{_PLAIN.format(mark)}$")
    plain, others = np.flatnonzero(is_plain), np.flatnonzero(~is_plain)
    values = np.empty(len(column))
    values[plain] = _cast(arrow.take(column, plain), mark)
    texts, places = arrow.factorize(arrow.take(column, others))
    readings = [read_number(text or "") for text in texts]
    signs = {r.unit for r in readings if r and re.fullmatch(_CURRENCY, r.unit)}
    units = {"", unit or (signs.pop() if len(signs) == 1 else "")}  # one currency changes nothing
    found = [r.value(mark) if r and r.unit in units else np.nan for r in readings]
    bad = np.isnan(found) & [fold(text or "") not in NO_NUMBER for text in texts]
    values[others] = np.take(found, places)
    return Numbers(values, others[bad[places]])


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
