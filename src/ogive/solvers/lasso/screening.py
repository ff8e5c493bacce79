"""Solve on the few columns that are likely to matter, then check all the others."""

from collections.abc import Callable

import numpy as np

from ogive.core.columns import correlations, longest_row
from ogive.kernels.quadratic import ROUGH, SLACK
from ogive.objective.costs import Costs
from ogive.objective.objective import Objective, Point
from ogive.objective.restriction import NormalEquations, loss_of_scores, repriced, restricted
from ogive.objective.working_set import MAX_UNITS, most_pressing, suits_normal_equations
from ogive.solvers.lasso.compiled_walk import FEW, suits_walk, walk_from
from ogive.solvers.lasso.coordinate_path import CoordinatePath
from ogive.solvers.lasso.proximal_newton import ProximalNewton
from ogive.solvers.loop import descend
from ogive.solvers.report import Ending, Outcome, Trace
from ogive.sources.memory import MemorySource

_COPY_SHARE, _COPY_SHARE_ON_A_PATH = 0.2, 0.5  # of the dense columns
_SMALL_COPY = 2e6  # elements
_SMALL = 5e5  # the work of a pass
_MOST_AHEAD = 25  # solutions that wait for one check

Solved = tuple[Ending, Trace, float]
"""An ending, its trace, and the passes over all of X that its work amounts to."""


def descend_screened(objective: Objective, point: Point | None, trace: Trace) -> Ending:
    screen = Screen(objective, point, steps=1)
    [(ending, _, objective.passes)] = screen.advance([objective.alpha], lambda: trace)
    return ending


class Screen:
    """Keeps a narrow objective, on some `rows` of theta, from one alpha to the next.

    `steps` is about how many alphas will come, and decides what is worth setting up. Rows that
    are not in memory are not screened: a narrow pass would read as much as a full one.
    """

    rule: ProximalNewton
    """It holds the narrow objective and the latest point, whichever method found that."""

    def __init__(self, objective: Objective, point: Point | None, steps: int) -> None:
        point = point or objective.at(objective.null_model())
        objective.require_finite(point.gradient)
        objective.require_finite(point.value)
        self.objective, self.steps, self.work = objective, steps, Costs(objective).work
        self.passes, self.rows = objective.passes, np.empty(0, np.intp)
        self.point = repriced(objective, point, -objective.alpha)
        # A column's *entry* is its gradient times its scale: the alpha at which it would move.
        factors = objective.factors[:, 0] * objective.l1_ratio
        self.scales = 1 / np.where(factors, factors, np.inf)
        self.next_entry, self.checked_alpha, self.drift = np.inf, objective.alpha, 0.0
        each = objective.size + objective.census.n_rows * objective.shape[1]
        self.most_ahead = min(_MOST_AHEAD, 1 + int(max(self.work / 5, 1e6) / each))  # for memory
        self.coordinates: CoordinatePath | None = None
        self.separating: np.ndarray | None = None  # the free coefficients, once they separate
        self.may_walk, self.may_sweep = True, bool(objective.source.resident)

    def advance(self, alphas: list[float], new_trace: Callable[[], Trace]) -> list[Solved]:
        """Solve for one or more of the first alphas."""
        trace, least, alphas = new_trace(), 0, alphas[: self.most_ahead]
        self.may_sweep &= not trace.settings.callback
        while True:
            if self._reach(alphas) < min(len(alphas), 3):
                self._narrow_to(self._likely_rows(alphas, least), alphas[0], trace)
                least = 5 * len(self.rows) // 4  # so that tied columns cannot take turns for ever
            batch, rough = alphas[: max(self._reach(alphas), 1)], not self._reach(alphas)
            traces = [trace] + [new_trace() for _ in batch[1:]]
            endings = self._try_quickly(batch, traces, rough)
            if self.coordinates and not endings:  # it gave up, and a Hessian needs fewer columns
                least = 0
                continue
            endings = endings or self._descend(batch, traces, rough)
            if len(self.rows) < self.objective.shape[0]:
                endings = self._check(batch, endings, rough)
            if endings:
                share, self.passes = self.passes / len(endings), 0.0
                return [(ending, own, share) for ending, own in zip(endings, traces, strict=False)]

    def _reach(self, alphas: list[float]) -> int:
        """How many of the alphas these rows should last for."""
        for count, alpha in enumerate(alphas):
            # Gradients outside shrink with the residuals, and may go on as they have.
            shrinkage = (alpha / self.checked_alpha) ** self.drift if count else 1 / SLACK
            if self.next_entry * shrinkage > alpha:
                return count
        return len(alphas)

    def _entries(self) -> np.ndarray:
        """Infinite for the columns in the model."""
        is_held = self.point.theta.any(axis=1) | (self.scales == 0)
        return np.where(is_held, np.inf, np.abs(self.point.gradient).max(axis=1) * self.scales)

    def _likely_rows(self, alphas: list[float], least: int) -> np.ndarray:
        """The columns in the model, and those that are nearest to entering it."""
        objective, entries = self.objective, self._entries()
        n_held, n_wanted = int(np.sum(entries == np.inf)), int(np.sum(entries > alphas[0]))
        if self.steps > 1:
            count, near = min(2 * n_wanted + 30, 3 * n_held + 100), 0.8
        elif objective.n_dense:
            count, near = min(4 * n_wanted // 3 + 50, 4 * n_held + 130), 0.8
        else:  # spare sparse columns are rare ones, and cheap
            count, near = min(2 * n_wanted + 50, 8 * n_held + 200), 0.6
        count = min(count, int(np.sum(entries > near * min(alphas))) + 30)
        if objective.n_dense == objective.n_columns:  # spare ones cost less than a failed check
            count = max(count, int(min(self.work / 20, 1.1e6) / objective.census.n_rows))
        return most_pressing(entries, max(count, least, n_held))

    def _narrow_to(self, rows: np.ndarray, alpha: float, trace: Trace) -> None:
        objective = self.objective
        vars(self).pop("rule", None)  # the old copies go first
        self.coordinates, self.block = None, objective.source.resident
        # Text is swept whole, since bounds skip most of its checks. But turning it takes a while.
        wanted = int(np.sum(self._entries() > alpha))
        units, likely = wanted * objective.shape[1], min(len(rows), self.steps * 2 * wanted)
        is_text = self.may_sweep and _is_like_text(objective) and (self.steps > 1 or units > 2000)
        if not (is_text or trace.settings.callback) and self._pays_to_copy(rows, alpha):
            narrow, self.passes = restricted(objective, rows), self.passes + 1
            self.block = narrow.source.resident
        else:
            rows, narrow = np.arange(objective.shape[0]), objective.with_alpha(0.0)
        self.rows, self.share = rows, Costs(narrow).work / self.work
        self.next_entry = float(np.delete(self._entries(), rows).max(initial=0))
        point = Point(self.point.theta[rows], self.point.value, self.point.gradient[rows])
        # A factor lasts along a lasso's path, but an L2 term outdates it at every alpha.
        lasts = len(rows) <= FEW or (self.steps > 1 and objective.l1_ratio == 1)
        walks = lasts and self.may_walk and suits_walk(narrow, trace.settings, self.steps)
        if is_text or (self._pays_to_sweep(narrow, likely) and not walks):
            self.coordinates = CoordinatePath(narrow, point)
        elif self.steps > 1 and suits_normal_equations(narrow, 6 * self.steps * self.work):
            narrow.source = NormalEquations(narrow)
            self.passes, self.share = self.passes + self.share, 0.0
        elif self.steps > 1 and self.block and not (walks or narrow.loss.is_squared):
            # With it, a last step is seldom long enough to need a pass of its own.
            narrow.whole = MemorySource(self.block)
            narrow.whole.longest_row = longest_row(self.block.design)
        self.rule = ProximalNewton(narrow, self.steps, is_small=self.work < _SMALL)
        self.rule.point = point

    def _pays_to_copy(self, rows: np.ndarray, alpha: float) -> bool:
        objective, census = self.objective, self.objective.census
        if not objective.source.resident or 2 * len(rows) > objective.shape[0]:
            return False
        if suits_normal_equations(objective, self.steps * self.work / 2):
            return False
        # A copy and its check cost three passes, which one fit repays only if nothing is lacking.
        is_large = self.steps == 1 and 8 * len(rows) > objective.shape[0]
        if is_large and (not objective.n_dense or np.sum(self._entries() > alpha) > len(rows)):
            return False
        share = _COPY_SHARE_ON_A_PATH if self.steps > 1 else _COPY_SHARE
        room = share * census.n_rows * objective.n_dense + max(census.n_stored, _SMALL_COPY)
        return bool(census.n_rows * rows.searchsorted(objective.n_dense) <= room)

    def _pays_to_sweep(self, narrow: Objective, likely: int) -> bool:
        """Coordinate descent wins once a Hessian would be about as large as its columns."""
        if not self.may_sweep or narrow.n_columns * narrow.shape[1] <= 100:
            return False
        if narrow.loss.is_softmax:  # its Hessian is dear, but so is a copy of a large X
            is_light = narrow.census.n_rows * narrow.n_dense <= 5 * _SMALL_COPY
            return is_light or likely * narrow.shape[1] > MAX_UNITS
        work = Costs(narrow).work * (likely / narrow.shape[0] if self.steps == 1 else 1)
        return 8 * likely**2 > min(work, MAX_UNITS**2)

    def _try_quickly(self, alphas: list[float], traces: list[Trace], rough: bool) -> list[Ending]:
        """Endings for the first alphas by one of the quick methods, each of which may give up."""
        rule, first = self.rule, traces[0]
        narrow, most_steps = rule.objective.with_alpha(0.0), first.limit - first.iterations
        allowed = max(first.allowed_error, rough * ROUGH)
        if self.coordinates:
            if found := self.coordinates.solve(alphas, allowed, most_steps):
                self.passes += self.share * self.coordinates.spent()
            else:
                theta = np.zeros(self.objective.shape)
                theta[self.rows] = self.coordinates.theta
                self.point = self.objective.with_alpha(0.0).at(theta)
                self.next_entry, self.may_sweep = np.inf, False
        elif self.may_walk and suits_walk(narrow, first.settings, self.steps):
            if found := walk_from(narrow, rule.point.theta, alphas, allowed, most_steps):
                rule.objective, rule.point = narrow, narrow.at(found[-1].theta)
            self.may_walk = len(found) == len(alphas)
            self.passes += self.share * narrow.passes
        else:
            return []
        return [own.ending(trace) for own, trace in zip(found, traces, strict=False)]

    def _descend(self, alphas: list[float], traces: list[Trace], rough: bool) -> list[Ending]:
        """The shared loop, from the last point whose gradient is known: its first step is free."""
        rule, endings = self.rule, []
        for alpha, trace in zip(alphas, traces, strict=True):
            point = repriced(rule.objective, rule.point, alpha - rule.objective.alpha)
            rule.objective, allowed = rule.objective.with_alpha(alpha), trace.allowed_error
            trace.allowed_error = max(allowed, rough * ROUGH)
            is_free, is_separated = self.scales[self.rows] == 0, self.separating is not None
            ending = descend(rule.objective, rule, point, trace, rough=rough or is_separated)
            if ending.outcome is Outcome.SEPARATED and not is_separated:
                self.separating = ending.theta[is_free]
            if self.separating is not None:  # at every alpha, so each must start them anew
                ending, theta = ending._replace(outcome=Outcome.SEPARATED), ending.theta.copy()
                theta[is_free] = self.separating
                rule.model, rule.point = None, rule.objective.at(theta)
            endings.append(ending)
            trace.allowed_error = allowed
            self.passes += self.share * rule.objective.passes
            if self.passes > 8:  # too much to lose to a failed check
                break
        return endings

    def _check(self, alphas: list[float], endings: list[Ending], rough: bool) -> list[Ending]:
        """The endings before the first at which a column outside should have entered."""
        objective, outputs = self.objective, self.objective.shape[1]
        values, gradients = self._points([ending.theta for ending in endings])
        scales, self.passes = self.scales.copy(), self.passes + 1
        scales[self.rows] = 0
        sound, before = [], self.next_entry
        for place, (alpha, ending) in enumerate(zip(alphas, endings, strict=False)):
            own, theta = slice(place * outputs, (place + 1) * outputs), np.zeros(objective.shape)
            theta[self.rows] = ending.theta
            self.next_entry = float((np.abs(gradients[:, own]).T * scales).max())
            unfinished = rough or self.next_entry > alpha * SLACK
            if unfinished and ending.outcome in (Outcome.CONVERGED, Outcome.STALLED):
                break
            sound.append(ending._replace(theta=theta))
        self.point = Point(theta, values[place], np.ascontiguousarray(gradients[:, own]))
        if alpha < self.checked_alpha and before * self.next_entry:
            drift = np.log(self.next_entry / before) / np.log(alpha / self.checked_alpha)
            self.drift = min(max(drift, 0), 1)
        self.checked_alpha = alpha
        return sound

    def _points(self, thetas: list[np.ndarray]) -> tuple[list[float], np.ndarray]:
        """The loss at narrow thetas, and its gradients over all columns, in one pass over X."""
        objective, whole, values = self.objective, self.objective.source.resident, []
        assert self.block
        assert whole
        shares = self.block.design.scores(*objective.split(np.hstack(thetas)))
        for part in np.hsplit(shares, len(thetas)):
            scores = part if whole.offset is None else part + whole.offset
            part[:], value = loss_of_scores(objective, whole, scores)
            values.append(value)
        return values, correlations(whole.design, shares)[: objective.shape[0]]


def _is_like_text(objective: Objective) -> bool:
    """Many sparse columns and long rows, for which a Hessian costs many passes."""
    n_rows, n_stored = objective.census[:2]
    is_broad = objective.n_columns - objective.n_dense > FEW
    return is_broad and n_stored > n_rows * (10 + objective.n_dense / 4)
