"""Gives each column its role, from its cells, its name and the user's choices."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive.encode.category import Category
from ogive.encode.column import ROW_ID, Column, Ignored
from ogive.encode.date import Date
from ogive.encode.kinds import (
    FEW,
    as_date,
    as_number,
    cell_counts,
    has_leading_zeros,
    kind_of,
    sample,
)
from ogive.encode.number import Number
from ogive.encode.sparse import Sparse, is_sparse
from ogive.encode.text.column import Text
from ogive.encode.text.recipe import Recipe
from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import spell
from ogive.read.dates import read_date_number
from ogive.read.numbers import parse_numbers
from ogive.read.table import Table

UNIQUE_SHARE = 0.95

# Matched against a name's words, in lower case and joined by spaces.
_THINGS = (
    "user|customer|cust|client|item|product|store|movie|patient|row|order|emp|employee|account|acct"
    "|member|invoice|policy|card|ticket|session|transaction|student|subject|device|vendor|phone"
)
_CODE_NAME = re.compile(
    r"(.* )?(id|uuid|guid|postal|plz|cep|fips|phone|ssn|sku|isbn|ean|(?<!of )code)|id .*"
    r"|.*(zip|(zip|post|postal|pin|bar|area)code)( 5)?"
    rf"|(.* )?({_THINGS})(id| ?(no|nr|number|key))"
)
_COUNTER_NAME = re.compile(r"(.* )?(no|nr|num|number|key)|index|idx|row ?names?|unnamed 0|column 1")
_TIME_NAME = re.compile(
    r"(.* )?([a-z]|count|time|hours?|days?|weeks?|months?|years?|period|step|age|trend)( \d)?"
)
_DATE_NAME = re.compile(r"\b(date|datum|datetime|day|dob|when|at|on)$|^date\b")
_AMOUNT_NAME = re.compile("amount|price|cost|revenue|sales|income|gross|gdp|value|total|pop|bytes")
_TEXT_NAME = re.compile(r"(.* )?(text|review|comment|message|sentence|tweet|body|query|question)s?")
_UNSPACED = re.compile("[\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")  # Thai to Chinese


@dataclass(frozen=True)
class Choices:
    """Names of columns whose role the user has set."""

    features: Sequence[str] = ()  # if any, only these are used
    ignore: Sequence[str] = ()
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    dates: Sequence[str] = ()
    text: Sequence[str] = ()


def assign_roles(
    table: Table,
    choices: Choices,
    reserved: Collection[str],
    recipe: Recipe | None = None,
    classes: int = 0,
) -> list[Column]:
    """An unfrozen column for each that is not `reserved`. The table may be a sample of the rows."""
    chosen: dict[str, str] = {}
    for option in fields(choices):
        for name in table.find(getattr(choices, option.name)):
            if name in reserved and option.name not in ("ignore", "categorical"):
                raise InputError(
                    f"{name!r} is the target, weight, offset or groups, "
                    f"so it cannot be in {option.name}"
                )
            if chosen.get(name, "features") != "features":
                raise InputError(f"{name!r} is in both {chosen[name]} and {option.name}")
            chosen[name] = option.name
    names = [name for name in table.columns if name not in reserved]
    columns: list[Column] = []
    for name in names:
        choice = chosen.get(name)
        if choice == "ignore" or (choices.features and not choice):
            columns.append(Ignored(name, "as asked"))
        elif choice in (None, "features"):
            columns.append(_guess(table, name, needed=bool(choice) or len(names) == 1))
        else:
            columns.append(_as_asked(table, name, str(choice)))
    return [
        c.planned(table, recipe or Recipe(), classes) if isinstance(c, Text) else c for c in columns
    ]


def _as_asked(table: Table, name: str, choice: str) -> Column:
    if choice == "text":
        return Text(name)
    if choice == "categorical":
        return Category(name)
    return as_number(table, name) if choice == "numeric" else as_date(table, name)


def _guess(table: Table, name: str, needed: bool) -> Column:
    """A column that is `needed` is never left out as a row id."""
    cells = table[name]
    if is_sparse(cells):
        return Sparse(name)
    if pa.types.is_nested(cells.type) or pa.types.is_large_binary(cells.type):
        return Ignored(name, f"cells of type {cells.type}")
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()
    column = kind_of(table, name)
    if isinstance(column, Number) and not column.unit:
        return _guess_number(table, column, words, needed)
    if isinstance(column, Category) and arrow.is_text(cells):
        if _is_prose(cells, words, needed):
            return Text(name)
        if not needed and is_unique(table, name):
            return Ignored(name, column.reason or ROW_ID)
    return column


def is_unique(table: Table, name: str) -> bool:
    """Whether so few values repeat that a weight for each could not carry to new rows."""
    cells, some = table[name], sample(table[name])
    if name in table.repeating or len(pc.unique(some)) < 0.9 * len(some):
        return False
    return len(pc.unique(cells)) >= UNIQUE_SHARE * len(cells)


def _is_prose(cells: arrow.Array, words: str, needed: bool) -> bool:
    counts = cell_counts(sample(cells, 400))
    sizes = [len(s.split()) + len(_UNSPACED.findall(s)) / 2 for s in (c[:200] for c in counts)]
    size, variety = sum(sizes) / max(len(sizes), 1), len(counts) / max(counts.total(), 1)
    if _TEXT_NAME.fullmatch(words) or (needed and variety > 0.5):
        return size >= 1.5 or variety > 0.9
    return size >= 6 or (size >= 3 and variety > 0.5)


def _guess_number(table: Table, column: Number, words: str, needed: bool) -> Column:
    """Whole numbers can be codes, whose size means nothing."""
    name, cells = column.name, table[column.name]
    is_dated = _DATE_NAME.search(words)
    if not is_dated and (_values(table, column, cells[:20]) % 1).any():  # most are settled here
        return column
    values = _values(table, column, sample(cells))
    if len(values) and is_dated and all(read_date_number(spell(v)) for v in values):
        return Date(name, "dates written as numbers")
    if not len(values) or (values % 1).any() or values.min() < 0:
        return column
    if not (reason := _why_codes(cells, values, words)):
        return (
            Ignored(name, ROW_ID) if not needed and _counts_rows(table, column, words) else column
        )
    if is_unique(table, name):
        return column if needed else Ignored(name, ROW_ID)
    return Category(name, reason)


def _values(table: Table, column: Number, cells: arrow.Array) -> np.ndarray:
    some = replace(table, columns={column.name: cells})
    values = parse_numbers(some, column.name, "", column.decimal).values
    return values[~np.isnan(values)]


def _why_codes(cells: arrow.Array, values: np.ndarray, words: str) -> str:
    digits = len(str(int(values.max())))
    fixed = digits if digits == len(str(int(values.min()))) else 0
    if _CODE_NAME.fullmatch(words) or (fixed >= 6 and _COUNTER_NAME.fullmatch(words)):
        return "its name says that the numbers are codes"
    if _AMOUNT_NAME.search(words):
        return ""
    if has_leading_zeros(cells if fixed >= 4 else sample(cells)):  # few postcodes may have one
        return "numbers with leading zeros are codes"
    is_epoch = fixed in (10, 13, 16, 19) and values.max() / 10 ** (fixed - 1) < 2.2
    if fixed >= 9 and len(values) >= FEW and not is_epoch and (fixed > 15 or (values % 10).any()):
        return f"numbers that all have {fixed} digits are codes"
    return ""


def _counts_rows(table: Table, column: Number, words: str) -> bool:
    if len(table) < FEW or not is_unique(table, column.name):
        return False
    values = parse_numbers(table, column.name, "", column.decimal).values
    if _COUNTER_NAME.fullmatch(words):  # unless it is a number of something
        n_rows = len(values) if table.positions is None else 1 + np.ptp(table.row_numbers())
        return not words.endswith(("num", "number", "no")) or np.ptp(values) < 3 * n_rows
    steps = values - table.row_numbers()
    return steps[0] in (0, 1) and (steps == steps[0]).all() and not _TIME_NAME.fullmatch(words)
