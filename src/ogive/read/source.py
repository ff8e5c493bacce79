"""The one door for users' data: paths, globs, standard input and frames."""

import csv
import glob
import os
from collections.abc import Collection, Generator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import fold
from ogive.read.files import File
from ogive.read.formats import read_file
from ogive.read.frames import frame_columns
from ogive.read.table import Notes, ReadOptions, Table
from ogive.read.totals import without_sums


def paths_of(data: Any) -> list[str]:
    """The files that a path, a glob or a list of Path objects names; none for anything else."""
    if isinstance(data, list | tuple) and data and all(isinstance(p, os.PathLike) for p in data):
        return [path for pattern in data for path in paths_of(pattern)]
    if not isinstance(data, str | os.PathLike):
        return []
    pattern = os.path.expanduser(os.fsdecode(data))
    if pattern == "-" or os.path.exists(pattern):
        return [pattern]
    if paths := sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True))):
        return paths
    raise InputError(f"there is no file {pattern!r}")


class Source:
    """An input that can be read in batches, any number of times.

    `wanted` are the names that the caller will ask for. They help to find the header, the sheet
    and the column that a bare list of values stands for.
    """

    def __init__(
        self, data: Any, wanted: Collection[str] = (), options: ReadOptions | None = None
    ) -> None:
        self.data, self.wanted, self.options = data, wanted, options or ReadOptions()
        self.files = [File(path, self.options.encoding) for path in paths_of(data)]

    def batches(self, options: ReadOptions | None = None) -> Generator[Table, None, None]:
        """At least one batch. Those of one pass share their `notes`."""
        blank = Table({}, options=options or self.options, notes=Notes())
        if not self.files:
            yield replace(blank, columns=frame_columns(self.data, self.wanted))
        start = 0
        names: dict[str, set[str]] = {}
        for file in self.files:
            file.check_unchanged()
            try:
                for batch in read_file(
                    file, replace(blank, origin=file.name, from_file=True), self.wanted
                ):
                    yield replace(batch, positions=range(start, start + len(batch)))
                    start += len(batch)
                    names.setdefault(file.name, set()).update(batch.columns)
            except (
                InputError,
                OSError,
                UnicodeError,
                LookupError,
                csv.Error,
                pa.ArrowException,
            ) as error:
                file.check_unchanged()
                cause = getattr(error, "strerror", None) or error
                raise InputError(f"cannot read {file.name}: {cause}") from None
            file.check_unchanged()
            _check_same_columns({name: names[name] for name in (self.files[0].name, file.name)})

    def read(self) -> Table:
        """All the rows."""
        return self.joined(list(self.batches()))

    def joined(self, batches: list[Table]) -> Table:
        table = batches[0] if len(batches) == 1 else concatenate(batches)
        return without_sums(table) if self.files else table


def concatenate(batches: list[Table]) -> Table:
    found: dict[str, set[str]] = {}
    for batch in batches:
        found.setdefault(batch.origin, set()).update(batch.columns)
    _check_same_columns(found)
    names = {name: None for batch in batches for name in _respelt(batch, batches[0])}
    parts = [_respelt(batch, batches[0]) for batch in batches]
    columns = {
        name: _join(
            [part.get(name, pa.nulls(len(b))) for part, b in zip(parts, batches, strict=True)]
        )
        for name in names
    }
    marks = {batch.decimal for batch in batches} - {None}
    decimal = marks.pop() if len(marks) == 1 else None
    return replace(batches[0], columns=columns, positions=None, decimal=decimal)


def read_table(
    data: Any, wanted: Collection[str] = (), options: ReadOptions | None = None
) -> Table:
    """All the rows of a file or frame, untyped where the input is."""
    if isinstance(data, Table):
        return replace(data, columns=dict(data.columns))  # a fit blanks the columns it is done with
    return Source(data, wanted, options).read()


def _respelt(batch: Table, first: Table) -> dict[str, arrow.Array]:
    return {first.lookup(name) or name: column for name, column in batch.columns.items()}


def _check_same_columns(names: dict[str, set[str]]) -> None:
    (first, expected), *others = ((origin, {*map(fold, own)}) for origin, own in names.items())
    for origin, found in others:
        if odd := sorted(expected ^ found):
            raise InputError(f"{first} and {origin} differ: only one has the column {odd[0]!r}")


def _join(parts: list[arrow.Array]) -> arrow.Array:
    """One column from its parts, whose types differ where each file or batch chose its own."""
    typed = [part for part in parts if part.null_count < len(part)] or parts[:1]
    kind = typed[0].type
    if any(part.type != kind for part in typed):
        kind = pa.float64() if all(map(arrow.is_number, typed)) else pa.large_string()
    parts = [
        p.cast(kind, safe=False) if p.null_count < len(p) else pa.nulls(len(p), kind) for p in parts
    ]
    return pa.chunked_array([c for part in parts for c in getattr(part, "chunks", [part])], kind)
