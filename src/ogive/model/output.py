"""Writes files whole or not at all, and tables that stay text in a spreadsheet."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv

from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import spell

PathLike = str | os.PathLike[str]

_BATCH_ROWS = 20_000
_FORMULA = r"(?s)^(\s*[-+=@].|[\t\r])"
_NUMBER = r"^\s*[-+][\d.,]+(e[-+]?\d+)?%?\s*$"


def check_output(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is an input."""
    name = os.fspath(path)
    if os.path.isdir(name):
        raise InputError(f"cannot write {name}: it is a folder")
    if not os.path.isdir(folder := os.path.dirname(name) or "."):
        raise InputError(f"cannot write {name}: there is no folder {folder}")
    for source in inputs if os.path.isfile(name) else ():
        with suppress(OSError):
            if os.path.samestat(os.stat(name), os.stat(0 if source == "-" else source)):
                raise InputError(
                    f"{name} is an input, so it is not written over: choose another name"
                )


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is complete and on disk."""
    if path == "-":
        raise InputError("only tables go to standard output: give a file's name, not -")
    check_output(path, inputs)
    final = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(final), f".ogive-{os.urandom(6).hex()}.tmp")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device
            with open(path, "wb") as file:
                yield file
            return
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, final)
    except OSError as error:
        raise InputError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            os.unlink(draft)


def write_table(batches: Iterable[dict[str, Any]], file: BinaryIO, name: str = "") -> None:
    """Write NumPy or Arrow columns as CSV, or in the format that the end of `name` asks for."""
    tables = (pa.table(list(map(_arrow, own.values())), names=list(own)) for own in batches)
    suffix = os.path.splitext(name)[1].lower()
    if suffix == ".parquet":
        from pyarrow.parquet import ParquetWriter

        first = next(tables)
        with ParquetWriter(file, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table.cast(first.schema))
    elif suffix in (".jsonl", ".ndjson"):
        for batch in (batch for table in tables for batch in table.to_batches(_BATCH_ROWS)):
            lines = (
                json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in batch.to_pylist()
            )
            file.write("".join(lines).encode())
    elif suffix in (".json", ".xlsx", ".xls", ".gz", ".zip"):
        raise InputError(f"cannot write {name}: the formats are .csv, .tsv, .jsonl and .parquet")
    else:
        separator = "\t" if suffix == ".tsv" else ","
        for place, table in enumerate(tables):
            if not place:
                _write_csv([arrow.from_strings([n]) for n in table.column_names], file, separator)
            _write_csv(table.columns, file, separator)


def _arrow(column: Any) -> arrow.Array:
    if not isinstance(column, np.ndarray):
        return arrow.decoded(column)
    if column.dtype.kind in "iuf":
        return arrow.from_numpy(column)
    labels: dict[Any, int] = {}
    codes = np.array([labels.setdefault(value, len(labels)) for value in column.tolist()], int)
    return arrow.take(arrow.from_strings(list(map(spell, labels))), codes)


def _defused(cells: arrow.Array) -> arrow.Array:
    """Text with an apostrophe before whatever a spreadsheet would run as a formula."""
    if not (arrow.is_text(cells) and arrow.contains(cells, "-+=@\t\r")):
        return cells
    risky = arrow.matches(cells, _FORMULA) & ~arrow.matches(cells, _NUMBER)
    pairs = zip(risky.tolist(), cells.to_pylist(), strict=True)
    return arrow.from_strings(["'" * flag + (cell or "") for flag, cell in pairs])


def _write_csv(columns: list[arrow.Array], file: BinaryIO, separator: str) -> None:
    """Arrow quotes all text or none."""
    quotes = any(arrow.contains(c, separator + ';"\r\n') for c in filter(arrow.is_text, columns))
    style = "needed" if quotes else "none"
    options = WriteOptions(include_header=False, delimiter=separator, quoting_style=style)
    table = pa.table(list(map(_defused, columns)), [""] * len(columns))
    try:
        for batch in filter(len, table.to_batches()):  # for an empty one, Arrow writes stale bytes
            write_csv(batch, file, options)
    except pa.ArrowException as error:
        raise InputError(f"a kept column needs .parquet or .jsonl output: {error}") from None
