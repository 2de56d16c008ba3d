"""Compares the estimators with a trainer in this process that gets the same batches."""

import numpy as np
import pytest

import ndgraph
from executors import with_an_executor_killed
from ndgraph import ops

random = np.random.default_rng(11)
POINTS = random.standard_normal([50, 3]).astype(np.float32)
TARGETS = np.tanh(POINTS @ np.float32([1, -2, 0.5]))
HIDDEN = random.standard_normal([3, 6]).astype(np.float32) / 2
COLUMNS = {"inputs": {"x": "point"}, "labels": {"y": "target"}, "outputs": {"guess": "guess"}}
ADAM = {
    "updater": {
        "@class": "Adam",
        "learningRate": {"@class": "Exponential", "initialValue": 0.05, "gamma": 0.5, "scheduleType": "EPOCH"},
    }
}
CLIPPED_SGD = {
    "updater": {"@class": "Sgd", "learningRate": 0.02},
    "regularization": [{"@class": "L2Regularization", "l2": 0.1}],
    "gradientClipping": {"globalNorm": 3},
}


def network(reduce=ops.reduce_mean, dtype=np.float32):
    builder = ndgraph.Builder()
    hidden = ops.tanh(builder.placeholder("x", [None, 3], dtype) @ builder.variable("hidden", HIDDEN, dtype))
    guess = hidden @ builder.variable("output", np.linspace(-1, 1, 6), dtype)
    return builder.build({"guess": guess}, reduce((guess - builder.placeholder("y", [None], dtype)) ** 2))


def partitioned(spark, *partitions):
    """Each partition is a list of row numbers, with None for a row that has no point."""
    rows = [
        [(None, 0.0) if i is None else (POINTS[i].tolist(), float(TARGETS[i])) for i in each] for each in partitions
    ]
    spread = spark.sparkContext.parallelize(rows, len(rows)).flatMap(lambda each: each)
    return spark.createDataFrame(spread, "point array<float>, target float")


def assert_same_weights(model, expected, **tolerances):
    got = ndgraph.Trainer(model.getGraph()).variables()
    assert got.keys() == expected.keys()
    for name, weight in expected.items():
        np.testing.assert_allclose(got[name], weight, **{"rtol": 1e-4, "atol": 1e-6, **tolerances})


@pytest.mark.parametrize(
    ("reduce", "dtype", "configuration"),
    [
        (ops.reduce_mean, np.float32, ADAM),
        (ops.reduce_sum, np.float64, CLIPPED_SGD),
        (ops.reduce_mean, np.float32, ADAM | {"gradientAccumulation": 2, "lossScaling": True}),
    ],
)
def test_two_partitions_train_as_one_process_does(spark, stages, reduce, dtype, configuration):
    graph = network(reduce, dtype)
    data = partitioned(spark, [None, *range(30)], [*range(30, 50), None])
    params = {"configuration": configuration, "epochs": 2, "batchSize": 20, "shuffle": False, "handleInvalid": "skip"}
    model = stages.estimator(graph, **COLUMNS, **params).fit(data)

    trainer = ndgraph.Trainer(graph, configuration=configuration)
    batches = [np.r_[0:12, 30:38], np.r_[12:24, 38:46], np.r_[24:30, 46:50]]
    losses = []
    for _ in range(2):
        losses += [trainer.step({"x": POINTS[rows], "y": TARGETS[rows]}) for rows in batches]
        trainer.end_epoch()
    tolerances = {"rtol": 1e-12, "atol": 0} if dtype == np.float64 else {}
    np.testing.assert_allclose(model.losses, losses, rtol=tolerances.get("rtol", 1e-4))
    assert_same_weights(model, trainer.variables(), **tolerances)
    guesses = [row.guess for row in model.transform(data.drop("target")).collect()]
    np.testing.assert_allclose(guesses, trainer.graph().run({"x": POINTS})["guess"], atol=1e-5)


def test_the_executors_train_in_the_estimators_precision(spark, stages):
    data, feeds = partitioned(spark, range(50)), {"x": POINTS, "y": TARGETS}
    params = {"configuration": CLIPPED_SGD, "epochs": 2, "batchSize": 50, "shuffle": False}
    model = stages.estimator(network(), **COLUMNS, **params, precision="bfloat16").fit(data)
    trainer = ndgraph.Trainer(ndgraph.load(network().to_bytes(), precision="bfloat16"), configuration=CLIPPED_SGD)
    np.testing.assert_allclose(model.losses, [trainer.step(feeds) for _ in range(2)], rtol=1e-4)
    assert model.getPrecision() == "bfloat16"


@pytest.mark.parametrize("precision", ["tf32", "float16", "float8"])
def test_a_gpus_precision_reaches_the_executors_of_both_stages(spark, stages, precision):
    data, refusal = partitioned(spark, range(8)), f"on the CPU, got {precision}"
    with pytest.raises(Exception, match=refusal):
        stages.estimator(network(), **COLUMNS, configuration=CLIPPED_SGD, precision=precision).fit(data)
    transformer = stages.transformer(
        network(), inputs=COLUMNS["inputs"], outputs=COLUMNS["outputs"], precision=precision
    )
    with pytest.raises(Exception, match=refusal):
        transformer.transform(data).collect()


def test_each_epoch_takes_each_row_once_in_a_new_order(spark, stages):
    """A weight is the sum of the rows that it has seen, and each row is a bit of the loss."""
    builder = ndgraph.Builder()
    bits = builder.placeholder("bits", [None, None], np.float64)
    unit = builder.variable("unit", 1.0, np.float64)
    graph = builder.build({"out": bits * unit}, ops.reduce_sum(bits) * (unit - ops.stop_gradient(unit) + 1))
    rows = [([2.0**i] + [0.0] * (i % 3),) for i in range(13)]
    data = spark.createDataFrame(
        spark.sparkContext.parallelize([rows[:2], [], rows[2:]], 3).flatMap(lambda each: each), ["bits"]
    )
    configuration = {"updater": {"@class": "Sgd", "learningRate": 1}, "seed": 3}
    params = {"configuration": configuration, "epochs": 2, "batchSize": 5}
    model = stages.estimator(graph, inputs={"bits": "bits"}, outputs={"out": "out"}, **params).fit(data)
    first, second = np.reshape(model.losses, [2, 3]).astype(int).tolist()
    assert first != second
    for epoch in (first, second):
        assert (sum(epoch), sum(each.bit_count() for each in epoch)) == (2**13 - 1, 13)
    assert_same_weights(model, {"unit": 1 - 2 * (2**13 - 1)}, rtol=0)


def test_it_survives_an_executor_and_resumes_from_a_checkpoint(spark, stages, tmp_path):
    data = partitioned(spark, range(30), range(30, 50))
    params = {**COLUMNS, "configuration": {**ADAM, "seed": 1}, "batchSize": 13, "epochs": 2}
    expected = stages.estimator(network(), **params).fit(data)
    weights = ndgraph.Trainer(expected.getGraph()).variables()

    params |= {"checkpointDir": tmp_path, "checkpointInterval": 3}
    kept = {}

    def has_a_checkpoint():
        kept.update((path, path.read_bytes()) for path in tmp_path.glob("*3.fb"))
        return bool(kept)

    survivor = with_an_executor_killed(lambda: stages.estimator(network(), **params).fit(data), has_a_checkpoint)
    assert survivor.losses == expected.losses

    # The folder now looks as if the driver had died in mid-epoch, while it wrote its second checkpoint.
    (last,) = tmp_path.glob("*.fb")
    last.rename(last.with_name(last.name.replace("8.fb", "6.fb.partial")))
    for path, contents in kept.items():
        path.write_bytes(contents)
    resumed = stages.estimator(network(), **params).fit(data)
    assert resumed.losses == expected.losses[3:]
    assert_same_weights(resumed, weights, rtol=0, atol=0)

    with pytest.raises(Exception, match="expected a checkpoint of at most 4 steps, got one of 8"):
        stages.estimator(network(), **{**params, "epochs": 1}).fit(data)
    other_rows = partitioned(spark, [0] * 30, range(30, 50))
    assert len(stages.estimator(network(), **{**params, "epochs": 1}).fit(other_rows).losses) == 4


def test_a_pipeline_saves_and_loads(spark, stages, tmp_path):
    data = partitioned(spark, range(25), range(25, 50))
    estimator = stages.estimator(network(), **COLUMNS, configuration=CLIPPED_SGD, batchSize=50, vectorCols=["guess"])
    guesses = [row.guess[0] for row in stages.reloaded(estimator, data, tmp_path).transform(data).collect()]
    trainer = ndgraph.Trainer(network(), configuration=CLIPPED_SGD)
    trainer.step({"x": POINTS, "y": TARGETS})
    np.testing.assert_allclose(guesses, trainer.graph().run({"x": POINTS})["guess"], atol=1e-5)
    (saved,) = tmp_path.glob("fitted/stages/*/graph.fb")
    np.testing.assert_allclose(ndgraph.load(saved).run({"x": POINTS})["guess"], guesses, atol=1e-6)


def test_what_cannot_be_trained(spark, stages):
    mixed = network(lambda squares: ops.reduce_sum(squares) + 1)
    for graph, rows, params, message in [
        (mixed, [1, 2], {}, "neither a mean nor a sum; set it to 'mean' or 'sum'"),
        (network(), [1, None], {}, "column 'point', for input 'x': expected a value, got a null"),
        (network(), [None], {"handleInvalid": "skip"}, "there are no valid rows"),
        (network(), [1], {"configuration": {}}, "names no updater"),
    ]:
        with pytest.raises(Exception, match=message):
            stages.estimator(graph, **COLUMNS, **{"configuration": ADAM, **params}).fit(partitioned(spark, rows))
    assert spark.sparkContext._jsc.getPersistentRDDs().isEmpty()
