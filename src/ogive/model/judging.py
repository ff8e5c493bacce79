"""A model's metrics on rows that come at once, or in parts."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core.memory import require_bytes
from ogive.encode.column import merge
from ogive.encode.target import UNKNOWN, Target
from ogive.errors import InputError
from ogive.model import metrics
from ogive.model.metrics import Outcomes, Sums
from ogive.model.predicting import check_threshold
from ogive.read.numbers import row_weights
from ogive.read.table import Notes, Table
from ogive.sources.parts import Parts

if TYPE_CHECKING:
    from ogive.model.model import Model

_Judged = tuple[Sums | None, Notes]


def evaluate(
    model: "Model", rows: Table | Parts, threshold: float | None = None
) -> tuple[dict[str, Any], Notes]:
    check_threshold(model.target, threshold)
    task = partial(_judge, model, threshold, isinstance(rows, Table))
    sums, notes = task(rows) if isinstance(rows, Table) else rows.fold(task, _merge)
    return metrics_of(model, sums), notes


def _judge(model: "Model", threshold: float | None, whole: bool, table: Table) -> _Judged:
    return sums_of(model, outcomes(model, table)[1], threshold, whole), table.notes


def _merge(left: _Judged, right: _Judged) -> _Judged:
    sums = merge(left[0], right[0]) if left[0] and right[0] else left[0] or right[0]
    return sums, left[1] + right[1]


def outcomes(model: "Model", table: Table) -> tuple[Table, Outcomes]:
    """The rows that have a target and a weight, with their scores."""
    target = model.target
    require_bytes(16 * len(table) * len(model.intercept), f"judging {len(table):,} rows at once")
    truth = target.encode(target.parse(table))
    weighted = model.weight and table.lookup(model.weight)
    weights = row_weights(table, weighted) if weighted else np.ones(len(table))
    gaps = np.isnan(truth)
    table.fault("rows with no target, left out", target.name, np.flatnonzero(gaps))
    if len(kept := np.flatnonzero(~gaps & (weights > 0))) < len(table):
        table, truth, weights = table.take(kept), truth[kept], weights[kept]
    if target.classes is not None:
        _check_labels(target, table, truth)
    return table, Outcomes(model.scores(table), truth, weights)


def _check_labels(target: Target, table: Table, truth: np.ndarray) -> None:
    odd = np.flatnonzero(truth == UNKNOWN if target.labels else (truth < 0) | (truth > 1))
    if len(odd) and target.loss == "logistic":
        raise _not_the_classes(target, f"has {table.cell(target.name, odd[0])}")
    what = "rows of a class not seen in training, counted as mistakes and left out of the log loss"
    table.fault(what, target.name, odd)


def _not_the_classes(target: Target, found: str) -> InputError:
    known = target.reading.partition(", fitted")[0]
    return InputError(f"the target {target.name!r} {found}, but the model knows it as {known}")


def sums_of(
    model: "Model", rows: Outcomes, threshold: float | None = None, whole: bool = True
) -> Sums | None:
    if not len(rows.truth):
        return None
    if model.classes is None:
        sums = metrics.amount_sums(rows, model.baseline[0])
    elif model.target.labels:
        sums = metrics.class_sums(rows, model.baseline, threshold, whole)
    else:
        sums = metrics.probability_sums(rows, model.baseline)
    return sums | {"rows": len(rows.truth), "weight": rows.sum(1)}


def metrics_of(model: "Model", sums: Sums | None) -> dict[str, Any]:
    if sums is None:
        raise InputError(f"no row of the data has a value of {model.target.name!r} to judge by")
    if model.classes is None:
        found = metrics.amount_metrics(sums)
    elif not model.target.labels:
        found = metrics.means(sums, "log_loss", "rmse", "baseline_log_loss")
    elif sums["counts"][1].sum() < sums["weight"] / 2:
        raise _not_the_classes(model.target, "mostly has other values")
    else:
        found = metrics.class_metrics(sums)
    return found | {"rows": sums["rows"]}
