"""Writes files whole or not at all, and tables that stay text in a spreadsheet."""

import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
    draft = os.path.join(os.path.dirname(final), f".ogive-{secrets.token_hex(6)}.tmp")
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
        for place, table in enumerate(tables):
            _write_csv(table, file, "\t" if suffix == ".tsv" else ",", with_header=not place)


def _arrow(column: Any) -> arrow.Array:
    if not isinstance(column, np.ndarray):
        return arrow.decoded(column)
    if column.dtype.kind in "iuf":
        return arrow.from_numpy(column)
    labels: dict[Any, int] = {}
    codes = np.array([labels.setdefault(value, len(labels)) for value in column.tolist()], int)
    return arrow.take(arrow.from_strings(list(map(spell, labels))), codes)


def _csv_cells(column: arrow.Array, separator: str) -> arrow.Array:
    """Cells as text: quoted where needed, and with an apostrophe before any formula."""
    cells = column.cast(pa.large_string())
    if not arrow.is_text(column) or not arrow.contains(cells, '-+=@\t\r\n,;"'):
        return cells
    risky = arrow.matches(cells, _FORMULA) & ~arrow.matches(cells, _NUMBER)
    if risky.any():
        pairs = zip(risky.tolist(), cells.to_pylist(), strict=True)
        cells = arrow.from_strings(["'" * flag + (cell or "") for flag, cell in pairs])
    cells = pc.replace_substring(cells, '"', '""')
    return pc.replace_substring_regex(cells, f'(?s)^(.*[{separator};"\r\n].*)$', r'"\1"')


def _write_csv(table: pa.Table, file: BinaryIO, separator: str, with_header: bool) -> None:
    header = _csv_cells(arrow.from_strings(table.column_names), separator).to_pylist()
    file.write(f"{separator.join(header)}\n".encode() * with_header)
    between = arrow.from_strings([separator])[0]
    for batch in filter(len, table.to_batches(_BATCH_ROWS)):
        cells = [_csv_cells(column, separator) for column in batch.columns]
        lines = pc.binary_join_element_wise(*cells, between, null_handling="replace")
        file.write(("\n".join(lines.to_pylist()) + "\n").encode())
