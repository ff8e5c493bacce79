"""The engine's gradient descent, on any function."""

import time
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive.calculus.numerical import Function, as_point, on_vectors, or_nan
from ogive.core.validate import check_number
from ogive.errors import ConvergenceWarning, InputError
from ogive.objective.objective import Point
from ogive.solvers.report import Outcome, Step
from ogive.solvers.textbook.gradient import follow_gradient
from ogive.solvers.textbook.methods import check_step

_ENDLESS = 1e100


@dataclass(frozen=True)
class Descent:
    """`path` holds x0 and then each iterate, one for each line of `history`."""

    x: np.ndarray
    value: float
    converged: bool
    message: str
    path: np.ndarray = field(repr=False)
    history: list[Step] = field(repr=False)


class _Function:
    def __init__(self, f: Function, grad: Function, x0: np.ndarray) -> None:
        self.f, self.grad = on_vectors(f, x0), on_vectors(grad, x0, "grad")
        value, gradient = self.f(x0), self.grad(x0)
        if value.size != 1 or gradient.size != x0.size:
            raise InputError(
                f"f must give 1 number and grad {x0.size}, not {value.size} and {gradient.size}"
            )
        if not np.isfinite(np.r_[value, gradient]).all():
            raise InputError("f and grad must be finite at x0")
        self.first = Point(x0.ravel(), value.item(), gradient)

    def at(self, theta: np.ndarray) -> Point:
        return Point(theta, or_nan(self.f, theta, 1).item(), or_nan(self.grad, theta, theta.size))


def gradient_descent(
    f: Function, grad: Function, x0: Any, *,
    step: float | None = None, tol: float = 1e-8, max_iter: int = 10_000, callback: Any = None,
) -> Descent:  # fmt: skip
    """Repeat x <- x - step * grad(x), until the gradient is `tol` times as long as at x0.

    With no `step`, each is chosen to lower f. `callback(line of history, x)` stops it if true.
    """
    check_step(step)
    tol, max_iter = check_number(tol, "tol"), int(check_number(max_iter, "max_iter"))
    function, started = _Function(f, grad, as_point(x0, "x0")), time.perf_counter()
    path: list[np.ndarray] = []
    history: list[Step] = []

    def watch(point: Point, length: float) -> Outcome | None:
        norm = float(np.linalg.norm(point.gradient))
        history.append(Step(len(path), point.value, norm, length, time.perf_counter() - started))
        path.append(point.theta)
        if callback and callback(history[-1], point.theta.copy()):
            return Outcome.STOPPED
        # After a start far up a steep wall, a gradient that much shorter may still lead far.
        moves = length * norm > np.sqrt(tol) * max(np.linalg.norm(point.theta), 1)
        if norm <= tol * history[0].gradient_norm and not moves:
            return Outcome.CONVERGED
        if point.value < -_ENDLESS:
            return Outcome.STALLED
        return Outcome.OUT_OF_ITERATIONS if len(path) > max_iter else None

    point, outcome = follow_gradient(function, function.first, step, watch)
    message = outcome.value
    if point.value < -_ENDLESS:
        message = "f falls without end, so it has no minimum"
    elif outcome is Outcome.STALLED:
        message = "no step lowers f: test grad with check_gradient, or raise tol"
    if outcome is not Outcome.CONVERGED:
        warnings.warn(f"The descent did not converge: {message}.", ConvergenceWarning, 2)
    converged = outcome is Outcome.CONVERGED
    return Descent(point.theta, point.value, converged, message, np.array(path), history)
