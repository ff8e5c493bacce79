"""Held-out rows: their losses under each penalty, and a score that the choice did not flatter."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ogive.core.block import Block
from ogive.core.loss import Loss
from ogive.errors import InputError
from ogive.sources.base import Source

PARTS = 11  # a prime, so that rows in a repeating order still mix


def row_losses(loss: Loss, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's loss, for scores of shape (..., n, K)."""
    if loss.is_squared:
        errors = scores - targets
        errors *= errors
        return 0.5 * (errors[..., 0] if loss.n_outputs == 1 else errors.sum(axis=-1))
    if not loss.is_softmax:
        u = scores[..., 0]
        return np.log1p(np.exp(-np.abs(u))) + (np.maximum(u, 0) - targets[:, 0] * u)
    shifted = scores - scores.max(axis=-1, keepdims=True)
    if targets.shape[1] == 1:
        own = shifted[..., np.arange(len(targets)), targets[:, 0].astype(np.intp)]
    else:
        own = np.einsum("...k,...k->...", shifted, targets)
    return np.log(np.einsum("...k->...", np.exp(shifted, out=shifted))) - own


def row_hits(loss: Loss, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How much of each row's target is in the class that it is predicted to be."""
    if not loss.is_softmax:
        return np.where(scores[..., 0] > 0, targets[:, 0], 1 - targets[:, 0])
    if targets.shape[1] == 1:
        return scores.argmax(axis=-1) == targets[:, 0]
    return targets[np.arange(len(targets)), scores.argmax(axis=-1)]


@dataclass(frozen=True)
class HeldOut:
    """Scores (n, K) for rows that neither the coefficients nor the penalty behind them had seen."""

    method: str
    loss: Loss
    scores: np.ndarray = field(repr=False)
    targets: np.ndarray = field(repr=False)
    weights: np.ndarray = field(repr=False)
    allowance: float = 0.0
    """What the log loss gained from held-out rows having the classes' own shares."""

    def metrics(self) -> dict[str, float]:
        """`log_loss` and `accuracy`, or `rmse` and `r2`."""
        mean = self._mean(row_losses(self.loss, self.scores, self.targets))
        if not self.loss.is_squared:
            accuracy = self._mean(row_hits(self.loss, self.scores, self.targets))
            return {"log_loss": mean + self.allowance, "accuracy": accuracy}
        constant = self.weights @ self.targets / self.weights.sum()
        spread = self._mean(row_losses(self.loss, constant, self.targets))
        r2 = 1 - mean / spread if spread else math.nan
        return {"rmse": math.sqrt(measure_of(self.loss)[1] * mean), "r2": r2}

    def _mean(self, values: np.ndarray) -> float:
        return float((self.weights * values).sum() / self.weights.sum())


def measure_of(loss: Loss) -> tuple[str, float]:
    """The measure that users know a loss by, and how many times the loss it is."""
    return ("mean squared error", 2 / loss.n_outputs) if loss.is_squared else ("log loss", 1.0)


class Curve(NamedTuple):
    """A held-out `measure` at rising penalties, with standard errors, and the penalty chosen."""

    alphas: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    chosen: float
    measure: str


class Jury:
    """The held-out rows, in parts. Rows of one group share a part."""

    def __init__(
        self, loss: Loss, sources: Sequence[Source], groups: np.ndarray | None = None
    ) -> None:
        blocks = [pair for source in sources for pair in source.survey(_labels, list.__iadd__)]
        self.loss = loss
        self.targets, self.weights = (np.concatenate(side) for side in zip(*blocks, strict=True))
        if not self.weights.any():
            raise InputError("no held-out row has a positive weight, so alpha cannot be chosen")
        rows = np.arange(len(self.weights))
        parts = (rows if groups is None else np.unique(groups, return_inverse=True)[1]) % PARTS
        self.shares = np.zeros((len(rows), PARTS))
        self.shares[rows, parts] = self.weights / self.weights.sum()
        self.parts = parts


def _labels(block: Block) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(block.targets, block.weights)]


class Trial(NamedTuple):
    alpha: float
    value: float
    part_losses: np.ndarray
    scores: np.ndarray


class Trials:
    """The penalties that have been tried on one jury, in rising order."""

    def __init__(self, jury: Jury) -> None:
        self.jury = jury
        self.tried: list[Trial] = []

    def add(self, alphas: Sequence[float], scores: np.ndarray, doubt: Any = 1.0) -> None:
        """`scores` is (alphas, rows, K). In the choice, each loss counts `doubt` times."""
        parts = row_losses(self.jury.loss, scores, self.jury.targets) @ self.jury.shares * doubt
        self.include(map(Trial, alphas, parts.sum(axis=1).tolist(), parts, scores))

    def include(self, trials: Iterable[Trial]) -> None:
        others = {trial.alpha: trial for trial in (*self.tried, *trials)}
        self.tried = [others[alpha] for alpha in sorted(others)]

    @property
    def best(self) -> int:
        """The place of the lowest loss. A tie goes to the stronger penalty."""
        return min(reversed(range(len(self.tried))), key=lambda place: self.tried[place].value)

    def beyond(self, ratio: float, tolerance: float) -> float | None:
        """The next penalty to try, while the best is at an edge and the loss has not levelled off.

        It has if gains shrink, at a rate that leaves the next one under `tolerance`. Gains that
        are small but growing are the start of a slope, not the end of one.
        """
        tried, best = self.tried, self.best
        if 0 < best < len(tried) - 1:
            return None
        inward = tried[:3] if best == 0 else tried[:-4:-1]
        if len(inward) == 3:
            edge, near, far = (trial.value for trial in inward)
            gain, before = near - edge, max(far - near, 1e-9 * edge)
            if gain <= before and gain * gain <= tolerance * edge * before:
                return None
        return tried[best].alpha * (ratio if best else 1 / ratio)

    def best_alpha(self) -> float:
        """The bottom of the parabola, in log alpha, through the best trial and its neighbours."""
        tried, best = self.tried, self.best
        if best in (0, len(tried) - 1):
            return tried[best].alpha
        low, middle, high = tried[best - 1 : best + 2]
        left, right = math.log(middle.alpha / low.alpha), math.log(high.alpha / middle.alpha)
        fall, rise = (low.value - middle.value) / left, (high.value - middle.value) / right
        return middle.alpha * math.exp(0.5 * (fall * right - rise * left) / (fall + rise))

    def curve(self, chosen: float) -> Curve:
        alphas, values, parts, _ = zip(*self.tried, strict=True)
        shares = np.einsum("ip->p", self.jury.shares)
        deviations = np.array(parts) - np.outer(values, shares)
        errors = np.sqrt((deviations**2).sum(axis=1) / max(1 - shares @ shares, 1e-300))
        measure, scale = measure_of(self.jury.loss)
        return Curve(np.array(alphas), scale * np.array(values), scale * errors, chosen, measure)


class Findings(NamedTuple):
    alpha: float
    trials: Trials
    method: str


def verdict(jury: Jury, tried: Sequence[Trial], method: str, allowance: float) -> HeldOut:
    """Score each part under the trial that the other parts would have chosen.

    The lowest loss among the trials is lower than new rows would give: it was picked for that.
    """
    losses = np.array([trial.part_losses for trial in tried])
    picks = (losses.sum(axis=1, keepdims=True) - losses).argmin(axis=0)
    first, *others = set(picks.tolist())
    scores = tried[first].scores.copy()
    for pick in others:
        np.copyto(scores, tried[pick].scores, where=(picks == pick)[jury.parts, None])
    return HeldOut(method, jury.loss, scores, jury.targets, jury.weights, allowance)
