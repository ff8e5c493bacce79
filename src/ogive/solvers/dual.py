"""Dual coordinate descent, for penalised sparse rows. The duality gap certifies its answer."""

import math
from functools import partial
from operator import methodcaller

import numpy as np

from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.parallel import map_ordered, row_slices
from ogive.kernels import dual as kernels
from ogive.objective.narrowing import shared_factor
from ogive.objective.objective import Objective
from ogive.solvers.report import Duals, Ending, Outcome, Trace
from ogive.sources.memory import MemorySource

_BORDER_SHARE = 0.1  # of a row's reach, that dense columns and the intercept may add
_WORK_A_CALL = 2e8  # Ctrl-C waits for a kernel to return
_FINEST_GAP = 1e-12  # the gap is a difference of sums, and has no more digits


def suits(objective: Objective) -> bool:
    return bool(
        objective.source.resident and objective.fully_penalised and shared_factor(objective)
    )


class DualDescent:
    """A dense column or the intercept is in every row, and may have little or no penalty.

    Each is therefore tied to its last value by a proximal term, which follows it from epoch to
    epoch and vanishes at the optimum (the method of multipliers).
    """

    def __init__(self, objective: Objective) -> None:
        block = objective.source.resident
        assert block
        self.objective, self.block, design = objective, block, block.design
        assert design.sparse
        total, weights = objective.census.total_weight, block.weights
        self.step = 1 / (total * objective.alpha * shared_factor(objective))
        reach = np.empty(design.n_rows)
        map_ordered(
            lambda rows: kernels.row_squares(design.take(rows).sparse, reach[rows]),
            row_slices(design.n_rows, design.n_stored),
        )
        reach *= self.step
        border = np.ones((design.n_rows, design.n_dense + objective.intercept))
        border[:, : design.n_dense] = design.dense - design.centre
        objective.require_finite(reach)
        objective.require_finite(border)
        self.visited = np.flatnonzero(weights)
        self.typical_reach = (weights @ reach + len(self.visited)) / total
        self.stiffness = float(weights @ (weights * reach)) / total
        self.border_rows = np.r_[: design.n_dense, objective.n_columns : objective.shape[0]]
        self.border_penalty = total * objective.penalty[self.border_rows]
        variances = weights @ border**2 / total * border.shape[1]
        ties = variances[:, None] / (_BORDER_SHARE * self.typical_reach)
        self.steps = 1 / np.maximum(ties, self.border_penalty)
        reach += border**2 @ self.steps[:, 0]
        outputs = objective.shape[1]
        offset = np.empty((0, outputs)) if block.offset is None else np.array(block.offset)
        self.rows = kernels.Rows(
            design.sparse, border, self.steps[:, 0], block.targets, weights, offset, reach
        )
        self.theta = objective.null_model()
        self.anchor = self.theta[self.border_rows]
        self.state = kernels.State(
            self.theta[design.n_dense : objective.n_columns],
            self.anchor.copy(),
            np.zeros((design.n_rows, outputs)),
            np.zeros((design.n_rows, outputs)),
            np.zeros(design.n_rows),
        )
        self._work = design.work(outputs)
        self.slack = np.zeros(self.anchor.shape)

    def resume(self, duals: Duals, theta: np.ndarray | None) -> None:
        """Keep the coefficients of a fit with another penalty or fewer rows, which are `theta`.

        With no `theta` the columns have changed, and the rows keep their shares in the model.
        """
        if duals.shares is None:
            return
        state, design = self.state, self.block.design
        state.scores[:], state.residuals[:] = duals.scores, duals.shares / self.step
        if theta is None:
            state.coef[:] = -design.transposed(duals.shares)[design.n_dense : -1]
        else:
            self.theta[:] = theta
        state.border_coef[:] = self.anchor = self.theta[self.border_rows]
        self.slack = -self.rows.border.T @ state.residuals - self.border_penalty * self.anchor

    def save(self, duals: Duals, ending: Ending) -> None:
        duals.shares, duals.scores = self.state.residuals * self.step, self.state.scores
        if ending.outcome is Outcome.STALLED:
            duals.shares, duals.stalled_at = None, self.objective.alpha

    def epoch(self, random: np.random.Generator) -> float:
        """Visit every row once. Returns about how much that gained."""
        objective, border_coef = self.objective, self.state.border_coef
        border_coef += self.steps * self.slack  # the anchor moves up, and the coefficient with it
        gains, count = self.state.gains, len(self.visited)
        gain = self._sweep(random.permutation(self.visited))
        # A few hard rows soon hold most of what is left.
        hard = np.flatnonzero(gains > 3 * gain / count)
        for _ in range(min(count // (2 * len(hard)), 5) if 0 < len(hard) < count / 10 else 0):
            if self._sweep(random.permutation(hard)) < 0.01 * gain:
                break
        # Twins with different labels undo each other's steps, hundreds of times under a faint
        # penalty. Overshooting, in a fixed order, takes about the square root of that.
        hard = np.flatnonzero(gains > 10 * gain / count)
        if 0 < len(hard) < count / 30 and gains[hard].sum() > 0.1 * gain:
            turns = min(count // (3 * len(hard)), 60)
            self._sweep(np.tile(hard, turns), overshoot=min(2 - 3 / turns, 1.9))
            self._sweep(hard)
        self.slack = (1 / self.steps - self.border_penalty) * (border_coef - self.anchor)
        self.theta[self.border_rows] = self.anchor = border_coef.copy()
        return (gain + self._border_gap()) / objective.census.total_weight

    def _sweep(self, order: np.ndarray, overshoot: float = 1.0) -> float:
        """Understating each row's reach lengthens its step. The dual rises for a factor below 2."""
        rows = self.rows._replace(reach=self.rows.reach / overshoot)
        objective, share = self.objective, len(order) / self.block.design.n_rows
        kernel = kernels.scalar_epoch
        if (outputs := objective.shape[1]) > 1:
            work = kernels.Work._make([*np.empty((4, outputs)), np.empty((1, outputs)), np.ones(1)])
            kernel = partial(kernels.vector_epoch, work=work)
        length = math.ceil(len(order) * _WORK_A_CALL / (share * self._work + 1))
        for start in range(0, len(order), length):
            kernel(objective.loss.code, rows, self.state, self.step, order[start:][:length])
        objective.passes += share
        return float(self.state.gains[order].sum())

    def _border_gap(self) -> float:
        """What the pull of the proximal terms can cost, given the least curvature they meet."""
        penalty = np.where(self.border_penalty > 0, self.border_penalty, 1 / self.typical_reach)
        return 0.5 * float(np.sum(self.slack**2 / penalty))

    def lower_bound(self) -> float:
        """The dual objective: each loss replaced by its tangent at the row's own score."""
        objective, block, state = self.objective, self.block, self.state
        total, outputs = objective.census.total_weight, objective.shape[1]
        no_columns = Design.of(np.empty((block.design.n_rows, 0)))
        own = MemorySource(Block(no_columns, block.targets, block.given_weights, state.scores))
        nothing = np.empty((0, outputs)), np.zeros(outputs)
        task = methodcaller("loss_and_gradient", objective.loss, *nothing)
        bound = own.reduce(task, outputs=outputs)[0] - np.vdot(state.residuals, state.scores)
        if block.offset is not None:
            bound += np.vdot(state.residuals, block.offset)
        # With X'a = -lambda w, the sum of a.u over rows needs no pass over X.
        squares = np.einsum("jk,jk->j", self.theta, self.theta)
        bound -= 0.5 * total * (squares @ objective.penalty[:, 0])
        bound -= np.vdot(self.slack, state.border_coef) + self._border_gap()
        return float(bound) / total


def ascend(descent: DualDescent, trace: Trace, patience: float) -> Ending:
    """Run epochs until the gap is small. Ends as stalled if more than `patience` seem needed."""
    objective, random = descent.objective, np.random.default_rng(trace.settings.seed)
    allowed = 1.8 * trace.allowed_error  # a bound needs less of a margin than an estimate
    target = max(allowed, _FINEST_GAP)
    gains = [math.inf]
    bound, gap_per_gain = -math.inf, 3.5
    while True:
        gains.append(descent.epoch(random) + 1e-300)
        trace.iterations += 1
        if bound < 100 * gains[-1] and gains[-1] < 0.02 * gains[1]:
            bound = descent.lower_bound()
        # Measuring the gap takes a pass. It goes with the next epoch's gain, which can be guessed.
        next_gain = gains[-1] * min(1, gains[-1] / gains[-2])
        excess = gap_per_gain * next_gain / (target * max(bound, 1e-3 * gains[1]))
        slow = len(gains) > 8 and _epochs_to_go(gains, excess) > patience
        watched = trace.settings.callback or trace.iterations >= trace.limit
        if not (0 < excess <= 1 or slow or watched or trace.iterations % 32 == 0):
            continue
        point, bound = objective.at(descent.theta.copy()), descent.lower_bound()
        gap = max(point.value - bound, 0.0)
        gap_per_gain = min(gap / next_gain, 1e6) if next_gain else gap_per_gain
        error = gap / max(point.value, 1e-300)
        outcome = trace.record(objective, point, 1.0)
        if error <= allowed:
            outcome = Outcome.CONVERGED
        elif slow or error <= target:
            outcome = outcome or Outcome.STALLED
        if outcome:
            return Ending(point.theta, point.value, error, outcome)


def _epochs_to_go(gains: list[float], excess: float) -> float:
    window = len(gains) // 2
    rate = math.log(gains[-1 - window] / gains[-1]) / window
    return math.log(max(excess, 1)) / max(rate, 1e-9)
