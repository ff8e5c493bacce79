"""A formula's response, terms and offsets. formulaic parses it, once it is in Python's spelling."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize

from ogive.errors import InputError
from ogive.inference.inputs.expression import Expression, disguised, revealed
from ogive.read.cells import quote
from ogive.read.table import Table

_SPELLING = re.compile(
    r"""`(?P<name>[^`]*)`|\bQ\((["'])(?P<quoted>.*?)\2\)|"[^"]*"|'[^']*'|\^|\bas\.factor\b"""
)
# This cannot wait until formulaic has read the code: to Python, (x - 1)^2 is x - 1 ^ 2.
_FROM_R = {"^": "**", "as.factor": "factor"}
_MOST_PRODUCTS = 100_000
_Terms = list[tuple[Any, ...]]


class Formula:
    """`terms` are in R's order: main effects, then interactions by their degree."""

    def __init__(
        self, text: str, table: Table, reserved: Collection[str], context: Mapping[str, Any]
    ) -> None:
        words = _words(text)
        spellings = {table.find([revealed(word)])[0]: word for word in _names(text)}
        left, right = _parse(text, ())
        if len(left) != 1 or len(left[0]) != 1:
            raise InputError(
                "the formula needs one response before the ~; write cbind(successes, failures) "
                "for counts, or I(a + b) for a sum"
            )
        if any("in" in word for kind, word in words if kind == "operator"):
            raise InputError("write a:b for a %in% b")  # formulaic would add b, as R does not
        self.response = Expression(left[0][0], table, context)
        offsets = [term for term in right if len(term) == 1 and _is_offset(term[0])]
        self.offsets = [Expression(term[0], table, context) for term in offsets]
        if any(word.strip("+-*/:") == "." for _, word in words):
            used = [name for part in (self.response, *self.offsets) for name in part.names]
            taken = table.find([*used, *reserved])
            others = (spellings.get(c, disguised(c)) for c in table.columns if c not in taken)
            right = _parse(text, tuple(others))[1]
        constants = [term for term in right if [factor.expr for factor in term] == ["1"]]
        # In R a - 1 removes the intercept even from inside brackets.
        self.intercept = bool(constants) and ("-", "1") not in pairwise(word for _, word in words)
        self.factors: dict[str, Expression] = {}
        kept = [term for term in right if term not in constants + offsets]
        self.terms = [tuple(self._add(factor, table, context) for factor in term) for term in kept]
        if not self.terms and not self.intercept:
            raise InputError("the formula has no terms and no intercept")

    def _add(self, factor: Any, table: Table, context: Mapping[str, Any]) -> str:
        if factor.eval_method.value == "literal":
            raise InputError(f"the constant {factor.expr} cannot be part of a term: use I(...)")
        expression = Expression(factor, table, context)
        same = expression.code == self.response.code
        if same and table.find(expression.names) == table.find(self.response.names):
            raise InputError(f"the response {quote(expression.text)} is also one of the terms")
        return self.factors.setdefault(expression.text, expression).text

    def expressions(self, labelled: bool = True) -> list[Expression]:
        return [*self.factors.values(), *self.offsets, *[self.response] * labelled]


def _is_offset(factor: Any) -> bool:
    return factor.eval_method.value == "python" and factor.expr.startswith("offset(")


def named_in(text: str) -> list[str]:
    """The columns that stand in a formula by themselves."""
    return list(map(revealed, _names(text)))


def _names(text: str) -> list[str]:
    return [word for kind, word in _words(text) if kind == "name" and word != "."]


def _respelt(text: str) -> str:
    def respell(found: re.Match[str]) -> str:
        name = found["name"] or found["quoted"]
        if name and not (name.isidentifier() and re.search(rf"(?<![\w`]){name}(?![\w`])", text)):
            return f" {disguised(name)} "
        return name or _FROM_R.get(found[0], found[0])

    return _SPELLING.sub(respell, text)


@lru_cache(maxsize=32)
def _words(text: str) -> list[tuple[str, str]]:
    try:
        return [(token.kind.value, token.token) for token in tokenize(_respelt(text)) if token.kind]
    except (FormulaicError, SyntaxError) as error:
        raise _unreadable(text, error) from None


@lru_cache(maxsize=32)
def _parse(text: str, others: tuple[str, ...]) -> tuple[_Terms, _Terms]:
    """The factors of each term on each side. `others` are the columns that a dot stands for."""
    _check_expansion(_words(text), len(others))
    try:
        context = {"__formulaic_variables_available__": others}
        parsed = formulaic.Formula(_respelt(text), _context=context)
    except (FormulaicError, SyntaxError, RecursionError) as error:
        raise _unreadable(text, error) from None
    sides = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
        raise InputError(f"the formula must look like 'y ~ a + b', with one ~ and no |: {text!r}")
    left, right = ([tuple(term.factors) for term in side or ()] for side in sides)
    return left, right


def _check_expansion(words: list[tuple[str, str]], n_others: int) -> None:
    """formulaic forms every product of a * b * ... and of (a + b + ...)^k, however many."""
    marks = (word if kind not in ("name", "python") or word == "." else "x" for kind, word in words)
    shape = "".join(marks).replace(".", "x" * n_others)
    powers = re.findall(r"(\([^()]*\)|x+)\*\*(\d+)", shape)
    counts = [base.count("x") ** min(int(power), 30) for base, power in powers]
    counts += [2 ** chain.count("x") for chain in re.findall(r"x(?:\*x)+", shape)]
    if max(counts, default=0) > _MOST_PRODUCTS:
        raise InputError(f"the formula's * and ^ make over {_MOST_PRODUCTS:,} products of terms")


def _unreadable(text: str, error: Exception) -> InputError:
    cause = revealed(str(error).partition("\n")[0].rstrip("."))
    return InputError(
        f"cannot read the formula {quote(text, 200)}: {cause}. "
        "A name with spaces or signs in it goes in backticks, `like this`"
    )
