"""Which rows are held out. A block's rows and the seed decide it, wherever the block lives."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.loss import Loss
from ogive.core.targets import encode_labels
from ogive.core.validate import check_length
from ogive.errors import InputError

Split = tuple[np.ndarray, np.ndarray]
"""The numbers of the rows to train on, and of those to score."""


class EachRow(Sequence[Split]):
    """The splits of leave-one-out, made on demand: together they are of the size rows^2."""

    def __init__(self, n_rows: int) -> None:
        self.rows = np.arange(n_rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: Any) -> Any:
        return np.delete(self.rows, row), self.rows[[row]]


def as_slice(rows: np.ndarray) -> slice | np.ndarray:
    """Evenly spaced rows need no copy."""
    step = rows[1] - rows[0] if len(rows) > 1 else 0
    is_even = step > 0 and (rows[1:] - rows[:-1] == step).all()
    return slice(rows[0], rows[-1] + 1, step) if is_even else rows


def counted_rows(block: Block) -> np.ndarray:
    """A row of weight 0 is a deleted row."""
    weights = block.given_weights
    return np.arange(block.design.n_rows) if weights is None else np.flatnonzero(weights)


def _generator(block: Block, rows: np.ndarray, seed: int) -> np.random.Generator:
    """Blocks of one size must not all draw alike."""
    return np.random.default_rng([seed, len(rows), zlib.crc32(block.targets[rows[:64]].tobytes())])


def thinned(every: int, seed: int, block: Block) -> Block:
    """One row at random from each run of `every`: even over a sorted file, and blind to cycles."""
    if every == 1 and (block.given_weights is None or block.given_weights.all()):
        return block
    rows = counted_rows(block)
    places = np.arange(0, len(rows), every)
    places += _generator(block, rows, seed).integers(every, size=len(places))
    return block.take(rows[places[places < len(rows)]])


def dealt(rows: np.ndarray, count: int, seed: int) -> list[np.ndarray]:
    """Equal parts, blind to cycles: each run of `count` rows is dealt from a random start."""
    starts = np.arange(0, len(rows), count)
    turns = np.random.default_rng(seed).integers(count, size=len(starts))
    places = (starts + (turns + part) % count for part in range(count))
    return [rows[own[own < len(rows)]] for own in places]


def stratified_folds(loss: Loss, count: int, seed: int, block: Block) -> np.ndarray:
    """Each row's fold, or -1 for a deleted row. Every class is dealt evenly among the folds."""
    rows = counted_rows(block)
    random = _generator(block, rows, seed)
    random.shuffle(rows)
    if not loss.is_squared:
        targets = block.targets[rows]
        classes = targets.argmax(axis=1) if targets.shape[1] > 1 else np.rint(targets[:, 0])
        rows = rows[classes.astype(np.min_scalar_type(loss.n_outputs)).argsort(kind="stable")]
    folds = np.full(block.design.n_rows, -1, np.int32)
    folds[rows] = (np.arange(len(rows)) + random.integers(count)) % count
    return folds


def group_codes(groups: Any, n_rows: int) -> np.ndarray:
    labels = np.asarray(groups)
    check_length(labels, "groups", n_rows)
    if labels.ndim != 1:
        raise InputError(f"groups must have one label for each row, and has shape {labels.shape}")
    try:
        return encode_labels(labels)[1].astype(np.intp)
    except InputError as error:  # which knows labels as y
        raise InputError("groups" + str(error).removeprefix("y")) from None


def grouped_folds(codes: np.ndarray, count: int, seed: int, block: Block) -> np.ndarray:
    """Whole groups are dealt to the folds, there and back from the largest down, to even them."""
    rows = counted_rows(block)
    sizes = np.bincount(codes[rows])
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    if len(order) < 2:
        raise InputError("groups has only one group: holding one out needs at least 2")
    order = order[np.argsort(-sizes[order], kind="stable")]
    turns = np.arange(len(order)) % (2 * count)
    homes = np.empty(len(sizes), np.int32)
    homes[order] = np.minimum(turns, 2 * count - 1 - turns)
    folds = np.full(len(codes), -1, np.int32)
    folds[rows] = homes[codes[rows]]
    return folds
