"""L-BFGS from a preconditioner that is renewed, or traded up, when that repays its cost."""

import math

import numpy as np

from ogive.core.memory import fits
from ogive.kernels import secants
from ogive.objective.costs import Costs, wait_for
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective, Point
from ogive.solvers.loop import Proposal, Rule
from ogive.solvers.newton import exact_rule
from ogive.solvers.preconditioners import Inverse, ladder

_AFFORDABLE = 18  # passes that the first preconditioner may cost
_OTHER_VECTORS = 34  # beside the pairs: points, directions, and the sums of blocks under way


class Secants:
    """The last few steps, with the change in gradient over each: curvature seen on the way."""

    def __init__(self, memory: int, size: int) -> None:
        self.steps, self.changes = np.empty((2, memory, size))
        self.bends, self.shares = np.empty((2, memory))
        self.count, self.scale = 0, 1.0

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        step, change = step.ravel(), change.ravel()
        if not (bend := step @ change) > 0:
            return
        if self.count:
            # Where two pairs fit one Hessian, make their steps conjugate: then the new pair does
            # not undo the old, and full steps do as well as exact line searches.
            k = (self.count - 1) % len(self.steps)
            a, b, old = step @ self.changes[k], change @ self.steps[k], self.bends[k]
            if (a - b) ** 2 < 0.0025 * bend * old and a * b < 0.99 * bend * old:
                step, change = step - a / old * self.steps[k], change - b / old * self.changes[k]
                bend -= a * b / old
        k = self.count % len(self.steps)
        self.steps[k], self.changes[k], self.bends[k] = step, change, bend
        self.count += 1

    def direction(self, gradient: np.ndarray, inverse: Inverse) -> np.ndarray:
        """-H^-1 gradient, for the H nearest the preconditioner that agrees with every pair."""
        rest, self.scale = -gradient, 1.0
        if not self.count:
            return np.ascontiguousarray(inverse(rest))
        pairs = self.steps, self.changes, self.bends, self.count, self.shares
        secants.unwind(*pairs, rest.ravel())
        last = (self.count - 1) % len(self.steps)
        change, bend = self.changes[last].reshape(rest.shape), self.bends[last]
        self.scale = bend / (np.vdot(change, inverse(change)) or bend)  # to the curvature last seen
        direction = np.multiply(inverse(rest), self.scale, order="C")
        secants.rewind(*pairs, direction.ravel())
        return direction


class QuasiNewton:
    def __init__(self, objective: Objective, costs: Costs) -> None:
        self.objective = objective
        rungs = [rung._replace(cost=wait_for(rung.cost)) for rung in ladder(objective, costs)]
        # With no penalty to bound the gap, a diagonal cannot be trusted to end the fit.
        budget = _AFFORDABLE * (1 if objective.fully_penalised else 7)
        first = min((rung for rung in rungs if rung.cost <= budget), key=lambda r: r.distrust)
        self.rung, *self.better = rungs[rungs.index(first) :]
        self.sees_correlations = self.rung.distrust < 1000
        memory = min(40, max(8, costs.work / (12 * objective.size)))
        while memory > 4 and not fits(8 * objective.size * (2 * memory + _OTHER_VECTORS)):
            memory *= 0.8
        self.secants = Secants(int(memory), objective.size)
        self.previous: Point | None = None
        self.values: list[float] = []
        self.gains: list[float] = []

    @property
    def trusted_movement(self) -> float:
        if self.rung.is_hessian:
            return 0.03  # a stale or sampled Hessian may shorten a step of 1 by this much
        return 0.25 if self.objective.fully_penalised else -1

    def propose(self, point: Point, enough: float) -> Proposal:
        if self.previous is None:
            self._build(point)
        else:
            before = self.previous
            self.secants.add(point.theta - before.theta, point.gradient - before.gradient)
        self.previous = point
        self.values.append(point.value)
        proposal = self._proposal(point)
        if proposal.gap > enough and self._renews(point, proposal.gap / enough):
            self._build(point)
            return self._proposal(point)
        return proposal

    def stricter(self) -> Rule:
        return exact_rule(self.objective)

    def _proposal(self, point: Point) -> Proposal:
        direction = self.secants.direction(point.gradient, self.inverse)
        gain = -0.5 * float(np.vdot(point.gradient, direction))
        # One direction whose curvature the matrix missed shortens the step along all the others.
        gain *= max(1, 0.2 / (self.secants.scale + 1e-100))
        self.gains.append(gain)
        # Where progress is slow, the next step's gain says less than the last several do.
        recent = self.values[-1 - len(self.gains) // 8] - point.value
        # A classifier's curvature falls with its loss, so an old matrix overrates it that much.
        faded = (
            0 if self.objective.loss.is_squared else self.built_value / (4 * point.value + 1e-300)
        )
        gap = max(self.rung.distrust * max(faded, 1) * gain, 10 * recent)
        if not self.rung.is_hessian:
            gap *= 1 + (len(self.values) / 60) ** 2  # iterations go with the root of the condition
            gap = min(gap, self.objective.convexity_bound(point.gradient) + gain)
        return Proposal(direction, gap)

    def _renews(self, point: Point, excess: float) -> bool:
        """Whether a new preconditioner would save more passes than it costs. May trade up."""
        own, gains = self.rung, self.gains
        spent = self.objective.passes - self.built_passes
        window = min(len(gains) - 1, 1 + len(gains) // 3)
        if not window or gains[-1] <= 0 or gains[-1 - window] <= 0:
            return False
        rate = math.log(gains[-1 - window] / gains[-1]) / window
        to_go = math.log(excess) / max(rate, 0.01)
        drift = 1.002 if own.is_hessian else 1.05 if own.distrust < 1000 else 4
        stale = self.built_value > drift * point.value
        # A rung of the same kind only has more rows or digits, which is no cure for staleness.
        for place, rung in enumerate(self.better):
            if rung.distrust < own.distrust or (own.is_hessian and not stale):
                promising = spent >= 0.4 * rung.cost and to_go > 1.5 * rung.cost + 4
                overdue = spent >= rung.cost * (1 if to_go > rung.cost else 2)
                if promising or (overdue and not own.is_hessian):
                    self.rung, *self.better = self.better[place:]
                    return True
                break
        if own.is_hessian:
            # A fresh one gains about e^4 a pass. A first step's rate flatters the old one.
            worth = to_go > own.cost + 1 + math.log(excess) / 4 or (window == 1 and own.cost < 1)
            return (stale or not self.better) and spent >= 0.4 * own.cost and worth
        return stale and spent >= 1.5 * own.cost and to_go > 2 * own.cost

    def _build(self, point: Point) -> None:
        curvature = Curvature(self.objective, point.theta)
        while (inverse := self.rung.build(curvature)) is None:
            self.rung, *self.better = self.better
        self.inverse: Inverse = inverse
        self.built_value, self.built_passes = point.value, self.objective.passes
        self.gains.clear()
        if self.rung.is_hessian:
            self.secants.count = 0
