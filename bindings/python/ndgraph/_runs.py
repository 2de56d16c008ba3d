"""Converts the arguments and results that a graph's runs and a session's have in common."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import _native
from ._array import NDArray
from ._checks import checked_list, checked_text
from ._conversion import lent
from ._native import Error

NamedArrays = list[tuple[str, _native.Array]]


@dataclass(frozen=True)
class Step:
    """A step is one kernel of a run. A fused step has the name of one of its nodes."""

    node: str
    op: str
    kernel: str
    results: str
    seconds: float


class Profile(list[Step]):
    """A profile is the list of a run's steps, in order. A notebook shows the slowest as a table."""

    def _repr_html_(self) -> str:
        from ._notebook import profile_as_html  # Only a notebook needs this module.

        return profile_as_html(self)


def value_names(given: Any, argument: str = "outputs") -> list[str]:
    if given is None:
        return []
    names = [given] if isinstance(given, str) else checked_list(given, argument)
    return [checked_text(name, argument) for name in names]


def lent_outputs(out: Any) -> NamedArrays:
    if out is None:
        return []
    if not isinstance(out, dict | Mapping):
        raise Error(f"out: expected a dict from names to arrays, got {type(out).__name__}")
    return [(checked_text(name, "out"), lent(array, f"out {name!r}")) for name, array in out.items()]


def named_results(results: NamedArrays) -> dict[str, Any]:
    return {name: _native.to_python(value, NDArray) for name, value in results}


def as_onnx_gives(result: Any) -> Any:
    """ONNX's tools give NumPy's arrays, with text as objects."""
    if isinstance(result, list):
        return [as_onnx_gives(each) for each in result]
    if not isinstance(result, NDArray):
        return result
    array = result.numpy()
    return array.astype(object) if array.dtype.kind == "U" else array


def profiled_steps(runner: _native.Graph | _native.Session, feeds: NamedArrays, outputs: Any, trace: Any) -> Profile:
    path = (
        None if trace is None else checked_text(os.fspath(trace) if isinstance(trace, os.PathLike) else trace, "trace")
    )
    events = json.loads(runner.profile(feeds, value_names(outputs), path))["traceEvents"]
    return Profile(Step(each["name"], **each["args"], seconds=each["dur"] / 1e6) for each in events)
