"""Categories: one weight for each level, with rows kept as integer codes."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ogive.encode.column import MISSING_TERM, Block, Column, Ignored, Terms
from ogive.read import arrow
from ogive.read.cells import MISSING, fold, quote, spell
from ogive.read.table import Table

_SHORT_WORDS = frozenset(["y", "n", "m", "f", "t", "no", "ok", "ja", "si"])
_PADDED = re.compile(r"^\+?0*(?=\d+$)")


class Labels(NamedTuple):
    """Row i holds values[places[i]]."""

    values: list[Any]
    places: np.ndarray

    def tally(self, weights: np.ndarray | None) -> Counter[Any]:
        totals = np.bincount(self.places, weights, len(self.values)).tolist()
        counts: Counter[Any] = Counter()
        for value, total in zip(self.values, totals, strict=True):
            if total:
                counts[value] += total
        return counts


def group_levels(counts: Counter[Any]) -> dict[str, list[Any]]:
    """Each level's name, and the values that stand for it, commonest first. "" is missing."""
    spellings: dict[str, list[Any]] = defaultdict(list)
    for value in sorted(counts, key=lambda value: (-counts[value], str(value))):
        spellings[spell(value)].append(value)
    alike: dict[str, list[str]] = defaultdict(list)
    for spelling in spellings:
        alike[_word(spelling)].append(spelling)
    missing = MISSING.intersection(alike)
    if "NA" in spellings and len(alike) > 2 and all(len(k) == 2 for k in alike.keys() - missing):
        missing -= {"na"}  # Namibia or North America, among other two-letter codes
    groups = {"": [s for key in missing for s in alike.pop(key)]} if missing else {}
    weights = {
        s: sum(map(counts.__getitem__, spellings[s])) for g in alike.values() if g[1:] for s in g
    }
    if any(_case_matters(key, group, weights) for key, group in alike.items() if group[1:]):
        groups |= {spelling: [spelling] for group in alike.values() for spelling in group}
    else:
        groups |= {group[0]: group for group in alike.values()}
    return {name: [v for s in groups[name] for v in spellings[s]] for name in sorted(groups)}


def _word(spelling: str) -> str:
    """A full stop after a word, as in "Inc." or ">50K.", makes no other level of it."""
    key = fold(spelling)
    return key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key


def _case_matters(key: str, spellings: list[str], weights: Mapping[str, float]) -> bool:
    """Aa and aa are two genotypes, and 0a1B and 0A1b two keys; Male and MALE are one word."""
    if len(key) <= 2 and key not in _SHORT_WORDS:
        return weights[spellings[1]] >= 0.1 * weights[spellings[0]]
    odd_case = any(s not in (s.lower(), s.upper(), s.title(), s.capitalize()) for s in spellings)
    return odd_case and any(map(str.isdigit, key)) and " " not in key


class Lookup:
    """Finds a value's level: by its spelling, or else by one that can only mean the same."""

    def __init__(self, levels: list[str]) -> None:
        self.exact = {level: code for code, level in enumerate(levels)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        found = dict.fromkeys(MISSING, self.exact.get("", -1))
        keys = [self._key(level) for level in self.exact]
        repeats = Counter(keys)
        return found | {key: code for code, key in enumerate(keys) if repeats[key] == 1}

    @staticmethod
    def _key(spelling: str) -> str:
        return _PADDED.sub("", _word(spelling))  # other programs read the postcode 02134 as 2134

    def code(self, value: Any) -> int:
        if (code := self.exact.get(value)) is not None:
            return code
        if (code := self.exact.get(spelling := spell(value))) is not None:
            return code
        return self._loose.get(self._key(spelling), -1)

    def codes(self, labels: Labels) -> np.ndarray:
        return np.array([self.code(value) for value in labels.values], np.int32)[labels.places]


@dataclass
class Category(Column):
    role = "category"
    levels: list[str] = field(default_factory=list)

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.levels)

    def parse(self, table: Table) -> Labels:
        return Labels(*arrow.factorize(table[self.name]))

    def scan(self, values: Labels, weights: np.ndarray | None) -> Counter[Any]:
        return values.tally(weights)

    def freeze(self, scan: Counter[Any]) -> Column:
        groups = group_levels(scan)
        if len(groups) < 2:
            return Ignored(self.name, "constant" if any(groups) else "empty")
        merged = (
            f"{quote(spell(value))} is read as {quote(level)}"
            for level, values in groups.items()
            for value in values[1:]
            if level and spell(value) != level
        )
        reason = "; ".join(filter(None, [self.reason, next(merged, "")]))
        return replace(self, reason=reason, levels=list(groups))

    def encode(self, values: Labels) -> Block:
        return Block(codes=[self.lookup.codes(values)])

    def read(self, table: Table) -> Block:
        block = super().read(table)
        if len(unseen := np.flatnonzero(block.codes[0] < 0)):
            what = f"rows with a level of {self.name!r} not seen in training, given weight 0"
            table.notes.fault(what, len(unseen), table.cell(self.name, unseen[0]))
        return block

    def encode_cell(self, cell: Any) -> Terms | None:
        if not (cell is None or isinstance(cell, str | int | float | np.number)):
            return None
        return [(code, 1.0)] if (code := self.lookup.code(cell)) >= 0 else None

    @property
    def shape(self) -> tuple[int, int, list[int]]:
        return 0, 0, [len(self.levels)]

    def terms(self, features: np.ndarray) -> list[str]:
        return [self.levels[feature] or MISSING_TERM for feature in features]

    def detail(self) -> str:
        return f"{len(self.levels):,} levels"
