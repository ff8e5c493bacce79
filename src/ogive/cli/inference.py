"""`ogive infer`: the summary of one model, and any further tables that were asked for."""

import json
import math
import sys
from collections.abc import Sequence
from typing import Any

from ogive.errors import InputError
from ogive.inference.formula import named_in
from ogive.inference.infer import infer
from ogive.inference.result import Result
from ogive.inference.summary import tabulate
from ogive.model.text import plain, printable
from ogive.read.table import ReadOptions, Table
from ogive.sources.tables import opened


def run(
    data: Any, formula: str, extras: Sequence[str] = (), style: str = "text", **options: Any
) -> bool:
    reading = {name: options.pop(name, None) for name in ("decimal", "day_first", "encoding")}
    sides = [options[name] for name in ("weight", "offset", "cluster") if name in options]
    scale = options.pop("memory", None), options.pop("scheduler", None)
    with opened(data, [*named_in(formula), *sides], ReadOptions(**reading), *scale) as rows:
        table = rows if isinstance(rows, Table) else None
        if table is None and "effects" in extras:
            raise InputError("--effects needs all the rows in this process's memory")
        result = infer(rows, formula, **options)
    for remark in (rows if isinstance(rows, Table) else rows.head).notes.remarks:
        print(f"ogive: note: {printable(remark)}", file=sys.stderr)
    tables = [_extra(name, result, table) for name in dict.fromkeys(extras)]
    if style == "json":
        print(json.dumps(result.to_dict() | {key: plain(t) for key, _, t in tables}, indent=2))
    else:
        first = result.summary() if style == "text" else getattr(result, f"to_{style}")()
        rest = (getattr(tabulate(title, t, result.level), style)() for _, title, t in tables)
        print(first, *rest, sep="\n\n")
    return result.converged


def _extra(name: str, result: Result, table: Table | None) -> tuple[str, str, Any]:
    """A table's key in JSON, its title, and its rows."""
    if name == "odds":
        return "odds_ratios", "Odds ratios", result.odds_ratios()
    if name == "effects":
        return "marginal_effects", "Average marginal effects", result.marginal_effects(table)
    if name == "vif":
        return "vif", "Variance inflation", result.vif()
    scale = "F" if result.model == "linear" else "chi²"
    if table and result.cov == "classical" and not math.isnan(result.log_likelihood):
        return "lr_tests", f"Likelihood-ratio tests of terms ({scale})", result.lr_tests(table)
    return "wald_tests", f"Wald tests of terms ({scale})", result.wald_tests()
