"""The L1 path of a small problem, in one call of a kernel."""

import time

import numpy as np

from ogive.core.parallel import serial_blas
from ogive.kernels import path as kernels
from ogive.kernels.gram import new_tile
from ogive.kernels.quadratic import ActiveSet
from ogive.objective.costs import Costs
from ogive.objective.objective import Coefficients, Objective
from ogive.objective.restriction import NormalEquations
from ogive.solvers.report import Outcome, Report, Settings, Solution, Step
from ogive.solvers.screening import suits_normal_equations

_MOST_COLUMNS, _MOST_ELEMENTS = 256, 1e6
_MOST_SUMMED = 1024  # columns of least squares: beyond, Ctrl-C would wait for seconds


def walk(
    objective: Objective, alphas: list[float], settings: Settings, start: Coefficients | None
) -> list[Solution]:
    """Solutions for the first alphas: none, unless the problem is small and plain."""
    is_watched = settings.callback or settings.max_iter is not None
    if len(alphas) < 3 or is_watched or not _suits(objective, len(alphas)):
        return []
    started, grid, ratio = time.perf_counter(), np.array(alphas), objective.l1_ratio
    theta = objective.null_model() if start is None else objective.parameters(*start)
    thetas, facts = np.empty((len(grid), len(theta))), np.empty((len(grid), 4))
    with serial_blas:
        rows, shift = _rows(objective)
        count = kernels.walk(
            rows, ActiveSet.of(np.empty((len(theta),) * 2)), theta[:, 0] - shift,
            np.outer(grid * (1 - ratio), objective.factors),
            np.outer(grid * ratio, objective.l1_factors),
            settings.allowed_error(objective.n_columns), thetas, facts,
        )  # fmt: skip
    coefs, intercepts = objective.uncentred((thetas[:count] + shift).T)
    seconds, message = (time.perf_counter() - started) / max(count, 1), Outcome.CONVERGED.value
    solutions = []
    for coef, intercept, (value, error, norm, steps) in zip(
        coefs.T[..., None], intercepts[:, None], facts[:count].tolist(), strict=True
    ):
        passes = 1 / count if objective.loss.is_squared else steps
        history = [Step(int(steps), value, norm, 1.0, seconds)]
        report = Report(
            True, message, "proximal-newton", value, error, int(steps), passes, seconds, history
        )
        solutions.append(Solution(*objective.expand(coef, intercept), report))
    return solutions


def _suits(objective: Objective, steps: int) -> bool:
    """A free column could separate the classes, which takes the shared loop to tell."""
    (width, outputs), n_rows = objective.shape, objective.census.n_rows
    if outputs > 1 or width > (_MOST_SUMMED if objective.loss.is_squared else _MOST_COLUMNS):
        return False
    if objective.loss.is_squared:
        budget = steps * Costs(objective).work / 2
        return width <= _MOST_COLUMNS or suits_normal_equations(objective, budget)
    is_free = not objective.l1_factors[: objective.n_columns].all()
    return bool(objective.source.resident and width * n_rows <= _MOST_ELEMENTS and not is_free)


def _rows(objective: Objective) -> tuple[kernels.Rows, np.ndarray]:
    """The kernel's view of the problem, and the point that it measures theta from."""
    width, total = objective.shape[0], objective.census.total_weight
    if objective.loss.is_squared:
        kept = np.append(np.arange(width), -1)
        z = NormalEquations(objective).sums[kept].take(kept, axis=1) / total
        vectors, shift = np.empty((5, 0)), objective.null_model()[:, 0]
    else:
        block = objective.source.resident
        assert block
        vectors, shift = np.zeros((5, block.design.n_rows)), np.zeros(width)
        z = new_tile(width, block.design.n_rows, np.dtype(float))
        for rows, tile in block.design.tiles("F"):
            z[:width, rows.start : rows.start + len(tile)] = tile.T[:width]
        vectors[0], vectors[1] = block.targets[:, 0], block.weights / total
        vectors[2] = 0 if block.offset is None else block.offset[:, 0]
    targets, weights, offset, bends, formed = vectors
    tile = new_tile(width, min(len(targets), 512), np.dtype(float))
    return kernels.Rows(z, targets, weights, offset, bends, formed, tile), shift
