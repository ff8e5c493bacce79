"""Least squares by a direct method: the normal equations where they are safe, else QR."""

from operator import methodcaller

import numpy as np

from ogive.core.block import add_exactly, stack_triangles
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective, Point
from ogive.solvers.factor import Factor, cholesky, revealing_cholesky, revealing_qr
from ogive.solvers.report import Ending, Outcome, Trace

_ALWAYS_EXACT = 4000  # elements of X; so few cost nothing to sum in twice the precision


def solve_directly(objective: Objective, trace: Trace) -> Ending:
    """Solve X'X w = X'y, then refine: solve again for the gradient that is left."""
    width, outputs = objective.shape
    theta = objective.null_model()
    objective.passes += 1
    sums = objective.source.reduce(
        methodcaller("normal_equations", objective.split(theta)[1]),
        outputs=outputs + objective.n_dense // 8,
        size=width**2,
    )
    objective.require_finite(sums)
    sums /= objective.census.total_weight
    matrix = sums[:width, :width] + np.diag(objective.penalty[:, 0])
    point = Point(theta, 0.5 * np.trace(sums[-outputs:, -outputs:]), -sums[:width, -outputs:])
    exact = objective.census.n_rows * width <= _ALWAYS_EXACT
    factor = cholesky(matrix)
    if factor is None:
        times = Curvature(objective, theta).matrix_times
        factor = revealing_cholesky(matrix, times, objective.factors)
        if factor.faint is not None:
            factor, exact = by_qr(objective), True
    trace.record(objective, point, 0.0)
    return _refine(objective, factor, point, trace, exact)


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
