"""Encoded rows as a problem for the engine, and its solution."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.loss import Loss
from ogive.core.targets import class_targets
from ogive.core.validate import check_number
from ogive.encode.encoder import Encoder
from ogive.encode.target import Target
from ogive.errors import InputError
from ogive.fitting.rows import Rows
from ogive.objective.objective import Objective
from ogive.read.numbers import exact_numbers
from ogive.read.table import Notes, listed
from ogive.solvers.report import Settings, Solution
from ogive.solvers.separation import with_culprits
from ogive.solvers.solve import solve
from ogive.sources.choice import moved, source_of
from ogive.tuning.auto import tune


class Problem(NamedTuple):
    block: Block
    loss: Loss


class Penalty(NamedTuple):
    alpha: Any  # a number, or "auto"
    l1_ratio: float


class Found(NamedTuple):
    solution: Solution
    alpha: float
    score: dict[str, float] | None = None
    score_method: str = ""
    choice: int = 0  # among the recipes


class Fitted(NamedTuple):
    """The makings of a model. `held_out` is a table, or parts, set aside for validation."""

    encoder: Encoder
    target: Target
    found: Found
    spreads: np.ndarray
    baseline: np.ndarray
    counts: Mapping[str, int]
    notes: Notes
    held_out: Any


def make_problem(design: Design, rows: Rows, class_weight: Any, offset: str | None) -> Problem:
    class_weight = coded_weights(rows.target, class_weight, offset)
    shift = exact_numbers(rows.table, offset, "the offset")[:, None].copy() if offset else None
    if rows.target.classes is None:
        return Problem(
            Block(design, rows.truth[:, None], rows.weights, shift), Loss.named("squared")
        )
    _, loss, targets, weights = class_targets(rows.truth, design.n_rows, rows.weights, class_weight)
    return Problem(Block(design, targets, weights, shift), loss)


def coded_weights(target: Target, class_weight: Any, offset: str | None) -> Any:
    """`class_weight` by the classes' codes, once it and the offset are known to suit the target."""
    if offset and target.loss == "softmax":
        raise InputError("an offset would move every class's score alike: it needs two classes")
    if target.classes is None and class_weight is not None:
        raise InputError("class_weight needs classes, and the target is read as amounts")
    if isinstance(class_weight, Mapping):
        return dict(_class_factor(target, *pair) for pair in class_weight.items())
    return class_weight


def _class_factor(target: Target, label: Any, factor: Any) -> tuple[int, float]:
    if (code := target.lookup.code(label)) < 0:
        raise InputError(
            f"class_weight names {label!r}, but the classes are {listed(target.names)}"
        )
    if not (factor := check_number(factor, f"class_weight[{label!r}]")):
        raise InputError(f"class_weight[{label!r}] is 0: remove the class's rows, or give it more")
    return code, factor


def optimise(
    problem: Problem,
    penalty: Penalty,
    settings: Settings,
    groups: np.ndarray | None,
    names: Callable[[], list[str]],
    device: Any = None,
    recipes: Sequence[Callable[[np.ndarray | None], Design]] = (),
) -> Found:
    """`recipes` are designs to tune among, each built from a mask of rows or from all (None)."""
    tuned = penalty.alpha == "auto"
    alpha = 0.0 if tuned else penalty.alpha

    def objective_of(block: Block) -> Objective:
        source = source_of(moved(block, device, problem.loss.n_outputs))
        return Objective(source, problem.loss, alpha, l1_ratio=penalty.l1_ratio)

    def candidate(recipe: Callable[..., Design], weights: np.ndarray | None) -> Objective:
        design = recipe(None if weights is None else weights > 0)
        return objective_of(problem.block.with_design(design))

    candidates = [partial(candidate, recipe) for recipe in recipes]
    objective = objective_of(problem.block)
    return settle(objective, tuned, settings, names, groups=groups, candidates=candidates)


def settle(
    objective: Objective, tuned: bool, settings: Settings, names: Callable[[], list[str]],
    **tuning: Any,
) -> Found:  # fmt: skip
    """The fit at the objective's own penalty or, if `tuned`, at the best."""
    if not tuned:
        return Found(with_culprits(objective, solve(objective, settings), names), objective.alpha)
    best = tune(objective, settings, **tuning)
    method, metrics, baseline = best.held_out
    score = metrics | {f"baseline_{key}": baseline[key] for key in baseline if key != "r2"}
    return Found(best.solution, best.alpha, score, method, best.choice)


def spreads_from(moments: np.ndarray) -> np.ndarray:
    """Each feature's standard deviation. Dense ones are centred, so nothing cancels."""
    sums, squares = moments[..., 0]
    variances = squares[:-1] / sums[-1] - (sums[:-1] / sums[-1]) ** 2
    return np.sqrt(np.maximum(variances, 0)).astype(np.float32)


def baseline_of(rows: Rows) -> np.ndarray:
    """The classes' shares, or the mean target."""
    if rows.target.labels:
        totals = np.bincount(rows.truth.astype(np.intp), rows.weights)
        return totals / totals.sum()
    mean = np.average(rows.truth, weights=rows.weights)
    return np.array([mean] if rows.target.classes is None else [1 - mean, mean])
