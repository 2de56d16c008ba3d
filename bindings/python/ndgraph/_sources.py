"""Turns what a graph may be loaded from into a path or bytes."""

import io
import os
from typing import Any, Protocol

from ._native import Error


class Message(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


class BinaryFile(Protocol):
    def read(self) -> bytes: ...


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | Message | BinaryFile


def _path_behind(file: Any) -> bytes | None:
    """A plain file that has not been read yet is loaded by its path, so that the external data beside it is found."""
    if not isinstance(file, io.BufferedReader | io.FileIO) or not isinstance(file.name, str | bytes | os.PathLike):
        return None
    try:
        is_same = file.tell() == 0 and os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
    except (AttributeError, OSError, ValueError):  # An archive's member, a pipe or a deleted file must be read.
        return None
    return os.fsencode(file.name) if is_same else None


def path_or_contents(source: Any) -> tuple[bytes, bool]:
    """Return the bytes of a path or of a file, and whether they are a path."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), False
    if isinstance(source, str | os.PathLike) and b"\0" not in os.fsencode(source):
        return os.fsencode(source), True
    if isinstance(source, io.TextIOBase):
        raise Error("source: expected a file that is open in binary mode, as with 'rb', got one in text mode")
    if (path := _path_behind(source)) is not None:
        return path, True
    if hasattr(source, "SerializeToString"):
        try:
            return source.SerializeToString(), False
        except Exception as error:  # Each of protobuf's implementations has its own class for a message past 2 GiB.
            raise Error(f"source: {error}; save the model with external data, and load it by its path") from error
    if hasattr(source, "read"):
        try:
            return bytes(source.read()), False
        except (OSError, TypeError, ValueError) as error:
            raise Error(f"source: cannot read bytes from the file: {error}") from error
    raise Error(f"source: expected a path or bytes, a binary file or an onnx.ModelProto, got {source!r}")
