"""Many L2 fits of the same classes at once: every fold at every penalty shares each pass.

One model's pass waits on memory and on Python. Fifty models' pass is two matrix products.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ogive.core.parallel import reduce_ordered, row_slices
from ogive.kernels.secants import solve_each
from ogive.sources.base import add
from ogive.tuning.quadratic import Quadratic

Tiles = list[tuple[slice, np.ndarray]]

_TILE = 2**17  # scores, which stay in cache
_MOST_KEPT = 2**25  # elements of X, whose tiles are worth keeping from pass to pass
_MOST_STEPS, _MEMORY = 250, 16
_LEAST_CURVATURE = 0.01  # of the estimate, that the gap allows for in any direction
_ROUGH_STEPS = 30  # in float32, which serves all but collinear columns and separated classes


class Batch:
    """Arrays are (alphas, folds, ...). A model is a step from the quadratic's point, in its basis,
    where each fold's Hessian is nearly diagonal."""

    def __init__(self, model: Quadratic, weights: Sequence[np.ndarray], alphas: np.ndarray) -> None:
        block, theta = model.objective.source.resident, model.theta
        assert block
        self.model, self.block = model, block
        self.ratios = alphas[..., None] / model.objective.alpha
        self.weights = np.array([own / own.sum() for own in weights])
        # Softmax scores are measured from the last class's, as the logistic's are from class 0.
        self.origin = (theta[:, :-1] - theta[:, -1:] if model.loss.is_softmax else theta).T

    def solve(self, allowed_error: float) -> tuple[np.ndarray, np.ndarray]:
        """L-BFGS for each model. Gives the steps, NaN where it failed, and the iterations."""
        ratios, shares = self.ratios, self.model.shares
        is_small = self.origin.shape[1] * self.block.design.n_rows <= _MOST_KEPT
        tiles = cache(self._tiles) if is_small else self._tiles
        at = partial(self._at, tiles, np.float32)
        slopes = at(np.zeros((1, len(self.weights), len(shares))), 0 * ratios[:1])[1]
        steps = -(slopes + ratios * self.model.pull.T) / (1 - shares + ratios * shares)
        values, gradients = at(steps, ratios)
        pairs = np.empty((*steps.shape[:2], 2, _MEMORY, len(shares)))
        curvature, length = np.ones((2, *ratios.shape))  # against the quadratic's, and a full step
        done, counts = np.full(steps.shape, np.nan), np.zeros(steps.shape[:2], int)
        active = np.arange(len(steps))
        for count in range(_MOST_STEPS):
            moves, diagonals = -gradients, curvature * (1 - shares) + ratios * shares
            solve_each(_flat(pairs), count, _flat(diagonals), _flat(moves))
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
                at = partial(self._at, tiles, np.float64)
            moves *= length
            new_values, new_gradients = at(steps + moves, ratios)
            changes = new_gradients - gradients
            pairs[:, :, 0, count % _MEMORY], pairs[:, :, 1, count % _MEMORY] = moves, changes
            growth = _dots(changes, changes / diagonals) / _dots(changes, moves)
            curvature = np.fmax(curvature * growth, 1e-6)
            # A step that rises is taken back, and shortened. The values are good to a few digits.
            kept = new_values < 1.001 * values
            steps, length = steps + kept * moves, np.where(kept, 1, length / 4)
            values = np.where(kept, new_values, values)
            gradients = np.where(kept, new_gradients, gradients)
        return done, counts

    def _at(
        self, tiles: Callable[..., Tiles], dtype: Any, steps: np.ndarray, ratios: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Each model's objective and its gradient."""
        model, design, (free, width) = self.model, self.block.design, self.origin.shape
        thetas = (steps.reshape(-1, free * width) @ model.basis.T).reshape(-1, free, width)
        thetas = (thetas + self.origin).swapaxes(0, 1).astype(dtype, order="C")
        cuts = row_slices(design.n_rows, design.work(thetas.size // width) / 2, thetas.size)
        losses, sums = reduce_ordered(
            lambda cut: self._sums(thetas, tiles(cut.start, cut.stop, dtype)), cuts, add
        )
        slopes = (sums.swapaxes(0, 1).reshape(-1, free * width) @ model.basis).reshape(steps.shape)
        pulls = model.pull.T + model.shares * steps
        penalties = ratios * (model.shrinkage + 0.5 * _dots(pulls + model.pull.T, steps))
        return losses.reshape(ratios.shape) + penalties, slopes + ratios * pulls

    def _tiles(self, start: int, stop: int, dtype: Any) -> Tiles:
        """These rows of [X, 1], in short runs."""
        free, width = self.origin.shape
        length = max(_TILE // (free * self.ratios.size), 512)
        return [
            (slice(start + span.start + first, start + span.start + first + len(tile)), tile)
            for span, whole in self.block.design.take(slice(start, stop)).tiles()
            for first in range(0, len(whole), length)
            for tile in [whole[first : first + length, :width].astype(dtype)]
        ]

    def _sums(self, thetas: np.ndarray, tiles: Tiles) -> tuple[np.ndarray, ...]:
        losses, sums = np.zeros(thetas.shape[1]), np.zeros(thetas.shape)
        for rows, tile in tiles:
            scores = thetas.reshape(-1, tile.shape[1]) @ tile.T
            by_fold = scores.reshape(len(thetas), -1, len(self.weights), len(tile))
            losses += self._residuals(by_fold, rows).ravel()
            sums += (scores @ tile).reshape(sums.shape)
        return losses, sums

    def _residuals(self, scores: np.ndarray, rows: slice) -> np.ndarray:
        """Sum the loss, and turn (classes, alphas, folds, rows) scores into weighted residuals."""
        weights = self.weights[:, rows].astype(scores.dtype)
        wanted: Any = self.block.targets[rows].T.astype(scores.dtype)
        if self.block.offset is not None:
            offset = self.block.offset[rows].T
            scores += (offset if len(offset) == 1 else offset[:-1] - offset[-1])[:, None, None]
        if self.model.loss.is_softmax:
            classes = np.arange(len(scores))[:, None]
            wanted = wanted[:-1] if len(wanted) > 1 else wanted == classes
        wanted = wanted[:, None, None] * weights
        top = scores.max(axis=0, initial=0)
        scores -= top
        loss = np.vecdot(top, weights - wanted.sum(axis=0)) - np.vecdot(scores, wanted).sum(axis=0)
        total = np.exp(np.negative(top, out=top), out=top)
        for own in np.exp(scores, out=scores):
            total += own
        scores *= weights / total
        scores -= wanted
        return loss + np.vecdot(np.log(total, out=total), weights)


def _flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, *array.shape[2:])


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.vecdot(left, right)[..., None]
