"""Plain rows of delimited text, straight to numbers, and those to 32 bits and back."""

from fractions import Fraction

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ogive.kernels.intrinsics import eight_bytes, fma
from ogive.kernels.jit import bare_helper, bare_kernel, uint64

_NEWLINE, _RETURN, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO, _E, _N, _A = b'\n\r"+-.0eNA'
PADDING = 8  # bytes that must be readable after the data
_GAP = -(2.0**31)
_EACH_BYTE = 0x0101010101010101
_TENS = 10 ** np.arange(9, dtype=np.uint64)
_LARGEST_POWER = 130
_POWERS = np.array(  # each power of ten as the sum of two floats
    [
        [float(power), float(power - Fraction(float(power)))]
        for power in (Fraction(10) ** k for k in range(-_LARGEST_POWER, _LARGEST_POWER + 1))
    ]
)


@bare_kernel
def count_lines(data: np.ndarray) -> int:
    count = 0
    for at in range(uint64(len(data))):
        count += data[at] == _NEWLINE
    return count


@bare_helper
def _digits(data: np.ndarray, at: int, value: int) -> tuple[int, int]:
    """Append the digits from `at` on. A value with too many for 64 bits ends before them."""
    while True:
        digit = uint64(data[at]) - uint64(_ZERO)
        if digit > uint64(9) or value >= uint64(10**18):
            return at, value
        value, at = value * uint64(10) + digit, at + uint64(1)


@bare_helper
def _eight_digits(data: np.ndarray, at: int, value: int) -> tuple[int, int]:
    """`_digits`, for up to eight at once: pairs, then fours, then all, within one word."""
    word = eight_bytes(data, at) ^ uint64(_ZERO * _EACH_BYTE)
    others = (word | word + uint64(0x76 * _EACH_BYTE)) & uint64(0x80 * _EACH_BYTE)
    count = uint64(trailing_zeros(others)) >> uint64(3)  # type: ignore[call-arg]
    shift = uint64(32) - uint64(4) * count
    word = word << shift << shift
    word = (word * uint64(10 << 8 | 1)) >> uint64(8) & uint64(0x00FF00FF00FF00FF)
    word = (word * uint64(100 << 16 | 1)) >> uint64(16) & uint64(0x0000FFFF0000FFFF)
    word = (word * uint64(10000 << 32 | 1)) >> uint64(32)
    return at + count, value * _TENS[count] + word


@bare_helper
def _number(data: np.ndarray, start: int) -> tuple[int, float]:
    """Where the number at `start` ends, and its value; NaN for none. 007 is no plain number."""
    one = uint64(1)
    negative = data[start] == _MINUS
    first = start + uint64(negative)
    at, mantissa = _digits(data, first, uint64(0))
    if at == first:
        is_gap = data[start] == _N and data[start + one] == _A
        return start + uint64(2 * is_gap), np.nan
    if at > first + one and data[first] == _ZERO:
        return start, np.nan
    power = np.int64(0)
    if data[at] == _POINT:
        at = point = at + one
        while mantissa < uint64(10**11):
            before = at
            at, mantissa = _eight_digits(data, at, mantissa)
            if at - before < uint64(8):
                break
        at, mantissa = _digits(data, at, mantissa)
        power = -np.int64(at - point)
    if data[at] | 32 == _E:
        sign = data[at + one]
        first = at + one + uint64((sign == _MINUS) | (sign == _PLUS))
        at, size = _digits(data, first, uint64(0))
        if at == first or size > uint64(999):
            return start, np.nan
        power += -np.int64(size) if sign == _MINUS else np.int64(size)
    if abs(power) > _LARGEST_POWER:
        return start, np.nan
    # The product is taken to 100 bits, so that it rounds as the exact one does.
    high, low = np.float64(np.int64(mantissa >> uint64(11))) * 2048, np.int64(mantissa) & 2047
    whole = high + low
    ten, rest = _POWERS[uint64(power + _LARGEST_POWER)]
    product = whole * ten
    value = product + (fma(whole, ten, -product) + whole * rest + (high - whole + low) * ten)
    return at, value * (1 - 2 * negative)


@bare_kernel
def split_cells(
    data: np.ndarray, separator: int, quoting: bool, slots: np.ndarray,
    numbers: np.ndarray, spans: np.ndarray, spoiled: np.ndarray,
) -> bool:  # fmt: skip
    """Fill numbers[slot, row], or spans[~slot, row] for a column whose slot is negative.

    A column of numbers with any other cell is marked as `spoiled`. Returns whether every line is
    one row, with no quote but those around a cell. The data must end with a newline, and
    have PADDING after that.
    """
    at, one, last = uint64(0), uint64(1), len(slots) - 1
    for row in range(numbers.shape[1]):
        for column in range(len(slots)):
            start, slot = at, slots[column]
            ending = _NEWLINE if column == last else separator
            if slot >= 0:
                at, numbers[uint64(slot), uint64(row)] = _number(data, start)
                if data[at] == ending:
                    at += one
                    continue
                if column == last and data[at] == _RETURN and data[at + one] == _NEWLINE:
                    at += uint64(2)
                    continue
                at, spoiled[column] = start, True
            quoted = quoting and data[at] == _QUOTE
            at = start = start + uint64(quoted)
            stop = _QUOTE if quoted else separator
            while data[at] != stop and data[at] != _NEWLINE and data[at] != _RETURN:
                at += one
            if slot < 0:
                spans[~slot, row, 0], spans[~slot, row, 1] = start, at
            if quoted and data[at] != _QUOTE:
                return False
            at += uint64(quoted)
            at += uint64(column == last and data[at] == _RETURN)
            if data[at] != ending:
                return False
            at += one
    return True


@bare_kernel
def copy_spans(data: np.ndarray, spans: np.ndarray, out: np.ndarray) -> None:
    size = uint64(0)
    for row in range(len(spans)):
        for at in range(uint64(spans[row, 0]), uint64(spans[row, 1])):
            out[size] = data[at]
            size += uint64(1)


def least(stored: np.ndarray) -> float:
    """Every packed number is above this, and no gap is: among floats, a gap is NaN."""
    return _GAP if stored.dtype == np.int32 else -np.inf


@bare_kernel
def pack(values: np.ndarray, ten: float, out: np.ndarray) -> bool:
    """Fill `out` with values * ten. Returns whether dividing would give every one back exactly."""
    for start in range(0, len(values), 512):
        misses = 0
        for row in range(uint64(start), uint64(min(start + 512, len(values)))):
            value = values[row]
            whole = np.rint(value * ten)
            fits = (whole / ten == value) & (abs(whole) < -_GAP)
            out[row] = np.int32(whole if fits else _GAP)
            misses += (value == value) & (not fits)
        if misses:
            return False
    return True


@bare_kernel
def unpack(
    stored: np.ndarray, recipes: np.ndarray, places: np.ndarray, gap: float, out: np.ndarray
) -> None:
    """out[place] = (stored / ten - mean) / scale, for each column's recipe of those three."""
    for column in range(len(stored)):
        source, target = stored[column], out[places[column]]
        ten, mean, factor = recipes[column, 0], recipes[column, 1], 1 / recipes[column, 2]
        for row in range(uint64(len(source))):
            value = np.float64(source[row])
            target[row] = (value / ten - mean) * factor if value > gap else 0.0
