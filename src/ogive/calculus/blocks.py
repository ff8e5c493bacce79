"""The functions that regression is built from, with exact derivatives, and the chain rule."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlog1py, xlogy

from ogive.core.validate import as_numbers, is_sparse
from ogive.errors import InputError
from ogive.kernels import losses


@dataclass(frozen=True)
class Differentiable:
    """A function from R^n to R^m, and the one that gives its m x n derivative."""

    function: Callable[[np.ndarray], Any]
    jacobian: Callable[[np.ndarray], Any]

    def __call__(self, x: Any) -> Any:
        return self.function(_floats(x, "x"))

    def derivative(self, a: Any) -> np.ndarray:
        point = np.atleast_1d(_floats(a, "a"))
        return np.reshape(self.jacobian(point), (-1, point.size))

    def gradient(self, a: Any) -> np.ndarray:
        return only_row(self.derivative(a))


def only_row(derivative: np.ndarray) -> np.ndarray:
    if len(derivative) != 1:
        raise InputError(
            f"a gradient needs a function with one output, and this has {len(derivative)}: "
            "ask for its derivative"
        )
    return derivative[0]


def compose(outer: Differentiable, *inner: Differentiable) -> Differentiable:
    """x -> g(h(x)), whose derivative at a is g'(h(a)) h'(a). The last function is applied first."""
    if not isinstance(outer, Differentiable):
        raise InputError(f"compose needs a derivative: give Differentiable({outer!r}, jacobian)")
    if not inner:
        return outer
    g, h = outer, compose(*inner)
    return Differentiable(lambda x: g(h(x)), lambda a: g.derivative(h(a)) @ h.derivative(a))


def affine(A: Any, b: Any = 0.0) -> Differentiable:
    """x -> Ax - b, whose derivative is A everywhere."""
    matrix, shift = np.atleast_2d(_floats(A.toarray() if is_sparse(A) else A, "A")), _floats(b, "b")
    if matrix.ndim != 2 or shift.shape not in ((), matrix.shape[:1]):
        raise InputError(f"A has shape {matrix.shape} and b {shift.shape}, not (m, n) and (m,)")

    def checked(x: np.ndarray) -> np.ndarray:
        if np.atleast_1d(x).shape != matrix.shape[1:]:
            raise InputError(f"A has {matrix.shape[1]} columns, but x has shape {x.shape}")
        return matrix

    return Differentiable(lambda x: checked(x) @ np.atleast_1d(x) - shift, checked)


squared_norm = Differentiable(lambda x: float(np.vdot(x, x)), lambda a: 2 * a)
"""x -> |x|^2, whose gradient at a is 2a."""


def _logistic(u: np.ndarray, y: Any) -> tuple[Any, Any, Any]:
    """The engine's own formula, run by NumPy: the loss of a score and its two derivatives."""
    with np.errstate(invalid="ignore"):  # an infinite score has a sigmoid, though no loss
        return losses.logistic.py_func(np, u, y)


sigmoid = Differentiable(lambda u: _logistic(u, 0.0)[1], lambda a: np.diag(_logistic(a, 0.0)[2]))
"""u -> 1 / (1 + e^-u) for each element, whose derivative is sigmoid(u) (1 - sigmoid(u))."""


def cross_entropy(p: Any, q: Any) -> Any:
    """-p log q - (1 - p) log(1 - q): the loss of the probability q where the label is p."""
    p, q = _probabilities(p, "p"), _probabilities(q, "q")
    return 0.0 - xlogy(p, q) - xlog1py(1 - p, -q)


def probability_loss(p: Any) -> Differentiable:
    """q -> the summed cross-entropy, whose partial derivatives are (1 - p) / (1 - q) - p / q."""
    labels = _probabilities(p, "p")

    def slopes(q: np.ndarray) -> np.ndarray:
        q = _probabilities(q, "q")
        with np.errstate(divide="ignore"):  # a term whose label is 0 is absent, even at q = 0
            return (1 - labels) / np.where(labels < 1, 1 - q, 1) - labels / np.where(labels, q, 1)

    return Differentiable(lambda q: float(cross_entropy(labels, q).sum()), slopes)


def score_loss(p: Any) -> Differentiable:
    """u -> the summed cross-entropy of sigmoid(u), whose gradient is sigmoid(u) - p."""
    labels = _probabilities(p, "p")
    return Differentiable(
        lambda u: float(_logistic(u, labels)[0].sum()), lambda a: _logistic(a, labels)[1]
    )


def _floats(value: Any, name: str) -> np.ndarray:
    return as_numbers(value, name).astype(np.float64)


def _probabilities(value: Any, name: str) -> np.ndarray:
    array = _floats(value, name)
    if (outside := ~((array >= 0) & (array <= 1))).any():
        raise InputError(f"{name} must be from 0 to 1, not {array[outside].flat[0]}")
    return array
