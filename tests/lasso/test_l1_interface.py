"""The L1 penalty as users meet it: in the estimators, in `ogive.path` and in its plot."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from l1_reference import columns, targets, value_and_violation
from sklearn import linear_model

import ogive
from ogive.errors import ConvergenceWarning, InputError

rng = np.random.default_rng(0)
X = columns("sparse", rng, (300, 30)) * 3
NUMBERS = targets("squared", X, rng)[:, 0]
LABELS = targets("logistic", X, rng)[:, 0]
CLASSES = targets("softmax", X, rng).argmax(axis=1)


def tightly(estimator, *data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return estimator.set_params(tol=1e-11, max_iter=20_000).fit(*data, **options)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, sp.csr_array, sp.coo_array])
def test_least_squares_agrees_with_elastic_net(l1_ratio, layout):
    weights = np.arange(len(X)) % 4
    peer = linear_model.ElasticNet(0.05, l1_ratio=l1_ratio)
    tightly(peer, X, NUMBERS, sample_weight=weights)
    ours = ogive.LinearRegression(0.05, l1_ratio=l1_ratio).fit(layout(X), NUMBERS, weights)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-9)
    np.testing.assert_array_equal(ours.coef_ == 0, peer.coef_ == 0)
    assert ours.intercept_ == pytest.approx(peer.intercept_)


@pytest.mark.parametrize(("y", "l1_ratio"), [(LABELS, 1.0), (LABELS, 0.5), (CLASSES, 0.8)])
def test_classifiers_agree_with_saga(y, l1_ratio):
    options = {"C": 0.2, "l1_ratio": l1_ratio, "solver": "saga", "random_state": 0}
    peer = tightly(linear_model.LogisticRegression(**options), X, y)
    ours = ogive.LogisticRegression(**options).fit(X, y)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-5)
    np.testing.assert_array_equal(ours.coef_ == 0, peer.coef_ == 0)


@pytest.mark.parametrize("solver", ["newton-cd", "newton-cd-gram"])
def test_scikit_learns_alpha_is_the_total_weight_times_ours(solver):
    options = {"l1_ratio": 1, "solver": solver}
    peer = tightly(linear_model.LogisticRegression(alpha=5, **options), X, LABELS)
    ours = ogive.LogisticRegression(alpha=5 / len(X), **options).fit(X, LABELS)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-5)


def test_categories_are_their_indicators_and_share_a_factor():
    level = pd.Categorical(np.array(list("abcd"))[CLASSES])
    frame = pd.DataFrame({"u": X[:, 0], "level": level, "v": X[:, 1]})
    spelled = np.c_[X[:, 0], np.eye(4)[CLASSES], X[:, 1]]
    options = {"l1_ratio": 0.9, "n_alphas": 6, "min_ratio": 0.01}
    coded = ogive.path(frame, LABELS, penalty_factors=[0, 0.5, 2], **options)
    plain = ogive.path(spelled, LABELS, penalty_factors=[0, 0.5, 0.5, 0.5, 0.5, 2], **options)
    np.testing.assert_allclose(coded.coefs, plain.coefs, atol=1e-6)
    assert coded.names == ["u", "level=a", "level=b", "level=c", "level=d", "v"]
    single = ogive.LogisticRegression(
        alpha=coded.alphas[3], l1_ratio=0.9, penalty_factors=[0, 0.5, 2]
    )
    np.testing.assert_allclose(single.fit(frame, LABELS).coef_[0], coded.coefs[3], atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_every_point_of_a_default_path_is_optimal(loss, l1_ratio):
    y = {"squared": NUMBERS, "logistic": LABELS, "softmax": CLASSES}[loss]
    Y = np.eye(4)[y] if loss == "softmax" else y[:, None]
    path = ogive.path(X, y, loss, l1_ratio, n_alphas=15)
    assert path.coefs.shape == ((15, 4, 30) if loss == "softmax" else (15, 30))
    assert path.intercepts.shape == path.coefs.shape[:-1]
    assert (np.diff(path.alphas) < 0).all()
    assert np.abs(path.coefs[0]).max() <= (l1_ratio == 0) * 0.01 * np.abs(path.coefs[-1]).max()
    for alpha, coef, intercept in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        coef = coef.reshape(-1, 30).T
        assert value_and_violation(loss, X, Y, coef, intercept, alpha, l1_ratio)[1] < 1e-4


def test_given_alphas_keep_their_order_and_may_include_zero():
    alphas = [0.1, 0, 0.3, 0.1, 1e6]
    path = ogive.path(X, NUMBERS, "squared", alphas=alphas)
    assert path.alphas.tolist() == alphas
    for alpha, coef in zip(alphas, path.coefs, strict=True):
        single = ogive.LinearRegression(alpha, l1_ratio=1).fit(X, NUMBERS)
        np.testing.assert_allclose(coef, single.coef_, atol=1e-9)


def test_weights_are_repeated_rows():
    weights = np.arange(len(X)) % 3
    weighted = ogive.path(X, LABELS, n_alphas=8, sample_weight=weights)
    repeated = ogive.path(X.repeat(weights, axis=0), LABELS.repeat(weights), n_alphas=8)
    np.testing.assert_allclose(weighted.alphas, repeated.alphas)
    np.testing.assert_allclose(weighted.coefs, repeated.coefs, atol=1e-5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_nothing_to_learn_gives_zeros(l1_ratio, intercept):
    for matrix, y in [(X, np.zeros(len(X))), (0 * X, NUMBERS), (sp.csr_array(X.shape), NUMBERS)]:
        path = ogive.path(matrix, y, "squared", l1_ratio, n_alphas=3, fit_intercept=intercept)
        assert not path.coefs.any()
        assert (path.alphas > 0).all()


def test_a_warm_start_at_the_optimum_takes_no_step():
    model = ogive.LogisticRegression(l1_ratio=1, warm_start=True).fit(X, CLASSES)
    assert model.fit(X, CLASSES).n_iter_[0] == 0


def test_limits_and_callbacks_stop_the_fit():
    wide = np.c_[X, np.random.default_rng(1).standard_normal((len(X), 900))]
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert ogive.LogisticRegression(l1_ratio=1, max_iter=2).fit(wide, LABELS).n_iter_[0] == 2
    seen = []
    model = ogive.LogisticRegression(l1_ratio=1, callback=lambda *a: seen.append(a) or a[1].any())
    with pytest.warns(ConvergenceWarning, match="callback"):
        model.fit(wide, LABELS)
    np.testing.assert_array_equal(seen[-1][1].T, model.coef_)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_free_column_that_separates_is_named(l1_ratio):
    model = ogive.LogisticRegression(l1_ratio=l1_ratio, penalty_factors=[1, 0, 1, 0] + [1] * 27)
    with pytest.warns(ConvergenceWarning, match="separated by x3,"):
        model.fit(np.c_[X[:, :3], LABELS, X[:, 3:]], LABELS)


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_a_path_names_the_column_that_separates(layout):
    spoiled = np.c_[X[:, :2], LABELS, X[:, 2:]]
    with pytest.warns(ConvergenceWarning, match="separated by x2,"):
        path = ogive.path(layout(spoiled), LABELS, alphas=[0.1, 0])
    assert [report.converged for report in path.reports] == [True, False]
    wide = layout(np.c_[spoiled, columns("sparse", np.random.default_rng(1), (len(X), 400))])
    factors = np.arange(wide.shape[1]) > 2
    with pytest.warns(ConvergenceWarning, match="separated by x2,"):
        ogive.path(wide, LABELS, alphas=[0.1, 0.03, 0.01], penalty_factors=factors)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 1.5}, "l1_ratio"),
        ({"loss": "hinge"}, "loss must be"),
        ({"alphas": [0.1, -1]}, r"alphas\[1\]"),
        ({"alphas": 50}, "n_alphas"),
        ({"n_alphas": 0}, "n_alphas"),
        ({"min_ratio": 0}, "min_ratio"),
        ({"penalty_factors": [1, 2]}, "each of the 30 columns"),
        ({"penalty_factors": [1] * 29 + [np.nan]}, r"penalty_factors\[29\]"),
        ({"X": np.where(np.arange(30) == 4, np.nan, X)}, "NaN at row 0, column 4"),
        ({"X": np.where(np.arange(30) == 4, np.nan, X), "alphas": [0.1]}, "NaN at row 0"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        ogive.path(**({"X": X, "y": LABELS} | options))


def test_a_solver_for_smooth_problems_refuses_l1():
    with pytest.raises(InputError, match="takes no L1"):
        ogive.LogisticRegression(l1_ratio=1, solver="lbfgs").fit(X, LABELS)


def test_the_plot_draws_the_coefficients_and_keeps_names_as_text():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    from ogive import plots

    path = ogive.path(pd.DataFrame(X).add_prefix("_$\\x$"), CLASSES, "softmax", n_alphas=9)
    ax = plots.path(path, output=2, ax=figure.subplots())
    figure.draw_without_rendering()
    largest = np.abs(path.coefs[:, 2]).max(axis=0).argmax()
    np.testing.assert_array_equal(ax.lines[-10].get_ydata(), path.coefs[::-1, 2, largest])
    assert ax.get_legend().get_texts()[0].get_text() == f"_\\$\\x\\${largest}"
    empty = ogive.path(X, LABELS, alphas=[10.0])
    assert plots.path(empty, ax=figure.subplots()).get_legend() is None
