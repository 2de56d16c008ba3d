"""Gives the methods of NumPy's arrays to ours, and to the symbols of a graph that is being built."""

import math
from typing import Any

import numpy as np

from ._axes import Axes, checked_axes, checked_axis, moved, rank_of
from ._checks import checked_integer, checked_number
from ._errors import BadValueError
from ._native import Error
from ._operators import Operators


class Methods(Operators):
    """Each method has NumPy's arguments and gives NumPy's dtype, and runs on the array's device."""

    __slots__ = ()

    @property
    def _is_whole(self) -> bool:
        return self.dtype is not None and self.dtype.kind in "biu"

    def _as(self, dtype: Any) -> Any:
        return self if dtype is None else self.astype(dtype, copy=False)

    def _for_totals(self, dtype: Any) -> Any:
        if dtype is None and self._is_whole:
            dtype = np.uint64 if self.dtype.kind == "u" else np.int64
        return self._as(dtype)

    def _for_fractions(self, dtype: Any = None) -> Any:
        return self._as(np.float64 if dtype is None and self._is_whole else dtype)

    def _reduce(self, op: str, axis: Axes | None, keepdims: bool, **others: Any) -> Any:
        if axis is not None:
            others["axes"] = axis
        return self._call(op, self, keep_dims=bool(keepdims), **others)

    def _along(self, axis: int | None) -> tuple[Any, int]:
        """With no axis, NumPy works on the flattened array."""
        return (self.ravel(), 0) if axis is None else (self, axis)

    def sum(self, axis: Axes | None = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        """Add up the elements. Integers and booleans are added in 64 bits."""
        return self._for_totals(dtype)._reduce("reduce_sum", axis, keepdims)._as(dtype)

    def prod(self, axis: Axes | None = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        """Multiply the elements. Integers and booleans are multiplied in 64 bits."""
        return self._for_totals(dtype)._reduce("reduce_prod", axis, keepdims)._as(dtype)

    def mean(self, axis: Axes | None = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        """Return the mean, which is float64 for integers and booleans."""
        return self._for_fractions(dtype)._reduce("reduce_mean", axis, keepdims)._as(dtype)

    def var(self, axis: Axes | None = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
        """Return the variance, whose divisor is the number of elements less `ddof`."""
        variance = self._for_fractions(dtype)._reduce("reduce_variance", axis, keepdims, bias_corrected=ddof == 1)
        if ddof == 0:
            return variance
        sizes = [self.shape[each] for each in checked_axes(axis, rank_of(self, "var"), "var")]
        if None in sizes:
            if ddof != 1:
                raise Error(f"var: expected a ddof of 0 or 1 for sizes that may vary, got {ddof}")
            return variance
        count = math.prod(sizes)
        if count <= checked_number(ddof, "var: ddof"):
            return variance * math.nan
        return variance if ddof == 1 else variance * (count / (count - float(ddof)))

    def std(self, axis: Axes | None = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
        """Return the square root of `var`."""
        return self._call("sqrt", self.var(axis, dtype, ddof=ddof, keepdims=keepdims))

    def max(self, axis: Axes | None = None, *, keepdims: bool = False) -> Any:
        """Return the largest element, or NaN if there is one."""
        return self._reduce("reduce_max", axis, keepdims)

    def min(self, axis: Axes | None = None, *, keepdims: bool = False) -> Any:
        """Return the smallest element, or NaN if there is one."""
        return self._reduce("reduce_min", axis, keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        """Return the index of the first largest element."""
        return self._reduce("argmax", axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        """Return the index of the first smallest element."""
        return self._reduce("argmin", axis, keepdims)

    def all(self, axis: Axes | None = None, *, keepdims: bool = False) -> Any:
        """Tell whether every element is non-zero."""
        return self._reduce("all", axis, keepdims)

    def any(self, axis: Axes | None = None, *, keepdims: bool = False) -> Any:
        """Tell whether some element is non-zero."""
        return self._reduce("any", axis, keepdims)

    def cumsum(self, axis: int | None = None, dtype: Any = None) -> Any:
        """Return the running sums along an axis, or of the flattened array."""
        array, axis = self._for_totals(dtype)._along(axis)
        return self._call("cumsum", array, axis=axis)

    def cumprod(self, axis: int | None = None, dtype: Any = None) -> Any:
        """Return the running products along an axis, or of the flattened array."""
        array, axis = self._for_totals(dtype)._along(axis)
        return self._call("cumprod", array, axis=axis)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        """Limit the elements to a range. Either bound may be a number, an array or None."""
        raised = self if min is None else self._call("maximum", self, min)
        if max is not None:
            return self._call("minimum", raised, max)
        return self.copy() if min is None else raised

    def round(self, decimals: int = 0) -> Any:
        """Round to some decimal places. A half goes to the even neighbour."""
        places = checked_integer(decimals, "round: decimals")
        if places == 0 or (places > 0 and self._is_whole):
            return self.copy() if self._is_whole else self._call("rint", self)
        scale = 10.0 ** abs(places)
        if places > 0:
            return (self._call("rint", self * scale) / scale)._as(self.dtype)
        return (self._call("rint", self._for_fractions() / scale) * scale)._as(self.dtype)

    def dot(self, other: Any) -> Any:
        """Sum the products over the last axis of this array and the last but one of the other, as NumPy's dot does."""
        rank = rank_of(other, "dot") if isinstance(other, Operators) else np.ndim(other)
        if rank == 0 or self.shape == ():
            return self * other
        return self @ other if rank <= 2 else self._call("tensormmul", self, other, axes_a=[-1], axes_b=[-2])

    def copy(self) -> Any:
        """Return a copy in C order."""
        return self._call("contiguous", self)

    def ravel(self) -> Any:
        """Return the elements as a vector, which is a view where the strides allow one."""
        return self.reshape(-1)

    def flatten(self) -> Any:
        """Return a copy of the elements as a vector."""
        return self.copy().ravel()

    def squeeze(self, axis: Axes | None = None) -> Any:
        """Drop the given axes, which must have size 1, or else all that have."""
        if axis is not None and self.shape is not None:
            axis = checked_axes(axis, len(self.shape), "squeeze")
            if any(self.shape[each] not in (1, None) for each in axis):
                raise BadValueError(f"squeeze: expected size 1 on the axes {list(axis)}, got the shape {self.shape}")
            if not axis:
                return self
        return self._call("squeeze", self, axes=axis)

    def swapaxes(self, first: int, second: int) -> Any:
        """Return a view with two axes exchanged."""
        order = list(range(rank_of(self, "swapaxes")))
        a, b = (checked_axis(each, len(order), "swapaxes") for each in (first, second))
        order[a], order[b] = b, a
        return self.transpose(order)

    @property
    def mT(self) -> Any:  # noqa: N802
        """This view has each matrix in the last two axes transposed."""
        if rank_of(self, "mT") < 2:
            raise BadValueError(f"mT: expected a rank of 2 or more, got the shape {self.shape}")
        return self.swapaxes(-1, -2)

    def take(self, indices: Any, axis: int | None = None) -> Any:
        """Return the slices at some indices along an axis, or the elements of the flattened array."""
        array, axis = self._along(axis)
        return self._call("take", array, indices, axis=axis)

    def repeat(self, repeats: Any, axis: int | None = None) -> Any:
        """Repeat each slice along an axis in its place. `repeats` is one count, or one for each slice."""
        array, axis = self._along(axis)
        return self._call("repeat", array, repeats=repeats, axis=axis)

    def argsort(self, axis: int | None = -1, *, descending: bool = False) -> Any:
        """Return the indices that would sort along an axis. Equal elements keep their order, and NaN is the largest."""
        array, axis = self._along(axis)
        order = self._call("argsort", moved(array, axis, -1, "argsort"), descending=bool(descending))
        return moved(order, -1, axis, "argsort")

    def nonzero(self) -> tuple[Any, ...]:
        """Return the indices of the non-zero elements, as one vector for each axis."""
        rank = rank_of(self, "nonzero")
        if rank == 0:
            raise BadValueError("nonzero: expected a rank of 1 or more, got a scalar")
        positions = self._call("nonzero", self)
        return tuple(positions[:, axis] for axis in range(rank))

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
        """Return a diagonal of two axes as the last axis. A positive offset is above the main one."""
        matrices = moved(self, (axis1, axis2), (-2, -1), "diagonal")
        shift = checked_integer(offset, "diagonal: offset")
        return self._call("matrix_diag_part", matrices[..., shift:] if shift >= 0 else matrices[..., -shift:, :])

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
        """Return the sum of `diagonal`."""
        return self.diagonal(offset, axis1, axis2).sum(-1, dtype)
