"""Where a descent starts. A good start saves passes, and a bad one cannot change the answer."""

import numpy as np

from ogive.objective.costs import Costs
from ogive.objective.objective import Objective, Point
from ogive.solvers.lasso.proximal_newton import ProximalNewton
from ogive.solvers.lbfgs import QuasiNewton
from ogive.solvers.loop import descend
from ogive.solvers.newton import Newton
from ogive.solvers.report import Settings, Trace

Start = np.ndarray | None


def first_point(objective: Objective, start: Start) -> Point:
    """The given start, unless the model with no coefficients is better."""
    if start is not None:
        if objective.loss.is_softmax and not objective.has_l1:
            start = start - start.mean(axis=1, keepdims=True)
        point = objective.at(start)
        if point.value <= objective.null_value():
            return point
    point = objective.at(objective.null_model())
    objective.require_finite(point.value)
    return point


def from_sample(objective: Objective, costs: Costs) -> Start:
    """The optimum of a sample of tall data saves the first few passes. Only they can confirm it."""
    census, loss = objective.census, objective.loss
    means = census.target_totals / census.total_weight
    rarest = 0.5 if loss.is_squared else min(means.min(), 1 - means.max())
    every = min(int(census.n_rows * rarest / (50 * costs.width + 1000)), 63) - 1 | 1
    # A sample misses rare sparse columns, so only dear passes make it worth taking for them.
    misleads = objective.n_columns > objective.n_dense and (loss.is_softmax or not costs.toll)
    if every < 7 or costs.work < 4e6 or misleads:
        return None
    sample = objective.sample(every)
    if not sample.census.total_weight:
        return None
    noise = sample.size / sample.census.n_rows  # about how far its optimum is from the true one
    trace = Trace(Settings(max_iter=15), noise)
    if sample.has_l1:
        ending = descend(
            sample, ProximalNewton(sample), first_point(sample, None), trace, rough=True
        )
    else:
        rule = QuasiNewton(sample, Costs(sample))
        ending = descend(sample, rule, good_start(sample, rule, None), trace, rough=True)
    objective.passes += sample.passes / every
    return ending.theta


def good_start(objective: Objective, rule: Newton | QuasiNewton, start: Start) -> Point:
    """`first_point`, or with no start the discriminant, if that is better."""
    point = first_point(objective, start)
    plain = objective.intercept and not (
        objective.census.n_offset_blocks or objective.loss.is_squared
    )
    if start is None and plain and rule.sees_correlations:
        step = rule.propose(point, np.inf).direction
        other = objective.at(np.ascontiguousarray(_discriminant(objective, point, step)))
        return other if other.value < point.value else point
    return point


def _discriminant(objective: Objective, null: Point, step: np.ndarray) -> np.ndarray:
    """Fisher's linear discriminant, which is the optimum if the classes are normal.

    Newton's first step is the least squares fit of the labels, and has the same direction. It is
    too short by 1 - R^2, and R^2 is the slope along it.
    """
    freedom = max(objective.shape[1] - 1, 1)
    explained = min(-float(np.vdot(null.gradient, step)) / freedom, 0.8)
    theta = null.theta + step / (1 - explained)
    if not objective.loss.is_softmax:  # the boundary lies between the class means
        share = objective.census.target_totals / objective.census.total_weight
        theta[-1] += (share - 0.5) * explained / (1 - explained) / (share * (1 - share) + 1e-15)
    return theta
