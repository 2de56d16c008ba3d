"""Streams the tokens that a language model gives after a prompt."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from . import _native
from ._checks import checked_integer, checked_list, checked_number, checked_seed
from ._graph import Graph, native_graph
from ._native import Error
from ._session import Session, native_session

NO_TOKEN = -1  # This is NDG_NO_TOKEN.


class _Tokens(Iterator[Any]):
    """A generator would end at its first exception. This goes on after a step that was cancelled."""

    def __init__(self, generation: _native.Generation, is_batch: bool) -> None:
        self._generation = generation
        self._is_batch = is_batch

    def __next__(self) -> Any:
        tokens = self._generation.next()
        if tokens is None:
            raise StopIteration
        return [None if each == NO_TOKEN else each for each in tokens] if self._is_batch else tokens[0]


def _plain(value: Any) -> Any:
    """Turn any library's array into Python's lists and numbers."""
    return value.tolist() if hasattr(value, "tolist") else value


def _entries(given: Any, name: str) -> list[Any]:
    if isinstance(given, str | bytes | Mapping):
        raise Error(f"{name}: expected token ids, got {type(given).__name__}")
    return [_plain(each) for each in checked_list(_plain(given), name)]


def _token_ids(given: Any, name: str) -> list[int]:
    entries = _entries(given, name)
    if any(isinstance(each, bool) for each in entries):
        raise Error(f"{name}: expected token ids, got booleans")
    return [checked_integer(each, name) for each in entries]


def generate(
    graph: Graph,
    prompt_ids: Any,
    max_tokens: int = 64,
    *,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    stop: int | Iterable[int] | None = None,
    session: Session | None = None,
    feeds: Mapping[str, Any] | None = None,
) -> Iterator[Any]:
    """Return an iterator over the ids of the tokens that follow a prompt. Each is computed when it is asked for.

    The prompt is a list or an array of token ids. A list of prompts, or a matrix, is a batch. Each item is then a list
    with a token for each sequence, or None for one that has ended.

    The likeliest token is taken, unless `temperature`, `top_k` or `top_p` asks for sampling. A sequence ends after
    `max_tokens`, or once it has given a token of `stop`. A `session` is continued, and then holds the prompt and each
    token that was given. `feeds` has the graph's other inputs, such as an encoder's result.
    """
    model = native_graph(graph, "graph")
    entries = _entries(prompt_ids, "prompt_ids")
    is_batch = bool(entries) and isinstance(entries[0], Iterable)
    prompts = [_token_ids(each, "prompt_ids") for each in (entries if is_batch else [entries])]
    options = _native.GenerationOptions(
        checked_integer(max_tokens, "max_tokens"),
        None if temperature is None else checked_number(temperature, "temperature"),
        0 if top_k is None else checked_integer(top_k, "top_k"),
        None if top_p is None else checked_number(top_p, "top_p"),
        None if seed is None else checked_seed(seed),
        [] if stop is None else _token_ids(stop if isinstance(_plain(stop), Iterable) else [stop], "stop"),
        None if session is None else native_session(session),
        graph._feeds(feeds),
    )
    return _Tokens(_native.Generation(model, prompts, options), is_batch)
