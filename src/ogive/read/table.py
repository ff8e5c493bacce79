"""Rows as named Arrow columns, with what is needed to tell a user about one of their cells."""

import difflib
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ogive.errors import DataWarning, InputError
from ogive.read import arrow
from ogive.read.cells import fold, quote

MAX_COLUMNS = 100_000


@dataclass(frozen=True)
class ReadOptions:
    """The user's answers to what a file can leave open."""

    decimal: str | None = None
    day_first: bool | None = None
    encoding: str | None = None
    document: str | None = None  # the column that a file of plain lines would stand for
    # For large files: the columns that may come as floats, and about the size of a batch.
    numbers: frozenset[str] = frozenset()
    batch_bytes: int = 0

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal is '.' or ',', not {self.decimal!r}")
        if self.day_first not in (None, True, False):
            raise InputError(f"day_first is True or False, not {self.day_first!r}")


@dataclass
class Notes:
    """What was noticed while reading. All the batches of one input share one."""

    remarks: list[str] = field(default_factory=list)
    faults: dict[str, tuple[int, str]] = field(default_factory=dict)

    def remark(self, text: str) -> None:
        """Record a choice that loses nothing."""
        if text not in self.remarks:
            self.remarks.append(text)

    def fault(self, what: str, count: int, first: str) -> None:
        """Count cells or rows that were not used as they stand, and keep the first as example."""
        before, example = self.faults.get(what, (0, first))
        self.faults[what] = (before + count, example)

    def __add__(self, later: "Notes") -> "Notes":
        both = Notes(list(dict.fromkeys(self.remarks + later.remarks)), dict(self.faults))
        for what, (count, first) in later.faults.items():
            both.fault(what, count, first)
        return both

    def handed_over(self) -> "Notes":
        """What has been noted since the last call."""
        taken = Notes(self.remarks, self.faults)
        self.remarks, self.faults = [], {}
        return taken

    def fault_lines(self) -> list[str]:
        return [
            f"{what}: {n:,} (first: {first})" for what, (n, first) in sorted(self.faults.items())
        ]

    def warn(self) -> None:
        for line in self.fault_lines():
            warnings.warn(line, DataWarning, stacklevel=3)


@dataclass(frozen=True)
class Table:
    """All the rows of an input, or one batch. A text file's cells are still strings."""

    columns: dict[str, arrow.Array]
    origin: str = "the data"
    options: ReadOptions = ReadOptions()
    notes: Notes = field(default_factory=Notes)
    decimal: str | None = "."  # the mark that the file's numbers show; None if they leave it open
    from_file: bool = False
    positions: range | np.ndarray | None = None  # of these rows in the input; None is 0, 1, 2...
    repeating: frozenset[str] = frozenset()  # of a sample: columns whose values recur outside it

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, name: str) -> arrow.Array:
        return self.columns[name] if name in self.columns else self.columns[self.find([name])[0]]

    def lookup(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs in case or spacing alone."""
        if name in self.columns:
            return name
        return self._by_folded_name.get(fold(name))

    @cached_property
    def _by_folded_name(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for name in self.columns:
            found[fold(name)] = None if fold(name) in found else name
        return found

    def find(self, names: Iterable[str]) -> list[str]:
        """The table's own spelling of each name. Absent ones are an error that lists them."""
        found = {name: self.lookup(name) for name in names}
        if absent := [name for name, column in found.items() if column is None]:
            close = difflib.get_close_matches(absent[0], self.columns, 1)
            hint = f" (did you mean {quote(close[0])}?)" if close else ""
            raise InputError(
                f"{self.origin} has no column {listed(absent)}{hint}; "
                f"its columns are {listed(list(self.columns))}"
            )
        return [column for column in found.values() if column is not None]

    def row_numbers(self) -> np.ndarray:
        """Each row's place in the input, from 0."""
        places = range(len(self)) if self.positions is None else self.positions
        return np.arange(places.start, places.stop) if isinstance(places, range) else places

    def take(self, rows: np.ndarray) -> "Table":
        columns = {name: arrow.take(column, rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, positions=self.row_numbers()[rows])

    def slice(self, start: int, end: int) -> "Table":
        columns = {name: column[start:end] for name, column in self.columns.items()}
        places = range(len(self)) if self.positions is None else self.positions
        return replace(self, columns=columns, positions=places[start:end])

    def fault(self, what: str, name: str, rows: np.ndarray) -> None:
        """Note any rows whose cell in this column is not used as it stands."""
        if len(rows):
            self.notes.fault(what, len(rows), self.cell(name, rows[0]))

    def cell(self, name: str, row: Any) -> str:
        """Words that lead a user to one cell."""
        value = self[name][int(row)].as_py()
        place = row if self.positions is None else self.positions[row]
        shown = "an empty cell" if value in (None, "") else quote(str(value))
        return f"{shown} in data row {place + 1}"


def listed(names: list[str], limit: int = 20) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(quote, names[:limit])) + more


def check_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"there are {count:,} columns, and the limit is {MAX_COLUMNS:,}: give the numbers as "
            "LIBSVM pairs, or as one column of lists"
        )


def check_named_once(names: Iterable[Any], wanted: Collection[str]) -> None:
    """A second column with the target's name would be fitted as its predictor."""
    counts = Counter(str(name).strip() for name in names)
    for name in wanted if len(wanted) == 1 else ():
        if counts[name] > 1:
            raise InputError(f"{counts[name]} columns are named {name!r}: rename all but one")


def unique_names(names: Iterable[Any]) -> list[str]:
    """Trimmed names, with blank ones named by position and repeated ones numbered."""
    taken: dict[str, None] = {}
    for position, raw in enumerate(names, 1):
        name = str(raw).strip() or f"column{position}"
        while name in taken:
            name += f"_{position}"
        taken[name] = None
    return list(taken)


def plain_columns(batch: pa.Table | pa.RecordBatch) -> dict[str, arrow.Array]:
    """The columns of an Arrow table in the few types that the rest of the library reads."""
    check_width(batch.num_columns)
    while any(map(pa.types.is_struct, batch.schema.types)):
        batch = pa.table(batch).flatten()
    return dict(zip(unique_names(batch.column_names), map(_plain, batch.columns), strict=True))


def _plain(column: arrow.Array) -> arrow.Array:
    kind, types = column.type, pa.types
    if kind in (pa.large_string(), pa.float64()):
        return column
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(column.cast(kind.storage_type))
    if types.is_dictionary(kind):
        if any(chunk.dictionary.null_count for chunk in arrow.chunks(column)):
            column = arrow.decoded(column).dictionary_encode()  # Arrow could not join such chunks
        # Codes are kept: they say that the column is a category, and are quick to read.
        values = _plain(pa.nulls(0, kind.value_type)).type
        return column.cast(pa.dictionary(pa.int32(), values, kind.ordered))
    if types.is_string(kind) or types.is_string_view(kind) or types.is_time(kind):
        return column.cast(pa.large_string())
    if "binary" in str(kind) and not types.is_nested(kind):
        return column.cast(pa.large_binary())
    if types.is_duration(kind):
        seconds = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}[kind.unit]
        return arrow.from_numpy(arrow.to_numpy(column.cast(pa.int64())) * seconds)
    if types.is_decimal(kind) and not kind.scale:  # databases' ids, whose digits a float would lose
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
        return column.cast(pa.large_string())
    return column.cast(pa.float64()) if types.is_decimal(kind) or types.is_float16(kind) else column
