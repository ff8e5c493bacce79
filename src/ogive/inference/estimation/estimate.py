"""The maximum-likelihood estimate, with what the rows cannot determine set apart."""

from dataclasses import dataclass, replace
from operator import methodcaller

import numpy as np

from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.loss import Loss, probabilities
from ogive.inference.estimation.information import (
    INVOLVED,
    NullSpace,
    Root,
    aliased_directions,
    inverse_root,
    null_space,
)
from ogive.inference.estimation.products import variances
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective
from ogive.solvers.line_search import line_search
from ogive.solvers.report import DEFAULT_TOL, Outcome, Settings, promised_error
from ogive.solvers.separation import Search, newton_step
from ogive.solvers.solve import solve
from ogive.sources.base import Source

_SOLVER_ERROR = 1e-12  # close enough that one Hessian serves the last step and the standard errors
_SETTLED = 3e-7  # a step that moves no score by more changes no curvature by more
# Newton's step d gives residuals r + v (x.d) that X' takes to exactly 0, with v <= |r|. If no score
# moves by 1 they keep their signs, which proves that nothing separates (Stiemke's lemma).
_OVERLAP = 0.01


@dataclass(frozen=True)
class Estimate:
    """Arrays are (outputs, columns + 1, ...), for centred columns with the intercept last.

    A softmax model has an output for each class but the last, whose score is 0.
    """

    loss: Loss
    centre: np.ndarray
    kept: np.ndarray  # for each column, whether it is in the model and not aliased
    beta: np.ndarray
    coef: np.ndarray  # the same for uncentred columns
    root: np.ndarray  # W, with W W' the inverse of the information
    delicate: bool
    total_loss: float
    outcome: Outcome
    aliasing: np.ndarray  # directions that change no row's score
    unbounded: np.ndarray  # directions that change those of separated rows only
    runaway: np.ndarray  # the simplest that separates, or zeros
    scales: np.ndarray  # the length of each column

    @property
    def rank(self) -> int:
        return int(self.kept.sum()) * len(self.beta)

    def uncentred(self, array: np.ndarray) -> np.ndarray:
        out = array.copy()
        out[:, -1] -= np.tensordot(self.centre, array[:, : len(self.centre)], (0, 1))
        return out

    def moved_by(self, directions: np.ndarray) -> np.ndarray:
        """Directions in the caller's coefficients, with what is only rounding set to 0."""
        scaled = np.abs(directions * self.scales[:, None])
        tidy = np.where(scaled > INVOLVED * scaled.max(axis=(0, 1)), directions, 0)
        moved = self.uncentred(tidy)
        terms = np.tensordot(np.abs(self.centre), np.abs(tidy[:, : len(self.centre)]), (0, 1))
        moved[:, -1] *= np.abs(moved[:, -1]) > 1e-8 * terms
        return moved

    def scores(self, block: Block) -> np.ndarray:
        """Of rows whose design is centred, as (n, outputs)."""
        return block.scores(self.beta[:, :-1].T, self.beta[:, -1])

    def means(self, scores: np.ndarray) -> np.ndarray:
        """The expected target; for softmax, the probability of every class."""
        if self.loss.is_softmax:
            return probabilities(np.c_[scores, np.zeros(len(scores))])
        return scores if self.loss.is_squared else probabilities(scores)[:, 1:]

    def residuals(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Targets less their means, as (n, outputs), and the means."""
        means = self.means(self.scores(block))
        if not self.loss.is_softmax:
            return block.targets - means, means
        return (block.targets == np.arange(len(self.beta))) - means[:, :-1], means

    def unit_leverage(self, design: Design, means: np.ndarray) -> np.ndarray:
        """What each row's leverage would be at weight 1, in a model with one output."""
        spread = variances(design, self.root[0], self.delicate)
        return spread if self.loss.is_squared else spread * means[:, 0] * (1 - means[:, 0])


class Columns:
    """The columns that a fit keeps: in `order`, each that those before it do not span."""

    def __init__(self, source: Source, loss: Loss, order: np.ndarray) -> None:
        self.width, self.loss = source.n_columns + 1, loss
        self.outputs = loss.n_outputs - loss.is_softmax
        intercept = source.n_columns in order
        self.centre = Objective(source, loss, intercept=intercept).centre
        self.places = np.sort(order)
        null = aliased_directions(self._select(source), intercept)
        self.scales = np.ones(self.width)
        self.scales[self.places] = null.scales
        self.aliasing = self.spread(np.kron(np.eye(self.outputs), null.basis))
        self.places = np.delete(self.places, null.pivots(self.places.searchsorted(order)))
        self.objective = Objective(self._select(source), loss, intercept=intercept)

    def _select(self, source: Source) -> Source:
        columns = self.places[self.places < source.n_columns]
        if len(columns) == source.n_columns:
            return source
        return source.derive(methodcaller("select", columns))

    def spread(self, flat: np.ndarray) -> np.ndarray:
        """From rows in the Hessian's order to (outputs, width, ...), with 0 for other columns."""
        out = np.zeros((self.outputs, self.width, flat.shape[1]))
        out[:, self.places] = flat.reshape(self.outputs, len(self.places), flat.shape[1])
        return out

    def estimate(self, theta: np.ndarray, root: Root, loss: float, outcome: Outcome) -> Estimate:
        if self.loss.is_softmax:
            theta = theta[:, :-1] - theta[:, -1:]
        beta = self.spread(theta.T.reshape(-1, 1))[..., 0]
        kept = np.isin(np.arange(self.width), self.places)
        estimate = Estimate(
            self.loss, self.centre, kept, beta, beta, self.spread(root.matrix), root.delicate,
            loss, outcome, self.aliasing, self.aliasing[..., :0], 0 * beta, self.scales,
        )  # fmt: skip
        return replace(estimate, coef=estimate.uncentred(beta))


def maximum_likelihood(columns: Columns) -> Estimate:
    objective = columns.objective
    if objective.loss.is_squared:
        return _least_squares(columns)
    coef, intercept, report = solve(objective, _tight(objective))
    polish = _Polish(columns, objective.parameters(coef, intercept))
    if not report.converged:
        polish.finds_more(newton_step(objective, polish.theta))
    return polish.finish()


def _least_squares(columns: Columns) -> Estimate:
    objective = columns.objective
    coef, intercept, report = solve(objective, _tight(objective))
    theta = objective.parameters(coef, intercept)
    root = inverse_root(Curvature(objective, theta))
    outcome = Outcome.CONVERGED if report.converged and root else Outcome.STALLED
    total = report.objective * objective.census.total_weight
    estimate = columns.estimate(theta, root or _no_root(len(theta)), total, outcome)
    estimate.coef[:, -1] = intercept  # the solver has more digits of it than theta can carry
    return estimate


def _no_root(size: int) -> Root:
    return Root(np.zeros((size, 0)), False)


class _Polish:
    """Newton's last steps. They settle whether an optimum exists, and give the information there.

    Where rows are separated, the steps go on in the limit, for the coefficients that have one.
    """

    def __init__(self, columns: Columns, theta: np.ndarray) -> None:
        self.columns, self.theta = columns, theta
        self.objective = columns.objective
        self.size = len(theta) * columns.outputs
        self.search: Search | None = None
        self.direction: np.ndarray | None = None
        self.null = NullSpace(np.empty((self.size, 0)), np.ones(self.size))
        self.free: np.ndarray | None = None
        self.exhausted = False

    def finish(self) -> Estimate:
        outcome, last, weight = Outcome.STALLED, np.inf, self.objective.census.total_weight
        for _ in range(50):
            objective = self.objective
            curvature, point = Curvature(objective, self.theta), objective.at(self.theta)
            root = inverse_root(curvature, self.free)
            matrix = (root or _no_root(self.size)).matrix
            score = weight * matrix.T @ curvature.flatten(point.gradient)
            step = np.ascontiguousarray(curvature.unflatten(-matrix @ score))
            moved = objective.movement(step) if root else np.inf
            if moved > _OVERLAP and not self.exhausted and self.finds_more(step):
                continue
            # In standard errors: rounding, or one far outlier, can keep the scores from settling.
            distance = float(np.linalg.norm(score))
            if root and (moved < _SETTLED or last / 2 <= distance < 1e-5):
                self.theta, outcome = self.theta + step, Outcome.CONVERGED
                break
            found = line_search(objective, point, step) if moved > _OVERLAP else None
            if found is None and not (root and (moved <= _OVERLAP or distance < 1e-5)):
                break
            self.theta, last = found[0].theta if found else self.theta + step, distance
        if outcome is not Outcome.CONVERGED or root is None:
            root = _no_root(self.size)
        return self._conclude(root, weight * point.value, outcome)

    def finds_more(self, step: np.ndarray) -> bool:
        """Look for separated rows. The first time, the way that the fit ran is usually enough."""
        found = None
        if self.search is None:
            self.search = Search(self.columns.objective)
            found = self.search.among(self.theta, step)
        if found is None:
            found, self.exhausted = self.search.widest(self.direction), True
        if found is None:
            return False
        self.direction, self.objective = found, self.search.limit(found)
        self.null = null_space(self.search.limit(found, offsets=False))
        self.free = np.delete(np.arange(self.size), self.null.pivots(np.arange(self.size)))
        return True

    def _conclude(self, root: Root, loss: float, outcome: Outcome) -> Estimate:
        if self.search is None or self.direction is None:
            return self.columns.estimate(self.theta, root, loss, outcome)
        estimate = self.columns.estimate(self.theta, root, loss, Outcome.SEPARATED)
        runaway = self.columns.spread(self.search.simplest(self.direction).T.reshape(-1, 1))
        unbounded = np.concatenate([self.columns.spread(self.null.basis), runaway], axis=2)
        return replace(estimate, unbounded=unbounded, runaway=runaway[..., 0])


def least_loss(source: Source, loss: Loss, order: np.ndarray) -> tuple[float, int]:
    """The summed loss and the rank of the model of some columns, which may be none."""
    if (order < source.n_columns).any():
        columns = Columns(source, loss, order)
        objective, rank = columns.objective, len(columns.places) * columns.outputs
    else:
        empty = source.derive(methodcaller("select", order[:0]))
        objective = Objective(empty, loss, intercept=len(order) > 0)
        rank = len(order) * (loss.n_outputs - loss.is_softmax)
    # The mean target is the best constant, unless an offset stands beside it.
    known = not objective.size or not (objective.n_columns or objective.census.n_offset_blocks)
    value = (
        objective.null_value() if known else solve(objective, _tight(objective)).report.objective
    )
    return value * objective.census.total_weight, rank


def _tight(objective: Objective) -> Settings:
    tol = DEFAULT_TOL * (_SOLVER_ERROR / promised_error(objective.size)) ** 0.5
    return Settings("direct" if objective.loss.is_squared else "auto", tol, max_iter=500)
