"""CSV and its relatives. Every cell stays a string.

Arrow splits the rows for as long as they are regular. Python's `csv` takes the rest: it is slower,
but it can say which line is at fault.
"""

import csv
import os
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice

import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv

from ogive.core.parallel import thread_count
from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import quote
from ogive.read.dialect import NEEDS_NO_QUOTES, Dialect, find_dialect, first_rows, misquoted, split
from ogive.read.files import File
from ogive.read.layout import HEAD_ROWS, Layout, Row, find_layout
from ogive.read.table import Table
from ogive.read.totals import NOT_DATA, is_footnote

_BLOCK_BYTES, _BATCH_CELLS = 4 << 20, 500_000


def read_delimited(file: File, blank: Table, wanted: Collection[str]) -> Iterator[Table]:
    dialect = find_dialect(file, wanted)
    layout = find_layout(first_rows(file, dialect), wanted, blank.notes)
    yield (blank := _headed(blank, layout, dialect["delimiter"]))
    above = split(file.first_lines, dialect)
    for _ in islice(above, layout.start):
        pass
    lines_above = above.line_num
    offset = len("".join(file.first_lines[:lines_above]).encode())
    if blank.options.batch_bytes and dialect.keys() <= {"delimiter", "quoting"}:
        from ogive.read.plain import plain_batches

        options = blank.options
        if "," in (options.decimal, blank.decimal):
            options = replace(options, numbers=frozenset())
        with file.utf8(offset) as stream:
            for columns, size in plain_batches(stream, layout.names, dialect, options):
                yield (table := replace(blank, columns=columns))
                offset, lines_above = offset + size, lines_above + len(table)
    checked = cache(partial(_checked, file, offset, lines_above, dialect))
    done = yield from _regular_batches(file, offset, blank, dialect, checked)
    if done is not None:
        with file.text(offset) as text:
            reader = split(text, checked())
            rows = ((lines_above + reader.line_num, row) for row in reader if row)
            yield from _batches(islice(rows, done, None), blank)


def read_rows(rows: Iterator[Row], blank: Table, wanted: Collection[str]) -> Iterator[Table]:
    """A table from rows that are already split into cells."""
    head = list(islice(rows, HEAD_ROWS))
    layout = find_layout(head, wanted, blank.notes)
    yield (blank := _headed(blank, layout, ","))
    yield from _batches(enumerate(chain(head[layout.start :], rows), layout.start + 1), blank)


def _headed(blank: Table, layout: Layout, separator: str) -> Table:
    """The table with no rows. Commas between cells mean points in numbers, unless those differ."""
    columns = dict.fromkeys(layout.names, arrow.from_strings([]))
    decimal = layout.decimal or ("." if separator == "," else None)
    return replace(blank, columns=columns, decimal=decimal)


def _regular_batches(
    file: File, offset: int, blank: Table, dialect: Dialect, checked: Callable[[], Dialect]
) -> Generator[Table, None, int | None]:
    """Returns None at the file's end, or else how many rows Arrow could split."""
    if "skipinitialspace" in dialect:
        return 0
    names, done = list(blank.columns), 0
    threads = thread_count() > 1 and not blank.options.batch_bytes  # they read ahead
    # Each batch costs Python a step for each column. Arrow reads many blocks ahead, though.
    is_wide = len(names) > 500 and os.path.getsize(file.path) < 1e8
    size = _BLOCK_BYTES * (8 if is_wide else 1)
    read = ReadOptions(column_names=names, block_size=size, use_threads=threads)
    parse = ParseOptions(
        delimiter=dialect["delimiter"],
        quote_char=False if "quoting" in dialect else '"',
        escape_char=dialect.get("escapechar", False),
        newlines_in_values=True,
    )
    convert = ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()))
    with suppress(pa.ArrowInvalid), file.utf8(offset) as stream:
        for batch in open_csv(stream, read, parse, convert):
            if _spans_lines(batch) and checked() != dialect:
                return done
            yield replace(blank, columns=dict(zip(names, batch.columns, strict=True)))
            done += len(batch)
        return None
    return done


def _spans_lines(batch: pa.RecordBatch) -> bool:
    return any(arrow.contains(column, "\r\n") for column in batch.columns)


def _checked(file: File, offset: int, lines_above: int, dialect: Dialect) -> Dialect:
    """The dialect in the light of all the rows, among which an open quote may swallow others."""
    with file.text(offset) as text:
        line = next((first for first, last in misquoted(text, dialect) if last > first), None)
    if line and dialect["delimiter"] not in NEEDS_NO_QUOTES:
        raise InputError(f"line {lines_above + line} opens a quote that does not end with its cell")
    return {**dialect, "quoting": csv.QUOTE_NONE} if line else dialect


def _batches(numbered: Iterable[tuple[int, Row]], blank: Table) -> Iterator[Table]:
    width = len(blank.columns)
    rows = (row[:width] for line, row in numbered if _is_data(row, line, blank))
    while batch := list(islice(rows, 1 + _BATCH_CELLS // width)):
        columns = map(arrow.from_strings, zip(*batch, strict=True))
        yield replace(blank, columns=dict(zip(blank.columns, columns, strict=True)))


def _is_data(row: Row, line: int, blank: Table) -> bool:
    """A row of the wrong width is passed over, or refused if it may be data."""
    width = len(blank.columns)
    if len(row) >= width and not any(row[width:]):
        return True
    if any(map(str.strip, row)):
        shown = f"line {line}, {quote(', '.join(row))}"
        if not is_footnote(row, width):
            raise InputError(f"{shown}, has {len(row)} cells where the header has {width}")
        blank.notes.fault(NOT_DATA, 1, shown)
    return False
