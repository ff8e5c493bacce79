"""CSV and its relatives. Arrow splits the cells; every cell stays a string."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv

from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import fold, quote
from ogive.read.files import File
from ogive.read.layout import HEAD_ROWS, NOT_DATA, Row, find_layout, is_footnote, usual_width
from ogive.read.table import Notes, Table, plain_columns

Dialect = dict[str, Any]  # arguments of csv.reader

_ONE_COLUMN = "\x1f"
_BLOCK_BYTES = 4 << 20
_LONGEST_ROW = 1 << 30


def read_delimited(file: File, blank: Table, wanted: Collection[str]) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_ROW))
    dialect = _dialect(file.head, {fold(name) for name in wanted})
    dialect = _check_quotes(file.head, file.is_short, dialect)
    if dialect.get("skipinitialspace"):  # which Arrow cannot do
        with io.TextIOWrapper(file.text(), "utf-8", newline="") as text:
            rows = csv.reader((line.strip(" \r\n") + "\n" for line in text), **dialect)
            yield from read_rows(rows, blank, wanted, dialect["delimiter"])
        return
    layout = find_layout(_first_rows(file.head, dialect), wanted, blank.notes)
    blank = replace(blank, decimal=layout.decimal or _usual_decimal(dialect["delimiter"]))
    lines = io.StringIO(file.head, newline="")
    above = csv.reader(lines, **dialect)
    for _ in islice(above, layout.start):
        pass
    offset = len(file.head[: lines.tell()].encode(errors="surrogateescape"))
    yield replace(blank, columns={name: arrow.from_strings([]) for name in layout.names})
    for batch in _split(file, offset, above.line_num, layout.names, dialect, blank.notes):
        yield replace(blank, columns=plain_columns(batch))


def read_rows(
    rows: Iterable[Row], blank: Table, wanted: Collection[str], separator: str = ","
) -> Iterator[Table]:
    """A table from rows that are already split into cells."""
    rows = iter(rows)
    head = list(islice(rows, HEAD_ROWS))
    names, start, decimal = find_layout(head, wanted, blank.notes)
    blank = replace(blank, decimal=decimal or _usual_decimal(separator))
    kept = (
        row
        for number, row in enumerate(chain(head[start:], rows), start + 1)
        if len(row) == len(names) or _skip(row, number, len(names), blank.notes)
    )
    yield replace(blank, columns={name: arrow.from_strings([]) for name in names})
    while batch := list(islice(kept, 1 + 1_000_000 // len(names))):
        columns = map(arrow.from_strings, zip(*batch, strict=True))
        yield replace(blank, columns=dict(zip(names, columns, strict=True)))


def _usual_decimal(separator: str) -> str | None:
    return "." if separator == "," else None


def _skip(row: Row, line: int, width: int, notes: Notes) -> bool:
    """Pass over a row of the wrong width (returning False), or refuse it if it may be data."""
    if any(map(str.strip, row)):
        shown = f"line {line}, {quote(', '.join(row))}"
        if not is_footnote(row, width):
            raise InputError(f"{shown}, has {len(row)} cells where the header has {width}")
        notes.fault(NOT_DATA, 1, shown)
    return False


def _first_rows(head: str, dialect: Dialect) -> list[Row]:
    return list(islice(csv.reader(io.StringIO(head, newline=""), **dialect), HEAD_ROWS))


def _dialect(head: str, wanted: set[str]) -> Dialect:
    """The separator and quoting under which most of the first rows have one width."""
    start = "".join(islice(io.StringIO(head, newline=""), 20 * HEAD_ROWS))
    start = start[: max(1 << 17, 8 * start.find("\n"))]
    first = start.lstrip().partition("\n")[0].partition("\r")[0]
    lone_name = fold(first).strip('"') in wanted
    best, best_share = {"delimiter": _ONE_COLUMN}, 0.0
    for separator in "\t;|, ":
        if separator not in start or (separator == " " and best_share):
            continue
        for dialect in _quotings(separator, start):
            rows = _first_rows(start, dialect)
            width, share = usual_width(rows)
            # A column's name alone on the first line is a title only if a header repeats it.
            headed = not lone_name or any(
                len(r) > 1 and wanted & {*map(fold, r)} for r in rows[1:6]
            )
            if width > 1 and headed and share > max(best_share, 0.9 * (separator == " ")):
                best, best_share = dialect, share
    return best


def _quotings(separator: str, start: str) -> Iterator[Dialect]:
    if separator == " " or (f'{separator} "' in start and f'{separator}"' not in start):
        yield {"delimiter": separator, "skipinitialspace": True}
    yield {"delimiter": separator}
    if '\\"' in start and separator != "\t":
        yield {"delimiter": separator, "escapechar": "\\"}
    if '"' in start:
        yield {"delimiter": separator, "quoting": csv.QUOTE_NONE}


def _check_quotes(head: str, complete: bool, dialect: Dialect) -> Dialect:
    """An opening quote that is only a character would swallow the rows after it."""
    if len(dialect) > 1:
        return dialect
    separator = dialect["delimiter"]
    unquoted = {**dialect, "quoting": csv.QUOTE_NONE}
    inner = f"[^{separator}\r\n]"
    cell = re.compile(f'"(?<!{inner}")(?:[^"]++|"")*+(?P<close>"(?P<more>(?! *(?!{inner})))?)?')
    quoted = False
    for found in cell.finditer(head):
        quoted = True
        if found["more"] is None and (found["close"] or not complete):
            continue
        if separator in ("\t", _ONE_COLUMN):
            return unquoted
        if '\\"' in found[0]:
            return {**dialect, "escapechar": "\\"}
        if re.search("[\r\n]", found[0]):
            if not re.search(f'"(?<!{inner}")[^"\r\n]*{separator}[^"\r\n]*"(?!{inner})', head):
                return unquoted
            line = head.count("\n", 0, found.start()) + 1
            raise InputError(f"line {line} opens a quote that is not closed: {quote(found[0])}")
    return dialect if quoted or separator != "\t" else unquoted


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
    for block_size in (_BLOCK_BYTES, _LONGEST_ROW):  # a row must fit in a block
        read = ReadOptions(column_names=names, block_size=block_size, use_threads=False)
        try:
            with file.text() as stream:
                stream.read(offset)
                seen = 0
                for batch in open_csv(stream, read, parse, convert):
                    yield batch[max(done - seen, 0) :]
                    seen += len(batch)
                    done = max(done, seen)
            return
        except pa.ArrowInvalid as error:
            if refused:
                raise refused[0] from None
            if "Empty CSV" in str(error):
                return
            if "straddl" not in str(error) or block_size == _LONGEST_ROW:
                raise
