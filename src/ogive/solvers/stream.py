"""Stochastic gradient descent on rows that keep arriving. No row is kept."""

import math
import time
from typing import NamedTuple

import numpy as np

from ogive.core.memory import require_bytes
from ogive.core.parallel import serial_blas
from ogive.errors import InputError
from ogive.objective.objective import Coefficients, Objective
from ogive.solvers.gradient import BLOW_UP, first_theta
from ogive.solvers.methods import SGD
from ogive.solvers.report import Outcome, Report, Settings, Solution, Step
from ogive.solvers.scaling import Layout, Sizes, greatest_curvature
from ogive.solvers.walker import Walker

_MEMORY = 30_000  # rows; the step that suits so many follows a drift and is not too noisy
_HISTORY = 1000  # lines kept of a stream that may never end


class Stream(NamedTuple):
    """What one chunk hands to the next. A whole fit hands on only its rows and their weight."""

    n_rows: int = 0
    weight: float = 0.0
    layout: Layout | None = None
    sizes: Sizes | None = None
    lead: Coefficients | None = None
    """The last iterate less the average, which is the model."""
    history: tuple[Step, ...] = ()
    batch_size: int = 0
    batches: int = 0
    averaged: float = 0.0


def learn(
    objective: Objective, settings: Settings, start: Coefficients | None, stream: Stream
) -> tuple[Solution, Stream]:
    """One pass over a chunk. Nothing given is changed, so a chunk that fails costs nothing."""
    method = settings.method if isinstance(settings.method, SGD) else SGD()
    if objective.has_l1 or method.validation:
        raise InputError("partial_fit takes no L1 penalty, and holds out no rows for validation")
    require_bytes(100 * objective.size, f"a model of {objective.size:,} coefficients")
    started, count = time.perf_counter(), stream.history[-1].iteration if stream.history else 0
    with serial_blas, np.errstate(over="ignore", invalid="ignore"):
        walker, stream = _resume(objective, method, stream)
        # One chunk may hold one class, and its mean is then no guide to the intercept.
        from_mean = method.scale and objective.loss.is_squared
        before = start or objective.uncentred(first_theta(objective, None, from_mean))
        walker.move_to(*(_mix(before, 1, stream.lead, 1) if stream.lead else before))
        step = walker.first_step(stream.n_rows if method.schedule == "adaptive" else _MEMORY)
        walker.walk(step, np.random.default_rng([settings.seed, count]))
        model, lead, averaged = walker.last(), None, stream.averaged + walker.averaged
        if method.average:
            last, share = model, walker.averaged / averaged
            model = _mix(before, 1 - share, walker.average(), share)
            lead = _mix(last, 1, model, -1)
        point = objective.at(objective.parameters(*model))
    outcome = Outcome.STREAMING
    if (
        method.step
        and not point.value <= BLOW_UP * objective.at(0 * objective.null_model()).value + 1
    ):
        outcome, model, lead = Outcome.STEP_TOO_LARGE, before, None
        point = objective.at(objective.parameters(*model))
    objective.require_finite(point.value)
    seconds = time.perf_counter() - started + (stream.history[-1].seconds if count else 0)
    line = Step(
        count + 1, point.value, objective.gradient_norm(point), walker.last_step(step), seconds
    )
    if settings.callback:
        settings.callback(line, model[0].copy(), model[1].copy())
    history = (*stream.history[1 - _HISTORY :], line)
    report = Report(
        converged=False, message=outcome.value, solver=method.name, objective=point.value,
        error=math.nan, iterations=line.iteration, passes=3, seconds=seconds, history=list(history),
    )  # fmt: skip
    stream = stream._replace(lead=lead, history=history, batches=walker.batches, averaged=averaged)
    return Solution(*model, report), stream


def _resume(objective: Objective, method: SGD, stream: Stream) -> tuple[Walker, Stream]:
    """A walker over the chunk, scaled by all the rows so far."""
    block = objective.whole.resident
    assert block
    layout = stream.layout or Layout(block, objective.intercept, method.scale)
    walker = Walker(objective, block, method, layout)
    walker.batch_size = method.batch_size or stream.batch_size or walker.batch_size
    sizes = Sizes.of(walker.block, greatest_curvature(objective.loss))
    objective.require_finite([sizes.gram.sum(), sizes.columns.sum()])
    if stream.sizes:
        sizes = sizes.plus(stream.sizes)
    else:  # the steps of an earlier fit count as if they had been taken here
        batches = stream.n_rows // walker.batch_size
        stream = stream._replace(batches=batches, averaged=batches * (batches + 1) / 2)
    walker.rescale(sizes, max((len(sizes.gram) / sizes.n_rows) ** 2, 1e-9))
    walker.batches = stream.batches
    return walker, stream._replace(
        n_rows=stream.n_rows + len(walker.visited),
        weight=stream.weight + objective.census.total_weight,
        layout=layout,
        batch_size=walker.batch_size,
        sizes=sizes,
    )


def _mix(left: Coefficients, a: float, right: Coefficients, b: float) -> Coefficients:
    return a * left[0] + b * right[0], a * left[1] + b * right[1]
