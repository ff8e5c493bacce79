"""Least squares by a direct method: the normal equations where they are safe, else QR."""

from operator import methodcaller
from typing import Any

import numpy as np

from ogive.core.block import add_exactly, stack_triangles
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective, Point
from ogive.solvers.factor import Factor, cholesky, revealing_cholesky, revealing_qr
from ogive.solvers.preconditioners import hessian
from ogive.solvers.report import Ending, Outcome, Trace

_ALWAYS_EXACT = 4000  # elements of X; so few cost nothing to sum in twice the precision
_FLOAT32_FROM = 128  # dense columns; with fewer, one more pass to refine costs more than it saves


def solve_directly(objective: Objective, trace: Trace) -> Ending:
    """Solve X'X w = X'y, then refine: solve again for the gradient that is left."""
    if _suits_float32(objective):
        with np.errstate(all="ignore"):
            matrix, point = normal_equations(objective, np.float32)
        if np.isfinite(point.value) and (factor := cholesky(matrix, np.float32)):
            return _refine(objective, factor, point, trace, exact=False)
    matrix, point = normal_equations(objective)
    objective.require_finite(matrix.trace() + point.value)
    exact = objective.census.n_rows * len(matrix) <= _ALWAYS_EXACT
    factor = cholesky(matrix)
    if factor is None:
        times = Curvature(objective, point.theta).matrix_times
        factor = revealing_cholesky(matrix, times, objective.factors)
        if factor.faint is not None:
            factor, exact = by_qr(objective), True
    return _refine(objective, factor, point, trace, exact)


def normal_equations(objective: Objective, dtype: Any = np.float64) -> tuple[np.ndarray, Point]:
    """The Hessian X'X / n + penalty, and the null model with its gradient -X'y / n."""
    (width, outputs), theta = objective.shape, objective.null_model()
    objective.passes += 1
    sums = objective.source.reduce(
        methodcaller("normal_equations", objective.split(theta)[1], dtype),
        outputs=outputs + objective.n_dense // 8,
        size=width**2,
    )
    sums /= objective.census.total_weight
    matrix = sums[:width, :width]
    np.fill_diagonal(matrix, matrix.diagonal() + objective.penalty[:, 0])
    value = 0.5 * np.trace(sums[-outputs:, -outputs:])
    return matrix, Point(theta, value, -sums[:width, -outputs:])


def _suits_float32(objective: Objective) -> bool:
    """It halves the time of a wide X'X, and refining wins the digits back if X is well conditioned.

    On tall data, a few rows show whether it is.
    """
    if objective.n_dense < _FLOAT32_FROM or not objective.source.resident:
        return False
    every = objective.census.n_rows // (4 * objective.shape[0])
    if every < 5:
        return objective.census.n_rows > 2 * objective.shape[0]
    return bool(hessian(Curvature(objective, objective.null_model()), every, np.float32))


def by_qr(objective: Objective) -> Factor:
    """The factor of X'WX from the rows themselves, which keeps twice the digits."""
    width = objective.shape[0]
    objective.passes += 1
    triangle = objective.source.reduce(
        methodcaller("triangle"), stack_triangles, outputs=width, size=width**3 // 100
    )
    triangle = triangle[:, :width] / np.sqrt(objective.census.total_weight)
    if objective.alpha:
        triangle = stack_triangles(triangle, np.diag(np.sqrt(objective.penalty[:, 0])))
    # A column was rounded at its full size, so what centring leaves of it may be that noise.
    floors = np.zeros(width)
    floors[: objective.n_dense] = 0.01 * np.abs(objective.centre)
    return revealing_qr(triangle, floors, objective.factors)


def _refine(
    objective: Objective, factor: Factor, start: Point, trace: Trace, exact: bool
) -> Ending:
    trace.record(objective, start, 0.0)
    theta = np.ascontiguousarray(start.theta - factor.solve(start.gradient))
    original = np.vstack(objective.uncentred(theta))
    last_gap = np.inf
    while True:
        point = _exact_point(objective, theta, original) if exact else objective.at(theta)
        trace.iterations += 1
        interruption = trace.record(objective, point, 1.0)
        step = -factor.solve(point.gradient)
        gap = max(-0.5 * float(np.vdot(point.gradient, step)), 0.0)
        theta = np.ascontiguousarray(theta + step)
        original = original + np.vstack(objective.uncentred(step))
        size, moved = (np.abs(part * factor.scales).max() for part in (theta, step))
        # Each step shrinks the error by about moved / size, until rounding stops it.
        if moved <= (1e-12 if exact else 1e-7) * size or gap > last_gap / 4 or interruption:
            break
        last_gap = gap
    value = max(point.value - gap, 0.0)
    error = gap / max(value, 1e-14 * start.value, 1e-300)
    good = gap <= trace.promise * max(value, 1e-6 * start.value) + objective.rounding()
    outcome = Outcome.CONVERGED if good else interruption or Outcome.STALLED
    return Ending(theta, value, error, outcome, (original[:-1], original[-1]) if exact else None)


def _exact_point(objective: Objective, theta: np.ndarray, original: np.ndarray) -> Point:
    """With large residuals the gradient cancels to nothing, so it takes twice the precision."""
    objective.passes += 1
    task = methodcaller("exact_gradient", original[:-1], original[-1])
    sums = objective.source.reduce(task, add_exactly, outputs=50 * theta.shape[1]).sum(axis=0)
    sums /= objective.census.total_weight
    shrinkage = objective.penalty * original[: len(theta)]
    value = sums[:, 0].sum() + 0.5 * np.vdot(shrinkage, theta)
    return Point(theta, float(value), sums[:, 1 : len(theta) + 1].T + shrinkage)
