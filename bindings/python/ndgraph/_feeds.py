"""Converts a dict of arrays, lists, dicts and None to the engine's named values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native
from ._checks import checked_text
from ._conversion import to_native
from ._native import Error

# These are the names of ndg_value_kind's values.
KINDS = {1: "tensor", 2: "sequence", 3: "map", 4: "map_sequence"}


def _entries(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise Error(f"expected a list, got {type(value).__name__}")
    return list(value)


def _keys(value: Any) -> list[Any]:
    if not isinstance(value, Mapping):
        raise Error(f"expected a dict, got {type(value).__name__}")
    # NumPy would make text of the numbers among strings.
    for what, items in (("keys", value.keys()), ("values", value.values())):
        if len({isinstance(each, str | bytes) for each in items}) > 1:
            raise Error(f"expected {what} that are all strings or all numbers, got both")
    return list(value)


def _maps(rows: list[Any]) -> _native.Array:
    keys = _keys(rows[0]) if rows else []
    for index, row in enumerate(rows):
        if set(_keys(row)) != set(keys):
            raise Error(f"entry {index}: expected the keys of the first, {keys}, got {list(row)}")
    values = [[row[key] for key in keys] for row in rows] if rows else np.empty((0, 0))
    return _native.from_items(to_native(keys), to_native(values))


def _declared(value: Any, declared: _native.ValueInfo) -> _native.Array:
    if value is None and declared.is_optional:
        return _native.none()
    match KINDS[declared.kind]:
        case "sequence":
            entries = [to_native(each) for each in _entries(value)]
            return _native.from_entries([each.convert_checked(declared.dtype or each.dtype) for each in entries])
        case "map":
            return _native.from_items(to_native(_keys(value)), to_native(list(value.values())))
        case "map_sequence":
            return _maps(_entries(value))
    return to_native(value)


def container_inputs(inputs: list[_native.ValueInfo]) -> dict[str, _native.ValueInfo]:
    """A Python list is a sequence for these inputs, and an array for the others."""
    return {each.name: each for each in inputs if each.is_optional or KINDS[each.kind] != "tensor"}


def named_arrays(
    given: Any, argument: str, containers: Mapping[str, _native.ValueInfo] | None = None
) -> list[tuple[str, _native.Array]]:
    if given is not None and not isinstance(given, (dict, Mapping)):
        raise Error(f"{argument}: expected a dict from names to arrays, got {type(given).__name__}")
    arrays = []
    for name, value in (given or {}).items():
        try:
            array = _declared(value, containers[name]) if containers and name in containers else to_native(value)
            arrays.append((checked_text(name, "its name"), array))
        except Error as error:
            raise Error(f"{'input' if argument in ('feeds', 'data') else 'array'} {name!r}: {error}") from None
    return arrays
