"""The transformer and the estimator share this: a graph, its columns, and saving both."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Self, cast

from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLWritable

from .._checks import checked_integer, checked_list, checked_text
from .._graph import Graph, load
from .._native import Error
from ._broadcast import DriverModel
from ._folder import Folder

GRAPH_FILE = "graph.fb"

Source = Graph | str | os.PathLike[str] | bytes
Check = Callable[[Any, str], Any]


def param(name: str, doc: str, check: Check) -> "Param[Any]":
    return Param(Params._dummy(), name, doc, lambda value: check(value, name))


def column_map(value: Any, name: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise Error(f"{name}: expected a dict from the graph's names to columns, got {value!r}")
    return {checked_text(key, name): checked_text(column, name) for key, column in value.items()}


def column_list(value: Any, name: str) -> list[str]:
    return [checked_text(each, name) for each in ([value] if isinstance(value, str) else checked_list(value, name))]


def positive(value: Any, name: str) -> int:
    if (count := checked_integer(value, name, bits=32)) < 1:
        raise Error(f"{name}: expected 1 or more, got {count}")
    return count


def one_of(*choices: str) -> Check:
    def check(value: Any, name: str) -> Any:
        if value not in choices:
            raise Error(f"{name}: expected one of {list(choices)}, got {value!r}")
        return value

    return check


class _Writer(DefaultParamsWriter):
    instance: "GraphStage"

    def saveImpl(self, path: str) -> None:
        # The metadata comes last, so that a stage that was cut short does not load.
        Folder(self.sparkSession, path).write(GRAPH_FILE, self.instance.getGraph())
        super().saveImpl(path)


class _Reader(DefaultParamsReader[Any]):
    def load(self, path: str) -> Any:
        stage = super().load(path)
        if not isinstance(stage, self.cls):
            raise Error(f"{path}: expected a {self.cls.__name__}, got a {type(stage).__name__}")
        return cast(GraphStage, stage).setGraph(Folder(self.sparkSession, path).read(GRAPH_FILE))


class GraphStage(Params, MLReadable[Any], MLWritable):
    inputs = param("inputs", "for each of the graph's inputs, the column that feeds it", column_map)
    outputs = param("outputs", "for some of the graph's values, the new column that gets it", column_map)
    vectorCols = param("vectorCols", "the new columns that are to hold MLlib's vectors", column_list)
    batchSize = param("batchSize", "the rows of one run, or of one training step on all partitions", positive)
    handleInvalid = param(
        "handleInvalid",
        "for a null or misshapen row: error, skip, or keep it with nulls",
        one_of("error", "skip", "keep"),
    )
    precision = param(
        "precision",
        "the narrowest type of matmuls and convolutions",
        one_of("float32", "tf32", "bfloat16", "float16", "float8"),
    )

    def __init__(self) -> None:
        super().__init__()
        self._driver_model: DriverModel | None = None
        self._setDefault(inputs={}, outputs={}, vectorCols=[], batchSize=32, handleInvalid="error", precision="float32")

    def setParams(self, *, graph: Source | None = None, **values: Any) -> Self:
        """None leaves a parameter as it is."""
        if unknown := [name for name in values if not hasattr(self, name) or not self.hasParam(name)]:
            raise Error(f"expected some of the parameters {[each.name for each in self.params]}, got {unknown}")
        self._set(**{name: value for name, value in values.items() if value is not None})
        return self if graph is None else self.setGraph(graph)

    def setGraph(self, graph: Source) -> Self:
        """A path is read at once, on the driver alone."""
        self._driver_model = DriverModel(graph if isinstance(graph, Graph) else load(graph))
        return self

    def getGraph(self) -> Graph:
        return self._required_model().graph

    def setInputs(self, value: Mapping[str, str]) -> Self:
        return self.setParams(inputs=value)

    def setOutputs(self, value: Mapping[str, str]) -> Self:
        return self.setParams(outputs=value)

    def setBatchSize(self, value: int) -> Self:
        return self.setParams(batchSize=value)

    def setHandleInvalid(self, value: str) -> Self:
        return self.setParams(handleInvalid=value)

    def setPrecision(self, value: str) -> Self:
        return self.setParams(precision=value)

    def getInputs(self) -> dict[str, str]:
        return dict(self.getOrDefault(self.inputs))

    def getOutputs(self) -> dict[str, str]:
        return dict(self.getOrDefault(self.outputs))

    def getBatchSize(self) -> int:
        return int(self.getOrDefault(self.batchSize))

    def getHandleInvalid(self) -> str:
        return str(self.getOrDefault(self.handleInvalid))

    def getPrecision(self) -> str:
        return str(self.getOrDefault(self.precision))

    def _required_model(self) -> DriverModel:
        if self._driver_model is None:
            raise Error(f"graph: {self.uid} has none; give it a path, bytes or a Graph")
        return self._driver_model

    def write(self) -> _Writer:
        self._required_model()  # A missing graph must fail before an overwrite deletes anything.
        return _Writer(self)

    @classmethod
    def read(cls) -> _Reader:
        return _Reader(cls)  # type: ignore[arg-type]
