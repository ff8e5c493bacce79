"""From scores to the predictions that users get, and to rows that can be judged."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core.loss import probabilities
from ogive.encode.roles import ROW_ID
from ogive.encode.target import UNKNOWN, Target
from ogive.errors import InputError
from ogive.model.metrics import Outcomes, choose
from ogive.read.numbers import row_weights
from ogive.read.table import Table, unique_names

if TYPE_CHECKING:
    from ogive.model.model import Model


def check_threshold(target: Target, threshold: float | None) -> None:
    if threshold is not None and target.loss != "logistic":
        raise InputError("a threshold serves only a model of two classes")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"the threshold is a probability from 0 to 1, not {threshold}")


def decide(target: Target, scores: np.ndarray, threshold: float | None) -> np.ndarray:
    check_threshold(target, threshold)
    return scores[:, 0] if target.classes is None else target.classes[choose(scores, threshold)]


def id_columns(model: "Model", table: Table, keep: Sequence[str] | None = None) -> dict[str, Any]:
    """The columns to carry along: those named, or else the row ids."""
    if keep is None:
        keep = [
            c.name for c in model.encoder.columns if c.reason == ROW_ID and table.lookup(c.name)
        ]
    return {name: table[name] for name in table.find([keep] if isinstance(keep, str) else keep)}


def beside(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """The user's columns, then ours. Where names clash, the user's is numbered."""
    names = unique_names([*ours, *theirs])[len(ours) :]
    return dict(zip(names, theirs.values(), strict=True)) | ours


def prediction_columns(
    model: "Model",
    table: Table,
    threshold: float | None,
    top: int | None,
    keep: Sequence[str] | None,
) -> dict[str, Any]:
    if top is not None and (top < 1 or model.classes is None):
        raise InputError("top is a number of classes from 1 up, for a model that has classes")
    scores = model.scores(table)
    columns = {"prediction": decide(model.target, scores, threshold)}
    if model.classes is not None:
        shares = probabilities(scores)
        if top is None:
            columns |= {f"p_{label}": shares[:, k] for k, label in enumerate(model.target.names)}
        else:
            for rank, codes in enumerate(np.argsort(-shares, stable=True)[:, :top].T, 1):
                columns[f"class_{rank}"] = model.classes[codes]
                columns[f"probability_{rank}"] = shares[np.arange(len(codes)), codes]
    return beside(columns, id_columns(model, table, keep))


def outcomes(model: "Model", table: Table, whole: bool = True) -> tuple[Table, Outcomes]:
    """The rows that have a target and a weight, with their scores. A batch is not `whole`."""
    target = model.target
    truth = target.encode(target.parse(table))
    weighted = model.weight and table.lookup(model.weight)
    weights = row_weights(table, weighted) if weighted else np.ones(len(table))
    if len(gaps := np.flatnonzero(np.isnan(truth))):
        table.notes.fault(
            "rows with no target, left out", len(gaps), table.cell(target.name, gaps[0])
        )
    if len(kept := np.flatnonzero(~np.isnan(truth) & (weights > 0))) < len(table):
        table, truth, weights = table.take(kept), truth[kept], weights[kept]
    if not len(table):
        if whole:
            raise no_rows(target, table.origin)
        return table, Outcomes(np.empty((0, 1)), truth, weights)
    if target.classes is not None:
        _check_labels(target, table, truth, whole)
    return table, Outcomes(model.scores(table), truth, weights)


def no_rows(target: Target, origin: str) -> InputError:
    return InputError(f"no row of {origin} has a value of {target.name!r} to judge by")


def _check_labels(target: Target, table: Table, truth: np.ndarray, whole: bool) -> None:
    odd = np.flatnonzero(truth == UNKNOWN if target.labels else (truth < 0) | (truth > 1))
    if not len(odd):
        return
    first = table.cell(target.name, odd[0])
    if target.loss == "logistic" or (whole and len(odd) > len(truth) / 2):
        raise InputError(
            f"the target {target.name!r} has {first}, but the model knows it as "
            + target.reading.partition(", fitted")[0]
        )
    what = "rows of a class not seen in training, counted as mistakes and left out of the log loss"
    table.notes.fault(what, len(odd), first)
