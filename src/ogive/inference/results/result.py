"""What `infer` returns."""

import json
from typing import Any

import numpy as np
import pandas as pd

from ogive.core.parallel import serial_blas
from ogive.core.validate import as_weights
from ogive.errors import InputError
from ogive.inference.estimation.firth import Firth
from ogive.inference.inputs.response import MODELS
from ogive.inference.inputs.rows import Survey
from ogive.inference.results import diagnostics, effects, hypotheses, prediction, summary
from ogive.inference.results.fit import Fit
from ogive.inference.results.hypotheses import Test
from ogive.inference.results.printout import Printable, Printout
from ogive.model.text import plain
from ogive.solvers.report import Outcome


class Result(Printable):
    """Estimates and their uncertainty. docs/inference.md describes every attribute.

    It keeps no rows, so a method that needs them takes the data again: a file or frame, or X and
    y. A weight, offset or cluster that was given as an array goes with them, by keyword.
    """

    def __init__(self, fit: Fit, survey: Survey, firth: Firth | None) -> None:
        estimate, sample, names = fit.estimate, fit.sample, np.array(fit.names, object)
        self._fit = fit
        self._profile = firth.profile(fit.layout.places, fit.level) if firth else {}
        self.formula = fit.encoder.text or None
        self.model = MODELS[estimate.loss.name]
        self.classes = list(fit.response.classes) or None
        self.cov, self.level, self.firth = fit.cov, fit.level, fit.firth
        self.weights = summary.weight_kind(fit)
        self.converged = estimate.outcome is Outcome.CONVERGED
        self.aliased: list[str] = names[fit.aliased].tolist()
        self.separated: list[str] = names[fit.unbounded].tolist()
        self.n_obs, self.n_clusters = int(sample.n), fit.n_clusters
        self.n_incomplete, self.n_weightless = survey.n_incomplete, survey.n_weightless
        self.rank, self.df_residual = estimate.rank, int(fit.df_residual)
        self.deviance = 2 * max(estimate.total_loss - sample.saturated, 0.0)
        self.null_deviance = 2 * max(fit.null_loss - sample.saturated, 0.0)
        self.r_squared = 1 - self.deviance / self.null_deviance if self.null_deviance else np.nan
        self.adj_r_squared = self.sigma = np.nan
        log_likelihood = sample.constant - estimate.total_loss
        if estimate.loss.is_squared:
            inflation = (sample.n - fit.layout.intercept) / (self.df_residual or np.nan)
            self.adj_r_squared = 1 - (1 - self.r_squared) * inflation
            self.sigma = fit.variance**0.5
            with np.errstate(divide="ignore"):
                spread = np.log(2 * np.pi * self.deviance / sample.n)
            log_likelihood = sample.constant - sample.n * (1 + spread) / 2
        self.log_likelihood = float(log_likelihood) if sample.has_likelihood else np.nan
        parameters = estimate.rank + estimate.loss.is_squared  # the noise's variance is one
        self.aic = 2 * parameters - 2 * self.log_likelihood
        self.bic = float(np.log(sample.n)) * parameters - 2 * self.log_likelihood
        self.model_test = hypotheses.whole_model(fit, firth)
        self.notes = summary.notes(self, fit)

    def table(self) -> Any:
        """A row for each coefficient: its estimate, error, t or z, p-value and interval."""
        fit = self._fit
        estimates = np.where(fit.aliased | fit.unbounded, np.nan, fit.coef)
        estimates = np.where(fit.runaway != 0, np.copysign(np.inf, fit.runaway), estimates)
        errors = np.where(fit.withheld, np.nan, np.linalg.norm(fit.root, axis=1))
        labels: dict[str, Any] = {"term": fit.layout.names * len(fit.estimate.beta)}
        if self.model == "multinomial":
            labels["outcome"] = np.repeat(fit.response.classes[1:], len(fit.layout.names))
        return pd.DataFrame(labels | fit.wald_columns(estimates, errors) | self._profile)

    def odds_ratios(self) -> Any:
        """exp of each estimate and of its interval."""
        if self.model == "linear":
            raise InputError("a linear model has no odds ratios")
        table, scaled = self.table(), ["estimate", "conf_low", "conf_high"]
        with np.errstate(over="ignore"):
            table[scaled] = np.exp(table[scaled])
        table = table.drop(columns=["std_error", "statistic"])
        return table.rename(columns={"estimate": "odds_ratio"})

    def covariance(self) -> Any:
        """Of the coefficients, with NaN for those that have no standard error."""
        fit = self._fit
        matrix = fit.root @ fit.root.T
        matrix[fit.withheld] = matrix[:, fit.withheld] = np.nan
        return pd.DataFrame(matrix, fit.names, fit.names)

    def wald(self, hypothesis: Any, value: Any = 0.0) -> Test:
        """Test that terms or coefficients are 0, or that {"a": 1, "b": -2} comes to `value`."""
        return hypotheses.wald(self._fit, hypotheses.constraints(self._fit, hypothesis), value)

    def wald_tests(self) -> Any:
        """Test each term that no interaction contains."""
        fit = self._fit
        tests = {term: hypotheses.wald_of(fit, fit.span(term)) for term in fit.layout.outer}
        return hypotheses.term_table(tests)

    def lr_tests(self, data: Any, y: Any = None, **arrays: Any) -> Any:
        """Test each term that no interaction contains, by fitting again without it."""
        if not self._fit.has_ratio_tests:
            raise InputError(
                "a likelihood-ratio test trusts the model's own variance, and this fit does not: "
                "use a Wald test"
            )
        with serial_blas:
            block = self._fit.training_rows(data, y, arrays)[1]
            block = block.centred(0 * block.design.centre)
            return hypotheses.term_table(hypotheses.dropped_terms(self._fit, block))

    def compare(self, other: "Result") -> Test:
        """Test the smaller of two nested models: by their likelihoods or, if robust, by Wald's."""
        if not isinstance(other, Result):
            raise InputError("compare takes another result of infer")
        return hypotheses.nested(self._fit, other._fit)

    def predict(
        self, data: Any, *, level: float | None = None, offset: Any = None, weight: Any = None
    ) -> Any:
        """A row for each of the data's: the expected response, its error and its intervals.

        `weight` is the precision of the new observations that prediction intervals are for.
        """
        fit = self._fit
        fit.encoder.require_row_by_row("predictions")
        sides = fit.given_sides({} if offset is None else {"offset": offset}, "offset")
        rows = fit.encoder.read(data, None, sides, labelled=False)
        n_rows = max(len(rows.row_numbers), 1)
        weights = as_weights(1 if weight is None else weight, n_rows, "weight")
        with serial_blas, np.errstate(divide="ignore"):
            table = prediction.predictions(fit, rows, fit.margin(level), weights)
        rows.notes.warn()
        return table.set_axis(data.index) if isinstance(data, pd.DataFrame) else table

    def marginal_effects(self, data: Any, y: Any = None, **arrays: Any) -> Any:
        """The mean change in the expected response for each variable, over the fit's rows."""
        self._fit.encoder.require_row_by_row("marginal effects")
        with serial_blas:
            return effects.marginal_effects(self._fit, *self._fit.training_rows(data, y, arrays))

    def diagnostics(self, data: Any, y: Any = None, **arrays: Any) -> Any:
        """Residuals, leverage and Cook's distance of the rows that the fit used."""
        with serial_blas:
            rows, block = self._fit.training_rows(data, y, arrays)
            index = data.index[rows.kept] if isinstance(data, pd.DataFrame) else rows.kept
            return pd.DataFrame(diagnostics.row_diagnostics(self._fit, block), index)

    def vif(self) -> Any:
        """How much each term's variance is inflated by its correlation with the others."""
        return diagnostics.variance_inflation(self._fit)

    def _printout(self) -> Printout:
        return summary.printout(self, self._fit)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, with None for every number that is not finite."""
        facts = {name: value for name, value in vars(self).items() if name[0] != "_"}
        tables = {"model_test": self.model_test._asdict(), "coefficients": self.table()}
        return plain(facts | tables)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)
