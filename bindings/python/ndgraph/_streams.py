"""Sends a thread's GPU work to a CUDA stream of the caller's."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from . import _native
from ._checks import checked_device, checked_integer
from ._native import Error

LEGACY_STREAM = 1  # This is also DLPack's number for it.

_entered = threading.local()


def current_stream(gpu: int) -> int:
    """Return the handle of the stream that takes this thread's work on a GPU."""
    streams: dict[str, int] = getattr(_entered, "streams", {})
    return streams.get(f"cuda:{gpu}") or LEGACY_STREAM


def _handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = checked_integer(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)), "stream")
    if handle < 0:
        raise Error(f"stream: expected a CUDA stream or its handle, got {handle}")
    return handle


@contextlib.contextmanager
def on_stream(stream: Any, device: Any = "cuda") -> Iterator[None]:
    """Inside this block, queue the thread's work on a stream of PyTorch or CuPy, or on the one that has a handle.

    If the stream is being captured, the work joins that CUDA graph.
    """
    name, handle, outer = checked_device(device) or "cuda", _handle_of(stream), getattr(_entered, "streams", {})
    _native.enter_stream(name, handle)
    try:
        _entered.streams = {**outer, name if ":" in name else f"{name}:0": handle}
        yield
    finally:
        _entered.streams = outer
        _native.leave_stream()
