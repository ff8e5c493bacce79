"""Elementary functions as branch-free polynomials, good to a few units in the last place.

The C library's `exp` and `log` are calls, which stop a loop from vectorising.
"""

import math

import numpy as np

from ogive.kernels.intrinsics import bits_of, float_of, fma
from ogive.kernels.jit import formula

_LN2 = math.log(2)
_LN2_REST = 2.3190468138462996e-17  # the part of ln 2 that the float above leaves out
_EXP_SERIES = tuple((1 / math.factorial(k + 1), 1 / math.factorial(k)) for k in range(12, -1, -2))
_ATANH_SERIES = tuple(2 / k for k in range(21, 0, -2))
_UNDERFLOW = -708.0


@formula
def where(condition: bool, yes: float, no: float) -> float:
    return yes if condition else no


@formula
def exp(x: float) -> float:
    """e^x for x <= 709, as 2^k e^r with |r| <= ln(2) / 2."""
    clipped = x if x > _UNDERFLOW else _UNDERFLOW
    k = np.rint(clipped * (1 / _LN2))
    r = fma(k, -_LN2_REST, fma(k, -_LN2, clipped))
    odd = even = 0.0  # two chains of half the length, for callers that wait on one value
    for odd_term, even_term in _EXP_SERIES:
        odd, even = fma(odd, r * r, odd_term), fma(even, r * r, even_term)
    total = fma(odd, r, even)
    # Adding 2^52 leaves the biased exponent in the low bits, with no integer conversion.
    power = float_of(bits_of(k + (2.0**52 + 1023)) << 52)
    return total * power if x > _UNDERFLOW else 0.0


@formula
def log1p(x: float) -> float:
    """log(1 + x) for x >= 0, as k ln 2 + 2 atanh(s) with |s| <= 0.172."""
    exponent = bits_of((1.0 + x) * math.sqrt(2)) >> 52
    power = float_of(exponent << 52)
    s = (x + (1.0 - power)) / (x + (1.0 + power))
    total = 0.0
    for term in _ATANH_SERIES:
        total = fma(total, s * s, term)
    return fma(float(np.int32(exponent - 1023)), _LN2, total * s)
