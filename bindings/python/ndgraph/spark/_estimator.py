"""Trains a graph on a DataFrame."""

import json
import os
from collections.abc import Mapping
from typing import Any

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from .._checks import checked_path
from .._native import Error
from .._trainer import Trainer, configuration_json
from ._checkpoints import Checkpoints
from ._examples import Examples, cached, packed
from ._feeds import column_named, plan_feeds
from ._folder import Folder
from ._outputs import plan_outputs
from ._stage import GraphStage, Source, column_map, one_of, param, positive
from ._steps import Steps, is_loss_summed
from ._transformer import GraphTransformer


def _as_plain_json(value: Any, name: str) -> Any:
    if not isinstance(value, Mapping):
        raise Error(f"{name}: expected a dict, got {value!r}")
    return json.loads(configuration_json(value))


def _location(value: Any, name: str) -> str:
    return os.fsdecode(checked_path(value))


class GraphEstimator(GraphStage, Estimator[GraphTransformer]):
    """Trains a graph on all partitions at once, step by step, and gives a GraphTransformer of the trained graph.

    The other keywords are configuration, epochs, batchSize, shuffle, lossReduction, checkpointDir, checkpointInterval,
    handleInvalid, vectorCols and precision; explainParams describes them.
    """

    labels = param("labels", "as inputs, for those that only training needs", column_map)
    configuration = param(
        "configuration", "keys that replace those of the graph's training configuration", _as_plain_json
    )
    epochs = param("epochs", "the passes over the rows", positive)
    shuffle = param(
        "shuffle", "whether each epoch takes a partition's rows in a new order", lambda value, _: bool(value)
    )
    lossReduction = param(
        "lossReduction", "whether the loss is a mean or a sum over the rows, or auto", one_of("auto", "mean", "sum")
    )
    checkpointDir = param(
        "checkpointDir", "a folder to save progress in, and to resume from; empty for none", _location
    )
    checkpointInterval = param("checkpointInterval", "the steps from one checkpoint to the next", positive)

    def __init__(
        self,
        graph: Source | None = None,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
        **params: Any,
    ) -> None:
        super().__init__()
        self._setDefault(labels={}, configuration={}, epochs=1, shuffle=True, lossReduction="auto")
        self._setDefault(checkpointDir="", checkpointInterval=100)
        self.setParams(graph=graph, inputs=inputs, outputs=outputs, labels=labels, **params)

    def _fit(self, dataset: DataFrame) -> GraphTransformer:
        graph, vectors = self.getGraph(), self.getOrDefault(self.vectorCols)
        columns = {**self.getInputs(), **self.getOrDefault(self.labels)}
        # The outputs are checked now, so that a mistake in them shows before the training.
        plan_outputs(graph, self.getOutputs(), vectors, plan_feeds(graph, columns, dataset)[0], dataset.columns)
        # The driver's trainer keeps the loss scale, though it is the executors that compute in float16.
        usual = {"lossScaling": True} if self.getPrecision() == "float16" else {}
        trainer = Trainer(graph, configuration=usual | self.getOrDefault(self.configuration))

        feeds, fed = plan_feeds(graph, columns, dataset.select(*map(column_named, dict.fromkeys(columns.values()))))
        with cached(packed(fed, feeds, self.getHandleInvalid())) as rows:
            trainer, losses = self._train(trainer, Examples(rows, self.getBatchSize()))
        model = GraphTransformer(
            trainer.graph(),
            self.getInputs(),
            self.getOutputs(),
            vectorCols=vectors,
            handleInvalid=self.getHandleInvalid(),
            precision=self.getPrecision(),
        )
        model.losses = losses
        return model

    def _checkpoints(self, digest: str, examples: Examples) -> Checkpoints | None:
        if not (location := self.getOrDefault(self.checkpointDir)):
            return None
        settings = [self.getOrDefault(name) for name in ("configuration", "batchSize", "shuffle", "lossReduction")]
        return Checkpoints(
            Folder(examples.rows.sparkSession, location), [digest, examples.count, examples.checksum, settings]
        )

    def _train(self, trainer: Trainer, examples: Examples) -> tuple[Trainer, list[float]]:
        model = self._required_model().broadcast(examples.rows.sparkSession.sparkContext)
        reduction = self.getOrDefault(self.lossReduction)
        is_summed = is_loss_summed(self.getGraph(), trainer, examples) if reduction == "auto" else reduction == "sum"
        done, last = 0, self.getOrDefault(self.epochs) * examples.steps
        checkpoints = self._checkpoints(model.digest, examples)
        if checkpoints and (latest := checkpoints.latest()):
            done, trainer = latest[0], Trainer(latest[1])
        if done > last:
            raise Error(f"checkpointDir: expected a checkpoint of at most {last} steps, got one of {done}")

        steps, losses = Steps(trainer, model, self.getPrecision(), examples, is_summed), []
        while done < last:
            now = trainer.configuration
            seed = (now["seed"], now["epochCount"]) if self.getOrDefault(self.shuffle) else None
            with cached(examples.dealt(seed)) as dealt:
                for step in range(done % examples.steps, examples.steps):
                    if (loss := steps.take(dealt, step)) is not None:
                        losses.append(loss)
                    done += 1
                    if step == examples.steps - 1:
                        trainer.end_epoch()
                    if checkpoints and (done % self.getOrDefault(self.checkpointInterval) == 0 or done == last):
                        checkpoints.save(done, trainer.graph())
        return trainer, losses
