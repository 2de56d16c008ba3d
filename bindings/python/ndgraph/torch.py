"""Makes a differentiable PyTorch function of any op, as in ndgraph.torch.function(ndgraph.ops.mergemax)(a, b)."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from . import _calls, _native, ops
from ._builder import Builder, as_list
from ._calls import one_or_all
from ._dtypes import dtype_name
from ._graph import Graph, native_graph
from ._native import Error

# A body takes a symbol for each tensor, and returns a list of symbols.
Body = Callable[..., list[Any]]
# These are the dtype and the shape of each of some tensors.
Types = tuple[tuple[Any, Any], ...]


def _borrowed(tensor: Any) -> _native.Array:
    """This skips DLPack's protocol for streams, which takes longer for each tensor than a launch does."""
    return _native.from_dlpack(to_dlpack(tensor.resolve_neg()))


def _named(role: str, tensors: Sequence[Any]) -> list[tuple[str, _native.Array]]:
    return [(f"{role} {position}", _borrowed(each)) for position, each in enumerate(tensors)]


def _run(graph: Graph, tensors: Sequence[Any], out: Sequence[Any] = ()) -> list[_native.Array]:
    results = native_graph(graph, "graph").run(_named("input", tensors), [], _named("result", out))
    return [array for _, array in results]


def _copied(array: _native.Array, device: Any) -> Any:
    tensor = torch.empty(array.shape, dtype=getattr(torch, dtype_name(array.dtype)), device=device)
    _native.Call("identity").input(array).output(_borrowed(tensor)).run(None)
    return tensor


def _run_on_gpu(graph: Graph, device: Any, tensors: Sequence[Any], result_types: Types | None) -> tuple[Any, ...]:
    """The results are in PyTorch's memory, so that its allocator looks after them on streams and in CUDA graphs."""
    stream = torch.cuda.current_stream(device)
    for each in tensors:
        if each.device == device:
            each.record_stream(stream)
    _native.enter_stream(str(device), stream.cuda_stream)
    try:
        if result_types is None:
            return tuple(_copied(each, device) for each in _run(graph, tensors))
        results = tuple(torch.empty(shape, dtype=dtype, device=device) for dtype, shape in result_types)
        _run(graph, tensors, results)
        return results
    finally:
        _native.leave_stream()


class _Program:
    """Runs a body, and keeps an LRU cache of its graphs by device, dtypes and ranks."""

    def __init__(self, body: Body, repeats: bool) -> None:
        self._body = body
        self._repeats = repeats
        self._graph = functools.lru_cache(64)(self._build)
        self._result_types = functools.lru_cache(256)(self._infer)
        self.backward = functools.lru_cache(16)(self._differentiate)

    def _trace(self, builder: Builder, types: Types) -> list[Any]:
        inputs = [
            builder.placeholder(f"input {position}", shape, str(dtype).removeprefix("torch."))
            for position, (dtype, shape) in enumerate(types)
        ]
        return [ops.identity(each).named(f"result {position}") for position, each in enumerate(self._body(*inputs))]

    def _build(self, device: Any, types: tuple[tuple[Any, int], ...]) -> Graph:
        builder = Builder()
        results = self._trace(builder, tuple((dtype, [None] * rank) for dtype, rank in types))
        return builder.build(results, device=str(device))

    def _infer(self, types: Types) -> Types | None:
        """Return None if a result's size depends on data."""
        results = [(each._info().dtype, each.shape) for each in self._trace(Builder(), types)]
        if any(not dtype or shape is None or None in shape for dtype, shape in results):
            return None
        return tuple((getattr(torch, dtype_name(dtype)), shape) for dtype, shape in results)

    def run(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        device = next((each for each in tensors if not each.is_cpu), tensors[0]).device
        graph = self._graph(device, tuple((each.dtype, each.ndim) for each in tensors))
        if device.type != "cuda":
            return tuple(from_dlpack(each.to_dlpack(False, False)) for each in _run(graph, tensors))
        return _run_on_gpu(graph, device, tensors, self._result_types(tuple((x.dtype, x.shape) for x in tensors)))

    def _differentiate(self, wanted: tuple[bool, ...], given: tuple[bool, ...]) -> "_Program":
        """The backward program takes the inputs, and then the gradients that are given for the results."""
        if not self._repeats:
            raise Error("the op is random and has no seed, so its gradient could not reuse its draw")

        def body(*symbols: Any) -> list[Any]:
            inputs, upstream = symbols[: len(wanted)], symbols[len(wanted) :]
            results = [each for each, is_given in zip(self._body(*inputs), given, strict=True) if is_given]
            sources = [each for each, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
            return list(symbols[0].builder.gradients(results, sources, upstream))

        return _Program(body, True)


class _Function(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(context: Any, program: _Program, *tensors: Any) -> tuple[Any, ...]:
        context.program = program
        context.save_for_backward(*tensors)
        context.set_materialize_grads(False)
        return program.run(tensors)

    @staticmethod
    def backward(context: Any, *upstream: Any) -> tuple[Any, ...]:
        wanted, given = context.needs_input_grad[1:], [each for each in upstream if each is not None]
        if not given:
            return (None,) * len(context.needs_input_grad)
        program = context.program.backward(wanted, tuple(each is not None for each in upstream))
        inputs = context.saved_tensors
        tensors = (*inputs, *given)
        gradients = iter(_Function.apply(program, *tensors) if torch.is_grad_enabled() else program.run(tensors))
        return (
            None,
            *(
                next(gradients).to(each.device) if is_wanted else None
                for each, is_wanted in zip(inputs, wanted, strict=True)
            ),
        )


def _is_foreign_array(value: Any) -> bool:
    return not isinstance(value, torch.Tensor) and hasattr(value, "__dlpack__")


def _hashable(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value
    if isinstance(value, list | tuple | range):
        return tuple(map(_hashable, value))
    return str(value).removeprefix("torch.") if isinstance(value, torch.dtype) else value


def function(op: str | Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an op, or the op of a name. The result takes tensors, which it does not copy, and the op's attributes.

    It runs on PyTorch's current stream, forward and backward, and can be captured in a CUDA graph.
    """
    call = getattr(ops, op) if isinstance(op, str) else op
    declaration = _calls.declaration(getattr(call, "__name__", repr(call)))
    is_random = declaration["behaviour"] == "random"
    has_seed = any(each["name"] == "seed" for each in declaration["attributes"])

    @functools.lru_cache(64, typed=True)
    def program(*inputs: Any, **attributes: Any) -> _Program:
        def body(*symbols: Any) -> list[Any]:
            rest = iter(symbols)
            return as_list(call(*(next(rest) if each is torch.Tensor else each for each in inputs), **attributes))

        return _Program(body, has_seed or not is_random)

    @functools.wraps(call)
    def apply(*inputs: Any, **keywords: Any) -> Any:
        inputs = (*inputs, *(keywords.pop(each["name"], None) for each in declaration["inputs"][len(inputs) :]))
        inputs = tuple(torch.as_tensor(each) if _is_foreign_array(each) else each for each in inputs)
        tensors = [each for each in inputs if isinstance(each, torch.Tensor)]
        if not tensors:
            raise Error(f"{declaration['name']}: expected a tensor among its inputs")
        if is_random and has_seed and not keywords.get("seed"):
            if any(each.is_cuda for each in tensors) and torch.cuda.is_current_stream_capturing():
                raise Error(f"{declaration['name']}: a random draw cannot be captured in a CUDA graph")
            keywords["seed"] = int(torch.randint(1, 2**31, ()))
        marked = (torch.Tensor if isinstance(each, torch.Tensor) else _hashable(each) for each in inputs)
        chosen = program(*marked, **{key: _hashable(value) for key, value in keywords.items()})
        return one_or_all(_Function.apply(chosen, *tensors))

    return apply
