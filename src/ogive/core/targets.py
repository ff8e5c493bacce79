"""From labels, probabilities and class weights to the targets and weights of a loss."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ogive.core.device import on_host
from ogive.core.loss import Loss
from ogive.core.memory import MAX_CLASSES
from ogive.core.validate import as_rows, check_finite, check_length, check_number
from ogive.errors import InputError
from ogive.kernels.jit import frozen


class ClassTargets(NamedTuple):
    classes: np.ndarray
    loss: Loss
    targets: np.ndarray
    weights: np.ndarray | None


def class_targets(
    y: Any,
    n_rows: int,
    weights: np.ndarray | None = None,
    class_weight: Any = None,
    known: np.ndarray | None = None,
) -> ClassTargets:
    """Read y as labels, as probabilities of class 1, or as a matrix of distributions.

    A class whose rows all have weight 0 is no class, as if the rows were deleted. Where the
    classes are `known` beforehand, the rows need not hold them all.
    """
    labels = _as_labels(y, n_rows)
    if labels.ndim == 2:
        classes, targets = np.arange(labels.shape[1]), _distributions(labels)
    else:
        classes, codes = encode_labels(labels)
        if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
            classes, targets = np.arange(2), _probabilities(labels)
        elif len(classes) > MAX_CLASSES:
            raise InputError(
                f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
                "If they are amounts, fit a linear regression"
            )
        elif known is not None:
            places = _places_among(known, classes)
            classes, targets = known, places[codes.astype(np.intp)].reshape(-1, 1)
        else:
            if weights is not None and not (kept := np.bincount(codes, weights) > 0).all():
                classes, codes = classes[kept], np.maximum(kept.cumsum() - 1, 0)[codes.astype(int)]
            targets = codes.astype(np.float64).reshape(-1, 1)
    if known is not None:
        if len(classes) != len(known):
            raise InputError(f"y has probabilities of {len(classes)} classes, not {len(known)}")
        classes = known
    if len(classes) < 2:
        raise InputError(
            f"y has only one class, {classes.tolist()[0]!r}: at least 2 classes are needed"
        )
    loss = Loss.named("logistic") if len(classes) == 2 else Loss.named("softmax", len(classes))
    if class_weight is not None:
        factors = class_factors(class_weight, classes, class_totals(loss, targets, weights))
        targets, weights = reweighed(loss, targets, weights, factors)
    if known is None and (weights is not None or labels.ndim == 2):
        check_present(classes, class_totals(loss, targets, weights))
    return ClassTargets(classes, loss, frozen(targets), weights)


def _places_among(known: np.ndarray, labels: np.ndarray) -> np.ndarray:
    places = {label: float(code) for code, label in enumerate(known.tolist())}
    if strange := [label for label in labels.tolist() if label not in places]:
        raise InputError(
            f"y has the label {strange[0]!r}, but the classes are {known.tolist()}: "
            "name them all in `classes` with the first chunk"
        )
    return np.array([places[label] for label in labels.tolist()])


def _as_labels(y: Any, n_rows: int) -> np.ndarray:
    labels = np.asarray(on_host(y))
    if labels.dtype.kind == "U" and isinstance(y, list | tuple) and set(map(type, y)) != {str}:
        _check_objects(np.array(y, object))  # NumPy would have spelled a NaN as a string
    check_length(labels, "y", n_rows)
    if labels.dtype.kind == "c":
        raise InputError("Complex data not supported: y must be real")
    if labels.ndim > 2:
        raise InputError(f"y must have 1 or 2 dimensions, and has shape {labels.shape}")
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.dtype.kind in "fmM":
        check_finite(labels, "y")
    return labels


def _check_objects(labels: np.ndarray) -> None:
    for row, label in enumerate(labels.ravel().tolist()):
        if type(label) is not str and _is_missing(label):
            raise InputError(f"y contains a missing label (NaN or None) at row {row}")


def _is_missing(label: Any) -> bool:
    same = label == label  # false for NaN, and neither true nor false for pandas' NA
    return label is None or not (isinstance(same, bool | np.bool_) and same)


def encode_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels, and each row's place among them, without sorting the rows."""
    if labels.dtype.kind == "O":
        return _encode_objects(labels)
    second = labels != labels[0]
    other = labels[second.argmax()]
    if second.any() and np.count_nonzero(labels == other) == np.count_nonzero(second):
        pair = np.array([labels[0], other], labels.dtype)
        return (pair, second) if labels[0] < other else (pair[::-1].copy(), ~second)
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels)


def _encode_objects(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    items = labels.tolist()
    distinct = set(items)
    if any(map(_is_missing, distinct)):
        _check_objects(labels)
    if all(isinstance(label, int | float | np.number) for label in distinct):
        return encode_labels(np.array(items))
    try:
        places = {label: code for code, label in enumerate(sorted(distinct))}
    except TypeError as error:
        raise InputError(f"y mixes labels that cannot be sorted together: {error}") from error
    return np.fromiter(places, object), np.fromiter(map(places.__getitem__, items), np.intp)


def _probabilities(labels: np.ndarray) -> np.ndarray:
    targets = labels.astype(np.float64)
    if (outside := (targets < 0) | (targets > 1)).any():
        row = outside.argmax()
        raise InputError(
            f"Unknown label type: continuous. y has fractions, and {targets[row]} at row {row} "
            "is not a probability. Pass class labels, or fit a linear regression"
        )
    return targets.reshape(-1, 1)


def _distributions(matrix: np.ndarray) -> np.ndarray:
    targets = as_rows(matrix, "y", len(matrix))
    sums = targets.sum(axis=1)
    if (wrong := (np.abs(sums - 1) > 1e-4) | (targets.min(axis=1) < 0)).any():
        raise InputError(
            f"y is a matrix, but row {wrong.argmax()} is not a distribution: "
            "its entries must be at least 0 and sum to 1"
        )
    targets = targets / sums[:, None]  # softmax(u) - y is the gradient only if y sums to 1
    return targets[:, 1:] if targets.shape[1] == 2 else targets


def target_totals(loss: Loss, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The weighted sum of the targets, for each output."""
    if targets.shape[1] < loss.n_outputs:
        return np.bincount(targets[:, 0].astype(np.intp), weights, loss.n_outputs).astype(float)
    return targets.sum(axis=0) if weights is None else np.einsum("i,ik->k", weights, targets)


def class_totals(loss: Loss, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The weight in each class."""
    totals = target_totals(loss, targets, weights)
    return totals if loss.is_softmax else np.r_[target_totals(loss, 1 - targets, weights), totals]


def check_present(classes: np.ndarray, totals: np.ndarray) -> None:
    if not totals.all():
        raise InputError(
            f"class {classes.tolist()[totals.argmin()]!r} has no weight in any row: "
            "remove it, or give it a positive weight"
        )


def class_factors(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    if isinstance(class_weight, str) and class_weight == "balanced":
        check_present(classes, totals)
        return totals.mean() / totals
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}")
    labels = classes.tolist()
    # A fold may lack a class, so a spare key is a mistake only when some class has none.
    spare = set(class_weight) - set(labels)
    if spare and not set(labels) <= set(class_weight):
        raise InputError(f"class_weight names {spare.pop()!r}, but the classes are {labels}")
    return np.array(
        [check_number(class_weight.get(label, 1), f"class_weight[{label!r}]") for label in labels]
    )


def reweighed(
    loss: Loss, targets: np.ndarray, weights: np.ndarray | None, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A soft target is one row for each class, so class weights tilt it as well as weigh it."""
    if targets.shape[1] < loss.n_outputs:
        mass = factors[targets[:, 0].astype(np.intp)]
    else:
        tilted = targets * factors[-targets.shape[1] :]
        mass = tilted.sum(axis=1)
        if not loss.is_softmax:
            mass += factors[0] * (1 - targets[:, 0])
        targets = np.divide(tilted, mass[:, None], out=targets.copy(), where=mass[:, None] > 0)
    return targets, frozen(mass if weights is None else mass * weights)
