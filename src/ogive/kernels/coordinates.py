"""Coordinate descent along columns, for any loss's quadratic model plus an L1 term."""

from typing import NamedTuple

import numpy as np

from ogive.kernels.blas import dot
from ogive.kernels.jit import formula, kernel, summing_helper, uint64
from ogive.kernels.losses import SOFTMAX, SQUARED
from ogive.kernels.quadratic import coordinate_minimum

_FLOOR = 1e-4  # the least curvature, as a share of the slope: their ratio must keep its digits


class Columns(NamedTuple):
    """Column j is values[starts[j]:starts[j + 1]].

    The first `n_full` values belong to dense columns. The others have their places in `rows`.
    """

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    n_full: int


class Rows(NamedTuple):
    """The weights add up to 1, and `targets` is (K, n)."""

    loss: int
    intercept: bool
    weights: np.ndarray
    targets: np.ndarray


class Units(NamedTuple):
    """Pairs of a column and a class, by class and then by column, with their penalties."""

    columns: np.ndarray
    classes: np.ndarray
    l1: np.ndarray
    l2: np.ndarray


@formula
def _span(x: Columns, column: int) -> tuple[int, int, int]:
    """Where a column's values start and stop, and where its rows start if it is sparse."""
    return x.starts[column], x.starts[column + 1], x.starts[column] - uint64(x.n_full)


@summing_helper
def _dense_sums(values: np.ndarray, bends: np.ndarray, gaps: np.ndarray) -> tuple[float, ...]:
    slope = total = squares = 0.0
    for i in range(uint64(values.size)):
        weighted = values[i] * bends[i]
        slope += weighted * gaps[i]
        total, squares = total + weighted, squares + weighted * values[i]
    return slope, total, squares


@formula
def _sums(x: Columns, column: int, bends: np.ndarray, gaps: np.ndarray) -> tuple[float, ...]:
    """The sums of x * gap, x and x^2, weighted by curvature."""
    start, stop, at = _span(x, column)
    if start < x.n_full:
        return _dense_sums(x.values[start:stop], bends, gaps)
    slope = total = squares = 0.0
    for t in range(stop - start):
        value, i = x.values[start + t], x.rows[at + t]
        weighted = value * bends[i]
        slope += weighted * gaps[i]
        total, squares = total + weighted, squares + weighted * value
    return slope, total, squares


@formula
def _add(x: Columns, column: int, factor: float, out: np.ndarray) -> None:
    start, stop, at = _span(x, column)
    if start < x.n_full:
        for i in range(stop - start):
            out[i] += factor * x.values[start + i]
    else:
        for t in range(stop - start):
            out[x.rows[at + t]] += factor * x.values[start + t]


@kernel
def add_columns(x: Columns, units: Units, factors: np.ndarray, scores: np.ndarray) -> None:
    for c in range(factors.size):
        if factors[c] != 0:
            _add(x, units.columns[c], factors[c], scores[:, units.classes[c]])


@kernel
def check(
    x: Columns, residuals: np.ndarray, theta: np.ndarray, scales: np.ndarray,
    level: float, first: int, last: int, entries: np.ndarray,
) -> int:  # fmt: skip
    """Make exact each entry above the level, of a penalised unit at 0. Returns the values read."""
    work = 0
    for k in range(len(residuals)):
        own = residuals[k]
        for j in range(first, last):
            if entries[k, j] > level and theta[k, j] == 0 and scales[j]:
                (start, stop, at), slope = _span(x, j), 0.0
                if start < x.n_full:
                    slope = dot(x.values[start:stop], own)
                else:
                    for t in range(stop - start):
                        slope += x.values[start + t] * own[x.rows[at + t]]
                entries[k, j], work = abs(slope) * scales[j], work + x.values[start:stop].size
    return work


@summing_helper
def _expand(
    rows: Rows, k: int, residuals: np.ndarray, means: np.ndarray,
    bends: np.ndarray, gaps: np.ndarray,
) -> tuple[float, float]:  # fmt: skip
    """Write class k's model as the sum of bend * (gap + change of score)^2 / 2.

    Returns its curvature and slope for the intercept. In softmax, `means` are the changes of the
    classes before it, weighted by their probabilities.
    """
    curvature = slope = 0.0
    for i in range(uint64(bends.size)):
        weight, pull = rows.weights[i], residuals[i, k]
        share, rest = weight * rows.targets[k, i] + pull, weight * (1 - rows.targets[k, i]) - pull
        bend = weight if rows.loss == SQUARED else max(share * rest / weight, _FLOOR * abs(pull))
        pull -= share * means[i]
        bends[i], gaps[i] = (bend, pull / bend) if bend > 0 else (0.0, 0.0)
        curvature, slope = curvature + bends[i], slope + pull
    return curvature, slope


@kernel
def epoch(
    x: Columns, rows: Rows, units: Units, residuals: np.ndarray,
    coef: np.ndarray, change: np.ndarray, curvatures: np.ndarray,
) -> tuple[float, float, float]:  # fmt: skip
    """Minimise the quadratic model along each unit in turn, and write the change of the scores.

    Returns the sum of |miss of the gradient * coefficient|, which is about the most that was left
    to gain whatever the curvature; the largest miss, as a share of the penalty's slope; and the
    largest change of a score.
    """
    room, c = np.zeros((4, rows.weights.size)), 0
    bends, gaps, first_gaps, means = room[0], room[1], room[2], room[3]
    bound = worst = movement = 0.0
    for k in range(len(rows.targets)):
        whole, pull = _expand(rows, k, residuals, means, bends, gaps)
        # The intercept follows each move at once, so that no column has to undo it.
        spread = rows.intercept / whole if whole else 0.0
        shift = -pull * spread
        bound += pull * pull * spread
        for i in range(uint64(gaps.size)):
            first_gaps[i] = gaps[i]
        while c < coef.size and units.classes[c] == k:
            column, old, curvatures[c] = units.columns[c], coef[c], 0.0
            if column == x.starts.size - 1:
                coef[c] += shift
            else:
                slope, total, squares = _sums(x, column, bends, gaps)
                slope += total * shift + units.l2[c] * old
                bend = max(squares - total * total * spread, 1e-12 * squares) + units.l2[c]
                new = coordinate_minimum(old, slope, bend, units.l1[c]) if bend > 0 else 0.0
                if new != old:
                    _add(x, column, new - old, gaps)
                    shift -= (new - old) * total * spread
                    miss, size = abs(new - old) * bend, max(abs(new), abs(old))
                    bound += miss * size
                    if units.l1[c]:
                        worst = max(worst, miss / (units.l1[c] + units.l2[c] * size))
                coef[c], curvatures[c] = new, bend
            c += 1
        for i in range(uint64(gaps.size)):
            change[i, k] = move = gaps[i] - first_gaps[i] + shift
            if bends[i] > 0 and rows.loss != SQUARED:
                movement = max(movement, abs(move))
            if bends[i] > 0 and rows.loss == SOFTMAX:
                means[i] += (rows.targets[k, i] + residuals[i, k] / rows.weights[i]) * move
    return bound, worst, movement
