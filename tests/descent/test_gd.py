from itertools import repeat

import numpy as np
import pytest
from descent_cases import LAYOUTS, LOSSES, by_hand, estimator, excess, problem
from scipy import sparse
from sklearn import datasets
from sklearn.base import clone

import ogive
from ogive import GD, SGD, ConvergenceWarning


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(40, 5), (8, 30)])
def test_a_fixed_step_gives_the_textbooks_iterates(loss, layout, shape):
    X, y = problem(loss, *shape, seed=1)
    X, seen = X + 1, []
    model = estimator(loss, alpha=0.1, solver=GD(0.01), max_iter=20)
    model.callback = lambda step, coef, intercept: seen.append(np.vstack([coef, intercept]))
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        model.fit(LAYOUTS[layout](X), y)
    expected = by_hand(loss, X, y, repeat(slice(None)), [0.01] * 20, 0.1)
    assert not seen[0].any()
    np.testing.assert_allclose(seen[1:], expected, rtol=1e-10, atol=1e-14)
    assert [line.step for line in model.report_.history] == [0] + [0.01] * 20


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_defaults_reach_the_optimum_in_raw_units(loss, layout, alpha):
    X, y = problem(loss, raw=True)
    model = estimator(loss, solver="gd", alpha=alpha).fit(LAYOUTS[layout](X), y)
    assert excess(loss, model, X, y) < 1e-7
    values = np.array([line.objective for line in model.report_.history])
    assert (np.diff(values) <= 1e-13 * values[0]).all()


@pytest.mark.parametrize(("solver", "promise"), [("gd", 1e-5), ("sgd", 5e-3)])
@pytest.mark.parametrize("name", ["breast_cancer", "wine", "iris"])
def test_real_tables_that_nearly_separate(name, solver, promise):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    loss = "logistic" if y.max() == 1 else "softmax"
    assert excess(loss, estimator(loss, alpha=1 / len(y), solver=solver).fit(X, y), X, y) < promise


@pytest.mark.parametrize("solver", ["gd", "sgd", GD(0.5, scale=True)])
def test_an_exact_fit_converges(solver):
    X = np.random.default_rng(0).normal(size=(100, 2)) * [1e7, 1]
    y = X @ [1e-7, 1]
    assert ogive.LinearRegression(solver=solver).fit(X, y).score(X, y) > 1 - 1e-8
    assert ogive.LinearRegression(solver=solver).fit(X, 0 * y + 3).intercept_ == pytest.approx(3)


@pytest.mark.parametrize("method", [GD, SGD])
@pytest.mark.parametrize("step", [30, 1e200])
@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_step_that_is_too_large_is_named(loss, layout, step, method):
    X, y = problem(loss)
    model = estimator(loss, solver=method(step), max_iter=30)
    with pytest.warns(ConvergenceWarning, match="step is too large"):
        model.fit(LAYOUTS[layout](X), y)
    assert np.isfinite(model.coef_).all()
    assert np.isfinite(model.intercept_).all()
    assert not model.report_.converged


@pytest.mark.parametrize("solver", ["gd", "sgd", GD(0.5), SGD(0.5)])
def test_separated_classes_are_named(solver):
    model = ogive.LogisticRegression(C=np.inf, solver=solver, max_iter=300)
    with pytest.warns(ConvergenceWarning, match="separated"):
        model.fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    assert model.coef_[0, 0] > 3


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_partly_separated_classes_are_named(solver):
    with pytest.warns(ConvergenceWarning, match="separated"):
        ogive.LogisticRegression(C=np.inf, solver=solver).fit([[0], [0], [1], [1]], [0, 1, 1, 1])


@pytest.mark.filterwarnings("ignore::ogive.errors.ConvergenceWarning")
@pytest.mark.parametrize("solver", [GD(0.05), SGD(0.05, shuffle=False)])
def test_a_warm_start_goes_on_where_the_fit_stopped(solver):
    X, y = problem("softmax")
    whole = estimator("softmax", solver=solver, max_iter=6).fit(X, y)
    halves = estimator("softmax", solver=solver, max_iter=3, warm_start=True).fit(X, y).fit(X, y)
    np.testing.assert_allclose(halves.coef_, whole.coef_, rtol=1e-10)


@pytest.mark.parametrize("solver", ["direct", "newton", "lbfgs", "newton-cg", "dual", "gd", "sgd"])
def test_every_solver_keeps_a_history_and_calls_back(solver):
    loss = "squared" if solver == "direct" else "logistic"
    X, y = problem(loss, density=0.5)
    X, seen = sparse.csr_array(X), []
    model = estimator(loss, alpha=0.1, solver=solver, callback=lambda *call: seen.append(call))
    history = model.fit(X, y).report_.history
    assert history == [line for line, _, _ in seen]
    assert history[-1].objective == pytest.approx(model.report_.objective, rel=1e-6)
    assert history[-1].seconds >= history[0].seconds > 0
    assert history[-1].step > 0
    assert seen[-1][1].shape == (6, 1)
    if solver != "direct":
        with pytest.warns(ConvergenceWarning, match="callback"):
            model.set_params(callback=lambda *_: True, tol=1e-7).fit(X, y)


def test_methods_are_parameters_like_any_other():
    model = ogive.LogisticRegression(solver=SGD(0.1, batch_size=4))
    assert clone(model).solver == model.solver


@pytest.mark.parametrize(
    "options",
    [{"step": 0}, {"step": -1}, {"step": np.nan}, {"batch_size": 0.5}, {"schedule": "fast"},
     {"validation": 1}, {"patience": 0}],
)  # fmt: skip
def test_bad_options_are_named(options):
    with pytest.raises(ogive.InputError, match=next(iter(options))):
        SGD(**options)


@pytest.mark.parametrize("solver", ["gd", "sgd", GD(0.1), SGD(0.1)])
@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_number_is_not_blamed_on_the_step(solver, layout, bad):
    X, y = problem("logistic")
    X[17, 2] = bad
    with pytest.raises(ogive.InputError, match="row 17, column 2"):
        estimator("logistic", solver=solver).fit(LAYOUTS[layout](X), y)


@pytest.mark.parametrize("loss", LOSSES)
def test_columns_that_are_nearly_alike(loss):
    X, y = problem(loss, 60, 30)
    X[1] *= 1e4
    assert excess(loss, estimator(loss, alpha=1e-4, solver="gd").fit(X, y), X, y) < 1e-5


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_separation_is_found_from_a_start_where_no_row_has_curvature_left(solver):
    X, y = problem("softmax")
    X = np.c_[X, y == 2]
    model = estimator("softmax", solver=solver, warm_start=True).fit(X, y)
    model.coef_[2, -1] += 1e4
    model.intercept_[2] -= 5e3
    with pytest.warns(ConvergenceWarning, match="separated"):
        model.set_params(alpha=0).fit(X, y)
