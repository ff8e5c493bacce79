"""How good predictions are. Weights count as repeated rows."""

from typing import Any, NamedTuple

import numpy as np

from ogive.core.loss import log_probabilities

CALIBRATION_BINS = 10
_LARGEST_CONFUSION = 1000  # classes; the table grows as their square


class Outcomes(NamedTuple):
    """Rows that have a target. For classes, `truth` is a code, or -1 for a class never seen."""

    scores: np.ndarray
    truth: np.ndarray
    weights: np.ndarray

    def mean(self, values: Any) -> float:
        return float(np.average(values, weights=self.weights))


def amount_metrics(rows: Outcomes, baseline: float) -> dict[str, Any]:
    errors = rows.scores[:, 0] - rows.truth
    squared, spread = rows.mean(errors**2), rows.mean((rows.truth - rows.mean(rows.truth)) ** 2)
    return {
        "rmse": squared**0.5,
        "mae": rows.mean(np.abs(errors)),
        "r2": 1 - squared / spread if np.ptp(rows.truth) else None,
        "baseline_rmse": rows.mean((rows.truth - baseline) ** 2) ** 0.5,
        "baseline_mae": rows.mean(np.abs(rows.truth - baseline)),
    }


def probability_metrics(rows: Outcomes, shares: np.ndarray) -> dict[str, Any]:
    """For a target that is itself a probability."""
    logs, truth = log_probabilities(rows.scores), np.column_stack([1 - rows.truth, rows.truth])
    return {
        "log_loss": -rows.mean((truth * logs).sum(axis=1)),
        "rmse": rows.mean((np.exp(logs[:, 1]) - rows.truth) ** 2) ** 0.5,
        "baseline_log_loss": -rows.mean(truth @ np.log(shares)),
    }


def class_metrics(rows: Outcomes, shares: np.ndarray, threshold: float | None) -> dict[str, Any]:
    """Precision, recall, F1 and AUC are the positive class's, or the mean over several classes."""
    size, truth = len(shares), rows.truth.astype(np.intp)
    logs, known = log_probabilities(rows.scores), np.flatnonzero(truth >= 0)
    chosen = choose(rows.scores, threshold)
    hits, actual, called = (
        np.bincount(codes[keep], rows.weights[keep], size)
        for codes, keep in ((truth, truth == chosen), (truth, known), (chosen, slice(None)))
    )
    judged = np.array([1]) if size == 2 else np.flatnonzero(actual + called)

    def ratio(top: np.ndarray, bottom: np.ndarray) -> float:
        return float(np.mean(top[judged] / np.where(bottom > 0, bottom, 1)[judged]))

    def loss(own: np.ndarray) -> float:
        return -float(np.average(own, weights=rows.weights[known]))

    areas = [
        auc(logs[:, k] if size > 2 else rows.scores[:, 0], truth == k, rows.weights)
        for k in judged
        if 0 < np.count_nonzero(truth == k) < len(truth)
    ]
    predicted, observed, mass = calibration(rows)
    metrics: dict[str, Any] = {
        "accuracy": rows.mean(chosen == truth),
        "log_loss": loss(logs[known, truth[known]]),
        "precision": ratio(hits, called),
        "recall": ratio(hits, actual),
        "f1": ratio(2 * hits, called + actual),
        "auc": float(np.mean(areas)) if areas else None,
        "calibration_error": float(np.average(np.abs(predicted - observed), weights=mass)),
        "baseline_accuracy": rows.mean(truth == shares.argmax()),
        "baseline_log_loss": loss(np.log(shares)[truth[known]]),
    }
    if size <= _LARGEST_CONFUSION:
        counts = np.bincount((truth * size + chosen)[known], rows.weights[known], size**2)
        counts = counts.astype(int) if (counts % 1 == 0).all() else counts
        metrics["confusion"] = counts.reshape(size, size).tolist()
    return metrics


def choose(scores: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """Each row's likeliest class, or the positive one where its probability reaches `threshold`."""
    if scores.shape[1] > 1:
        return scores.argmax(axis=1)
    if threshold is None:
        return (scores[:, 0] > 0).astype(np.intp)
    return (np.exp(log_probabilities(scores)[:, 1]) >= threshold).astype(np.intp)


def roc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """False and true positive rates, as two rows, with a point for each distinct score."""
    order = np.argsort(-scores)
    ends = np.r_[np.flatnonzero(np.diff(scores[order])), len(order) - 1]
    counts = np.cumsum(np.array([~positive, positive])[:, order] * weights[order], axis=1)
    return np.hstack([np.zeros((2, 1)), counts[:, ends] / counts[:, -1:]])


def auc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> float:
    false, true = roc(scores, positive, weights)
    return float(np.trapezoid(true, false))


def calibration(rows: Outcomes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean probability, observed share and weight in each bin of probability that has rows.

    The probability is the positive class's, or among several classes the likeliest one's.
    """
    logs = log_probabilities(rows.scores)
    if logs.shape[1] == 2:
        stated, happened = np.exp(logs[:, 1]), rows.truth
    else:
        stated, happened = np.exp(logs.max(axis=1)), logs.argmax(axis=1) == rows.truth
    bins = np.minimum(stated * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.intp)
    predicted, observed, mass = (np.bincount(bins, rows.weights * v) for v in (stated, happened, 1))
    used = mass > 0
    return predicted[used] / mass[used], observed[used] / mass[used], mass[used]
