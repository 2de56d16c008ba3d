"""Offers ONNX Runtime's Python interface, so that its programs run after `import ndgraph.onnxruntime as ort`."""

import enum
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._array import can_use
from ._graph import Graph, ValueInfo, load
from ._limit import Limit
from ._native import version
from ._runs import as_onnx_gives
from ._sources import Source

__version__ = version()
__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
GPU_PROVIDERS = (CUDA, "TensorrtExecutionProvider")
ELEMENT_NAMES = {"float32": "float", "float64": "double", "str": "string"}

Provider = str | tuple[str, Mapping[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    """The first level runs the graph node by node, and all the others compile it."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """The first five fields and `add_initializer` have an effect. The rest tune parts that only ONNX Runtime has."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _initializers: dict[str, Any] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        """This has no effect, since each shape gets a plan of its own anyway."""

    def add_initializer(self, name: str, value: Any) -> None:
        """Replace one of the model's weights with an array."""
        self._initializers[name] = value


class RunOptions:
    """Setting `terminate`, from any thread, stops the runs that were given these options."""

    def __init__(self) -> None:
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self._limit = Limit()
        self._is_terminated = False

    @property
    def terminate(self) -> bool:
        return self._is_terminated

    @terminate.setter
    def terminate(self, stops: bool) -> None:
        if stops:
            self._limit.cancel()
        elif self._is_terminated:
            self._limit = Limit()
        self._is_terminated = bool(stops)


@dataclass(frozen=True)
class NodeArg:
    """A type is like "tensor(float)". A size that may vary is its name, or None if the model gives it none."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]
    graph_description: str = ""


def _element(dtype: np.dtype[Any] | None) -> str:
    name = "undefined" if dtype is None else dtype.name
    return ELEMENT_NAMES.get(name, name.replace("_", ""))


def _node_arg(value: ValueInfo) -> NodeArg:
    spelt = f"tensor({_element(value.dtype)})"
    if value.kind.startswith("map"):
        spelt = f"map({_element(value.key_dtype)},{spelt})"
    if value.kind.endswith("sequence"):
        spelt = f"seq({spelt})"
    sizes = enumerate((value.shape or ()) if value.kind == "tensor" else ())
    shape = [None if size == f"{value.name}_dim{axis}" else size for axis, size in sizes]
    return NodeArg(value.name, f"optional({spelt})" if value.optional else spelt, shape)


def get_available_providers() -> list[str]:
    """Return the providers that a session can use on this machine, the fastest first."""
    return [CUDA, CPU] if can_use("cuda") else [CPU]


def get_device() -> str:
    """Return "GPU" if there is one to use, and else "CPU"."""
    return "GPU" if can_use("cuda") else "CPU"


def set_default_logger_severity(severity: int) -> None:
    """This has no effect, since the engine logs nothing."""


def _device_for(providers: Sequence[Provider] | None, provider_options: Sequence[Mapping[str, Any]] | None) -> str:
    """As in ONNX Runtime, a provider that cannot be used gets a warning, and the next one is tried."""
    for position, provider in enumerate([providers] if isinstance(providers, str) else providers or ()):
        listed = provider_options[position] if provider_options else {}
        name, options = (provider, listed) if isinstance(provider, str) else provider
        if name == CPU:
            break
        if name in GPU_PROVIDERS and can_use(device := f"cuda:{options.get('device_id', 0)}"):
            return device
        warnings.warn(f"the provider {name!r} is not available, so the next is used, or else the CPU", stacklevel=3)
    return "cpu"


class InferenceSession:
    """Runs a model on NumPy's arrays. Any number of threads may share a session."""

    _graph: Graph

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **unused: Any,
    ) -> None:
        self._options = sess_options or SessionOptions()
        self._last_run: tuple[Mapping[str, Any], list[str]] | None = None
        self._load(path_or_bytes, _device_for(providers, provider_options))
        if initializers := getattr(self._options, "_initializers", None):
            self._graph = self._graph.with_weights(initializers)
        if self._options.optimized_model_filepath:
            self._graph.save(self._options.optimized_model_filepath)

    def _load(self, source: Source, device: str) -> None:
        optimizes = int(self._options.graph_optimization_level) != GraphOptimizationLevel.ORT_DISABLE_ALL
        self._graph = load(source, device, self._options.intra_op_num_threads or None, optimizes)
        self._outputs = [each.name for each in self._graph.outputs]
        self._device = device

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Choose the device. CUDAExecutionProvider takes the option "device_id"."""
        if (device := _device_for(providers, provider_options)) != self._device:
            self._load(self._graph.to_bytes(), device)

    @property
    def graph(self) -> Graph:
        """This is the graph that the session runs, for all that ONNX Runtime's interface lacks."""
        return self._graph

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(each) for each in self._graph.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(each) for each in self._graph.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        said = self._graph.metadata
        texts = (said.get(key, "") for key in ("producer", "graph_name", "domain", "description"))
        producer, name, domain, description = texts
        return ModelMetadata(
            producer, name, domain, description, said.get("version", 0), said.get("metadata_props", {})
        )

    def get_providers(self) -> list[str]:
        return [CPU] if self._device == "cpu" else [CUDA, CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {
            name: {} if name == CPU else {"device_id": self._device[len("cuda:") :]} for name in self.get_providers()
        }

    def get_session_options(self) -> SessionOptions:
        return self._options

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Return the named outputs, or with None all of them. A sequence is a list, and a map a dict."""
        names = list(output_names or self._outputs)
        if self._options.enable_profiling:
            self._last_run = input_feed, names
        if run_options is None:
            results = self._graph.run(input_feed, names)
        else:
            with run_options._limit:
                results = self._graph.run(input_feed, names)
        return [as_onnx_gives(results[name]) for name in names]

    def end_profiling(self) -> str:
        """Time the steps of the latest run once more, write them as a Chrome trace, and return the file's name."""
        if self._last_run is None:
            return ""
        path = f"{self._options.profile_file_prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        self._graph.profile(*self._last_run, trace=path)
        self._last_run = None
        return path
