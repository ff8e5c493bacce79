"""Average marginal effects, with errors by the delta method."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ogive.core.block import Block
from ogive.core.design import Design
from ogive.inference.estimation.estimate import Estimate
from ogive.inference.inputs.labels import Labels
from ogive.inference.inputs.rows import Rows
from ogive.inference.results.fit import Fit, rests_on
from ogive.read.cells import spell

_MOST_STEPS = 50  # distinct numbers that are compared one by one


class Effect(NamedTuple):
    """For each outcome, a mean change and its gradient. `moved` are the columns that change."""

    variable: str
    contrast: str
    estimate: np.ndarray
    gradient: np.ndarray
    moved: np.ndarray


def marginal_effects(fit: Fit, rows: Rows, block: Block) -> Any:
    estimate, weights = fit.estimate, block.weights
    if estimate.loss.is_squared and not fit.response.frequency:
        weights = np.ones(len(weights))  # precision says nothing of abundance
    average = _Average(estimate, block, weights / weights.sum())
    outcomes = fit.response.classes if estimate.loss.is_softmax else [""]
    unbounded: Any = estimate.moved_by(estimate.unbounded).any(axis=(0, 2))
    labels, found = [], [np.empty((2, 0))]
    for effect in _effects(fit, rows, average):
        gradient = effect.gradient.reshape(len(outcomes), -1)
        spread, lone, classical = (
            gradient @ root.reshape(gradient.shape[1], root.shape[2])
            for root in (*fit.covariance, estimate.root)
        )
        withheld = rests_on(lone, classical) | unbounded[effect.moved].any() | (not fit.root.size)
        both = np.array(
            [effect.estimate, np.where(withheld, np.nan, np.linalg.norm(spread, axis=1))]
        )
        both = both if estimate.kept[effect.moved].all() else np.nan * both
        found.append(both[:, np.arange(len(outcomes)) - 1])  # the reference class goes in front
        labels += [(effect.variable, effect.contrast, outcome) for outcome in outcomes]
    headings = ["term", "contrast", "outcome"][: 2 + estimate.loss.is_softmax]
    columns = {name: [label[k] for label in labels] for k, name in enumerate(headings)}
    return pd.DataFrame(columns | fit.wald_columns(*np.hstack(found)))


def _effects(fit: Fit, rows: Rows, average: "_Average") -> Iterator[Effect]:
    encoder: Any = fit.encoder
    if not encoder.text:
        for term, span in fit.layout.terms.items():
            yield average.slope(term, fit.layout.places[span])
    for name, whole in rows.variables.items():
        parts = [part for part in encoder.formula.factors.values() if name in part.names]
        texts = {part.text for part in parts}
        terms = [":".join(term) for term in encoder.formula.terms if texts.intersection(term)]
        if not parts or (not isinstance(whole, Labels) and whole.dtype.kind == "M"):
            continue
        places = np.sort(fit.layout.places[np.concatenate([fit.layout.terms[t] for t in terms])])
        if terms == [name] and not isinstance(whole, Labels):
            yield average.slope(name, places)
        else:
            yield from _changes(encoder, rows, average, name, parts, terms, places)


def _changes(
    encoder: Any, rows: Rows, average: "_Average",
    name: str, parts: list[Any], terms: list[str], places: np.ndarray,
) -> Iterator[Effect]:  # fmt: skip
    """For a number, a small step; for each level, the step to it from the reference."""
    variables = {own: rows.variables[own][rows.kept] for part in parts for own in part.names}
    column = variables[name]

    def design(changed: Any) -> Design:
        values = {part.text: part.evaluate(variables | {name: changed}) for part in parts}
        return encoder.matrix.design(rows.values | values, len(column), terms)

    side = partial(
        average.with_columns, places, encoder.matrix.design(rows.values, len(column), terms)
    )
    smooth = all(getattr(rows.values[part.text], "smooth", False) for part in parts)
    if smooth and not isinstance(column, Labels):
        low, high = _around(column)
        yield _between(name, "slope", *(side(design(end), high - low) for end in (low, high)))
        return
    labels = Labels.of(column)
    used, firsts = np.unique(labels.codes, return_index=True)
    if len(used) > _MOST_STEPS and not isinstance(column, Labels):
        unknown = average.slope(name, places[:1])
        yield Effect(name, "none: it has steps", np.nan * unknown[2], np.nan * unknown[3], places)
        return
    names = [spell(labels.levels[code]) for code in used]
    codings = filter(None, (encoder.codings.get(part.text) for part in parts))
    base = next((coding.base for coding in codings if coding.names == names), 0)
    reference = side(design(column[np.full(len(column), firsts[base])]))
    for place in np.delete(np.arange(len(used)), base):
        changed = side(design(column[np.full(len(column), firsts[place])]))
        yield _between(name, f"{names[place]} - {names[base]}", reference, changed)


def _around(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points for a central difference: close beside the spread, and beside 0 for logs and roots."""
    spread = column.std() or 1.0
    step = 1e-5 * np.clip(np.abs(column), 1e-3 * spread, spread)
    step = np.maximum(step, 4 * np.spacing(np.abs(column)))
    return column - step, column + step


def _between(name: str, contrast: str, low: tuple[Any, ...], high: tuple[Any, ...]) -> Effect:
    effect, gradient, marks = map(np.subtract, high, low)
    return Effect(name, contrast, effect, gradient, np.flatnonzero(marks))


class _Average:
    """The mean prediction over the fit's rows, and how it changes."""

    def __init__(self, estimate: Estimate, block: Block, shares: np.ndarray) -> None:
        self.estimate, self.design, self.shares = estimate, block.design, shares
        self.scores = estimate.scores(block)
        self.mixture = np.cos(np.arange(len(shares)))[:, None] + 2

    def with_columns(
        self, places: np.ndarray, actual: Design, changed: Design, distance: Any = 1.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With some columns changed: the mean, its gradient, and a mark of each column's values."""
        estimate, shares = self.estimate, self.shares / distance
        coef, zeros = estimate.beta[:, places].T, np.zeros(len(estimate.beta))
        if changed.n_dense:
            centre = estimate.centre[places[: changed.n_dense]]
            actual, changed = actual.centred(centre), changed.centred(centre)
        means = estimate.means(
            self.scores - actual.scores(coef, zeros) + changed.scores(coef, zeros)
        )
        gradient = np.empty((means.shape[1], *estimate.beta.shape))
        for outcome, own in enumerate(gradient):
            slopes = self._slopes(means, outcome) * shares[:, None]
            own[:] = self.design.transposed(slopes).T
            own[:, places] = changed.transposed(slopes)[:-1].T
        marks = np.zeros(estimate.beta.shape[1])
        marks[places] = changed.transposed(self.mixture)[:-1, 0]
        return shares @ means, gradient, marks

    def slope(self, name: str, places: np.ndarray) -> Effect:
        """Of a column that stands by itself: its coefficients times the mean derivatives."""
        derivatives, gradients = self._derivatives
        coef = self.estimate.beta[:, places[0]]
        gradient = np.einsum("kmlp,m->klp", gradients, coef)
        gradient[:, :, places[0]] += derivatives
        return Effect(name, "slope", derivatives @ coef, gradient, places)

    @cached_property
    def _derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean derivative of each outcome k by each score m, and its gradient."""
        means, outputs = self.estimate.means(self.scores), len(self.estimate.beta)
        derivatives = np.empty((means.shape[1], outputs))
        gradients = np.zeros((*derivatives.shape, *self.estimate.beta.shape))
        for k in range(len(derivatives)):
            slopes = self._slopes(means, k) * self.shares[:, None]
            derivatives[k] = slopes.sum(axis=0)
            for m in range(0 if self.estimate.loss.is_squared else outputs):
                bends = slopes * ((k == m) - means[:, [m]])
                bends -= (means[:, k] * self.shares)[:, None] * self._slopes(means, m)
                gradients[k, m] = self.design.transposed(bends).T
        return derivatives, gradients

    def _slopes(self, means: np.ndarray, outcome: int) -> np.ndarray:
        """The derivatives of one outcome's mean with respect to the scores."""
        if self.estimate.loss.is_squared:
            return np.ones(means.shape)
        outputs = len(self.estimate.beta)
        return means[:, outcome, None] * ((np.arange(outputs) == outcome) - means[:, :outputs])
