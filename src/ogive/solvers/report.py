"""What a solver is asked for, and what it tells of its work."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from ogive.objective.objective import Coefficients, Objective, Point
from ogive.solvers.textbook.methods import GD, SGD

DEFAULT_TOL = 1e-4


class Step(NamedTuple):
    """One line of a solver's history."""

    iteration: int
    objective: float
    gradient_norm: float
    step: float
    seconds: float


@dataclass(frozen=True)
class Settings:
    """`callback(step, coef, intercept)` follows each iteration, and stops the fit if true."""

    solver: str = "auto"
    tol: float = DEFAULT_TOL
    max_iter: int | None = None
    seed: int = 0
    callback: Callable[[Step, np.ndarray, np.ndarray], Any] | None = None
    method: GD | SGD | None = None
    """The options, where one of these was given in place of a solver's name."""

    def __post_init__(self) -> None:
        if isinstance(method := self.solver, GD | SGD):
            vars(self).update(method=method, solver=method.name)

    def allowed_error(self, n_coefficients: int) -> float:
        """The relative distance from the optimal objective at which a fit ends.

        `tol` scales the gradient, as in scikit-learn, and the distance goes with its square.
        """
        promise = promised_error(n_coefficients)
        return max(0.5 * promise * (self.tol / DEFAULT_TOL) ** 2, 1e-22)


def promised_error(n_coefficients: int) -> float:
    return 1e-9 if n_coefficients <= 100 else 1e-6


class Outcome(Enum):
    CONVERGED = "converged"
    SEPARATED = (
        "the classes are separated, so no finite estimate exists and the coefficients would grow "
        "without end: add a penalty, or use Firth's method"
    )
    OUT_OF_ITERATIONS = "the iteration limit came first: raise max_iter, or leave it unset"
    STALLED = "no step lowers the objective in floating point: the problem is too ill-conditioned"
    STOPPED = "the callback stopped the fit"
    STEP_TOO_LARGE = (
        "the step is too large, so the objective rises or swings: make it smaller, "
        "or leave it unset to have it chosen"
    )
    HELD_OUT = "the loss on the held-out rows stopped falling"
    STREAMING = "more rows may follow"


@dataclass(frozen=True)
class Report:
    """`error` estimates how far `objective` is above the optimum, relative to it."""

    converged: bool
    message: str
    solver: str
    objective: float
    error: float
    iterations: int
    passes: float
    seconds: float
    history: list[Step] = field(repr=False)


class Solution(NamedTuple):
    coef: np.ndarray
    intercept: np.ndarray
    report: Report


class Ending(NamedTuple):
    """Where a solver stopped, and why."""

    theta: np.ndarray
    value: float
    error: float
    outcome: Outcome
    uncentred: Coefficients | None = None
    """Given by a solver that has more digits of the intercept than theta can carry."""


@dataclass
class Duals:
    """Where the dual method ended, for a later fit of the same rows to start from.

    The coefficients are -X'shares, whatever the penalty or the columns.
    """

    shares: np.ndarray | None = None
    scores: np.ndarray | None = None
    stalled_at: float = 0.0
    faintest: float = math.inf
    """The least penalty that the shares have been through."""

    def decline(self, alpha: float, has_start: bool) -> bool:
        """Whether a primal method should take this fit, which leaves the shares out of date."""
        if alpha > 100 * self.faintest:  # the rounding of larger coefficients would be left over
            self.shares, self.faintest, has_start = None, alpha, False
        self.faintest = min(self.faintest, alpha)
        if alpha < 2 * self.stalled_at:
            self.shares = None
            return True
        return has_start and self.shares is None and not self.stalled_at


class Trace:
    """The clock, history, callback and iteration limit of one fit, shared by its solvers."""

    def __init__(self, settings: Settings, allowed_error: float, promise: float = 0.0) -> None:
        self.settings, self.allowed_error = settings, allowed_error
        self.promise = max(promise, allowed_error)
        self.limit = 10_000 if settings.max_iter is None else settings.max_iter
        self.solver = settings.solver
        self.duals: Duals | None = None
        self.iterations = 0
        self.history: list[Step] = []
        self._started = time.perf_counter()

    def record(self, objective: Objective, point: Point, step: float) -> Outcome | None:
        """Note an iterate. Returns the reason to stop, if there is one."""
        norm, seconds = objective.gradient_norm(point), time.perf_counter() - self._started
        line = Step(self.iterations, point.value, norm, step, seconds)
        self.history.append(line)
        if callback := self.settings.callback:
            coef, intercept = objective.coefficients(point.theta)
            if callback(line, coef.copy(), intercept.copy()):
                return Outcome.STOPPED
        return Outcome.OUT_OF_ITERATIONS if self.iterations >= self.limit else None

    def conclude(self, objective: Objective, ending: Ending) -> Solution:
        coef, intercept = objective.expand(*(ending.uncentred or objective.uncentred(ending.theta)))
        report = Report(
            converged=ending.outcome in (Outcome.CONVERGED, Outcome.HELD_OUT),
            message=ending.outcome.value,
            solver=self.solver,
            objective=ending.value,
            error=ending.error,
            iterations=self.iterations,
            passes=round(objective.passes, 2),
            seconds=time.perf_counter() - self._started,
            history=self.history,
        )
        return Solution(coef, intercept, report)
