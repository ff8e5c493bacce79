"""Objectives and optima computed with NumPy and SciPy alone, for the engine to be held to."""

import numpy as np
import scipy.sparse
from scipy.special import log_softmax, softmax


def dense(X):
    return np.asarray(X.toarray() if scipy.sparse.issparse(X) else X, float)


def sample(n=500, p=5, classes=2, seed=0, signal=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p))
    scores = signal * X @ random.normal(size=(p, classes)) / np.sqrt(p)
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def words(n=400, p=6000, classes=2, seed=0, length=25):
    """Unit rows with Zipf's law among their columns, like TF-IDF."""
    random = np.random.default_rng(seed)
    columns = (p ** random.random(n * length)).astype(int) - 1
    rows = np.repeat(np.arange(n), length)
    X = scipy.sparse.csr_array((random.random(n * length) + 0.5, (rows, columns)), shape=(n, p))
    X = scipy.sparse.csr_array(X / np.sqrt((X * X).sum(axis=1))[:, None])
    scores = 3 * X @ random.normal(size=(p, classes))
    return X, (scores - scores.mean(axis=0) + random.gumbel(size=scores.shape)).argmax(axis=1)


def class_scores(scores):
    return np.c_[np.zeros(len(scores)), scores] if scores.shape[1] == 1 else scores


def mean_log_loss(scores, y, weights=None):
    scores = class_scores(scores)
    margins = scores - scores[np.arange(len(y)), y][:, None]
    return np.average(np.logaddexp.reduce(margins, axis=1), weights=weights)


def objective(model, X, y, alpha, weights=None, offset=0):
    scores = (X.astype(float) @ model.coef_.T + model.intercept_) + offset
    return mean_log_loss(scores, y, weights) + alpha / 2 * (model.coef_**2).sum()


def optimum(X, y, alpha, weights=None, offset=0, intercept=True):
    """The least objective, by damped Newton steps in an orthonormal basis of [X, 1; penalty]."""
    X, n = dense(X), len(y)
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    Z = np.c_[X - np.median(X, axis=0), np.ones(n)] if intercept else X
    stacked = np.r_[Z, np.sqrt(n * alpha) * np.eye(X.shape[1], Z.shape[1])]
    stacked /= np.linalg.norm(stacked, axis=0) + 1e-300
    basis, sizes, _ = np.linalg.svd(stacked, full_matrices=False)
    basis = basis[:, sizes > 1e-13]
    Z, ridge = basis[:n], basis[n:].T @ basis[n:] / n
    classes = y.max() + 1
    K = 1 if classes == 2 else classes

    def value(w):
        return mean_log_loss(Z @ w + offset, y, shares) + np.vdot(w, ridge @ w) / 2

    w = np.zeros((Z.shape[1], K))
    for _ in range(200):
        q = softmax(class_scores(Z @ w + offset), axis=1)
        gradient = Z.T @ (shares[:, None] * (q - np.eye(classes)[y])[:, -K:]) + ridge @ w
        q = q[:, -K:]
        bends = shares[:, None, None] * q[:, :, None] * (np.eye(K) - q[:, None, :])
        hessian = np.block(
            [[(Z.T * bends[:, k, m]) @ Z + (k == m) * ridge for m in range(K)] for k in range(K)]
        )
        step = np.linalg.lstsq(hessian, -gradient.T.ravel(), rcond=1e-15)[0].reshape(K, -1).T
        best = min((w + step * 4.0**-k for k in range(-1, 14)), key=value)
        if value(best) >= value(w) * (1 - 1e-15):
            break
        w = best
    return value(w)


def gradient_bound(model, X, y, alpha):
    """An upper bound on the distance from the optimum, given that the intercept's is negligible."""
    scores = class_scores(X @ model.coef_.T + model.intercept_)
    residuals = np.exp(log_softmax(scores, axis=1)) - np.eye(scores.shape[1])[y]
    gradient = X.T @ residuals[:, -len(model.coef_) :] / len(y) + alpha * model.coef_.T
    return (gradient**2).sum() / (2 * alpha)
