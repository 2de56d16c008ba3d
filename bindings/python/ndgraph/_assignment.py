"""Changes an array's elements in place: by index, and by the augmented operators such as +=."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ._conversion import to_native
from ._dtypes import UTF8, dtype_number, is_floating
from ._errors import BadIndexError, BadTypeError, BadValueError
from ._indexing import checked_entries, is_array_index
from ._native import Error


def _expect_writable(array: Any, operation: str) -> None:
    if array.is_sparse or array._array.dtype == UTF8:
        raise BadTypeError(f"{operation}: expected a dense array of numbers, got {array.format} {array.dtype.name}")
    is_stretched = any(size > 1 and stride == 0 for size, stride in zip(array.shape, array.strides, strict=True))
    if array._array.read_only or (is_stretched and array.size > 0):
        raise BadValueError(f"{operation}: the array is read-only or broadcast; change a copy() of it instead")


def _like(array: Any, value: Any, operation: str) -> Any:
    """A Python number that the dtype cannot hold is an error, as it is in NumPy."""
    if isinstance(value, int | float):
        try:
            with np.errstate(over="ignore"):
                value = np.array(value, array.dtype)
        except (OverflowError, ValueError):
            raise BadValueError(f"{operation}: expected a number that {array.dtype.name} holds, got {value}") from None
    given = type(array)(to_native(value))
    dense = given.to_dense() if given.is_sparse else given
    return type(array)(dense._array.convert(dtype_number(array.dtype), array.device))


def _stretched(value: Any, shape: tuple[int, ...]) -> Any:
    """NumPy lets a value have more axes than its target, if they come first and have size 1."""
    extra = max(value.ndim - len(shape), 0)
    try:
        return value._call("broadcast_to", value.reshape(value.shape[extra:]), shape=shape)
    except Error:
        raise BadValueError(f"assignment: expected a value that broadcasts to {shape}, got {value.shape}") from None


def assign_by_ops(array: Any, entries: tuple[Any, ...], value: Any) -> None:
    """A basic index gives a view to write to. With arrays among the indices, the whole array is written again."""
    call = array._call
    if not any(map(is_array_index, entries)):
        view = array[entries]
        call("assign", view, _stretched(value, view.shape), out=view)
        return
    positions = call("iota", count=array.size, device=array.device).reshape(array.shape)[entries]
    updated = call("put", array.ravel(), positions.ravel(), _stretched(value, positions.shape).ravel())
    call("assign", array, updated.reshape(array.shape), out=array)


def assign(array: Any, key: Any, value: Any) -> None:
    _expect_writable(array, "assignment")
    entries, source = tuple(checked_entries(key)), _like(array, value, "assignment")
    if array.device != "cpu":
        return assign_by_ops(array, entries, source)
    # NumPy sees the same memory, and touches only the elements that are indexed.
    try:
        array.numpy()[tuple(np.asarray(each) if is_array_index(each) else each for each in entries)] = source.numpy()
    except (IndexError, TypeError) as error:
        raise BadIndexError(f"assignment: {error}") from None
    except ValueError as error:
        raise BadValueError(f"assignment: {error}") from None


def _kind_rank(dtype: np.dtype[Any]) -> int:
    return 2 if is_floating(dtype) else 0 if dtype == np.bool_ else 1


def in_place(sign: str, compute: Callable[[Any, Any], Any], op: str | None = None) -> Callable[[Any, Any], Any]:
    """Return an augmented operator. `op` is for floats of one dtype, which need no temporary array."""

    def method(self: Any, other: Any) -> Any:
        if self.is_sparse:
            return NotImplemented
        _expect_writable(self, sign)
        if type(other) is int or (type(other) is float and is_floating(self.dtype)):
            other = _like(self, other, sign)
        if op and type(other) is type(self) and other.dtype == self.dtype and is_floating(self.dtype):
            self._call(op, self, other, out=self)
            return self
        result = compute(self, other)
        if _kind_rank(result.dtype) > _kind_rank(self.dtype):
            raise BadTypeError(f"{sign}: the array holds {self.dtype.name}, and the result is {result.dtype.name}")
        if result.shape != self.shape:
            raise BadValueError(f"{sign}: the array has the shape {self.shape}, and the result {result.shape}")
        self._call("assign", self, _like(self, result, sign), out=self)
        return self

    return method


class Assignable:
    """As in NumPy, these change the array's memory, and so every view of it and any NumPy array that shares it."""

    __slots__ = ()

    __iadd__ = in_place("+=", operator.add, "add")
    __isub__ = in_place("-=", operator.sub, "subtract")
    __imul__ = in_place("*=", operator.mul, "multiply")
    __itruediv__ = in_place("/=", operator.truediv, "realdiv")
    __ifloordiv__ = in_place("//=", operator.floordiv)
    __imod__ = in_place("%=", operator.mod)
    __ipow__ = in_place("**=", operator.pow)
    __imatmul__ = in_place("@=", operator.matmul)
    __iand__ = in_place("&=", operator.and_)
    __ior__ = in_place("|=", operator.or_)
    __ixor__ = in_place("^=", operator.xor)
    __ilshift__ = in_place("<<=", operator.lshift)
    __irshift__ = in_place(">>=", operator.rshift)

    def __setitem__(self, key: Any, value: Any) -> None:
        assign(self, key, value)

    def fill(self, value: Any) -> None:
        """Set every element to one value."""
        assign(self, ..., value)
