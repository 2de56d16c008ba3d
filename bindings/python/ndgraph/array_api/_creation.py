"""The standard's functions that make arrays. Each makes its array on the device, with no copy from the host."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _array, ops
from .._array import NDArray
from .._checks import checked_integer
from .._errors import BadValueError
from ._types import DType, array_of, dtype_of

Shape = int | Sequence[int]


def _holds_memory(source: Any) -> bool:
    return not isinstance(source, int | float | list | tuple | range)


def _from_python(source: Any, dtype: DType) -> Any:
    """Numbers go straight to their dtype, since a detour through NumPy's default one could round them."""
    try:
        with np.errstate(over="ignore"):
            return np.array(source, None if dtype is None else dtype_of(dtype))
    except (OverflowError, TypeError, ValueError) as error:
        raise BadValueError(f"cannot make an array of this {type(source).__name__}: {error}") from None


def asarray(obj: Any, /, *, dtype: DType = None, device: Any = None, copy: bool | None = None) -> NDArray:
    """Wrap or convert an array, a buffer, a number or nested lists. By default it copies only where it must."""
    if not _holds_memory(obj):
        if copy is False:
            raise BadValueError(f"asarray: copy is False, and a {type(obj).__name__} has no memory to share")
        inner = (each.device for each in (obj if isinstance(obj, list | tuple) else ()) if isinstance(each, NDArray))
        return _array.asarray(_from_python(obj, dtype), device=device or next(inner, None))
    source = array_of(obj)
    converted = _array.asarray(source, dtype, device)
    if (converted.dtype, converted.device) == (source.dtype, source.device):
        return source.copy() if copy else source
    if copy is False:
        raise BadValueError(f"asarray: copy is False, and {source.dtype.name} on {source.device} must be converted")
    return converted


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> NDArray:
    """Wrap another library's array, with no copy unless one is asked for or the device differs."""
    return asarray(x, device=device, copy=copy)


def full(shape: Shape, fill_value: float, *, dtype: DType = None, device: Any = None) -> NDArray:
    """Return an array of one value, whose dtype is by default that of the value."""
    value = asarray(fill_value, dtype=dtype)
    sizes = shape if isinstance(shape, Sequence) else [shape]
    return array_of(ops.fill(value, shape=sizes, dtype=value.dtype, device=device or value.device))


def zeros(shape: Shape, *, dtype: DType = None, device: Any = None) -> NDArray:
    """Return an array of zeros, which is float64 by default."""
    return full(shape, 0.0, dtype=dtype, device=device)


def ones(shape: Shape, *, dtype: DType = None, device: Any = None) -> NDArray:
    """Return an array of ones, which is float64 by default."""
    return full(shape, 1.0, dtype=dtype, device=device)


def empty(shape: Shape, *, dtype: DType = None, device: Any = None) -> NDArray:
    """Return an array to be filled. It holds zeros, so that it never shows what its memory held before."""
    return zeros(shape, dtype=dtype, device=device)


def full_like(x: NDArray, /, fill_value: float, *, dtype: DType = None, device: Any = None) -> NDArray:
    """Return an array of one value, with the shape of another, and by default its dtype and device."""
    model = array_of(x)
    return full(model.shape, fill_value, dtype=model.dtype if dtype is None else dtype, device=device or model.device)


def zeros_like(x: NDArray, /, *, dtype: DType = None, device: Any = None) -> NDArray:
    """Return `full_like` with zeros."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: NDArray, /, *, dtype: DType = None, device: Any = None) -> NDArray:
    """Return `full_like` with ones."""
    return full_like(x, 1, dtype=dtype, device=device)


def empty_like(x: NDArray, /, *, dtype: DType = None, device: Any = None) -> NDArray:
    """Return `empty` with the shape of another array, and by default its dtype and device."""
    return zeros_like(x, dtype=dtype, device=device)


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, NDArray | np.generic) else value


def arange(
    start: float, /, stop: float | None = None, step: float = 1, *, dtype: DType = None, device: Any = None
) -> NDArray:
    """Return start, start + step and so on, short of stop. With no stop, it counts from 0 up to start."""
    first, limit, stride = map(_number, (0, start, step) if stop is None else (start, stop, step))
    if stride == 0:
        raise BadValueError("arange: expected a step other than 0")
    if all(isinstance(each, int) for each in (first, limit, stride)):
        count = max(-((first - limit) // stride), 0)
        if dtype is None or dtype_of(dtype).kind in "iu":
            # Unsigned arithmetic wraps, so it is exact for every result that the dtype holds.
            steps = ops.iota(count=count, dtype=np.uint64, device=device) * np.array(stride % 2**64, np.uint64)
            return _array.asarray(steps + np.array(first % 2**64, np.uint64), np.int64 if dtype is None else dtype)
    else:
        count = max(math.ceil((limit - first) / stride), 0)
    return _array.asarray(ops.iota(count=count, dtype=np.float64, device=device) * float(stride) + float(first), dtype)


def linspace(
    start: float, stop: float, /, num: int, *, dtype: DType = None, device: Any = None, endpoint: bool = True
) -> NDArray:
    """Return `num` evenly spaced numbers from start to stop, which is left out unless `endpoint`."""
    first, last, gaps = float(start), float(stop), max(checked_integer(num, "linspace: num") - bool(endpoint), 1)
    step = (last - first) / gaps if math.isfinite(last - first) else last / gaps - first / gaps
    positions = ops.iota(count=num, dtype=np.float64, device=device)
    values = ops.where_broadcast(positions == 0, first, positions * step + first)
    return _array.asarray(ops.where_broadcast(positions == gaps, last, values), dtype)


def _heights(rows: int, columns: int, device: Any) -> Any:
    """Return each element's distance above the main diagonal."""
    return ops.iota(count=columns, device=device) - ops.iota(count=rows, device=device)[:, None]


def eye(n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: DType = None, device: Any = None) -> NDArray:
    """Return a matrix with ones on the diagonal that is `k` above the main one."""
    on_diagonal = _heights(n_rows, n_rows if n_cols is None else n_cols, device) == k
    return _array.asarray(on_diagonal, np.float64 if dtype is None else dtype)


def _matrix_heights(matrices: NDArray, operation: str) -> Any:
    if matrices.ndim < 2:
        raise BadValueError(f"{operation}: expected a rank of 2 or more, got the shape {matrices.shape}")
    return _heights(matrices.shape[-2], matrices.shape[-1], matrices.device)


def tril(x: NDArray, /, *, k: int = 0) -> NDArray:
    """Return the matrices with zeros above the diagonal that is `k` above the main one."""
    return array_of(ops.where_broadcast(_matrix_heights(array_of(x), "tril") <= k, x, False))


def triu(x: NDArray, /, *, k: int = 0) -> NDArray:
    """Return the matrices with zeros below the diagonal that is `k` above the main one."""
    return array_of(ops.where_broadcast(_matrix_heights(array_of(x), "triu") >= k, x, False))


def meshgrid(*arrays: NDArray, indexing: str = "xy") -> tuple[NDArray, ...]:
    """Stretch each vector over the grid of them all. With "xy" the first two axes are exchanged, and with "ij" not."""
    if indexing not in ("xy", "ij"):
        raise BadValueError(f"meshgrid: indexing: expected 'xy' or 'ij', got {indexing!r}")
    if len(arrays) < 2:
        return tuple(array_of(each).copy() for each in arrays)
    return tuple(each.copy() for each in ops.meshgrid(*arrays, cartesian=indexing == "xy"))
