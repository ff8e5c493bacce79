"""The quick way through a large delimited file: whole lines are shared among threads, and
columns that are known to hold numbers are never made into strings."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import takewhile
from operator import itemgetter

import numpy as np
import pyarrow as pa

from ogive.core.parallel import map_lazily
from ogive.kernels import cells
from ogive.read import arrow
from ogive.read.dialect import Dialect
from ogive.read.table import ReadOptions

Columns = dict[str, arrow.Array]

_FOOT_BYTES = 1 << 16  # the last lines stay strings, since totals and notes are looked for there


def plain_batches(
    stream: pa.NativeFile, names: list[str], dialect: Dialect, options: ReadOptions
) -> Iterator[tuple[Columns, int]]:
    """Batches with their sizes in bytes. They end where the lines stop being plain."""
    numeric = np.array([name in options.numbers for name in names])
    task = partial(_columns, names, ord(dialect["delimiter"]), "quoting" not in dialect, numeric)
    with closing(map_lazily(task, _chunks(stream, options.batch_bytes))) as batches:
        yield from takewhile(itemgetter(1), batches)


def _chunks(stream: pa.NativeFile, size: int) -> Iterator[tuple[np.ndarray, bool]]:
    """Runs of whole lines, and whether each is the last."""
    rest = np.empty(0, np.uint8)
    while True:
        length = len(rest) + size + _FOOT_BYTES
        room = np.frombuffer(pa.allocate_buffer(length + cells.PADDING), np.uint8)
        room[: len(rest)] = rest
        data = room[: len(rest) + stream.readinto(room[len(rest) : length])]
        if len(data) == len(rest):
            room[len(rest)] = ord("\n")
            yield room[: len(rest) + (rest[-1:].tobytes() not in b"\n")], True
            return
        near = max(len(data) - 4 * _FOOT_BYTES, 0)
        cut = data[near:-_FOOT_BYTES].tobytes().rfind(b"\n") + 1
        if near and not cut:  # a line this long is left to Arrow
            yield data[:0], False
        cut += near * bool(cut)
        rest = data[cut:].copy()
        if cut:
            yield data[:cut], False


def _columns(
    names: list[str], separator: int, quoting: bool, numeric: np.ndarray,
    chunk: tuple[np.ndarray, bool],
) -> tuple[Columns, int]:  # fmt: skip
    data, is_last = chunk
    n_rows, numeric = cells.count_lines(data), numeric & (not is_last)
    while True:
        slots = np.where(numeric, numeric.cumsum() - 1, -(~numeric).cumsum())
        numbers = np.empty((numeric.sum(), n_rows))
        spans, spoiled = np.empty(((~numeric).sum(), n_rows, 2), np.int64), numeric & False
        if not (
            n_rows and cells.split_cells(data, separator, quoting, slots, numbers, spans, spoiled)
        ):
            return {}, 0
        if not spoiled.any():
            break
        numeric = numeric & ~spoiled
    try:
        columns = [
            arrow.from_numpy(numbers[k]) if k >= 0 else _strings(data, spans[~k]) for k in slots
        ]
    except pa.ArrowInvalid:  # not UTF-8
        return {}, 0
    return dict(zip(names, columns, strict=True)), len(data)


def _strings(data: np.ndarray, spans: np.ndarray) -> pa.Array:
    offsets = np.r_[0, (spans[:, 1] - spans[:, 0]).cumsum()]
    cells.copy_spans(data, spans, text := np.empty(offsets[-1], np.uint8))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    array = pa.Array.from_buffers(pa.large_string(), len(spans), buffers)
    array.validate(full=True)
    return array
