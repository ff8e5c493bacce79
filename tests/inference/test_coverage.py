"""In simulation, 95% intervals hold the truth 95% of the time.

Each case has 1,600 intervals, so its coverage has a standard error near 0.6%.
"""

import numpy as np
import pytest
from scipy.special import expit

import ogive

N, P, REPEATS = 500, 16, 100
TRUTH = np.linspace(-0.3, 0.3, P)
GROUPS = np.arange(N) // 4


def draw(case, random):
    """X, y and the options that suit them."""
    X, noise = random.normal(size=(2, N, P))
    if case == "clusters":
        X, noise = X[GROUPS] + 0.5 * X[::-1], noise[GROUPS] + 0.5 * noise[:, ::-1]
    scores, noise = X @ TRUTH, noise[:, 0]
    if case == "logistic":
        return X, random.random(N) < expit(scores), {}
    if case == "proportions":
        return X, random.beta(3 * expit(scores), 3 * expit(-scores)), {"loss": "logistic"}
    if case == "precision":
        weights = random.gamma(1, 1, N)
        return X, scores + noise / np.sqrt(weights), {"weight": weights}
    if case == "uneven noise":
        return X, scores + noise * (X**2).mean(axis=1) ** 2, {"cov": "HC3"}
    return X, scores + noise, {"cluster": GROUPS} if case == "clusters" else {}


def coverage(case, **instead):
    random, hits = np.random.default_rng(0), []
    for _ in range(REPEATS):
        X, y, options = draw(case, random)
        table = ogive.infer(X, y, **(instead or options)).table()[1:]
        hits.append((table.conf_low < TRUTH) & (table.conf_high > TRUTH))
    return np.mean(hits)


@pytest.mark.parametrize(
    "case", ["linear", "precision", "uneven noise", "clusters", "logistic", "proportions"]
)
def test_coefficients(case):
    assert 0.925 < coverage(case) < 0.97


def test_the_wrong_covariance_would_be_caught():
    assert coverage("clusters", cov="classical") < 0.85


def test_prediction_intervals():
    random, hits = np.random.default_rng(0), []
    for _ in range(REPEATS):
        X, y, _ = draw("linear", random)
        new = ogive.infer(X[:60], y[:60]).predict(X[60:])
        hits.append((new.pred_low < y[60:]) & (y[60:] < new.pred_high))
    assert 0.935 < np.mean(hits) < 0.965
