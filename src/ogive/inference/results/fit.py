"""A fit with its covariance: what every table, test and prediction is computed from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ogive.core.block import Block
from ogive.errors import InputError
from ogive.inference.estimation.covariance import Covariance
from ogive.inference.estimation.estimate import Estimate
from ogive.inference.estimation.information import INVOLVED
from ogive.inference.inputs.blocks import Encoder
from ogive.inference.inputs.response import Response, Sample
from ogive.inference.inputs.rows import Rows


@dataclass
class Fit:
    """It holds no rows. What needs them reads them again."""

    encoder: Encoder
    response: Response
    sides: dict[str, str]  # the column of each weight, offset or cluster; "" for an array
    sample: Sample
    estimate: Estimate
    null_loss: float
    cov: str
    covariance: Covariance
    n_clusters: int | None
    level: float
    firth: bool

    def __post_init__(self) -> None:
        estimate, self.layout = self.estimate, self.encoder.layout
        self.names = self.layout.names
        if estimate.loss.is_softmax:
            self.names = [f"{k}:{name}" for k in self.response.classes[1:] for name in self.names]
        self.df_residual = self.sample.n - estimate.rank
        self.df = np.inf  # of the t distribution
        if estimate.loss.is_squared:
            self.df = self.n_clusters - 1 if self.n_clusters else self.df_residual
        self.variance = 2 * estimate.total_loss / (self.df_residual or np.nan)  # of linear noise
        self.has_ratio_tests = self.cov == "classical" and self.sample.has_likelihood
        # These have a row for each coefficient. `root` is A, for their covariance A A'.
        self.coef = self.in_order(estimate.coef)
        self.root = self.in_order(estimate.uncentred(self.covariance.root))
        self.aliased = self.in_order(np.broadcast_to(~estimate.kept, estimate.beta.shape))
        self.unbounded: Any = self.in_order(estimate.moved_by(estimate.unbounded)).any(axis=1)
        self.lone = np.zeros(len(self.coef), bool)
        if self.covariance.lone.size:
            parts = (self.covariance.lone, estimate.root)
            self.lone = rests_on(*(self.in_order(estimate.uncentred(part)) for part in parts))
        self.withheld = self.aliased | self.unbounded | self.lone | (not self.root.size)

    def in_order(self, array: np.ndarray) -> np.ndarray:
        """From the estimate's layout to a row for each coefficient, as the table has them."""
        chosen = array[:, self.layout.places]
        return chosen.reshape(chosen.shape[0] * chosen.shape[1], *chosen.shape[2:])

    @cached_property
    def runaway(self) -> np.ndarray:
        """The simplest direction that separates."""
        return self.in_order(self.estimate.moved_by(self.estimate.runaway[..., None]))[:, 0]

    def span(self, term: str) -> np.ndarray:
        """A term's coefficients, for all outcomes."""
        starts = len(self.layout.names) * np.arange(len(self.estimate.beta))
        return np.add.outer(starts, self.layout.terms[term]).ravel()

    def margin(self, level: float | None = None) -> float:
        """Half a confidence interval, in standard errors."""
        if level is not None and not 0 < level < 1:
            raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
        tail = 0.5 + (level or self.level) / 2
        return float(special.ndtri(tail) if np.isinf(self.df) else special.stdtrit(self.df, tail))

    def wald_columns(self, estimates: np.ndarray, errors: np.ndarray) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            statistics = estimates / errors
        below, half = -np.abs(statistics), self.margin() * errors
        tails = special.ndtr(below) if np.isinf(self.df) else special.stdtr(self.df, below)
        return {
            "estimate": estimates,
            "std_error": errors,
            "statistic": statistics,
            "p_value": 2 * tails,
            "conf_low": estimates - half,
            "conf_high": estimates + half,
        }

    def given_sides(self, given: Mapping[str, Any], *needed: str) -> dict[str, Any]:
        """Those `needed` that the fit had: its columns, or else the arrays that are given."""
        if unknown := given.keys() - {"weight", "offset", "cluster"}:
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        sides = {name: given.get(name, self.sides[name]) for name in needed if name in self.sides}
        for name, side in sides.items():
            if isinstance(side, str) and not side:
                raise InputError(f"the fit's {name} was an array: pass it here too, as {name}=")
        return sides

    def training_rows(self, data: Any, y: Any, given: Mapping[str, Any]) -> tuple[Rows, Block]:
        """The fit's own rows, read again. The block's design is centred."""
        gappy = ["cluster"] if self.encoder.text else []  # only a frame's may have left rows out
        rows = self.encoder.read(data, y, self.given_sides(given, "weight", "offset", *gappy))
        estimate = self.estimate
        if len(rows.kept) == self.sample.fingerprint[0]:
            block, sample = self.response.block(rows, self.encoder.design(rows))
            block = block.centred(estimate.centre)
            beta = np.pad(estimate.beta, ((0, int(estimate.loss.is_softmax)), (0, 0))).T.copy()
            loss = block.loss_and_gradient(estimate.loss, beta[:-1], beta[-1])[0]
            slack = 1e-6 * loss + 1e-8 * self.null_loss + 1e-20
            if abs(loss - estimate.total_loss) <= slack and sample.is_same(self.sample):
                return rows, block
        raise InputError("these are not the rows that the model was fitted on")


def rests_on(directions: np.ndarray, root: np.ndarray) -> np.ndarray:
    """For each row of a root, whether these directions make up a part of it."""
    return np.linalg.norm(directions, axis=-1) > INVOLVED * np.linalg.norm(root, axis=-1)
