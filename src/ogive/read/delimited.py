"""CSV and its relatives. Arrow splits the cells; every cell stays a string."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv

from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import quote
from ogive.read.dialect import LONGEST_ROW, Dialect, check_quotes_close, find_dialect, first_rows
from ogive.read.files import File
from ogive.read.layout import HEAD_ROWS, Layout, Row, find_layout, usual_width
from ogive.read.table import Notes, Table, plain_columns
from ogive.read.totals import NOT_DATA, is_footnote

_BLOCK_BYTES = 4 << 20


def read_delimited(file: File, blank: Table, wanted: Collection[str]) -> Iterator[Table]:
    dialect = find_dialect(file, wanted)
    first = first_rows(file.head, dialect)
    width, _ = usual_width(first)
    ragged = any(len(row) > width and not any(row[width:]) for row in first)
    if ragged or dialect.get("skipinitialspace"):  # Arrow can read neither
        with io.TextIOWrapper(file.text(), "utf-8", newline="") as text:
            lines = (
                (line.strip(" \r\n") + "\n" for line in text)
                if dialect["delimiter"] == " "
                else text
            )
            rows = (
                row if any(row[width:]) else row[:width] for row in csv.reader(lines, **dialect)
            )
            check_quotes_close(file, dialect)
            yield from read_rows(rows, blank, wanted, dialect["delimiter"])
        return
    layout = find_layout(first, wanted, blank.notes)
    blank = _headed(blank, layout, dialect["delimiter"])
    head = io.StringIO(file.head, newline="")
    above = csv.reader(head, **dialect)
    for _ in islice(above, layout.start):
        pass
    offset = len(file.head[: head.tell()].encode())
    yield blank
    checked, lines_above = False, above.line_num
    if blank.options.batch_bytes and "escapechar" not in dialect:
        from ogive.read.plain import plain_batches

        options = blank.options
        if "," in (options.decimal, blank.decimal):
            options = replace(options, numbers=frozenset())
        with _opened_at(file, offset) as stream:
            for columns, size in plain_batches(stream, layout.names, dialect, options):
                yield (table := replace(blank, columns=columns))
                offset, lines_above = offset + size, lines_above + len(table)
    for batch in _split(file, offset, lines_above, layout.names, dialect, blank.notes):
        if not checked and (checked := _spans_lines(batch)):
            check_quotes_close(file, dialect)
        yield replace(blank, columns=plain_columns(batch))


def read_rows(
    rows: Iterable[Row], blank: Table, wanted: Collection[str], separator: str = ","
) -> Iterator[Table]:
    """A table from rows that are already split into cells."""
    rows = iter(rows)
    head = list(islice(rows, HEAD_ROWS))
    names, start, _ = layout = find_layout(head, wanted, blank.notes)
    yield (blank := _headed(blank, layout, separator))
    kept = (
        row
        for number, row in enumerate(chain(head[start:], rows), start + 1)
        if len(row) == len(names) or _skip(row, number, len(names), blank.notes)
    )
    while batch := list(islice(kept, 1 + 1_000_000 // len(names))):
        columns = map(arrow.from_strings, zip(*batch, strict=True))
        yield replace(blank, columns=dict(zip(names, columns, strict=True)))


def _headed(blank: Table, layout: Layout, separator: str) -> Table:
    """The table with no rows. Commas between cells mean points in numbers, unless those differ."""
    columns = dict.fromkeys(layout.names, arrow.from_strings([]))
    decimal = layout.decimal or ("." if separator == "," else None)
    return replace(blank, columns=columns, decimal=decimal)


def _skip(row: Row, line: int, width: int, notes: Notes) -> bool:
    """Pass over a row of the wrong width (returning False), or refuse it if it may be data."""
    if any(map(str.strip, row)):
        shown = f"line {line}, {quote(', '.join(row))}"
        if not is_footnote(row, width) or "\n" in row[0]:
            raise InputError(f"{shown}, has {len(row)} cells where the header has {width}")
        notes.fault(NOT_DATA, 1, shown)
    return False


def _spans_lines(batch: pa.RecordBatch) -> bool:
    cells = (bytes(column.buffers()[2] or b"") for column in batch.columns)
    return any(b"\n" in data or b"\r" in data for data in cells)


def _opened_at(file: File, offset: int) -> pa.NativeFile:
    stream = file.text()
    if stream.seekable():
        stream.seek(min(offset, stream.size()))
    else:
        for start in range(0, offset, _BLOCK_BYTES):
            stream.read(min(_BLOCK_BYTES, offset - start))
    return stream


def _split(
    file: File, offset: int, lines_above: int, names: list[str], dialect: Dialect, notes: Notes
) -> Iterator[pa.RecordBatch]:
    refused: list[InputError] = []

    def wrong_width(row: Any) -> str:
        try:
            cells = next(csv.reader(io.StringIO(row.text, newline=""), **dialect), [])
            _skip(cells, lines_above + (row.number or 0), len(names), notes)
        except InputError as error:
            refused.append(error)
        return "error" if refused else "skip"

    parse = ParseOptions(
        delimiter=dialect["delimiter"],
        quote_char=False if "quoting" in dialect else '"',
        escape_char=dialect.get("escapechar", False),
        newlines_in_values=True,
        invalid_row_handler=wrong_width,
    )
    convert = ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()))
    done = 0
    for block_size in (_BLOCK_BYTES, LONGEST_ROW):  # a row must fit in a block
        read = ReadOptions(column_names=names, block_size=block_size, use_threads=False)
        try:
            with _opened_at(file, offset) as stream:
                seen = 0
                for batch in open_csv(stream, read, parse, convert):
                    yield batch[max(done - seen, 0) :]
                    seen += len(batch)
                    done = max(done, seen)
            return
        except pa.ArrowInvalid as error:
            if refused:
                check_quotes_close(file, dialect)  # the likelier cause, if there is such a quote
                raise refused[0] from None
            if "Empty CSV" in str(error):
                return
            if "straddl" not in str(error) or block_size == LONGEST_ROW:
                raise
