"""Checks axes as NumPy does, and works out the permutations that move them."""

from collections.abc import Sequence
from typing import Any

from ._checks import checked_integer
from ._errors import BadIndexError, BadValueError
from ._native import Error

Axes = int | Sequence[int]


def rank_of(array: Any, operation: str) -> int:
    if array.shape is None:
        raise Error(f"{operation}: this needs the rank, which is not known")
    return len(array.shape)


def checked_axis(axis: int, rank: int, operation: str) -> int:
    """Return the axis as counted from the front."""
    number = checked_integer(axis, f"{operation}: axis")
    if not -rank <= number < rank:
        raise BadIndexError(f"{operation}: expected an axis of an array of rank {rank}, got {number}")
    return number % rank


def checked_axes(axes: Axes | None, rank: int, operation: str) -> tuple[int, ...]:
    """None stands for all the axes."""
    listed = range(rank) if axes is None else axes if isinstance(axes, Sequence) else [axes]
    found = tuple(checked_axis(each, rank, operation) for each in listed)
    if len(set(found)) < len(found):
        raise BadValueError(f"{operation}: expected each axis once, got {axes}")
    return found


def moved(array: Any, sources: Axes, destinations: Axes, operation: str) -> Any:
    """Return a view in which some axes have new places, and the others keep their order."""
    rank = rank_of(array, operation)
    taken, places = checked_axes(sources, rank, operation), checked_axes(destinations, rank, operation)
    if len(taken) != len(places):
        raise BadValueError(f"{operation}: expected {len(taken)} destinations, got {len(places)}")
    order = [axis for axis in range(rank) if axis not in taken]
    for place, axis in sorted(zip(places, taken, strict=True)):
        order.insert(place, axis)
    return array if taken == places else array.transpose(order)
