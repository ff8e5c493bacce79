"""Dask's arrays and frames as lists of delayed partitions, and back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from ogive.errors import InputError
from ogive.sources.cluster import Held


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "to_delayed")


def aligned(X: Any, **others: Any) -> list[list[Any]]:
    """The delayed partitions of X, then of each other argument, cut at the same rows."""
    import dask.array as da

    if X.ndim != 2:
        raise InputError(f"X must be 2-dimensional, and has {X.ndim} dimensions")
    columns, lengths = [_pieces(X)], None
    for name, value in others.items():
        if value is None or np.isscalar(value):
            columns.append([value] * len(columns[0]))
            continue
        if is_dask(value) and None in (known_lengths(X), known_lengths(value)):
            pieces = _pieces(value)
            if len(pieces) == len(columns[0]):  # their lengths are compared where they lie
                columns.append(pieces)
                continue
        lengths = lengths or known_lengths(X) or _measured(X).chunks[0]
        array = _measured(value) if is_dask(value) else da.from_array(np.asarray(value), -1)
        if len(array) != sum(lengths):
            raise InputError(f"{name} has {len(array)} rows, but X has {sum(lengths)} rows")
        columns.append(_pieces(array.rechunk({0: lengths})))
    return columns


def _is_array(data: Any) -> bool:
    return hasattr(type(data), "rechunk")  # a frame has an attribute for each of its columns


def _pieces(data: Any) -> list[Any]:
    if not _is_array(data):
        return list(data.to_delayed())
    return list((data.rechunk({1: -1}) if data.ndim > 1 else data).to_delayed().ravel())


def known_lengths(data: Any) -> tuple[int, ...] | None:
    return data.chunks[0] if _is_array(data) and not np.isnan(data.shape[0]) else None


def _measured(data: Any) -> Any:
    if not _is_array(data):
        return data.to_dask_array(lengths=True)
    return data if known_lengths(data) else data.copy().compute_chunk_sizes()


@contextmanager
def within_partition(number: int) -> Iterator[None]:
    """Messages count rows from the start of their partition."""
    try:
        yield
    except InputError as error:
        raise InputError(f"in partition {number}: {error}") from None


def lazy_rows(
    task: Callable[..., np.ndarray], like: np.ndarray, pieces: list[list[Any]], lengths: Any = None
) -> Any:
    """A Dask array of `task(a, b, ...)` over delayed pieces. `like` is the result for no rows."""
    import dask
    import dask.array as da

    job = dask.delayed(Held(task), name=f"ogive-model-{uuid4().hex}", traverse=False)
    results = [dask.delayed(_rows_of)(job, like, *row) for row in zip(*pieces, strict=True)]
    shapes = ((length, *like.shape[1:]) for length in lengths or [np.nan] * len(results))
    return da.concatenate(list(map(partial(da.from_delayed, meta=like), results, shapes)))


def _rows_of(job: Held, like: np.ndarray, rows: Any, *others: Any) -> np.ndarray:
    return job.part(rows, *others) if rows.shape[0] else like
