"""Trains a classifier of two moons on Spark, and scores new rows with it. Usage: spark_moons.py [MASTER_URL]"""

import sys

import numpy as np
from pyspark.sql import DataFrame, SparkSession

import ndgraph
from ndgraph import ops, training
from ndgraph.spark import GraphEstimator


def moons(spark: SparkSession, rows: int, seed: int) -> DataFrame:
    arcs = spark.range(rows).selectExpr("id % 2 as moon", f"pi() * rand({seed}) as angle")
    x, y = "moon + (1 - 2 * moon) * cos(angle)", "moon / 2 + (1 - 2 * moon) * sin(angle)"
    return arcs.selectExpr("moon", f"array({x} + randn({seed + 1}) / 10, {y} + randn({seed + 2}) / 10) as point")


def classifier() -> ndgraph.Graph:
    random, b = np.random.default_rng(0), ndgraph.Builder()
    first = b.variable("first", random.standard_normal([2, 32]) * 2, np.float32)
    hidden = ops.tanh(
        b.placeholder("points", [None, 2]) @ first + b.variable("bias", random.normal(size=32), np.float32)
    )
    logits = hidden @ b.variable("second", np.zeros([32, 2], np.float32))
    losses = ops.sparse_softmax_cross_entropy_loss_with_logits(b.placeholder("labels", [None], np.int64), logits)
    return b.build({"class": ops.argmax(logits, axes=1)}, ops.reduce_mean(losses))


spark = SparkSession.builder.master(sys.argv[1] if len(sys.argv) > 1 else "local[*]").getOrCreate()
estimator = GraphEstimator(
    classifier(),
    inputs={"points": "point"},
    labels={"labels": "moon"},
    outputs={"class": "guess"},
    configuration={"updater": training.Adam(0.15)},
    batchSize=500,
    epochs=2,
)
model = estimator.fit(moons(spark, 10_000, seed=10))
scored = model.transform(moons(spark, 2_000, seed=20))
print(f"{scored.where('guess = moon').count() / 2_000:.1%} of new points are put in the right moon")
spark.stop()
