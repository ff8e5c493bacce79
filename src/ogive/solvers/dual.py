"""Dual coordinate descent, for penalised sparse rows. The duality gap certifies its answer."""

import math
from collections.abc import Sequence
from functools import partial
from operator import attrgetter, methodcaller

import numpy as np

from ogive.core.block import Block
from ogive.core.columns import correlations
from ogive.core.design import Design
from ogive.core.parallel import map_ordered, row_slices
from ogive.kernels import dual as kernels
from ogive.kernels.jit import aligned_zeros
from ogive.objective.narrowing import shared_factor
from ogive.objective.objective import Objective
from ogive.solvers.report import Duals, Ending, Outcome, Trace
from ogive.sources.memory import MemorySource

_BORDER_SHARE = 0.1  # of a row's reach, that dense columns and the intercept may add
_WORK_A_CALL = 2e8  # Ctrl-C waits for a kernel to return
_FINEST_GAP = 1e-12  # the gap is a difference of sums, and has no more digits
_FLOAT32_GAP = 1e-7  # rounding the coefficients so costs under a hundredth of this
_SEARCHING = 1e-4  # an allowed error above which a fit that others follow is only a trial
_LANES, _MOST_EPOCHS = 16, 50  # of models that are fitted together


def suits(objective: Objective) -> bool:
    return bool(
        objective.source.resident and objective.fully_penalised and shared_factor(objective)
    )


class DualDescent:
    """A dense column or the intercept is in every row, and may have little or no penalty.

    Each is therefore tied to its last value by a proximal term, which follows it from epoch to
    epoch and vanishes at the optimum (the method of multipliers).

    Several `models` are logistic, and differ only in their weights and penalties.
    """

    def __init__(self, models: Sequence[Objective], allowed_error: float) -> None:
        self.objective = objective = models[0]
        block, lanes = objective.source.resident, len(models) * objective.shape[1]
        assert block
        self.block, design = block, block.design
        assert design.sparse
        weights = np.column_stack([own.source.survey(attrgetter("weights")) for own in models])
        self.totals = totals = np.array([own.census.total_weight for own in models])
        strengths = totals * [own.alpha for own in models]
        self.step = 1 / (strengths * shared_factor(objective))
        squares = np.empty(design.n_rows)
        map_ordered(
            lambda rows: kernels.row_squares(design.take(rows).sparse, squares[rows]),
            row_slices(design.n_rows, design.n_stored),
        )
        reach = squares[:, None] * self.step
        border = np.ones((design.n_rows, design.n_dense + objective.intercept))
        border[:, : design.n_dense] = design.dense - design.centre
        objective.require_finite(reach)
        objective.require_finite(border)
        self.visited = np.flatnonzero(weights.any(axis=1))
        self.typical_reach = (squares @ weights * self.step + len(self.visited)) / totals
        self.stiffness = float((squares @ weights**2 * self.step / totals).max())
        self.border_rows = np.r_[: design.n_dense, objective.n_columns : objective.shape[0]]
        self.border_penalty = strengths * objective.factors[self.border_rows]
        variances = border.T**2 @ weights / totals * border.shape[1]
        ties = variances / (_BORDER_SHARE * self.typical_reach)
        self.steps = 1 / np.maximum(ties, self.border_penalty)
        reach += np.dot(border**2, self.steps)
        offset = (
            np.empty((0, lanes)) if block.offset is None else block.offset.repeat(len(models), 1)
        )
        steps, border_steps = (a.repeat(objective.shape[1], -1) for a in (self.step, self.steps))
        self.rows = kernels.Rows(
            design.sparse, steps, border, border_steps, block.targets, weights, offset, reach
        )
        self.theta = np.zeros((objective.shape[0], lanes))
        self.theta[objective.n_columns :] = np.hstack([own.null_model()[-1] for own in models])
        self.anchor = self.theta[self.border_rows]
        self.coef = coef = self.theta[design.n_dense : objective.n_columns]
        if lanes > 1:  # the time goes in moving these, and classes' scores need few digits
            is_moderate = not objective.loss.is_squared and max(squares.max(), *self.step) < 1e30
            dtype = np.float32 if is_moderate and allowed_error > _FLOAT32_GAP else np.float64
            coef = aligned_zeros(len(coef), lanes + -lanes % 8, dtype)
        scores, residuals = np.zeros((2, design.n_rows, lanes))
        gains, values = np.zeros(weights.shape), np.zeros(len(models))
        self.state = kernels.State(coef, self.anchor.copy(), scores, residuals, gains, values)
        self._work = design.work(lanes)
        self.slack = np.zeros(self.anchor.shape)

    def point(self) -> np.ndarray:
        """`theta`, brought up to date."""
        self.coef[:] = self.state.coef[:, : self.coef.shape[1]]
        return self.theta

    def resume(self, duals: Duals, theta: np.ndarray | None) -> None:
        """Go on from a fit with another penalty, fewer rows or other columns.

        The gap is a bound only if the sparse coefficients are -X'shares, so they are formed anew.
        """
        if duals.shares is None:
            return
        state, design = self.state, self.block.design
        state.scores[:], state.residuals[:] = duals.scores, duals.shares / self.step
        if theta is not None:
            self.theta[self.border_rows] = theta[self.border_rows]
        self.coef[:] = -correlations(design, duals.shares)[design.n_dense : -1]
        state.coef[:, : self.coef.shape[1]] = self.coef
        state.border_coef[:] = self.anchor = self.theta[self.border_rows]
        self.slack = -self.rows.border.T @ state.residuals - self.border_penalty * self.anchor

    def save(self, duals: Duals, ending: Ending) -> None:
        duals.shares, duals.scores = self.state.residuals * self.step, self.state.scores
        if ending.outcome is Outcome.STALLED:
            duals.shares, duals.stalled_at = None, self.objective.alpha

    def epoch(self, random: np.random.Generator) -> float:
        """Visit every row once, and the hard ones again. Returns about how much that gained."""
        gain = self.sweep_all(random)
        self.revisit(random, np.ones(1))
        return float((gain + self.close_epoch())[0] / self.totals[0])

    def sweep_all(self, random: np.random.Generator) -> np.ndarray:
        state = self.state
        state.border_coef[:] += self.steps * self.slack  # the anchor moves up, and they with it
        state.values[:] = 0
        self._sweep(random.permutation(self.visited))
        return np.einsum("im->m", state.gains)

    def revisit(self, random: np.random.Generator, worth: np.ndarray) -> None:
        """A few hard rows soon hold most of what is left. `worth` weighs the models' gains."""
        gains, count = np.dot(self.state.gains, worth), len(self.visited)
        gain = gains.sum()
        hard = np.flatnonzero(gains > 3 * gain / count)
        for _ in range(min(count // (2 * len(hard)), 5) if 0 < len(hard) < count / 10 else 0):
            self._sweep(random.permutation(hard))
            gains[hard] = np.dot(self.state.gains[hard], worth)
            if gains[hard].sum() < 0.01 * gain:
                break
        # Twins with different labels undo each other's steps, hundreds of times under a faint
        # penalty. Overshooting, in a fixed order, takes about the square root of that.
        hard = np.flatnonzero(gains > 10 * gain / count)
        if 0 < len(hard) < count / 30 and gains[hard].sum() > 0.1 * gain:
            turns, reach = min(count // (3 * len(hard)), 60), self.rows.reach[hard]
            # Understating a row's reach lengthens its step. The dual rises for a factor below 2.
            self.rows.reach[hard] /= min(2 - 3 / turns, 1.9)
            self._sweep(np.tile(hard, turns))
            self.rows.reach[hard] = reach
            self._sweep(hard)

    def close_epoch(self) -> np.ndarray:
        """Move the anchor. Returns what its pull can cost each model."""
        border_coef = self.state.border_coef
        self.slack = (1 / self.steps - self.border_penalty) * (border_coef - self.anchor)
        self.theta[self.border_rows] = self.anchor = border_coef.copy()
        return self._border_gaps()

    def _sweep(self, order: np.ndarray) -> None:
        objective, share = self.objective, len(order) / self.block.design.n_rows
        kernel, coef = kernels.scalar_epoch, self.state.coef
        if (lanes := self.coef.shape[1]) > 1:
            sums = aligned_zeros(1, coef.shape[1], coef.dtype)[0]
            work = [*np.empty((4, lanes)), np.empty((1, lanes)), np.ones(1), sums]
            kernel = partial(kernels.vector_epoch, work=kernels.Work._make(work))
        length = math.ceil(len(order) * _WORK_A_CALL / (share * self._work + 1))
        for start in range(0, len(order), length):
            kernel(objective.loss.code, self.rows, self.state, order[start:][:length])
        objective.passes += share

    def _border_gaps(self) -> np.ndarray:
        """What the pull of the proximal terms can cost, given the least curvature they meet."""
        penalty = np.where(self.border_penalty > 0, self.border_penalty, 1 / self.typical_reach)
        return 0.5 * (self.slack**2 / penalty).sum(axis=0).reshape(len(self.totals), -1).sum(axis=1)

    def _summed_loss(self, scores: np.ndarray) -> float:
        block, loss = self.block, self.objective.loss
        no_columns = Design.of(np.empty((block.design.n_rows, 0)))
        own = MemorySource(Block(no_columns, block.targets, block.given_weights, scores))
        nothing = np.empty((0, loss.n_outputs)), np.zeros(loss.n_outputs)
        task = methodcaller("loss_and_gradient", loss, *nothing)
        return float(own.reduce(task, outputs=loss.n_outputs)[0])

    def _penalty(self) -> float:
        return 0.5 * float(
            np.einsum("jk,jk->j", self.theta, self.theta) @ self.objective.penalty[:, 0]
        )

    def bounds(self) -> tuple[float, float]:
        """The objective at the last `point`, and `lower_bound`, from one product with X."""
        scores = self.block.scores(*self.objective.split(self.theta))
        self.objective.passes += 0.5
        pull = float(np.vdot(self.state.residuals, scores))
        return self._summed_loss(scores) / self.totals[0] + self._penalty(), self.lower_bound(pull)

    def lower_bound(self, pull: float | None = None) -> float:
        """The dual objective: each loss replaced by its tangent at the row's own score.

        `pull` is the sum of a.u over rows. With X'a = -lambda w it needs no pass over X, but the
        rounding of w then shows in the bound, and not only its square.
        """
        state, offset = self.state, self.block.offset
        total, penalty = self.totals[0], self._penalty()
        if pull is None:
            pull = -2 * total * penalty - np.vdot(self.slack, state.border_coef)
            pull += 0 if offset is None else np.vdot(state.residuals, offset)
        tangents = self._summed_loss(state.scores) - np.vdot(state.residuals, state.scores) + pull
        return float((tangents - self._border_gaps()[0]) / total + penalty)


def ascend(descent: DualDescent, trace: Trace, patience: float) -> Ending:
    """Run epochs until the gap is small. Ends as stalled if more than `patience` seem needed."""
    objective, random = descent.objective, np.random.default_rng(trace.settings.seed)
    allowed = 1.8 * trace.allowed_error  # a bound needs less of a margin than an estimate
    target = max(allowed, _FINEST_GAP)
    is_trial = trace.duals and allowed > _SEARCHING  # so nobody reads its history
    gains = [math.inf]
    bound, gap_per_gain = -math.inf, 3.5
    while True:
        gains.append(descent.epoch(random) + 1e-300)
        trace.iterations += 1
        if bound < 100 * gains[-1] and gains[-1] < 0.02 * gains[1]:
            descent.point()
            bound = descent.lower_bound()
        # Measuring the gap takes a pass. It goes with the next epoch's gain, which can be guessed.
        next_gain = gains[-1] * min(1, gains[-1] / gains[-2])
        excess = gap_per_gain * next_gain / (target * max(bound, 1e-3 * gains[1]))
        slow = len(gains) > 8 and _epochs_to_go(gains, excess) > patience
        watched = trace.settings.callback or trace.iterations >= trace.limit
        if not (0 < excess <= 1 or slow or watched or trace.iterations % 32 == 0):
            continue
        theta, outcome = descent.point(), None
        point = None if is_trial or descent.state.coef.dtype != float else objective.at(theta)
        value, bound = (point.value, descent.lower_bound()) if point else descent.bounds()
        gap = max(value - bound, 0.0)
        gap_per_gain = min(gap / next_gain, 1e6) if next_gain else gap_per_gain
        error = gap / max(value, 1e-300)
        if point or watched or (error <= target and not is_trial):
            outcome = trace.record(objective, point or objective.at(theta), 1.0)
        if error <= allowed:
            outcome = Outcome.CONVERGED
        elif slow or error <= target:
            outcome = outcome or Outcome.STALLED
        if outcome:
            return Ending(theta, value, error, outcome)


def suits_together(objective: Objective) -> bool:
    is_binary = objective.shape[1] == 1 and not objective.loss.is_squared
    return is_binary and not objective.has_l1 and suits(objective)


def solve_together(
    models: Sequence[Objective], allowed_error: float
) -> tuple[np.ndarray, np.ndarray]:
    """The models' thetas, NaN where one is not settled, and their counts of epochs.

    List them from the strongest penalty down: neighbours share their epochs.
    """
    thetas, epochs = np.empty((len(models), *models[0].shape)), np.empty(len(models), int)

    @np.errstate(all="ignore")
    def solve(last: int) -> None:
        own = slice(max(last - _LANES, 0), last)
        count, random = last - own.start, np.random.default_rng(0)
        lanes = [models[own][k % count] for k in range(count + -count % 8)]  # whole vectors
        descent = DualDescent(lanes, allowed_error)
        for epochs[own] in range(1, _MOST_EPOCHS + 1):
            # Each row's gap was measured before its step, so their sum overstates what is left.
            gaps = descent.sweep_all(random)
            values = abs(descent.state.values)
            if epochs[last - 1] > 1 and (gaps > 2 * allowed_error * values).any():
                descent.revisit(random, 1 / values)
            if (settled := gaps + descent.close_epoch() <= 2 * allowed_error * values).all():
                break
        thetas[own, :, 0] = np.where(settled, descent.point(), np.nan).T[:count]

    map_ordered(solve, range(len(models), 0, -_LANES))  # faint penalties take longest
    return thetas, epochs


def _epochs_to_go(gains: list[float], excess: float) -> float:
    window = len(gains) // 2
    rate = math.log(gains[-1 - window] / gains[-1]) / window
    return math.log(max(excess, 1)) / max(rate, 1e-9)
