"""Columns: picking them out of sparse rows, and coordinate descent along them."""

from typing import NamedTuple

import numpy as np

from ogive.kernels.blas import dot
from ogive.kernels.dense import DenseRows
from ogive.kernels.jit import formula, kernel, summing_helper, uint64
from ogive.kernels.losses import SOFTMAX, SQUARED, scalar_residuals, vector_residuals
from ogive.kernels.quadratic import coordinate_minimum
from ogive.kernels.sparse import SparseRows, value_at

_FLOOR = 1e-4  # the least curvature, as a share of the slope: their ratio must keep its digits


@kernel
def pick_columns(
    x: SparseRows, places: np.ndarray, starts: np.ndarray, ends: np.ndarray,
    columns: np.ndarray, values: np.ndarray,
) -> None:  # fmt: skip
    """Copy the entries whose column has a place of 0 or more, under that number, from starts[0]."""
    count = starts[0]
    for i in range(x.starts.size):
        starts[i] = count
        for t in range(x.starts[i], x.ends[i]):
            place = places[x.columns[t]]
            columns[count] = place  # written either way: a branch here would be unpredictable
            if x.values.size:
                values[count] = x.values[t]
            count += uint64(place >= 0)
        ends[i] = count


@kernel
def highest_entries(gradients: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """Raise out to the largest |gradient| * scale in each column of the gradients."""
    for j in range(scales.size):
        for k in range(out.size):
            if abs(gradients[j, k]) * scales[j] > out[k]:
                out[k] = abs(gradients[j, k]) * scales[j]


@kernel
def residuals_in_place(loss: int, u: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Sum the weighted loss, and overwrite (n, K) scores with its derivatives."""
    if u.shape[1] == 1:
        return scalar_residuals(loss, u.reshape(-1), y.reshape(-1), weights)
    return vector_residuals(loss, u, y, weights)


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


@kernel
def turn(x: DenseRows, first: int, last: int, out: np.ndarray) -> None:
    """Write some centred rows as columns of out, a few at a time, which stay in cache."""
    step, length = uint64(x.row_step), 16 if x.column_step == 1 else last
    for start in range(first, last, length):
        for j in range(x.centre.size):
            source, centre = uint64(j * x.column_step), x.centre[j]
            for i in range(uint64(start), uint64(min(start + length, last))):
                out[j, i] = x.data[source + i * step] - centre


@kernel
def count_columns(x: SparseRows, counts: np.ndarray, squares: np.ndarray) -> None:
    for i in range(x.starts.size):
        for t in range(x.starts[i], x.ends[i]):
            counts[x.columns[t]] += uint64(1)
            squares[x.columns[t]] += value_at(x, t) ** 2


@kernel
def transpose(
    x: SparseRows, first_row: int, cursors: np.ndarray, rows: np.ndarray, values: np.ndarray
) -> None:
    """Write each entry at its column's cursor."""
    for i in range(x.starts.size):
        for t in range(x.starts[i], x.ends[i]):
            place = cursors[x.columns[t]]
            cursors[x.columns[t]] = place + uint64(1)
            rows[place], values[place] = first_row + i, value_at(x, t)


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
) -> tuple[float, float]:  # fmt: skip
    """Minimise the quadratic model along each unit in turn, and write the change of the scores.

    Returns the sum of |miss of the gradient * coefficient|, which is about the most that was left
    to gain whatever the curvature, and the largest change of a score.
    """
    room, c = np.zeros((4, rows.weights.size)), 0
    bends, gaps, first_gaps, means = room[0], room[1], room[2], room[3]
    bound = movement = 0.0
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
                    bound += abs(new - old) * bend * max(abs(new), abs(old))
                coef[c], curvatures[c] = new, bend
            c += 1
        for i in range(uint64(gaps.size)):
            change[i, k] = move = gaps[i] - first_gaps[i] + shift
            if bends[i] > 0 and rows.loss != SQUARED:
                movement = max(movement, abs(move))
            if bends[i] > 0 and rows.loss == SOFTMAX:
                means[i] += (rows.targets[k, i] + residuals[i, k] / rows.weights[i]) * move
    return bound, movement
