"""Cross-validation over given folds and a given grid of penalties."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ogive.core.block import Block
from ogive.core.parallel import serial_blas
from ogive.errors import InputError
from ogive.objective.costs import Costs
from ogive.objective.narrowing import narrowed
from ogive.objective.objective import Coefficients, Objective
from ogive.progress import Progress
from ogive.solvers.path import follow
from ogive.solvers.report import Report, Settings
from ogive.solvers.solve import solve
from ogive.tuning.batch import Together
from ogive.tuning.first_guess import survey
from ogive.tuning.folds import ROUGH, Fits, Fold, as_it_stands, map_fits, threads_for
from ogive.tuning.gram_folds import Condensed, Split, as_slice, split_sums
from ogive.tuning.quadratic import Quadratic, model_cost
from ogive.tuning.trials import measure_of

Judge = Callable[[np.ndarray, Sequence[Callable[[], Coefficients]]], Sequence[float]]
"""From (models, rows, K) scores, and ways to get those models, to values: higher is better."""

Path = Iterator[tuple[Coefficients, Report | None]]

_FOLDS_AT_ONCE = 10
_SCORES_AT_ONCE = 2**20
_MANY = 1000  # coefficients: a fold is held to the accuracy of a large model


class FoldResult(NamedTuple):
    """A value for each penalty, the best model, and a report on any fit that fell short."""

    values: np.ndarray
    best: Callable[[], Coefficients] | None
    failure: Report | None


class _Job(NamedTuple):
    path: Path
    test: np.ndarray
    patched: Callable[[np.ndarray], np.ndarray]


def cross_validate(
    objective: Objective, splits: Sequence[Split], alphas: np.ndarray, settings: Settings,
    judges: Callable[[np.ndarray], Judge], *, summed: bool, by_loss: bool,
) -> list[FoldResult]:  # fmt: skip
    """`judges` gets each fold's held-out rows. If `summed`, the penalties are held constant
    against the summed loss, as scikit-learn's C is, and otherwise against the mean loss.
    `by_loss` says that the judges give the negated loss, which may have a shorter way.
    """
    order, results = np.argsort(-alphas, kind="stable"), []
    count = len(splits) * len(alphas)
    with serial_blas, threads_for(objective), Progress("Cross-validating", count, "fits") as bar:
        narrow = narrowed(objective.with_alpha(float(alphas.max())))
        block = narrow.source.undivided
        assert block
        weights = block.given_weights
        if not all(len(train) if weights is None else weights[train].any() for train, _ in splits):
            raise InputError("a fold of cv has no training row with a positive weight")
        score = partial(_score, narrow, block.centred(0 * narrow.centre), order, judges, bar)
        shared = _shared_quadratic(narrow, alphas, len(splits))
        for first in range(0, len(splits), _FOLDS_AT_ONCE):
            some = splits[first : first + _FOLDS_AT_ONCE]
            if by_loss and not summed and _condenses(narrow, alphas):
                for sums in split_sums(narrow, some):
                    results.append(_condensed(narrow, sums, alphas, order, settings))
                    bar.advance(len(alphas))
            else:
                jobs = _jobs(narrow, some, alphas[order], settings, summed, shared)
                results += map_fits(score, jobs, narrow)
    return results


def _score(
    narrow: Objective, block: Block, order: np.ndarray,
    judges: Callable[[np.ndarray], Judge], bar: Progress, job: _Job,
) -> FoldResult:  # fmt: skip
    """Several models score the held-out rows in one product."""
    test = job.test[block.weights[job.test] > 0]
    values, best, failure = np.full(len(order), np.nan), None, None
    if not len(test):
        return FoldResult(values, best, failure)
    held, judge, outputs = block.take(as_slice(test)), judges(test), narrow.loss.n_outputs
    count = max(_SCORES_AT_ONCE // (len(test) * outputs + 10 * narrow.size), 1)
    for first in range(0, len(order), count):
        models, reports = zip(*islice(job.path, count), strict=True)
        scores = held.design.scores(*map(np.hstack, zip(*models, strict=True)))
        scores = scores.reshape(len(test), -1, outputs).swapaxes(0, 1)
        scores = job.patched(scores if held.offset is None else scores + held.offset)
        places = order[first : first + count]
        expanders = [partial(narrow.expand, *model) for model in models]
        for place, value, expand in zip(places, judge(scores, expanders), expanders, strict=True):
            best = best if (values >= value).any() else expand
            values[place] = value
        failure = failure or _failure(reports)
        bar.advance(len(models))
    return FoldResult(values, best, failure)


def _condenses(objective: Objective, alphas: np.ndarray) -> bool:
    costs = Costs(objective)
    is_tall = costs.n_rows > 3 * costs.width and costs.hessian() < 10 * len(alphas)
    return bool(objective.loss.is_squared and is_tall and alphas.min() > 0)


def _condensed(
    objective: Objective, sums: tuple[np.ndarray, ...], alphas: np.ndarray, order: np.ndarray,
    settings: Settings,
) -> FoldResult:  # fmt: skip
    """Squared error needs only sums of products, both to be minimised and to be measured."""
    small, values = Condensed(objective, sums[0]), np.empty(len(alphas))
    models, reports = zip(
        *_path(as_it_stands(small.objective), alphas[order], settings), strict=True
    )
    losses = small.mean_losses(np.array([coef for coef, _ in models]), sums[1])
    values[order] = -measure_of(objective.loss)[1] * losses
    return FoldResult(values, None, _failure(reports))


def _failure(reports: Sequence[Report | None]) -> Report | None:
    return next((report for report in reports if report and not report.converged), None)


def _jobs(
    objective: Objective, splits: Sequence[Split], alphas: np.ndarray, settings: Settings,
    summed: bool, shared: Quadratic | None,
) -> list[_Job]:  # fmt: skip
    folds = [Fold(objective, partial(_counts, train)) for train, _ in splits]
    grids = np.array([alphas / (fold.share if summed else 1) for fold in folds])
    if shared is None:
        paths = [_path(f.objective, grid, settings) for f, grid in zip(folds, grids, strict=True)]
    else:
        weights = [fold.objective.source.survey(attrgetter("weights")) for fold in folds]
        with np.errstate(all="ignore"):
            steps = Together(shared, weights).solve(grids, settings.allowed_error(_MANY))
        paths = [_finish(shared, *own, settings) for own in zip(folds, grids, steps, strict=True)]
    parts = zip(paths, splits, folds, strict=True)
    return [_Job(path, test, fold.patched) for path, (_, test), fold in parts]


def _counts(rows: np.ndarray, block: Block) -> np.ndarray:
    return np.bincount(rows, minlength=block.design.n_rows)


def _pays(objective: Objective, alphas: np.ndarray, passes: float) -> bool:
    """Whether a quadratic can serve these penalties, for less than this many passes."""
    return bool(not objective.has_l1 and alphas.min() > 0 and model_cost(objective) < passes)


def _shared_quadratic(objective: Objective, alphas: np.ndarray, n_folds: int) -> Quadratic | None:
    """The Hessian at a middling fit of all rows is near enough to every fold's."""
    census, n_sparse = objective.census, objective.n_columns - objective.n_dense
    is_dense = n_sparse < 150 or 10 * census.n_stored > census.n_rows * n_sparse
    if (
        objective.loss.is_squared
        or not objective.source.resident
        or not is_dense
        or not _pays(objective, alphas, 5 * n_folds * len(alphas))
    ):
        return None
    alpha = np.clip(survey(objective).alpha, alphas.min(), alphas.max())
    anchor = as_it_stands(objective.with_alpha(float(alpha)))
    return Quadratic(anchor, anchor.parameters(*solve(anchor, ROUGH)[:2]))


def _finish(
    shared: Quadratic, fold: Fold, alphas: np.ndarray, steps: np.ndarray, settings: Settings
) -> Path:
    """The models that were settled together, and separate fits for the rest."""
    for alpha, step in zip(alphas, steps, strict=True):
        if np.isnan(step[0]):
            coef, intercept, report = fold.fit(alpha, settings)
            yield (coef, intercept), report
        else:
            fold.fits.start = fold.objective.coefficients(shared.after(step[:, None]))
            yield fold.fits.start, None


def _path(objective: Objective, alphas: np.ndarray, settings: Settings) -> Path:
    if objective.loss.is_squared and _pays(objective, alphas, 60 * len(alphas)):
        middle = objective.with_alpha(float(np.sqrt(alphas[0] * alphas[-1])))
        model = Quadratic(middle, middle.null_model())
        return ((objective.coefficients(model.optimum(alpha)), None) for alpha in alphas)
    if objective.has_l1:
        solutions = follow(objective, alphas, settings)
    else:
        fits = Fits()
        solutions = (fits.solve(objective.with_alpha(alpha), settings) for alpha in alphas)
    return (((coef, intercept), report) for coef, intercept, report in solutions)
