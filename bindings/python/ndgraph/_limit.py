"""Sets deadlines for runs, and cancels them from another thread."""

from typing import Self

from . import _native
from ._checks import checked_number


class Limit:
    """Inside `with limit:`, this thread's runs fail with an Error once the time is up or cancel has been called.

    The seconds count from the limit's making. A run stops between its steps. Several threads may share one limit.
    """

    def __init__(self, timeout: float | None = None) -> None:
        self._limit = _native.Limit(float("inf") if timeout is None else checked_number(timeout, "timeout"))

    def cancel(self) -> None:
        """Stop the runs inside this limit. Any thread may call this."""
        self._limit.cancel()

    def __enter__(self) -> Self:
        self._limit.apply()
        return self

    def __exit__(self, *exception: object) -> None:
        self._limit.lift()
