"""Formulas: formulaic parses them and supplies the transforms. Their values stay compact here."""

import ast
import re
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, NamedTuple

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.transforms import TRANSFORMS, basis_spline, stateful_transform
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.stateful_transforms import stateful_eval

from ogive.errors import InputError
from ogive.inference.variables import Values, as_labels
from ogive.read.cells import quote
from ogive.read.table import Table

_QUOTED = re.compile(r"""("[^"]*"|'[^']*'|`[^`]*`)""")
_Q_CALL = re.compile(r"""\bQ\((["'])(.*?)\1\)""")


class Numbers(NamedTuple):
    """`smooth` is false for comparisons, which have no derivative."""

    columns: list[np.ndarray]
    suffixes: list[str]
    smooth: bool = True

    def take(self, rows: np.ndarray) -> "Numbers":
        return self._replace(columns=[column[rows] for column in self.columns])


class Labels(NamedTuple):
    """`contrasts` and `levels` are those that the formula asks for."""

    values: Values
    contrasts: Any = None
    levels: Any = None

    def take(self, rows: np.ndarray) -> "Labels":
        return self._replace(values=self.values[rows])


Value = Numbers | Labels


def _categorical(
    data: Any, contrasts: Any = None, *, levels: Any = None, ref: Any = None
) -> Labels:
    contrasts = contrasts if ref is None else TRANSFORMS["Treatment"](ref)
    return Labels(
        as_labels(data), contrasts() if isinstance(contrasts, type) else contrasts, levels
    )


@stateful_transform
def _spline(x: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
    return basis_spline(x, *arguments, _state=_state, **{"extrapolation": "extend"} | options)


# `lag` would be misled by the rows that are left out, and `hashed` has no levels to name.
_FUNCTIONS = {
    name: value for name, value in TRANSFORMS.items() if name not in ("lag", "hashed")
} | {
    "C": _categorical,
    "factor": _categorical,
    "bs": _spline,
    "cbind": lambda *columns: np.column_stack(columns),
    "offset": lambda column: column,
    "ifelse": np.where,
    "sd": lambda column: np.std(column, ddof=1),
    **{name: getattr(np, name) for name in ("mean", "median", "min", "max")},
    **{name: getattr(np, name) for name in ("sqrt", "log1p", "expm1", "sin", "cos", "tanh", "pi")},
}
_BUILT_IN = {"abs", "bool", "float", "int", "list", "range", "round", "str"}


class _Summaries(ast.NodeTransformer):
    """Passes each inner call through `_kept`, so that mean(x) is always that of the fit's rows."""

    count = 0

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        self.count += 1
        return ast.Call(ast.Name("_kept"), [ast.Constant(self.count), node], [])


class Expression(ast.NodeTransformer):
    """One factor of a term. `names` are the columns that it reads, and `state` what it learned."""

    def __init__(self, factor: Any, table: Table, context: Mapping[str, Any]) -> None:
        self.text: str = factor.expr
        self.names: list[str] = []
        self.code: str | None = None
        self.state: dict[str, Any] = {}
        self.function, self.wants_labels = "", False
        if factor.eval_method.value == "lookup":
            self.names.append(self.text)
            return
        self._aliases: dict[str, str] = {}
        self._table, self._context = table, context
        self.context: dict[str, Any] = {}
        pieces = _QUOTED.split(_Q_CALL.sub(r"`\2`", self.text))
        pieces[::2] = [piece.replace("^", "**") for piece in pieces[::2]]  # R's power
        source = sanitize_variable_names("".join(pieces), {}, self._aliases)
        tree = self.visit(ast.parse(source, mode="eval"))
        del self._table, self._context
        if isinstance(call := tree.body, ast.Call) and call.args:
            self.function = ast.unparse(call.func)
            plain = ast.unparse(call.args[0]) == "_0" and len(self.names) == 1
            self.wants_labels = plain and self.function in ("C", "factor")
        self.code = ast.unparse(_Summaries().generic_visit(tree.body))
        if not self.names:
            raise InputError(f"the term {quote(self.text)} uses no column of the data")

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if not isinstance(function, ast.Name):
            return self.generic_visit(node)
        if not self._is_known(function.id):
            raise InputError(
                f"the formula calls {function.id}, which is not one of its functions; "
                "write np.NAME for NumPy's, or pass your own in `context`"
            )
        node.func = ast.Constant(None)  # a column may have a function's name
        self.generic_visit(node)
        node.func = function
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = ast.unparse(node)  # such as Sepal.Length
        return self._column(name) if self._table.lookup(name) else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = self._aliases.get(node.id, node.id)
        return (
            node if name not in self._table.columns and self._is_known(name) else self._column(name)
        )

    def _is_known(self, name: str) -> bool:
        if name in self._context:
            self.context[name] = self._context[name]
        return name in self._context or name in _FUNCTIONS or name in _BUILT_IN

    def _column(self, name: str) -> ast.AST:
        if name not in self.names:
            self.names.append(name)
        return ast.Name(f"_{self.names.index(name)}")

    def _kept(self, call: int, value: Any) -> Any:
        is_summary = isinstance(value, Real | np.datetime64 | pd.Timestamp)
        return self.state.setdefault(f"call {call}", value) if is_summary else value

    def evaluate(self, variables: Mapping[str, Values], missing: np.ndarray | None = None) -> Value:
        """Rows that are `missing` a variable stay gaps: Python's x > 3 would call them false."""
        if self.code is None:
            return _as_value(variables[self.text])
        rows: Any = slice(None) if missing is None else np.flatnonzero(~missing)
        columns = [pd.Series(variables[name][rows], copy=False) for name in self.names]
        scope = _FUNCTIONS | self.context | {f"_{k}": column for k, column in enumerate(columns)}
        scope["_kept"] = self._kept
        try:
            with np.errstate(all="ignore"):
                value = _as_value(stateful_eval(self.code, scope, None, self.state, None))
        except Exception as error:  # the user's own code, which may raise anything
            raise InputError(f"cannot evaluate {quote(self.text)}: {error}") from error
        parts = value.columns if isinstance(value, Numbers) else [value.values]
        if any(np.shape(part) != (len(columns[0]),) for part in parts):
            raise InputError(f"{quote(self.text)} does not give one value for each row")
        if missing is None:
            return value
        places = np.where(missing, -1, np.cumsum(~missing) - 1)
        parts = [pd.api.extensions.take(part, places, allow_fill=True) for part in parts]
        if isinstance(value, Numbers):
            return value._replace(columns=parts)
        return value._replace(values=parts[0])


def _as_value(result: Any) -> Value:
    if isinstance(result, Labels):
        return result
    names = getattr(getattr(result, "__formulaic_metadata__", None), "column_names", None)
    result = getattr(result, "__wrapped__", result)
    if isinstance(result, dict | pd.DataFrame):
        names, columns = list(result), [result[name] for name in result]
    elif np.ndim(result) == 2:
        columns = list(np.asarray(result).T)
        names = names or range(1, len(columns) + 1)
    elif isinstance(getattr(result, "dtype", None), pd.CategoricalDtype):
        return Labels(as_labels(result))
    elif (array := np.asarray(result)).dtype.kind in "OUT":
        return Labels(as_labels(array))
    else:
        return Numbers([_as_floats(array)], [""], array.dtype.kind in "fMm")
    return Numbers(list(map(_as_floats, columns)), [f"[{name}]" for name in names])


def _as_floats(column: Any) -> np.ndarray:
    """Dates and durations count in days, as in R."""
    array = np.asarray(column)
    array = array - np.datetime64(0, "D") if array.dtype.kind == "M" else array
    return array / np.timedelta64(1, "D") if array.dtype.kind == "m" else np.asarray(array, float)


class Formula:
    """`terms` are in R's order: main effects, then interactions by their degree."""

    def __init__(
        self, text: str, table: Table, reserved: Collection[str], context: Mapping[str, Any]
    ) -> None:
        self.text = text
        self.expressions: dict[str, Expression] = {}
        spellings = {table.find([name])[0]: name for name in named_in(text)}
        left, right = _parse(text, [])
        if len(left) != 1 or len(left[0]) != 1:
            raise InputError(
                "the formula needs one response before the ~; write cbind(successes, failures) "
                "for counts, or I(a + b) for a sum"
            )
        self.response = Expression(left[0][0], table, context)
        if any(token.token.strip("+-*/:^") == "." for token in tokenize(text)):
            offsets = [Expression(f, table, context) for t in right for f in t if _is_offset(f)]
            used = [name for part in (self.response, *offsets) for name in part.names]
            taken = table.find([*used, *reserved])
            right = _parse(text, [spellings.get(c, c) for c in table.columns if c not in taken])[1]
        self.intercept = any(term[0].expr == "1" for term in right)
        self.terms: list[tuple[str, ...]] = []
        self.offsets: list[str] = []
        for term in right:
            if len(term) > 1 or term[0].expr != "1":
                self._add(term, table, context)
        if not self.terms and not self.intercept:
            raise InputError("the formula has no terms and no intercept")

    def _add(self, term: Any, table: Table, context: Mapping[str, Any]) -> None:
        texts = tuple(factor.expr for factor in term)
        if any(factor.eval_method.value == "literal" for factor in term):
            raise InputError(f"a number cannot be part of the term {':'.join(texts)}: use I(...)")
        if self.response.text in texts:
            raise InputError(f"the response {quote(self.response.text)} is also one of the terms")
        for factor in term:
            if factor.expr not in self.expressions:
                self.expressions[factor.expr] = Expression(factor, table, context)
        if len(term) == 1 and _is_offset(term[0]):
            self.offsets.append(texts[0])
        else:
            self.terms.append(texts)


def _is_offset(factor: Any) -> bool:
    return factor.eval_method.value == "python" and factor.expr.startswith("offset(")


def named_in(text: str) -> list[str]:
    """The columns that stand in a formula by themselves."""
    try:
        tokens = [t.token for t in tokenize(text) if t.kind and t.kind.value == "name"]
    except (FormulaicError, SyntaxError) as error:
        raise _unreadable(text, error) from None
    return [token for token in tokens if token != "."]


def _parse(text: str, others: list[str]) -> tuple[list[Any], list[Any]]:
    """The factors of each term on each side. `others` are the columns that a dot stands for."""
    try:
        parsed: Any = formulaic.Formula(
            text, _context={"__formulaic_variables_available__": others}
        )
    except (FormulaicError, SyntaxError, RecursionError) as error:
        raise _unreadable(text, error) from None
    sides = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
        raise InputError(f"the formula must look like 'y ~ a + b', with one ~ and no |: {text!r}")
    left, right = ([tuple(term.factors) for term in side or ()] for side in sides)
    return left, right


def _unreadable(text: str, error: Exception) -> InputError:
    cause = str(error).partition("\n")[0].rstrip(".")
    return InputError(
        f"cannot read the formula {quote(text, 200)}: {cause}. "
        "A name with spaces or signs in it goes in backticks, `like this`"
    )
