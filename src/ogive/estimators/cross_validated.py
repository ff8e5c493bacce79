"""The estimators that choose their penalty from a grid, with scikit-learn's folds and scorers."""

import copy
import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import LeaveOneOut, check_cv

from ogive.core.block import Block
from ogive.core.device import is_on_device, on_host
from ogive.core.memory import require_bytes
from ogive.core.parallel import threads
from ogive.core.validate import as_numbers, check_number
from ogive.errors import InputError
from ogive.estimators.base import LinearModel
from ogive.estimators.inputs import coefficient_order
from ogive.estimators.linear import Regressor
from ogive.estimators.logistic import Classifier
from ogive.estimators.scoring import Scoring
from ogive.objective.objective import Objective
from ogive.solvers.path import default_alphas
from ogive.solvers.report import DEFAULT_TOL
from ogive.solvers.solve import warn_unless_converged
from ogive.sources.collections import at_hand
from ogive.tuning.cross_validation import CrossValidation
from ogive.tuning.splits import EachRow, Split
from ogive.tuning.trials import Curve

_GRID_SIZE = 30
_MOST_KEPT = 2**25  # of the folds' coefficients


class _CrossValidated(LinearModel):
    alphas: Any
    cv: Any
    scoring: Any
    one_standard_error: bool
    alpha_: float
    l1_ratio_: Any
    callback = None

    def _splits(self, X: Any, y: Any, groups: Any, block: Block) -> Sequence[Split]:
        if type(self.cv) is LeaveOneOut and block.design.n_rows > 1:
            return EachRow(block.design.n_rows)
        if self.cv is None or isinstance(self.cv, numbers.Integral):
            if groups is not None:
                raise InputError("groups need a splitter that uses them: pass cv=GroupKFold()")
            X, y = block.targets, block.targets[:, 0]  # the same folds as from labels, sooner
            if block.targets.shape[1] > 1:
                y = None
        X, y, groups = block.targets if is_on_device(X) else X, on_host(y), on_host(groups)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        pairs = splitter.split(X, y) if groups is None else splitter.split(X, y, groups)
        rows = np.arange(block.design.n_rows)
        try:
            splits = [(rows[train], rows[test]) for train, test in pairs]
        except IndexError as error:
            raise InputError(f"cv must give the numbers of rows of X: {error}") from error
        if not splits:
            raise InputError("cv gave no folds: a generator can be used only once")
        return splits

    def _grid(self, objective: Objective, min_ratio: float | None = None) -> np.ndarray:
        count = _GRID_SIZE if self.alphas is None else self.alphas
        if not isinstance(count, numbers.Integral):
            return _read_grid(self.alphas, "alphas", barred=math.inf)
        check_number(count, "alphas", 1)
        alphas = default_alphas(objective, int(count), min_ratio)
        if objective.l1_ratio or min_ratio:
            return alphas
        return alphas * np.geomspace(1, 0.01, len(alphas))  # text wants a fainter L2 penalty

    def _search(
        self, scoring: Scoring, splits: Sequence[Split], l1_ratios: Any,
        grid: Callable[[Objective], np.ndarray], *, summed: bool = False,
    ) -> tuple[np.ndarray | None, np.ndarray]:  # fmt: skip
        """Score every penalty in every fold, and fit all rows with the best.

        Gives the folds' models, if they were kept, and their counts of iterations.
        """
        block, loss, learned = scoring.block, scoring.loss, scoring.learned
        ratios = [check_number(ratio, "l1_ratio", 0, 1) for ratio in np.ravel(l1_ratios).tolist()]
        if not ratios:
            raise InputError("l1_ratio must hold at least one number")
        settings = self._settings()
        with threads(self.n_jobs):
            objectives = [self._objective(block, loss, 0.0, learned, ratio) for ratio in ratios]
            grids = np.array([grid(objective) for objective in objectives])
            models = self._room(
                (len(splits), *grids.shape, loss.n_outputs, block.design.n_columns + 1)
            )
            runs = []
            for mix, objective in enumerate(objectives):
                room = None if models is None else models[:, mix]
                runs.append(CrossValidation(objective, splits, grids[mix], settings, summed, room))
                runs[-1].run(scoring.judge, by_loss=scoring.sign < 0)
            scores = np.stack([run.values for run in runs], axis=1)
            mix, curve = _choose(scores, grids, self.one_standard_error, scoring)
            # More digits cost a small problem next to nothing, beside the search.
            finer = replace(settings, tol=settings.tol / (30 if block.design.work() < 1e5 else 1))
            solution = runs[mix].refit(curve.chosen, finer)
        learned = learned | {"alpha_": curve.chosen, "l1_ratio_": ratios[mix], "curve_": curve}
        self._keep(solution, learned)
        self.alphas_ = grids[0] if (grids == grids[0]).all() else grids
        self.l1_ratios_ = np.array(ratios)
        self.scores_: Any = scores
        self.best_score_ = scoring.sign * float(curve.values[curve.alphas == curve.chosen][0])
        warn_unless_converged(next((run.failure for run in runs if run.failure), solution.report))
        return models, np.stack([run.iterations for run in runs], axis=1)

    def _room(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """An array for the folds' models, if they are wanted."""
        return None


def _read_grid(value: Any, name: str, barred: float) -> np.ndarray:
    values = np.atleast_1d(as_numbers(value, name)).astype(np.float64)
    if values.ndim != 1 or not values.size or not (values >= 0).all() or barred in values:
        raise InputError(
            f"{name} must be a count, or numbers that are neither negative nor {barred}, "
            f"not {value!r}"
        )
    return values


def _choose(
    scores: np.ndarray, grids: np.ndarray, one_standard_error: bool, scoring: Scoring
) -> tuple[int, Curve]:
    """The best l1_ratio's place and curve. Of equally good penalties, the strongest wins."""
    scores = scores[np.isfinite(scores).all(axis=(1, 2))]  # AUC has no value on one class
    if not len(scores):
        raise InputError(f"no fold of cv has a finite {scoring.measure} at every penalty")
    means = scores.mean(axis=0)
    mix = int(means.max(axis=1).argmax())
    order = grids[mix].argsort()
    alphas, means = grids[mix, order], means[mix, order]
    errors = scores[:, mix, order].std(axis=0) / math.sqrt(max(len(scores) - 1, 1))
    least = means.max() - (errors[means.argmax()] if one_standard_error else 0)
    chosen = float(alphas[means >= least][-1])
    return mix, Curve(alphas, scoring.sign * means, errors, chosen, scoring.measure)


class LinearRegressionCV(Regressor, _CrossValidated):
    """`LinearRegression` with the `alpha`, and `l1_ratio`, that score best in cross-validation.

    docs/tuning.md describes every argument and attribute.
    """

    eps: float | None

    def __init__(
        self,
        alphas: Any = None,
        *,
        l1_ratio: Any = 0.0,
        eps: float | None = None,
        cv: Any = None,
        scoring: Any = None,
        one_standard_error: bool = False,
        penalty_factors: Any = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
    ) -> None:
        self._remember(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Self:
        """`groups` go to the splitter."""
        X, y, sample_weight, offset, groups = at_hand(X, y, sample_weight, offset, groups)
        problem = self._read_problem(X, y, sample_weight, offset)
        eps = None if self.eps is None else check_number(self.eps, "eps", 1e-300, 1)
        scoring = Scoring(self, X, y, sample_weight, *problem)
        splits = self._splits(X, y, groups, problem[0])
        self._search(scoring, splits, self.l1_ratio, partial(self._grid, min_ratio=eps))
        self.__dict__.pop("mse_path_", None)
        if scoring.sign < 0:
            self.mse_path_ = np.squeeze(-self.scores_.transpose(1, 2, 0))
        self.dual_gap_ = self.report_.error * self.report_.objective
        return self._shaped_like(y)


class LogisticRegressionCV(Classifier, _CrossValidated):
    """`LogisticRegression` with the penalty that scores best in cross-validation.

    Give the grid as scikit-learn's `Cs` or as `alphas`; with neither, it comes from the data.
    docs/tuning.md describes every argument and attribute.
    """

    Cs: Any
    l1_ratios: Any
    refit: bool
    use_legacy_attributes: bool

    def __init__(
        self,
        *,
        Cs: Any = None,
        alphas: Any = None,
        l1_ratios: Any = None,
        cv: Any = None,
        scoring: Any = None,
        one_standard_error: bool = False,
        refit: bool = True,
        penalty_factors: Any = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: Any = None,
        dual: bool = False,
        intercept_scaling: float = 1,
        verbose: int = 0,
        use_legacy_attributes: bool = False,
    ) -> None:
        self._remember(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Self:
        """`groups` go to the splitter."""
        X, y, sample_weight, offset, groups = at_hand(X, y, sample_weight, offset, groups)
        problem = self._read_problem(X, y, sample_weight, offset)
        total, Cs = problem[0].weights.sum(), self._given_Cs()
        ratios = 0.0 if self.l1_ratios is None else self.l1_ratios
        models, self.n_iter_ = self._search(
            Scoring(self, X, y, sample_weight, *problem), self._splits(X, y, groups, problem[0]),
            ratios, self._grid if Cs is None else lambda _: 1 / (Cs * total),
            summed=Cs is not None,
        )  # fmt: skip
        with np.errstate(divide="ignore"):
            self.Cs_ = 1 / (self.alphas_ * total) if Cs is None else Cs
        self.C_: Any = float(self.Cs_[self.alphas_ == self.alpha_][0])
        self.__dict__.pop("coefs_paths_", None)
        if models is not None:
            if "categories_" in vars(self):
                order = coefficient_order(self.n_features_in_, self.categories_)
                models = models[..., np.append(order, -1)]
            self.coefs_paths_: Any = models if self.fit_intercept else models[..., :-1]
            if not self.refit:
                self._average_the_best(models)
                self.alpha_ = 1 / (self.C_ * total)
        if self.use_legacy_attributes is True:
            self._use_legacy_shapes()
        return self

    def _room(self, shape: tuple[int, ...]) -> np.ndarray | None:
        if self.refit and math.prod(shape) > _MOST_KEPT:
            return None
        require_bytes(8 * math.prod(shape), "keeping the folds' models for refit=False")
        return np.empty(shape)

    def _average_the_best(self, models: np.ndarray) -> None:
        """As in scikit-learn, the mean of each fold's best model and of its penalty."""
        folds = np.flatnonzero(np.isfinite(self.scores_).all(axis=(1, 2)))
        by_C = self.scores_[folds].mT.reshape(len(folds), -1)
        places, mixes = np.divmod(by_C.argmax(axis=1), len(self.l1_ratios_))
        mean = models[folds, mixes, places].mean(axis=0)
        self.coef_, self.intercept_ = mean[:, :-1], mean[:, -1]
        self.C_ = float(np.broadcast_to(self.Cs_, self.scores_.shape[1:])[mixes, places].mean())
        self.l1_ratio_ = float(self.l1_ratios_[mixes].mean())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy or, as in scikit-learn, the `scoring` that was given."""
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        options = {} if sample_weight is None else {"sample_weight": on_host(sample_weight)}
        fitted: Any = copy.copy(self)  # a scorer reads NumPy's arrays
        fitted._scores = lambda rows, offset: on_host(self._scores(rows, offset))
        return check_scoring(self, self.scoring)(fitted, X, on_host(y), **options)

    def _given_Cs(self) -> np.ndarray | None:
        if self.Cs is None:
            return None
        if self.alphas is not None:
            raise InputError("give Cs or alphas, not both: C is 1 / (alpha * total weight)")
        if isinstance(self.Cs, numbers.Integral):
            return np.logspace(-4, 4, int(check_number(self.Cs, "Cs", 1)))
        return _read_grid(self.Cs, "Cs", barred=0)

    def _use_legacy_shapes(self) -> None:
        labels = self.classes_[-len(self.coef_) :].tolist()
        self.scores_ = dict.fromkeys(labels, self.scores_.swapaxes(1, 2))
        self.n_iter_ = self.n_iter_.swapaxes(1, 2)[None]
        if "coefs_paths_" in vars(self):
            by_class = np.moveaxis(self.coefs_paths_.swapaxes(1, 2), -2, 0)
            self.coefs_paths_ = dict(zip(labels, by_class, strict=True))
        self.C_, self.l1_ratio_ = (np.full(len(labels), v) for v in (self.C_, self.l1_ratio_))
