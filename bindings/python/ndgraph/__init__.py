"""Runs ND4J/SameDiff graphs, and single ops, on the CPU or an NVIDIA GPU."""

from . import _native, ops
from ._array import NDArray, asarray
from ._calls import execute
from ._graph import Graph, ValueInfo, load
from ._native import Error
from ._process import get_threads, seed, set_threads, synchronize

__version__ = _native.version()
__all__ = [
    "Error",
    "Graph",
    "NDArray",
    "ValueInfo",
    "asarray",
    "execute",
    "get_threads",
    "load",
    "ops",
    "seed",
    "set_threads",
    "synchronize",
]
