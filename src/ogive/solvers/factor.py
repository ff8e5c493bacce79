"""Factorisations of a Hessian that may be singular, with rank judged on equilibrated columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from ogive.errors import InputError

# The least eigenvalue, at unit diagonal, that a matrix formed in each precision can vouch for.
RELIABLE = {np.float32: 2e-5, np.float64: 1e-11}
NEGLIGIBLE = 1e-13  # a singular value this small is rounding, and its direction is left out


class Factor:
    """Applies H^-1 through R'R = H[kept, kept] at unit diagonal.

    The other columns give directions that are `faint`, scaled to unit curvature, or `null`.
    """

    def __init__(self, root: np.ndarray, scales: np.ndarray, kept: Any = slice(None)) -> None:
        self.root, self.scales, self.kept = root, scales[:, None], kept
        self.faint: np.ndarray | None = None
        self.null: np.ndarray | None = None

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        scaled = gradient / self.scales
        if isinstance(self.kept, slice):
            return _solve(self.root, scaled) / self.scales
        step = np.zeros(scaled.shape)
        step[self.kept] = _solve(self.root, scaled[self.kept])
        if self.faint is not None:
            step += self.faint @ (self.faint.T @ scaled)
        step /= self.scales
        if self.null is not None:  # of all equally good steps, the shortest
            step -= self.null @ solve_triangular(self._null_root, self._null_rows @ step)
        return step

    def set_null(self, basis: np.ndarray, lengths: np.ndarray) -> None:
        """`lengths` weighs each coordinate's square in the norm that `solve` minimises."""
        if basis.size:
            # Rounding must not tie an unrelated column to these: its units could magnify it.
            self.null = np.where(np.abs(basis) > 1e-11, basis, 0) / self.scales
            roots = np.sqrt(np.maximum(lengths, 1e-60))
            rows, self._null_root = qr(self.null * roots, mode="economic")
            self._null_rows = (rows * roots).T


def _solve(root: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(R'R)^-1 right. For one vector, two solves take less than half the time of `dpotrs`."""
    if not right.size:
        return right
    return lapack.dtrtrs(root, lapack.dtrtrs(root, right, trans=1)[0], overwrite_b=True)[0]


def cholesky(matrix: np.ndarray, dtype: Any = np.float64) -> Factor | None:
    """The plain factor, or None if a matrix formed in `dtype` is too near singular for it."""
    diagonal = matrix.diagonal()
    largest = 1e30 if dtype is np.float32 else 1e300
    if not 1 / largest < diagonal.min() <= diagonal.max() < 1e8 * largest:
        return None
    scales = np.sqrt(diagonal)
    scaled = np.multiply(matrix, inverse := 1 / scales, dtype=dtype)
    scaled *= inverse[:, None].astype(dtype)
    factorise = lapack.spotrf if dtype is np.float32 else lapack.dpotrf
    root, failed = factorise(scaled.T, overwrite_a=True)
    root = root.astype(np.float64, copy=False)
    if failed or not lapack.dpocon(root, 1.0)[0] > RELIABLE[dtype]:
        return None
    return Factor(root, scales)


def revealing_cholesky(
    matrix: np.ndarray, times: Callable[[np.ndarray], np.ndarray], lengths: np.ndarray
) -> Factor:
    """Factor the well-determined columns, then ask the rows about the rest, through `times`."""
    scales = np.sqrt(matrix.diagonal())
    empty = scales < 1e-150
    if empty.any() and times(1e150 * empty[:, None])[empty].any():
        raise InputError("a column of X is too small: its squares underflow float64")
    scales[empty] = 1
    kept, root, basis = _split(matrix / scales / scales[:, None], 10 * RELIABLE[np.float64])
    factor = Factor(root, scales, kept)
    basis = basis[:, ~basis[empty].any(axis=0)]  # an empty column keeps a coefficient of 0
    if basis.size:
        basis[kept] -= _solve(root, (times(basis / factor.scales) / factor.scales)[kept])
        basis /= np.linalg.norm(basis, axis=0)
        rest = basis.T @ (times(basis / factor.scales) / factor.scales)
        noise = max(NEGLIGIBLE**2, 1e-15 * np.sqrt(max(rest.max(), 0)))
        real, inner, null = _split(rest, noise)
        if len(real):
            factor.faint = solve_triangular(inner, basis[:, real].T, trans="T").T
        factor.set_null(basis @ null, lengths)
    return factor


def revealing_qr(triangle: np.ndarray, floors: np.ndarray, lengths: np.ndarray) -> Factor:
    """The factor of R'R from R. No column counts as shorter than its floor."""
    largest = np.maximum(np.abs(triangle).max(axis=0), 1e-300)  # so that no square underflows
    scales = np.maximum(largest * np.linalg.norm(triangle / largest, axis=0), floors)
    scales[scales == 0] = 1
    root, order = qr(triangle / scales, mode="r", pivoting=True)
    rank = int(np.count_nonzero(np.abs(root.diagonal()) > NEGLIGIBLE))
    kept, root, basis = _partition(root, order, rank)
    factor = Factor(root, scales, kept)
    factor.set_null(basis, lengths)
    return factor


def _split(matrix: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    root, order, rank, _ = lapack.dpstrf(matrix, tol=least)
    return _partition(np.triu(root), order - 1, rank if matrix.diagonal().max() > least else 0)


def _partition(
    root: np.ndarray, order: np.ndarray, rank: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The leading columns, their factor, and for each other column what they leave of it."""
    kept, leading = order[:rank], np.asfortranarray(root[:rank, :rank])
    basis = np.zeros((len(order), len(order) - rank))
    basis[order[rank:], np.arange(basis.shape[1])] = 1
    if rank and basis.size:
        basis[kept] = -solve_triangular(leading, root[:rank, rank:])
    return kept, leading, basis
