"""Sparse rows of counts: building, renumbering, sorting and weighting them."""

import math

import numpy as np
from numpy import int64

from ogive.kernels.jit import bare_kernel, uint64

COUNT, BINARY, SUBLINEAR = range(3)
STRIDE = 16  # columns copied at once; arrays have so many to spare


@bare_kernel
def list_columns(
    ids: np.ndarray, bounds: np.ndarray, layout: np.ndarray, columns: np.ndarray, ends: np.ndarray
) -> None:
    """The column of every n-gram, row by row. A level's layout is (offset, limit, step): its id i
    is column offset + i * step if i is under the limit, and else is left out."""
    size = ends[0] = 0
    for row in range(bounds.size - 1):
        for level in range(ids.shape[0]):
            offset, limit, step = layout[0, level], uint64(layout[1, level]), layout[2, level]
            for token in range(uint64(bounds[row]), uint64(bounds[row + 1] if limit else 0)):
                columns[uint64(size)] = offset + ids[level, token] * step
                size += uint64(int64(ids[level, token])) < limit
        ends[row + 1] = size


@bare_kernel
def take_rows(columns: np.ndarray, ends: np.ndarray, rows: np.ndarray, taken: np.ndarray) -> None:
    """The lists of `rows`, end to end. Copying past a short list's end saves a misprediction."""
    size = 0
    for row in rows:
        begin, length = ends[uint64(row)], ends[uint64(row + 1)] - ends[uint64(row)]
        for done in range(0, max(length, 1), STRIDE):
            source, target = uint64(begin + done), uint64(size + done)
            for step in range(STRIDE):
                taken[target + uint64(step)] = columns[source + uint64(step)]
        size += length


@bare_kernel
def tally(ends: np.ndarray, columns: np.ndarray, seen: np.ndarray, counts: np.ndarray) -> int:
    """Keep each row's distinct columns, in place, and count them. `seen` starts and ends as 0."""
    size = begin = 0
    for row in range(1, ends.size):
        for at in range(uint64(begin), uint64(ends[row])):
            seen[uint64(columns[at])] += 1
        for at in range(uint64(begin), uint64(ends[row])):
            column = uint64(columns[at])
            count, seen[column] = seen[column], 0
            columns[uint64(size)], counts[uint64(size)] = column, count
            size += count != 0
        begin, ends[row] = ends[row], size
    return size


@bare_kernel
def renumber(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, to: np.ndarray) -> int:
    """Column c becomes to[c], or is dropped where that is -1, in place. Returns the size left."""
    size = begin = 0
    for row in range(1, indptr.size):
        for at in range(uint64(begin), uint64(indptr[row])):
            column = to[uint64(indices[at])]
            indices[uint64(size)], data[uint64(size)] = column, data[at]
            size += column >= 0
        begin, indptr[row] = indptr[row], size
    return size


@bare_kernel
def place(
    indptr: np.ndarray, indices: np.ndarray, counts: np.ndarray, offset: int,
    cursors: np.ndarray, all_indices: np.ndarray, all_data: np.ndarray,
) -> None:  # fmt: skip
    """Copy each row to its cursor in a larger matrix, `offset` columns on, and move the cursor."""
    for row in range(cursors.size):
        source, target = uint64(indptr[row]), uint64(cursors[row])
        size = indptr[row + 1] - indptr[row]
        for step in range(uint64(size)):
            all_indices[target + step] = indices[source + step] + offset
            all_data[target + step] = counts[source + step]
        cursors[row] += size


@bare_kernel
def sort_rows(
    indptr: np.ndarray, indices: np.ndarray, counts: np.ndarray, bits: int, scratch: np.ndarray
) -> None:
    """Order each row by column, in place. Columns have `bits` bits; `scratch` has three rows."""
    for row in range(indptr.size - 1):
        begin, size = uint64(indptr[row]), uint64(indptr[row + 1] - indptr[row])
        for at in range(size):
            scratch[0, at] = int64(indices[begin + at]) << 32 | counts[begin + at]
        if size <= 48:  # counting smaller entries vectorises, and has no branch to mispredict
            for at in range(size):
                rank = 0
                for other in range(size):
                    rank += scratch[0, other] < scratch[0, at]
                scratch[1, uint64(rank)] = scratch[0, at]
            side = 1
        else:
            side, passes = 0, (bits + 7) // 8
            width = (bits + passes - 1) // passes
            mask = (1 << width) - 1
            for digit in range(passes):  # radix sort, from the lowest digit
                shift, total = 32 + digit * width, 0
                for value in range(mask + 1):
                    scratch[2, value] = 0
                for at in range(size):
                    scratch[2, uint64(scratch[side, at] >> shift & mask)] += 1
                for value in range(mask + 1):
                    scratch[2, value], total = total, total + scratch[2, value]
                for at in range(size):
                    entry = scratch[side, at]
                    to = scratch[2, uint64(entry >> shift & mask)]
                    scratch[2, uint64(entry >> shift & mask)] = to + 1
                    scratch[1 - side, uint64(to)] = entry
                side = 1 - side
        for at in range(size):
            indices[begin + at], counts[begin + at] = scratch[side, at] >> 32, scratch[side, at]


@bare_kernel
def add_frequencies(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Add the weight of each of `rows` to every column that it holds."""
    for row in rows:
        weight = weights[row]
        for at in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            sums[uint64(indices[at])] += weight


@bare_kernel
def weigh(
    indptr: np.ndarray, indices: np.ndarray, counts: np.ndarray, values: np.ndarray,
    term: int, scales: np.ndarray, part_ends: np.ndarray, length: float, logs: np.ndarray,
) -> None:  # fmt: skip
    """values = term(counts) * scales (if any), at `length` within each of the parts (if any).

    A row holds its parts in order. `logs` holds 1 + log(count) for small counts.
    """
    for row in range(indptr.size - 1):
        at, end = uint64(indptr[row]), uint64(indptr[row + 1])
        for part in range(max(part_ends.size, 1)):
            begin, squares = at, 0.0
            limit = part_ends[part] if part < part_ends.size - 1 else 1 << 31
            while at < end and indices[at] < limit:
                count = counts[at]
                value = 1.0 if term == BINARY else float(count)
                if term == SUBLINEAR:
                    value = logs[uint64(count)] if count < logs.size else 1.0 + math.log(value)
                if scales.size:
                    value *= scales[uint64(indices[at])]
                values[at] = value
                squares += value * value
                at += uint64(1)
            if part_ends.size and squares > 0.0:
                shrink = length / math.sqrt(squares)
                for entry in range(begin, at):
                    values[entry] *= shrink
