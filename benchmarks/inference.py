"""Fits with standard errors, from a frame to the table of coefficients."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import ogive
from benchmarks import data
from benchmarks.harness import Result, best_time, passes_floor, race, row, timed


@row("errors")
def errors():
    import statsmodels.api as sm
    from glum import GeneralizedLinearRegressor

    X, y = data.classification(700_000, 33, raw_units=True)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    expected = ogive.infer(X, y).table().std_error.to_numpy()

    def glum(tol):
        model = GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=tol).fit(X, y)
        return model.std_errors(X, y, robust=False, dispersion=1.0)

    def statsmodels(tol):
        return sm.Logit(y, sm.add_constant(X)).fit(disp=0, tol=tol).bse

    def excess(found):  # glum's errors have a factor of sqrt(n / (n - p)) of their own
        ratios = found / expected
        return np.abs(ratios / np.median(ratios) - 1).max() ** 2 * 1e2  # 1e-6 is four digits

    peers = race({"glum": glum, "statsmodels": statsmodels}, excess)
    for form, call in {
        "arrays": lambda: ogive.infer(X, y).table(),
        "frame and formula": lambda: ogive.infer(frame, "y ~ .").table(),
    }.items():
        assert np.allclose(call().std_error, expected, rtol=1e-6, atol=0)
        work = f"logistic with standard errors, 700k x 33, {form}"
        yield Result(work, 5, best_time(call, 2), peers, passes_floor(X, 7))


@row("errors-small")
def errors_small():
    """Reading the formula and the frame takes longer than the fit."""
    X, y = data.classification(400, 8, raw_units=True)
    random = np.random.default_rng(len(y))
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, site=random.choice(list("abcde"), len(y)))
    formula = "y ~ " + " + ".join(frame.columns.drop("y"))

    def ours():
        return ogive.infer(frame, formula).table()

    def theirs():
        return smf.logit(formula, frame).fit(disp=0).bse

    errors = theirs()
    assert np.allclose(ours().set_index("term").std_error[errors.index], errors, rtol=1e-6, atol=0)
    work = "logistic with standard errors, 400 rows, 13 coefficients, per call"
    return Result(work, 2, best_time(ours, 0.5), {"statsmodels": best_time(theirs, 0.5)})


@row("errors-flights")
def errors_flights():
    """One airport had a single flight, which separates. statsmodels is timed without that row."""
    factors, late = data.flights()
    whole = factors.assign(late=late)
    frame = whole[whole.dest != "LEX"].assign(dest=lambda f: f.dest.cat.remove_unused_categories())
    formula = "late ~ " + " + ".join(factors)
    for model, fit in {
        "logistic": lambda: smf.logit(formula, frame).fit(disp=0, tol=1e-3).bse,
        "linear": lambda: smf.ols(formula, frame).fit().bse,
    }.items():
        seconds, theirs = timed(fit)
        for rows in [frame, whole] if model == "logistic" else [frame]:

            def ours(rows=rows, model=model):
                return ogive.infer(rows, formula, loss=model).table().set_index("term").std_error

            assert np.allclose(timed(ours)[1][theirs.index], theirs, rtol=1e-5, atol=0)
            work = f"{model} with standard errors, 327k flights, {len(theirs)} coefficients"
            work = "the same with the separated row" if rows is whole else work
            yield Result(work, 20, best_time(ours), {"statsmodels": seconds})
