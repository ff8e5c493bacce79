"""The one door for users' data: paths, globs, standard input and frames."""

import csv
import glob
import os
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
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
        expected: set[str] = set()
        for file in self.files:
            found: set[str] = set()
            with _reading(file):
                own = replace(blank, origin=file.name, from_file=True)
                for batch in read_file(file, own, self.wanted):
                    yield replace(batch, positions=range(start, start + len(batch)))
                    start += len(batch)
                    found.update(batch.columns)
            found = set(map(fold, found))
            if odd := sorted(found ^ (expected := expected or found)):
                both = f"{self.files[0].name} and {file.name}"
                raise InputError(f"{both} differ: only one has the column {odd[0]!r}")

    def joined(self, batches: list[Table]) -> Table:
        table = batches[0] if len(batches) == 1 else concatenate(batches)
        return without_sums(table) if self.files else table


@contextmanager
def _reading(file: File) -> Iterator[None]:
    """Whatever stops the read is told as a fault of this file."""
    file.check_unchanged()
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"cannot read {file.name}: it is not a workbook, Parquet or text in {file.encoding}; "
            "unpack it if it is an archive, or give --encoding"
        ) from None
    except (InputError, OSError, LookupError, csv.Error, pa.ArrowException) as error:
        file.check_unchanged()
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {file.name}: {cause}") from None
    file.check_unchanged()


def concatenate(batches: list[Table]) -> Table:
    marks = {batch.decimal: batch.origin for batch in batches if batch.decimal}
    if len(marks) > 1 and not batches[0].options.decimal:
        raise InputError(
            f"{marks[',']} has decimal commas and {marks['.']} has points: save them alike"
        )
    parts = [(_respelt(batch, batches[0]), pa.nulls(len(batch))) for batch in batches]
    columns = {
        name: _join([own.get(name, absent) for own, absent in parts])
        for name in dict.fromkeys(name for own, _ in parts for name in own)
    }
    return replace(batches[0], columns=columns, positions=None, decimal=next(iter(marks), None))


def read_table(
    data: Any, wanted: Collection[str] = (), options: ReadOptions | None = None
) -> Table:
    """All the rows of a file or frame, untyped where the input is."""
    if isinstance(data, Table):
        return replace(data, columns=dict(data.columns))  # a fit blanks the columns it is done with
    source = Source(data, wanted, options)
    return source.joined(list(source.batches()))


def _respelt(batch: Table, first: Table) -> dict[str, arrow.Array]:
    return {first.lookup(name) or name: column for name, column in batch.columns.items()}


def _join(parts: list[arrow.Array]) -> arrow.Array:
    """One column from its parts, whose types differ where each file or batch chose its own."""
    kinds = {part.type for part in parts if part.null_count < len(part)} or {parts[0].type}
    try:
        schemas = [pa.schema({"": kind}) for kind in kinds]
        return _chunked(parts, pa.unify_schemas(schemas, promote_options="permissive").types[0])
    except pa.ArrowException:  # no type holds all the values exactly, but text does
        return _chunked(parts, pa.large_string())


def _chunked(parts: list[arrow.Array], kind: pa.DataType) -> arrow.Array:
    parts = [
        p if p.type == kind else p.cast(kind) if p.null_count < len(p) else pa.nulls(len(p), kind)
        for p in parts
    ]
    return pa.chunked_array([chunk for part in parts for chunk in arrow.chunks(part)], kind)
