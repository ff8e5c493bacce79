"""The rows to learn from: those with a target and a weight, less any that are held out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive.encode.category import Labels, Lookup, group_levels
from ogive.encode.target import Target
from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.numbers import row_weights
from ogive.read.table import Notes, Table


class Rows(NamedTuple):
    table: Table
    target: Target
    truth: np.ndarray  # as `Target.encode` gives it
    weights: np.ndarray | None
    groups: np.ndarray | None  # a code for each row
    without_target: int = 0

    def take(self, rows: np.ndarray) -> "Rows":
        weights, groups = (None if a is None else a[rows] for a in (self.weights, self.groups))
        return self._replace(
            table=self.table.take(rows), truth=self.truth[rows], weights=weights, groups=groups
        )


def labelled_rows(
    table: Table, name: str, loss: str | None, weight: str | None, groups: str | None
) -> Rows:
    if not len(table):
        raise InputError(f"{table.origin} has a header but no rows")
    weights = None if weight is None else row_weights(table, weight)
    if weights is not None and not weights.all():  # such rows must not even add a class or a level
        if not weights.any():
            raise InputError(f"the weight {weight!r} is 0 in every row")
        table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
    target = Target.guess(table, name, loss)
    values = target.parse(table)
    target = target.freeze(target.scan(values, weights))
    rows = Rows(table, target, target.encode(values), weights, _group_codes(table, groups))
    if (gaps := np.isnan(rows.truth)).any():
        rows = rows.take(np.flatnonzero(~gaps))._replace(without_target=int(gaps.sum()))
    return rows


def _group_codes(table: Table, name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    labels = Labels(*arrow.factorize(table[name]))
    return Lookup(list(group_levels(labels.tally(None)))).codes(labels)


def hold_out(rows: Rows, share: float, seed: int) -> tuple[Rows, Table]:
    """Set aside a share of the groups, or else of each class's rows."""
    if not 0 < share < 1:
        raise InputError(f"validation is data, or a share of the rows between 0 and 1, not {share}")
    random, size = np.random.default_rng(seed), len(rows.truth)
    if rows.groups is not None:
        distinct = np.unique(rows.groups)
        held = np.isin(rows.groups, random.permutation(distinct)[: round(share * len(distinct))])
    else:
        strata = rows.truth if rows.target.labels else np.zeros(size)
        held = np.empty(size, bool)
        held[np.lexsort([random.random(size), strata])] = (
            np.diff(np.floor(share * np.arange(size + 1))) > 0
        )
    if rows.target.labels:  # a class with no row left could not be learned
        held &= np.isin(rows.truth, rows.truth[~held])
    if held.all() or not held.any():
        raise InputError(f"there are too few rows or groups to hold out a share of {share}")
    aside = replace(rows.table.take(np.flatnonzero(held)), notes=Notes())
    return rows.take(np.flatnonzero(~held)), aside
