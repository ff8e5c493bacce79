"""Fitting many models of the same rows. Rows are the last axis, so that loops vectorise."""

import numpy as np

from ogive.kernels import vecmath
from ogive.kernels.blas import dot
from ogive.kernels.jit import summing_kernel, uint64
from ogive.kernels.losses import logistic
from ogive.kernels.secants import rewind, unwind


@summing_kernel
def residuals(
    scores: np.ndarray, wanted: np.ndarray, weights: np.ndarray, losses: np.ndarray
) -> None:
    """Add to each model's loss, and overwrite (models, classes, rows) scores with residuals.

    One class is left out, and scores 0. The models take turns at the rows of `weights`.
    """
    classes, rows = scores.shape[1], uint64(scores.shape[2])
    top, total = np.empty(rows), np.empty(rows)
    for m in range(len(scores)):
        u, w, loss = scores[m], weights[m % len(weights)], 0.0
        if classes == 1:
            for i in range(rows):
                value, residual, _ = logistic(vecmath, np.float64(u[0, i]), wanted[0, i])
                loss += w[i] * value
                u[0, i] = w[i] * residual
            losses[m] += loss
            continue
        for i in range(rows):
            top[i] = 0.0
        for k in range(classes):
            for i in range(rows):
                top[i] = vecmath.where(u[k, i] > top[i], u[k, i], top[i])
        for i in range(rows):
            total[i] = vecmath.exp(-top[i])
        for k in range(classes):
            for i in range(rows):
                loss -= w[i] * wanted[k, i] * u[k, i]
                u[k, i] = power = vecmath.exp(u[k, i] - top[i])
                total[i] += power
        for i in range(rows):
            loss += w[i] * (top[i] + vecmath.log1p(total[i] - 1.0))
            total[i] = 1.0 / total[i]
        for k in range(classes):
            for i in range(rows):
                u[k, i] = w[i] * (u[k, i] * total[i] - wanted[k, i])
        losses[m] += loss


@summing_kernel
def directions(pairs: np.ndarray, count: int, diagonals: np.ndarray, vectors: np.ndarray) -> None:
    """L-BFGS's two loops for each model, in place. `pairs` holds its steps and changes."""
    bends, shares = np.empty(pairs.shape[2]), np.empty(pairs.shape[2])
    for m in range(len(vectors)):
        steps, changes, vector = pairs[m, 0], pairs[m, 1], vectors[m]
        for k in range(min(count, len(steps))):
            bends[k] = max(dot(steps[k], changes[k]), 1e-200)
        unwind(steps, changes, bends, count, shares, vector)
        for j in range(vector.size):
            vector[j] /= diagonals[m, j]
        rewind(steps, changes, bends, count, shares, vector)
