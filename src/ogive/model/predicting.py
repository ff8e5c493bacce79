"""From scores to the predictions that users get."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.encode.column import ROW_ID
from ogive.encode.target import Target
from ogive.errors import InputError
from ogive.model.metrics import choose, probabilities
from ogive.read.table import Notes, Table, unique_names
from ogive.sources.parts import Parts

if TYPE_CHECKING:
    from ogive.model.model import Model

Names = Sequence[str] | None
Columns = dict[str, Any]  # NumPy's or Arrow's

_SCORES_AT_ONCE = 1 << 21


def in_runs(
    model: "Model", task: Callable[[Table], Any], rows: Table | Parts
) -> Iterable[tuple[Any, Notes]]:
    """`task` on each run of rows in turn. With many classes, all scores would not fit in memory."""
    runs = partial(_runs, task, _SCORES_AT_ONCE // len(model.intercept))
    if isinstance(rows, Table):
        return runs(rows)
    return chain.from_iterable(rows.map(runs).results(list))


def _runs(task: Callable[[Table], Any], length: int, table: Table) -> Iterator[tuple[Any, Notes]]:
    for start in range(0, len(table) or 1, length):
        run = table.slice(start, start + length) if len(table) > length else table
        yield task(run), table.notes.handed_over()


def joined(results: Iterable[tuple[Any, Notes]]) -> list[Any]:
    """The results of `in_runs`, after one warning for each kind of fault."""
    values, notes = zip(*results, strict=True)
    sum(notes, Notes()).warn()
    return list(values)


def check_threshold(target: Target, threshold: float | None) -> None:
    if threshold is not None and target.loss != "logistic":
        raise InputError("a threshold serves only a model of two classes")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"the threshold is a probability from 0 to 1, not {threshold}")


def decide(target: Target, scores: np.ndarray, threshold: float | None) -> np.ndarray:
    check_threshold(target, threshold)
    return scores[:, 0] if target.classes is None else target.classes[choose(scores, threshold)]


def id_columns(model: "Model", table: Table, keep: Names = None) -> Columns:
    """The columns to carry along: those named, or else the row ids."""
    if keep is None:
        keep = [
            c.name for c in model.encoder.columns if c.reason == ROW_ID and table.lookup(c.name)
        ]
    return {name: table[name] for name in table.find([keep] if isinstance(keep, str) else keep)}


def beside(ours: Columns, theirs: Columns) -> Columns:
    """The user's columns, then ours. Where names clash, the user's is numbered."""
    names = unique_names([*ours, *theirs])[len(ours) :]
    return dict(zip(names, theirs.values(), strict=True)) | ours


def prediction_columns(
    model: "Model", table: Table, threshold: float | None, top: int | None, keep: Names
) -> Columns:
    if top is not None and (top < 1 or model.classes is None):
        raise InputError("top is a number of classes from 1 up, for a model that has classes")
    scores = model.scores(table)
    columns = {"prediction": decide(model.target, scores, threshold)}
    if model.classes is not None:
        shares = probabilities(scores)
        if top is None:
            columns |= {f"p_{label}": shares[:, k] for k, label in enumerate(model.target.names)}
        else:
            rows = np.arange(len(shares))
            for rank in range(1, 1 + min(top, len(model.classes))):
                codes = shares.argmax(axis=1)
                columns[f"class_{rank}"] = model.classes[codes]
                columns[f"probability_{rank}"] = shares[rows, codes]
                shares[rows, codes] = -1
    return beside(columns, id_columns(model, table, keep))
