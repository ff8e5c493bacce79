"""Labels as integer codes, and the order of their levels."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ogive.encode.category import Lookup, group_levels
from ogive.read.cells import spell


@dataclass(frozen=True)
class Labels:
    """Row i has levels[codes[i]], or a gap at -1. A `declared` order is the user's own."""

    codes: np.ndarray
    levels: list[Any]
    declared: bool = False
    contrasts: Any = None

    @classmethod
    def of(cls, values: Any) -> "Labels":
        if isinstance(values, Labels):
            return values
        if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
            values = getattr(values, "array", values)
            return cls(values.codes, values.categories.tolist(), declared=True)
        if (array := np.asarray(values)).dtype == bool:
            return cls(array.view(np.int8), [False, True])
        codes, levels = pd.factorize(array, sort=True)
        labels = cls(codes, levels.tolist())
        return labels.within(in_order(labels.levels)) if array.dtype.kind in "OUT" else labels

    def __getitem__(self, rows: Any) -> "Labels":
        return replace(self, codes=self.codes[rows])

    def __len__(self) -> int:
        return len(self.codes)

    def tally(self) -> Counter[Any]:
        """The rows of each level, in order."""
        counts = np.bincount(self.codes + np.intp(1), minlength=len(self.levels) + 1)[1:]
        return Counter(dict(zip(self.levels, counts.tolist(), strict=True)))

    def within(self, levels: list[Any]) -> "Labels":
        """The same rows in terms of other levels. Those that have none of them become gaps."""
        if levels == self.levels:
            return self
        equal = {level: place for place, level in enumerate(levels)}  # 1 is True, and 2.0 is 2
        if others := [level for level in self.levels if level not in equal]:
            lookup = Lookup(list(map(spell, levels)))
            equal |= {level: lookup.code(level) for level in others}
        places = np.array([*map(equal.get, self.levels), -1], np.int32)
        return replace(self, codes=places[self.codes], levels=levels)

    def series(self) -> Any:
        """For a formula's own code, to which True and False are numbers too."""
        names = [str(level).casefold() for level in self.levels[:3]]
        if {*names} <= {"false", "true"}:
            return pd.Series(np.equal(names, "true")[self.codes] if names else self.codes > 0)
        return pd.Series(pd.Categorical.from_codes(self.codes, self.levels, validate=False))


def levels_in(counts: Counter[Any]) -> list[Any]:
    """The levels that some values stand for: one for all spellings of a word, and none for gaps."""
    if any(isinstance(value, str) for value in counts):
        return in_order([level for level in group_levels(+counts) if level])
    return sorted(value for value in +counts if not pd.isna(value))


def in_order(levels: list[Any]) -> list[Any]:
    """Numbers by size, so that 2 comes before 10; else by the alphabet, whatever the case."""
    try:
        return sorted(levels, key=float)
    except (ValueError, TypeError):
        return sorted(levels, key=lambda level: str(level).casefold())
