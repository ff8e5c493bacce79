"""Ids for tokens and n-grams: exact ones from open-addressing tables, or hashed ones.

A table is `keys`, in order of id, and `slots`, which hold ids or -1 and are at most half full.
An n-gram's key is the id of its first n - 1 tokens << 32 | the id of its last, so it is exact.
"""

from typing import Any

import numpy as np
from numpy import int64

from ogive.kernels.intrinsics import prefetch
from ogive.kernels.jit import bare_helper, bare_kernel, uint64

ODD = 0x2545F4914F6CDD1D  # saved hashing models depend on this and on `mix`
BATCH = 512  # keys whose cache misses overlap


@bare_helper
def mix(key: int) -> Any:
    """32 well-stirred bits of a key."""
    stirred = uint64(key) * uint64(ODD)
    return int64((stirred ^ stirred >> uint64(32)) * uint64(ODD) >> uint64(32))


@bare_helper
def load(text: np.ndarray, at: int, size: int) -> Any:
    """Up to eight bytes as one number, the first lowest. Text is padded so that eight exist."""
    value = uint64(0)
    for byte in range(8):  # compiles to one load
        value |= uint64(text[uint64(at) + uint64(byte)]) << uint64(8 * byte)
    return int64(value & ~uint64(0) >> uint64(64 - 8 * min(size, 8)))


@bare_helper
def _chain(state: int, value: int) -> Any:
    stirred = (uint64(state) ^ uint64(value)) * uint64(ODD)
    return int64((stirred ^ stirred >> uint64(32)) * uint64(ODD))


@bare_kernel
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


@bare_kernel
def fill_slots(keys: np.ndarray, slots: np.ndarray) -> None:
    """Enter distinct items into empty slots."""
    mask = slots.size - 1
    for item in range(keys.size):
        prefetch(slots, mix(keys[uint64(min(item + 48, keys.size - 1))]) & mask)
        slot = mix(keys[item]) & mask
        while slots[uint64(slot)] >= 0:
            slot = slot + 1 & mask
        slots[uint64(slot)] = item


@bare_helper
def _fetch(wanted: np.ndarray, slots: np.ndarray, keys: np.ndarray, homes: np.ndarray) -> None:
    """Find each key's first slot, and start loading what a lookup will read there."""
    for at in range(wanted.size):
        homes[at] = mix(wanted[at]) & slots.size - 1
    for at in range(wanted.size):
        prefetch(slots, homes[at])
    for at in range(wanted.size):
        prefetch(keys, slots[uint64(homes[at])])


@bare_kernel
def find_tokens(
    text: np.ndarray, starts: np.ndarray, ends: np.ndarray, wanted: np.ndarray,
    store: np.ndarray, offsets: np.ndarray, ids: np.ndarray, slots: np.ndarray, keys: np.ndarray,
    scratch: np.ndarray, count: int, done: int, grow: bool,
) -> tuple[int, int]:  # fmt: skip
    """Ids of the tokens from `done` on, until the table is full. Returns `count` and `done`."""
    for first in range(done, ids.size, BATCH):
        batch = wanted[first : first + BATCH]
        _fetch(batch, slots, keys, scratch)
        for at in range(batch.size):
            token, key, slot = uint64(first + at), batch[at], scratch[at]
            start, size = int64(starts[token]), int64(ends[token] - starts[token])
            found = slots[uint64(slot)]
            while found >= 0:
                if keys[uint64(found)] == key:
                    if key >= 0:
                        break
                    stored, byte = offsets[uint64(found)], 0  # a hash proves nothing: compare
                    differs = offsets[uint64(found + 1)] - stored - size
                    while byte < size and not differs:
                        left = size - byte
                        differs = load(text, start + byte, left) ^ load(store, stored + byte, left)
                        byte += 8
                    if not differs:
                        break
                slot = slot + 1 & slots.size - 1
                found = slots[uint64(slot)]
            if grow and found < 0 and size:
                if count == keys.size:
                    return count, first + at
                stored = offsets[count]
                for byte in range(size):
                    store[stored + byte] = text[start + byte]
                found = slots[slot] = count
                keys[count], offsets[count + 1] = key, stored + size
                count += 1
            ids[token] = found
    return count, ids.size


@bare_kernel
def find_pairs(
    firsts: np.ndarray, lasts: np.ndarray, ids: np.ndarray, slots: np.ndarray, keys: np.ndarray,
    scratch: np.ndarray, count: int, done: int, grow: bool,
) -> tuple[int, int]:  # fmt: skip
    """As `find_tokens`, for pairs of ids. A pair with a missing half is missing."""
    for first in range(done, lasts.size, BATCH):
        batch = scratch[BATCH : BATCH + lasts.size - first]
        for at in range(batch.size):
            key = int64(firsts[uint64(first + at)]) << 32 | lasts[uint64(first + at)]
            batch[at] = max(key, -1)
        _fetch(batch, slots, keys, scratch)
        for at in range(batch.size):
            key, slot = batch[at], scratch[at]
            found = slots[uint64(slot)]
            while ((found | key) >= 0) & (keys[uint64(max(found, 0))] != key):
                slot = slot + 1 & slots.size - 1
                found = slots[uint64(slot)]
            if grow and found < 0 <= key:
                if count == keys.size:
                    return count, first + at
                found = slots[uint64(slot)] = count
                keys[uint64(count)] = key
                count += 1
            ids[uint64(first + at)] = found | key >> 63
    for at in range(lasts.size, ids.size):
        ids[at] = -1
    return count, ids.size


@bare_kernel
def hash_ngrams(keys: np.ndarray, buckets: int, ids: np.ndarray) -> None:
    """ids[n - 1, i] = the bucket of the n tokens from i on, given their fingerprints."""
    for token in range(keys.size):
        state, whole = 0, True
        for level in range(ids.shape[0]):
            whole = whole and keys[token + level] != 0  # the last token is empty
            if whole:
                state = _chain(state, keys[token + level])
            ids[level, token] = mix(state) * buckets >> 32 if whole else -1
