"""The HTML report and the notebook card. Plots are inline SVG, so a page needs nothing else."""

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np

from ogive.model import explaining, judging, metrics, predicting, text
from ogive.read.cells import spell
from ogive.read.table import Table

if TYPE_CHECKING:
    from ogive.model.model import Model

_WEIGHTS, _MISTAKES, _COLUMNS, _POINTS, _CELL = 20, 10, 6, 1500, 300
_TEXT, _TOP_WORDS = 1500, 12


class Plot(NamedTuple):
    """Points, a reference line and ticks, placed from 0 to 1 along each axis."""

    title: str
    axes: tuple[str, str]
    style: str  # "line", "steps" (a line with dots) or "cloud"
    points: list[list[float]]
    guide: list[list[float]]
    ticks: list[list[tuple[float, str]]]


def _plot(title: str, axes: tuple[str, str], style: str, points: Any, guide: Any) -> Plot:
    """`points` and `guide` have a row of x and a row of y."""
    points, guide = np.asarray(points, float), np.asarray(guide, float)
    both = np.hstack([points, guide])
    low, span = both.min(axis=1, keepdims=True), np.ptp(both, axis=1, keepdims=True)
    span = np.maximum(span, 1e-9 * np.abs(low) + 1e-100)
    # The extremes of a cloud are what a reader looks for, so thinning keeps them.
    kept = np.linspace(0, points.shape[1] - 1, _POINTS).astype(int)
    kept = np.unique(np.r_[kept, points.argmin(axis=1), points.argmax(axis=1)])
    placed = [((p - low) / span).T.round(4).tolist() for p in (points[:, kept], guide)]
    ticks = [_ticks(start, size) for start, size in zip(low[:, 0], span[:, 0], strict=True)]
    return Plot(title, axes, style, placed[0], placed[1], ticks)


def _ticks(low: float, span: float) -> list[tuple[float, str]]:
    unit = 10 ** np.floor(np.log10(span / 5))
    step = next(unit * m for m in (1, 2, 5, 10) if span / (unit * m) <= 5.01)
    values = step * np.arange(np.ceil(low / step), np.floor((low + span) / step + 1e-9) + 1) + 0.0
    size, suffix = next((s, x) for s, x in ((1e6, "M"), (1e3, "k"), (0, "")) if step >= s)
    return [(round((v - low) / span, 4), f"{v / (size or 1):g}{suffix * bool(v)}") for v in values]


def _plots(model: "Model", rows: metrics.Outcomes) -> list[Plot]:
    if model.classes is None:
        fitted, misses = rows.scores[:, 0], rows.truth - rows.scores[:, 0]
        ends = [fitted.min(), fitted.max()]
        titles = "Actual against predicted", "Residuals"
        axes = ("predicted", "actual"), ("predicted", "actual minus predicted")
        return [
            _plot(titles[0], axes[0], "cloud", [fitted, rows.truth], [ends, ends]),
            _plot(titles[1], axes[1], "cloud", [fitted, misses], [ends, [0, 0]]),
        ]
    plots, diagonal, (stated, happened) = [], [[0, 1], [0, 1]], rows.claims
    if model.target.labels and happened.any() and not happened.all():
        title = "ROC" + " of confidence in a right answer" * (len(model.classes) > 2)
        curve = metrics.Ranking.of(stated, rows.weights * [happened == 0, happened]).rates()
        rates = "false positive rate", "true positive rate"
        plots.append(_plot(title, rates, "line", curve, diagonal))
    shares = "stated probability", "observed share"
    return [*plots, _plot("Calibration", shares, "steps", metrics.calibration(rows)[:2], diagonal)]


def _mistakes(model: "Model", table: Table, rows: metrics.Outcomes) -> list[list[Any]]:
    """The rows that the model got most wrong, with the columns that matter most to it."""
    shown: dict[str, Any] = {"predicted": rows.scores[:, 0]}
    if model.target.labels:
        logs, truth = rows.logs, rows.truth.astype(np.intp)
        own = np.where(truth < 0, -np.inf, logs[np.arange(len(truth)), truth])
        badness = np.where(metrics.choose(rows.scores) == truth, 0, -own)
        shown = {
            "predicted": predicting.decide(model.target, rows.scores, None),
            "probability": np.exp(logs.max(axis=1)),
        }
    else:
        if model.classes is not None:
            shown["predicted"] = rows.claims[0]
        badness = np.abs(shown["predicted"] - rows.truth)
    worst = np.argsort(-badness, stable=True)[: min(_MISTAKES, np.count_nonzero(badness))]
    effects = np.abs(model.coef).max(axis=1) * model.spreads
    sizes = [-np.linalg.norm(effects[slots]) for slots in model.encoder.slots]
    names = [model.encoder.names[j] for j in np.argsort(sizes, stable=True)[:_COLUMNS]]
    names = [*predicting.id_columns(model, table), *names]
    part = table.take(worst)
    marked = _marked_texts(model, part, rows.scores[worst]) if model.encoder.has_text else {}

    def cells(name: str) -> list[Any]:
        if name in marked:
            return marked[name]
        texts = map(spell, part[name].to_pylist())
        return [cell if len(cell) <= _CELL else cell[:_CELL] + "…" for cell in texts]

    columns = [
        (part.row_numbers() + 1).tolist(),
        cells(model.target.name),
        *(c[worst] for c in shown.values()),
        *map(cells, names),
    ]
    body = (
        [c if isinstance(c, list) else text.number(c) for c in row]
        for row in zip(*columns, strict=True)
    )
    return [["data row", "actual", *shown, *names], *body]


def _marked_texts(model: "Model", table: Table, scores: np.ndarray) -> dict[str, list[Any]]:
    """Words are coloured by their pull to the predicted class."""
    from ogive.model import words

    signs = np.where((scores[:, 0] < 0) & (model.loss == "logistic"), -1, 1)
    marked = {}
    for column, coef in words.text_columns(model):
        rows = zip(scores.argmax(axis=1), signs, column.parse(table).to_pylist(), strict=True)
        marked[column.name] = [
            words.highlighted(column, coef[:, k] * sign, cell or "", _TEXT)
            for k, sign, cell in rows
        ]
    return marked


@cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("ogive.model")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template(name)


def _about(model: "Model", weights: int) -> dict[str, Any]:
    columns = explaining.weight_columns(model, max(weights // model.coef.shape[1], 1))
    columns = {name: column[: 2 * weights] for name, column in columns.items() if name != "column"}
    return {
        "model": model,
        "headline": text.headline(model),
        "lines": text.fit_lines(model),
        "roles": text.role_rows(model),
        "weights": text.column_rows(columns),
        "bars": (columns["effect"] / (np.abs(columns["effect"]).max() or 1)).tolist(),
        "held_out": model.report.score and text.score_rows(model.report.score),
    }


def notebook_card(model: "Model") -> str:
    return _template("card.html").render(_about(model, _WEIGHTS // 2))


def report_page(model: "Model", table: Table) -> str:
    table, rows = judging.outcomes(model, table)
    scores = judging.metrics_of(model, judging.sums_of(model, rows))
    return _template("report.html").render(
        _about(model, _WEIGHTS),
        origin=table.origin.replace("\\", "/").rpartition("/")[2],
        count=scores["rows"],
        scores=text.score_rows(scores),
        confusion=text.confusion_rows(model, scores),
        plots=_plots(model, rows),
        mistakes=_mistakes(model, table, rows),
        top_words=explaining.word_rows(model, _TOP_WORDS),
        faults=table.notes.fault_lines(),
    )
