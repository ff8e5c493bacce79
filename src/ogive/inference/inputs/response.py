"""What the response and the weights mean: the loss, its targets, and the likelihood's constants."""

from dataclasses import dataclass
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr, gammaln

from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.loss import Loss
from ogive.errors import InputError
from ogive.inference.inputs.expression import Numbers, Value
from ogive.inference.inputs.labels import Labels
from ogive.inference.inputs.matrix import Coding
from ogive.inference.inputs.rows import Rows, Survey, Tally
from ogive.read.cells import quote, spell

MODELS = {"squared": "linear", "logistic": "logistic", "softmax": "multinomial"}


class Sample(NamedTuple):
    """Sums over rows. `n` counts observations, which are rows unless weights are frequencies."""

    n: float
    constant: float  # the part of the log-likelihood that no coefficient changes
    saturated: float  # the least loss that any model could have
    n_mere_proportions: int  # these have no trials, and so no likelihood
    fingerprint: np.ndarray

    def merged(self, other: "Sample") -> "Sample":
        sums: Any = map(add, self, other)
        return Sample(*sums)

    @property
    def has_likelihood(self) -> bool:
        return not self.n_mere_proportions

    def is_same(self, other: "Sample") -> bool:
        return bool(np.allclose(self.fingerprint, other.fingerprint, rtol=1e-12, atol=0))


@dataclass(frozen=True)
class Response:
    """`kind` is amounts, classes, proportions or counts. The first class is the reference."""

    name: str
    kind: str
    frequency: bool  # whether weights count repeated rows
    classes: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, survey: Survey, loss: str | None, frequency: bool) -> "Response":
        seen, subject = survey.sides["response"], f"the response {quote(name)}"
        if isinstance(seen, Numbers):
            if kind := _kind_of_numbers(name, seen, loss):
                return cls(name, kind, frequency)
            labels = Labels.of(seen.columns[0])
            seen = Tally(labels.tally(), labels)
        elif loss == "squared":
            if [*map(str, seen.levels())] == ["False", "True"]:
                return cls(name, "amounts", frequency)
            raise InputError(f"{subject} holds labels, so it has no linear model")
        if len(levels := seen.levels()) < 2:
            raise InputError(f"{subject} has only one value, {quote(spell(levels[0]))}")
        if len(levels) > 2 and loss == "logistic":
            raise InputError(
                f"{subject} has more than two values; logistic regression takes two classes, "
                "proportions, or cbind(successes, failures)"
            )
        if len(levels) > max(20, survey.n_rows / 2):
            raise InputError(
                f"{subject} has {len(levels):,} different labels, such as "
                f"{quote(spell(levels[0]))}: too few rows have each for a multinomial model"
            )
        coding = Coding(name, seen)
        return cls(name, "classes", frequency, (coding.names.pop(coding.base), *coding.names))

    @property
    def loss(self) -> Loss:
        if len(self.classes) > 2:
            return Loss.named("softmax", len(self.classes))
        return Loss.named("squared" if self.kind == "amounts" else "logistic")

    def block(self, rows: Rows, design: Design) -> tuple[Block, Sample]:
        value, weights, offset = map(rows.sides.get, ("response", "weight", "offset"))
        if self.frequency and (fractional := _off_whole(weights) > 0).any():
            where = rows.where(fractional)
            raise InputError(f"frequency weights count rows, but {where} has a fraction")
        if offset is not None and self.loss.is_softmax:
            raise InputError("a multinomial model takes no offset")
        y, trials = self._shares(rows) if self.kind == "counts" else (self._targets(value), None)
        if trials is not None:
            weights = rows.sides.get("weight", 1) * trials
        elif self.kind == "proportions" and weights is not None and not self.frequency:
            counted = _off_whole(weights * y) <= 0.0051 * weights  # shares may have two decimals
            trials = weights if counted.all() and not _off_whole(weights).any() else None
        block = Block(design, y[:, None], weights, None if offset is None else offset[:, None])
        return block, self._sample(block, trials, rows)

    def _shares(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        if self.frequency:
            raise InputError("counts take no frequency weights: multiply the counts by them")
        counts = np.array(rows.sides["response"].columns)
        if (wrong := ((counts < 0) | (_off_whole(counts) > 1e-3)).any(axis=0)).any():
            raise InputError(
                f"{self.name} must count successes and failures, but {rows.where(wrong)} "
                f"has {counts[:, wrong.argmax()].tolist()}"
            )
        return counts[0] / counts.sum(axis=0), counts.sum(axis=0)

    def _targets(self, value: Value | Any) -> np.ndarray:
        """The score of a softmax's last class is held at 0, so the reference goes there."""
        if isinstance(value, Numbers) and len(self.classes) <= 2:
            y = value.columns[0]
            return y == float(self.classes[1]) if self.classes else y
        labels = value if isinstance(value, Labels) else Labels.of(value.columns[0])
        order = list(self.classes or ("False", "True"))
        return labels.within([*order[1:], order[0]] if self.loss.is_softmax else order).codes

    def _sample(self, block: Block, trials: np.ndarray | None, rows: Rows) -> Sample:
        y, weights = block.targets[:, 0], block.weights
        constant = saturated = 0.0
        if self.kind == "amounts" and block.is_weighted and not self.frequency:
            constant = 0.5 * np.log(weights).sum()
        if self.kind in ("proportions", "counts"):
            saturated = (weights * (entr(y) + entr(1 - y))).sum()
        if trials is not None:
            ways = gammaln(trials + 1) - gammaln(trials * y + 1) - gammaln(trials * (1 - y) + 1)
            constant = (weights / trials * ways).sum()
        total, moment = weights.sum(), np.einsum("i,i", weights, y)
        n_mere = len(y) * (self.kind == "proportions" and trials is None)
        marks = np.array([len(y), total, moment, (rows.row_numbers[rows.kept] + 1).sum()])
        return Sample(
            float(total if self.frequency else len(y)), constant, saturated, n_mere, marks
        )


def _kind_of_numbers(name: str, seen: Numbers, loss: str | None) -> str | None:
    """None if the numbers are classes."""
    if len(seen.columns) == 2 and loss in (None, "logistic"):
        return "counts"
    if len(seen.columns) > 1:
        raise InputError(f"the response {name} must be one column, or cbind(successes, failures)")
    values = np.unique(seen.columns[0])
    if loss == "squared" or (loss is None and len(values) > 2):
        return "amounts"
    shares = values[0] >= 0 and values[-1] <= 1 and _off_whole(values).any()
    return "proportions" if shares and (loss or len(values) > 1) else None


def _off_whole(values: Any) -> np.ndarray:
    return np.abs(values - np.round(values))
