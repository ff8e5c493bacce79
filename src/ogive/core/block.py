"""A block of rows with their targets, and every sum over rows that a solver can ask for."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive.core.columns import select
from ogive.core.design import Design
from ogive.core.loss import Loss, probabilities
from ogive.core.targets import target_totals
from ogive.kernels import compensated, losses
from ogive.kernels.jit import frozen

SMALL_BLOCK = 10_000  # elements


class Census(NamedTuple):
    """Counts that add up over blocks."""

    n_rows: int
    n_stored: int
    total_weight: float
    target_totals: np.ndarray
    n_offset_blocks: int


@lru_cache(maxsize=8)
def _shared_ones(length: int) -> np.ndarray:
    return frozen(np.ones(length))


@lru_cache(maxsize=8)
def class_pairs(classes: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(classes, 1)


class Block:
    """Targets and the offset are (n, K) and weights (n,), all float64 and checked already."""

    def __init__(
        self,
        design: Design,
        targets: np.ndarray,
        weights: np.ndarray | None = None,
        offset: np.ndarray | None = None,
    ) -> None:
        self.design = design
        self.targets = frozen(targets, np.float64)
        self.given_weights = None if weights is None else frozen(weights, np.float64)
        self.offset = offset

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.design, self.targets, self.given_weights, self.offset)

    @property
    def weights(self) -> np.ndarray:
        if self.given_weights is not None:
            return self.given_weights
        n_rows = self.design.n_rows
        return _shared_ones(n_rows) if n_rows <= 2**18 else frozen(np.ones(n_rows))

    @property
    def own(self) -> Any:
        """Has the targets, weights and offset as the design's own kind of array."""
        return self

    @property
    def is_weighted(self) -> bool:
        return self.given_weights is not None

    def take(self, rows: slice | np.ndarray) -> "Block":
        weights, offset = (a if a is None else a[rows] for a in (self.given_weights, self.offset))
        return Block(self.design.take(rows), self.targets[rows], weights, offset)

    def with_design(self, design: Design) -> "Block":
        return Block(design, self.targets, self.given_weights, self.offset)

    def on_host(self) -> "Block":
        return self.with_design(self.design.on_host()) if self.design.device else self

    def select(self, columns: np.ndarray) -> "Block":
        return self.with_design(select(self.design, columns))

    def centred(self, centre: np.ndarray) -> "Block":
        return self.with_design(self.design.centred(centre))

    def sample(self, every: int) -> "Block":
        return self.take(slice(every // 2, None, every)) if every > 1 else self

    def census(self, loss: Loss) -> Census:
        design, weights = self.design, self.given_weights
        total = float(design.n_rows if weights is None else weights.sum())
        totals = target_totals(loss, self.targets, weights)
        return Census(design.n_rows, design.n_stored, total, totals, int(self.offset is not None))

    def typical_rows(self, count: int) -> np.ndarray:
        """The dense part of a few rows, spread evenly over the weight."""
        if self.given_weights is None:
            step = max(self.design.n_rows // count, 1)
            return self.design.dense_part(slice(step // 2, None, step))
        running = self.given_weights.cumsum()
        marks = (np.arange(count if running[-1] else 0) + 0.5) / count * running[-1]
        return self.design.dense_part(running.searchsorted(marks))

    def check_finite(self) -> None:
        self.design.check_finite()

    def scores(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        scores = self.design.scores(coef, intercept)
        if self.offset is not None:
            scores += self.offset
        return scores

    def loss_and_gradient(
        self, loss: Loss, coef: np.ndarray, intercept: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The summed loss, and its gradient [X, 1]'(prediction - y)."""
        rest = None if self.offset is None else np.array(self.offset, np.float64, order="C")
        return self.design.sweep(coef, intercept, rest, loss.code, self.targets, self.weights)

    def largest_score(self, coef: np.ndarray, intercept: np.ndarray) -> float:
        """The largest |X coef + intercept| among rows that count."""
        counts = self.own.weights[:, None] > 0 if self.is_weighted else None
        return self._largest(self.design.own_scores(coef, intercept), counts)

    def _largest(self, scores: Any, counts: Any) -> float:
        xp = self.design.xp
        sizes = abs(scores if counts is None else xp.where(counts, scores, 0.0))
        return float(self.design.fetch(xp.max(sizes))) if self.design.n_rows else 0.0

    def second_order(self, loss: Loss, coef: np.ndarray, intercept: np.ndarray) -> "Block":
        """The block whose quadratic loss has this block's Hessian at these coefficients.

        Curvature goes into its weights; for softmax, the probabilities go into its targets.
        """
        if loss.is_squared:
            return Block(self.design, self.targets, self.given_weights)
        scores = self.scores(coef, intercept)
        if not loss.is_softmax:
            losses.logistic_curvatures(scores[:, 0], self.targets[:, 0], self.weights)
            return Block(self.design, self.targets, scores[:, 0])
        shares = probabilities(scores)
        if self.targets.shape[1] > 1:
            np.maximum(shares, losses.CURVATURE_FLOOR * self.targets, out=shares)
        else:
            own = np.arange(len(shares)), self.targets[:, 0].astype(np.intp)
            shares[own] = np.maximum(shares[own], losses.CURVATURE_FLOOR)
        return Block(self.design, shares, self.given_weights)

    # The methods below are for a block that `second_order` made.

    def curved_movement(self, loss: Loss, coef: np.ndarray, intercept: np.ndarray) -> float:
        """`largest_score` where the loss has any curvature left; for softmax, between classes."""
        if not loss.is_softmax:
            return self.largest_score(coef, intercept)
        xp, own, scores = self.design.xp, self.own, self.design.own_scores(coef, intercept)
        scores -= xp.take_along_axis(scores, xp.argmax(own.targets, axis=1)[:, None], axis=1)
        return self._largest(scores, own.weights[:, None] * own.targets > 0)

    def hessian(self, loss: Loss, dtype: Any) -> np.ndarray:
        """[X, 1]' D [X, 1]; for softmax, one for each pair of classes k < l, with D = q_k q_l."""
        weights = self.own.weights
        if not loss.is_softmax:
            return self._gram(weights, dtype)
        shares, (first, second) = self.own.targets.T, class_pairs(loss.n_outputs)
        n_rows, width = self.design.n_rows, self.design.n_columns + 1
        if 0 < n_rows * width < SMALL_BLOCK and not self.design.device:
            # A call for each pair would cost more than its sums.
            [(_, tile)] = self.design.tiles("F")
            copies = ((shares * np.sqrt(weights))[:, None] * tile.T).reshape(-1, n_rows)
            products = copies @ copies.T
            return products.reshape(len(shares), width, len(shares), width)[first, :, second]
        pairs = zip(first.tolist(), second.tolist(), strict=True)
        return np.array(
            [self._gram(weights * shares[k, :] * shares[m, :], dtype) for k, m in pairs]
        )

    def _gram(self, curvatures: np.ndarray, dtype: Any) -> np.ndarray:
        """In float32 this is only a preconditioner, and can do without the flattest rows."""
        rough = dtype is np.float32 and not self.design.device
        if rough and len(curvatures) and self.design.dense_rows.column_step == 1:
            curved = np.flatnonzero(curvatures > 0.01 * curvatures.mean())
            if len(curved) < len(curvatures) / 2:
                return self.design.take(curved).gram(curvatures[curved], dtype=dtype)
        return self.design.gram(curvatures, dtype=dtype)

    def hessian_moments(self, loss: Loss) -> np.ndarray:
        """Each column's sum and sum of squares, weighted by each output's own curvature."""
        own = self.own
        bends = own.targets * (1 - own.targets) if loss.is_softmax else 1.0
        return self.design.moments(own.weights[:, None] * bends)

    def hessian_factors(self, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
        """For softmax: curvature summed over classes (by columns) and over rows (by classes)."""
        design, xp, own = self.design, self.design.xp, self.own
        rooted = own.targets * xp.sqrt(own.weights)[:, None]
        traces = xp.clip(own.weights - xp.vecdot(rooted, rooted), 0.0, None)
        return design.gram(traces, dtype=dtype), design.fetch(rooted.T @ rooted)

    # The methods below are for least squares.

    def normal_equations(self, shift: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        """Z'WZ for Z = [X, 1, y - offset - shift]."""
        return self.design.gram(self.own.weights, self._response() - shift, dtype)

    def squared_errors(self, intercept: np.ndarray) -> float:
        """Their weighted sum, for the model with no coefficients."""
        errors = self._response() - intercept
        return float(np.einsum("i,ik,ik->", self.weights, errors, errors))

    def triangle(self) -> np.ndarray:
        """R in the QR factorisation of sqrt(W) [X, 1]."""
        triangle = np.empty((0, self.design.n_columns + 1))
        roots = np.sqrt(self.weights)
        for rows, tile in self.design.tiles("F"):
            tile *= roots[rows, None]
            triangle = stack_triangles(triangle, stack_triangles(tile))
        return triangle

    def exact_gradient(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """The gradient from uncentred coefficients, as (high, low), with the loss in front."""
        design, response = self.design, self._response()
        parameters = np.vstack([coef, intercept]).T.copy()
        out = np.zeros((2, len(intercept), design.n_columns + 2))
        for rows, tile in design.centred(np.zeros(design.n_dense)).tiles():
            for k, (high, low) in enumerate(zip(*out, strict=True)):
                high[0] += 0.5 * compensated.add_squares_gradient(
                    tile, parameters[k], frozen(response[rows, k]), self.weights[rows],
                    high[1:], low[1:],
                )  # fmt: skip
        for high, low in zip(*out, strict=True):
            compensated.centre_gradient(high[1:], low[1:], design.centre)
        return out

    def _response(self) -> np.ndarray:
        return self.targets if self.offset is None else self.targets - self.offset


def stack_triangles(*parts: np.ndarray) -> np.ndarray:
    """R of the rows of all parts: stack them and factor again."""
    from scipy.linalg.lapack import dgeqrt

    stacked = np.vstack(parts) if len(parts) > 1 else parts[0]
    if not stacked.size:
        return stacked
    factored = dgeqrt(min(32, *stacked.shape), stacked, overwrite_a=True)[0]
    return np.triu(factored[: stacked.shape[1]])


def add_exactly(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The sum of two (high, low) pairs."""
    high, error = compensated.two_sum.py_func(left[0], right[0])
    return np.array([high, error + left[1] + right[1]])
