"""Predictions, with their errors and intervals."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from ogive.core.design import Design
from ogive.inference.estimation.information import INVOLVED
from ogive.inference.estimation.products import class_spread, tiles, times, variances
from ogive.inference.inputs.rows import Rows
from ogive.inference.results.fit import Fit


def predictions(fit: Fit, rows: Rows, margin: float, weights: Any) -> Any:
    """Intervals for probabilities are made for their log-odds, so they stay within 0 and 1."""
    estimate = fit.estimate
    design = fit.encoder.design(rows).centred(estimate.centre)
    scores = times(design, estimate.beta.T) + np.reshape(rows.sides.get("offset", 0), (-1, 1))
    means = estimate.means(scores)
    if estimate.loss.is_softmax:
        scores, errors = _class_odds(design, scores, fit.covariance.root)
    else:
        errors = np.sqrt(variances(design, fit.covariance.root[0], estimate.delicate))[:, None]
    if (undetermined := _undetermined(fit, design)).any():
        errors[undetermined] = np.nan
        what = "rows whose prediction the fit does not determine, given no interval"
        rows.notes.fault(what, int(undetermined.sum()), rows.where(undetermined))
    low, high = scores - margin * errors, scores + margin * errors
    if estimate.loss.is_squared:
        half = margin * np.sqrt(errors**2 + fit.variance / weights[rows.kept, None])
        columns = {"estimate": means, "std_error": errors, "conf_low": low, "conf_high": high}
        columns |= {"pred_low": scores - half, "pred_high": scores + half}
    else:
        columns = {"estimate": means, "std_error": errors * expit(scores) * expit(-scores)}
        columns |= {"conf_low": expit(low), "conf_high": expit(high)}
    headings: Any = list(columns)
    if estimate.loss.is_softmax:  # the reference class goes back to the front
        columns = {name: np.roll(values, 1, axis=1) for name, values in columns.items()}
        headings = pd.MultiIndex.from_product([headings, fit.response.classes])
    table = pd.DataFrame(np.vstack([own.T for own in columns.values()]).T, rows.kept, headings)
    return table.reindex(range(len(rows.row_numbers)))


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
