"""Numeric inputs on which other tools give a wrong answer."""

import tracemalloc

import numpy as np
import oracle
import pytest
import scipy.sparse
from scipy.special import expit

from ogive import ConvergenceWarning, LinearRegression, LogisticRegression
from ogive.core import memory
from ogive.errors import TooLargeError

RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(size=(500, 2))
Y = (RANDOM.random(500) < expit(Z.sum(axis=1))).astype(int)


def same_model(one, other, tolerance=1e-4):
    np.testing.assert_allclose(one.coef_, other.coef_, atol=tolerance)
    np.testing.assert_allclose(one.intercept_, other.intercept_, atol=tolerance)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("mean", "spread"), [(1.7e9, 1e6), (1.7e9, 100), (0, 1e100), (0, 1e-100), (1.7e18, 1e15)]
)
def test_units_do_not_change_the_optimum(layout, mean, spread):
    model = LogisticRegression(C=np.inf).fit(layout(Z * [spread, 1] + [mean, 0]), Y)
    assert model.report_.objective == pytest.approx(oracle.optimum(Z, Y, 0), rel=1e-8)


def test_least_squares_in_mixed_units():
    X = Z * [1e7, 1]
    assert LinearRegression().fit(X, Z.sum(axis=1)).score(X, Z.sum(axis=1)) == pytest.approx(1)


def rare_level(n):
    X, y = oracle.sample(n, 20)
    X[:, 0] = 0
    X[5:8, 0], y[5:8] = 1, 1
    return X, y


def by_a_combination():
    X, y = rare_level(500)
    X[:, 0] += 3 * X[:, 1]
    return X, y


def one_class_apart():
    X, y = oracle.sample(classes=2)
    return X, np.where(X[:, 0] > 1, 2, y)


SEPARATED = {
    "complete": lambda: ([[0], [1], [2], [3]], [0, 0, 1, 1]),
    "quasi-complete": lambda: ([[0], [0], [1], [1]], [0, 1, 1, 1]),
    "rare level": lambda: rare_level(500),
    "rare level in tall data": lambda: rare_level(200_000),
    "combination": by_a_combination,
    "one class of three": one_class_apart,
    "wide": lambda: oracle.sample(30, 100),
    "words": oracle.words,
}


@pytest.mark.parametrize("kind", SEPARATED)
@pytest.mark.parametrize("options", [{}, {"tol": 1e-12}, {"tol": 1e-2}, {"solver": "newton-cg"}])
def test_separation_is_never_called_converged(kind, options):
    with pytest.warns(ConvergenceWarning, match="no finite estimate"):
        model = LogisticRegression(C=np.inf, **options).fit(*SEPARATED[kind]())
    assert not model.report_.converged
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize(
    "kind", ["complete", "quasi-complete", "combination", "one class of three"]
)
def test_any_penalty_gives_separated_classes_an_optimum(kind):
    X, y = map(np.array, SEPARATED[kind]())
    model = LogisticRegression(alpha=1e-10).fit(X, y)
    assert oracle.objective(model, X, y, 1e-10) <= oracle.optimum(X, y, 1e-10) * (1 + 1e-9)


def test_correlated_float32_rows_give_the_float64_answer_with_no_copy():
    X, _ = oracle.sample(500_000, 30)
    X = (X[:, :1] + 1e-3 * X).astype(np.float32)
    y = X.astype(float) @ np.cos(np.arange(30)) * 1e3 + RANDOM.normal(size=len(X))
    labels = y > np.median(y)
    for estimator, target in ((LinearRegression, y), (LogisticRegression, labels)):
        wide = estimator().fit(X.astype(float), target)
        narrow = estimator().fit(X, target)
        np.testing.assert_allclose(narrow.coef_, wide.coef_, rtol=1e-9)
        tracemalloc.start()
        estimator(n_jobs=2).fit(X, target)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 0.25 * X.nbytes


def scrambled(X):
    """CSR with 64-bit indices, in no order, and every entry split in two."""
    X = scipy.sparse.csr_array(X)
    places = np.concatenate(
        [
            RANDOM.permutation(np.tile(np.arange(*ends), 2))
            for ends in np.c_[X.indptr[:-1], X.indptr[1:]]
        ]
    )
    out = scipy.sparse.csr_array((X.data[places] / 2, X.indices[places], 2 * X.indptr), X.shape)
    out.indices, out.indptr = out.indices.astype(np.int64), out.indptr.astype(np.int64)
    return out


LAYOUTS = {
    name: getattr(scipy.sparse, name)
    for name in ["csr_matrix", "csc_array", "coo_array", "lil_array", "dok_array", "bsr_array"]
} | {
    "scrambled": scrambled,
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "sparse integers": lambda X: scipy.sparse.csr_array(X.astype(int)),
    "big-endian": lambda X: X.astype(">f8"),
    "list": np.ndarray.tolist,
    "some columns": lambda X: np.c_[X, X][:, : X.shape[1]],
    "some fortran rows": lambda X: np.asfortranarray(np.r_[X, X])[: len(X)],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("p", "classes"), [(1, 2), (7, 2), (7, 3)])
def test_storage_does_not_change_the_answer(layout, p, classes):
    X, y = oracle.sample(203, p, classes)
    X = np.round(X)
    other = LAYOUTS[layout](X)
    for estimator in (LogisticRegression, LinearRegression):
        expected, model = estimator().fit(X, y), estimator().fit(other, y)
        same_model(model, expected)
        np.testing.assert_allclose(model.predict(other), model.predict(X), atol=1e-12)


def test_duplicate_entries_in_wide_rows():
    X, y = oracle.words()
    twice = scrambled(X)
    before = twice.indices.copy()
    same_model(LogisticRegression().fit(twice, y), LogisticRegression().fit(X, y), 1e-12)
    np.testing.assert_array_equal(twice.indices, before)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
@pytest.mark.parametrize("classes", [2, 4])
def test_weights_are_repeated_rows(class_weight, classes):
    X, y = oracle.sample(classes=classes)
    weights = RANDOM.integers(0, 6, len(y)) * (y != 3)
    X[weights == 0] = 1e30
    model = LogisticRegression(class_weight=class_weight).fit(X, y, weights)
    rows = np.repeat(np.arange(len(y)), weights)
    same_model(model, LogisticRegression(class_weight=class_weight).fit(X[rows], y[rows]))


def test_the_intercept_is_never_penalised():
    model = LogisticRegression(C=1e-4).fit(np.zeros((10, 1)), [0] + [1] * 9)
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(0.9)


@pytest.mark.parametrize("classes", [2, 3])
def test_huge_scores_stay_finite(classes):
    X, y = oracle.sample(classes=classes)
    model = LogisticRegression().fit(X, y)
    logs, shares = model.predict_log_proba(1e4 * X), model.predict_proba(1e4 * X)
    assert logs.min() < -1000
    assert np.isfinite(logs).all()
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-15)
    np.testing.assert_allclose(np.exp(logs), shares, atol=1e-15)


@pytest.mark.parametrize("classes", [2, 3])
def test_offsets_of_a_thousand_are_undone(classes):
    X, y = oracle.sample(classes=classes)
    plain = LogisticRegression(C=np.inf).fit(X, y)
    offset = np.outer(1000 + 1000 * X[:, 0], [1] if classes == 2 else [1, 0, -1])
    shifted = LogisticRegression(C=np.inf).fit(X, y, offset=offset)
    np.testing.assert_allclose(shifted.predict_proba(X, offset), plain.predict_proba(X), atol=1e-5)


def test_memory_mapped_input(tmp_path):
    for name, array in (("X", Z), ("y", Y.astype(float))):
        np.save(tmp_path / name, array)
    X, y = (np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in "Xy")
    for estimator in (LogisticRegression, LinearRegression):
        same_model(estimator().fit(X, y, 1 + y), estimator().fit(Z, Y, 1 + Y), 0)


def test_a_model_too_large_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 5 * 10**8)
    X = scipy.sparse.eye_array(200, 10**6, format="csr")
    with pytest.raises(TooLargeError, match=r"1,000,000 columns by 100 .* 0\.8 GB"):
        LogisticRegression().fit(X, np.arange(200) % 100)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("classes", [2, 3])
def test_soft_targets_are_weighted_rows(class_weight, classes):
    shares = RANDOM.dirichlet(np.arange(1, classes + 1), 500)
    model = LogisticRegression(class_weight=class_weight)
    model.fit(Z, shares[:, 1] if classes == 2 else shares)
    rows = np.repeat(Z, classes, axis=0), np.tile(np.arange(classes), 500), shares.ravel()
    same_model(model, LogisticRegression(class_weight=class_weight).fit(*rows))


def test_row_order_does_not_matter():
    X, y = oracle.words()
    rows = np.argsort(y)
    same_model(LogisticRegression().fit(X[rows], y[rows]), LogisticRegression().fit(X, y), 2e-3)


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "newton-cg", "gd", "sgd"])
@pytest.mark.parametrize("mean", [1e8, 1e12])
def test_an_exact_fit_of_targets_far_from_zero_is_converged(solver, mean):
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = LinearRegression(solver=solver).fit(X, mean + X[:, 0])
    assert model.report_.converged
    np.testing.assert_allclose(model.coef_, [1, 0], atol=1e-15 * mean)


def test_wide_sparse_rows_in_mixed_units_need_no_more_iterations_than_allowed():
    random = np.random.default_rng(0)
    columns = (12_000 * random.random(12_000) ** 3).astype(int)
    X = scipy.sparse.csr_array(
        (np.ones(12_000), (np.arange(400).repeat(30), columns)), (400, 12_000)
    )
    X, y = (
        X @ scipy.sparse.diags_array(10 ** random.uniform(-2, 3, 12_000)),
        random.normal(size=400),
    )
    model = LinearRegression(alpha=1e-5, fit_intercept=False).fit(X, y)
    shares = np.linalg.solve((X @ X.T).toarray() + 400 * 1e-5 * np.eye(400), y)
    assert model.report_.converged
    np.testing.assert_allclose(model.coef_, X.T @ shares, atol=1e-5 * np.abs(model.coef_).max())


@pytest.mark.parametrize("layout", [np.array, scipy.sparse.csr_array])
def test_wide_rows_that_differ_only_in_a_small_column_are_told_apart(layout):
    X = np.tile(np.linspace(1e5, 8e5, 12), (3, 1))
    X[1, 0], X[:, 1] = 0, [0, 0, 0.005]
    model = LinearRegression(fit_intercept=False).fit(layout(X), [5, 3, 4])
    np.testing.assert_allclose(model.predict(X), [5, 3, 4], atol=1e-6)


@pytest.mark.parametrize("seed", [2, 4, 6])
def test_rare_columns_in_large_units_that_a_sample_misses(seed):
    random = np.random.default_rng(seed)
    X = 1.0 * (random.random((40_000, 60)) < np.geomspace(3e-4, 0.3, 60))
    y = (4 * X @ random.normal(size=(60, 4)) + random.gumbel(size=(len(X), 4))).argmax(axis=1)
    X *= 10 ** random.uniform(-3, 4, 60)
    model, exact = (LogisticRegression(solver=name).fit(X, y) for name in ("auto", "newton"))
    ours, least = (oracle.objective(fit, X, y, 1 / len(y)) for fit in (model, exact))
    assert ours == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("correlation", [0, 0.99, 1 - 1e-7])
@pytest.mark.parametrize("n_rows", [600, 4000])
def test_broad_least_squares_keeps_every_digit(n_rows, correlation):
    random = np.random.default_rng(0)
    own, common = random.normal(size=(n_rows, 150)), random.normal(size=(n_rows, 1))
    X = np.sqrt(1 - correlation) * own + np.sqrt(correlation) * common
    y = X @ random.normal(size=150) + random.normal(size=n_rows)
    expected = np.linalg.lstsq(np.c_[X, np.ones(n_rows)], y)[0][:-1]
    assert np.abs(LinearRegression().fit(X, y).coef_ - expected).max() < 1e-10 * abs(expected).max()


@pytest.mark.parametrize("seed", [44, 46, 54, 57])
def test_collinear_levels_in_large_units_under_a_faint_penalty(seed):
    random, n = np.random.default_rng(seed), 1500
    X = np.c_[random.normal(size=n), np.eye(2)[(random.random(n) ** 3 * 2).astype(int)]]
    scores = 6 * X @ random.normal(size=(3, 8)) + 3 * random.normal(size=8)
    y = np.unique((scores + random.gumbel(size=(n, 8))).argmax(axis=1), return_inverse=True)[1]
    X, alpha = X * [2e-3, 1e4, 400], 1e-5 / n
    model = LogisticRegression(alpha=alpha).fit(X, y)
    assert oracle.objective(model, X, y, alpha) <= oracle.optimum(X, y, alpha) * (1 + 1e-9)
