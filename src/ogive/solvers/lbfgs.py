"""L-BFGS from a preconditioner that is renewed, or traded up, when that repays its cost.

Where the Hessian is cheap, it is renewed at every step, and this is Newton's method.
"""

import math
from collections import deque

import numpy as np

from ogive.objective.costs import Costs
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective, Point
from ogive.solvers.loop import Proposal, Rule
from ogive.solvers.newton import exact_rule
from ogive.solvers.preconditioners import Inverse, ladder

_AFFORDABLE = 20  # passes that the first preconditioner may cost


class QuasiNewton:
    def __init__(self, objective: Objective, costs: Costs) -> None:
        self.objective = objective
        self.rungs = ladder(objective, costs)
        # With no penalty to bound the gap, a diagonal cannot be trusted to end the fit.
        budget = _AFFORDABLE * (1 if objective.fully_penalised else 5)
        affordable = [rung for rung in self.rungs if rung.cost <= budget]
        best = min(affordable, key=lambda rung: rung.distrust)
        del self.rungs[: self.rungs.index(best)]
        memory = int(min(40, max(6, costs.work / (12 * objective.size + 2e4))))
        self.pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=memory)
        self.values: list[float] = []
        self.gains: list[float] = []
        self.previous: Point | None = None
        self.inverse: Inverse
        self.built_value = self.built_passes = 0.0

    @property
    def trusted_movement(self) -> float:
        if self.rungs[0].is_hessian:
            return 0.03
        return 0.25 if self.objective.fully_penalised else -1

    def propose(self, point: Point, enough: float) -> Proposal:
        if self.previous is None:
            self._build(point)
        elif point is not self.previous:
            step, change = (
                point.theta - self.previous.theta,
                point.gradient - self.previous.gradient,
            )
            if (bend := float(np.vdot(step, change))) > 0:
                self.pairs.append((step, change, bend))
        self.previous = point
        self.values.append(point.value)
        direction, gain = self._direction(point.gradient)
        self.gains.append(gain)
        if self._gap(point, gain) > enough and self._renews(point, enough):
            self._build(point)
            direction, gain = self._direction(point.gradient)
            self.gains[:] = [gain]
        return Proposal(direction, self._gap(point, gain))

    def stricter(self) -> Rule:
        return exact_rule(self.objective)

    def _direction(self, gradient: np.ndarray) -> tuple[np.ndarray, float]:
        """The two-loop recursion. Returns the step, and the decrease that it should bring."""
        rest, shares = -gradient, []
        for step, change, bend in reversed(self.pairs):
            shares.append(np.vdot(step, rest) / bend)
            rest -= shares[-1] * change
        direction = np.ascontiguousarray(self.inverse(rest))
        if self.pairs:  # match the preconditioner to the curvature last seen
            _, change, bend = self.pairs[-1]
            direction *= bend / (np.vdot(change, self.inverse(change)) or bend)
        for step, change, bend in self.pairs:
            direction += (shares.pop() - np.vdot(change, direction) / bend) * step
        return direction, -0.5 * float(np.vdot(gradient, direction))

    def _gap(self, point: Point, gain: float) -> float:
        """The predicted gain or, where progress is slow and that says little, the recent one."""
        window = len(self.gains) // 8
        recent = self.values[-1 - window] - point.value
        rung = self.rungs[0]
        estimate = max(rung.distrust * gain, 10 * recent)
        if rung.is_hessian:
            return estimate
        return min(estimate, self.objective.convexity_bound(point.gradient) + gain)

    def _renews(self, point: Point, enough: float) -> bool:
        """Whether to build a preconditioner here: a better one, if this one is not stale."""
        window = min(len(self.gains) - 1, 1 + len(self.gains) // 3)
        if not window or min(self.gains[-1], self.gains[-1 - window]) <= 0:
            return False
        rate = math.log(self.gains[-1 - window] / self.gains[-1]) / window
        to_go = math.log(self._gap(point, self.gains[-1]) / enough) / max(rate, 0.01)
        spent = self.objective.passes - self.built_passes
        own, *better = self.rungs
        moved = self.built_value > point.value * (1.002 if own.is_hessian else 1.05)
        # The next rung of the same kind only has more rows or digits: no cure for staleness.
        for place, rung in enumerate(better, 1):
            if rung.distrust < own.distrust or (own.is_hessian and not moved):
                if spent >= 0.4 * rung.cost and to_go > 1.5 * rung.cost + 4:
                    del self.rungs[:place]
                    return True
                break
        patience = own.cost * (0.8 if own.is_hessian else 1.5)
        return (moved or not better and own.is_hessian) and spent >= patience and to_go > own.cost + 2.5

    def _build(self, point: Point) -> None:
        curvature = Curvature(self.objective, point.theta)
        while (inverse := self.rungs[0].build(curvature)) is None:
            del self.rungs[0]
        self.inverse, self.built_value = inverse, point.value
        self.built_passes = self.objective.passes
        if self.rungs[0].is_hessian:
            self.pairs.clear()
