"""Cross-validation over given folds and a given grid of penalties."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ogive.core.block import Block
from ogive.errors import InputError
from ogive.objective.costs import Costs
from ogive.objective.narrowing import narrowed
from ogive.objective.objective import Coefficients, Objective
from ogive.progress import Progress
from ogive.solvers.path import follow
from ogive.solvers.report import Report, Settings, Solution
from ogive.solvers.small_path import walk
from ogive.solvers.solve import solve
from ogive.tuning.batch import Batch
from ogive.tuning.first_guess import is_wordy, survey
from ogive.tuning.folds import Fits, Fold, as_it_stands, map_fits, tuning_threads
from ogive.tuning.gram_folds import GramFold, gram_folds
from ogive.tuning.measures import measure_of
from ogive.tuning.quadratic import Quadratic, model_cost
from ogive.tuning.splits import Split, as_slice

Judge = Callable[[np.ndarray, Sequence[Callable[[], Coefficients]]], Sequence[float]]
"""From (models, rows, K) scores, and ways to get those models, to values: higher is better."""

_FOLDS_AT_ONCE = 10
_SCORES_AT_ONCE = 2**20
_MANY = 1000  # coefficients: a fold is held to the accuracy of a large model
_TINY = 50_000  # elements of X
_ANCHOR = Settings(tol=0.1)


class Fit(NamedTuple):
    coef: np.ndarray
    intercept: np.ndarray
    iterations: int = 1
    failure: Report | None = None

    @classmethod
    def of(cls, solution: Solution) -> "Fit":
        coef, intercept, report = solution
        return cls(coef, intercept, report.iterations, None if report.converged else report)


class _Job(NamedTuple):
    """The fits of one fold at these places in the grid, made on demand."""

    number: int
    fold: Fold
    places: np.ndarray
    fits: Iterator[Fit]


class CrossValidation:
    """`values` and `iterations` are (folds, alphas), and `models` (folds, alphas, K, p + 1)."""

    def __init__(
        self, objective: Objective, splits: Sequence[Split], alphas: np.ndarray, settings: Settings
    ) -> None:
        self.objective, self.splits, self.alphas, self.settings = (
            objective,
            splits,
            alphas,
            settings,
        )
        self.order = np.argsort(-alphas, kind="stable")
        self.values = np.full((len(splits), len(alphas)), np.nan)
        self.iterations = np.ones(self.values.shape, int)
        self.models: np.ndarray | None = None
        self.failure: Report | None = None
        self.bar = Progress("Cross-validating", self.values.size, "fits")

    def run(self, judges: Callable[[np.ndarray], Judge], *, summed: bool, by_loss: bool) -> None:
        """`judges` gets each fold's held-out rows. If `summed`, the penalties are held constant
        against the summed loss, as scikit-learn's C is, and otherwise against the mean loss.
        `by_loss` says that the judges give the negated loss, which may have a shorter way.
        """
        with tuning_threads(self.objective), self.bar:
            self.narrow = narrow = narrowed(self.objective.with_alpha(float(self.alphas.max())))
            block = narrow.source.undivided
            assert block
            if not all(block.weights[train].any() for train, _ in self.splits):
                raise InputError("a fold of cv has no training row with a positive weight")
            score = partial(self._score, block.centred(0 * narrow.centre), judges)
            anchor = self._anchor()
            for first in range(0, len(self.splits), _FOLDS_AT_ONCE):
                splits = self.splits[first : first + _FOLDS_AT_ONCE]
                if by_loss and self._suits_sums():
                    for number, fold in enumerate(gram_folds(narrow, splits), first):
                        self._score_by_sums(number, fold)
                else:
                    map_fits(score, self._jobs(first, splits, summed, anchor), narrow)

    def refit(self, alpha: float, settings: Settings) -> Solution:
        """The fit of all rows. The folds' mean model is a start for it."""
        fits = Fits()
        if self.models is not None and self.narrow.basis is None and not is_wordy(self.narrow):
            mean = self.models[:, (self.alphas == alpha).argmax()].mean(axis=0).T
            fits.start = mean[:-1], mean[-1]
        return fits.finish(self.narrow.with_alpha(alpha), settings)

    def _suits_sums(self) -> bool:
        costs = Costs(self.narrow)
        is_tall = costs.n_rows > 3 * costs.width and costs.hessian() < 10 * len(self.alphas)
        return bool(self.narrow.loss.is_squared and is_tall and self.alphas.min() > 0)

    def _score_by_sums(self, number: int, fold: GramFold) -> None:
        alphas = self.alphas[self.order]
        if self.narrow.has_l1:
            path = self._path(as_it_stands(fold.objective()), alphas)
            coefs = np.array([fit.coef for fit in self._note(number, self.order, list(path))])
        else:
            coefs = fold.ridge(_middle(alphas))(alphas)
            self.bar.advance(len(alphas))
        scale = measure_of(self.narrow.loss)[1] / (fold.test_weight or np.nan)
        self.values[number, self.order] = -scale * fold.test_losses(coefs)

    def _score(self, block: Block, judges: Callable[[np.ndarray], Judge], job: _Job) -> None:
        """Several models score the held-out rows in one product."""
        test, outputs = self.splits[job.number][1], self.narrow.loss.n_outputs
        test = test[block.weights[test] > 0]
        held, judge = block.take(as_slice(test)), judges(test)
        count = max(_SCORES_AT_ONCE // (len(test) * outputs + 10 * self.narrow.size), 1)
        for first in range(0, len(job.places), count):
            places = job.places[first : first + count]
            fits = self._note(job.number, places, list(islice(job.fits, count)))
            models = [partial(self.narrow.expand, *fit[:2]) for fit in fits]
            if len(test):
                coefs, intercepts, *_ = zip(*fits, strict=True)
                scores = held.design.scores(np.hstack(coefs), np.hstack(intercepts))
                scores = scores.reshape(len(test), -1, outputs).swapaxes(0, 1)
                scores = job.fold.patched(scores if held.offset is None else scores + held.offset)
                self.values[job.number, places] = judge(scores, models)
            if self.models is not None:
                for place, model in zip(places, models, strict=True):
                    row = self.models[job.number, place].T
                    row[:-1], row[-1] = model()

    def _note(self, number: int, places: np.ndarray, fits: list[Fit]) -> list[Fit]:
        self.iterations[number, places] = [fit.iterations for fit in fits]
        self.failure = next((fit.failure for fit in fits if fit.failure), self.failure)
        self.bar.advance(len(fits))
        return fits

    def _jobs(
        self, first: int, splits: Sequence[Split], summed: bool, anchor: Quadratic | None
    ) -> list[_Job]:
        folds = [Fold(self.narrow, partial(_counts, train)) for train, _ in splits]
        grids = self.alphas[:, None] / [fold.share if summed else 1 for fold in folds]
        if anchor is None:
            # Text's faint penalties take longest. As jobs of their own they even out the threads.
            is_halved = is_wordy(self.narrow) and not self.narrow.has_l1
            return [
                _Job(first + k, fold, places, self._path(fold.objective, grids[places, k]))
                for places in np.array_split(self.order, 1 + is_halved)[::-1]
                for k, fold in enumerate(folds)
            ]
        grids = grids[self.order]
        weights = [fold.objective.source.survey(attrgetter("weights")) for fold in folds]
        with np.errstate(all="ignore"):
            steps, counts = Batch(anchor, weights, grids).solve(self.settings.allowed_error(_MANY))
        own = zip(folds, grids.T, steps.swapaxes(0, 1), counts.T, strict=True)
        paths = [self._from_batch(anchor, *parts) for parts in own]
        return [_Job(first + k, fold, self.order, paths[k]) for k, fold in enumerate(folds)]

    def _anchor(self) -> Quadratic | None:
        """Where a batch pays, the Hessian at a middling fit of all rows. It is near each fold's."""
        narrow, census = self.narrow, self.narrow.census
        n_sparse = narrow.n_columns - narrow.n_dense
        is_dense = n_sparse < 150 or 10 * census.n_stored > census.n_rows * n_sparse
        suits = not narrow.loss.is_squared and narrow.source.resident and is_dense
        if not suits or _is_tiny(narrow) or not self._quadratic_pays(20 * self.values.size):
            return None
        alpha = np.clip(survey(narrow).alpha, self.alphas.min(), self.alphas.max())
        middling = as_it_stands(narrow.with_alpha(float(alpha)))
        return Quadratic(middling, middling.parameters(*solve(middling, _ANCHOR)[:2]))

    def _quadratic_pays(self, passes: float) -> bool:
        is_l2 = not self.narrow.has_l1 and self.alphas.min() > 0
        return bool(is_l2 and model_cost(self.narrow) < passes)

    def _from_batch(
        self,
        anchor: Quadratic,
        fold: Fold,
        alphas: np.ndarray,
        steps: np.ndarray,
        counts: np.ndarray,
    ) -> Iterator[Fit]:
        """The models that the batch settled, and separate fits for the rest."""
        for alpha, step, count in zip(alphas, steps, counts, strict=True):
            if np.isnan(step[0]):
                yield Fit.of(fold.fit(alpha, self.settings))
            else:
                fold.fits.start = fold.objective.coefficients(anchor.after(step[:, None]))
                yield Fit(*fold.fits.start, count)

    def _path(self, objective: Objective, alphas: np.ndarray) -> Iterator[Fit]:
        if objective.has_l1:
            yield from map(Fit.of, follow(objective, alphas, self.settings))
        elif objective.loss.is_squared and self._quadratic_pays(60 * len(alphas)):
            model = Quadratic(objective.with_alpha(_middle(alphas)), objective.null_model())
            yield from (Fit(*objective.coefficients(model.optimum(alpha))) for alpha in alphas)
        else:
            fits, walked = Fits(), []
            if _is_tiny(objective) and alphas.min() > 0:
                walked = walk(objective, alphas.tolist(), self.settings, None)
                fits.start = walked[-1][:2] if walked else None
                yield from map(Fit.of, walked)
            for alpha in alphas[len(walked) :]:
                yield Fit.of(fits.solve(objective.with_alpha(alpha), self.settings))


def _is_tiny(objective: Objective) -> bool:
    """Whether a whole path is best left to one call of a kernel, which serves two classes."""
    return objective.shape[1] == 1 and objective.size * max(objective.census.n_rows, 1000) < _TINY


def _middle(alphas: np.ndarray) -> float:
    return float(np.sqrt(alphas[0] * alphas[-1]))


def _counts(rows: np.ndarray, block: Block) -> np.ndarray:
    return np.bincount(rows, minlength=block.design.n_rows)
