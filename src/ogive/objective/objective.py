"""Weighted mean loss + alpha * sum of factor * (l1_ratio |c| + (1 - l1_ratio) c^2 / 2)."""

import copy
import math
from collections.abc import Callable
from operator import methodcaller
from typing import Any, NamedTuple, Protocol

import numpy as np

from ogive.core.block import Block, Census
from ogive.core.loss import Loss, log_probabilities
from ogive.core.memory import require_bytes
from ogive.errors import InputError
from ogive.sources.base import Source

Coefficients = tuple[np.ndarray, np.ndarray]
"""(p, K) coefficients and (K,) intercepts."""


class Point(NamedTuple):
    theta: np.ndarray
    value: float
    gradient: np.ndarray


class Basis(Protocol):
    """A change to fewer columns that leaves the optimum as it is."""

    def expand(self, coef: np.ndarray, intercept: np.ndarray) -> Coefficients: ...
    def project(self, coef: np.ndarray, intercept: np.ndarray) -> Coefficients: ...


class Objective:
    """A function of `theta`: one row for each column, then one for the intercept if it is fitted.

    With an intercept, dense columns are centred, so theta's intercept is not the caller's:
    `coefficients` and `parameters` convert. A `Point` has the whole value, and the gradient of
    all but the L1 term.
    """

    def __init__(
        self,
        source: Source,
        loss: Loss,
        alpha: float = 0.0,
        *,
        l1_ratio: float = 0.0,
        factors: np.ndarray | None = None,
        intercept: bool = True,
        basis: Basis | None = None,
    ) -> None:
        self.loss, self.intercept, self.basis = loss, intercept, basis
        self.n_columns, self.n_dense = source.n_columns, source.n_dense
        self.shape = (self.n_columns + intercept, loss.n_outputs)
        self.size = self.shape[0] * self.shape[1]
        self.name = f"a model of {self.n_columns:,} columns by {loss.n_outputs:,} outputs"
        require_bytes(8 * (self.size + 3 * self.n_columns), self.name)
        self.passes = 0.0
        self.census = Census(*source.survey(methodcaller("census", loss)))
        self.centre = np.zeros(self.n_dense)
        self.whole = self.source = source
        if intercept and self.n_dense:
            # Any centre near the mean will do. A median is a value of its column, so a constant
            # column becomes exactly 0.
            rows = source.survey(methodcaller("typical_rows", 15), _stack)
            self.centre[:] = np.sort(rows, axis=0)[len(rows) // 2]
            self.source = source.derive(methodcaller("centred", self.centre))
        self.factors = np.zeros((self.shape[0], 1))
        self.factors[: self.n_columns, 0] = 1 if factors is None else factors
        self.l1_ratio = l1_ratio
        self._set_alpha(alpha)

    def _set_alpha(self, alpha: float) -> None:
        self.alpha = alpha
        self.penalty = alpha * (1 - self.l1_ratio) * self.factors
        self.has_l1 = bool(alpha * self.l1_ratio and self.factors.any())
        # A coefficient stays at 0 until its gradient passes its threshold.
        self.thresholds = alpha * self.l1_ratio * self.factors if self.has_l1 else np.zeros(1)
        strengths = self.thresholds if self.has_l1 else self.penalty
        self.fully_penalised = bool(np.count_nonzero(strengths) == self.n_columns)

    def with_alpha(self, alpha: float) -> "Objective":
        """The same rows and coordinates under another penalty, with its own count of passes."""
        other = copy.copy(self)
        other.passes = 0.0
        other._set_alpha(alpha)
        return other

    def sample(self, every: int) -> "Objective":
        """The same function, estimated from one row in `every`."""
        other = self.with_alpha(self.alpha)
        other.source = self.source.sample(every)
        other.census = Census(*other.source.survey(methodcaller("census", self.loss)))
        return other

    def derive(self, change: Callable[[Block], Block]) -> "Objective":
        """The same columns and coordinates, with other weights or targets."""
        other = self.with_alpha(self.alpha)
        other.source, other.whole = self.source.derive(change), self.whole.derive(change)
        other.census = Census(*other.source.survey(methodcaller("census", self.loss)))
        return other

    def split(self, theta: np.ndarray) -> Coefficients:
        """Coefficients and intercept for the source's own, centred columns."""
        if self.intercept:
            return theta[:-1], theta[-1]
        return theta, np.zeros(theta.shape[1])

    def uncentred(self, theta: np.ndarray) -> Coefficients:
        coef, intercept = self.split(theta)
        return coef, intercept - self.centre @ coef[: self.n_dense]

    def expand(self, coef: np.ndarray, intercept: np.ndarray) -> Coefficients:
        return self.basis.expand(coef, intercept) if self.basis else (coef, intercept)

    def coefficients(self, theta: np.ndarray) -> Coefficients:
        """The model in the caller's columns and units."""
        return self.expand(*self.uncentred(theta))

    def parameters(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """The inverse of `coefficients`."""
        if self.basis:
            coef, intercept = self.basis.project(coef, intercept)
        theta = np.empty(self.shape)
        theta[: self.n_columns] = coef
        theta[self.n_columns :] = intercept + self.centre @ coef[: self.n_dense]
        return theta

    def null_model(self) -> np.ndarray:
        """Zero coefficients, with the intercept that predicts the mean target."""
        theta = np.zeros(self.shape)
        if self.intercept:
            means = self.census.target_totals / self.census.total_weight
            theta[-1] = self.loss.best_constant(means)
        return theta

    def null_value(self) -> float:
        """The objective at the null model; it takes no pass where the targets decide it."""
        census, theta = self.census, self.null_model()
        if self.loss.is_squared and (block := self.source.resident):
            return block.squared_errors(self.split(theta)[1]) / (2 * census.total_weight)
        if self.loss.is_squared or census.n_offset_blocks:
            return self.at(theta).value
        means = census.target_totals / census.total_weight
        means = means if self.loss.is_softmax else np.r_[1 - means, means]
        return -float(log_probabilities(self.split(theta)[1][None])[0] @ means)

    def rounding(self) -> float:
        """What least squares cannot resolve: targets far from 0 have few digits to vary in."""
        means = self.census.target_totals / self.census.total_weight
        return self.loss.is_squared * float(np.sum((np.finfo(float).eps * means) ** 2))

    def at(self, theta: np.ndarray) -> Point:
        """The value and the gradient, X'(prediction - y) / n + penalty * theta, in one pass."""
        task = methodcaller("loss_and_gradient", self.loss, *self.split(theta))
        loss, gradient = self.sum(task, self.size)
        if not math.isfinite(loss):
            self.check_finite()
        shrinkage = self.penalty * theta
        gradient = gradient[: len(theta)]
        gradient /= self.census.total_weight
        gradient += shrinkage
        value = loss / self.census.total_weight + 0.5 * np.vdot(shrinkage, theta)
        if self.has_l1:
            value += np.vdot(self.thresholds, np.abs(theta).sum(axis=1))
        return Point(theta, float(value), gradient)

    def l1_change(self, theta: np.ndarray, step: np.ndarray) -> float:
        """What a step adds to the L1 term. Part of the step adds at most that part of this."""
        if not self.has_l1:
            return 0.0
        return float(np.vdot(self.thresholds, (np.abs(theta + step) - np.abs(theta)).sum(axis=1)))

    def sum(self, task: Any, size: int) -> Any:
        """One counted pass over the rows."""
        self.passes += 1
        return self.source.reduce(task, outputs=self.loss.n_outputs, size=size)

    def movement(self, step: np.ndarray) -> float:
        """The most that a step changes any row's score."""
        self.passes += 1
        task = methodcaller("largest_score", *self.split(step))
        return float(self.source.reduce(task, max, outputs=self.loss.n_outputs))

    def movement_bound(self, step: np.ndarray) -> float:
        """A bound on `movement` that takes no pass."""
        if self.whole.longest_row == math.inf:
            return math.inf
        coef, intercept = self.uncentred(step)
        return float(np.max(self.whole.longest_row * np.linalg.norm(coef, axis=0) + abs(intercept)))

    def gradient_norm(self, point: Point) -> float:
        """The length of the (shortest sub)gradient with respect to uncentred coefficients."""
        gradient, limits = point.gradient, self.thresholds
        if self.has_l1:
            at_zero = np.clip(-gradient, -limits, limits)
            gradient = gradient + np.where(point.theta, np.copysign(limits, point.theta), at_zero)
        squares = np.vdot(gradient[self.n_dense :], gradient[self.n_dense :])
        dense = gradient[: self.n_dense] + self.centre[:, None] * gradient[-1]
        return math.sqrt(squares + np.vdot(dense, dense))

    def convexity_bound(self, gradient: np.ndarray) -> float:
        """The most the coefficients can gain: curvature is never below the penalty's."""
        if self.has_l1 or not self.fully_penalised:
            return math.inf
        own = gradient[: self.n_columns]
        return 0.5 * float(np.vdot(own, own / self.penalty[: self.n_columns]))

    def check_finite(self) -> None:
        """Name the NaN or infinity in X that spoiled a sum, if there is one."""
        self.whole.survey(methodcaller("check_finite"), _neither)

    def require_finite(self, sums: Any) -> None:
        if not np.isfinite(sums).all():
            self.check_finite()
            raise InputError("X, y or the weights are too large: their squares overflow float64")


def _stack(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.vstack([left[:: 1 + len(left) // 1000], right])  # bounded, over any number of blocks


def _neither(left: None, right: None) -> None:
    return None
