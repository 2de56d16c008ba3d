"""Every op as a function: ndgraph.ops.softmax(x, axis=0).

Inputs are positional, or keywords by their names, and None leaves out an optional one. Attributes are keywords.
`out=` takes arrays to write the results into, and `device=` says where to run. Several results come as a tuple.
With a Symbol among the inputs, the op becomes a node of its graph instead, and `name=` names the result.
"""

import inspect as _inspect
import typing as _typing

from . import _builder, _calls, _native

_Function = _typing.Callable[..., _typing.Any]


class _UnknownOpError(_native.Error, AttributeError):
    pass


def _signature(op: _calls.Declaration) -> _inspect.Signature:
    parameter = _inspect.Parameter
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
    return _inspect.Signature(
        inputs + [parameter(name, parameter.KEYWORD_ONLY, default=value) for name, value in keywords.items()]
    )


def _make_function(op: _calls.Declaration) -> _Function:
    def function(
        *inputs: _typing.Any, out: _typing.Any = None, device: _typing.Any = None, **keywords: _typing.Any
    ) -> _typing.Any:
        arrays = [*inputs, *(keywords.pop(each["name"], None) for each in op["inputs"][len(inputs) :])]
        while arrays and arrays[-1] is None:
            arrays.pop()
        for each in arrays:
            if isinstance(each, _builder.Symbol):
                return each.builder.call(op["name"], *arrays, **keywords, out=out, device=device)
        results = _calls.call_by_name(op, arrays, keywords, out, device)
        return results[0] if len(results) == 1 else tuple(results)

    function.__name__ = function.__qualname__ = op["name"]
    function.__doc__ = op["doc"]
    function.__dict__["__signature__"] = _signature(op)
    return function


# Ops such as abs and all become this module's globals, so its own code must not use the built-ins of those names.
def __getattr__(name: str) -> _Function:
    if name not in _calls.declarations():
        raise _UnknownOpError(f"unknown op '{name}'")
    function = globals()[name] = _make_function(_calls.declarations()[name])
    return function


def __dir__() -> list[str]:
    return sorted(_calls.declarations())
