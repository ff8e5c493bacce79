"""Dual coordinate descent. Each row keeps a residual a, and the coefficients are -X'a / lambda.

Changing a row's residual by t moves its own score by -reach * t. The best change makes the two
agree: it finds the score v with v + reach * w loss'(v) = z, where z is the score without the row.

A visit mostly waits, for the row's columns and for an exponential. So it serves a row of "lanes" at
once: the outputs of one model, or logistic models that differ in their weights and penalties.
"""

from typing import NamedTuple

import numpy as np

from ogive.kernels import vecmath
from ogive.kernels.blas import dot
from ogive.kernels.intrinsics import add_multiple, prefetch
from ogive.kernels.jit import (
    bare_helper,
    bare_kernel,
    bare_summing_helper,
    formula,
    kernel,
    summing_kernel,
    uint64,
)
from ogive.kernels.losses import LOGISTIC, SQUARED, logistic, softmax_residuals
from ogive.kernels.sparse import SparseRows, add_row, row_dot, value_at

_CLOSE = 0.02  # a row's equation is solved to this share of its change
_SHORT = 0.1  # in log odds: a lane takes a Newton step this short without checking where it ends


class Rows(NamedTuple):
    """`border` is the dense columns and the intercept's, whose coefficients move by `border_steps`.

    The last axis of `weights` and `reach` is the models', and that of the steps the lanes'.
    """

    x: SparseRows
    steps: np.ndarray
    border: np.ndarray
    border_steps: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    reach: np.ndarray


class State(NamedTuple):
    """Several lanes of `coef` are padded to whole vectors, and may be float32."""

    coef: np.ndarray
    border_coef: np.ndarray
    scores: np.ndarray
    residuals: np.ndarray
    gains: np.ndarray
    """About how much the dual objective rose at each row's last visit. For several models, each
    one's share of the duality gap before that visit."""
    values: np.ndarray
    """For several models, the objective, summed over the visits."""


class Work(NamedTuple):
    """Room for one row's lanes. `residual` is a matrix of one row, and `one` is its weight.
    `sums` is like a row of `coef`."""

    z: np.ndarray
    pushed: np.ndarray
    step: np.ndarray
    pull: np.ndarray
    residual: np.ndarray
    one: np.ndarray
    sums: np.ndarray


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
    j, k = order[min(place + 2, last)], order[min(place + 6, last)]
    for t in range(x.starts[j], x.ends[j], uint64(8)):
        prefetch(x.values, t)
    for t in range(x.starts[j], x.ends[j], uint64(16)):
        prefetch(x.columns, t)
    prefetch(x.starts, k)
    prefetch(x.ends, k)
    outputs = state.scores.shape[1]
    for t in range(j * outputs, (j + 1) * outputs, 8):
        prefetch(state.scores, t)
        prefetch(state.residuals, t)
    models = rows.weights.shape[1]
    for t in range(j * models, (j + 1) * models, 8):
        prefetch(rows.reach, t)
        prefetch(rows.weights, t)
        prefetch(state.gains, t)
    prefetch(rows.targets, j * rows.targets.shape[1])
    prefetch(rows.border, j * rows.border.shape[1])


@kernel
def scalar_epoch(loss: int, rows: Rows, state: State, order: np.ndarray) -> None:
    """Visit rows with one score each, in order."""
    x, coef, border_coef = rows.x, state.coef.reshape(-1), state.border_coef.reshape(-1)
    for place in range(order.size):
        i = order[place]
        _fetch_next(rows, state, order, place)
        u = rows.offset[i, 0] if rows.offset.size else 0.0
        for j in range(border_coef.size):
            u += rows.border[i, j] * border_coef[j]
        u += row_dot(x, i, coef)
        old, weight, y = state.residuals[i, 0], rows.weights[i, 0], rows.targets[i, 0]
        z, reach = u + rows.reach[i, 0] * old, rows.reach[i, 0] * weight
        if loss == LOGISTIC:
            v, residual = _settle_logistic(z, reach, y, state.scores[i, 0], old / weight)
        else:
            residual = (z - y) / (1.0 + reach)
            v = y + residual
        change = weight * residual - old
        state.gains[i, 0] = 0.5 * abs(change * (u - state.scores[i, 0]))
        state.scores[i, 0], state.residuals[i, 0] = v, weight * residual
        for j in range(border_coef.size):
            border_coef[j] -= change * rows.border_steps[j, 0] * rows.border[i, j]
        add_row(x, i, -rows.steps[0] * change, coef)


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


@bare_helper
def _settle_outputs(loss: int, rows: Rows, state: State, i: int, work: Work) -> None:
    """From one model's scores in `work.z` to the change in their residuals, in the same place."""
    z, pushed, residual = work.z, work.pushed, work.residual[0]
    v, old, weight = state.scores[i], state.residuals[i], rows.weights[i, 0]
    is_known, pull = False, rows.reach[i, 0]
    for k in range(z.size):
        pushed[k], residual[k] = z[k] - v[k], old[k] * (1.0 / weight)
        is_known |= old[k] != 0
    add_multiple(z, 0, old, 0, pull, z.size)
    if loss == SQUARED:
        for k in range(z.size):
            residual[k] = (z[k] - rows.targets[i, k]) / (1.0 + pull * weight)
            v[k] = rows.targets[i, k] + residual[k]
    else:
        _settle_softmax(z, pull * weight, rows.targets[i : i + 1], v, work, is_known)
    for k in range(z.size):
        z[k], old[k] = weight * residual[k] - old[k], weight * residual[k]
    state.gains[i, 0] = 0.5 * abs(dot(z, pushed))


@bare_helper
def _settle_models(rows: Rows, state: State, i: int, work: Work) -> None:
    """The same for logistic models: `_settle_logistic`, with no branch between the lanes."""
    z, reach, sign, new, y = work.z, work.pushed, work.step, work.pull, rows.targets[i, 0]
    scores, old, weights, count = state.scores, state.residuals, rows.weights, uint64(z.size)
    for m in range(count):
        loss, residual, _ = logistic(vecmath, z[m], y)
        state.values[m] += weights[i, m] * loss - 0.5 * old[i, m] * z[m]
        miss = weights[i, m] * residual - old[i, m]
        state.gains[i, m] = 0.5 * abs(miss * (z[m] - scores[i, m]))
    for m in range(count):
        z[m], reach[m] = z[m] + rows.reach[i, m] * old[i, m], rows.reach[i, m] * weights[i, m]
        sign[m] = vecmath.where(z[m] + reach[m] * (y - 0.5) > 0, 1.0, -1.0)
    for _ in range(100):
        unsettled = 0
        for m in range(count):
            v = vecmath.where(sign[m] * scores[i, m] > 0, scores[i, m], 0.0)
            _, residual, curvature = logistic(vecmath, v, y)
            step = (z[m] - v - reach[m] * residual) / (1.0 + reach[m] * curvature)
            scores[i, m], new[m] = v + step, residual + curvature * step
            unsettled += abs(step) > _SHORT
        if not unsettled:
            break
    for m in range(count):
        z[m], old[i, m] = weights[i, m] * new[m] - old[i, m], weights[i, m] * new[m]


@bare_kernel
def vector_epoch(loss: int, rows: Rows, state: State, order: np.ndarray, work: Work) -> None:
    """`scalar_epoch` for rows with several lanes."""
    x, coef, border_coef, z, sums = rows.x, state.coef, state.border_coef, work.z, work.sums
    lanes, width = z.size, coef.shape[1] & -8
    for place in range(order.size):
        i, following = order[place], order[min(place + 1, order.size - 1)]
        _fetch_next(rows, state, order, place)
        for k in range(width):
            sums[k] = 0
        rest = x.ends[i] - ((x.ends[i] - x.starts[i]) & uint64(3))
        for t in range(x.starts[i], rest, uint64(4)):
            a, b, c = t + uint64(1), t + uint64(2), t + uint64(3)
            places = (
                x.columns[t] * width,
                x.columns[a] * width,
                x.columns[b] * width,
                x.columns[c] * width,
            )
            values = value_at(x, t), value_at(x, a), value_at(x, b), value_at(x, c)
            add_multiple(sums, 0, coef, places, values, width)
        for t in range(rest, x.ends[i]):
            add_multiple(sums, 0, coef, x.columns[t] * width, value_at(x, t), width)
        for t in range(x.starts[following], x.ends[following]):
            first = x.columns[t] * width
            for k in range(0, width, 16):
                prefetch(coef, first + k)
        for k in range(lanes):
            z[k] = sums[k] + (rows.offset[i, k] if rows.offset.size else 0.0)
        for j in range(border_coef.shape[0]):
            add_multiple(z, 0, border_coef, j * lanes, rows.border[i, j], lanes)
        if loss == LOGISTIC:
            _settle_models(rows, state, i, work)
        else:
            _settle_outputs(loss, rows, state, i, work)
        for j in range(border_coef.shape[0]):
            for k in range(lanes):
                border_coef[j, k] -= rows.border_steps[j, k] * rows.border[i, j] * z[k]
        for k in range(lanes):
            sums[k] = -rows.steps[k] * z[k]
        for t in range(x.starts[i], x.ends[i]):
            add_multiple(coef, x.columns[t] * width, sums, 0, value_at(x, t), width)
