"""Reports how much of a device's memory the engine holds, and caps that."""

from typing import Any, NamedTuple

from . import _native
from ._checks import checked_device, checked_integer, checked_text


class MemoryUse(NamedTuple):
    """These figures count the bytes of the arrays, arenas and workspaces that the engine has allocated."""

    cap: int | None
    live: int
    peak: int  # This is the max of `live` since a cap was last set.
    cached: int  # These bytes are free, and kept for reuse.
    # The rest are for a GPU, and count from the start of the process.
    evictions: int
    uploads: int
    uploaded_bytes: int
    downloads: int
    downloaded_bytes: int


def memory_use(device: Any = "cpu") -> MemoryUse:
    cap, *figures = _native.memory_use(checked_device(device) or "cpu")
    return MemoryUse(cap or None, *figures)


def set_memory_cap(size: int | None, device: Any = "cpu") -> None:
    """Keep the live bytes to this size, or else fail. A GPU moves arrays to the host first. None or 0 lifts the cap."""
    _native.set_memory_cap(0 if size is None else checked_integer(size, "size"), checked_device(device) or "cpu")


def set_eviction_policy(policy: str, device: Any = "cuda") -> None:
    """Choose what leaves a full GPU first: "lru", which is the default, "lfu" or "fewest_evictions"."""
    _native.set_eviction_policy(checked_text(policy, "policy"), checked_device(device) or "cuda")


def trim_memory(device: Any = "all") -> None:
    """Give all that is kept only to save time back to the system. A graph's next run compiles it again."""
    _native.trim_memory(checked_device(device) or "cpu")
