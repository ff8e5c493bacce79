"""Binary logistic and softmax regression."""

import math
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score

from ogive.core.block import Block
from ogive.core.device import beside, namespace, on_host
from ogive.core.loss import Loss, log_probabilities, probabilities
from ogive.core.targets import class_targets
from ogive.core.validate import as_weights, check_number
from ogive.errors import InputError
from ogive.estimators.base import LinearModel, read_alpha
from ogive.estimators.incremental import IncrementalClassification
from ogive.estimators.partitioned import read_problem
from ogive.solvers.report import DEFAULT_TOL
from ogive.sources.collections import is_dask, predicted_beside


class Classifier(ClassifierMixin, LinearModel):
    """Reading classes, and predicting them."""

    class_weight: Any

    def _read_problem(
        self, X: Any, y: Any, sample_weight: Any, offset: Any
    ) -> tuple[Block, Loss, dict[str, Any]]:
        design, learned = self._read_training(X, y)
        is_list = isinstance(y, list | tuple)
        y = y if is_list else np.asarray(on_host(y))
        if np.shape(y[:1] if is_list else y)[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        n_rows = design.n_rows
        weights = as_weights(sample_weight, n_rows)
        classes, loss, targets, weights = class_targets(y, n_rows, weights, self.class_weight)
        block = self._block(design, loss, targets, weights, offset)
        return block, loss, learned | {"classes_": classes}

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which is smaller where most of it is 0."""
        self._require_fitted()
        self.coef_ = csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        self._require_fitted()
        self.coef_ = self._dense_coef()
        return self

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """Scores: (n,) for two classes, in favour of the second, and (n, K) for more."""
        return self._predict(_flat_if_binary, X, offset)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Labels that are no numbers cannot be on a device, and come as a NumPy array."""
        self._require_fitted()
        return self._predict(partial(_likeliest, self.classes_), X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        predicted, y, weights = predicted_beside(self.predict, X, y, sample_weight)
        y = np.asarray(y)
        if y.shape == predicted.shape and set(y.tolist()) <= set(self.classes_.tolist()):
            return float(np.average(y == predicted, weights=as_weights(weights, len(y))))
        return accuracy_score(y, predicted, sample_weight=weights)  # slow, but judges odd labels

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        return self._predict(probabilities, X, offset)

    def predict_log_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        return self._predict(log_probabilities, X, offset)


def _flat_if_binary(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0] if scores.shape[1] == 1 else scores


def _likeliest(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    xp = namespace(scores)
    if scores.shape[1] == 1:
        places = (scores[:, 0] > 0).view(xp.uint8)
    else:
        places = xp.argmax(scores, axis=1)
    if xp is np or classes.dtype.kind not in "biuf":
        return classes.take(on_host(places))
    if classes.dtype.kind == "u" and classes.itemsize > 1:  # PyTorch cannot index these
        classes = classes.astype(np.int64)
    return xp.take(beside(scores, classes), xp.astype(places, xp.int64))


class LogisticRegression(Classifier, IncrementalClassification):
    """Logistic regression for two classes, and softmax regression for more.

    Minimises the weighted mean log loss + alpha / 2 * |coef|^2. Give the penalty as `alpha`, or
    as scikit-learn's `C` = 1 / (alpha * total weight); with neither, C is 1. `C=np.inf` is no
    penalty, and `alpha="auto"` chooses it by held-out loss. `l1_ratio` moves that share of alpha
    to |coef|_1. scikit-learn's own `alpha` is 1 / C, and so the total weight times this one.
    docs/estimators.md describes every argument and attribute.
    """

    C: float | None
    alpha: float | str | None

    def __init__(
        self,
        *,
        C: float | None = None,
        alpha: float | str | None = None,
        l1_ratio: float = 0.0,
        penalty_factors: Any = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: Any = None,
        callback: Any = None,
        dual: bool = False,
        intercept_scaling: float = 1,
        verbose: int = 0,
    ) -> None:
        self._remember(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """y holds labels, probabilities of class 1, or a distribution in each row."""
        if is_dask(X):
            with read_problem(
                X, y, sample_weight, offset, self.device, True, self.class_weight
            ) as rows:
                self._fit(rows.source, rows.loss, self._alpha(rows.total_weight), rows.learned)
        else:
            block, loss, learned = self._read_problem(X, y, sample_weight, offset)
            weights = block.given_weights
            alpha = self._alpha(block.design.n_rows if weights is None else weights.sum())
            self._fit(block, loss, alpha, learned)
        self.n_iter_ = np.array([self.report_.iterations])
        return self

    def _alpha(self, total_weight: float) -> float | None:
        if self.C is not None and self.alpha is not None:
            raise InputError("give C or alpha, not both: C is 1 / (alpha * total weight)")
        if math.inf == self.C:
            return 0.0
        if self.alpha is not None:
            return read_alpha(self.alpha)
        if self.C is not None and not check_number(self.C, "C"):
            raise InputError("C must be positive; C=np.inf is no penalty")
        return float(1 / ((self.C or 1.0) * total_weight))
