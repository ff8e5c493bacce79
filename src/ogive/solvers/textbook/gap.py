"""When a first-order method may stop. Slow progress alone does not show that the end is near."""

import math

import numpy as np

from ogive.objective.costs import Costs
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective, Point
from ogive.solvers import preconditioners
from ogive.solvers.loop import descend
from ogive.solvers.newton import Newton, exact_rule
from ogive.solvers.report import Ending, Outcome, Settings, Trace

_CAUTION = 1.2
_CHEAP = 1e6  # elements in a pass
_NEAR = 0.05  # a quadratic model that promises less than this share is believed
_LOST = 1e-17  # a share of the targets' variance that is lost in the rounding of R^2
_SATURATED = 100  # a score whose curvature is lost beside any other


class Gap:
    """The distance from the optimum, from what Newton's step would gain. That step is not taken."""

    def __init__(self, objective: Objective, allowed_error: float) -> None:
        self.objective, self.allowed_error = objective, allowed_error
        self.null_value = objective.null_value()
        self.may_separate = not (objective.loss.is_squared or objective.fully_penalised)
        # An exact fit has an optimum of 0, which no relative error can be measured against.
        share = min(_LOST / (allowed_error or 1e-300), 1e-8) if objective.loss.is_squared else 0
        self._least_size = max(share * self.null_value, 1e-300)
        self._rounding = objective.rounding()
        self.optimum: float | None = None
        self.separated = False
        self._measured_at, self._due = math.inf, 0.0

    def size(self, point: Point) -> float:
        """What errors are relative to."""
        return max(point.value, self._least_size)

    def error(self, point: Point) -> float:
        """The last estimate of the relative error; with none, that the objective is at least 0."""
        return max(point.value - (self.optimum or 0) - self._rounding, 0) / self.size(point)

    def verdict(self, point: Point, slowed: bool) -> Outcome | None:
        """Measuring is dear, so it waits until progress has `slowed` or an estimate is reached."""
        if self.may_separate and point.value < 1e-9 * self.null_value:
            return Outcome.SEPARATED
        if self.optimum is not None and self.error(point) <= self.allowed_error:
            if not self._is_believed(point):
                self.measure(point)
        elif slowed and self.objective.passes >= self._due:
            self.measure(point)
        if self.separated:
            return Outcome.SEPARATED
        return Outcome.CONVERGED if self.error(point) <= self.allowed_error else None

    def _is_believed(self, point: Point) -> bool:
        """Whether the optimum was estimated from near enough to tell the allowed error."""
        assert self.optimum is not None
        reach = min(_NEAR, 6 * self.allowed_error) * self.size(point)
        return self._measured_at - self.optimum <= reach + self._rounding

    def measure(self, point: Point) -> None:
        objective, passes = self.objective, self.objective.passes
        if self.may_separate and objective.movement(point.theta) > _SATURATED:
            self._follow_newton(objective.at(objective.null_model()))
            return
        direction, gap = self._newton_step(point)
        self.optimum, self._measured_at = point.value - _CAUTION * gap, point.value
        self._due = max(1.2 * passes, 2 * objective.passes - passes)
        if self.error(point) <= _NEAR and self._is_suspect(direction):
            further = objective.at(point.theta + direction)
            # Whatever the rows hide, the penalty's curvature bounds it.
            least = min(self.optimum, further.value - objective.convexity_bound(further.gradient))
            if point.value - least <= self.allowed_error * self.size(point):
                self.optimum = least
            else:
                self._follow_newton(further if further.value < point.value else point)

    def _follow_newton(self, point: Point) -> None:
        trace = Trace(Settings(max_iter=100), max(self.allowed_error / 2, 1e-12))
        ending = descend(self.objective, exact_rule(self.objective), point, trace)
        self.optimum = self._measured_at = ending.value
        self.separated = ending.outcome is Outcome.SEPARATED
        self._due = math.inf if ending.outcome is Outcome.CONVERGED else 2 * self.objective.passes

    def _is_suspect(self, direction: np.ndarray) -> bool:
        """Whether Newton's method must be followed to its end to learn where that is.

        A row on the flat side of its loss, an outlier or one of a separated class, hides what
        is left to gain. The step then moves its score by 1 or more.
        """
        objective = self.objective
        if objective.loss.is_squared:
            return False
        strict = self.may_separate or Costs(objective).work < _CHEAP
        return objective.movement(direction) > (Newton.trusted_movement if strict else 0.9)

    def _newton_step(self, point: Point) -> tuple[np.ndarray, float]:
        objective, costs = self.objective, Costs(self.objective)
        every = costs.sampling(costs.hessian())
        if every > 1 and costs.hessian(every) < 20:
            inverse = preconditioners.hessian(Curvature(objective, point.theta), every)
            if inverse:
                direction = inverse(-point.gradient)
                return direction, -0.5 * float(np.vdot(point.gradient, direction))
        enough = self.allowed_error * self.size(point)
        direction, gap = exact_rule(objective).propose(point, enough)
        return direction, gap + 0.5 * float(np.vdot(point.gradient, direction))

    def ending(self, point: Point, outcome: Outcome) -> Ending:
        """A fit that was cut short is told if its classes separate: no more steps would help."""
        if self.may_separate and outcome in (Outcome.OUT_OF_ITERATIONS, Outcome.STALLED):
            with np.errstate(all="ignore"):  # if every row is on its side, the loss vanishes
                if self.objective.at(1e9 * point.theta).value < 1e-9 * self.null_value:
                    outcome = Outcome.SEPARATED
        return Ending(point.theta, point.value, self.error(point), outcome)
