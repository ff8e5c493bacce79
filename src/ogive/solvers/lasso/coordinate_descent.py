"""Coordinate descent on a fixed set of *units*, each of which is a column for one output.

An epoch minimises the loss's quadratic model along each unit in turn.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ogive.kernels import coordinates as kernels
from ogive.kernels.quadratic import BALANCED, ROUGH

DEPTH = 5  # epochs between extrapolations
PATIENCE = 300  # epochs for one alpha
_TRUSTED_MOVEMENT = 0.25  # of a score: the quadratic model says nothing of longer steps

Epochs = list[tuple[float, float]]
"""The objective before each, and the norm of the gradients that it met."""


class Spot(NamedTuple):
    """The units' coefficients, and what follows from them."""

    coef: np.ndarray
    scores: np.ndarray
    residuals: np.ndarray
    value: float


class TooSlow(Exception):
    """A Hessian would do better."""


class Descent(NamedTuple):
    x: kernels.Columns
    rows: kernels.Rows
    units: kernels.Units
    loss_of_scores: Callable[[np.ndarray], tuple[np.ndarray, float]]
    largest_score: float

    def spot(self, coef: np.ndarray, scores: np.ndarray) -> Spot:
        (residuals, loss), units = self.loss_of_scores(scores), self.units
        return Spot(coef, scores, residuals, loss + units.l1 @ abs(coef) + units.l2 @ coef**2 / 2)

    def run(
        self, spot: Spot, allowed: float, strict: bool, epochs: Epochs, most: float
    ) -> tuple[Spot, float]:
        """Add epochs until the error is within what is allowed: if `strict`, by its bound."""
        values, recent, bends = [spot.value], [spot], np.empty(len(spot.coef))
        while len(epochs) < most:
            coef, change = spot.coef.copy(), np.empty(spot.scores.shape)
            bound, worst, movement = kernels.epoch(
                self.x, self.rows, self.units, spot.residuals, coef, change, bends
            )
            epochs.append((spot.value, float(np.linalg.norm(bends * (coef - spot.coef)))))
            spot = self._search(spot, coef, change)
            values.append(spot.value)
            error = (bound if strict else min(bound, _tail(values))) / spot.value
            # An outlier can hold a coefficient near 0, where neither gains nor the bound see it.
            is_plain = movement <= _TRUSTED_MOVEMENT and worst <= BALANCED
            if error <= allowed and (is_plain or allowed >= ROUGH):
                return spot, error
            recent.append(spot)
            if len(recent) > DEPTH:
                spot = self.leap(recent[1:], _anderson([s.coef for s in recent], bends))
                recent = [spot]
        raise TooSlow

    def leap(self, spots: list[Spot], shares: Any) -> Spot:
        """A mixture of spots that keeps the last one's signs, if it is lower than that."""
        last = spots[-1]
        coef = sum(share * spot.coef for share, spot in zip(shares, spots, strict=True))
        scores: Any = sum(share * spot.scores for share, spot in zip(shares, spots, strict=True))
        crossed = np.where((coef * last.coef <= 0) & (self.units.l1 > 0), coef, 0)
        kernels.add_columns(self.x, self.units, -crossed, scores)
        new = self.spot(coef - crossed, scores)
        return new if new.value < last.value else last

    def _search(self, old: Spot, coef: np.ndarray, change: np.ndarray) -> Spot:
        """The step to `coef`, cut until it is no worse than none."""
        for _ in range(12):
            new = self.spot(coef, old.scores + change)
            if 0 < new.value <= old.value * (1 + 1e-14):
                if self.largest_score < np.inf and np.abs(new.scores).max() > self.largest_score:
                    break
                return new
            coef, change = old.coef + (coef - old.coef) / 3, change / 3
        raise TooSlow


def _tail(values: list[float]) -> float:
    """What may be left: twice the later half of the gains, or of their geometric series."""
    if len(values) < 3:
        return np.inf
    before, gain = values[-3] - values[-2], values[-2] - values[-1]
    series = gain * min(3 * gain / max(before - gain, 1e-300), 100)
    return 2 * max(values[len(values) // 2] - values[-1], series)


def _anderson(iterates: list[np.ndarray], bends: np.ndarray) -> np.ndarray:
    """The shares of a mixture whose moves most nearly cancel."""
    moves = np.diff(iterates, axis=0) * np.sqrt(bends)
    products = moves @ moves.T
    products += (1e-10 * products.trace() + 1e-300) * np.eye(len(moves))
    shares = np.linalg.solve(products / products.trace(), np.ones(len(moves)))
    return shares / shares.sum()
