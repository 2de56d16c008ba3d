"""Gives the PySpark stages and the JVM's one interface, so that each test covers both."""

import json
from pathlib import Path

from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql import DataFrame

import ndgraph
from ndgraph.spark import GraphEstimator, GraphTransformer


class PythonStages:
    transformer, estimator = GraphTransformer, GraphEstimator

    def reloaded(self, estimator, data, folder):
        """The stage goes through a pipeline that is saved both before and after it is fitted."""
        Pipeline(stages=[estimator]).save(str(folder / "unfitted"))
        Pipeline.load(str(folder / "unfitted")).fit(data).save(str(folder / "fitted"))
        return PipelineModel.load(str(folder / "fitted"))


class JvmStage:
    def __init__(self, stage):
        self.stage = stage

    def transform(self, data):
        return DataFrame(self.stage.transform(data._jdf), data.sparkSession)

    def fit(self, data):
        return JvmStage(self.stage.fit(data._jdf))

    def getGraph(self):
        return ndgraph.load(self.stage.getGraph().toBytes())

    def getPrecision(self):
        return self.stage.getPrecision()

    @property
    def losses(self):
        return list(self.stage.losses())


class JvmStages:
    def __init__(self, spark):
        self.jvm, self.gateway = spark._jvm, spark.sparkContext._gateway

    def _array(self, kind, items):
        array = self.gateway.new_array(kind, len(items))
        for index, item in enumerate(items):
            array[index] = item
        return array

    def _converted(self, name, value):
        if name == "configuration":
            return json.dumps(value)
        if isinstance(value, dict):
            ordered = self.jvm.java.util.LinkedHashMap()
            ordered.update(value)
            return ordered
        if isinstance(value, list):
            return self._array(self.jvm.String, value)
        return str(value) if isinstance(value, Path) else value

    def _configured(self, stage, graph, params):
        if isinstance(graph, ndgraph.Graph):
            stage.setGraph(self.jvm.org.ndgraph.Graph.load(graph.to_bytes()))
        else:
            stage.setGraph(self.jvm.java.io.File(str(graph)).toPath())
        for name, value in params.items():
            getattr(stage, f"set{name[0].upper()}{name[1:]}")(self._converted(name, value))
        return JvmStage(stage)

    def transformer(self, graph, **params):
        return self._configured(self.jvm.org.ndgraph.spark.GraphTransformer(), graph, params)

    def estimator(self, graph, **params):
        return self._configured(self.jvm.org.ndgraph.spark.GraphEstimator(), graph, params)

    def reloaded(self, estimator, data, folder):
        ml = self.jvm.org.apache.spark.ml
        ml.Pipeline().setStages(self._array(ml.PipelineStage, [estimator.stage])).save(str(folder / "unfitted"))
        ml.Pipeline.load(str(folder / "unfitted")).fit(data._jdf).save(str(folder / "fitted"))
        return JvmStage(ml.PipelineModel.load(str(folder / "fitted")))
