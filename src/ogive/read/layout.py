"""Finds the table in a sheet that people have dressed with titles, units and totals."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import NO_NUMBER, fold, quote, spell
from ogive.read.numbers import decimal_mark, parse_numbers, read_number
from ogive.read.table import Notes, Table, unique_names

Row = list[str]

NOT_DATA = "rows of totals or notes, left out"
HEAD_ROWS = 120  # that the layout is judged by
TOTAL = re.compile(
    r"(grand |sub-? ?)?(totals?|sum|summe|gesamt|gesamtsumme|totale|totaal|suma"
    r"|итого|合计|总计|合計)( general| général)? ?:?"
)
_SUMMARY = re.compile(TOTAL.pattern + "|average|mean")


class Layout(NamedTuple):
    names: list[str]
    start: int  # the index of the first row of data
    decimal: str | None


def usual_width(rows: list[Row]) -> tuple[int, float]:
    """The number of cells that most rows have, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if any(map(str.strip, row)))
    # Titles and notes have one cell and can outnumber the rows of a short table.
    width = max(widths, key=lambda w: (widths[w] * (1 if w > 1 else 0.3), w), default=1)
    return width, widths[width] / max(widths.total(), 1)


def find_layout(rows: list[Row], wanted: Collection[str], notes: Notes) -> Layout:
    """Where the header and the data are among the first rows. `wanted` names break ties."""
    width, _ = usual_width(rows)
    filled = {
        i: [cell.strip() for cell in row]
        for i, row in enumerate(rows)
        if any(map(str.strip, row))
        and (len(row) == width or max(width - 1, 2) <= len(row) <= width + 1)
    }
    if not filled:
        raise InputError("it is empty")
    body = [row for row in filled.values() if len(row) == width]
    body = body[len(body) // 3 :][: max(3, 2000 // width)]
    readings = [[read_number(cell) for cell in cells] for cells in zip(*body, strict=True)]
    numeric = [j for j, cells in enumerate(readings) if sum(map(bool, cells)) > len(cells) / 2]
    decimal = decimal_mark(reading for j in numeric for reading in readings[j])
    top = dict(list(filled.items())[: max(5, min(40, 4000 // width))])
    header = _header_row(top, numeric, {fold(name) for name in wanted})
    if header is None:
        notes.remark("no row looks like a header: the columns are named column1, column2, ...")
        return Layout(unique_names([""] * width), next(iter(filled)), decimal)
    if above := sum(any(map(str.strip, row)) for row in rows[:header]):
        notes.remark(f"the header is row {header + 1}; rows above it left out: {above}")
    names, start = filled[header], header + 1
    if len(names) < width:  # R names no column of row names; others end rows with a separator
        names = [*names, ""] if not any(row[-1] for row in body) else ["", *names]
    elif len(names) > width and names.pop():
        raise InputError(f"its header has {width + 1} cells, but most rows have {width}")
    if start in filled and _is_units(filled[start], numeric):
        notes.remark(f"row {start + 1} holds units and is left out: {_shown(filled[start])}")
        start += 1
    return Layout(unique_names(names), start, decimal)


def _words(row: Row, numeric: list[int]) -> int:
    """How many columns of numbers have something else in this row."""
    cells = (row[j] for j in numeric if j < len(row))
    return sum(not read_number(cell) and fold(cell) not in NO_NUMBER for cell in cells)


def _header_row(rows: dict[int, Row], numeric: list[int], wanted: set[str]) -> int | None:
    named = {i: len({*row} - {""}) + (not row[0]) for i, row in rows.items()}
    hits = {i: len(wanted.intersection(map(fold, row))) for i, row in rows.items()}
    full = [i for i in rows if named[i] > max(named.values()) / 2 and rows[i][0][:2] != "# "]
    first = (full or list(rows))[0]
    words = {i: _words(row, numeric) for i, row in rows.items()}
    # A wanted name further down may be a cell of data, unless its row has words over numbers.
    worded = [i for i in rows if words[i] > len(numeric) / 2 or i == first]
    best = max(worded, key=lambda i: (hits[i], words[i], named[i]))
    if hits[best] or words[best] or not numeric:
        return best
    numbers = [int(cell) for cell in rows[first] if cell.isdecimal()]  # 0, 1, 2 or years
    return first if len(numbers) > 2 and all(b == a + 1 for a, b in pairwise(numbers)) else None


def _is_units(row: Row, numeric: list[int]) -> bool:
    if any(read_number(cell) for cell in row) or not (words := _words(row, numeric)):
        return False
    others = (cell for j, cell in enumerate(row) if j not in numeric)
    return words > 1 or all(cell in ("", "-") or cell[0] in "([" for cell in others)


def _shown(row: Row) -> str:
    return quote(", ".join(filter(None, row)))


def is_footnote(row: Row, width: int) -> bool:
    """Whether a row of the wrong width is plainly not data."""
    lone = len(row) == 1 and (width > 2 or row[0].startswith(("#", "```")))
    return lone or bool(TOTAL.fullmatch(fold(row[0])))


def tidy(batches: Iterable[Table]) -> Iterator[Table]:
    """The batches without repeated headers, and the last without its totals and empty rows."""
    held = None
    for batch in batches:
        if held is not None and len(batch):
            yield held
        if held is None or len(batch):
            held = _without_headers(batch)
    if held is not None:
        yield _without_foot(held)


def _without_headers(table: Table) -> Table:
    """Files joined end to end repeat their header."""
    rows = np.arange(len(table))
    for name, column in table.columns.items():
        if len(rows) and not re.fullmatch(r"column\d+", name):
            cells = column if len(rows) == len(table) else arrow.take(column, rows)
            rows = rows[arrow.to_mask(pc.equal(cells, arrow.from_strings([name])[0]))]
    if len(rows) in (0, len(table)) or len(table.columns) == 1:
        return table
    table.notes.remark("rows that repeat the header are left out")
    return table.take(np.setdiff1d(np.arange(len(table)), rows))


def _without_foot(table: Table) -> Table:
    end = len(table)
    while end and len(table.columns) > 1:
        row = _row(table, end - 1)
        if any(row):
            if not _is_summary(table, row, end - 1):
                break
            table.notes.fault(NOT_DATA, 1, _shown(row))
        else:
            table.notes.remark("empty rows at the end are left out")
        end -= 1
    return table.head(end)


def _is_summary(table: Table, row: Row, end: int) -> bool:
    """A label such as "Total" that no row of data has, or a note under a column of numbers."""
    words = [(j, cell) for j, cell in enumerate(row) if cell and not read_number(cell)]
    if not words:
        return False
    j, label = words[0]
    above = list(table.columns.values())[j][: max(end - 3, 0)]
    if j == 0 and len(row) > 2 and not any(row[1:]) and " " in label:
        cells = above[-20:].to_pylist() if len(above) else []
        return bool(cells) and not any(" " in cell.strip() for cell in cells)
    if not _SUMMARY.fullmatch(fold(label)) or any(row[:j]):
        return False
    return not arrow.to_mask(pc.match_substring(above, label, ignore_case=True)).any()


def _row(table: Table, index: int) -> Row:
    return [spell(column[index].as_py()) for column in table.columns.values()]


def without_sum_row(table: Table) -> Table:
    """All of a sheet's rows, less a last one that has no label but adds up the numbers above."""
    if (
        len(table) < 2
        or len(table.columns) < 2
        or not all(map(arrow.is_text, table.columns.values()))
    ):
        return table
    row, sums = _row(table, -1), 0
    readings = zip(table.columns, map(read_number, row), strict=True)
    for name, unit in [(name, reading.unit) for name, reading in readings if reading][-3:]:
        with suppress(InputError):
            values = parse_numbers(table, name, unit).values
            above = values[:-1][~np.isnan(values[:-1])]
            if np.count_nonzero(above) >= 5 and abs(values[-1]) > np.abs(above).max():
                sums += np.isclose(above.sum(), values[-1], rtol=1e-4)
    if sums <= all(row):  # in a full row, one match may be chance
        return table
    table.notes.fault(NOT_DATA, 1, _shown(row))
    return table.head(len(table) - 1)
