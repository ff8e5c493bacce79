"""A result in words and a table."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.inference.results.fit import Fit
from ogive.inference.results.hypotheses import Test
from ogive.inference.results.printout import Printout
from ogive.read.cells import quote
from ogive.solvers.report import Outcome
from ogive.solvers.separation import listed

if TYPE_CHECKING:
    from ogive.inference.results.result import Result

_WEIGHTS = {
    "precision": "precision (a row's variance is inversely proportional to its weight)",
    "frequency": "frequency (a row stands for that many observations)",
    "trials": "numbers of trials",
    "prior": "prior (a row is one observation, whose log-likelihood counts that many times)",
}


def printout(result: "Result", fit: Fit) -> Printout:
    table = result.table()
    if result.model != "linear":
        with np.errstate(over="ignore"):
            table["odds_ratio"] = np.exp(table.estimate.to_numpy())
    statistic = "t" if result.model == "linear" else "z"
    shown = tabulate("", table, fit.level, statistic)
    for row in np.flatnonzero(fit.aliased | fit.unbounded):
        shown.rows[row + 1][shown.n_labels + 1] = "aliased" if fit.aliased[row] else "separated"
    return shown._replace(above=_heading(result, fit), below=_scores(result) + result.notes)


def tabulate(title: str, table: Any, level: float, statistic: str = "statistic") -> Printout:
    """One of a result's frames."""
    headings = {
        "std_error": "std. error",
        "statistic": statistic,
        "p_value": "p-value",
        "conf_low": f"{50 - 50 * level:.6g}%",
        "conf_high": f"{50 + 50 * level:.6g}%",
    }
    columns = [
        [headings.get(name, name.replace("_", " ")), *(_cell(name, v) for v in column.tolist())]
        for name, column in table.items()
    ]
    n_labels = sum(name in ("term", "contrast", "outcome") for name in table)
    return Printout(
        [title] * bool(title), list(map(list, zip(*columns, strict=True))), n_labels, []
    )


def _cell(column: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return ""
    if column == "p_value":
        return _p_value(value)
    if column == "statistic" and abs(value) < 1e6:
        return f"{value:.2f}"
    return _number(value, 6 if column in ("estimate", "std_error") else 4)


def _number(value: float, digits: int = 7) -> str:
    if 10**digits <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def _p_value(value: float) -> str:
    return "<1e-16" if value < 1e-16 else f"{value:.1e}" if value < 1e-4 else f"{value:.4f}"


def weight_kind(fit: Fit) -> str | None:
    if "weight" not in fit.sides:
        return None
    if fit.response.frequency or fit.estimate.loss.is_squared:
        return "frequency" if fit.response.frequency else "precision"
    return "trials" if fit.response.kind == "proportions" and fit.sample.has_likelihood else "prior"


def _heading(result: "Result", fit: Fit) -> list[str]:
    response, kind = fit.response, result.model.capitalize()
    title = "Firth's logistic" if result.firth else kind
    lines = [f"{title} regression" + (f": {result.formula}" if result.formula else "")]
    if response.classes:
        against = listed(list(map(quote, response.classes[1:])))
        lines.append(f"Response: the log-odds of {against} against {quote(response.classes[0])}")
    elif response.kind != "amounts":
        lines.append(f"Response: {response.kind.replace('counts', 'successes and failures')}")
    counts = {"incomplete": result.n_incomplete, "of weight 0": result.n_weightless}
    left_out = [f"{count:,} {why} left out" for why, count in counts.items() if count]
    lines.append(f"Observations: {result.n_obs:,}" + f" ({', '.join(left_out)})" * bool(left_out))
    if result.weights:
        lines.append(f"Weights: {_WEIGHTS[result.weights]}")
    codings = [(text, own) for text, own in fit.encoder.codings.items() if own.matrix is None]
    if references := [f"{text} = {own.names[own.base]}" for text, own in codings]:
        lines.append(f"Reference levels: {listed(references)}")
    errors = "classical" if result.cov == "classical" else f"robust ({result.cov})"
    if result.n_clusters:
        name = f" of {fit.sides['cluster']}" if fit.sides["cluster"] else ""
        errors += f", for {result.n_clusters:,} clusters{name}"
        errors += f"; t on {fit.df:,.0f} degrees of freedom" * (result.model == "linear")
    if result.firth:
        errors += "; z, p-values and intervals are from the profile penalised likelihood"
    return [*lines, f"Standard errors: {errors}"]


def _scores(result: "Result") -> list[str]:
    def line(*pairs: tuple[str, float], after: str = "") -> list[str]:
        shown = [f"{name} {_number(value)}" for name, value in pairs if math.isfinite(value)]
        return [", ".join(shown) + after] * bool(shown)

    df = f" on {result.df_residual:,} degrees of freedom"
    if result.model == "linear":
        lines = line(("Residual standard deviation", result.sigma), after=df)
        lines += line(("R²", result.r_squared), ("adjusted R²", result.adj_r_squared))
    else:
        lines = line(("Deviance", result.deviance), after=df)
        lines += line(("Null deviance", result.null_deviance), ("pseudo-R²", result.r_squared))
    lines += line(
        ("Log-likelihood", result.log_likelihood), ("AIC", result.aic), ("BIC", result.bic)
    )
    if not math.isnan(result.model_test.statistic):
        lines.append(f"All terms together: {_test(result.model_test)}")
    return lines


def _test(test: Test) -> str:
    name = f"F({test.df:,}, {test.df_residual:,.0f})" if test.df_residual else f"chi²({test.df:,})"
    return f"{name} = {_number(test.statistic, 5)}, p-value {_p_value(test.p_value)}"


def failure(fit: Fit) -> str | None:
    """Why a fit is no finite optimum."""
    if fit.estimate.outcome is Outcome.CONVERGED:
        return None
    if fit.estimate.outcome is not Outcome.SEPARATED:
        return f"The fit did not converge, so it has no standard errors: {Outcome.STALLED.value}."
    layout, stalled = fit.layout, not (fit.root.size or (fit.unbounded | fit.aliased).all())
    terms = [term for term in layout.terms if fit.runaway[fit.span(term)].any()]
    remedy = "firth=True (--firth)" if not fit.estimate.loss.is_softmax else "merging classes"
    return (
        f"The classes are separated by {listed(terms or layout.names[:1])}. No finite estimate "
        f"exists for {_names(fit, fit.unbounded)}, so Wald errors and p-values are withheld there. "
        f"For finite estimates, try {remedy} or a penalty (ogive.fit)."
    ) + " The other coefficients did not settle, and have no errors either." * stalled


def _names(fit: Fit, chosen: np.ndarray) -> str:
    return listed([fit.names[place] for place in np.flatnonzero(chosen)])


def notes(result: "Result", fit: Fit) -> list[str]:
    """What a reader must know before trusting the table."""
    found = list(filter(None, [failure(fit)]))
    if result.aliased:
        found.append(f"Aliased with earlier columns, so not estimated: {_names(fit, fit.aliased)}.")
    if fit.lone.any():
        found.append(
            f"{result.cov} errors are withheld where they rest on a row of leverage 1: "
            f"{_names(fit, fit.lone)}."
        )
    if result.model == "linear" and not result.df_residual:
        found.append("The rows are no more than the coefficients, so nothing measures the noise.")
    elif result.model == "linear" and result.deviance <= 1e-26 * result.null_deviance:
        found.append("The fit is exact, so errors and tests measure only rounding.")
    if not fit.sample.has_likelihood:
        found.append(
            "Proportions without their numbers of trials have no likelihood, so there is no AIC "
            "or likelihood-ratio test, and only robust errors are valid."
        )
    if result.n_clusters and result.n_clusters < 30:
        found.append("With fewer than 30 clusters, robust intervals tend to be too narrow.")
    return found
