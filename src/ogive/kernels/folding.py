"""Rewriting sparse rows so that the columns which occur in one row only become one."""

import numpy as np

from ogive.kernels.jit import kernel, uint64
from ogive.kernels.sparse import SparseRows, value_at

SINGLE = np.uint32(2**32 - 1)
_OFTEN = 255


@kernel
def count_columns(x: SparseRows) -> np.ndarray:
    """How many rows hold each column, up to 255: one byte each stays in cache."""
    counts = np.zeros(x.n_columns, np.uint8)
    for i in range(x.starts.size):
        for t in range(x.starts[i], x.ends[i]):
            counts[x.columns[t]] += counts[x.columns[t]] < _OFTEN
    return counts


@kernel
def rank_columns(counts: np.ndarray, places: np.ndarray, shared: np.ndarray) -> None:
    """Order the shared columns by falling count, so that the busy ones share cache lines.

    Fills `shared` with them, and `places` with each column's place there, or SINGLE.
    """
    firsts = np.zeros(2 * _OFTEN + 2, np.uint32)
    for j in range(counts.size):
        firsts[counts[j]] += counts[j] > 1
    place = 0
    for count in range(firsts.size - 1, 1, -1):
        firsts[count], place = place, place + firsts[count]
    firsts[0] = firsts[1] = place  # the rest all land in a spare last slot, with no branch
    for j in range(counts.size):
        count = counts[j]
        shared[firsts[count]] = j
        places[j] = firsts[count] if count > 1 else SINGLE
        firsts[count] += count > 1


@kernel
def fold_rows(
    x: SparseRows, places: np.ndarray, first_fold: int,
    starts: np.ndarray, ends: np.ndarray, columns: np.ndarray, values: np.ndarray,
    squares: np.ndarray,
) -> None:  # fmt: skip
    """Give each row, which has one slot more than before, this layout:

    shared columns, renumbered | the length of the rest, in a column of the row's own | the rest
    """
    one, found = uint64(1), np.empty(1024, np.uint32)
    for i in range(x.starts.size):
        front, back = starts[i], starts[i] + x.ends[i] - x.starts[i]
        for first in range(x.starts[i], x.ends[i], uint64(found.size)):
            stop = min(first + uint64(found.size), x.ends[i])
            for t in range(first, stop):  # in a loop of their own, these cache misses overlap
                found[t - first] = places[x.columns[t]]
            for t in range(first, stop):
                # Write to both ends and keep one: a branch would be mispredicted.
                place, value = found[t - first], value_at(x, t)
                columns[front], values[front] = place, value
                columns[back], values[back] = x.columns[t], value
                front += uint64(place != SINGLE)
                back -= uint64(place == SINGLE)
        total = 0.0
        for t in range(front + one, starts[i] + x.ends[i] - x.starts[i] + one):
            total += np.float64(values[t]) ** 2
        columns[front], values[front] = first_fold + i, np.sqrt(total)
        ends[i], squares[i] = front + one, total
