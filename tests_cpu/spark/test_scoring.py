"""Compares the transformers with NumPy, and with the engine in this process."""

import datetime
import os
from decimal import Decimal
from pathlib import Path

import numpy as np
import onnx
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as sql

import ndgraph
from executors import with_an_executor_killed
from ndgraph import ops
from ndgraph.spark import GraphTransformer
from ndgraph.spark._broadcast import DriverModel

MOONS = Path(__file__).parents[2] / "examples" / "moons.fb"
random = np.random.default_rng(10)
TABLE = random.standard_normal([50, 4]).astype(np.float32)


def column(rows, name):
    return [row[name] for row in rows]


@pytest.fixture(scope="module")
def pooling(tmp_path_factory):
    """This ONNX model has external data, and two inputs whose lengths have one name."""
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 18]>
        pooling (int64[batch, length] ids, float[batch, length] mask)
            => (float[batch, 4] sums, float[batch, length, 4] each) {
            last = Constant <value_ints = [2]> ()
            middle = Constant <value_ints = [1]> ()
            rows = Gather(table, ids)
            weights = Unsqueeze(mask, last)
            each = Mul(rows, weights)
            sums = ReduceSum <keepdims = 0> (each, middle)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    path = tmp_path_factory.mktemp("pooling") / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=0)
    return path


def test_scores_are_those_of_one_process(spark, stages):
    points = random.standard_normal([1001, 2]).astype(np.float32)
    data = spark.createDataFrame(list(enumerate(points.tolist())), "id long, `a column` array<float>")
    graph = ndgraph.load(MOONS)
    outputs = {each.name: f"new {each.name}" for each in graph.outputs}
    rows = stages.transformer(MOONS, inputs={"points": "a column"}, outputs=outputs).transform(data).collect()
    assert column(rows, "id") == list(range(len(points)))
    for name, expected in graph.run({"points": points}).items():
        np.testing.assert_allclose(column(rows, outputs[name]), expected, rtol=1e-6)


def test_rows_of_many_lengths_are_not_padded_and_keep_their_order(spark, stages, pooling):
    sentences = [random.integers(0, 50, random.integers(0, 9)) for _ in range(300)]
    masks = [random.random(len(each), np.float32) for each in sentences]
    data = spark.createDataFrame(
        [(ids.tolist(), mask.tolist()) for ids, mask in zip(sentences, masks, strict=True)],
        "tokens array<int>, `a.b` array<double>",
    )
    outputs = {"sums": "sums", "each": "each", "rows": "looked`up"}
    stage = stages.transformer(pooling, inputs={"ids": "tokens", "mask": "a.b"}, outputs=outputs, batchSize=4)
    scored = stage.transform(data)
    assert scored.dtypes[2:] == [
        ("sums", "array<float>"),
        *((name, "array<array<float>>") for name in ["each", "looked`up"]),
    ]
    for row, ids, mask in zip(scored.collect(), sentences, masks, strict=True):
        assert row["looked`up"] == TABLE[ids].tolist()
        assert row.each == (TABLE[ids] * mask[:, None]).tolist()
        np.testing.assert_allclose(row.sums, mask @ TABLE[ids], atol=1e-6)


def test_kinds_of_columns_and_a_fixed_batch_size(spark, stages):
    builder = ndgraph.Builder()
    image, count = builder.placeholder("image", [3, 2, 2], np.float64), builder.placeholder("count", [3], np.int64)
    price, flag = builder.placeholder("price", [3, 1], np.float16), builder.placeholder("flag", [3], np.bool_)
    word = builder.placeholder("word", [3], str)
    results = {"twice": image * 2, "flat": image + 1, "next": count + 1, "half": price / 2, "not": ~flag}
    results |= {"same": ops.identity(word), "small": ops.cast(flag, dtype=np.uint8)}
    when, big = datetime.datetime(2020, 2, 29, 12), 2**62
    vectors = [Vectors.dense(1, 2, 3, 4), Vectors.sparse(4, {2: 5}), None, Vectors.dense(0, 0, 0, 1)] * 2
    data = spark.createDataFrame(
        [(vector, big + i, Decimal("2.5"), i == 1, f"é{i}", when, {"key": [i]}) for i, vector in enumerate(vectors)],
        ["image", "count", "price", "flag", "word", "when", "extra"],
    ).withMetadata("when", {"unit": "day"})
    stage = stages.transformer(
        builder.build(results),
        inputs={name: name for name in ["image", "count", "price", "flag", "word"]},
        outputs={name: name for name in results},
        vectorCols=["flat"],
        handleInvalid="keep",
    )
    scored = stage.transform(data)
    assert scored.schema.fields[:7] == data.schema.fields
    types = ["array<array<double>>", "vector", "bigint", "array<float>", "boolean", "string", "int"]
    assert scored.dtypes[7:] == list(zip(results, types, strict=True))
    for i, (row, before, vector) in enumerate(zip(scored.collect(), data.collect(), vectors, strict=True)):
        assert row[:7] == before
        if vector is None:
            assert row[7:] == (None,) * 7
        else:
            twice, flat = (vector.toArray() * 2).reshape(2, 2).tolist(), Vectors.dense(vector.toArray() + 1)
            assert row[7:] == (twice, flat, big + i + 1, [1.25], i != 1, f"é{i}", int(i == 1))


def test_decimals_reach_integer_inputs_whole_or_not_at_all(spark, stages):
    builder = ndgraph.Builder()
    signed, unsigned = builder.placeholder("a", [None], np.int64), builder.placeholder("b", [None, 1], np.uint64)
    graph = builder.build({"same": ops.identity(signed), "low": (unsigned % 10).astype(np.int32)})
    stage = stages.transformer(
        graph, inputs={"a": "a", "b": "b"}, outputs={"same": "same", "low": "low"}, handleInvalid="skip"
    )

    def scored(*rows):
        data = spark.createDataFrame(rows, "a decimal(38, 18), b array<decimal(20, 0)>").coalesce(1)
        return [row[2:] for row in stage.transform(data).collect()]

    assert scored((Decimal(2**53 + 1), [Decimal(2**64 - 1)]), (None, [None])) == [(2**53 + 1, [5])]
    for lost in ("1.000000000000000001", str(2**63)):
        with pytest.raises(Exception, match=f"column 'a', for input 'a': .* int64 holds, got {lost}"):
            scored((Decimal(lost), [Decimal(0)]))


def test_the_type_of_a_loops_result_is_found_by_running_it(spark, stages, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 18]>
        repeated (float[batch] x) => (float[batch] y) {
            three = Constant <value = int64 {3}> ()
            hidden = Loop(three, , x) <body = twice (int64 i, bool go, float[batch] a) => (bool on, float[batch] b) {
                on = Identity(go)
                b = Add(a, a)
            }>
            y = Neg(hidden)
        }""")
    onnx.save(model, tmp_path / "loop.onnx")
    stage = stages.transformer(tmp_path / "loop.onnx", inputs={"x": "id"}, outputs={"hidden": "hidden"})
    assert column(stage.transform(spark.range(5)).collect(), "hidden") == [0, 8, 16, 24, 32]
    assert stage.transform(spark.range(0)).collect() == []


BAD_ROWS = {
    "expected a value, got a null": None,
    "expected a value for each element, got a null": [[1.0, 2.0], [None, 4.0]],
    "expected inner arrays of one length": [[1.0, 2.0], [3.0]],
    r"expected a row of shape \[x_dim1, 2\], got \[1, 3\]": [[1.0, 2.0, 3.0]],
}


def summing(stages, **params):
    builder = ndgraph.Builder()
    graph = builder.build({"sum": ops.reduce_sum(builder.placeholder("x", [None, None, 2]), axes=[1, 2])})
    return stages.transformer(graph, inputs={"x": "my pairs"}, outputs={"sum": "sum"}, **params)


def pairs(spark, rows):
    return spark.createDataFrame([(each,) for each in rows], "`my pairs` array<array<float>>")


@pytest.mark.parametrize("message", BAD_ROWS)
def test_a_bad_row_is_an_error_that_names_its_column(spark, stages, message):
    with pytest.raises(Exception, match=f"column 'my pairs', for input 'x': {message}"):
        summing(stages).transform(pairs(spark, [[[1.0, 2.0]], BAD_ROWS[message]])).collect()


@pytest.mark.parametrize("choice", ["skip", "keep"])
def test_bad_rows_can_be_skipped_or_kept(spark, stages, choice):
    bad = [*BAD_ROWS.values(), [[1.0, 2.0], None]]
    rows = [*bad, [[1.0, 2.0]], *bad, [], [[1.0, 2.0], [3.0, 4.0]], *bad]
    scored = summing(stages, handleInvalid=choice, batchSize=2).transform(pairs(spark, rows)).collect()
    expected = [(each, None if each in bad else np.sum(each)) for each in rows if choice == "keep" or each not in bad]
    assert scored == expected


def test_columns_that_disagree_and_values_that_the_graph_refuses(spark, stages, pooling):
    stage = stages.transformer(pooling, inputs={"ids": "a", "mask": "b"}, outputs={"sums": "sums"})
    for row, message in [
        (([1, 2], [1.0]), "column 'b', for input 'mask': expected length to be 2, as in column 'a', got 1"),
        (([50], [1.0]), r"a batch of the columns 'a' \[1, 1\], 'b' \[1, 1\]: node .*50"),
    ]:
        with pytest.raises(Exception, match=message):
            stage.transform(spark.createDataFrame([row], ["a", "b"])).collect()


def test_mistakes_show_before_any_job(spark, stages):
    data = spark.createDataFrame([], "p array<float>, name string, deep array<array<float>>")
    for params, message in [
        ({"inputs": {"point": "p"}}, "the graph has no input 'point'; its inputs are .*points"),
        ({"inputs": {"points": "q"}}, "there is no column 'q' for input 'points'; the columns are .*deep"),
        ({"inputs": {"points": "name"}}, "column 'name'.*expected numbers or arrays of them, got string"),
        ({"inputs": {"points": "deep"}}, "column 'deep'.*expected arrays that nest 1 deep, got array<array<float>>"),
        ({"inputs": {}}, "inputs: expected a column"),
        ({"outputs": {}}, "outputs: expected a new column"),
        ({"outputs": {"sun": "s"}}, "no value 'sun'"),
        ({"outputs": {"moon": "name"}}, "column 'name', for output 'moon': it exists already"),
        ({"vectorCols": ["n"]}, "vectorCols: expected some of"),
        ({"handleInvalid": "drop"}, "handleInvalid: expected one of .*skip.*, got 'drop'"),
        ({"batchSize": 0}, "batchSize"),
    ]:
        with pytest.raises(Exception, match=message):
            stages.transformer(MOONS, **{"inputs": {"points": "p"}, "outputs": {"moon": "m"}, **params}).transform(data)


def test_a_result_that_is_not_one_for_each_row_is_an_error(spark, stages):
    builder = ndgraph.Builder()
    graph = builder.build({"total": ops.reduce_sum(builder.placeholder("x", [None]), keep_dims=True)})
    with pytest.raises(Exception, match=r"output 'total', for column 't': .* for 5 rows, got the shape \[1\]"):
        stages.transformer(graph, inputs={"x": "id"}, outputs={"total": "t"}).transform(spark.range(10)).collect()


def test_each_python_worker_loads_the_graph_once_with_the_tasks_threads(spark):
    driver_model = DriverModel(ndgraph.load(MOONS))
    model = driver_model.broadcast(spark.sparkContext)
    assert driver_model.broadcast(spark.sparkContext) is model

    def count_uses(_):
        graph = model.graph()
        graph.uses = getattr(graph, "uses", 0) + 1
        return os.getpid(), graph.uses, graph._options.settings()[:2]

    seen = spark.sparkContext.parallelize(range(12), 12).map(count_uses).collect()
    assert sum(uses == 1 for _, uses, _ in seen) == len({process for process, _, _ in seen}) < len(seen)
    assert {options for _, _, options in seen} == {("cpu", 1)}


def test_python_parameters(spark):
    stage = GraphTransformer(graph=MOONS.read_bytes(), inputs={"points": "p"}, outputs={"moon": "m"})
    data = spark.createDataFrame([([1.0, -0.5],), (None,)], "p array<float>")
    assert column(stage.transform(data, {stage.handleInvalid: "skip"}).collect(), "m") == [1]
    assert stage.getHandleInvalid() == "error"
    with pytest.raises(ndgraph.Error, match=r"expected some of the parameters .*batchSize.*, got \['batch_size'\]"):
        GraphTransformer(batch_size=3)
    with pytest.raises(ndgraph.Error, match="has none"):
        GraphTransformer().transform(data)


def test_no_row_is_lost_or_doubled_when_an_executor_is_killed(spark, stages, tmp_path):
    builder, count = ndgraph.Builder(), 200_000
    graph = builder.build({"y": builder.placeholder("x", [None], np.int64) * 3 + 1})
    scored = stages.transformer(graph, inputs={"x": "id"}, outputs={"y": "y"}).transform(
        spark.range(count, numPartitions=20)
    )
    folder = str(tmp_path / "scores")

    def has_finished_a_task():
        return any(tmp_path.glob("scores/_temporary/0/task_*"))

    with_an_executor_killed(lambda: scored.write.parquet(folder), has_finished_a_task)
    summary = spark.read.parquet(folder).agg(
        sql.count("*"), sql.count_distinct("id"), sql.count_if(sql.col("y") == sql.col("id") * 3 + 1)
    )
    assert summary.first() == (count, count, count)
