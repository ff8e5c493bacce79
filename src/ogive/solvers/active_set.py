"""The exact minimum of a quadratic plus an L1 term.

Coordinate descent finds which coefficients are not 0, and a Cholesky factor finds their values,
however collinear the columns are. The factor is kept, and follows that set as it changes.
"""

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.linalg.lapack import dpotrf

from ogive.kernels import quadratic as kernels

_MAX_ROUNDS = 200


class ActiveSet:
    """The quadratic's matrix is `matrix` + diag(`ridge`)."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.ridge = matrix, np.zeros(len(matrix))
        self.root, self.order = np.zeros(matrix.shape), np.empty(len(matrix), np.intp)
        self.size = 0
        # Where columns are dependent, this makes the step long, and a 0 then cuts it short.
        self.damping = 1e-13

    def minimise(
        self, start: np.ndarray, gradient: np.ndarray, ridge: np.ndarray, thresholds: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The minimum, and how far it lies below the start, whose smooth gradient is given."""
        if not np.array_equal(ridge, self.ridge):
            self.ridge, self.size = ridge, 0
        real = self.matrix.diagonal() + ridge > 0
        x, slopes, gain = start * real, gradient.copy(), 0.0
        for round_ in range(_MAX_ROUNDS):
            if round_ or not self.size:
                kernels.sweep(self.matrix, ridge, thresholds, x, slopes, 2 if self.size else 20)
            self._include(np.flatnonzero(real & ((x != 0) | (thresholds == 0))))
            slopes += thresholds * np.sign(x)
            self.size = kernels.settle(self.root, self.order, self.size, thresholds, x, slopes)
            step = x - start
            slopes = gradient + self.matrix @ step + ridge * step
            before = gain
            gain = -0.5 * (gradient + slopes) @ step - thresholds @ (np.abs(x) - np.abs(start))
            waiting = (x == 0) & (np.abs(slopes) > thresholds * kernels.SLACK)
            if not waiting.any() or (round_ and gain <= before):
                break
        return x, max(float(gain), 0.0)

    def independence(self) -> float:
        """The least share of an active column's curvature that those before it leave."""
        active = self.order[: self.size]
        whole = self.matrix.diagonal()[active] + self.ridge[active]
        return float((self.root.diagonal()[: self.size] ** 2 / whole).min(initial=1))

    def learn(self, step: np.ndarray, change: np.ndarray, scale: float) -> bool:
        """Scale the matrix, then make it map the step to the gradient's change (BFGS).

        False if the two disagree so much that the matrix is of no more use.
        """
        expected = scale * (self.matrix @ step)
        seen, assumed = step @ change, step @ expected
        if not 0.1 * assumed < seen < 10 * assumed:
            return False
        pair = np.array([change / np.sqrt(seen), expected / np.sqrt(assumed)])
        dgemm(1.0, pair.T, pair * [[1], [-1]], scale, self.matrix.T, overwrite_c=True)
        if scale != 1:
            self.root[: self.size, : self.size] *= np.sqrt(scale)
            self.size *= not self.ridge.any()
        for vector, sign in zip(pair, (1.0, -1.0), strict=True):
            own = vector[self.order[: self.size]]
            self.size *= kernels.change_by_square(self.root, 0, self.size, own, sign)
        return True

    def _include(self, wanted: np.ndarray) -> None:
        """Bring these coordinates into the factor: one by one or, if many are new, afresh."""
        known = np.zeros(len(self.matrix), bool)
        known[self.order[: self.size]] = True
        new = wanted[~known[wanted]]
        changes = 2 * len(new) + self.size - len(wanted)
        if changes > 4 + len(wanted) // 10 or not all(map(self._append, new)):
            self._factorise(wanted)

    def _append(self, coordinate: int) -> bool:
        size, own = self.size, self.matrix[coordinate, coordinate] + self.ridge[coordinate]
        column = self.matrix[coordinate, self.order[:size]]
        kernels.solve_transposed(self.root, size, column)
        rest = own * (1 + self.damping) - column @ column
        if not rest > 0.5 * self.damping * own:
            return False
        self.root[:size, size], self.root[size, size] = column, np.sqrt(rest)
        self.order[size], self.size = coordinate, size + 1
        return True

    def _factorise(self, wanted: np.ndarray) -> None:
        size = self.size = len(wanted)
        self.order[:size] = wanted
        while size:
            part = self.matrix[wanted].take(wanted, axis=1)
            np.fill_diagonal(part, (part.diagonal() + self.ridge[wanted]) * (1 + self.damping))
            root, failed = dpotrf(part.T, lower=True, clean=False, overwrite_a=True)
            if not failed or self.damping > size:
                self.root[:size, :size] = root.T
                return
            self.damping *= 30
