"""How much of a device's memory the engine holds, and a cap on that."""

from typing import Any, NamedTuple

from . import _native
from ._checks import checked_device, checked_integer


class MemoryUse(NamedTuple):
    """Bytes of the arrays, arenas and workspaces that the engine has allocated."""

    cap: int | None
    live: int
    peak: int  # Of live, since a cap was last set.
    cached: int  # Free, and kept for reuse.


def memory_use(device: Any = "cpu") -> MemoryUse:
    cap, *figures = _native.memory_use(checked_device(device) or "cpu")
    return MemoryUse(cap or None, *figures)


def set_memory_cap(size: int | None, device: Any = "cpu") -> None:
    """Make a call fail if it would take the live bytes past this size. None or 0 lifts the cap."""
    _native.set_memory_cap(0 if size is None else checked_integer(size, "size"), checked_device(device) or "cpu")


def trim_memory(device: Any = "cpu") -> None:
    """Give what is cached back to the system."""
    _native.trim_memory(checked_device(device) or "cpu")
