"""What the array API standard leaves out: transfers, sparse products and free memory."""

import re
import warnings
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np

from ogive.core.memory import available_bytes
from ogive.errors import InputError
from ogive.kernels.losses import LOGISTIC

_FUSED_WIDTH = 4096  # columns; a longer row does not fit the registers
_NO_FLOAT64 = "device 'mps' has no float64, which ogive sums in: move the data to the CPU"


class Device(ABC):
    """`put` and `fetch` are the only transfers. Each waits for the device."""

    xp: Any
    place: Any
    name = ""  # such as "cuda:0"

    @abstractmethod
    def put(self, array: np.ndarray) -> Any: ...

    @abstractmethod
    def fetch(self, array: Any) -> np.ndarray: ...

    @abstractmethod
    def free_bytes(self) -> int:
        """With what the library's own pool holds and does not use."""

    @abstractmethod
    def unpack(self, matrix: Any) -> Any:
        """A user's matrix as a dense array, or as CSR's (pointers, columns, values)."""

    @abstractmethod
    def sparse(self, pointers: Any, columns: Any, values: Any, shape: tuple[int, int]) -> Any:
        """The library's CSR matrix, which `@` multiplies by a dense one."""

    @cached_property
    def tile_size(self) -> int:
        """In elements. A GPU must be kept busy while Python launches the next tile's kernels, and
        have room for a few tiles beside X. On a CPU, a tile stays in the cache."""
        is_cpu = self.name.startswith("cpu")
        return 2**20 if is_cpu else int(np.clip(self.free_bytes() // 128, 2**20, 2**26))

    def fuses(self, dense: Any) -> bool:
        """Whether `vector_pass` takes this matrix, and repays the second that compiling takes."""
        return False

    def vector_pass(self, *arguments: Any) -> Any:
        """That of `fused.py`."""
        raise NotImplementedError

    def own(self, array: Any) -> Any:
        """An array that may be NumPy's, or may be here already."""
        return self.put(array) if isinstance(array, np.ndarray) else array

    def zeros(self, *shape: int) -> Any:
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self.place)

    def count(self, stop: int, dtype: Any) -> Any:
        return self.xp.arange(stop, dtype=dtype, device=self.place)


class TorchDevice(Device):
    def __init__(self, place: Any) -> None:
        self.torch, self.xp = import_module("torch"), import_module("array_api_compat.torch")
        self.place, self.name = place, f"{place.type}:{place.index or 0}"
        if place.type == "meta":
            raise InputError("the 'meta' device holds no values")

    def put(self, array: np.ndarray) -> Any:
        is_plain = array.flags.forc and min(array.strides, default=0) >= 0
        return self.torch.tensor(array if is_plain else array.copy("K"), device=self.place)

    def fetch(self, array: Any) -> np.ndarray:
        array = array.detach().to_dense()
        if array.is_floating_point() and array.element_size() < 4:
            array = array.float()  # NumPy has no bfloat16
        return array.numpy(force=True)

    def fuses(self, dense: Any) -> bool:
        suits = dense.is_cuda and dense.numel() >= 2**24 and dense.shape[1] <= _FUSED_WIDTH
        return bool(suits and can_fuse(self.place))

    def vector_pass(self, *arguments: Any) -> Any:
        from ogive.core.device import fused

        with self.torch.cuda.device_of(arguments[0]):
            return fused.vector_pass(*arguments)

    def free_bytes(self) -> int:
        if self.place.type == "cpu":
            return available_bytes()
        card, place = getattr(self.torch, self.place.type), self.place
        pooled = card.memory_reserved(place) - card.memory_allocated(place)
        return int(card.mem_get_info(place)[0] + pooled)

    def unpack(self, matrix: Any) -> Any:
        if self.place.type == "mps":
            raise InputError(_NO_FLOAT64)
        matrix = matrix.detach()
        if matrix.layout == self.torch.strided:
            return matrix
        if matrix.dense_dim():
            raise InputError("X is a hybrid sparse tensor: make both dimensions sparse, or neither")
        with warnings.catch_warnings(action="ignore"):  # that CSR is in beta
            matrix = matrix.to_sparse_csr()
        return matrix.crow_indices(), matrix.col_indices(), matrix.values()

    def sparse(self, pointers: Any, columns: Any, values: Any, shape: tuple[int, int]) -> Any:
        parts = (part.contiguous() for part in (pointers, columns, values))
        with warnings.catch_warnings(action="ignore"):
            return self.torch.sparse_csr_tensor(
                *parts, shape, device=self.place, check_invariants=False
            )


@cache
def can_fuse(place: Any) -> bool:
    """Triton needs a C compiler, and is absent on Windows. A small pass shows whether it works."""
    device = TorchDevice(place)
    rows, theta = (device.put(np.sin(np.arange(n * 96.0)).reshape(-1, n)) for n in (95, 1))
    y, ones = (rows[:, :1] > 0).double(), device.zeros(len(rows)) + 1
    expected = rows.T @ ((rows @ theta[:-1] + theta[-1]).sigmoid() - y)
    with suppress(Exception):  # Triton's failures have no common class
        found = device.vector_pass(rows, device.zeros(95), theta, None, LOGISTIC, y, ones)
        return bool(found[:95].allclose(expected, rtol=1e-9))
    return False


class CuPyDevice(Device):
    def __init__(self, place: Any) -> None:
        self.cupy, self.xp = import_module("cupy"), import_module("array_api_compat.cupy")
        self.place, self.name = place, f"cuda:{place.id}"
        if place.id != (current := self.cupy.cuda.Device().id):
            raise InputError(
                f"CuPy computes on its current GPU, {current}, and not on GPU {place.id}: "
                f"call ogive inside `with cupy.cuda.Device({place.id}):`"
            )

    def put(self, array: np.ndarray) -> Any:
        return self.cupy.array(array, blocking=True)

    def fetch(self, array: Any) -> np.ndarray:
        return (array if isinstance(array, self.cupy.ndarray) else array.toarray()).get()

    def free_bytes(self) -> int:
        return int(self.place.mem_info[0] + self.cupy.get_default_memory_pool().free_bytes())

    def unpack(self, matrix: Any) -> Any:
        if isinstance(matrix, self.cupy.ndarray):
            return matrix
        # Converting may sum duplicate entries in place.
        matrix = matrix if matrix.format == "csr" else matrix.copy().tocsr()
        return matrix.indptr, matrix.indices, matrix.data

    def sparse(self, pointers: Any, columns: Any, values: Any, shape: tuple[int, int]) -> Any:
        matrix = import_module("cupyx.scipy.sparse").csr_matrix((values, columns, pointers), shape)
        matrix.has_canonical_format = True  # or the first product waits to find out
        return matrix


def named_device(name: str) -> Device:
    """PyTorch's device of this name or, if PyTorch has none such, CuPy's."""
    if not (found := re.fullmatch(r"(cpu|cuda)(?::(\d+))?", name)):
        message = f"device must be 'cpu', 'cuda' or 'cuda:N', not {name!r}"
        raise InputError(_NO_FLOAT64 if name.startswith("mps") else message)
    kind, index = found[1], int(found[2] or 0)
    with suppress(ModuleNotFoundError):
        torch = import_module("torch")
        if (cards := getattr(torch, kind)).is_available() and index < cards.device_count():
            return TorchDevice(torch.empty(0, device=name).device)  # "cuda" is the current one
    with suppress(ModuleNotFoundError):
        cuda = import_module("cupy").cuda
        if kind == "cuda" and cuda.is_available() and index < cuda.runtime.getDeviceCount():
            return CuPyDevice(cuda.Device(index if found[2] else None))
    raise InputError(
        f"device {name!r} is not available: it needs PyTorch or CuPy, built for a GPU that this "
        "machine has. Leave the device unset to fit on the CPU"
    )
