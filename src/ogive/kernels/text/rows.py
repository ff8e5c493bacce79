"""Sparse rows of counts: building, renumbering, sorting and weighting them."""

import math

import numpy as np
from numpy import int64

from ogive.kernels.jit import kernel, uint64
from ogive.kernels.text.tables import ODD

LEVEL_BITS = 27  # while a vocabulary grows, an n-gram's column is (n - 1) << LEVEL_BITS | its id
COUNT, BINARY, SUBLINEAR = range(3)


@kernel
def tally(
    ids: np.ndarray,
    bounds: np.ndarray,
    layout: np.ndarray,
    seen: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Count each document's ids. Id i of a level is column layout[0, level] + i, if i is under
    layout[1, level]. `seen` is scratch: a hash table of positions in `indices`."""
    size = cleared = indptr[0] = 0
    for row in range(bounds.size - 1):
        begin, first, end = size, bounds[row], bounds[row + 1]
        slots = 64
        while slots < min(max(8, 2 * ids.shape[0]) * (end - first), seen.size):
            slots *= 2
        for slot in range(cleared, slots):
            seen[slot] = -1
        cleared = max(cleared, slots)
        for level in range(ids.shape[0]):
            offset, limit = layout[0, level], uint64(layout[1, level])
            if offset > layout[0, max(level - 1, 0)]:  # new columns, so every slot is free again
                begin = size
            for token in range(uint64(first), uint64(end if limit else first)):
                if uint64(int64(ids[level, token])) >= limit:
                    continue
                # Write it as new, then count by arithmetic: new or not cannot be predicted.
                column = offset + ids[level, token]
                indices[uint64(size)], counts[uint64(size)] = column, 0
                slot = column * ODD >> 32
                while True:
                    slot &= slots - 1
                    at = int64(seen[uint64(slot)])
                    at += (size - at) & (at - begin >> 63)  # a slot from before is free
                    if indices[uint64(at)] == column:
                        break
                    slot += 1
                seen[uint64(slot)] = at
                counts[uint64(at)] += 1
                size += at == size
        indptr[row + 1] = size
    return size


@kernel
def pack_levels(indices: np.ndarray, offsets: np.ndarray, frequencies: np.ndarray) -> None:
    """Close the gaps between levels, in place, and count each column's documents."""
    for at in range(indices.size):
        column = offsets[uint64(indices[at] >> LEVEL_BITS)] + (indices[at] & (1 << LEVEL_BITS) - 1)
        indices[at] = column
        frequencies[uint64(column)] += 1


@kernel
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


@kernel
def place(
    indptr: np.ndarray,
    indices: np.ndarray,
    counts: np.ndarray,
    offset: int,
    cursors: np.ndarray,
    all_indices: np.ndarray,
    all_data: np.ndarray,
) -> None:
    """Copy each row to its cursor in a larger matrix, `offset` columns on, and move the cursor."""
    for row in range(cursors.size):
        source, target = uint64(indptr[row]), uint64(cursors[row])
        size = indptr[row + 1] - indptr[row]
        for step in range(uint64(size)):
            all_indices[target + step] = indices[source + step] + offset
            all_data[target + step] = counts[source + step]
        cursors[row] += size


@kernel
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


@kernel
def add_frequencies(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Add the weight of each of `rows` to every column that it holds."""
    for row in rows:
        weight = weights[row]
        for at in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            sums[uint64(indices[at])] += weight


@kernel
def weigh(
    indptr: np.ndarray,
    indices: np.ndarray,
    counts: np.ndarray,
    term: int,
    scales: np.ndarray,
    part_ends: np.ndarray,
    length: float,
    logs: np.ndarray,
    values: np.ndarray,
) -> None:
    """values = term(counts) * scales (if any), at `length` within each of the parts (if any).

    A row holds its parts in order. `logs` holds 1 + log(count) for small counts.
    """
    for row in range(indptr.size - 1):
        at, end = uint64(indptr[row]), uint64(indptr[row + 1])
        for part in range(max(part_ends.size, 1)):
            begin, squares = at, 0.0
            limit = part_ends[part] if part < part_ends.size - 1 else 1 << 31
            while at < end and indices[at] < limit:
                value = 1.0 if term == BINARY else float(counts[at])
                if term == SUBLINEAR:
                    value = logs[int64(value)] if value < logs.size else 1.0 + math.log(value)
                if scales.size:
                    value *= scales[uint64(indices[at])]
                values[at] = value
                squares += value * value
                at += uint64(1)
            if part_ends.size and squares > 0.0:
                shrink = length / math.sqrt(squares)
                for entry in range(begin, at):
                    values[entry] *= shrink
