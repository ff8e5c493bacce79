"""A fit with its covariance: what every table, test and prediction is computed from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ogive.core.block import Block
from ogive.errors import InputError
from ogive.inference.covariance import Covariance, rests_on
from ogive.inference.encoders import Encoder, Rows
from ogive.inference.estimate import Estimate
from ogive.inference.response import Response, Sample


@dataclass(frozen=True)
class Fit:
    """It holds no rows. What needs them reads them again."""

    encoder: Encoder
    response: Response
    sides: dict[str, str | None]  # the column of each weight, offset or cluster; None for an array
    frequency: bool
    firth: bool
    sample: Sample
    estimate: Estimate
    null_loss: float
    cov: str
    covariance: Covariance
    n_clusters: int | None
    level: float

    @property
    def df_residual(self) -> float:
        return self.sample.n - self.estimate.rank

    @property
    def df(self) -> float:
        """Of the t distribution; infinite where statistics are normal."""
        if not self.estimate.loss.is_squared:
            return np.inf
        return self.df_residual if self.n_clusters is None else self.n_clusters - 1

    @property
    def variance(self) -> float:
        """Of a linear model's noise at weight 1."""
        return 2 * self.estimate.total_loss / self.df_residual if self.df_residual > 0 else np.nan

    def in_order(self, array: np.ndarray) -> np.ndarray:
        """From the estimate's layout to a row for each coefficient, as the table has them."""
        chosen = array[:, self.encoder.layout.places]
        return chosen.reshape(chosen.shape[0] * chosen.shape[1], *chosen.shape[2:])

    @cached_property
    def names(self) -> list[str]:
        names = self.encoder.layout.names
        if not self.estimate.loss.is_softmax:
            return names
        return [f"{outcome}:{name}" for outcome in self.response.classes[1:] for name in names]

    @cached_property
    def coef(self) -> np.ndarray:
        return self.in_order(self.estimate.coef)

    @cached_property
    def root(self) -> np.ndarray:
        """A, for the coefficients' covariance A A'."""
        return self.in_order(self.estimate.uncentred(self.covariance.root))

    @cached_property
    def aliased(self) -> np.ndarray:
        return self.in_order(np.broadcast_to(~self.estimate.kept, self.estimate.beta.shape))

    @cached_property
    def unbounded(self) -> np.ndarray:
        """The coefficients that separation leaves without a finite estimate."""
        moved = self.in_order(self.estimate.moved_by(self.estimate.unbounded))
        return np.count_nonzero(moved, axis=1) > 0

    @cached_property
    def runaway(self) -> np.ndarray:
        """The sign of each coefficient in the simplest direction that separates."""
        return np.sign(
            self.in_order(self.estimate.moved_by(self.estimate.runaway[..., None]))[:, 0]
        )

    @cached_property
    def lone(self) -> np.ndarray:
        """The coefficients that rest on a row of leverage 1, where HC2 and HC3 divide 0 by 0."""
        parts = (self.covariance.lone, self.estimate.root)
        return rests_on(*(self.in_order(self.estimate.uncentred(part)) for part in parts))

    @cached_property
    def withheld(self) -> np.ndarray:
        return self.aliased | self.unbounded | self.lone | (not self.root.size)

    def span(self, term: str) -> np.ndarray:
        """A term's coefficients, for all outcomes."""
        layout = self.encoder.layout
        starts = len(layout.names) * np.arange(len(self.estimate.beta))
        return np.add.outer(starts, layout.terms[term]).ravel()

    def margin(self, level: float | None) -> float:
        """Half a confidence interval, in standard errors."""
        tail = 0.5 + check_level(self.level if level is None else level) / 2
        return float(special.ndtri(tail) if np.isinf(self.df) else special.stdtrit(self.df, tail))

    def wald_columns(
        self, estimates: np.ndarray, errors: np.ndarray, level: float | None
    ) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            statistics = estimates / errors
        below, half = -np.abs(statistics), self.margin(level) * errors
        tails = special.ndtr(below) if np.isinf(self.df) else special.stdtr(self.df, below)
        return {
            "estimate": estimates,
            "std_error": errors,
            "statistic": statistics,
            "p_value": 2 * tails,
            "conf_low": estimates - half,
            "conf_high": estimates + half,
        }

    def read(self, data: Any, y: Any, given: Mapping[str, Any], *needed: str) -> Rows:
        """Rows, with those `needed` sides that the fit had. "y" stands for the response."""
        if unknown := given.keys() - {"weight", "offset", "cluster"}:
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        sides = {name: given.get(name, self.sides[name]) for name in needed if name in self.sides}
        for name, value in sides.items():
            if value is None and (name != "cluster" or self.encoder.text):
                raise InputError(f"the fit's {name} was an array: pass it here too, as {name}=")
        sides = {name: value for name, value in sides.items() if value is not None}
        return self.encoder.read(data, y, sides, "y" in needed)

    def training_rows(self, data: Any, y: Any, given: Mapping[str, Any]) -> tuple[Rows, Block]:
        """The fit's own rows, read again. The block's design is centred."""
        rows = self.read(data, y, given, "y", "weight", "offset", "cluster")
        block, sample = self.response.block(rows, self.frequency)
        block, estimate = block.centred(self.estimate.centre), self.estimate
        beta = np.pad(estimate.beta, ((0, int(estimate.loss.is_softmax)), (0, 0))).T.copy()
        loss = block.loss_and_gradient(estimate.loss, beta[:-1], beta[-1])[0]
        same_loss = abs(loss - estimate.total_loss) <= 1e-6 * loss + 1e-8 * self.null_loss + 1e-20
        if not (same_loss and same_rows(sample, self.sample)):
            raise InputError("these are not the rows that the model was fitted on")
        return rows, block


def same_rows(one: Sample, other: Sample) -> bool:
    return bool(np.allclose(one.fingerprint, other.fingerprint, rtol=1e-12, atol=0))


def check_level(level: float) -> float:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return float(level)
