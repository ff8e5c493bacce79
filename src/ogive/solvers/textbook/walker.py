"""Passes of mini-batch steps over one block of rows."""

import math

import numpy as np

from ogive.core import storage
from ogive.core.block import Block
from ogive.core.design import Design
from ogive.kernels import stochastic as kernels
from ogive.kernels.jit import aligned_zeros
from ogive.kernels.stochastic import COEF, RATE, SHARE
from ogive.objective.objective import Coefficients, Objective, Point
from ogive.solvers.textbook.methods import SGD
from ogive.solvers.textbook.scaling import (
    Layout,
    Sizes,
    greatest_curvature,
    plain_rates,
    scaled_rates,
)

_NO_ROWS = storage.pack([], [], np.empty(0, np.uint32), np.empty(0), 0)
_WORK_A_CALL = 4e8  # Ctrl-C waits for a kernel to return
_DECAY = 0.01
_RELAXATIONS = 30  # with more in all the rows seen, tall data gains only noise


class Walker:
    """Holds the last iterate and the sum of the iterates. Coefficients are the caller's own."""

    def __init__(self, objective: Objective, block: Block, method: SGD, layout: Layout) -> None:
        self.method, self.layout, self.loss = method, layout, objective.loss
        self.objective, self.decay = objective, _DECAY * (method.schedule == "decaying")
        self.block = block = layout.arrange(block)
        design, outputs = block.design, objective.shape[1]
        weighted = block.given_weights is not None
        self.visited = np.flatnonzero(block.weights) if weighted else np.arange(design.n_rows)
        self.rows = kernels.Rows(
            design.dense_rows, design.sparse or _NO_ROWS, block.targets, block.weights,
            len(self.visited) / float(block.weights.sum()),
            np.empty((0, outputs)) if block.offset is None else np.array(block.offset, order="C"),
        )  # fmt: skip
        penalty = objective.penalty[: objective.n_columns]
        self.penalties = (
            np.append(layout.border_of(penalty), 0 if objective.intercept else math.inf),
            penalty[layout.n_dense :, 0].copy(),
        )
        self.penalties[1][layout.lifted] = math.inf
        self.border, self.border_sum = np.zeros((2, outputs, design.n_dense + 1))
        self.table = aligned_zeros(len(self.penalties[1]), COEF + 2 * outputs)
        self.n_sparse, self.batches, self.averaged = len(self.table), 0, 0.0
        self.anchor = kernels.Anchor(np.empty((0, outputs)), *np.zeros((2, *self.border.shape)))
        self.batch_size = method.batch_size or _batch_size(design)

    def measure(self, curvatures: np.ndarray | None = None, every: int = 1) -> Sizes:
        """With no `curvatures`, each row has the greatest that its loss allows."""
        bends = greatest_curvature(self.loss) if curvatures is None else curvatures
        sizes = Sizes.of(self.block, bends, every)
        self.objective.require_finite([sizes.gram.sum(), sizes.columns.sum()])
        return sizes

    def rescale(self, sizes: Sizes, doubt: float, walked: Sizes | None = None) -> None:
        border_penalty, penalty = (np.where(p < math.inf, p, 0) for p in self.penalties)
        # Shrinking all sparse coefficients at once is the textbook's step, but needs one rate.
        plain = not self.method.scale and self.method.schedule != "adaptive"
        at_once = plain and penalty.size and penalty.min() == penalty.max()
        if self.method.scale:
            self.rates = scaled_rates(sizes, self.penalties, doubt, walked or sizes)
        else:
            self.rates = plain_rates(sizes, self.penalties)
        self.table[:, RATE] = self.rates.sparse
        self.rarity = sizes.weight / np.maximum(sizes.columns[:, 1], 1e-100 * sizes.weight)
        if not at_once:
            np.multiply(penalty, self.rarity, out=self.table[:, SHARE])
        self.model = kernels.Model(
            self.border, self.border_sum, border_penalty, self.rates.border,
            self.table, self.table.reshape(-1), float(penalty[0]) if at_once else 0.0,
        )  # fmt: skip

    def stable_step(self) -> float:
        return 1 / (self.rates.largest + self.rates.trace / self.batch_size)

    def first_step(self, n_rows: int) -> float:
        """A step for a fit that will have seen so many rows."""
        if self.method.step:
            return self.method.step
        quiet = _RELAXATIONS * self.batch_size / n_rows if self.method.scale else math.inf
        # With more columns than rows, curvature soon falls far below its greatest.
        is_wide = self.n_sparse > n_rows and self.method.scale
        return float(min((2 if is_wide else 0.5) * self.stable_step(), quiet))

    def walk(self, step: float, random: np.random.Generator, count: int = 0) -> None:
        """Visit every row once, or `count` rows drawn at random."""
        method, size = self.method, int(self.batch_size)
        if count:
            order = random.choice(self.visited, count, replace=False)
        else:
            order = random.permutation(self.visited) if method.shuffle else self.visited
        guarded = method.step is None or method.schedule == "adaptive"
        if not guarded:
            size = min(size, len(order))
        batch = self._room_for(min(size, len(order)))
        calls = self.block.design.work(self.loss.n_outputs) / _WORK_A_CALL
        length = size * math.ceil(len(order) / size / max(calls, 1))
        for start in range(0, len(order), length):
            part = order[start : start + length]
            pace = kernels.Pace(float(step), self.decay, size, self.batches, guarded)
            self.averaged += kernels.walk(
                self.loss.code, self.rows, self.model, self.anchor, pace, part, batch
            )
            self.batches += math.ceil(len(part) / size)

    def _room_for(self, size: int) -> kernels.Batch:
        outputs, width = self.border.shape
        scores, before, moved = np.zeros((3, size, outputs))
        return kernels.Batch(
            np.ones((size, width)), scores, before, moved,
            np.zeros((size, self.block.targets.shape[1])), np.zeros(size), np.zeros(size),
            np.zeros(width), np.zeros((outputs, width)),
        )  # fmt: skip

    def last_step(self, step: float) -> float:
        return step / math.sqrt(1 + self.decay * (self.batches - 1))

    def move_to(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        layout, border = self.layout, self.layout.border_of(coef)
        self.border[:] = np.vstack([border, intercept + layout.centre @ border]).T
        self.table[:, COEF : COEF + len(intercept)] = coef[layout.n_dense :]
        self.table[layout.lifted, COEF:] = 0

    def anchor_at(self, point: Point) -> None:
        """Go to a point, and from there on let batches estimate only the change in its gradient."""
        objective, layout = self.objective, self.layout
        coef = point.theta[: objective.n_columns]
        self.move_to(*objective.uncentred(point.theta))
        assert objective.source.resident
        scores = objective.source.resident.scores(*objective.split(point.theta))
        objective.passes += 0.5
        gradient, last = objective.split(point.gradient)
        shift = np.append(objective.centre, np.zeros(len(layout.lifted))) - layout.centre
        border = np.vstack([layout.border_of(gradient) + shift[:, None] * last, last]).T
        inverse = self.rates.border
        drift = border * inverse if len(inverse) == 1 else border @ inverse
        self.anchor = kernels.Anchor(scores, self.border.copy(), np.ascontiguousarray(drift))
        beside = self.table[:, COEF + len(last) :]
        np.multiply(gradient[layout.n_dense :], self.rarity[:, None], out=beside)
        beside -= self.table[:, SHARE, None] * coef[layout.n_dense :]

    def last(self) -> Coefficients:
        return self._coefficients(self.border, self.table[:, COEF : COEF + len(self.border)], 1)

    def average(self) -> Coefficients:
        sums = self.table[:, COEF + len(self.border) :]
        return self._coefficients(self.border_sum, sums, self.averaged)

    def _coefficients(self, border: np.ndarray, sparse: np.ndarray, count: float) -> Coefficients:
        layout, border, split = self.layout, border.T / count, self.layout.n_dense
        coef = np.empty((split + len(sparse), border.shape[1]))
        np.multiply(sparse, 1 / count, out=coef[split:])
        coef[:split], coef[split + layout.lifted] = border[:split], border[split:-1]
        return coef, border[-1] - layout.centre @ border[:-1]


def _batch_size(design: Design) -> int:
    """Enough rows to repay a step's fixed cost, and its product with the dense inverse."""
    if not design.sparse:
        return min(max(design.n_dense, 8), 128)
    has_short_rows = design.n_stored < 16 * design.n_rows and design.n_columns < design.n_rows
    return max(design.n_dense // 2, 8 if has_short_rows else 1)
