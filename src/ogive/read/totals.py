"""Leaves out rows that are not data: totals, footnotes and repeated headers."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow.compute as pc

from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import fold, spell
from ogive.read.layout import Row, quote_row
from ogive.read.numbers import is_number, parse_numbers, read_number
from ogive.read.table import Notes, Table

NOT_DATA = "rows of totals or notes, left out"
_WORDS = "totals?|sum|summe|gesamt|gesamtsumme|totale|totaal|suma|итого|合计|总计|合計"
TOTAL = re.compile(f"(grand |sub-? ?)?({_WORDS})( general| général)? ?:?")
_SUMMARY = re.compile(
    TOTAL.pattern + r"|(average|avg|mean|median|mittelwert|moyenne|st(an)?d(ard)?\.? ?dev\w*)\.?:?"
)
_BESIDE_SUMMARY = re.compile(_SUMMARY.pattern + "|(min|max)(imum)?:?|count:?|std|sd")  # or names
_SUBTOTAL = rf"^\s*(.{{0,40}} )?{TOTAL.pattern}( .{{0,40}})?$"


def is_footnote(row: Row, width: int) -> bool:
    """Whether a row of the wrong width is plainly not data."""
    is_words = len(row) == 1 and not is_number(row[0])
    return (is_words and (width > 2 or row[0].startswith(("#", "```")))) or bool(
        TOTAL.fullmatch(fold(row[0]))
    )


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
    rows = np.arange(len(table) if all(map(arrow.is_text, table.columns.values())) else 0)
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
            table.notes.fault(NOT_DATA, 1, quote_row(row))
        else:
            table.notes.remark("empty rows at the end are left out")
        end -= 1
    return table.slice(0, end)


def _is_summary(table: Table, row: Row, end: int) -> bool:
    """A label such as "Total" that no row of data has, or a note under a column of numbers."""
    words = [(j, cell) for j, cell in enumerate(row) if cell and not is_number(cell)]
    if not words:
        return False
    j, label = words[0]
    above = list(table.columns.values())[j][: max(end - 3, 0)]
    if j == 0 and len(row) > 2 and not any(row[1:]) and " " in label:
        cells = above[-20:].to_pylist() if len(above) else []
        return bool(cells) and not any(" " in cell.strip() for cell in cells)
    beside = (_row(table, i)[j] for i in (end - 1, end + 1) if 0 <= i < len(table))
    known = _BESIDE_SUMMARY if any(map(_BESIDE_SUMMARY.fullmatch, map(fold, beside))) else _SUMMARY
    if not known.fullmatch(fold(label)) or any(row[:j]) or (words[1:] and all(row)):
        return False
    return not arrow.to_mask(pc.match_substring(above, label, ignore_case=True)).any()


def _row(table: Table, index: int) -> Row:
    return [spell(column[index].as_py()) for column in table.columns.values()]


def without_sums(table: Table) -> Table:
    """All of a sheet's rows, less those whose numbers are shown to add up other rows'."""
    columns = list(table.columns.values())
    if len(table) < 3 or len(columns) < 2 or not all(map(arrow.is_text, columns)):
        return table
    worded = (column for column in columns[:2] if arrow.contains(column, _WORDS + _WORDS.upper()))
    rows = np.flatnonzero(sum(arrow.matches(column, _SUBTOTAL) for column in worded))
    if not (0 < len(rows) <= len(table) / 3 and _sums_found(table, rows, least=2)):
        for row in rows[:1] if len(rows) <= 3 else ():
            cells = _row(table, row)
            if any(TOTAL.fullmatch(fold(cell)) for cell in cells[:2]):
                table.notes.remark(
                    f"data row {row + 1} is kept, as it is no sum of others: {quote_row(cells)}"
                )
        # A last or first row needs no label, but in a full row one match may be chance.
        for rows in np.array([[len(table) - 1], [0]]):
            if _sums_found(table, rows, least=5) > all(_row(table, rows[0])):
                break
        else:
            return table
    table.notes.fault(NOT_DATA, len(rows), quote_row(_row(table, rows[0])))
    return table.take(np.setdiff1d(np.arange(len(table)), rows))


def _sums_found(table: Table, rows: np.ndarray, least: int) -> int:
    """In how many columns, of the last few, each of `rows` is the sum of `least` or more others:
    those just above it, those just below it, or all."""
    cells = reversed(list(zip(table.columns, _row(table, rows[0]), strict=True)))
    readings = ((name, reading) for name, cell in cells if (reading := read_number(cell)))
    found, table = [], replace(table, notes=Notes())
    for name, reading in islice(readings, 3):
        with suppress(InputError):
            if len(rows) == 1 and len(table) > 1000:  # spare the parsing: a sum tops its parts
                some = parse_numbers(table.slice(0, 1000), name, reading.unit).values
                if (np.abs(some) > max(map(abs, reading.values.values()))).any():
                    continue
            values = np.nan_to_num(parse_numbers(table, name, reading.unit).values)
            claimed, values[rows] = values[rows], 0
            running = np.r_[0, values.cumsum()]
            runs = np.diff(running[np.r_[0, rows, len(values)]])
            sums = np.array([runs[:-1], runs[1:], np.full(len(rows), running[-1])])
            adds_up = np.isclose(sums, claimed, rtol=1e-4, atol=0).any(axis=0).all()
            found.append(
                adds_up
                and np.abs(claimed).max() > np.abs(values).max()
                and np.count_nonzero(values) >= least
            )
    return found.count(np.True_)
