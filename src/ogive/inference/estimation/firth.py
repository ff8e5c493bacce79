"""Firth's logistic regression: the likelihood times Jeffreys' prior, |information|^(1/2).

The prior vanishes wherever coefficients run away, so the estimate is always finite. Its profile
is lopsided, so intervals and tests come from the penalised likelihood, as in R's logistf.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from ogive.core.block import Block
from ogive.core.loss import probabilities
from ogive.inference.estimation.estimate import Columns, Estimate
from ogive.inference.estimation.information import Root, inverse_root
from ogive.inference.estimation.products import variances
from ogive.objective.curvature import Curvature
from ogive.solvers.report import Outcome

_FLAT = 1e-4  # with a whitened gradient so short, a value is within 1e-8 of the least


class _Point(NamedTuple):
    """Minus the penalised log-likelihood, its gradient, and the root of the inverse information."""

    theta: np.ndarray
    value: float
    gradient: np.ndarray
    root: Root


class Firth:
    """Searches run in coordinates whitened by the information, where BFGS needs few steps."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.objective = columns, columns.objective
        point = self._at(np.zeros(self.objective.shape[0]))
        for flat in (1e-2, 1e-7):  # the first search begins with the information of a poor model
            point = self._search(point, point.root.matrix, flat)
        distance = np.inf
        for _ in range(100):  # values stop telling points apart long before gradients do
            score = point.root.matrix.T @ point.gradient
            last, distance = distance, float(np.linalg.norm(score))
            if not 1e-10 < distance < last:
                break
            point = self._at(point.theta - point.root.matrix @ score)
        self.theta, self.value, _, self.root = point
        self.outcome = Outcome.CONVERGED if distance < 1e-5 else Outcome.STALLED
        # Row j takes theta to the caller's coefficient j.
        self.contrasts = np.eye(len(self.theta))
        self.contrasts[-1, : self.objective.n_dense] -= self.objective.centre

    def estimate(self) -> Estimate:
        theta = self.theta[:, None]
        loss = self.objective.at(theta).value * self.objective.census.total_weight
        return self.columns.estimate(theta, self.root, loss, self.outcome)

    def profile(self, order: np.ndarray, level: float) -> dict[str, np.ndarray]:
        """The tests and intervals of the columns in `order`."""
        statistics, lows, highs = np.full((3, len(order)), np.nan)
        for row in np.flatnonzero(
            np.isin(order, self.columns.places) & bool(self.root.matrix.size)
        ):
            estimate = self.contrasts[self.columns.places.searchsorted(order[row])] @ self.theta
            statistics[row] = np.copysign(np.sqrt(self.ratio(order[[row]])), estimate)
            lows[row], highs[row] = (self._limit(order[row], level, side) for side in (-1, 1))
        tails = chdtrc(1, statistics**2)
        return {"statistic": statistics, "p_value": tails, "conf_low": lows, "conf_high": highs}

    def ratio(self, places: np.ndarray) -> float:
        """Twice what the penalised log-likelihood loses with these columns' coefficients at 0."""
        rows = self.contrasts[self.columns.places.searchsorted(places)]
        found = self._held(rows, np.zeros(len(rows)), [self.theta, 0 * self.theta])
        return 2 * max(found.value - self.value, 0)

    def _limit(self, place: int, level: float, side: int) -> float:
        """One end of a column's profile interval: Venzon and Moolgavkar's steps, if they settle."""
        row = side * self.contrasts[self.columns.places.searchsorted(place)]
        target, last = ndtri(0.5 + level / 2), np.inf
        point = _Point(self.theta, self.value, 0 * self.theta, self.root)
        while point.value < np.inf:
            score, spread = point.gradient @ point.root.matrix, row @ point.root.matrix
            # Go to where the quadratic model reaches the target value furthest along the row.
            room = target**2 - 2 * (point.value - self.value) + score @ score
            step = np.sqrt(max(room, 0) / (spread @ spread)) * spread - score
            theta, size = point.theta + point.root.matrix @ step, np.sqrt(step @ step)
            if not (room > 0 and size < last / 2):
                break
            if size < 5e-4:  # the error left is a fraction of its square
                return side * float(row @ theta)
            point, last = self._at(theta), size
        return side * self._bracketed_limit(row, target)

    def _bracketed_limit(self, row: np.ndarray, target: float) -> float:
        """The greatest row @ theta, by Newton's method on the root of the profile's loss."""
        spread = self.root.matrix.T @ row
        error = np.linalg.norm(spread)
        path = self.root.matrix @ spread / error  # moves the coefficient by one error
        inside, outside, theta, distance = 0.0, np.inf, self.theta, target
        for _ in range(100):
            end = row @ self.theta + distance * error
            found, value, gradient, _ = self._held(row[None], np.array([end]), [self.theta, theta])
            reached, slope = np.sqrt(2 * max(value - self.value, 0)), gradient @ path
            step = (target - reached) * reached / slope if slope > 0 else np.nan
            if abs(step) < 1e-4:  # the error left is about its square
                return float(end + step * error)
            inside, outside = (distance, outside) if reached < target else (inside, distance)
            if outside - inside < 1e-3 < step:  # what seemed outside was only a local optimum
                outside = np.inf
            distance, theta = distance + step, found
            if not inside < distance < min(outside, 4 * inside + target):
                distance = min((inside + outside) / 2, 2 * inside + target)
        return np.nan

    def _held(self, rows: np.ndarray, values: np.ndarray, origins: list[Any]) -> _Point:
        """The best theta with rows @ theta = values, from the best of some starts."""
        toward = self.root.matrix @ np.linalg.pinv(rows @ self.root.matrix, rcond=0)
        starts = (self._at(theta + toward @ (values - rows @ theta)) for theta in origins)
        start = min(starts, key=lambda point: point.value)
        root = start.root.matrix if start.value < np.inf else self.root.matrix
        basis = np.linalg.qr((rows @ root).T, mode="complete")[0]
        return self._search(start, root @ basis[:, len(rows) :], _FLAT)

    def _search(self, point: _Point, span: np.ndarray, flat: float) -> _Point:
        """BFGS along `span`, until the gradient is shorter than `flat`."""
        inverse, score = np.eye(span.shape[1]), span.T @ point.gradient
        for _ in range(500):
            if not score @ score > flat**2:
                break
            step = -inverse @ score
            while not (trial := self._at(point.theta + span @ step)).value < point.value:
                step /= 4
                if -step @ score < 1e-15 * abs(point.value):
                    return point
            change = span.T @ trial.gradient - score
            if (bend := step @ change) > 0:
                shear = np.eye(len(step)) - np.outer(step, change / bend)
                inverse = shear @ inverse @ shear.T + np.outer(step, step / bend)
            point, score = trial, score + change
        return point

    def _at(self, theta: np.ndarray) -> _Point:
        objective = self.objective
        if not (root := inverse_root(Curvature(objective, theta[:, None]))):
            return _Point(theta, np.inf, 0 * theta, Root(np.zeros((len(theta), 0)), False))
        point, weight = objective.at(theta[:, None]), objective.census.total_weight
        task = partial(_prior_gradient, objective.split(theta[:, None]), root)
        prior = objective.source.reduce(task, outputs=4 + objective.n_dense // 4)
        value = weight * point.value + np.log(root.matrix.diagonal()).sum()  # W is triangular
        gradient = weight * point.gradient + prior[: len(theta)]
        return _Point(theta, float(value), gradient[:, 0], root)


def _prior_gradient(model: tuple[np.ndarray, np.ndarray], root: Root, block: Block) -> np.ndarray:
    """X'(leverage * (p - 1/2))."""
    failure, success = probabilities(block.scores(*model)).T
    padded = np.zeros((block.design.n_columns + 1, root.matrix.shape[1]))
    padded[: len(root.matrix)] = root.matrix
    leverage = variances(block.design, padded, root.delicate) * block.weights * success * failure
    return block.design.transposed((leverage * (success - 0.5))[:, None])
