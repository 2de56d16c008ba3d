"""Decides which value of a graph fills which new column, and the column's type."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import types

from .._builder import Builder
from .._graph import Graph
from .._native import Error
from ._feeds import Feed

SPARK_TYPES: dict[type, types.DataType] = {
    np.bool_: types.BooleanType(),
    np.int32: types.IntegerType(),
    np.int64: types.LongType(),
    np.float32: types.FloatType(),
    np.float64: types.DoubleType(),
    np.str_: types.StringType(),
}


@dataclass(frozen=True)
class Output:
    value: str
    column: str
    element: type
    depth: int
    is_vector: bool  # Such a column is a flat array until Spark converts it.

    @property
    def field(self) -> types.StructField:
        whole = SPARK_TYPES[self.element]
        for _ in range(self.depth):
            whole = types.ArrayType(whole)
        return types.StructField(self.column, whole)

    def to_arrow(self, result: NDArray[Any], rows: int) -> pa.Array:
        if result.shape[:1] != (rows,) or not (self.is_vector or result.ndim == self.depth + 1):
            raise Error(
                f"output {self.value!r}, for column {self.column!r}: expected a result of rank {self.depth + 1} for "
                f"{rows} rows, got the shape {list(result.shape)}"
            )
        shape = (rows, math.prod(result.shape[1:])) if self.is_vector else result.shape
        array = pa.array(result.astype(self.element, copy=False).reshape(-1))
        for axis in range(self.depth, 0, -1):
            offsets = pa.array(np.arange(math.prod(shape[:axis]) + 1) * shape[axis], pa.int32())
            array = pa.ListArray.from_arrays(offsets, array, pa.list_(pa.field("element", array.type)))
        return array

    def no_rows(self) -> pa.Array:
        return self.to_arrow(np.empty([0] * (self.depth + 1), self.element), 0)


def _zeros_for(feed: Feed) -> NDArray[Any]:
    sizes = (1,) * (feed.depth + 1) if feed.input.shape is None else feed.input.shape
    return np.zeros([size if isinstance(size, int) else 1 for size in sizes], feed.input.dtype)


def _dtype_and_rank(graph: Graph, builder: Builder, value: str, feeds: Sequence[Feed]) -> tuple[np.dtype[Any], int]:
    symbol = builder[value]
    if symbol.dtype is not None and symbol.ndim is not None:
        return symbol.dtype, symbol.ndim
    try:
        result = graph.run({feed.input.name: _zeros_for(feed) for feed in feeds}, value)[value]
    except Error as error:
        raise Error(f"output {value!r} has no declared type, and a run on zeros to find it failed: {error}") from None
    return result.dtype, result.ndim


def plan_outputs(
    graph: Graph, columns: Mapping[str, str], vectors: Collection[str], feeds: Sequence[Feed], taken: Sequence[str]
) -> list[Output]:
    if not columns:
        raise Error("outputs: expected a new column for at least one of the graph's values")
    if unknown := [name for name in vectors if name not in columns.values()]:
        raise Error(f"vectorCols: expected some of {list(columns.values())}, got {unknown}")
    builder = Builder(graph)
    outputs: list[Output] = []
    for value, column in columns.items():
        if column in taken or any(column == each.column for each in outputs):
            raise Error(f"column {column!r}, for output {value!r}: it exists already")
        dtype, rank = _dtype_and_rank(graph, builder, value, feeds)
        if rank == 0:
            raise Error(f"output {value!r}, for column {column!r}: it is one number, and has no axis for the rows")
        if dtype == np.uint64 or (column in vectors and dtype.kind == "U"):
            raise Error(f"output {value!r}, for column {column!r}: Spark has no such column of {dtype.name}")
        element = next(each for each in SPARK_TYPES if np.can_cast(dtype, each))
        is_vector = column in vectors
        outputs.append(Output(value, column, *((np.float64, 1) if is_vector else (element, rank - 1)), is_vector))
    return outputs
