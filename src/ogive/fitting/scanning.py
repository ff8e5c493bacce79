"""The one reading of a table in parts: its cells are parsed, put aside, and summed up.

Roles are guessed from the first rows, and a sample of all rows is taken on the way. Only if that
sample calls for other roles is the input read again.
"""

import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive.core.memory import available_bytes
from ogive.encode.category import Labels, group_levels
from ogive.encode.column import Ignored, merge
from ogive.encode.encoder import Encoder
from ogive.encode.kinds import sample
from ogive.encode.roles import UNIQUE_SHARE, assign_roles, is_unique
from ogive.encode.target import MAX_CLASSES, Target
from ogive.encode.text.census import Census
from ogive.errors import InputError
from ogive.fitting.rows import Asked, weighted_rows
from ogive.read import arrow
from ogive.read.cells import MISSING, fold, spell
from ogive.read.numbers import exact_numbers
from ogive.read.table import Notes, Table
from ogive.sources.parts import Parts
from ogive.sources.tables import Tables, chances, joined, sampler

_MOST_READINGS = 4
_NGRAM_BYTES = 240  # in a census, with the room to merge, rank and thin it


def lots_of(asked: Asked, table: Table) -> np.ndarray:
    """A number in [0, 1) for each row, by its place or its group. The lowest are held out."""
    if asked.groups is None:
        return chances(table.row_numbers(), asked.seed)
    labels, places = arrow.factorize(table[asked.groups])
    keys = [zlib.crc32(fold(spell(label)).encode(errors="replace")) for label in labels]
    return chances(np.array(keys), asked.seed)[places]


def held_out(asked: Asked, table: Table) -> Table:
    return replace(table.take(np.flatnonzero(lots_of(asked, table) < asked.share)), notes=Notes())


class Parsed(NamedTuple):
    """The rows of one part that are learned from."""

    values: dict[str, Any]
    target: Any
    weights: np.ndarray | None
    offset: np.ndarray | None
    lots: np.ndarray | None


class Scanned(NamedTuple):
    parts: Parts
    encoder: Encoder
    target: Target
    scans: list[Any]  # to freeze the encoder with
    counts: Counter[str]
    notes: Notes
    sample: Table


class _Plan(NamedTuple):
    encoder: Encoder
    target: Target
    gaps: frozenset[str]  # the labels that are no class

    def numbers(self) -> list[str]:
        is_plain = self.target.numeric and self.target.decimal != ","
        return self.encoder.plain_numbers() + [self.target.name] * is_plain

    def outline(self) -> str:
        columns = [replace(column, reason="") for column in self.encoder.used]
        return repr((columns, self.target, sorted(self.gaps)))


class _Told(NamedTuple):
    samples: list[Table]
    notes: Notes
    counts: Counter[str]
    probes: dict[str, np.ndarray]
    labels: Counter[Any]
    scans: list[Any] | InputError | None


def scan(tables: Tables, asked: Asked, keeps_lots: bool) -> Scanned:
    head, plan = tables.head, None
    head.find(
        name for option in fields(asked.choices) for name in getattr(asked.choices, option.name)
    )
    with suppress(InputError):  # more rows may settle what these leave open
        plan = _plan(asked, head, Counter())
    repeating, probes = _suspects(head, plan)
    most_ngrams = max(available_bytes() / _NGRAM_BYTES, 1e6)
    for reading in range(1, _MOST_READINGS + 1):
        names = [*head.columns, *(plan.encoder.names if plan else ())]
        parts = tables.parts(names, plan.numbers() if plan else ())
        parts, told = parts.keep(
            partial(_read, asked, plan, probes, keeps_lots, sampler(tables)),
            partial(_merge, plan and plan.target, most_ngrams),
        )
        recurring = [n for n, seen in told.probes.items() if np.mean(1 / seen) < UNIQUE_SHARE]
        rows = replace(joined(told.samples, head), repeating=repeating.union(recurring))
        before, plan = plan, _plan(asked, rows, told.labels)
        if before and before.outline() == plan.outline():
            told.counts["passes"] = reading
            break
    else:
        raise InputError("the columns' roles do not settle: give --numeric and --categorical")
    if isinstance(told.scans, InputError):
        raise told.scans
    if not told.counts["rows"]:
        raise InputError(f"no row has both a weight and a value of {asked.target!r} to learn from")
    target = plan.target.freeze(told.labels)
    return Scanned(parts, plan.encoder, target, told.scans, told.counts, told.notes, rows)


def _plan(asked: Asked, rows: Table, labels: Counter[Any]) -> _Plan:
    rows = replace(rows, notes=Notes())
    weighted = weighted_rows(rows, asked.weight)[0]
    rows = weighted if len(weighted) else rows
    target, gaps = Target.guess(rows, asked.target, asked.loss), MISSING
    values = target.parse(rows)
    if isinstance(values, Labels) and "NA" in group_levels(labels or values.tally(None)):
        gaps -= {"na"}
    if len(known := np.flatnonzero(_is_known(values, gaps))) >= min(len(rows), 100):
        rows = rows.take(known)
    columns = assign_roles(rows, asked.choices, asked.reserved, asked.recipe)
    return _Plan(Encoder(columns), target, gaps)


def _is_known(values: Any, gaps: frozenset[str]) -> np.ndarray:
    if isinstance(values, Labels):
        return np.array([fold(spell(value)) not in gaps for value in values.values])[values.places]
    return ~np.isnan(values)


def _suspects(head: Table, plan: _Plan | None) -> tuple[frozenset[str], dict[str, Any]]:
    """A sample of many users' rows looks like row ids. So some values of each column that might
    be those are counted in all rows: the mean of 1 / count is the share of distinct values."""
    flat = [name for name, cells in head.columns.items() if not pa.types.is_nested(cells.type)]
    repeating = frozenset(name for name in flat if not is_unique(head, name))
    unused = [c.name for c in plan.encoder.columns if isinstance(c, Ignored)] if plan else flat
    names = [name for name in unused if name in flat and name not in repeating]
    probes = {name: pc.unique(_as_text(sample(head[name], 500))) for name in names}
    return repeating, {name: values for name, values in probes.items() if len(values)}


def _as_text(cells: arrow.Array) -> arrow.Array:
    return cells if pa.types.is_large_binary(cells.type) else cells.cast(pa.large_string())


def _read(
    asked: Asked, plan: _Plan | None, probes: dict[str, Any], keeps_lots: bool, sampled: Any,
    table: Table,
) -> tuple[Parsed | None, _Told]:  # fmt: skip
    seen = {}
    for name, values in probes.items():
        places = arrow.to_numpy(pc.index_in(_as_text(table[name]), values), np.intp, len(values))
        seen[name] = np.bincount(places, minlength=len(values) + 1)[:-1]
    told = _Told(
        [sampled(table)] if len(table) else [], table.notes, Counter(), seen, Counter(), None
    )
    if plan is None or not len(table):
        return None, told
    try:
        parsed = _parse(asked, plan, keeps_lots, table, told)
    except InputError as error:  # it stands only if the roles do
        return None, told._replace(scans=error.with_traceback(None))
    scans = parsed and plan.encoder.scan(list(parsed.values.values()), parsed.weights)
    return parsed, told._replace(scans=scans)


def _parse(asked: Asked, plan: _Plan, keeps_lots: bool, table: Table, told: _Told) -> Parsed | None:
    if asked.share:
        training = np.flatnonzero(lots_of(asked, table) >= asked.share)
        told.counts["held out"], table = len(table) - len(training), table.take(training)
    table, weights = weighted_rows(table, asked.weight)
    values = plan.target.parse(table)
    told.labels.update(plan.target.scan(values, weights))
    known = np.flatnonzero(_is_known(values, plan.gaps))
    told.counts.update({"rows": len(known), "without target": len(table) - len(known)})
    if not len(known):
        return None
    if len(known) < len(table):
        table, weights = table.take(known), None if weights is None else weights[known]
        values = plan.target.parse(table)
    return Parsed(
        dict(zip(plan.encoder.names, plan.encoder.parse(table), strict=True)), values, weights,
        exact_numbers(table, asked.offset, "the offset") if asked.offset else None,
        lots_of(asked, table) if keeps_lots else None,
    )  # fmt: skip


def _merge(target: Target | None, most_ngrams: float, left: _Told, right: _Told) -> _Told:
    labels, counts = merge(left.labels, right.labels), merge(left.counts, right.counts)
    if target and target.numeric and len(labels) > 2 * MAX_CLASSES:
        labels = target.scan(np.array(list(labels)), None)
    if isinstance(left.scans, list) and isinstance(right.scans, list):
        scans: Any = merge(left.scans, right.scans)
        censuses = [c for own in scans if type(own) is list for c in own if isinstance(c, Census)]
        for census in censuses:
            counts["thinned"] += census.thin(int(most_ngrams / len(censuses)), 0.5)
    elif isinstance(left.scans, InputError) or right.scans is None:
        scans = left.scans
    else:
        scans = right.scans
    samples, probes = left.samples + right.samples, merge(left.probes, right.probes)
    return _Told(samples, left.notes + right.notes, counts, probes, labels, scans)
