"""The fused kernel: on a GPU if there is one, else in Triton's interpreter."""

import os
from unittest import mock

import numpy as np
import pytest
from device_cases import assert_same, problem, torch
from scipy.special import expit

import ogive
from ogive.core.device.backends import TorchDevice, can_fuse
from ogive.kernels import losses

PLACE = "cuda" if torch.cuda.is_available() else "cpu"
os.environ["TRITON_INTERPRET"] = str(int(PLACE == "cpu"))  # read when a kernel is defined
fused = pytest.importorskip("ogive.core.device.fused")


@pytest.mark.parametrize("code", [losses.SQUARED, losses.LOGISTIC, losses.QUADRATIC])
@pytest.mark.parametrize(
    ("width", "dtype", "order"),
    [(3, "float32", "F"), (100, "float16", "C"), (1500, "float64", "C")],
)
def test_a_pass_is_numpys(code, width, dtype, order):
    random = np.random.default_rng(0)
    X = np.asarray(random.normal(5, 1, (602 if width < 999 else 42, width)), dtype, order)
    centre, theta = random.normal(5, 0.1, width), random.normal(size=(width + 1, 1))
    offset, y, weights = random.random((3, len(X) // 2, 1))
    offset[:2, 0] = 1000, -1000
    Z = np.c_[X[::2] - centre, np.ones(len(y))]
    u = Z @ theta + offset
    residuals = {losses.SQUARED: u - y, losses.LOGISTIC: expit(u) - y, losses.QUADRATIC: u}[code]
    values = np.logaddexp(0, u) - y * u if code == losses.LOGISTIC else residuals**2 / 2

    given = (torch.tensor(a, device=PLACE) for a in (X, centre, theta, offset, y, weights[:, 0]))
    rows, *model, y, shares = given
    np.testing.assert_allclose(fused.vector_pass(rows[::2], *model).cpu(), u, rtol=1e-10)
    expected = np.r_[Z.T @ (weights * residuals), weights.T @ values]
    found = fused.vector_pass(rows[::2], *model, code, y, shares).cpu()
    np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "newton-cg"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_fused_fit_is_the_hosts(loss, solver, monkeypatch):
    asked = []
    monkeypatch.setattr(TorchDevice, "fuses", lambda self, dense: not asked.append(dense))
    X, y = problem(loss, n_rows=700, width=6)
    kind = ogive.LinearRegression if loss == "squared" else ogive.LogisticRegression
    sides = {"sample_weight": 1 + np.arange(700) % 3, "offset": np.sin(np.arange(700))}
    ours, host = (
        kind(alpha=0.01, tol=1e-7, solver=solver).fit(rows, y, **sides)
        for rows in (torch.tensor(X, device=PLACE), X)
    )
    assert asked
    assert_same(ours, host)


@pytest.mark.parametrize("fault", [None, RuntimeError("Failed to find C compiler")])
def test_a_kernel_that_cannot_be_built_is_not_used(fault, monkeypatch):
    if fault:
        monkeypatch.setattr(fused, "vector_pass", mock.Mock(side_effect=fault))
    assert can_fuse.__wrapped__(torch.empty(0, device=PLACE).device) == (fault is None)
