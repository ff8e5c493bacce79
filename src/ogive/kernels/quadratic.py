"""The exact minimum of a quadratic plus an L1 term, with its matrix in hand.

Coordinate descent finds which coefficients are not 0, and a Cholesky factor finds their values,
however collinear the columns are. The factor is kept, and follows that set as it changes.
"""

from typing import NamedTuple

import numpy as np

from ogive.kernels.blas import cholesky, dot
from ogive.kernels.jit import formula, helper, kernel, summing_helper, uint64

SLACK = 1 + 1e-10  # a gradient that passes its threshold by less than this may be rounding
ROUGH = 1e-3  # the error that will do while columns are known to be missing
BALANCED = 0.05  # the share of its threshold by which a gradient may miss, before the last step
SHORT = 0.5  # the most that a step may move a score, if the quadratic model is to hold over it
_MAX_ROUNDS = 200


class ActiveSet(NamedTuple):
    """The quadratic's matrix is `matrix` + diag(`ridge`).

    The first `size[0]` rows and columns of `root` are its upper triangular factor among the
    coordinates in `order`. Where columns are dependent, `damping[0]` makes the step long, and a 0
    then cuts it short.
    """

    matrix: np.ndarray
    ridge: np.ndarray
    root: np.ndarray
    order: np.ndarray
    size: np.ndarray
    damping: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "ActiveSet":
        ridge, order = np.zeros(len(matrix)), np.empty(len(matrix), np.intp)
        root, size = np.zeros(matrix.shape), np.zeros(1, np.intp)
        return cls(matrix, ridge, root, order, size, np.array([1e-13]))

    def independence(self) -> float:
        """The least share of an active column's curvature that those before it leave."""
        active = self.order[: self.size[0]]
        whole = self.matrix.diagonal()[active] + self.ridge[active]
        return float((self.root.diagonal()[: len(active)] ** 2 / whole).min(initial=1))


@formula
def coordinate_minimum(x: float, slope: float, bend: float, threshold: float) -> float:
    """The z that minimises slope (z - x) + bend (z - x)^2 / 2 + threshold |z|."""
    pull = bend * x - slope
    if abs(pull) <= threshold * SLACK:
        return 0.0
    return x - (slope + (threshold if pull > 0 else -threshold)) / bend


@helper
def _sweep(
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


@helper
def _solve_transposed(root: np.ndarray, size: int, vector: np.ndarray) -> None:
    """Overwrite the vector with R'^-1 times it."""
    for j in range(size):
        vector[j] = share = vector[j] / root[j, j]
        for k in range(uint64(j + 1), uint64(size)):
            vector[k] -= share * root[j, k]


@helper
def _change_by_square(root: np.ndarray, first: int, size: int, v: np.ndarray, sign: float) -> bool:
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
    _change_by_square(root, place, size - 1, spare, 1.0)


@summing_helper
def _settle(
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
        _solve_transposed(root, size, step)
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


@helper
def add_rows(matrix: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """out += factors @ matrix, where many factors may be 0."""
    for j in range(factors.size):
        factor = factors[j]
        if factor != 0:
            for k in range(uint64(out.size)):
                out[k] += factor * matrix[j, k]


@helper
def _factorise(q: ActiveSet, first: int) -> None:
    """The factor's columns from `first` on."""
    matrix, root, order, size = q.matrix, q.root, q.order, q.size[0]
    while first < size:
        for j in range(size):
            own = order[j]
            for k in range(uint64(max(j, first)), uint64(size)):
                root[j, k] = matrix[own, uint64(order[k])]
            if j >= first:
                root[j, j] = (root[j, j] + q.ridge[own]) * (1 + q.damping[0])
        if cholesky(root, first, size) or q.damping[0] > size:
            return
        q.damping[0], first = q.damping[0] * (1 if first else 30), 0


@helper
def _include(q: ActiveSet, thresholds: np.ndarray, x: np.ndarray) -> None:
    """Bring the free coordinates into the factor, afresh if many of the old ones have left."""
    known, gone = np.zeros(x.size, np.intp), 0
    for j in q.order[: q.size[0]]:
        known[j], gone = 1, gone + (x[j] == 0)
    first = q.size[0] = q.size[0] * (gone <= 4 + q.size[0] // 50)
    for j in range(x.size):
        is_free = x[j] != 0 or (thresholds[j] == 0 and q.matrix[j, j] + q.ridge[j] > 0)
        if is_free and not (first and known[j]):
            q.order[q.size[0]] = j
            q.size[0] += 1
    _factorise(q, first)


@kernel
def minimise(
    q: ActiveSet, start: np.ndarray, gradient: np.ndarray, ridge: np.ndarray,
    thresholds: np.ndarray, x: np.ndarray,
) -> float:  # fmt: skip
    """Write the minimum to x. Returns how far it is below the start, whose gradient is given."""
    matrix, slopes, step, gain = q.matrix, np.empty(x.size), np.empty(x.size), 0.0
    for j in range(x.size):
        if ridge[j] != q.ridge[j]:
            q.ridge[j], q.size[0] = ridge[j], 0
        x[j], slopes[j] = start[j] * (matrix[j, j] + ridge[j] > 0), gradient[j]
    for round_ in range(_MAX_ROUNDS):
        if round_ or not q.size[0]:
            _sweep(matrix, ridge, thresholds, x, slopes, 2 if q.size[0] else 20)
        _include(q, thresholds, x)
        for j in range(x.size):
            slopes[j] += thresholds[j] * np.sign(x[j])
        q.size[0] = _settle(q.root, q.order, q.size[0], thresholds, x, slopes)
        for j in range(x.size):
            step[j] = x[j] - start[j]
            slopes[j] = gradient[j] + ridge[j] * step[j]
        add_rows(matrix, step, slopes)
        before, gain, waiting = gain, 0.0, False
        for j in range(x.size):
            gain -= 0.5 * (gradient[j] + slopes[j]) * step[j]
            gain -= thresholds[j] * (abs(x[j]) - abs(start[j]))
            waiting |= x[j] == 0 and abs(slopes[j]) > thresholds[j] * SLACK
        if not waiting or (round_ and gain <= before):
            break
    return 0.0 if gain < 0 else gain


@kernel
def learn(q: ActiveSet, step: np.ndarray, change: np.ndarray, scale: float) -> bool:
    """Scale the matrix, then make it map the step to the gradient's change (BFGS).

    False if the two disagree so much that the matrix is of no more use.
    """
    matrix, root, expected = q.matrix, q.root, np.zeros(step.size)
    add_rows(matrix, step, expected)
    seen, assumed = dot(step, change), dot(step, expected)
    if not 0.1 * scale * assumed < seen < 10 * scale * assumed:
        return False
    size, added, taken = q.size[0], np.empty(step.size), expected
    for j in range(step.size):
        added[j], taken[j] = change[j] / np.sqrt(seen), expected[j] * np.sqrt(scale / assumed)
        size *= scale == 1 or q.ridge[j] == 0
    for j in range(step.size):
        more, less = added[j], taken[j]
        for k in range(uint64(step.size)):
            matrix[j, k] = scale * matrix[j, k] + more * added[k] - less * taken[k]
    for j in range(size * (scale != 1)):
        for k in range(uint64(j), uint64(size)):
            root[j, k] *= np.sqrt(scale)
    own = np.empty(size)
    for sign in (1.0, -1.0):
        for j in range(size):
            own[j] = added[q.order[j]] if sign > 0 else taken[q.order[j]]
        size *= _change_by_square(root, np.intp(0), size, own, sign)
    q.size[0] = size
    return True
