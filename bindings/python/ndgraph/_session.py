"""Runs a graph step by step, and keeps its state between the steps."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _native
from ._checks import checked_integer, checked_text
from ._dtypes import dtype_number
from ._native import Error
from ._runs import NamedArrays, Profile, lent_outputs, named_results, profiled_steps, value_names


class Session:
    """A session comes from Graph.session. Threads that use one take turns, and a failed step leaves it as it was."""

    def __init__(self, session: _native.Session, convert_feeds: Callable[[Any], NamedArrays]) -> None:
        self._session = session
        self._feeds = convert_feeds

    @property
    def length(self) -> int:
        """This is the length of the longest sequence."""
        return self._session.length()

    @property
    def lengths(self) -> list[int]:
        """The list has each sequence's own length, and is empty before the first step."""
        return self._session.lengths()

    def run(
        self,
        feeds: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | str | None = None,
        *,
        out: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Take a step, with the arguments of Graph.run. Feed only what is new: the session makes masks and positions.

        With no output named, the results are the graph's outputs that are not state.
        """
        return named_results(self._session.run(self._feeds(feeds), value_names(outputs), lent_outputs(out)))

    def profile(
        self,
        feeds: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | str | None = None,
        trace: str | os.PathLike[str] | None = None,
    ) -> Profile:
        """Take a step, and time its kernels as Graph.profile does."""
        return profiled_steps(self._session, self._feeds(feeds), outputs, trace)

    def truncate(self, length: int) -> None:
        """Cut each sequence back to at most this length."""
        self._session.truncate(checked_integer(length, "length"))

    def reset(self) -> None:
        """Forget all the steps."""
        self._session.reset()

    def copy(self) -> "Session":
        """Return a session that goes on from the same state, apart from this one."""
        return Session(self._session.copy(), self._feeds)

    def state(self) -> dict[str, Any]:
        """Return copies of the state, under the names of its inputs. Feeding them to a new session restores it."""
        return named_results(self._session.state())

    def __copy__(self) -> "Session":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Session":
        return self.copy()

    def __repr__(self) -> str:
        return f"Session(lengths={self.lengths})"


def native_session(session: Any) -> _native.Session:
    if not isinstance(session, Session):
        raise Error(f"session: expected a Session, as Graph.session gives, got {type(session).__name__}")
    return session._session


def session_options(state: Any, capacity: Any, cache_dtype: Any) -> _native.SessionOptions:
    if state is not None and not isinstance(state, Mapping):
        raise Error(f"state: expected a dict from inputs' names to outputs' names, got {type(state).__name__}")
    pairs = [(checked_text(past, "state"), checked_text(present, "state")) for past, present in (state or {}).items()]
    greatest = 0 if capacity is None else checked_integer(capacity, "capacity")
    if capacity is not None and greatest < 1:
        raise Error(f"capacity: expected 1 or more, got {greatest}")
    try:
        number = 0 if cache_dtype is None else dtype_number(cache_dtype)
    except Error as error:
        raise Error(f"cache_dtype: {error}") from None
    return _native.SessionOptions(pairs, greatest, number)
