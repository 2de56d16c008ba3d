"""Gives Python's operators to arrays, and to the symbols of a graph that is being built."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import _native
from ._dtypes import dtype_number
from ._indexing import index


def _binary(op: str, for_booleans: str | None = None, *, reflected: bool = False) -> Callable[[Any, Any], Any]:
    plain = _native.Call(op)

    def method(self: Any, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if for_booleans and self.dtype == np.bool_:
            return self._op_function(for_booleans)(*operands)
        result = _native.apply(plain, operands)
        if result is not None:
            return result
        return NotImplemented if other is None or isinstance(other, str) else self._op_function(op)(*operands)

    return method


def _both_ways(op: str, for_booleans: str | None = None) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return _binary(op, for_booleans), _binary(op, for_booleans, reflected=True)


def _sizes(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments


class Operators:
    """Each operator is a single op that ND4J has too, so that ND4J can load a graph that was built with operators."""

    __slots__ = ()

    @staticmethod
    def _op_function(op: str) -> Callable[..., Any]:
        raise NotImplementedError

    def _call(self, op: str, *inputs: Any, **attributes: Any) -> Any:
        return self._op_function(op)(*inputs, **attributes)

    @property
    def dtype(self) -> Any:
        raise NotImplementedError

    @property
    def shape(self) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("realdiv")
    __floordiv__, __rfloordiv__ = _both_ways("floordiv")
    __mod__, __rmod__ = _both_ways("floormod")
    __pow__, __rpow__ = _both_ways("Pow")
    __matmul__, __rmatmul__ = _both_ways("matmul")
    __and__, __rand__ = _both_ways("bitwise_and", "boolean_and")
    __or__, __ror__ = _both_ways("bitwise_or", "boolean_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor", "boolean_xor")
    __lshift__, __rlshift__ = _both_ways("shift_bits")
    __rshift__, __rrshift__ = _both_ways("rshift_bits")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")

    def __eq__(self, other: Any) -> Any:
        return _binary("equals")(self, other)

    def __ne__(self, other: Any) -> Any:
        return _binary("not_equals")(self, other)

    def __hash__(self) -> int:
        return object.__hash__(self)

    def __neg__(self) -> Any:
        return self._call("neg", self)

    def __pos__(self) -> Any:
        return self._call("multiply", self, 1)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __abs__(self) -> Any:
        return self._call("abs", self)

    def __invert__(self) -> Any:
        return self._call("boolean_not" if self.dtype == np.bool_ else "toggle_bits", self)

    def __getitem__(self, key: Any) -> Any:
        return index(self, key, self._call)

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise TypeError(f"the shape {self.shape} gives no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    @property
    def T(self) -> Any:  # noqa: N802
        """This view has the axes in reverse order."""
        return self.transpose()

    def transpose(self, *axes: Any) -> Any:
        """Return a view with the axes in another order, which by default is the reverse."""
        reverse = None if self.shape is None else range(len(self.shape))[::-1]
        return self._call("permute", self, axes=_sizes(axes) if axes else reverse)

    def reshape(self, *shape: Any) -> Any:
        """Return the elements under another shape, as a view where the strides allow one. One size may be -1."""
        sizes = _sizes(shape)
        if isinstance(sizes, Operators):
            return self._call("reshape", self, sizes)
        return self._call("reshape", self, shape=sizes)

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        """Return a copy with another dtype. Without `copy`, an array that has the dtype already is returned itself."""
        if not copy and self.dtype is not None and dtype_number(dtype) == dtype_number(self.dtype):
            return self
        return self._call("cast", self, dtype=dtype)
