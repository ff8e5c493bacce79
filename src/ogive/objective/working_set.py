"""The loss's Hessian among a few coefficients, from sums over blocks.

Outputs of least squares are separate problems with one Hessian, so there a *unit* is a row of
theta. Softmax ties its classes together: it is one problem, whose units are theta's elements.
"""

from functools import partial
from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.columns import select
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective


def by_unit(objective: Objective, array: np.ndarray) -> np.ndarray:
    """An array shaped like theta, as (units, problems)."""
    return array.reshape(-1, 1) if objective.loss.is_softmax else array


def for_units(objective: Objective, column: np.ndarray) -> np.ndarray:
    """A column with one entry for each row of theta, as one entry for each unit."""
    return column.repeat(objective.shape[1]) if objective.loss.is_softmax else column[:, 0]


def hessian_among(
    objective: Objective, theta: np.ndarray, units: np.ndarray, every: int, dtype: Any
) -> np.ndarray:
    """Without the penalty, from one row in `every`. `units` is sorted."""
    if objective.loss.is_softmax:
        task = partial(_softmax_hessian, *np.divmod(units, objective.shape[1]), dtype)
    else:
        task = partial(_scalar_hessian, units, dtype)
    with np.errstate(all="ignore"):
        matrix = Curvature(objective, theta).mean(task, every, len(units) ** 2)[0]
    return np.ascontiguousarray(matrix)


def _scalar_hessian(rows: np.ndarray, dtype: Any, block: Block) -> np.ndarray:
    design = select(block.design, rows[rows < block.design.n_columns])
    return design.gram(block.weights, dtype=dtype)[: len(rows), : len(rows)]


def _softmax_hessian(rows: np.ndarray, classes: np.ndarray, dtype: Any, block: Block) -> np.ndarray:
    """X_k' diag(q_k (1 - q_k)) X_k within a class, and -X_k' diag(q_k q_l) X_l between two."""
    columns = np.unique(rows[rows < block.design.n_columns])
    design, places = select(block.design, columns), columns.searchsorted(rows)
    shares, weights = block.targets, block.weights
    out = np.zeros((len(rows), len(rows)))
    length = max(256, 2**21 // len(rows))
    for part, tile in design.tiles():
        rooted = (shares[part] * np.sqrt(weights[part, None])).astype(dtype)
        for start in range(0, len(tile), length):
            spread = tile[start : start + length].astype(dtype).take(places, axis=1)
            spread *= rooted[start : start + length].take(classes, axis=1)
            out -= spread.T @ spread
    for k in np.unique(classes):
        own = np.flatnonzero(classes == k)
        rest = shares[:, :k].sum(axis=1) + shares[:, k + 1 :].sum(axis=1)  # 1 - q_k would cancel
        alone = Block(design, shares, weights * shares[:, k] * rest)
        out[np.ix_(own, own)] = _scalar_hessian(places[own], dtype, alone)
    return out
