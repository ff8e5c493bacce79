"""Proximal Newton along a grid of penalties, for problems so small that a call costs a step."""

from typing import NamedTuple

import numpy as np

from ogive.kernels import vecmath
from ogive.kernels.blas import dot
from ogive.kernels.gram import add_block
from ogive.kernels.jit import helper, kernel, summing_helper, uint64
from ogive.kernels.losses import CURVATURE_FLOOR, logistic, squared
from ogive.kernels.quadratic import BALANCED, ROUGH, SHORT, SLACK, ActiveSet, learn, minimise


class Rows(NamedTuple):
    """`z` is [X, 1] transposed, and the weights add up to 1. The last four are room for work.

    `reach` is each column's largest size, or 0 in least squares, whose model holds over any step.
    Normal equations have no targets: their `z` is Z'WZ for Z = [X, 1, y].
    """

    is_squared: bool
    z: np.ndarray
    reach: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    residuals: np.ndarray
    bends: np.ndarray
    formed_bends: np.ndarray
    tile: np.ndarray


class Units(NamedTuple):
    """The coefficients, in an order that puts those in the Hessian first. The others are 0."""

    columns: np.ndarray
    theta: np.ndarray
    gradient: np.ndarray
    l1: np.ndarray
    l2: np.ndarray


@summing_helper
def _loss(rows: Rows, columns: np.ndarray, theta: np.ndarray) -> float:
    """It also writes each row's residual and curvature. NaN if too many digits cancel."""
    z, y, weights, u, value = rows.z, rows.targets, rows.weights, rows.residuals, 0.0
    for i in range(uint64(u.size)):
        u[i] = rows.offset[i] if y.size else -z[-1, i]
    for j in range(theta.size):
        if theta[j] != 0:
            factor, column = theta[j], z[columns[j]]
            for i in range(uint64(u.size)):
                u[i] += factor * column[i]
    if not y.size:
        value, size = -u[-1], z[-1, -1]
        for j in range(theta.size):
            value += theta[j] * u[columns[j]]
            size += theta[j] ** 2 * z[columns[j], columns[j]]
        return 0.5 * value if value >= 2e-5 * size else np.nan
    if rows.is_squared:
        for i in range(uint64(y.size)):
            own, residual = squared(u[i], y[i])
            value, u[i] = value + weights[i] * own, weights[i] * residual
        return value
    for i in range(uint64(y.size)):
        own, residual, bend = logistic(vecmath, u[i], y[i])
        value, u[i] = value + weights[i] * own, weights[i] * residual
        rows.bends[i] = max(bend, CURVATURE_FLOOR * abs(residual))
    return value


@helper
def _gradient(rows: Rows, columns: np.ndarray, out: np.ndarray) -> None:
    """At the last point that `_loss` saw."""
    for j in range(out.size):
        own = columns[j]
        out[j] = dot(rows.residuals, rows.z[own]) if rows.targets.size else rows.residuals[own]


@helper
def _form(rows: Rows, columns: np.ndarray, first: int, matrix: np.ndarray) -> None:
    """The Hessian at the last point that `_loss` saw, from its row and column `first` on."""
    z, tile, count = rows.z, rows.tile, columns.size
    sums, roots = np.zeros((count - first + 3, count + 6)), np.empty(tile.shape[1])
    for start in range(0, rows.targets.size, roots.size):
        length, at = min(roots.size, rows.targets.size - start), uint64(start)
        for i in range(uint64(length)):
            rows.formed_bends[at + i] = rows.bends[at + i]
            roots[i] = np.sqrt(rows.weights[at + i] * rows.bends[at + i])
        for j in range(count):  # the last column first, so that the new ones lead
            column = z[columns[count - 1 - j]]
            for i in range(uint64(length)):
                tile[j, i] = column[at + i] * roots[i]
        for j in range(0, count - first, 4):
            for k in range(j, count, 4):
                add_block(tile, length, j, k, sums)
    for j in range(first, count):
        for k in range(j + 1):
            summed = sums[count - 1 - j, count - 1 - k]
            matrix[j, k] = matrix[k, j] = summed if rows.targets.size else z[columns[j], columns[k]]


@helper
def _bring_forward(units: Units, count: int, most: int, level: float) -> int:
    """Put after the first `count` the units that are free to move at this alpha, up to `most`."""
    columns, theta, gradient, l1, l2 = units
    for j in range(count, theta.size):
        if count < most and (theta[j] != 0 or abs(gradient[j]) >= level * l1[j]):
            columns[j], columns[count] = columns[count], columns[j]
            for values in (theta, gradient, l1, l2):
                values[j], values[count] = values[count], values[j]
            count += 1
    return count


@helper
def _waiting(units: Units, count: int, alpha: float) -> tuple[int, float]:
    """How many of the units after the first `count` should move, and from which alpha down."""
    number, highest = 0, 0.0
    for j in range(count, units.theta.size):
        entry = abs(units.gradient[j]) / units.l1[j]
        number, highest = number + (entry > alpha * SLACK), max(highest, entry)
    return number, highest


@helper
def _choose(units: Units, kept: int, alpha: float, room: int) -> int:
    """After the first `kept`, the units in the model and those nearest to it. 0 if too many."""
    count = _bring_forward(units, kept, units.theta.size, 1e300)
    if count > room:
        return 0
    waiting, level = _waiting(units, count, alpha)
    spare = 20 if kept else 20 + count // 8
    most = min(count + min(waiting, count // 2 + 30) + spare, room)
    while count < most:
        floor = alpha * SLACK * (level > alpha * SLACK)  # all that should move come first
        level = max(0.95 * level, floor) if level > 0.1 * alpha else 0.0
        count = _bring_forward(units, count, most, level)
        most = most if level else count
    return count


@helper
def _staleness(rows: Rows) -> float:
    """How many times the formed Hessian can exceed the present one, in any direction."""
    most = 1.0
    for i in range(rows.bends.size):
        if rows.formed_bends[i] > most * rows.bends[i] and rows.weights[i]:
            most = rows.formed_bends[i] / rows.bends[i]
    return most


@helper
def _penalty(units: Units, theta: np.ndarray) -> float:
    total = 0.0
    for j in range(theta.size):
        total += units.l1[j] * abs(theta[j]) + 0.5 * units.l2[j] * theta[j] ** 2
    return total


@helper
def _misses(theta: np.ndarray, slopes: np.ndarray, thresholds: np.ndarray) -> tuple[float, float]:
    """The shortest subgradient's length, and its largest entry as a share of the threshold."""
    squares = worst = 0.0
    for j in range(slopes.size):
        miss = abs(slopes[j] + thresholds[j] * np.sign(theta[j])) - thresholds[j] * (theta[j] == 0)
        if miss > 0:
            squares += miss * miss
            worst = max(worst, miss / thresholds[j] if thresholds[j] else 0.0)
    return np.sqrt(squares), worst


@helper
def _search(rows: Rows, units: Units, new: np.ndarray, alpha: float, goal: float) -> float:
    """Halve the step to `new` until the objective is below the goal. Returns the loss, or NaN."""
    for _ in range(12):
        loss = _loss(rows, units.columns, new)
        if rows.is_squared or loss + alpha * _penalty(units, new) <= goal:
            return loss
        for j in range(new.size):
            new[j] = 0.5 * (new[j] + units.theta[j])
    return np.nan


@kernel
def walk(
    rows: Rows, units: Units, q: ActiveSet, alphas: np.ndarray, allowed_error: float,
    balanced: float, thetas: np.ndarray, facts: np.ndarray, history: np.ndarray,
) -> int:  # fmt: skip
    """Solve for each alpha in turn, until one needs more care. Returns how many were solved.

    A row of `facts` gets the objective, its estimated error and the number of steps, and
    `history` gets the objective and the gradient's norm before each step that it has room for.
    """
    columns, theta, gradient, l1, l2 = units
    loss, count, delay = _loss(rows, columns, theta), 0, np.inf
    is_fresh = is_lacking = False
    for place, alpha in enumerate(alphas):
        steps = 0
        while True:
            if delay > count / (6 + count / 8):  # about the passes that a new Hessian costs
                _gradient(rows, columns[count:], gradient[count:])
                kept = count * rows.is_squared
                count = _choose(units, kept, alpha, len(q.matrix))
                if count <= kept:
                    return place
                _form(rows, columns[:count], kept, q.matrix)
                q.size[0], delay, is_fresh = q.size[0] * rows.is_squared, 0.0, True
                is_lacking = _waiting(units, count, alpha)[0] > count // 4
            x, room = theta[:count], np.empty((5, count))
            new, slopes, ridge, limits, change = room[0], room[1], room[2], room[3], room[4]
            for j in range(count):
                ridge[j], limits[j] = alpha * l2[j], alpha * l1[j]
                slopes[j] = gradient[j] + ridge[j] * x[j]
            value = loss + alpha * _penalty(units, x)
            if steps == history.shape[1] or not 0 < value < np.inf:
                return place
            norm, worst = _misses(x, slopes, limits)
            history[place, steps, 0], history[place, steps, 1] = value, norm
            gain = minimise(q, x, slopes, ridge, limits, new)
            error = (2 if is_fresh else 4) * gain / value
            error *= _staleness(rows) if error <= allowed_error else 1.0
            # An outlier can make a large miss look like a small gain.
            is_balanced = worst <= (BALANCED if error <= 1e-4 * allowed_error else balanced)
            movement = 0.0  # the model cannot see an outlier that lies far out on the flat side
            for j in range(count):
                movement += abs(new[j] - x[j]) * rows.reach[columns[j]]
            is_last = error <= allowed_error and is_balanced and movement <= SHORT
            if is_last or (is_lacking and error <= ROUGH):
                _gradient(rows, columns[count:], gradient[count:])
                if _waiting(units, count, alpha)[0]:
                    delay = np.inf
                elif not is_lacking:
                    break
                is_lacking = False
            loss = _search(rows, units, new, alpha, value * (1 + 1e-14) - 1e-4 * gain)
            _gradient(rows, columns, change)
            for j in range(count):
                slopes[j], x[j] = new[j] - x[j], new[j]
                change[j], gradient[j] = change[j] - gradient[j], change[j]
            if not rows.is_squared:
                is_fresh = False
                delay += steps if learn(q, slopes, change, 1.0) else np.inf
            steps += 1
        for j in range(count):
            thetas[place, columns[j]] = new[j]
        facts[place, 0], facts[place, 1], facts[place, 2] = value - gain, error, steps
    return len(alphas)
