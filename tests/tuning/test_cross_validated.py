import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import linear_model, model_selection
from sklearn.metrics import get_scorer, log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks
from tuning_cases import problem, text_rows

import ogive
from ogive import LinearRegressionCV, LogisticRegressionCV

CS = np.logspace(-3, 2, 6)
ALPHAS = np.logspace(-3, 1, 5)


def text_arrays(n_rows):
    X, _, y = text_rows("logistic", n_rows)
    return X, y[:, 0]


def arrays(name, n_rows=150, n_columns=6, **options):
    block = problem(name, n_rows, n_columns, **options)[1]
    return block.design.dense, block.targets[:, 0]


@parametrize_with_checks([LogisticRegressionCV(alphas=4, cv=3), LinearRegressionCV(4, cv=3)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("name", "scoring"),
    [("logistic", s) for s in (None, "accuracy", "roc_auc")]
    + [("softmax", s) for s in ("neg_log_loss", "f1_macro")],
)
def test_logistic_scores_are_scikit_learns(name, scoring):
    X, y = arrays(name)
    weights = np.random.default_rng(0).random(len(y))
    ours = LogisticRegressionCV(Cs=CS, scoring=scoring).fit(X, y, weights)
    peer = linear_model.LogisticRegressionCV(
        Cs=CS, scoring=scoring or "neg_log_loss", l1_ratios=[0], solver="newton-cholesky",
        tol=1e-12,
    ).fit(X, y, weights)  # fmt: skip
    np.testing.assert_allclose(ours.scores_, peer.scores_, rtol=1e-5)
    assert ours.C_ == peer.C_
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-5)
    if scoring:
        assert ours.score(X, y) == pytest.approx(peer.score(X, y))


@pytest.mark.parametrize("name", ["logistic", "softmax"])
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize(
    "options",
    [{"l1_ratios": np.r_[0.2, 0.7], "refit": False, "fit_intercept": False}, {}],
)
@pytest.mark.filterwarnings("ignore:.*use_legacy_attributes:FutureWarning")
def test_logistic_attributes_are_scikit_learns(name, legacy, options):
    X, y = arrays(name, 80, 3)
    options = options | {"Cs": [3, 0.3], "cv": 3, "scoring": "neg_log_loss"}
    ours = LogisticRegressionCV(use_legacy_attributes=legacy, **options).fit(X, y)
    peer = linear_model.LogisticRegressionCV(
        solver="saga", tol=1e-9, max_iter=10_000, use_legacy_attributes=legacy, **options
    ).fit(X, y)
    assert ours.n_iter_.shape == peer.n_iter_.shape
    for key in ("coefs_paths_", "scores_", "coef_", "intercept_", "C_", "Cs_"):
        own, theirs = getattr(ours, key), getattr(peer, key)
        if isinstance(theirs, dict):
            assert own.keys() == theirs.keys()
            own, theirs = list(own.values()), list(theirs.values())
        np.testing.assert_allclose(own, theirs, atol=2e-3, err_msg=key, strict=True)
    assert {key for key in vars(peer) if key[0] != "_" == key[-1]} <= set(dir(ours))


def test_the_folds_models_are_in_the_order_of_a_frames_columns():
    X, y = arrays("logistic", 90, 2)
    frame = pd.DataFrame({"g": pd.Categorical(list("xyz") * 30), "a": X[:, 0], "b": X[:, 1]})
    search = LogisticRegressionCV(Cs=[1.0], cv=[(np.arange(60), np.arange(60, 90))]).fit(frame, y)
    single = ogive.LogisticRegression().fit(frame[:60], y[:60])
    expected = np.c_[single.coef_, single.intercept_]
    np.testing.assert_allclose(search.coefs_paths_[0, 0, 0], expected, atol=1e-3)


def test_auc_counts_ties_as_half():
    X, y = arrays("logistic", 200, 2)
    ours = LogisticRegressionCV(Cs=2, scoring="roc_auc").fit(X.round(), y)
    by_scorer = LogisticRegressionCV(Cs=2, scoring=get_scorer("roc_auc")).fit(X.round(), y)
    np.testing.assert_allclose(ours.scores_, by_scorer.scores_)


@pytest.mark.parametrize(
    ("name", "scoring"),
    [("logistic", s) for s in ("f1", "precision", "recall", "f1_macro")]
    + [("softmax", s) for s in ("balanced_accuracy", "precision_macro", "f1_weighted")],
)
@pytest.mark.parametrize("first_label", [0, 1])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_rates_are_scikit_learns(name, scoring, first_label):
    X, y = arrays(name, 45)
    weights, cv = np.random.default_rng(0).integers(0, 3, 45), model_selection.KFold(5)
    ours, by_scorer = (
        LogisticRegressionCV(Cs=3, cv=cv, scoring=s).fit(X, y + first_label, weights)
        for s in (scoring, get_scorer(scoring))
    )
    np.testing.assert_allclose(ours.scores_, by_scorer.scores_)


def test_a_held_out_row_of_a_rare_column_is_scored_as_by_a_separate_fit():
    X, y = arrays("softmax", 900, 4)
    rare = np.r_[np.flatnonzero(y[:600] == 0)[:4], 600 + np.flatnonzero(y[600:] == 1)[0]]
    X = np.c_[X, 30 * np.isin(np.arange(900), rare)]
    search = LogisticRegressionCV(Cs=[1, 100, 1e4], cv=[(np.arange(600), np.arange(600, 900))])
    for C, score in zip(search.Cs, search.fit(X, y).scores_[0, 0], strict=True):
        model = ogive.LogisticRegression(C=C, tol=1e-7).fit(X[:600], y[:600])
        assert -score == pytest.approx(log_loss(y[600:], model.predict_proba(X[600:])), rel=2e-3)


def test_elastic_net_is_scikit_learns():
    X, y = arrays("squared", 80, 20)
    ours = LinearRegressionCV(ALPHAS[::-1], l1_ratio=[0.3, 1]).fit(X, y)
    peer = linear_model.ElasticNetCV(alphas=ALPHAS, l1_ratio=[0.3, 1], tol=1e-12).fit(X, y)
    np.testing.assert_allclose(ours.mse_path_, peer.mse_path_, rtol=1e-4)
    assert {key for key in vars(peer) if key[0] != "_" == key[-1]} <= set(dir(ours))
    assert (ours.alpha_, ours.l1_ratio_) == (peer.alpha_, peer.l1_ratio_)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-4)


@pytest.mark.parametrize("shape", ["tall", "wide", "sparse", "units"])
@pytest.mark.parametrize(
    "cv", [model_selection.GroupKFold(3), model_selection.TimeSeriesSplit(3, gap=2)]
)
@pytest.mark.parametrize("name", ["squared", "logistic"])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_each_score_is_that_of_a_separate_fit(name, cv, shape):
    X, y = arrays(name, 90, 200 if shape == "wide" else 5)
    if shape == "sparse":
        X = sp.hstack([X, sp.random_array((90, 5000), density=0.004, rng=0)]).tocsr()
    elif shape == "units":
        X = np.c_[X * [1e7, 1e-3, 1, 1, 1] + [1.7e9, 0, 0, 0, 0], X[:, 2]]
    groups = np.arange(90) % 7
    search, single, scoring = {
        "squared": (LinearRegressionCV, ogive.LinearRegression, "neg_mean_squared_error"),
        "logistic": (LogisticRegressionCV, ogive.LogisticRegression, "neg_log_loss"),
    }[name]
    ours = search(alphas=ALPHAS, cv=cv).fit(X, y, groups=groups)
    _, expected = model_selection.validation_curve(
        single(tol=1e-6), X, y, param_name="alpha", param_range=ALPHAS,
        groups=groups, cv=cv, scoring=scoring,
    )  # fmt: skip
    np.testing.assert_allclose(ours.scores_[:, 0], expected.T, rtol=2e-3)


@pytest.mark.parametrize("name", ["squared", "logistic", "softmax"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_weights_are_repeated_rows(name, l1_ratio):
    X, y = arrays(name, 90)
    counts, folds = np.random.default_rng(0).integers(0, 6, 90), np.arange(90) % 3
    copies = np.repeat(np.arange(90), counts)

    def search(folds):
        cv = model_selection.PredefinedSplit(folds)
        if name == "squared":
            return LinearRegressionCV(8, l1_ratio=l1_ratio, cv=cv)
        return LogisticRegressionCV(alphas=8, l1_ratios=[l1_ratio], cv=cv, class_weight="balanced")

    weighted = search(folds).fit(X, y, counts)
    repeated = search(folds[copies]).fit(X[copies], y[copies])
    np.testing.assert_allclose(weighted.scores_, repeated.scores_, rtol=5e-4)
    assert weighted.alpha_ == pytest.approx(repeated.alpha_)
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-4)


@pytest.mark.parametrize("name", ["logistic", "softmax"])
@pytest.mark.parametrize("scoring", [None, "accuracy", "f1_macro"])
def test_a_class_may_be_missing_from_a_fold(name, scoring):
    X, y = arrays(name, 80)
    order = y.argsort()
    cv = model_selection.TimeSeriesSplit(4)
    model = LogisticRegressionCV(Cs=CS, cv=cv, scoring=scoring).fit(X[order], y[order])
    assert np.abs(model.scores_).max() < 12
    assert list(model.classes_) == sorted(set(y))


def test_one_standard_error_takes_the_strongest_penalty_within_it():
    X, y = arrays("squared", 100, 30)
    best = LinearRegressionCV(l1_ratio=1).fit(X, y)
    simple = LinearRegressionCV(l1_ratio=1, one_standard_error=True).fit(X, y)
    scores = best.scores_[:, 0]
    means, top = scores.mean(axis=0), scores.mean(axis=0).argmax()
    within = means >= means[top] - scores[:, top].std(ddof=1) / np.sqrt(5)
    assert simple.alpha_ == best.alphas_[within].max() > best.alpha_
    assert np.count_nonzero(simple.coef_) < np.count_nonzero(best.coef_)


def test_a_scorer_gets_a_working_model_and_the_frames_rows():
    X, y = arrays("logistic")
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(g=pd.Categorical(list("xyz") * 50))
    labels = np.array(["no", "yes"])[y.astype(int)]

    def scorer(model, rows, truth):
        return -log_loss(truth, model.predict_proba(rows.copy()))

    by_scorer = LogisticRegressionCV(Cs=CS, scoring=scorer).fit(frame, labels)
    np.testing.assert_allclose(by_scorer.scores_, LogisticRegressionCV(Cs=CS).fit(frame, y).scores_)


def test_scorers_see_offsets():
    X, y = arrays("squared")
    offset = np.random.default_rng(0).normal(size=150) * 9
    search = LinearRegressionCV(ALPHAS, scoring="neg_mean_absolute_error")
    expected = search.fit(X, y).scores_
    np.testing.assert_allclose(search.fit(X, y + offset, offset=offset).scores_, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": 3, "alphas": 3}, "not both"),
        ({"Cs": [1, 0]}, "Cs must be"),
        ({"alphas": [0.1, np.nan]}, "alphas must be"),
        ({"alphas": [0.1, np.inf]}, "alphas must be"),
        ({"alphas": []}, "alphas must be"),
        ({"l1_ratios": [2]}, "l1_ratio must be"),
        ({"cv": [([0, 999], [1])]}, "cv must give"),
        ({"cv": []}, "no folds"),
        ({"scoring": ["accuracy"]}, "scoring must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ogive.InputError, match=message):
        LogisticRegressionCV(**options).fit(*arrays("logistic"))


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("name", ["squared", "logistic", "softmax"])
def test_auto_is_as_good_as_a_grid(name, l1_ratio):
    X, y = arrays(name, 4600, 25)
    single = ogive.LinearRegression if name == "squared" else ogive.LogisticRegression

    def test_loss(alpha):
        model = single(alpha=alpha, l1_ratio=l1_ratio).fit(X[:600], y[:600])
        if name == "squared":
            return model, np.mean((model.predict(X[600:]) - y[600:]) ** 2)
        return model, log_loss(y[600:], model.predict_proba(X[600:]))

    model, loss = test_loss("auto")
    assert loss < 1.015 * min(test_loss(alpha)[1] for alpha in np.logspace(-4, -1, 10))
    assert loss == pytest.approx(test_loss(model.alpha_)[1], rel=1e-4)
    assert model.held_out_.keys() >= {"method", "r2" if name == "squared" else "accuracy"}
    assert not hasattr(model.set_params(alpha=0.1).fit(X, y), "held_out_")


def test_the_validation_curve_shows_the_scores_and_the_choice():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    from ogive.plots import validation_curve

    X, y = arrays("logistic")
    model = LogisticRegressionCV(alphas=ALPHAS).fit(X, y)
    curve, choice = validation_curve(model, ax=figure.subplots()).lines
    np.testing.assert_allclose(curve.get_xydata(), np.c_[ALPHAS, -model.scores_.mean(axis=0)[0]])
    assert choice.get_xdata()[0] == model.alpha_
    with pytest.raises(ogive.InputError, match="no curve"):
        validation_curve(ogive.LogisticRegression().fit(X, y))


@pytest.mark.parametrize(("name", "width"), [("logistic", 4), ("logistic", 50), ("softmax", 4)])
@pytest.mark.parametrize("case", ["rare levels", "separable", "offset", "outlier", "collinear"])
def test_folds_fitted_together_are_fitted_well(name, width, case):
    X, y = arrays(name, 200, width, signal=500 if case == "separable" else 2)
    random, offset = np.random.default_rng(1), None
    if case == "rare levels":
        X = np.c_[X, np.eye(25)[(25 * random.random(200) ** 3).astype(int)]]
    elif case == "offset":
        offset = random.normal(size=(200, 1 if name == "logistic" else 4))
    elif case == "outlier":
        X = np.r_[1e3 * X[:1], X[1:]]
    elif case == "collinear":
        X = np.c_[1e6 * X[:, 2:3] + X[:, :2], 1e6 * X[:, 2]]
    folds = list(model_selection.KFold(3).split(X))
    search = LogisticRegressionCV(Cs=5, cv=folds).fit(X, y, offset=offset)
    for scores, (train, test) in zip(search.scores_[:, 0], folds, strict=True):
        shifts = [None if offset is None else offset[rows] for rows in (train, test)]
        for C, score in zip(search.Cs_, scores, strict=True):
            model = ogive.LogisticRegression(C=C, tol=1e-7).fit(X[train], y[train], None, shifts[0])
            logs = model.predict_log_proba(X[test], shifts[1])
            assert score == pytest.approx(
                logs[np.arange(len(test)), y[test].astype(int)].mean(), 2e-3
            )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0, 0.7])
@pytest.mark.parametrize("cv", [12, model_selection.ShuffleSplit(2, random_state=0)])
def test_least_squares_with_every_option(intercept, l1_ratio, cv):
    X, y = arrays("squared", 120, 4)
    X, y = np.c_[X + 5, np.ones(120)], np.c_[y + 100, y**2]
    options = {"l1_ratio": l1_ratio, "fit_intercept": intercept, "penalty_factors": [0, 1, 2, 1, 1]}
    _, expected = model_selection.validation_curve(
        ogive.LinearRegression(tol=1e-7, **options), X, y, param_name="alpha",
        param_range=ALPHAS[1:3], cv=cv, scoring="neg_mean_squared_error",
    )  # fmt: skip
    ours = LinearRegressionCV(ALPHAS[1:3], cv=cv, **options).fit(X, y)
    np.testing.assert_allclose(ours.scores_[:, 0], expected.T, rtol=1e-3)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_squared_error_from_sums_is_that_from_rows(l1_ratio):
    X, y = arrays("squared", 300, 4)
    random = np.random.default_rng(0)
    X = sp.csr_array(np.c_[X, np.eye(30)[random.integers(30, size=300)]])
    weights, offset = random.random(300) * (np.arange(300) >= 60), random.normal(size=300)

    def scorer(model, rows, truth, sample_weight):
        return -np.average((model.predict(rows) - truth) ** 2, weights=sample_weight)

    by_sums, by_rows = (
        LinearRegressionCV(ALPHAS, l1_ratio=l1_ratio, scoring=s).fit(X, y + 1e6, weights, offset)
        for s in (None, scorer)
    )
    assert np.isnan(by_sums.scores_[0]).all()  # the first fold has no weight
    np.testing.assert_allclose(by_sums.scores_, by_rows.scores_, rtol=1e-4)


@pytest.mark.parametrize("n_columns", [4, 90])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_leave_one_out_is_that_of_listed_folds(n_columns, l1_ratio):
    X, y = arrays("squared", 25, n_columns)
    cv = model_selection.LeaveOneOut()
    ours, listed = (
        LinearRegressionCV(ALPHAS, l1_ratio=l1_ratio, cv=own).fit(X, y) for own in (cv, cv.split(X))
    )
    np.testing.assert_allclose(ours.scores_, listed.scores_, rtol=1e-6)


def test_r2_is_scikit_learns():
    X, y = arrays("squared")
    y, weights = np.c_[y, 9 * y**2], np.random.default_rng(0).random(150)
    ours, by_scorer = (
        LinearRegressionCV(ALPHAS, scoring=s).fit(X, y, weights) for s in ("r2", get_scorer("r2"))
    )
    np.testing.assert_allclose(ours.scores_, by_scorer.scores_)


@pytest.mark.parametrize("case", ["plain", "weights", "no intercept", "twins", "sorted", "units"])
def test_text_folds_fitted_side_by_side_are_at_their_optimum(case):
    X, y = text_arrays(600)
    weights, intercept = np.ones(600), case != "no intercept"
    if case == "weights":
        weights = np.random.default_rng(0).integers(0, 4, 600) * (1 + 30 * y)
    elif case == "twins":  # under a faint penalty these are left to separate fits
        X, y = 20 * X[np.r_[:500, :100]], np.r_[y[:500], 1 - y[:100]]
    elif case == "sorted":  # the first fold never sees class 1
        y = 1.0 * (np.arange(600) < 50)
    elif case == "units":
        X = sp.hstack(
            [X, 1e4 * (np.arange(600) % 97 == 0)[:, None], 300 + X[:, [0]].toarray()], "csr"
        )
    folds = list(model_selection.KFold(3).split(X))
    options = {"Cs": [0.01, 0.3, 10, 300, 1e3, 3e3], "cv": folds, "fit_intercept": intercept}
    search = LogisticRegressionCV(n_jobs=1, **options).fit(X, y, weights)
    assert np.array_equal(
        search.scores_, LogisticRegressionCV(**options).fit(X, y, weights).scores_
    )
    train = folds[1][0]
    X, y, weights = X[train], y[train], weights[train]
    for C, (model,) in zip(search.Cs_, search.coefs_paths_[1, 0], strict=True):
        exact = ogive.LogisticRegression(C=C, fit_intercept=intercept, solver="newton-cg", tol=1e-6)
        best = exact.fit(X, y, weights).report_.objective * weights.sum()
        coef = model[: X.shape[1]]
        u = X @ coef + intercept * model[-1]
        assert weights @ (np.logaddexp(0, u) - y * u) + coef @ coef / (2 * C) < best * (1 + 1e-6)


@pytest.mark.parametrize(("ratios", "name"), [([1.0], "l1"), (np.array([0.2, 0.5]), "elasticnet")])
def test_the_penalty_is_named_for_a_grid_of_ratios(ratios, name):
    X = np.random.default_rng(0).normal(size=(50, 3))
    model = LinearRegressionCV(l1_ratio=ratios)
    assert model.penalty == model.fit(X, X[:, 0] + np.sin(X[:, 1])).penalty == name
