"""Runs and trains ND4J/SameDiff graphs, ONNX models and single ops, on the CPU or an NVIDIA GPU."""

import importlib
from types import ModuleType

from . import _native, ops, training
from ._array import NDArray, asarray
from ._builder import Builder, Symbol, vjp
from ._calls import execute
from ._graph import Graph, Step, ValueInfo, load
from ._native import Error
from ._process import get_threads, seed, set_threads, synchronize
from ._trainer import Trainer

__version__ = _native.version()
__all__ = [
    "Builder",
    "Error",
    "Graph",
    "NDArray",
    "Step",
    "Symbol",
    "Trainer",
    "ValueInfo",
    "asarray",
    "execute",
    "get_threads",
    "load",
    "ops",
    "seed",
    "set_threads",
    "synchronize",
    "training",
    "vjp",
]


def __getattr__(name: str) -> ModuleType:
    # It needs the onnx package, so it is imported only when it is asked for.
    if name == "onnx_backend":
        return importlib.import_module(".onnx_backend", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
