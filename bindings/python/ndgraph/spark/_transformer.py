"""Scores a DataFrame."""

from collections.abc import Mapping
from typing import Any

from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, types
from pyspark.sql import functions as sql

from ._feeds import numbered_name, plan_feeds
from ._outputs import plan_outputs
from ._scoring import Scoring
from ._stage import GraphStage, Source


class GraphTransformer(GraphStage, Model):
    """Runs a graph on each row, in batches, and adds its results as new columns.

    The other keywords are batchSize, handleInvalid, vectorCols and precision; explainParams describes them.
    """

    def __init__(
        self,
        graph: Source | None = None,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
        **params: Any,
    ) -> None:
        super().__init__()
        self.setParams(graph=graph, inputs=inputs, outputs=outputs, **params)
        self.losses: list[float] = []  # An estimator puts its steps' losses here. They are not saved.

    def _transform(self, dataset: DataFrame) -> DataFrame:
        graph = self.getGraph()
        feeds, fed = plan_feeds(graph, self.getInputs(), dataset)
        outputs = plan_outputs(graph, self.getOutputs(), self.getOrDefault(self.vectorCols), feeds, dataset.columns)
        scoring = Scoring(
            self._required_model().broadcast(dataset.sparkSession.sparkContext),
            feeds,
            outputs,
            len(dataset.columns),
            self.getBatchSize(),
            self.getHandleInvalid(),
            self.getPrecision(),
        )
        fields = [*dataset.schema, *(output.field for output in outputs)]
        numbered = [
            types.StructField(numbered_name(at), field.dataType, field.nullable, field.metadata)
            for at, field in enumerate(fields)
        ]
        scored = fed.mapInArrow(scoring, types.StructType(numbered))
        for field, output in zip(numbered[len(dataset.columns) :], outputs, strict=True):
            if output.is_vector:
                flat = sql.col(field.name)
                scored = scored.withColumn(field.name, sql.when(flat.isNotNull(), array_to_vector(flat)))
        return scored.toDF(*(field.name for field in fields))
