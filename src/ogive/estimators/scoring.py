"""How a fold's held-out rows are scored: by our own measures, or by a scikit-learn scorer."""

import copy
from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from ogive.core.block import Block
from ogive.core.device import is_on_device, on_host
from ogive.core.loss import Loss
from ogive.core.validate import as_weights, is_sparse
from ogive.errors import InputError
from ogive.kernels.losses import LOGISTIC, SOFTMAX, SQUARED
from ogive.objective.objective import Coefficients
from ogive.solvers.report import Solution
from ogive.tuning.cross_validation import Judge
from ogive.tuning.measures import measure_of, row_hits, row_losses

# A scorer spends longer checking its input than a fit takes, so the commonest are computed here.
_RATES = ["precision", "recall", "f1"]
_BY_CLASS = [f"{rate}_{mean}" for rate in _RATES for mean in ("macro", "weighted")]
_COUNTED = ["balanced_accuracy", *_BY_CLASS, *_RATES]
_OWN = {
    SQUARED: ["neg_mean_squared_error", "r2"],
    LOGISTIC: ["neg_log_loss", "accuracy", "roc_auc", *_COUNTED],
    SOFTMAX: ["neg_log_loss", "accuracy", "balanced_accuracy", *_BY_CLASS],
}


class Scoring:
    """The default is the loss that is minimised, with its class weights. Scorers do not get those,
    as in scikit-learn. `sign` turns a score into the `measure`: it is -1 for the loss."""

    def __init__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any,
        block: Block, loss: Loss, learned: dict[str, Any],
    ) -> None:  # fmt: skip
        self.estimator, self.X, self.y = estimator, X, on_host(y)
        self.block, self.loss, self.learned = block, loss, learned
        self.name = name = estimator.scoring
        self.weights = block.given_weights
        self.scorer, self.sign, self.measure = None, -1, measure_of(loss)[0]
        if name is None:
            return
        if not (isinstance(name, str) or callable(name)):
            raise InputError(f"scoring must be a scorer or its name, not {name!r}")
        self.weights = as_weights(sample_weight, block.design.n_rows)
        is_own = name in _OWN[loss.code]
        if is_own and name in _COUNTED:  # they need whole labels, and a lone rate is of the label 1
            is_own = block.targets.shape[1] == 1 and not (block.targets % 1).any()
            is_own &= name not in _RATES or learned["classes_"][-1] == 1
        if not is_own:
            self.scorer = check_scoring(estimator, name)
            self.X = X.tocsr() if is_sparse(X) else X
        if self.scorer or not name.startswith("neg_"):
            self.sign, self.measure = 1, name if isinstance(name, str) else "score"

    def judge(self, rows: np.ndarray) -> Judge:
        weights = None if self.weights is None else self.weights[rows]
        if self.scorer:
            return self._by_scorer(rows, {} if weights is None else {"sample_weight": weights})
        targets = self.block.targets[rows]
        weights = np.ones(len(rows)) if weights is None else weights

        return lambda scores, _: self._own_values(scores, targets, weights / (weights.sum() or 1))

    def _own_values(self, scores: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> Any:
        if self.name == "accuracy":
            return row_hits(self.loss, scores, targets) @ shares
        if self.name == "roc_auc":
            from ogive.model.metrics import Ranking  # which loads the readers of files

            masses = shares * [1 - targets[:, 0], targets[:, 0]]
            with np.errstate(invalid="ignore"):  # one class has no area
                return [Ranking.of(own[:, 0], masses).area() for own in scores]
        if self.name in _COUNTED:
            return _rates(self.name, scores, targets[:, 0], shares)
        if self.name == "r2":
            spreads = shares @ (targets - shares @ targets) ** 2
            errors = shares @ (scores - targets) ** 2
            return 1 - np.mean(errors / np.where(np.ptp(targets, axis=0), spreads, np.nan), axis=1)
        losses = row_losses(self.loss, scores, targets)
        if self.name == "neg_log_loss":  # scikit-learn's clips the probabilities
            losses = np.minimum(losses, -np.log(np.finfo(float).eps))
        return -measure_of(self.loss)[1] * (losses @ shares)

    def _by_scorer(self, rows: np.ndarray, options: dict[str, Any]) -> Judge:
        X, y = _rows_of(self.X, rows), np.asarray(self.y)[rows]
        if options and not _takes_weights(self.scorer):
            raise InputError("scoring must accept sample_weight, or the weights would not count")

        def value(scores: np.ndarray, model: Callable[[], Coefficients]) -> float:
            fitted = copy.copy(self.estimator)
            fitted.scoring = None
            fitted._keep(Solution(*model(), None), self.learned)  # type: ignore[arg-type]
            if self.loss.is_squared and y.ndim == 1:
                fitted.coef_, fitted.intercept_ = fitted.coef_[0], fitted.intercept_[0]
            # These scores hold the rows' offsets, which a scorer has no way to pass.
            plain = fitted._scores
            fitted._scores = lambda rows, offset: (
                scores.copy() if rows is X else plain(rows, offset)
            )
            assert self.scorer
            with config_context(skip_parameter_validation=True):
                return float(self.scorer(fitted, X, y, **options))

        return lambda scores, models: list(map(value, scores, models))


def _rates(name: str, scores: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """As in scikit-learn, 0 / 0 is 0, and a class counts if it occurs or is predicted."""
    count = max(scores.shape[-1], 2)
    guesses = scores.argmax(axis=-1) if count > 2 else (scores[..., 0] > 0).astype(np.intp)
    truth = labels.astype(np.intp)
    actual = np.bincount(truth, shares, count)
    guessed = np.array([np.bincount(own, shares, count) for own in guesses])
    right = np.array([np.bincount(own, shares * (own == truth), count) for own in guesses])
    rate, _, mean = name.partition("_")
    bases = {"precision": guessed, "f1": (guessed + actual) / 2}.get(rate, actual)
    occurs = actual > 0 if rate == "balanced" else guessed + actual > 0
    weights = np.ones(right.shape) * (actual if mean == "weighted" else occurs if mean else [0, 1])
    return np.average(right / np.maximum(bases, 1e-300), axis=1, weights=weights)


def _rows_of(X: Any, rows: np.ndarray) -> Any:
    if not is_on_device(X):
        return _safe_indexing(X, rows)
    from ogive.core.device.placement import Resident

    return Resident.of_matrix(X).take(rows).matrix()


def _takes_weights(scorer: Any) -> bool:
    parameters = signature(scorer).parameters
    return "sample_weight" in parameters or any(
        parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()
    )
