"""The search by refitting without some rows: folds, one hold-out, or the user's own rows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.parallel import map_ordered
from ogive.errors import InputError
from ogive.objective.narrowing import narrowed
from ogive.objective.objective import Objective
from ogive.progress import Progress
from ogive.solvers.path import default_alphas
from ogive.solvers.report import Settings
from ogive.sources.base import Source
from ogive.tuning import splits
from ogive.tuning.first_guess import is_wordy, rows_to_judge, survey
from ogive.tuning.folds import Fits, Fold, map_fits
from ogive.tuning.trials import Findings, Jury, Trial, Trials

Recipe = Callable[[np.ndarray | None], Objective]
"""Builds all rows' columns from the labels of some: it gets their weights, which are 0 for the
rows whose labels it must not see, or None for the final fit."""
Candidate = Objective | Recipe

_FOLDS = 5
_ENOUGH_ROWS, _MOST_ROWS = 2000, 50_000  # to hold out
_RATIO, _L1_RATIO = 4.0, 2.5  # between one penalty and the next


class Plan:
    """The folds of a five-fold split, as many as hold enough rows. Large data has thinner folds."""

    def __init__(self, objective: Objective, n_rows: int, seed: int, groups: Any) -> None:
        self.block = block = objective.whole.undivided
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
    """One candidate's fits in every fold."""

    jury: Jury
    method: str

    def __init__(self, candidate: Candidate) -> None:
        self.candidate = candidate
        self.narrow = narrowed(candidate) if isinstance(candidate, Objective) else None
        self.folds: list[Fold] = []
        self.held: list[Source] = []
        self.expands = False  # whether held-out rows have the caller's columns, not narrowed ones

    def split(self, plan: Plan) -> Self:
        for k in range(plan.used):
            if not (objective := self.narrow):
                if plan.block is None:
                    raise InputError("columns that are built from labels need the rows in memory")
                assert callable(self.candidate)
                weights = plan.block.weights * plan.training(k, plan.block)
                objective = narrowed(self.candidate(weights))
            self.folds.append(Fold(objective, partial(plan.training, k)))
            held = objective.source.derive(partial(plan.held, k))
            self.held.append(held.derive(methodcaller("centred", 0 * objective.centre)))
        return self

    def final(self) -> Objective:
        """The objective of all rows."""
        if self.narrow is None:
            assert callable(self.candidate)
            self.narrow = narrowed(self.candidate(None))
        return self.narrow

    def fits(self) -> Fits:
        """Where the final fit starts. A recipe's columns differ from fold to fold."""
        fits = self.folds[0].fits
        if not (self.expands or isinstance(self.candidate, Objective)):
            fits.start = None
        return fits

    def search(self, settings: Settings, bar: Progress) -> Findings:
        """Step the penalty in the direction that lowers the held-out loss, until it stops."""
        trials, first = Trials(self.jury), self.folds[0]
        is_l2 = not first.objective.has_l1
        ratio = _RATIO if is_l2 else _L1_RATIO
        # Many classes of wide rows gain a little for a long way, at a rising price for each fit.
        tolerance = 0.015 if self.jury.loss.is_softmax and is_wordy(first.objective) else 0.002
        if is_l2:
            alpha = survey(first.objective).alpha * first.share
            if not (self.jury.loss.is_squared or is_wordy(first.objective)):
                alpha *= 6  # the search starts downwards, and a faint penalty is the slow fit
        else:
            alpha = float(default_alphas(first.objective, 1)[0]) / ratio**2

        def scores(alpha: float, k: int) -> np.ndarray:
            fold = self.folds[k]
            # The same L2 prior, so the same penalty on the summed loss, suits fewer rows.
            model = fold.fit(alpha / fold.share if is_l2 else alpha, settings)[:2]
            bar.advance()
            model = self.final().expand(*model) if self.expands else model
            return fold.scores(self.held[k], *model)

        def attempt(alpha: float) -> list[Trial]:
            parts = map_fits(partial(scores, alpha), range(len(self.folds)), first.objective)
            return self.jury.trials([alpha], np.concatenate(parts)[None])

        return Findings(trials.explore(attempt, alpha, ratio, tolerance), trials, self.method)


def by_folds(candidates: Sequence[Candidate], plan: Plan) -> list[Contender]:
    contest = map_ordered(lambda candidate: Contender(candidate).split(plan), candidates)
    jury = Jury(contest[0].folds[0].objective.loss, contest[0].held, plan.held_groups)
    for contender in contest:
        contender.jury, contender.method = jury, plan.method(len(jury.weights))
    return contest


def by_validation(candidates: Sequence[Candidate], held: Sequence[Source]) -> list[Contender]:
    contest = [Contender(candidate) for candidate in candidates]
    jury = Jury(contest[0].final().loss, held[:1])
    for contender, rows in zip(contest, held, strict=True):
        contender.folds, contender.held = [Fold(contender.final(), None)], [rows]
        contender.jury, contender.method, contender.expands = jury, "the validation rows", True
    return contest
