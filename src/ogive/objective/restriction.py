"""Cheaper stand-ins for an objective: some of its columns, or its normal equations."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from ogive.core.block import Block
from ogive.core.columns import select
from ogive.core.design import Design
from ogive.core.loss import Loss
from ogive.core.parallel import reduce_ordered, row_slices
from ogive.objective.objective import Coefficients, Objective, Point
from ogive.sources.base import Merge, Source, Task, add
from ogive.sources.memory import MemorySource


class Selection(NamedTuple):
    """The basis of an objective whose other columns are held at 0."""

    columns: np.ndarray
    n_columns: int

    def expand(self, coef: np.ndarray, intercept: np.ndarray) -> Coefficients:
        full = np.zeros((self.n_columns, coef.shape[1]))
        full[self.columns] = coef
        return full, intercept

    def project(self, coef: np.ndarray, intercept: np.ndarray) -> Coefficients:
        return coef[self.columns], intercept


def restricted(objective: Objective, rows: np.ndarray) -> Objective:
    """A function of these rows of theta alone, on a copy of their columns."""
    block, narrow = objective.source.resident, objective.with_alpha(0.0)
    assert block
    columns = rows[: len(rows) - objective.intercept]
    design = select(block.design, columns)
    narrow.source = MemorySource(block.with_design(design))
    narrow.n_columns, narrow.n_dense = design.n_columns, design.n_dense
    narrow.shape = (len(rows), objective.shape[1])
    narrow.size = len(rows) * objective.shape[1]
    narrow.census = objective.census._replace(n_stored=design.n_stored)
    narrow.centre, narrow.basis = design.centre, Selection(columns, objective.n_columns)
    narrow.factors, narrow.l1_factors = objective.factors[rows], objective.l1_factors[rows]
    return narrow.with_alpha(objective.alpha)


def loss_points(
    objective: Objective, narrow: Block, thetas: list[np.ndarray], rows: np.ndarray
) -> list[Point]:
    """The loss and its gradient over all columns at several points, in one pass over X.

    Each theta is 0 outside `rows`, whose columns `narrow` holds.
    """
    block, total = objective.source.resident, objective.census.total_weight
    assert block
    design, outputs = block.design, objective.shape[1]
    residuals = narrow.design.scores(*objective.split(np.hstack([t[rows] for t in thetas])))
    no_columns, nothing = Design.of(np.empty((design.n_rows, 0))), np.zeros((1, outputs))
    values = []
    for part in np.hsplit(residuals, len(thetas)):
        own = part + (0 if block.offset is None else block.offset)
        values.append(
            no_columns.sweep(
                nothing[:0], nothing[0], own, objective.loss.code, block.targets, block.weights
            )[0]
        )
        part[:] = own / total
    width = residuals.shape[1]
    slices = row_slices(design.n_rows, design.work(width), design.n_columns * width)
    gradients = reduce_ordered(lambda s: design.take(s).transposed(residuals[s]), slices, add)
    parts = np.hsplit(gradients[: objective.shape[0]], len(thetas))
    return [Point(t, v / total, g) for t, v, g in zip(thetas, values, parts, strict=True)]


def repriced(objective: Objective, point: Point, change: float) -> Point:
    """The point at an alpha that is higher by `change`. It takes no pass."""
    theta, share = point.theta, objective.l1_ratio
    shrinkage = change * (1 - share) * objective.factors * theta
    kinks = change * share * np.vdot(objective.l1_factors, np.abs(theta).sum(axis=1))
    value = point.value + kinks + 0.5 * np.vdot(shrinkage, theta)
    return Point(theta, float(value), point.gradient + shrinkage)


class NormalEquations(Source):
    """Stands in for the rows of least squares: its loss and gradient follow from X'X and X'y."""

    def __init__(self, objective: Objective) -> None:
        self.rows = objective.source
        self.n_columns, self.n_dense = objective.n_columns, objective.n_dense
        self.shift = objective.split(objective.null_model())[1]
        objective.passes += 1
        self.sums = self.rows.reduce(
            methodcaller("normal_equations", self.shift),
            outputs=len(self.shift) + self.n_dense // 8,
            size=self.n_columns**2,
        )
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
