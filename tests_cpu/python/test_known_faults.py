"""Faults that users have reported in engines like this one. The registry suite covers each kind for every op."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgraph
from differences import assert_near
from ndgraph import ops
from onnx_writer import ModelWriter, load

random = np.random.default_rng(3)


def test_an_output_keeps_its_strides(device):
    a, b, whole = random.random([3, 4]), random.random([4, 1]), np.full([2, 3, 1], 7.0, order="F")
    ops.matmul(a, b, out=whole[0], device=device)
    assert_near(whole, [a @ b, np.full([3, 1], 7)])


def test_a_view_is_not_read_as_contiguous(device):
    x = np.zeros([3, 4])
    x[0, 2:4] = 1
    assert ops.multiply(x[:, 0:2], 2, device=device).tolist() == [[0, 0]] * 3


def test_an_overlapping_source_is_as_if_copied_first(device):
    x = np.arange(5000.0)
    ops.assign(x[1:], x[:-1], out=x[1:], device=device)
    assert x.tolist() == [0, *range(4999)]


def test_an_empty_array_has_no_element(device):
    assert ops.concat(np.zeros(0, np.int64), np.int64([5]), axis=0, device=device).tolist() == [5]
    assert ops.reduce_sum(np.zeros(0), device=device).item() == 0


def test_a_vector_of_one_is_not_a_scalar(device):
    assert ops.gather(np.arange(12).reshape(3, 4), np.int64([1]), axis=0, device=device).tolist() == [[4, 5, 6, 7]]


def test_softmax_does_not_overflow(device):
    assert ops.softmax(np.float32([1000, 1000]), device=device).tolist() == [0.5, 0.5]


def test_a_gradient_is_kept_at_a_fork(device):
    builder, x = ndgraph.Builder(), random.random([2, 5])
    w0, b0, w1, b1 = (builder.variable(f"v{i}", np.ones(shape)) for i, shape in enumerate([(5, 3), (3,), (3, 3), (3,)]))
    hidden = builder.placeholder("x", [2, 5], np.float64) @ w0 + b0
    graph = builder.build(losses=ops.reduce_sum(hidden @ w1 + b1 + hidden), device=device)
    assert_near(graph.gradients({"x": x})["v0"], np.repeat(4 * x.sum(0)[:, None], 3, 1))


def test_a_cast_keeps_the_values(device):
    x = np.linspace(-1, 1, 11).astype(np.float16)
    assert ops.cast(x, dtype=np.float64, device=device).tolist() == x.tolist()


def test_indices_and_shapes_are_checked(device):
    with pytest.raises(ndgraph.Error, match="40000"):
        ops.gather(np.zeros([32_000, 2]), np.int64([40_000]), axis=0, device=device).numpy()
    with pytest.raises(ndgraph.Error, match=r"\[400, 20\].*\[1, 20\]"):
        ops.euclidean(np.zeros([400, 20]), np.zeros([1, 20]), device=device)


def test_a_string_is_saved_whole():
    builder, text = ndgraph.Builder(), "twenty letters in it"
    saved = builder.build({"text": builder.constant(np.array(text))}).to_bytes()
    assert ndgraph.load(saved).run()["text"].item() == text


def test_a_file_is_taken_for_what_it_holds(tmp_path):
    writer, path = ModelWriter(), tmp_path / "model.fb"
    result = writer.Neg(writer.input("x", [1]))
    path.write_bytes(writer.model(result).SerializeToString())
    assert ndgraph.load(path).run({"x": [2]})[result].tolist() == [-2]
    with path.open("wb") as file:
        np.save(file, np.zeros(3))
    with pytest.raises(ndgraph.Error, match="NumPy"):
        ndgraph.load(path)


def test_a_loop_that_never_runs_stacks_nothing(device):
    body, writer = ModelWriter(), ModelWriter()
    body.input("step", [], np.int64)
    results = body.Identity(body.input("go", [], np.bool_)), body.Neg(writer.input("x", [3]))
    steps = body.graph(*results)
    steps.output[1].type.CopyFrom(writer.inputs[0].type)
    stacked = writer.Loop(writer.input("count", [], np.int64), "", body=steps)
    graph = load(writer.model(stacked), device=device)
    assert [graph.run({"x": [1, 2, 3], "count": count})[stacked].shape for count in (0, 2)] == [(0, 3), (2, 3)]


def test_a_seed_decides_the_stream_on_any_device(device):
    def drawn(op, where):
        ndgraph.seed(12)
        builder = ndgraph.Builder()
        return builder.build({"r": builder.call(op, shape=[4, 3])}, device=where).run()["r"].numpy()

    for op in ("randomuniform", "random_normal"):
        assert len(np.unique(drawn(op, "cpu"))) == 12
        for _ in range(10):
            assert_near(drawn(op, device), drawn(op, "cpu"))


def test_threads_multiply_the_same_matrices(device):
    a, b = random.integers(0, 9, [2, 24, 24]).astype(np.float32)

    def multiply(_):
        return all(np.array_equal(ops.matmul(a, b, device=device), a @ b) for _ in range(1000))

    with ThreadPoolExecutor(10) as pool:
        assert all(pool.map(multiply, range(10)))
