"""Makes an op's Python function from its declaration."""

import inspect
from collections.abc import Callable
from typing import Any

from . import _calls, _native
from ._operands import ArrayBase, SymbolBase

Function = Callable[..., Any]
MAX_CACHED_CALLS = 64


def _signature(op: _calls.Declaration) -> inspect.Signature:
    parameter = inspect.Parameter
    inputs = [
        parameter(each["name"], parameter.VAR_POSITIONAL)
        if each["arity"] == "variadic"
        else parameter(
            each["name"],
            parameter.POSITIONAL_OR_KEYWORD,
            default=None if each["arity"] == "optional" else parameter.empty,
        )
        for each in op["inputs"]
    ]
    keywords = {each["name"]: parameter.empty if each["required"] else each["default"] for each in op["attributes"]}
    keywords.update(out=None, device=None)
    return inspect.Signature(
        inputs + [parameter(name, parameter.KEYWORD_ONLY, default=value) for name, value in keywords.items()]
    )


def _is_exact(value: Any) -> bool:
    return {*map(type, value)} == {int} if type(value) in (list, tuple) else type(value) in (bool, int, str)


def make_function(op: _calls.Declaration, array_class: type[ArrayBase]) -> Function:
    """Return a function that runs the op on arrays, or adds a node if any input is a symbol."""
    apply, plain = _native.apply, _native.Call(op["name"])

    # Calls are cached by their attributes, unless one is a number: as keys, 2 equals 2.0, and 0.0 equals -0.0.
    exact_attributes = {each["name"] for each in op["attributes"] if each["type"] != "number"}
    calls: dict[tuple[Any, ...], _native.Call] = {}

    def cached_call(keywords: dict[str, Any]) -> _native.Call | None:
        if not (keywords.keys() <= exact_attributes and all(map(_is_exact, keywords.values()))):
            return None
        key = tuple((name, tuple(value) if type(value) is list else value) for name, value in keywords.items())
        if key in calls:
            return calls[key]
        if len(calls) >= MAX_CACHED_CALLS:
            calls.clear()
        call = calls[key] = _calls.with_attributes(op, keywords)
        return call

    def in_general(inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        out, device = keywords.pop("out", None), keywords.pop("device", None)
        arrays = [*inputs, *(keywords.pop(each["name"], None) for each in op["inputs"][len(inputs) :])]
        while arrays and arrays[-1] is None:
            arrays.pop()
        arrays = _calls.with_lists_spread(op, arrays)
        for each in arrays:
            if isinstance(each, SymbolBase):
                return each._add_node(op["name"], arrays, {**keywords, "out": out, "device": device})
        return _calls.one_or_all([array_class(each) for each in _calls.call_by_name(op, arrays, keywords, out, device)])

    def function(*inputs: Any, **keywords: Any) -> Any:
        if keywords:
            try:
                call: _native.Call | None = calls[tuple(keywords.items())]
            except (KeyError, TypeError):
                call = None
            call = call or cached_call(keywords)
            result = call and apply(call, inputs)
        else:
            result = apply(plain, inputs)
        return in_general(inputs, keywords) if result is None else result

    function.__name__ = function.__qualname__ = op["name"]
    function.__module__ = "ndgraph.ops"
    function.__doc__ = op["doc"]
    function.__dict__["__signature__"] = _signature(op)
    return function
