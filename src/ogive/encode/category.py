"""Categories: one weight for each level, with rows kept as integer codes."""

import re
from collections import Counter, defaultdict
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
        totals: list[Any] = np.bincount(self.places, weights, len(self.values)).tolist()
        counts: Counter[Any] = Counter()
        for value, total in zip(self.values, totals, strict=True):
            if total:
                counts[value] += total
        return counts


def group_levels(counts: Counter[Any]) -> dict[str, list[Any]]:
    """Each level's name, and the values that stand for it, commonest first. "" is missing."""
    alike: dict[str, list[Any]] = defaultdict(list)
    for value in counts:
        alike[_word(spell(value))].append(value)
    gaps = MISSING.intersection(alike)
    if "NA" in map(spell, alike.get("na", ())) and len(alike) > 2:
        # Among other two-letter codes, it is Namibia or North America.
        gaps -= {"na"} if all(len(key) == 2 for key in alike.keys() - gaps) else set()
    missing = [value for key in gaps for value in alike.pop(key)]
    several = {key: values for key, values in alike.items() if len(values) > 1}
    for values in (missing, *several.values()):
        values.sort(key=lambda value: (-counts[value], str(value)))
    groups: dict[str, list[Any]] = defaultdict(list, {"": missing} if missing else {})
    apart = any(_case_matters(key, values, counts) for key, values in several.items())
    for values in alike.values():
        for value in values:
            groups[spell(value if apart else values[0])].append(value)
    return {name: groups[name] for name in sorted(groups)}


def _word(spelling: str) -> str:
    """A full stop after a word, as in "Inc." or ">50K.", makes no other level of it."""
    key = fold(spelling)
    return key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key


def _case_matters(key: str, values: list[Any], counts: Counter[Any]) -> bool:
    """Aa and aa are two genotypes, and 0a1B and 0A1b two keys; Male and MALE are one word."""
    spellings: Counter[str] = Counter()
    for value in values:
        spellings[spell(value)] += counts[value]
    if len(spellings) == 1:
        return False
    if len(key) <= 2 and key not in _SHORT_WORDS:
        (_, most), (_, next_most) = spellings.most_common(2)
        return next_most >= 0.1 * most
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
        return self._loose.get(self._key(spelling), -1) if spelling else -1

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
        what = f"rows with a level of {self.name!r} not seen in training, given weight 0"
        table.fault(what, self.name, np.flatnonzero(block.codes[0] < 0))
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
