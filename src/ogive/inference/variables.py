"""The columns that a formula names, as numbers, dates or labels."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ogive.encode.category import Category, Lookup, group_levels
from ogive.encode.kinds import FEW, as_date, as_number, has_leading_zeros, kind_of, sample
from ogive.encode.number import Number
from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.cells import quote, spell
from ogive.read.source import read_table
from ogive.read.table import Notes, ReadOptions, Table, unique_names

Values = Any  # a float64 or datetime64 array, or a pandas Categorical
Role = Any  # "numbers", "dates", "labels", the levels that a fit saw, or None for a guess


class Variables:
    """A pandas frame's numbers and categories are used in place; all else is read as a table."""

    def __init__(self, data: Any, wanted: Collection[str], options: ReadOptions) -> None:
        self.day_first: dict[str, bool | None] = {}
        self.numbers: dict[
            str, Number
        ] = {}  # the unit and decimal mark that each was first read by
        self._series: dict[str, Any] = {}
        self.index = data.index if isinstance(data, pd.DataFrame) else None
        if self.index is None:
            self.table = read_table(data, wanted, options)
        else:
            self._series = dict(zip(unique_names(data), (s for _, s in data.items()), strict=True))
            self.table = Table(dict.fromkeys(self._series, pa.nulls(len(data))), options=options)
        self.notes, self.n_rows = self.table.notes, len(self.table)

    def read(self, name: str, role: Role = None) -> Values:
        own = self.table.find([name])[0]
        if own in self._series:
            return self._from_series(self._series[own], own, role)
        table, order = self.table, self.day_first.get(name)
        if order is not None and table.options.day_first is None:
            table = replace(table, options=replace(table.options, day_first=order))
        return _from_table(table, own, role, self.numbers)

    def given(self, values: Any, name: str, role: Role = None) -> Values:
        """A column that came as an array. A Series of the frame's rows is matched by its index."""
        if np.ndim(values) != 1 or len(values) != self.n_rows:
            raise InputError(
                f"{name} must be a column's name or have one value for each of {self.n_rows:,} "
                f"rows, but has shape {np.shape(values)}"
            )
        index: Any = self.index
        own: Any = getattr(values, "index", None)
        differs = isinstance(own, pd.Index) and index is not None and not own.equals(index)
        if differs and own.is_unique and index.isin(own).all():
            values = values.reindex(index)
        return self._from_series(pd.Series(values, copy=False), name, role)

    def _from_series(self, series: Any, name: str, role: Role) -> Values:
        dtype, by_label = series.dtype, role is not None and not _is(role, "numbers", "dates")
        if isinstance(dtype, pd.CategoricalDtype) and (by_label or role is None):
            return _known(series.array, role, name, self.notes)
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and not _is(role, "dates"):
            if by_label:
                return _known(as_labels(series.to_numpy()), role, name, self.notes)
            return series.to_numpy(np.float64)
        columns = read_table({name: series}).columns
        table = Table(columns, options=self.table.options, notes=self.notes)
        return _from_table(table, next(iter(columns)), role, self.numbers)


def _is(role: Role, *names: str) -> bool:
    return isinstance(role, str) and role in names


def _from_table(table: Table, name: str, role: Role, known: dict[str, Number]) -> Values:
    cells = table[name]
    if pa.types.is_nested(cells.type):
        raise InputError(f"column {quote(name)} must hold one number or label in each row")
    if role is None:
        role = _guess(table, name)
    if _is(role, "numbers"):
        number = known[name] = known.get(name) or as_number(table, name)
        return number.parse(table)
    if _is(role, "dates"):
        return (as_date(table, name).parse(table) * 1e6).round().astype("M8[us]")
    labels = Category(name).parse(table)
    levels = [level for level in group_levels(labels.tally(None)) if level]
    if pa.types.is_dictionary(cells.type) and cells.type.ordered:
        order = Lookup(list(map(spell, arrow.whole(cells).dictionary.to_pylist())))
        levels.sort(key=order.code)
    elif levels and not np.isnan(numbers := pd.to_numeric(levels, errors="coerce")).any():
        levels = [levels[place] for place in np.argsort(numbers, kind="stable")]  # 2 before 10
    else:
        levels.sort(key=lambda level: level.casefold())
    values = pd.Categorical.from_codes(Lookup(levels).codes(labels), levels, validate=False)
    return _known(values, role, name, table.notes)


def _guess(table: Table, name: str) -> str:
    cells = table[name]
    if pa.types.is_boolean(cells.type):
        return "numbers"
    column = kind_of(table, name)
    if isinstance(column, Category):
        if column.reason:
            cause = column.reason.partition(";")[0]
            raise InputError(
                f"column {quote(name)} is {cause}; correct or empty such cells, "
                f"or write C({name}) if the values are labels"
            )
        return "labels"
    if not isinstance(column, Number):
        return "dates"
    if has_leading_zeros(sample(cells)):
        return "labels"
    # A frame has types: whoever kept "1", "2" and "3" as strings meant them as labels.
    typed_as_text = arrow.is_text(cells) and not table.from_file
    return (
        "labels" if typed_as_text and len(cells.unique()) <= min(FEW, len(cells) / 2) else "numbers"
    )


def _known(values: Values, role: Role, name: str, notes: Notes) -> Values:
    return values if role is None or isinstance(role, str) else recode(values, role, name, notes)


def recode(values: Values, levels: Any, name: str, notes: Notes) -> Values:
    """Labels in terms of the levels that a fit saw. Others become gaps, and are counted."""
    lookup = Lookup(list(map(spell, levels)))
    places = np.array([*map(lookup.code, values.categories), -1], np.int32)
    codes = places[values.codes]
    if (places[:-1] < 0).any() and (unseen := (codes < 0) & (values.codes >= 0)).any():
        row = unseen.argmax()
        what = f"rows with a level of {quote(name)} that is not in the model, left out"
        notes.fault(what, int(unseen.sum()), f"{quote(spell(values[row]))} in data row {row + 1}")
    return pd.Categorical.from_codes(codes, levels, validate=False)


def as_labels(values: Any) -> Values:
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        return pd.Categorical(values)
    codes, levels = pd.factorize(np.asarray(values), sort=True)
    return pd.Categorical.from_codes(codes, levels, validate=False)


def occurring(values: Values) -> np.ndarray:
    """For each level, whether some row has it."""
    return np.bincount(values.codes + np.intp(1), minlength=len(values.categories) + 1)[1:] > 0


def role_of(values: Values) -> Role:
    if isinstance(values, pd.Categorical):
        return values.categories
    return "dates" if values.dtype.kind == "M" else "numbers"


def gaps(values: Values, name: str) -> np.ndarray | None:
    """The rows with no value, if there are any. Infinity is an error, as in R."""
    if isinstance(values, pd.Categorical) or values.dtype.kind == "M":
        missing = pd.isna(values)
        return missing if missing.any() else None
    with np.errstate(all="ignore"):
        if np.isfinite(values.sum()):
            return None
    if (infinite := np.isinf(values)).any():
        raise InputError(f"{name} is infinite in data row {infinite.argmax() + 1}")
    return np.isnan(values)


def either(*masks: np.ndarray | None) -> np.ndarray | None:
    present = [mask for mask in masks if mask is not None]
    return np.logical_or.reduce(present) if present else None
