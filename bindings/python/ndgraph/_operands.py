"""The bases of NDArray and Symbol, by which the code that calls ops tells the two apart.

Those classes call ops for their operators, so that code cannot import the classes themselves.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from . import _native


class ArrayBase:
    """An operand that holds its elements, so that an op on it runs at once."""

    __slots__ = ("_array",)

    def __init__(self, array: _native.Array) -> None:
        self._array = array


class SymbolBase:
    """An operand that has no elements until its graph runs, so that an op on it becomes a node."""

    __slots__ = ()

    def _add_node(self, op: str, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        raise NotImplementedError
