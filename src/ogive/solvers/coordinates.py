"""Coordinate descent along columns, for working sets whose Hessian is too large to form."""

import numpy as np

from ogive.core.columns import by_columns, select
from ogive.kernels import columns as kernels
from ogive.objective.objective import Objective, Point
from ogive.objective.working_set import by_unit, for_units, gram_epochs

_DEPTH = 5  # epochs between extrapolations


class ColumnModel:
    """Minimises the exact quadratic model, to the accuracy that its step deserves."""

    is_fresh = True

    def __init__(self, objective: Objective, units: np.ndarray) -> None:
        assert objective.source.resident
        self.units, self.is_spent = units, False
        # Once a step has cost as much as the Hessian would, the model is spent.
        self.patience = int(min(gram_epochs(objective, len(units)), 1000))
        outputs = objective.shape[1] if objective.loss.is_softmax else 1
        rows, self.classes = np.divmod(units, outputs)
        own = np.unique(rows[rows < objective.n_columns])
        self.x = by_columns(select(objective.source.resident.design, own))
        self.columns = np.where(rows < objective.n_columns, own.searchsorted(rows) + 1, 0)
        self.slowness = 10.0

    def step(self, objective: Objective, point: Point, enough: float) -> tuple[np.ndarray, float]:
        """The units' new values, and twice what they gain, with an allowance for stopping early."""
        assert objective.source.resident
        objective.passes += 1
        block = objective.source.resident.second_order(
            objective.loss, *objective.split(point.theta)
        )
        weights = block.weights / objective.census.total_weight
        shares = np.array(block.targets.T if objective.loss.is_softmax else [[]], order="C")
        curvatures = weights * shares if shares.size else weights[None]
        ridge = for_units(objective, objective.penalty)[self.units]
        thresholds = for_units(objective, objective.thresholds)[self.units]
        starts, gradients = (
            by_unit(objective, a)[self.units].T.copy() for a in (point.theta, point.gradient)
        )
        means, sums, bends, sizes = np.zeros((4, len(self.units)))
        bowl = kernels.Bowl(
            self.columns, self.classes, starts[0], gradients[0], ridge, thresholds,
            means, sums, bends, curvatures, shares,
        )  # fmt: skip
        kernels.measure(self.x, bowl, sizes)
        objective.require_finite(bends)
        if not objective.loss.is_squared:
            # Where curvature is slight, a full step for one rare column would spoil the step of
            # all. This lets none move its scores by much more than 3, and fades at the optimum.
            excess = np.maximum(np.abs(gradients[0]) - thresholds, 0) * (thresholds > 0)
            ridge += excess * bends / (3 * sizes + 1e-300)
        centred = objective.intercept and not shares.size
        if centred:  # the intercept follows each move at once, so that no column has to undo it
            means[:] = sums / sums[-1]
            bends[:] = np.maximum(bends - means * sums, 1e-14 * bends)
            bends[-1] = 0
        bends += ridge
        new, gap = starts.copy(), 0.0
        for start, gradient, x in zip(starts, gradients, new, strict=True):
            own = bowl._replace(start=start, gradient=gradient - means * gradient[-1])
            gap += self._minimise(objective, own, x, enough / len(new))
            if centred:
                x[-1] -= gradient[-1] / sums[-1] + means @ (x - start)
                gap += gradient[-1] ** 2 / sums[-1]
        return new.T, gap

    def _minimise(
        self, objective: Objective, bowl: kernels.Bowl, x: np.ndarray, enough: float
    ) -> float:
        everything = order = np.flatnonzero(bowl.bends > 0)
        pulls = np.zeros((len(bowl.curvatures) + bool(bowl.shares.size), bowl.curvatures.shape[1]))
        total, last, leap, history = 0.0, np.inf, 0.0, []
        epochs = 0
        while (epochs := epochs + 1) <= max(self.patience, 30):
            gain = max(kernels.sweep(self.x, bowl, order, x, pulls), 0.0)
            objective.passes += len(order) / objective.size
            total += gain
            # What is left is a geometric series, with a ratio that its first terms understate.
            left = gain * max(self.slowness, min(2 * gain / max(last - gain, 1e-300), 1e3))
            left += 3 * leap
            if 2 * total > enough:
                done = left <= max(0.03 * total, 0.02 * enough)
            else:  # the fit may end here, so slow directions get time to show themselves
                done = epochs > 2 * _DEPTH and left <= max(enough / 2 - total, 0.02 * enough)
            if done and order is everything:
                break
            history.append((x.copy(), pulls.copy()))
            leap *= 0.5
            if len(history) > _DEPTH:
                leap = _extrapolate(bowl, history, x, pulls, total)
                total += leap
                history.clear()
            whole = done or not history
            order, last = everything if whole else everything[x[everything] != 0], gain
        else:
            self.is_spent = True
        self.slowness = max(10.0, 0.7 * self.slowness, float(epochs))
        return 2 * (total + left)


def _extrapolate(
    bowl: kernels.Bowl, history: list[tuple[np.ndarray, np.ndarray]],
    x: np.ndarray, pulls: np.ndarray, total: float,
) -> float:  # fmt: skip
    """Move to Anderson's mixture of the last iterates if it is lower, and return by how much."""
    iterates = np.array([point for point, _ in history])
    moves = np.diff(iterates, axis=0) * np.sqrt(bowl.bends)
    products = moves @ moves.T
    products += (1e-12 * products.trace() + 1e-300) * np.eye(_DEPTH)
    mixture = np.linalg.solve(products / products.trace(), np.ones(_DEPTH))
    mixture /= mixture.sum()
    new = x + mixture @ (iterates[1:] - x)
    new_pulls = np.zeros(pulls.shape)
    for share, (_, own) in zip(mixture, history[1:], strict=True):
        new_pulls += share * own
    step = new - bowl.start
    bend = np.sum(new_pulls[: len(bowl.curvatures)] ** 2 / (bowl.curvatures + 1e-300))
    if bowl.shares.size:
        bend -= np.sum(new_pulls[-1] ** 2 / (bowl.curvatures.sum(axis=0) + 1e-300))
    bend += bowl.ridge @ step**2 - (bowl.means @ step) * (bowl.sums @ step)
    rise = bowl.gradient @ step + 0.5 * bend + bowl.thresholds @ (np.abs(new) - np.abs(bowl.start))
    if not -rise > total:
        return 0.0
    x[:], pulls[:] = new, new_pulls
    return float(-rise - total)
