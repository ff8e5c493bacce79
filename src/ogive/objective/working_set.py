"""The loss's Hessian among a few coefficients, from sums over blocks.

Outputs of least squares are separate problems with one Hessian, so there a *unit* is a row of
theta. Softmax ties its classes together: it is one problem, whose units are theta's elements.
"""

from functools import partial
from typing import Any

import numpy as np

from ogive.core import storage
from ogive.core.block import Block
from ogive.core.columns import gram_among, select
from ogive.core.design import Design
from ogive.objective.costs import Costs
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective
from ogive.objective.restriction import NormalEquations

MAX_UNITS = 4096  # the side of the largest matrix: 0.13 GB, and as much for its factor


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
    if isinstance(objective.source, NormalEquations):
        return objective.source.sums[np.ix_(units, units)] / objective.census.total_weight
    if objective.loss.is_softmax:
        task = partial(_softmax_hessian, *np.divmod(units, objective.shape[1]), dtype)
    else:
        task = partial(_scalar_hessian, units, dtype)
    with np.errstate(all="ignore"):
        matrix = Curvature(objective, theta).mean(task, every, len(units) ** 2)[0]
    return np.ascontiguousarray(matrix)


def _scalar_hessian(rows: np.ndarray, dtype: Any, block: Block) -> np.ndarray:
    return gram_among(block.design, rows, block.own.weights, dtype)


def _softmax_hessian(rows: np.ndarray, classes: np.ndarray, dtype: Any, block: Block) -> np.ndarray:
    """X_k' diag(q_k (1 - q_k)) X_k within a class, and -X_k' diag(q_k q_l) X_l between two."""
    columns = np.unique(rows[rows < block.design.n_columns])
    design, places = select(block.design, columns), columns.searchsorted(rows)
    shares, weights, xp = block.own.targets, block.own.weights, design.xp
    out = -_spread_gram(design, weights, shares, places, classes, dtype)
    for k in np.unique(classes).tolist():
        own = np.flatnonzero(classes == k)
        rest = xp.sum(shares[:, :k], axis=1) + xp.sum(shares[:, k:][:, 1:], axis=1)
        bends = weights * shares[:, k] * rest  # 1 - q_k would cancel
        out[np.ix_(own, own)] = gram_among(design, places[own], bends, dtype)
    return out


def _spread_gram(
    design: Any, weights: Any, shares: Any, places: np.ndarray, classes: np.ndarray, dtype: Any
) -> np.ndarray:
    if design.device:
        return design.spread_gram(weights, shares, places, classes)
    n_dense, n_own = places.searchsorted([design.n_dense, design.n_columns])
    out = np.zeros((len(places) + 1,) * 2)
    length = max(256, 2**20 // (n_dense + len(places) - n_own + 1))
    for part in (slice(start, start + length) for start in range(0, design.n_rows, length)):
        spread = _spread(design.take(part), shares[part], places[:n_own], classes[:n_own])
        out += spread.gram(weights[part], shares[part].take(classes[n_own:], axis=1), dtype)
    kept = np.arange(len(out)) != n_own  # the intercepts are the border, after a column of ones
    return out[np.ix_(kept, kept)]


def _spread(design: Design, shares: np.ndarray, places: np.ndarray, classes: np.ndarray) -> Design:
    """One column for each unit: its column of X, times the probability of its class."""
    split = places.searchsorted(design.n_dense)
    dense = (design.dense - design.centre).take(places[:split], axis=1)
    dense *= shares.take(classes[:split], axis=1)
    if not design.sparse:
        return Design(dense, None)
    matrix = storage.to_scipy(design.sparse)[:, places[split:] - design.n_dense]
    rows = np.arange(design.n_rows).repeat(np.diff(matrix.indptr))
    matrix.data = matrix.data * shares[rows, classes[split:][matrix.indices]]
    return Design(dense, storage.from_scipy(matrix))


def factor_work(count: int) -> float:
    """The work of factorising a Hessian among this many units."""
    return count**3 / 200 + 60 * count**2


def gram_work(objective: Objective, count: int) -> float:
    """The work of forming and factorising the Hessian among this many units."""
    matrix = factor_work(count)
    if isinstance(objective.source, NormalEquations):
        return matrix
    census, share, work = objective.census, count / objective.shape[0], Costs(objective).work
    # About how many of the units are dense, and how many of the others occur in a row.
    dense = objective.n_dense * share + (objective.shape[1] if objective.loss.is_softmax else 1)
    stored = census.n_stored / census.n_rows * max(share, 1)
    row = dense * (2 + dense / 80) + stored * (2 * stored + dense / 4)
    if objective.loss.is_softmax:  # its columns are copied, and each class takes a look of its own
        row, work = row + 4 * dense + 30 * stored, 10 * work + 3e5 * objective.shape[1]
    return matrix + work + census.n_rows * row


def suits_normal_equations(objective: Objective, budget: float) -> bool:
    width = objective.shape[0]
    fits = width <= MAX_UNITS and width**2 < Costs(objective).work
    return objective.loss.is_squared and fits and gram_work(objective, width) <= budget


def most_pressing(pressure: np.ndarray, count: int) -> np.ndarray:
    """The sorted places of the `count` largest entries."""
    if count >= len(pressure):
        return np.arange(len(pressure))
    return np.sort(np.argpartition(-pressure, count)[:count])
