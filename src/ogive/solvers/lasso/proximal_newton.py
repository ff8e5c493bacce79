"""Proximal Newton: the loss's quadratic model, plus the L1 term as it is, on a working set."""

import numpy as np

from ogive.kernels.quadratic import BALANCED, SHORT, SLACK
from ogive.objective import working_set
from ogive.objective.costs import Costs
from ogive.objective.objective import Objective, Point
from ogive.objective.working_set import MAX_UNITS, by_unit, for_units, most_pressing
from ogive.solvers.lasso.gram_model import GramModel
from ogive.solvers.loop import Proposal, moves_at_most

_CHEAP = 2e7  # work; in a small problem, a Hessian that costs no more is formed at every step


class ProximalNewton:
    """It may be given an objective with another alpha at any time, and keeps what it has formed.

    A Hessian that the `steps` alphas to come would repay covers all units, so that none can lack.
    Where a problem `is_small`, steps cost so little that each gets an exact Hessian.
    """

    def __init__(self, objective: Objective, steps: int = 1, *, is_small: bool = False) -> None:
        self.objective, self.steps, self.is_small = objective, steps, is_small
        self.model: GramModel | None = None
        self.exact, self.alpha, self.effort = is_small, 0.0, 1.0
        self.trusted_movement, self.balanced = 0.25, 1e-3 if is_small else BALANCED
        self.point: Point

    def propose(self, point: Point, enough: float) -> Proposal:
        objective, self.point = self.objective, point
        if objective.alpha != self.alpha:
            self.alpha, self.effort = objective.alpha, 1.0
        theta = by_unit(objective, point.theta)
        thresholds = for_units(objective, objective.thresholds)
        misses = _misses(theta, by_unit(objective, point.gradient), thresholds[:, None])
        held = theta.any(axis=1) | (thresholds == 0)
        wanted = held | (misses > SLACK - 1)
        precise = enough < 1e-5 * point.value
        model = self._model(point, misses, held, wanted, precise)
        new, gap = model.step(objective, point, enough)
        direction = np.zeros(theta.shape)
        direction[model.units] = new - theta[model.units]
        if not _covers(model, wanted):
            gap *= 1e3  # those left out are the less pressing, but they may be many
        step, worst = direction.reshape(objective.shape), misses.max()
        # An outlier, or an old matrix, can make a large miss look like a small gain.
        limit = 0.25 if model.is_fresh else -1
        if worst <= BALANCED and (objective.fully_penalised or objective.loss.is_squared):
            limit = SHORT
        elif worst <= BALANCED and gap <= 2 * enough:
            # A free column that separates has moved far, and an old matrix misjudges its step.
            drift = (point.theta - model.formed_at) * (objective.thresholds == 0)
            limit = 0.03 if model.is_fresh or moves_at_most(objective, drift, 2) else -1
        if precise and 1e-4 * enough < gap <= enough:  # one more step costs less than a doubt
            is_balanced = worst <= self.balanced or (model.is_fresh and not self.is_small)
            if is_balanced and (objective.loss.is_squared or moves_at_most(objective, step, limit)):
                limit = np.inf
            else:
                gap, model.delay = 1.01 * enough, model.delay + 1
        self.trusted_movement = limit
        return Proposal(step, gap)

    def stricter(self) -> "ProximalNewton | None":
        """An exact Hessian at every step, for the rest of this alpha."""
        model = self.model
        if not model or (model.is_exact and model.is_fresh):
            return None
        self.model, self.exact, self.effort = None, True, np.inf
        return self

    def _model(
        self, point: Point, misses: np.ndarray, held: np.ndarray, wanted: np.ndarray, precise: bool
    ) -> GramModel:
        """The model in hand, unless it is spent or lacks a unit that should move."""
        objective, model = self.objective, self.model
        if model and _covers(model, wanted):
            model.follow(objective, point)
            if not model.is_spent:
                return model
        self.exact |= bool(model and model.is_exact)
        self.model = model = None  # its memory goes first
        budget = max(self.steps * Costs(objective).work, 3e6)
        count = min(4 * int(held.sum()) + 100, 5 * int(wanted.sum()) // 4 + 30)
        if count > 0.8 * len(held) or working_set.gram_work(objective, len(held)) <= budget:
            count = len(held)
        pressure = np.where(held, np.inf, misses)
        if held.sum() > 0.9 * MAX_UNITS:  # they take turns, and the others stand still
            pressure = np.where(for_units(objective, objective.thresholds) == 0, np.inf, misses)
        units = most_pressing(pressure, min(count, MAX_UNITS))
        self.model = model = GramModel(objective, point, units)
        is_cheap = self.is_small and working_set.gram_work(objective, len(units)) <= _CHEAP
        model.is_brief = is_cheap or self.effort == np.inf
        # All rows take least squares there in one step, and a sample misses rare sparse columns.
        is_sparse, repays = objective.census.n_stored, self.steps > 1 or objective.loss.is_squared
        may_last = precise and (count == len(held) or wanted.sum() <= 2 * held.sum() + 80)
        passes = 0.1 if not may_last else 10 if is_sparse else 4 if repays else 0.3
        model.form(objective, point, np.inf if self.exact else self.effort * passes)
        self.effort *= 2  # a sample that lacks an outlier would mislead again and again
        return model


def _misses(theta: np.ndarray, gradient: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """How far each unit's gradient is from an optimal one, as a share of its threshold."""
    distance = np.abs(gradient + thresholds * np.sign(theta))
    return (distance / np.where(thresholds, thresholds, np.inf) - (theta == 0)).max(axis=1)


def _covers(model: GramModel, wanted: np.ndarray) -> bool:
    return len(model.units) == len(wanted) or wanted[model.units].sum() == wanted.sum()
