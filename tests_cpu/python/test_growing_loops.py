"""A loop that appends to a carried value copies each part only a few times, and gives what NumPy gives."""

import numpy as np
import pytest

import ndgraph
from ndgraph import ops
from onnx_writer import ModelWriter, load

START = np.arange(6, dtype=np.float32).reshape(2, 3)
STEPS = {
    "rows": lambda join, grown, part: join([grown, part], 0),
    "columns": lambda join, grown, part: join([grown, part, part + 1], -1),
    "in_front": lambda join, grown, part: join([part, grown], 0),
    "twice": lambda join, grown, part: join([grown, part, grown], 0),
    "read": lambda join, grown, part: join([grown, part + grown[-1]], 0),
    "changed": lambda join, grown, part: join([grown, part], 0) * 2,
}


def concat(parts, axis):
    return ops.concat(parts, axis=axis)


@pytest.mark.parametrize("trips", [0, 1, 4])
@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_value_that_grows(step, trips, device):
    builder = ndgraph.Builder()
    x, most = builder.placeholder("x", [None, None]), builder.placeholder("most", [])
    _, grown = builder.while_loop(
        lambda count, _: count < most,
        lambda count, value: [count + 1, step(concat, value, x * count)],
        [np.float32(0), x],
    )
    expected = START
    for count in range(trips):
        expected = step(np.concatenate, expected, START * count)
    graph = ndgraph.load(builder.build({"y": grown}).to_bytes(), device)
    np.testing.assert_array_equal(graph.run({"x": START, "most": trips})["y"], expected)


def test_a_condition_sees_the_whole_value(device):
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None])
    _, grown = builder.while_loop(
        lambda count, value: (ops.reduce_sum(value) < 10) & (count < 99),
        lambda count, value: [count + 1, concat([value, x], 0)],
        [np.int32(0), x],
    )
    graph = ndgraph.load(builder.build({"y": grown}).to_bytes(), device)
    assert graph.run({"x": [1, 2]})["y"].tolist() == [1, 2] * 4


def test_a_loop_of_onnx_appends_in_linear_time(device):
    """If each trip copied all that has grown, this would move 800 GB."""
    trips, row = 20_000, np.arange(1000, dtype=np.float32)[None]
    body, writer = ModelWriter(), ModelWriter()
    body.input("trip", [], np.int64)
    results = body.Identity(body.input("goes_on", [], np.bool_)), body.Concat(body.input("grown", None), row, axis=0)
    grown = writer.Loop(np.int64(trips), np.array(True), writer.input("x", [None, 1000]), body=body.graph(*results))
    result = load(writer.model(grown), device=device).run({"x": row[:0]})[grown]
    np.testing.assert_array_equal(result, row.repeat(trips, 0))
