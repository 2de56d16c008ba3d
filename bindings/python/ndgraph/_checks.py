"""Checks Python arguments, so that a wrong one is an ndgraph.Error that names it."""

import operator
import os
from typing import Any

from ._native import Error


def checked_integer(value: Any, name: str, bits: int = 64) -> int:
    try:
        integer = operator.index(value)
    except TypeError:
        raise Error(f"{name}: expected an integer, got {value!r}") from None
    if not -(1 << bits - 1) <= integer < 1 << bits - 1:
        raise Error(f"{name}: expected an integer of {bits} bits, got {integer}")
    return integer


def checked_seed(value: Any) -> int:
    return checked_integer(value, "seed", bits=65) % 2**64


def checked_number(value: Any, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise Error(f"{name}: expected a number, got {value!r}") from None


def checked_text(value: Any, name: str) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise Error(f"{name}: expected a string, got {value!r}")
    return value if value.isascii() else value.encode(errors="replace").decode()


def checked_list(value: Any, name: str) -> list[Any]:
    try:
        return list(value)
    except TypeError:
        raise Error(f"{name}: expected a list, got {value!r}") from None


def checked_path(path: Any) -> bytes:
    if not isinstance(path, str | os.PathLike) or b"\0" in os.fsencode(path):
        raise Error(f"path: expected a path, got {path!r}")
    return os.fsencode(path)


def checked_device(device: Any) -> str | None:
    """A torch.device is accepted too, since it prints as "cpu" or "cuda:N"."""
    return None if device is None else checked_text(str(device), "device")
