"""The quadratic model as a matrix, which is corrected as the fit moves on until it has to go."""

import math

import numpy as np

from ogive.kernels.quadratic import ActiveSet, learn, minimise
from ogive.objective import working_set
from ogive.objective.costs import Costs
from ogive.objective.objective import Objective, Point
from ogive.objective.restriction import NormalEquations, repriced
from ogive.objective.working_set import by_unit, for_units

_INDEPENDENT = 1e-3  # columns more collinear than this need a matrix that is exact


class GramModel:
    """A matrix that is not exact is from a sample of rows, or in float32.

    One that `is_brief` serves a single step.
    """

    def __init__(self, objective: Objective, point: Point, units: np.ndarray) -> None:
        self.units, self.formed_at = units, point.theta
        self.cost = working_set.gram_work(objective, len(units)) / Costs(objective).work
        self.is_exact = self.is_fresh = self.is_spent = self.is_brief = False
        self.delay = 0.0  # passes that a fresh matrix would have saved
        self.seen = repriced(objective, point, -objective.alpha)
        self.alpha = self.gain = 0.0
        self.solvers: list[ActiveSet] = []

    def form(self, objective: Objective, point: Point, passes: float = np.inf) -> None:
        """From a sample that costs about so many passes. With no limit, it is exact."""
        work, loss = Costs(objective).work, objective.loss
        exact = passes == np.inf or work < 3e5 or isinstance(objective.source, NormalEquations)
        most = objective.census.n_rows // (8 * len(self.units) + 1000) if work > 1e6 else 1
        every = min(math.ceil(self.cost / passes) | 1, max(most - 1, 0) | 1)
        rounded = not exact and (objective.n_dense > 16 or loss.is_softmax)
        self.is_exact, self.is_fresh = every == 1 and not rounded, True
        dtype = np.float32 if rounded else np.float64
        matrix = working_set.hessian_among(objective, point.theta, self.units, every, dtype)
        if not self.is_exact and not (1e-30 < matrix.diagonal().min() <= matrix.trace() < 1e30):
            return self.form(objective, point)  # a sample missed a column, or it overflowed
        if objective.loss.is_softmax:
            # Adding the same to every class of a free column changes nothing: stiffen that move.
            free = np.flatnonzero(for_units(objective, objective.thresholds)[self.units] == 0)
            for own in free.reshape(-1, objective.shape[1]):
                matrix[np.ix_(own, own)] += 0.1 * matrix[own, own].max()
        self.cost = self.cost if every == 1 else 1 + self.cost / every
        objective.require_finite(matrix.diagonal())
        count = 1 if objective.loss.is_softmax else objective.shape[1]
        self.solvers = [ActiveSet.of(matrix) for _ in range(count)]

    def follow(self, objective: Objective, point: Point) -> None:
        """Learn from the gradient at a new point, or find that a new matrix would pay."""
        if point.theta is self.seen.theta or (objective.loss.is_squared and self.is_exact):
            return
        old, new = self.seen, repriced(objective, point, -objective.alpha)
        self.seen, self.is_fresh = new, False
        self.is_spent = self.is_brief or self.delay >= self.cost
        if not self.is_spent and len(self.solvers) == 1:
            step = (new.theta - old.theta).ravel()[self.units]
            change = (new.gradient - old.gradient).ravel()[self.units]
            # Mean curvature goes about with the loss.
            scale = 1.0 if objective.loss.is_squared else new.value / old.value
            self.is_spent = not learn(self.solvers[0], step, change, scale)

    def step(self, objective: Objective, point: Point, enough: float) -> tuple[np.ndarray, float]:
        """The units' new values, and a cautious multiple of what they gain."""
        ridge = for_units(objective, objective.penalty)[self.units]
        thresholds = for_units(objective, objective.thresholds)[self.units]
        start, gradient = (
            by_unit(objective, a).T.take(self.units, axis=1) for a in (point.theta, point.gradient)
        )
        new, gain = np.empty(start.shape), 0.0
        for k, solver in enumerate(self.solvers):
            gain += minimise(solver, start[k], gradient[k], ridge, thresholds, new[k])
            is_indefinite = solver.damping[0] > 1e-9
            if not self.is_exact and (is_indefinite or solver.independence() < _INDEPENDENT):
                self.form(objective, point)
                return self.step(objective, point, enough)
        gap = (2 if self.is_fresh and self.is_exact else 4) * gain
        if objective.alpha == self.alpha and gain < self.gain:
            # The step to come should shrink the gap about as the last one did.
            rate = gain / self.gain
            gap = gap if self.is_brief else min(gap, gain * max(100 * rate, 0.1))
            self.delay += min(1.0, 100 * rate) * (gap > enough)
        elif objective.alpha == self.alpha:
            self.delay += 1
        self.alpha, self.gain = objective.alpha, gain
        return new.T, gap
