"""Running one op, by its attributes' names or by ND4J's positions."""

import functools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._array import NDArray, to_native
from ._checks import checked_device, checked_integer, checked_list, checked_number, checked_text
from ._dtypes import dtype_number, is_floating, numpy_dtype
from ._native import Error

Declaration = Mapping[str, Any]


def declarations() -> dict[str, Declaration]:
    """By name and by alias."""
    return {name: op for op in json.loads(_native.describe_ops()) for name in (op["name"], *op["aliases"])}


@functools.cache
def declaration(name: str) -> Declaration:
    described: Declaration = json.loads(_native.describe_op(checked_text(name, "op")))
    return described


def is_plain_number(value: Any) -> bool:
    return type(value) in (int, float)


def _typed_like(number: float, dtypes: Sequence[np.dtype[Any]]) -> Any:
    """A Python number takes the type of the arrays beside it if it fits, so that it does not widen the result."""
    for dtype in dtypes:
        if is_floating(dtype):
            return np.array(checked_number(number, "input"), dtype)
    for dtype in dtypes:
        if dtype.kind in "iu" and isinstance(number, int) and np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
            return np.array(number, dtype)
    return np.array(number, np.float32) if dtypes and isinstance(number, float) else number


def _takes_data_at(op: Declaration, position: int) -> bool:
    """False where an input is an index or stands for an attribute."""
    taken = [each["input"] for each in op["attributes"] if each["input"] is not None]
    declared = min(position - sum(each < position for each in taken), len(op["inputs"]) - 1)
    are_integers = [each["types"] == "integer" for each in op["inputs"]]
    return position not in taken and declared >= 0 and (all(are_integers) or not are_integers[declared])


def with_numbers_typed(op: Declaration, inputs: Sequence[Any], dtypes: Sequence[np.dtype[Any]]) -> list[Any]:
    return [
        _typed_like(each, dtypes) if is_plain_number(each) and _takes_data_at(op, position) else each
        for position, each in enumerate(inputs)
    ]


@functools.lru_cache(64, typed=True)
def _scalar(number: float, sign: Any, dtype: int) -> NDArray:
    """The sign tells 0.0 from -0.0, which are equal as keys."""
    return NDArray(to_native(_typed_like(number, [numpy_dtype(dtype)])))


def with_one_number(op: Declaration) -> Callable[[tuple[Any, ...]], Any]:
    """For an array and a number, in either order. It gives None for any other inputs."""
    plain = _native.Call(op["name"])
    takes_data = op["kind"] not in ("view", "list") and _takes_data_at(op, 0) and _takes_data_at(op, 1)

    def run(inputs: tuple[Any, ...]) -> Any:
        if len(inputs) != 2 or not takes_data:
            return None
        first, second = inputs
        if type(first) is NDArray and type(second) in (int, float):
            return _native.apply(plain, (first, _scalar(second, second or str(second), first._array.dtype)))
        if type(second) is NDArray and type(first) in (int, float):
            return _native.apply(plain, (_scalar(first, first or str(first), second._array.dtype), second))
        return None

    return run


def _with_arrays(call: _native.Call, name: str, inputs: Sequence[Any], outputs: Any) -> _native.Call:
    if any(map(is_plain_number, inputs)):
        inputs = [each if each is None or is_plain_number(each) else NDArray(to_native(each)) for each in inputs]
        op = declaration(name)
        arrays = [each for each in inputs[op["kind"] == "list" :] if isinstance(each, NDArray)]
        inputs = with_numbers_typed(op, inputs, [each.dtype for each in arrays])
    for each in inputs:
        call.input(None if each is None else to_native(each))
    for output in () if outputs is None else outputs if isinstance(outputs, list | tuple) else [outputs]:
        call.output(_writable(output))
    return call


def _writable(output: Any) -> _native.Array:
    """Anything that would have to be copied in could not receive the result."""
    if isinstance(output, np.ndarray):
        is_shared = output.flags.aligned and output.dtype.isnative and output.dtype.kind in "biufV"
    else:
        is_shared = hasattr(output, "__dlpack__")
    if not is_shared:
        raise Error(f"out: expected an aligned numeric array, got {getattr(output, 'dtype', type(output).__name__)}")
    return to_native(output)


def _set_attribute(call: _native.Call, name: str, kind: str | None, value: Any) -> None:
    """The engine converts between kinds where nothing is lost, and reports the rest."""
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
) -> list[NDArray]:
    call = with_attributes(op, attributes)
    try:
        _with_arrays(call, op["name"], inputs, out)
    except Error as error:
        raise Error(f"{op['name']}: {error}") from None
    return [NDArray(result) for result in call.run(checked_device(device))]


def execute(
    name: str,
    inputs: Sequence[Any] = (),
    iargs: Sequence[int] = (),
    targs: Sequence[float] = (),
    bargs: Sequence[bool] = (),
    dargs: Sequence[Any] = (),
    *,
    out: Any = None,
    device: Any = None,
) -> list[NDArray]:
    """Run an op with its arguments in ND4J's four positional lists, and return all its results."""
    if not isinstance(inputs, list | tuple):
        raise Error(f"inputs: expected a list of arrays, got {type(inputs).__name__}")
    call = _with_arrays(_native.Call(checked_text(name, "name")), name, inputs, out)
    call.set_nd4j(
        [checked_integer(each, "iargs") for each in checked_list(iargs, "iargs")],
        [checked_number(each, "targs") for each in checked_list(targs, "targs")],
        [int(bool(each)) for each in checked_list(bargs, "bargs")],
        [dtype_number(each) for each in checked_list(dargs, "dargs")],
    )
    return [NDArray(result) for result in call.run(checked_device(device))]
