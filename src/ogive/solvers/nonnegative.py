"""Least squares with no negative coefficient, by Lawson and Hanson's method on X'X."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ogive.core.parallel import serial_blas
from ogive.errors import InputError
from ogive.objective.costs import MAX_FACTOR
from ogive.objective.objective import Objective
from ogive.solvers.least_squares import normal_equations
from ogive.solvers.report import Ending, Outcome, Settings, Solution, Trace

_RIDGE = 1e-15  # at unit diagonal; it keeps a factor at hand where columns are nearly dependent


def solve_nonnegative(objective: Objective, settings: Settings) -> Solution:
    """The intercept may have either sign."""
    width = objective.shape[0]
    if objective.has_l1 or width > MAX_FACTOR:
        raise InputError(f"positive=True needs l1_ratio=0, and under {MAX_FACTOR:,} columns")
    trace = Trace(settings, settings.allowed_error(objective.size))
    matrix, point = normal_equations(objective)
    objective.require_finite(matrix.trace() + point.value)
    scales = np.sqrt(matrix.diagonal() + (matrix.diagonal() == 0))[:, None]
    matrix /= scales * scales.T
    matrix[np.diag_indices(width)] += _RIDGE * width
    bounded = np.arange(width) < objective.n_columns
    least_size = 1e-8 * point.value + 1e-300  # an exact fit has an optimum of 0
    trace.record(objective, point, 0.0)
    while True:  # a round from the rows' own gradient wins back digits that X'X has lost
        pairs = zip((point.theta * scales).T, (point.gradient / scales).T, strict=True)
        with serial_blas:
            theta = np.column_stack([_minimise(matrix, *pair, bounded) for pair in pairs]) / scales
        before, point = point.value, objective.at(theta)
        trace.iterations += 1
        outcome = trace.record(objective, point, 1.0)
        error = max(before - point.value, 0) / max(point.value, least_size)
        outcome = Outcome.CONVERGED if error <= trace.allowed_error else outcome
        if outcome:
            trace.solver = "nonnegative"
            return trace.conclude(objective, Ending(theta, point.value, error, outcome))


def _minimise(
    matrix: np.ndarray, start: np.ndarray, gradient: np.ndarray, bounded: np.ndarray
) -> np.ndarray:
    """Free the coefficients that would rise; hold at 0 any that would pass it on the way."""
    x, free = start.copy(), ~bounded | (start > 0)
    noise = 1e-13 * np.abs(gradient).max()
    for _ in range(10 * len(x)):
        step = np.zeros(len(x))
        if free.any():
            step[free] = -cho_solve(cho_factor(matrix[np.ix_(free, free)]), gradient[free])
        passing = np.flatnonzero(bounded & (x + step < 0))
        if len(passing):
            shares = x[passing] / -step[passing]
            first = passing[shares == shares.min()]
            step *= shares.min()
            step[first], free[first] = -x[first], False
        x, gradient = x + step, gradient + matrix @ step
        x[bounded & (x < 0)] = 0
        if not len(passing):
            pulls = np.where(free, 0, -gradient)
            if pulls.max() <= noise:
                break
            free |= pulls > noise
    return x
