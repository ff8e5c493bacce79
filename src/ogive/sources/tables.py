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
from ogive.read.source import Source, concatenate, paths_of, read_table
from ogive.read.table import Notes, ReadOptions, Table
from ogive.sources.cluster import computed, connected
from ogive.sources.collections import is_dask
from ogive.sources.disk import Counted, Streamed
from ogive.sources.parts import Parts
from ogive.sources.spill import Spill

_HEAD_ROWS, _SAMPLE_ROWS = 5000, (500, 8000)
_YET_TO_LOAD = 1e8  # compiled kernels and libraries
_LEAST_BATCH, _GOOD_BATCH, _LARGEST_BATCH = 4e6, 4e7, 1.6e8  # in bytes of `footprint`
_LARGEST_READ = 2.4e7  # allocators take larger buffers afresh from the system each time
_PROSE_BYTES = 40  # strings this long on average may become n-grams


class Tables(NamedTuple):
    """`parts(needed, numbers)` may give `numbers` as floats. Each part has notes of its own."""

    head: Table
    n_rows: float  # for files, an estimate
    parts: Callable[[Collection[str], Collection[str]], Parts]


def footprint(table: Table) -> float:
    """About the memory that a fit takes for these rows: cells, values, features and a design."""
    total = 32.0 * len(table) * len(table.columns)
    for column in table.columns.values():
        is_nested = pa.types.is_nested(column.type)
        total += column.nbytes * (30 if _is_prose(column) else 5 if is_nested else 1)
    return total


def _is_prose(column: arrow.Array) -> bool:
    return arrow.is_text(column) and column.nbytes > _PROSE_BYTES * len(column)


@contextmanager
def opened(
    data: Any, wanted: Collection[str], options: ReadOptions,
    memory: Any = None, scheduler: str | None = None,
) -> Iterator[Table | Tables]:  # fmt: skip
    """Inside the block the budget holds, and the parts last."""
    with budget(memory), connected(scheduler), ExitStack() as stack:
        if is_dask(data) or scheduler:
            parts = stack.enter_context(computed(_pieces(data, wanted, options)))
            yield _numbered(parts)
            return
        source: Source | Table
        if paths_of(data):
            source = Source(data, wanted, options)
            head, n_rows = _first_rows(source)
        else:
            head = source = read_table(data, wanted, options)
            n_rows = 0 if fits(footprint(head)) else len(head)
        if not n_rows:
            yield head
            return
        head = head.take(np.arange(min(len(head), _HEAD_ROWS)))
        if memory is not None and any(map(_is_prose, head.columns.values())):
            stack.enter_context(one_heap())  # it would slow the even batches of a plain table
        count, size = _working_room(memory)
        stack.enter_context(parallel.threads(count))
        spill = stack.enter_context(closing(Spill()))

        def parts_of(needed: Collection[str], numbers: Collection[str]) -> Parts:
            def batches() -> Iterable[Table]:
                if isinstance(source, Table):
                    return [replace(source, notes=Notes())]
                stored = sum(column.nbytes for column in head.columns.values()) / footprint(head)
                quick = replace(
                    options,
                    numbers=frozenset(numbers),
                    batch_bytes=int(min(size * stored / 2, _LARGEST_READ)),
                )
                return (_with_columns(batch, needed) for batch in source.batches(quick))

            return Streamed(_cut(batches(), size), spill, n_rows)

        yield Tables(head, n_rows, parts_of)


def _first_rows(source: Source) -> tuple[Table, float]:
    """All the rows and 0, if they fit. Else the first, and about how many there are."""
    batches, n_rows, needed, expected = [], 0, 0.0, 0.0
    room = None
    with closing(source.batches()) as reader:
        for batch in reader:
            batches.append(batch)
            n_rows, needed = n_rows + len(batch), needed + footprint(batch)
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


def _cut(batches: Iterable[Table], size: float) -> Iterator[Counted]:
    """Batches of bounded size. Each takes the notes that the reader has made since the last."""
    for batch in batches:
        count = round(footprint(batch) / size) or 1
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


def chances(keys: np.ndarray, seed: int = 0) -> np.ndarray:
    """A number in [0, 1) for each integer key, as if at random: SplitMix64's mixing."""
    bits = (keys.astype(np.uint64) + np.uint64(seed << 40 & 2**64 - 1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return (bits >> np.uint64(11)) * 2.0**-53


def sampler(tables: Tables) -> Callable[[Table], Table]:
    """Takes a part's share of a sample of all rows: at least its first row."""
    size = np.clip(5e7 * len(tables.head) / footprint(tables.head), *_SAMPLE_ROWS)
    return partial(_sample, size, tables.n_rows)


def _sample(size: float, expected: float, table: Table) -> Table:
    """Rows beyond those expected are taken ever more thinly, so the sample stays small."""
    places = table.row_numbers()
    chosen = chances(places, 1 << 20) < size / max(expected, places[-1])
    chosen[:1] = True
    return table.take(np.flatnonzero(chosen))


def joined(samples: list[Table], head: Table) -> Table:
    """Some rows of each part, as one table that still knows their places."""
    positions = np.concatenate([sample.row_numbers() for sample in samples])
    table = concatenate(samples)
    columns = {name: arrow.whole(column) for name, column in table.columns.items()}
    for name in filter(lambda name: arrow.is_text(head[name]), columns.keys() & head.columns):
        columns[name] = columns[name].cast(pa.large_string())  # some came as floats
    return replace(table, columns=columns, positions=positions, notes=Notes())


def _with_columns(table: Table, names: Iterable[str]) -> Table:
    """A batch of JSON Lines has no column for a key that its records all lack."""
    absent = {name: pa.nulls(len(table)) for name in names if not table.lookup(name)}
    return replace(table, columns=table.columns | absent) if absent else table
