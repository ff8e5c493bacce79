"""Optimality conditions, computed independently, on columns that are hard for an L1 solver."""

import numpy as np
import pytest
import scipy.sparse as sp
from l1_reference import LOSSES, columns, targets, value_and_violation

from ogive.core.block import Block
from ogive.core.loss import Loss
from ogive.core.validate import as_design
from ogive.objective.objective import Objective
from ogive.solvers.path import default_alphas, follow
from ogive.solvers.solve import solve
from ogive.sources.memory import MemorySource

KINDS = ["plain", "wide", "collinear", "correlated", "duplicated", "sparse"]


def problem(loss, kind, **options):
    rng = np.random.default_rng(KINDS.index(kind))
    X = columns(kind, rng)
    Y = targets(loss, X, rng)
    design = as_design(sp.csr_array(X) if kind == "sparse" else X)
    return X, Y, Objective(MemorySource(Block(design, Y)), Loss.named(loss, Y.shape[1]), **options)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", LOSSES)
def test_paths_and_cold_fits_are_optimal(loss, kind, l1_ratio):
    X, Y, objective = problem(loss, kind, l1_ratio=l1_ratio)
    alphas = default_alphas(objective, 12, 1e-3)
    path = list(follow(objective, alphas))
    assert not path[0].coef.any()
    assert path[1].coef.any()
    for alpha, warm in zip(alphas, path, strict=True):
        for coef, intercept, report in (warm, solve(objective.with_alpha(alpha))):
            value, violation = value_and_violation(loss, X, Y, coef, intercept, alpha, l1_ratio)
            assert report.converged
            assert violation < 1e-6
            assert report.objective == pytest.approx(value, rel=1e-6)
