"""Where the tokens of normalised text start and end.

An empty token follows each document. It has no id, so no n-gram reaches across it.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers
from numpy import int64, uint8

from ogive.kernels.jit import bare_kernel, uint64
from ogive.kernels.text.normalise import APOSTROPHE, ATTACHED, KIND, LETTER, SPACE, TAIL
from ogive.kernels.text.tables import load

trailing_zeros: Any = numbers.trailing_zeros
_LOW_BITS = uint64(0x0101010101010101)
_GATHER = uint64(0x0102040810204080)  # a product with it has each byte's low bit in its top byte


@bare_kernel
def split_words(
    kinds: np.ndarray, text_bounds: np.ndarray, least: int, edges: np.ndarray,
    starts: np.ndarray, ends: np.ndarray, bounds: np.ndarray,
) -> int:  # fmt: skip
    """Runs of letters, and other characters singly, of kind `least` and up. Returns the count.

    A test at each byte would be mispredicted at each word. So a loop that vectorises flags the
    bytes where a token opens (1) or has closed (2), and the flags are then read as bits.
    """
    two, lowest = uint64(2), uint8(least)
    for at in range(uint64(text_bounds[-1])):
        earlier, before = kinds[at] & KIND, kinds[at + uint64(1)]
        here, after = kinds[at + two], kinds[at + uint64(3)]
        joined = (before & KIND == LETTER) & (
            (here == LETTER) | (here == APOSTROPHE) & (after == LETTER)
        ) | (earlier == LETTER) & (before == APOSTROPHE) & (here == LETTER)
        edge = (here < ATTACHED) & ~joined
        edges[at + two] = edge * ((here >= lowest) + 2 * (uint8(before & KIND) >= lowest))
    edges[0], edges[1] = 0, lowest <= kinds[1] < ATTACHED
    opened = bounds[0] = 0
    for document in range(text_bounds.size - 1):
        closed, end = opened, text_bounds[document + 1]
        for first in range(text_bounds[document], end, 64):
            opens = closes = uint64(0)
            for byte in range(8):
                flags, shift = uint64(load(edges, first + 8 * byte, int64(8))), uint64(8 * byte)
                opens |= (flags & _LOW_BITS) * _GATHER >> uint64(56) << shift
                closes |= (flags >> uint64(1) & _LOW_BITS) * _GATHER >> uint64(56) << shift
            inside = ~uint64(0) >> uint64(max(first + 64 - end, 0))
            opens, closes = opens & inside, closes & inside
            while opens | closes:
                starts[uint64(opened)] = uint64(first) + trailing_zeros(opens)
                ends[uint64(closed)] = uint64(first) + trailing_zeros(closes)
                opened, closed = opened + (opens != 0), closed + (closes != 0)
                opens, closes = opens & opens - uint64(1), closes & closes - uint64(1)
        starts[opened] = ends[opened] = 0
        opened = bounds[document + 1] = opened + 1
    return opened


@bare_kernel
def split_characters(
    kinds: np.ndarray, text_bounds: np.ndarray, within_words: bool,
    starts: np.ndarray, ends: np.ndarray, bounds: np.ndarray,
) -> int:  # fmt: skip
    """Each character, with one space before, between and after words. Returns the count."""
    count = bounds[0] = 0
    for document in range(text_bounds.size - 1):
        first = count
        for at in range(text_bounds[document] + 1, text_bounds[document + 1]):
            kind, after_space = kinds[uint64(at)], kinds[uint64(at - 1)] == SPACE
            if kind == SPACE and after_space:
                continue
            if after_space and (within_words or count == first):
                if count > first:
                    starts[count] = ends[count] = 0
                    count += 1
                starts[count], ends[count] = at - 1, at
                count += 1
            starts[uint64(count)] = at
            count += kind < TAIL
            ends[uint64(count - 1)] = at + 1
        starts[count] = ends[count] = 0
        count = bounds[document + 1] = count + 1
    return count
