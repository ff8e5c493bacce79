"""The two loops of L-BFGS. Pair k of `count` is in row k modulo the number of rows."""

import numpy as np

from ogive.kernels.blas import dot
from ogive.kernels.jit import summing_kernel


@summing_kernel
def unwind(
    steps: np.ndarray, changes: np.ndarray, bends: np.ndarray, count: int,
    shares: np.ndarray, gradient: np.ndarray,
) -> None:  # fmt: skip
    """Take from the gradient what each pair explains, the newest first."""
    for pair in range(count - 1, max(count - len(steps), 0) - 1, -1):
        k = pair % len(steps)
        shares[k] = share = dot(steps[k], gradient) / bends[k]
        for j in range(gradient.size):
            gradient[j] -= share * changes[k, j]


@summing_kernel
def rewind(
    steps: np.ndarray, changes: np.ndarray, bends: np.ndarray, count: int,
    shares: np.ndarray, direction: np.ndarray,
) -> None:  # fmt: skip
    """Add to the direction the step that answers each of those parts, the oldest first."""
    for pair in range(max(count - len(steps), 0), count):
        k = pair % len(steps)
        share = shares[k] - dot(changes[k], direction) / bends[k]
        for j in range(direction.size):
            direction[j] += share * steps[k, j]
