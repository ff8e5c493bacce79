"""Dask arrays and frames in the estimators. Each partition is read as a small X would be."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ogive.core.block import Block
from ogive.core.device import on_host
from ogive.core.loss import Loss
from ogive.core.targets import (
    check_present,
    class_factors,
    class_targets,
    class_totals,
    encode_labels,
    reweighed,
)
from ogive.core.validate import as_offset, as_rows, check_finite, check_not_empty
from ogive.errors import InputError
from ogive.estimators import inputs
from ogive.sources.choice import check_no_device
from ogive.sources.cluster import computed
from ogive.sources.collections import aligned, is_dask, known_lengths, lazy_rows, within_partition
from ogive.sources.parts import PartedSource, nothing


class Partition(NamedTuple):
    number: int
    X: Any
    y: np.ndarray
    weights: Any
    offset: Any


class Found(NamedTuple):
    """What one partition, or several, show. `labels` is empty where they are not classes."""

    n_rows: int
    total_weight: float
    learned: dict[str, Any]
    labels: np.ndarray
    y_shape: tuple[int, ...]


class Problem(NamedTuple):
    source: PartedSource
    loss: Loss
    learned: dict[str, Any]
    total_weight: float


@contextmanager
def read_problem(
    X: Any, y: Any, weights: Any, offset: Any, device: Any, classify: bool, class_weight: Any = None
) -> Iterator[Problem]:
    import dask

    check_no_device(device)
    if y is None:
        raise InputError("the fit requires y to be passed, but the target y is None")
    rows = zip(*aligned(X, y=y, sample_weight=weights, offset=offset), strict=True)
    with computed([dask.delayed(_partition)(k, *row) for k, row in enumerate(rows)]) as parts:
        found = parts.fold(partial(_naming, partial(_scan, classify)), _merge)
        if found is None:
            check_not_empty((0, X.shape[1]), "X")
        if not found.total_weight:
            raise InputError("sample_weight is zero for all rows: at least one must be positive")
        learned, classes = found.learned, None
        loss = Loss.named("squared", int(np.prod(found.y_shape)))
        if classify:
            soft = np.eye(*found.y_shape) if np.prod(found.y_shape) > 1 else found.labels
            classes, loss, _, _ = class_targets(soft, len(soft))
            learned = learned | {"classes_": classes}
        encode = partial(_encode, loss, classes, learned.get("categories_", {}))
        blocks, totals = parts.last_use().keep(partial(_naming, encode))
        if classes is not None and class_weight is not None:
            factors = class_factors(class_weight, classes, totals)
            blocks = blocks.last_use().keep(partial(_weigh, loss, factors), nothing)[0]
            totals = totals * factors
        if classes is not None:
            check_present(classes, totals)
        yield Problem(PartedSource(blocks), loss, learned, float(totals.sum()))


def _partition(number: int, X: Any, y: Any, weights: Any, offset: Any) -> Partition:
    return Partition(number, X, np.asarray(y), weights, offset)


def _naming(task: Callable[[Partition], Any], part: Partition) -> Any:
    with within_partition(part.number):
        return task(part)


def _weights(part: Partition) -> np.ndarray | None:
    """Unlike all the rows, those of one partition may have no weight."""
    if part.weights is None:
        return None
    n_rows = part.X.shape[0]
    given = np.full(n_rows, part.weights) if np.isscalar(part.weights) else part.weights
    weights = as_rows(given, "sample_weight", n_rows, 1)[:, 0]
    if weights.min() < 0:
        raise InputError(f"sample_weight is negative at row {weights.argmin()}: {weights.min()}")
    return weights


def _scan(classify: bool, part: Partition) -> Found | None:
    if len(part.y) != (n_rows := part.X.shape[0]):
        raise InputError(f"y has {len(part.y)} rows, but X has {n_rows} rows")
    if not n_rows:
        return None
    weights, labels = _weights(part), part.y.reshape(-1)[:0]
    if classify and part.y.size == n_rows:
        labels = _distinct(part.y.reshape(-1)[slice(None) if weights is None else weights > 0])
    total = n_rows if weights is None else weights.sum()
    return Found(n_rows, total, inputs.describe(part.X), labels, part.y.shape[1:])


def _distinct(labels: np.ndarray) -> np.ndarray:
    """Of probabilities, one fraction tells that they are such."""
    if labels.dtype.kind == "f":
        check_finite(labels, "y")
        if len(fractions := labels[labels != np.round(labels)]):
            return fractions[:1]
    return encode_labels(labels)[0] if len(labels) else labels


def _merge(left: Found | None, right: Found | None) -> Found | None:
    if left is None or right is None:
        return left or right
    learned = dict(left.learned)
    if "categories_" in learned:
        theirs = right.learned["categories_"]
        learned["categories_"] = {
            place: np.union1d(levels, theirs[place])
            for place, levels in learned["categories_"].items()
        }
    labels = _distinct(np.concatenate([left.labels, right.labels]))
    weight = left.total_weight + right.total_weight
    return Found(left.n_rows + right.n_rows, weight, learned, labels, left.y_shape)


class _NumberedBlock(Block):
    number = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"number": self.number}

    def check_finite(self) -> None:
        with within_partition(self.number):
            super().check_finite()


def _encode(
    loss: Loss, classes: np.ndarray | None, categories: inputs.Categories, part: Partition
) -> tuple[Block | None, np.ndarray]:
    """The block, and its weight in each class."""
    if not (n_rows := part.X.shape[0]):
        return None, np.zeros(1 if classes is None else len(classes))
    design, weights, y = inputs.design_of(part.X, categories), _weights(part), part.y
    if classes is None:
        targets = as_rows(y, "y", n_rows)
        totals = np.array([n_rows if weights is None else weights.sum()], float)
    else:
        if weights is not None and y.ndim == 1:  # a deleted row's label need not be a class
            y = np.where(weights > 0, y, classes[0])
        targets = class_targets(y, n_rows, known=classes).targets
        totals = class_totals(loss, targets, weights)
    block = _NumberedBlock(design, targets, weights, as_offset(part.offset, n_rows, loss.n_outputs))
    block.number = part.number
    return block, totals


def _weigh(loss: Loss, factors: np.ndarray, block: Block) -> tuple[Block, None]:
    targets, weights = reweighed(loss, block.targets, block.given_weights, factors)
    return Block(block.design, targets, weights, block.offset), None


def at_hand(values: Any) -> Any:
    """Values from a cluster or a device, in this process's memory."""
    return values.compute() if is_dask(values) else on_host(values)


def lazily(predict: Callable[[Any, Any], np.ndarray], like: np.ndarray, X: Any, offset: Any) -> Any:
    """A Dask array of `predict(partition, offset)`. `like` is its result for no rows."""
    return lazy_rows(predict, like, aligned(X, offset=offset), known_lengths(X))
