"""Every op as a function: ndgraph.ops.softmax(x, axis=0).

Inputs are positional, or keywords by their names, and None leaves out an optional one. Attributes are keywords.
`out=` takes arrays to write the results into, and `device=` says where to run. Several results come as a tuple.
With a Symbol among the inputs, the op becomes a node of its graph instead, and `name=` names the result.
"""

import functools as _functools
import inspect as _inspect
import typing as _typing

from . import _builder, _calls, _native

_Function = _typing.Callable[..., _typing.Any]
# Not float, as a cache could not tell 0.0 from -0.0.
_IMMUTABLE = frozenset((bool, int, str))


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
    apply, plain = _native.apply, _native.Call(op["name"])

    with_one_number = _calls.with_one_number(op)

    @_functools.lru_cache(16, typed=True)
    def with_attributes(**keywords: _typing.Any) -> _native.Call | None:
        are_attributes = keywords.keys() <= {each["name"] for each in op["attributes"]}
        return _calls.with_attributes(op, keywords) if are_attributes else None

    def in_general(inputs: tuple[_typing.Any, ...], keywords: dict[str, _typing.Any]) -> _typing.Any:
        out, device = keywords.pop("out", None), keywords.pop("device", None)
        arrays = [*inputs, *(keywords.pop(each["name"], None) for each in op["inputs"][len(inputs) :])]
        while arrays and arrays[-1] is None:
            arrays.pop()
        for each in arrays:
            if isinstance(each, _builder.Symbol):
                return each.builder.call(op["name"], *arrays, **keywords, out=out, device=device)
        return _builder.one_or_all(_calls.call_by_name(op, arrays, keywords, out, device))

    def function(*inputs: _typing.Any, **keywords: _typing.Any) -> _typing.Any:
        result = None
        if not keywords:
            result = apply(plain, inputs)
            if result is None:
                result = with_one_number(inputs)
        elif _IMMUTABLE.issuperset(map(type, keywords.values())) and (call := with_attributes(**keywords)):
            result = apply(call, inputs)
        return in_general(inputs, keywords) if result is None else result

    function.__name__ = function.__qualname__ = op["name"]
    function.__doc__ = op["doc"]
    function.__dict__["__signature__"] = _signature(op)
    return function


# Ops such as abs and all become this module's globals, so its own code must not use the built-ins of those names.
def __getattr__(name: str) -> _Function:
    try:
        op = _calls.declaration(name)
    except _native.Error as error:
        raise _UnknownOpError(*error.args) from None
    function = globals()[name] = _make_function(op)
    return function


def __dir__() -> list[str]:
    return sorted(_calls.declarations())
