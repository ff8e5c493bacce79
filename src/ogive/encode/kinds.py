"""What a column's cells are: numbers, dates or labels. `roles` decides what to do with them."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from ogive.encode.category import Category, Labels
from ogive.encode.column import Column
from ogive.encode.date import Date
from ogive.encode.number import Number
from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import NO_NUMBER, fold
from ogive.read.dates import is_date, parse_dates, read_date
from ogive.read.numbers import are_bare, column_decimal, parse_numbers, read_number
from ogive.read.table import Table

FEW = 20  # distinct values that may as well be the levels of a category
_SAMPLE = 2000
_FAILED_SUM = re.compile(r"(?i)\s*([-+]?inf(inity)?|#[a-z/0]+[!?])\s*")  # Inf and #DIV/0!
_GOLDEN = (5**0.5 - 1) / 2
_GAP = rf"^\s*({'|'.join(map(re.escape, sorted(NO_NUMBER)))})\s*$"


def sample(column: arrow.Array, size: int = _SAMPLE) -> arrow.Array:
    """Some cells that have a value, from all over the column."""
    if len(column) <= size:
        return column.drop_null()
    return column.take(_spread(len(column), size)).drop_null()


@lru_cache(16)
def _spread(length: int, size: int) -> arrow.Array:
    """One row from each of `size` stretches, at places that fall in step with no pattern."""
    starts = np.arange(size + 1) * length // size
    within = (np.arange(size) * _GOLDEN % 1 * np.diff(starts)).astype(np.int64)
    return arrow.from_numpy(starts[:-1] + within)


def cell_counts(column: arrow.Array) -> Counter[str]:
    """The distinct strings in a sample of cells, without marks for gaps."""

    def count(cells: arrow.Array) -> Counter[str]:
        counts = Labels(*arrow.factorize(cells)).tally(None)
        return Counter({s: n for s, n in counts.items() if fold(s[:20]) not in NO_NUMBER})

    counts = count(sample(column))
    if counts.total() < 100 and len(column) > _SAMPLE:  # mostly gaps: sample the rest
        filled = np.flatnonzero(~arrow.matches(column, _GAP))
        counts = count(sample(arrow.take(column, filled)))
    return counts


def as_number(table: Table, name: str) -> Number:
    """The column read as numbers, with the unit and the decimal mark that its cells show."""
    if not arrow.is_text(table[name]):
        return Number(name)
    cells = () if is_bare(table[name]) else cell_counts(table[name])
    units = Counter(reading.unit for reading in map(read_number, cells) if reading)
    # The commonest may be none: letters after a few numbers are more likely 1.5k than 2 lb.
    return _number(table, name, max(units, key=units.__getitem__, default=""))


def _number(table: Table, name: str, unit: str = "") -> Number:
    decimal = table.options.decimal or table.decimal or column_decimal(table, name)
    return Number(name, unit=unit, decimal=decimal)


def is_bare(column: arrow.Array) -> bool:
    """The quick and common case. Other cells that so few miss are too rare to change the role."""
    return are_bare(sample(column, 500))


def as_date(table: Table, name: str) -> Date:
    """A sample mostly shows the order of day and month. Parsing holds all the rows to it."""
    with suppress(InputError):
        some = replace(table, columns={name: sample(table[name])})
        return Date(name, day_first=parse_dates(some, name).day_first)
    return Date(name, day_first=parse_dates(table, name).day_first)


def has_leading_zeros(cells: arrow.Array) -> bool:
    """As the postcode 02134 has, and no amount."""
    return arrow.is_text(cells) and bool(arrow.matches(cells, r"^\s*0\d{2,}\s*$").any())


def kind_of(table: Table, name: str) -> Column:
    """The column as a Number, a Date or a Category, by its cells alone."""
    column = table[name]
    if is_date(column):
        return Date(name)
    if arrow.is_number(column) or pa.types.is_null(column.type):
        return Number(name)
    if not arrow.is_text(column):
        return Category(name)
    if is_bare(column):
        return _number(table, name)
    counts = cell_counts(column)
    if not counts:
        return Category(name)
    some = list(counts)[:200]
    if any(map(read_date, some)) and _mostly(counts, {cell for cell in counts if read_date(cell)}):
        return as_date(table, name)
    if not any(map(read_number, some)):
        return Category(name)
    readings = {cell: reading for cell in counts if (reading := read_number(cell))}
    units = Counter(reading.unit for reading in readings.values())
    usual = ("", units.most_common(1)[0][0])
    numbers = {cell for cell, reading in readings.items() if reading.unit in usual}
    if _mostly(counts, numbers.union(filter(_FAILED_SUM.fullmatch, counts))):
        return as_number(table, name)
    if len(readings) > FEW and len(readings) > len(counts) / 2:
        values = parse_numbers(table, name, usual[1], ".")
        first = table.cell(name, values.bad[0]) if len(values.bad) else "words"
        return Category(name, f"not all numbers: {first}; --numeric reads the rest as missing")
    return Category(name)


def _mostly(counts: Counter[str], good: set[str]) -> bool:
    """Whether the other cells are slips, or a few words for "not known" among many values."""
    bad = counts.total() - sum(counts[cell] for cell in good)
    if len(good) <= FEW:  # 0, 1, 2 and 3+ are levels
        return len(good) > 0 and bad <= max(0.02 * counts.total(), counts.total() > 4)
    return bad <= 0.1 * counts.total() or len(counts) - len(good) <= max(3, len(good) // 50)
