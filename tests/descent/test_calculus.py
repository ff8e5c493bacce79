import math

import numpy as np
import pytest
from descent_cases import LOSSES, problem
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

import ogive
from ogive import calculus as c
from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.loss import Loss
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective
from ogive.sources.memory import MemorySource


def test_the_loss_of_a_probability():
    assert c.cross_entropy(1, 0.99) == pytest.approx(0.01005, abs=5e-6)
    assert c.cross_entropy(1, 0.6) == pytest.approx(0.5108, abs=5e-5)
    assert c.cross_entropy([0, 1, 1], [0, 1, 0]).tolist() == [0, 0, np.inf]
    with pytest.raises(ogive.InputError, match="q must be from 0 to 1"):
        c.cross_entropy(1, 1.5)


@given(st.integers(1, 99))
def test_a_soft_label_is_best_predicted_by_itself(percent):
    assert c.cross_entropy(percent / 100, np.arange(101) / 100).argmin() == percent
    assert c.probability_loss(percent / 100).gradient(percent / 100) == pytest.approx([0])


def test_extreme_scores():
    assert c.sigmoid([-np.inf, -1000, 0, 1000, np.inf]).tolist() == [0, 0, 0.5, 1, 1]
    assert c.score_loss([1, 0])([-1000, 1000]) == 2000


def test_the_derivative_is_m_by_n():
    def f(x):
        return [x[0] * x[1], math.sin(x[2])]

    expected = np.array([[2, 1, 0], [0, 0, math.cos(3)]])
    np.testing.assert_allclose(c.derivative(f, [1, 2, 3]), expected, atol=1e-11)
    np.testing.assert_allclose(c.linearize(f, [1, 2, 3])([2, 2, 3]), [4, math.sin(3)])
    np.testing.assert_allclose(c.gradient(lambda x: x @ x, [1, -2, 0]), [2, -4, 0], atol=1e-11)
    assert c.squared_norm.gradient([1, -2, 0]).tolist() == [2, -4, 0]
    assert c.linearize(math.exp, 0)(0.1) == pytest.approx(1.1)
    with pytest.raises(ogive.InputError, match="one output"):
        c.gradient(f, [1, 2, 3])
    with pytest.raises(ogive.InputError, match="both sides"):
        c.derivative(math.sqrt, 0)


@pytest.mark.parametrize(
    ("f", "slope", "a"),
    [
        (math.log, lambda x: 1 / x, 1e-9),
        (np.log, lambda x: 1 / x, 1e12),
        (math.sin, math.cos, 1e4),
        (lambda x: math.tanh(1e6 * x), lambda x: 1e6, 0),
        (lambda x: x * math.exp(-1e8 * x * x), lambda x: 1, 0),
        (lambda x: 1e6 + x**3, lambda x: 3 * x**2, 1),
        (lambda x: -math.log(x), lambda x: -1 / x, 0.99),
        (math.exp, math.exp, 300),
    ],
)
def test_any_units_and_the_edge_of_a_domain(f, slope, a):
    assert c.gradient(f, a)[0] == pytest.approx(slope(a), rel=1e-6)
    assert c.check_gradient(f, slope, a)
    assert not c.check_gradient(f, lambda x: 1.001 * slope(x), a)


def test_the_chain_rule():
    random = np.random.default_rng(0)
    A, b, x = random.normal(size=(5, 3)), random.random(5), random.normal(size=3)
    squares = c.compose(c.squared_norm, c.affine(A, b))
    np.testing.assert_allclose(squares.gradient(x), 2 * A.T @ (A @ x - b))
    long = c.compose(c.probability_loss(b), c.sigmoid, c.affine(A))
    short = c.compose(c.score_loss(b), c.affine(sparse.csr_array(A)))
    assert long(x) == pytest.approx(short(x))
    for f in (long, short):
        np.testing.assert_allclose(f.gradient(x), A.T @ (1 / (1 + np.exp(-A @ x)) - b))
    for f in (squares, long, short, c.sigmoid, c.affine(A, b)):
        assert c.check_gradient(f, f.derivative, x)


def test_wrong_coordinates_are_named():
    a = np.array([1.0, -2, 1e-4, 4])
    right = c.check_gradient(c.squared_norm, lambda x: 2 * x, a)
    assert right.order == pytest.approx(2, abs=0.01)
    wrong = c.check_gradient(c.squared_norm, lambda x: x * [2, 1, 2.1, 2], a)
    assert (bool(wrong), wrong.wrong) == (False, [1, 2])
    assert wrong.order == pytest.approx(1, abs=0.1)
    assert "coordinate 1: it gives -2, and the slope is -4" in str(wrong)
    assert c.check_gradient(np.sum, lambda x: [1, 1, np.nan, 1], a).wrong == [2]


def test_a_kink_has_no_derivative_and_a_minimum_has():
    assert "no derivative" in str(c.check_gradient(abs, lambda x: 0, 0))
    assert c.check_gradient(optimize.rosen, optimize.rosen_der, [1, 1])
    assert c.check_gradient(lambda x: x @ x, lambda x: 2 * x, [0, 0])
    assert c.check_gradient(lambda x: math.cos(x) - 1, lambda x: -math.sin(x), 0)


DESIGNS = {
    "rows": Design.of,
    "columns": lambda X: Design.of(np.asfortranarray(X)),
    "float32": lambda X: Design.of(X.astype(np.float32)),
    "sparse": lambda X: Design.of(sparse=sparse.csr_array(X)),
    "mixed": lambda X: Design.of(X[:, :1], sparse.csr_array(X[:, 1:2]), (X[:, 2:] > 0) * 1, [2]),
}


@pytest.mark.parametrize("layout", DESIGNS)
@pytest.mark.parametrize("name", LOSSES)
def test_the_engines_gradients_and_hessian_products(name, layout):
    X, y = problem(name, 40, 3, density=0.7)
    loss, random = Loss.named(name, 3 if name == "softmax" else 1), np.random.default_rng(0)
    block = Block(DESIGNS[layout](X), y[:, None], random.random(40))
    objective = Objective(MemorySource(block), loss, 0.1)
    theta = 0.5 * random.normal(size=objective.size)

    def at(x):
        return objective.at(x.reshape(objective.shape))

    def hessian(x):
        times = Curvature(objective, x.reshape(objective.shape)).times
        return np.array([times(unit.reshape(objective.shape)).ravel() for unit in np.eye(x.size)]).T

    assert c.check_gradient(lambda x: at(x).value, lambda x: at(x).gradient, theta)
    assert c.check_gradient(lambda x: at(x).gradient, hessian, theta)


def test_descent_with_a_fixed_step():
    descent = c.gradient_descent(lambda x: x @ x - 5, lambda x: 2 * x, [1, -2], step=0.1)
    count = len(descent.history)
    np.testing.assert_allclose(descent.path, np.outer(0.8 ** np.arange(count), [1, -2]))
    assert descent.converged
    assert descent.value == pytest.approx(-5)


@pytest.mark.parametrize(
    ("f", "grad", "start", "end"),
    [
        (optimize.rosen, optimize.rosen_der, [-1.2, 1], [1, 1]),
        (math.cos, lambda x: -math.sin(x), 0.1, [math.pi]),
        (lambda x: x - math.log(x), lambda x: 1 - 1 / x, 50, [1]),
        (lambda x: 1e-30 * (x - 3) ** 2, lambda x: 2e-30 * (x - 3), 1, [3]),
        (lambda x: 1e30 * (x - 3) ** 2, lambda x: 2e30 * (x - 3), 1, [3]),
        (math.cosh, math.sinh, 30, [0]),
    ],
)
def test_descent_chooses_its_steps(f, grad, start, end):
    np.testing.assert_allclose(c.gradient_descent(f, grad, start).x, end, atol=1e-4)


@pytest.mark.parametrize(
    ("f", "grad", "step", "cause"),
    [
        (lambda x: x * x, lambda x: 2 * x, 1.5, "too large"),
        (lambda x: x * x, lambda x: 2 * x, 1.0, "too large"),
        (lambda x: x * x, lambda x: -2 * x, None, "check_gradient"),
        (lambda x: x, lambda x: 1, None, "no minimum"),
    ],
)
def test_a_descent_that_fails_says_why(f, grad, step, cause):
    with pytest.warns(ogive.ConvergenceWarning, match=cause):
        descent = c.gradient_descent(f, grad, 1.0, step=step, max_iter=500)
    assert np.isfinite(descent.x).all()


@pytest.mark.parametrize("a", [1e3, 123456.789, 1e8, -1.7e9])
def test_a_function_that_varies_fast_far_from_zero(a):
    assert c.derivative(np.sin, a).item() == pytest.approx(np.cos(a), abs=1e-8)


def test_a_tangent_takes_a_grid_but_no_point_of_another_size():
    grid = np.linspace(0, 2, 5)
    np.testing.assert_allclose(c.linearize(np.exp, 0)(grid), 1 + grid)
    with pytest.raises(ogive.InputError, match="2 coordinates"):
        c.linearize(c.squared_norm, [1, 2])(5)
    with pytest.raises(ogive.InputError, match="needs a derivative"):
        c.compose(c.squared_norm, np.sin)
