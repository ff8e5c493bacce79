"""`ogive.path`: the models for a whole range of penalties."""

import numbers
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ogive.core import parallel, validate
from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.loss import Loss
from ogive.core.memory import require_bytes
from ogive.core.targets import class_targets
from ogive.errors import InputError
from ogive.estimators import inputs
from ogive.objective.objective import Objective
from ogive.solvers.path import default_alphas, follow
from ogive.solvers.report import DEFAULT_TOL, Outcome, Report, Settings
from ogive.solvers.separation import with_culprits
from ogive.solvers.solve import warn_unless_converged
from ogive.sources.choice import moved, source_of
from ogive.sources.collections import at_hand


@dataclass(frozen=True)
class Path:
    """One model for each of m alphas.

    `coefs` is (m, p) and `intercepts` (m,) for one output, and (m, K, p) and (m, K) for K.
    """

    alphas: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    reports: list[Report] = field(repr=False)
    classes: np.ndarray | None = None
    names: list[str] | None = None
    """The name of each coefficient, if X was a frame with named columns."""


def path(
    X: Any,
    y: Any,
    loss: str = "logistic",
    l1_ratio: float = 1.0,
    alphas: Any = None,
    *,
    n_alphas: int = 100,
    min_ratio: float | None = None,
    penalty_factors: Any = None,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    offset: Any = None,
    tol: float = DEFAULT_TOL,
    threads: int | None = None,
    device: Any = None,
) -> Path:
    """Fit at each of `alphas`, or on a grid of `n_alphas` that is derived from the data.

    That grid starts where every penalised coefficient is 0, and falls to `min_ratio` times that.
    Each model is as accurate as a single fit. docs/lasso.md describes every argument.
    """
    settings = Settings(tol=validate.check_number(tol, "tol"))
    l1_ratio = validate.check_number(l1_ratio, "l1_ratio", 0, 1)
    X, y, sample_weight, offset = at_hand(X, y, sample_weight, offset)
    with parallel.threads(threads):
        design, learned = inputs.training_design(X)
        block, kind, classes = _read_targets(design, y, loss, sample_weight, offset)
        objective = Objective(
            source_of(moved(block, device, kind.n_outputs)), kind, l1_ratio=l1_ratio,
            factors=inputs.design_factors(penalty_factors, learned), intercept=bool(fit_intercept),
        )  # fmt: skip
        grid = _default_grid(objective, n_alphas, min_ratio) if alphas is None else _given(alphas)
        coefs, intercepts, reports = _walk(objective, grid, settings, learned)
    warn_unless_converged(min(reports, key=lambda report: report.converged))
    if kind.n_outputs == 1:
        coefs, intercepts = coefs[:, 0], intercepts[:, 0]
    return Path(grid, coefs, intercepts, reports, classes, _names(learned))


def _read_targets(
    design: Design, y: Any, name: str, sample_weight: Any, offset: Any
) -> tuple[Block, Loss, np.ndarray | None]:
    n_rows, classes = design.n_rows, None
    weights = validate.as_weights(sample_weight, n_rows)
    if Loss.named(name).is_squared:
        targets = validate.as_rows(y, "y", n_rows)
        loss = Loss.named(name, targets.shape[1])
    else:
        classes, loss, targets, weights = class_targets(y, n_rows, weights)
    offset = validate.as_offset(offset, n_rows, loss.n_outputs)
    return Block(design, targets, weights, offset), loss, classes


def _default_grid(objective: Objective, count: Any, min_ratio: Any) -> np.ndarray:
    if not isinstance(count, numbers.Integral) or not 1 <= int(count) <= 10**6:
        raise InputError(f"n_alphas must be a whole number from 1 to 1,000,000, not {count!r}")
    if min_ratio is not None and not validate.check_number(min_ratio, "min_ratio", 0, 1):
        raise InputError("min_ratio must be above 0")
    return default_alphas(objective, int(count), min_ratio)


def _given(alphas: Any) -> np.ndarray:
    grid = validate.as_numbers(alphas, "alphas").astype(np.float64)
    if grid.ndim != 1 or not grid.size:
        raise InputError("alphas must be a list of penalties; n_alphas sets the length of a grid")
    for place in np.flatnonzero(~np.isfinite(grid) | (grid < 0)):
        validate.check_number(grid[place].item(), f"alphas[{place}]")
    return grid


def _walk(
    objective: Objective, alphas: np.ndarray, settings: Settings, learned: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray, list[Report]]:
    """Solve from the strongest penalty down, and answer in the caller's order."""
    shape = (len(alphas), objective.shape[1], objective.n_columns)
    require_bytes(8 * np.prod(shape, dtype=float), f"a path of {len(alphas):,} models")
    coefs, intercepts, reports = np.zeros(shape), np.empty(shape[:2]), {}
    falling = np.argsort(-alphas, kind="stable")
    order: Any = slice(None)
    if "categories_" in learned:
        order = inputs.coefficient_order(learned["n_features_in_"], learned["categories_"])

    names, blamed = partial(inputs.design_names, learned), dict[bool, str]()
    for place, solution in zip(falling, follow(objective, alphas[falling], settings), strict=True):
        coefs[place], intercepts[place] = solution.coef[order].T, solution.intercept
        reports[place] = report = solution.report
        if report.message == Outcome.SEPARATED.value:
            if (is_penalised := bool(alphas[place])) not in blamed:  # one search serves them all
                own = objective.with_alpha(alphas[place])
                blamed[is_penalised] = with_culprits(own, solution, names).report.message
            reports[place] = replace(report, message=blamed[is_penalised])
    return coefs, intercepts, [reports[place] for place in sorted(reports)]


def _names(learned: dict[str, Any]) -> list[str] | None:
    if "feature_names_in_" not in learned:
        return None
    names, categories = [], learned.get("categories_", {})
    for place, name in enumerate(learned["feature_names_in_"]):
        names += (
            [f"{name}={level}" for level in categories[place]] if place in categories else [name]
        )
    return names
