"""Steps towards the minimum of a quadratic plus an L1 term, with its matrix in hand.

`root` is upper triangular in its first `size` rows and columns: a Cholesky factor, with room to
grow. Its loops all run along rows.
"""

import numpy as np

from ogive.kernels.jit import formula, helper, kernel, summing_kernel, uint64

SLACK = 1 + 1e-10  # a gradient that passes its threshold by less than this may be rounding


@formula
def coordinate_minimum(x: float, slope: float, bend: float, threshold: float) -> float:
    """The z that minimises slope (z - x) + bend (z - x)^2 / 2 + threshold |z|."""
    pull = bend * x - slope
    if abs(pull) <= threshold * SLACK:
        return 0.0
    return x - (slope + (threshold if pull > 0 else -threshold)) / bend


@kernel
def sweep(
    matrix: np.ndarray, ridge: np.ndarray, thresholds: np.ndarray,
    x: np.ndarray, gradient: np.ndarray, epochs: int,
) -> None:  # fmt: skip
    """Coordinate descent, until an epoch changes no sign. It keeps `gradient` up to date."""
    for _ in range(epochs):
        settled = True
        for j in range(x.size):
            bend = matrix[j, j] + ridge[j]
            new = coordinate_minimum(x[j], gradient[j], bend, thresholds[j]) if bend > 0 else 0.0
            step = new - x[j]
            if step != 0:
                settled &= new * x[j] > 0
                x[j] = new
                gradient[j] += step * ridge[j]
                for k in range(uint64(x.size)):
                    gradient[k] += step * matrix[j, k]
        if settled:
            return


@kernel
def solve_transposed(root: np.ndarray, size: int, vector: np.ndarray) -> None:
    """Overwrite the vector with R'^-1 times it."""
    for j in range(size):
        vector[j] = share = vector[j] / root[j, j]
        for k in range(uint64(j + 1), uint64(size)):
            vector[k] -= share * root[j, k]


@kernel
def change_by_square(root: np.ndarray, first: int, size: int, v: np.ndarray, sign: float) -> bool:
    """Make R the factor of R'R + sign v v', where v is 0 before `first`. False if there is none."""
    for j in range(first, size):
        square = root[j, j] ** 2 + sign * v[j] ** 2
        if not square > 1e-6 * root[j, j] ** 2:
            return False
        pivot = np.sqrt(square)
        own, other = root[j, j] / pivot, v[j] / pivot
        root[j, j] = pivot
        for k in range(uint64(j + 1), uint64(size)):
            root[j, k], v[k] = (
                own * root[j, k] + sign * other * v[k], own * v[k] - other * root[j, k],
            )  # fmt: skip
    return True


@helper
def _remove(root: np.ndarray, order: np.ndarray, size: int, place: int, spare: np.ndarray) -> None:
    for k in range(place, size - 1):
        spare[k], order[k] = root[place, k + 1], order[k + 1]
    for j in range(size - 1):
        source, start = root[j + (j >= place)], uint64(max(j, place))
        for k in range(start, uint64(size - 1)):
            root[j, k] = source[k + uint64(1)]
    change_by_square(root, place, size - 1, spare, 1.0)


@summing_kernel
def settle(
    root: np.ndarray, order: np.ndarray, size: int,
    thresholds: np.ndarray, x: np.ndarray, slopes: np.ndarray,
) -> int:  # fmt: skip
    """Newton's step for the coordinates in `order`, with their signs held. Returns the new size.

    A coordinate that reaches 0 on the way leaves the factor, and the others go on.
    """
    step, remaining = np.empty(size), 1.0
    while True:
        for j in range(size - 1, -1, -1):
            if x[order[j]] == 0 and thresholds[order[j]] > 0:
                _remove(root, order, size, j, step)
                size -= 1
        for j in range(size):
            step[j] = -remaining * slopes[order[j]]
        solve_transposed(root, size, step)
        length, blocker = 1.0, -1
        for j in range(size - 1, -1, -1):
            total = 0.0
            for k in range(uint64(j + 1), uint64(size)):
                total += root[j, k] * step[k]
            step[j] = (step[j] - total) / root[j, j]
            if thresholds[order[j]] > 0 and 0 < -x[order[j]] / step[j] <= length:
                length, blocker = -x[order[j]] / step[j], j
        for j in range(size):
            old = x[order[j]]
            new = old + length * step[j]
            crossed = j == blocker or (thresholds[order[j]] > 0 and (new > 0) != (old > 0))
            x[order[j]] = 0.0 if crossed else new
        if blocker < 0:
            return size
        remaining *= 1 - length
