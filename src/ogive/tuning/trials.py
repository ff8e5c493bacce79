"""The penalties tried on some held-out rows: the next to try, the best, and an honest score."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ogive.core.loss import Loss
from ogive.core.targets import target_totals
from ogive.errors import InputError
from ogive.sources.base import Source
from ogive.tuning.measures import measure_of, row_hits, row_losses

PARTS = 11  # a prime, so that rows in a repeating order still mix


class Trial(NamedTuple):
    """What each part of the held-out rows adds to the mean loss, and to the accuracy."""

    alpha: float
    losses: np.ndarray
    hits: Any = np.zeros(PARTS)

    @property
    def value(self) -> float:
        return float(self.losses.sum())


class HeldOut(NamedTuple):
    """`log_loss` and `accuracy`, or `rmse` and `r2`; and the same for a constant prediction."""

    method: str
    metrics: dict[str, float]
    baseline: dict[str, float]


class Curve(NamedTuple):
    """A held-out `measure` at rising penalties, with standard errors, and the penalty chosen."""

    alphas: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    chosen: float
    measure: str


class Jury:
    """The held-out rows, dealt into parts in turn. Rows of one group share a part."""

    def __init__(
        self, loss: Loss, sources: Sequence[Source], method: str, groups: np.ndarray | None = None
    ) -> None:
        labels = (own.survey(lambda block: [(block.targets, block.weights)]) for own in sources)
        self.loss, self.method = loss, method
        self.targets, weights = (np.concatenate(side) for side in zip(*chain(*labels), strict=True))
        if not weights.any():
            raise InputError("no held-out row has a positive weight, so alpha cannot be chosen")
        self.weights = weights / weights.sum()
        # Uneven weights leave the rows worth only this share of their number.
        self.evenness = 1 / float(len(weights) * self.weights @ self.weights)
        turns = np.arange(len(weights))
        self.parts = (
            turns if groups is None else np.unique(groups, return_inverse=True)[1]
        ) % PARTS

    def trials(self, alphas: Iterable[float], scores: np.ndarray) -> list[Trial]:
        """`scores` is (alphas, rows, K)."""
        measures = [row_losses] if self.loss.is_squared else [row_losses, row_hits]
        sums = (map(self.by_part, measure(self.loss, scores, self.targets)) for measure in measures)
        return list(map(Trial, map(float, alphas), *sums))

    def by_part(self, values: Any) -> np.ndarray:
        return np.bincount(self.parts, values * self.weights, PARTS)

    def is_satisfied(self, mean_loss: float) -> bool:
        """Whether under half a mistake is expected in all: the rows can vouch for no more."""
        return not self.loss.is_squared and mean_loss * len(self.weights) < 0.5

    def verdict(self, tried: Sequence[Trial], leverage: float, allowance: float) -> HeldOut:
        """Score each part under the trial that the other parts would have chosen.

        The lowest loss among the trials is lower than new rows would give: it was picked for that.
        A part's labels still sway the choice through the models that score the other parts. With
        a `leverage` of 1, as many columns as rows, that flatters up to twice as much again.
        `allowance` is Akaike's, for a log loss on held-out rows that have the classes' own shares.
        """
        loss, targets = self.loss, self.targets
        _, losses, hits = map(np.array, zip(*tried, strict=True))
        picks = (losses.sum(axis=1, keepdims=True) - losses).argmin(axis=0), np.arange(PARTS)
        constant = loss.best_constant(target_totals(loss, targets, self.weights))
        usual = self.trials([0], np.broadcast_to(constant, (1, len(targets), loss.n_outputs)))[0]

        def metrics(mean: float, hits: np.ndarray) -> dict[str, float]:
            if not loss.is_squared:
                return {"log_loss": mean + allowance, "accuracy": float(hits.sum())}
            r2 = 1 - mean / usual.value if np.ptp(targets, axis=0).any() else math.nan
            return {"rmse": math.sqrt(measure_of(loss)[1] * mean), "r2": r2}

        mean = float(losses[picks].sum())
        mean += 2 * leverage**2 * (mean - float(losses.sum(axis=1).min()))
        return HeldOut(self.method, metrics(mean, hits[picks]), metrics(usual.value, usual.hits))


class Trials:
    """The penalties that have been tried on one jury, in rising order."""

    def __init__(self, jury: Jury) -> None:
        self.jury = jury
        self.tried: list[Trial] = []

    def add(self, trials: Iterable[Trial]) -> None:
        by_alpha = {trial.alpha: trial for trial in (*self.tried, *trials)}
        self.tried = [by_alpha[alpha] for alpha in sorted(by_alpha)]

    @property
    def best(self) -> int:
        """The place of the lowest loss. A tie goes to the stronger penalty."""
        return len(self.tried) - 1 - int(np.argmin([trial.value for trial in self.tried[::-1]]))

    def beyond(self, ratio: float, tolerance: float) -> float | None:
        """The next penalty to try, while the best is at an edge and the loss has not levelled off.

        It has if gains shrink, at a rate that leaves the next one under `tolerance`. Gains that
        are small but growing are the start of a slope, not the end of one.
        """
        tried, best = self.tried, self.best
        if 0 < best < len(tried) - 1:
            return None
        if self.jury.is_satisfied(tried[best].value):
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
        alphas, losses, _ = map(np.array, zip(*self.tried, strict=True))
        shares, values = self.jury.by_part(1.0), losses.sum(axis=1)
        deviations = losses - np.outer(values, shares)
        errors = np.sqrt((deviations**2).sum(axis=1) / max(1 - shares @ shares, 1e-300))
        measure, scale = measure_of(self.jury.loss)
        return Curve(alphas, scale * values, scale * errors, chosen, measure)


Findings = tuple[float, Trials]
"""The penalty that a search chose, and what it tried."""
