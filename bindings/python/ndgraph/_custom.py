"""Declares users' own ops, checks them, and loads them from plug-ins."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from . import _calls, _native, ops
from ._array import NDArray
from ._builder import NO_SYMBOL, Builder, as_list
from ._calls import one_or_all
from ._checks import checked_device, checked_integer, checked_list, checked_path, checked_text
from ._conversion import to_native
from ._dtypes import dtype_number, numpy_dtype
from ._native import Error
from ._signature import Signature

Function = Callable[..., Any]

# These are values of ndg_role, and the flags of ndg_op_register.
BODY, GRADIENT, SHAPES, CPU, CUDA = range(1, 6)
REPLACES, HAS_EFFECTS = 1, 2


@dataclass(frozen=True)
class ArrayType:
    """A kernel's shape function takes one of these for each input, and returns one for each output."""

    shape: tuple[int, ...]
    dtype: Any


def _trace(function: Function, signature: Signature, *arguments: Any) -> list[int]:
    native, numbers, result_count, attributes = arguments
    builder = Builder._around(native)
    symbols = [None if number == NO_SYMBOL else builder._symbols([number])[0] for number in numbers]
    inputs = len(symbols) - 2 * result_count
    results, upstream = symbols[inputs : inputs + result_count], symbols[inputs + result_count :]
    leading = [one_or_all(upstream), one_or_all(results)] if result_count else []
    returned = function(*leading, *symbols[:inputs], **signature.keywords(attributes))
    values = [None] if returned is None else as_list(returned)
    if not result_count and any(each is None for each in values):
        raise Error("expected its function to return arrays, got None")
    return [NO_SYMBOL if each is None else builder._number(each) for each in values]


def _infer(function: Function, signature: Signature, inputs: Any, attributes: Any) -> list[tuple[int, list[int]]]:
    types = [None if each is None else ArrayType(tuple(each[1]), numpy_dtype(each[0])) for each in inputs]
    outputs = as_list(function(*types, **signature.keywords(attributes)))
    if not all(isinstance(each, ArrayType) for each in outputs):
        raise Error(f"shapes: expected an ArrayType for each output, got {outputs!r}")
    return [
        (dtype_number(each.dtype), [checked_integer(size, "shapes") for size in checked_list(each.shape, "shapes")])
        for each in outputs
    ]


def _compute(function: Function, signature: Signature, *arguments: Any) -> list[_native.Array]:
    copies, stream, attributes = arguments
    inputs = [None if each is None else NDArray(each) if stream else NDArray(each).numpy() for each in copies]
    results = function(*inputs, **signature.keywords(attributes), **({"stream": stream} if stream else {}))
    return [to_native(each) for each in as_list(results)]


def _declare(
    function: Function,
    callbacks: Mapping[int, Function | None],
    name: str | None,
    samples: Sequence[Mapping[str, Any]],
    flags: int,
    cuda_source: str | None = None,
) -> Function:
    for each in callbacks.values():
        if each is not None and not callable(each):
            raise Error(f"expected a function, got {each!r}")
    name = checked_text(getattr(function, "__name__", None) if name is None else name, "name")
    declaration = _native.Op(name, checked_text(inspect.getdoc(function) or "", "doc"))
    signature = Signature(name, function)
    signature.describe_to(declaration)
    for sample in checked_list(samples, "samples"):
        declaration.sample(*signature.sample(sample))
    adapters: dict[int, Function] = {BODY: _trace, GRADIENT: _trace, SHAPES: _infer, CPU: _compute, CUDA: _compute}
    for role, each in callbacks.items():
        if each is not None:
            declaration.on(role, list(signature.attributes), functools.partial(adapters[role], each, signature))
    if cuda_source is not None:
        declaration.cuda_source(checked_text(cuda_source, "cuda_source"))
    declaration.declare(flags)
    _calls.declaration.cache_clear()
    declared: Function = ops.__getattr__(name)  # This also overwrites the function of a replaced op.
    return declared


@overload
def op(function: Function, /, **options: Any) -> Function: ...
@overload
def op(**options: Any) -> Callable[[Function], Function]: ...
def op(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    gradient: Function | None = None,
    samples: Sequence[Mapping[str, Any]] = (),
    replace: bool = False,
    **unknown: Any,
) -> Any:
    """Declare an op that is made of other ops, as a decorator. It is then in ndgraph.ops, and saved graphs keep it.

    Parameters are inputs, and those after a * or with a default other than None are attributes. Its gradient is
    derived, unless `gradient(upstream, result, *inputs, **attributes)` gives one for each input. Each of `samples`
    holds the arguments of a call for check_op.
    """
    if unknown:
        raise Error(f"unknown option '{next(iter(unknown))}'; the options are name, gradient, samples and replace")

    def declare(body: Function) -> Function:
        return _declare(body, {BODY: body, GRADIENT: gradient}, name, samples, REPLACES if replace else 0)

    return declare if function is None else declare(function)


def kernel(
    *,
    shapes: Function,
    cuda: Function | None = None,
    cuda_source: str | None = None,
    name: str | None = None,
    gradient: Function | None = None,
    samples: Sequence[Mapping[str, Any]] = (),
    has_effects: bool = False,
    replace: bool = False,
) -> Callable[[Function], Function]:
    """Declare an op whose function computes on NumPy arrays, as a decorator. The other options are as for op.

    `shapes` takes the same arguments with an ArrayType for each input, and returns one for each output. `cuda` takes
    NDArrays on the GPU and the keyword `stream`, and returns DLPack arrays.
    """
    flags = (REPLACES if replace else 0) | (HAS_EFFECTS if has_effects else 0)
    return lambda cpu: _declare(
        cpu, {CPU: cpu, SHAPES: shapes, CUDA: cuda, GRADIENT: gradient}, name, samples, flags, cuda_source
    )


def check_op(op: str | Function, device: Any = None) -> dict[str, str]:
    """Run the registry suite on an op, and return each check's outcome. If any fails, the error lists them."""
    name = checked_text(getattr(op, "__name__", op), "op")
    with np.errstate(all="ignore"):
        outcomes = _native.check_op(name, checked_device(device))
    if failed := [f"\n  {check}: {outcome}" for check, outcome in outcomes.items() if outcome.startswith("failed")]:
        raise Error(f"{name} fails {len(failed)} of the checks:{''.join(failed)}")
    return outcomes


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Run a shared library's code, which adds its ops."""
    _native.load_plugin(checked_path(path))
