"""Coordinate descent from one alpha to the next, where a Hessian costs more than it saves.

Epochs visit the *live* units. The others are checked afterwards, most of them by a bound.
"""

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from ogive.core.columns import by_columns
from ogive.core.parallel import map_ordered, row_slices
from ogive.kernels import coordinates as kernels
from ogive.kernels.quadratic import ROUGH, SLACK
from ogive.objective.objective import Objective, Point
from ogive.objective.restriction import loss_of_scores
from ogive.objective.working_set import factor_work, most_pressing
from ogive.solvers.lasso.coordinate_descent import DEPTH, PATIENCE, Descent, Epochs, Spot, TooSlow
from ogive.solvers.lasso.found import Found
from ogive.solvers.report import Step

_LIVE, _CHECKED = 0.85, 0.7  # shares of alpha, from which a unit's entry makes it so
_TINY, _WORTH_A_THREAD = 5e4, 5e5  # elements


class Fit(NamedTuple):
    """`theta` is (K, rows), and no unit at 0 would move at an alpha above its entry."""

    alpha: float
    theta: np.ndarray
    entries: np.ndarray
    spot: Spot
    error: float
    epochs: Epochs


class CoordinatePath:
    """Solves for one alpha after another, and gives up where a Hessian would do better."""

    def __init__(self, objective: Objective, point: Point) -> None:
        block = objective.source.resident
        assert block
        self.objective, self.most_epochs = objective, 0
        self.loss_of_scores = partial(loss_of_scores, objective, block)
        self.x, norms = by_columns(block.design)
        self.lengths = np.append(np.diff(self.x.starts), 0)[: objective.shape[0]]
        self.root_lengths, self.work = np.sqrt(self.lengths), [self.x.values.size]
        targets, outputs = block.targets.T, objective.shape[1]
        targets = targets if len(targets) == outputs else targets == np.arange(outputs)[:, None]
        self.rows = kernels.Rows(
            objective.loss.code, objective.intercept,
            block.weights / objective.census.total_weight, np.array(targets, float, order="C"),
        )  # fmt: skip
        self.l1 = objective.l1_ratio * objective.factors[:, 0]
        self.l2 = (1 - objective.l1_ratio) * objective.factors[:, 0]
        # A free column may be separating the classes, which takes the shared loop to tell.
        is_safe = objective.loss.is_squared or self.l1[: objective.n_columns].all()
        self.largest_score = np.inf if is_safe else 100.0
        self.scales = 1 / np.where(self.l1, self.l1, np.inf)
        self.reach = np.append(norms, 0)[: len(self.l1)] * self.scales
        scores = block.scores(*objective.split(point.theta))
        spot = Spot(np.empty(0), scores, *self.loss_of_scores(scores))
        entries = np.abs(point.gradient.T) * self.scales
        entries[point.theta.T != 0] = np.inf
        self.past = [Fit(np.inf, point.theta.T.copy(), entries, spot, 0.0, [])]

    @property
    def theta(self) -> np.ndarray:
        return self.past[-1].theta.T.copy()

    def spent(self) -> float:
        """The passes that the work since the last call amounts to."""
        work, self.work = sum(self.work), []
        return work / max(self.x.values.size, 1)

    def solve(self, alphas: list[float], allowed: float, most_steps: int) -> list[Found]:
        """Solutions for all of the alphas, or for none."""
        started, past, fits = time.perf_counter(), self.past, []
        self.most_epochs, size = DEPTH * most_steps, self.x.values.size
        at_once = 2 if size > _WORTH_A_THREAD else 1
        strict = size * self.objective.shape[1] < _TINY and allowed < ROUGH
        allowed *= 1e-3 if strict else 1  # more digits cost next to nothing there
        try:
            for first in range(0, len(alphas), at_once):
                fit = partial(self._fit, past, allowed, strict)
                fits += map_ordered(fit, alphas[first : first + at_once])
                past = (past + fits[first:])[-2:]
                if first and not strict and self.x.n_full and len(fits[-1].epochs) > PATIENCE / 5:
                    return []  # along a path, one dense Hessian serves several alphas
            if allowed < ROUGH and not strict:
                fits = self._confirmed(fits, allowed)
                past[-1] = fits[-1]
        except TooSlow:
            return []
        self.past = past
        seconds, found = (time.perf_counter() - started) / len(fits), []
        for _, theta, _, spot, error, epochs in fits:
            history = [Step(k, *own, 1.0, seconds) for k, own in enumerate(epochs[::DEPTH])]
            found.append(Found(np.ascontiguousarray(theta.T), spot.value, error, history))
        return found

    def _confirmed(self, fits: list[Fit], allowed: float) -> list[Fit]:
        """Falling gains say when to stop, but nearly collinear columns can hide an error from them.

        So two of the fits go on until a first-order bound is met, which needs no curvature. If
        that uncovers an error, all the others go on too.
        """

        def polish(place: int) -> bool:
            quick = fits[place]
            fits[place] = self._fit([quick], allowed, True, quick.alpha)
            return quick.spot.value > fits[place].spot.value * (1 + allowed)

        if any(map_ordered(polish, sorted({len(fits) // 2, len(fits) - 1}))) and len(fits) > 1:
            map_ordered(polish, range(len(fits) - 1))
        return fits

    def _fit(self, past: list[Fit], allowed: float, strict: bool, alpha: float) -> Fit:
        first, last = past[0], past[-1]
        theta, entries, spot = last.theta.copy(), last.entries, last.spot
        live = (theta != 0) | (first.theta != 0) | (self.l1 == 0)
        epochs = list(last.epochs) if alpha == last.alpha else []
        while True:
            near = np.flatnonzero(~live & (entries > _LIVE * alpha))
            chosen = most_pressing(entries.flat[near], 2 * int(np.count_nonzero(live)) + 200)
            is_lacking = np.count_nonzero(entries.flat[near] > alpha) > len(chosen)
            live.flat[near[chosen]] = True
            places = classes, columns = np.divmod(np.flatnonzero(live), live.shape[1])
            units = kernels.Units(
                columns, classes, alpha * self.l1[columns], alpha * self.l2[columns]
            )
            descent = Descent(self.x, self.rows, units, self.loss_of_scores, self.largest_score)
            new, work = descent.spot(theta[places], spot.scores), self.lengths[columns].sum()
            if not epochs and np.inf > first.alpha > last.alpha:  # go on as the path has gone
                share = np.log(alpha / last.alpha) / np.log(last.alpha / first.alpha)
                before = first.spot._replace(coef=first.theta[places])
                new = descent.leap([before, new], [-share, 1 + share])
            count, done = len(columns), len(epochs)
            # As many epochs as ten factorisations would cost.
            spare = 10 * factor_work(count) / (3 * work + 10 * new.scores.size + 1e5)
            most = min(PATIENCE + spare, self.most_epochs)
            new, error = descent.run(new, max(allowed, is_lacking * ROUGH), strict, epochs, most)
            self.work.append((len(epochs) - done) * work)
            theta[places] = new.coef
            entries, spot = self._entries(theta, entries, spot, new, alpha), new
            if not is_lacking and not (entries[~live] > alpha * SLACK).any():
                return Fit(alpha, theta, entries, spot, error, epochs)

    def _entries(
        self, theta: np.ndarray, entries: np.ndarray, old: Spot, new: Spot, alpha: float
    ) -> np.ndarray:
        """No gradient moves by more than its column's norm times that of its rows' change."""
        change = np.abs(new.residuals - old.residuals).T.copy()
        drift = np.minimum(
            np.linalg.norm(change, axis=1, keepdims=True),
            change.max(axis=1, keepdims=True) * self.root_lengths,
        )
        entries = entries + drift * self.reach
        entries[theta != 0] = np.inf
        residuals = new.residuals.T.copy()

        def check(part: slice) -> int:
            level, first, last = _CHECKED * alpha, part.start, part.stop
            return kernels.check(self.x, residuals, theta, self.scales, level, first, last, entries)

        self.work += map_ordered(
            check, row_slices(self.objective.n_columns, self.x.values.size / 2)
        )
        return entries
