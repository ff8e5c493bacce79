"""What a glance at the rows says: where to start the search, and how many rows to hold out."""

from functools import partial

import numpy as np

from ogive.core import storage
from ogive.core.block import Block
from ogive.objective.objective import Objective
from ogive.tuning.splits import counted_rows

_MOST_JUDGED = 500_000  # rows, whose scores under every penalty are kept in memory
_GLANCE = 128  # rows of each block


def first_guess(objective: Objective) -> tuple[int, float]:
    """The count of rows with a weight, and an L2 penalty of about the right size.

    An L2 penalty is a prior on the coefficients. Take the one under which scores vary by about
    as much as the noise in least squares, and by about 3 in log odds.
    """
    n_rows, dense, sparse = objective.source.survey(partial(_squares, is_wordy(objective)))
    factors, split = objective.factors[: objective.n_columns, 0], objective.n_dense
    telling = (dense > 0) & (factors[:split] > 0) & (dense < np.inf)
    size = 0.0
    if count := np.count_nonzero(telling):  # a geometric mean: one column may be in other units
        size += count * np.exp(np.log(dense[telling] / factors[:split][telling]).sum() / count)
    if 0 < sparse < np.inf and (factor := factors[split:].mean()):
        size += sparse / factor
    alpha = (size or n_rows) / n_rows**2 / (1 if objective.loss.is_squared else 8)
    if is_wordy(objective):  # long rows that share little are told apart under a fainter one
        alpha /= 1 if objective.loss.is_squared else 4 * max(objective.loss.n_outputs / 8, 1)
    return n_rows, float(alpha)


def is_wordy(objective: Objective) -> bool:
    """Whether the rows are like text: many sparse columns, and many in each row."""
    census, sparse = objective.census, objective.n_columns - objective.n_dense
    return sparse > census.n_rows / 2 and census.n_stored > 8 * census.n_rows


def _squares(is_text: bool, block: Block) -> tuple[int, np.ndarray, float]:
    """The count of rows, and estimates of each dense column's sum of squares and the sparse's."""
    design, rows = block.design, counted_rows(block)
    few = rows[:: len(rows) // _GLANCE | 1]
    scale = len(rows) / max(len(few), 1)
    design = design.take(few).on_host()
    dense, sparse = design.dense - design.centre, 0.0
    if design.sparse:
        own = storage.compact(design.sparse)
        squares = np.square(own.values[own.values != 0], dtype=float)
        if len(squares):  # a table's columns may be in any units, and so may a few beside text
            usual = np.exp(np.log(np.maximum(squares, 1e-300)).mean())
            squares = squares.clip(0, 1e3 * usual) if is_text else np.full(len(squares), usual)
        sparse = float(squares.sum() or len(own.columns))
    return len(rows), scale * np.einsum("ij,ij->j", dense, dense), scale * sparse


def rows_to_judge(objective: Objective, enough: int) -> float:
    """`enough` rows, or as many more as hold a tenth of that outside the commonest class."""
    if objective.loss.is_squared:
        return enough
    means = objective.census.target_totals / objective.census.total_weight
    commonest = means.max() if len(means) > 1 else max(means[0], 1 - means[0])
    return min(enough * max(1, 0.1 / max(1 - commonest, 1e-9)), _MOST_JUDGED)
