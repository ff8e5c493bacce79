"""The dual method for many logistic models of the same sparse rows: sixteen share each visit.

A visit mostly waits, for the row's columns and for an exponential, so it can serve them all.
dual.py explains the method.
"""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter

import numpy as np

from ogive.core.parallel import map_ordered
from ogive.kernels import lanes as kernels
from ogive.kernels.dual import row_squares
from ogive.objective.narrowing import shared_factor
from ogive.objective.objective import Objective
from ogive.solvers import dual

_LANES, _MOST_EPOCHS = 16, 50
_INTERCEPT_SHARE = 0.02  # of a row's reach


def suits(objective: Objective) -> bool:
    is_plain = not (objective.n_dense or objective.census.n_offset_blocks or objective.has_l1)
    is_binary = objective.shape[1] == 1 and not objective.loss.is_squared
    return is_plain and is_binary and dual.suits(objective)


def solve_all(
    folds: Sequence[Objective], alphas: np.ndarray, allowed_error: float
) -> tuple[np.ndarray, np.ndarray]:
    """For objectives that differ in their weights, and (falling alphas, folds): the thetas, NaN
    where one is not settled, and the counts of epochs."""
    models = [
        fold.with_alpha(alpha) for row in alphas for fold, alpha in zip(folds, row, strict=True)
    ]
    thetas, epochs = np.empty((len(models), folds[0].size)), np.empty(len(models), int)

    def solve(last: int) -> None:
        own = slice(max(last - _LANES, 0), last)
        thetas[own], epochs[own] = _solve(models[own], allowed_error)

    map_ordered(solve, range(len(models), 0, -_LANES))  # faint penalties take longest
    return thetas.reshape(*alphas.shape, -1, 1), epochs.reshape(alphas.shape)


@np.errstate(all="ignore")
def _solve(objectives: Sequence[Objective], allowed_error: float) -> tuple[np.ndarray, int]:
    first, count, random = objectives[0], len(objectives), np.random.default_rng(0)
    block = first.source.resident
    assert block
    x, n_rows, y = block.design.sparse, block.design.n_rows, block.targets[:, 0]
    row_squares(x, squares := np.empty(n_rows))
    models = [objectives[k % count] for k in range(count + -count % 8)]  # whole vectors
    weights, scores, residuals, gaps = (_aligned(n_rows, len(models)) for _ in range(4))
    weights.T[:] = [own.source.survey(attrgetter("weights")) for own in models]
    totals, ones = np.array([own.census.total_weight for own in models]), np.ones(n_rows)
    steps = 1 / (totals * [own.alpha for own in models] * shared_factor(first))
    reach = first.intercept * (squares @ weights * steps + n_rows) / totals
    intercept = np.array([own.split(own.null_model())[1][0] for own in models])
    coef, values, work = _aligned(first.n_columns, len(models)), 0 * steps, _aligned(5, len(models))
    lanes = kernels.Lanes(
        weights, steps, _INTERCEPT_SHARE * reach, coef, intercept, scores, residuals, gaps, values
    )
    visit = partial(kernels.epoch, x, squares, y, lanes, work)
    for epoch in range(1, _MOST_EPOCHS + 1):
        intercept -= lanes.intercept_steps * (ones @ residuals)
        values[:] = 0
        visit(random.permutation(n_rows))
        slack = ones @ residuals
        value = np.abs(values + 0.5 * intercept * slack)
        # Each row's gap was measured before its step, so their sum overstates what is left.
        settled = ones @ gaps + 0.5 * slack**2 * reach <= 2 * allowed_error * value
        if settled.all() or epoch == _MOST_EPOCHS:
            break
        shares = gaps @ (1 / value)
        hard = np.flatnonzero(shares > 5 * shares.mean())  # a few rows soon hold most of the gap
        for _ in range(min(n_rows // (2 * len(hard) + 1), 5) if epoch > 1 else 0):
            visit(random.permutation(hard))
    thetas = np.c_[coef.T, intercept][:count, : first.size]
    thetas[~settled[:count]] = np.nan
    return thetas, epoch


def _aligned(n_rows: int, width: int) -> np.ndarray:
    """Zeros whose rows start on cache lines."""
    room = np.zeros(n_rows * width + 8)
    first = -room.ctypes.data % 64 // 8
    return room[first : first + n_rows * width].reshape(n_rows, width)
