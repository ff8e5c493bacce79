"""Rows in PyTorch's or CuPy's arrays. This file tells them from NumPy's, and imports neither."""

import sys
from typing import Any

import numpy as np

_KINDS = (
    ("torch", "Tensor"),
    ("cupy", "ndarray"),
    ("cupyx.scipy.sparse", "spmatrix"),
    ("cupyx.scipy.sparse", "sparray"),
)


def is_on_device(value: Any) -> bool:
    """If a library is not loaded, nobody made its arrays."""
    if value is None or isinstance(value, np.ndarray):
        return False
    return any(isinstance(value, getattr(sys.modules.get(home), kind, ())) for home, kind in _KINDS)


def device_of(array: Any) -> Any:
    from ogive.core.device.backends import CuPyDevice, TorchDevice

    if hasattr(array, "layout"):
        return TorchDevice(array.device)
    return CuPyDevice((array.data if hasattr(array, "format") else array).device)


def on_host(value: Any) -> Any:
    """A device's array as NumPy's, and anything else as it is. Not for X."""
    return device_of(value).fetch(value) if is_on_device(value) else value


def beside(other: Any, array: np.ndarray) -> Any:
    """A NumPy array as one of the other's kind, on its device."""
    return device_of(other).put(array) if is_on_device(other) else array


def namespace(array: Any) -> Any:
    """The functions of the array API standard for this kind of array."""
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)
