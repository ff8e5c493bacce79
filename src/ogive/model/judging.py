"""A model's metrics on rows that come at once, or in parts."""

from functools import partial
from typing import TYPE_CHECKING, Any

from ogive.encode.column import merge
from ogive.errors import InputError
from ogive.model import metrics, predicting
from ogive.model.metrics import Outcomes, Sums
from ogive.read.table import Notes, Table
from ogive.sources.parts import Parts

if TYPE_CHECKING:
    from ogive.model.model import Model

_Judged = tuple[Sums | None, Notes]


def evaluate(
    model: "Model", rows: Table | Parts, threshold: float | None = None
) -> tuple[dict[str, Any], Notes]:
    if isinstance(rows, Table):
        sums, notes = _judge(model, threshold, True, rows)
    else:
        sums, notes = rows.fold(partial(_judge, model, threshold, False), _merge)
        if sums and "counts" in sums and sums["counts"][1].sum() < sums["weight"] / 2:
            raise InputError(f"most values of {model.target.name!r} are no class of the model")
    if sums is None:
        raise predicting.no_rows(model.target, "the data")
    return metrics_of(model, sums), notes


def _judge(model: "Model", threshold: float | None, whole: bool, table: Table) -> _Judged:
    rows = predicting.outcomes(model, table, whole)[1] if whole or len(table) else None
    sums = sums_of(model, rows, threshold, whole) if rows and len(rows.truth) else None
    return sums, table.notes


def _merge(left: _Judged, right: _Judged) -> _Judged:
    sums = merge(left[0], right[0]) if left[0] and right[0] else left[0] or right[0]
    return sums, left[1] + right[1]


def sums_of(model: "Model", rows: Outcomes, threshold: float | None, whole: bool) -> Sums:
    predicting.check_threshold(model.target, threshold)
    if model.classes is None:
        sums = metrics.amount_sums(rows, model.baseline[0])
    elif model.target.labels:
        sums = metrics.class_sums(rows, model.baseline, threshold, whole)
    else:
        sums = metrics.probability_sums(rows, model.baseline)
    return sums | {"rows": len(rows.truth)}


def metrics_of(model: "Model", sums: Sums) -> dict[str, Any]:
    if model.classes is None:
        found = metrics.amount_metrics(sums)
    else:
        found = (metrics.class_metrics if model.target.labels else metrics.probability_metrics)(
            sums
        )
    return found | {"rows": sums["rows"]}
