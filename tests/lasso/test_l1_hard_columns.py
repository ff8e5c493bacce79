"""Columns that a quadratic model, a sample of rows or a run of small gains would misjudge."""

import numpy as np
import pytest
from l1_reference import LOSSES, targets, value_and_violation

import ogive


def problem(loss, kind, shape, seed):
    """The targets follow the columns as they were before they were spoiled."""
    rng, (n, p) = np.random.default_rng(seed), shape
    X = rng.standard_normal(shape)
    if kind == "rare":
        X[:, ::2] = rng.random(X[:, ::2].shape) < 5 / n
    elif kind == "one-hot":
        X[:, 2:8] = rng.choice(6, (n, 1), p=[0.6, 0.3, 0.08, 0.015, 0.004, 0.001]) == np.arange(6)
    Y = targets(loss, X, rng)
    if kind == "outliers":
        X[rng.integers(n, size=p // 3), np.arange(p // 3) * 3] = 10 ** rng.uniform(2, 7, p // 3)
    else:
        X *= 10 ** rng.uniform(-3, 4, p) if kind == "rare" else 1e4
    return X, Y


def assert_optimal(loss, X, Y, alphas, l1_ratio=1.0):
    """A far tighter fit is the reference, if it meets the optimality conditions itself."""
    y = Y.argmax(axis=1) if loss == "softmax" else Y[:, 0]
    kind = ogive.LinearRegression if loss == "squared" else ogive.LogisticRegression
    single = kind(alpha=alphas[-1], l1_ratio=l1_ratio).fit(X, y)
    path, tight = (ogive.path(X, y, loss, l1_ratio, alphas, tol=tol) for tol in (1e-4, 1e-7))

    def measure(coef, intercept, alpha):
        coef = coef.reshape(-1, X.shape[1]).T
        return value_and_violation(loss, X, Y, coef, intercept, alpha, l1_ratio)

    promise = 1e-9 if single.coef_.size <= 100 else 1e-6
    for k, alpha in enumerate(alphas):
        best, violation = measure(tight.coefs[k], tight.intercepts[k], alpha)
        assert violation < 1e-6
        assert measure(path.coefs[k], path.intercepts[k], alpha)[0] <= best * (1 + promise)
    assert measure(single.coef_, single.intercept_, alpha)[0] <= best * (1 + promise)
    assert single.report_.converged
    assert single.report_.iterations < 200


@pytest.mark.parametrize("shape", [(300, 12), (20_000, 18)])
@pytest.mark.parametrize("kind", ["rare", "one-hot", "outliers"])
@pytest.mark.parametrize("loss", LOSSES)
def test_large_units_under_a_faint_penalty(loss, kind, shape):
    assert_optimal(loss, *problem(loss, kind, shape, 0), np.geomspace(0.1, 1e-6, 4))
