"""Which separator and which quoting a file of delimited text has.

The sniffers of DuckDB and of `csv` are not used: one short row or one blank line makes the first
read a table as a single column and the second give up.
"""

import csv
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, takewhile
from typing import Any

from ogive.read.cells import fold
from ogive.read.files import File
from ogive.read.layout import HEAD_ROWS, Row, usual_width

Dialect = dict[str, Any]  # arguments of csv.reader

LONGEST_CELL = 100_000_000  # characters
_ONE_COLUMN = "\x1f"
NEEDS_NO_QUOTES = ("\t", _ONE_COLUMN)  # many programs write such files with none


def find_dialect(file: File, wanted: Collection[str]) -> Dialect:
    """The separator under which most of the first rows have one width."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    names = {fold(name) for name in wanted}
    first = next(filter(str.strip, file.first_lines), "")
    lone_name = fold(first).strip('"') in names
    best, best_share = None, 0.0
    for separator in "\t;|, ":
        if separator not in file.head or (separator == " " and best):
            continue
        rows = first_rows(file, dialect := _quoting(file, separator))
        width, share = usual_width(rows)
        # A column's name alone on the first line is a title only if a header repeats it.
        headed = not lone_name or any(len(r) > 1 and names & {*map(fold, r)} for r in rows[1:6])
        if width > 1 and headed and share > max(best_share, 0.9 * (separator == " ")):
            best, best_share = dialect, share
    return best or _quoting(file, _ONE_COLUMN)


def _quoting(file: File, separator: str) -> Dialect:
    dialect, head = {"delimiter": separator}, file.head
    if separator in NEEDS_NO_QUOTES:
        lines = file.first_lines  # the last of which may end inside a cell
        is_plain = '"' in head and any(
            last < len(lines) or len(lines) - first < 2 for first, last in misquoted(lines, dialect)
        )
        return {**dialect, "quoting": csv.QUOTE_NONE} if is_plain else dialect
    if separator == " " or (f'{separator} "' in head and f'{separator}"' not in head):
        return {**dialect, "skipinitialspace": True}
    if '\\"' in head:
        return min(
            [dialect, {**dialect, "escapechar": "\\"}],
            key=lambda own: len(list(misquoted(file.first_lines, own))),
        )
    return dialect


def misquoted(lines: Iterable[str], dialect: Dialect) -> Iterator[tuple[int, int]]:
    """The first and last line of each row with a quote that does not close where its cell ends."""
    reader = csv.reader(lines, strict=True, **dialect)
    while True:
        first = reader.line_num + 1
        try:
            if next(reader, None) is None:
                return
        except csv.Error:
            yield first, reader.line_num


def split(lines: Iterable[str], dialect: Dialect) -> Any:
    """A `csv.reader`. Where spaces separate the cells, those at a line's end separate nothing."""
    if dialect["delimiter"] == " ":
        lines = (line.strip(" \r\n") + "\n" for line in lines)
    return csv.reader(lines, **dialect)


def first_rows(file: File, dialect: Dialect) -> list[Row]:
    """The rows to judge by. Opening comments are blanked, but for the last: it may be a header."""
    comments = list(takewhile(lambda line: line.startswith(("# ", "##")), file.first_lines))[1:]
    rows = split(file.first_lines[len(comments) :], dialect)
    return [[]] * len(comments) + list(islice(rows, HEAD_ROWS))
