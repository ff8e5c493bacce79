"""The rows of a matrix X and its y."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ogive.core.design import Design
from ogive.core.device import on_host
from ogive.core.validate import as_design, as_rows
from ogive.errors import InputError
from ogive.inference.inputs.expression import Numbers
from ogive.inference.inputs.labels import Labels
from ogive.inference.inputs.matrix import INTERCEPT, Layout, check_width
from ogive.inference.inputs.rows import SIDE_KINDS, Rows, Survey, gaps_in
from ogive.inference.inputs.variables import from_array
from ogive.read.table import Table


class ArrayEncoder:
    """Each column of X is a term. Arrays have no gaps: a NaN is an error that names its row."""

    text, response = "", "y"

    def __init__(self, X: Any, names: Any, intercept: bool) -> None:
        self._columns = _column_names(X)
        self.codings: dict[str, Any] = {}
        width = X.shape[1] if len(getattr(X, "shape", ())) == 2 else as_design(X).n_columns
        check_width(width, "X")
        given = self._columns if names is None else list(map(str, names))
        self.inputs = {*(names := given or [f"x{column}" for column in range(width)])}
        if len(names) != width or len(self.inputs) != width:
            raise InputError(f"X has {width} columns, which need as many different names")
        terms = {name: np.array([place]) for place, name in enumerate(names, intercept)}
        places = np.r_[np.full(int(intercept), width), :width]
        shown = [INTERCEPT] * intercept + names
        self.layout = Layout(
            shown, [[(name, "")] for name in shown], places, terms, names, intercept
        )

    def read(self, data: Any, y: Any, sides: Mapping[str, Any], labelled: bool = True) -> Rows:
        if any(re.match("categor|enum", str(kind), re.I) for kind in getattr(data, "dtypes", ())):
            raise InputError("X has a categorical column: give the whole frame and a formula")
        design, y = as_design(self._in_order(data)), on_host(y)
        if design.n_columns != len(self.inputs):
            raise InputError(f"X has {design.n_columns} columns; the model, {len(self.inputs)}")
        table = Table({"": pa.nulls(design.n_rows)})
        index = data.index if isinstance(data, pd.DataFrame) else None
        columns = {
            k: from_array(on_host(v), k, SIDE_KINDS[k], table, index) for k, v in sides.items()
        }
        if not labelled:
            design.check_finite()
        elif y is None:
            raise InputError("a model of arrays needs y as well as X")
        elif np.shape(y)[1:] == (2,):
            columns["response"] = Numbers(list(as_rows(y, "y", len(table)).T), ["", ""])
        else:
            y = from_array(np.ravel(y) if np.shape(y)[1:] == (1,) else y, "y", None, table, index)
            columns["response"] = y if isinstance(y, Labels) else Numbers([y], [""])
        for name, column in columns.items():
            if (missing := gaps_in(column, name, table)) is not None:
                name = name.replace("response", "y")
                raise InputError(f"{name} contains a missing value at row {missing.argmax()}")
        return Rows({}, columns, table.row_numbers(), table.notes, design).usable(None)

    def _in_order(self, data: Any) -> Any:
        """A frame's columns are matched by name."""
        own = _column_names(data)
        if not own or not self._columns or own == self._columns:
            return data
        if absent := [name for name in self._columns if name not in own]:
            raise InputError(f"X lacks columns that the model was fitted on: {absent}")
        return data[[list(data.columns)[own.index(name)] for name in self._columns]]

    def require_row_by_row(self, purpose: str) -> None:
        """Arrays always are."""

    def learn(self, survey: Survey) -> None:
        """X has no levels."""

    def design(self, rows: Rows) -> Design:
        return rows.design


def _column_names(X: Any) -> list[str]:
    return list(map(str, getattr(X, "columns", ())))
