"""Problems, and the objective and its optimality conditions written with NumPy alone."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logsumexp, softmax

LOSSES = ["squared", "logistic", "softmax"]


def columns(kind, rng, shape=None):
    n, p = shape or ((40, 150) if kind == "wide" else (200, 24))
    X = rng.standard_normal((n, p))
    if kind == "collinear":
        X[:, 1::2] = X[:, ::2] + 1e-5 * X[:, 1::2]
    elif kind == "correlated":
        X = 0.1 * X + rng.standard_normal((n, 1))
    elif kind == "duplicated":
        X[:, 8:16], X[:, 16:20], X[:, 20], X[:, 21] = X[:, :8], -X[:, :4], 0, 3
    elif kind == "sparse":
        X *= rng.random((n, p)) < 0.1
    return X


def targets(loss, X, rng):
    """(n, K) floats: numbers, 0 or 1, or indicators of 4 classes."""
    signal = X[:, :8] @ rng.standard_normal((8, 4 if loss == "softmax" else 1))
    signal = 1.5 * (signal - signal.mean(axis=0)) / signal.std()
    if loss == "squared":
        return 3 + signal + rng.standard_normal(signal.shape)
    if loss == "logistic":
        return 1.0 * (signal + rng.logistic(size=signal.shape) > 0.5)
    return np.eye(4)[(signal + rng.gumbel(size=signal.shape)).argmax(axis=1)]


def value_and_violation(
    loss, X, Y, coef, intercept, alpha, l1_ratio=1.0, factors=1.0, weights=None, offset=0.0
):
    """The objective, and the worst breach of optimality on standardised columns.

    coef is (p, K). An intercept of None is not fitted.
    """
    X = X.toarray() if sp.issparse(X) else np.asarray(X, float)
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    centre = np.zeros(X.shape[1]) if intercept is None else shares @ X
    X = X - centre
    u = X @ coef + (0 if intercept is None else intercept + centre @ coef) + offset
    if loss == "squared":
        losses, residual = (0.5 * (u - Y) ** 2).sum(axis=1), u - Y
    elif loss == "logistic":
        losses, residual = (np.logaddexp(0, u) - Y * u).sum(axis=1), expit(u) - Y
    else:
        losses, residual = logsumexp(u, axis=1) - (Y * u).sum(axis=1), softmax(u, axis=1) - Y
    strength = alpha * np.reshape(factors, (-1, 1))
    l1, l2 = strength * l1_ratio, strength * (1 - l1_ratio)
    value = shares @ losses + (l1 * np.abs(coef) + 0.5 * l2 * coef**2).sum()
    gradient = X.T @ (shares[:, None] * residual) + l2 * coef
    breach = np.where(coef, np.abs(gradient + l1 * np.sign(coef)), np.abs(gradient) - l1)
    spread = np.sqrt(shares @ X**2)
    worst = (breach / np.where(spread > 1e-12, spread, 1)[:, None]).max()
    return value, max(worst, 0 if intercept is None else np.abs(shares @ residual).max())
