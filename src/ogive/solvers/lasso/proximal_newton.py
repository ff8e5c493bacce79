"""Proximal Newton: the loss's quadratic model, plus the L1 term as it is, on a working set."""

import numpy as np

from ogive.kernels.quadratic import SLACK
from ogive.objective import working_set
from ogive.objective.objective import Objective, Point
from ogive.objective.working_set import MAX_UNITS, by_unit, for_units, most_pressing
from ogive.solvers.lasso.gram_model import GramModel
from ogive.solvers.loop import Proposal

# The share of its threshold by which a gradient may miss its optimal value, before the last step.
_BALANCED, _BALANCED_IF_SMALL = 0.05, 1e-3


class ProximalNewton:
    """It may be given an objective with another alpha at any time, and keeps what it has formed.

    A Hessian that takes no more work than `budget` covers all units, so that none can be lacking.
    Where a problem `is_small`, steps cost so little that each gets an exact Hessian.
    """

    def __init__(self, objective: Objective, budget: float = 0, *, is_small: bool = False) -> None:
        self.objective, self.budget, self.is_small = objective, max(budget, 3e6), is_small
        self.model: GramModel | None = None
        self.exact = is_small
        self.trusted_movement = 0.25
        self.point: Point

    def propose(self, point: Point, enough: float) -> Proposal:
        objective, self.point = self.objective, point
        theta = by_unit(objective, point.theta)
        thresholds = for_units(objective, objective.thresholds)
        misses = _misses(theta, by_unit(objective, point.gradient), thresholds[:, None])
        held = theta.any(axis=1) | (thresholds == 0)
        wanted = held | (misses > SLACK - 1)
        model = self._model(point, misses, held, wanted)
        new, gap = model.step(objective, point, enough)
        direction = np.zeros(theta.shape)
        direction[model.units] = new - theta[model.units]
        if not _covers(model, wanted):
            gap *= 1e3  # those left out are the less pressing, but they may be many
        # An outlier, or an old matrix, can make a large miss look like a small gain.
        worst, precise = misses.max(), enough < 1e-5 * point.value
        allowed = _BALANCED_IF_SMALL if self.is_small else np.inf if model.is_fresh else _BALANCED
        if precise and worst > allowed and gap > 1e-4 * enough:
            gap = max(gap, 1.01 * enough)
        if worst <= _BALANCED:
            self.trusted_movement = np.inf if objective.fully_penalised else 0.03
        else:
            self.trusted_movement = 0.25 if model.is_fresh else -1
        return Proposal(direction.reshape(objective.shape), gap)

    def stricter(self) -> "ProximalNewton | None":
        model = self.model
        if not model or (model.is_exact and model.is_fresh):
            return None
        self.model, self.exact = None, True
        return self

    def _model(
        self, point: Point, misses: np.ndarray, held: np.ndarray, wanted: np.ndarray
    ) -> GramModel:
        """The model in hand, unless it is spent or lacks a unit that should move."""
        objective, model = self.objective, self.model
        if model and _covers(model, wanted):
            model.follow(objective, point)
            if not model.is_spent:
                return model
        self.exact |= bool(model and model.is_exact)
        self.model = model = None  # its memory goes first
        count = min(4 * int(held.sum()) + 100, 3 * int(wanted.sum()) // 2 + 50)
        if count > 0.7 * len(held) or working_set.gram_work(objective, len(held)) <= self.budget:
            count = len(held)
        pressure = np.where(held, np.inf, misses)
        if held.sum() > 0.9 * MAX_UNITS:  # they take turns, and the others stand still
            pressure = np.where(for_units(objective, objective.thresholds) == 0, np.inf, misses)
        units = most_pressing(pressure, min(count, MAX_UNITS))
        self.model = GramModel(objective, point, units, is_small=self.is_small)
        self.model.form(objective, point, self.exact)
        return self.model


def _misses(theta: np.ndarray, gradient: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """How far each unit's gradient is from an optimal one, as a share of its threshold."""
    distance = np.abs(gradient + thresholds * np.sign(theta))
    return (distance / np.where(thresholds, thresholds, np.inf) - (theta == 0)).max(axis=1)


def _covers(model: GramModel, wanted: np.ndarray) -> bool:
    return len(model.units) == len(wanted) or wanted[model.units].sum() == wanted.sum()
