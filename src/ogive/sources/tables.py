"""A user's data as one table if that fits in memory, and otherwise as parts."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ogive.core import parallel
from ogive.core.memory import available_bytes, budget, fits, give_back, one_heap
from ogive.errors import InputError, OgiveWarning
from ogive.read import arrow
from ogive.read.formats import expected_rows
from ogive.read.source import Source, paths_of, read_table
from ogive.read.table import Notes, ReadOptions, Table
from ogive.sources.cluster import computed, connected
from ogive.sources.collections import is_dask
from ogive.sources.disk import Counted, Streamed
from ogive.sources.parts import Parts
from ogive.sources.spill import Spill

_HEAD_ROWS = 5000
_YET_TO_LOAD = 1e8  # compiled kernels and libraries
_LEAST_BATCH, _GOOD_BATCH, _LARGEST_BATCH = 4e6, 4e7, 1.6e8  # in bytes of `footprint`
_LARGEST_READ = 2.4e7  # allocators take larger buffers afresh from the system each time
_PROSE_BYTES = 40  # strings this long on average may become n-grams


class Tables(NamedTuple):
    """`parts(needed, numbers, outputs=1)` may give `numbers` as floats, and leaves room for
    `outputs` scores a row. Each part has notes of its own."""

    head: Table
    n_rows: float  # for files, an estimate
    parts: Callable[..., Parts]


def footprint(table: Table, outputs: int = 1) -> float:
    """About the memory that work on these rows takes: cells, values, a design and scores."""
    total = 32.0 * len(table) * (len(table.columns) + outputs - 1)
    for column in table.columns.values():
        is_nested = pa.types.is_nested(column.type)
        total += column.nbytes * (30 if _is_prose(column) else 5 if is_nested else 1)
    return total


def _is_prose(column: arrow.Array) -> bool:
    return arrow.is_text(column) and column.nbytes > _PROSE_BYTES * len(column)


@contextmanager
def opened(
    data: Any, wanted: Collection[str], options: ReadOptions,
    memory: Any = None, scheduler: str | None = None, outputs: int = 1,
) -> Iterator[Table | Tables]:  # fmt: skip
    """Inside the block the budget holds, and the parts last."""
    with budget(memory), connected(scheduler), ExitStack() as stack:
        if is_dask(data) or scheduler:
            yield _numbered(stack.enter_context(computed(_pieces(data, wanted, options))))
            return
        source: Source | Table
        if paths_of(data):
            source = Source(data, wanted, options)
            head, n_rows = _first_rows(source, outputs)
        else:
            head = source = read_table(data, wanted, options)
            n_rows = 0 if fits(footprint(head, outputs)) else len(head)
        if not n_rows:
            yield head
            return
        head = head.take(np.arange(min(len(head), _HEAD_ROWS)))
        if memory is not None and any(map(_is_prose, head.columns.values())):
            stack.enter_context(one_heap())  # it would slow the even batches of a plain table
        count, size = _working_room(memory)
        stack.enter_context(parallel.threads(count))
        spill = stack.enter_context(closing(Spill()))

        def parts(needed: Collection[str], numbers: Collection[str], outputs: int = 1) -> Parts:
            batches: Iterable[Table]
            if isinstance(source, Table):
                batches = [replace(source, notes=Notes())]
            else:
                cells = sum(column.nbytes for column in head.columns.values())
                length = min(size * cells / footprint(head, outputs) / 2, _LARGEST_READ)
                quick = replace(options, numbers=frozenset(numbers), batch_bytes=int(length) + 1)
                batches = (_with_columns(batch, needed) for batch in source.batches(quick))
            return Streamed(_cut(batches, size, outputs), spill, n_rows)

        yield Tables(head, n_rows, parts)


def _first_rows(source: Source, outputs: int) -> tuple[Table, float]:
    """All the rows and 0, if they fit. Else the first, and about how many there are."""
    batches, n_rows, needed, expected = [], 0, 0.0, 0.0
    room = None
    with closing(source.batches()) as reader:
        for batch in reader:
            batches.append(batch)
            n_rows, needed = n_rows + len(batch), needed + footprint(batch, outputs)
            if not n_rows or (room is None and fits(needed + _YET_TO_LOAD) and needed < 2**26):
                continue
            room = room or available_bytes() - _YET_TO_LOAD
            expected = max(expected or expected_rows(source.files), n_rows)
            if needed * expected / n_rows > room:
                return next(filter(len, batches)), expected
    return source.joined(batches), 0


def _working_room(memory: Any) -> tuple[int, float]:
    """How many threads to use, and the footprint of a batch."""
    give_back()
    room = available_bytes() - _YET_TO_LOAD
    if memory is not None and room < 8 * _LEAST_BATCH:
        short = (8 * _LEAST_BATCH - room) / 1e6
        message = f"memory={memory} is about {short:,.0f} MB less than this process needs at least"
        warnings.warn(message, OgiveWarning, stacklevel=5)
    count = int(np.clip(room / (4 * _GOOD_BATCH), 1, parallel.thread_count()))
    return count, float(np.clip(room / (2 * count + 2), _LEAST_BATCH, _LARGEST_BATCH))


def _cut(batches: Iterable[Table], size: float, outputs: int) -> Iterator[Counted]:
    """Batches of bounded size. Each takes the notes that the reader has made since the last."""
    for batch in batches:
        count = round(footprint(batch, outputs) / size) or 1
        ends = len(batch) * np.arange(count + 1) // count
        for start, end in pairwise(ends):
            if end > start:
                part = batch if count == 1 else batch.take(np.arange(start, end))
                yield replace(part, notes=batch.notes.handed_over()), len(part)


def _pieces(data: Any, wanted: Collection[str], options: ReadOptions) -> list[Any]:
    """A delayed (number, table) for each partition of a frame, or each file."""
    import dask

    if is_dask(data):
        if not hasattr(data, "columns") and len(wanted) != 1:
            raise InputError("a Dask array has no named columns: give a frame, or use an estimator")
        inputs = list(data.to_delayed())
    elif not (inputs := paths_of(data)) or "-" in inputs:
        raise InputError(
            "with a scheduler, the data is a Dask frame or files that workers can read"
        )
    else:
        inputs = list(map(os.path.abspath, inputs))
    read = dask.delayed(partial(_read_piece, list(wanted), options), pure=False)
    return [read(number, piece) for number, piece in enumerate(inputs)]


def _read_piece(wanted: list[str], options: ReadOptions, number: int, data: Any) -> Any:
    return number, read_table(data, wanted, options)


def _numbered(parts: Parts) -> Tables:
    """Rows are numbered through all the partitions."""
    lengths = parts.fold(_length)
    if not (n_rows := sum(lengths)):
        raise InputError("the data has no rows")
    parts = parts.map(partial(_placed, list(accumulate(lengths, initial=0))))
    head = parts.fold(_head)[0]
    return Tables(head, n_rows, lambda *_: parts)


def _length(piece: tuple[int, Table]) -> list[int]:
    return [len(piece[1])]


def _placed(starts: list[int], piece: tuple[int, Table]) -> Table:
    number, table = piece
    notes = Notes() + table.notes
    return replace(table, positions=range(starts[number], starts[number + 1]), notes=notes)


def _head(table: Table) -> list[Table]:
    is_first = len(table) and not table.row_numbers()[0]
    return [table.take(np.arange(min(len(table), _HEAD_ROWS)))] if is_first else []


def _with_columns(table: Table, names: Iterable[str]) -> Table:
    """A batch of JSON Lines has no column for a key that its records all lack."""
    absent = {name: pa.nulls(len(table)) for name in names if not table.lookup(name)}
    return replace(table, columns=table.columns | absent) if absent else table
