"""Proximal Newton along a grid of penalties, for problems so small that a call costs a step."""

from typing import NamedTuple

import numpy as np

from ogive.kernels import vecmath
from ogive.kernels.blas import dot
from ogive.kernels.gram import add_block
from ogive.kernels.jit import helper, kernel, summing_helper, uint64
from ogive.kernels.losses import CURVATURE_FLOOR, logistic
from ogive.kernels.quadratic import ActiveSet, add_rows, learn, minimise

_MOST_STEPS = 40


class Rows(NamedTuple):
    """`z` is [X, 1] transposed, and the weights add up to 1. The last three are room for work.

    Least squares has no rows: its `z` is Z'WZ for Z = [X, 1, y], less the 1 if it has no intercept.
    """

    z: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    bends: np.ndarray
    formed_bends: np.ndarray
    tile: np.ndarray


@summing_helper
def _loss(rows: Rows, theta: np.ndarray, gradient: np.ndarray) -> float:
    """It also writes the gradient and each row's curvature. NaN if too many digits cancel."""
    z, y, weights, bends, value = rows.z, rows.targets, rows.weights, rows.bends, 0.0
    if not y.size:
        size = z[-1, -1]
        for j in range(theta.size):
            gradient[j] = dot(theta, z[j]) - z[j, -1]
            value += theta[j] * (gradient[j] - z[j, -1])
            size += theta[j] ** 2 * z[j, j]
        value = 0.5 * (value + z[-1, -1])
        return value if value >= 1e-5 * size else np.nan
    u = rows.offset.copy()
    add_rows(z, theta, u)
    for i in range(uint64(y.size)):
        own, residual, bend = logistic(vecmath, u[i], y[i])
        value += weights[i] * own
        u[i], bends[i] = weights[i] * residual, max(bend, CURVATURE_FLOOR * abs(residual))
    for j in range(theta.size):
        gradient[j] = dot(u, z[j])
    return value


@helper
def _form(rows: Rows, q: ActiveSet) -> None:
    """The Hessian at the last point that `_loss` saw."""
    z, tile, width = rows.z, rows.tile, len(q.matrix)
    sums, roots = np.zeros((len(tile), len(tile))), np.empty(tile.shape[1])
    for start in range(0, rows.bends.size, roots.size):
        count, first = min(roots.size, rows.bends.size - start), uint64(start)
        for i in range(uint64(count)):
            rows.formed_bends[first + i] = bend = rows.bends[first + i]
            roots[i] = np.sqrt(rows.weights[first + i] * bend)
        for j in range(width):
            for i in range(uint64(count)):
                tile[j, i] = z[j, first + i] * roots[i]
        for j in range(0, width, 4):
            for k in range(j, width, 4):
                add_block(tile, count, j, k, sums)
    for j in range(width):
        for k in range(j, width):
            q.matrix[j, k] = q.matrix[k, j] = sums[j, k] if rows.bends.size else z[j, k]
    q.size[0] = 0


@helper
def _staleness(rows: Rows) -> float:
    """How many times the formed Hessian can exceed the present one, in any direction."""
    most = 1.0
    for i in range(rows.bends.size):
        if rows.formed_bends[i] > most * rows.bends[i] and rows.weights[i]:
            most = rows.formed_bends[i] / rows.bends[i]
    return most


@helper
def _penalty(theta: np.ndarray, ridge: np.ndarray, thresholds: np.ndarray) -> float:
    total = 0.0
    for j in range(theta.size):
        total += thresholds[j] * abs(theta[j]) + 0.5 * ridge[j] * theta[j] ** 2
    return total


@helper
def _misses(theta: np.ndarray, slopes: np.ndarray, thresholds: np.ndarray) -> tuple[float, float]:
    """The shortest subgradient's length, and its largest entry as a share of the threshold."""
    squares = worst = 0.0
    for j in range(theta.size):
        miss = abs(slopes[j] + thresholds[j] * np.sign(theta[j])) - thresholds[j] * (theta[j] == 0)
        if miss > 0:
            squares += miss * miss
            worst = max(worst, miss / thresholds[j] if thresholds[j] else 0.0)
    return np.sqrt(squares), worst


@kernel
def walk(
    rows: Rows, q: ActiveSet, theta: np.ndarray, ridges: np.ndarray, thresholds: np.ndarray,
    allowed_error: float, thetas: np.ndarray, facts: np.ndarray,
) -> int:  # fmt: skip
    """Solve from theta for each row of the penalties, and return how many were solved.

    It takes only full steps, and stops at the first penalty that needs more care. A row of `facts`
    gets the objective, its estimated error, the gradient's norm, and the number of steps.
    """
    width = theta.size
    gradient, slopes = np.empty(width), np.empty(width)
    step, change = np.empty(width), np.empty(width)
    loss, delay, is_fresh = _loss(rows, theta, gradient), 0.0, True
    _form(rows, q)
    for place in range(len(thetas)):
        ridge, limits, new = ridges[place], thresholds[place], thetas[place]
        for count in range(_MOST_STEPS + 1):
            value = loss + _penalty(theta, ridge, limits)
            if count == _MOST_STEPS or not 0 < value < np.inf:
                return place
            for j in range(width):
                slopes[j] = gradient[j] + ridge[j] * theta[j]
            gain = minimise(q, theta, slopes, ridge, limits, new)
            error = (2 if is_fresh else 4) * gain / value
            if error <= allowed_error:
                error *= _staleness(rows)
                norm, worst = _misses(theta, slopes, limits)
                # An outlier can make a large miss look like a small gain.
                balanced = 0.05 if error <= 1e-4 * allowed_error else 1e-3
                if error <= allowed_error and worst <= balanced:
                    facts[place, 0], facts[place, 1] = value - gain, error
                    facts[place, 2], facts[place, 3] = norm, count
                    break
            loss = _loss(rows, new, change)
            rise = loss + _penalty(new, ridge, limits) - value
            if not rise <= 1e-14 * value - 1e-4 * gain and rows.bends.size:
                if is_fresh:
                    return place
                loss, delay = _loss(rows, theta, gradient), np.inf
            else:
                for j in range(width):
                    step[j], theta[j] = new[j] - theta[j], new[j]
                    change[j], gradient[j] = change[j] - gradient[j], change[j]
            if rows.bends.size:
                delay += count  # about the passes that a new Hessian would have saved
                is_fresh = delay > width / 6 or not learn(q, step, change, 1.0)
                if is_fresh:
                    _form(rows, q)
                    delay = 0.0
    return len(thetas)
