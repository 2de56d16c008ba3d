"""Converts NumPy, DLPack and SciPy arrays, and Python's lists, to the engine's arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from . import _native, _scipy
from ._dtypes import BUFFER_DTYPES, NUMBERS, UTF8, dtype_number, numpy_dtype
from ._native import Error
from ._operands import ArrayBase
from ._sequences import as_numpy
from ._streams import current_stream

DLPACK_CPU = 1
DLPACK_CUDA = 2
DLPACK_NO_WAIT = -1


def _from_text(source: NumpyArray[Any]) -> _native.Array:
    elements = source.ravel().tolist()
    for element in elements:
        if not isinstance(element, str | bytes):
            raise Error(f"expected an array of numbers or strings, got one that holds {type(element).__name__}")
    return _native.from_text(source.shape, [each.encode() if isinstance(each, str) else each for each in elements])


def _from_numpy(source: NumpyArray[Any]) -> _native.Array:
    number = NUMBERS.get(source.dtype) or dtype_number(source.dtype)
    if number == UTF8:
        return _from_text(source)
    if not (source.dtype.isnative and source.flags.aligned):
        source = source.astype(numpy_dtype(number))
    return _native.from_buffer(source.view(BUFFER_DTYPES[number]) if number in BUFFER_DTYPES else source, number)


def _from_dlpack(source: Any, copy: bool | None = None) -> _native.Array:
    if hasattr(source, "resolve_neg"):  # PyTorch negates some views by a flag, which DLPack drops.
        source = source.resolve_neg()
    if (array := _native.from_default_stream(source)) is not None:
        return array
    kind, index = source.__dlpack_device__()
    stream = current_stream(index) if kind == DLPACK_CUDA else None
    try:
        return _native.from_dlpack(source.__dlpack__(stream=stream, max_version=(1, 0), copy=copy))
    except TypeError:  # This is how a producer from before DLPack 1.0 makes itself known.
        return _native.from_dlpack(source.__dlpack__(stream=stream))


def from_sparse_parts(format: str, shape: tuple[int, ...], parts: Sequence[NumpyArray[Any]]) -> _native.Array:
    values, indices, *offsets = map(_from_numpy, parts)
    return _native.from_parts(format, shape[0], shape[1], values, indices, offsets[0] if offsets else None)


def to_native(source: Any) -> _native.Array:
    if isinstance(source, ArrayBase):
        return source._array
    try:
        if type(source) is np.ndarray:
            return _from_numpy(source)
        if not isinstance(source, np.ndarray):
            if hasattr(source, "__dlpack__"):
                try:
                    return _from_dlpack(source)
                except (TypeError, BufferError):  # Arrow's booleans, for one, are bits that only NumPy unpacks.
                    if not hasattr(source, "__array__"):
                        raise
            if _scipy.is_sparse(source):
                return from_sparse_parts(*_scipy.parts_of(source))
        return _from_numpy(as_numpy(source))
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise Error(f"cannot use a {type(source).__name__} as an array: {error}") from error


def lent(output: Any, name: str) -> _native.Array:
    """An output must share its memory with the engine, since the caller would never see a result in a copy."""
    if isinstance(output, ArrayBase):
        return output._array
    if isinstance(output, np.ndarray):
        if output.flags.aligned and output.dtype.isnative and output.dtype.kind in "biufV":
            return to_native(output)
    elif hasattr(output, "is_neg") and output.is_neg():
        raise Error(f"{name}: expected a tensor that holds its elements, got a negated view")
    elif hasattr(output, "__dlpack__"):
        try:
            return _from_dlpack(output, copy=False)
        except (TypeError, ValueError, BufferError, RuntimeError) as error:
            raise Error(f"{name}: cannot share the memory of a {type(output).__name__}: {error}") from error
    raise Error(f"{name}: expected an aligned numeric array, got {getattr(output, 'dtype', type(output).__name__)}")
