"""The columns that a formula names, as numbers, dates or labels."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ogive.encode.category import Category
from ogive.encode.kinds import FEW, as_number, has_leading_zeros, kind_of, sample
from ogive.encode.number import Number
from ogive.errors import InputError
from ogive.inference.inputs.labels import Labels, levels_in
from ogive.read import arrow
from ogive.read.cells import quote
from ogive.read.source import read_table
from ogive.read.table import ReadOptions, Table, unique_names

Variable = Any  # a float64 or datetime64 array, or Labels
Kind = Any  # how cells are read: a Number, a Date, the levels known so far, NUMBERS, or None
NUMBERS = "numbers"  # in whatever unit and decimal mark the cells show


class Variables:
    """A pandas frame's numbers and categories are used in place; all else is read as a table."""

    def __init__(self, data: Any, wanted: Collection[str], options: ReadOptions) -> None:
        self._series: dict[str, Any] = {}
        self.index = data.index if isinstance(data, pd.DataFrame) else None
        if self.index is None:
            self.table = read_table(data, wanted, options)
        else:
            self._series = dict(zip(unique_names(data), (s for _, s in data.items()), strict=True))
            self.table = Table(dict.fromkeys(self._series, pa.nulls(len(data))), options=options)

    def read(self, name: str, kind: Kind) -> tuple[Variable, Kind]:
        """A column, and the kind by which to read more of it."""
        own = self.table.find([name])[0]
        if own in self._series:
            return from_series(self._series[own], own, kind, self.table)
        return _from_table(self.table, own, kind)


def from_array(values: Any, name: str, kind: Kind, table: Table, index: Any) -> Variable:
    """A column that came beside a table. A Series of a frame's rows is matched by its `index`."""
    if np.ndim(values) != 1 or len(values) != len(table):
        raise InputError(
            f"{name} must be a column's name or have one value for each of {len(table):,} "
            f"rows, but has shape {np.shape(values)}"
        )
    if isinstance(values, pd.Series) and index is not None and not values.index.equals(index):
        is_shuffled = values.index.is_unique and index.isin(values.index).all()
        values = values.reindex(index) if is_shuffled else values
    return from_series(pd.Series(values, copy=False), name, kind, table)[0]


def from_series(series: Any, name: str, kind: Kind, table: Table) -> tuple[Variable, Kind]:
    dtype = series.dtype
    is_number = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
    if kind is None and (isinstance(dtype, pd.CategoricalDtype) or dtype.kind == "b"):
        kind = []
    if isinstance(kind, list) and (is_number or isinstance(dtype, pd.CategoricalDtype)):
        return Labels.of(series), kind
    if is_number and (kind in (None, NUMBERS) or isinstance(kind, Number)):
        return series.to_numpy(np.float64), kind or Number(name)
    return _from_table(replace(table, columns=read_table({name: series}).columns), name, kind)


def _from_table(table: Table, name: str, kind: Kind) -> tuple[Variable, Kind]:
    if pa.types.is_nested(table[name].type):
        raise InputError(f"column {quote(name)} must hold one number or label in each row")
    if kind in (None, NUMBERS):
        kind = as_number(table, name) if kind else _guess(table, name)
    if isinstance(kind, list):
        labels = _labels(table, name, kind)
        return labels, kind or labels.levels
    values = kind.parse(table)
    return (values if isinstance(kind, Number) else (values * 1e6).round().astype("M8[us]")), kind


def _labels(table: Table, name: str, known: list[Any]) -> Labels:
    """Levels that are `known` keep their spelling, however these rows have them."""
    cells = table[name]
    values, codes = arrow.factorize(cells)
    labels = Labels(codes, values)
    declared = pa.types.is_dictionary(cells.type) and cells.type.ordered
    counts = Counter(values) if declared else labels.tally()
    levels = levels_in(counts + Counter(dict.fromkeys(known, 2**60)))
    if not declared:
        return labels.within(levels)
    order = Labels(np.arange(len(values)), values).within(levels).codes
    levels = [levels[code] for code in dict.fromkeys(order.tolist()) if code >= 0]
    return replace(labels.within(levels), declared=True)


def _guess(table: Table, name: str) -> Kind:
    cells, column = table[name], kind_of(table, name)
    if isinstance(column, Category) and column.reason:
        raise InputError(
            f"column {quote(name)} is {column.reason.partition(';')[0]}; correct or empty such "
            f"cells, or write C({name}) if the values are labels"
        )
    if isinstance(column, Number) and arrow.is_text(cells):
        # A frame has types: whoever kept "1", "2" and "3" as strings meant them as labels.
        few = not table.from_file and len(cells.unique()) <= min(FEW, len(cells) / 2)
        return [] if few or has_leading_zeros(sample(cells)) else column
    return [] if isinstance(column, Category) else column
