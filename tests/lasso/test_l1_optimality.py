"""Optimality conditions, computed independently, on every route through the L1 solver."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
from l1_reference import LOSSES, columns, targets, value_and_violation

from ogive.core import parallel
from ogive.core.block import Block
from ogive.core.loss import Loss
from ogive.core.validate import as_design
from ogive.objective import working_set
from ogive.objective.objective import Objective
from ogive.solvers.lasso import compiled_walk, proximal_newton, screening
from ogive.solvers.path import default_alphas, follow
from ogive.solvers.report import Settings
from ogive.solvers.solve import solve
from ogive.sources.base import Source, add
from ogive.sources.memory import MemorySource

KINDS = ["plain", "wide", "collinear", "correlated", "duplicated", "sparse"]


class SumsOnly(Source):
    """Uneven blocks, with no way to walk rows or columns."""

    def __init__(self, blocks):
        if isinstance(blocks, Block):
            blocks = [blocks.take(rows) for rows in (slice(7), slice(7, 30), slice(30, None))]
        self.blocks = blocks
        self.n_columns, self.n_dense = blocks[0].design.n_columns, blocks[0].design.n_dense

    def reduce(self, task, merge=add, *, outputs=1, size=0):
        return functools.reduce(merge, map(task, self.blocks))

    def derive(self, change):
        return SumsOnly([change(block) for block in self.blocks])

    def sample(self, every):
        return self.derive(lambda block: block.sample(every))


def objective_of(loss, X, Y, source=MemorySource, weights=None, offset=None, **options):
    block = Block(as_design(X), Y, weights, offset)
    return Objective(source(block), Loss.named(loss, Y.shape[1]), **options)


def problem(loss, kind, shape=None):
    rng = np.random.default_rng(KINDS.index(kind))
    X = columns(kind, rng, shape)
    return sp.csr_array(X) if kind == "sparse" else X, targets(loss, X, rng)


def assert_near_optimum(loss, X, Y, objective, alphas, solutions, error=1e-6):
    """The reference is a tight fit, which counts only if it meets the conditions itself."""
    for alpha, (coef, intercept, report) in zip(alphas, solutions, strict=True):
        measure = functools.partial(value_and_violation, loss, X, Y, l1_ratio=objective.l1_ratio)
        tight = solve(objective.with_alpha(alpha), Settings(tol=1e-9), (coef, intercept))
        best, violation = measure(tight.coef, tight.intercept, alpha)
        assert violation < 1e-7
        assert report.converged
        assert measure(coef, intercept, alpha)[0] <= best * (1 + error)
        assert report.objective == pytest.approx(best, rel=2 * error)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", LOSSES)
def test_paths_and_cold_fits_are_optimal(loss, kind, l1_ratio):
    X, Y = problem(loss, kind)
    objective = objective_of(loss, X, Y, l1_ratio=l1_ratio)
    alphas = default_alphas(objective, 12, 1e-3)
    path = list(follow(objective, alphas))
    assert not path[0].coef.any()
    assert solve(objective.with_alpha(0.999 * alphas[0])).coef.any()
    for alpha, warm in zip(alphas, path, strict=True):
        for coef, intercept, report in (warm, solve(objective.with_alpha(alpha))):
            value, violation = value_and_violation(loss, X, Y, coef, intercept, alpha, l1_ratio)
            assert report.converged
            assert violation < (1e-5 if kind == "wide" else 1e-6)
            assert report.objective == pytest.approx(value, rel=1e-6)


@pytest.mark.parametrize(
    ("kind", "shape"),
    [("wide", (150, 4000)), ("sparse", (1500, 1200))]
    + [(kind, (5000, 120)) for kind in ("collinear", "correlated", "duplicated")],
)
@pytest.mark.parametrize("loss", LOSSES)
def test_larger_problems_reach_the_promised_accuracy(loss, kind, shape):
    X, Y = problem(loss, kind, shape)
    objective = objective_of(loss, X, Y, l1_ratio=1.0)
    alphas = default_alphas(objective, 25, 0.08 if kind == "sparse" else 0.01)
    path = list(follow(objective, alphas))
    solutions = [path[9], path[18], path[24], solve(objective.with_alpha(alphas[20]))]
    assert_near_optimum(loss, X, Y, objective, alphas[[9, 18, 24, 20]], solutions)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", LOSSES)
def test_walking_columns_reaches_the_same_optimum(loss, kind, monkeypatch):
    X, Y = problem(loss, kind)
    objective = objective_of(loss, X, Y, l1_ratio=0.9)
    alphas = default_alphas(objective, 5, 0.01)
    with monkeypatch.context() as patch:
        patch.setattr(screening.Screen, "_pays_to_sweep", lambda screen, *_: screen.may_sweep)
        patch.setattr(screening, "suits_walk", lambda *_: False)
        patch.setattr("ogive.solvers.path.walk", lambda *_: [])
        path = list(follow(objective, alphas))
    assert_near_optimum(loss, X, Y, objective, alphas, path)


@pytest.mark.parametrize("most_units", [4096, 16])
@pytest.mark.parametrize("kind", ["plain", "wide", "sparse"])
@pytest.mark.parametrize("loss", LOSSES)
def test_sums_over_blocks_are_enough(loss, kind, most_units, monkeypatch):
    X, Y = problem(loss, kind)
    objective = objective_of(loss, X, Y, SumsOnly, l1_ratio=1.0)
    alphas = default_alphas(objective, 3, 0.1)
    with monkeypatch.context() as patch:
        patch.setattr(proximal_newton, "MAX_UNITS", most_units)
        patch.setattr(working_set, "MAX_UNITS", most_units)
        patch.setattr("ogive.solvers.path.walk", lambda *_: [])
        path = list(follow(objective, alphas))
    assert_near_optimum(loss, X, Y, objective_of(loss, X, Y, l1_ratio=1.0), alphas, path)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["wide", "sparse", "duplicated"])
@pytest.mark.parametrize("loss", LOSSES)
def test_factors_weights_and_offsets(loss, kind, intercept):
    X, Y = problem(loss, kind, (120, 500))
    rng = np.random.default_rng(1)
    given = {
        "factors": np.r_[0, 0, rng.uniform(0.3, 3, X.shape[1] - 2)],
        "weights": rng.integers(0, 4, len(Y)).astype(float),
        "offset": rng.standard_normal(Y.shape) / 3,
        "l1_ratio": 0.8,
    }
    Y = Y if loss == "squared" else 0.9 * Y + 0.1 / max(Y.shape[1], 2)  # nothing separates
    objective = objective_of(loss, X, Y, intercept=intercept, **given)
    alphas = default_alphas(objective, 6, 0.05)
    path = list(follow(objective, alphas, Settings(tol=1e-5)))
    assert path[0].coef[:2].all()
    assert not path[0].coef[2:].any()
    for alpha, (coef, bias, _) in zip(alphas, path, strict=True):
        bias = bias if intercept else None
        assert value_and_violation(loss, X, Y, coef, bias, alpha, **given)[1] < 1e-5


@pytest.mark.parametrize("shape", [(300, 12), (6000, 110)])
@pytest.mark.parametrize("loss", LOSSES)
def test_factors_can_make_a_lasso_free_of_units(loss, shape):
    X, Y = problem(loss, "plain", shape)
    units = 10.0 ** np.random.default_rng(0).uniform(-8, 8, X.shape[1])
    plain = solve(objective_of(loss, X, Y, alpha=0.01, l1_ratio=1))
    raw = solve(objective_of(loss, (X + 1e4) * units, Y, alpha=0.01, l1_ratio=1, factors=units))
    errors = raw.coef * units[:, None] - plain.coef
    if loss == "softmax":  # with an even number of classes, only their differences are unique
        errors -= errors.mean(axis=1, keepdims=True)
    assert np.abs(errors).max() < 1e-4
    assert raw.report.objective == pytest.approx(plain.report.objective, rel=1e-7)


@pytest.mark.parametrize("shape", [(300, 12), (6000, 110)])
@pytest.mark.parametrize("factor", [1.0, 0.0])
def test_an_outlier_does_not_hide_its_column(shape, factor):
    X, Y = problem("logistic", "plain", shape)
    factors = np.r_[factor, np.ones(X.shape[1] - 1)]
    clean = solve(objective_of("logistic", X, Y, alpha=0.002, l1_ratio=1.0, factors=factors))
    X[0, 0] = 1e8 * np.sign(clean.coef[0, 0]) * (2 * Y[0, 0] - 1)
    spoiled = solve(objective_of("logistic", X, Y, alpha=0.002, l1_ratio=1.0, factors=factors))
    assert spoiled.report.converged
    assert spoiled.coef[0, 0] == pytest.approx(clean.coef[0, 0], rel=0.2)


@pytest.mark.parametrize("shape", [(200, 24), (60, 900), (5000, 120)])
def test_several_targets_are_separate_lassos(shape):
    X, _ = problem("squared", "plain", shape)
    Y = np.hstack([targets("squared", X, np.random.default_rng(seed)) for seed in range(3)])
    coef, intercept, _ = solve(objective_of("squared", X, Y, alpha=0.05, l1_ratio=1.0))
    assert value_and_violation("squared", X, Y, coef, intercept, 0.05)[1] < 1e-5
    alone = solve(objective_of("squared", X, Y[:, 1:2], alpha=0.05, l1_ratio=1.0))
    np.testing.assert_array_equal(coef[:, 1] != 0, alone.coef[:, 0] != 0)


@pytest.mark.parametrize(
    ("kind", "shape"), [("plain", (8000, 400)), ("sparse", (14000, 400)), ("wide", (300, 3000))]
)
def test_threads_change_no_digit(kind, shape):
    X, Y = problem("logistic", kind, shape)
    objective = objective_of("logistic", X, Y, l1_ratio=1.0)
    coefs = []
    for count in (1, 3):
        with parallel.threads(count):
            coefs.append([s.coef for s in follow(objective, default_alphas(objective, 8, 0.1))])
    np.testing.assert_array_equal(*coefs)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_small_paths_are_walked_in_one_call(loss, kind, intercept):
    X, Y = problem(loss, kind)
    rng = np.random.default_rng(2)
    given = {
        "factors": rng.uniform(0.3, 3, X.shape[1]),
        "weights": rng.integers(0, 4, len(Y)).astype(float),
        "offset": rng.standard_normal(Y.shape) / 3,
        "l1_ratio": 1.0 if intercept else 0.6,
    }
    objective = objective_of(loss, X, Y, intercept=intercept, **given)
    alphas = default_alphas(objective, 20, 0.01).tolist()
    path = compiled_walk.walk(objective, alphas, Settings(), None)
    for alpha, (coef, bias, report) in zip(alphas, path, strict=True):
        bias = bias if intercept else None
        value, violation = value_and_violation(loss, X, Y, coef, bias, alpha, **given)
        assert violation < (1e-4 if kind == "wide" else 1e-6)
        assert report.objective == pytest.approx(value, rel=1e-7)


@pytest.mark.parametrize("trouble", ["outlier", "exact", "leaps", "units"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_small_paths_stay_optimal_on_hard_inputs(loss, trouble):
    X, Y = problem(loss, "plain")
    alphas = np.geomspace(0.3, 1e-7, 4 if trouble == "leaps" else 20)
    if trouble == "outlier":
        X[0, 0], X[1, 1] = 1e6, -1e6
    elif trouble == "units":
        X = (X + 1e3) * np.geomspace(1e-3, 1e3, X.shape[1])
    else:
        Y = X[:, :1] if loss == "squared" else 1.0 * (X[:, :1] > 0)
    objective = objective_of(loss, X, Y, l1_ratio=1.0)
    for alpha, (coef, bias, report) in zip(alphas, follow(objective, alphas), strict=True):
        tight = solve(objective.with_alpha(alpha), Settings(tol=1e-7))
        best = value_and_violation(loss, X, Y, *tight[:2], alpha)[0]
        assert report.converged
        assert value_and_violation(loss, X, Y, coef, bias, alpha)[0] <= best * (1 + 1e-9)


def near_twins(shape, density, distance, rng):
    """Each odd column is its neighbour, but for a relative `distance`."""
    X = rng.standard_normal(shape) * (rng.random(shape) < density)
    X[:, 1::2] = X[:, ::2] * (1 + distance * rng.standard_normal(X[:, ::2].shape))
    return X


@pytest.mark.parametrize("distance", [0.0, 1e-4, 1e-2])
@pytest.mark.parametrize(("shape", "density"), [((2000, 600), 0.06), ((100, 3000), 1.0)])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_twin_columns_hide_no_error_from_coordinate_descent(loss, shape, density, distance):
    """Along a pair of twins, each epoch gains almost nothing, however much is left."""
    rng = np.random.default_rng(3)
    X = near_twins(shape, density, distance, rng)
    Y = targets(loss, X @ rng.standard_normal((shape[1], 8)), rng)
    X = sp.csr_array(X) if density < 1 else X
    objective = objective_of(loss, X, Y, l1_ratio=1.0)
    alphas = default_alphas(objective, 12, 0.3)
    path = list(follow(objective, alphas))
    solutions = [path[5], path[10], solve(objective.with_alpha(alphas[11]))]
    assert_near_optimum(loss, X, Y, objective, alphas[[5, 10, 11]], solutions)


@pytest.mark.parametrize("trouble", [None, "twins", "exact", "huge"])
def test_float32_sums_serve_only_where_the_rows_confirm_them(trouble):
    rng = np.random.default_rng(4)
    X = near_twins((4000, 210), 1, 1e-3, rng) if trouble == "twins" else rng.random((4000, 210))
    Y = X[:, :40].sum(axis=1, keepdims=True) + (trouble != "exact") * 5 * rng.random((4000, 1))
    X *= 1e25 if trouble == "huge" else 1
    objective = objective_of("squared", X, Y, l1_ratio=1.0)
    alphas = default_alphas(objective, 30, 1e-6 if trouble else 1e-2)
    path = list(follow(objective, alphas))
    passes = sum(solution.report.passes for solution in path)
    assert passes > 2.5 if trouble else passes == pytest.approx(2)
    for alpha, (coef, bias, _) in list(zip(alphas, path, strict=True))[9::10]:
        tight = solve(objective.with_alpha(alpha), Settings(tol=1e-8))
        best = value_and_violation("squared", X, Y, *tight[:2], alpha)[0]
        assert value_and_violation("squared", X, Y, coef, bias, alpha)[0] <= best * (1 + 1e-8)
