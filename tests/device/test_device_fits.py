"""The device path, on PyTorch's CPU build, against the Numba path."""

import numpy as np
import pandas as pd
import pytest
from device_cases import LOSSES, assert_same, pair, problem, torch, watched
from sklearn.model_selection import GroupKFold

import ogive
from ogive.core.block import Block
from ogive.core.loss import Loss
from ogive.core.validate import as_design
from ogive.objective.objective import Objective
from ogive.sources.choice import source_of

LAYOUTS = ["float32", "float64", "csr"]


def estimator(loss, **options):
    kind = ogive.LinearRegression if loss == "squared" else ogive.LogisticRegression
    return kind(**{"alpha": 0.01, "tol": 1e-7} | options)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_a_tensor_gets_the_hosts_model_and_its_rows_stay_where_they_are(loss, layout, l1_ratio):
    X, tensor, y = pair(loss, layout, n_rows=3000)
    host = estimator(loss, l1_ratio=l1_ratio).fit(X, y)
    with watched(2**14) as traffic:
        ours = estimator(loss, l1_ratio=l1_ratio).fit(tensor, y)
    assert_same(ours, host)
    assert np.array_equal(ours.coef_ == 0, host.coef_ == 0)
    assert traffic.products
    # Only sums come back, and CSR's row pointers: nothing with a number for each row.
    assert not [s for s in traffic.fetched if np.prod(s) > 39**2 and s != (3001,)]
    assert traffic.rows_fetched(12) < 20


@pytest.mark.parametrize("solver", ["newton", "newton-cg", "lbfgs", "gd"])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_solver_of_sums_runs_with_weights_and_an_offset(loss, solver):
    X, tensor, y = pair(loss, "float32", width=5)
    random = np.random.default_rng(1)
    weights = random.integers(0, 4, len(y))
    offset = 0.3 * random.standard_normal((len(y), 3 if loss == "softmax" else 1))
    host = estimator(loss).fit(X, y, weights, offset)
    sides = [torch.tensor(side) for side in (y, weights, offset)]
    with watched():
        ours = estimator(loss, solver=solver).fit(tensor, *sides)
    assert_same(ours, host, 1e-4)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_a_pass_is_the_hosts_to_rounding_with_one_transfer_each_way(loss, layout):
    X, tensor, y = pair(loss, layout)
    kind = Loss.named(loss, 3 if loss == "softmax" else 1)
    host, ours = (
        Objective(source_of(Block(as_design(rows), y[:, None])), kind) for rows in (X, tensor)
    )
    ours.source.undivided.design.device.tile_size = 2048
    theta = np.random.default_rng(2).standard_normal(host.shape)
    ours.at(theta)
    with watched() as traffic:
        point = ours.at(theta)
    assert (len(traffic.sent), len(traffic.fetched)) == (1, 1)
    assert traffic.products > 8
    assert point.value == pytest.approx(host.at(theta).value, rel=1e-13)
    np.testing.assert_allclose(point.gradient, host.at(theta).gradient, atol=1e-12)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_a_tiny_loss_keeps_its_digits(loss):
    classes = 3 if loss == "softmax" else 2
    X, y = np.eye(classes), np.arange(classes)
    kind = Loss.named(loss, 3 if loss == "softmax" else 1)
    theta = 100 * (X if loss == "softmax" else np.array([[-1.0], [1.0]]))
    host, ours = (
        Objective(source_of(Block(as_design(rows), y[:, None])), kind, intercept=False).at(theta)
        for rows in (X, torch.tensor(X))
    )
    assert ours.value == pytest.approx((classes - 1) * np.exp(-100), rel=1e-12, abs=0)
    np.testing.assert_allclose(ours.gradient, host.gradient, rtol=1e-12)


def test_tall_and_many_class_rows_take_the_sampled_preconditioners():
    for loss, shape in (("logistic", (120_000, 40)), ("softmax", (12_000, 90))):
        X, tensor, y = pair(loss, "float32", n_rows=shape[0], width=shape[1])
        host = ogive.LogisticRegression().fit(X, y)
        with watched(2**19) as traffic:
            ours = ogive.LogisticRegression().fit(tensor, y)
        assert ours.report_.objective == pytest.approx(host.report_.objective, rel=1e-8)
        assert ours.report_.passes < host.report_.passes + 3
        assert traffic.largest_fetch() <= (shape[1] + 1) ** 2


def test_soft_targets_several_targets_and_no_intercept():
    X, tensor, _ = pair("softmax", "float64")
    shares = np.random.default_rng(3).dirichlet([1, 1, 1], len(X))
    for loss, y in (("softmax", shares), ("logistic", shares[:, 0]), ("squared", shares)):
        host, given = estimator(loss, fit_intercept=False).fit(X, y), torch.tensor(y)
        with watched():
            assert_same(estimator(loss, fit_intercept=False).fit(tensor, given), host, 1e-5)


@pytest.mark.parametrize("free_bytes", [2**40, 0])
@pytest.mark.parametrize("layout", ["float32", "csr"])
@pytest.mark.parametrize("loss", LOSSES)
def test_host_rows_move_once_or_else_in_blocks(loss, layout, free_bytes):
    X, _, y = pair(loss, layout)
    X = X if layout == "csr" else np.asfortranarray(X)
    for l1_ratio in (0, 0.5):
        with watched(free_bytes=free_bytes) as traffic:
            ours = estimator(loss, l1_ratio=l1_ratio, device="cpu:0").fit(X, y)
        assert_same(ours, estimator(loss, l1_ratio=l1_ratio).fit(X, y))
        whole = [s for s in traffic.sent if s in (X.shape, (X.size,))]
        assert len(whole) == (0 if not free_bytes else 2 if layout == "csr" else 1)
        assert traffic.products
    assert isinstance(ours.predict(X), np.ndarray)


def test_a_sample_of_streamed_rows_is_kept_on_the_device():
    X, y = problem("logistic", 120_000, 40)
    with watched(2**17, X.nbytes // 2) as traffic:
        ours = ogive.LogisticRegression(device="cpu:0").fit(X, y)
    assert_same(ours, ogive.LogisticRegression().fit(X, y), 1e-4)
    assert 2048 < max(s[0] for s in traffic.sent if s[1:] == (40,)) < len(X) / 6


@pytest.mark.parametrize("free_bytes", [2**40, 0])
@pytest.mark.parametrize("alpha", [0.01, "auto"])
def test_a_table_of_numbers_and_categories_fits_on_a_device(alpha, free_bytes, tmp_path):
    X, y = problem("softmax", width=3)
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, d=(X[:, 0] * 99).astype(int) % 7)
    options = {"target": "y", "alpha": alpha, "categorical": ["d"]}
    with watched(free_bytes=free_bytes) as traffic:
        ogive.fit(table, device="cpu:0", **options).save(tmp_path / "m.ogive")
    assert traffic.products
    expected = ogive.fit(table, **options).predict_proba(table)
    found = ogive.load(tmp_path / "m.ogive").predict_proba(table)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(("layout", "l1_ratio"), [("float32", 0), ("csr", 0), ("float64", 1)])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_tuned_penalty_is_the_hosts(loss, layout, l1_ratio):
    X, tensor, y = pair(loss, layout, n_rows=500, width=6)
    host = estimator(loss, alpha="auto", l1_ratio=l1_ratio).fit(X, y)
    with watched(2**16):
        ours = estimator(loss, alpha="auto", l1_ratio=l1_ratio).fit(tensor, y)
    assert ours.held_out_["method"] == host.held_out_["method"]
    assert ours.alpha_ == pytest.approx(host.alpha_, rel=0.02)


@pytest.mark.parametrize(
    ("loss", "layout", "scoring"),
    [("squared", "float32", None), ("logistic", "csr", "roc_auc"), ("softmax", "float64", None)],
)
def test_cross_validation(loss, layout, scoring):
    X, tensor, y = pair(loss, layout)
    kind = ogive.LinearRegressionCV if loss == "squared" else ogive.LogisticRegressionCV
    options = {"alphas": [0.3, 0.03, 0.003], "cv": GroupKFold(3), "scoring": scoring}
    groups, labels = torch.arange(len(y)) % 9, torch.tensor(y)
    host = kind(**options).fit(X, y, groups=groups.numpy())
    with watched(2**16) as traffic:
        ours = kind(**options).fit(tensor, labels, groups=groups)
        score = ours.score(tensor, labels)
    np.testing.assert_allclose(ours.scores_, host.scores_, atol=1e-4)
    assert_same(ours, host, 1e-5)
    assert score == pytest.approx(host.score(X, y))
    assert traffic.rows_fetched(12) <= 129  # a glance at some, for a first penalty


@pytest.mark.parametrize("loss", LOSSES)
def test_paths(loss):
    X, tensor, y = pair(loss, "csr" if loss == "logistic" else "float32")
    options = {"n_alphas": 5, "min_ratio": 0.02, "tol": 1e-7}
    host = ogive.path(X, y, loss, **options)
    with watched(2**16) as traffic:
        paths = (
            ogive.path(tensor, y, loss, **options),
            ogive.path(X, y, loss, device="cpu:0", **options),
        )
    for ours in paths:
        np.testing.assert_allclose(ours.alphas, host.alphas, rtol=1e-12)
        np.testing.assert_allclose(ours.coefs, host.coefs, atol=1e-6)
    assert traffic.rows_fetched(12) < 20


@pytest.mark.parametrize("layout", ["float32", "csr"])
@pytest.mark.parametrize("loss", LOSSES)
def test_standard_errors(loss, layout):
    X, tensor, y = pair(loss, layout, width=6)
    labels, clusters = torch.tensor(y), torch.arange(len(y)) % 40
    for options in ({}, {"cov": "HC1" if loss == "softmax" else "HC3"}, {"cluster": clusters}):
        with watched() as traffic:
            ours = ogive.infer(tensor, labels, **options)
        host = ogive.infer(X, y, **options)
        pd.testing.assert_frame_equal(ours.table(), host.table(), rtol=1e-6)
        assert traffic.rows_fetched(6) < 20
    for method in ("marginal_effects", "diagnostics", "predict"):
        with watched():
            found = getattr(ours, method)(*(tensor, labels)[: 1 + (method != "predict")])
        expected = getattr(host, method)(*(X, y)[: 1 + (method != "predict")])
        pd.testing.assert_frame_equal(found, expected, rtol=1e-5)


@pytest.mark.parametrize("free_bytes", [2**40, 0])
def test_a_formula_of_numbers_and_categories_with_clusters(free_bytes):
    X, y = problem("logistic", width=2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, g=np.arange(len(y)) % 25)
    table["d"] = (X[:, 0] * 99).astype(int) % 4
    with watched(free_bytes=free_bytes) as traffic:
        ours = ogive.infer(table, "y ~ a + b + C(d)", cluster="g", device="cpu:0")
    assert traffic.products
    host = ogive.infer(table, "y ~ a + b + C(d)", cluster="g")
    pd.testing.assert_frame_equal(ours.table(), host.table(), rtol=1e-6)


def test_the_watch_catches_a_quiet_conversion_and_a_mixed_device():
    tensor = torch.ones(2)
    mistakes = (np.asarray, lambda t: t * torch.ones(2), lambda t: t * np.ones(2))
    for mistake in mistakes:
        with watched(), pytest.raises(AssertionError):
            mistake(tensor)


def test_aliasing_separation_and_firth_in_inference():
    X, y = problem("logistic", 200, 4)
    X = np.c_[X, X[:, 0], (y == 1) & (np.arange(200) % 5 == 0)]
    tensor = torch.tensor(X)
    with watched(2**16), pytest.warns(ogive.ConvergenceWarning, match="x5"):
        ours = ogive.infer(tensor, y)
    assert (ours.aliased, ours.separated) == (["x4"], ["x5"])
    X, tensor = X[:, 4:], tensor[:, 4:]
    with watched(2**16):
        ours = ogive.infer(tensor, y, firth=True)
        tests = ours.lr_tests(tensor, y)
    host = ogive.infer(X, y, firth=True)
    pd.testing.assert_frame_equal(ours.table(), host.table(), rtol=1e-5)
    pd.testing.assert_frame_equal(tests, host.lr_tests(X, y), rtol=1e-5)


def test_hard_columns_get_the_hosts_answer():
    random = np.random.default_rng(4)
    z = random.standard_normal((2500, 2))
    y = (z.sum(axis=1) + random.logistic(size=len(z)) > 0).astype(int)
    stamps = z * [1e6, 1] + [1.7e9, 0]
    collinear = np.c_[z, z[:, 0] + 1e-7 * random.standard_normal(len(z)), z[:, 1]]
    wide = random.standard_normal((20, 60))
    cases = [("logistic", stamps, y), ("squared", collinear, y), ("squared", wide, z[:20, 0])]
    for loss, X, target in cases:
        tensor = torch.tensor(X)
        with watched(2**16):
            ours = estimator(loss, alpha=0).fit(tensor, target)
        host = estimator(loss, alpha=0).fit(X, target)
        np.testing.assert_allclose(ours.coef_, host.coef_, rtol=1e-5)


def test_reduced_precision_settings_change_nothing():
    _, tensor, y = pair("softmax", "float32")
    plain = ogive.LogisticRegression().fit(tensor, y)
    with torch.autocast("cpu", torch.bfloat16):
        assert np.array_equal(ogive.LogisticRegression().fit(tensor, y).coef_, plain.coef_)
