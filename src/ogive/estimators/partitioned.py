"""Dask arrays and frames in the estimators. Each partition is read as a small X would be."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ogive.core.block import Block
from ogive.core.loss import Loss
from ogive.core.targets import (
    check_present,
    class_factors,
    class_targets,
    class_totals,
    encode_labels,
    reweighed,
)
from ogive.core.validate import (
    as_offset,
    as_rows,
    as_weights,
    check_finite,
    check_length,
    check_not_empty,
)
from ogive.errors import InputError
from ogive.estimators import inputs
from ogive.sources.choice import check_no_device
from ogive.sources.cluster import computed
from ogive.sources.collections import Partition, partitions, within_partition
from ogive.sources.parts import PartedSource, nothing


class Found(NamedTuple):
    """What one partition, or several, show. `labels` is empty where they are not classes."""

    learned: dict[str, Any]
    labels: np.ndarray
    outputs: int


class Problem(NamedTuple):
    source: PartedSource
    loss: Loss
    learned: dict[str, Any]
    total_weight: float


@contextmanager
def read_problem(
    X: Any, y: Any, weights: Any, offset: Any, device: Any, classify: bool, class_weight: Any = None
) -> Iterator[Problem]:
    check_no_device(device)
    if X.ndim != 2:
        raise InputError(f"X must be 2-dimensional, and has {X.ndim} dimensions")
    if y is None:
        raise InputError("the fit requires y to be passed, but the target y is None")
    with computed(partitions(X, y=y, sample_weight=weights, offset=offset)) as parts:
        found = parts.fold(partial(_scan, classify), _merge)
        if found is None:
            check_not_empty((0, X.shape[1]), "X")
        learned, classes, loss = found.learned, None, Loss.named("squared", found.outputs)
        if classify and (found.outputs > 1 or len(found.labels)):
            soft = np.eye(found.outputs) if found.outputs > 1 else found.labels
            classes, loss, _, _ = class_targets(soft, len(soft))
            learned = learned | {"classes_": classes}
        encode = partial(_encode, loss, classes, learned.get("categories_", {}))
        blocks, totals = parts.last_use().keep(encode)
        if not np.any(totals):
            raise InputError("sample_weight is zero for all rows: at least one must be positive")
        if classes is not None and class_weight is not None:
            factors = class_factors(class_weight, classes, totals)
            blocks = blocks.last_use().keep(partial(_weigh, loss, factors), nothing)[0]
            totals = totals * factors
        if classes is not None:
            check_present(classes, totals)
        yield Problem(PartedSource(blocks), loss, learned, float(totals.sum()))


def _weights(part: Partition) -> np.ndarray | None:
    """Unlike all the rows, those of one partition may have no weight."""
    given, n_rows = part.sides["sample_weight"], part.X.shape[0]
    return as_weights(given, n_rows) if given is None or np.any(given) else np.zeros(n_rows)


def _scan(classify: bool, part: Partition) -> Found | None:
    y, n_rows = part.sides["y"], part.X.shape[0]
    with within_partition(part.number):
        check_length(y, "y", n_rows)
        if not n_rows:
            return None
        weights, labels = _weights(part), np.empty(0)
        if classify and y.size == n_rows:
            labels = _distinct(y.reshape(-1)[slice(None) if weights is None else weights > 0])
        return Found(inputs.describe(part.X), labels, y.size // n_rows)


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
    for place, levels in left.learned.get("categories_", {}).items():
        left.learned["categories_"][place] = np.union1d(levels, right.learned["categories_"][place])
    return left._replace(labels=_distinct(np.concatenate([left.labels, right.labels])))


def _encode(
    loss: Loss, classes: np.ndarray | None, categories: inputs.Categories, part: Partition
) -> tuple[Block | None, Any]:
    """The block, and its weight in each class."""
    n_rows, weights = part.X.shape[0], _weights(part)
    if not (total := n_rows if weights is None else weights.sum()):
        return None, 0.0
    with within_partition(part.number):
        design, y = inputs.design_of(part.X, categories), part.sides["y"]
        if not np.isfinite(design.scores(np.ones((design.n_columns, 1)), np.zeros(1))).all():
            design.check_finite()  # here, where the partition's number is known
        if classes is None:
            targets, totals = as_rows(y, "y", n_rows), np.array([total], float)
        else:
            if weights is not None and y.ndim == 1:  # a deleted row's label need not be a class
                y = np.where(weights > 0, y, classes[0])
            targets = class_targets(y, n_rows, known=classes).targets
            totals = class_totals(loss, targets, weights)
        offset = as_offset(part.sides["offset"], n_rows, loss.n_outputs)
        return Block(design, targets, weights, offset), totals


def _weigh(loss: Loss, factors: np.ndarray, block: Block) -> tuple[Block, None]:
    targets, weights = reweighed(loss, block.targets, block.given_weights, factors)
    return Block(block.design, targets, weights, block.offset), None
