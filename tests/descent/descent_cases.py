"""Small problems in raw units, and their objective written out in NumPy."""

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp, softmax

import ogive

LOSSES = ["squared", "logistic", "softmax"]
LAYOUTS = {"dense": np.asarray, "fortran": np.asfortranarray, "sparse": sparse.csr_array}


def problem(loss, n_rows=300, n_columns=6, *, raw=False, density=1.0, seed=0):
    """Rows sorted by their target."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_columns)) + random.normal(size=(n_rows, 1))
    X *= random.random(X.shape) < density
    scores = X @ random.normal(size=(n_columns, 3)) / np.sqrt(n_columns * density)
    if raw:
        X = (X + (density == 1) * random.uniform(-30, 30, n_columns)) * np.logspace(
            -2, 5, n_columns
        )
    y = {
        "squared": 50 + scores[:, 0] + random.normal(size=n_rows),
        "logistic": (scores[:, 0] + random.logistic(size=n_rows) > 0.5).astype(int),
        "softmax": (scores + random.gumbel(size=scores.shape)).argmax(axis=1),
    }[loss]
    order = np.argsort(y)
    return X[order], y[order]


def estimator(loss, **options):
    kind = ogive.LinearRegression if loss == "squared" else ogive.LogisticRegression
    return kind(**{"alpha": 1e-3} | options)


def parameters(model):
    return np.atleast_2d(model.coef_).T, np.atleast_1d(model.intercept_)


def residuals(loss, scores, y):
    if loss == "softmax":
        return softmax(scores, axis=1) - np.eye(scores.shape[1])[y]
    return (expit(scores) if loss == "logistic" else scores) - y[:, None]


def objective(loss, model, X, y, weights=None, offset=0):
    coef, intercept = parameters(model)
    u = X @ coef + intercept + offset
    if loss == "softmax":
        each = logsumexp(u, axis=1) - u[np.arange(len(y)), y]
    else:
        u = u[:, 0]
        each = np.logaddexp(0, u) - y * u if loss == "logistic" else (u - y) ** 2 / 2
    return np.average(each, weights=weights) + model.alpha / 2 * (coef**2).sum()


def excess(loss, model, X, y, weights=None, offset=None):
    """How far above the optimum, relative to it."""
    best = estimator(loss, alpha=model.alpha, fit_intercept=model.fit_intercept, tol=1e-6)
    best.fit(X, y, sample_weight=weights, offset=offset)
    ours, least = (
        objective(loss, m, X, y, weights, 0 if offset is None else offset) for m in (model, best)
    )
    return ours / least - 1


def by_hand(loss, X, y, batches, steps, alpha):
    """Every iterate of the textbook's descent from 0, with the intercept as a last row."""
    Z = np.c_[X, np.ones(len(X))]
    theta = np.zeros((Z.shape[1], 3 if loss == "softmax" else 1))
    penalty, iterates = np.r_[np.full(X.shape[1], alpha), 0][:, None], []
    for rows, step in zip(batches, steps, strict=False):
        gradient = Z[rows].T @ residuals(loss, Z[rows] @ theta, y[rows]) / len(y[rows])
        theta = theta - step * (gradient + penalty * theta)
        iterates.append(theta)
    return np.array(iterates)
