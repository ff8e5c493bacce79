"""A user's documents, cut into blocks of UTF-8 that threads take one at a time."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ogive.errors import InputError
from ogive.kernels.jit import frozen

BLOCK_BYTES = 1 << 20  # the longer a block, the more often its words recur
ROW_BYTES = 8  # what a row costs beside its text, so that empty ones fill a block too


class Utf8(NamedTuple):
    """Strings end to end: number i is data[bounds[i] : bounds[i + 1]]."""

    data: np.ndarray
    bounds: np.ndarray

    @property
    def size(self) -> int:
        return self.bounds.item(-1) - self.bounds.item(0)

    @classmethod
    def of(cls, strings: Sequence[str], padding: int = 0) -> "Utf8":
        pieces = [string.encode("utf-8", "surrogatepass") for string in strings]
        bounds = np.array([0, *map(len, pieces)], np.int64)
        data = np.frombuffer(b"".join([*pieces, bytes(padding)]), np.uint8)
        return cls(data, np.add.accumulate(bounds))


Block = Utf8 | list[str] | list[list[str]]


def height(block: Block) -> int:
    return block.bounds.size - 1 if isinstance(block, Utf8) else len(block)


def cuts(ends: np.ndarray, step: float) -> list[tuple[int, int]]:
    """Ranges of rows of up to about `step` each, given the running size at each row's end."""
    total = ends[-1:].sum()
    count = 2 * math.ceil(total / step / 2) if total > step / 8 else 1  # even, for two cores
    inner = np.searchsorted(ends, np.arange(1, count) * total // count, "right")
    return list(pairwise(sorted({0, *inner.tolist(), ends.size})))


def listed(documents: Any, *, arrow: bool = True) -> Any:
    """Documents as a list or, if `arrow` allows and they are stored so, as Arrow strings."""
    if isinstance(documents, str | bytes | Mapping) or not isinstance(documents, Iterable):
        raise InputError(f"expected a list of documents, not one {type(documents).__name__}")
    is_arrow = hasattr(documents, "__arrow_c_stream__") or hasattr(documents, "__arrow_c_array__")
    if not is_arrow or isinstance(getattr(documents, "dtype", None), np.dtype):
        return documents.tolist() if hasattr(documents, "tolist") else list(documents)
    import pyarrow as pa

    column = pa.chunked_array([documents] if isinstance(documents, pa.Array) else documents)
    stored = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    in_place = arrow and stored in (pa.string(), pa.large_string(), pa.string_view())
    return column if in_place else column.to_pylist()


def blocks(documents: Any, *, tokenised: bool = False, share: float = 1) -> list[Block]:
    """Blocks of an Arrow, polars or pandas column or of any iterable. Missing values are empty."""
    rows, size = listed(documents, arrow=not tokenised), share * BLOCK_BYTES
    if not isinstance(rows, list):
        return _arrow_blocks(rows, size)
    if tokenised or set(map(type, rows)) - {str}:
        clean = _as_tokens if tokenised else _as_text
        rows = [clean(document, row) for row, document in enumerate(rows)]
    ends = np.cumsum(np.fromiter(map(len, rows), np.int64, len(rows)) + ROW_BYTES)
    return [rows[first:last] for first, last in cuts(ends, size)] or [[]]


def _arrow_blocks(column: Any, size: float) -> list[Block]:
    import pyarrow as pa

    from ogive.read.arrow import from_strings

    result: list[Block] = []
    for chunk in filter(len, column.chunks):
        if pa.types.is_dictionary(chunk.type):
            chunk = chunk.dictionary.cast(pa.large_string()).take(chunk.indices)
        chunk = chunk.cast(pa.large_string())
        if chunk.null_count:  # a null may still have text under it
            chunk = chunk.fill_null(from_strings([""])[0])
        _, offsets, buffer = chunk.buffers()
        data = frozen(np.frombuffer(buffer or b"", np.uint8))
        bounds = np.frombuffer(offsets, np.int64, len(chunk) + 1, 8 * chunk.offset).copy()
        ends = bounds[1:] - bounds[0] + ROW_BYTES * np.arange(1, bounds.size)
        result += [Utf8(data, bounds[first : last + 1]) for first, last in cuts(ends, size)]
    return result or [[]]


def is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float | np.floating) and value != value
    return value is None or is_nan or type(value).__name__ == "NAType"


def _as_text(document: Any, row: int) -> str:
    if isinstance(document, str):
        return document
    if is_missing(document):
        return ""
    if not isinstance(document, bytes):
        raise InputError(f"document {row} is of type {type(document).__name__}, not a string")
    try:
        return document.decode()
    except UnicodeDecodeError as error:
        raise InputError(f"document {row} is not UTF-8: {error}") from None


def _as_tokens(document: Any, row: int) -> list[str]:
    if is_missing(document):
        return []
    if isinstance(document, Iterable) and not isinstance(document, str | bytes):
        tokens = list(document)
        if all(isinstance(token, str) for token in tokens):
            return [token for token in tokens if token]
    raise InputError(f"document {row} is not a list of string tokens")
