"""Solve on the few columns that are likely to matter, then check all the others."""

from collections.abc import Callable

import numpy as np

from ogive.core.block import Block
from ogive.kernels.quadratic import SLACK
from ogive.objective.costs import Costs
from ogive.objective.objective import Objective, Point
from ogive.objective.restriction import NormalEquations, loss_points, repriced, restricted
from ogive.objective.working_set import MAX_UNITS, gram_work, most_pressing, suits_gram
from ogive.solvers.gram_model import GramModel
from ogive.solvers.loop import descend
from ogive.solvers.proximal import ProximalNewton
from ogive.solvers.report import Ending, Outcome, Trace

_COPY_SHARE, _COPY_SHARE_ON_A_PATH = 0.2, 0.5  # of the dense columns
_SMALL_COPY = 2e6  # elements
_SMALL = 5e5  # the work of a pass
_MOST_AHEAD = 8  # solutions that wait for one check
_ROUGH = 1e-3  # the error that will do while columns are known to be missing

Solved = tuple[Ending, Trace, float]
"""An ending, its trace, and the passes over all of X that its work amounts to."""


def descend_screened(objective: Objective, point: Point, trace: Trace) -> Ending:
    screen = Screen(objective, point, steps=1)
    [(ending, _, objective.passes)] = screen.advance([objective.alpha], lambda: trace)
    return ending


class Screen:
    """Keeps a narrow objective, on some `rows` of theta, from one alpha to the next.

    `steps` is about how many alphas will come, and decides what is worth setting up. Rows that
    are not in memory are not screened: a narrow pass would read as much as a full one.
    """

    def __init__(self, objective: Objective, point: Point, steps: int) -> None:
        objective.require_finite(point.gradient)
        objective.require_finite(point.value)
        self.objective, self.steps, self.work = objective, steps, Costs(objective).work
        self.passes, self.rows = objective.passes, np.empty(0, np.intp)
        self.rule: ProximalNewton | None = None
        self.block: Block | None = None
        self.checked_alpha, self.drift, self.has_read_ahead = objective.alpha, 0.0, False
        self._stand_at(repriced(objective, point, -objective.alpha))

    def advance(self, alphas: list[float], new_trace: Callable[[], Trace]) -> list[Solved]:
        """Solve for one or more of the first alphas."""
        first, trace, least = alphas[0], new_trace(), 0
        self.has_read_ahead |= len(alphas) > 1
        while True:
            if self.rule is None or self.next_entry > first * SLACK:
                self._narrow_to(self._likely_rows(alphas, least))
                least = 5 * len(self.rows) // 4  # so that tied columns cannot take turns for ever
            rough = self.next_entry > first * SLACK
            traces, endings = [trace], [self._descend(first, trace, rough)]
            if self.block:
                for alpha in alphas[1 : 1 if rough else self._most_ahead()]:
                    # Gradients outside shrink with the residuals, and may go on as they have.
                    entry = self.next_entry * (alpha / self.checked_alpha) ** self.drift
                    if alpha < entry or self.passes > 8:
                        break
                    traces.append(new_trace())
                    endings.append(self._descend(alpha, traces[-1], False))
                endings = self._check(alphas, endings, rough)
            if endings:
                share, self.passes = self.passes / len(endings), 0.0
                return [(ending, own, share) for ending, own in zip(endings, traces, strict=False)]

    def _most_ahead(self) -> int:
        """Their gradients and residuals must stay small beside X."""
        objective = self.objective
        each = objective.size + objective.census.n_rows * objective.shape[1]
        return min(_MOST_AHEAD, int(max(self.work / 16, 1e6) / each))

    def _stand_at(self, point: Point) -> None:
        """Note a gradient over all columns, and from it the alpha at which each would enter."""
        factors = self.objective.l1_factors[:, 0]
        with np.errstate(all="ignore"):
            entries = np.abs(point.gradient).max(axis=1) / factors / self.objective.l1_ratio
        entries[factors == 0] = np.inf
        self.point, self.entries = point, entries
        self._find_next_entry()

    def _find_next_entry(self) -> None:
        outside = self.entries.copy()
        outside[self.rows] = 0
        self.next_entry = float(outside.max())

    def _likely_rows(self, alphas: list[float], least: int) -> np.ndarray:
        """The columns in the model, and those that are nearest to entering it."""
        pressure = np.where(self.point.theta.any(axis=1), np.inf, self.entries)
        n_held, n_wanted = int(np.sum(pressure == np.inf)), int(np.sum(pressure > alphas[0]))
        count = 2 * n_wanted + 30 if self.steps > 1 else 1.25 * n_wanted + 50
        if len(alphas) > 1:  # where the end is in sight, take what should last until then
            to_the_end = int(np.sum(pressure > 0.85 * min(alphas))) + 30
            count = to_the_end if to_the_end < 1.3 * count else count
        elif self.has_read_ahead:
            count = 1.15 * n_wanted + 30
        return most_pressing(pressure, int(max(min(count, 3 * n_held + 100), least, n_held)))

    def _narrow_to(self, rows: np.ndarray) -> None:
        objective, old_rows, old = self.objective, self.rows, self.rule and self.rule.model
        self.rows, self.rule, self.block = rows, None, None  # the old copy goes first
        budget = self.steps * self.work
        if self._pays_to_copy():
            narrow, self.passes = restricted(objective, rows), self.passes + 1
            self.block = narrow.source.resident
            if not objective.loss.is_softmax and suits_gram(narrow, len(rows)):
                budget = np.inf
        else:
            self.rows, narrow = np.arange(objective.shape[0]), objective
        narrow = narrow.with_alpha(0.0)
        self._find_next_entry()
        self.share = Costs(narrow).work / self.work
        # Sparse columns can extend one matrix from copy to copy, while curvature changes slowly.
        is_steady = objective.loss.is_squared or self.steps >= 20
        extends = budget == np.inf and is_steady and not narrow.n_dense
        if not extends and suits_normal_equations(narrow, 6 * budget):
            narrow.source = NormalEquations(narrow)
            self.passes, self.share = self.passes + self.share, 0.0
        theta, value, gradient = self.point
        self.rule = rule = ProximalNewton(narrow, budget, is_small=self.work < _SMALL)
        rule.point = Point(theta[self.rows], value, gradient[self.rows])
        if extends and isinstance(old, GramModel) and not old.is_cheap:
            known = old_rows[old.units]
            places = known.searchsorted(rows).clip(max=len(known) - 1)
            rule.model = GramModel(narrow, rule.point, np.arange(len(rows)))
            rule.model.inherit(narrow, rule.point, old, np.where(known[places] == rows, places, -1))

    def _pays_to_copy(self) -> bool:
        objective, census = self.objective, self.objective.census
        if not objective.source.resident or 2 * len(self.rows) > objective.shape[0]:
            return False
        if suits_normal_equations(objective, self.steps * self.work / 2):
            return False
        share = _COPY_SHARE_ON_A_PATH if self.steps > 1 else _COPY_SHARE
        room = share * census.n_rows * objective.n_dense + max(census.n_stored, _SMALL_COPY)
        return bool(census.n_rows * self.rows.searchsorted(objective.n_dense) <= room)

    def _descend(self, alpha: float, trace: Trace, rough: bool) -> Ending:
        """Start from the last point whose gradient is known: the model's first step is free."""
        rule, allowed = self.rule, trace.allowed_error
        assert rule
        point = repriced(rule.objective, rule.point, alpha - rule.objective.alpha)
        rule.objective = rule.objective.with_alpha(alpha)
        trace.allowed_error = max(allowed, rough * _ROUGH)
        ending = descend(rule.objective, rule, point, trace, rough=rough)
        trace.allowed_error = allowed
        self.passes += self.share * rule.objective.passes
        theta = np.zeros(self.objective.shape)
        theta[self.rows] = ending.theta
        return ending._replace(theta=theta)

    def _check(self, alphas: list[float], endings: list[Ending], rough: bool) -> list[Ending]:
        """The endings before the first at which a column outside should have entered."""
        assert self.block
        points = loss_points(self.objective, self.block, [e.theta for e in endings], self.rows)
        self.passes += 1
        sound, before = [], self.next_entry
        for alpha, ending, point in zip(alphas, endings, points, strict=False):
            self._stand_at(point)
            unfinished = rough or self.next_entry > alpha * SLACK
            if unfinished and ending.outcome in (Outcome.CONVERGED, Outcome.STALLED):
                break
            sound.append(ending._replace(value=repriced(self.objective, point, alpha).value))
        if alpha < self.checked_alpha and before * self.next_entry:
            drift = np.log(self.next_entry / before) / np.log(alpha / self.checked_alpha)
            self.drift = min(max(drift, 0), 1)
        self.checked_alpha = alpha
        return sound


def suits_normal_equations(objective: Objective, budget: float) -> bool:
    width = objective.shape[0]
    fits = width <= MAX_UNITS and width**2 < Costs(objective).work
    return objective.loss.is_squared and fits and gram_work(objective, width) <= budget
