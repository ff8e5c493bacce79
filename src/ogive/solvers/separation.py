"""Separation: a direction that improves some rows' fit without end and worsens none.

A row's *slack* against a class is how far a direction raises the score of the row's own class above
that one's. A direction separates if no slack is negative and some are positive. That is a linear
programme with a constraint for each row and class, of which few bind: it is solved on a working
set, and a pass over the rows finds what to add.

A direction has a row for each parameter, and a column for each class but the last, whose score is
0. The last of two classes is y = 0.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ogive.core import storage
from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.loss import Loss
from ogive.core.parallel import serial_blas
from ogive.objective.objective import Objective
from ogive.objective.restriction import unpenalised
from ogive.solvers.newton import Newton
from ogive.solvers.report import Outcome, Solution
from ogive.sources.base import Source

TIE = 1e-9  # a slack this small, beside the products that it sums, is a tie
_MAX_SEARCHED = 1000  # parameters; estimators with more do not look for the columns to name
_MANY = 100  # dense columns; with more, a programme over them all takes longer than the fit
_FEW = 8  # columns, the most moved, among which the fewest that separate are sought
_OUT_OF_REACH = 1e4  # a score this far behind has a probability of exactly 0


class Search:
    def __init__(self, objective: Objective) -> None:
        self.objective, self.loss = objective, objective.loss
        width, outputs = objective.shape
        self.shape = (width, max(outputs - 1, 1))
        squares = objective.source.reduce(_squares, size=width)[:width]
        self.scales = np.sqrt(np.where(squares > 0, squares, 1) / objective.census.total_weight)

    def among(self, *guesses: np.ndarray) -> np.ndarray | None:
        """The first of these arrays, shaped like theta, that separates once it is tidied."""
        for guess in guesses:
            direction = self._tidy(guess[:, :-1] - guess[:, -1:] if guess.shape[1] > 1 else guess)
            if self._count(direction):
                return direction
        return None

    def widest(self, known: np.ndarray | None = None) -> np.ndarray | None:
        """A direction that separates every row that any does, or None if there is none."""
        total = np.zeros(self.shape) if known is None else self._tidy(known)
        count, programme = self._count(total), _Programme(self, self.objective.source)
        while True:
            gain = self._reduce(partial(_open_slacks, self.loss, total))[: len(total)] / self.scales
            if not gain.any():
                break
            gain = gain.ravel() / np.abs(gain).max()
            found = programme.solve(np.r_[-gain, gain], np.ones(gain.size))
            wider = self._tidy(total + self._tidy(found))
            if (more := self._count(wider)) <= count:
                break
            total, count = wider, more
        return total if count else None

    def simplest(self, direction: np.ndarray) -> np.ndarray:
        """A direction that separates the same rows with no column to spare, if a few suffice."""
        columns = self.columns(direction)
        if len(columns) < 2:
            return direction
        programme = _Programme(self, self.limit(direction, offsets=False).source, strict=True)

        def within(chosen: list[int]) -> np.ndarray:
            limits = np.zeros(self.shape)
            limits[chosen] = limits[self.objective.n_columns :] = np.inf
            return programme.solve(np.ones(2 * limits.size), limits.ravel())

        # The shortest in L1 tends to have few columns; the spare ones then go one at a time.
        best = direction
        if np.count_nonzero(np.less(columns, self.objective.n_dense)) <= _MANY:
            best = self._tidy(within(columns))
        if len(chosen := self.columns(best)) > _FEW:
            found = within(chosen[:_FEW])
            chosen, best = (chosen[:_FEW], found) if found.any() else ([], best)
        for column in reversed(chosen) if len(chosen) > 1 else ():
            rest = [other for other in chosen if other != column]
            if (found := within(rest)).any():
                chosen, best = rest, found
        best = self._tidy(best)
        return best if self._count(best) >= self._count(direction) else direction

    def columns(self, direction: np.ndarray) -> list[int]:
        """The columns that a direction moves, the most moved first."""
        sizes = np.abs(direction * self.scales).max(axis=1)[: self.objective.n_columns]
        return np.argsort(-sizes.round(9), kind="stable")[: np.count_nonzero(sizes)].tolist()

    def limit(self, direction: np.ndarray, *, offsets: bool = True) -> Objective:
        """The objective infinitely far along a direction, where separated rows have no say."""
        other = copy.copy(self.objective)
        other.source = other.source.derive(partial(_at_limit, self.loss, direction, offsets))
        return other

    def _tidy(self, direction: np.ndarray) -> np.ndarray:
        sizes = np.abs(direction * self.scales)
        return np.where(sizes > 1e-7 * sizes.max(), direction / (sizes.max() or 1), 0)

    def _count(self, direction: np.ndarray) -> int:
        """The slacks that are positive, or 0 if any is negative."""
        if not direction.any():
            return 0
        positive, negative = self._reduce(partial(_count_slacks, self.loss, direction))
        return 0 if negative else positive

    def _reduce(self, task: Callable[[Block], Any]) -> Any:
        return self.objective.source.reduce(task, outputs=4 * self.shape[1])


class _Programme:
    """Slacks are at least 0; if `strict`, at least 1 where the source is at its limit."""

    def __init__(self, search: Search, source: Source, strict: bool = False) -> None:
        from scipy import sparse

        self.loss, self.shape, self.source, self.strict = search.loss, search.shape, source, strict
        self.unscale = sparse.diags_array(np.repeat(1 / search.scales, self.shape[1]))
        self.rows, self.floors = sparse.csr_array((0, self.unscale.shape[0])), np.empty(0)

    def solve(self, costs: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """Minimise over a scaled direction's positive and negative parts; 0 if none will do."""
        from scipy import sparse
        from scipy.optimize import linprog

        bounds = np.c_[np.zeros(len(costs)), np.tile(limits, 2)]
        batch, previous = 2 * int(np.count_nonzero(limits)) + 20, None
        while True:
            both = sparse.hstack([-self.rows, self.rows])
            if (parts := linprog(costs, both, -self.floors, bounds=bounds).x) is None:
                return np.zeros(self.shape)
            direction = (self.unscale @ np.subtract(*parts.reshape(2, -1))).reshape(self.shape)
            if previous is not None and np.allclose(direction, previous, rtol=1e-12, atol=0):
                return direction  # what is still violated is within the solver's tolerance
            task = partial(_violated, self.loss, direction, self.strict, batch)
            _, rows, floors = self.source.reduce(task, partial(_worst, batch), outputs=4)
            if not len(floors):
                return direction
            self.rows = sparse.vstack([self.rows, rows @ self.unscale])
            self.floors, previous = np.r_[self.floors, floors], direction


def with_culprits(
    objective: Objective, solution: Solution, names: Callable[[], Sequence[str]]
) -> Solution:
    """A solution whose report, if the classes are separated, says by which columns."""
    coef, intercept, report = solution
    if report.message != Outcome.SEPARATED.value:
        return solution
    free = np.flatnonzero(objective.alpha * objective.factors[: objective.n_columns, 0] == 0)
    if objective.alpha:  # only columns with no penalty can grow without end
        objective, coef = unpenalised(objective, free), coef[free]
    if objective.size > _MAX_SEARCHED:
        return solution
    with serial_blas:
        search, theta = Search(objective), objective.parameters(coef, intercept)
        direction = search.among(theta, newton_step(objective, theta))
        direction = search.widest() if direction is None else direction
        if direction is None or not (columns := search.columns(search.simplest(direction))):
            return solution
    culprits = listed(list(dict.fromkeys(np.take(names(), free[columns]).tolist())))
    message = report.message.replace("separated", f"separated by {culprits}")
    return solution._replace(report=replace(report, message=message))


def newton_step(objective: Objective, theta: np.ndarray) -> np.ndarray:
    """Once a fit has run far enough, this moves the separated rows and no others."""
    return Newton(objective).propose(objective.at(theta), 0).direction


def listed(names: Sequence[str], limit: int = 8) -> str:
    return ", ".join(names[:limit]) + f" and {len(names) - limit:,} more" * (len(names) > limit)


def _squares(block: Block) -> np.ndarray:
    return block.design.moments(block.weights[:, None])[1]


def _classes(loss: Loss, block: Block) -> np.ndarray:
    """(classes, rows): whether each row belongs to each class. One with no weight is in all."""
    targets = block.targets.T
    if not loss.is_softmax:
        member = np.vstack([targets > 0, targets < 1])
    else:
        member = targets > 0 if len(targets) > 1 else targets == np.arange(loss.n_outputs)[:, None]
    return member | (block.weights == 0)


def _class_scores(design: Design, direction: np.ndarray) -> np.ndarray:
    scores = np.zeros((direction.shape[1] + 1, design.n_rows))
    intercept = direction[design.n_columns :].sum(axis=0)
    scores[:-1] = design.scores(direction[: design.n_columns], intercept).T
    return scores


def _slacks(member: np.ndarray, block: Block, direction: np.ndarray) -> np.ndarray:
    """A row in several classes answers for the one that scores lowest."""
    scores = _class_scores(block.design, direction)
    return (np.where(member, scores, np.inf).min(axis=0) - scores) * (block.weights > 0)


def _signs(loss: Loss, block: Block, direction: np.ndarray) -> np.ndarray:
    """The sign of each slack. Ties are judged row by row, so an outlier cannot hide the rest."""
    width = block.design.n_columns
    used = np.flatnonzero(direction[:width].any(axis=1))
    block, direction = block.select(used), direction[np.r_[used, width : len(direction)]]
    sizes = block.design.score_sizes(direction[: len(used)], direction[len(used) :].sum(axis=0))
    tie = TIE * sizes.max(axis=1)
    slacks = _slacks(_classes(loss, block), block, direction)
    return (slacks > 10 * tie).view(np.int8) - (slacks < -tie).view(np.int8)


def _count_slacks(loss: Loss, direction: np.ndarray, block: Block) -> tuple[int, int]:
    signs = _signs(loss, block, direction)
    return int(np.count_nonzero(signs > 0)), int(np.count_nonzero(signs < 0))


def _open_slacks(loss: Loss, known: np.ndarray, block: Block) -> np.ndarray:
    """The gradient of the sum of the slacks that `known` leaves at 0."""
    member = _classes(loss, block)
    unsettled = ~member & (_signs(loss, block, known) == 0)
    factors = member * (unsettled.sum(axis=0) / member.sum(axis=0)) - unsettled
    return block.design.transposed(factors[:-1].T)


def _at_limit(loss: Loss, direction: np.ndarray, offsets: bool, block: Block) -> Block:
    shift = -_OUT_OF_REACH * (_signs(loss, block, direction) > 0).T
    shift = shift if loss.is_softmax else shift[:, :1] - shift[:, 1:]
    if offsets and block.offset is not None:
        shift += block.offset
    return Block(block.design, block.targets, block.given_weights, shift)


def _violated(
    loss: Loss, direction: np.ndarray, strict: bool, count: int, block: Block
) -> tuple[np.ndarray, Any, np.ndarray]:
    """The most violated constraints: their shortfalls, their rows and their right-hand sides."""
    from scipy import sparse

    member = _classes(loss, block)
    floors = np.zeros(member.shape)
    if strict and block.offset is not None:
        floors[:] = block.offset.T < 0 if loss.is_softmax else block.offset.T * [[1], [-1]] < 0
    shortfalls = (floors - _slacks(member, block, direction)).ravel()
    places = np.flatnonzero(shortfalls > 1e-10 + 1e-7 * floors.ravel())
    # Rows that fall equally short are most likely alike, and one of them will do.
    places = places[np.unique(shortfalls[places], return_index=True)[1][-count:]]
    other, rows = np.divmod(places, member.shape[1])
    design = block.design.take(rows).on_host()
    own = np.where(member[:, rows], _class_scores(design, direction), np.inf).argmin(axis=0)
    parts = [design.dense - design.centre, np.ones((len(rows), 1))]
    parts[1:1] = [storage.to_scipy(design.sparse)] if design.sparse else []
    x = sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")[:, : len(direction)].tocoo()
    width = direction.shape[1]
    signs = (1.0 * (own[:, None] == np.arange(width)) - (other[:, None] == np.arange(width)))[x.row]
    entry, k = np.nonzero(signs)
    entries = x.data[entry] * signs[entry, k], (x.row[entry], x.col[entry] * width + k)
    matrix = sparse.csr_array(entries, shape=(len(rows), direction.size))
    return shortfalls[places], matrix, floors.ravel()[places]


def _worst(count: int, left: Any, right: Any) -> tuple[np.ndarray, Any, np.ndarray]:
    from scipy.sparse import vstack

    shortfalls = np.r_[left[0], right[0]]
    kept = np.unique(shortfalls, return_index=True)[1][-count:]
    return shortfalls[kept], vstack([left[1], right[1]])[kept], np.r_[left[2], right[2]][kept]
