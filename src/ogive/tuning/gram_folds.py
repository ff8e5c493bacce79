"""A least squares fold of many rows, as a problem of as many rows as columns."""

from collections.abc import Sequence
from functools import reduce
from operator import methodcaller

import numpy as np
from scipy.linalg.lapack import dpstrf

from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.parallel import map_ordered
from ogive.objective.objective import Objective
from ogive.sources.memory import MemorySource

Split = tuple[np.ndarray, np.ndarray]
"""The numbers of the rows to train on, and of those to score."""


def split_sums(objective: Objective, splits: Sequence[Split]) -> list[tuple[np.ndarray, ...]]:
    """Z'WZ of each split's two sides, for Z = [X, 1, y]. In k-fold each row is read once."""
    block, n_rows = objective.source.undivided, objective.census.n_rows
    assert block
    task = methodcaller("normal_equations", objective.split(objective.null_model())[1])

    piece_size = block.design.device.tile_size if block.design.device else 2**19

    def sums(rows: np.ndarray) -> np.ndarray:
        pieces = np.array_split(rows, 1 + len(rows) * objective.n_dense // piece_size)
        return reduce(np.add, (task(block.take(as_slice(piece))) for piece in pieces))

    def covers(parts: Sequence[np.ndarray]) -> bool:
        seen = np.zeros(n_rows, bool)
        for rows in parts:
            seen[rows] = True
        return bool(sum(map(len, parts)) == n_rows and seen.all())

    trains, tests = zip(*splits, strict=True)
    parts = map_ordered(sums, tests)
    if len(splits) < 2 or not (covers(tests) and all(map(covers, splits))):
        return list(zip(map_ordered(sums, trains), parts, strict=True))
    # The other folds are added up. Taking this one from the total could cancel every digit.
    return [(reduce(np.add, parts[:k] + parts[k + 1 :]), own) for k, own in enumerate(parts)]


def as_slice(rows: np.ndarray) -> slice | np.ndarray:
    """A run of rows needs no copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and (np.diff(rows) == 1).all() else rows


class Condensed:
    """Any rows R with R'R = Z'WZ have the same loss. The intercept is solved for beforehand."""

    def __init__(self, whole: Objective, sums: np.ndarray) -> None:
        whole.require_finite(sums)
        width = whole.n_columns
        sums = sums / sums[width, width]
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

    def mean_losses(self, coefs: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The loss of (models, p, K) coefficients on other rows, from those rows' Z'WZ."""
        count, width, outputs = coefs.shape
        residuals = np.empty((count, len(sums), outputs))  # as combinations of Z's columns
        residuals[:, :width] = coefs
        residuals[:, width] = self.means[width + 1 :] - self.means[:width] @ coefs
        residuals[:, width + 1 :] = -np.eye(outputs)
        squares = np.einsum("mjk,mjk->m", sums @ residuals, residuals)
        return 0.5 * np.maximum(squares, 0) / (sums[width, width] or np.nan)
