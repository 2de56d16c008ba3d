"""Implements NumPy's indexing as ops: one strided_slice for the basic indices, and then a gather for the arrays."""

import collections
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ._axes import rank_of
from ._checks import checked_integer
from ._errors import BadIndexError

Call = Callable[..., Any]


def is_array_index(entry: Any) -> bool:
    return not (entry is None or entry is Ellipsis or isinstance(entry, slice | int))


def _rank(array: Any) -> int:
    return rank_of(array, "index")


def _checked(entry: Any) -> Any:
    if isinstance(entry, np.integer):
        return int(entry)
    if isinstance(entry, list | tuple | range):
        entry = np.asarray(entry, None if len(entry) else np.int64)
    if isinstance(entry, bool) or (
        is_array_index(entry) and getattr(getattr(entry, "dtype", None), "kind", "?") not in "biu"
    ):
        raise BadIndexError(
            f"index: expected integers, slices, None, ... or arrays of integers or booleans, got {entry!r}"
        )
    return entry


def _axes_taken(entry: Any) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    return _rank(entry) if is_array_index(entry) and entry.dtype == np.bool_ else 1


def _axis_of(entries: list[Any], position: int) -> int:
    """After an ellipsis the axis is counted from the end, so the array's rank need not be known."""
    if any(each is Ellipsis for each in entries[:position]):
        return -sum(map(_axes_taken, entries[position:]))
    return sum(map(_axes_taken, entries[:position]))


def _forward(array: Any, entries: list[Any], call: Call) -> tuple[Any, list[Any]]:
    """ND4J's slices go wrong with a negative step, so such an axis is reversed first."""
    entries, axes = list(entries), []
    for position, entry in enumerate(entries):
        if isinstance(entry, slice) and entry.step is not None and checked_integer(entry.step, "index") < 0:
            start, stop = (
                None if each is None else ~checked_integer(each, "index") for each in (entry.start, entry.stop)
            )
            entries[position] = slice(start, stop, -entry.step)
            axes.append(_axis_of(entries, position))
    return call("reverse", array, axes=axes) if axes else array, entries


def _slice(array: Any, entries: list[Any], call: Call) -> Any:
    array, entries = _forward(array, entries, call)
    if all(entry is Ellipsis or entry == slice(None) for entry in entries):
        return array
    masks: dict[str, int] = collections.defaultdict(int)
    bounds = []
    for position, entry in enumerate(entries):
        parts = (entry.start, entry.stop, entry.step) if isinstance(entry, slice) else (entry, None, None)
        start, stop, step = (
            None if each is None or each is Ellipsis else checked_integer(each, "index") for each in parts
        )
        if isinstance(entry, slice):
            masks["begin_mask"] |= (start is None) << position
            masks["end_mask"] |= (stop is None) << position
        else:
            masks[
                "new_axis_mask" if entry is None else "ellipsis_mask" if entry is Ellipsis else "shrink_axis_mask"
            ] |= 1 << position
            stop = (start or 0) + 1
        bounds.append((start or 0, stop or 0, 1 if step is None else step))
    begin, end, strides = zip(*bounds, strict=True)
    return call("strided_slice", array, begin=begin, end=end, strides=strides, **masks)


def _columns(mask: Any, sizes: tuple[int | None, ...], call: Call) -> list[Any]:
    if any(size is not None and own not in (None, 0, size) for own, size in zip(mask.shape, sizes, strict=True)):
        raise BadIndexError(f"index: expected a mask of the shape {list(sizes)}, got {list(mask.shape)}")
    if isinstance(mask, np.ndarray):
        return list(mask.nonzero())
    positions = call("nonzero", mask)
    return [call("gather", positions, axis=1, index_list=[axis]).reshape(-1) for axis in range(len(sizes))]


def _look_up(array: Any, lookups: dict[int, Any], rank: int, are_adjacent: bool, call: Call) -> Any:
    """`lookups` maps some axes to their indices, and to the rank of those indices."""
    axes = list(lookups)
    if len(axes) == 1:
        return call("gather", array, lookups[axes[0]][0], axis=axes[0])
    columns = [call("cast", indices, dtype=np.int64) for indices, _ in lookups.values()]
    zeros = functools.reduce(operator.add, columns) * 0
    others = [axis for axis in range(rank) if axis not in axes]
    found = call(
        "gather_nd", array.transpose(axes + others), call("stack", *(each + zeros for each in columns), axis=-1)
    )
    if not are_adjacent or axes[0] == 0:
        return found
    count = max(index_rank for _, index_rank in lookups.values())
    return found.transpose(
        [*range(count, count + axes[0]), *range(count), *range(count + axes[0], count + len(others))]
    )


def checked_entries(key: Any) -> list[Any]:
    return [_checked(entry) for entry in (key if isinstance(key, tuple) else (key,))]


def _expect_in_range(shape: tuple[int | None, ...], entries: list[Any], taken: int) -> None:
    if taken > len(shape):
        raise BadIndexError(f"index: expected at most {len(shape)} indices for the shape {list(shape)}, got {taken}")
    axis = 0
    for entry in entries:
        if isinstance(entry, int) and (size := shape[axis]) is not None and not -size <= entry < size:
            raise BadIndexError(f"index: axis {axis} has the size {size}, and so no element {entry}")
        axis += len(shape) - taken if entry is Ellipsis else _axes_taken(entry)


def index(array: Any, key: Any, call: Call) -> Any:
    entries = checked_entries(key)
    taken = sum(map(_axes_taken, entries))
    if sum(entry is Ellipsis for entry in entries) > 1:
        raise BadIndexError("index: expected at most one ...")
    if array.shape is not None:
        _expect_in_range(array.shape, entries, taken)
    if not any(map(is_array_index, entries)):
        return _slice(array, entries, call)
    for position, entry in enumerate(entries):
        if is_array_index(entry) and entry.dtype == np.bool_ and _rank(entry) == 0:
            # A scalar mask keeps or drops the one element of a new axis.
            entries[position] = entry.reshape(1)
            return index(call("expand_dims", array, axis=_axis_of(entries, position)), tuple(entries), call)

    # As in NumPy, an integer beside an array index counts as an array index too.
    positions = [position for position, entry in enumerate(entries) if is_array_index(entry) or isinstance(entry, int)]
    plain: list[Any] = []
    lookups: dict[int, Any] = {}
    for position, entry in enumerate(entries):
        if entry is Ellipsis:
            plain += [slice(None)] * (_rank(array) - taken)
        elif position not in positions:
            plain.append(entry)
        elif isinstance(entry, int) or entry.dtype != np.bool_:
            lookups[len(plain)] = (entry, 0 if isinstance(entry, int) or len(positions) == 1 else _rank(entry))
            plain.append(slice(None))
        else:
            sizes = array.shape or (None,) * taken
            for column in _columns(entry, sizes[sum(each is not None for each in plain) :][: _rank(entry)], call):
                lookups[len(plain)] = (column, 1)
                plain.append(slice(None))
    rank = 0 if len(lookups) == 1 else _rank(array) + plain.count(None)
    return _look_up(_slice(array, plain, call), lookups, rank, positions[-1] - positions[0] < len(positions), call)
