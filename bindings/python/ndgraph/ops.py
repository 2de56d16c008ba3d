"""Every op is a function here, as in ndgraph.ops.softmax(x, axis=0).

Inputs are positional, or keywords by their names, and None leaves out an optional one. Attributes are keywords.
`out=` takes arrays to write the results into, and `device=` says where to run. Several results come as a tuple.
With a Symbol among the inputs, the op becomes a node of its graph instead, and `name=` names the result.
"""

import builtins as _builtins

from . import _array, _calls, _native, _op_functions


class _UnknownOpError(_native.Error, AttributeError):
    pass


# Ops become this module's globals, and may have the names of Python's built-ins.
def __getattr__(name: str) -> _op_functions.Function:
    try:
        op = _calls.declaration(name)
    except _native.Error as error:
        raise _UnknownOpError(*error.args) from None
    function = _builtins.globals()[name] = _op_functions.make_function(op, _array.NDArray)
    return function


def __dir__() -> list[str]:
    return _builtins.sorted(_calls.declarations())
