"""Reads an op's inputs and attributes from the parameters of a user's function."""

import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._array import NDArray
from ._conversion import to_native
from ._dtypes import dtype_number, numpy_dtype
from ._native import Error

Parameter = inspect.Parameter
NamedArrays = list[tuple[str, _native.Array]]

# A call has these keywords of its own.
RESERVED = ("out", "device", "name")
SCALAR_TYPES = {bool: "bool", int: "int", float: "number", str: "text", np.dtype: "dtype"}
ELEMENTS = {"bool": np.bool_, "int": np.int64, "list of int": np.int64, "text": np.str_}


def _annotated_type(annotation: Any) -> str | None:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return _annotated_type(next(each for each in arguments if each is not type(None)))
    if (origin or annotation) in (list, tuple, Sequence):
        return "list of number" if float in arguments else "list of int"
    return SCALAR_TYPES.get(origin or annotation)


def _type_like(default: Any) -> str | None:
    if isinstance(default, list | tuple):
        return "list of number" if any(isinstance(each, float) for each in default) else "list of int"
    if isinstance(default, np.dtype | type):
        return "dtype"
    return SCALAR_TYPES.get(type(default.item() if isinstance(default, np.generic) else default))


def _is_attribute(parameter: Parameter) -> bool:
    has_default = parameter.default is not parameter.empty and parameter.default is not None
    return parameter.kind == parameter.KEYWORD_ONLY or has_default


class Signature:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name = name
        try:
            self._parameters = inspect.signature(function, eval_str=True).parameters
        except (NameError, TypeError, ValueError) as error:
            raise Error(f"{name}: cannot read its parameters: {error}") from error
        self.attributes: dict[str, str] = {}
        for key, each in self._parameters.items():
            if key in RESERVED or each.kind == each.VAR_KEYWORD:
                raise Error(f"{name}: an op cannot have the parameter '{each}'")
            if _is_attribute(each):
                self.attributes[key] = self._type_of(each)
            elif self.attributes:
                raise Error(f"{name}: the input '{key}' comes after an attribute")

    def _type_of(self, parameter: Parameter) -> str:
        has_default = parameter.default is not parameter.empty
        found = _annotated_type(parameter.annotation) or (_type_like(parameter.default) if has_default else None)
        if found is None and has_default and parameter.default is not None:
            raise Error(f"{self._name}: attribute '{parameter.name}' cannot be a {type(parameter.default).__name__}")
        return found or "number"

    def _as_array(self, attribute: str, value: Any) -> _native.Array:
        kind = self.attributes[attribute]
        try:
            return to_native(np.array(dtype_number(value) if kind == "dtype" else value, ELEMENTS.get(kind, float)))
        except (TypeError, ValueError, OverflowError):
            raise Error(f"{self._name}: attribute '{attribute}': expected {kind}, got {value!r}") from None

    def describe_to(self, op: _native.Op) -> None:
        for key, each in self._parameters.items():
            if key in self.attributes:
                is_required = each.default is each.empty
                default = None if is_required or each.default is None else self._as_array(key, each.default)
                op.attribute(key, self.attributes[key], default, is_required)
            else:
                arity = (
                    "variadic" if each.kind == each.VAR_POSITIONAL else "optional" if each.default is None else "one"
                )
                op.input(key, "numeric", arity)

    def sample(self, arguments: Any) -> tuple[NamedArrays, NamedArrays]:
        if not isinstance(arguments, Mapping):
            raise Error(f"{self._name}: samples: expected dicts of arguments by name, got {type(arguments).__name__}")
        variadic = [key for key, each in self._parameters.items() if each.kind == each.VAR_POSITIONAL]
        inputs = [
            (key, to_native(array))
            for key, value in arguments.items()
            if key not in self.attributes
            for array in (value if key in variadic else [value])
        ]
        return inputs, [(key, self._as_array(key, value)) for key, value in arguments.items() if key in self.attributes]

    def keywords(self, values: Sequence[_native.Array | None]) -> dict[str, Any]:
        def plain(kind: str, value: Any) -> Any:
            return numpy_dtype(value) if kind == "dtype" else tuple(value) if isinstance(value, list) else value

        return {
            key: None if array is None else plain(kind, NDArray(array).tolist())
            for (key, kind), array in zip(self.attributes.items(), values, strict=True)
        }
