"""The standard's functions that move elements. A result is a view where NumPy's would be one."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from .._array import NDArray
from .._axes import Axes, checked_axes, checked_axis, moved
from .._errors import BadValueError
from ._types import array_of


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape to which all of these stretch."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise BadValueError(f"the shapes {', '.join(map(str, shapes))} do not broadcast") from None


def broadcast_to(x: NDArray, /, shape: tuple[int, ...]) -> NDArray:
    """Return a read-only view that is stretched to a shape."""
    return array_of(ops.broadcast_to(x, shape=shape))


def broadcast_arrays(*arrays: NDArray) -> tuple[NDArray, ...]:
    """Stretch the arrays to one shape."""
    shape = broadcast_shapes(*(each.shape for each in arrays))
    return tuple(broadcast_to(each, shape) for each in arrays)


def concat(arrays: Sequence[NDArray], /, *, axis: int | None = 0) -> NDArray:
    """Join the arrays along an axis, or with None flatten them first."""
    parts = [array_of(each).ravel() if axis is None else array_of(each) for each in arrays]
    return array_of(ops.concat(*parts, axis=axis or 0))


def expand_dims(x: NDArray, /, axis: Axes = 0) -> NDArray:
    """Insert axes of size 1, at these places of the result."""
    sizes = list(x.shape)
    rank = len(sizes) + (len(axis) if isinstance(axis, Sequence) else 1)
    for place in sorted(checked_axes(axis, rank, "expand_dims")):
        sizes.insert(place, 1)
    return reshape(x, tuple(sizes))


def flip(x: NDArray, /, *, axis: Axes | None = None) -> NDArray:
    """Reverse some axes, or all of them."""
    return array_of(ops.reverse(x, axes=checked_axes(axis, x.ndim, "flip")))


def moveaxis(x: NDArray, source: Axes, destination: Axes, /) -> NDArray:
    """Move some axes to new places. The others keep their order."""
    return array_of(moved(array_of(x), source, destination, "moveaxis"))


def permute_dims(x: NDArray, /, axes: tuple[int, ...]) -> NDArray:
    """Put the axes in another order."""
    return array_of(ops.permute(x, axes=axes))


def matrix_transpose(x: NDArray, /) -> NDArray:
    """Exchange the last two axes."""
    return array_of(array_of(x).mT)


def repeat(x: NDArray, repeats: int | NDArray, /, *, axis: int | None = None) -> NDArray:
    """Repeat each slice along an axis in its place, or each element of the flattened array."""
    return array_of(array_of(x).repeat(repeats, axis))


def _can_view(array: NDArray, shape: tuple[int, ...]) -> bool:
    """Two neighbouring axes whose strides do not continue each other must stay apart in the new shape."""
    axes = [(size, stride) for size, stride in zip(array.shape, array.strides, strict=True) if size != 1]
    boundaries, count = set(itertools.accumulate(shape, operator.mul)), 1
    for (size, stride), (next_size, next_stride) in itertools.pairwise(axes):
        count *= size
        if stride != next_size * next_stride and count not in boundaries:
            return array.size == 0
    return True


def reshape(x: NDArray, /, shape: tuple[int, ...], *, copy: bool | None = None) -> NDArray:
    """Give the elements another shape, in C order. One size may be -1."""
    array = array_of(x)
    result = array_of((array.copy() if copy else array).reshape(shape))
    if copy is False and not _can_view(array, result.shape):
        raise BadValueError(f"reshape: copy is False, and the strides {array.strides} allow no view as {result.shape}")
    return result


def roll(x: NDArray, /, shift: Axes, *, axis: Axes | None = None) -> NDArray:
    """Shift the elements along some axes, or in C order. What leaves one end enters the other."""
    if x.size == 0 or axis == ():
        return array_of(x).copy()
    shifts = [shift] * len(axis) if isinstance(axis, Sequence) and not isinstance(shift, Sequence) else shift
    return array_of(ops.roll(x, shifts=shifts, axes=axis))


def squeeze(x: NDArray, /, axis: Axes) -> NDArray:
    """Drop some axes of size 1."""
    return array_of(array_of(x).squeeze(axis))


def stack(arrays: Sequence[NDArray], /, *, axis: int = 0) -> NDArray:
    """Join arrays of one shape along a new axis."""
    return array_of(ops.stack(*map(array_of, arrays), axis=axis))


def tile(x: NDArray, repetitions: tuple[int, ...], /) -> NDArray:
    """Repeat the whole array along each axis. The shorter of its shape and `repetitions` is led by ones."""
    counts = tuple(repetitions) if isinstance(repetitions, Sequence) else (repetitions,)
    array = reshape(x, (1,) * (len(counts) - x.ndim) + x.shape)
    return array_of(ops.tile(array, repeats=(1,) * (array.ndim - len(counts)) + counts))


def unstack(x: NDArray, /, *, axis: int = 0) -> tuple[NDArray, ...]:
    """Return each slice along an axis."""
    return tuple(moveaxis(x, axis, 0))


def take(x: NDArray, indices: NDArray, /, *, axis: int | None = None) -> NDArray:
    """Return the slices at some indices along an axis, which a vector need not name."""
    return array_of(array_of(x).take(indices, axis))


def take_along_axis(x: NDArray, indices: NDArray, /, *, axis: int = -1) -> NDArray:
    """Pick elements along an axis. The two arrays broadcast along the others."""
    along = checked_axis(axis, x.ndim, "take_along_axis")
    if indices.ndim != x.ndim:
        raise BadValueError(f"take_along_axis: expected indices of rank {x.ndim}, got the shape {indices.shape}")
    others = broadcast_shapes(*(each.shape[:along] + each.shape[along + 1 :] for each in (x, indices)))
    stretched: list[Any] = [
        broadcast_to(each, (*others[:along], each.shape[along], *others[along:])) for each in (x, indices)
    ]
    return array_of(ops.take_along_axis(*stretched, axis=along))
