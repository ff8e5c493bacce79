"""What the response and the weights mean: the loss, its targets, and the likelihood's constants."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import entr, gammaln

from ogive.core.block import Block
from ogive.core.loss import Loss
from ogive.core.targets import encode_labels
from ogive.encode.category import Lookup
from ogive.errors import InputError
from ogive.inference.encoders import Rows
from ogive.inference.formula import Labels, Numbers, Value
from ogive.inference.matrix import Coding
from ogive.inference.variables import Values, occurring
from ogive.read.cells import quote, spell

LOSSES = {"squared": "linear", "logistic": "logistic", "softmax": "multinomial"}


class Sample(NamedTuple):
    """`n` counts observations, which are rows unless weights are frequencies.

    `constant` is the part of the log-likelihood that no coefficient changes, and `saturated` the
    least loss that any model could have. `has_likelihood` is false for mere proportions.
    """

    n: float
    constant: float
    saturated: float
    has_likelihood: bool
    fingerprint: tuple[float, ...]


@dataclass(frozen=True)
class Response:
    """`kind` is amounts, classes, proportions or counts. The first class is the reference."""

    name: str
    kind: str
    classes: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, value: Value, loss: str | None) -> "Response":
        loss = {model: own for own, model in LOSSES.items()}.get(loss or "", loss)
        if loss is not None and loss not in LOSSES:
            raise InputError(f"loss must be one of {', '.join(LOSSES)}, not {loss!r}")
        if isinstance(value, Numbers):
            if kind := _kind_of_numbers(name, value, loss):
                return cls(name, kind)
            value = Labels(_as_classes(value.columns[0]))
        elif loss == "squared":
            raise InputError(f"the response {quote(name)} holds labels, so it has no linear model")
        if np.count_nonzero(occurring(value.values)) < 2:
            only = quote(spell(value.values[0]))
            raise InputError(f"the response {quote(name)} has only one value, {only}")
        coding = Coding(name, value)
        classes = [coding.names.pop(coding.base), *coding.names]
        if len(classes) > 2 and loss == "logistic":
            raise InputError(
                f"the response {quote(name)} has {len(classes):,} different values; logistic "
                "regression takes two classes, proportions, or cbind(successes, failures)"
            )
        if len(classes) > max(20, len(value.values) / 2):
            raise InputError(
                f"the response {quote(name)} has {len(classes):,} different labels, such as "
                f"{quote(classes[0])}: too few rows have each for a multinomial model"
            )
        return cls(name, "classes", tuple(classes))

    @property
    def loss(self) -> Loss:
        if len(self.classes) > 2:
            return Loss.named("softmax", len(self.classes))
        return Loss.named("squared" if self.kind == "amounts" else "logistic")

    def block(self, rows: Rows, frequency: bool) -> tuple[Block, Sample]:
        assert rows.response is not None
        weights, trials = rows.sides.get("weight"), None
        if frequency and weights is not None and not _whole(weights):
            row = rows.positions[(weights != np.round(weights)).argmax()] + 1
            raise InputError(f"frequency weights count rows, but data row {row} has a fraction")
        if self.kind == "counts":
            targets, trials = self._shares(rows, frequency)
            weights = rows.sides.get("weight", 1) * trials
        elif self.kind == "classes":
            targets = self._codes(rows.response)
        else:
            assert isinstance(rows.response, Numbers)
            targets = rows.response.columns[0]
        offset = rows.sides.get("offset")
        if offset is not None and self.loss.is_softmax:
            raise InputError("a multinomial model takes no offset")
        block = Block(
            rows.design, targets[:, None], weights, None if offset is None else offset[:, None]
        )
        if self.kind == "proportions" and weights is not None and not frequency:
            counted = _whole(weights * targets, 0.0051 * weights)  # shares may have two decimals
            trials = weights if counted and _whole(weights) else None
        return block, self._sample(block, trials, frequency, rows.positions)

    def _shares(self, rows: Rows, frequency: bool) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(rows.response, Numbers)
        if frequency:
            raise InputError("counts take no frequency weights: multiply the counts by them")
        counts = np.array(rows.response.columns)
        if (wrong := ((counts < 0) | (np.abs(counts - counts.round()) > 1e-3)).any(axis=0)).any():
            raise InputError(
                f"{self.name} must count successes and failures, but data row "
                f"{rows.positions[wrong.argmax()] + 1} has {counts[:, wrong.argmax()].tolist()}"
            )
        trials = counts.sum(axis=0)
        return counts[0] / trials, trials

    def _codes(self, value: Value) -> np.ndarray:
        """The score of a softmax's last class is held at 0, so the reference goes there."""
        labels = value.values if isinstance(value, Labels) else _as_classes(value.columns[0])
        places = np.array(list(map(Lookup(list(self.classes)).code, labels.categories)), float)
        if (places[occurring(labels)] < 0).any():
            raise InputError(f"the response {quote(self.name)} has a class that the fit had not")
        return ((places - self.loss.is_softmax) % len(self.classes))[labels.codes]

    def _sample(
        self, block: Block, trials: np.ndarray | None, frequency: bool, positions: np.ndarray
    ) -> Sample:
        y, weights = block.targets[:, 0], block.weights
        constant = saturated = 0.0
        if self.kind == "amounts" and block.given_weights is not None and not frequency:
            constant = 0.5 * np.log(weights).sum()
        if self.kind in ("proportions", "counts"):
            saturated = (weights * (entr(y) + entr(1 - y))).sum()
        if trials is not None:
            ways = gammaln(trials + 1) - gammaln(trials * y + 1) - gammaln(trials * (1 - y) + 1)
            constant = (weights / trials * ways).sum()
        total, moment = weights.sum(), np.einsum("i,i", weights, y)
        likely = self.kind != "proportions" or trials is not None
        marks = tuple(map(float, (len(y), total, moment, positions.sum())))
        return Sample(float(total if frequency else len(y)), constant, saturated, likely, marks)


def _kind_of_numbers(name: str, value: Numbers, loss: str | None) -> str | None:
    """None if the numbers are classes."""
    if len(value.columns) == 2 and loss in (None, "logistic"):
        return "counts"
    if len(value.columns) > 1:
        raise InputError(f"the response {name} must be one column, or cbind(successes, failures)")
    y = value.columns[0]
    low, high = y.min(), y.max()
    if loss == "squared":
        return "amounts"
    two = np.count_nonzero((y == low) | (y == high)) == len(y)
    if loss is None and not two:
        return "amounts"
    shares = loss != "softmax" and low >= 0 and high <= 1 and not (two and _whole([low, high]))
    return "proportions" if shares and (loss or low < high) else None


def _as_classes(numbers: np.ndarray) -> Values:
    classes, codes = encode_labels(numbers)
    return pd.Categorical.from_codes(
        codes.view(np.int8) if codes.dtype == bool else codes, classes, validate=False
    )


def _whole(values: np.ndarray | list[float], within: np.ndarray | float = 0.0) -> bool:
    return bool((np.abs(values - np.round(values)) <= within).all())
