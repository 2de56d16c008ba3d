"""Converts Python's lists and numbers to NumPy arrays, with no integer rounded on the way."""

from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from ._native import Error

LAST_EXACT_FLOAT = 2**53


def _may_have_lost_integers(array: NumpyArray[Any]) -> bool:
    if array.dtype == np.float64:
        return bool((np.isfinite(array) & (np.abs(array) >= LAST_EXACT_FLOAT)).any())
    return bool(array.dtype == object)


def as_numpy(source: Any) -> NumpyArray[Any]:
    """NumPy makes float64 of [2**53 + 1, 0.0], and even of [2**63 + 1, 0]. Such whole numbers stay integers here."""
    array = np.asarray(source)
    if not (isinstance(source, list | tuple | int) and _may_have_lost_integers(array)):
        return array
    elements = np.array(source, object).ravel().tolist()
    integers = [int(each) for each in elements if isinstance(each, int | np.integer)]
    if too_long := [each for each in integers if not -(2**63) <= each < 2**64]:
        raise Error(f"expected integers of 64 bits, got {too_long[0]}")
    if array.dtype == object or all(float(each) == each for each in integers):
        return array
    if (np.isfinite(array) & (np.floor(array) == array)).all():
        wholes = [int(each) for each in elements]
        for limits in (np.iinfo(np.int64), np.iinfo(np.uint64)):
            if limits.min <= min(wholes) and max(wholes) <= limits.max:
                return np.array(wholes, limits.dtype).reshape(array.shape)
    return array  # No integer dtype holds them all, so an integer input will refuse them.
