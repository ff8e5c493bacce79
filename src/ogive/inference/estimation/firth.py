"""Firth's logistic regression: the likelihood times Jeffreys' prior, |information|^(1/2).

The prior vanishes wherever coefficients run away, so the estimate is always finite. Its profile
is lopsided, so intervals and tests come from the penalised likelihood, as in R's logistf.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtri

from ogive.core.block import Block
from ogive.core.loss import probabilities
from ogive.inference.estimation.estimate import Columns, Estimate
from ogive.inference.estimation.information import Root, inverse_root
from ogive.inference.estimation.products import variances
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Point
from ogive.solvers.report import Outcome

_FLAT = 3e-5  # with a whitened gradient so short, a value is within 1e-9 of the least


class Firth:
    """Searches run in coordinates whitened by the information, where BFGS needs few steps."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.objective = columns, columns.objective
        self.theta = np.zeros(self.objective.shape[0])
        for _ in range(2):  # the first search begins with the information of a poor model
            self.theta = self._search([self.theta], self._root(self.theta).matrix, 1e-7).theta
        distance = np.inf
        for _ in range(100):  # values stop telling points apart long before gradients do
            self.root = self._root(self.theta)
            _, self.value, gradient = self._at(self.theta)
            score = self.root.matrix.T @ gradient
            last, distance = distance, float(np.linalg.norm(score))
            if not 1e-10 < distance < last:
                break
            self.theta = self.theta - self.root.matrix @ score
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
        found = self._held(rows, np.zeros(len(rows)), [self.theta, 0 * self.theta], _FLAT)
        return 2 * max(found.value - self.value, 0)

    def _limit(self, place: int, level: float, side: int) -> float:
        """One end of a column's profile interval, by Newton's method on the root of the loss."""
        row = self.contrasts[self.columns.places.searchsorted(place)]
        spread = self.root.matrix.T @ row
        error = np.linalg.norm(spread)
        path = side * self.root.matrix @ spread / error  # moves the coefficient by one error
        target = distance = ndtri(0.5 + level / 2)
        inside, outside, theta, step = 0.0, np.inf, self.theta, 1.0
        for _ in range(60):
            end = row @ self.theta + side * distance * error
            flat = max(_FLAT, min(step**2, 0.01))  # while far from the end, a rough one serves
            found, value, gradient = self._held(row[None], np.array([end]), [theta], flat)
            reached, slope = np.sqrt(2 * max(value - self.value, 0)), gradient @ path
            step = (target - reached) * reached / slope if slope > 0 else np.nan
            if abs(step) < 1e-4 and flat == _FLAT:  # the error left is about its square
                return float(end + side * step * error)
            if flat == _FLAT or abs(reached - target) > flat:
                inside, outside = (distance, outside) if reached < target else (inside, distance)
            distance, theta = distance + step, found
            if not inside < distance < min(outside, 4 * inside + target):
                distance = min((inside + outside) / 2, 2 * inside + target)
        return np.nan

    def _held(self, rows: np.ndarray, values: np.ndarray, origins: list[Any], flat: float) -> Point:
        """The best theta with rows @ theta = values."""
        root = self.root.matrix
        basis, upper = np.linalg.qr((rows @ root).T, mode="complete")
        toward = root @ basis[:, : len(rows)] @ np.linalg.inv(upper[: len(rows)].T)
        starts = [theta + toward @ (values - rows @ theta) for theta in origins]
        return self._search(starts, root @ basis[:, len(rows) :], flat)

    def _search(self, starts: list[np.ndarray], span: np.ndarray, flat: float) -> Point:
        """BFGS along `span` from the best start, until the gradient is shorter than `flat`."""
        point = min(map(self._at, starts), key=lambda start: start.value)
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

    def _root(self, theta: np.ndarray) -> Root:
        root = inverse_root(Curvature(self.objective, theta[:, None]))
        return root or Root(np.zeros((len(theta), 0)), False)

    def _at(self, theta: np.ndarray) -> Point:
        """Minus the penalised log-likelihood, and its gradient."""
        objective, root = self.objective, self._root(theta)
        if not root.matrix.size:
            return Point(theta, np.inf, np.zeros(len(theta)))
        point, weight = objective.at(theta[:, None]), objective.census.total_weight
        task = partial(_prior_gradient, objective.split(theta[:, None]), root)
        prior = objective.source.reduce(task, outputs=4 + objective.n_dense // 4)
        value = weight * point.value + np.log(root.matrix.diagonal()).sum()  # W is triangular
        return Point(theta, float(value), (weight * point.gradient + prior[: len(theta)])[:, 0])


def _prior_gradient(model: tuple[np.ndarray, np.ndarray], root: Root, block: Block) -> np.ndarray:
    """X'(leverage * (p - 1/2))."""
    failure, success = probabilities(block.scores(*model)).T
    padded = np.zeros((block.design.n_columns + 1, root.matrix.shape[1]))
    padded[: len(root.matrix)] = root.matrix
    leverage = variances(block.design, padded, root.delicate) * block.weights * success * failure
    return block.design.transposed((leverage * (success - 0.5))[:, None])
