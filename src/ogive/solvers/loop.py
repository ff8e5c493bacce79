"""The loop that every descent method shares: one line search and one stopping test."""

from typing import NamedTuple, Protocol

import numpy as np

from ogive.kernels.quadratic import SHORT
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective, Point
from ogive.solvers.line_search import line_search
from ogive.solvers.report import Ending, Outcome, Trace

# A row far out on the flat side of its loss makes the gap look small long before it is. Newton's
# step then moves that row's score by about 1, again and again. If this goes on until the gap is
# lost in rounding, a long leap tells why: beyond an outlier the other rows have their say again,
# and where the classes are separated nothing changes.
_SUSPECT_FROM, _SEPARATED_AT, _LEAP = 1e-9, 1e-12, 40.0
_DOUBT_FROM = 1e-6  # above it, a long step is no surprise: a loose fit just takes another


class Proposal(NamedTuple):
    """A direction, and a cautious estimate of how far the objective is above its minimum."""

    direction: np.ndarray
    gap: float


class Rule(Protocol):
    @property
    def trusted_movement(self) -> float:
        """The gap is believed only if the direction moves no score by more than this."""

    def propose(self, point: Point, enough: float) -> Proposal:
        """`enough` is the gap at which the fit will end."""

    def stricter(self) -> "Rule | None":
        """A dearer rule to settle a doubt, or None if this one has the last word."""


def descend(
    objective: Objective, rule: Rule, point: Point, trace: Trace, *, rough: bool = False
) -> Ending:
    """Follow a rule to the optimum. A `rough` descent only seeks a start, and confirms nothing."""
    squared = objective.loss.is_squared
    may_separate = not (squared or objective.fully_penalised)
    first_value, length, creeping = point.value, 0.0, False
    # An exact fit has an optimum of 0, which no relative error can be measured against.
    least_scale = 1e-12 * objective.null_value() if squared and not objective.alpha else 0.0
    while True:
        interruption = trace.record(objective, point, length)
        scale = max(point.value, least_scale, 1e-300)
        direction, gap = rule.propose(point, trace.allowed_error * scale)
        error, found = min(gap, point.value) / scale, None
        if may_separate and point.value < max(1e-9 * min(first_value, 1), 1e-100):
            return Ending(point.theta, point.value, error, Outcome.SEPARATED)
        if error <= max(trace.allowed_error, may_separate * _SUSPECT_FROM):
            is_bounded = objective.convexity_bound(point.gradient) <= gap
            limit = SHORT if is_bounded else rule.trusted_movement
            creeping = not (rough or squared or moves_at_most(objective, direction, limit))
            if not creeping and error <= trace.allowed_error:
                return _with_last_step(objective, point, direction, error)
            if is_bounded and error <= trace.allowed_error:
                # The penalty vouches for this point, but not for the end of a long step from it.
                return Ending(point.theta, point.value, error, Outcome.CONVERGED)
            if creeping and error <= _DOUBT_FROM and (stricter := rule.stricter()):
                rule, creeping = stricter, False
                direction = rule.propose(point, trace.allowed_error * scale).direction
            elif creeping and error < _SEPARATED_AT:
                movement = Curvature(objective, point.theta).movement(direction)
                if movement <= rule.trusted_movement:
                    return Ending(point.theta, point.value, error, Outcome.CONVERGED)
                leap = _LEAP / movement
                far = objective.at(point.theta + leap * direction)
                if may_separate and rule.propose(far, _SEPARATED_AT * scale).gap < 1e-6 * scale:
                    return Ending(point.theta, point.value, error, Outcome.SEPARATED)
                found = (far, leap) if far.value < point.value else None
        if interruption:
            return Ending(point.theta, point.value, error, interruption)
        while (found := found or line_search(objective, point, direction)) is None:
            if not (stricter := rule.stricter()):
                close = error <= trace.promise + objective.rounding() / scale
                outcome = Outcome.CONVERGED if close else Outcome.STALLED
                if creeping and may_separate:
                    outcome = Outcome.SEPARATED
                return Ending(point.theta, point.value, error, outcome)
            rule = stricter
            direction, gap = rule.propose(point, trace.allowed_error * scale)
            error = gap / scale
        point, length = found
        trace.iterations += 1


def _with_last_step(objective: Objective, point: Point, step: np.ndarray, error: float) -> Ending:
    """The quadratic model holds over this step, so taking it needs no pass."""
    slope = float(np.vdot(point.gradient, step)) + objective.l1_change(point.theta, step)
    return Ending(point.theta + step, max(point.value + slope / 2, 0), error, Outcome.CONVERGED)


def moves_at_most(objective: Objective, direction: np.ndarray, limit: float) -> bool:
    """A quadratic model holds over a step that moves no score far."""
    return objective.movement_bound(direction) <= limit or objective.movement(direction) <= limit
