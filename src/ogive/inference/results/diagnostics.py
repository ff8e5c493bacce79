"""What each row and each term does to a fit: residuals, leverage, influence and collinearity."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from ogive.core.block import Block
from ogive.core.loss import log_probabilities
from ogive.errors import InputError
from ogive.inference.estimation.covariance import FULL_LEVERAGE
from ogive.inference.estimation.products import class_deviations, tiles
from ogive.inference.results.fit import Fit


def row_diagnostics(fit: Fit, block: Block) -> dict[str, np.ndarray]:
    """R's fitted, residuals, rstandard, rstudent, hatvalues and cooks.distance.

    A row with a frequency weight is described as one of its copies.
    """
    estimate = fit.estimate
    weights = np.ones(block.design.n_rows) if fit.response.frequency else block.weights
    if estimate.loss.is_softmax:
        return _of_classes(fit, block, weights)
    errors, means = estimate.residuals(block)
    leverage = np.minimum(estimate.unit_leverage(block.design, means) * weights, 1)
    room = np.where(leverage > FULL_LEVERAGE, np.nan, 1 - leverage)
    columns = {"fitted": means[:, 0], "residual": errors[:, 0]}
    with np.errstate(all="ignore"):
        if estimate.loss.is_squared:
            standardised = errors[:, 0] * np.sqrt(weights / fit.variance / room)
            df, squares = fit.df_residual, standardised**2
            studentised = standardised * np.sqrt((df - 1) / (df - squares))
        else:
            pearson, deviance = _logistic_residuals(estimate.scores(block), block.targets, weights)
            columns |= {"pearson": pearson, "deviance": deviance}
            standardised, squares = deviance / np.sqrt(room), pearson**2 / room
            studentised = np.sign(deviance) * np.sqrt(deviance**2 + leverage * squares)
    return columns | {
        "standardized": standardised,
        "studentized": studentised,
        "leverage": leverage,
        "cooks_distance": squares * leverage / room / estimate.rank,
    }


def _logistic_residuals(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Any:
    u, y = scores[:, 0], targets[:, 0]
    # (y - p) / sqrt(p (1 - p)), in a form that keeps its digits where p rounds to 0 or 1.
    half = np.clip(u / 2, -700, 700)
    pearson = np.sqrt(weights) * (y * np.exp(-half) - (1 - y) * np.exp(half))
    logs = log_probabilities(scores)
    excess = -(1 - y) * logs[:, 0] - y * logs[:, 1] - entr(y) - entr(1 - y)
    return pearson, np.sign(pearson) * np.sqrt(2 * weights * np.maximum(excess, 0))


def _of_classes(fit: Fit, block: Block, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Leverage is the trace of the row's block of the hat matrix, and sums to the rank."""
    root, scores = fit.estimate.root, fit.estimate.scores(block)
    logs = log_probabilities(np.c_[scores, np.zeros(len(scores))])
    own = logs[np.arange(len(logs)), block.targets[:, 0].astype(np.intp)]
    leverage = np.empty(len(logs))
    for rows in tiles(len(logs), root.shape[2] * logs.shape[1]):
        spread = class_deviations(block.design.take(rows), root, np.exp(logs[rows]))
        leverage[rows] = np.einsum("kir,kir->i", spread, spread)
    deviance = np.sqrt(-2 * weights * own)
    return {"fitted": np.exp(own), "deviance": deviance, "leverage": leverage * weights}


def variance_inflation(fit: Fit) -> Any:
    """Fox and Monette's generalised factor, from the correlations of the coefficients."""
    if fit.estimate.loss.is_softmax:
        raise InputError("variance inflation is for linear and logistic models")
    layout, root = fit.layout, fit.in_order(fit.estimate.root)
    used = root.any(axis=1) & ~fit.unbounded
    used[: layout.intercept] = False
    root = root[used] / np.linalg.norm(root[used], axis=1, keepdims=True)
    inverse = np.linalg.pinv(root, rcond=0).T if root.size else root  # a root of the inverse
    rows = []
    for term, span in layout.terms.items():
        own = (np.cumsum(used) - 1)[span[used[span]]]
        logs = _log_volume(root[own]) + _log_volume(inverse[own]) if len(own) else np.nan
        rows.append((term, np.exp(2 * logs), len(own), np.exp(logs / max(len(own), 1))))
    return pd.DataFrame(rows, columns=["term", "vif", "df", "error_inflation"])


def _log_volume(rows: np.ndarray) -> float:
    return float(np.log(np.linalg.svd(rows, compute_uv=False)).sum())
