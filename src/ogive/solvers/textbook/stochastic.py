"""Stochastic gradient descent over rows in memory: epochs, their steps, and when to stop."""

import math

import numpy as np

from ogive.core.block import Block
from ogive.errors import InputError
from ogive.objective.objective import Coefficients, Objective, Point
from ogive.solvers.report import DEFAULT_TOL, Ending, Outcome, Trace
from ogive.solvers.textbook.gap import Gap
from ogive.solvers.textbook.gradient import BLOW_UP, close_gap, first_theta
from ogive.solvers.textbook.methods import SGD
from ogive.solvers.textbook.scaling import Layout
from ogive.solvers.textbook.walker import Walker
from ogive.sources.memory import MemorySource

_PROMISE = 4e-3
_MAX_EPOCHS = 2000
_GAVE_UP = (Outcome.STALLED, Outcome.OUT_OF_ITERATIONS)


def solve_stochastically(objective: Objective, start: np.ndarray | None, trace: Trace) -> Ending:
    method = trace.settings.method or SGD()
    assert isinstance(method, SGD)
    random = np.random.default_rng(trace.settings.seed)
    held_out = _HeldOut(objective, method, random) if method.validation else None
    most_steps, is_free = trace.limit, trace.settings.max_iter is None
    may_finish_whole = is_free and method == SGD()
    if is_free:
        trace.limit = _MAX_EPOCHS // (4 if may_finish_whole else 1)
    training = held_out.training if held_out else objective
    gap = Gap(training, _PROMISE * (trace.settings.tol / DEFAULT_TOL) ** 2)
    theta = first_theta(training, start, method.scale)
    if not trace.limit:
        return gap.ending(training.at(theta), Outcome.OUT_OF_ITERATIONS)
    with np.errstate(over="ignore", invalid="ignore"):  # a step may be too large
        epochs = _Epochs(training, method, theta, gap, random)
        if is_free and start is None:
            epochs.shorten_first()
        point, outcome = _run(epochs, trace, held_out)
    if held_out:
        objective.passes += training.passes
    elif may_finish_whole and outcome in _GAVE_UP:
        # A few rows outweigh the rest, so only a batch of all rows points downhill.
        trace.solver, trace.limit = "gd", most_steps
        return close_gap(gap, point, method, trace)
    return gap.ending(point, outcome)


def _run(epochs: "_Epochs", trace: Trace, held_out: "_HeldOut | None") -> tuple[Point, Outcome]:
    objective, gap, adaptive = epochs.objective, epochs.gap, epochs.adaptive
    while True:
        before, step = epochs.best_value, epochs.step
        point = epochs.advance()
        if adaptive and epochs.since_best:  # the epoch is undone
            gain, point = before - point.value, epochs.best()
        elif point.value <= BLOW_UP * epochs.first_value + 1e-300:
            gain = before - point.value
        else:
            return epochs.best(), Outcome.STEP_TOO_LARGE
        trace.iterations += 1
        outcome = trace.record(objective, point, epochs.walker.last_step(step))
        if held_out and held_out.is_past_best(point):
            return held_out.best, Outcome.HELD_OUT
        if outcome and not adaptive and point.value > 1.1 * epochs.first_value:
            return point, Outcome.STEP_TOO_LARGE
        slowed = before - point.value < 0.02 * gap.size(point) or epochs.is_tall
        if not held_out:
            outcome = gap.verdict(point, slowed and (epochs.is_tall or not outcome)) or outcome
        if outcome:
            return held_out.best if held_out else point, outcome
        stuck = epochs.since_best > 20 + trace.iterations / 2 and trace.settings.max_iter is None
        if stuck:
            return epochs.best(), Outcome.STALLED if adaptive else Outcome.STEP_TOO_LARGE
        if adaptive:
            epochs.adapt(gain)


class _Epochs:
    def __init__(
        self, objective: Objective, method: SGD, theta: np.ndarray, gap: Gap,
        random: np.random.Generator,
    ) -> None:  # fmt: skip
        self.objective, self.method, self.gap, self.random = objective, method, gap, random
        self.adaptive = method.schedule == "adaptive"
        block = objective.source.resident
        assert block
        layout = Layout(block, objective.intercept, method.scale)
        self.walker = walker = Walker(objective, block, method, layout)
        walker.move_to(*objective.uncentred(theta))
        n_rows, width = len(walker.visited), walker.border.shape[1]
        self.is_tall = n_rows > 200 * objective.size
        every = max(n_rows // (50 * width + 2000), 1) if self.adaptive else 1
        self._rescale(None, every)
        self.step = walker.first_step(n_rows)
        is_null = method.scale and not theta[: objective.n_columns].any()
        self._first = theta
        self.first_value = gap.null_value if is_null else objective.at(theta).value
        self.best_value = self._scaled_at = self.first_value
        self._best: Point | None = None
        self.since_best, self._gain, self._count = 0, math.inf, 0
        self._epochs = 0

    def _rescale(self, curvatures: np.ndarray | None, every: int = 1) -> None:
        sizes = self.walker.measure(curvatures, every)
        self.objective.passes += 1 / every
        self._sampled = every > 1
        self.walker.rescale(sizes, 1e-4 if self._sampled else 1e-9)

    def shorten_first(self) -> None:
        """On tall data a part of the rows is likely to do: m of them err by about size / 2m."""
        n_rows = len(self.walker.visited)
        count = int(1 / (1 / n_rows + self.gap.allowed_error / (4 * self.objective.size))) + 10_000
        if self.adaptive and self.method.shuffle and count < 0.6 * n_rows:
            self._count, self.step = count, self.walker.first_step(count)

    def best(self) -> Point:
        return self._best or self.objective.at(self._first)

    def advance(self) -> Point:
        """One epoch, and the point that it gives."""
        walker = self.walker
        walker.walk(self.step, self.random, self._count)
        self.objective.passes += self._count / len(walker.visited) if self._count else 1
        if self._count:
            self._count, self.step = 0, walker.first_step(len(walker.visited))
        averaged = self.method.average and not walker.anchor.scores.size
        point = self.objective.at(self._theta(walker.average() if averaged else walker.last()))
        self.since_best += 1
        if point.value < self.best_value:
            self._best, self.best_value, self.since_best = point, point.value, 0
        return point

    def _theta(self, coefficients: Coefficients) -> np.ndarray:
        (coef, intercept), objective = coefficients, self.objective
        if not objective.intercept:
            return coef
        return np.vstack([coef, intercept + objective.centre @ coef[: objective.n_dense]])

    def adapt(self, gain: float) -> None:
        """Go on from the best point: with shorter steps after a loss, longer after a slow gain."""
        objective, walker, point = self.objective, self.walker, self.best()
        self._epochs += 1
        overdue = self._epochs % 10 == 0
        bends = not objective.loss.is_squared and (overdue or point.value < 0.85 * self._scaled_at)
        if self.method.scale and walker.block.design.n_dense and (bends or self._sampled):
            self._rescale(self._curvatures(point))
            self._scaled_at = point.value
        if not gain > 0:
            self.step /= 2 if gain > -point.value else 10
        elif gain > 0.2 * self._gain:
            self.step = min(1.4 * self.step, 3 * walker.stable_step())
        self._gain = gain if gain > 0 else math.inf
        walker.anchor_at(point)

    def _curvatures(self, point: Point) -> np.ndarray | None:
        """Each row's own, with a floor while rows may yet change sides.

        The floor sinks, or an outlier that is safely classified would shorten the steps for ever.
        """
        objective, loss = self.objective, self.objective.loss
        block = objective.source.resident
        if loss.is_squared or not block:
            return None
        rows = Block(block.design, block.targets, None, block.offset)
        bent = rows.second_order(loss, *objective.split(point.theta))
        own = bent.weights
        if loss.is_softmax:
            own = (bent.targets * (1 - bent.targets)).sum(axis=1) / (loss.n_outputs - 1)
        return own + 0.1 ** (1 + self._epochs / 10) * own.mean()


class _HeldOut:
    """Rows that the steps never see. The fit ends when their loss has stopped falling."""

    def __init__(self, objective: Objective, method: SGD, random: np.random.Generator) -> None:
        block = objective.source.resident
        assert block
        rows = random.permutation(np.flatnonzero(block.weights))
        count = math.ceil(method.validation * len(rows))
        if count >= len(rows):
            raise InputError(f"validation={method.validation} leaves none of {len(rows)} rows")
        rows, weights = np.sort(rows[:count]), block.weights.copy()
        weights[rows] = 0
        self.rows, self.patience = block.take(rows), method.patience
        self.training = objective.with_alpha(objective.alpha)
        kept = Block(block.design, block.targets, weights, block.offset)
        self.training.source, self.training.census = MemorySource(kept), kept.census(objective.loss)
        self.best: Point
        self.least, self.waited = math.inf, 0

    def is_past_best(self, point: Point) -> bool:
        loss = self.rows.loss_and_gradient(self.training.loss, *self.training.split(point.theta))[0]
        self.waited = 0 if loss < self.least * (1 - 1e-4) else self.waited + 1
        if loss <= self.least:
            self.best, self.least = point, loss
        return self.waited >= self.patience
