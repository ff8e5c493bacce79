"""Tells a file's format by its content, and reads those that are not delimited text."""

import io
import json
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import fold, quote
from ogive.read.delimited import read_delimited, read_rows
from ogive.read.dialect import find_dialect, first_rows
from ogive.read.files import File
from ogive.read.frames import flat_records, record_columns
from ogive.read.labelled_text import FASTTEXT_START, fasttext_columns
from ogive.read.layout import HEAD_ROWS
from ogive.read.table import Table, plain_columns
from ogive.read.totals import tidy

LIBSVM_TARGET, LIBSVM_FEATURES = "label", "features"

_VALUE = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LIBSVM_ROW = rf"{_VALUE}(?:[ \t]+\d{{1,9}}:{_VALUE})*"
_LIBSVM_START = re.compile(rf"(?:\s|#.*\n|{_VALUE}[ \r]*\n)*+[-+\d.,]+[ \t]+(?:\d+|qid):{_VALUE}\s")
_JSON_START = re.compile(r'(?:\s|(?:#|//|```).*\n)*+(\[\s*)?\{\s*["}]')
_TABLE_NAME = re.compile(r"(?i)\.[ct]sv(\.\w+)?$")
_PARQUET, _WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LINES_BYTES, _PARQUET_BYTES, _KEYS_JUDGED = 8 << 20, 16 << 20, 1 << 17


def read_file(file: File, blank: Table, wanted: Collection[str]) -> Iterator[Table]:
    """The file's batches: `blank` with columns. At least one comes, even with no rows."""
    if file.starts_with(_PARQUET):
        return _parquet(file, blank)
    if file.starts_with(*_WORKBOOKS):
        return tidy(_workbook(file, blank, wanted))
    if file.encoding.startswith("windows"):
        blank.notes.remark(f"{file.name} is not UTF-8; it is read as {file.encoding} (--encoding)")
    if _JSON_START.match(file.head):
        return _json(file, blank)
    if FASTTEXT_START.match(file.head):
        return (replace(blank, columns=fasttext_columns(run, n)) for n, run in _lines(file))
    if (name := blank.options.document) and _is_plain_lines(file, name):
        return (replace(blank, columns={name: arrow.from_strings(run)}) for _, run in _lines(file))
    if _LIBSVM_START.match(file.head[:10_000] + "\n"):
        return _libsvm(file, blank)
    return tidy(read_delimited(file, blank, wanted))


def _is_plain_lines(file: File, name: str) -> bool:
    """Whether nothing marks a table: not the file's name, a header with `name`, or even columns."""
    cells = re.split(r'[\t;|,]|" "', re.split("[\r\n]", file.head.lstrip(), maxsplit=1)[0])
    if _TABLE_NAME.search(file.path) or fold(name) in (fold(cell).strip('"') for cell in cells):
        return False
    dialect = find_dialect(file, [name])
    widths = [len(row) for row in first_rows(file, dialect) if row]
    is_even = len(widths) > 2 and min(widths) == max(widths) > 1
    return bool(widths) and (dialect["delimiter"] == " " or not is_even)


def expected_rows(files: list[File]) -> float:
    """About how many rows there are, if all the files are like the first."""
    first = files[0]
    if first.starts_with(_PARQUET):
        from pyarrow.parquet import read_metadata

        per_byte = read_metadata(first.path).num_rows / os.path.getsize(first.path)
    elif first.starts_with(*_WORKBOOKS):
        per_byte = 0
    else:  # a compressed file has more than this
        per_byte = len(first.first_lines) / max(len(first.head.encode()), 1)
    return per_byte * sum(os.path.getsize(file.path) for file in files)


def _parquet(file: File, blank: Table) -> Iterator[Table]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(file.path, buffer_size=1 << 16, pre_buffer=False) as parquet:
        # pandas stores a frame's index as a column.
        names = [n for n in parquet.schema_arrow.names if not n.startswith("__index_level_")]
        if not parquet.metadata.num_rows:
            yield replace(blank, columns=plain_columns(parquet.read(names)))
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        stored = max((group.total_byte_size / (group.num_rows or 1) for group in groups), default=0)
        length = (blank.options.batch_bytes or _PARQUET_BYTES) / max(stored, 8 * len(names))
        for batch in parquet.iter_batches(max(256, int(length)), columns=names):
            yield replace(blank, columns=plain_columns(batch))


def _workbook(file: File, blank: Table, wanted: Collection[str]) -> Iterator[Table]:
    import python_calamine as calamine

    def cells(sheet: str, rows: int | None = None) -> Iterator[list[str]]:
        grid = book.get_sheet_by_name(sheet, load_merged_cells=b"opendocument" not in raw[:100])
        values = grid.to_python(skip_empty_area=False, nrows=rows)
        for (top, left), (bottom, right) in grid.merged_cell_ranges or ():
            for row in values[top + 1 : bottom + 1] if left == right else ():
                row[left : left + 1] = values[top][left : left + 1]  # it holds for all its rows
        return ([str(value) for value in row] for row in values)

    def hits(sheet: str) -> tuple[int, bool]:
        found = {fold(cell) for row in cells(sheet, HEAD_ROWS) for cell in row} - {""}
        return len(found.intersection(map(fold, wanted))), bool(found)

    try:
        raw = Path(file.path).read_bytes()
        book = calamine.load_workbook(io.BytesIO(raw))
        sheet = book.sheet_names[0]
        if len(book.sheet_names) > 1:
            sheet = max(book.sheet_names, key=hits)
            blank.notes.remark(f"of {len(book.sheet_names)} sheets, {quote(sheet)} is read")
        rows = cells(sheet)
    except calamine.CalamineError as error:
        raise InputError(f"it is not a workbook that can be opened ({error})") from None
    # A workbook stores the heading 2024 as the number 2024.0.
    rows = ([cell.removesuffix(".0") for cell in row] if any(row) else [] for row in rows)
    return read_rows(rows, blank, wanted)


def _blocks(file: File) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first."""
    with file.text(newline=None) as text:
        number = 1
        while block := text.read(_LINES_BYTES) + text.readline():
            yield number, block.removesuffix("\n")
            number += block.count("\n")


def _lines(file: File) -> Iterator[tuple[int, list[str]]]:
    return ((number, block.split("\n")) for number, block in _blocks(file))


def _json(file: File, blank: Table) -> Iterator[Table]:
    if file.head.lstrip().startswith("["):
        with file.text() as text:
            yield replace(blank, columns=record_columns(_parsed(text.read(), 1)))
        return
    for first, block in _blocks(file):
        flat_records(_line_records(block[:_KEYS_JUDGED].rpartition("\n")[0], first))
        columns = _typed_json(block.encode()) or record_columns(_line_records(block, first))
        yield replace(blank, columns=columns)


def _line_records(block: str, first: int) -> list[Any]:
    lines = enumerate(block.split("\n"), first)
    return [_parsed(line, number) for number, line in lines if line.strip()]


def _typed_json(lines: bytes) -> dict[str, arrow.Array] | None:
    """None where Arrow cannot keep the values: "NA" among numbers, or ids beyond 63 bits."""
    from pyarrow.json import ParseOptions, read_json

    try:
        table = read_json(pa.BufferReader(lines))
        if (schema := pa.schema(map(_as_written, table.schema))) != table.schema:
            table = read_json(pa.BufferReader(lines), parse_options=ParseOptions(schema))
    except pa.ArrowInvalid:
        return None
    columns = plain_columns(table)
    floats = (arrow.to_numpy(c) for c in columns.values() if pa.types.is_floating(c.type))
    return None if any((values >= 2**63).any() for values in floats) else columns


def _as_written(field: pa.Field) -> pa.Field:
    """Arrow would turn strings that look like times into those of UTC."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_as_written, field.type)))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _parsed(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        near = quote(text[max(error.pos - 20, 0) : error.pos + 20])
        raise InputError(f"line {line} is not valid JSON, near {near}: {error.msg}") from None


def _libsvm(file: File, blank: Table) -> Iterator[Table]:
    """Rows of `label index:value ...`, as a column of labels and a column of maps."""
    for first, lines in _lines(file):
        rows = arrow.from_strings([line.partition("#")[0].strip() for line in lines])
        if len(bad := np.flatnonzero(~arrow.matches(rows, f"^({_LIBSVM_ROW})?$"))):
            raise InputError(
                f"line {first + bad[0]}, {quote(lines[bad[0]].strip())}, is not one label "
                "followed by index:value pairs"
            )
        rows = arrow.take(rows, np.flatnonzero(arrow.to_numpy(pc.binary_length(rows))))
        words = pc.ascii_split_whitespace(pc.replace_substring(rows, ":", " "))
        starts = arrow.to_numpy(words.offsets, np.int32, 0)
        pairs = np.delete(arrow.to_numpy(words.values), starts[:-1])
        offsets = (starts - np.arange(len(starts), dtype=np.int32)) // 2
        parts = (offsets, pairs[::2].astype(np.int32), pairs[1::2])
        features = pa.MapArray.from_arrays(*map(arrow.from_numpy, parts))
        labels = arrow.take(words.values, starts[:-1])
        yield replace(blank, columns={LIBSVM_TARGET: labels, LIBSVM_FEATURES: features})
