"""Loads, runs and saves graphs."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from . import _native
from ._array import NDArray
from ._checks import checked_device, checked_integer, checked_path, checked_text
from ._dtypes import numpy_dtype
from ._feeds import KINDS, container_inputs, named_arrays
from ._native import Error
from ._runs import Profile, lent_outputs, named_results, profiled_steps, value_names
from ._session import Session, session_options
from ._sources import Source, path_or_contents

# These are values of ndg_value_group.
INPUTS, OUTPUTS, LOSSES, TRAINABLES = 1, 3, 4, 5


@dataclass(frozen=True)
class ValueInfo:
    """A graph declares this about a value. A size that may vary is a name, and what is unknown is None.

    The kind is "tensor", "sequence", "map" or "map_sequence". The dtype and shape are those of a sequence's entries,
    or of a map's values.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    kind: str = "tensor"
    optional: bool = False
    key_dtype: np.dtype[Any] | None = None

    def __repr__(self) -> str:
        shown = [each.name for each in fields(self) if getattr(self, each.name) is not each.default]
        return f"ValueInfo({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


def _described(value: _native.ValueInfo) -> ValueInfo:
    dtype, key_dtype = (numpy_dtype(number) if number else None for number in (value.dtype, value.key_dtype))
    return ValueInfo(value.name, dtype, value.shape, KINDS[value.kind], value.is_optional, key_dtype)


class Graph:
    """A graph comes from load or Builder.build. Any number of threads may run one at once."""

    def __init__(self, graph: _native.Graph, options: _native.LoadOptions) -> None:
        self._graph = graph
        self._options = options
        self._containers = container_inputs(graph.values(INPUTS))

    def _values(self, group: int) -> list[ValueInfo]:
        return [_described(each) for each in self._graph.values(group)]

    def _feeds(self, feeds: Any) -> list[tuple[str, _native.Array]]:
        return named_arrays(feeds, "feeds", self._containers)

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

    @property
    def metadata(self) -> dict[str, Any]:
        """An ONNX file says this about its model: "producer", "opsets", "metadata_props" and more."""
        return {name: _native.to_python(each, lambda one: NDArray(one).item()) for name, each in self._graph.metadata()}

    def weights(self) -> dict[str, NDArray]:
        """Return copies of the trainables and constants, on the CPU."""
        return {name: NDArray(array) for name, array in self._graph.weights()}

    def with_weights(self, weights: Mapping[str, Any] | str | os.PathLike[str]) -> "Graph":
        """Return a graph in which these replace the weights of the same names. A path names a file of arrays."""
        is_path = isinstance(weights, str | os.PathLike)
        arrays = _native.load_arrays(checked_path(weights)) if is_path else named_arrays(weights, "weights")
        return Graph(self._graph.with_weights(arrays), self._options)

    def run(
        self,
        feeds: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | str | None = None,
        *,
        out: Mapping[str, Any] | None = None,
        allow_files: bool = False,
    ) -> dict[str, Any]:
        """Compute the named values. Only the inputs that they depend on need be fed, and each is cast to its dtype.

        A tensor comes as an NDArray, a sequence as a list, a map as a dict, and an empty optional as None.
        The values that `out` names are computed too, into its arrays, whose memory their results share.
        With `allow_files`, a SystemML plan reads the inputs that are not fed from its files, and writes its own.
        """
        if not allow_files:
            return named_results(self._graph.run(self._feeds(feeds), value_names(outputs), lent_outputs(out)))
        if lent_outputs(out):
            raise Error(f"out: expected none beside allow_files, got {list(out or ())}")
        return named_results(self._graph.run_with_files(self._feeds(feeds), value_names(outputs)))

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
            self._feeds(feeds), value_names(wrt, "wrt"), named_arrays(upstream, "upstream"), bool(sparse)
        )
        return {name: NDArray(array) for name, array in results}

    def profile(
        self,
        feeds: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | str | None = None,
        trace: str | os.PathLike[str] | None = None,
    ) -> Profile:
        """Run once, and time each step. `trace` names a file that gets the steps as a Chrome trace."""
        return profiled_steps(self._graph, self._feeds(feeds), outputs, trace)

    def session(
        self, state: Mapping[str, str] | None = None, capacity: int | None = None, cache_dtype: Any = None
    ) -> Session:
        """Begin a series of runs that keeps its state from each to the next.

        `state` maps each input of the state to the output that feeds it. By default the usual names of caches are
        found. `capacity` is the greatest length, and without one the caches grow as they fill. They may be kept in a
        `cache_dtype` of "float16" or "bfloat16".
        """
        return Session(_native.Session(self._graph, session_options(state, capacity, cache_dtype)), self._feeds)

    def save(self, path: str | os.PathLike[str], *, optimizer_state: bool = True) -> list[str]:
        """Write the format that the name ends in: .onnx, DL4J's .zip, .safetensors for the weights, or else SameDiff.

        Only a SameDiff file and a zip hold an optimizer's state. For SameDiff, the result lists the nodes or other
        causes that would keep ND4J from loading it.
        """
        return (self._graph if optimizer_state else self._graph.without_optimizer_state()).save(checked_path(path))

    def to_bytes(self) -> bytes:
        """Return the SameDiff file that save would write."""
        return NDArray(self._graph.save_bytes()).numpy().tobytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.to_bytes(), *self._options.settings())

    def __repr__(self) -> str:
        return f"Graph(inputs={[each.name for each in self.inputs]}, outputs={[each.name for each in self.outputs]})"

    def _repr_svg_(self) -> str:
        from ._notebook import graph_as_svg  # Only a notebook needs this module.

        return graph_as_svg(json.loads(self._graph.describe()))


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
    allow_missing_ops: bool = False,
    weights: str | None = None,
    normalize: bool = False,
    saved_by: str | None = None,
) -> _native.LoadOptions:
    count = 0 if threads is None else checked_integer(threads, "threads", bits=32)
    narrowest = "float32" if precision is None else checked_text(precision, "precision")
    rounded = None if weights is None else checked_text(weights, "weights")
    version = None if saved_by is None else checked_text(saved_by, "saved_by")
    of_runs = checked_device(device) or "cpu", count, bool(optimize), narrowest, bool(tune)
    return _native.LoadOptions(*of_runs, bool(allow_missing_ops), rounded, bool(normalize), version)


def load(
    source: Source,
    device: Any = "cpu",
    threads: int | None = None,
    optimize: bool = True,
    precision: str | None = None,
    tune: bool = False,
    *,
    allow_missing_ops: bool = False,
    weights: str | None = None,
    normalize: bool = False,
    saved_by: str | None = None,
) -> Graph:
    """Verify and read a SameDiff graph, an ONNX model, a DL4J network or a SystemML plan.

    The source is a path, bytes, a file that is open in binary mode, or an onnx.ModelProto.
    `device` is "cpu", "cuda" or "cuda:N". Without `optimize`, the graph runs node by node. `precision` is what
    float32 matmuls and convolutions may use: "bfloat16", and on CUDA "float16", "float8" or "tf32". With `tune`, CUDA
    times its libraries' algorithms for each new shape, and keeps the choices on disk. With `allow_missing_ops`, a graph
    with ops that are not supported still loads, and a run fails only if it needs one of them. `weights` rounds the
    large weights of matmuls, convolutions and embeddings to "int8", "int4", "float16" or "bfloat16".

    With `normalize`, a DL4J network applies its zip's normalizer. `saved_by` is a version of DL4J, such as
    "1.0.0-beta7", for a zip that does not show how its weights are laid out.
    """
    encoded, is_path = path_or_contents(source)
    options = load_options(device, threads, optimize, precision, tune, allow_missing_ops, weights, normalize, saved_by)
    return Graph(_native.load(encoded, is_path, options), options)
