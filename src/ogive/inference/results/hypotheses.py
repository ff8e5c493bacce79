"""Wald and likelihood-ratio tests: of constraints, of terms and of nested models."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import qr, solve_triangular
from scipy.sparse import csr_array

from ogive.core.block import Block
from ogive.errors import InputError, OgiveWarning
from ogive.inference.estimation.estimate import Columns, least_loss
from ogive.inference.estimation.firth import Firth
from ogive.inference.results.fit import Fit
from ogive.solvers.separation import listed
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


def wald(fit: Fit, matrix: Any, values: Any = 0.0) -> Test:
    """Of matrix @ coefficients = values. It is NaN where the covariance cannot support it."""
    df = matrix.shape[0]
    if np.shape(values) not in ((), (df,)):
        raise InputError(f"the hypothesis has {df} parts, and needs one value or one for each")
    if not 0 < df <= fit.root.shape[1] or (abs(matrix) @ fit.withheld).any():
        return _test(np.nan, df, fit.df)
    spread, gaps = matrix @ fit.root, matrix @ fit.coef - values
    lengths = np.maximum(np.linalg.norm(spread, axis=1), 1e-300)
    upper = qr((spread / lengths[:, None]).T, mode="r", overwrite_a=True)[0][:df]
    if not np.abs(upper.diagonal()).min() > 1e-13:
        return _test(np.nan, df, fit.df)
    scores = solve_triangular(upper, gaps / lengths, trans="T")
    return _test(scores @ scores, df, fit.df)


def wald_of(fit: Fit, coefficients: np.ndarray) -> Test:
    """That these coefficients, aliased ones aside, are all 0."""
    return wald(fit, _picking(fit, coefficients))


def _picking(fit: Fit, coefficients: np.ndarray) -> Any:
    chosen = coefficients[~fit.aliased[coefficients]]
    rows = np.ones(len(chosen)), chosen, np.arange(len(chosen) + 1)
    return csr_array(rows, shape=(len(chosen), len(fit.coef)))


def constraints(fit: Fit, hypothesis: Any) -> Any:
    """A matrix, from names of terms or coefficients, or from dicts of coefficients' multipliers."""
    parts: Any = [hypothesis] if isinstance(hypothesis, str | Mapping) else list(hypothesis)
    places = {name: [place] for place, name in enumerate(fit.names)}
    is_sums = all(isinstance(part, Mapping) for part in parts)
    known = places if is_sums else places | {term: fit.span(term) for term in fit.layout.terms}
    for name in (name for part in parts for name in part) if is_sums else parts:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"the hypothesis names {name!r}, and the model has {listed([*known])}")
    if is_sums:
        return np.array([[part.get(name, 0.0) for name in fit.names] for part in parts])
    return _picking(fit, np.array([*dict.fromkeys(k for name in parts for k in known[name])]))


def ratio(fit: Fit, smaller_loss: float, df: int) -> Test:
    """Against a smaller model. A linear model's is the F test, which is exact."""
    gain = 2 * max(smaller_loss - fit.estimate.total_loss, 0.0)
    if not fit.estimate.loss.is_squared:
        return _test(gain, df)
    with np.errstate(all="ignore"):
        return _test(np.float64(gain) / fit.variance, df, fit.df_residual)


def _penalised_ratio(fit: Fit, firth: Firth, coefficients: np.ndarray) -> Test:
    places = fit.layout.places[coefficients[~fit.aliased[coefficients]]]
    return _test(firth.ratio(places) if len(places) else np.nan, len(places))


def whole_model(fit: Fit, firth: Firth | None) -> Test:
    """That every coefficient but the intercept is 0."""
    slopes = np.flatnonzero(
        np.arange(len(fit.coef)) % len(fit.layout.names) >= fit.layout.intercept
    )
    if firth:
        return _penalised_ratio(fit, firth, slopes)
    if not fit.has_ratio_tests:
        return wald_of(fit, slopes)
    return ratio(fit, fit.null_loss, int(np.count_nonzero(~fit.aliased[slopes])))


def term_table(tests: dict[str, Test]) -> Any:
    rows = [(term, test.statistic, test.df, test.p_value) for term, test in tests.items()]
    return pd.DataFrame(rows, columns=["term", "statistic", "df", "p_value"])


def dropped_terms(fit: Fit, block: Block) -> dict[str, Test]:
    """Fit again without each term, as R's drop1 does."""
    layout, loss, source = fit.layout, fit.estimate.loss, source_of(block)
    if fit.firth:
        firth = Firth(Columns(source, loss, layout.places))
        return {term: _penalised_ratio(fit, firth, fit.span(term)) for term in layout.outer}
    tests = {}
    for term in layout.outer:
        total, rank = least_loss(source, loss, np.delete(layout.places, layout.terms[term]))
        tests[term] = ratio(fit, total, fit.estimate.rank - rank)
    return tests


def nested(one: Fit, other: Fit) -> Test:
    small, large = sorted((one, other), key=lambda fit: fit.estimate.rank)
    if small.estimate.loss != large.estimate.loss or not small.sample.is_same(large.sample):
        raise InputError(
            f"the models must share their kind, response, weights and rows (they use "
            f"{one.sample.n:,.0f} and {other.sample.n:,.0f}): drop incomplete rows before both fits"
        )
    if small.firth or large.firth:
        raise InputError("Firth's penalty differs between models: use lr_tests on the larger one")
    df = large.estimate.rank - small.estimate.rank
    worse = large.estimate.total_loss > small.estimate.total_loss + 1e-8 * large.null_loss
    if not df or worse or not small.encoder.inputs <= large.encoder.inputs:
        raise InputError("neither model is a special case of the other: compare their AIC or BIC")
    by_name = set(small.names) <= set(large.names)
    if not large.has_ratio_tests:
        if not (by_name and large.encoder.text):
            raise InputError("a Wald test needs the smaller model's terms to be in the larger one")
        return wald_of(large, np.flatnonzero(~np.isin(large.names, small.names)))
    if not by_name:
        message = (
            "the test holds only if the smaller model's terms are special cases of the other's"
        )
        warnings.warn(message, OgiveWarning, stacklevel=3)
    return ratio(large, small.estimate.total_loss, df)
