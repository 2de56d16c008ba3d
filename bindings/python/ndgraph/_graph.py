"""Loads, runs and saves graphs."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native
from ._array import NDArray
from ._checks import checked_device, checked_integer, checked_list, checked_path, checked_text
from ._conversion import to_native
from ._dtypes import numpy_dtype
from ._native import Error

# These are values of ndg_value_group.
INPUTS, OUTPUTS, LOSSES, TRAINABLES = 1, 3, 4, 5


@dataclass(frozen=True)
class ValueInfo:
    """A graph declares this about a value. A size that may vary is a name, and what is unknown is None."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None


@dataclass(frozen=True)
class Step:
    """A step is one kernel of a run. A fused step has the name of one of its nodes."""

    node: str
    op: str
    kernel: str
    results: str
    seconds: float


def _feed(name: Any, value: Any) -> tuple[str, _native.Array]:
    try:
        return checked_text(name, "its name"), to_native(value)
    except Error as error:
        raise Error(f"input {name!r}: {error}") from None


def named_arrays(given: Any, argument: str) -> list[tuple[str, _native.Array]]:
    if given is not None and not isinstance(given, Mapping):
        raise Error(f"{argument}: expected a dict from names to arrays, got {type(given).__name__}")
    return [_feed(name, value) for name, value in (given or {}).items()]


def _arguments(feeds: Any, given: Any, argument: str = "outputs") -> tuple[list[tuple[str, _native.Array]], list[str]]:
    names = [] if given is None else [given] if isinstance(given, str) else checked_list(given, argument)
    return named_arrays(feeds, "feeds"), [checked_text(name, argument) for name in names]


class Graph:
    """A graph comes from load or Builder.build. Any number of threads may run one at once."""

    def __init__(self, graph: _native.Graph, options: _native.LoadOptions) -> None:
        self._graph = graph
        self._options = options

    def _values(self, group: int) -> list[ValueInfo]:
        return [
            ValueInfo(each.name, numpy_dtype(each.dtype) if each.dtype else None, each.shape)
            for each in self._graph.values(group)
        ]

    @property
    def inputs(self) -> list[ValueInfo]:
        return self._values(INPUTS)

    @property
    def outputs(self) -> list[ValueInfo]:
        """A run that names no values computes these."""
        return self._values(OUTPUTS)

    @property
    def trainables(self) -> list[ValueInfo]:
        return self._values(TRAINABLES)

    @property
    def losses(self) -> list[str]:
        return [each.name for each in self._graph.values(LOSSES)]

    def run(
        self,
        feeds: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | str | None = None,
        *,
        allow_files: bool = False,
    ) -> dict[str, NDArray]:
        """Compute the named values. Only the inputs that they depend on need be fed, and each is cast to its dtype.

        With `allow_files`, a SystemML plan reads the inputs that are not fed from its files, and writes its own.
        """
        run = self._graph.run_with_files if allow_files else self._graph.run
        return {name: NDArray(array) for name, array in run(*_arguments(feeds, outputs))}

    def gradients(
        self,
        feeds: Mapping[str, Any] | None = None,
        wrt: Sequence[str] | str | None = None,
        upstream: Mapping[str, Any] | None = None,
        *,
        sparse: bool = False,
    ) -> dict[str, NDArray]:
        """Differentiate the summed losses, or else the outputs, for the trainables or the values that `wrt` names.

        `upstream` names the gradients that arrive at some values, and gives their vector-Jacobian product instead.
        With `sparse`, a matrix that is only looked up, or multiplied with sparse ones, gets a block-sparse gradient.
        """
        results = self._graph.gradients(
            *_arguments(feeds, wrt, "wrt"), named_arrays(upstream, "upstream"), bool(sparse)
        )
        return {name: NDArray(array) for name, array in results}

    def profile(
        self,
        feeds: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | str | None = None,
        trace: str | os.PathLike[str] | None = None,
    ) -> list[Step]:
        """Run once, and time each step. `trace` names a file that gets the steps as a Chrome trace."""
        path = (
            None
            if trace is None
            else checked_text(os.fspath(trace) if isinstance(trace, os.PathLike) else trace, "trace")
        )
        events = json.loads(self._graph.profile(*_arguments(feeds, outputs), path))["traceEvents"]
        return [Step(each["name"], **each["args"], seconds=each["dur"] / 1e6) for each in events]

    def save(self, path: str | os.PathLike[str]) -> list[str]:
        """Write a SameDiff file, and return the nodes or other causes that would keep ND4J from loading it."""
        return self._graph.save(checked_path(path))

    def to_bytes(self) -> bytes:
        """Return the file that save would write."""
        return NDArray(self._graph.save_bytes()).numpy().tobytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.to_bytes(), *self._options.settings())

    def __repr__(self) -> str:
        return f"Graph(inputs={[each.name for each in self.inputs]}, outputs={[each.name for each in self.outputs]})"


def native_graph(graph: Any, argument: str) -> _native.Graph:
    if not isinstance(graph, Graph):
        raise Error(f"{argument}: expected a Graph, as load gives, got {type(graph).__name__}")
    return graph._graph


def load_options(
    device: Any = "cpu",
    threads: int | None = None,
    optimize: bool = True,
    precision: str | None = None,
    tune: bool = False,
) -> _native.LoadOptions:
    count = 0 if threads is None else checked_integer(threads, "threads", bits=32)
    narrowest = "float32" if precision is None else checked_text(precision, "precision")
    return _native.LoadOptions(checked_device(device) or "cpu", count, bool(optimize), narrowest, bool(tune))


def load(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview,
    device: Any = "cpu",
    threads: int | None = None,
    optimize: bool = True,
    precision: str | None = None,
    tune: bool = False,
) -> Graph:
    """Verify and read a SameDiff graph, an ONNX model or a SystemML plan, from a path or from bytes.

    `device` is "cpu", "cuda" or "cuda:N". Without `optimize`, the graph runs node by node. `precision` is what
    float32 matmuls and convolutions may use: "bfloat16", and on CUDA "float16" or "tf32". With `tune`, CUDA times its
    libraries' algorithms for each new shape, and keeps the choices on disk.
    """
    is_path = isinstance(source, str | os.PathLike)
    if isinstance(source, bytes | bytearray | memoryview):
        encoded = bytes(source)
    elif not is_path or b"\0" in (encoded := os.fsencode(source)):
        raise Error(f"source: expected a path or bytes, got {source!r}")
    options = load_options(device, threads, optimize, precision, tune)
    return Graph(_native.load(encoded, is_path, options), options)
