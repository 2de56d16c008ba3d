"""Turns the rows of an Arrow batch into a graph's feeds. Nothing here loops over rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .._native import Error
from ._feeds import Feed, InvalidRowError, Shape, shapes_for

Indices = NDArray[np.int64]

SOUND, RAGGED, HOLDS_NULL, IS_NULL = range(4)
FAULTS = {
    RAGGED: "expected inner arrays of one length, got several lengths",
    HOLDS_NULL: "expected a value for each element, got a null",
    IS_NULL: "expected a value, got a null",
}


def _any_between(flags: Any, starts: Indices, ends: Indices) -> Any:
    positions = np.flatnonzero(flags)
    return np.searchsorted(positions, starts) < np.searchsorted(positions, ends)


def _zero(kind: pa.DataType) -> pa.Scalar:
    return pa.scalar(0, kind) if pa.types.is_decimal(kind) else pa.scalar(0).cast(kind)


def _as_integers(decimals: NDArray[Any], feed: Feed) -> NDArray[Any]:
    limits = np.iinfo(np.uint64 if feed.input.dtype == np.uint64 else np.int64)
    integers = np.frompyfunc(int, 1, 1)(decimals)
    if (lost := decimals[(integers != decimals) | (integers < limits.min) | (integers > limits.max)]).size:
        raise Error(str(feed.invalid(f"expected a whole number that {limits.dtype} holds, got {lost[0]:f}")))
    exact: NDArray[Any] = integers.astype(limits.dtype)
    return exact


class _Cells:
    """Holds one column. Each row's elements are a slice of `elements`."""

    def __init__(self, array: pa.Array, feed: Feed) -> None:
        self._feed, depth = feed, feed.depth
        self.faults = np.full(len(array), SOUND)
        self.sizes: list[Indices] = []
        starts = np.arange(len(array))
        ends = starts + 1
        for level in range(depth + 1):
            if array.null_count:
                has_null = _any_between(array.is_null().to_numpy(zero_copy_only=False), starts, ends)
                self.faults = np.maximum(self.faults, has_null * (HOLDS_NULL if level else IS_NULL))
            if level < depth:
                offsets = array.offsets.to_numpy() if len(array) else np.zeros(1, np.int64)
                lengths = np.diff(offsets)
                self.sizes.append(np.append(lengths, 0)[starts] * (starts < ends))
                self.faults = np.maximum(self.faults, _any_between(np.diff(lengths), starts, ends - 1) * RAGGED)
                starts, ends, array = offsets[starts], offsets[ends], array.values
        self._starts = starts
        self._holds_decimals = pa.types.is_decimal(array.type)
        # With nulls left in, integers would become floats.
        filled = array.fill_null(_zero(array.type)) if array.null_count else array
        self._elements = filled.to_numpy(zero_copy_only=False)

    def take(self, rows: Indices, shape: Shape) -> NDArray[Any]:
        taken = sliding_window_view(self._elements, math.prod(shape))[self._starts[rows]].reshape(len(rows), *shape)
        if self._holds_decimals:
            return _as_integers(taken, self._feed)
        return taken.astype(str) if taken.dtype == object else taken


class Rows:
    """Rows are of one kind if they have the same shapes, and so can share a run, or have the same fault."""

    def __init__(self, feeds: Sequence[Feed], batch: pa.RecordBatch, handle_invalid: str) -> None:
        self._feeds = feeds
        self._columns = [_Cells(batch.column(feed.position), feed) for feed in feeds]
        traits = np.stack([each for cells in self._columns for each in (cells.faults, *cells.sizes)], axis=1)
        _, examples, kinds = np.unique(traits, axis=0, return_index=True, return_inverse=True)
        self.kinds: Indices = kinds.reshape(-1)
        self._shapes: dict[int, list[Shape]] = {}
        for kind in np.argsort(examples).tolist():
            try:
                self._shapes[kind] = self._shapes_of(examples[kind])
            except InvalidRowError:
                if handle_invalid == "error":
                    raise
        self.is_valid = np.isin(self.kinds, list(self._shapes))

    def _shapes_of(self, row: int) -> list[Shape]:
        for feed, cells in zip(self._feeds, self._columns, strict=True):
            if cells.faults[row] != SOUND:
                raise feed.invalid(FAULTS[cells.faults[row]])
        return shapes_for(self._feeds, [tuple(int(sizes[row]) for sizes in cells.sizes) for cells in self._columns])

    @property
    def valid_kinds(self) -> int:
        return len(self._shapes)

    def by_kind(self, start: int, end: int) -> list[Indices]:
        """Group the valid rows of a range."""
        rows = start + np.flatnonzero(self.is_valid[start:end])
        rows = rows[np.argsort(self.kinds[rows], kind="stable")]
        return np.split(rows, np.flatnonzero(np.diff(self.kinds[rows])) + 1) if len(rows) else []

    def take(self, rows: Indices) -> dict[str, NDArray[Any]]:
        """The rows must be of one kind."""
        columns = zip(self._feeds, self._columns, self._shapes[self.kinds[rows[0]]], strict=True)
        return {feed.input.name: cells.take(rows, shape) for feed, cells, shape in columns}
