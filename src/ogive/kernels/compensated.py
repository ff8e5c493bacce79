"""Sums in twice the working precision, each number a pair (high, low) of floats."""

from typing import Any

import numpy as np

from ogive.kernels.intrinsics import fma
from ogive.kernels.jit import formula, kernel


@formula
def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """a + b, and the exact error of rounding it."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@formula
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    product = a * b
    total, error = two_sum(high, product)
    return total, low + error + fma(a, b, -product)


@kernel
def add_squares_gradient(
    z: np.ndarray, w: np.ndarray, y: np.ndarray, weights: np.ndarray,
    high: np.ndarray, low: np.ndarray,
) -> float:  # fmt: skip
    """(high, low) += Z' diag(weights) (Z w - y). Returns the weighted sum of squares."""
    squares = 0.0
    for i in range(z.shape[0]):
        r, r_low = -y[i], 0.0
        for j in range(w.size):
            r, r_low = _add_product(r, r_low, z[i, j], w[j])
        r, r_low = two_sum(r, r_low)
        squares += weights[i] * r * r
        r, r_low = _add_product(0.0, weights[i] * r_low, weights[i], r)
        for j in range(w.size):
            high[j], low[j] = _add_product(high[j], low[j] + z[i, j] * r_low, z[i, j], r)
    return squares


@kernel
def centre_gradient(high: np.ndarray, low: np.ndarray, centre: np.ndarray) -> None:
    """Subtract centre[j] times the last element, the intercept's, from each element j."""
    for j in range(centre.size):
        high[j], low[j] = _add_product(high[j], low[j] - centre[j] * low[-1], -centre[j], high[-1])
