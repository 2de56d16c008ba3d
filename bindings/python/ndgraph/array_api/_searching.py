"""The standard's functions for searching, sorting and sets."""

import math
from typing import NamedTuple

import numpy as np

from .. import ops
from .._array import NDArray
from .._axes import Axes
from .._dtypes import is_floating
from .._errors import BadValueError
from ._creation import asarray, full, zeros_like
from ._elementwise import Operand, nextafter
from ._types import array_of, result_type


class UniqueAllResult(NamedTuple):
    values: NDArray
    indices: NDArray
    inverse_indices: NDArray
    counts: NDArray


class UniqueCountsResult(NamedTuple):
    values: NDArray
    counts: NDArray


class UniqueInverseResult(NamedTuple):
    values: NDArray
    inverse_indices: NDArray


def argmax(x: NDArray, /, *, axis: int | None = None, keepdims: bool = False) -> NDArray:
    """Return the index of the first largest element."""
    return array_of(array_of(x).argmax(axis, keepdims=keepdims))


def argmin(x: NDArray, /, *, axis: int | None = None, keepdims: bool = False) -> NDArray:
    """Return the index of the first smallest element."""
    return array_of(array_of(x).argmin(axis, keepdims=keepdims))


def count_nonzero(x: NDArray, /, *, axis: Axes | None = None, keepdims: bool = False) -> NDArray:
    """Count the elements that are not zero."""
    return array_of(ops.countNonZero(x, axes=axis, keep_dims=keepdims))


def nonzero(x: NDArray, /) -> tuple[NDArray, ...]:
    """Return the indices of the non-zero elements, as one vector for each axis."""
    return array_of(x).nonzero()


def where(condition: NDArray, x1: Operand, x2: Operand, /) -> NDArray:
    """Take x1 where the condition holds, and x2 elsewhere."""
    if isinstance(x1, int | float) and isinstance(x2, int | float):
        x1, x2 = asarray(x1), asarray(x2)
    return array_of(ops.where_broadcast(array_of(condition).astype(np.bool_, copy=False), x1, x2))


def argsort(x: NDArray, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> NDArray:
    """Return the indices that would sort along an axis. The sort is always stable, and NaN is the largest."""
    return array_of(array_of(x).argsort(axis, descending=descending))


def sort(x: NDArray, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> NDArray:
    """Return a copy that is sorted along an axis."""
    return array_of(ops.take_along_axis(x, argsort(x, axis=axis, descending=descending), axis=axis))


def _in_one_dtype(x1: Operand, x2: Operand) -> tuple[NDArray, NDArray]:
    dtype = result_type(x1, x2)
    return asarray(x1, dtype=dtype), asarray(x2, dtype=dtype)


def _count_up_to(ordered: NDArray, values: NDArray) -> NDArray:
    return array_of(ops.searchsorted(ordered, values.ravel()).reshape(values.shape))


def searchsorted(x1: NDArray, x2: Operand, /, *, side: str = "left", sorter: NDArray | None = None) -> NDArray:
    """Find where each value would go in a sorted vector: before its equals, or on the right side after them."""
    if side not in ("left", "right"):
        raise BadValueError(f"searchsorted: side: expected 'left' or 'right', got {side!r}")
    ordered, values = _in_one_dtype(x1 if sorter is None else array_of(x1).take(sorter), x2)
    if side == "right":
        return _count_up_to(ordered, values)
    # The elements below a value are those up to the one before it in its dtype, unless it is the lowest of all.
    if is_floating(values.dtype):
        before = where(ops.isnan(values), math.inf, nextafter(values, -math.inf))
        is_lowest = values == -math.inf
    else:
        before = values - 1
        is_lowest = values == (0 if values.dtype == np.bool_ else int(np.iinfo(values.dtype).min))
    return where(is_lowest, 0, _count_up_to(ordered, before))


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> NDArray:
    """Tell for each element of x1 whether x2 holds it."""
    values, members = _in_one_dtype(x1, x2)
    if members.size == 0:
        return full(values.shape, bool(invert), device=values.device)
    ordered = sort(members.ravel())
    nearest = ordered.take(_count_up_to(ordered, values) - 1)
    return array_of(nearest != values if invert else nearest == values)


class _Runs:
    """These are the runs of equal elements in a sorted copy of an array. Each NaN is a run of its own."""

    def __init__(self, source: NDArray) -> None:
        self._shape = source.shape
        flat = array_of(source).ravel()
        self._order = flat.argsort()
        ordered = flat.take(self._order)
        self._is_first = ops.concat(full(min(flat.size, 1), True, device=flat.device), ordered[1:] != ordered[:-1])
        (self._starts,) = self._is_first.nonzero()
        self.values: NDArray = ordered.take(self._starts)

    def first_indices(self) -> NDArray:
        return array_of(self._order.take(self._starts))

    def inverse_indices(self) -> NDArray:
        return array_of(ops.put(zeros_like(self._order), self._order, self._is_first.cumsum() - 1).reshape(self._shape))

    def counts(self) -> NDArray:
        bounds = ops.concat(self._starts, full(1, self._order.size, device=self._order.device))
        return array_of(bounds[1:] - bounds[:-1])


def unique_all(x: NDArray, /) -> UniqueAllResult:
    """Return the distinct values in order, where each first occurs, each element's value, and each value's count."""
    runs = _Runs(x)
    return UniqueAllResult(runs.values, runs.first_indices(), runs.inverse_indices(), runs.counts())


def unique_counts(x: NDArray, /) -> UniqueCountsResult:
    """Return the distinct values in order, and how often each occurs."""
    runs = _Runs(x)
    return UniqueCountsResult(runs.values, runs.counts())


def unique_inverse(x: NDArray, /) -> UniqueInverseResult:
    """Return the distinct values in order, and each element's index among them."""
    runs = _Runs(x)
    return UniqueInverseResult(runs.values, runs.inverse_indices())


def unique_values(x: NDArray, /) -> NDArray:
    """Return the distinct values, from the smallest."""
    return _Runs(x).values
