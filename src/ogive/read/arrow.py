"""Moves between Arrow, NumPy and Python.

pyarrow's own `array`, `scalar` and `to_numpy` import pandas, as does a Python value given to a
compute function. That takes longer than a small fit, so these go through buffers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Array = Any  # a pyarrow Array or ChunkedArray


def is_text(array: Array) -> bool:
    return pa.types.is_string(array.type) or pa.types.is_large_string(array.type)


def is_number(array: Array) -> bool:
    return pa.types.is_integer(array.type) or pa.types.is_floating(array.type)


def chunks(array: Array) -> list[pa.Array]:
    return array.chunks if isinstance(array, pa.ChunkedArray) else [array]


def decoded(array: Array) -> Array:
    """A categorical's values in the place of its codes."""
    return array.cast(array.type.value_type) if pa.types.is_dictionary(array.type) else array


def whole(array: Array) -> pa.Array:
    """The array in one piece."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks < 2:
        return array.chunk(0) if array.num_chunks else pa.nulls(0, array.type)
    return pa.concat_arrays(array.chunks)


def to_numpy(array: Array, dtype: Any = np.float64, fill: float = np.nan) -> np.ndarray:
    """The values as `dtype`, with `fill` for nulls. The result may be a read-only view."""
    kind = pa.from_numpy_dtype(dtype)
    array = whole(array if array.type == kind else array.cast(kind, safe=False))
    if array.null_count == len(array):
        return np.full(len(array), fill, dtype)
    values = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
    values.setflags(write=False)
    return np.where(to_mask(array.is_valid()), values, fill) if array.null_count else values


def to_mask(array: Array) -> np.ndarray:
    """Booleans, with False for nulls."""
    return to_numpy(array, np.uint8, 0).view(bool)


def from_numpy(values: np.ndarray) -> pa.Array:
    """Numbers as an Arrow array that shares their memory."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def from_strings(strings: Sequence[str]) -> pa.Array:
    try:
        encoded = list(map(str.encode, strings))
    except UnicodeEncodeError:  # a lone surrogate
        encoded = [string.encode(errors="replace") for string in strings]
    offsets = np.append(0, np.fromiter(map(len, encoded), np.int64, len(encoded)).cumsum())
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def take(array: Array, rows: np.ndarray) -> Array:
    if is_text(array) and len(chunks(array)) > 1 and (rows[1:] > rows[:-1]).all():
        kept = np.zeros(len(array), np.uint8)  # Arrow's own `take` would first join all the chunks
        kept[rows] = 1
        return array.filter(from_numpy(kept).cast(pa.bool_()))
    return array.take(from_numpy(rows))


def matches(array: Array, pattern: str) -> np.ndarray:
    return to_mask(pc.match_substring_regex(array, pattern, ignore_case=True))


def contains(array: Array, characters: str) -> bool:
    """Whether any cell of text has a byte of these characters. It is far quicker than `matches`."""
    for chunk in filter(len, chunks(array)):
        _, offsets, data = chunk.buffers()
        kind = np.int32 if pa.types.is_string(chunk.type) else np.int64
        ends = np.frombuffer(offsets, kind, chunk.offset + len(chunk) + 1)[chunk.offset :]
        text = bytes(data[ends[0] : ends[-1]]) if data else b""
        if any(code in text for code in set(characters.encode())):
            return True
    return False


def factorize(array: Array) -> tuple[list[Any], np.ndarray]:
    """The distinct values, and each row's index among them. Null is the last value, None."""
    if pa.types.is_null(array.type):
        return [None], np.zeros(len(array), np.int32)
    encoded = whole(pc.dictionary_encode(array))
    if len(encoded.dictionary) > len(encoded):  # a few rows of a categorical with many levels
        encoded = pc.dictionary_encode(decoded(encoded))
    values = encoded.dictionary.to_pylist()
    return [*values, None], to_numpy(encoded.indices, np.int32, len(values))
