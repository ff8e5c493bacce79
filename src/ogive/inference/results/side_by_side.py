"""Several models in one table, as papers print them."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ogive.errors import InputError
from ogive.inference.results.printout import Printable, Printout
from ogive.inference.results.result import Result

_STARS = (0.05, 0.01, 0.001)
_FACTOR = re.compile(r"^(?:C|factor|relevel)\((`[^`]*`|[\w.]+)[,)].*")


class RegressionTable(Printable):
    """A column for each result of `infer`, in a list or in a dict by its title.

    `odds` shows odds ratios with their intervals. `labels` renames variables, and `omit` hides
    some, such as fixed effects. `digits` are decimals, with more for a number that needs them.
    """

    def __init__(
        self,
        results: Result | Sequence[Result] | Mapping[str, Result],
        *,
        odds: bool = False,
        labels: Mapping[str, str] | None = None,
        omit: Sequence[str] = (),
        digits: int = 3,
    ) -> None:
        results = [results] if isinstance(results, Result) else results
        if not isinstance(results, Mapping):
            results = {f"({number})": result for number, result in enumerate(results, 1)}
        if not results or not all(isinstance(result, Result) for result in results.values()):
            raise InputError("a regression table takes results of infer, in a list or a dict")
        self._results = {str(title): result for title, result in results.items()}
        self._odds, self._labels, self._digits = odds, labels or {}, digits
        self._omit = [omit] if isinstance(omit, str) else list(omit)
        self._tables = {t: r.odds_ratios() if odds else r.table() for t, r in self._results.items()}
        known = {name for result in results.values() for name in _variables(result)}
        if unknown := [name for name in (*self._labels, *self._omit) if name not in known]:
            raise InputError(f"no model has {unknown[0]!r}; they have {', '.join(sorted(known))}")

    def table(self) -> Any:
        """All the models' rows, with a column `model`."""
        return pd.concat(self._tables, names=["model"]).reset_index(0).reset_index(drop=True)

    def _printout(self) -> Printout:
        columns = [self._cells(title) for title in self._results]
        rows = [["", *self._results]]
        keys = dict.fromkeys(key for cells in columns for key in cells)
        for outcome, pieces in sorted(keys, key=lambda key: (key[0], _rank(key[1]))):
            words = [": ".join(filter(None, [self._labels.get(v, v), own])) for v, own in pieces]
            label = f"{outcome}: " * bool(outcome) + " \N{MULTIPLICATION SIGN} ".join(words)
            cells = [column.get((outcome, pieces), ("", "")) for column in columns]
            rows += map(list, zip((label, ""), *cells, strict=True))
        facts = [self._facts(result) for result in self._results.values()]
        foot = [[n, *(own[n] for own in facts)] for n in facts[0] if any(own[n] for own in facts)]
        return Printout([], rows + foot, 1, self._notes(), len(foot))

    def _cells(self, title: str) -> dict[Any, tuple[str, str]]:
        """For each coefficient that is shown, by its outcome and its pieces: two lines."""
        fit, cells = self._results[title]._fit, {}
        for place, row in enumerate(self._tables[title].to_dict("records")):
            own = fit.layout.pieces[place % len(fit.layout.pieces)]
            pieces = tuple((_variable(text), word) for text, word in own)
            if self._odds:
                low, high = self._number(row["conf_low"]), self._number(row["conf_high"])
                first, second = self._number(row["odds_ratio"]), low and f"[{low}, {high}]"
            else:
                first, error = self._number(row["estimate"]), self._number(row["std_error"])
                second = error and f"({error})"
            first += "*" * sum(row["p_value"] < limit for limit in _STARS)
            if fit.aliased[place] or fit.unbounded[place]:
                first = "aliased" if fit.aliased[place] else "separated"
            if not any(variable in self._omit for variable, _ in pieces):
                cells[row.get("outcome", ""), pieces] = first, second
        return cells

    def _number(self, value: float) -> str:
        if not 1e-5 < abs(value) < 1e9:
            return "" if math.isnan(value) else f"{value:.3g}"
        return f"{value:.{max(self._digits, 1 - math.floor(math.log10(abs(value))))}f}"

    def _facts(self, result: Result) -> dict[str, str]:
        is_linear, cluster = result.model == "linear", result._fit.sides.get("cluster")
        omitted = {
            self._labels.get(name, name): "yes" * (name in _variables(result))
            for name in self._omit
        }
        return omitted | {
            "Response": result._fit.response.name,
            "Model": "Firth's logistic" if result.firth else result.model,
            "Standard errors": f"clustered {result.cov}" if result.n_clusters else result.cov,
            "Clusters": f"{result.n_clusters:,} {cluster}".strip() if result.n_clusters else "",
            "Weights": result.weights or "",
            "Observations": f"{result.n_obs:,}",
            "R²": self._number(result.r_squared if is_linear else np.nan),
            "Adjusted R²": self._number(result.adj_r_squared),
            "Pseudo-R²": self._number(np.nan if is_linear else result.r_squared),
            "AIC": "" if math.isnan(result.aic) else f"{result.aic:.1f}",
        }

    def _notes(self) -> list[str]:
        levels = " or ".join(dict.fromkeys(f"{100 * r.level:g}%" for r in self._results.values()))
        key = (
            f"Odds ratios, with {levels} intervals" if self._odds else "Standard errors in brackets"
        )
        stars = ", ".join(f"{'*' * count} p < {limit}" for count, limit in enumerate(_STARS, 1))
        notes = [f"{title} {note}" for title, own in self._results.items() for note in own.notes]
        return [f"{key}. {stars}.", *notes]


def _variable(text: str) -> str:
    """C(site, ref='west') is site."""
    found = _FACTOR.match(text)
    return found[1].strip("`") if found else text


def _variables(result: Result) -> set[str]:
    return {_variable(text) for pieces in result._fit.layout.pieces for text, _ in pieces}


def _rank(pieces: tuple[tuple[str, str], ...]) -> float:
    """Main effects, then interactions, then the intercept."""
    return math.inf if pieces[0][0] == "Intercept" else len(pieces)
