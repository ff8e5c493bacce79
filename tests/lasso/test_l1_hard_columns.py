"""Columns that a quadratic model, a sample of rows or a run of small gains would misjudge."""

import numpy as np
import pytest
import scipy.sparse as sp
from l1_reference import LOSSES, targets, value_and_violation

import ogive
from ogive.errors import ConvergenceWarning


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


def test_an_outlier_hides_no_error_from_coordinate_descent():
    X, Y = problem("softmax", "outliers", (600, 40), 7)
    assert_optimal("softmax", X, Y, np.geomspace(0.2, 1e-3, 20), l1_ratio=0.05)


def test_outliers_that_a_sample_lacks_do_not_stall_the_fit():
    assert_optimal("logistic", *problem("logistic", "outliers", (12_000, 120), 1), [1e-3])


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
@pytest.mark.parametrize("shape", [(300, 12), (3000, 120)])
def test_a_last_step_does_not_drop_the_column_that_explains_an_outlier(shape, layout):
    """The other rows would just do without it, and the outlier is too flat to be seen."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape)
    y = 1.0 * (X[:, 0] + rng.logistic(size=len(X)) > 0)
    X[0, 0], y[0], share = 1e9, 1, y[1:].mean()
    alpha = 1.0005 * X[1:, 0] @ (y[1:] - share) / len(X)
    model = ogive.LogisticRegression(alpha=alpha, l1_ratio=1, warm_start=True)
    model.coef_, model.intercept_ = 1e-7 * np.eye(1, shape[1]), np.log([share / (1 - share)])

    def value():
        return value_and_violation(
            "logistic", X, y[:, None], model.coef_.T, model.intercept_, alpha
        )[0]

    before = value()
    model.fit(layout(X), y)
    assert value() <= before * (1 + 1e-9)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_a_rare_free_column_that_separates_is_soon_named(loss):
    X, Y = problem(loss, "one-hot", (30_000, 20), 0)
    y = Y.argmax(axis=1) if loss == "softmax" else Y[:, 0]
    y[X[:, 7] > 0] = 1
    model = ogive.LogisticRegression(alpha=0.01, l1_ratio=1, penalty_factors=np.arange(20) != 7)
    with pytest.warns(ConvergenceWarning, match="separated by x7,"):
        assert model.set_params(max_iter=200).fit(X, y).n_iter_[0] < 200
    with pytest.warns(ConvergenceWarning, match="separated by x7,"):
        path = ogive.path(
            X, y, alphas=np.geomspace(1, 0.01, 25), penalty_factors=np.arange(20) != 7
        )
    assert not any(report.converged for report in path.reports)
    assert X[:, 7].max() * np.abs(path.coefs[..., 7]).max() < 1000
