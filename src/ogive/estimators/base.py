"""What the estimators share: reading X, running the engine, and keeping its answer."""

import copy
import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.loss import Loss
from ogive.core.parallel import threads
from ogive.core.validate import as_design, as_offset, check_number, is_sparse
from ogive.errors import InputError
from ogive.estimators import inputs
from ogive.objective.objective import Coefficients, Objective
from ogive.solvers.report import Settings, Solution
from ogive.solvers.separation import with_culprits
from ogive.solvers.solve import solve, warn_unless_converged
from ogive.solvers.textbook.stream import Stream
from ogive.sources.base import Source
from ogive.sources.choice import moved, source_of
from ogive.sources.collections import is_dask, lazy_rows
from ogive.tuning.auto import tune


def read_alpha(alpha: Any) -> float | None:
    """None stands for "auto"."""
    if not isinstance(alpha, str):
        return check_number(alpha, "alpha")
    if alpha != "auto":
        raise InputError(f"alpha must be a number or 'auto', not {alpha!r}")
    return None


def read_flag(value: Any, name: str) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


class LinearModel(BaseEstimator):
    l1_ratio: float
    penalty_factors: Any
    fit_intercept: bool
    solver: str
    tol: float
    max_iter: int | None
    random_state: Any
    warm_start: bool
    n_jobs: int | None
    callback: Any
    device: Any
    coef_: np.ndarray
    intercept_: Any

    def _remember(self, arguments: dict[str, Any]) -> None:
        """scikit-learn wants each argument in the signature, and under its own name, untouched."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read_training(self, X: Any, y: Any) -> tuple[Design, dict[str, Any]]:
        """The design, and what to remember of X once the fit has succeeded."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        return inputs.training_design(X)

    def _block(self, design: Design, loss: Loss, targets: Any, weights: Any, offset: Any) -> Block:
        block = Block(design, targets, weights, as_offset(offset, design.n_rows, loss.n_outputs))
        return moved(block, self.device, loss.n_outputs)

    def _read(self, X: Any, *, fitting: bool = False) -> Design:
        """The design of new rows. A frame's columns are matched by name."""
        self._require_fitted()
        frame, categories = inputs.as_frame(X), vars(self).get("categories_", {})
        if frame is None:
            if categories:
                raise InputError("X must be a frame: the model has categorical columns")
            design = as_design(X, fitting=fitting)
            self._check_width(design.n_columns)
            return design
        names = list(vars(self).get("feature_names_in_", ()))
        if names and frame.columns != names and any(isinstance(n, str) for n in frame.columns):
            if missing := sorted(set(names) - set(frame.columns)):
                raise InputError(f"X lacks columns that the model was fitted on: {missing}")
            frame = frame.select(names)
        self._check_width(frame.shape[1])
        return inputs.frame_design(frame, categories, fitting=fitting)

    def _check_width(self, width: int) -> None:
        expected = vars(self).get("n_features_in_") or len(self._coefficients()[0])
        if width != expected:
            raise InputError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{expected} features as input"
            )

    def _settings(self) -> Settings:
        limit, seed = self.max_iter, self.random_state
        if limit is not None and not (isinstance(limit, numbers.Integral) and limit >= 0):
            raise InputError(f"max_iter must be None or a whole number, not {limit!r}")
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        return Settings(self.solver, check_number(self.tol, "tol"), limit, seed or 0, self.callback)

    def _objective(
        self, rows: Block | Source, loss: Loss, alpha: float, learned: dict[str, Any],
        l1_ratio: float | None = None,
    ) -> Objective:  # fmt: skip
        return Objective(
            source_of(rows) if isinstance(rows, Block) else rows, loss, alpha,
            l1_ratio=self._l1_ratio() if l1_ratio is None else l1_ratio,
            factors=inputs.design_factors(self.penalty_factors, learned),
            intercept=read_flag(self.fit_intercept, "fit_intercept"),
        )  # fmt: skip

    def _fit(
        self, rows: Block | Source, loss: Loss, alpha: float | None, learned: dict[str, Any]
    ) -> None:
        """An `alpha` of None is chosen by held-out loss."""
        with threads(self.n_jobs):
            objective = self._objective(rows, loss, alpha or 0.0, learned)
            if alpha is None:
                alpha, solution, held_out, curve, _ = tune(objective, self._settings())
                scores = {"method": held_out.method} | held_out.metrics
                learned |= {"alpha_": alpha, "held_out_": scores, "curve_": curve}
            else:
                solution = self._solve(objective)
                solution = with_culprits(objective, solution, lambda: inputs.design_names(learned))
        self._keep(solution, learned)
        self._stream = Stream(objective.census.n_rows, objective.census.total_weight)
        warn_unless_converged(solution.report)

    def _solve(self, objective: Objective) -> Solution:
        return solve(objective, self._settings(), self._start(objective))

    def _l1_ratio(self) -> float:
        return check_number(self.l1_ratio, "l1_ratio", 0, 1)

    def _start(self, objective: Objective) -> Coefficients | None:
        if self.warm_start and "coef_" in vars(self):
            coef, intercept = self._coefficients()
            if coef.shape == (objective.n_columns, objective.loss.n_outputs):
                return coef, intercept
        return None

    def _keep(self, solution: Solution, learned: dict[str, Any]) -> None:
        for name in ("feature_names_in_", "categories_", "alpha_", "held_out_", "curve_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(learned)
        coef = solution.coef
        if "categories_" in learned:
            coef = coef[inputs.coefficient_order(self.n_features_in_, self.categories_)]
        self.coef_, self.intercept_, self.report_ = coef.T, solution.intercept, solution.report

    @property
    def solver_(self) -> str:
        return self.report_.solver

    def _coefficients(self) -> Coefficients:
        """`coef_` and `intercept_` as the engine lays them out. Users may have assigned them."""
        coef = self._dense_coef()
        coef = coef.reshape(-1, coef.shape[-1]).T
        if "categories_" in vars(self):
            coef = coef[inputs.coefficient_order(self.n_features_in_, self.categories_).argsort()]
        return coef, np.zeros(coef.shape[1]) + self.intercept_

    def _dense_coef(self) -> np.ndarray:
        coef: Any = self.coef_
        return coef.toarray() if is_sparse(coef) else np.asarray(coef)

    def _require_fitted(self) -> None:
        if "coef_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call 'fit' first")

    def _predict(self, finish: Callable[[np.ndarray], np.ndarray], X: Any, offset: Any) -> Any:
        """`finish(scores)`, which for Dask's rows is a Dask array."""
        if not is_dask(X):
            return finish(self._scores(X, offset))
        self._require_fitted()
        like = finish(np.zeros((1, self._coefficients()[0].shape[1])))[:0]
        return lazy_rows(partial(copy.copy(self)._predict, finish), like, X, offset=offset)

    def _scores(self, X: Any, offset: Any) -> Any:
        """They are computed where X is, whatever device the model was fitted on."""
        design = self._read(X)
        with threads(self.n_jobs):
            scores = design.own_scores(*self._coefficients())
        if not design.xp.isfinite(scores).all():
            design.check_finite()
            if not all(np.isfinite(part).all() for part in self._coefficients()):
                raise InputError("coef_ or intercept_ contains NaN or infinity")
            raise InputError("X is too large: its scores overflow float64")
        if offset is not None:
            scores += design.put(as_offset(offset, *scores.shape))
        return scores
