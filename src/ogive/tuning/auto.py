"""alpha="auto": the cheapest sound estimate of held-out loss, its best penalty, and the fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ogive.core.parallel import map_ordered
from ogive.errors import InputError
from ogive.objective.narrowing import narrowed
from ogive.objective.objective import Objective
from ogive.progress import Progress
from ogive.solvers.report import Settings, Solution
from ogive.sources.base import Source
from ogive.tuning import gram_folds, hold_out, leave_one_out
from ogive.tuning.first_guess import first_guess
from ogive.tuning.folds import ROUGH, Fits, tuning_threads
from ogive.tuning.hold_out import Recipe
from ogive.tuning.trials import Curve, HeldOut


class Tuned(NamedTuple):
    """`curve` belongs to the candidate at the place `choice`, which `solution` is the fit of."""

    alpha: float
    solution: Solution
    held_out: HeldOut
    curve: Curve
    choice: int = 0


def tune(
    objective: Objective,
    settings: Settings | None = None,
    *,
    groups: Any = None,
    validation: Sequence[Source] = (),
    candidates: Sequence[Objective | Recipe] = (),
) -> Tuned:
    """Choose the objective's alpha, and fit all rows with it. Like `solve`, it does not warn.

    `settings.seed` decides the folds. Rows with the same label in `groups` are held out together.
    `candidates` are other columns for the objective's rows: they take its place, and are compared
    on the same folds or, if given, on `validation` rows, of which each has its own source.
    """
    settings = settings or Settings()
    rough, (n_rows, alpha) = replace(ROUGH, seed=settings.seed), first_guess(objective)
    if n_rows < 2 and not validation:
        raise InputError("choosing alpha needs at least 2 rows, and there is 1 sample: give alpha")
    with tuning_threads(objective), Progress("Choosing the penalty", unit="fits") as bar:
        recipes = [_recipe(one, alpha, not validation) for one in candidates or [objective]]
        is_stratified = groups is None and not validation
        plain = recipes[0](None) if is_stratified and not candidates else None
        choice, fits = 0, Fits()
        if plain and gram_folds.suits(plain, n_rows):
            findings = [gram_folds.search(plain, settings.seed)]
        elif plain and leave_one_out.suits(plain, n_rows):
            findings = [leave_one_out.search(plain, n_rows, fits, rough, bar)]
        else:
            if validation:
                contest, jury = hold_out.by_validation(recipes, validation)
            else:
                contest, jury = hold_out.by_folds(recipes, objective, n_rows, rough.seed, groups)
            findings = map_ordered(lambda one: one.search(jury, rough, bar), contest)
            choice = int(np.argmin([min(t.value for t in own.tried) for _, own in findings]))
            fits = contest[choice].folds[0].fits
            if candidates and callable(candidates[choice]):  # its columns differ in the last fit
                fits.start = None
            del contest
        (alpha, trials), final = findings[choice], recipes[choice](None)
        solution = fits.finish(final.with_alpha(alpha), settings)
    intercepts = max(objective.loss.n_outputs - 1, 1) * (is_stratified and objective.intercept)
    tried = [trial for _, own in findings for trial in own.tried]
    held_out = trials.jury.verdict(tried, min(1, final.n_columns / n_rows), intercepts / n_rows)
    return Tuned(alpha, solution, held_out, trials.curve(alpha), choice)


def _recipe(candidate: Objective | Recipe, alpha: float, narrows: bool) -> Recipe:
    """Which columns can be narrowed depends on there being a penalty."""
    if callable(candidate):
        return lambda weights: narrowed(candidate(weights).with_alpha(alpha))
    fixed = narrowed(candidate.with_alpha(alpha)) if narrows else candidate.with_alpha(alpha)
    return lambda weights: fixed
