"""Many L2 fits of the same rows at once: every fold at every penalty shares each pass.

One model's pass waits on memory and on Python. Fifty models' pass is two matrix products.
"""

from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np

from ogive.core.block import Block
from ogive.core.parallel import reduce_ordered, row_slices
from ogive.sources.base import add
from ogive.tuning.quadratic import Quadratic

_TILE = 2**15  # scores, which stay in cache
_MOST_STEPS, _MEMORY = 40, 10
_LEAST_CURVATURE = 0.01  # of the quadratic's, that the gap allows for in any direction


class Together:
    """Model m has the weights `weights[folds[m]]`, and `ratios[m]` times the quadratic's penalty.

    Each is a row of steps from the quadratic's point, in its basis, where the Hessian is nearly
    diagonal. L-BFGS then needs no line search; a model that it does not settle is given up.
    """

    def __init__(self, model: Quadratic, weights: Sequence[np.ndarray]) -> None:
        block = model.objective.source.resident
        assert block
        self.model, self.block = model, block
        self.weights = np.array([own / own.sum() for own in weights])
        theta = model.theta
        # Softmax scores are measured from the last class's, as the logistic's are from class 0.
        self.origin = (theta[:, :-1] - theta[:, -1:] if model.loss.is_softmax else theta).T

    def solve(self, alphas: np.ndarray, allowed_error: float) -> np.ndarray:
        """The steps to the optimum for each fold's row of `alphas`, or NaN where there are none."""
        model, shares = self.model, self.model.shares
        ratios = alphas.reshape(-1, 1) / model.objective.alpha
        folds = np.repeat(np.arange(len(alphas)), alphas.shape[1])
        inverses, start = model.steps(alphas.ravel())
        steps, active = start[..., 0], np.arange(alphas.size)
        done = np.full(steps.shape, np.nan)
        first_penalty = 0.5 * np.vdot(model.objective.penalty * model.theta, model.theta)
        pairs: deque[np.ndarray] = deque(maxlen=_MEMORY)
        last = None
        for _ in range(_MOST_STEPS):
            floors, gradients = self._loss_gradients(steps, folds[active])
            pulls = model.pull.T + shares * steps
            gradients += ratios[active] * pulls
            floors += ratios[active, 0] * (first_penalty + 0.5 * _dots(pulls + model.pull.T, steps))
            if last is not None:
                pairs.append(np.array([steps, gradients]) - last)
            moves = _directions(gradients, pairs, inverses[active])
            least = _LEAST_CURVATURE * (1 - shares) + ratios[active] * shares
            gaps = np.maximum(0.5 * _dots(gradients, gradients / least), -_dots(gradients, moves))
            settled = gaps <= allowed_error * floors
            done[active[settled]] = (steps + moves)[settled]
            last, steps = np.array([steps, gradients]), steps + moves
            if not (going := ~settled & np.isfinite(gaps)).all():
                active, steps, last = active[going], steps[going], last[:, going]
                pairs = deque((pair[:, going] for pair in pairs), _MEMORY)
            if not len(active):
                break
        return done.reshape(*alphas.shape, -1)

    def _loss_gradients(
        self, steps: np.ndarray, folds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A lower bound on each model's loss, its mean squared residual, and the gradients."""
        basis, (free, width) = self.model.basis, self.origin.shape
        thetas = (steps @ basis.T).reshape(-1, free, width) + self.origin
        thetas = np.ascontiguousarray(thetas.swapaxes(0, 1)).reshape(-1, width)
        design = self.block.design
        cuts = row_slices(design.n_rows, design.work(len(thetas)), thetas.size)
        squares, sums = reduce_ordered(partial(self._sums, thetas, folds), cuts, add)
        return squares, sums.reshape(free, -1, width).swapaxes(0, 1).reshape(steps.shape) @ basis

    def _sums(self, thetas: np.ndarray, folds: np.ndarray, cut: slice) -> tuple[np.ndarray, ...]:
        squares, sums = np.zeros(len(folds)), np.zeros(thetas.shape)
        block, length = self.block.take(cut), max(_TILE // len(thetas), 256)
        for span, whole in block.design.tiles():
            for start in range(0, len(whole), length):
                tile = whole[start : start + length, : thetas.shape[1]]
                rows = slice(span.start + start, span.start + start + len(tile))
                scores = (thetas @ tile.T).reshape(-1, len(folds), len(tile))
                residuals = self._residuals(scores, block, rows)
                weighted = residuals * self.weights[:, cut][folds, rows]
                squares += np.einsum("kmi,kmi->m", weighted, residuals)
                sums += weighted.reshape(len(thetas), -1) @ tile
        return squares, sums

    def _residuals(self, scores: np.ndarray, block: Block, rows: slice) -> np.ndarray:
        """Overwrites (classes, models, rows) scores with prediction - target."""
        targets = block.targets[rows].T
        if block.offset is not None:
            offset = block.offset[rows].T
            scores += (offset if len(offset) == 1 else offset[:-1] - offset[-1])[:, None]
        if not self.model.loss.is_softmax:
            np.exp(np.negative(scores, out=scores), out=scores)
            scores += 1
            return np.subtract(np.reciprocal(scores, out=scores), targets, out=scores)
        np.exp(scores, out=scores)  # an overflow makes a NaN, and that model is given up
        scores *= 1 / (1 + scores.sum(axis=0))
        classes = np.arange(len(scores))[:, None]
        wanted = targets[:-1] if len(targets) > 1 else 1.0 * (targets == classes)
        return np.subtract(scores, wanted[:, None], out=scores)


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("mj,mj->m", left, right)


def _directions(
    gradients: np.ndarray, pairs: Sequence[np.ndarray], inverses: np.ndarray
) -> np.ndarray:
    """L-BFGS's two loops, for each row."""
    rest, terms = -gradients, []
    for step, change in reversed(pairs):
        bend = _dots(step, change)
        terms.append((bend, _dots(step, rest) / bend))
        rest -= terms[-1][1][:, None] * change
    rest *= inverses
    if pairs:
        change = pairs[-1][1]
        rest *= (terms[0][0] / _dots(change, inverses * change))[:, None]
    for (step, change), (bend, share) in zip(pairs, reversed(terms), strict=True):
        rest += (share - _dots(change, rest) / bend)[:, None] * step
    return rest
