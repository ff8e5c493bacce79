"""Cheaper stand-ins for an objective: some of its columns, or its normal equations."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.loss import Loss
from ogive.kernels.columns import residuals_in_place
from ogive.objective.objective import Objective, Point
from ogive.sources.base import Merge, Source, Task, add
from ogive.sources.memory import MemorySource


def restricted(objective: Objective, rows: np.ndarray) -> Objective:
    """The loss as a function of these rows of theta alone, on a copy of their columns."""
    block, narrow = objective.source.resident, objective.with_alpha(0.0)
    assert block
    columns = rows[: len(rows) - objective.intercept]
    block = block.select(columns)
    narrow.source, design = MemorySource(block), block.design
    narrow.n_columns, narrow.n_dense = design.n_columns, design.n_dense
    narrow.shape = (len(rows), objective.shape[1])
    narrow.size = len(rows) * objective.shape[1]
    narrow.census = objective.census._replace(n_stored=design.n_stored)
    narrow.centre = design.centre
    narrow.factors = objective.factors[rows]
    return narrow.with_alpha(0.0)


def unpenalised(objective: Objective, columns: np.ndarray) -> Objective:
    """The loss alone, on these columns."""
    source = objective.whole.derive(lambda block: block.select(columns))
    return Objective(source, objective.loss, intercept=objective.intercept)


def loss_of_scores(
    objective: Objective, block: Block, scores: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each row's share of the gradient, and the loss."""
    shares, total = np.array(scores, order="C"), objective.census.total_weight
    loss = residuals_in_place(objective.loss.code, shares, block.targets, block.weights)
    shares /= total
    return shares, loss / total


def repriced(objective: Objective, point: Point, change: float) -> Point:
    """The point at an alpha that is higher by `change`. It takes no pass."""
    theta, share = point.theta, objective.l1_ratio
    shrinkage = change * (1 - share) * objective.factors * theta
    kinks = change * share * np.vdot(objective.factors, np.abs(theta).sum(axis=1))
    value = point.value + kinks + 0.5 * np.vdot(shrinkage, theta)
    return Point(theta, float(value), point.gradient + shrinkage)


class NormalEquations(Source):
    """Stands in for the rows of least squares: its loss and gradient follow from X'X and X'y."""

    def __init__(self, objective: Objective, dtype: Any = np.float64) -> None:
        self.rows = objective.source
        self.n_columns, self.n_dense = objective.n_columns, objective.n_dense
        self.shift = objective.split(objective.null_model())[1]
        objective.passes += 1
        self.sums = self.rows.reduce(
            methodcaller("normal_equations", self.shift, dtype),
            outputs=len(self.shift) + self.n_dense // 8,
            size=self.n_columns**2,
        )
        if dtype is np.float64:
            objective.require_finite(self.sums)

    def reduce(self, task: Task, merge: Merge = add, *, outputs: int = 1, size: int = 0) -> Any:
        return task(self)  # type: ignore[arg-type]

    def loss_and_gradient(
        self, loss: Loss, coef: np.ndarray, intercept: np.ndarray
    ) -> tuple[float, np.ndarray]:
        weights = np.vstack([coef, intercept - self.shift, -np.eye(loss.n_outputs)])
        products = self.sums @ weights
        value = 0.5 * float(np.vdot(weights, products))
        if value < 1e-5 * np.vdot(weights**2, self.sums.diagonal().repeat(loss.n_outputs)):
            # The sum above has cancelled too many of its digits.
            task = methodcaller("loss_and_gradient", loss, coef, intercept)
            return self.rows.reduce(task, outputs=loss.n_outputs, size=coef.size)
        return value, products[: self.n_columns + 1]

    def derive(self, change: Callable[[Block], Block]) -> Source:
        return self.rows.derive(change)

    def sample(self, every: int) -> Source:
        return self.rows.sample(every)
