"""Decides which column feeds which input of a graph, and what shape a row must have."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql

from .._graph import Graph, ValueInfo
from .._native import Error

Shape = tuple[int, ...]


class InvalidRowError(Error):
    """This marks a row that the parameter handleInvalid decides about."""


@dataclass(frozen=True)
class Feed:
    input: ValueInfo
    column: str
    position: int  # This is the position of the column that holds the elements.
    depth: int  # This is how deep the column's arrays nest.

    @property
    def row_sizes(self) -> tuple[int | str, ...] | None:
        return None if self.input.shape is None else self.input.shape[1:]

    def invalid(self, problem: str) -> InvalidRowError:
        return InvalidRowError(f"column {self.column!r}, for input {self.input.name!r}: {problem}")

    def shape_for(self, given: Shape) -> Shape:
        """A flat row fills any shape that has at most one free size."""
        if self.row_sizes is None:
            return given
        fixed = [size for size in self.row_sizes if isinstance(size, int)]
        count = math.prod(given)
        if len(given) == len(self.row_sizes):
            # Inside an empty array, no size can be seen.
            seen = given.index(0) + 1 if 0 in given else len(given)
            shape = (*given[:seen], *(size if isinstance(size, int) else 0 for size in self.row_sizes[seen:]))
        else:
            shape = tuple(
                size if isinstance(size, int) else count // (math.prod(fixed) or 1) for size in self.row_sizes
            )
        agrees = all(isinstance(size, str) or size == got for size, got in zip(self.row_sizes, shape, strict=True))
        if not agrees or math.prod(shape) != count:
            raise self.invalid(f"expected a row of shape [{', '.join(map(str, self.row_sizes))}], got {list(given)}")
        return shape


def shapes_for(feeds: Sequence[Feed], given: Sequence[Shape]) -> list[Shape]:
    """Sizes that the graph calls by one name must agree, in all of a row's columns."""
    shapes = [feed.shape_for(each) for feed, each in zip(feeds, given, strict=True)]
    named: dict[str, tuple[int, str]] = {}
    for feed, shape in zip(feeds, shapes, strict=True):
        for name, size in zip(feed.row_sizes or (), shape, strict=False):
            if isinstance(name, str) and (first := named.setdefault(name, (size, feed.column)))[0] != size:
                raise feed.invalid(f"expected {name} to be {first[0]}, as in column {first[1]!r}, got {size}")
    return shapes


def column_named(name: str) -> Column:
    """Quote a column's name, so that Spark reads no dot or backtick in it as syntax."""
    return sql.col("`" + name.replace("`", "``") + "`")


def numbered_name(position: int) -> str:
    """mapInArrow cannot take a name with a dot in it, or two columns of one name."""
    return f"c{position}"


def _takes_integers(declared: ValueInfo) -> bool:
    """A double would round a decimal, and the engine would then not know that it was no such integer."""
    return declared.dtype is not None and declared.dtype.kind in "biu"


def _check_type(feed: Feed, element: types.DataType, whole: types.DataType) -> None:
    def refuse(problem: str) -> Error:
        return Error(str(feed.invalid(problem)))

    if feed.input.shape == ():
        raise refuse("the input is one number, and has no axis for the rows")
    is_text = feed.input.dtype is not None and feed.input.dtype.kind == "U"
    if not isinstance(element, types.StringType if is_text else types.NumericType | types.BooleanType):
        raise refuse(f"expected {'strings' if is_text else 'numbers'} or arrays of them, got {whole.simpleString()}")
    if feed.row_sizes is None or feed.depth == len(feed.row_sizes):
        return
    if feed.depth > 1 or sum(isinstance(size, str) for size in feed.row_sizes) > 1:
        raise refuse(f"expected arrays that nest {len(feed.row_sizes)} deep, got {whole.simpleString()}")


def plan_feeds(graph: Graph, columns: Mapping[str, str], dataset: DataFrame) -> tuple[list[Feed], DataFrame]:
    """Return the feeds, and the data set with numbered columns. Columns that NumPy cannot take get converted copies."""
    if not columns:
        raise Error("inputs: expected a column for at least one of the graph's inputs")
    inputs = {each.name: each for each in graph.inputs}
    feeds: list[Feed] = []
    converted: list[Column] = []
    for name, column in columns.items():
        if name not in inputs:
            raise Error(f"the graph has no input {name!r}; its inputs are {list(inputs)}")
        if column not in dataset.columns:
            raise Error(f"there is no column {column!r} for input {name!r}; the columns are {dataset.columns}")
        whole = element = dataset.schema[column].dataType
        depth, cells, conversion = 0, column_named(column), None
        while isinstance(element, types.ArrayType):
            element, depth = element.elementType, depth + 1
        if isinstance(whole, VectorUDT):
            element, depth, conversion = types.DoubleType(), 1, sql.when(cells.isNotNull(), vector_to_array(cells))
        elif isinstance(element, types.DecimalType) and not _takes_integers(inputs[name]):
            conversion = cells.cast("array<" * depth + "double" + ">" * depth)
        position = dataset.columns.index(column) if conversion is None else len(dataset.columns) + len(converted)
        if conversion is not None:
            converted.append(conversion)
        feeds.append(Feed(inputs[name], column, position, depth))
        _check_type(feeds[-1], element, whole)
    names = map(numbered_name, range(len(dataset.columns) + len(converted)))
    return feeds, dataset.select("*", *converted).toDF(*names)
