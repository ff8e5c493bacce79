"""Finds the table in a sheet that people have dressed with titles and units."""

from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from ogive.errors import InputError
from ogive.read.cells import NO_NUMBER, fold, quote
from ogive.read.numbers import decimal_mark, is_number
from ogive.read.table import Notes, check_named_once, check_width, unique_names

Row = list[str]

HEAD_ROWS = 120  # that the layout is judged by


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
    check_width(width)
    rows = [row if any(row[width:]) else row[:width] for row in rows]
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
    columns = enumerate(zip(*body, strict=True))
    numeric = [j for j, cells in columns if sum(map(is_number, cells)) > len(cells) / 2]
    decimal = decimal_mark(row[j] for row in body for j in numeric)
    top = dict(list(filled.items())[: max(5, min(40, 4000 // width))])
    header = _header_row(top, numeric, {fold(name) for name in wanted})
    if header is None:
        notes.remark("no row looks like a header: the columns are named column1, column2, ...")
        return Layout(unique_names([""] * width), next(iter(filled)), decimal)
    if above := sum(any(map(str.strip, row)) for row in rows[:header]):
        notes.remark(f"the header is row {header + 1}; rows above it left out: {above}")
    names, start = filled[header], header + 1
    names[0] = names[0].removeprefix("# ")  # as NumPy writes a header
    if len(names) < width:  # R names no column of row names; others end rows with a separator
        names = [*names, ""] if not any(row[-1] for row in body) else ["", *names]
    elif len(names) > width:
        raise InputError(f"its header has {width + 1} cells, but most rows have {width}")
    check_named_once(names, wanted)
    if start in filled and _is_units(filled[start], numeric):
        notes.remark(f"row {start + 1} holds units and is left out: {quote_row(filled[start])}")
        start += 1
    return Layout(unique_names(names), start, decimal)


def _words(row: Row, numeric: list[int]) -> int:
    """How many columns of numbers have something else in this row."""
    cells = (row[j] for j in numeric if j < len(row))
    return sum(not is_number(cell) and fold(cell) not in NO_NUMBER for cell in cells)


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
    if len(row) > 1 and not "".join(row).strip("-="):  # dashes for no unit, or a rule
        return True
    if any(map(is_number, row)) or not (words := _words(row, numeric)):
        return False
    others = (cell for j, cell in enumerate(row) if j not in numeric)
    return words > 1 or all(cell in ("", "-") or cell[0] in "([" for cell in others)


def quote_row(row: Row) -> str:
    return quote(", ".join(filter(None, row)))
