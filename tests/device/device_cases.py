"""Problems, and a watch on what passes between PyTorch and NumPy."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from scipy import sparse

from ogive.core.device.backends import TorchDevice

torch = pytest.importorskip("torch")

LOSSES = ["squared", "logistic", "softmax"]


def problem(loss, n_rows=900, width=12, density=1.0, seed=0):
    """Correlated columns in unlike units; with a density, mostly zeros.

    Softmax has three classes: with an even number, the lasso's optimum need not be unique.
    """
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, width)) + 0.5 * random.standard_normal((n_rows, 1))
    X *= random.random(X.shape) < density
    coef = random.standard_normal((width, 3)) * (random.random((width, 1)) < 0.6)
    scores = X @ coef / np.sqrt(width * density)
    X = (X + 20 * (density == 1)) * 10 ** random.uniform(-0.5, 0.5, width)
    if loss == "squared":
        return X, scores[:, 0] + random.standard_normal(n_rows)
    noisy = scores + random.gumbel(size=scores.shape)
    return X, noisy[:, : 2 if loss == "logistic" else 3].argmax(axis=1)


def pair(loss, layout, place="cpu", **shape):
    """The same rows for the host and as a tensor, and their y."""
    X, y = problem(loss, density=0.3 if layout == "csr" else 1.0, **shape)
    if layout == "csr":
        return sparse.csr_array(X), torch.tensor(X, device=place).to_sparse_csr(), y
    X = X.astype(layout)
    return X, torch.tensor(X, device=place), y


class Traffic(torch.overrides.TorchFunctionMode):
    """Treats PyTorch's CPU as a GPU would be: NumPy's arrays and tensors must not meet."""

    EXITS = ("numpy", "__array__", "tolist", "item", "__bool__", "__float__", "__int__")

    def __init__(self):
        super().__init__()
        self.fetched, self.sent, self.products = [], [], 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        assert name not in ("__array__", "__dlpack__"), "a tensor was quietly made a NumPy array"
        if name in self.EXITS:
            self.fetched.append(tuple(args[0].shape))
        elif name == "tensor":
            self.sent.append(np.shape(args[0]))
        else:
            flat = [part for arg in args for part in (arg if type(arg) in (tuple, list) else [arg])]
            assert not any(isinstance(arg, np.ndarray) for arg in flat), f"NumPy array in {name}"
            places = {arg.device for arg in flat if isinstance(arg, torch.Tensor)}
            assert len(places) < 2, f"{name} got a tensor that was made with no device"
            self.products += name in ("matmul", "__matmul__")
        return function(*args, **kwargs or {})

    def rows_fetched(self, width):
        """How many rows of X, or of something as wide, came back at once."""
        return max((shape[0] for shape in self.fetched if shape[1:] == (width,)), default=0)

    def largest_fetch(self):
        return max(int(np.prod(shape)) for shape in self.fetched)


@contextmanager
def watched(tile_size=4096, free_bytes=2**40):
    """Small tiles, so that there are several. A tensor made with no device has no values."""
    plain = TorchDevice.__init__

    def small(self, place):
        plain(self, place)
        self.tile_size = tile_size

    with (
        mock.patch.object(TorchDevice, "__init__", small),
        mock.patch.object(TorchDevice, "free_bytes", return_value=free_bytes),
        torch.device("meta"),
        Traffic() as traffic,
    ):
        yield traffic


def assert_same(ours, host, tolerance=1e-6):
    assert ours.report_.converged
    assert ours.report_.objective == pytest.approx(host.report_.objective, rel=1e-9)
    scale = tolerance * np.abs(host.coef_).max()
    np.testing.assert_allclose(ours.coef_, host.coef_, atol=scale, rtol=0)
    np.testing.assert_allclose(ours.intercept_, host.intercept_, atol=100 * scale, rtol=0)
