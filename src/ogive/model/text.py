"""A model and its scores in words and plain tables, for terminals and pages alike."""

import math
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.read.cells import quote, spell

if TYPE_CHECKING:
    from ogive.model.model import Model

Rows = list[list[str]]  # the first is the header

METRIC_NAMES = {
    "log_loss": "log loss",
    "f1": "F1",
    "auc": "AUC",
    "calibration_error": "calibration error",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
MOST_CONFUSION_CLASSES = 20
_MOST_COLUMNS = 60


def number(value: Any) -> str:
    """A number to four digits; anything else as its text."""
    if not isinstance(value, float | np.floating):
        return "-" if value is None else f"{value:,}" if type(value) is int else spell(value)
    if 1000 <= abs(float(value)) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:#.4g}" if value else "0"


def plain(value: Any) -> Any:
    """What JSON can hold: frames become lists of records, and NaN and infinity None."""
    if hasattr(value, "columns"):
        value = value.to_dict("records")
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


def printable(text: str) -> str:
    """Text with control characters spelt out, so that a cell cannot command the terminal."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def grid(rows: Rows, left: Sequence[int] = (0,)) -> str:
    """Aligned columns: to the right, except those in `left`."""

    def width(cell: str) -> int:
        if cell.isascii():
            return len(cell)
        wide = sum(unicodedata.east_asian_width(c) in "WF" for c in cell)
        return len(cell) + wide - sum(unicodedata.category(c) == "Mn" for c in cell)

    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(width, cells)) for cells in zip(*rows, strict=True)]

    def padded(j: int, cell: str) -> str:
        gap = " " * (widths[j] - width(cell))
        return cell + gap if j in left else gap + cell

    return "\n".join("  ".join(padded(j, c) for j, c in enumerate(row)).rstrip() for row in rows)


def headline(model: "Model") -> str:
    return f"Target {quote(model.target.name)}: {model.target.reading}"


def role_rows(model: "Model") -> Rows:
    columns = model.encoder.columns
    # Of very many columns, those with a remark are the ones to check.
    shown = sorted(sorted(range(len(columns)), key=lambda j: not columns[j].reason)[:_MOST_COLUMNS])
    rows = [
        [column.name, column.role, "; ".join(filter(None, [column.detail(), column.reason]))]
        for column in map(columns.__getitem__, shown)
    ]
    more = [[f"and {len(columns) - len(rows):,} more", "", ""]] * (len(rows) < len(columns))
    return [["column", "role", ""], *rows, *more]


def fit_lines(model: "Model") -> list[str]:
    report = model.report
    gaps = f"; {report.rows_without_target:,} with no target left out" * bool(
        report.rows_without_target
    )
    mix = f", l1_ratio {report.l1_ratio:g}" * bool(report.l1_ratio)
    ending = "converged" if report.converged else f"NOT converged: {report.message}"
    return [
        f"Rows: {report.rows:,}{gaps}. Weights: {model.coef.size:,}. "
        f"Penalty: alpha {report.alpha:.3g}{mix}. The fit {ending.replace('NOT', 'has NOT')}.",
        *(f"Note: {note}" for note in report.notes),
    ]


def score_rows(scores: dict[str, Any]) -> Rows:
    rows = [
        [METRIC_NAMES.get(key, key), number(value), number(scores.get(f"baseline_{key}", ""))]
        for key, value in scores.items()
        if key not in ("rows", "confusion") and not key.startswith("baseline_")
    ]
    return [["", "model", "baseline"], *rows]


def confusion_rows(model: "Model", scores: dict[str, Any]) -> Rows:
    labels = model.target.labels
    if not 0 < len(labels) <= MOST_CONFUSION_CLASSES:
        return []
    rows = zip(labels, scores["confusion"], strict=True)
    return [["actual \\ predicted", *labels], *([label, *map(number, row)] for label, row in rows)]


def column_rows(columns: dict[str, Any]) -> Rows:
    header = [name.replace("odds_ratio", "odds ratio") for name in columns]
    return [header, *(list(map(number, row)) for row in zip(*columns.values(), strict=True))]


def summary(model: "Model") -> str:
    parts = [headline(model), grid(role_rows(model), (0, 1, 2))]
    parts.append("\n".join(map(printable, fit_lines(model))))
    if model.report.score:
        title = f"Held-out score ({model.report.score_method})"
        parts.append(f"{title}\n{grid(score_rows(model.report.score))}")
    return "\n\n".join(parts)
