"""An objective's Hessian at one point: as a product, as a matrix, or in summary."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import numpy as np

from ogive.core.block import Block, class_pairs
from ogive.core.loss import Loss
from ogive.kernels.losses import QUADRATIC, SOFTMAX_QUADRATIC
from ogive.objective.objective import Objective
from ogive.sources.base import Source


class Curvature:
    """The Hessian is [X, 1]' D [X, 1] / n + penalty, where D is each row's second derivative.

    Adding one vector to every class's coefficients changes no softmax prediction, and the
    optimum has them sum to 0. `matrix` therefore has K - 1 blocks: `flatten` and `unflatten`
    convert to and from its coordinates. Outputs of least squares share one block.
    """

    def __init__(self, objective: Objective, theta: np.ndarray) -> None:
        self.objective, self.loss = objective, objective.loss
        self._expand = methodcaller("second_order", self.loss, *objective.split(theta))

    @cached_property
    def _rows(self) -> Source:
        self.objective.passes += not self.loss.is_squared
        return self.objective.source.derive(self._expand)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """The product with an array shaped like theta or, except in softmax, any number of them."""
        objective = self.objective
        loss = Loss(SOFTMAX_QUADRATIC if self.loss.is_softmax else QUADRATIC, vectors.shape[1])
        task = methodcaller("loss_and_gradient", loss, *objective.split(vectors))
        objective.passes += 1
        product = self._rows.reduce(task, outputs=loss.n_outputs, size=vectors.size)[1]
        product = product[: len(vectors)]
        product /= objective.census.total_weight
        product += objective.penalty * vectors
        return product

    def mean(self, task: Callable[[Block], Any], every: int, size: int) -> Any:
        """The sums that `task` takes of second-order blocks, over the weight of their rows."""
        objective = self.objective
        objective.passes += 1 / every
        weight, *sums = objective.source.estimate(
            partial(_beside_weight, self._expand, task),
            every,
            outputs=self.loss.n_outputs + objective.n_dense // 16,
            size=size * every,
        )
        for part in sums:
            part /= weight or 1
        return sums

    def movement(self, step: np.ndarray) -> float:
        """The most that a step moves a score, other than those too far out to count at all."""
        task = methodcaller("curved_movement", self.loss, *self.objective.split(step))
        return float(self._rows.reduce(task, max, outputs=self.loss.n_outputs))

    def matrix(self, every: int = 1, dtype: Any = np.float64) -> np.ndarray:
        """The Hessian, estimated from one row in `every`."""
        width, classes = self.objective.shape
        pairs = classes * (classes - 1) // 2 if self.loss.is_softmax else 1
        task = methodcaller("hessian", self.loss, dtype)
        grams = self.mean(task, every, pairs * width**2)[0][..., :width, :width]
        penalty = np.diag(self.objective.penalty[:, 0])
        if not self.loss.is_softmax:
            return grams + penalty
        # diag(q) - q q' is the sum over pairs of q_k q_l (e_k - e_l)(e_k - e_l)', with no
        # subtraction to cancel where one class is all but certain. So is the penalty's I - 11'/K.
        grams += penalty / classes
        blocks = np.zeros((classes, width, classes, width))
        first, second = class_pairs(classes)
        blocks[first, :, second] = blocks[second, :, first] = -grams
        own = np.arange(classes)
        blocks[own, :, own] = -blocks.sum(axis=2)
        return blocks[:-1, :, :-1].reshape((classes - 1) * width, -1)

    def flatten(self, gradient: np.ndarray) -> np.ndarray:
        return gradient[:, :-1].T.reshape(-1, 1) if self.loss.is_softmax else gradient

    def unflatten(self, step: np.ndarray) -> np.ndarray:
        if not self.loss.is_softmax:
            return step
        full = np.zeros(self.objective.shape)
        full[:, :-1] = step.reshape(-1, len(full)).T
        return full - full.mean(axis=1, keepdims=True)

    def matrix_times(self, vectors: np.ndarray) -> np.ndarray:
        """`matrix() @ vectors`, from the rows: forming the matrix squares their condition."""
        if not self.loss.is_softmax:
            return self.times(np.ascontiguousarray(vectors))
        return np.hstack([self.flatten(self.times(self.unflatten(one))) for one in vectors.T])

    def moments(self) -> np.ndarray:
        """The Hessian's intercept row and its diagonal, for [X, 1] and without the penalty."""
        task = methodcaller("hessian_moments", self.loss)
        return self.mean(task, 1, 4 * self.objective.size)[0]

    def factors(self, every: int, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
        """For softmax: G and A, with trace 1, whose Kronecker product is near X'DX / n."""
        width = self.objective.shape[0]
        gram, pairs = self.mean(methodcaller("hessian_factors", dtype), every, width**2)
        np.fill_diagonal(pairs, 0)
        classes = np.diag(pairs.sum(axis=1)) - pairs
        return gram[:width, :width], classes / (np.trace(classes) or 1)


def _beside_weight(expand: Any, task: Any, block: Block) -> tuple[Any, ...]:
    sums = task(expand(block))
    weight = block.design.n_rows if block.given_weights is None else block.given_weights.sum()
    return (weight, *sums) if isinstance(sums, tuple) else (weight, sums)
