"""alpha="auto": the cheapest sound estimate of held-out loss, its best penalty, and the fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ogive.core.parallel import map_ordered
from ogive.errors import InputError
from ogive.objective.costs import Costs
from ogive.objective.narrowing import narrowed
from ogive.objective.objective import Objective
from ogive.progress import Progress
from ogive.solvers.report import Settings, Solution
from ogive.sources.base import Source
from ogive.tuning import gram_folds, leave_one_out
from ogive.tuning.first_guess import survey
from ogive.tuning.folds import ROUGH, Fits, tuning_threads
from ogive.tuning.hold_out import Candidate, Plan, by_folds, by_validation
from ogive.tuning.trials import Curve, HeldOut

_TALL = 10_000  # rows
_PASSES_A_FOLD = 35  # about what one fold's fits take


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
    validation: Source | Sequence[Source] | None = None,
    candidates: Sequence[Candidate] = (),
) -> Tuned:
    """Choose the objective's alpha, and fit all rows with it. Like `solve`, it does not warn.

    `settings.seed` decides the folds. Rows with the same label in `groups` are held out together.
    `validation` rows, if given, are the only ones held out, and are never trained on.
    `candidates` are other columns for the objective's rows: they take its place, are compared on
    the same folds, and have one `validation` source each.
    """
    settings = settings or Settings()
    rough = replace(ROUGH, seed=settings.seed)
    glance = survey(objective)
    if glance.n_rows < 2 and validation is None:
        raise InputError("choosing alpha needs at least 2 rows, and there is 1 sample: give alpha")
    with tuning_threads(objective), Progress("Choosing the penalty", unit="fits") as bar:
        narrow = objective if candidates else narrowed(objective.with_alpha(glance.alpha))
        is_free = groups is None and validation is None and not candidates
        choice, fits = 0, Fits()
        if is_free and _suits_sums(narrow, glance.n_rows):
            findings = [gram_folds.search(narrow)]
        elif is_free and _leaves_one_out(narrow, glance.n_rows):
            findings = [leave_one_out.search(narrow, glance, fits, rough, bar)]
        else:
            entrants = [_penalised(one, glance.alpha) for one in candidates] or [narrow]
            if validation is None:
                contest = by_folds(entrants, Plan(objective, glance.n_rows, settings.seed, groups))
            else:
                held = [validation] if isinstance(validation, Source) else validation
                contest = by_validation(entrants, held)
            findings = map_ordered(lambda one: one.search(rough, bar), contest)
            choice = int(np.argmin([min(t.value for t in one.trials.tried) for one in findings]))
            narrow, fits = contest[choice].final(), contest[choice].fits()
            del contest
        alpha, trials, method = findings[choice]
        tried = [trial for one in findings for trial in one.trials.tried]
        is_stratified = groups is None and validation is None and not objective.loss.is_squared
        intercepts = max(objective.loss.n_outputs - 1, 1) * (is_stratified and objective.intercept)
        leverage = min(1, narrow.n_columns / glance.n_rows)
        held_out = trials.jury.verdict(
            tried, method, leverage, intercepts / glance.n_rows
        )  # as in AIC
        solution = fits.finish(narrow.with_alpha(alpha), settings)
    return Tuned(alpha, solution, held_out, trials.curve(alpha), choice)


def _penalised(candidate: Candidate, alpha: float) -> Candidate:
    """Which columns can be narrowed depends on there being a penalty."""
    if isinstance(candidate, Objective):
        return candidate.with_alpha(alpha)
    return lambda weights: candidate(weights).with_alpha(alpha)


def _suits_sums(objective: Objective, n_rows: int) -> bool:
    """Ridge with so many rows that a factorisation for each fold costs less than a pass."""
    is_ridge = objective.loss.is_squared and not objective.has_l1
    is_tall = n_rows > max(_TALL, 4 * objective.n_columns**2)
    return bool(is_ridge and is_tall and objective.source.resident)


def _leaves_one_out(objective: Objective, n_rows: int) -> bool:
    costs = Costs(objective)
    # Softmax leaves a row out along one line, which is too few where rows have great leverage.
    if objective.has_l1 or (objective.loss.is_softmax and n_rows < 3 * costs.width):
        return False
    folds = min(8, max(1, 20_000 / n_rows))  # few rows take more folds, and say less in each
    # Least squares and tables of levels are fitted through the Hessian, where that is affordable.
    by_hessian = (objective.loss.is_squared or objective.census.n_stored) and costs.hessian() < 100
    a_fold = _PASSES_A_FOLD + 4 * costs.hessian() if by_hessian else _PASSES_A_FOLD
    return leave_one_out.cost(objective, n_rows) < folds * a_fold
