"""Newton's method: solve H d = -g, by factorisation or by conjugate gradients."""

from collections.abc import Callable

import numpy as np

from ogive.objective.costs import Costs
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective, Point
from ogive.solvers import preconditioners
from ogive.solvers.loop import Proposal
from ogive.solvers.preconditioners import Inverse

_MAX_CG_STEPS = 2000


class Newton:
    trusted_movement = 0.25  # curvature changes by e^movement at most
    sees_correlations = True

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._inverse: Inverse | None = None
        self._gap = np.inf

    def propose(self, point: Point, enough: float) -> Proposal:
        if self._gap < 1e-4 * point.value:
            # After a short step that did all it promised, the last Hessian can confirm the end.
            proposal = self._proposal(point)
            if proposal.gap < min(enough / 2, 1e-4 * self._gap):
                self._gap = np.inf
                return proposal
        self._inverse = preconditioners.hessian(Curvature(self.objective, point.theta))
        proposal = self._proposal(point)
        self._gap = proposal.gap
        return proposal

    def _proposal(self, point: Point) -> Proposal:
        assert self._inverse
        direction = self._inverse(-point.gradient)
        # The quadratic model promises half of this.
        return Proposal(direction, -float(np.vdot(point.gradient, direction)))

    def stricter(self) -> None:
        return None


class NewtonCG:
    """Needs only products with the Hessian, and six vectors."""

    trusted_movement = 0.25

    def __init__(
        self, objective: Objective, build: Callable[[Curvature], Inverse | None] | None = None
    ) -> None:
        self.objective, costs = objective, Costs(objective)
        self.build, self.distrust = build or preconditioners.diagonal, 1e4
        for rung in preconditioners.ladder(objective, costs) if build is None else ():
            if rung.cost < 30 and not rung.is_hessian:
                self.build, self.distrust = rung.build, rung.distrust
        if costs.work < 1e6:  # where a product is cheap, look deeper for faint directions
            self.distrust *= 1e4

    def propose(self, point: Point, enough: float, finest: float = 1e-4) -> Proposal:
        objective, direction = self.objective, np.zeros(point.theta.shape)
        curvature = Curvature(objective, point.theta)
        inverse = self.build(curvature) or preconditioners.diagonal(curvature)
        residual = -point.gradient
        search = inverse(residual)
        first = size = float(np.vdot(residual, search))
        gain = 0.0
        for _ in range(_MAX_CG_STEPS):
            bound = objective.convexity_bound(residual) + size
            unseen = min(bound, 0.5 * self.distrust * size)
            # Without the bound, the step itself will be examined, so it must be a real one.
            is_real = objective.loss.is_squared or size <= 1e-4 * first
            if 2 * gain + (unseen if is_real else bound) <= enough:
                break
            # Solve no more exactly than the model deserves, which is more so near the optimum.
            # A gain that looks like the last is different: the rest must be shown to be small.
            forcing = 0 if objective.loss.is_squared else min(0.05, gain / point.value)
            if 4 * gain > enough and size <= max(forcing, finest) * first:
                break
            product = curvature.times(search)
            bend = float(np.vdot(search, product))
            if not bend > 0:
                break
            length = size / bend
            direction += length * search
            product *= length
            residual -= product
            gain += 0.5 * length * size
            preconditioned = inverse(residual)
            previous, size = size, float(np.vdot(residual, preconditioned))
            search *= size / previous
            search += preconditioned
        return Proposal(direction, 2 * gain + unseen)

    def stricter(self) -> None:
        return None


def exact_rule(objective: Objective) -> Newton | NewtonCG:
    """Whichever finds Newton's step sooner."""
    return Newton(objective) if Costs(objective).hessian() < 200 else NewtonCG(objective)
