"""Unicode compatibility normalisation (NFKC) and case folding of UTF-8, driven by tables."""

from typing import Any

import numpy as np
from numpy import int64

from ogive.kernels.jit import bare_helper, bare_kernel, uint64

# What a character is to the tokeniser. A mark has no kind of its own: it is just ATTACHED.
SPACE, PUNCTUATION, APOSTROPHE, LETTER, SYMBOL, UNSPACED, FLAG = range(7)
KIND = 7
ATTACHED = 8  # a byte of normalised text that goes with the one before, whose kind it repeats
TAIL = 16  # an attached byte that is not the first of its character
JOINS = 32  # a code point that may be reordered or composed with what precedes it
# A code point's traits are: its kind or ATTACHED | JOINS | combining class << 8.

CLUSTER = 32  # marks are ordered in runs this long, which keeps time linear in a flood of them
SLACK = 4 * (CLUSTER + 18) + 80  # a held cluster, the longest expansion, and padding for reads


@bare_helper
def _encode(point: int) -> tuple[int, int]:
    """UTF-8 bytes, the first lowest, and how many they are."""
    if point < 0x80:
        return point, 1
    tail = 0x80 | point & 0x3F
    if point < 0x800:
        return 0xC0 | point >> 6 | tail << 8, 2
    tail = 0x80 | point >> 6 & 0x3F | tail << 8
    if point < 0x10000:
        return 0xE0 | point >> 12 | tail << 8, 3
    return 0xF0 | point >> 18 | (0x80 | point >> 12 & 0x3F) << 8 | tail << 16, 4


@bare_helper
def _composite(first: int, second: int, pairs: np.ndarray) -> int:
    """The one character that two compose into, or 0. A pair is three code points of 21 bits."""
    if 0x1100 <= first < 0x1113 and 0x1161 <= second < 0x1176:  # Hangul composes by arithmetic
        return 0xAC00 + ((first - 0x1100) * 21 + second - 0x1161) * 28
    if 0xAC00 <= first < 0xD7A4 and (first - 0xAC00) % 28 == 0 and 0x11A7 < second < 0x11C3:
        return first + second - 0x11A7
    wanted, low, size = first << 21 | second, 0, pairs.size
    while size > 1:
        half = size >> 1
        low += half * (pairs[uint64(low + half)] >> 21 <= wanted)
        size -= half
    return (pairs[low] & 0x1FFFFF) * (pairs[low] >> 21 == wanted)


@bare_helper
def _compose(cluster: np.ndarray, size: int, traits: np.ndarray, pairs: np.ndarray) -> int:
    """Put marks in canonical order and compose them, in place. Returns the new size."""
    for at in range(1, size):
        point, to = cluster[at], at
        while to and 0 < traits[point] >> 8 < traits[cluster[to - 1]] >> 8:
            cluster[to] = cluster[to - 1]
            to -= 1
        cluster[to] = point
    base, kept = 0, 1
    for at in range(1, size):
        point = cluster[at]
        rank = traits[point] >> 8
        reaches = kept == base + 1 or traits[cluster[kept - 1]] >> 8 < rank
        composite = _composite(cluster[base], point, pairs) if reaches else 0
        if composite:
            cluster[base] = composite
        else:
            base = base if rank else kept
            cluster[kept] = point
            kept += 1
    return kept


@bare_kernel
def normalise(
    source: np.ndarray, bounds: np.ndarray,
    plain: np.ndarray, traits: np.ndarray, mapping: np.ndarray, pool: np.ndarray, pairs: np.ndarray,
    cluster: np.ndarray, text: np.ndarray, kinds: np.ndarray, text_bounds: np.ndarray,
) -> bool:  # fmt: skip
    """Write each document between two spaces, with each byte's kind. False if `text` is short."""
    out = text_bounds[0] = 0
    for document in range(bounds.size - 1):
        at, end = bounds[document], bounds[document + 1]
        cluster[0], kind = 32, SPACE
        held: Any = int64(1)  # for a literal, `_compose` would be compiled a second time
        while at <= end:
            if out + end - at + SLACK > text.size:
                return False
            point = int64(source[uint64(at)]) if at < end else 32
            at += 1
            if point >= 0x80:
                more = 1 + (point >= 0xE0) + (point >= 0xF0)
                if point >= 0xC2 and at + more <= end:
                    point = (point & 0x3F >> more) << 6 | source[uint64(at)] & 0x3F
                    if more > 1:
                        point = point << 6 | source[uint64(at + 1)] & 0x3F
                    if more > 2:
                        point = min(point << 6 | source[uint64(at + 2)] & 0x3F, 0x10FFFF)
                    at += more
                else:  # not UTF-8
                    point = 32
            entry = int64(mapping[uint64(point)])
            for step in range(pool[uint64(entry)]):  # entry 0 is one step: the point itself
                part = int64(pool[uint64(entry + 1 + step)]) if entry else point
                if held == CLUSTER or not traits[uint64(part)] & JOINS:
                    for index in range(_compose(cluster, held, traits, pairs) if held > 1 else 1):
                        own = traits[uint64(cluster[index])] & (KIND | ATTACHED)
                        attached = own == ATTACHED or own == kind == FLAG  # a flag has two halves
                        kind = kind | ATTACHED if attached else own
                        code, size = _encode(cluster[index])
                        tags = kind * 0x01010101 | (ATTACHED | TAIL) * 0x01010100
                        for byte in range(4):
                            text[uint64(out) + uint64(byte)] = code >> 8 * byte
                        for byte in range(4):
                            kinds[uint64(out) + uint64(byte)] = tags >> 8 * byte
                        out += size
                    held = 0
                cluster[uint64(held)] = part
                held += 1
            if point < 0x80 and at < end and source[uint64(at)] < 0x80:
                text[out], kinds[out] = cluster[0], traits[cluster[0]]
                while at < end and source[uint64(at)] < 0x80:  # a run of ASCII needs one table
                    both = plain[source[uint64(at)]]
                    at, out = at + 1, out + 1
                    text[uint64(out)], kinds[uint64(out)] = both, both >> 8
                cluster[0] = text[out]  # its last character stays held: an accent may follow
        text[out], kinds[out] = 32, SPACE
        out = text_bounds[document + 1] = out + 1
    return True
