"""The search by refitting without some rows: folds, one hold-out, or rows set aside beforehand."""

import copy
import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product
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
from ogive.tuning.folds import Fits, Fold, map_fits
from ogive.tuning.second_look import Directions, directions_at, with_second_looks
from ogive.tuning.trials import Findings, Jury, Trials

Recipe = Callable[[np.ndarray | None], Objective]
"""Builds all rows' columns from the labels of some: it gets their weights, which are 0 for the
rows whose labels it must not see, or None for the final fit."""

_FOLDS = 5
_ENOUGH_ROWS, _MOST_ROWS = 2000, 50_000  # to hold out
_MOST_TRIALS = 24
_RATIO, _L1_RATIO = 4.0, 2.5  # between one penalty and the next
_STRIDE, _REACH = 0.25, 1.25  # in powers of that ratio, along the line through two models' scores
_WORTH_A_STRIDE = 1e-3  # of the loss: a fainter penalty is the slower fit


class Contender(NamedTuple):
    """One candidate's folds, and the rows that each of them is scored on."""

    folds: Sequence[Fold]
    held: Sequence[Source]

    def search(self, jury: Jury, settings: Settings, bar: Progress) -> Findings:
        first = self.folds[0].objective
        start = first_guess(first)[1] * self.folds[0].share
        if first.has_l1:
            start = float(default_alphas(first, 1)[0]) / _L1_RATIO**2
        elif not jury.loss.is_squared:
            if is_wordy(first):
                return self._by_pairs(jury, settings, bar, start)
            start *= 6  # the search starts downwards, and a faint penalty is the slow fit
        n_rows = first.census.n_rows * self.folds[0].share * jury.evenness
        return with_second_looks(partial(self._by_steps, jury, settings, bar), start, n_rows)

    def _by_steps(
        self, jury: Jury, settings: Settings, bar: Progress, alpha: float
    ) -> tuple[float, Trials, Directions]:
        trials, fold = Trials(jury), self.folds[0]
        ratio = _L1_RATIO if fold.objective.has_l1 else _RATIO
        while alpha and len(trials.tried) < _MOST_TRIALS:
            trials.add(jury.trials([alpha], self._scores({alpha: self.folds}, settings, bar)))
            alpha = trials.beyond(ratio, 0.002) or 0.0
        assert fold.fits.start
        theta = fold.objective.parameters(*fold.fits.start)
        return trials.best_alpha(), trials, directions_at(fold.objective, theta)

    def _by_pairs(self, jury: Jury, settings: Settings, bar: Progress, centre: float) -> Findings:
        """Scores of text's classes are nearly linear in log alpha. So two fits, side by side,
        speak for the penalties between and near them, and tell how far away a better one is."""
        trials, twins = Trials(jury), list(map(copy.copy, self.folds))
        for twin in twins:
            twin.fits = Fits()
        heading = 0.0
        while len(trials.tried) < _MOST_TRIALS:
            pair = {centre / _RATIO**0.5: twins, centre * _RATIO**0.5: self.folds}
            scores = self._scores(pair, settings, bar)
            least = min((trial.value for trial in trials.tried), default=math.inf)
            trials.add(jury.trials(pair, scores))
            place, gain = _best_on_line(jury, *scores), 1 - trials.tried[trials.best].value / least
            chosen = centre * _RATIO ** max(-_REACH, min(place, _REACH))
            if abs(place) <= _REACH or place * heading < 0 or gain < _WORTH_A_STRIDE:
                break
            centre, heading = centre * _RATIO**place, place
        self.folds[0].fits = (twins if place < 0 else self.folds)[0].fits
        return chosen if gain > 0 else trials.best_alpha(), trials

    def _scores(
        self, folds: dict[float, Sequence[Fold]], settings: Settings, bar: Progress
    ) -> np.ndarray:
        """(alphas, rows, K) held-out scores, from the folds that are given for each alpha."""

        def scores(job: tuple[float, int]) -> np.ndarray:
            alpha, k = job
            fold = folds[alpha][k]
            # The same L2 prior, so the same penalty on the summed loss, suits fewer rows.
            own = alpha if fold.objective.has_l1 else alpha / fold.share
            coef, intercept, _ = fold.fit(own, settings)
            bar.advance()
            return fold.scores(self.held[k], coef, intercept)

        jobs = list(product(folds, range(len(self.held))))
        parts = np.concatenate(map_fits(scores, jobs, self.folds[0].objective))
        return parts.reshape(len(folds), -1, parts.shape[1])


def _best_on_line(jury: Jury, faint: np.ndarray, strong: np.ndarray) -> float:
    """Where the loss levels off, if the two penalties' scores are at -1/2 and 1/2 on a line."""

    @cache
    def value(place: float) -> float:
        return jury.trials([0], (faint + (place + 0.5) * (strong - faint))[None])[0].value

    def pays_to_weaken(place: float) -> bool:
        gains = value(place - _STRIDE) < (1 - _WORTH_A_STRIDE) * value(place)
        return gains and not jury.is_satisfied(value(place))

    places = np.arange(-3, 3, _STRIDE).tolist()
    return places[max(bisect_left(places, True, key=pays_to_weaken) - 1, 0)]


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
