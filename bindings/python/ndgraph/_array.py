"""Defines the array class, and its export to NumPy and DLPack."""

import functools
import importlib
import math
import os
from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from . import _calls, _native, _scipy
from ._assignment import Assignable
from ._checks import checked_device, checked_path, checked_text
from ._conversion import DLPACK_CPU, DLPACK_CUDA, DLPACK_NO_WAIT, from_sparse_parts, to_native
from ._dtypes import BUFFER_DTYPES, UTF8, dtype_number, numpy_dtype
from ._errors import BadTypeError, BadValueError
from ._feeds import named_arrays
from ._methods import Methods
from ._native import Error
from ._op_functions import Function, make_function
from ._operands import ArrayBase
from ._streams import LEGACY_STREAM, current_stream

ARRAY_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
# These functions of NumPy call a method that has another name.
NUMPY_ALIASES = {"amax": "max", "amin": "min", "around": "round"}


@functools.cache
def built_in_function(op: str) -> Function:
    """Return the function for an op that an operator stands for. No user's op can replace one, so it is cached."""
    return make_function(_calls.declaration(op), NDArray)


class NDArray(ArrayBase, Methods, Assignable):
    """An array or a sparse matrix, on the CPU or a GPU. asarray makes one; NumPy and torch.from_dlpack take one."""

    __slots__ = ("__weakref__",)
    _op_function = staticmethod(built_in_function)

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._array.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._array.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        """Strides count elements, as in ND4J and PyTorch."""
        return tuple(self._array.strides)

    @property
    def ndim(self) -> int:
        return len(self._array.shape)

    @property
    def size(self) -> int:
        return math.prod(self._array.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """This is the size of the elements as a dense array."""
        return self.size * self.itemsize

    @property
    def device(self) -> str:
        """The device is "cpu" or "cuda:N"."""
        gpu = self._array.cuda_card
        return "cpu" if gpu < 0 else f"cuda:{gpu}"

    @property
    def format(self) -> str:
        """The format is "dense", "csr", "csc", "block_row" or "block_column"."""
        return self._array.format

    @property
    def is_sparse(self) -> bool:
        return self.format != "dense"

    @property
    def nnz(self) -> int:
        """This is the number of stored elements, as in SciPy."""
        return self._array.stored

    def to_device(self, device: Any, /, *, stream: None = None) -> "NDArray":
        """Return the array on "cpu", "cuda" or "cuda:N". It is copied only if it is elsewhere."""
        if stream is not None:
            raise BadValueError(f"stream: expected None, got {stream!r}; ndgraph.on_stream chooses the stream")
        return asarray(self, device=device)

    def copy(self) -> "NDArray":
        """Return a copy on the same device, in C order or in the same sparse format."""
        copied: NDArray = self._call("to_sparse", self, format=self.format) if self.is_sparse else super().copy()
        return copied

    def sort(self, axis: int = -1) -> None:
        """Sort the array in place, along an axis."""
        self[...] = self._call("take_along_axis", self, self.argsort(axis), axis=axis)

    def to_dense(self) -> "NDArray":
        return NDArray(self._array.reformat("dense"))

    def to_sparse(self, format: str = "csr") -> "NDArray":
        return NDArray(self._array.reformat(checked_text(format, "format")))

    def sparse_parts(self) -> dict[str, "NDArray"]:
        """Return copies of the values, indices and offsets, as ops.sparse_matrix takes them."""
        return {name: NDArray(part) for name, part in self._array.parts()}

    def to_scipy(self) -> Any:
        """Return a copy as a csr_array, or as a csc_array if the matrix is stored by columns."""
        matrix = self.to_sparse("csc" if self.format in ("csc", "block_column") else "csr")
        return _scipy.from_parts(matrix.format, self.shape, [part.numpy() for part in matrix.sparse_parts().values()])

    def numpy(self) -> NumpyArray[Any]:
        """Return the same memory if the array is dense, on the CPU and holds no text, and else a copy."""
        number = self._array.dtype
        if number == UTF8:
            return np.array([self._array.text(index) for index in range(self.size)], str).reshape(self.shape)
        stored = np.asarray(self._array.to_buffer())
        return stored.view(numpy_dtype(number)) if number in BUFFER_DTYPES else stored

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def tobytes(self) -> bytes:
        """Return the elements' bytes, in C order."""
        return self.numpy().tobytes()

    def item(self) -> Any:
        """Return the only element as a Python number or string."""
        if self.size != 1:
            raise Error(f"expected an array of one element, got the shape {list(self.shape)}")
        return self.numpy().item()

    @property
    def __array_priority__(self) -> float:
        """NumPy's operators would otherwise make a sparse operand dense."""
        return 100.0 if self.is_sparse else 0.0

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NumpyArray[Any]:
        if copy is False and (self.device != "cpu" or self._array.dtype == UTF8 or self.is_sparse):
            raise ValueError("NumPy can have this array only as a copy")
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_function__(self, function: Any, types: Collection[type], arguments: Any, keywords: Any) -> Any:
        """NumPy's functions give NumPy's arrays. Many would instead call the method of their name, if they saw one."""
        if not all(issubclass(each, NDArray | np.ndarray) for each in types):
            return NotImplemented
        if callable(getattr(NDArray, NUMPY_ALIASES.get(function.__name__, function.__name__), None)):
            arguments = tuple(each.numpy() if isinstance(each, NDArray) else each for each in arguments)
            keywords = {key: np.asarray(each) if key == "a" else each for key, each in keywords.items()}
        return np.empty(0).__array_function__(function, (np.ndarray,), arguments, keywords)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in ARRAY_API_VERSIONS:
            raise BadValueError(f"api_version: expected one of {', '.join(ARRAY_API_VERSIONS)}, got {api_version!r}")
        return importlib.import_module("ndgraph.array_api")

    def __dlpack_device__(self) -> tuple[int, int]:
        gpu = self._array.cuda_card
        return (DLPACK_CPU, 0) if gpu < 0 else (DLPACK_CUDA, gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        array = self._array
        if array.dtype == UTF8 or self.is_sparse:
            raise BufferError(f"DLPack cannot hold {'a sparse matrix' if self.is_sparse else 'text'}")
        is_versioned = max_version is not None and max_version[0] >= 1
        moves = dl_device is not None and tuple(dl_device) != self.__dlpack_device__()
        if dl_device is not None and moves and (copy is False or dl_device[0] != DLPACK_CPU):
            raise BufferError(f"the array is on {self.device}")
        would_lose_flag = array.read_only and not is_versioned
        if would_lose_flag and copy is False:
            raise BufferError("the array is read-only, which only DLPack 1.0 and later can say")
        # PyTorch ends the process if it is given a negative stride.
        is_copy = moves or bool(copy) or would_lose_flag or (copy is None and min(self.strides, default=0) < 0)
        if moves:
            array = array.convert(0, "cpu")
        elif is_copy:
            (array,) = _native.Call("contiguous").input(array).run(None)
        if array.cuda_card >= 0 and stream not in (current_stream(array.cuda_card), DLPACK_NO_WAIT):
            _native.order_before(self.device, stream or LEGACY_STREAM)
        return array.to_dlpack(is_versioned, is_copy)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise BadTypeError(f"expected an integer scalar as an index, got {self.dtype.name}{list(self.shape)}")
        return int(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __contains__(self, value: Any) -> bool:
        return bool(asarray(self == value).any())

    def __copy__(self) -> "NDArray":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_sparse:
            parts = [part.numpy() for part in self.sparse_parts().values()]
            return _sparse_on, (self.device, self.format, self.shape, parts)
        return asarray, (self.numpy(), None, self.device)

    def __format__(self, specification: str) -> str:
        """The specification applies to each element."""
        if not specification:
            return str(self)
        if not self.shape:
            return format(self.item(), specification)
        elements = self.numpy()
        return np.array2string(elements, formatter={"all": lambda each: format(np.asarray(each).item(), specification)})

    def __str__(self) -> str:
        try:
            return repr(self) if self.is_sparse else str(self.numpy())
        except Error:
            return repr(self)

    def __repr__(self) -> str:
        try:
            shown = f"<{self.format} of shape {self.shape}, {self.nnz} stored>" if self.is_sparse else None
            elements = shown or np.array2string(self.numpy(), separator=", ", prefix="NDArray(")
        except Error as error:  # An NDArray may also hold a list, which NumPy cannot show.
            return f"NDArray(<{error}>)"
        return f"NDArray({elements}, dtype={self.dtype.name}, device={self.device!r})"


_native.set_array_class(NDArray)


def _sparse_on(device: str, *matrix: Any) -> NDArray:
    return NDArray(from_sparse_parts(*matrix).convert(0, device))


def asarray(source: Any, dtype: Any = None, device: Any = None) -> NDArray:
    """Wrap a NumPy or DLPack array, at any strides and with no copy, or convert anything else that NumPy takes.

    The source is copied if `dtype` or `device` ("cpu", "cuda" or "cuda:N") differs from its own. A SciPy sparse
    matrix is always copied, and stays sparse.
    """
    return NDArray(to_native(source).convert(0 if dtype is None else dtype_number(dtype), checked_device(device)))


def can_use(device: str) -> bool:
    try:
        asarray(np.zeros(1), device=device).numpy()
    except Error:
        return False
    return True


def load_array(path: str | os.PathLike[str], *, sparse: bool = False) -> NDArray:
    """Read a file that Nd4j.write saved, a .npy file, or a matrix as CSV, MatrixMarket, ijv, SciPy or CNTK saves it.

    With `sparse` the result is a sparse matrix, and a file of coordinates is never made dense on the way.
    """
    return NDArray(_native.load_array(checked_path(path), bool(sparse)))


def save_array(path: str | os.PathLike[str], array: Any) -> None:
    """Write a file for Nd4j.read, unless the name ends in .npy, .csv, .mtx, .ijv, .bmat (CNTK) or .npz (sparse)."""
    name = checked_path(path)
    is_matrix = name.lower().endswith((b".csv", b".mtx", b".ijv", b".bmat", b".npz"))
    to_native(array).save(name, "matrix" if is_matrix else "npy" if name.lower().endswith(b".npy") else "bin")


def load_arrays(path: str | os.PathLike[str]) -> dict[str, NDArray]:
    """Read a safetensors file or an .npz archive."""
    return {name: NDArray(array) for name, array in _native.load_arrays(checked_path(path))}


def save_arrays(path: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    """Write arrays under their names, to a file whose name ends in .safetensors or .npz."""
    _native.save_arrays(checked_path(path), named_arrays(arrays, "arrays"))
