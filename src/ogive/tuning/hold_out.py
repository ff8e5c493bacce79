"""The search by refitting without some rows: folds, one hold-out, or rows set aside beforehand."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from ogive.core.block import Block
from ogive.core.parallel import map_ordered
from ogive.errors import InputError
from ogive.objective.objective import Objective
from ogive.progress import Progress
from ogive.solvers.path import default_alphas
from ogive.solvers.report import Settings
from ogive.sources.base import Source
from ogive.tuning import splits
from ogive.tuning.first_guess import first_guess, is_wordy, rows_to_judge
from ogive.tuning.folds import Fold, map_fits
from ogive.tuning.trials import Findings, Jury, Trials

Recipe = Callable[[np.ndarray | None], Objective]
"""Builds all rows' columns from the labels of some: it gets their weights, which are 0 for the
rows whose labels it must not see, or None for the final fit."""

_FOLDS = 5
_ENOUGH_ROWS, _MOST_ROWS = 2000, 50_000  # to hold out
_MOST_TRIALS = 24
_RATIO, _L1_RATIO = 4.0, 2.5  # between one penalty and the next


class Contender(NamedTuple):
    """One candidate's folds, and the rows that each of them is scored on."""

    folds: Sequence[Fold]
    held: Sequence[Source]

    def search(self, jury: Jury, settings: Settings, bar: Progress) -> Findings:
        first = self.folds[0].objective
        # Many classes of wide rows gain a little for a long way, at a rising price for each fit.
        tolerance = 0.015 if jury.loss.is_softmax and is_wordy(first) else 0.002
        if first.has_l1:
            ratio, alpha = _L1_RATIO, float(default_alphas(first, 1)[0]) / _L1_RATIO**2
        else:
            ratio, alpha = _RATIO, first_guess(first)[1] * self.folds[0].share
            if not (jury.loss.is_squared or is_wordy(first)):
                alpha *= 6  # the search starts downwards, and a faint penalty is the slow fit

        def scores(alpha: float, k: int) -> np.ndarray:
            fold = self.folds[k]
            # The same L2 prior, so the same penalty on the summed loss, suits fewer rows.
            coef, intercept, _ = fold.fit(alpha if first.has_l1 else alpha / fold.share, settings)
            bar.advance()
            return fold.scores(self.held[k], coef, intercept)

        trials = Trials(jury)
        while alpha and len(trials.tried) < _MOST_TRIALS:
            parts = map_fits(partial(scores, alpha), range(len(self.folds)), first)
            held = np.concatenate(parts)[None]
            trials.add(jury.trials([alpha], held))
            # Scores that are the better for shrinking want a stronger penalty: the quicker fit.
            looks = len(trials.tried) == 1 and is_wordy(first) and not jury.loss.is_squared
            is_bold = looks and jury.trials([alpha], 0.9 * held)[0].value < trials.tried[0].value
            alpha = alpha * ratio if is_bold else trials.beyond(ratio, tolerance) or 0.0
        return trials.best_alpha(), trials


def by_validation(
    recipes: Sequence[Recipe], held: Sequence[Source]
) -> tuple[list[Contender], Jury]:
    folds = [Fold(recipe(None), None) for recipe in recipes]
    jury = Jury(folds[0].objective.loss, held[:1], "the validation rows")
    return [Contender([fold], [rows]) for fold, rows in zip(folds, held, strict=True)], jury


def by_folds(
    recipes: Sequence[Recipe], objective: Objective, n_rows: int, seed: int, groups: Any
) -> tuple[list[Contender], Jury]:
    """The folds of a five-fold split, as many as hold enough rows. Large data has thinner folds."""
    block, held_groups = objective.whole.undivided, None
    count = min(max(_FOLDS, int(n_rows / rows_to_judge(objective, _MOST_ROWS))), n_rows)
    used = min(count, math.ceil(0.9 * rows_to_judge(objective, _ENOUGH_ROWS) * count / n_rows))
    deal = partial(splits.stratified_folds, objective.loss, count, seed)
    if groups is None:
        homes = None if block is None else deal(block)
    elif block is None:
        raise InputError("groups need the rows in memory: pass validation rows instead")
    else:
        codes = splits.group_codes(groups, block.design.n_rows)
        homes = splits.grouped_folds(codes, _FOLDS, seed, block)
        count = int(homes.max()) + 1
        # Groups are what varies, so it takes enough of them, not of their rows.
        used = min(count, math.ceil(count * _ENOUGH_ROWS / (codes.max() + 1)))
        held_groups = np.concatenate([codes[homes == k] for k in range(used)])

    def training(k: int, block: Block) -> np.ndarray:
        return (deal(block) if homes is None else homes) != k

    def split(recipe: Recipe, k: int) -> tuple[Fold, Source]:
        own = recipe(None if block is None else block.weights * training(k, block))
        held = own.source.derive(lambda rows: rows.take(np.flatnonzero(~training(k, rows))))
        return Fold(own, partial(training, k)), held.derive(methodcaller("centred", 0 * own.centre))

    contest = map_ordered(
        lambda recipe: Contender(*zip(*(split(recipe, k) for k in range(used)), strict=True)),
        recipes,
    )
    jury = Jury(objective.loss, contest[0].held, f"{count}-fold cross-validation", held_groups)
    if used < count:
        kind = "a hold-out of" if used == 1 else f"cross-validation on {used} of {count} folds,"
        jury.method = f"{kind} {len(jury.weights):,} rows"
    jury.method += "" if groups is None else " by group"
    return contest, jury
