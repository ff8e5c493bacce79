"""Every L2 penalty at once, and every row left out, from one eigendecomposition.

Near one point the loss is a quadratic. For least squares that is exact. For the other losses it
is approximate leave-one-out, which is at its best near the point's own penalty.
"""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ogive.core.block import Block
from ogive.core.loss import probabilities
from ogive.kernels.losses import LOGISTIC, SQUARED
from ogive.kernels.sparse import add_scores
from ogive.objective.costs import Costs
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective
from ogive.sources.base import Source

LADDER = 3.0 ** np.arange(-30, 25)  # times a first guess: every penalty that could matter
_TILE = 2**16  # elements, which stay in cache
_LEAST_SLACK = 1e-12
_CERTAIN = 15.0  # log-odds


def model_cost(objective: Objective) -> float:
    """One Hessian and its eigenvectors, in passes."""
    costs = Costs(objective)
    return costs.hessian() + 12 * costs.factorisation(costs.hessian_side)


Rows = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Rows in the basis T, their scores at the point, their targets and their shares of the weight."""


class Tile(NamedTuple):
    """For each alpha: scores, what leaving each row out adds to them, and the rows' curvature.

    `bend` is that curvature at the point. Both weigh rows by their leverage.
    """

    scores: np.ndarray
    shifts: np.ndarray
    bends: np.ndarray
    bend: float
    anchor: np.ndarray  # the scores at the point

    def shifted(self, easing: np.ndarray) -> np.ndarray:
        """Where one row alone holds a weight in place, the quadratic lets its score run off by
        thousands, which would swamp all other rows. It is trusted as far as a certain mistake."""
        scores = self.scores + easing * self.shifts
        if scores.shape[-1] == 1:
            low, high = np.minimum(self.anchor, 0), np.maximum(self.anchor, 0)
            return np.clip(scores, low - _CERTAIN, high + _CERTAIN, out=scores)
        scores -= scores.max(axis=-1, keepdims=True)
        return np.maximum(scores, self.anchor - self.anchor.max(1, keepdims=True) - _CERTAIN)


class Quadratic:
    """In the basis T, the Hessian is I and the penalty at the objective's alpha is diag(shares)."""

    def __init__(self, objective: Objective, theta: np.ndarray) -> None:
        self.objective, self.loss, self.theta = objective, objective.loss, theta
        self.curvature = curvature = Curvature(objective, theta)
        point = objective.at(theta)
        hessian = curvature.matrix()
        objective.require_finite(hessian)
        penalty: np.ndarray = np.diag(objective.penalty[:, 0])
        outputs = self.loss.n_outputs
        if self.loss.is_softmax:
            penalty = np.kron(np.eye(outputs - 1) - 1 / outputs, penalty)
        self.shares, self.basis = diagonalise(penalty, hessian)
        shrinkage = objective.penalty * theta
        self.pull = self.basis.T @ curvature.flatten(shrinkage)
        self.slope = self.basis.T @ curvature.flatten(point.gradient) - self.pull
        self.shrinkage = 0.5 * float(np.vdot(shrinkage, theta))
        self.mean_loss = point.value - self.shrinkage

    def steps(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each alpha, the inverse Hessian's diagonal and the step to the optimum, in T."""
        ratios = alphas[:, None] / self.objective.alpha
        inverses = 1 / (1 - self.shares + ratios * self.shares)
        return inverses, -inverses[..., None] * (self.slope + ratios[..., None] * self.pull)

    def optimum(self, alpha: float) -> np.ndarray:
        return self.after(self.steps(np.array([alpha]))[1][0])

    def after(self, step: np.ndarray) -> np.ndarray:
        return self.theta + self.curvature.unflatten(self.basis @ step)

    def training(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each alpha: the training loss, its second-order term, and the degrees of freedom."""
        inverses, steps = self.steps(alphas)
        bend = 0.5 * np.einsum("ajk,ajk->aj", steps, steps) @ (1 - self.shares)
        losses = self.mean_loss + np.einsum("ajk,jk->a", steps, self.slope) + bend
        return np.maximum(losses, 1e-14 * self.mean_loss), bend, inverses @ (1 - self.shares)

    def left_out(self, rows: Source, alphas: np.ndarray) -> np.ndarray:
        """(alphas, rows, K): the scores of training rows, each from the fit that lacks it."""
        inverses, steps = self.steps(alphas)
        task = partial(self._tiles, inverses, steps)
        tiles = rows.reduce(task, outputs=len(self.basis))
        if self.loss.is_squared:
            return np.concatenate(tiles, axis=1)
        # A stronger penalty brings scores nearer 0, where the loss bends more, and that lowers
        # every row's leverage. Leaving this out would favour penalties several times too weak.
        bend = sum(tile.bend for tile in tiles) + 1e-300
        growth = np.sum([tile.bends for tile in tiles], axis=0) / bend
        freedom = inverses * (1 - self.shares) + 1e-300
        easing = (freedom / (1 + (growth[:, None] - 1) * freedom + 1e-9)).sum(1) / freedom.sum(1)
        easing = easing[:, None, None]
        return np.concatenate([tile.shifted(easing) for tile in tiles], axis=1)

    def _tiles(self, inverses: np.ndarray, steps: np.ndarray, block: Block) -> list[Any]:
        objective, n_rows = self.objective, block.design.n_rows
        block = block.on_host()
        width = objective.shape[0]
        columns = self.basis.reshape(-1, width, len(self.basis)).transpose(1, 0, 2)
        coef, intercept = objective.split(np.ascontiguousarray(columns).reshape(width, -1))
        scores = block.scores(*objective.split(self.theta))
        shares = block.weights / objective.census.total_weight
        rule = {SQUARED: _squared, LOGISTIC: self._logistic}.get(self.loss.code, self._softmax)
        length, tiles = max(_TILE // len(intercept), 256), []
        for start in range(0, n_rows, length):
            rows = slice(start, start + length)
            design = block.design if length >= n_rows else block.design.take(rows)
            # Not `design.scores`: a first fit would wait seconds for its matrix kernel to compile.
            z = (design.dense - design.centre) @ coef[: design.n_dense]
            z += intercept
            if design.sparse:
                add_scores(design.sparse, coef[design.n_dense :], z)
            own = z, scores[rows], block.targets[rows], shares[rows]
            tiles.append(rule(own, inverses, steps))
        return tiles

    @cached_property
    def _tipping(self) -> np.ndarray:
        """The inverse Hessian of the intercepts alone. Leaving a row out tips them against it, and
        then even classes with no signal score 0% correct. Stratified folds avoid that; so do we."""
        census = self.objective.census
        means = census.target_totals / census.total_weight
        inverses = 1 / np.maximum(means if len(means) > 1 else np.r_[means, 1 - means], 1e-9)
        return (np.diag(inverses[:-1]) + inverses[-1]) * self.objective.intercept

    def _logistic(self, rows: Rows, inverses: np.ndarray, steps: np.ndarray) -> Tile:
        """Without row i its score moves by residual * h / (1 - curvature * h), for h = x'H^-1 x."""
        z, anchor, targets, shares = rows
        scores = steps[..., 0] @ z.T + anchor.T
        reach = inverses @ np.square(z, out=z).T * shares
        leverages = np.einsum("ij,i->i", z, shares)
        chances, first = _sigmoid(scores), _sigmoid(anchor[:, 0])
        curvatures = first * (1 - first)
        slack = np.maximum(1 - curvatures * reach, _LEAST_SLACK)
        shifts = (chances - targets.T) * (reach / slack - shares * self._tipping[0, 0])
        bends = (chances * (1 - chances)) @ leverages
        return Tile(scores[..., None], shifts[..., None], bends, curvatures @ leverages, anchor)

    def _softmax(self, rows: Rows, inverses: np.ndarray, steps: np.ndarray) -> Tile:
        """The same, by an exact line search along H^-1 times the row's own gradient.

        The last class's score stays as it is. Arrays are (rows, alphas, classes).
        """
        z, anchor, targets, shares = rows
        n_rows, classes = anchor.shape
        leverages = np.einsum("ij,ij,i->i", z, z, shares)
        z = z.reshape(n_rows, classes - 1, -1)
        scores = np.repeat(anchor[:, None], len(steps), axis=1)
        scores[..., :-1] += np.tensordot(z, steps[..., 0], (2, 1)).transpose(0, 2, 1)
        chances = probabilities(scores.reshape(-1, classes).copy()).reshape(scores.shape)
        first = probabilities(anchor.copy())
        wanted = targets == np.arange(classes) if targets.shape[1] == 1 else targets
        residuals = (chances - wanted[:, None])[..., :-1] * shares[:, None, None]
        line = (residuals @ z * inverses) @ z.transpose(0, 2, 1)
        spread = (line * line) @ first[:, :-1, None] - (line @ first[:, :-1, None]) ** 2
        along = np.einsum("iak,iak->ia", line, residuals)[..., None] + 1e-300
        slack = np.maximum(1 - spread * shares[:, None, None] / along, _LEAST_SLACK)
        shifts = np.zeros(scores.shape)
        shifts[..., :-1] = line / slack - residuals @ self._tipping
        bends = leverages @ (1 - np.einsum("iak,iak->ia", chances, chances))
        bend = leverages @ (1 - np.einsum("ik,ik->i", first, first))
        return Tile(scores.transpose(1, 0, 2), shifts.transpose(1, 0, 2), bends, bend, anchor)


def _squared(rows: Rows, inverses: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Without row i its residual is 1 / (1 - leverage) times as large."""
    z, anchor, targets, shares = rows
    residuals = (steps.transpose(2, 0, 1) @ z.T).transpose(1, 2, 0)
    residuals += anchor - targets
    slack = inverses @ np.square(z, out=z).T
    slack *= -shares
    slack += 1
    residuals /= np.maximum(slack, _LEAST_SLACK, out=slack)[..., None]
    return np.add(residuals, targets, out=residuals)


def _sigmoid(scores: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-scores, 700)))


def diagonalise(penalty: np.ndarray, hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """T'HT = I and T'PT = diag(shares). Collinear columns that the penalty cannot tell apart, or
    does not touch, get a trace of curvature."""
    diagonal = hessian.diagonal()
    for lift in 10.0 ** np.arange(-14, 1):
        lifted = hessian + np.diag(lift * diagonal + (diagonal == 0))
        shares, basis, failed = lapack.dsygvd(penalty, lifted, overwrite_b=True)
        if not failed:
            break
    return np.clip(shares, 0, 1), basis
