"""Reads, encodes and fits a table that is held in memory."""

import numbers
import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ogive.core import parallel
from ogive.core.validate import check_number
from ogive.encode.encoder import Encoder
from ogive.encode.roles import Choices, assign_roles
from ogive.errors import InputError
from ogive.fitting.problem import Penalty, baseline_of, make_problem, optimise, spreads_of
from ogive.fitting.rows import hold_out, labelled_rows
from ogive.model.model import Model, Report
from ogive.model.predicting import outcomes
from ogive.read.formats import LIBSVM_FEATURES, LIBSVM_TARGET
from ogive.read.source import paths_of, read_table
from ogive.read.table import ReadOptions, Table, listed
from ogive.solvers.report import Settings
from ogive.solvers.solve import warn_unless_converged
from ogive.sources.choice import check_device

Names = str | Iterable[Any] | None


def fit(
    data: Any,
    target: Any = None,
    *,
    loss: str | None = None,
    alpha: float | str = "auto",
    l1_ratio: float = 0.0,
    features: Names = None,
    ignore: Names = None,
    numeric: Names = None,
    categorical: Names = None,
    dates: Names = None,
    text: Names = None,
    weight: str | None = None,
    class_weight: str | Mapping[Any, float] | None = None,
    offset: str | None = None,
    validation: Any = None,
    groups: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    solver: str = "auto",
    device: Any = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
) -> Model:
    """Fit a linear, logistic or softmax regression of the column `target` on the others.

    `data` is a path, a glob, "-" for standard input, a pandas, polars or Arrow frame, a dict of
    columns or a list of dicts. The loss follows from the target unless `loss` is given.

    `alpha` is the penalty on standardised numbers and on levels; "auto" tunes it on held-out rows.
    `features`, `ignore`, `numeric`, `categorical`, `dates` and `text` name columns whose role is
    not to be guessed. `weight`, `offset` and `groups` each name one column. `validation` is other
    data, or a share of the rows to hold out, to score the model on. `decimal`, `day_first` and
    `encoding` settle what a file leaves open. `device="cuda"` fits on a GPU.
    """
    started = time.perf_counter()
    penalty = Penalty(
        alpha if alpha == "auto" else check_number(alpha, "alpha"),
        check_number(l1_ratio, "l1_ratio", 0, 1),
    )
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}")
    check_device(device)
    choices = Choices(*map(_names, (features, ignore, numeric, categorical, dates, text)))
    reading: dict[str, Any] = {"decimal": decimal, "day_first": day_first, "encoding": encoding}
    with parallel.threads(threads):
        table = read_table(data, [] if target is None else [str(target)], ReadOptions(**reading))
        target = _target_name(table, target)
        weight, offset, groups = (_column(table, name) for name in (weight, offset, groups))
        if target in (weight, offset):
            raise InputError(f"{target!r} is the target, so it cannot be the weight or the offset")
        if loss is None and table.find(choices.categorical).count(target):
            loss = "softmax"
        rows = labelled_rows(table, target, loss, weight, groups)
        method = "the validation data"
        if isinstance(validation, numbers.Real):
            rows, validation = hold_out(rows, float(validation), seed)
            method = f"{len(validation):,} rows that the fit did not use"

        reserved = [name for name in (target, weight, offset, groups) if name is not None]
        encoder, blocks = Encoder(assign_roles(rows.table, choices, reserved)).learn(
            rows.table, rows.weights
        )
        _check_usable(encoder)
        problem = make_problem(encoder.design(blocks), rows, class_weight, offset)
        del blocks
        settings = Settings(solver, seed=seed)
        found = optimise(problem, penalty, settings, rows.groups, encoder.owners, device)
        ending = found.solution.report
        report = Report(
            ending.converged, ending.message, ending.objective, ending.passes, found.alpha,
            penalty.l1_ratio, len(rows.table), rows.without_target, found.score,
            found.score_method + ", with class weights" * bool(found.score and class_weight),
            notes=table.notes.remarks + table.notes.fault_lines(),
        )  # fmt: skip
        model = Model(
            encoder, rows.target, *found.solution[:2], spreads_of(problem), baseline_of(rows),
            report, weight, offset, [*paths_of(data), *paths_of(validation)],
        )  # fmt: skip
        table.notes.warn()
        if validation is not None:
            report.score, report.score_method = _validate(model, validation, reading), method
    warn_unless_converged(ending)
    report.seconds = time.perf_counter() - started
    return model


def _validate(model: Model, data: Any, reading: dict[str, Any]) -> dict[str, Any]:
    """A share that was held out brings unseen levels by design, so only other data warns."""
    if isinstance(data, Table):
        return model.measure(outcomes(model, data)[1])
    return model.evaluate(data, **reading)


def _names(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else list(map(str, names))


def _column(table: Table, name: Any) -> str | None:
    if name is not None and np.ndim(name):
        raise InputError("target, weight, offset and groups each take the name of one column")
    return None if name is None else table.find([str(name)])[0]


def _target_name(table: Table, target: Any) -> str:
    if target is None and list(table.columns) == [LIBSVM_TARGET, LIBSVM_FEATURES]:
        return LIBSVM_TARGET
    if target is None:
        raise InputError(
            f"say which column is the target (--target): {listed(list(table.columns))}"
        )
    return str(_column(table, target))


def _check_usable(encoder: Encoder) -> None:
    if not encoder.used:
        reasons = "; ".join(f"{column.name!r}: {column.reason}" for column in encoder.columns[:10])
        raise InputError(
            f"no column is left to predict from ({reasons or 'there is only the target'})"
        )
