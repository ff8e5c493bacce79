"""The rows to learn from: those with a target and a weight, less any that are held out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive.encode.category import Labels, Lookup, group_levels
from ogive.encode.encoder import Encoder
from ogive.encode.roles import Choices
from ogive.encode.target import Target
from ogive.encode.text.recipe import Recipe
from ogive.errors import InputError
from ogive.read import arrow
from ogive.read.numbers import row_weights
from ogive.read.table import Notes, Table


class Asked(NamedTuple):
    """The user's choices. `share` of the rows, or of the groups, is held out for validation."""

    target: str
    loss: str | None
    weight: str | None
    offset: str | None
    groups: str | None
    choices: Choices
    share: float
    seed: int
    recipe: Recipe

    @property
    def reserved(self) -> list[str]:
        names = (self.target, self.weight, self.offset, self.groups)
        return [name for name in names if name is not None]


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
    table, weights = weighted_rows(table, weight)
    if not len(table):
        raise InputError(f"the weight {weight!r} is 0 in every row")
    target = Target.guess(table, name, loss)
    values = target.parse(table)
    target = target.freeze(target.scan(values, weights))
    rows = Rows(table, target, target.encode(values), weights, _group_codes(table, groups))
    if (gaps := np.isnan(rows.truth)).any():
        rows = rows.take(np.flatnonzero(~gaps))._replace(without_target=int(gaps.sum()))
    return rows


def weighted_rows(table: Table, weight: str | None) -> tuple[Table, np.ndarray | None]:
    """Rows of weight 0 must not even add a class or a level."""
    weights = None if weight is None else row_weights(table, weight)
    if weights is None or weights.all():
        return table, weights
    return table.take(np.flatnonzero(weights)), weights[weights > 0]


def _group_codes(table: Table, name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    labels = Labels(*arrow.factorize(table[name]))
    return Lookup(list(group_levels(labels.tally(None)))).codes(labels)


def hold_out(rows: Rows, share: float, seed: int) -> tuple[Rows, Table]:
    """Set aside a share of the groups, or else of each class's rows."""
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


def check_usable(encoder: Encoder) -> None:
    if not encoder.used:
        reasons = "; ".join(f"{column.name!r}: {column.reason}" for column in encoder.columns[:10])
        raise InputError(
            f"no column is left to predict from ({reasons or 'there is only the target'})"
        )
