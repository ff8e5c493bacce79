"""alpha="auto": the cheapest sound estimate of held-out loss, its best penalty, and the fit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ogive.core.parallel import map_ordered, serial_blas
from ogive.errors import InputError
from ogive.objective.costs import Costs
from ogive.objective.narrowing import narrowed
from ogive.objective.objective import Objective
from ogive.progress import Progress
from ogive.solvers.report import Settings, Solution
from ogive.solvers.solve import solve
from ogive.sources.base import Source
from ogive.tuning import leave_one_out
from ogive.tuning.folds import Fits, as_it_stands
from ogive.tuning.holding_out import Candidate, Contender, Plan
from ogive.tuning.scores import Curve, HeldOut, Jury, verdict
from ogive.tuning.survey import survey

_ROUGH_TOL = 4e-3  # held-out loss needs few digits of the coefficients
_PASSES_A_SEARCH = 60  # about what one fold's fits take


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
    rough = Settings(tol=_ROUGH_TOL, seed=settings.seed)
    glance = survey(objective)
    if glance.n_rows < 2 and validation is None:
        raise InputError("choosing alpha needs at least 2 rows, and there is 1 sample: give alpha")
    with serial_blas, Progress("Choosing the penalty", unit="fits") as bar:
        entrants = list(candidates) or [narrowed(objective.with_alpha(glance.alpha))]
        only = entrants[0]
        free = groups is None and validation is None and not candidates
        if free and isinstance(only, Objective) and _leaves_one_out(only, glance.n_rows):
            narrow, choice, fits = only, 0, Fits()
            trials, method = leave_one_out.search(narrow, glance, fits, rough, bar)
            tried = trials.tried
        else:
            entrants = [_penalised(entrant, glance.alpha) for entrant in entrants]
            if validation is None:
                plan = Plan(objective, glance.n_rows, settings.seed, groups)
                contenders = map_ordered(lambda one: Contender(one, plan, None), entrants)
                jury = Jury(objective.loss, contenders[0].held, plan.held_groups)
                method = plan.method(len(jury.weights))
            else:
                held = [validation] if isinstance(validation, Source) else validation
                contenders = [Contender(c, None, v) for c, v in zip(entrants, held, strict=True)]
                jury, method = Jury(objective.loss, held[:1]), "the validation rows"
            results = map_ordered(lambda one: one.search(jury, rough, bar), contenders)
            choice = min(range(len(results)), key=lambda k: results[k].tried[results[k].best].value)
            trials, narrow, fits = (
                results[choice],
                contenders[choice].final(),
                contenders[choice].fits(),
            )
            tried = [trial for result in results for trial in result.tried]
            del contenders
        curve = trials.curve()
        solution = _final(narrow.with_alpha(curve.chosen), fits, settings)
    return Tuned(curve.chosen, solution, verdict(trials.jury, tried, method), curve, choice)


def _penalised(candidate: Candidate, alpha: float) -> Candidate:
    """Which columns can be narrowed depends on there being a penalty."""
    if isinstance(candidate, Objective):
        return candidate.with_alpha(alpha)
    return lambda weights: candidate(weights).with_alpha(alpha)


def _leaves_one_out(objective: Objective, n_rows: int) -> bool:
    folds = min(5, max(1, 10_000 / n_rows))
    # Softmax leaves a row out along one line, which is too few where rows have great leverage.
    if objective.loss.is_softmax and n_rows < 3 * Costs(objective).width:
        return False
    return leave_one_out.cost(objective, n_rows) < folds * _PASSES_A_SEARCH


def _final(narrow: Objective, fits: Fits, settings: Settings) -> Solution:
    if settings.callback or settings.solver != "auto":  # someone wants to see that solver work
        return solve(narrow, settings)
    coef, intercept, report = fits.solve(as_it_stands(narrow), settings)
    return Solution(*narrow.expand(coef, intercept), report)
