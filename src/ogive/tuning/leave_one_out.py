"""The search by leave-one-out, for problems whose Hessian is cheap to factorise."""

import math
from collections.abc import Callable
from functools import partial
from itertools import compress

import numpy as np

from ogive.objective.costs import Costs
from ogive.objective.objective import Objective
from ogive.progress import Progress
from ogive.solvers.report import Settings
from ogive.sources.base import Source
from ogive.tuning.first_guess import rows_to_judge
from ogive.tuning.folds import Fits, as_it_stands
from ogive.tuning.quadratic import LADDER, Quadratic, model_cost
from ogive.tuning.second_look import Directions, by_eigenvectors, with_second_looks
from ogive.tuning.splits import thinned
from ogive.tuning.trials import Findings, Jury, Trials

_RATIO = 3.0
_ENOUGH_ROWS = 10_000  # to leave out; the score's standard error is then about 1% of it
_MOST_TRIALS, _MOST_FITS = 60, 16
_PASSES_A_FOLD = 35  # about what one fold's fits take
_SAMPLE_NOISE = 5e-4
_CAUTION = 3.0  # over the count of independent residuals; AICc has 2
_TRUSTED_MOVE = 0.25  # in scores, as a root mean square


def suits(objective: Objective, n_rows: int) -> bool:
    """Whether one Hessian, its eigenvectors and the rows' leverages cost less than folds would."""
    costs = Costs(objective)
    # Softmax leaves a row out along one line, which is too few where rows have great leverage.
    if objective.has_l1 or (objective.loss.is_softmax and n_rows < 3 * costs.width):
        return False
    blocks = (costs.hessian_side / costs.width) ** 2
    leverages = 2 * blocks * costs.gram(_thinning(objective, n_rows))
    folds = min(8, max(1, 20_000 / n_rows))  # few rows take more folds, and say less in each
    # Least squares and tables of levels are fitted through the Hessian, where that is affordable.
    by_hessian = (objective.loss.is_squared or objective.census.n_stored) and costs.hessian() < 100
    a_fold = _PASSES_A_FOLD + 4 * costs.hessian() if by_hessian else _PASSES_A_FOLD
    return model_cost(objective) + leverages < folds * a_fold


def _thinning(objective: Objective, n_rows: int) -> int:
    return max(1, int(n_rows / rows_to_judge(objective, _ENOUGH_ROWS)))


def search(
    objective: Objective, n_rows: int, fits: Fits, settings: Settings, bar: Progress
) -> Findings:
    objective, every = as_it_stands(objective), _thinning(objective, n_rows)
    rows = objective.source.derive(partial(thinned, every, settings.seed))
    method = "leave-one-out" if objective.loss.is_squared else "approximate leave-one-out"
    jury = Jury(objective.loss, [rows], method)
    jury.method += f" on {len(jury.weights):,} rows" if every > 1 else ""

    def quadratic(seen: dict[float, Directions], alpha: float) -> Quadratic:
        anchor = objective.with_alpha(alpha)
        if objective.loss.is_squared:
            model = Quadratic(anchor, anchor.null_model())
        else:
            model = Quadratic(anchor, anchor.parameters(*fits.solve(anchor, settings)[:2]))
        bar.advance()
        seen[alpha] = by_eigenvectors(model)
        return model

    def search_from(start: float) -> tuple[float, Trials, Directions]:
        seen: dict[float, Directions] = {}
        return *_descend(partial(quadratic, seen), start, fits, rows, jury, n_rows), seen[min(seen)]

    return with_second_looks(search_from, objective.alpha, n_rows * jury.evenness)


def _descend(
    quadratic: Callable[[float], Quadratic], alpha: float, fits: Fits,
    rows: Source, jury: Jury, n_rows: int,
) -> Findings:  # fmt: skip
    """Fit, read the best penalty from the quadratic there, and fit again if that is far away."""
    fitted = Trials(jury)
    while len(fitted.tried) < _MOST_FITS:
        model = quadratic(alpha)
        proposal, trials = _trials(model, rows, jury, n_rows)
        fitted.add(trial for trial in trials.tried if trial.alpha == alpha)
        if fitted.tried and fitted.tried[fitted.best].alpha != alpha:
            break
        alpha = proposal
        fits.start = model.objective.coefficients(model.optimum(alpha))
        if _holds(model, [alpha], 2)[0]:
            trusted = _holds(model, [trial.alpha for trial in trials.tried], 1.01 * _RATIO)
            trusted[trials.best] = True
            trials.tried = list(compress(trials.tried, trusted))
            return alpha, trials
    # Where classes are all but separated, a quadratic speaks only for its own penalty.
    while len(fitted.tried) < _MOST_FITS:
        alpha = fitted.beyond(_RATIO, 1e-3) or fitted.best_alpha()
        if any(1 / 1.5 < alpha / trial.alpha < 1.5 for trial in fitted.tried):
            break
        fitted.add(jury.trials([alpha], quadratic(alpha).left_out(rows, np.array([alpha]))))
    return fitted.best_alpha(), fitted


def _trials(model: Quadratic, rows: Source, jury: Jury, n_rows: int) -> Findings:
    """The penalties around the likeliest, and further while that pays, and the best of them."""
    trials, side = Trials(jury), len(model.basis)
    # Few rows cost little, and their curve may have more than one dip.
    reach = 2 if jury.targets.size < 2000 or n_rows < 20 * side else 1
    if model.loss.is_squared and reach > 1:
        reach = 8 if n_rows < 20 * side else 4
    centre, likely = model.objective.alpha, None
    if n_rows > (3 if model.loss.is_squared else 10) * side:
        likely = _likely_alpha(model, n_rows * jury.evenness)
        centre = likely if _holds(model, [likely], 2)[0] else centre
    alphas = centre * _RATIO ** np.arange(-reach, reach + 1.0)
    if likely and likely > _RATIO * centre:  # it is safe to reach far towards stronger penalties
        alphas = centre * _RATIO ** np.arange(1.0 - reach, 4)
    while len(trials.tried) < _MOST_TRIALS:
        new = jury.trials(alphas, model.left_out(rows, alphas))
        doubts = _doubt(model, alphas, n_rows)
        trials.add(trial._replace(losses=trial.losses * doubts[k]) for k, trial in enumerate(new))
        if centre == likely and len(jury.weights) < n_rows:
            # All rows chose the centre. A sample must do better than its own noise to overrule it.
            if trials.tried[reach].value < (1 + _SAMPLE_NOISE) * trials.tried[trials.best].value:
                return centre, trials
            likely = None
        if not (further := trials.beyond(_RATIO, max(0.05 / n_rows, 1e-4))):
            break
        if not _holds(model, [further], 2)[0]:  # go on from a new fit, which a faint edge may need
            edge = max(further, trials.best_alpha())
            return (further if _holds(model, [edge], 2)[0] else edge), trials
        alphas = further * (_RATIO if further > centre else 1 / _RATIO) ** np.arange(3.0)
    return trials.best_alpha(), trials


def _doubt(model: Quadratic, alphas: np.ndarray, n_rows: int) -> np.ndarray:
    """Where least squares all but interpolates, every left-out residual is made of the same few
    random numbers, and their mean square can be tiny by chance. It is raised as in AICc."""
    if not model.loss.is_squared or n_rows > 2 * len(model.shares):
        return np.ones(len(alphas))
    fitted = np.sort(model.steps(alphas)[0] * (1 - model.shares))[:, -n_rows:]
    left, untouched = np.maximum(1 - fitted, 1e-14), n_rows - fitted.shape[1]
    count = (left.sum(axis=1) + untouched) ** 2 / ((left**2).sum(axis=1) + untouched)
    return np.exp(_CAUTION * np.maximum(1 / count - 2 / n_rows, 0))


def _likely_alpha(model: Quadratic, n_rows: float) -> float:
    """The best penalty if all rows had the same leverage, which takes no pass to find."""
    alphas = model.objective.alpha * LADDER
    losses, _, freedom = model.training(alphas)
    slack = np.maximum(1 - freedom / n_rows, 0.05)
    expected = losses / slack**2 if model.loss.is_squared else losses + freedom / n_rows / slack
    best = np.flatnonzero(expected <= expected.min() * (1 + 0.05 / n_rows))[-1]
    # Once the model is a constant, a stronger penalty changes only the rounding.
    return float(alphas[min(best, np.count_nonzero(freedom > freedom[-1] + 0.1))])


def _holds(model: Quadratic, penalties: list[float], within: float) -> np.ndarray:
    """Whether the quadratic can speak for each penalty: it is near, or its scores are."""
    alphas = np.array(penalties)
    if model.loss.is_squared:
        return np.ones(len(alphas), bool)
    near = np.abs(np.log(alphas / model.objective.alpha)) < math.log(within)
    curvature = min(0.25, 0.3 * model.mean_loss)  # about a row's mean
    return near | (2 * model.training(alphas)[1] < _TRUSTED_MOVE**2 * curvature)
