"""`dual.scalar_epoch` for many logistic models of the same sparse rows, one in each vector lane."""

from typing import NamedTuple

import numpy as np

from ogive.kernels import vecmath
from ogive.kernels.intrinsics import add_multiple, prefetch
from ogive.kernels.jit import bare_kernel, uint64
from ogive.kernels.losses import logistic
from ogive.kernels.sparse import SparseRows, add_row_scores, value_at

_CLOSE = 0.1  # in log odds: a Newton step this short is taken without checking where it ends


class Lanes(NamedTuple):
    """The last axis is the models'. `gaps` and `values` are as they were when a row's turn came."""

    weights: np.ndarray
    steps: np.ndarray
    intercept_steps: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    scores: np.ndarray
    residuals: np.ndarray
    gaps: np.ndarray
    values: np.ndarray


@bare_kernel
def epoch(
    x: SparseRows, squares: np.ndarray, y: np.ndarray, lanes: Lanes, work: np.ndarray,
    order: np.ndarray,
) -> None:  # fmt: skip
    """Visit rows in order. `squares` are their squared lengths."""
    weights, steps, intercept_steps, coef, intercept, scores, residuals, gaps, values = lanes
    u, z, reach, sign, new = work[0], work[1], work[2], work[3], work[4]
    count = uint64(steps.size)
    for place in range(order.size):
        i, following = uint64(order[place]), order[min(place + 1, order.size - 1)]
        for m in range(0, steps.size, 8):
            for array in (weights, scores, residuals, gaps):
                prefetch(array, following * steps.size + m)
            for t in range(x.starts[following], x.ends[following]):
                prefetch(coef, x.columns[t] * steps.size + m)
        for m in range(count):
            u[m] = intercept[m]
        add_row_scores(x, i, coef, u)
        target, square = y[i], squares[i]
        for m in range(count):
            loss, residual, _ = logistic(vecmath, u[m], target)
            values[m] += weights[i, m] * loss - 0.5 * residuals[i, m] * u[m]
            miss = weights[i, m] * residual - residuals[i, m]
            gaps[i, m] = 0.5 * abs(miss * (u[m] - scores[i, m]))
        for m in range(count):
            pull = square * steps[m] + intercept_steps[m]
            z[m], reach[m] = u[m] + pull * residuals[i, m], pull * weights[i, m]
            sign[m] = vecmath.where(z[m] + reach[m] * (target - 0.5) > 0, 1.0, -1.0)
        for _ in range(100):
            unsettled = 0
            for m in range(count):
                v = vecmath.where(sign[m] * scores[i, m] > 0, scores[i, m], 0.0)
                _, residual, curvature = logistic(vecmath, v, target)
                step = (z[m] - v - reach[m] * residual) / (1.0 + reach[m] * curvature)
                scores[i, m], new[m] = v + step, residual + curvature * step
                unsettled += abs(step) > _CLOSE
            if not unsettled:
                break
        for m in range(count):
            change = weights[i, m] * new[m] - residuals[i, m]
            residuals[i, m] += change
            intercept[m] -= change * intercept_steps[m]
            new[m] = -change * steps[m]
        for t in range(x.starts[i], x.ends[i]):
            add_multiple(coef, x.columns[t] * steps.size, new, 0, value_at(x, t), steps.size)
