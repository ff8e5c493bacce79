"""Approximations to the inverse Hessian, from cheap and rough to dear and exact."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh

from ogive.objective.costs import Costs
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective
from ogive.solvers.factor import RELIABLE, cholesky, revealing_cholesky

Inverse = Callable[[np.ndarray], np.ndarray]


class Preconditioner(NamedTuple):
    """`build` gives None where its precision or its sample is not enough.

    A rough one may overrate curvature and so underrate the gap, by about `distrust`.
    """

    build: Callable[[Curvature], Inverse | None]
    cost: float
    distrust: float

    @property
    def is_hessian(self) -> bool:
        return self.distrust <= 10


def ladder(objective: Objective, costs: Costs) -> list[Preconditioner]:
    """Every preconditioner that fits in memory and is worth its cost, the roughest first."""
    rungs, exact = [Preconditioner(diagonal, 2.0, 1e4)], costs.hessian()
    if objective.loss.is_softmax and 2 * costs.kronecker() < exact:
        for every in sorted({costs.sampling(costs.gram()), 1}, reverse=True):
            build = partial(kronecker, every=every)
            rungs.append(Preconditioner(build, costs.kronecker(every), 300))
    if exact == np.inf:
        return rungs
    rough: Any = np.float32 if objective.n_dense > 16 and costs.work > 1e6 else np.float64
    if costs.toll and objective.n_columns > objective.n_dense:
        rough = np.float64  # levels are collinear, and finding that out in float32 costs a pass
    thinnest = costs.sampling(exact)
    for every in sorted({thinnest, thinnest // 5 | 1, 1}, reverse=True):
        if every > 1 or rough is np.float32:
            build = partial(hessian, every=every, dtype=rough)
            rungs.append(Preconditioner(build, costs.hessian(every), 10))
    return [*rungs, Preconditioner(hessian, exact * (1.5 if rough is np.float32 else 1), 10)]


def hessian(curvature: Curvature, every: int = 1, dtype: Any = np.float64) -> Inverse | None:
    objective = curvature.objective
    with np.errstate(all="ignore"):
        matrix = curvature.matrix(every, dtype)
    factor = cholesky(matrix, dtype)
    if factor is None:
        if every > 1 or dtype is np.float32:
            return None
        objective.require_finite(matrix)
        lengths = np.tile(objective.factors, (len(matrix) // len(objective.factors), 1))
        factor = revealing_cholesky(matrix, curvature.matrix_times, lengths)
    if not objective.loss.is_softmax:
        return factor.solve
    return lambda gradient: curvature.unflatten(factor.solve(curvature.flatten(gradient)))


def kronecker(curvature: Curvature, every: int) -> Inverse | None:
    """For softmax: as if every row had the same curvature among classes, up to a factor."""
    penalty = curvature.objective.penalty
    for dtype in (np.float32, np.float64):
        with np.errstate(all="ignore"):
            gram, classes = curvature.factors(every, dtype)
            total = gram / len(classes) + np.diag(penalty[:, 0])
        if cholesky(total, dtype):
            break
    else:
        if every > 1:
            return None
        curvature.objective.require_finite(total)
        total += np.diag(RELIABLE[np.float64] * total.diagonal() + (total.diagonal() == 0))
    # In the basis T, T'(total)T is I and the penalty is diagonal, so the Gram matrix is too.
    shares, basis = eigh(np.diag(penalty[:, 0]), total) if penalty.any() else _whitening(total)
    shares = np.clip(shares, 0, 1)[:, None]
    # Lift the direction that moves all classes alike to the top, and leave it out.
    strengths, mixtures = np.linalg.eigh(classes + 2 / len(classes))
    strengths, mixtures = len(classes) * np.maximum(strengths[:-1], 1e-12), mixtures[:, :-1]
    spectrum = (1 - shares) * strengths + shares
    return lambda gradient: basis @ (basis.T @ gradient @ mixtures / spectrum) @ mixtures.T


def _whitening(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.linalg.lapack import dpotrf, dtrtri

    return np.zeros(len(matrix)), dtrtri(dpotrf(matrix)[0])[0]


def diagonal(curvature: Curvature, *, alike: bool = False) -> Inverse:
    """Each column's own variance: its mean belongs to the intercept.

    `alike` gives all columns one scale, so that steps from 0 lead to the shortest solution.
    """
    objective = curvature.objective
    sums, squares = curvature.moments()
    objective.require_finite(squares)
    total = np.maximum(sums[-1], 1e-300)
    means = sums[:-1] / total * objective.intercept
    spread = np.maximum(squares[:-1] - means * sums[:-1], 1e-15 * squares[:-1])
    spread += objective.penalty[: len(spread)]
    if alike:
        spread[:] = spread.max()
    inverse = np.divide(1, spread, out=spread, where=spread > 1e-300)

    def apply(gradient: np.ndarray) -> np.ndarray:
        if not objective.intercept:
            step = gradient * inverse
        else:
            step = np.empty(gradient.shape)
            np.multiply(gradient[:-1] - means * gradient[-1], inverse, out=step[:-1])
            step[-1] = gradient[-1] / total - np.einsum("jk,jk->k", means, step[:-1])
        if objective.loss.is_softmax:
            step -= step.mean(axis=1, keepdims=True)
        return step

    return apply
