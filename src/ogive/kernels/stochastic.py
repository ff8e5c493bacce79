"""Mini-batch gradient steps. A step touches the dense columns and the batch's non-zeros only."""

from typing import NamedTuple

import numpy as np

from ogive.kernels.dense import DenseRows
from ogive.kernels.intrinsics import prefetch
from ogive.kernels.jit import formula, helper, kernel, summing_helper, summing_kernel, uint64
from ogive.kernels.losses import scalar_residuals, vector_residuals
from ogive.kernels.sparse import SparseRows, value_at

# All that a step needs of a sparse column shares a line of cache: these two numbers, its K
# coefficients, then K that turn them into their sum over the steps.
RATE, SHARE, COEF = 0, 1, 2
_AHEAD = 8  # rows


class Rows(NamedTuple):
    """`sparse` and `offset` may have no rows. A weight times `unit` is 1 on average."""

    dense: DenseRows
    sparse: SparseRows
    targets: np.ndarray
    weights: np.ndarray
    unit: float
    offset: np.ndarray


class Model(NamedTuple):
    """`border` is (K, dense columns + 1). Its gradient is multiplied by `inverse`.

    That is a matrix, or one row for a diagonal. A sparse column pays its penalty in the rows that
    hold it, a SHARE in each, or else all pay `sparse_penalty` at every step.
    """

    border: np.ndarray
    border_sum: np.ndarray
    border_penalty: np.ndarray
    inverse: np.ndarray
    table: np.ndarray
    sparse_penalty: float


class Pace(NamedTuple):
    """Batch t steps by step / sqrt(1 + decay t), and counts for t + 1 in the average."""

    step: float
    decay: float
    batch_size: int
    first_batch: int
    guarded: bool


@kernel
def add_column_sizes(x: SparseRows, weights: np.ndarray, out: np.ndarray) -> None:
    """For each column, add its weighted sum of squares and the weight of the rows that hold it."""
    for i in range(x.starts.size):
        for t in range(x.starts[i], x.ends[i]):
            out[x.columns[t], 0] += weights[i] * value_at(x, t) ** 2
            out[x.columns[t], 1] += weights[i]


@formula
def _load_row(rows: Rows, i: int, later: int, out: np.ndarray) -> None:
    """Copy a centred dense row, and send for one that comes later."""
    x = rows.dense
    prefetch(rows.targets, later * rows.targets.shape[1])
    prefetch(rows.weights, later)
    if x.column_step == 1:
        for j in range(0, x.centre.size + 7, 8):
            prefetch(x.data, later * x.row_step + j)
        first = uint64(i * x.row_step)
        for j in range(uint64(x.centre.size)):
            out[j] = x.data[first + j] - x.centre[j]
    else:
        for j in range(x.centre.size):
            prefetch(x.data, later + j * x.column_step)
            out[j] = x.data[uint64(i + j * x.column_step)] - x.centre[j]


@formula
def _fetch_sparse(x: SparseRows, following: int, later: int) -> None:
    prefetch(x.starts, later)
    prefetch(x.ends, later)
    for t in range(x.starts[following], x.ends[following], uint64(8)):
        prefetch(x.values, t)
        prefetch(x.columns, t)


@helper
def _sparse_scores(x: SparseRows, i: int, table: np.ndarray, out: np.ndarray) -> float:
    """Write a row's scores. Returns how far a unit step along the row would move them."""
    reach = 0.0
    if out.size == 1:
        total = 0.0
        for t in range(x.starts[i], x.ends[i]):
            value, column = value_at(x, t), x.columns[t]
            total += value * table[column, COEF]
            reach += value * value * table[column, RATE]
        out[0] = total
        return reach
    for k in range(out.size):
        out[k] = 0.0
    for t in range(x.starts[i], x.ends[i]):
        value, column = value_at(x, t), x.columns[t]
        reach += value * value * table[column, RATE]
        for k in range(uint64(out.size)):
            out[k] += value * table[column, uint64(COEF) + k]
    return reach


@helper
def _sparse_step(
    x: SparseRows, i: int, table: np.ndarray, residual: np.ndarray, step: float, weight: float,
    mass: float,
) -> None:  # fmt: skip
    """The penalty is taken at the end of the step, where no step is long enough to overshoot."""
    outputs, first = uint64(residual.size), residual[0]
    for t in range(x.starts[i], x.ends[i]):
        value, column = value_at(x, t), x.columns[t]
        rate, share = step * table[column, RATE], weight * table[column, SHARE]
        rate /= 1.0 + rate * share
        if outputs == 1:
            change = rate * (first * value + share * table[column, COEF])
            table[column, COEF] -= change
            table[column, COEF + 1] += mass * change
        else:
            for k in range(outputs):
                change = rate * (residual[k] * value + share * table[column, uint64(COEF) + k])
                table[column, uint64(COEF) + k] -= change
                table[column, uint64(COEF) + outputs + k] += mass * change


@summing_helper
def _border_direction(
    model: Model, tile: np.ndarray, residuals: np.ndarray, gradient: np.ndarray, out: np.ndarray
) -> float:
    """Write inverse @ (X'(prediction - y) / size + penalty). Returns the loss's slope along it."""
    size, width, slope = residuals.shape[0], uint64(gradient.size), 0.0
    for k in range(out.shape[0]):
        for j in range(width):
            gradient[j] = model.border_penalty[j] * model.border[k, j]
        for row in range(size):
            residual = residuals[row, k] / size
            for j in range(width):
                gradient[j] += residual * tile[row, j]
        if model.inverse.shape[0] == 1:
            for j in range(width):
                out[k, j] = model.inverse[0, j] * gradient[j]
        else:
            for j in range(width):
                total = 0.0
                for other in range(width):
                    total += model.inverse[j, other] * gradient[other]
                out[k, j] = total
        for j in range(width):
            slope += out[k, j] * (gradient[j] - model.border_penalty[j] * model.border[k, j])
    return slope


@formula
def _settle(table: np.ndarray, outputs: int, scale: float, mass: float) -> None:
    """Bring the stored coefficients and sums up to date."""
    for j in range(table.shape[0]):
        for k in range(COEF, COEF + outputs):
            table[j, outputs + k] += mass * table[j, k]
            table[j, k] *= scale


@summing_kernel
def walk(loss: int, rows: Rows, model: Model, pace: Pace, order: np.ndarray) -> tuple[float, float]:
    """Step through the rows in `order`. Returns the loss that it met, and the weight it averaged.

    A sparse coefficient is `scale` times the stored one, so that the penalty shrinks them all at
    once. Its sum over the steps is `mass` times it, plus the number stored beside it.
    """
    x, table, border = rows.sparse, model.table, model.border
    (outputs, width), most = border.shape, pace.batch_size
    tile, scores = np.ones((most, width)), np.empty((most, outputs))
    targets, weights = np.empty((most, rows.targets.shape[1])), np.empty(most)
    gradient, direction = np.empty(width), np.empty((outputs, width))
    reach, own = np.zeros(most), np.zeros(outputs)
    scale, mass, averaged, met = 1.0, 0.0, 0.0, 0.0
    for batch in range((order.size + most - 1) // most):
        start, last = batch * most, order.size - 1
        size = min(most, order.size - start)
        for row in range(size):
            i, later = order[start + row], order[min(start + row + _AHEAD, last)]
            _load_row(rows, i, later, tile[row])
            if x.starts.size:
                _fetch_sparse(x, order[min(start + row + 1, last)], later)
                reach[row] = _sparse_scores(x, i, table, own)
            for k in range(outputs):
                u = scale * own[k] + (rows.offset[i, k] if rows.offset.size else 0.0)
                for j in range(uint64(width)):
                    u += tile[row, j] * border[k, j]
                scores[row, k] = u
            for k in range(targets.shape[1]):
                targets[row, k] = rows.targets[i, k]
            weights[row] = rows.weights[i] * rows.unit
        if outputs == 1:
            value = scalar_residuals(loss, scores[:size, 0], targets[:, 0], weights)
        else:
            value = vector_residuals(loss, scores[:size], targets, weights)
        met += value
        slope = _border_direction(model, tile, scores[:size], gradient, direction)
        count = pace.first_batch + batch
        step = pace.step / np.sqrt(1.0 + pace.decay * count)
        if pace.guarded:  # a loss cannot fall below 0, so no step may promise much more than that
            for row in range(size):
                for k in range(outputs):
                    slope += reach[row] * (scores[row, k] / size) ** 2
            step *= size / most
            if step * slope * size > 4.0 * value:
                step = 4.0 * value / (slope * size)
        for k in range(outputs):
            for j in range(uint64(width)):
                border[k, j] -= step * direction[k, j]
                model.border_sum[k, j] += (count + 1) * border[k, j]
        scale *= 1.0 - step * model.sparse_penalty
        if not 1e-4 < abs(scale) < 1e4:
            _settle(table, outputs, scale, mass)
            scale, mass = 1.0, 0.0
        for row in range(size if x.starts.size else 0):
            i = order[start + row]
            _sparse_step(x, i, table, scores[row], step / (size * scale), weights[row], mass)
        mass += (count + 1) * scale
        averaged += count + 1
    _settle(table, outputs, scale, mass)
    return met, averaged
