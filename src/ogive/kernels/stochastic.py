"""Mini-batch gradient steps. A step touches the dense columns and the batch's non-zeros only.

Given an anchor, a point whose full gradient is known, a batch estimates only how the gradient has
changed since. Its noise then vanishes at the optimum (Johnson and Zhang's variance reduction).
"""

from typing import NamedTuple

import numpy as np

from ogive.kernels.dense import DenseRows
from ogive.kernels.intrinsics import prefetch
from ogive.kernels.jit import bare_helper, bare_kernel, kernel, summing_helper, uint64
from ogive.kernels.losses import scalar_residuals, vector_residuals
from ogive.kernels.sparse import SparseRows, value_at

# All that a step needs of a sparse column shares a line of cache: these two numbers, its K
# coefficients, then K that give their sum over the steps or, with an anchor, hold its gradient.
RATE, SHARE, COEF = 0, 1, 2
_AHEAD = 24  # rows


class Rows(NamedTuple):
    """`sparse` and `offset` may have no rows. A weight times `unit` is 1 on average."""

    dense: DenseRows
    sparse: SparseRows
    targets: np.ndarray
    weights: np.ndarray
    unit: float
    offset: np.ndarray


class Batch(NamedTuple):
    """Room for one batch. `scores` become residuals; `before` and `moved` serve an anchor."""

    tile: np.ndarray
    scores: np.ndarray
    before: np.ndarray
    moved: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    reach: np.ndarray
    gradient: np.ndarray
    direction: np.ndarray


class Model(NamedTuple):
    """`border` is (K, dense columns + 1). Its gradient is multiplied by `inverse`.

    That is a matrix, or one row for a diagonal. A sparse column pays its penalty in the rows that
    hold it, a SHARE in each, or else all pay `sparse_penalty` at every step. `flat` views `table`.
    """

    border: np.ndarray
    border_sum: np.ndarray
    border_penalty: np.ndarray
    inverse: np.ndarray
    table: np.ndarray
    flat: np.ndarray
    sparse_penalty: float


class Anchor(NamedTuple):
    """Each row's scores (none if there is no anchor), the border, and its scaled gradient."""

    scores: np.ndarray
    border: np.ndarray
    drift: np.ndarray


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


@bare_helper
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


@bare_helper
def _fetch_sparse(x: SparseRows, following: int, later: int) -> None:
    prefetch(x.starts, later)
    prefetch(x.ends, later)
    # Even a short row may lie across two lines of cache.
    for t in range(x.starts[following], x.ends[following] + uint64(7), uint64(8)):
        prefetch(x.values, t)
        prefetch(x.columns, t)


@bare_helper
def _sparse_scores(x: SparseRows, i: int, model: Model, out: np.ndarray) -> float:
    """Write a row's scores. Returns how far a unit step along the row would move them."""
    table, flat, reach = model.table, model.flat, 0.0
    if out.size == 1:
        total = 0.0
        for t in range(x.starts[i], x.ends[i]):
            value, first = value_at(x, t), x.columns[t] * uint64(COEF + 2)
            total += value * flat[first + uint64(COEF)]
            reach += value * value * flat[first + uint64(RATE)]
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


@bare_helper
def _sparse_step(
    x: SparseRows, i: int, following: int, flat: np.ndarray, outputs: int, residual: np.ndarray,
    step: float, weight: float, mass: float, pull: float,
) -> None:  # fmt: skip
    """The penalty is taken at the end of the step, where no step is long enough to overshoot."""
    ahead, end = x.starts[following], x.ends[following]
    for t in range(x.starts[i], x.ends[i]):
        width = uint64(COEF) + outputs + outputs
        if ahead < end:  # this row's columns are in cache, so memory is free to fetch the next's
            prefetch(flat, x.columns[ahead] * width)
            ahead += uint64(1)
        value, first = value_at(x, t), x.columns[t] * width
        rate, share = step * flat[first + uint64(RATE)], weight * flat[first + uint64(SHARE)]
        rate /= 1.0 + rate * share
        for k in range(outputs):
            own = first + uint64(COEF) + k
            coef, beside = flat[own], flat[own + outputs]
            change = rate * (residual[k] * value + share * coef + pull * beside)
            flat[own], flat[own + outputs] = coef - change, beside + mass * change


@bare_helper
def _border_direction(model: Model, origin: np.ndarray, batch: Batch, size: int) -> float:
    """Set the direction, inverse @ (X'(prediction - y) / size + penalty), and return its slope."""
    gradient, out = batch.gradient, batch.direction
    width, slope = uint64(gradient.size), 0.0
    for k in range(out.shape[0]):
        for j in range(width):
            gradient[j] = model.border_penalty[j] * (model.border[k, j] - origin[k, j])
        for row in range(size):
            residual = batch.scores[row, k] / size
            for j in range(width):
                gradient[j] += residual * batch.tile[row, j]
        if model.inverse.shape[0] == 1:
            for j in range(width):
                out[k, j] = model.inverse[0, j] * gradient[j]
        else:
            for j in range(width):
                out[k, j] = _dot(model.inverse[j], gradient)
        for j in range(width):
            gradient[j] -= model.border_penalty[j] * (model.border[k, j] - origin[k, j])
        slope += _dot(out[k], gradient)
    return slope


@bare_helper
def _settle(table: np.ndarray, outputs: int, scale: float, mass: float) -> None:
    """Bring the stored coefficients and sums up to date."""
    for j in range(table.shape[0]):
        for k in range(COEF, COEF + outputs):
            table[j, outputs + k] += mass * table[j, k]
            table[j, k] *= scale


@bare_helper
def _load(
    rows: Rows, model: Model, anchor: Anchor, scale: float, order: np.ndarray, start: int,
    size: int, batch: Batch,
) -> None:  # fmt: skip
    """Gather a batch, and score it."""
    x, border, last = rows.sparse, model.border, order.size - 1
    for row in range(size):
        i, later = order[start + row], order[min(start + row + _AHEAD, last)]
        _load_row(rows, i, later, batch.tile[row])
        if x.starts.size:
            _fetch_sparse(x, order[min(start + row + min(size + 1, 12), last)], later)
            batch.reach[row] = _sparse_scores(x, i, model, batch.scores[row])
        for k in range(border.shape[0]):
            u = scale * batch.scores[row, k] if x.starts.size else 0.0
            u += _dot(batch.tile[row], border[k]) + (rows.offset[i, k] if rows.offset.size else 0.0)
            batch.scores[row, k] = u
            if anchor.scores.size:
                prefetch(anchor.scores, later * border.shape[0] + k)
                batch.before[row, k] = anchor.scores[i, k]
                batch.moved[row, k] = u - anchor.scores[i, k]
        for k in range(batch.targets.shape[1]):
            batch.targets[row, k] = rows.targets[i, k]
        batch.weights[row] = rows.weights[i] * rows.unit


@summing_helper
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for j in range(uint64(left.size)):
        total += left[j] * right[j]
    return total


@bare_helper
def _residuals(loss: int, scores: np.ndarray, batch: Batch) -> float:
    if scores.shape[1] == 1:
        return scalar_residuals(loss, scores[:, 0], batch.targets[:, 0], batch.weights)
    return vector_residuals(loss, scores, batch.targets, batch.weights)


@bare_helper
def _room(loss: int, batch: Batch, size: int, anchored: bool) -> float:
    """Turn scores into residuals, and return the most that a step may promise to gain.

    A loss cannot fall below 0; and a pull towards the anchor must not carry the scores past it.
    """
    room = 4.0 * _residuals(loss, batch.scores[:size], batch)
    if anchored:
        _residuals(loss, batch.before[:size], batch)
        room = 0.0
        for row in range(size):
            for k in range(batch.scores.shape[1]):
                batch.scores[row, k] -= batch.before[row, k]
                room += abs(1.5 * batch.scores[row, k] * batch.moved[row, k])
    return room / size


@bare_kernel
def walk(
    loss: int, rows: Rows, model: Model, anchor: Anchor, pace: Pace, order: np.ndarray, batch: Batch
) -> float:
    """Step through the rows in `order`. Returns the weight that it added to the sums.

    A sparse coefficient is `scale` times the stored one, so that the penalty shrinks them all at
    once. Its sum over the steps is `mass` times it, plus the number stored beside it.
    """
    table, border, most = model.table, model.border, pace.batch_size
    (outputs, width), anchored = border.shape, anchor.scores.size > 0
    scale, mass, averaged, count = 1.0, 0.0, 0.0, pace.first_batch
    for start in range(0, order.size, most):
        size = min(most, order.size - start)
        _load(rows, model, anchor, scale, order, start, size, batch)
        room, residuals = _room(loss, batch, size, anchored), batch.scores[:size]
        slope = _border_direction(model, anchor.border, batch, size)
        step = pace.step / np.sqrt(1.0 + pace.decay * count)
        if pace.guarded:
            for row in range(size):
                for k in range(outputs):
                    slope += batch.reach[row] * (residuals[row, k] / size) ** 2
            step *= size / most  # a short batch is noisier
            if step * slope > room:
                step = room / slope
        count += 1
        for k in range(outputs):
            for j in range(uint64(width)):
                border[k, j] -= step * (batch.direction[k, j] + anchor.drift[k, j])
                model.border_sum[k, j] += count * border[k, j]
        scale *= 1.0 - step * model.sparse_penalty
        if not 1e-4 < abs(scale) < 1e4:
            _settle(table, outputs, scale, mass)
            scale, mass = 1.0, 0.0
        for row in range(size if rows.sparse.starts.size else 0):
            i, following = order[start + row], order[min(start + row + size, order.size - 1)]
            weight, length = batch.weights[row], step / (size * scale)
            rest = residuals[row], length, weight, mass, weight * anchored
            if outputs == 1:  # as a constant, it lets the compiler drop the inner loop
                _sparse_step(rows.sparse, i, following, model.flat, uint64(1), *rest)
            else:
                _sparse_step(rows.sparse, i, following, model.flat, uint64(outputs), *rest)
        mass += 0.0 if anchored else count * scale
        averaged += count
    if not anchored:
        _settle(table, outputs, scale, mass)
    return averaged
