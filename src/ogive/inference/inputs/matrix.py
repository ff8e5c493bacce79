"""From a formula's values to a design, in which factors stay codes and numbers stay in place."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from formulaic.transforms.contrasts import (
    Contrasts,
    CustomContrasts,
    SASContrasts,
    TreatmentContrasts,
)
from formulaic.utils.sentinels import UNSET
from numpy.lib.stride_tricks import as_strided
from scipy.sparse import csr_array

from ogive.core.design import Design
from ogive.core.memory import require_bytes
from ogive.core.parallel import map_ordered, row_slices
from ogive.encode.category import Lookup
from ogive.errors import InputError
from ogive.inference.inputs.expression import Numbers
from ogive.inference.inputs.rows import Seen, Tally
from ogive.objective.costs import MAX_FACTOR
from ogive.read.cells import quote, spell

INTERCEPT = "Intercept"
_FEW_IN_TERM, _FEW_IN_ALL = 2, 24  # so few indicators are quicker as dense columns


class Layout(NamedTuple):
    """Coefficients in the user's order: their names, and their places in [X, 1].

    `pieces` has each name's factors and their levels, in words. `terms` gives each term's
    coefficients, and `outer` are the terms that no interaction contains.
    """

    names: list[str]
    pieces: list[list[tuple[str, str]]]
    places: np.ndarray
    terms: dict[str, np.ndarray]
    outer: list[str]
    intercept: bool


class Coding:
    """A factor's levels, and the columns that stand for them beside an intercept."""

    def __init__(self, text: str, tally: Tally) -> None:
        is_flag = [*map(str, tally.counts)] == ["False", "True"]  # R keeps both levels of one
        self.levels = list(tally.counts) if is_flag else tally.levels()
        check_width(len(self.levels) - 1, text)
        self.names = list(map(spell, self.levels))
        if len(self.names) < 2:
            raise InputError(
                f"{text} has only one level, {quote(self.names[0])}, in the rows that are used"
            )
        contrasts, self.base, self.matrix = tally.example.contrasts, 0, None
        if contrasts is None or isinstance(contrasts, TreatmentContrasts):
            self.base = self._base(text, contrasts)
            others = [name for name in self.names if name != self.names[self.base]]
            self.suffixes = [f"[T.{name}]" for name in others]
            self.words = [f"{name} vs {self.names[self.base]}" for name in others]
            return
        try:
            contrasts = (
                contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
            )
            self.matrix = np.asarray(contrasts.get_coding_matrix(self.levels), float)
            shape = contrasts.get_factor_format(self.levels)
            fields = contrasts.get_coding_column_names(self.levels)
        except (ValueError, TypeError) as error:
            raise InputError(f"cannot use the contrasts of {text}: {error}") from error
        self.suffixes = [shape.format(name="", field=spell(field)) for field in fields]
        self.words = [suffix.strip("[]") for suffix in self.suffixes]

    def _base(self, text: str, contrasts: TreatmentContrasts | None) -> int:
        if contrasts is None or contrasts.base is UNSET:
            return len(self.names) - 1 if isinstance(contrasts, SASContrasts) else 0
        if (base := Lookup(self.names).code(contrasts.base)) < 0:
            shown = ", ".join(map(quote, self.names[:20]))
            raise InputError(f"{text}: the reference level is not among the levels, {shown}")
        return base

    def codes(self, labels: Any, reduced: bool) -> np.ndarray:
        """Each row's place among the levels or, if reduced, among those but the reference."""
        places = np.arange(len(self.levels), dtype=np.int32)
        if reduced:
            places = np.where(places == self.base, np.int32(-1), places - (places > self.base))
        return places.take(labels.within(self.levels).codes)


class _Part(NamedTuple):
    text: str
    suffixes: list[str]
    words: list[str]
    reduced: bool
    coded: bool


class ModelMatrix:
    def __init__(
        self, terms: list[tuple[str, ...]], intercept: bool, seen: Mapping[str, Seen]
    ) -> None:
        self.codings = {t: Coding(t, v) for t, v in seen.items() if isinstance(v, Tally)}
        self.parts: dict[str, list[_Part]] = {}
        constant = intercept  # whether the terms so far span the constant column
        for place, term in enumerate(terms):
            parts = self.parts[":".join(term)] = []
            for text in term:
                if isinstance(value := seen[text], Numbers):
                    words = [suffix.strip("[]") for suffix in value.suffixes]
                    parts.append(_Part(text, value.suffixes, words, False, False))
                    continue
                # R's rule: a level is dropped if the rest of the term is in the model already.
                rest, coding = set(term) - {text}, self.codings[text]
                reduced = constant and (not rest or any(rest <= set(t) for t in terms[:place]))
                suffixes = coding.suffixes if reduced else [f"[{n}]" for n in coding.names]
                words, coded = coding.words if reduced else coding.names, coding.matrix is None
                parts.append(_Part(text, suffixes, words, reduced, coded or not reduced))
                constant = True
        self.widths = {t: math.prod(len(p.suffixes) for p in ps) for t, ps in self.parts.items()}
        check_width(sum(self.widths.values()), max(self.widths, key=self.widths.get, default=""))  # type: ignore[arg-type]
        indicators = {t: n for t, n in self.widths.items() if any(p.coded for p in self.parts[t])}
        many = sum(indicators.values()) > _FEW_IN_ALL
        self._sparse = {term for term, width in indicators.items() if many and width > _FEW_IN_TERM}
        self.layout = self._layout(terms, intercept)

    def _layout(self, terms: list[tuple[str, ...]], intercept: bool) -> Layout:
        names, pieces, spans = [INTERCEPT] * intercept, [[(INTERCEPT, "")]] * intercept, {}
        for term, parts in self.parts.items():
            spans[term] = len(names) + np.arange(self.widths[term])
            names += map(":".join, _crossed([p.text + s for s in p.suffixes] for p in parts))
            pieces += _crossed([(p.text, word) for word in p.words] for p in parts)
        if INTERCEPT in names[1:] and intercept:
            raise InputError(
                f"a column named {INTERCEPT} needs another name, or - 1 in the formula"
            )
        stored = [spans[term] for term in sorted(self.parts, key=lambda t: t in self._sparse)]
        places = np.concatenate([*stored, np.arange(int(intercept))]).argsort()
        sets = list(map(set, terms))
        wider = {size: [own for own in sets if len(own) > size] for size in {*map(len, sets)}}
        outer = [":".join(t) for t in terms if not any(map(set(t).issubset, wider[len(t)]))]
        return Layout(names, pieces, places, spans, outer, intercept)

    def design(self, values: Mapping[str, Any], n_rows: int, terms: Iterable[str]) -> Design:
        """The columns of some terms, in the order that they have in the whole design."""
        dense: list[np.ndarray] = []
        coded: list[tuple[np.ndarray, np.ndarray | None, int]] = []
        levels: list[int] = []
        require_bytes(8 * n_rows * self._stored_width(terms), "the model matrix")
        for term in terms:
            entries, width = list(self._entries(term, values)), self.widths[term]
            if term in self._sparse:
                coded += [(codes, numbers, sum(levels)) for codes, numbers in entries]
                levels.append(width)
            elif entries and entries[0][0] is None:
                dense += [numbers for _, numbers in entries]
            else:
                for column in range(width):
                    parts = ((c == column) * (1.0 if x is None else x) for c, x in entries)
                    dense.append(np.asarray(sum(parts)))
        matrix = _side_by_side(dense, n_rows)
        if not coded:
            return Design.of(matrix)
        codes = np.array([codes for codes, _, _ in coded]).T
        if all(numbers is None for _, numbers, _ in coded):
            return Design.of(matrix, codes=codes, levels=levels)
        present = codes >= 0
        numbers = np.column_stack([np.ones(n_rows) if x is None else x for _, x, _ in coded])
        columns = codes + np.array([start for _, _, start in coded], np.int32)
        rows = numbers[present], columns[present], np.r_[0, present.sum(axis=1).cumsum()]
        return Design.of(matrix, csr_array(rows, shape=(n_rows, sum(levels))), repeats=False)

    def _stored_width(self, terms: Iterable[str]) -> int:
        return sum(
            math.prod(len(p.suffixes) for p in self.parts[t] if not (p.coded and t in self._sparse))
            for t in terms
        )

    def _entries(self, term: str, values: Mapping[str, Any]) -> Iterator[tuple]:
        """Pairs of a column in the term (-1 for none) and a number, for each row.

        None stands for the next column where a term has no factor, and for 1 where it has only
        factors.
        """
        codes: Any = None
        absent: Any = False
        stride, choices = 1, []
        for part in self.parts[term]:
            value = values[part.text]
            if isinstance(value, Numbers):
                choices.append([(k * stride, x) for k, x in enumerate(value.columns)])
            else:
                coding = self.codings[part.text]
                own = coding.codes(value, part.reduced and part.coded)
                if coding.matrix is not None and not part.coded:
                    choices.append([(k * stride, x[own]) for k, x in enumerate(coding.matrix.T)])
                else:
                    codes = own * stride if codes is None else codes + own * stride
                    absent = absent | (own < 0)
            stride *= len(part.suffixes)
        for choice in _crossed(choices):
            shift, factors = sum(k for k, _ in choice), [x for _, x in choice]
            numbers = math.prod(factors[1:], start=factors[0]) if factors else None
            plain = codes is None or len(self.parts[term]) == 1
            yield codes if plain else np.where(absent, np.int32(-1), codes + shift), numbers


def _crossed(choices: Iterable[list[Any]]) -> list[list[Any]]:
    """Every way to take one of each. The first varies fastest, as in R."""
    return [list(choice[::-1]) for choice in product(*list(choices)[::-1])]


def check_width(width: int, widest: str) -> None:
    if width >= MAX_FACTOR:
        raise InputError(
            f"the model has {width:,} coefficients, most of them for {widest}, and the limit for "
            f"inference is {MAX_FACTOR - 1:,}; ogive.fit takes any number, under a penalty"
        )


def _side_by_side(columns: list[np.ndarray], n_rows: int) -> np.ndarray:
    """A view if the columns lie evenly in one array, as those of a frame often do; else a copy."""
    if len(columns) > 1 and (first := columns[0]).base is not None:
        steps = np.diff([column.ctypes.data for column in columns])
        shared = all(c.base is first.base and c.strides == first.strides for c in columns)
        if shared and steps[0] > 0 and (steps == steps[0]).all():
            shape, strides = (n_rows, len(columns)), (first.strides[0], int(steps[0]))
            return as_strided(first, shape, strides, writeable=False)
    matrix = np.empty((n_rows, len(columns)), order="F")

    def copy(part: slice) -> None:
        for place in range(len(columns))[part]:
            matrix[:, place] = columns[place]

    map_ordered(copy, row_slices(len(columns), 2 * matrix.size))
    return matrix
