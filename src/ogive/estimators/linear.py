"""Least squares, plain and penalised."""

from operator import itemgetter
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from ogive.core.block import Block
from ogive.core.device import on_host
from ogive.core.loss import Loss
from ogive.core.validate import as_rows, as_weights
from ogive.errors import InputError
from ogive.estimators.base import LinearModel, read_alpha, read_flag
from ogive.estimators.incremental import IncrementalRegression
from ogive.estimators.partitioned import read_problem
from ogive.objective.objective import Objective
from ogive.solvers.nonnegative import solve_nonnegative
from ogive.solvers.report import DEFAULT_TOL, Solution
from ogive.sources.collections import is_dask, predicted_beside


class Regressor(MultiOutputMixin, RegressorMixin, LinearModel):
    """Reading amounts, and predicting them."""

    def _read_problem(
        self, X: Any, y: Any, sample_weight: Any, offset: Any
    ) -> tuple[Block, Loss, dict[str, Any]]:
        design, learned = self._read_training(X, y)
        n_rows = design.n_rows
        targets = as_rows(y, "y", n_rows)
        loss = Loss.named("squared", targets.shape[1])
        weights = as_weights(sample_weight, n_rows)
        block = self._block(design, loss, targets, weights, offset)
        return block, loss, learned

    @property
    def penalty(self) -> str:
        """scikit-learn's SelectFromModel asks, and keeps every nonzero coefficient of a lasso."""
        ratios = np.asarray(vars(self).get("l1_ratio_", self.l1_ratio))
        return "l1" if (ratios == 1).all() else "elasticnet" if ratios.any() else "l2"

    def _shaped_like(self, y: Any) -> Self:
        if len(self.coef_) == 1 and (y if is_dask(y) else np.asarray(on_host(y))).ndim == 1:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        self.n_iter_ = self.report_.iterations
        return self

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        self._require_fitted()
        columns = 0 if np.ndim(self.coef_) == 1 else slice(None)
        return self._predict(itemgetter((slice(None), columns)), X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2."""
        predicted, y, weights = predicted_beside(self.predict, X, y, sample_weight)
        return r2_score(y, predicted, sample_weight=weights)


class LinearRegression(Regressor, IncrementalRegression):
    """Minimises half the weighted mean squared error + alpha / 2 * |coef|^2.

    `alpha="auto"` chooses the penalty by held-out error.
    `l1_ratio` moves that share of alpha to |coef|_1, as in scikit-learn's ElasticNet.
    scikit-learn's Ridge has an `alpha` that is the total weight times this one. Where the columns
    do not determine the coefficients, they are the shortest that fit. docs/estimators.md
    describes every argument and attribute.
    """

    def __init__(
        self,
        alpha: float | str = 0.0,
        *,
        l1_ratio: float = 0.0,
        penalty_factors: Any = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: Any = None,
        callback: Any = None,
        copy_X: bool = True,
        positive: bool = False,
    ) -> None:
        self._remember(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """y is a vector, or has one column for each target."""
        alpha = read_alpha(self.alpha)
        if read_flag(self.positive, "positive") and alpha is None:
            raise InputError("positive=True needs a number for alpha, not 'auto'")
        if is_dask(X):
            with read_problem(X, y, sample_weight, offset, self.device, False) as rows:
                self._fit(rows.source, rows.loss, alpha, rows.learned)
        else:
            block, loss, learned = self._read_problem(X, y, sample_weight, offset)
            self._fit(block, loss, alpha, learned)
        return self._shaped_like(y)

    def _solve(self, objective: Objective) -> Solution:
        if self.positive:
            return solve_nonnegative(objective, self._settings())
        return super()._solve(objective)
