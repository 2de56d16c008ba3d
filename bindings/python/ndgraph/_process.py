"""These settings hold for the whole process."""

import numpy as np

from . import _native
from ._checks import checked_integer, checked_seed, checked_text


def seed(value: int | np.integer, generator: str = "philox") -> None:
    """Restart the random stream. With generator="nd4j", it is the stream that ND4J gives for this seed."""
    _native.seed(checked_seed(value), checked_text(generator, "generator"))


def synchronize() -> None:
    """Wait for all queued GPU work, and raise any error that it met."""
    _native.synchronize()


def set_threads(count: int | None) -> None:
    """Set the CPU threads for ops, and for graphs that name none. None restores the default."""
    _native.set_threads(0 if count is None else checked_integer(count, "threads", bits=32))


def get_threads() -> int:
    return _native.threads()
