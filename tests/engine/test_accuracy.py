"""The promise at default settings, against optima that the engine had no part in."""

import gzip
from pathlib import Path

import numpy as np
import oracle
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_svmlight_file

from ogive import ConvergenceWarning, LogisticRegression

FASHION = Path("/usr/share/datasets/fashion-mnist")


def check(X, y, alpha, *, weights=None, offset=None, **options):
    model = LogisticRegression(alpha=alpha, **options).fit(X, y, weights, offset)
    shift = 0 if offset is None else offset.reshape(len(y), -1)
    best = oracle.optimum(X, y, alpha, weights, shift, model.fit_intercept)
    reached = oracle.objective(model, X, y, alpha, weights, shift)
    promise = 1e-9 if model.coef_.size <= 100 else 1e-6
    assert model.report_.converged
    assert reached <= best * (1 + promise)
    assert model.report_.objective == pytest.approx(reached, rel=promise)
    return model


@given(
    seed=st.integers(0, 10**6),
    p=st.integers(1, 12),
    classes=st.integers(2, 4),
    alpha=st.sampled_from([0, 1e-8, 1e-3, 10]),
    layout=st.sampled_from([np.asarray, np.asfortranarray, scipy.sparse.csr_array]),
    solver=st.sampled_from(["auto", "newton", "newton-cg", "lbfgs"]),
    intercept=st.booleans(),
    extras=st.booleans(),
)
def test_any_units_weights_and_offsets(seed, p, classes, alpha, layout, solver, intercept, extras):
    X, y = oracle.sample(300, p, classes, seed)
    random = np.random.default_rng(seed)
    X = (X + X[:, :1] + random.normal(0, 3, p)) * 10.0 ** random.integers(-8, 9, p)
    weights = random.exponential(size=300) if extras else None
    offset = random.normal(size=(300, classes if classes > 2 else 1)) if extras else None
    options = {"solver": solver, "fit_intercept": intercept}
    check(layout(X), y, alpha, weights=weights, offset=offset, **options)


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris, load_digits])
@pytest.mark.parametrize("alpha", [1e-6, 1e-2])
def test_raw_public_tables(load, alpha):
    X, y = load(return_X_y=True)
    check(X[y < 3], y[y < 3], alpha)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("closeness", [1e-4, 1e-8, 0])
def test_a_signal_in_the_difference_of_two_columns(classes, closeness):
    X, y = oracle.sample(classes=classes, signal=2)
    X[:, 1] = X[:, 0] + closeness * X[:, 1]
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.report_.objective == pytest.approx(oracle.optimum(X, y, 0), rel=1e-8)
    if not closeness:
        np.testing.assert_allclose(model.coef_[:, 0], model.coef_[:, 1], rtol=1e-9)


@pytest.mark.parametrize("alpha", [0, 1e-3])
@pytest.mark.parametrize("size", [1e6, 1e9, 1e12])
@pytest.mark.parametrize("classes", [2, 3])
def test_one_wild_cell_does_not_hide_the_slope(alpha, size, classes):
    X, y = oracle.sample(classes=classes, signal=3)
    clean = LogisticRegression(alpha=alpha * 500 / 499).fit(X[1:], y[1:])
    X[0] = size * np.eye(5)[0]
    y[0] = clean.predict(X[:1])[0]
    model = LogisticRegression(alpha=alpha).fit(X, y)
    np.testing.assert_allclose(model.coef_, clean.coef_, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("order", ["C", "F"])
def test_tall_data_with_what_a_sample_misses(dtype, order):
    X, y = oracle.sample(150_000, 24, signal=2)
    X[:, 3] = 0
    X[1:13, 3], y[1:13] = 1, np.arange(12) % 4 > 0
    X[20, 5] = 3000
    rows = np.argsort(y, kind="stable")
    X, y = np.asarray(X[rows], dtype, order), y[rows]
    model = LogisticRegression(alpha=1e-9).fit(X, y)
    peer = linear_model.LogisticRegression(alpha=1e-9 * len(y), solver="newton-cholesky", tol=1e-10)
    best = oracle.objective(peer.fit(X.astype(float), y), X, y, 1e-9)
    assert oracle.objective(model, X, y, 1e-9) <= best * (1 + 1e-9)


@pytest.mark.parametrize("alpha", [1e-7, 1e-3])
def test_many_classes_and_a_rare_one(alpha):
    X, y = oracle.sample(2500, 40, 10, signal=3)
    X[:, :10] = X[:, :10] > 2
    y[np.flatnonzero(y == 9)[4:]] = 0
    check(X * np.logspace(-1, 2, 40), y, alpha)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("giant", [1, 1e7])
def test_more_columns_than_rows(classes, giant):
    X, y = oracle.sample(40, 150, classes)
    X[:, :2] *= giant
    check(X + 5, y, 1e-3)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("C", [0.1, 100])
@pytest.mark.parametrize("intercept", [True, False])
def test_wide_sparse_rows(classes, C, intercept):
    X, y = oracle.words(classes=classes)
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    peer = linear_model.LogisticRegression(alpha=1 / C, fit_intercept=intercept, solver="newton-cg")
    alpha = 1 / (C * weights.sum())
    best = oracle.objective(peer.set_params(tol=1e-10).fit(X, y, weights), X, y, alpha, weights)
    for solver in ("auto", "dual", "newton-cg", "lbfgs"):
        model = LogisticRegression(C=C, fit_intercept=intercept, solver=solver).fit(X, y, weights)
        reached = oracle.objective(model, X, y, alpha, weights)
        assert reached <= best * (1 + 1e-6)
        assert model.report_.objective == pytest.approx(reached, rel=1e-6)


def test_wide_sparse_rows_beside_a_column_in_raw_units():
    X, y = oracle.words()
    X = scipy.sparse.hstack([X, 1e5 * (y + np.sin(np.arange(400)))[:, None] + 1e6], format="csr")
    model = LogisticRegression().fit(X, y)
    rows = np.linalg.qr(X[:, :-1].toarray().T, mode="r").T  # the same problem, in 400 columns
    best = oracle.optimum(np.c_[rows, X[:, [-1]].toarray()], y, 1 / 400)
    assert oracle.objective(model, X, y, 1 / 400) <= best * (1 + 1e-6)


def test_a_tight_tolerance_gives_more_digits():
    X, y = oracle.words()
    model = LogisticRegression(tol=1e-10).fit(X, y)
    assert oracle.gradient_bound(model, X, y, 1 / len(y)) < 1e-16


def agree(X, y, solver="newton-cholesky"):
    peer = linear_model.LogisticRegression(solver=solver, tol=1e-10, max_iter=1000).fit(X, y)
    ours = LogisticRegression().fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=2e-3)
    tight = LogisticRegression(tol=1e-10).fit(X, y)
    np.testing.assert_allclose(tight.coef_, peer.coef_, atol=1e-5)
    np.testing.assert_allclose(tight.intercept_, peer.intercept_, atol=1e-4)


def test_agrees_with_scikit_learn_on_a9a(data):
    agree(*load_svmlight_file(data / "libsvm/a9a.train.libsvm"))


def test_agrees_with_scikit_learn_on_wine(data):
    table = np.loadtxt(data / "tables/winequality-red.csv", delimiter=";", skiprows=1)
    agree(table[:, :-1], table[:, -1])


def test_an_iteration_limit_is_reported():
    X, y = oracle.sample(signal=5)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LogisticRegression(max_iter=1).fit(X, y)
    assert not model.report_.converged
    assert model.report_.error > 1e-9
    assert model.n_iter_[0] == 1


@pytest.mark.skipif(not FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_agrees_with_scikit_learn_on_fashion_mnist():
    pixels, labels = (
        np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=skip)
        for name, skip in (("t10k-images-idx3-ubyte.gz", 16), ("t10k-labels-idx1-ubyte.gz", 8))
    )
    agree(pixels.reshape(-1, 784)[:400] / 255, labels[:400], "newton-cg")
