"""What `infer` returns."""

import json
from typing import Any

import numpy as np
import pandas as pd

from ogive.core.parallel import serial_blas
from ogive.core.validate import as_weights
from ogive.errors import InputError
from ogive.inference import diagnostics, hypotheses, prediction, summary
from ogive.inference.fit import Fit
from ogive.inference.hypotheses import Test
from ogive.inference.parts import Data
from ogive.inference.response import LOSSES
from ogive.model.text import plain
from ogive.solvers.report import Outcome


class Result:
    """Estimates and their uncertainty. docs/inference.md describes every attribute.

    It keeps no rows, so a method that needs them takes the data again: a file or frame, or X and
    y. A weight, offset or cluster that was given as an array goes with them, by keyword.
    """

    def __init__(
        self, fit: Fit, rows: Data, model_test: Test, profile: dict[str, np.ndarray] | None
    ) -> None:
        self._fit, self._profile, self.model_test = fit, profile, model_test
        estimate, sample, names = fit.estimate, fit.sample, np.array(fit.names, object)
        self.formula = fit.encoder.text or None
        self.model = LOSSES[estimate.loss.name]
        self.classes = list(fit.response.classes) or None
        self.cov, self.level, self.firth = fit.cov, fit.level, fit.firth
        self.converged = estimate.outcome is Outcome.CONVERGED
        self.aliased: list[str] = names[fit.aliased].tolist()
        self.separated: list[str] = names[fit.unbounded].tolist()
        self.n_obs, self.n_clusters = int(sample.n), fit.n_clusters
        self.n_incomplete, self.n_weightless = rows.n_incomplete, rows.n_weightless
        self.rank, self.df_residual = estimate.rank, int(fit.df_residual)
        self.deviance = 2 * max(estimate.total_loss - sample.saturated, 0.0)
        self.null_deviance = 2 * max(fit.null_loss - sample.saturated, 0.0)
        self.r_squared = 1 - self.deviance / self.null_deviance if self.null_deviance else np.nan
        self.adj_r_squared = self.sigma = np.nan
        log_likelihood = sample.constant - estimate.total_loss
        if estimate.loss.is_squared:
            room = self.df_residual or np.nan
            inflation = (sample.n - fit.encoder.layout.intercept) / room
            self.adj_r_squared = 1 - (1 - self.r_squared) * inflation
            self.sigma = fit.variance**0.5
            with np.errstate(divide="ignore"):
                spread = np.log(2 * np.pi * self.deviance / sample.n)
            log_likelihood = sample.constant - sample.n * (1 + spread) / 2
        self.log_likelihood = float(log_likelihood) if sample.has_likelihood else np.nan
        parameters = estimate.rank + estimate.loss.is_squared  # the noise's variance is one
        self.aic = 2 * parameters - 2 * self.log_likelihood
        self.bic = float(np.log(sample.n)) * parameters - 2 * self.log_likelihood
        self.notes = summary.notes(self, fit)

    def table(self, level: float | None = None) -> Any:
        """A row for each coefficient: its estimate, error, t or z, p-value and interval."""
        fit = self._fit
        estimates = np.where(fit.aliased | fit.unbounded, np.nan, fit.coef)
        estimates = np.where(fit.runaway != 0, np.copysign(np.inf, fit.runaway), estimates)
        errors = np.where(fit.withheld, np.nan, np.linalg.norm(fit.root, axis=1))
        if self._profile and level not in (None, self.level):
            raise InputError("profile intervals are found during the fit: give `level` to infer")
        names, labels = fit.encoder.layout.names, {}
        if self.model == "multinomial":
            labels["outcome"] = np.repeat(fit.response.classes[1:], len(names))
        columns = fit.wald_columns(estimates, errors, level) | (self._profile or {})
        return pd.DataFrame({"term": names * len(fit.estimate.beta), **labels, **columns})

    def odds_ratios(self, level: float | None = None) -> Any:
        """exp of each estimate and of its interval."""
        if self.model == "linear":
            raise InputError("a linear model has no odds ratios")
        table, scaled = self.table(level), ["estimate", "conf_low", "conf_high"]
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

    def wald(self, hypothesis: Any) -> Test:
        """Test terms ("C(rank)", or a list), equations ("a = 2 * b, c = 0") or (matrix, values)."""
        return hypotheses.wald_hypothesis(self._fit, hypothesis)

    def wald_tests(self) -> Any:
        """Test each term that no interaction contains."""
        fit = self._fit
        terms = fit.encoder.layout.outer
        return hypotheses.term_table({t: hypotheses.wald_of(fit, fit.span(t)) for t in terms})

    def lr_tests(self, data: Any, y: Any = None, **arrays: Any) -> Any:
        """Test each term that no interaction contains, by fitting again without it."""
        hypotheses.require_likelihood(self._fit)
        with serial_blas:
            block = self._fit.training_rows(data, y, arrays)[1]
            block = block.centred(0 * block.design.centre)
            return hypotheses.term_table(hypotheses.dropped_terms(self._fit, block))

    def compare(self, other: "Result", test: str | None = None) -> Test:
        """Test the smaller of two nested models: by "lr" or, with robust errors, by "wald"."""
        if not isinstance(other, Result):
            raise InputError("compare takes another result of infer")
        return hypotheses.nested(self._fit, other._fit, test)

    def predict(
        self, data: Any, *, level: float | None = None, offset: Any = None, weight: Any = None
    ) -> Any:
        """A row for each of the data's: the expected response, its error and its intervals.

        `weight` is the precision of the new observations that prediction intervals are for.
        """
        rows = self._fit.read(data, None, {} if offset is None else {"offset": offset}, "offset")
        weights = as_weights(1 if weight is None else weight, max(rows.n_input, 1), "weight")
        assert weights is not None
        with np.errstate(divide="ignore"):
            table = prediction.predictions(self._fit, rows, level, weights)
        rows.notes.warn()
        return table.set_axis(data.index) if isinstance(data, pd.DataFrame) else table

    def marginal_effects(
        self, data: Any, y: Any = None, *, level: float | None = None, **arrays: Any
    ) -> Any:
        """The mean change in the expected response for each variable, over the fit's rows."""
        with serial_blas:
            rows = self._fit.training_rows(data, y, arrays)[0]
            return prediction.marginal_effects(self._fit, rows, level)

    def diagnostics(self, data: Any, y: Any = None, **arrays: Any) -> Any:
        """Residuals, leverage and Cook's distance of the rows that the fit used."""
        rows, block = self._fit.training_rows(data, y, arrays)
        index = data.index[rows.positions] if isinstance(data, pd.DataFrame) else rows.positions
        return pd.DataFrame(diagnostics.row_diagnostics(self._fit, block), index)

    def vif(self) -> Any:
        """How much each term's variance is inflated by its correlation with the others."""
        return diagnostics.variance_inflation(self._fit)

    def summary(self) -> str:
        return summary.report(self, self._fit).text()

    def to_markdown(self) -> str:
        return summary.report(self, self._fit).markdown()

    def to_latex(self) -> str:
        """A table for a document that uses booktabs, and graphicx if it is too wide."""
        return summary.report(self, self._fit).latex()

    def to_dict(self) -> dict[str, Any]:
        """Plain data, with None for every number that is not finite."""
        facts = {name: value for name, value in vars(self).items() if name[0] != "_"}
        facts["model_test"] = self.model_test._asdict()
        facts["weights"] = summary.weight_kind(self._fit)
        return plain(facts | {"coefficients": self.table()})

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return summary.report(self, self._fit).html()
