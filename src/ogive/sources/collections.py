"""Dask's arrays and frames as delayed partitions, and back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from ogive.core.device import on_host
from ogive.errors import InputError
from ogive.sources.cluster import Held


class Partition(NamedTuple):
    """Some rows of X, and the same rows of each other argument."""

    number: int
    X: Any
    sides: dict[str, Any]


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "to_delayed")


def at_hand(*values: Any) -> tuple[Any, ...]:
    """The values, with those that are Dask's computed together, so that their rows match."""
    if not any(map(is_dask, values)):
        return values
    import dask

    _check_in_step(values)
    return dask.compute(*values, traverse=False)


def partitions(X: Any, **sides: Any) -> list[Any]:
    """A delayed `Partition` for each of X's.

    Dask optimises each collection by itself. It would then repeat a merge or a shuffle for X and
    for y, with the rows in another order each time. So they are optimised as one, or not at all.
    """
    import dask

    given = [X, *(side for side in sides.values() if not _is_constant(side))]
    _check_in_step(given)
    if all(_is_frame(own) and own.npartitions == X.npartitions for own in given):
        rows = X.map_partitions(
            _listed, *sides.values(), meta=(None, object),
            align_dataframes=False, enforce_metadata=False, transform_divisions=False,
        ).to_delayed()  # fmt: skip
    else:
        columns = (_cut_like(X, name, side) for name, side in sides.items())
        rows = map(list, zip(_pieces(X), *columns, strict=True))
    numbered = dask.delayed(_partition, pure=False)
    return [numbered(number, list(sides), row) for number, row in enumerate(rows)]


def _check_in_step(values: Sequence[Any]) -> None:
    """An array's graph was optimised as it was made, so it may hold a shuffle of its own. Those
    that order the rows by chance, on disk or between workers, each have a barrier task."""
    given = [value for value in values if not _is_constant(value)]
    if all(map(_is_frame, given)):
        return
    graphs = (value.__dask_graph__() if is_dask(value) else () for value in given)
    if len({frozenset(key for key in graph if "barrier-" in str(key)) for graph in graphs}) > 1:
        raise InputError(
            "the rows of X and y cannot be matched: Dask would repeat a merge or a shuffle for "
            "each, in another order. Pass columns of one Dask frame, or persist() the frame first"
        )


def _is_constant(side: Any) -> bool:
    return side is None or np.isscalar(side)


def _is_array(data: Any) -> bool:
    return hasattr(type(data), "rechunk")  # a frame has an attribute for each of its columns


def _is_frame(data: Any) -> bool:
    return is_dask(data) and not _is_array(data)


def _listed(*pieces: Any) -> list[Any]:
    return list(pieces)


def _partition(number: int, names: list[str], row: list[Any]) -> Partition:
    sides = (side if _is_constant(side) else np.asarray(side) for side in row[1:])
    return Partition(number, row[0], dict(zip(names, sides, strict=True)))


def _pieces(data: Any) -> list[Any]:
    if _is_array(data) and data.ndim > 1:
        data = data.rechunk({1: -1})
    pieces = data.to_delayed(optimize_graph=False)
    return list(pieces.ravel() if _is_array(data) else pieces)


def _cut_like(X: Any, name: str, side: Any) -> list[Any]:
    import dask
    import dask.array as da

    count = X.numblocks[0] if _is_array(X) else X.npartitions
    if _is_constant(side):
        return [side] * count
    is_lazy = is_dask(side) and not (_known_lengths(X) and _known_lengths(side))
    if is_lazy and len(pieces := _pieces(side)) == count:
        return pieces  # their lengths are compared where they lie
    lengths = _lengths(X)
    if is_dask(side):
        pieces = [dask.delayed(np.asarray)(piece) for piece in _pieces(side)]
        array = _stacked(pieces, _lengths(side), np.asarray(side._meta), side.shape[1:])
    else:
        array = da.from_array(np.asarray(side), -1)
    if len(array) != sum(lengths):
        raise InputError(f"{name} has {len(array)} rows, but X has {sum(lengths)} rows")
    return _pieces(array.rechunk({0: lengths}))


def _known_lengths(data: Any) -> tuple[int, ...] | None:
    return data.chunks[0] if _is_array(data) and not np.isnan(data.shape[0]) else None


def _lengths(data: Any) -> tuple[int, ...]:
    import dask

    return _known_lengths(data) or dask.compute(*(piece.shape[0] for piece in _pieces(data)))


def _stacked(pieces: list[Any], lengths: Any, like: np.ndarray, row_shape: tuple[int, ...]) -> Any:
    import dask.array as da

    shapes = ((length, *row_shape) for length in lengths)
    return da.concatenate(list(map(partial(da.from_delayed, meta=like), pieces, shapes)))


@contextmanager
def within_partition(number: int) -> Iterator[None]:
    """Messages count rows from the start of their partition."""
    try:
        yield
    except InputError as error:
        raise InputError(f"in partition {number}: {error}") from None


def lazy_rows(task: Callable[..., np.ndarray], like: np.ndarray, X: Any, **sides: Any) -> Any:
    """A Dask array of `task(rows, **sides)` over partitions. `like` is the result for no rows."""
    results = _mapped(partial(_rows_of, task, like), X, sides)
    return _stacked(results, _known_lengths(X) or [np.nan] * len(results), like, like.shape[1:])


def predicted_beside(predict: Callable[[Any], Any], X: Any, y: Any, weights: Any) -> list[Any]:
    """`predict(X)`, y and the weights, row by row and in this process's memory."""
    if not is_dask(X):
        return list(map(on_host, at_hand(predict(X), y, weights)))
    import dask

    found = dask.compute(*_mapped(partial(_beside, predict), X, {"y": y, "weights": weights}))
    columns = zip(*filter(None, found), strict=True)
    return [own[0] if _is_constant(own[0]) else np.concatenate(own) for own in columns]


def _mapped(task: Callable[[Partition], Any], X: Any, sides: dict[str, Any]) -> list[Any]:
    import dask

    job = dask.delayed(Held(task), name=f"ogive-model-{uuid4().hex}", traverse=False)
    return [dask.delayed(_apply)(job, partition) for partition in partitions(X, **sides)]


def _apply(job: Held, partition: Partition) -> Any:
    with within_partition(partition.number):
        return job.part(partition)


def _rows_of(task: Callable[..., np.ndarray], like: np.ndarray, part: Partition) -> np.ndarray:
    return task(part.X, **part.sides) if part.X.shape[0] else like


def _beside(predict: Callable[[Any], Any], part: Partition) -> list[Any]:
    return [predict(part.X), *part.sides.values()] if part.X.shape[0] else []
