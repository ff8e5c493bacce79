"""Libraries other than PyTorch's CPU build: the strict array API, and real GPUs where there are."""

import array_api_strict as strict
import numpy as np
import pandas as pd
import pytest
from device_cases import LOSSES, assert_same, pair, torch
from scipy import sparse

import ogive
from ogive.core.device.backends import Device
from ogive.core.device.placement import placed
from ogive.core.validate import as_design


class StrictDevice(Device):
    """Has only what the standard promises, as CuPy does, on a device that NumPy cannot read."""

    xp, place, tile_size = strict, strict.Device("device1"), 2**13

    def put(self, array):
        return strict.asarray(array, device=self.place, copy=True)

    def fetch(self, array):
        assert array.device == self.place
        return np.from_dlpack(array.to_device(strict.Device("CPU_DEVICE"))).copy()

    def free_bytes(self):
        return 2**40

    def unpack(self, matrix):
        return matrix

    def sparse(self, pointers, columns, values, shape):
        parts = tuple(map(self.fetch, (values, columns, pointers)))
        return StrictMatrix(self, sparse.csr_array(parts, shape))


class StrictMatrix:
    def __init__(self, device, rows):
        assert rows.has_canonical_format
        self.device, self.rows = device, rows

    def __matmul__(self, dense):
        return self.device.put(self.rows @ self.device.fetch(dense))


def estimators(loss):
    kind = ogive.LinearRegression if loss == "squared" else ogive.LogisticRegression
    for options in ({}, {"solver": "newton-cg"}, {"l1_ratio": 1}):
        yield lambda options=options, **more: kind(alpha=0.01, tol=1e-7, **options, **more)


@pytest.mark.parametrize("layout", ["float32", "csr"])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_standard_array_api_suffices(loss, layout):
    X, _, y = pair(loss, layout, n_rows=500, width=6)
    design = placed(as_design(X), StrictDevice(), 3)
    for make in estimators(loss):
        assert_same(make().fit(design, y), make().fit(X, y), 1e-5)
    for options in ({"cov": "HC0"}, {"cluster": np.arange(len(y)) % 30}):
        tables = (ogive.infer(rows, y, **options).table() for rows in (design, X))
        pd.testing.assert_frame_equal(*tables, rtol=1e-6)


@pytest.mark.parametrize("layout", ["float32", "float64", "csr"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_on_a_gpu(library, loss, layout):
    module = pytest.importorskip(library)
    if not module.cuda.is_available():
        pytest.skip("there is no GPU")
    X, rows, y = pair(loss, layout, "cuda" if library == "torch" else "cpu", n_rows=20_000)
    if library == "cupy":
        from cupyx.scipy.sparse import csr_matrix

        rows = csr_matrix(sparse.csr_matrix(X)) if layout == "csr" else module.asarray(X)
    for make in estimators(loss):
        host, ours = make().fit(X, y), make().fit(rows, y)
        assert_same(ours, host, 1e-5)
        assert_same(make(device="cuda").fit(X, y), host, 1e-5)
    found = ours.predict(rows)
    assert found.is_cuda if library == "torch" else isinstance(found, module.ndarray)
    np.testing.assert_allclose(found.tolist(), ours.predict(X), atol=1e-9)
    tables = (ogive.infer(given, y, cov="HC0").table() for given in (rows, X))
    pd.testing.assert_frame_equal(*tables, rtol=1e-6)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_tf32_changes_nothing():
    _, tensor, y = pair("softmax", "float32", "cuda", n_rows=20_000, width=64)
    plain, before = ogive.LogisticRegression().fit(tensor, y), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        assert_same(ogive.LogisticRegression().fit(tensor, y), plain, 1e-10)
    finally:
        torch.set_float32_matmul_precision(before)
