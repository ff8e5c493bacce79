"""A held-out curve can be level, or rise, for many powers of ten before it falls again.

Columns in small units and the difference of two near copies count only under a far fainter penalty
than the rest. The loss's gradient shows whether they have anything to say, with no fit.
"""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ogive.objective.curvature import Curvature
from ogive.objective.objective import Objective
from ogive.tuning.first_guess import first_guess
from ogive.tuning.quadratic import Quadratic, model_cost
from ogive.tuning.trials import Findings, Trials

_MOST_LOOKS = 4
_CONVINCING = 8.0  # in Akaike's criterion
_AFFORDABLE = 100  # passes


class Directions(NamedTuple):
    """Each direction is held near 0 by penalties above its `onset`. Set free, it would lower the
    mean loss by its `gain`, and be charged `price` in Akaike's criterion."""

    onsets: np.ndarray
    gains: np.ndarray
    price: float


def with_second_looks(
    search: Callable[[float], tuple[float, Trials, Directions]], start: float, n_rows: float
) -> Findings:
    """Search from `start`, and again from wherever directions that it held at 0 promise more."""
    alpha, trials, directions = search(start)
    for _ in range(_MOST_LOOKS):
        loss, least = trials.jury.loss, trials.tried[trials.best].value
        noise = 2 * least / loss.n_outputs if loss.is_squared else 1.0
        start = _promising(directions, alpha / 3, 2 * n_rows / max(noise, 1e-300))
        if not 0 < start < trials.tried[0].alpha / 2:
            break
        fainter, others, directions = search(start)
        trials.add(others.tried)
        if not others.tried[others.best].value < least:
            break
        alpha = fainter
    return alpha, trials


def _promising(directions: Directions, below: float, scale: float) -> float:
    """A penalty that frees those directions which are worth their price together, or else 0."""
    onsets, gains, price = directions
    held = np.flatnonzero((onsets > 0) & (onsets < below))
    held = held[np.argsort(-onsets[held])]
    worth = np.cumsum(scale * gains[held] - price)
    return float(onsets[held[worth.argmax()]]) / 10 if worth.max(initial=0) > _CONVINCING else 0.0


def by_eigenvectors(model: Quadratic) -> Directions:
    bends = np.maximum(1 - model.shares, 1e-14)
    onsets = model.objective.alpha * bends / np.maximum(model.shares, 1e-14)
    return Directions(onsets, 0.5 * (model.slope**2).sum(axis=1) / bends, 2 * len(model.slope.T))


@np.errstate(all="ignore")
def directions_at(objective: Objective, theta: np.ndarray) -> Directions:
    """Where the Hessian is too dear, its diagonal must do. That misses near copies."""
    count, ratio, smooth = objective.n_columns, objective.l1_ratio, copy.copy(objective)
    smooth.l1_ratio = 0.0
    if model_cost(objective) < _AFFORDABLE:
        model = Quadratic(smooth.with_alpha(first_guess(objective)[1]), theta)
        onsets, gains, price = by_eigenvectors(model)
    else:
        slopes = smooth.with_alpha(0.0).at(theta).gradient[:count]
        sums, squares = Curvature(objective, theta).moments()
        bends = squares[:-1] - objective.intercept * sums[:-1] ** 2 / sums[-1]
        gains = np.where(bends > 1e-12 * squares[:-1], 0.5 * slopes**2 / bends, 0).sum(axis=1)
        onsets = bends.mean(axis=1) / objective.factors[:count, 0]
        # An L1 penalty lets in the likeliest of all columns first.
        price = 2 * (objective.shape[1] + objective.has_l1 * math.log(count))
    # L2 yields to a direction's curvature, and L1 to its slope.
    onsets = np.fmin(onsets / (1 - ratio), np.sqrt(2 * gains * onsets) / ratio)
    return Directions(onsets, gains, price)
