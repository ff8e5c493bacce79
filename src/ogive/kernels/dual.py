"""Dual coordinate descent. Each row keeps a residual a, and the coefficients are -X'a / lambda.

Changing a row's residual by t moves its own score by -reach * t. The best change makes the two
agree: it finds the score v with v + reach * w loss'(v) = z, where z is the score without the row.
"""

from typing import NamedTuple

import numpy as np

from ogive.kernels import vecmath
from ogive.kernels.blas import dot
from ogive.kernels.intrinsics import add_multiple, prefetch
from ogive.kernels.jit import (
    bare_kernel,
    bare_summing_helper,
    formula,
    kernel,
    summing_kernel,
    uint64,
)
from ogive.kernels.losses import LOGISTIC, SQUARED, logistic, softmax_residuals
from ogive.kernels.sparse import SparseRows, add_row, add_row_scores, row_dot, value_at

_CLOSE = 0.02  # a row's equation is solved to this share of its change


class Rows(NamedTuple):
    """`border` is the dense columns and the intercept's, whose coefficients move by `steps`."""

    x: SparseRows
    border: np.ndarray
    steps: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    reach: np.ndarray


class State(NamedTuple):
    coef: np.ndarray
    border_coef: np.ndarray
    scores: np.ndarray
    residuals: np.ndarray
    gains: np.ndarray
    """About how much the dual objective rose at each row's last visit."""


class Work(NamedTuple):
    """Room for one row's scores. `residual` is a matrix of one row, and `one` is its weight."""

    z: np.ndarray
    pushed: np.ndarray
    step: np.ndarray
    pull: np.ndarray
    residual: np.ndarray
    one: np.ndarray


@summing_kernel
def row_squares(x: SparseRows, out: np.ndarray) -> None:
    for i in range(x.starts.size):
        total = 0.0
        for t in range(x.starts[i], x.ends[i]):
            total += value_at(x, t) ** 2
        out[i] = total


@formula
def _settle_logistic(
    z: float, reach: float, y: float, v: float, residual: float
) -> tuple[float, float]:
    """Newton's method, on the side of 0 where the equation is convex and so cannot cycle."""
    first = v
    sign = 1.0 if z + reach * (y - 0.5) > 0 else -1.0
    if residual:  # known from the last visit, so the first step needs no exponential
        v += (z - v - reach * residual) / (1.0 + reach * (residual + y) * (1.0 - residual - y))
    for _ in range(100):
        v = sign * max(sign * v, 0.0)
        _, residual, curvature = logistic(vecmath, v, y)
        step = (z - v - reach * residual) / (1.0 + reach * curvature)
        if abs(step) <= _CLOSE * min(abs(v - first), 1.0) + 1e-12:
            break
        v += step
    return v, residual


@formula
def _fetch_next(rows: Rows, state: State, order: np.ndarray, place: int) -> None:
    """Rows come in random order, which the processor cannot foresee."""
    x, last = rows.x, order.size - 1
    i, j, k = order[min(place + 1, last)], order[min(place + 2, last)], order[min(place + 6, last)]
    for t in range(x.starts[i], x.ends[i], uint64(8)):
        prefetch(x.values, t)
    for t in range(x.starts[j], x.ends[j], uint64(16)):
        prefetch(x.columns, t)
    prefetch(x.starts, k)
    prefetch(x.ends, k)
    outputs = state.scores.shape[1]
    for t in range(j * outputs, (j + 1) * outputs, 8):
        prefetch(state.scores, t)
        prefetch(state.residuals, t)
    prefetch(rows.reach, j)
    prefetch(rows.weights, j)
    prefetch(rows.targets, j * rows.targets.shape[1])
    prefetch(rows.border, j * rows.border.shape[1])


@kernel
def scalar_epoch(loss: int, rows: Rows, state: State, step: float, order: np.ndarray) -> None:
    """Visit rows with one score each, in order."""
    x, coef, border_coef = rows.x, state.coef.reshape(-1), state.border_coef.reshape(-1)
    for place in range(order.size):
        i = order[place]
        _fetch_next(rows, state, order, place)
        u = rows.offset[i, 0] if rows.offset.size else 0.0
        for j in range(border_coef.size):
            u += rows.border[i, j] * border_coef[j]
        u += row_dot(x, i, coef)
        old, weight, y = state.residuals[i, 0], rows.weights[i], rows.targets[i, 0]
        z, reach = u + rows.reach[i] * old, rows.reach[i] * weight
        if loss == LOGISTIC:
            v, residual = _settle_logistic(z, reach, y, state.scores[i, 0], old / weight)
        else:
            residual = (z - y) / (1.0 + reach)
            v = y + residual
        change = weight * residual - old
        state.gains[i] = 0.5 * abs(change * (u - state.scores[i, 0]))
        state.scores[i, 0], state.residuals[i, 0] = v, weight * residual
        for j in range(border_coef.size):
            border_coef[j] -= change * rows.steps[j] * rows.border[i, j]
        add_row(x, i, -step * change, coef)


@bare_summing_helper
def _softmax_step(z: np.ndarray, reach: float, y: np.ndarray, v: np.ndarray, work: Work) -> float:
    """Newton's step from v, given loss'(v). Returns its length.

    The Hessian is a diagonal less one outer product (Sherman and Morrison's formula).
    """
    residual, step, pull = work.residual, work.step, work.pull
    label = int(y[0, 0]) if y.size == 1 else -1
    mixed = mass = size = 0.0
    for k in range(v.size):
        q = residual[0, k] + (y[0, k] if label < 0 else 1.0 * (k == label))
        damping = 1.0 / (1.0 + reach * q)
        step[k], pull[k] = (z[k] - v[k] - reach * residual[0, k]) * damping, q * damping
        mixed += q * step[k]
        mass += pull[k]
    for k in range(v.size):
        step[k] += pull[k] * (reach * mixed / mass)
        size += step[k] ** 2
    return np.sqrt(size)


@bare_summing_helper
def _settle_softmax(
    z: np.ndarray, reach: float, y: np.ndarray, v: np.ndarray, work: Work, is_known: bool
) -> None:
    """Damped Newton on loss(v) + |v - z|^2 / (2 reach). Leaves loss'(v) in `work`."""
    best, first, length, largest = np.inf, 0.0, 1.0, 0.0
    # From the last visit's residual, a short first step needs no exponentials and no damping.
    known = _softmax_step(z, reach, y, v, work) if is_known else np.inf
    if known <= 0.5:
        first = known
        add_multiple(v, 0, work.step, 0, 1.0, v.size)
    for iteration in range(100):
        distance = 0.0
        for k in range(v.size):
            work.residual[0, k] = v[k]
            distance += (v[k] - z[k]) ** 2
        merit = reach * softmax_residuals(work.residual, y, work.one) + 0.5 * distance
        if iteration == 99:
            break
        if merit > best and length * largest > 0.5:
            length *= 0.5
            add_multiple(v, 0, work.step, 0, -length, v.size)
            continue
        largest = _softmax_step(z, reach, y, v, work)
        first = first if first else min(largest, 10.0)
        if largest <= _CLOSE * first + 1e-12:
            break
        best, length = merit, 1.0
        add_multiple(v, 0, work.step, 0, 1.0, v.size)


@bare_kernel
def vector_epoch(
    loss: int, rows: Rows, state: State, step: float, order: np.ndarray, work: Work
) -> None:
    """`scalar_epoch` for rows with several scores, which are settled together."""
    x, coef, border_coef = rows.x, state.coef, state.border_coef
    outputs, z, pushed, residual = coef.shape[1], work.z, work.pushed, work.residual[0]
    for place in range(order.size):
        i = order[place]
        _fetch_next(rows, state, order, place)
        following = order[min(place + 1, order.size - 1)]
        for t in range(x.starts[following], x.ends[following]):
            for k in range(0, outputs + 7, 8):
                prefetch(coef, x.columns[t] * outputs + k)
        for k in range(outputs):
            z[k] = rows.offset[i, k] if rows.offset.size else 0.0
        for j in range(border_coef.shape[0]):
            add_multiple(z, 0, border_coef, j * outputs, rows.border[i, j], outputs)
        add_row_scores(x, i, coef, z)
        v, old, weight = state.scores[i], state.residuals[i], rows.weights[i]
        is_known = False
        for k in range(outputs):
            pushed[k], residual[k] = z[k] - v[k], old[k] * (1.0 / weight)
            is_known |= old[k] != 0
        add_multiple(z, 0, old, 0, rows.reach[i], outputs)
        reach = rows.reach[i] * weight
        if loss == SQUARED:
            for k in range(outputs):
                residual[k] = (z[k] - rows.targets[i, k]) / (1.0 + reach)
                v[k] = rows.targets[i, k] + residual[k]
        else:
            _settle_softmax(z, reach, rows.targets[i : i + 1], v, work, is_known)
        change = z
        for k in range(outputs):
            change[k], old[k] = weight * residual[k] - old[k], weight * residual[k]
        state.gains[i] = 0.5 * abs(dot(change, pushed))
        for j in range(border_coef.shape[0]):
            factor = -rows.steps[j] * rows.border[i, j]
            add_multiple(border_coef, j * outputs, change, 0, factor, outputs)
        for t in range(x.starts[i], x.ends[i]):
            add_multiple(coef, x.columns[t] * outputs, change, 0, -step * value_at(x, t), outputs)
