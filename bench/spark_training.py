"""What Spark adds to a training step, for graphs of several sizes, against a trainer in this process."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from pyspark.sql import SparkSession

import ndgraph
from cluster import CORES, LANGUAGES, frame_for, make_stage, start_cluster
from engines import cpu_name

WIDTHS = (32, 1024, 3200)
BATCH_SIZE = 64
FEW_STEPS, MORE_STEPS = 2, 12
CONFIGURATION = {"updater": {"@class": "Sgd", "learningRate": 1e-6}}


def network(width: int) -> ndgraph.Graph:
    builder, random = ndgraph.Builder(), np.random.default_rng(0)
    value = x = builder.placeholder("x", [None, 1])
    for layer, shape in enumerate([(1, width), (width, width), (width, 1)]):
        value = ndgraph.ops.tanh(value @ builder.variable(f"w{layer}", random.normal(size=shape) / width, np.float32))
    return builder.build({"y": value}, ndgraph.ops.reduce_mean((value - x) ** 2))


def seconds_alone(trainer: ndgraph.Trainer) -> float:
    feeds = {"x": np.ones([BATCH_SIZE, 1], np.float32)}
    trainer.step(feeds)
    start = time.perf_counter()
    for _ in range(MORE_STEPS):
        trainer.step(feeds)
    return (time.perf_counter() - start) / MORE_STEPS


def seconds_on_spark(spark: SparkSession, language: str, model: Path) -> float:
    """The difference between a longer fit and a shorter, which leaves out what a fit costs once."""
    params: dict[str, Any] = {"inputs": {"x": "id"}, "outputs": {"y": "y"}, "configuration": CONFIGURATION}
    stage = make_stage(spark, language, "GraphEstimator", model, batchSize=BATCH_SIZE, **params)
    times = []
    for steps in (FEW_STEPS, FEW_STEPS, MORE_STEPS):
        start = time.perf_counter()
        stage.fit(frame_for(language, spark.range(steps * BATCH_SIZE, numPartitions=CORES)))
        times.append(time.perf_counter() - start)
    return (times[2] - times[1]) / (MORE_STEPS - FEW_STEPS)


def main() -> None:
    print(f"{cpu_name()}, {CORES} cores\n| state, MB | one process, ms | {' | '.join(LANGUAGES)} |")
    with tempfile.TemporaryDirectory() as scratch, start_cluster(heap_mebibytes=2048) as spark:
        for width in WIDTHS:
            network(width).save(model := Path(scratch, f"{width}.fb"))
            trainer = ndgraph.Trainer(ndgraph.load(model), configuration=CONFIGURATION)
            times = [seconds_alone(trainer), *(seconds_on_spark(spark, language, model) for language in LANGUAGES)]
            megabytes = trainer.state().numpy().nbytes / 1e6
            print(f"| {megabytes:.3g} | {' | '.join(f'{each * 1e3:.3g}' for each in times)} |", flush=True)


if __name__ == "__main__":
    main()
