"""Which separator and which quoting a file of delimited text has."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from ogive.errors import InputError
from ogive.read.cells import fold, quote
from ogive.read.files import File
from ogive.read.layout import HEAD_ROWS, Row, usual_width

Dialect = dict[str, Any]  # arguments of csv.reader

LONGEST_ROW = 1 << 30
_ONE_COLUMN = "\x1f"


def find_dialect(file: File, wanted: Collection[str]) -> Dialect:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    dialect = _likeliest(file.head, {fold(name) for name in wanted})
    return dialect if len(dialect) > 1 else _by_quotes(file, dialect)


def first_rows(head: str, dialect: Dialect) -> list[Row]:
    """The rows to judge by. Opening comments are blanked, but for the last: it may be a header."""
    rows, comments = csv.reader(io.StringIO(head, newline=""), **dialect), 0
    if found := re.match(r"(?:#[ #].*\n)+", head):
        comments = sum(1 for _ in islice(rows, found[0].count("\n") - 1))
    return [[]] * comments + list(islice(rows, HEAD_ROWS))


def _likeliest(head: str, wanted: set[str]) -> Dialect:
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
            rows = first_rows(start, dialect)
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


def _quoted_cells(text: str, separator: str) -> Iterator[re.Match[str]]:
    """Cells that open with a quote. `close` is the closing one, `stray` is set if text follows."""
    inner = f"[^{separator}\r\n]"
    cell = f'"(?<!{inner}")(?:[^"]++|"")*+(?P<close>"(?P<stray>(?! *(?!{inner})))?)?'
    return re.finditer(cell, text)


def _by_quotes(file: File, dialect: Dialect) -> Dialect:
    """An opening quote that is only a character would swallow the rows after it."""
    separator, quoted = dialect["delimiter"], False
    unquoted = {**dialect, "quoting": csv.QUOTE_NONE}
    for cell in _quoted_cells(file.head, separator):
        if cell["stray"] is None and (cell["close"] or not file.is_short):
            quoted = True
        elif separator in ("\t", _ONE_COLUMN):
            return unquoted
        elif '\\"' in cell[0]:
            return {**dialect, "escapechar": "\\"}
        elif not quoted and re.search("[\r\n]", cell[0]):
            return unquoted
    return dialect if quoted or separator != "\t" else unquoted


def check_quotes_close(file: File, dialect: Dialect) -> None:
    """Refuse a file in which a quote that is never closed runs on over other rows."""
    if len(dialect) > 1:
        return
    with io.TextIOWrapper(file.text(), "utf-8") as stream:
        rest, line, more = "", 1, "start"
        while more:
            more = stream.read(max(1 << 22, len(rest))) + stream.readline()
            text, rest = rest + more, ""
            for cell in _quoted_cells(text, dialect["delimiter"]):
                if not cell["close"] and more and len(text) < LONGEST_ROW:
                    rest = cell[0]
                elif not cell["close"] or (cell["stray"] is not None and "\n" in cell[0]):
                    line += text.count("\n", 0, cell.start())
                    raise InputError(
                        f"line {line} opens a quote that is not closed: {quote(cell[0])}"
                    )
            line += text.count("\n", 0, len(text) - len(rest))
