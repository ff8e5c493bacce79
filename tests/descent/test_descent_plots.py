import sys

import numpy as np
import pandas as pd
import pytest
from descent_cases import estimator, problem

import ogive
from ogive import calculus, plots
from ogive.errors import OgiveError

figure = pytest.importorskip("matplotlib.figure")


@pytest.fixture
def ax():
    ax = figure.Figure().subplots()
    yield ax
    ax.figure.draw_without_rendering()


def test_loss_curves_show_each_history_under_its_name(ax):
    X, y = problem("logistic")
    fits = {"_gd": estimator("logistic", solver="gd"), r"$\x$": estimator("logistic")}
    plots.loss_curves({name: fit.fit(X, y) for name, fit in fits.items()}, excess=False, ax=ax)
    for line, fit in zip(ax.lines, fits.values(), strict=True):
        assert list(line.get_ydata()) == [step.objective for step in fit.report_.history]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_gd", r"\$\x\$"]


def test_contours_carry_gradients_and_the_path(ax):
    f = calculus.squared_norm
    descent = calculus.gradient_descent(f, f.gradient, [1, 2], step=0.2)
    plots.contours(f, path=descent, ax=ax)
    arrows = ax.collections[-1]
    np.testing.assert_allclose([arrows.U, arrows.V], [2 * arrows.X, 2 * arrows.Y])
    assert np.array_equal(ax.lines[0].get_xydata(), descent.path)


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_the_fitted_curve_is_the_models_prediction(ax, loss):
    X, y = problem(loss, n_columns=1)
    model = estimator(loss).fit(X, y)
    plots.fitted_curve(model, X, y, ax=ax)
    grid, heights = ax.lines[1].get_xydata().T
    predict = model.predict if loss == "squared" else lambda x: model.predict_proba(x)[:, 1]
    np.testing.assert_allclose(heights, predict(grid[:, None]))


def test_the_boundary_is_where_the_score_is_zero_in_any_column_order(ax):
    X, y = problem("logistic", n_columns=2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = estimator("logistic").fit(frame, y)
    plots.decision_boundary(model, frame[["b", "a"]], y, ax=ax)
    assert np.abs(model.decision_function(ax.collections[0].get_paths()[0].vertices)).max() < 1e-3
    assert np.array_equal(ax.collections[1].get_offsets(), X[y == 0])
    with pytest.raises(ogive.InputError, match=r"shape \(n, 1\)"):
        plots.fitted_curve(model, X, y, ax=ax)


def test_without_matplotlib_the_remedy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(OgiveError, match="pip install matplotlib"):
        plots.contours(np.sum, limits=[(0, 1), (0, 1)])
