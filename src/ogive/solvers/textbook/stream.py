"""Stochastic gradient descent on rows that keep arriving. No row is kept."""

import math
import time
from typing import NamedTuple

import numpy as np

from ogive.core import storage
from ogive.core.design import Design
from ogive.core.memory import require_bytes
from ogive.core.parallel import serial_blas
from ogive.errors import InputError
from ogive.objective.objective import Coefficients, Objective
from ogive.solvers.report import Outcome, Report, Settings, Solution, Step
from ogive.solvers.textbook.gradient import BLOW_UP, first_theta
from ogive.solvers.textbook.methods import SGD
from ogive.solvers.textbook.scaling import Layout, Sizes
from ogive.solvers.textbook.walker import Walker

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


class _Lesson(NamedTuple):
    model: Coefficients
    stream: Stream
    value: float
    gradient_norm: float
    step: float
    outcome: Outcome


def touched_columns(design: Design, settings: Settings, stream: Stream) -> np.ndarray | None:
    """The columns that a chunk's steps can change, if they are a small part of the model."""
    few = 2 * design.n_stored + 2000 < design.n_columns - design.n_dense
    if not (few and design.sparse and stream.layout and _method(settings).scale):
        return None
    touched = np.zeros(design.n_columns, bool)
    sparse = touched[design.n_dense :]
    touched[: design.n_dense + 1] = sparse[stream.layout.lifted] = True
    sparse[storage.compact(design.sparse).columns] = True
    return np.flatnonzero(touched)


def learn(
    objective: Objective, settings: Settings, start: Coefficients | None, stream: Stream,
    columns: np.ndarray | None = None,
) -> tuple[Solution, Stream]:  # fmt: skip
    """One pass over a chunk. A chunk that fails changes nothing; one that works uses up `stream`.

    The objective may have only the `touched_columns`, where all columns have one penalty.
    """
    method = _method(settings)
    if objective.has_l1 or method.validation:
        raise InputError("partial_fit takes no L1 penalty, and holds out no rows for validation")
    require_bytes(100 * objective.size, f"a model of {objective.size:,} coefficients")
    started, past = time.perf_counter(), stream.history
    count, seconds = (past[-1].iteration, past[-1].seconds) if past else (0, 0.0)
    random = np.random.default_rng([settings.seed, count])
    with serial_blas, np.errstate(over="ignore", invalid="ignore"):
        if columns is None or start is None:
            lesson = _walk(objective, method, start, stream, random)
        else:
            lesson = _walk_among(columns, objective, method, start, stream, random)
    seconds += time.perf_counter() - started
    line = Step(count + 1, lesson.value, lesson.gradient_norm, lesson.step, seconds)
    if settings.callback:
        settings.callback(line, lesson.model[0].copy(), lesson.model[1].copy())
    history = (*past[1 - _HISTORY :], line)
    report = Report(
        converged=False, message=lesson.outcome.value, solver=method.name, objective=lesson.value,
        error=math.nan, iterations=line.iteration, passes=3, seconds=seconds, history=list(history),
    )  # fmt: skip
    return Solution(*lesson.model, report), lesson.stream._replace(history=history)


def _method(settings: Settings) -> SGD:
    return settings.method if isinstance(settings.method, SGD) else SGD()


def _walk(
    objective: Objective, method: SGD, start: Coefficients | None, stream: Stream,
    random: np.random.Generator, n_sparse: int = 0,
) -> _Lesson:  # fmt: skip
    walker, stream = _resume(objective, method, stream)
    walker.n_sparse = n_sparse or walker.n_sparse
    # One chunk may hold one class, and its mean is then no guide to the intercept.
    from_mean = method.scale and objective.loss.is_squared
    before = start or objective.uncentred(first_theta(objective, None, from_mean))
    walker.move_to(*(_mix(before, 1, stream.lead, 1) if stream.lead else before))
    step = walker.first_step(stream.n_rows if method.schedule == "adaptive" else _MEMORY)
    walker.walk(step, random)
    model, lead, averaged = walker.last(), None, stream.averaged + walker.averaged
    if method.average:
        last, share = model, walker.averaged / averaged
        model = _mix(before, 1 - share, walker.average(), share)
        lead = _mix(last, 1, model, -1)
    point, outcome = objective.at(objective.parameters(*model)), Outcome.STREAMING
    if (
        method.step
        and not point.value <= BLOW_UP * objective.at(np.zeros(objective.shape)).value + 1
    ):
        outcome, model, lead = Outcome.STEP_TOO_LARGE, before, None
        point = objective.at(objective.parameters(*model))
    objective.require_finite(point.value)
    stream = stream._replace(lead=lead, batches=walker.batches, averaged=averaged)
    norm = objective.gradient_norm(point)
    return _Lesson(model, stream, point.value, norm, walker.last_step(step), outcome)


def _walk_among(
    columns: np.ndarray, objective: Objective, method: SGD, start: Coefficients, stream: Stream,
    random: np.random.Generator,
) -> _Lesson:  # fmt: skip
    """In the other columns the last iterate stands still, and the average draws nearer to it."""
    layout, sizes, lead = stream.layout, stream.sizes, stream.lead
    assert layout
    assert sizes
    sparse = columns[layout.n_dense :] - layout.n_dense
    narrow = stream._replace(
        layout=layout.among(sparse),
        sizes=sizes._replace(columns=sizes.columns[sparse]),
        lead=lead and (lead[0][columns], lead[1]),
    )
    before = start[0][columns], start[1]
    lesson = _walk(objective, method, before, narrow, random, len(sizes.columns))
    narrow, kept = lesson.stream, stream.averaged / lesson.stream.averaged
    assert narrow.sizes
    if lead and narrow.lead:
        coef = lead[0] * (1 - kept)
        leads = np.require(lead[0], requirements="W")
        leads -= coef
        coef += start[0]
        leads[columns], lead = narrow.lead[0], (leads, narrow.lead[1])
    else:
        coef, lead = start[0].astype(float), None
    coef[columns] = 0
    rest = float(np.vdot(coef, coef))
    coef[columns] = lesson.model[0]
    totals = np.require(sizes.columns, requirements="W")
    totals[sparse] = narrow.sizes.columns
    return lesson._replace(
        model=(coef, lesson.model[1]),
        stream=narrow._replace(
            layout=layout, sizes=narrow.sizes._replace(columns=totals), lead=lead
        ),
        value=lesson.value + objective.alpha * rest / 2,
        gradient_norm=math.hypot(lesson.gradient_norm, objective.alpha * math.sqrt(rest)),
    )


def _resume(objective: Objective, method: SGD, stream: Stream) -> tuple[Walker, Stream]:
    """A walker over the chunk, scaled by all the rows so far."""
    block = objective.whole.resident
    assert block
    layout = stream.layout or Layout(block, objective.intercept, method.scale)
    walker = Walker(objective, block, method, layout)
    walker.batch_size = method.batch_size or stream.batch_size or walker.batch_size
    sizes = own = walker.measure()
    if stream.sizes:
        sizes = sizes.plus(stream.sizes)
    else:  # the steps of an earlier fit count as if they had been taken here
        batches = stream.n_rows // walker.batch_size
        stream = stream._replace(batches=batches, averaged=batches * (batches + 1) / 2)
    walker.rescale(sizes, max((len(sizes.gram) / sizes.n_rows) ** 2, 1e-9), own)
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
