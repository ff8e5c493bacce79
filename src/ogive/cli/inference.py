"""`ogive infer`: one model's summary or several side by side, and any further tables."""

import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from ogive.errors import InputError
from ogive.inference.infer import infer
from ogive.inference.inputs.formula import named_in
from ogive.inference.results.result import Result
from ogive.inference.results.side_by_side import RegressionTable
from ogive.inference.results.summary import tabulate
from ogive.model.text import plain, printable
from ogive.read.table import ReadOptions, Table
from ogive.sources.tables import opened


def files_and_formulas(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The last argument is a formula, and so are those before it that have a ~ and are no file."""
    count = len(arguments) - 1
    while count > 1 and "~" in arguments[count - 1] and not os.path.exists(arguments[count - 1]):
        count -= 1
    return arguments[:count], arguments[count:]


def run(
    data: Any, formulas: list[str], extras: Sequence[str] = (), style: str = "text", **options: Any
) -> bool:
    layout = {name: options.pop(name) for name in ("omit", "digits") if name in options}
    side_by_side = options.pop("side_by_side", False) or len(formulas) > 1 or bool(layout)
    odds = "odds" in extras and style != "json" and (side_by_side or style == "csv")
    extras = [name for name in dict.fromkeys(extras) if not (odds and name == "odds")]
    if extras and style == "csv":
        raise InputError(f"CSV holds one table: give --{extras[0]} with --json")
    results, table = _fitted(data, formulas, "effects" in extras, options)
    further = [[_extra(name, result, table) for name in extras] for result in results]
    if style == "json":
        pairs = zip(results, further, strict=True)
        found = [own.to_dict() | {key: plain(t) for key, _, t in more} for own, more in pairs]
        print(json.dumps(found if len(found) > 1 else found[0], indent=2))
    else:
        first = (
            RegressionTable(results, odds=odds, **layout) if side_by_side or odds else results[0]
        )
        print((first.summary() if style == "text" else getattr(first, f"to_{style}")()).rstrip())
        for number, (result, tables) in enumerate(zip(results, further, strict=True), 1):
            for _, title, rows in tables:
                printout = tabulate(f"({number}) " * side_by_side + title, rows, result.level)
                print("\n" + getattr(printout, style)())
    return all(result.converged for result in results)


def _fitted(
    data: Any, formulas: list[str], needs_rows: bool, options: dict[str, Any]
) -> tuple[list[Result], Table | None]:
    """The results, and their rows if those are in memory."""
    reading = {name: options.pop(name, None) for name in ("decimal", "day_first", "encoding")}
    sides = [options[name] for name in ("weight", "offset", "cluster") if name in options]
    wanted = dict.fromkeys([*(name for text in formulas for name in named_in(text)), *sides])
    scale = options.pop("memory", None), options.pop("scheduler", None)
    with opened(data, list(wanted), ReadOptions(**reading), *scale) as rows:
        table = rows if isinstance(rows, Table) else None
        if table is None and needs_rows:
            raise InputError("--effects needs all the rows in this process's memory")
        results = []
        for formula in formulas:
            results.append(infer(rows, formula, **options))
            if table is not None:
                table.notes.faults.clear()  # the next model counts its own
    for remark in (rows if isinstance(rows, Table) else rows.head).notes.remarks:
        print(f"ogive: note: {printable(remark)}", file=sys.stderr)
    return results, table


def _extra(name: str, result: Result, table: Table | None) -> tuple[str, str, Any]:
    """A table's key in JSON, its title, and its rows."""
    if name == "odds":
        return "odds_ratios", "Odds ratios", result.odds_ratios()
    if name == "effects":
        return "marginal_effects", "Average marginal effects", result.marginal_effects(table)
    if name == "vif":
        return "vif", "Variance inflation", result.vif()
    scale = "F" if result.model == "linear" else "chi²"
    if table and result._fit.has_ratio_tests:
        return "lr_tests", f"Likelihood-ratio tests of terms ({scale})", result.lr_tests(table)
    return "wald_tests", f"Wald tests of terms ({scale})", result.wald_tests()
