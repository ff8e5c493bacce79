import pickle

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from sklearn import linear_model
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from ogive import InputError, LinearRegression, LogisticRegression
from ogive.errors import OgiveWarning

X, Y = oracle.sample(300, 3, 3)
FRAME = pd.DataFrame(X, columns=list("abc"))


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), LinearRegression(), LinearRegression(alpha=0.01)], ids=repr
)
def test_scikit_learn_checks(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize(
    "options",
    [
        {"C": 0.03},
        {"C": np.inf},
        {"class_weight": "balanced"},
        {"class_weight": {1: 4}, "fit_intercept": False},
        {"solver": "saga", "max_iter": 1000, "random_state": 3},
    ],
)
@pytest.mark.parametrize("y", [Y, Y % 2])
def test_changing_the_import_gives_the_same_model(options, y):
    weights = 1 + np.arange(300) % 3
    peer = linear_model.LogisticRegression(**{"solver": "newton-cg", "tol": 1e-12} | options)
    model = LogisticRegression(**options).fit(X, y, weights)
    peer.fit(X, y, weights)
    for name in ("coef_", "intercept_"):
        np.testing.assert_allclose(
            getattr(model, name), getattr(peer, name), atol=2e-5, strict=True
        )
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        np.testing.assert_allclose(getattr(model, method)(X), getattr(peer, method)(X), atol=1e-4)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["z", "m", "a"]),
        np.array(["z", "m", "a"], object),
        np.array([2**62 + 1, 2**62, -7]),
        np.array([3.0, 2.0, 1.0]),
        np.array(["2021", "2020", "2019"], "datetime64[Y]"),
        np.array([True, False, False]),
    ],
)
def test_labels_come_back_in_their_own_type(labels):
    model = LogisticRegression().fit(X, labels[Y])
    classes, codes = np.unique(labels[Y], return_inverse=True)
    expected = classes[LogisticRegression().fit(X, codes).predict(X)]
    np.testing.assert_array_equal(model.predict(X), expected, strict=True)


def test_grid_search_in_a_pipeline_then_pickle():
    def search(estimator):
        pipeline = make_pipeline(StandardScaler(), estimator)
        grid = {"logisticregression__C": [0.001, 0.1, 10]}
        return GridSearchCV(pipeline, grid, scoring="neg_log_loss").fit(FRAME, Y)

    ours, peer = search(LogisticRegression()), search(linear_model.LogisticRegression(tol=1e-9))
    assert ours.best_score_ == pytest.approx(peer.best_score_, rel=1e-6)
    restored = pickle.loads(pickle.dumps(ours))
    np.testing.assert_array_equal(restored.predict_proba(FRAME), ours.predict_proba(FRAME))


@pytest.mark.parametrize("library", [lambda frame: frame, pl.from_pandas])
def test_columns_are_matched_by_name(library):
    model = LogisticRegression().fit(library(FRAME), Y)
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    shuffled = library(FRAME[["c", "a", "b"]].assign(note="extra"))
    np.testing.assert_allclose(model.predict_proba(shuffled), model.predict_proba(X))
    with pytest.raises(InputError, match=r"lacks columns .*\['b'\]"):
        model.predict(library(FRAME[["a", "c"]]))
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


@pytest.mark.parametrize("library", [lambda frame: frame, pl.from_pandas])
@pytest.mark.parametrize("estimator", [LogisticRegression, LinearRegression])
def test_categorical_columns_are_their_indicators(library, estimator):
    levels = np.array(["red", "green", "blue"])[(Y + (X[:, 0] > 0)) % 3]
    frame = FRAME.assign(b=pd.Categorical(levels, ["red", "unused", "green", "blue"]))
    indicators = np.c_[X[:, 0], levels[:, None] == ["blue", "green", "red"], X[:, 2]]
    model = estimator(alpha=0.01).fit(library(frame), Y)
    expected = estimator(alpha=0.01).fit(indicators, Y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    np.testing.assert_allclose(model.predict(library(frame)), expected.predict(indicators))
    with pytest.warns(OgiveWarning, match="300 rows have a level of 'b'"):
        unseen = model.predict(library(frame.assign(b="pink")))
    np.testing.assert_allclose(unseen, expected.predict(indicators * [1, 0, 0, 0, 1]))
    with pytest.raises(InputError, match="NaN at row 4, column 'c'"):
        model.fit(library(frame.assign(c=frame.c.where(frame.index != 4))), Y)


def test_a_warm_start_at_the_optimum_takes_no_step():
    model = LogisticRegression(warm_start=True).fit(X, Y)
    assert model.n_iter_[0] > 0
    assert model.fit(X, Y).n_iter_[0] == 0


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(200, 12), (15, 40), (3, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_positive_coefficients_fit_as_well_as_scikit_learns(shape, fit_intercept, seed):
    random = np.random.default_rng(seed)
    Z = random.normal(size=shape) + 3 * random.normal(size=(shape[0], 1)) + 5
    Z[:, -1] = Z[:, 0]
    y = Z @ random.normal(size=(shape[1], 2)) + random.normal(size=(shape[0], 2))
    weights, units = random.integers(1, 6, shape[0]), np.logspace(-4, 6, shape[1])
    options = {"positive": True, "fit_intercept": fit_intercept}
    peer = linear_model.LinearRegression(**options).fit(Z, y, weights)
    model = LinearRegression(**options).fit(Z * units, y, weights)
    assert model.coef_.min() >= 0
    np.testing.assert_allclose(model.predict(Z * units), peer.predict(Z), atol=1e-7)


def test_a_model_made_of_assigned_coefficients():
    peer, model = linear_model.LogisticRegression().fit(X, Y), LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = peer.coef_, peer.intercept_, peer.classes_
    np.testing.assert_allclose(model.predict_proba(FRAME), peer.predict_proba(X))
    with pytest.raises(InputError, match="expecting 3 features"):
        model.predict(X[:, :2])
    assert model.partial_fit(X, Y).n_features_in_ == 3
    line = LinearRegression()
    line.coef_, line.intercept_ = [1, 2, np.nan], 4
    with pytest.raises(InputError, match="coef_ or intercept_ contains NaN"):
        line.predict(X)
    line.coef_[2] = 3
    np.testing.assert_allclose(line.predict(X), X @ [1, 2, 3] + 4)


def test_sparse_storage_of_coefficients_changes_no_prediction():
    model = LogisticRegression().fit(X, Y)
    coef, expected = model.coef_, model.predict_proba(X)
    assert model.sparsify().coef_.nnz == coef.size
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    np.testing.assert_array_equal(model.densify().coef_, coef)


@pytest.mark.parametrize("name", ["fit_intercept", "positive"])
def test_a_string_is_not_taken_for_true(name):
    with pytest.raises(InputError, match=f"{name} must be True or False"):
        LinearRegression(**{name: "False"}).fit(X, Y)


def test_a_frame_of_numbers_beside_booleans_is_the_same_matrix():
    X, y = oracle.sample()
    frame = pd.DataFrame(X).astype({0: bool, 1: int, 2: "float32"})
    expected = LogisticRegression().fit(frame.to_numpy(float), y).coef_
    np.testing.assert_allclose(LogisticRegression().fit(frame, y).coef_, expected, rtol=1e-9)


@pytest.mark.parametrize("names", [[0, 1, 2], ["a", "b", "c"]])
def test_score_is_scikit_learns_accuracy(names):
    X, codes = oracle.sample(classes=3)
    y, weights = np.array(names)[codes], 1 + X[:, 0] ** 2
    for seen in (codes >= 0, codes < 2):
        model = LogisticRegression().fit(X[seen], y[seen])
        expected = accuracy_score(y, model.predict(X), sample_weight=weights)
        assert model.score(X, y, weights) == pytest.approx(expected)


def test_select_from_model_keeps_what_a_lasso_keeps():
    X, _ = oracle.sample()
    y = X @ [9, 1, 0, 0.5, 0]
    kept = SelectFromModel(LinearRegression(0.05, l1_ratio=1)).fit(X, y).get_support()
    assert kept.tolist() == [True, True, False, True, False]
