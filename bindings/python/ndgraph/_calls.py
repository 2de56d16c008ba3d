"""Looks up an op's declaration, and turns Python's arguments into a call of the engine."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._checks import checked_device, checked_integer, checked_number, checked_text
from ._conversion import lent, to_native
from ._dtypes import dtype_number
from ._native import Error

Declaration = Mapping[str, Any]


def declarations() -> dict[str, Declaration]:
    """Return every op's declaration, under its name and under each alias."""
    return {name: op for op in json.loads(_native.describe_ops()) for name in (op["name"], *op["aliases"])}


@functools.cache
def declaration(name: str) -> Declaration:
    described: Declaration = json.loads(_native.describe_op(checked_text(name, "op")))
    return described


def is_plain_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_array(value: Any) -> bool:
    is_shaped = hasattr(type(value), "shape") and not isinstance(value, np.generic)
    return is_shaped or hasattr(type(value), "__dlpack__")


def _holds_arrays(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(map(_is_array, value))


def with_lists_spread(op: Declaration, inputs: Sequence[Any]) -> list[Any]:
    """For a variadic input, a list of arrays is those inputs. Lists of nothing but numbers are one array."""
    if not op["inputs"] or op["inputs"][-1]["arity"] != "variadic":
        return list(inputs)
    taken = {each["input"] for each in op["attributes"]}
    variadic = [position for position in range(len(inputs)) if position not in taken][len(op["inputs"]) - 1 :]
    lists = {position for position in variadic if _holds_arrays(inputs[position])}
    if lists and is_plain_number(inputs[-1]):
        raise Error(f"{op['name']}: expected no number after a list of arrays, got {inputs[-1]}; attributes go by name")
    return [each for position, given in enumerate(inputs) for each in (given if position in lists else [given])]


def with_arrays(call: _native.Call, inputs: Sequence[Any], outputs: Any) -> _native.Call:
    for each in inputs:
        call.input(None if each is None else _native.plain_number(each) if is_plain_number(each) else to_native(each))
    for output in () if outputs is None else outputs if isinstance(outputs, list | tuple) else [outputs]:
        call.output(lent(output, "out"))
    return call


def _set_attribute(call: _native.Call, name: str, kind: str | None, value: Any) -> None:
    """The engine converts between kinds where nothing is lost, and reports the rest."""
    if kind is None:  # The engine refuses the name, and suggests another, whatever the value.
        call.set_integer(name, 0)
        return
    if kind == "dtype":
        call.set_integer(name, dtype_number(value))
        return
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str):
        call.set_text(name, checked_text(value, name))
    elif isinstance(value, Iterable) and kind == "list of number":
        call.set_numbers(name, [checked_number(each, f"attribute '{name}'") for each in value])
    elif isinstance(value, Iterable):
        call.set_integers(name, [checked_integer(each, f"attribute '{name}'") for each in value])
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        call.set_integer(name, value)
    else:
        call.set_number(name, checked_number(value, f"attribute '{name}'"))


def with_attributes(op: Declaration, attributes: Mapping[str, Any]) -> _native.Call:
    call = _native.Call(op["name"])
    try:
        for name, value in attributes.items():
            if value is not None:
                kind = next((each["type"] for each in op["attributes"] if each["name"] == name), None)
                _set_attribute(call, checked_text(name, "attribute"), kind, value)
    except Error as error:
        raise Error(f"{op['name']}: {error}") from None
    return call


def call_by_name(
    op: Declaration, inputs: Sequence[Any], attributes: Mapping[str, Any], out: Any, device: Any
) -> list[_native.Array]:
    call = with_attributes(op, attributes)
    try:
        with_arrays(call, inputs, out)
    except Error as error:
        raise Error(f"{op['name']}: {error}") from None
    return call.run(checked_device(device))


def one_or_all(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)
