"""Tables that number distinct tokens, and distinct pairs of ids, in order of first appearance."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ogive.encode.text.documents import Utf8
from ogive.errors import TooLargeError
from ogive.kernels.jit import frozen
from ogive.kernels.text import tables as kernels

MOST_IDS = (1 << 27) - 1  # so that the columns of 16 lengths of n-gram have 31 bits
PADDING = 8  # bytes after the last token, so that kernels may load eight at a time


class Tokens(NamedTuple):
    """Token i is text[starts[i] : ends[i]]; document d has tokens bounds[d] to bounds[d + 1]."""

    text: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    bounds: np.ndarray

    def only(self, keep: np.ndarray) -> "Tokens":
        bounds = np.append(0, np.cumsum(keep))[self.bounds]
        return Tokens(self.text, self.starts[keep], self.ends[keep], bounds)

    def rows(self) -> np.ndarray:
        """The document of each token."""
        return np.repeat(np.arange(self.bounds.size - 1), np.diff(self.bounds))

    def fingerprints(self) -> np.ndarray:
        keys = np.empty(self.starts.size, np.int64)
        kernels.fingerprint(self.text, self.starts, self.ends, keys)
        return keys


def _extended(array: np.ndarray, used: int, size: int) -> np.ndarray:
    result = np.empty(size, array.dtype)
    result[:used] = array[:used]
    return result


class _Table:
    """Keys in order of id, with room for more, and a hash index that is built on first use."""

    def __init__(self, keys: np.ndarray) -> None:
        self.size = keys.size
        self._keys = keys if keys.size else np.zeros(1, np.int64)  # kernels read a first key
        self._slots: np.ndarray | None = None

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: self.size]

    def index(self) -> np.ndarray:
        if self._slots is None:
            bits = self._keys.size.bit_length()  # while the cache holds them, spare slots pay
            slots = np.full((4 if bits < 18 else 2) << bits, -1, np.int32)
            kernels.fill_slots(self.keys, slots)
            self._slots = slots
        return self._slots

    def drop_index(self) -> None:
        self._slots = None

    def _make_room(self) -> None:
        if self.size >= MOST_IDS:
            raise TooLargeError(f"over {self.size:,} distinct n-grams of one length: use hashing")
        bits = max(self.size.bit_length() + (2 if self.size < 1 << 21 else 1), 13)
        self._keys, self._slots = _extended(self._keys, self.size, (1 << bits) - 1), None

    def _find(self, kernel: Callable[..., Any], ids: np.ndarray, grow: bool, *inputs: Any) -> None:
        done, scratch = 0, np.empty(2 * kernels.BATCH, np.int64)
        while True:
            state = ids, self.index(), self._keys, scratch
            self.size, done = kernel(*inputs, *state, self.size, done, grow)
            if done == ids.size:
                return
            self._make_room()


class PairTable(_Table):
    def __init__(self, keys: Any = ()) -> None:
        super().__init__(np.require(keys, np.int64, ["C", "W", "E"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return PairTable, (self.keys,)

    def halves(self, ids: Any = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        keys = self.keys[ids]
        return keys >> 32, keys & 0xFFFFFFFF

    def find(self, firsts: np.ndarray, lasts: np.ndarray, ids: np.ndarray, grow: bool) -> None:
        """Fill `ids` for each (firsts[i], lasts[i]), with -1 for a pair that is not here."""
        self._find(kernels.find_pairs, ids, grow, firsts, lasts)


class TokenTable(_Table):
    def __init__(self, text: Any = (), lengths: Any = ()) -> None:
        self._store = np.concatenate([np.asarray(text, np.uint8), np.zeros(PADDING, np.uint8)])
        self._offsets = np.append(0, np.cumsum(lengths, dtype=np.int64))
        self.size = len(lengths)
        super().__init__(self.tokens().fingerprints())

    def __reduce__(self) -> tuple[Any, ...]:
        return TokenTable, self.arrays()

    def tokens(self) -> Tokens:
        edges = self._offsets[: self.size + 1].astype(np.int32)
        return Tokens(self._store, edges[:-1], edges[1:], np.array([0, self.size]))

    def utf8(self) -> Utf8:
        return Utf8(frozen(self._store), self._offsets[: self.size + 1])

    def arrays(self, ids: Any = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """The chosen tokens' bytes, end to end, and their lengths."""
        _, starts, ends, _ = self.tokens()
        starts, lengths = starts[ids], (ends - starts)[ids]
        shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return self._store[shifts + np.arange(shifts.size)], lengths

    def strings(self, ids: np.ndarray) -> list[str]:
        store = self._store.data
        spans = zip(self._offsets[ids].tolist(), self._offsets[ids + 1].tolist(), strict=True)
        return [str(store[start:end], "utf-8", "surrogatepass") for start, end in spans]

    def find(self, tokens: Tokens, ids: np.ndarray | None = None, grow: bool = False) -> np.ndarray:
        """Each token's id, or -1 for one that is empty or not here."""
        ids = np.empty(tokens.starts.size, np.int32) if ids is None else ids
        if grow:
            self._reserve(tokens.text.size, ids.size)
        inputs = *tokens[:3], tokens.fingerprints(), self._store, self._offsets
        self._find(kernels.find_tokens, ids, grow, *inputs)
        return ids

    def _reserve(self, extra: int, count: int) -> None:
        """Make room for the bytes and the offsets of so many more tokens."""
        used = int(self._offsets[self.size])
        if used + extra >= 1 << 31:
            raise TooLargeError("the distinct tokens take over 2 GiB: use hashing")
        if used + extra + PADDING > self._store.size:
            self._store = _extended(self._store, used, 2 * used + extra + PADDING)
        if self.size + count >= self._offsets.size:
            self._offsets = _extended(self._offsets, self.size + 1, 2 * self.size + count + 1)
