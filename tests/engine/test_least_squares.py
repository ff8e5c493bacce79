import re
from fractions import Fraction

import mpmath
import numpy as np
import oracle
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from ogive import InputError, LinearRegression, least_squares

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]


@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_nist_certified_values(data, name, layout):
    lines = (data / f"nist/{name}.dat").read_text().splitlines()
    found = [re.match(r"\s*B(\d+)\s+(\S+)", line) for line in lines[30:60]]
    certified = {int(match[1]): float(match[2]) for match in found if match}
    table = np.loadtxt(lines[60:])
    y, X = table[:, 0], table[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, max(certified) + 1)
    model = LinearRegression(fit_intercept=0 in certified).fit(layout(X), y)
    estimates = np.r_[model.intercept_, model.coef_][list(certified)]
    digits = 7 if name == "Filip" else 10
    np.testing.assert_allclose(estimates, list(certified.values()), rtol=10.0**-digits)


def exact(A, b):
    with mpmath.workdps(80):
        A, b = mpmath.matrix(A.tolist()), mpmath.matrix(b.tolist())
        return np.array(mpmath.lu_solve(A.T * A, A.T * b).tolist(), float)[:, 0]


@pytest.mark.parametrize("degree", [3, 7, 12])
def test_polynomials_match_eighty_digit_arithmetic(degree):
    random = np.random.default_rng(degree)
    A, b = random.uniform(0, 30, (60, 1)) ** np.arange(degree + 1), random.normal(size=60)
    np.testing.assert_allclose(least_squares(A, b), exact(A, b), rtol=1e-10)


@given(
    seed=st.integers(0, 10**6),
    n=st.integers(1, 40),
    p=st.integers(1, 40),
    rank=st.integers(0, 40),
    layout=st.sampled_from([np.asarray, np.asfortranarray, scipy.sparse.csc_array]),
)
def test_short_rank_gives_the_shortest_answer(seed, n, p, rank, layout):
    random = np.random.default_rng(seed)
    A = (random.integers(-3, 4, (n, rank)) @ random.integers(-3, 4, (rank, p))).astype(float)
    b = random.normal(size=(n, 2))
    expected = np.linalg.lstsq(A, b, rcond=1e-11)[0]
    np.testing.assert_allclose(least_squares(layout(A), b), expected, atol=1e-8)


@pytest.mark.parametrize("shape", [(200, 6), (20, 90)])
def test_the_intercept_does_not_count_towards_the_length(shape):
    X, _ = oracle.sample(*shape)
    X = np.c_[X + 7, np.full(len(X), 0.1), np.arange(len(X))[:, None] % 3 == np.arange(3)]
    y = np.cos(np.arange(len(X))) + 100
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(LinearRegression().fit(X, y).coef_, expected, atol=1e-9)


def test_twin_columns_share_equally_whatever_the_other_units():
    X, _ = oracle.sample(p=2)
    model = LinearRegression().fit(X[:, [0, 0, 1]] * [1e9, 1e9, 1e-9], X.sum(axis=1))
    np.testing.assert_allclose(model.coef_, [0.5e-9, 0.5e-9, 1e9], rtol=1e-9)


def test_a_large_sparse_system_gives_the_shortest_answer():
    A, _ = oracle.words(6000, 40_000, length=12)
    A = scipy.sparse.hstack([A, scipy.sparse.eye_array(6000)], format="csr")
    shortest = A.T @ np.cos(np.arange(6000))
    np.testing.assert_allclose(least_squares(A, A @ shortest), shortest, atol=1e-6)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("shape", [(300, 8), (30, 200)])
def test_ridge_with_weights_offsets_and_several_targets(layout, shape):
    X, _ = oracle.sample(*shape)
    random = np.random.default_rng(1)
    y, offset = random.normal(size=(2, len(X), 3))
    weights = random.integers(0, 4, len(X))
    model = LinearRegression(alpha=0.3).fit(layout(X), y, weights, offset)
    peer = Ridge(0.3 * weights.sum(), solver="svd").fit(X, y - offset, weights)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-11)
    np.testing.assert_allclose(model.predict(X, offset), peer.predict(X) + offset, atol=1e-11)


@pytest.mark.parametrize("solver", ["auto", "dual", "lbfgs", "newton-cg"])
@pytest.mark.parametrize("outputs", [1, 2])
def test_ridge_on_wide_sparse_rows(solver, outputs):
    X, _ = oracle.words()
    y = np.random.default_rng(2).normal(3, 1, (400, outputs))

    def objective(model):
        residuals = model.predict(X).reshape(y.shape) - y
        return (residuals**2).sum() + 0.4 * (model.coef_**2).sum()

    model = LinearRegression(alpha=1e-3, solver=solver).fit(X, y)
    assert objective(model) <= objective(Ridge(0.4).fit(X.toarray(), y)) * (1 + 1e-6)


def test_a_line_through_timestamps_is_exact():
    x = 1.7e9 + np.arange(20_000.0)
    y = np.arange(20_000) % 7 + 3 * np.arange(20_000)
    steps = np.arange(20_000) * 2 - 19_999
    slope = Fraction(2 * int(steps @ y), int(steps @ steps))
    assert LinearRegression().fit(x[:, None], y).coef_[0] == pytest.approx(float(slope), rel=1e-14)


def test_errors_name_the_arguments():
    with pytest.raises(InputError, match="A contains NaN at row 1, column 0"):
        least_squares([[1.0], [np.nan]], [1, 2])
    with pytest.raises(InputError, match="b has 3 rows, but A has 2"):
        least_squares([[1.0], [2.0]], [1, 2, 3])
