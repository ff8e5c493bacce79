"""Solutions along a sequence of penalties, each started from those before it."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby

import numpy as np

from ogive.core.memory import require_bytes
from ogive.core.parallel import serial_blas
from ogive.objective.curvature import Curvature
from ogive.objective.objective import Coefficients, Objective
from ogive.objective.restriction import unpenalised
from ogive.solvers.lasso.compiled_walk import walk
from ogive.solvers.lasso.screening import Screen
from ogive.solvers.report import Settings, Solution, Trace, promised_error
from ogive.solvers.solve import solve

_LEAST_L1_RATIO = 1e-3  # below, the model is still far from 0 long after its first column enters


def default_alphas(
    objective: Objective, count: int = 100, min_ratio: float | None = None
) -> np.ndarray:
    """A falling geometric grid, from the model with no penalised column to a nearly free one.

    With an L1 term it starts at the least alpha that holds every penalised coefficient at 0.
    """
    with serial_blas:
        if objective.l1_ratio >= _LEAST_L1_RATIO:
            top = _entry_threshold(objective) / objective.l1_ratio
            ratio = 1e-4 if objective.census.total_weight > objective.n_columns else 1e-2
        else:
            top, ratio = _ridge_range(objective)
    return (top or 1.0) * np.geomspace(1, min_ratio or ratio, count)


def follow(
    objective: Objective, alphas: Iterable[float], settings: Settings | None = None
) -> Iterator[Solution]:
    """Solve at each alpha in turn, on demand. Falling alphas are the fastest order."""
    settings, screen, start = settings or Settings(), None, None
    for has_l1, group in groupby(alphas, lambda alpha: bool(alpha and objective.l1_ratio)):
        steps = [float(alpha) for alpha in group]
        is_screened = has_l1 and settings.solver == "auto" and objective.factors.any()
        solutions = walk(objective, steps, settings, start) if is_screened else []
        while steps:
            if not is_screened:
                solutions = [solve(objective.with_alpha(steps[0]), settings, start)]
            elif not solutions:
                screen = screen or _first_screen(objective.with_alpha(steps[0]), start, len(steps))
                solutions = _screened(screen, steps, settings)
            yield from solutions
            start, steps, solutions = solutions[-1][:2], steps[len(solutions) :], []


def _first_screen(objective: Objective, start: Coefficients | None, steps: int) -> Screen:
    require_bytes(8 * 16 * objective.size, f"a path of {objective.size:,} coefficients")
    with serial_blas:
        return Screen(objective, start and objective.at(objective.parameters(*start)), steps)


def _screened(screen: Screen, alphas: list[float], settings: Settings) -> list[Solution]:
    """Solutions for one or more of the first alphas."""
    objective, solutions = screen.objective, []
    size = objective.n_columns * objective.shape[1]
    new_trace = partial(Trace, settings, settings.allowed_error(size), promised_error(size))
    with serial_blas:
        for ending, trace, passes in screen.advance(alphas, new_trace):
            objective.passes, trace.solver = passes, "proximal-newton"
            solutions.append(trace.conclude(objective, ending))
    return solutions


def _entry_threshold(objective: Objective) -> float:
    """The largest gradient, over its factor, at the best model without the penalised columns."""
    factors = objective.factors[: objective.n_columns]
    free, theta = np.flatnonzero(factors == 0), objective.null_model()
    margin = 1.0
    if len(free) or (objective.intercept and objective.census.n_offset_blocks):
        fitted = solve(unpenalised(objective, free), Settings(tol=1e-7))
        coef = np.zeros((objective.n_columns, objective.shape[1]))
        coef[free] = fitted.coef
        # A fit finds those columns' values only nearly, which must not tip another one in.
        theta, margin = objective.parameters(coef, fitted.intercept), 1.001
    gradient = objective.with_alpha(0.0).at(theta).gradient[: objective.n_columns]
    objective.require_finite(gradient)
    return margin * float((np.abs(gradient) / np.where(factors, factors, np.inf)).max(initial=0))


def _ridge_range(objective: Objective) -> tuple[float, float]:
    """An L2 penalty matters where it is near the loss's curvature, so the grid spans that."""
    sums, squares = Curvature(objective, objective.null_model()).moments().mean(axis=2)
    objective.require_finite(squares)
    spreads = squares[:-1] - objective.intercept * sums[:-1] ** 2 / sums[-1]
    factors = objective.factors[: objective.n_columns, 0]
    real = (factors > 0) & (spreads > 1e-12 * squares[:-1])
    if not real.any():
        return 1.0, 1e-4
    bends, weight = spreads[real] / factors[real], objective.census.total_weight
    top = 10 * bends.sum()
    bottom = 1e-4 * bends.min() if weight > len(bends) else 1e-2 * bends.sum() / weight
    return top, bottom / top
