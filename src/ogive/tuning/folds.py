"""A fit that keeps some rows out, at one penalty after another."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.parallel import map_ordered, serial_blas, threads
from ogive.objective.costs import Costs
from ogive.objective.objective import Coefficients, Objective
from ogive.solvers.report import Duals, Settings, Solution
from ogive.solvers.solve import solve
from ogive.sources.base import Source

Counts = Callable[[Block], np.ndarray]
"""How many times each row of a block is trained on."""

ROUGH = Settings(tol=4e-3)
"""Held-out loss needs few digits of the coefficients."""

_WORTH_THREADS = 4e5
_TRACE = 1e-9  # of a held-out row's weight, kept so that an absent class has a finite intercept


class _SameColumns:
    def expand(self, coef: np.ndarray, intercept: np.ndarray) -> Coefficients:
        return coef, intercept

    project = expand


def as_it_stands(objective: Objective) -> Objective:
    """The objective whose solutions stay in its own columns: not narrowed again, nor expanded."""
    other = copy.copy(objective)
    other.basis = _SameColumns()
    return other


class Fits:
    """Each fit starts where the last one ended."""

    def __init__(self) -> None:
        self.start: Coefficients | None = None
        self.duals = Duals()
        self._before: Coefficients | None = None
        self._alphas = 0.0, 0.0

    def look_ahead(self, alpha: float) -> None:
        """Along falling penalties, a primal method does better from the line through two fits."""
        (first, second), before, last = self._alphas, self._before, self.start
        self._alphas, self._before = (second, alpha), last
        if before and last and self.duals.shares is None and first > second > alpha > 0:
            share = min(math.log(second / alpha) / math.log(first / second), 1)
            coef, intercept = (
                new + share * (new - old) for new, old in zip(last, before, strict=True)
            )
            self.start = coef, intercept

    def solve(self, objective: Objective, settings: Settings) -> Solution:
        solution = solve(objective, settings, self.start, self.duals)
        self.start = solution.coef, solution.intercept
        return solution

    def finish(self, narrow: Objective, settings: Settings) -> Solution:
        """The last fit, in the caller's columns."""
        if settings.callback or settings.solver != "auto":  # someone wants to see that solver work
            return solve(narrow, settings)
        coef, intercept, report = self.solve(as_it_stands(narrow), settings)
        return Solution(*narrow.expand(coef, intercept), report)


class Fold:
    """Held-out rows get the weight 0, so that no column is copied or narrowed again."""

    def __init__(self, objective: Objective, counts: Counts | None) -> None:
        self.objective, self.fits = as_it_stands(objective), Fits()
        self.share = 1.0
        self.absent = np.zeros(0, bool)
        if counts is None:
            return
        whole = self.objective
        self.objective = whole.derive(partial(_reweighted, counts, 0.0))
        census = self.objective.census
        self.share = census.total_weight / whole.census.total_weight
        if not objective.loss.is_squared and self.share:
            means = census.target_totals / census.total_weight
            self.absent = (means if len(means) > 1 else np.r_[1 - means, means]) < 1e-14
            if self.absent.any():
                self.objective = whole.derive(partial(_reweighted, counts, _TRACE))

    def fit(self, alpha: float, settings: Settings) -> Solution:
        return self.fits.solve(self.objective.with_alpha(alpha), settings)

    def scores(self, rows: Source, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        outputs = len(intercept)
        parts = rows.reduce(lambda block: [block.scores(coef, intercept)], outputs=outputs)
        return self.patched(np.concatenate(parts))

    def patched(self, scores: np.ndarray) -> np.ndarray:
        """A class that the fit never saw gets the chance of half a row, whatever the penalty."""
        if self.absent.any():
            odds = math.log(0.5 / max(self.share * self.objective.census.n_rows, 1))
            if scores.shape[-1] == 1:
                scores[:] = odds if self.absent[1] else -odds
            else:
                seen = np.logaddexp.reduce(scores[..., ~self.absent], axis=-1, keepdims=True)
                scores[..., self.absent] = seen + odds
        return scores


@contextmanager
def tuning_threads(objective: Objective) -> Iterator[None]:
    """A device takes one fit at a time, from the thread whose GPU and stream the caller chose."""
    block = objective.source.undivided
    with serial_blas, threads(1 if block and block.design.device else None):
        yield


def map_fits(task: Callable[[Any], Any], items: Sequence[Any], objective: Objective) -> list[Any]:
    """Small fits are mostly Python, so threads would only queue for the interpreter."""
    with threads(1 if Costs(objective).work < _WORTH_THREADS else None):
        return map_ordered(task, items)


def _reweighted(counts: Counts, least: float, block: Block) -> Block:
    weights = block.weights * np.maximum(counts(block), least)
    return Block(block.design, block.targets, weights, block.offset)
