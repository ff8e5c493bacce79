"""Ids for tokens and n-grams: exact ones from open-addressing tables, or hashed ones.

A table is `keys`, in order of id, and `slots`, which hold ids or -1 and are at most half full.
An n-gram's key is the id of its first n - 1 tokens << 32 | the id of its last, so it is exact.
"""

from typing import Any

import numpy as np
from numpy import int64

from ogive.kernels.intrinsics import prefetch
from ogive.kernels.jit import helper, kernel, uint64

ODD = 0x2545F4914F6CDD1D  # saved hashing models depend on this and on `mix`
BATCH = 1024  # keys looked up together
PENDING, PLACES, FLAGS, WANTED = range(4)  # the rows of `scratch`, each BATCH long


@helper
def mix(key: int) -> Any:
    """32 well-stirred bits of a key."""
    stirred = uint64(key) * uint64(ODD)
    return int64((stirred ^ stirred >> uint64(32)) * uint64(ODD) >> uint64(32))


@helper
def load(text: np.ndarray, at: int, size: int) -> Any:
    """Up to eight bytes as one number, the first lowest. Text is padded so that eight exist."""
    value = uint64(0)
    for byte in range(8):  # compiles to one load
        value |= uint64(text[uint64(at) + uint64(byte)]) << uint64(8 * byte)
    return int64(value & ~uint64(0) >> uint64(64 - 8 * min(size, 8)))


@helper
def _chain(state: int, value: int) -> Any:
    stirred = (uint64(state) ^ uint64(value)) * uint64(ODD)
    return int64((stirred ^ stirred >> uint64(32)) * uint64(ODD))


@kernel
def fingerprint(text: np.ndarray, starts: np.ndarray, ends: np.ndarray, keys: np.ndarray) -> None:
    """A key for each token: under 8 bytes, its size and bytes; else a hash, made negative."""
    for token in range(starts.size):
        start, size = int64(starts[token]), int64(ends[token] - starts[token])
        if size < 8:
            keys[token] = load(text, start, size) | size << 56 if size else 0
        else:
            state = size
            for at in range(0, size, 8):
                state = _chain(state, load(text, start + at, size - at))
            keys[token] = state | -1 << 63


@kernel
def fill_slots(keys: np.ndarray, slots: np.ndarray) -> None:
    """Enter distinct items into empty slots."""
    mask = slots.size - 1
    for item in range(keys.size):
        prefetch(slots, mix(keys[uint64(min(item + 48, keys.size - 1))]) & mask)
        slot = mix(keys[item]) & mask
        while slots[uint64(slot)] >= 0:
            slot = slot + 1 & mask
        slots[uint64(slot)] = item


@helper
def _probe(
    wanted: np.ndarray,
    ids: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    grow: bool,
    scratch: np.ndarray,
) -> int:
    """Walk each wanted key to an equal key or a free slot. Lists those to verify or to add.

    All keys take a step together, in loops with no branch to mispredict. So their cache misses
    overlap, where one key after another would wait for each in turn.
    """
    size, mask = wanted.size, slots.size - 1
    for item in range(size):
        scratch[PENDING, item], scratch[PLACES, item] = item, mix(wanted[item]) & mask
        prefetch(slots, scratch[PLACES, item])
    while size:
        for step in range(size):
            at = uint64(scratch[PENDING, step])
            ids[at] = slots[uint64(scratch[PLACES, at])]
            prefetch(keys, ids[at])
        for step in range(size):
            at = uint64(scratch[PENDING, step])
            scratch[FLAGS, step] = (ids[at] >= 0) & (keys[uint64(max(ids[at], 0))] != wanted[at])
        left = 0
        for step in range(size):
            at = uint64(scratch[PENDING, step])
            scratch[PLACES, at] = scratch[PLACES, at] + scratch[FLAGS, step] & mask
            scratch[PENDING, uint64(left)] = at
            left += scratch[FLAGS, step]
        size = left
    for item in range(wanted.size):
        scratch[PENDING, uint64(size)] = item
        size += (wanted[item] < 0) & (ids[item] >= 0) | (ids[item] < 0) & grow
    return size


@kernel
def find_tokens(
    text: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    wanted: np.ndarray,
    ids: np.ndarray,
    store: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    scratch: np.ndarray,
    count: int,
    done: int,
    grow: bool,
) -> tuple[int, int]:
    """Ids of the tokens from `done` on, until the table is full. Returns `count` and `done`."""
    mask = slots.size - 1
    for first in range(done, ids.size, BATCH):
        batch = slice(first, first + BATCH)
        unsettled = _probe(wanted[batch], ids[batch], slots, keys, grow, scratch)
        for step in range(unsettled):
            prefetch(store, offsets[uint64(max(ids[uint64(first + scratch[PENDING, step])], 0))])
        for step in range(unsettled):
            token = uint64(first + scratch[PENDING, step])
            key, start = wanted[token], int64(starts[token])
            size, slot = ends[token] - start, scratch[PLACES, token - uint64(first)]
            found = slots[uint64(slot)]
            while found >= 0:
                if keys[uint64(found)] == key:  # a hash proves nothing: compare the bytes
                    stored, at = offsets[uint64(found)], 0
                    differs = offsets[uint64(found + 1)] - stored - size
                    while at < size and not differs:
                        left = size - at
                        differs = load(text, start + at, left) ^ load(store, stored + at, left)
                        at += 8
                    if not differs:
                        break
                slot = slot + 1 & mask
                found = slots[uint64(slot)]
            if found < 0 and grow and size:
                if count == keys.size:
                    return count, first + scratch[PENDING, step]
                stored = offsets[count]
                for at in range(size):
                    store[stored + at] = text[start + at]
                found = slots[slot] = count
                keys[count], offsets[count + 1] = key, stored + size
                count += 1
            ids[token] = found
    return count, ids.size


@kernel
def find_pairs(
    firsts: np.ndarray,
    lasts: np.ndarray,
    ids: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    scratch: np.ndarray,
    count: int,
    done: int,
    grow: bool,
) -> tuple[int, int]:
    """As `find_tokens`, for pairs of ids. A pair with a missing half is missing."""
    mask = slots.size - 1
    for first in range(done, lasts.size, BATCH):
        wanted = scratch[WANTED, : lasts.size - first]
        for at in range(wanted.size):
            wanted[at] = int64(firsts[uint64(first + at)]) << 32 | lasts[uint64(first + at)]
        for step in range(_probe(wanted, ids[first:], slots, keys, grow, scratch)):
            at = scratch[PENDING, step]
            key, slot = wanted[uint64(at)], scratch[PLACES, uint64(at)]
            if key < 0:
                continue
            found = slots[uint64(slot)]  # this batch may have filled it since
            while found >= 0 and keys[uint64(found)] != key:
                slot = slot + 1 & mask
                found = slots[uint64(slot)]
            if found < 0:
                if count == keys.size:
                    return count, first + at
                found = slots[uint64(slot)] = count
                keys[uint64(count)] = key
                count += 1
            ids[uint64(first + at)] = found
    for at in range(lasts.size, ids.size):
        ids[at] = -1
    return count, ids.size


@kernel
def hash_ngrams(keys: np.ndarray, buckets: int, ids: np.ndarray) -> None:
    """ids[n - 1, i] = the bucket of the n tokens from i on, given their fingerprints."""
    for token in range(keys.size):
        state, whole = 0, True
        for level in range(ids.shape[0]):
            whole = whole and keys[token + level] != 0  # the last token is empty
            if whole:
                state = _chain(state, keys[token + level])
            ids[level, token] = mix(state) * buckets >> 32 if whole else -1
