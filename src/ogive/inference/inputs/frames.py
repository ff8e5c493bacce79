"""A formula's rows, from a file or frame."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from ogive.core.design import Design
from ogive.core.validate import is_sparse
from ogive.errors import InputError
from ogive.inference.inputs.expression import Expression, Numbers, Value
from ogive.inference.inputs.formula import Formula, named_in
from ogive.inference.inputs.labels import Labels
from ogive.inference.inputs.matrix import Layout, ModelMatrix
from ogive.inference.inputs.rows import SIDE_KINDS, Rows, Survey, either, gaps_in
from ogive.inference.inputs.variables import Kind, Variable, Variables, from_array
from ogive.read.cells import quote
from ogive.read.table import ReadOptions, Table


class FormulaEncoder:
    """The first `read` learns how to read each column, and the transforms' states.

    `learn` then fixes the levels, after which other ones are gaps.
    """

    def __init__(self, text: str, context: Mapping[str, Any], options: ReadOptions) -> None:
        self.text, self._context, self._options = text, context, options
        self.kinds: dict[str, Kind] = {}
        self.codings: dict[str, Any] = {}
        self.across_rows: list[Expression] = []  # those that depend on other rows
        self.formula: Formula
        self.matrix: ModelMatrix
        self.layout: Layout

    @property
    def response(self) -> str:
        return self.formula.response.text

    @property
    def inputs(self) -> set[str]:
        return {name for part in self.formula.expressions(False) for name in part.names}

    def parse(self, table: Table, reserved: list[str]) -> None:
        self.formula = Formula(self.text, table, reserved, self._context)
        self._context = {}  # each expression keeps what it needs of it
        for part in self.formula.expressions():
            for name in part.names:  # read as labels, a long id or 02134 keeps all its digits
                only_labels = part.wants_labels and self.kinds.get(name, []) is not None
                self.kinds[name] = [] if only_labels else None
        table.find(self.kinds)

    def read(self, data: Any, y: Any, sides: Mapping[str, Any], labelled: bool = True) -> Rows:
        if y is not None or isinstance(data, np.ndarray) or is_sparse(data):
            raise InputError("a formula needs a file or a frame that holds all of its columns")
        named = [side for side in sides.values() if isinstance(side, str)]
        wanted = named_in(self.text) if labelled else self.inputs
        source = Variables(data, [*wanted, *named], self._options)
        if not self.kinds:
            self.parse(source.table, named)
        table, parts = source.table, self.formula.expressions(labelled)
        variables = self.variables(source, parts)
        columns = {name: _side(source, name, side) for name, side in sides.items()}
        gaps = {name: gaps_in(column, name, table) for name, column in variables.items()}
        masks = [*gaps.values(), *(gaps_in(own, name, table) for name, own in columns.items())]
        values = {}
        for part in parts:
            missing = either(*(gaps[name] for name in part.names))
            values[part.text] = self._evaluate(part, variables, missing)
            masks.append(_lost(part, values[part.text], missing, table))
        if labelled:
            columns["response"] = values.pop(self.response)
        for part in self.formula.offsets:
            if not isinstance(offset := values.pop(part.text), Numbers) or offset.columns[1:]:
                raise InputError(f"{part.text} must be one column of numbers")
            columns["offset"] = columns.get("offset", 0) + offset.columns[0]
        named_masks = zip([*gaps, *sides], masks, strict=False)
        counts = Counter({name: int(mask.sum()) for name, mask in named_masks if mask is not None})
        rows = Rows(values, columns, table.row_numbers(), table.notes, None, variables, gaps=counts)
        return rows.usable(either(*masks))

    def variables(self, source: Variables, parts: list[Expression]) -> dict[str, Variable]:
        variables = {}
        for name in dict.fromkeys(name for part in parts for name in part.names):
            variables[name], kind = source.read(name, self.kinds[name])
            self.kinds[name] = self.kinds[name] or kind
        return variables

    def _evaluate(self, part: Expression, variables: dict[str, Variable], missing: Any) -> Value:
        value = part.evaluate(variables, missing)
        coding = self.codings.get(part.text)
        return value.within(coding.levels) if coding and isinstance(value, Labels) else value

    def note_dependence(self, rows: Rows) -> None:
        some = rows.kept[:: 1 + len(rows.kept) // 200]
        parts = self.formula.expressions()
        self.across_rows = [p for p in parts if p.depends_on_other_rows(rows.variables, some)]

    def require_row_by_row(self, purpose: str, labelled: bool = False) -> None:
        for part in self.formula.expressions(labelled):
            if part in self.across_rows:
                raise InputError(
                    f"{quote(part.text)} depends on other rows, so it cannot serve {purpose}: "
                    "make it a column beforehand"
                )

    def learn(self, survey: Survey) -> None:
        self.matrix = ModelMatrix(self.formula.terms, self.formula.intercept, survey.values)
        self.layout, self.codings = self.matrix.layout, self.matrix.codings

    def design(self, rows: Rows) -> Design:
        return self.matrix.design(rows.values, len(rows.kept), self.matrix.parts)


def _side(source: Variables, name: str, side: Any) -> Variable:
    if isinstance(side, str):
        return source.read(side, SIDE_KINDS[name])[0]
    return from_array(side, name, SIDE_KINDS[name], source.table, source.index)


def _lost(part: Expression, value: Value, missing: Any, table: Table) -> np.ndarray | None:
    """The rows with no value for a factor. Those that had its variables are noted."""
    is_labels = isinstance(value, Labels)
    lost = gaps_in(value, part.text, table) if part.code or is_labels else None
    if lost is not None and len(new := np.flatnonzero(lost if missing is None else lost > missing)):
        what = f"rows in which {part.text} is undefined, left out"
        if is_labels:
            what = f"rows with a level of {quote(part.text)} that is not in the model, left out"
        table.notes.fault(what, len(new), f"data row {table.row_numbers()[new[0]] + 1}")
    return lost
