"""How good predictions are. Weights count as repeated rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ogive.core.parallel import map_ordered
from ogive.encode.number import Moments

CALIBRATION_BINS = 10
_LARGEST_CONFUSION = 1000  # classes; the table grows as their square
_RANKED = 2**17  # scores kept over all classes, where the rows come in batches


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    """One score is the log odds of the later of two classes."""
    if scores.shape[1] == 1:
        both = np.hstack([-scores, scores])
        return np.minimum(both, 0) - np.log1p(np.exp(-np.abs(scores)))
    shifted = scores - scores.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def probabilities(scores: np.ndarray) -> np.ndarray:
    logs = log_probabilities(scores)
    return np.exp(logs, out=logs)


@dataclass
class Outcomes:
    """Rows that have a target. For classes, `truth` is a code, or -1 for a class never seen."""

    scores: np.ndarray
    truth: np.ndarray
    weights: np.ndarray

    def sum(self, values: Any) -> float:
        return float((self.weights * values).sum())

    @cached_property
    def logs(self) -> np.ndarray:
        """Log probabilities, with each class's together in memory. Short runs stay in the cache."""
        logs = np.empty((len(self.scores), max(self.scores.shape[1], 2)), order="F")
        length = 64 + 2**17 // logs.shape[1]

        def fill(start: int) -> None:
            logs[start : start + length] = log_probabilities(self.scores[start : start + length])

        map_ordered(fill, range(0, len(logs), length))
        return logs

    @cached_property
    def claims(self) -> tuple[np.ndarray, np.ndarray]:
        """The positive class's probability, or among several the likeliest's, and what happened."""
        if self.scores.shape[1] == 1:
            return np.exp(self.logs[:, 1]), self.truth
        return np.exp(self.logs.max(axis=1)), choose(self.scores) == self.truth


Sums = dict[str, Any]
"""What the metrics need of some rows. Each entry adds up over batches, with `column.merge`."""


def amount_sums(rows: Outcomes, baseline: float) -> Sums:
    errors, usual = np.abs(rows.scores[:, 0] - rows.truth), np.abs(rows.truth - baseline)
    return {
        "rmse": rows.sum(errors**2),
        "mae": rows.sum(errors),
        "truth": Moments.of(rows.truth, rows.weights),
        "baseline_rmse": rows.sum(usual**2),
        "baseline_mae": rows.sum(usual),
    }


def amount_metrics(sums: Sums) -> dict[str, Any]:
    spread = sums["truth"].squares
    r2 = 1 - sums["rmse"] / spread if spread else None
    return means(sums, "rmse", "mae") | {"r2": r2} | means(sums, "baseline_rmse", "baseline_mae")


def probability_sums(rows: Outcomes, shares: np.ndarray) -> Sums:
    """For a target that is itself a probability."""
    logs, truth = rows.logs, np.column_stack([1 - rows.truth, rows.truth])
    return {
        "log_loss": -rows.sum((truth * logs).sum(axis=1)),
        "rmse": rows.sum((np.exp(logs[:, 1]) - rows.truth) ** 2),
        "baseline_log_loss": -rows.sum(truth @ np.log(shares)),
    }


def means(sums: Sums, *names: str) -> dict[str, Any]:
    return {name: (sums[name] / sums["weight"]) ** (0.5 if "rmse" in name else 1) for name in names}


def class_sums(rows: Outcomes, shares: np.ndarray, threshold: float | None, whole: bool) -> Sums:
    """Unless the rows are the `whole` input, rankings are kept short."""
    size, truth = len(shares), rows.truth.astype(np.intp)
    logs, known = rows.logs, np.flatnonzero(truth >= 0)
    chosen, weights = choose(rows.scores, threshold), rows.weights[known]
    counts = [
        np.bincount(codes[keep], rows.weights[keep], size).astype(float)
        for codes, keep in ((truth, truth == chosen), (truth, known), (chosen, slice(None)))
    ]
    most = np.inf if whole else max(_RANKED // size, 100)
    ranked = enumerate(logs.T) if size > 2 else [(1, rows.scores[:, 0])]
    sums: Sums = {
        "counts": np.array(counts),
        "losses": -np.array([logs[known, truth[known]], np.log(shares)[truth[known]]]) @ weights,
        "usual": rows.sum(truth == shares.argmax()),
        "rankings": [_ranking(own, truth == k, rows.weights, most) for k, own in ranked],
        "bins": _calibration_sums(rows),
    }
    if size <= _LARGEST_CONFUSION:
        sums["confusion"] = np.bincount((truth * size + chosen)[known], weights, size**2) + 0.0
    return sums


def _ranking(scores: np.ndarray, positive: Any, weights: np.ndarray, most: float) -> "Ranking":
    if most == np.inf:  # the order of the rows below every positive one changes no area
        above = scores >= scores[positive].min(initial=np.inf)
        scores, positive = np.r_[scores[above], -np.inf], np.r_[positive[above], False]
        weights = np.r_[weights[above], weights.sum(where=~above)]
    return Ranking.of(scores, weights * [~positive, positive], most)


def class_metrics(sums: Sums) -> dict[str, Any]:
    """Precision, recall, F1 and AUC are the positive class's, or the mean over several classes."""
    (hits, actual, called), weight = sums["counts"], sums["weight"]
    judged = np.array([1]) if len(hits) == 2 else np.flatnonzero(actual + called)

    def ratio(top: np.ndarray, bottom: np.ndarray) -> float:
        return float(np.mean(top[judged] / np.where(bottom > 0, bottom, 1)[judged]))

    areas = [own.area() for own in sums["rankings"] if own.masses.any(axis=1).all()]
    loss, baseline_loss = (sums["losses"] / actual.sum()).tolist()
    metrics: dict[str, Any] = {
        "accuracy": float(hits.sum() / called.sum()),
        "log_loss": loss,
        "precision": ratio(hits, called),
        "recall": ratio(hits, actual),
        "f1": ratio(2 * hits, called + actual),
        "auc": float(np.mean(areas)) if areas else None,
        "calibration_error": float(np.abs(sums["bins"][0] - sums["bins"][1]).sum()) / weight,
        "baseline_accuracy": sums["usual"] / weight,
        "baseline_log_loss": baseline_loss,
    }
    if (counts := sums.get("confusion")) is not None:
        counts = counts.astype(int) if (counts % 1 == 0).all() else counts
        metrics["confusion"] = counts.reshape(len(hits), -1).tolist()
    return metrics


def choose(scores: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """Each row's likeliest class, or the positive one where its probability reaches `threshold`."""
    if scores.shape[1] > 1:
        return scores.argmax(axis=1)
    if threshold is None:
        return (scores[:, 0] > 0).astype(np.intp)
    return (probabilities(scores)[:, 1] >= threshold).astype(np.intp)


@dataclass
class Ranking:
    """Distinct scores, from the highest, with the weight of negative and positive rows at each.

    Beyond `most` scores, neighbours are pooled into that many of equal weight.
    """

    scores: np.ndarray
    masses: np.ndarray
    most: float

    @classmethod
    def of(cls, scores: np.ndarray, masses: np.ndarray, most: float = np.inf) -> "Ranking":
        order = np.argsort(-scores)
        scores, masses = scores[order], masses.take(order, axis=1)
        starts = np.flatnonzero(np.r_[True, scores[1:] != scores[:-1]])
        if len(starts) <= most:
            return cls(scores[starts], np.add.reduceat(masses, starts, axis=1), most)
        mass = masses.sum(axis=0)
        pools = ((mass.cumsum() - mass)[starts] * (most / mass.sum())).astype(np.intp)
        starts = starts[np.r_[True, pools[1:] != pools[:-1]]]
        means = np.add.reduceat(scores * mass, starts) / np.add.reduceat(mass, starts)
        return cls(means, np.add.reduceat(masses, starts, axis=1), most)

    def __add__(self, other: "Ranking") -> "Ranking":
        masses = np.hstack([self.masses, other.masses])
        return Ranking.of(np.r_[self.scores, other.scores], masses, self.most)

    def rates(self) -> np.ndarray:
        counts = self.masses.cumsum(axis=1)
        return np.hstack([np.zeros((2, 1)), counts / counts[:, -1:]])

    def area(self) -> float:
        false, true = self.rates()
        return float(np.trapezoid(true, false))


def calibration(rows: Outcomes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean probability, observed share and weight in each bin of probability that has rows."""
    predicted, observed, mass = _calibration_sums(rows)
    used = mass > 0
    return predicted[used] / mass[used], observed[used] / mass[used], mass[used]


def _calibration_sums(rows: Outcomes) -> np.ndarray:
    stated, happened = rows.claims
    bins = np.minimum(stated * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.intp)
    terms = (stated, happened, 1)
    return np.array([np.bincount(bins, rows.weights * term, CALIBRATION_BINS) for term in terms])
