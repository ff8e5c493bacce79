"""The L1 path of a small problem, in one call of a kernel."""

import time
from collections.abc import Sized
from functools import partial

import numpy as np

from ogive.core.block import Block
from ogive.core.columns import write_columns
from ogive.core.parallel import map_ordered, serial_blas
from ogive.core.storage import to_scipy
from ogive.kernels import walk as kernels
from ogive.kernels.gram import new_tile
from ogive.kernels.quadratic import BALANCED, ROUGH, ActiveSet
from ogive.objective.costs import Costs
from ogive.objective.objective import Coefficients, Objective
from ogive.objective.restriction import NormalEquations
from ogive.objective.working_set import suits_normal_equations
from ogive.solvers.lasso.found import Found
from ogive.solvers.lasso.gram_model import GramModel
from ogive.solvers.report import Outcome, Report, Settings, Solution, Step, Trace

_WORTH_ROUNDING = 200  # columns: float32 halves the time of X'X, and costs a pass to confirm
FEW = 256  # columns, whose Hessian costs next to nothing
_MOST_UNITS = 1000  # in the Hessian: beyond, Ctrl-C would wait for seconds
_WORTH_A_THREAD, _MOST_STEPS = 4e4, 60


def suits_walk(objective: Objective, settings: Settings, steps: int) -> bool:
    """A free column could separate the classes, which takes the shared loop to tell."""
    width, outputs = objective.shape
    if outputs > 1 or settings.callback:
        return False
    if isinstance(objective.source, NormalEquations):
        return width <= _MOST_UNITS
    is_free = not (objective.loss.is_squared or objective.factors[: objective.n_columns].all())
    is_small = width * objective.census.n_rows <= (1.2e6 if steps > 1 else 2e5)
    is_dense = objective.n_columns - objective.n_dense <= FEW
    return bool(objective.source.resident and is_small and is_dense and not is_free)


def walk(
    objective: Objective, alphas: list[float], settings: Settings, start: Coefficients | None
) -> list[Solution]:
    """Solutions for the first alphas: none, unless the whole problem is small and plain."""
    theta = None if start is None else objective.parameters(*start)
    objective = objective.with_alpha(0.0)
    with serial_blas:
        found = walk_whole(objective, alphas, settings, theta) if len(alphas) > 2 else []
    if not found:
        return []
    coefs, intercepts = objective.uncentred(np.concatenate([own.theta for own in found], axis=1))
    passes, message, solutions = objective.passes / len(found), Outcome.CONVERGED.value, []
    for coef, intercept, (_, value, error, history) in zip(
        coefs.T[..., None], intercepts[:, None], found, strict=True
    ):
        steps, seconds = len(history) - 1, history[0].seconds
        report = Report(
            True, message, "proximal-newton", value, error, steps, passes, seconds, history
        )
        solutions.append(Solution(*objective.expand(coef, intercept), report))
    return solutions


def walk_whole(
    objective: Objective, alphas: list[float], settings: Settings, theta: np.ndarray | None
) -> list[Found]:
    """Walk on the normal equations where they are cheap, or on the rows where they are few."""
    if objective.shape[1] > 1 or settings.callback:
        return []
    own, allowed = objective.with_alpha(0.0), settings.allowed_error(objective.n_columns)
    theta = objective.null_model() if theta is None else theta
    run, found = partial(walk_from, own, theta, alphas, allowed, Trace(settings, allowed).limit), []
    budget = (4 + len(alphas) // 2) * Costs(own).work + 20 * own.census.n_stored
    if own.size <= _MOST_UNITS and suits_normal_equations(own, budget):
        if own.n_dense > _WORTH_ROUNDING and allowed > 1e-7:
            own.source = NormalEquations(own, np.float32)
            found, own.passes = _confirmed(objective, own, alphas, run()), own.passes + 1
            own.source = objective.source
        if not found:
            own.source = NormalEquations(own)
    if not found and suits_walk(own, settings, len(alphas)):
        found = run()
    objective.passes += own.passes
    return found


def _confirmed(
    objective: Objective, rounded: Objective, alphas: list[float], found: list[Found]
) -> list[Found]:
    """What float32 sums gave, if the rows confirm it at the least alpha, where they err most."""
    if len(found) < len(alphas):
        return []
    priced, last = rounded.with_alpha(min(alphas)), found[np.argmin(alphas)]
    point = objective.with_alpha(priced.alpha).at(last.theta)
    model = GramModel(priced, point, np.arange(priced.size))
    model.form(priced, point)
    gap = model.step(priced, point, 0.0)[1]
    is_near = max(1e3 * gap, abs(point.value - last.value)) < 1e-6 * point.value
    return found if is_near and model.solvers[0].independence() > 1e-4 else []


def walk_from(
    objective: Objective, theta: np.ndarray, alphas: list[float], allowed: float, most_steps: int
) -> list[Found]:
    """Solve from theta for each alpha in turn, until one needs the shared loop."""
    z, shift = _columns(objective)
    is_long = len(alphas) >= 6 and z.size > _WORTH_A_THREAD and objective.source.resident
    middle = (2 * len(alphas) + 2) // 3 if is_long else len(alphas)  # later steps cost more
    run = partial(_stretch, objective, z, theta, shift, allowed, most_steps)
    first, *rest = map_ordered(run, [own for own in (alphas[:middle], alphas[middle:]) if own])
    found = first + rest[0] if rest and len(first) == middle else first
    objective.passes += bool(objective.source.resident) * sum(len(f.history) - 1 for f in found)
    return found


def walk_sums(
    objective: Objective, sums: np.ndarray, alphas: np.ndarray, settings: Settings
) -> np.ndarray | None:
    """(alphas, p, 1) coefficients from any rows' centred means of Z'Z, for Z = [X, 1, y].

    It spares cross-validation the cost of reports. None, unless the kernel settles them all.
    """
    width, allowed = objective.n_columns, settings.allowed_error(objective.n_columns)
    if objective.shape[1] > 1 or width > _MOST_UNITS or settings.solver != "auto":
        return None
    thetas = _call(
        objective, None, sums, np.zeros(width), alphas, Trace(settings, allowed).limit, allowed
    )[0]
    return thetas[..., None] if len(thetas) == len(alphas) else None


def _columns(objective: Objective) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's `z`, and the point that it measures theta from."""
    source, shift = objective.source, np.zeros(objective.shape)
    if isinstance(source, NormalEquations):
        shift[objective.n_columns :] = source.shift
        return source.sums / objective.census.total_weight, shift
    assert source.resident
    design = source.resident.design
    z = new_tile(len(shift), design.n_rows, np.dtype(float))
    write_columns(design, z[: design.n_dense])
    if design.sparse:
        z[design.n_dense : design.n_columns, : design.n_rows] = to_scipy(design.sparse).T.toarray()
    z[design.n_columns :] = 1
    return z, shift


def _stretch(
    objective: Objective, z: np.ndarray, theta: np.ndarray, shift: np.ndarray,
    allowed: float, most_steps: int, alphas: list[float],
) -> list[Found]:  # fmt: skip
    started, block, start = time.perf_counter(), objective.source.resident, (theta - shift)[:, 0]
    thetas, facts, lines = _call(objective, block, z, start, alphas, most_steps, allowed)
    seconds, found = (time.perf_counter() - started) / max(len(thetas), 1), []
    noted = lines[:, : int(facts[:, 2].max(initial=0)) + 1].tolist()
    for new, own, (value, error, steps) in zip(
        thetas[..., None] + shift, noted, facts.tolist(), strict=False
    ):
        pairs = enumerate(own[: int(steps) + 1])
        history = [Step(k, level, norm, 1.0, seconds) for k, (level, norm) in pairs]
        found.append(Found(new, value, error, history))
    return found


def _call(
    objective: Objective, block: Block | None, z: np.ndarray, theta: np.ndarray, alphas: Sized,
    most_steps: int, allowed: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """The thetas that the kernel settled, and its facts and history for each."""
    width, ratio, room = len(theta), objective.l1_ratio, min(len(theta), _MOST_UNITS)
    # The share of its threshold by which a gradient may miss, before the last step.
    balanced = np.inf if allowed >= ROUGH else 1e-3 if width <= FEW else BALANCED
    targets, weights, offset, bends, formed = np.ones((5, block.design.n_rows if block else 0))
    if block:
        targets[:], weights[:] = block.targets[:, 0], block.weights / objective.census.total_weight
        offset[:] = 0 if block.offset is None else block.offset[:, 0]
    is_squared = objective.loss.is_squared
    reach = np.zeros(len(z)) if is_squared else np.maximum(z.max(axis=1), -z.min(axis=1))
    rows = kernels.Rows(
        is_squared, z, reach, targets, weights, offset, np.empty(len(targets) or len(z)),
        bends, formed, new_tile(room, min(len(targets), 512), np.dtype(float)),
    )  # fmt: skip
    units = kernels.Units(
        np.arange(width), theta, np.empty(width),
        ratio * objective.factors[:width, 0], (1 - ratio) * objective.factors[:width, 0],
    )  # fmt: skip
    thetas, facts = np.zeros((len(alphas), width)), np.empty((len(alphas), 3))
    lines = np.empty((len(alphas), min(most_steps + 1, _MOST_STEPS), 2))
    count = kernels.walk(
        rows, units, ActiveSet.of(np.empty((room, room))), np.array(alphas),
        allowed, balanced, thetas, facts, lines,
    )  # fmt: skip
    return thetas[:count], facts[:count], lines
