"""Two ways in, a formula on a table and plain arrays. Each remembers how to read more rows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ogive.core.design import Design
from ogive.core.device import on_host
from ogive.core.validate import as_design, as_rows, is_sparse
from ogive.errors import InputError
from ogive.inference.formula import Expression, Formula, Labels, Numbers, Value, named_in
from ogive.inference.matrix import INTERCEPT, Layout, ModelMatrix, check_width
from ogive.inference.variables import (
    Role,
    Values,
    Variables,
    as_labels,
    either,
    gaps,
    occurring,
    recode,
    role_of,
)
from ogive.read.cells import quote, spell
from ogive.read.table import Notes, ReadOptions, Table

_SIDE_ROLES = {"weight": "numbers", "offset": "numbers", "cluster": "labels"}
_MOST_STEPS = 50  # distinct numbers that a marginal effect compares one by one


@dataclass
class Rows:
    """The usable rows of an input. `sides` are its weights, offsets and clusters."""

    design: Design
    response: Value | None
    sides: dict[str, Values]
    positions: np.ndarray
    n_input: int
    n_weightless: int
    notes: Notes
    variables: dict[str, Values] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)

    @property
    def n_incomplete(self) -> int:
        return self.n_input - len(self.positions) - self.n_weightless


class NoRowsError(InputError):
    n_weightless = 0


class Change(NamedTuple):
    """Some columns as they are, and with one variable set low and high, `distance` apart."""

    variable: str
    contrast: str
    places: np.ndarray
    actual: Design
    low: Design
    high: Design
    distance: np.ndarray | float


class FormulaEncoder:
    """The first `read` learns the columns' roles, the transforms' states and the levels."""

    def __init__(self, text: str, context: Mapping[str, Any], options: ReadOptions) -> None:
        self.text, self._context, self._options = text, context, options
        self.roles: dict[str, Role] = {}
        self._numbers: dict[str, Any] = {}
        self.day_first: dict[str, bool | None] = {}  # where it is known from other rows
        self.learns_levels = True  # if not, `read` only finds the usable rows and their values
        self.formula: Formula
        self.matrix: ModelMatrix

    @property
    def layout(self) -> Layout:
        return self.matrix.layout

    @property
    def response(self) -> str:
        return self.formula.response.text

    @property
    def inputs(self) -> set[str]:
        return {name for part in self.formula.expressions.values() for name in part.names}

    def parse(self, table: Table, reserved: list[str]) -> None:
        self.formula = Formula(self.text, table, reserved, self._context)
        self._context = {}  # each expression keeps what it needs of it

    def read(self, data: Any, y: Any, sides: Mapping[str, Any], labelled: bool) -> Rows:
        if y is not None or isinstance(data, np.ndarray) or is_sparse(data):
            raise InputError("a formula needs a file or a frame that holds all of its columns")
        learning = not self.roles
        named = [value for value in sides.values() if isinstance(value, str)]
        wanted = named_in(self.text) if learning else list(self.roles if labelled else self.inputs)
        source = Variables(data, [*wanted, *named], self._options)
        if learning and not source.n_rows:
            raise InputError(f"{source.table.origin} has no rows")
        if not hasattr(self, "formula"):
            self.parse(source.table, named)
        parts = [*self.formula.expressions.values(), *[self.formula.response] * labelled]
        variables = self.variables(source, parts)
        columns = {name: _side(source, name, value) for name, value in sides.items()}
        values, missing = self._evaluate(parts, variables, source.notes, learning)
        missing = either(
            missing, *(gaps(column, f"the {name}") for name, column in columns.items())
        )
        response = values.get(self.response)
        rows, n_weightless = _usable(source.n_rows, missing, columns.get("weight"), response)
        if not len(rows) and labelled:
            raise _no_rows(source.n_rows, variables | columns, n_weightless)
        if len(rows) < source.n_rows:
            taken = {name: column[rows] for name, column in variables.items()}
            for part in parts:  # a plain column need not be copied twice
                plain = part.code is None and isinstance(values[part.text], Numbers)
                values[part.text] = part.evaluate(taken) if plain else values[part.text].take(rows)
            variables, columns = taken, {name: column[rows] for name, column in columns.items()}
        if learning:
            self.matrix = ModelMatrix(self.formula.terms, self.formula.intercept, values)
        for text in self.formula.offsets:
            if not isinstance(offset := values[text], Numbers) or len(offset.columns) > 1:
                raise InputError(f"{text} must be one column of numbers")
            columns["offset"] = columns.get("offset", 0) + offset.columns[0]
        design: Any = self.learns_levels and self.matrix.design(
            values, len(rows), self.matrix.parts
        )
        response = values.get(self.response)
        return Rows(
            design, response, columns, rows, source.n_rows, n_weightless, source.notes,
            variables, values,
        )  # fmt: skip

    def variables(self, source: Variables, parts: list[Expression]) -> dict[str, Values]:
        labels: dict[str, bool] = {}  # read as text, a long id or 02134 keeps all its digits
        for part in parts:
            labels |= {name: labels.get(name, True) and part.wants_labels for name in part.names}
        source.table.find(labels)
        source.day_first, source.numbers = self.day_first, self._numbers
        variables = {
            name: source.read(name, self.roles.get(name, "labels" if only else None))
            for name, only in labels.items()
        }
        self.roles = self.roles or {name: role_of(values) for name, values in variables.items()}
        return variables

    def _evaluate(
        self, parts: list[Expression], variables: dict[str, Values], notes: Notes, learning: bool
    ) -> tuple[dict[str, Value], np.ndarray | None]:
        own = {name: gaps(column, quote(name)) for name, column in variables.items()}
        values, masks = {}, list(own.values())
        for part in parts:
            missing = either(*(own[name] for name in part.names))
            if missing is not None and missing.all() and (learning or not self.learns_levels):
                raise _no_rows(len(missing), variables, 0)
            value = part.evaluate(variables, missing)
            if isinstance(value, Labels):
                known = not learning and self.learns_levels and self.matrix.codings.get(part.text)
                if (levels := known.levels if known else value.levels) is not None:
                    value = value._replace(values=recode(value.values, levels, part.text, notes))
                masks.append(gaps(value.values, part.text))
            elif part.code:
                masks.append(undefined := either(*(gaps(x, part.text) for x in value.columns)))
                if undefined is not None:
                    lost = np.flatnonzero(undefined if missing is None else undefined & ~missing)
                    what = f"rows in which {part.text} is undefined, left out"
                    for row in lost[:1]:
                        notes.fault(what, len(lost), f"data row {row + 1}")
            values[part.text] = value
        return values, either(*masks)

    def changes(self, rows: Rows) -> Iterator[Change]:
        """For each number, a small step; for each level, the step to it from the reference."""
        for name, column in rows.variables.items():
            parts = [
                part
                for text, part in self.formula.expressions.items()
                if name in part.names and text not in self.formula.offsets
            ]
            if parts and column.dtype.kind != "M":
                yield from self._changes_of(name, parts, rows)

    def _changes_of(self, name: str, parts: list[Expression], rows: Rows) -> Iterator[Change]:
        matrix, column, n_rows = self.matrix, rows.variables[name], rows.design.n_rows
        texts = [part.text for part in parts]
        terms = [t for t, inner in matrix.parts.items() if any(p.text in texts for p in inner)]
        places = np.sort(self.layout.places[np.concatenate([self.layout.terms[t] for t in terms])])

        def design(changed: Values) -> Design:
            values = {part.text: part.evaluate(rows.variables | {name: changed}) for part in parts}
            return matrix.design(rows.values | values, n_rows, terms)

        actual = matrix.design(rows.values, n_rows, terms)
        smooth = all(getattr(rows.values[text], "smooth", False) for text in texts)
        if smooth and not isinstance(column, pd.Categorical):
            low, high = _around(column)
            yield Change(name, "slope", places, actual, design(low), design(high), high - low)
            return
        labels = as_labels(column)
        used = np.flatnonzero(occurring(labels))
        if len(used) > _MOST_STEPS and not isinstance(column, pd.Categorical):
            return
        names = [spell(level) for level in labels.categories[used]]
        codings = [matrix.codings[text] for text in texts if text in matrix.codings]
        base = next((coding.base for coding in codings if coding.names == names), 0)
        first = (labels.codes == used[base]).argmax()
        reference = design(column[np.full(n_rows, first)])
        for place in np.delete(np.arange(len(used)), base):
            changed = design(column[np.full(n_rows, (labels.codes == used[place]).argmax())])
            contrast = f"{names[place]} - {names[base]}"
            yield Change(name, contrast, places, actual, reference, changed, 1.0)


class ArrayEncoder:
    """Each column of X is a term. Arrays have no gaps: a NaN is an error that names its row."""

    text, response = "", "y"

    def __init__(self, names: Any, intercept: bool) -> None:
        self._names, self._intercept = names, intercept
        self.inputs: set[str] = set()
        self.layout: Layout

    def read(self, data: Any, y: Any, sides: Mapping[str, Any], labelled: bool) -> Rows:
        data, y = self._in_order(data), on_host(y)
        if any(re.match("categor|enum", str(kind), re.I) for kind in getattr(data, "dtypes", ())):
            raise InputError("X has a categorical column: give the whole frame and a formula")
        design = as_design(data)
        n_rows = design.n_rows
        if not self.inputs:
            self.learn(self._columns, design.n_columns)
        elif design.n_columns != len(self.inputs):
            raise InputError(f"X has {design.n_columns} columns; the model, {len(self.inputs)}")
        if not labelled:
            design.check_finite()
        elif y is None:
            raise InputError("a model of arrays needs y as well as X")
        frame = pd.DataFrame(index=data.index if isinstance(data, pd.DataFrame) else range(n_rows))
        source = Variables(frame.assign(row=False), (), ReadOptions())
        columns = {
            name: source.given(on_host(v), name, _SIDE_ROLES[name]) for name, v in sides.items()
        }
        response: Value | None = None
        if np.shape(y)[1:] == (2,):
            response = Numbers(list(as_rows(y, "y", n_rows).T), ["", ""])
        elif labelled:
            y = columns["y"] = source.given(np.ravel(y) if np.shape(y)[1:] == (1,) else y, "y")
            response = Labels(y) if isinstance(y, pd.Categorical) else Numbers([y], [""])
        for name, column in columns.items():
            if (missing := gaps(column, name)) is not None:
                raise InputError(f"{name} contains a missing value at row {missing.argmax()}")
        rows, n_weightless = _usable(n_rows, None, columns.get("weight"), response)
        if not len(rows):
            raise _no_rows(n_rows, columns, n_weightless)
        if n_weightless:
            design, response = design.take(rows), response and response.take(rows)
            columns = {name: column[rows] for name, column in columns.items()}
        return Rows(design, response, columns, rows, n_rows, n_weightless, source.notes)

    def _in_order(self, data: Any) -> Any:
        """A frame's columns name the terms, and are matched by name later."""
        own = list(map(str, getattr(data, "columns", ())))
        if not self.inputs:
            self._columns = own
        elif own and self._columns and own != self._columns:
            if absent := [name for name in self._columns if name not in own]:
                raise InputError(f"X lacks columns that the model was fitted on: {absent}")
            return data[[list(data.columns)[own.index(name)] for name in self._columns]]
        return data

    def learn(self, columns: list[str], width: int) -> None:
        self._columns = columns
        check_width(width, "X")
        given = self._columns if self._names is None else list(map(str, self._names))
        names = given or [f"x{column}" for column in range(width)]
        first = [INTERCEPT] * self._intercept
        if len(names) != width or len({*first, *names}) != width + len(first):
            raise InputError(f"X has {width} columns, which need as many different names")
        terms = {name: np.array([place]) for place, name in enumerate(names, len(first))}
        places = np.r_[np.full(len(first), width), :width]
        self.inputs, self.layout = (
            set(names),
            Layout(first + names, places, terms, names, bool(first)),
        )

    def changes(self, rows: Rows) -> Iterator[Change]:
        for place, name in enumerate(self.layout.terms):
            actual = rows.design.select(np.array([place]))
            column = actual.scores(np.ones((1, 1)), np.zeros(1))
            low, high = _around(column[:, 0])
            ends = Design.of(low[:, None]), Design.of(high[:, None])
            yield Change(name, "slope", np.array([place]), actual, *ends, high - low)


Encoder = FormulaEncoder | ArrayEncoder


def _side(source: Variables, name: str, value: Any) -> Values:
    if isinstance(value, str):
        return source.read(value, _SIDE_ROLES[name])
    return source.given(value, name, _SIDE_ROLES[name])


def _usable(n_rows: int, missing: Any, weights: Any, response: Any) -> tuple[np.ndarray, int]:
    """The rows to keep, and how many complete ones have no weight or no trials."""
    complete = np.ones(n_rows, bool) if missing is None else ~missing
    usable = complete.copy()
    if isinstance(response, Numbers) and len(response.columns) == 2:
        usable &= np.any(response.columns, axis=0)
    if weights is not None:
        if (negative := weights < 0).any():
            row = negative.argmax()
            raise InputError(f"the weight is negative in data row {row + 1}: {weights[row]:g}")
        usable &= weights != 0
    return np.flatnonzero(usable), int(np.count_nonzero(complete) - np.count_nonzero(usable))


def _no_rows(n_rows: int, columns: Mapping[str, Values], n_weightless: int) -> NoRowsError:
    error = NoRowsError(_why_no_rows(n_rows, columns))
    error.n_weightless = n_weightless
    return error


def _why_no_rows(n_rows: int, columns: Mapping[str, Values]) -> str:
    counts = {name: int(pd.isna(column).sum()) for name, column in columns.items()}
    worst = max(counts, key=counts.__getitem__)
    if not counts[worst]:
        return "no row is left: each has a weight of 0 or a term that is undefined"
    share = f"{counts[worst]:,} of {n_rows:,}"
    return f"no row is complete: {quote(worst)} has no usable value in {share}"


def _around(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points for a central difference: close beside the spread, and beside 0 for logs and roots."""
    spread = column.std() or 1.0
    step = 1e-5 * np.clip(np.abs(column), 1e-3 * spread, spread)
    step = np.maximum(step, 4 * np.spacing(np.abs(column)))
    return column - step, column + step
