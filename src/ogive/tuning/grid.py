"""Cross-validation over given folds and a given grid of penalties."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ogive.core.parallel import serial_blas
from ogive.errors import InputError
from ogive.objective.costs import Costs
from ogive.objective.narrowing import narrowed
from ogive.objective.objective import Coefficients, Objective
from ogive.progress import Progress
from ogive.solvers.path import follow
from ogive.solvers.report import Report, Settings
from ogive.sources.memory import MemorySource
from ogive.tuning.folds import Fold, map_fits
from ogive.tuning.quadratic import Quadratic

Split = tuple[np.ndarray, np.ndarray]
"""The numbers of the rows to train on, and of those to score."""

Judge = Callable[[np.ndarray, Callable[[], Coefficients]], float]
"""From held-out scores, and a way to get the model behind them, to a value: higher is better."""

_PASSES_A_MODEL = 60  # the most that one eigendecomposition may cost


class FoldResult(NamedTuple):
    """A value for each penalty, and a report on any fit that fell short."""

    values: np.ndarray
    best: Callable[[], Coefficients] | None
    failure: Report | None


def cross_validate(
    objective: Objective, splits: Sequence[Split], alphas: np.ndarray, settings: Settings,
    judges: Callable[[np.ndarray], Judge], *, summed: bool,
) -> list[FoldResult]:  # fmt: skip
    """`judges` gets each fold's held-out rows. If `summed`, the penalties are held constant
    against the summed loss, as scikit-learn's C is, and otherwise against the mean loss."""
    order = np.argsort(-alphas, kind="stable")
    with serial_blas, Progress("Cross-validating", len(splits) * len(alphas), "fits") as bar:
        narrow = narrowed(objective.with_alpha(float(alphas.max())))
        block = narrow.source.resident
        assert block
        block = block.centred(0 * narrow.centre)

        def run(split: Split) -> FoldResult:
            train, test = split
            fold = Fold(narrow, lambda _: np.bincount(train, minlength=len(block.targets)))
            if not fold.share:
                raise InputError("a fold of cv has no training row with a positive weight")
            test = test[block.weights[test] > 0]
            result = FoldResult(np.full(len(alphas), np.nan), None, None)
            if not len(test):
                return result
            held, judge = MemorySource(block.take(test)), judges(test)
            models = _path(fold, alphas[order] / (fold.share if summed else 1), settings)
            for place, (model, report) in zip(order, models, strict=True):
                expand = partial(narrow.expand, *model)
                value = judge(fold.scores(held, *model), expand)
                if not (result.values >= value).any():
                    result = result._replace(best=expand)
                if report and not report.converged:
                    result = result._replace(failure=report)
                result.values[place] = value
                bar.advance()
            return result

        return map_fits(run, splits, narrow)


def _path(
    fold: Fold, alphas: np.ndarray, settings: Settings
) -> Iterator[tuple[Coefficients, Report | None]]:
    objective = fold.objective
    costs = Costs(objective)
    if objective.has_l1:
        for coef, intercept, report in follow(objective, alphas, settings):
            yield (coef, intercept), report
        return
    cost = costs.hessian() + 12 * costs.factorisation(costs.hessian_side)
    if objective.loss.is_squared and alphas.min() > 0 and cost < _PASSES_A_MODEL * len(alphas):
        middle = objective.with_alpha(float(np.sqrt(alphas[0] * alphas[-1])))
        model = Quadratic(middle, middle.null_model())
        for alpha in alphas:
            yield objective.coefficients(model.optimum(alpha)), None
        return
    for alpha in alphas:
        coef, intercept, report = fold.fit(alpha, settings)
        yield (coef, intercept), report
