"""The search by refitting without some rows: folds, one hold-out, or the user's own rows."""

import math
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.parallel import map_ordered
from ogive.errors import InputError
from ogive.objective.narrowing import narrowed
from ogive.objective.objective import Objective
from ogive.progress import Progress
from ogive.solvers.report import Settings
from ogive.sources.base import Source
from ogive.tuning import splits
from ogive.tuning.folds import Fits, Fold
from ogive.tuning.scores import Jury, Trials
from ogive.tuning.survey import rows_to_judge, survey

Recipe = Callable[[np.ndarray | None], Objective]
"""Builds all rows' columns from the labels of some: it gets their weights, which are 0 for the
rows whose labels it must not see, or None for the final fit."""
Candidate = Objective | Recipe

_FOLDS = 5
_ENOUGH_ROWS, _MOST_ROWS = 2000, 50_000  # to hold out
_RATIO, _FLAT, _MOST_TRIALS = 4.0, 1e-3, 24


class Plan:
    """The folds of a five-fold split, as many as hold enough rows. Large data has thinner folds."""

    def __init__(self, objective: Objective, n_rows: int, seed: int, groups: Any) -> None:
        self.block = block = objective.whole.resident
        most = rows_to_judge(objective, _MOST_ROWS)
        count = min(max(_FOLDS, int(n_rows / most)), n_rows)
        self.used = min(
            count, math.ceil(0.9 * rows_to_judge(objective, _ENOUGH_ROWS) * count / n_rows)
        )
        self.assign: Callable[[Block], np.ndarray]
        self.assign = partial(splits.stratified_folds, objective.loss, count, seed)
        self.held_groups = None
        if groups is not None:
            if block is None:
                raise InputError("groups need the rows in memory: pass validation rows instead")
            codes = splits.group_codes(groups, block.design.n_rows)
            folds = splits.grouped_folds(codes, _FOLDS, seed, block)
            count = int(folds.max()) + 1
            # Groups are what varies, so it takes enough of them, not of their rows.
            self.used = min(count, math.ceil(count * _ENOUGH_ROWS / (codes.max() + 1)))
            self.held_groups = np.concatenate([codes[folds == k] for k in range(self.used)])
        elif block is not None:
            folds = self.assign(block)
        if block is not None:
            self.assign = lambda _: folds
        self.count = count

    def training(self, fold: int, block: Block) -> np.ndarray:
        return self.assign(block) != fold

    def held(self, fold: int, block: Block) -> Block:
        return block.take(np.flatnonzero(self.assign(block) == fold))

    def method(self, n_held: int) -> str:
        by = "" if self.held_groups is None else " by group"
        if self.used == self.count:
            return f"{self.count}-fold cross-validation{by}"
        return f"a hold-out of {n_held:,} rows{by}"


class Contender:
    """One candidate's fits in every fold. With validation rows there is no plan, and one fold."""

    def __init__(self, candidate: Candidate, plan: Plan | None, validation: Source | None) -> None:
        self.candidate, self.expands = candidate, plan is None
        self.narrow = narrowed(candidate) if isinstance(candidate, Objective) else None
        if plan is None:
            assert validation
            self.folds, self.held = [Fold(self.final(), None)], [validation]
            return
        self.folds, self.held = [], []
        for k in range(plan.used):
            if not (objective := self.narrow):
                assert plan.block, "recipes need the rows in memory"
                assert callable(candidate)
                objective = narrowed(candidate(plan.block.weights * plan.training(k, plan.block)))
            self.folds.append(Fold(objective, partial(plan.training, k)))
            held = objective.source.derive(partial(plan.held, k))
            self.held.append(held.derive(methodcaller("centred", 0 * objective.centre)))

    def final(self) -> Objective:
        """The objective of all rows."""
        if self.narrow is None:
            assert callable(self.candidate)
            self.narrow = narrowed(self.candidate(None))
        return self.narrow

    def fits(self) -> Fits:
        """Where the final fit starts. A recipe's columns differ from fold to fold."""
        same_columns = self.expands or isinstance(self.candidate, Objective)
        return self.folds[0].fits if same_columns else Fits()

    def search(self, jury: Jury, settings: Settings, bar: Progress) -> Trials:
        """Step the penalty in the direction that lowers the held-out loss, until it stops."""
        trials, first = Trials(jury), self.folds[0]
        alpha: float | None = survey(first.objective).alpha * first.share

        def scores(k: int) -> np.ndarray:
            assert alpha
            fold = self.folds[k]
            # The same prior, so the same penalty on the summed loss, suits fewer rows.
            model = fold.fit(alpha / fold.share, settings)[:2]
            bar.advance()
            return fold.scores(
                self.held[k], *(self.final().expand(*model) if self.expands else model)
            )

        while alpha and len(trials.tried) < _MOST_TRIALS:
            trials.add([alpha], np.concatenate(map_ordered(scores, range(len(self.folds))))[None])
            alpha = trials.beyond(_RATIO, _FLAT)
        return trials
