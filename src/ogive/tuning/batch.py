"""Many L2 fits of the same classes at once: every fold at every penalty shares each pass.

One model's pass waits on memory and on Python. Fifty models' pass is two matrix products.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from ogive.core.parallel import reduce_ordered, row_slices
from ogive.kernels import batch as kernels
from ogive.objective.objective import Objective
from ogive.sources.base import add
from ogive.tuning.quadratic import Quadratic

_TILE = 2**17  # scores, which stay in cache
_MOST_KEPT = 2**25  # elements of X, whose tiles are worth keeping from pass to pass
_FEW_ROWS, _MANY_ROWS = 15, 20_000
_MOST_STEPS, _MEMORY = 250, 16
_LEAST_CURVATURE = 0.01  # of the estimate, that the gap allows for in any direction
_ROUGH_STEPS = 30  # in float32, which serves all but collinear columns and separated classes


class Batch:
    """Arrays are (alphas, folds, ...). A model is a step from the quadratic's point, in its basis,
    where each fold's Hessian is nearly diagonal."""

    def __init__(self, model: Quadratic, folds: Sequence[Objective], alphas: np.ndarray) -> None:
        block, theta = model.objective.source.resident, model.theta
        assert block
        self.model, self.block = model, block
        weights = np.array([fold.source.survey(attrgetter("weights")) for fold in folds])
        self.weights = weights / weights.sum(axis=1, keepdims=True)
        self.ratios = alphas[..., None] / model.objective.alpha
        # Softmax scores are measured from the last class's, as the logistic's are from class 0.
        self.origin = (theta[:, :-1] - theta[:, -1:] if model.loss.is_softmax else theta).T
        self.dtype: Any = np.float32
        free, width = self.origin.shape
        self.length = max(min(_TILE // (free * alphas.size), _TILE // width), 256)
        self.kept: dict[tuple[int, Any], tuple[Any, ...]] = {}

    @np.errstate(all="ignore")
    def solve(self, allowed_error: float) -> tuple[np.ndarray, np.ndarray]:
        """L-BFGS for each model. Gives the thetas, NaN where it failed, and the iterations."""
        ratios, shares = self.ratios, self.model.shares
        # A few rows hardly show in the objective, but the column that is theirs sets a score.
        starts = range(0, self.block.design.n_rows, self.length)
        if starts.stop < _MANY_ROWS:
            sizes = np.vstack([self._tile(start)[0] for start in starts]) ** 2
            allowed_error /= 1e4 if (sizes.sum(axis=0) < _FEW_ROWS * sizes.max(axis=0)).any() else 1
        slopes = self._at(np.zeros((1, len(self.weights), len(shares))), 0 * ratios[:1])[1]
        steps = -(slopes + ratios * self.model.pull.T) / (1 - shares + ratios * shares)
        values, gradients = self._at(steps, ratios)
        pairs = np.empty((*steps.shape[:2], 2, _MEMORY, len(shares)))
        curvature, length = np.ones((2, *ratios.shape))  # against the quadratic's, and a full step
        done, counts = np.full(steps.shape, np.nan), np.zeros(steps.shape[:2], int)
        active = np.arange(len(steps))
        for count in range(_MOST_STEPS):
            moves, diagonals = -gradients, curvature * (1 - shares) + ratios * shares
            kernels.directions(_flat(pairs), count, _flat(diagonals), _flat(moves))
            least = _LEAST_CURVATURE * np.minimum(curvature, 1) * (1 - shares) + ratios * shares
            gaps = np.maximum(0.5 * _dots(gradients, gradients / least), -_dots(gradients, moves))
            # Slow progress shows flat directions, where the estimate is too low.
            alpha, fold, _ = np.nonzero(gaps * max(count - 3, 1) <= allowed_error * values)
            done[active[alpha], fold], counts[active] = (steps + moves)[alpha, fold], count + 1
            going = (np.isnan(done[active, :, :1]) & np.isfinite(gaps)).any(axis=(1, 2))
            if not going.any():
                break
            if not going.all():
                state = active, ratios, steps, values, gradients, moves
                active, ratios, steps, values, gradients, moves = (a[going] for a in state)
                memory = pairs, diagonals, curvature, length
                pairs, diagonals, curvature, length = (a[going] for a in memory)
            if count == _ROUGH_STEPS:
                self.dtype = np.float64
            moves *= length
            new_values, new_gradients = self._at(steps + moves, ratios)
            changes = new_gradients - gradients
            pairs[:, :, 0, count % _MEMORY], pairs[:, :, 1, count % _MEMORY] = moves, changes
            growth = _dots(changes, changes / diagonals) / _dots(changes, moves)
            curvature = np.fmax(curvature * growth, 1e-6)
            # A step that rises is taken back, and shortened. The values are good to a few digits.
            kept = new_values < 1.001 * values
            steps, length = steps + kept * moves, np.where(kept, 1, length / 4)
            values = np.where(kept, new_values, values)
            gradients = np.where(kept, new_gradients, gradients)
        thetas = [self.model.after(step[:, None]) for step in _flat(done)]
        return np.reshape(thetas, (*counts.shape, *self.model.theta.shape)), counts

    def _at(self, steps: np.ndarray, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each model's objective and its gradient."""
        model, design = self.model, self.block.design
        thetas = (_flat(steps) @ model.basis.T + self.origin.ravel()).astype(self.dtype)
        starts = range(0, design.n_rows, self.length)
        cuts = row_slices(len(starts), design.work(ratios.size * len(self.origin)) / 4, thetas.size)
        losses, sums = reduce_ordered(lambda cut: self._sums(thetas, starts[cut]), cuts, add)
        pulls = model.pull.T + model.shares * steps
        penalties = ratios * (model.shrinkage + 0.5 * _dots(pulls + model.pull.T, steps))
        slopes = (sums @ model.basis).reshape(steps.shape)
        return losses.reshape(ratios.shape) + penalties, slopes + ratios * pulls

    def _sums(self, thetas: np.ndarray, starts: range) -> tuple[np.ndarray, np.ndarray]:
        losses, sums = np.zeros(len(thetas)), np.zeros(thetas.shape)
        for x, wanted, weights, offset in map(self._tile, starts):
            scores = thetas.reshape(-1, x.shape[1]) @ x.T
            by_model = scores.reshape(len(thetas), -1, len(x))
            if offset is not None:
                by_model += offset
            kernels.residuals(by_model, wanted, weights, losses)
            sums += (scores @ x).reshape(sums.shape)
        return losses, sums

    def _tile(self, start: int) -> tuple[Any, ...]:
        """A run of rows of [X, 1], with their targets, weights and offset along the last axis."""
        if tile := self.kept.get((start, self.dtype)):
            return tile
        rows, (free, width) = slice(start, start + self.length), self.origin.shape
        block = self.block.take(rows)
        x = np.vstack([own[:, :width] for _, own in block.design.tiles()], dtype=self.dtype)
        wanted, offset = block.targets.T, None if block.offset is None else block.offset.T
        if self.model.loss.is_softmax:
            wanted = wanted[:-1] if len(wanted) > 1 else wanted == np.arange(free)[:, None]
            offset = None if offset is None else offset[:-1] - offset[-1]
        tile = x, np.array(wanted, float, order="C"), self.weights[:, rows].copy(), offset
        if width * self.block.design.n_rows <= _MOST_KEPT:
            self.kept[start, self.dtype] = tile
        return tile


def _flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, *array.shape[2:])


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.vecdot(left, right)[..., None]
