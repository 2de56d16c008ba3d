"""Runs and trains ND4J/SameDiff graphs, ONNX models and single ops, on the CPU or an NVIDIA GPU."""

import importlib
import threading
from types import ModuleType

from . import _native, ops, training
from ._array import NDArray, asarray, load_array, load_arrays, save_array, save_arrays
from ._builder import Builder, Symbol, vjp
from ._custom import ArrayType, check_op, kernel, load_plugin, op
from ._execute import execute
from ._generation import generate
from ._graph import Graph, ValueInfo, load
from ._limit import Limit
from ._memory import MemoryUse, memory_use, set_eviction_policy, set_memory_cap, trim_memory
from ._native import Error
from ._process import get_threads, seed, set_threads, synchronize
from ._runs import Profile, Step
from ._session import Session
from ._streams import on_stream
from ._trainer import Trainer

# Python runs signal handlers on its main thread alone.
if threading.current_thread() is threading.main_thread():
    _native.watch_signals()

__version__ = _native.version()
__all__ = [
    "ArrayType",
    "Builder",
    "Error",
    "Graph",
    "Limit",
    "MemoryUse",
    "NDArray",
    "Profile",
    "Session",
    "Step",
    "Symbol",
    "Trainer",
    "ValueInfo",
    "asarray",
    "check_op",
    "execute",
    "generate",
    "get_threads",
    "kernel",
    "load",
    "load_array",
    "load_arrays",
    "load_plugin",
    "memory_use",
    "on_stream",
    "op",
    "ops",
    "save_array",
    "save_arrays",
    "seed",
    "set_eviction_policy",
    "set_memory_cap",
    "set_threads",
    "synchronize",
    "training",
    "trim_memory",
    "vjp",
]


def __getattr__(name: str) -> ModuleType:
    # Most programs need none of these modules, so each is imported only when it is asked for.
    if name in ("array_api", "onnx_backend", "onnxruntime", "spark", "torch"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
