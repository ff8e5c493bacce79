"""Coordinate descent along columns, for models whose Hessian costs more than it saves.

A *unit* is a column for one output. An epoch minimises the loss's quadratic model along each live
unit in turn, and the others are checked afterwards.
"""

import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ogive.core.columns import by_columns
from ogive.core.parallel import map_ordered, row_slices
from ogive.kernels import columns as kernels
from ogive.kernels.path import ROUGH
from ogive.kernels.quadratic import SLACK
from ogive.objective.objective import Objective, Point
from ogive.objective.restriction import loss_of_scores
from ogive.objective.working_set import most_pressing
from ogive.solvers.lasso.compiled_walk import Found
from ogive.solvers.report import Step

_DEPTH = 5  # epochs between extrapolations
_PATIENCE = 300  # epochs for one alpha
_LIVE, _CHECKED = 0.85, 0.7  # shares of alpha, from which a unit's entry makes it so
_TRUSTED_MOVEMENT = 0.25  # of a score: the quadratic model says nothing of longer steps
_TINY, _WORTH_A_THREAD = 5e4, 5e5  # elements


class Spot(NamedTuple):
    """The live units' coefficients, and what follows from them."""

    coef: np.ndarray
    scores: np.ndarray
    residuals: np.ndarray
    value: float


class Fit(NamedTuple):
    """`theta` is (K, rows), and no unit at 0 would move at an alpha above its entry."""

    alpha: float
    theta: np.ndarray
    entries: np.ndarray
    spot: Spot
    error: float
    epochs: list[tuple[float, float]]
    """The objective before each, and the norm of the gradients that it met."""


class _TooSlow(Exception):
    pass


class Coordinates:
    """Solves for one alpha after another, and gives up where a Hessian would do better."""

    def __init__(self, objective: Objective, point: Point) -> None:
        block = objective.source.resident
        assert block
        self.objective, self.block, self.most_epochs = objective, block, 0
        self.x, norms = by_columns(block.design)
        self.lengths = np.append(np.diff(self.x.starts), 0)[: objective.shape[0]]
        self.root_lengths, self.work = np.sqrt(self.lengths), [self.x.values.size]
        targets, outputs = block.targets.T, objective.shape[1]
        targets = targets if len(targets) == outputs else targets == np.arange(outputs)[:, None]
        self.rows = kernels.Rows(
            objective.loss.code, objective.intercept,
            block.weights / objective.census.total_weight, np.array(targets, float, order="C"),
        )  # fmt: skip
        self.l1 = objective.l1_ratio * objective.l1_factors[:, 0]
        self.l2 = (1 - objective.l1_ratio) * objective.factors[:, 0]
        self.may_separate = not (objective.loss.is_squared or self.l1[: objective.n_columns].all())
        self.scales = 1 / np.where(self.l1, self.l1, np.inf)
        self.reach = np.append(norms, 0)[: len(self.l1)] * self.scales
        scores = block.scores(*objective.split(point.theta))
        spot = Spot(np.empty(0), scores, *loss_of_scores(objective, block, scores))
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
        """Solutions for all of the alphas, or for none.

        Falling gains say when to stop, but nearly collinear columns can hide an error from them.
        So the last fit goes on until a first-order bound is met, which needs no curvature. If
        that uncovers an error, all the others go on too.
        """
        started, past, fits = time.perf_counter(), self.past, []
        self.most_epochs, size = _DEPTH * most_steps, self.x.values.size
        at_once = 2 if size > _WORTH_A_THREAD else 1
        strict = size * self.objective.shape[1] < _TINY and allowed < ROUGH
        allowed *= 1e-3 if strict else 1  # more digits cost next to nothing there
        try:
            for first in range(0, len(alphas), at_once):
                fit = partial(self._fit, past, allowed, strict)
                fits += map_ordered(fit, alphas[first : first + at_once])
                past = (past + fits[first:])[-2:]
                if first and not strict and self.x.n_full and len(fits[-1].epochs) > _PATIENCE / 5:
                    return []  # along a path, one dense Hessian serves several alphas
            if allowed < ROUGH and not strict:
                quick, past[-1] = fits.pop(), self._polished(allowed, past[-1])
                if quick.spot.value > past[-1].spot.value * (1 + allowed):
                    fits = map_ordered(partial(self._polished, allowed), fits)
                fits.append(past[-1])
        except _TooSlow:
            return []
        self.past = past
        seconds, found = (time.perf_counter() - started) / len(fits), []
        for _, theta, _, spot, error, epochs in fits:
            history = [Step(k, *own, 1.0, seconds) for k, own in enumerate(epochs[::_DEPTH])]
            found.append(Found(np.ascontiguousarray(theta.T), spot.value, error, history))
        return found

    def _polished(self, allowed: float, fit: Fit) -> Fit:
        return self._fit([fit], allowed, True, fit.alpha)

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
            new = self._spot(units, theta[places], spot.scores)
            if not epochs and np.inf > first.alpha > last.alpha:  # go on as the path has gone
                share = np.log(alpha / last.alpha) / np.log(last.alpha / first.alpha)
                before = first.spot._replace(coef=first.theta[places])
                new = self._leap(units, [before, new], [-share, 1 + share])
            new, error = self._descend(units, new, max(allowed, is_lacking * ROUGH), strict, epochs)
            theta[places] = new.coef
            entries, spot = self._entries(theta, entries, spot, new, alpha), new
            if not is_lacking and not (entries[~live] > alpha * SLACK).any():
                return Fit(alpha, theta, entries, spot, error, epochs)

    def _spot(self, units: kernels.Units, coef: np.ndarray, scores: np.ndarray) -> Spot:
        residuals, loss = loss_of_scores(self.objective, self.block, scores)
        return Spot(coef, scores, residuals, loss + units.l1 @ abs(coef) + units.l2 @ coef**2 / 2)

    def _descend(
        self, units: kernels.Units, spot: Spot, allowed: float, strict: bool,
        epochs: list[tuple[float, float]],
    ) -> tuple[Spot, float]:  # fmt: skip
        """Add epochs until the error is within what is allowed."""
        values, recent, bends = [spot.value], [spot], np.empty(len(spot.coef))
        work, count = self.lengths[units.columns].sum(), len(bends)
        # As many epochs as ten factorisations would cost.
        patience = 10 * (count**3 / 200 + 60 * count**2) / (3 * work + 10 * spot.scores.size + 1e5)
        while len(epochs) < min(_PATIENCE + patience, self.most_epochs):
            coef, change = spot.coef.copy(), np.empty(spot.scores.shape)
            bound, movement = kernels.epoch(
                self.x, self.rows, units, spot.residuals, coef, change, bends
            )
            epochs.append((spot.value, float(np.linalg.norm(bends * (coef - spot.coef)))))
            spot = self._search(units, spot, coef, change)
            values.append(spot.value)
            error = (bound if strict else min(bound, _tail(values))) / spot.value
            if error <= allowed and (movement <= _TRUSTED_MOVEMENT or allowed >= ROUGH):
                self.work.append((len(values) - 1) * work)
                return spot, error
            recent.append(spot)
            if len(recent) > _DEPTH:
                spot = self._leap(units, recent[1:], _anderson([s.coef for s in recent], bends))
                recent = [spot]
        raise _TooSlow

    def _search(
        self, units: kernels.Units, old: Spot, coef: np.ndarray, change: np.ndarray
    ) -> Spot:
        """The step to `coef`, cut until it is no worse than none."""
        for _ in range(12):
            new = self._spot(units, coef, old.scores + change)
            if 0 < new.value <= old.value * (1 + 1e-14):
                break
            coef, change = old.coef + (coef - old.coef) / 3, change / 3
        else:
            raise _TooSlow
        # A free column may be separating the classes, which takes the shared loop to tell.
        if self.may_separate and np.abs(new.scores).max() > 100:
            raise _TooSlow
        return new

    def _leap(self, units: kernels.Units, spots: list[Spot], shares: Any) -> Spot:
        """A mixture of spots that keeps the last one's signs, if it is lower than that."""
        last = spots[-1]
        coef = sum(share * spot.coef for share, spot in zip(shares, spots, strict=True))
        scores: Any = sum(share * spot.scores for share, spot in zip(shares, spots, strict=True))
        crossed = np.where((coef * last.coef <= 0) & (units.l1 > 0), coef, 0)
        kernels.add_columns(self.x, units, -crossed, scores)
        new = self._spot(units, coef - crossed, scores)
        return new if new.value < last.value else last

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


def _tail(values: list[float]) -> float:
    """What may be left: twice the later half of the gains, or of their geometric series."""
    if len(values) < 3:
        return np.inf
    before, gain = values[-3] - values[-2], values[-2] - values[-1]
    series = gain * min(3 * gain / max(before - gain, 1e-300), 100)
    return 2 * max(values[len(values) // 2] - values[-1], series)


def _anderson(iterates: list[np.ndarray], bends: np.ndarray) -> np.ndarray:
    """The shares of a mixture whose moves most nearly cancel."""
    moves = np.diff(iterates, axis=0) * np.sqrt(bends)
    products = moves @ moves.T
    products += (1e-10 * products.trace() + 1e-300) * np.eye(len(moves))
    shares = np.linalg.solve(products / products.trace(), np.ones(len(moves)))
    return shares / shares.sum()
