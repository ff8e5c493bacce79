"""The model that `ogive.fit` returns."""

__lazy_modules__ = ["ogive.model.page", "ogive.model.words", "pandas"]

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ogive.encode.encoder import Encoder
from ogive.encode.target import Target
from ogive.errors import InputError
from ogive.model import explaining, judging, metrics, predicting, text
from ogive.model.file import read_state, write_state
from ogive.model.output import PathLike, replacing
from ogive.model.page import notebook_card, report_page
from ogive.model.words import top_word_columns
from ogive.read.numbers import exact_numbers
from ogive.read.source import paths_of, read_table
from ogive.read.table import ReadOptions, Table
from ogive.sources.collections import is_dask, lazy_rows
from ogive.sources.parts import Parts
from ogive.sources.tables import opened


@dataclass
class Report:
    """How a fit went."""

    converged: bool
    message: str
    objective: float
    passes: float
    alpha: float
    l1_ratio: float
    rows: int
    rows_without_target: int = 0
    score: dict[str, Any] | None = None  # on rows that the scored fit had not seen
    score_method: str = ""
    notes: list[str] = field(default_factory=list)
    seconds: float | None = None  # not saved, so that one fit always gives the same file


@dataclass(repr=False, eq=False)
class Model:
    """Columns' encodings and their weights.

    `data` is a path, a glob, a frame, a dict or a list of dicts; for a model of one column, also
    a list of its values. `reading` takes `decimal`, `day_first` and `encoding`, as `fit` does,
    and for predictions and `evaluate` also `memory`. A Dask frame's predictions are lazy.
    """

    encoder: Encoder
    target: Target
    coef: np.ndarray  # (features, outputs), for the features as the encoder gives them
    intercept: np.ndarray
    spreads: np.ndarray  # each feature's standard deviation in training
    baseline: np.ndarray  # the classes' shares in training, or the mean target
    report: Report
    weight: str | None = None
    offset: str | None = None
    inputs: Sequence[str] = ()  # the files that it was fitted on, which `save` will not replace

    @property
    def classes(self) -> np.ndarray | None:
        """The labels, in the order of `predict_proba`'s columns. None for amounts."""
        return self.target.classes

    @property
    def loss(self) -> str:
        return str(self.target.loss)

    def predict(self, data: Any, *, threshold: float | None = None, **reading: Any) -> np.ndarray:
        """A label or an amount for each row. Of two classes, the later needs `threshold`."""
        return self._predict(
            partial(predicting.decide, self.target, threshold=threshold), data, reading
        )

    def predict_proba(self, data: Any, **reading: Any) -> np.ndarray:
        """Each row's probability of each class."""
        if self.classes is None:
            raise InputError("a linear regression predicts amounts, not probabilities: use predict")
        return self._predict(metrics.probabilities, data, reading)

    def decision_function(self, data: Any, **reading: Any) -> np.ndarray:
        """The linear scores: log odds of the later class, or a column for each of more classes."""
        return self._predict(np.ravel if self.coef.shape[1] == 1 else np.asarray, data, reading)

    def predict_frame(
        self,
        data: Any,
        *,
        threshold: float | None = None,
        top: int | None = None,
        keep: Sequence[str] | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Predictions and probabilities (or the `top` likeliest classes) beside the columns to
        `keep`, which by default are the row ids."""
        if is_dask(data):
            options = {"threshold": threshold, "top": top, "keep": keep, **reading}
            return data.map_partitions(
                partial(self.predict_frame, **options),
                meta=self.predict_frame(data._meta, **options),
            )
        task = partial(predicting.prediction_columns, self, threshold=threshold, top=top, keep=keep)
        return self._tabulate(task, data, reading)

    def evaluate(
        self, data: Any, *, threshold: float | None = None, **reading: Any
    ) -> dict[str, Any]:
        """Scores on rows that have the target, beside those of always predicting the usual."""
        with self.opened(data, labelled=True, **reading) as rows:
            found, notes = judging.evaluate(self, rows, threshold)
        notes.warn()
        return found

    def weights(self) -> pd.DataFrame:
        """A row for each weight, in the units of the data, with the intercept first."""
        return _frame(explaining.weight_columns(self))

    def top_words(self, top: int = 10) -> pd.DataFrame:
        """For each text column and class, the words that do most to raise the class's score."""
        return _frame(top_word_columns(self, top))

    def explain(self, data: Any, **reading: Any) -> pd.DataFrame:
        """What each column adds to each row's score (the predicted class's, among several)."""
        return self._tabulate(partial(explaining.contribution_columns, self), data, reading)

    def write_report(self, data: Any, path: PathLike, **reading: Any) -> None:
        """Write one self-contained HTML page on how the model does on `data`."""
        table = self.read(data, labelled=True, **reading)
        with replacing(path, [*self.inputs, *paths_of(data)]) as file:
            file.write(report_page(self, table).encode(errors="replace"))
        table.notes.warn()

    def read(self, data: Any, labelled: bool = False, **reading: Any) -> Table:
        """The rows of `data`, checked for the columns that the model needs."""
        table = read_table(data, self.needed(labelled), self._options(labelled, reading))
        table.find(self.needed(labelled))
        return table

    def needed(self, labelled: bool) -> list[str]:
        return [*self.encoder.names, *filter(None, [self.offset, self.target.name * labelled])]

    def _options(self, labelled: bool, reading: dict[str, Any]) -> ReadOptions:
        first = self.encoder.used[0]
        needs_only_text = first.role == "text" and len(self.needed(labelled)) == 1
        return ReadOptions(**reading, document=first.name if needs_only_text else None)

    @contextmanager
    def opened(
        self, data: Any, labelled: bool = False, memory: Any = None, scheduler: str | None = None,
        kept: Sequence[str] = (), **reading: Any,
    ) -> Iterator[Table | Parts]:  # fmt: skip
        """As `read`, but rows that do not fit in memory come as parts, each a table.

        The `kept` columns stay as they are written.
        """
        needed, outputs = self.needed(labelled), len(self.intercept)
        options = self._options(labelled, reading)
        with opened(data, needed, options, memory, scheduler, outputs) as rows:
            (rows if isinstance(rows, Table) else rows.head).find(needed)
            if isinstance(rows, Table):
                yield rows
            else:
                find = rows.head.find
                numbers = {*find(self.encoder.plain_numbers())} - {*find(kept)}
                yield rows.parts(list(rows.head.columns), numbers, outputs)

    def scores(self, table: Table) -> np.ndarray:
        """(rows, outputs) scores of a table. What was odd in it is left in its notes."""
        scores = self.encoder.scores(table, self.coef, self.intercept)
        if self.offset:
            scores += exact_numbers(table, self.offset, "the offset")[:, None]
        return scores

    def _predict(
        self, finish: Callable[[np.ndarray], np.ndarray], data: Any, reading: dict[str, Any]
    ) -> Any:
        """`finish(scores)`, which for Dask's rows is a Dask array."""
        if is_dask(data):
            like = finish(self.intercept[None].copy())[:0]
            task = partial(self._predict, finish, reading=reading)
            return lazy_rows(task, like, data)
        row = data[0] if type(data) is list and len(data) == 1 else data
        if isinstance(row, str) and row is not data and len(self.encoder.names) == 1:
            row = {self.encoder.names[0]: row}
        if (
            type(row) is dict
            and not (self.offset or reading)
            and (terms := self.encoder.encode_row(row))
        ):
            scores = np.dot(terms[1], self.coef.take(terms[0], axis=0)) + self.intercept
            return finish(scores[None])
        with self.opened(data, **reading) as rows:
            task = partial(_finished, self, finish)
            results = predicting.joined(predicting.in_runs(self, task, rows))
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _tabulate(self, task: Callable[..., Any], data: Any, reading: dict[str, Any]) -> Any:
        runs = predicting.joined(predicting.in_runs(self, task, self.read(data, **reading)))
        frame = pd.concat(map(_frame, runs), ignore_index=True)
        return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame

    def save(self, path: PathLike) -> None:
        """Write the model to one file. An earlier file stays whole until the new one is."""
        state: dict[str, Any] = {
            "target": asdict(self.target),
            "columns": self.encoder.state(),
            "report": asdict(self.report) | {"seconds": None},
        }
        state |= {name: getattr(self, name) for name in _PLAIN}
        with np.errstate(over="ignore"):
            if np.array_equal(narrow := self.coef.astype(np.float32), self.coef):
                state["coef"] = narrow
        write_state(path, state, self.inputs)

    def __repr__(self) -> str:
        return text.summary(self)

    def _repr_html_(self) -> str:
        return notebook_card(self)


def _finished(model: Model, finish: Callable[..., np.ndarray], table: Table) -> np.ndarray:
    return finish(model.scores(table))


_PLAIN = ("coef", "intercept", "spreads", "baseline", "weight", "offset")


def load(path: PathLike) -> Model:
    """Read a model that `Model.save` or `ogive fit` wrote. Nothing in the file is executed."""
    return read_state(os.path.expanduser(path), _restore)


def _restore(state: dict[str, Any]) -> Model:
    encoder, target = Encoder.restore(state["columns"]), Target(**state["target"])
    state["coef"] = np.asarray(state["coef"], np.float64)
    model = Model(
        encoder, target, report=Report(**state["report"]), **{name: state[name] for name in _PLAIN}
    )
    classes = 1 if model.classes is None else len(model.classes)
    outputs, width = classes if classes > 2 else 1, encoder.width
    shapes = [array.shape for array in (model.coef, model.intercept, model.spreads, model.baseline)]
    if shapes != [(width, outputs), (outputs,), (width,), (classes,)]:
        raise ValueError("its weights do not match its columns and classes")
    if not (np.isfinite(model.coef).all() and np.isfinite(model.intercept).all()):
        raise ValueError("its weights are not finite")
    return model


def _frame(columns: predicting.Columns) -> pd.DataFrame:
    return pd.DataFrame(
        {name: c if isinstance(c, np.ndarray) else c.to_pandas() for name, c in columns.items()}
    )
