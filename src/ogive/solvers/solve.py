"""The way in: which solver serves which problem, and where it starts."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ogive.core.memory import require_bytes
from ogive.core.parallel import serial_blas
from ogive.errors import ConvergenceWarning, InputError
from ogive.objective.costs import MAX_FACTOR, Costs
from ogive.objective.narrowing import RowSpace, is_wide, narrowed
from ogive.objective.objective import Coefficients, Objective
from ogive.solvers import dual, preconditioners
from ogive.solvers.lasso.compiled_walk import walk_whole
from ogive.solvers.lasso.screening import descend_screened
from ogive.solvers.lbfgs import QuasiNewton
from ogive.solvers.least_squares import solve_directly
from ogive.solvers.loop import descend
from ogive.solvers.newton import Newton, NewtonCG
from ogive.solvers.report import (
    Duals,
    Ending,
    Outcome,
    Report,
    Settings,
    Solution,
    Trace,
    promised_error,
)
from ogive.solvers.starts import Start, first_point, from_sample, good_start
from ogive.solvers.textbook.gradient import solve_by_gradient
from ogive.solvers.textbook.stochastic import solve_stochastically

_WIDE_PATIENCE = 1000  # iterations


def _direct(objective: Objective, start: Start, trace: Trace) -> Ending:
    return solve_directly(objective, trace)


def _dual(objective: Objective, start: Start, trace: Trace) -> Ending:
    descent = dual.DualDescent([objective], trace.allowed_error)
    if trace.duals:
        descent.resume(trace.duals, start)
    # Passes of a primal method are the more in number, the stiffer the problem.
    patience = Costs(objective).primal_fit() * min(max(descent.stiffness, 1) ** 0.5, 15)
    ending = dual.ascend(descent, trace, 300 if trace.settings.solver == "dual" else patience)
    if trace.duals:
        descent.save(trace.duals, ending)
    if ending.outcome is not Outcome.STALLED:
        return ending
    del descent
    trace.solver = _primal_choice(objective, Costs(objective))
    return SOLVERS[trace.solver].run(objective, ending.theta, trace)


def _lbfgs(objective: Objective, start: Start, trace: Trace) -> Ending:
    costs = Costs(objective)
    if start is None:
        start = from_sample(objective, costs)
    rule = QuasiNewton(objective, costs)
    return descend(objective, rule, good_start(objective, rule, start), trace)


def _newton(objective: Objective, start: Start, trace: Trace) -> Ending:
    rule = Newton(objective)
    return descend(objective, rule, good_start(objective, rule, start), trace)


def _newton_cg(objective: Objective, start: Start, trace: Trace) -> Ending:
    point = first_point(objective, start)
    if objective.loss.is_squared and not objective.alpha and start is None:
        # Scaling columns would change which solution is the shortest, so try without, first.
        rule = NewtonCG(objective, partial(preconditioners.diagonal, alike=True))
        point = objective.at(
            point.theta + rule.propose(point, 1e-20 * point.value, 1e-24).direction
        )
    return descend(objective, NewtonCG(objective), point, trace)


def _proximal_newton(objective: Objective, start: Start, trace: Trace) -> Ending:
    if found := walk_whole(objective, [objective.alpha], trace.settings, start):
        return found[0].ending(trace)
    start = start if start is not None else from_sample(objective, Costs(objective))
    point = None if start is None else first_point(objective, start)
    return descend_screened(objective, point, trace)


def _factorable(objective: Objective) -> bool:
    return Costs(objective).hessian_side <= MAX_FACTOR


class Solver(NamedTuple):
    run: Callable[[Objective, Start, Trace], Ending]
    vectors: int
    """Arrays the size of the coefficients that it holds at once."""
    serves: Callable[[Objective], bool] = lambda objective: True
    needs: str = ""
    takes_l1: bool = False


SOLVERS = {
    "gd": Solver(solve_by_gradient, 14),
    "sgd": Solver(
        solve_stochastically, 18, lambda it: bool(it.source.resident), "rows in the CPU's memory"
    ),
    "direct": Solver(
        _direct, 6, lambda objective: objective.loss.is_squared and _factorable(objective),
        f"the squared loss, and at most {MAX_FACTOR:,} columns",
    ),
    "newton": Solver(_newton, 6, _factorable, f"at most {MAX_FACTOR:,} coefficients"),
    "lbfgs": Solver(_lbfgs, 22),
    "newton-cg": Solver(_newton_cg, 13),
    "dual": Solver(_dual, 5, dual.suits, "sparse rows on the CPU, and one L2 penalty on them all"),
    "proximal-newton": Solver(
        _proximal_newton, 10, lambda objective: objective.has_l1, "an L1 penalty", takes_l1=True
    ),
}  # fmt: skip

# scikit-learn's other names. Its solvers share one optimum, so the fastest of ours stands in.
ALIASES = {"newton-cholesky": "newton"} | dict.fromkeys(
    ["liblinear", "newton-cd", "newton-cd-gram", "sag", "saga", "cholesky", "svd", "lsqr",
     "sparse_cg"], "auto"
)  # fmt: skip


def solve(
    objective: Objective,
    settings: Settings | None = None,
    start: Coefficients | None = None,
    duals: Duals | None = None,
) -> Solution:
    """Minimise an objective. It does not warn: pass the report to `warn_unless_converged`.

    The dual method cannot start from coefficients alone: it reads `duals`, and updates them.
    """
    settings = settings or Settings()
    name = ALIASES.get(settings.solver, settings.solver)
    if name != "auto" and name not in SOLVERS:
        raise InputError(f"solver must be 'auto' or one of {list(SOLVERS)}, not {name!r}")
    size = objective.n_columns * objective.shape[1]
    trace = Trace(settings, settings.allowed_error(size), promised_error(size))
    with serial_blas:
        as_given = name == "gd" or (settings.method and not settings.method.scale)
        narrow = objective if as_given else narrowed(objective)
        trace.duals = duals
        primal = duals.decline(objective.alpha, bool(start)) if duals else bool(start)
        trace.solver = _choice(narrow, primal) if name == "auto" else name
        solver = SOLVERS[trace.solver]
        if narrow.has_l1 and not solver.takes_l1:
            raise InputError(f"solver={name!r} takes no L1 penalty; 'auto' serves every problem")
        if not solver.serves(narrow):
            raise InputError(f"solver={name!r} needs {solver.needs}; 'auto' serves every problem")
        require_bytes(8 * (size + solver.vectors * narrow.size), objective.name)
        theta = None if start is None else narrow.parameters(*start)
        is_free = name == "auto" and settings.max_iter is None
        if is_free and is_wide(objective) and not isinstance(narrow.basis, RowSpace):
            return _run_wide(objective, narrow, theta, trace)
        return trace.conclude(narrow, solver.run(narrow, theta, trace))


def _run_wide(objective: Objective, narrow: Objective, theta: Start, trace: Trace) -> Solution:
    """A few sparse rows that prove hard are finished in their row space, where X is small."""
    limit, trace.limit = trace.limit, _WIDE_PATIENCE
    ending = SOLVERS[trace.solver].run(narrow, theta, trace)
    if ending.outcome is not Outcome.OUT_OF_ITERATIONS:
        return trace.conclude(narrow, ending)
    small, theta = narrowed(objective, is_hard=True), ending.theta
    if isinstance(small.basis, RowSpace):
        small.passes += narrow.passes
        narrow, theta = small, small.parameters(*narrow.coefficients(theta))
    trace.limit, trace.solver = limit, _choice(narrow, True)
    return trace.conclude(narrow, SOLVERS[trace.solver].run(narrow, theta, trace))


def warn_unless_converged(report: Report) -> None:
    if not report.converged:
        warnings.warn(f"The fit did not converge: {report.message}.", ConvergenceWarning, 3)


def _choice(objective: Objective, warm: bool) -> str:
    if objective.has_l1:
        return "proximal-newton"
    costs = Costs(objective)
    direct = costs.hessian() * min(1, costs.work / 1e6)  # a few milliseconds are worth every digit
    # The nearer X is to square, the worse its condition, and the more passes an iteration needs.
    squareness = min(costs.n_rows / costs.width, costs.width / costs.n_rows)
    if objective.loss.is_squared and direct < (
        70 + 200 * squareness**2 if objective.alpha else 5000
    ):
        return "direct"
    wide = costs.hessian() > 10 and costs.hessian_side > 500
    if wide and not warm and costs.favour_dual() and dual.suits(objective):
        return "dual"
    return _primal_choice(objective, costs)


def _primal_choice(objective: Objective, costs: Costs) -> str:
    """L-BFGS needs fewer passes, unless its many long vectors cost more than they do."""
    if costs.work < 1.3e5 and costs.hessian_side <= 100:  # Python's overhead is most of a pass
        return "newton"
    shortest = objective.loss.is_squared and not objective.alpha
    return "lbfgs" if costs.work > 20 * objective.size and not shortest else "newton-cg"
