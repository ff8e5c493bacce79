"""Functions on plain arrays."""

from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.loss import Loss
from ogive.core.validate import as_design, as_rows
from ogive.errors import InputError
from ogive.objective.objective import Objective
from ogive.solvers.solve import solve, warn_unless_converged
from ogive.sources.choice import source_of


def least_squares(A: Any, b: Any) -> np.ndarray:
    """The x that minimises |Ax - b|, and the shortest one if several do.

    A is dense or sparse, and x is on its device. b is a vector, or has a column for each problem.
    """
    try:
        design = as_design(A)
        block = Block(design, as_rows(b, "b", design.n_rows))
        loss = Loss.named("squared", block.targets.shape[1])
        solution = solve(Objective(source_of(block), loss, intercept=False))
    except InputError as error:  # the engine knows the matrix as X
        raise InputError(str(error).replace("X", "A")) from None
    warn_unless_converged(solution.report)
    return design.put(solution.coef[:, 0] if np.ndim(b) == 1 else solution.coef)
