"""A least squares fold of many rows, as a problem of as many rows as columns."""

from collections.abc import Sequence
from functools import reduce
from operator import methodcaller

import numpy as np
from scipy.linalg.lapack import dpstrf

from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.parallel import map_ordered
from ogive.objective.objective import Coefficients, Objective
from ogive.sources.memory import MemorySource

Split = tuple[np.ndarray, np.ndarray]
"""The numbers of the rows to train on, and of those to score."""


def training_sums(objective: Objective, splits: Sequence[Split]) -> list[np.ndarray]:
    """Z'WZ of each split's training rows, for Z = [X, 1, y]. In k-fold each row is read once."""
    block, n_rows = objective.source.resident, objective.census.n_rows
    assert block
    task = methodcaller("normal_equations", objective.split(objective.null_model())[1])

    def sums(rows: np.ndarray) -> np.ndarray:
        pieces = np.array_split(rows, 1 + len(rows) * objective.n_dense // 2**19)
        return reduce(np.add, (task(block.take(as_slice(piece))) for piece in pieces))

    def covers(parts: Sequence[np.ndarray]) -> bool:
        return bool((np.bincount(np.concatenate(parts), minlength=n_rows) == 1).all())

    trains, tests = zip(*splits, strict=True)
    if len(splits) < 2 or not (covers(tests) and all(map(covers, splits))):
        return map_ordered(sums, trains)
    # The other folds are added up. Taking this one from the total could cancel every digit.
    parts = map_ordered(sums, tests)
    return [reduce(np.add, parts[:k] + parts[k + 1 :]) for k in range(len(parts))]


def as_slice(rows: np.ndarray) -> slice | np.ndarray:
    """A run of rows needs no copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and (np.diff(rows) == 1).all() else rows


class Condensed:
    """Any rows R with R'R = Z'WZ have the same loss. The intercept is solved for beforehand."""

    def __init__(self, whole: Objective, sums: np.ndarray) -> None:
        whole.require_finite(sums)
        width, self.whole = whole.n_columns, whole
        self.weight = sums[width, width]
        sums = sums / self.weight
        self.means = sums[width] * whole.intercept
        products = sums - np.outer(self.means, self.means)
        scales = np.sqrt(sums.diagonal()) + (sums.diagonal() == 0)
        root, order, rank, _ = dpstrf(products / scales / scales[:, None], tol=1e-15)
        rows = np.zeros((max(rank, 1), len(sums)))
        rows[:rank, order - 1] = np.triu(root[:rank])
        rows *= scales * np.sqrt(len(rows))
        block = Block(Design.of(rows[:, :width].copy()), rows[:, width + 1 :])
        self.objective = Objective(
            MemorySource(block), whole.loss, l1_ratio=whole.l1_ratio, intercept=False
        )
        self.objective.factors, self.objective.l1_factors = (
            whole.factors[:width],
            whole.l1_factors[:width],
        )
        self.objective = self.objective.with_alpha(whole.alpha)
        self.shift = whole.split(whole.null_model())[1] + self.means[width + 1 :]

    def expand(self, coef: np.ndarray) -> Coefficients:
        whole = self.whole
        return coef, self.shift - self.means[: len(coef)] @ coef - whole.centre @ coef[
            : whole.n_dense
        ]
