"""Wald and likelihood-ratio tests: of constraints, of terms and of nested models."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ogive.core.block import Block
from ogive.errors import InputError, OgiveWarning
from ogive.inference.estimate import Columns, least_loss
from ogive.inference.fit import Fit, same_rows
from ogive.sources.choice import source_of


class Test(NamedTuple):
    """Chi-squared on `df` degrees of freedom or, where `df_residual` is given, F."""

    statistic: float
    df: int
    df_residual: float | None
    p_value: float


def _test(chi_squared: float, df: int, df_residual: float = np.inf) -> Test:
    statistic = float(chi_squared) if df else np.nan
    if np.isinf(df_residual):
        return Test(statistic, df, None, float(special.chdtrc(df, statistic)))
    statistic /= max(df, 1)
    return Test(statistic, df, df_residual, float(special.fdtrc(df, df_residual, statistic)))


def wald(fit: Fit, matrix: np.ndarray, values: Any = 0.0) -> Test:
    """Of matrix @ coefficients = values. It is NaN where the covariance cannot support it."""
    spread, gaps = matrix @ fit.root, matrix @ fit.coef - values
    lengths = np.linalg.norm(spread, axis=1)
    if not len(matrix) or matrix[:, fit.withheld].any() or not (lengths > 0).all():
        return _test(np.nan, len(matrix), fit.df)
    scores, _, rank, _ = np.linalg.lstsq(spread / lengths[:, None], gaps / lengths, rcond=1e-13)
    return _test(scores @ scores if rank == len(matrix) else np.nan, len(matrix), fit.df)


def wald_of(fit: Fit, coefficients: np.ndarray) -> Test:
    """That these coefficients, aliased ones aside, are all 0."""
    chosen = coefficients[~fit.aliased[coefficients]]
    return wald(fit, 1.0 * (chosen[:, None] == np.arange(len(fit.coef))))


def wald_hypothesis(fit: Fit, hypothesis: Any) -> Test:
    """Of terms' names, of equations in coefficients' names, or of a matrix and its values."""
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    parts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if isinstance(parts, list) and parts and all(isinstance(part, str) for part in parts):
        if all(part in fit.encoder.layout.terms for part in parts):
            return wald_of(fit, np.unique(np.concatenate([fit.span(part) for part in parts])))
        hypothesis = _for_formulaic(",".join(parts), fit.names)
    try:
        constraints = LinearConstraints.from_spec(hypothesis, fit.names)
    except (FormulaicError, LookupError, ValueError, RuntimeError, SyntaxError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"cannot read the hypothesis ({cause}): name terms, or write linear equations in "
            f"coefficients, such as '{fit.names[-1]} = 0'"
        ) from None
    matrix = np.asarray(constraints.constraint_matrix, float)
    if np.linalg.matrix_rank(matrix) < len(matrix):
        raise InputError("the hypothesis repeats or contradicts itself")
    return wald(fit, matrix, constraints.constraint_values)


def _for_formulaic(equations: str, names: list[str]) -> str:
    """It needs names in backticks, something before a minus, and numbers with no exponent."""

    def respell(found: re.Match[str]) -> str:
        if found["number"]:
            return np.format_float_positional(float(found[0]), trim="-")
        return f"`{found[0]}`" if found["name"] else found[0] + " 0 " * bool(found["start"])

    name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    word = rf"(?<![\w.])((?P<name>{name})|(?P<number>\d+\.?\d*e[-+]?\d+))(?![\w.])"
    return re.sub(rf"`[^`]*`|{word}|(?P<start>[=,])(?=\s*-)", respell, equations)


def ratio(fit: Fit, smaller_loss: float, df: int) -> Test:
    """Against a smaller model. A linear model's is the F test, which is exact."""
    gain = 2 * max(smaller_loss - fit.estimate.total_loss, 0.0)
    if not fit.estimate.loss.is_squared:
        return _test(gain, df)
    with np.errstate(all="ignore"):
        return _test(np.float64(gain) / fit.variance, df, fit.df_residual)


def penalised_ratio(fit: Fit, firth: Any, coefficients: np.ndarray) -> Test:
    places = fit.encoder.layout.places[coefficients[~fit.aliased[coefficients]]]
    return _test(firth.ratio(places) if len(places) else np.nan, len(places))


def whole_model(fit: Fit, firth: Any) -> Test:
    """That every coefficient but the intercept is 0."""
    layout = fit.encoder.layout
    slopes = np.concatenate([np.arange(0), *map(fit.span, layout.terms)])
    if firth:
        return penalised_ratio(fit, firth, slopes)
    if fit.cov != "classical" or not fit.sample.has_likelihood:
        return wald_of(fit, slopes)
    return ratio(fit, fit.null_loss, int(np.count_nonzero(~fit.aliased[slopes])))


def term_table(tests: dict[str, Test]) -> Any:
    rows = [(term, test.statistic, test.df, test.p_value) for term, test in tests.items()]
    return pd.DataFrame(rows, columns=["term", "statistic", "df", "p_value"])


def dropped_terms(fit: Fit, block: Block) -> dict[str, Test]:
    """Fit again without each term, as R's drop1 does."""
    layout, loss, source = fit.encoder.layout, fit.estimate.loss, source_of(block)
    if fit.firth:
        from ogive.inference.firth import Firth

        firth = Firth(Columns(source, loss, layout.places))
        return {term: penalised_ratio(fit, firth, fit.span(term)) for term in layout.outer}
    tests = {}
    for term in layout.outer:
        total, rank = least_loss(source, loss, np.delete(layout.places, layout.terms[term]))
        tests[term] = ratio(fit, total, fit.estimate.rank - rank)
    return tests


def require_likelihood(fit: Fit) -> None:
    if fit.cov != "classical" or not fit.sample.has_likelihood:
        raise InputError(
            "a likelihood-ratio test trusts the model's own variance, and this fit does not: "
            "use a Wald test"
        )


def nested(one: Fit, other: Fit, test: str | None) -> Test:
    small, large = sorted((one, other), key=lambda fit: fit.estimate.rank)
    if small.estimate.loss != large.estimate.loss or not same_rows(small.sample, large.sample):
        raise InputError(
            f"the models must share their kind, response, weights and rows (they use "
            f"{one.sample.n:,.0f} and {other.sample.n:,.0f}): drop incomplete rows before both fits"
        )
    df = large.estimate.rank - small.estimate.rank
    by_name = set(small.names) <= set(large.names) and bool(large.encoder.text)
    test = test or ("lr" if large.cov == "classical" and not large.firth else "wald")
    if test not in ("lr", "wald"):
        raise InputError(f"test must be 'lr' or 'wald', not {test!r}")
    slack = 1e-8 * large.null_loss
    worse = not large.firth and large.estimate.total_loss > small.estimate.total_loss + slack
    if not df or worse or not small.encoder.inputs <= large.encoder.inputs:
        raise InputError("neither model is a special case of the other: compare their AIC or BIC")
    if small.firth or large.firth:
        raise InputError("Firth's penalty differs between models: use lr_tests on the larger one")
    if test == "wald":
        if not by_name:
            raise InputError("a Wald test needs the smaller model's terms to be in the larger one")
        return wald_of(large, np.flatnonzero(~np.isin(large.names, small.names)))
    require_likelihood(large)
    if not by_name and large.encoder.text:
        message = (
            "the test holds only if the smaller model's terms are special cases of the other's"
        )
        warnings.warn(message, OgiveWarning, stacklevel=3)
    return ratio(large, small.estimate.total_loss, df)
