"""The information matrix: the directions that it lacks, and a root of its inverse."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ogive.core.block import Block
from ogive.core.loss import Loss
from ogive.inference.estimation.products import class_deviations, tiles, times
from ogive.objective.costs import Costs
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective
from ogive.solvers.factor import cholesky, revealing_cholesky
from ogive.solvers.least_squares import by_qr
from ogive.sources.base import Source

_NINE_DIGITS = 1e-7  # the least eigenvalue, at unit diagonal, for an inverse of that accuracy
INVOLVED = 1e-6  # a coordinate's least share in a null direction, above rounding


class Root(NamedTuple):
    """W, with W W' the inverse of the information. A coordinate that is held has a row of zeros.

    `delicate` says that sums of products of columns lose too many digits, so rows must be
    multiplied by W first.
    """

    matrix: np.ndarray
    delicate: bool


def inverse_root(curvature: Curvature, free: np.ndarray | None = None) -> Root | None:
    """For the coordinates that are `free`; None if the information is singular in them.

    Forming X'DX squares the condition number. Where that costs digits, the rows are asked for
    (XW)'D(XW), which is near the identity, and that is factored in turn: as accurate as QR.
    """
    inner = curvature.matrix()
    curvature.objective.require_finite(inner)
    root = np.eye(len(inner))
    if free is not None:
        root, inner = root[:, free], inner[np.ix_(free, free)]
    if not inner.size:
        return Root(root, False)
    for attempt in range(4):
        if not inner.diagonal().min() > 0:
            break
        scales = np.sqrt(inner.diagonal())
        inner = inner / scales / scales[:, None]
        upper, failed = lapack.dpotrf(inner)
        accurate = not failed and lapack.dpocon(upper, 1.0)[0] > _NINE_DIGITS
        if not accurate:
            upper, failed = lapack.dpotrf(inner + 1e-13 * len(inner) * np.eye(len(inner)))
        if failed:
            break
        inverse = lapack.dtrtri(upper)[0] / scales[:, None]
        root = root @ inverse if attempt or free is not None else inverse
        if accurate:
            return Root(root / np.sqrt(curvature.objective.census.total_weight), attempt > 0)
        inner = _along(curvature, root)
    return None


def _along(curvature: Curvature, directions: np.ndarray) -> np.ndarray:
    """The Hessian in these directions, as a sum of squares in which nothing cancels."""
    count = directions.shape[1]
    by_output = directions.reshape(-1, curvature.objective.shape[0], count)
    return curvature.mean(partial(_whitened_hessian, by_output), 1, count**2)[0]


def _whitened_hessian(root: np.ndarray, block: Block) -> np.ndarray:
    total = np.zeros((root.shape[2],) * 2)
    for rows in tiles(block.design.n_rows, len(root) * len(total)):
        design = block.design.take(rows)
        if len(root) == 1:
            whitened = times(design, root[0])
        else:
            whitened = class_deviations(design, root, block.targets[rows])
        whitened = (whitened * np.sqrt(block.weights[rows, None])).reshape(-1, len(total))
        total += whitened.T @ whitened
    return total


class NullSpace(NamedTuple):
    """Directions that change no row's score, and the lengths of the columns that they combine."""

    basis: np.ndarray
    scales: np.ndarray

    def pivots(self, order: np.ndarray) -> list[int]:
        """The coordinates whose columns are combinations of those before them in `order`."""
        rest = np.linalg.qr(self.basis * self.scales[:, None])[0]
        found = []
        for place in order[::-1]:
            if (length := np.linalg.norm(rest[place])) > INVOLVED:
                found.append(int(place))
                rest -= np.outer(rest @ rest[place], rest[place] / length**2)
        return found


def null_space(objective: Objective) -> NullSpace:
    """Of the Hessian where all scores are 0, so that every row that has a say has an equal one."""
    curvature = Curvature(objective, np.zeros(objective.shape))
    matrix = curvature.matrix()
    objective.require_finite(matrix)
    lengths = np.sqrt(matrix.diagonal())
    scales = np.where(lengths > 0, lengths, 1)
    if _plainly_regular(matrix, objective):
        return NullSpace(np.empty((len(matrix), 0)), scales)
    factor = revealing_cholesky(matrix, curvature.matrix_times, np.ones((len(matrix), 1)))
    basis = np.eye(len(matrix))[:, lengths == 0]
    if objective.loss.is_squared and (factor.faint is not None or _is_noise(lengths, objective)):
        factor, basis = by_qr(objective), basis[:, :0]
    elif factor.faint is not None:
        # Softmax products subtract a row's mean score, and the rounding can pass for curvature.
        faint = factor.faint / factor.scales
        curvatures, mixtures = np.linalg.eigh(_along(curvature, faint))
        basis = np.c_[basis, faint @ mixtures[:, curvatures < 1e-4]]
    return NullSpace(basis if factor.null is None else np.c_[basis, factor.null], scales)


def aliased_directions(source: Source, intercept: bool) -> NullSpace:
    """The null space of [X, 1]. A sample of tall data can prove that there is none."""
    objective = Objective(source, Loss.named("squared"), intercept=intercept)
    costs, width = Costs(objective), objective.shape[0]
    if (every := costs.sampling(costs.gram())) > 1:
        with np.errstate(all="ignore"):
            matrix = Curvature(objective, np.zeros(objective.shape)).matrix(every)
        if _plainly_regular(matrix, objective):
            return NullSpace(np.empty((width, 0)), np.sqrt(matrix.diagonal()))
    return null_space(objective)


def _plainly_regular(matrix: np.ndarray, objective: Objective) -> bool:
    return cholesky(matrix) is not None and not _is_noise(np.sqrt(matrix.diagonal()), objective)


def _is_noise(lengths: np.ndarray, objective: Objective) -> bool:
    """Whether what centring leaves of some column may be only the rounding of its values."""
    spreads = lengths[: objective.n_dense]
    return bool(((spreads > 0) & (spreads < 1e-9 * np.abs(objective.centre))).any())
