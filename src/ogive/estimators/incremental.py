"""`partial_fit`: one pass of stochastic gradient descent over each chunk of rows."""

import warnings
from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.device import on_host
from ogive.core.loss import Loss
from ogive.core.parallel import threads
from ogive.core.targets import class_targets
from ogive.core.validate import as_offset, as_rows, as_weights, check_number
from ogive.errors import ConvergenceWarning, InputError
from ogive.estimators.base import LinearModel
from ogive.solvers.report import Outcome
from ogive.solvers.textbook.stream import Stream, learn, touched_columns
from ogive.sources.collections import at_hand

_LEARNED = ("n_features_in_", "feature_names_in_", "categories_")


class _Incremental(LinearModel):
    def _read_chunk(self, X: Any, y: Any) -> tuple[Design, dict[str, Any]]:
        if "coef_" not in vars(self) or y is None:
            return self._read_training(X, y)
        learned = {name: vars(self)[name] for name in _LEARNED if name in vars(self)}
        design = self._read(X, fitting=True)
        return design, {"n_features_in_": design.n_columns} | learned

    def _seen(self) -> Stream:
        return vars(self).get("_stream") or Stream()

    def _learn(self, block: Block, loss: Loss, alpha: float, learned: dict[str, Any]) -> None:
        start = self._coefficients() if "coef_" in vars(self) else None
        if start and start[0].shape[1] != loss.n_outputs:
            raise InputError(f"y has {loss.n_outputs} columns, and had {start[0].shape[1]} before")
        block = block.on_host()  # SGD walks rows one by one
        settings, stream, columns = self._settings(), self._seen(), None
        if start and self.penalty_factors is None:
            columns = touched_columns(block.design, settings, stream)
        if columns is not None:
            block.check_finite()  # while its columns have the caller's numbers
            block = block.select(columns)
        with threads(self.n_jobs):
            objective = self._objective(block, loss, alpha, learned)
            solution, self._stream = learn(objective, settings, start, stream, columns)
        self._keep(solution, learned)
        if solution.report.message == Outcome.STEP_TOO_LARGE.value:
            message = f"The chunk was not learned: {solution.report.message}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)


class IncrementalRegression(_Incremental):
    alpha: Any
    positive: bool

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Go on from the present coefficients with these rows, and keep none of them."""
        if self.positive:
            raise InputError("partial_fit cannot keep coefficients positive: use fit")
        X, y, sample_weight, offset = at_hand(X, y, sample_weight, offset)
        design, learned = self._read_chunk(X, y)
        n_rows = design.n_rows
        targets = as_rows(y, "y", n_rows)
        loss = Loss.named("squared", targets.shape[1])
        weights = as_weights(sample_weight, n_rows)
        block = Block(design, targets, weights, as_offset(offset, n_rows, loss.n_outputs))
        is_vector = (
            self.coef_.ndim == 1 if "coef_" in vars(self) else np.asarray(on_host(y)).ndim == 1
        )
        self._learn(block, loss, check_number(self.alpha, "alpha"), learned)
        if is_vector:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        self.n_iter_ = self.report_.iterations
        return self


class IncrementalClassification(_Incremental):
    class_weight: Any
    _alpha: Any

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Go on from the present coefficients with these rows, and keep none of them.

        Give `classes` with the first chunk, unless every class occurs in it.
        """
        if isinstance(self.class_weight, str):
            raise InputError("partial_fit cannot balance classes from a chunk: give a dict")
        X, y, sample_weight, offset = at_hand(X, y, sample_weight, offset)
        design, learned = self._read_chunk(X, y)
        classes = on_host(classes)
        known = vars(self).get("classes_", None if classes is None else np.unique(classes))
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise InputError(f"classes must be the same as before: {known.tolist()}")
        n_rows = design.n_rows
        weights = as_weights(sample_weight, n_rows)
        known, loss, targets, weights = class_targets(y, n_rows, weights, self.class_weight, known)
        block = Block(design, targets, weights, as_offset(offset, n_rows, loss.n_outputs))
        alpha = self._alpha(self._seen().weight + block.weights.sum())
        if alpha is None:
            raise InputError("partial_fit cannot choose alpha from a chunk: give a number")
        self._learn(block, loss, alpha, learned | {"classes_": known})
        self.n_iter_ = np.array([self.report_.iterations])
        return self
