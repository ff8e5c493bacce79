"""What the array API standard leaves out: transfers, sparse products and free memory."""

import warnings
from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any

import numpy as np

from ogive.core.memory import available_bytes
from ogive.errors import InputError


class Device(ABC):
    """`put` and `fetch` are the only transfers. Each waits for the device."""

    xp: Any
    place: Any
    # Elements. A GPU must be kept busy for longer than Python takes to launch a tile's kernels.
    tile_size = 2**26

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

    @abstractmethod
    def dense(self, matrix: Any) -> Any: ...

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
        self.place = place
        if place.type == "cpu":
            self.tile_size = 2**20  # stays in the cache
        elif place.type == "meta":
            raise InputError("the 'meta' device holds no values")

    def put(self, array: np.ndarray) -> Any:
        return self.torch.tensor(array if array.flags.forc else array.copy(), device=self.place)

    def fetch(self, array: Any) -> np.ndarray:
        array = array.detach().to_dense()
        if array.is_floating_point() and array.element_size() < 4:
            array = array.float()  # NumPy has no bfloat16
        return array.numpy(force=True)

    def free_bytes(self) -> int:
        if self.place.type == "cpu":
            return available_bytes()
        card, place = self.torch.get_device_module(self.place), self.place
        pooled = card.memory_reserved(place) - card.memory_allocated(place)
        return int(card.mem_get_info(place)[0] + pooled)

    def unpack(self, matrix: Any) -> Any:
        _require_float64(self.place)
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

    def dense(self, matrix: Any) -> Any:
        return matrix.to_dense()


class CuPyDevice(Device):
    def __init__(self, place: Any) -> None:
        self.cupy, self.xp = import_module("cupy"), import_module("array_api_compat.cupy")
        self.place = place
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

    def dense(self, matrix: Any) -> Any:
        return matrix.toarray()


def named_device(name: str) -> Device:
    """PyTorch's device of this name or, without PyTorch, CuPy's."""
    kind, _, index = name.partition(":")
    if _loads("torch"):
        return _torch_device(name)
    if kind != "cuda" or not (index or "0").isdigit() or not _loads("cupy"):
        raise InputError(
            f"device {name!r} needs PyTorch or CuPy: install one with support for your GPU, "
            "or leave the device unset to fit on the CPU"
        )
    cuda = import_module("cupy").cuda
    _require_present(name, cuda.runtime.getDeviceCount() if cuda.is_available() else 0, "CuPy")
    return CuPyDevice(cuda.Device(int(index) if index else None))


def _loads(library: str) -> bool:
    try:
        import_module(library)
    except ModuleNotFoundError:
        return False
    return True


def _torch_device(name: str) -> TorchDevice:
    torch = import_module("torch")
    try:
        place = torch.device(name)
        module = torch.get_device_module(place)
    except RuntimeError:
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {name!r}") from None
    _require_float64(place)
    count = module.device_count() if module.is_available() else 0
    _require_present(name, count, f"PyTorch {torch.__version__}")
    return TorchDevice(torch.empty(0, device=place).device)  # "cuda" becomes the current one


def _require_present(name: str, count: int, library: str) -> None:
    kind, _, index = name.partition(":")
    if int(index or 0) >= count:
        raise InputError(
            f"device {name!r} is not available: {library} finds {count or 'no'} {kind} "
            f"device{'s' * (count != 1)}. Leave the device unset to fit on the CPU"
        )


def _require_float64(place: Any) -> None:
    if place.type == "mps":
        raise InputError(
            "device 'mps' has no float64, which ogive sums in: move the data to the CPU"
        )
