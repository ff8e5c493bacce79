"""One factor of a formula's term, such as log(dose), and its value for some rows."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS, basis_spline, stateful_transform

from ogive.errors import InputError
from ogive.inference.inputs.labels import Labels
from ogive.inference.inputs.variables import Variable
from ogive.read.cells import quote
from ogive.read.table import Table


@dataclass(frozen=True)
class Numbers:
    """One or more columns. Those of whole numbers, such as ifelse(x > 0, 1, 0), are not smooth."""

    columns: list[np.ndarray]
    suffixes: list[str]
    smooth: bool = True

    def __getitem__(self, rows: Any) -> "Numbers":
        return replace(self, columns=[column[rows] for column in self.columns])


Value = Numbers | Labels


def _factor(data: Any, contrasts: Any = None, *, levels: Any = None, ref: Any = None) -> Labels:
    labels = Labels.of(data)
    if levels is not None:
        labels = replace(labels.within(list(levels)), declared=True)
    contrasts = contrasts if ref is None else TRANSFORMS["Treatment"](ref)
    return replace(labels, contrasts=contrasts() if isinstance(contrasts, type) else contrasts)


@stateful_transform
def _spline(x: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
    return basis_spline(x, *arguments, _state=_state, **{"extrapolation": "extend"} | options)


_BASES, _WIDEST = ("poly", "bs", "cr", "cc"), 1000
_FROM_FORMULAIC = "I center scale standardize poly cr cs cc contr Treatment Sum Helmert Diff Poly"
_FROM_NUMPY = "abs round exp log2 log10 log1p expm1 sqrt sin cos tanh pi mean median min max"
_KNOWN = {
    **{name: TRANSFORMS[name] for name in _FROM_FORMULAIC.split()},
    **{name: getattr(np, name) for name in _FROM_NUMPY.split()},
    **{"np": np, "pd": pd, "TRUE": True, "FALSE": False, "bs": _spline, "ifelse": np.where},
    **{kind.__name__: kind for kind in (bool, float, int, list, range, str)},
    "C": _factor,
    "factor": _factor,
    "relevel": lambda data, ref: _factor(data, ref=ref),
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    "sd": lambda x: np.std(x, ddof=1),
    "c": lambda *items: list(items),
    "cbind": lambda *columns: np.column_stack(columns),
    "offset": lambda column: column,
    "_counted": lambda x: 1 * x if getattr(x, "dtype", None) == np.dtype(bool) else x,
}


def disguised(name: str) -> str:
    """Any column's name as one that formulaic and Python both read as a name."""
    return f"__name_{name.encode(errors='replace').hex()}"


def revealed(text: str, mark: str = "") -> str:
    """The inverse, for each name in a text. Those that need it are put between marks."""

    def name(found: re.Match[str]) -> str:
        own = bytes.fromhex(found[1]).decode()
        return own if own.isidentifier() else mark + own + mark

    return re.sub(r"\b__name_([0-9a-f]*)", name, text)


class _Resolver(ast.NodeTransformer):
    """Renames columns to _0, _1..., and sends each call through `_call` with its own number."""

    def __init__(self, table: Table, context: Mapping[str, Any]) -> None:
        self.table, self.known = table, _KNOWN.keys() | context.keys()
        self.names: list[str] = []
        self.n_calls = 0

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func  # it is no column, even if one has its name
        if not isinstance(function, ast.Name):
            function = self.visit(function)
        elif function.id not in self.known:
            raise InputError(
                f"the formula calls {function.id}, which is not one of its functions; "
                "write np.NAME for NumPy's, or pass your own in `context`"
            )
        self.n_calls += 1
        arguments = [ast.Constant(self.n_calls), function, *map(self.visit, node.args)]
        return ast.Call(ast.Name("_call"), arguments, list(map(self.visit, node.keywords)))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if self.table.lookup(name := ast.unparse(node)):  # such as Sepal.Length
            return self._column(name)
        return node if ast.unparse(node.value) in ("np", "pd") else self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub | ast.Mult):  # to NumPy, True + True is True
            node.left = ast.Call(ast.Name("_counted"), [node.left], [])
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_known = node.id in self.known and node.id not in self.table.columns
        return node if is_known else self._column(revealed(node.id))

    def _column(self, name: str) -> ast.AST:
        if name not in self.names:
            self.names.append(name)
        return ast.Name(f"_{self.names.index(name)}")


class Expression:
    """`names` are the columns that it reads. `state` is what its calls learned in the fit."""

    def __init__(self, factor: Any, table: Table, context: Mapping[str, Any]) -> None:
        is_column = factor.eval_method.value == "lookup"
        self.text = revealed(factor.expr, "" if is_column else "`")
        self.names, self.code = [self.text], ""
        self.state: dict[int, Any] = {}
        self.context = {name: value for name, value in context.items() if name in factor.expr}
        if not is_column:
            resolver = _Resolver(table, context)
            self.code = ast.unparse(resolver.visit(ast.parse(factor.expr, mode="eval")))
            self.names = resolver.names
        if not self.names:
            raise InputError(f"the term {quote(self.text)} uses no column of the data")
        made_factor = re.match(r"_call\(1, (C|factor|relevel), _0[,)]", self.code)
        self.wants_labels = bool(made_factor) and len(re.findall(r"\b_\d", self.code)) == 1

    def evaluate(self, variables: Mapping[str, Variable], missing: Any = None) -> Value:
        """Rows that are `missing` a variable stay gaps: Python's x > 3 would call them false."""
        if not self.code:
            return _as_value(variables[self.text])
        rows = slice(None) if missing is None else ~missing
        columns = [variables[name][rows] for name in self.names]
        scope = _KNOWN | self.context | {"_call": self._call, "__builtins__": {}}
        scope |= {f"_{place}": self._argument(column) for place, column in enumerate(columns)}
        try:
            with np.errstate(all="ignore"):
                value = _as_value(eval(self.code, scope))
        except Exception as error:  # the user's own code, which may raise anything
            cause = error if len(columns[0]) else "no row has a value for it"
            hint = "; put each comparison in brackets, as in (a > 0) & (b > 0)"
            hint *= isinstance(error, TypeError) and bool({*"&|"} & {*self.code})
            raise InputError(f"cannot evaluate {quote(self.text)}: {cause}{hint}") from error
        parts = value.columns if isinstance(value, Numbers) else [value.codes]
        if any(np.shape(part) != (len(columns[0]),) for part in parts):
            raise InputError(f"{quote(self.text)} does not give one value for each row")
        if missing is None:
            return value
        places = np.where(missing, -1, np.cumsum(~missing) - 1)
        if isinstance(value, Labels):
            return replace(value, codes=np.append(value.codes, -1)[places])
        return replace(value, columns=[np.append(part, np.nan)[places] for part in parts])

    def _argument(self, column: Variable) -> Any:
        if self.wants_labels:
            return column
        return column.series() if isinstance(column, Labels) else pd.Series(column, copy=False)

    def _call(self, number: int, function: Any, /, *arguments: Any, **options: Any) -> Any:
        """A transform keeps its first state, and a summary such as mean(x) its first value."""
        if getattr(function, "__is_stateful_transform__", False):
            width = [*arguments, options.get("df") or options.get("degree")][1]
            if function in map(_KNOWN.get, _BASES) and (width or 0) > _WIDEST:
                raise InputError(f"it has {width:,} columns, and the limit is {_WIDEST:,}")
            return function(*arguments, _state=self.state.setdefault(number, {}), **options)
        value = function(*arguments, **options)
        is_summary = isinstance(value, Real | np.datetime64 | pd.Timestamp)
        return self.state.setdefault(number, value) if is_summary else value

    def depends_on_other_rows(self, variables: Mapping[str, Variable], rows: np.ndarray) -> bool:
        """As a rank or a lag does: by whether it changes when some `rows` stand alone."""
        if len(rows) < 2 or not (self.context or "." in self.code):
            return False
        half = slice(len(rows) // 2, None)
        among = self.evaluate({name: variables[name][rows] for name in self.names})[half]
        alone = self.evaluate({name: variables[name][rows[half]] for name in self.names})
        if isinstance(among, Labels) and isinstance(alone, Labels):
            return bool((alone.within(among.levels).codes != among.codes).any())
        assert isinstance(among, Numbers)
        assert isinstance(alone, Numbers)
        return not np.allclose(among.columns, alone.columns, rtol=1e-12, atol=0, equal_nan=True)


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
    elif (kind := (result if hasattr(result, "dtype") else np.array(result)).dtype.kind) in "bOUT":
        return Labels.of(result)
    else:
        return Numbers([_as_floats(result)], [""], kind in "fMm")
    return Numbers(list(map(_as_floats, columns)), [f"[{name}]" for name in names])


def _as_floats(column: Any) -> np.ndarray:
    """Dates and durations count in days, as in R."""
    array = np.asarray(column)
    array = array - np.datetime64(0, "D") if array.dtype.kind == "M" else array
    return array / np.timedelta64(1, "D") if array.dtype.kind == "m" else np.asarray(array, float)
