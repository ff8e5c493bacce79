"""Folds of tall least squares, which need only Z'WZ of each part, for Z = [X, 1, y].

Those sums take one pass over the rows, and serve both to fit and to score.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ogive.objective.objective import Coefficients, Objective
from ogive.tuning.folds import map_fits
from ogive.tuning.quadratic import LADDER, diagonalise
from ogive.tuning.splits import Split, as_slice, counted_rows, dealt
from ogive.tuning.trials import PARTS, Findings, Jury, Trial, Trials


class GramFold:
    """The training rows' sums, centred so that the intercept is solved for, and the others'."""

    def __init__(self, whole: Objective, train: np.ndarray, test: np.ndarray) -> None:
        whole.require_finite(train)
        self.whole, self.train, self.test, self.width = whole, train, test, whole.n_columns
        self.weight, self.test_weight = train[self.width, self.width], test[self.width, self.width]
        self.means = train[self.width] / self.weight * whole.intercept
        self.products = train / self.weight - np.outer(self.means, self.means)

    def ridge(self, alphas: np.ndarray, near: float) -> np.ndarray:
        """(alphas, p, K) coefficients, which are the most exact `near` one penalty."""
        width, penalty = self.width, np.diag(near * self.whole.factors[: self.width, 0])
        shares, basis = diagonalise(penalty, self.products[:width, :width] + penalty)
        pull = basis.T @ self.products[:width, width + 1 :]
        return basis @ (pull / (1 - shares + alphas[:, None] / near * shares)[..., None])

    def model(self, coef: np.ndarray) -> Coefficients:
        """These coefficients with their best intercept, in the caller's units."""
        theta, width = self.whole.null_model(), self.width
        theta[:width] = coef
        theta[width:] += self.means[width + 1 :] - self.means[:width] @ coef
        return self.whole.uncentred(theta)

    def test_losses(self, coefs: np.ndarray) -> np.ndarray:
        """Each model's loss, summed over the held-out rows."""
        count, width, outputs = coefs.shape
        residuals = np.empty((count, len(self.test), outputs))  # as combinations of Z's columns
        residuals[:, :width] = coefs
        residuals[:, width] = self.means[width + 1 :] - self.means[:width] @ coefs
        residuals[:, width + 1 :] = -np.eye(outputs)
        return 0.5 * np.maximum(np.einsum("mjk,mjk->m", self.test @ residuals, residuals), 0)


def gram_folds(objective: Objective, splits: Sequence[Split]) -> list[GramFold]:
    """In k-fold each row is read once."""

    def covers(parts: Sequence[np.ndarray]) -> bool:
        seen = np.zeros(objective.census.n_rows, bool)
        for rows in parts:
            seen[rows] = True
        return bool(sum(map(len, parts)) == len(seen) and seen.all())

    trains, tests = zip(*splits, strict=True)
    held = _sums(objective, tests)
    if len(splits) > 1 and covers(tests) and all(map(covers, splits)):
        return _each_against_the_rest(objective, held)
    return [GramFold(objective, *sums) for sums in zip(_sums(objective, trains), held, strict=True)]


def suits(objective: Objective, n_rows: int) -> bool:
    """Ridge with so many rows that a factorisation for each fold costs less than a pass."""
    is_ridge = objective.loss.is_squared and not objective.has_l1
    is_tall = n_rows > max(10_000, 4 * objective.n_columns**2)
    return bool(is_ridge and is_tall and objective.source.resident)


def search(objective: Objective, seed: int) -> Findings:
    """Cross-validate every ridge penalty over the jury's parts."""
    block, total = objective.source.resident, objective.census.total_weight
    assert block
    rows, alphas = counted_rows(block), objective.alpha * LADDER
    parts = _sums(objective, dealt(rows, PARTS, seed))
    losses = np.transpose([
        fold.test_losses(fold.ridge(alphas * total / fold.weight, objective.alpha)) / total
        for fold in _each_against_the_rest(objective, parts)
    ])  # fmt: skip
    # Far out the curve is level but for rounding. Of equal losses, take the nearest to the guess.
    values = losses.sum(axis=1)
    best = np.where(values <= values.min() * (1 + 1e-7), abs(np.log(LADDER)), np.inf).argmin()
    near = slice(max(best - 3, 0), best + 4)
    trials = Trials(Jury(objective.loss, [objective.source], f"{PARTS}-fold cross-validation"))
    trials.add(map(Trial, alphas[near].tolist(), losses[near]))
    return trials.best_alpha(), trials


def _each_against_the_rest(objective: Objective, parts: list[np.ndarray]) -> list[GramFold]:
    # The other parts are added up. Taking this one from the total could cancel every digit.
    rests = np.tensordot(1 - np.eye(len(parts)), np.array(parts), 1)
    return [GramFold(objective, *sums) for sums in zip(rests, parts, strict=True)]


def _sums(objective: Objective, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    block = objective.source.undivided
    assert block
    shift = objective.split(objective.null_model())[1]
    device = block.design.device
    length = 1 + (device.tile_size if device else 2**19) // max(objective.n_dense, 1)

    def sums(rows: np.ndarray) -> np.ndarray:
        pieces = (rows[first : first + length] for first in range(0, len(rows) or 1, length))
        return reduce(np.add, (block.take(as_slice(own)).normal_equations(shift) for own in pieces))

    return map_fits(sums, parts, objective)
