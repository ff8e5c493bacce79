"""Pictures of a result of `infer`."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from ogive.errors import InputError
from ogive.plots.canvas import axes, literal

_MOST_POINTS = 5000  # drawn in a panel; the extremes are always among them
_MOST_TERMS = 150
_GUIDE = {"color": "0.55", "linewidth": 1, "linestyle": "--"}


def coefficients(result: Any, *, odds: bool = False, terms: Any = None, ax: Any = None) -> Any:
    """Each estimate with its interval, or each odds ratio on a logarithmic scale.

    `terms` are the coefficients to show: by default, all but the intercept.
    """
    table = result.odds_ratios() if odds else result.table()
    table = table[table.term != "Intercept" if terms is None else table.term.isin(terms)]
    if not 0 < len(table) <= _MOST_TERMS:
        raise InputError(
            f"{len(table):,} coefficients to draw: choose 1 to {_MOST_TERMS} by `terms`"
        )
    names = (table.outcome + ":" + table.term if "outcome" in table else table.term).tolist()
    ax = axes(ax, (6.4, 1.2 + 0.28 * len(table)))
    places, centres = np.arange(len(table)), table["odds_ratio" if odds else "estimate"].to_numpy()
    reasons = dict.fromkeys(result.separated, "separated") | dict.fromkeys(
        result.aliased, "aliased"
    )
    shown = np.array([name not in reasons for name in names])
    ax.axvline(int(odds), **_GUIDE)
    ax.hlines(places, table.conf_low, table.conf_high, color="C0", linewidth=1.5)
    ax.plot(centres[shown], places[shown], "o", color="C0", markersize=5)
    labels = [f"{name} ({reasons[name]})" if name in reasons else name for name in names]
    ax.set_yticks(places, list(map(literal, labels)))
    what = f"{'odds ratio' if odds else 'estimate'}, with its {100 * result.level:g}% interval"
    ax.set(xlabel=what, xscale="log" if odds else "linear", ylim=(len(table) - 0.5, -0.5))
    if odds:
        _plain_ticks(ax)
    return ax


def _plain_ticks(ax: Any) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def diagnostics(table: Any, *, ax: Any = None) -> Any:
    """R's four plots of the table from `result.diagnostics(data)`. `ax` is four axes."""
    if "standardized" not in getattr(table, "columns", ()):
        raise InputError("give result.diagnostics(data) of a linear or logistic model")
    if ax is None:
        first = axes(size=(9, 7))
        ax = first.figure.subplots(2, 2)
        first.remove()
    panels, logistic = np.ravel(ax), "pearson" in table
    fitted, scaled = table.fitted.to_numpy(), table.standardized.to_numpy()
    raw = table["pearson" if logistic else "residual"].to_numpy()
    influence, names = table.cooks_distance.to_numpy(), table.index
    # Deviance residuals of 0/1 rows are not normal, but their sizes are near half-normal.
    ranked = np.abs(scaled) if logistic else scaled
    shares = (ranked.argsort().argsort() + 0.5) / max(np.isfinite(ranked).sum(), 1)
    quantiles = ndtri(0.5 + shares / 2 if logistic else shares)
    kind, own = "Pearson " * logistic + "residual", "standardized residual"
    _scatter(panels[0], fitted, raw, raw, names, "Residuals and fit", "fitted value", kind)
    _scatter(
        panels[1], quantiles, ranked, scaled, names, "Quantiles",
        "half-" * logistic + "normal quantile", f"|{own}|" if logistic else own,
    )  # fmt: skip
    roots = np.sqrt(np.abs(scaled))
    _scatter(panels[2], fitted, roots, scaled, names, "Spread", "fitted value", f"√|{own}|")
    _scatter(
        panels[3], table.leverage.to_numpy(), scaled, influence, names,
        "Influence (labels: largest Cook's distances)", "leverage", own,
    )  # fmt: skip
    for panel, values in ((panels[0], raw), (panels[2], roots)):
        _trend(panel, fitted, values)
    for panel in (panels[0], panels[3]):
        panel.axhline(0, **_GUIDE)
    panels[1].axline((0, 0), slope=1, **_GUIDE)
    return ax


def _scatter(ax: Any, x: Any, y: Any, sizes: Any, names: Any, *labels: str) -> None:
    """Points, with the three of the largest `sizes` named."""
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    rows = rows[np.argsort(-np.abs(sizes[rows]))]
    drawn = rows
    if len(rows) > _MOST_POINTS:
        some = np.random.default_rng(0).choice(rows, _MOST_POINTS, replace=False)
        drawn = np.union1d(some, np.r_[rows[:200], rows[np.argsort(x[rows])[-50:]]])
    opacity = float(np.clip(20 / np.sqrt(len(drawn) + 1), 0.2, 0.8))
    ax.scatter(x[drawn], y[drawn], s=12, alpha=opacity, linewidths=0)
    for row, shift in zip(rows[:3], ((4, 2), (-4, 2), (4, -9)), strict=False):
        ax.annotate(
            literal(names[row]), (x[row], y[row]), shift, textcoords="offset points",
            fontsize=8, ha="left" if shift[0] > 0 else "right",
        )  # fmt: skip
    ax.set(**dict(zip(("title", "xlabel", "ylabel"), labels, strict=True)))
    ax.spines[["top", "right"]].set_visible(False)


def _trend(ax: Any, x: np.ndarray, y: np.ndarray) -> None:
    """Means of y over ranges of x that hold about equally many rows."""
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    if len(x) >= 20:
        edges = np.quantile(x, np.linspace(0, 1, min(int(len(x) ** 0.35), 25) + 1)[1:-1])
        bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
        ax.plot(*(np.bincount(bins, v) / np.bincount(bins) for v in (x, y)), color="C3")
