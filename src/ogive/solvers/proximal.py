"""Proximal Newton: the loss's quadratic model, plus the L1 term as it is, on a working set."""

import numpy as np

from ogive.kernels.quadratic import SLACK
from ogive.objective.objective import Objective, Point
from ogive.objective.working_set import by_unit, for_units, hessian_among
from ogive.solvers.active_set import ActiveSet
from ogive.solvers.loop import Proposal

MAX_UNITS = 4096


class ProximalNewton:
    trusted_movement = 0.25

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def propose(self, point: Point, enough: float) -> Proposal:
        objective = self.objective
        theta, gradient = by_unit(objective, point.theta), by_unit(objective, point.gradient)
        thresholds = for_units(objective, objective.thresholds)
        ridge = for_units(objective, objective.penalty)
        held = theta.any(axis=1) | (thresholds == 0)
        pressure = np.abs(gradient).max(axis=1) / np.where(held, 1, thresholds)
        pressure[held] = np.inf
        size = min(len(theta), 2 * int(held.sum()) + 100)
        units = np.sort(np.argpartition(-pressure, size - 1)[:size])
        matrix = hessian_among(objective, point.theta, units, 1, np.float64)
        objective.require_finite(matrix)
        direction, gain = np.zeros(theta.shape), 0.0
        for k in range(theta.shape[1]):
            start = theta[units, k]
            x, own = ActiveSet(matrix).minimise(
                start, gradient[units, k], ridge[units], thresholds[units]
            )
            direction[units, k], gain = x - start, gain + own
        pressure[units] = 0
        gap = point.value if pressure.max() > SLACK and gain > 1e-3 * enough else 2 * gain
        return Proposal(direction.reshape(objective.shape), gap)

    def stricter(self) -> None:
        return None
