"""Cross-validation over given folds and a given grid of penalties."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.parallel import map_ordered, threads
from ogive.errors import InputError
from ogive.objective.costs import Costs
from ogive.objective.narrowing import narrowed
from ogive.objective.objective import Coefficients, Objective
from ogive.progress import Progress
from ogive.solvers import dual
from ogive.solvers.lasso.compiled_walk import walk, walk_sums
from ogive.solvers.path import follow
from ogive.solvers.report import Report, Settings, Solution
from ogive.solvers.solve import solve
from ogive.tuning.batch import Batch
from ogive.tuning.first_guess import first_guess, is_wordy
from ogive.tuning.folds import Fits, Fold, as_it_stands, map_fits, tuning_threads
from ogive.tuning.gram_folds import GramFold, gram_folds
from ogive.tuning.measures import measure_of, row_losses
from ogive.tuning.quadratic import Quadratic, model_cost
from ogive.tuning.splits import EachRow, Split, as_slice

Judge = Callable[[np.ndarray, Sequence[Callable[[], Coefficients]]], Sequence[float]]
"""From (models, rows, K) scores, and ways to get those models, to values: higher is better."""
Judges = Callable[[np.ndarray], Judge]
Fit = tuple[np.ndarray, np.ndarray, Report | None]
Path = Iterator[Fit]

_FOLDS_AT_ONCE = 10
_SCORES_AT_ONCE = 2**20
_MOST_AT_ONCE = 2**25  # coefficients of all folds' models
_MANY = 1000  # coefficients: a fold is held to the accuracy of a large model
_TINY = 50_000  # elements of X
_WIDE = 80  # columns, from which a path on a fold's sums repays waking a thread
_ANCHOR = Settings(tol=0.1)


class CrossValidation:
    """`values` and `iterations` are (folds, alphas), and `models` (folds, alphas, K, p + 1).

    If `summed`, a penalty is held constant against the summed loss, as scikit-learn's C is, and
    otherwise against the mean loss.
    """

    def __init__(
        self, objective: Objective, splits: Sequence[Split], alphas: np.ndarray,
        settings: Settings, summed: bool, models: np.ndarray | None,
    ) -> None:  # fmt: skip
        self.objective, self.splits, self.settings = objective, splits, settings
        self.order = np.argsort(-alphas, kind="stable")
        self.alphas, self.summed, self.models = alphas[self.order], summed, models
        self.values = np.full((len(splits), len(alphas)), np.nan)
        self.iterations = np.ones(self.values.shape, int)
        self.failure: Report | None = None
        self._summed_fold: GramFold | None = None
        self.bar = Progress("Cross-validating", self.values.size, "fits")

    def run(self, judges: Judges, by_loss: bool) -> None:
        """`judges` gets each fold's held-out rows. If `by_loss`, they give the negated loss."""
        with tuning_threads(self.objective), self.bar:
            strongest = self.objective.with_alpha(float(self.alphas[0]))
            self.objective = narrow = narrowed(strongest, fits=self.values.size)
            block, costs = narrow.source.undivided, Costs(narrow)
            assert block
            by_squares = by_loss and narrow.loss.is_squared and self.alphas[-1] > 0
            is_each = isinstance(self.splits, EachRow) and not block.is_weighted
            if by_squares and is_each and self._quadratic_pays(60 * self.values.size):
                return self._leave_each_out(block)
            is_tall = costs.n_rows > 3 * costs.width and costs.hessian() < 10 * len(self.alphas)
            score = partial(self._score, block.centred(0 * narrow.centre), judges)
            anchor, remaining = self._anchor(), iter(self.splits)
            for first in range(0, len(self.splits), _FOLDS_AT_ONCE):
                splits = list(islice(remaining, _FOLDS_AT_ONCE))
                if not all(block.weights[train].any() for train, _ in splits):
                    raise InputError("a fold of cv has no training row with a positive weight")
                if not (by_squares and is_tall and self._score_by_sums(first, splits)):
                    folds = [Fold(narrow, partial(_counts, train)) for train, _ in splits]
                    jobs = zip(count(first), folds, self._paths(first, folds, anchor))
                    map_fits(lambda job: score(*job), list(jobs), narrow)

    def refit(self, alpha: float, settings: Settings) -> Solution:
        """The fit of all rows. It starts from the folds' sums, or from their mean model."""
        fits, objective = Fits(), self.objective.with_alpha(alpha)
        if (fold := self._summed_fold) and objective.has_l1:
            whole = GramFold(objective, fold.train + fold.test, fold.test)
            coefs = walk_sums(objective, whole.products, np.array([alpha]), settings)
            fits.start = None if coefs is None else whole.model(coefs[0])
        elif self.models is not None and objective.basis is None and not is_wordy(objective):
            mean = self.models[:, self.order[self.alphas == alpha][0]].mean(axis=0).T
            fits.start = mean[:-1], mean[-1]
        return fits.finish(objective, settings)

    def _leave_each_out(self, block: Block) -> None:
        objective, loss = self.objective, self.objective.loss
        alphas = self.alphas * (1 - 1 / len(self.splits))  # the same, on the mean over a row less
        scores = _ridge(objective, alphas).left_out(objective.source, alphas)
        losses = row_losses(loss, scores, block.targets)
        self.values[:, self.order] = -measure_of(loss)[1] * losses.T

    def _score_by_sums(self, first: int, splits: Sequence[Split]) -> bool:
        """Whether it could: an L1 path may need the rows themselves."""
        objective, alphas = self.objective, self.alphas

        def scores(fold: GramFold) -> np.ndarray | None:
            if not objective.has_l1:
                coefs: Any = fold.ridge(alphas, _middle(alphas))
            elif (coefs := walk_sums(objective, fold.products, alphas, self.settings)) is None:
                return None
            scale = measure_of(objective.loss)[1] / (fold.test_weight or np.nan)
            return -scale * fold.test_losses(coefs)

        folds = gram_folds(objective, splits)
        with threads(1 if objective.n_columns < _WIDE else None):
            found = map_ordered(scores, folds)
        if any(values is None for values in found):
            return False
        self.values[first : first + len(folds), self.order] = found
        if objective.census.n_rows * objective.n_columns > _TINY:  # else a cold refit is quicker
            self._summed_fold = folds[-1]
        self.bar.advance(len(splits) * len(alphas))
        return True

    def _score(self, block: Block, judges: Judges, number: int, fold: Fold, path: Path) -> None:
        """Several models score the held-out rows in one product."""
        test, outputs = self.splits[number][1], self.objective.loss.n_outputs
        test = test[block.weights[test] > 0]
        held, judge = block.take(as_slice(test)), judges(test)
        several = max(_SCORES_AT_ONCE // (len(test) * outputs + 10 * self.objective.size), 1)
        for first in range(0, len(self.order), several):
            places, fits = self.order[first : first + several], list(islice(path, several))
            models = [partial(self.objective.expand, *fit[:2]) for fit in fits]
            if len(test):
                coefs, intercepts, _ = zip(*fits, strict=True)
                scores = held.design.scores(np.hstack(coefs), np.hstack(intercepts))
                scores = scores.reshape(len(test), -1, outputs).swapaxes(0, 1)
                scores = fold.patched(scores if held.offset is None else scores + held.offset)
                self.values[number, places] = judge(scores, models)
            if self.models is not None:
                for place, model in zip(places, models, strict=True):
                    row = self.models[number, place].T
                    row[:-1], row[-1] = model()
            for place, (_, _, report) in zip(places, fits, strict=True):
                if report:
                    self.iterations[number, place] = report.iterations
                    self.failure = self.failure if report.converged else report
            self.bar.advance(len(fits))

    def _anchor(self) -> Quadratic | None:
        """Where a batch pays, the Hessian at a middling fit of all rows. It is near each fold's."""
        objective, census = self.objective, self.objective.census
        n_sparse = objective.n_columns - objective.n_dense
        is_dense = n_sparse < 150 or 10 * census.n_stored > census.n_rows * n_sparse
        # Many coefficients separate few rows, and then each fit does better with its own Hessians.
        is_easy = Costs(objective).hessian_side < max(300, census.n_rows / 5)
        suits = not objective.loss.is_squared and objective.source.resident and is_dense and is_easy
        if not suits or _is_tiny(objective) or not self._quadratic_pays(20 * self.values.size):
            return None
        alpha = np.clip(first_guess(objective)[1], self.alphas[-1], self.alphas[0])
        middling = as_it_stands(objective.with_alpha(float(alpha)))
        return Quadratic(middling, middling.parameters(*solve(middling, _ANCHOR)[:2]))

    def _quadratic_pays(self, passes: float) -> bool:
        is_l2 = not self.objective.has_l1 and self.alphas[-1] > 0
        return bool(is_l2 and model_cost(self.objective) < passes)

    def _paths(self, first: int, folds: list[Fold], anchor: Quadratic | None) -> list[Path]:
        grids = self.alphas / np.array([[fold.share if self.summed else 1] for fold in folds])
        objective, allowed = self.objective, self.settings.allowed_error(_MANY)
        is_text = is_wordy(objective) and self.alphas[-1] > 0 and dual.suits_together(objective)
        if anchor:
            thetas, counts = Batch(anchor, [fold.objective for fold in folds], grids.T).solve(
                allowed
            )
        elif is_text and objective.size * grids.size < _MOST_AT_ONCE:
            models = [
                fold.objective.with_alpha(alpha)
                for row in grids.T
                for fold, alpha in zip(folds, row, strict=True)
            ]
            found = dual.solve_together(models, allowed)
            thetas, counts = (a.reshape(*grids.T.shape, *a.shape[1:]) for a in found)
        else:
            return list(map(self._path, folds, grids))
        self.iterations[first : first + len(folds), self.order] = counts.T

        def path(fold: Fold, alphas: np.ndarray, thetas: np.ndarray) -> Path:
            """The models that were settled together, and separate fits for the rest."""
            for alpha, theta in zip(alphas, thetas, strict=True):
                if np.isnan(theta[0, 0]):
                    yield fold.fit(alpha, self.settings)
                else:
                    model = fold.objective.coefficients(theta)
                    fold.fits.start = model if anchor else None  # a start rules out the dual method
                    yield *model, None

        return list(map(path, folds, grids, thetas.swapaxes(0, 1)))

    def _path(self, fold: Fold, alphas: np.ndarray) -> Path:
        objective, walked = fold.objective, []
        if objective.has_l1:
            yield from follow(objective, alphas, self.settings)
        elif objective.loss.is_squared and self._quadratic_pays(60 * len(alphas)):
            model = _ridge(objective, alphas)
            yield from ((*objective.coefficients(model.optimum(alpha)), None) for alpha in alphas)
        else:
            if _is_tiny(objective) and alphas[-1] > 0:
                yield from (walked := walk(objective, alphas.tolist(), self.settings, None))
            fits = Fits()  # the fold's own would keep its last model after the path
            for alpha in alphas[len(walked) :]:
                fits.look_ahead(alpha)
                yield fits.solve(objective.with_alpha(alpha), self.settings)


def _is_tiny(objective: Objective) -> bool:
    """Whether a whole path is best left to one call of a kernel, which serves two classes."""
    return objective.shape[1] == 1 and objective.size * max(objective.census.n_rows, 1000) < _TINY


def _ridge(objective: Objective, alphas: np.ndarray) -> Quadratic:
    return Quadratic(objective.with_alpha(_middle(alphas)), objective.null_model())


def _middle(alphas: np.ndarray) -> float:
    return float(np.sqrt(alphas[0] * alphas[-1]))


def _counts(rows: np.ndarray, block: Block) -> np.ndarray:
    return np.bincount(rows, minlength=block.design.n_rows)
