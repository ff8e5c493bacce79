"""Reads, encodes and fits a table."""

import numbers
import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ogive.core import parallel
from ogive.core.memory import give_back_after
from ogive.core.validate import check_number
from ogive.encode.encoder import Encoder
from ogive.encode.roles import Choices, assign_roles
from ogive.encode.text.recipe import Recipe
from ogive.errors import InputError
from ogive.fitting.compact import compacted
from ogive.fitting.problem import Fitted, Penalty, baseline_of, make_problem, optimise, spreads_from
from ogive.fitting.rows import Asked, check_usable, hold_out, labelled_rows
from ogive.fitting.text import SCALES, Counted
from ogive.model.judging import evaluate
from ogive.model.model import Model, Report
from ogive.read.formats import LIBSVM_FEATURES, LIBSVM_TARGET
from ogive.read.labelled_text import LABEL, TEXT
from ogive.read.source import paths_of
from ogive.read.table import ReadOptions, Table, listed
from ogive.solvers.report import Settings
from ogive.solvers.solve import warn_unless_converged
from ogive.sources.choice import check_device, check_no_device
from ogive.sources.tables import opened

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
    ngrams: int | None = None,
    char_ngrams: int | None = None,
    weighting: str | None = None,
    min_df: int | None = None,
    max_features: int | None = None,
    text_scale: float | None = None,
    weight: str | None = None,
    class_weight: str | Mapping[Any, float] | None = None,
    offset: str | None = None,
    validation: Any = None,
    groups: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    solver: str = "auto",
    device: Any = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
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

    Text becomes runs of up to `ngrams` words and `char_ngrams` characters that are in `min_df`
    rows, with a `weighting` and a `text_scale`. Each follows from the data unless it is given.
    `max_features` prunes each text column to that many n-grams, for a smaller model.

    Rows that do not fit in `memory` (such as "1GB"; by default, what is free) go through the
    disk. Those of a Dask frame, or of files with a `scheduler`'s address, stay on the workers.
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
    recipe = Recipe(ngrams, char_ngrams, weighting, min_df, text_scale, max_features)
    reading: dict[str, Any] = {"decimal": decimal, "day_first": day_first, "encoding": encoding}
    is_share = isinstance(validation, numbers.Real)
    if is_share and not 0 < validation < 1:
        raise InputError(
            f"validation is data, or a share of the rows between 0 and 1, not {validation}"
        )
    wanted, settings = [] if target is None else [str(target)], Settings(solver, seed=seed)
    with (
        parallel.threads(threads),
        opened(data, wanted, ReadOptions(**reading), memory, scheduler) as rows,
    ):
        table = rows if isinstance(rows, Table) else rows.head
        target = _target_name(table, target)
        weight, offset, groups = (_column(table, name) for name in (weight, offset, groups))
        if target in (weight, offset):
            raise InputError(f"{target!r} is the target, so it cannot be the weight or the offset")
        if loss is None and table.find(choices.categorical).count(target):
            loss = "softmax"
        share = float(validation) if is_share else 0.0
        asked = Asked(target, loss, weight, offset, groups, choices, share, int(seed), recipe)
        if isinstance(rows, Table):
            fitted = _fit_table(rows, asked, class_weight, penalty, settings, device)
        else:
            from ogive.fitting.parts import fit_parts

            check_no_device(device)
            fitted = fit_parts(rows, asked, class_weight, penalty, settings)
        found, counts, notes = fitted.found, fitted.counts, fitted.notes
        ending = found.solution.report
        report = Report(
            ending.converged, ending.message, ending.objective, ending.passes, found.alpha,
            penalty.l1_ratio, counts["rows"], counts["without target"], found.score,
            found.score_method + ", with class weights" * bool(found.score and class_weight),
            notes=notes.remarks + notes.fault_lines(),
        )  # fmt: skip
        model = Model(
            fitted.encoder, fitted.target, *found.solution[:2], fitted.spreads, fitted.baseline,
            report, weight, offset, [*paths_of(data), *paths_of(validation)],
        )  # fmt: skip
        model = compacted(model)
        notes.warn()
        if is_share:  # such rows bring unseen levels by design, so nothing is said of those
            report.score = evaluate(model, fitted.held_out)[0]
            report.score_method = f"{report.score['rows']:,} rows that the fit did not use"
        elif validation is not None:
            report.score = model.evaluate(validation, **reading)
            report.score_method = "the validation data"
    warn_unless_converged(ending)
    report.seconds = time.perf_counter() - started
    return model


def _fit_table(
    table: Table, asked: Asked, class_weight: Any, penalty: Penalty, settings: Settings, device: Any
) -> Fitted:
    rows, held = labelled_rows(table, asked.target, asked.loss, asked.weight, asked.groups), None
    if asked.share:
        rows, held = hold_out(rows, asked.share, asked.seed)
    classes = len(rows.target.names)
    columns = assign_roles(rows.table, asked.choices, asked.reserved, asked.recipe, classes)
    encoder, blocks = Encoder(columns).learn(rows.table, rows.weights)
    check_usable(encoder)
    counted = Counted(encoder, blocks, rows)
    del blocks
    _forget_cells(encoder.names, rows.table, table)
    problem = make_problem(counted.final(SCALES[0])[1], rows, class_weight, asked.offset)
    recipes = counted.recipes()
    found = optimise(problem, penalty, settings, rows.groups, encoder.owners, device, recipes)
    encoder, design = counted.final(SCALES[found.choice])
    spreads = spreads_from(design.moments(problem.block.weights[:, None]))
    counts = {"rows": len(rows.table), "without target": rows.without_target}
    baseline = baseline_of(rows)
    return Fitted(encoder, rows.target, found, spreads, baseline, counts, table.notes, held)


def _forget_cells(names: list[str], *tables: Table) -> None:
    """Blank encoded columns in tables that the fit owns, to make room for the design."""
    size = sum(tables[0][name].nbytes for name in names)
    for table in tables:
        table.columns.update(dict.fromkeys(names, pa.nulls(len(table))))
    give_back_after(size)


def _names(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else list(map(str, names))


def _column(table: Table, name: Any) -> str | None:
    if name is not None and np.ndim(name):
        raise InputError("target, weight, offset and groups each take the name of one column")
    return None if name is None else table.find([str(name)])[0]


def _target_name(table: Table, target: Any) -> str:
    if target is None and list(table.columns) in ([LIBSVM_TARGET, LIBSVM_FEATURES], [LABEL, TEXT]):
        return LIBSVM_TARGET
    if target is None:
        raise InputError(
            f"say which column is the target (--target): {listed(list(table.columns))}"
        )
    return str(_column(table, target))
