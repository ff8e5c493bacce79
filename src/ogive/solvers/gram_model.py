"""The quadratic model as a matrix, which is corrected as the fit moves on until it has to go."""

import numpy as np

from ogive.objective.costs import Costs
from ogive.objective.objective import Objective, Point
from ogive.objective.restriction import NormalEquations, repriced
from ogive.objective.working_set import by_unit, for_units, gram_work, hessian_among
from ogive.solvers.active_set import ActiveSet

_CHEAP = 2e7  # work; in a small problem, a Hessian that costs no more is formed at every step
_INDEPENDENT = 1e-3  # columns more collinear than this need every row, and float64


class GramModel:
    """Unless it is `exact`, the matrix may come from a sample of rows, and in float32."""

    def __init__(
        self, objective: Objective, point: Point, units: np.ndarray, *, exact: bool, is_small: bool
    ) -> None:
        costs = Costs(objective)
        self.units, self.cost = units, gram_work(objective, len(units)) / costs.work
        self.is_small, self.is_fresh, self.is_spent = is_small, True, False
        self.delay = 0.0  # passes that a fresh matrix would have saved
        self.seen, self.alpha, self.gain = repriced(objective, point, -objective.alpha), 0.0, 0.0
        plain = exact or costs.work < 3e5 or isinstance(objective.source, NormalEquations)
        every = 1 if plain else costs.sampling(self.cost, len(units) // 2)
        rounded = not plain and (objective.n_dense > 16 or objective.loss.is_softmax)
        self.is_cheap, self.cost = (
            is_small and self.cost * costs.work <= _CHEAP,
            1 + self.cost / every,
        )
        self.is_exact = every == 1 and not rounded
        self._form(objective, point, every, np.float32 if rounded else np.float64)

    def _form(self, objective: Objective, point: Point, every: int, dtype: type) -> None:
        matrix = hessian_among(objective, point.theta, self.units, every, dtype)
        if not self.is_exact and not (1e-30 < matrix.diagonal().min() <= matrix.trace() < 1e30):
            return self._make_exact(objective, point)  # a sample missed a column, or it overflowed
        objective.require_finite(matrix.diagonal())
        if objective.loss.is_softmax:
            # Adding the same to every class of a free column changes nothing: stiffen that move.
            free = np.flatnonzero(for_units(objective, objective.thresholds)[self.units] == 0)
            for own in free.reshape(-1, objective.shape[1]):
                matrix[np.ix_(own, own)] += matrix[own, own].min()
        self.solvers = [ActiveSet(matrix) for _ in by_unit(objective, point.theta).T]

    def _make_exact(self, objective: Objective, point: Point) -> None:
        self.is_exact = self.is_fresh = True
        self._form(objective, point, 1, np.float64)

    def follow(self, objective: Objective, point: Point) -> None:
        """Learn from the gradient at a new point, or find that a new matrix would pay."""
        if point.theta is self.seen.theta or (objective.loss.is_squared and self.is_exact):
            return
        old, new = self.seen, repriced(objective, point, -objective.alpha)
        self.seen, self.is_fresh = new, False
        self.is_spent = self.is_cheap or self.delay >= self.cost
        if not self.is_spent and len(self.solvers) == 1:
            step = (new.theta - old.theta).ravel()[self.units]
            change = (new.gradient - old.gradient).ravel()[self.units]
            # Mean curvature goes about with the loss.
            scale = 1.0 if objective.loss.is_squared else new.value / old.value
            self.is_spent = not self.solvers[0].learn(step, change, scale)

    def step(self, objective: Objective, point: Point, enough: float) -> tuple[np.ndarray, float]:
        """The units' new values, and a cautious multiple of what they gain."""
        ridge = for_units(objective, objective.penalty)[self.units]
        thresholds = for_units(objective, objective.thresholds)[self.units]
        new, gradient = (by_unit(objective, a)[self.units] for a in (point.theta, point.gradient))
        gain = 0.0
        for k, solver in enumerate(self.solvers):
            new[:, k], own = solver.minimise(new[:, k], gradient[:, k], ridge, thresholds)
            gain += own
            if not self.is_exact and solver.independence() < _INDEPENDENT:
                self._make_exact(objective, point)
                return self.step(objective, point, enough)
        gap = (2 if self.is_fresh and self.is_exact else 4) * gain
        if objective.alpha == self.alpha and gain < self.gain:
            # The step to come should shrink the gap about as the last one did.
            rate = gain / self.gain
            gap = gap if self.is_small else min(gap, gain * max(100 * rate, 0.1))
            self.delay += min(1.0, 100 * rate) * (gap > enough)
        elif objective.alpha == self.alpha:
            self.delay += 1
        self.alpha, self.gain = objective.alpha, gain
        return new, gap
