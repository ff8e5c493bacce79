"""Gradient descent: w <- w - t * gradient, for the engine's objectives and for any function."""

import math
from collections import deque
from collections.abc import Callable
from typing import Protocol

import numpy as np

from ogive.objective.costs import Costs, wait_for
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective, Point
from ogive.solvers import preconditioners
from ogive.solvers.preconditioners import Inverse
from ogive.solvers.report import DEFAULT_TOL, Ending, Outcome, Trace
from ogive.solvers.textbook.gap import Gap
from ogive.solvers.textbook.methods import GD, SGD

BLOW_UP = 1e8  # times its first value: an objective that rose this far will not come back
_PROMISE = 1e-5
_PATIENCE = 300  # steps on standardised columns, before they are decorrelated as well

Scaling = Callable[[Point], Inverse]
Watch = Callable[[Point, float], Outcome | None]


class Function(Protocol):
    def at(self, theta: np.ndarray) -> Point: ...


def follow_gradient(
    function: Function, point: Point, step: float | None, watch: Watch,
    scaling: Scaling = lambda point: np.copy,
) -> tuple[Point, Outcome]:  # fmt: skip
    """Descend until `watch(point, last step)` gives a reason to stop."""
    with np.errstate(over="ignore", invalid="ignore"):  # a step may be too large
        if step is None:
            return _adaptive(function, point, watch, scaling)
        return _fixed(function, point, step, watch, scaling(point))


def _fixed(
    function: Function, point: Point, step: float, watch: Watch, scaled: Inverse
) -> tuple[Point, Outcome]:
    best, length, calm = point, 0.0, math.inf
    size = abs(point.value)
    while not (outcome := watch(point, length)):
        move = -step * scaled(point.gradient)
        promised = -float(np.vdot(point.gradient, move))
        size = size or promised
        after = function.at(point.theta + move)
        if not (after.value < BLOW_UP * size + 1e-300 and np.isfinite(after.gradient).all()):
            return best, Outcome.STEP_TOO_LARGE
        # A step that is small enough always descends, by a fair share of what its slope promises.
        overshot = promised > 1e-12 * size and point.value - after.value < 1e-3 * promised
        calm = 0 if overshot else calm + 1
        point, length = after, step
        best = point if point.value <= best.value else best
    swinging = outcome is Outcome.OUT_OF_ITERATIONS and calm < 10
    return point, Outcome.STEP_TOO_LARGE if swinging else outcome


def _adaptive(
    function: Function, point: Point, watch: Watch, scaling: Scaling
) -> tuple[Point, Outcome]:
    """Barzilai and Borwein's two steps, each 1 / curvature along the last move, in turn.

    Short steps remove the steep directions from the gradient; a long one then crosses the rest.
    """
    size, pull = np.abs(point.theta).max() or 1, np.abs(scaling(point)(point.gradient)).max() or 1
    step = max(1.0, float(1e-6 * size / pull))  # long enough to show in floating point
    length, is_convex = 0.0, True
    short: deque[float] = deque(maxlen=5)
    while not (outcome := watch(point, length)):
        scaled = scaling(point)
        direction = -scaled(point.gradient)
        found = _shorten(function, point, direction, step)
        if found is None:
            return point, Outcome.STALLED
        after, length = found
        change = after.gradient - point.gradient
        bend = float(np.vdot(direction, change))
        if bend > 0:
            long = length * -float(np.vdot(direction, point.gradient)) / bend
            short.append(length * bend / (float(np.vdot(change, scaled(change))) or bend))
            step = long if short[-1] > 0.9 * long else min(short)
        else:
            step, is_convex = 4 * length, is_convex and bend == 0
        if not is_convex:  # a leap could land in another valley
            step = min(step, 2 * length)
        point = after
    return point, outcome


def _shorten(
    function: Function, point: Point, direction: np.ndarray, step: float
) -> tuple[Point, float] | None:
    """Cut a step until it descends. Unlike the engine's losses, the function may be negative."""
    slope = float(np.vdot(point.gradient, direction))
    for cuts in range(200 if slope < 0 else 0):
        after = function.at(point.theta + step * direction)
        rise, new_slope = after.value - point.value, float(np.vdot(after.gradient, direction))
        if not math.isfinite(rise + new_slope):
            step /= 10
            continue
        if rise <= 1e-4 * step * slope:
            return after, step
        if abs(rise) <= 1e-14 * abs(point.value):  # too close to compare: the slopes must tell
            if abs(new_slope) < (0.9 if cuts else 1) * -slope:
                return after, step
            if new_slope < 0:
                break
        step *= min(max(-slope * step / (2 * (rise - slope * step) or 1), 0.1), 0.5)
    return None


def solve_by_gradient(objective: Objective, start: np.ndarray | None, trace: Trace) -> Ending:
    method = trace.settings.method or GD()
    gap = Gap(objective, trace.allowed_error)
    point = objective.at(first_theta(objective, start, method.scale))
    objective.require_finite(point.value)
    return close_gap(gap, point, method, trace)


def close_gap(gap: Gap, point: Point, method: GD | SGD, trace: Trace) -> Ending:
    """Take full gradient steps until the gap is small enough."""
    objective = gap.objective

    def watch(point: Point, length: float) -> Outcome | None:
        trace.iterations = len(trace.history)
        interruption = trace.record(objective, point, length)
        gain = trace.history[-min(len(trace.history), 10)].objective - point.value
        slowed = trace.iterations > 0 and abs(gain) <= gap.allowed_error * gap.size(point)
        return gap.verdict(point, slowed or trace.iterations >= _PATIENCE) or interruption

    scaling = _Standardised(objective) if method.scale else lambda point: _uncentred(objective)
    point, outcome = follow_gradient(objective, point, method.step, watch, scaling)
    unlimited = outcome is Outcome.OUT_OF_ITERATIONS and trace.settings.max_iter is None
    if outcome is Outcome.STALLED or unlimited:
        gap.measure(point)
        if gap.separated:
            outcome = Outcome.SEPARATED
        elif gap.error(point) <= max(_PROMISE * (trace.settings.tol / DEFAULT_TOL) ** 2, 1e-13):
            outcome = Outcome.CONVERGED
    return gap.ending(point, outcome)


def first_theta(objective: Objective, start: np.ndarray | None, scale: bool | None) -> np.ndarray:
    if start is not None:
        return start
    return objective.null_model() if scale else np.zeros(objective.shape)


class _Standardised:
    """Steps as if each column were centred, and scaled to a curvature of 1.

    Where that is slow, they are decorrelated too, if that costs less than the steps so far.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective, self.built_value = objective, math.inf
        self.steps, self.interval = 0, max(wait_for(Costs(objective).hessian()), 10)
        self.due = max(_PATIENCE + 2, self.interval)
        self.inverse: Inverse

    def __call__(self, point: Point) -> Inverse:
        changes = not self.objective.loss.is_squared or self.built_value == math.inf
        self.steps += 1
        if self.steps >= self.due:
            inverse = preconditioners.hessian(Curvature(self.objective, point.theta))
            self.inverse, self.built_value = inverse or self.inverse, 0.0
            self.due += math.inf if self.objective.loss.is_squared else self.interval
        elif changes and point.value < 0.9 * self.built_value:
            self.inverse = preconditioners.diagonal(Curvature(self.objective, point.theta))
            self.built_value = point.value
        return self.inverse


def _uncentred(objective: Objective) -> Inverse:
    """Steps along the gradient in the caller's coefficients, though theta's columns are centred."""
    centre, dense = objective.centre, slice(objective.n_dense)

    def apply(gradient: np.ndarray) -> np.ndarray:
        step = gradient.copy()
        if objective.intercept:
            step[dense] += centre[:, None] * gradient[-1]
            step[-1] += centre @ step[dense]
        return step

    return apply
