"""Predictions and average marginal effects, with errors by the delta method."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from ogive.core.design import Design
from ogive.inference.encoders import Change, Rows
from ogive.inference.estimate import Estimate
from ogive.inference.fit import Fit
from ogive.inference.information import INVOLVED
from ogive.inference.products import class_spread, tiles, times, variances


def predictions(fit: Fit, rows: Rows, level: float | None, weights: np.ndarray) -> Any:
    """Intervals for probabilities are made for their log-odds, so they stay within 0 and 1."""
    estimate, margin = fit.estimate, fit.margin(level)
    design = rows.design.centred(estimate.centre)
    scores = _scores(estimate, design, rows)
    means = estimate.means(scores)
    if estimate.loss.is_softmax:
        scores, errors = _class_odds(design, scores, fit.covariance.root)
    else:
        errors = np.sqrt(variances(design, fit.covariance.root[0], estimate.delicate))[:, None]
    undetermined = _undetermined(fit, design)
    errors[undetermined] = np.nan
    for row in np.flatnonzero(undetermined)[:1]:
        what = "rows whose prediction the fit does not determine, given no interval"
        rows.notes.fault(what, int(undetermined.sum()), f"data row {rows.positions[row] + 1}")
    low, high = scores - margin * errors, scores + margin * errors
    if estimate.loss.is_squared:
        half = margin * np.sqrt(errors**2 + fit.variance / weights[rows.positions, None])
        columns = {"std_error": errors, "conf_low": low, "conf_high": high}
        columns |= {"pred_low": scores - half, "pred_high": scores + half}
    else:
        slopes = expit(scores) * expit(-scores)
        columns = {"std_error": errors * slopes, "conf_low": expit(low), "conf_high": expit(high)}
    filled = {}
    for name, values in {"estimate": means, **columns}.items():
        filled[name] = np.full((rows.n_input, means.shape[1]), np.nan)
        filled[name][rows.positions] = values
    if not estimate.loss.is_softmax:
        return pd.DataFrame({name: values[:, 0] for name, values in filled.items()})
    classes = list(fit.response.classes)
    frames = {n: pd.DataFrame(np.roll(v, 1, axis=1), columns=classes) for n, v in filled.items()}
    return pd.concat(frames, axis=1)


def _scores(estimate: Estimate, design: Design, rows: Rows) -> np.ndarray:
    return times(design, estimate.beta.T) + np.reshape(rows.sides.get("offset", 0), (-1, 1))


def _class_odds(design: Design, scores: np.ndarray, root: np.ndarray) -> tuple[Any, Any]:
    """Each class's log-odds against all the others, and its standard error."""
    scores = np.c_[scores, np.zeros(len(scores))]
    odds, errors = np.empty(scores.shape), np.empty(scores.shape)
    for rows in tiles(len(scores), root.shape[2] * scores.shape[1]):
        spread = class_spread(design.take(rows), root)
        for k in range(scores.shape[1]):
            others = np.where(np.arange(scores.shape[1]) == k, -np.inf, scores[rows])
            rest = logsumexp(others, axis=1, keepdims=True)
            mixture = np.einsum("ik,kir->ir", np.exp(others - rest), spread)
            odds[rows, k] = scores[rows, k] - rest[:, 0]
            errors[rows, k] = np.linalg.norm(spread[k] - mixture, axis=1)
    return odds, errors


def _undetermined(fit: Fit, design: Design) -> np.ndarray:
    """Rows whose score depends on a direction that aliasing or separation leaves open."""
    estimate, found = fit.estimate, np.full(design.n_rows, not fit.root.size)
    parts = [estimate.aliasing, estimate.unbounded, fit.covariance.lone]
    directions = np.concatenate(parts, axis=2)
    directions /= np.linalg.norm(directions * estimate.scales[:, None], axis=(0, 1))
    for own in directions if directions.size else ():
        found |= variances(design, own, delicate=True) > INVOLVED**2
    return found


def marginal_effects(fit: Fit, rows: Rows, level: float | None) -> Any:
    estimate = fit.estimate
    design = rows.design.centred(estimate.centre)
    weights = rows.sides.get("weight", np.ones(design.n_rows))
    if fit.response.kind == "counts":
        weights = fit.response.block(rows, False)[0].weights
    elif estimate.loss.is_squared and not fit.frequency:  # precision says nothing of abundance
        weights = np.ones(design.n_rows)
    scores, shares = _scores(estimate, design, rows), weights / weights.sum()
    outcomes = fit.response.classes if estimate.loss.is_softmax else [""]
    unbounded = np.count_nonzero(estimate.moved_by(estimate.unbounded), axis=(0, 2))
    labels, effects, errors = [], [], []
    for change in fit.encoder.changes(rows):
        effect, gradient = _effect(estimate, design, scores, change, shares / change.distance)
        error = np.linalg.norm(np.tensordot(gradient, fit.covariance.root), axis=1)
        lone = np.tensordot(gradient, fit.covariance.lone)
        own = np.linalg.norm(np.tensordot(gradient, estimate.root), axis=1)
        error[np.linalg.norm(lone, axis=1) > INVOLVED * own] = np.nan
        moved = change.places[_differing(change)]
        if unbounded[moved].any() or not fit.root.size:
            error[:] = np.nan
        if not estimate.kept[moved].all():
            effect[:] = error[:] = np.nan
        labels += [(change.variable, change.contrast, outcome) for outcome in outcomes]
        effects += np.roll(effect, 1).tolist()
        errors += np.roll(error, 1).tolist()
    table = pd.DataFrame(labels, columns=["term", "contrast", "outcome"])
    table = table.assign(**fit.wald_columns(np.array(effects), np.array(errors), level))
    return table if estimate.loss.is_softmax else table.drop(columns="outcome")


def _differing(change: Change) -> np.ndarray:
    """Which of a change's columns it moves, by a fixed mixture of the rows."""
    mixture = np.cos(np.arange(change.low.n_rows))[:, None] + 2
    return (change.low.transposed(mixture) != change.high.transposed(mixture))[:-1, 0]


def _effect(
    estimate: Estimate, design: Design, scores: np.ndarray, change: Change, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each outcome: the mean difference in predictions, and its gradient."""
    places, outputs = change.places, len(estimate.beta)
    coef, zeros = estimate.beta[:, places].T, np.zeros(outputs)
    centre = estimate.centre[places[places < len(estimate.centre)]]
    actual, low, high = (_centred(d, centre) for d in (change.actual, change.low, change.high))
    rest = scores - actual.scores(coef, zeros)
    ends = [estimate.means(rest + part.scores(coef, zeros)) for part in (low, high)]
    gradient = np.empty((ends[0].shape[1], *estimate.beta.shape))
    for k in range(len(gradient)):
        lower, upper = (_slopes(estimate, means, k) * shares[:, None] for means in ends)
        gradient[k] = design.transposed(upper - lower).T
        gradient[k][:, places] = (high.transposed(upper) - low.transposed(lower))[:-1].T
    return shares @ (ends[1] - ends[0]), gradient


def _centred(part: Design, centre: np.ndarray) -> Design:
    return part.centred(centre) if len(centre) else part


def _slopes(estimate: Estimate, means: np.ndarray, outcome: int) -> np.ndarray:
    """The derivatives of one outcome's mean with respect to the scores."""
    if estimate.loss.is_squared:
        return np.ones(means.shape)
    outputs = len(estimate.beta)
    return means[:, outcome, None] * ((np.arange(outputs) == outcome) - means[:, :outputs])
