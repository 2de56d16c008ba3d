"""What ends a run early: an assertion, a deadline, or another thread."""

import threading

import numpy as np
import pytest

import ndgraph
from ndgraph import ops
from samediff_writer import GraphWriter
from test_cli import fail

CONTROL_DEPENDENCIES = 19
VARIABLES_DEPENDENCIES = 7


def guarded(waiter):
    """y = x + 1, where either the sum or its constant waits for a noop that waits for an assertion."""
    writer = GraphWriter().placeholder("x", [2]).constant("one", np.float32(1)).constant("text", np.array("too small"))
    writer.node("large", "greater", ["x", "one"], "bool").node("check", "Assert", ["large", "text", "x"], "bool")
    writer.node("checked", "noop", [], "bool", slots={CONTROL_DEPENDENCIES: ["check"]}).constant("step", np.float32(1))
    if waiter == "constant":
        writer.variables["step"][VARIABLES_DEPENDENCIES] = ["checked"]
    return writer.node(
        "y", "add", ["x", "step"], slots={CONTROL_DEPENDENCIES: ["checked"] * (waiter == "node")}
    ).to_bytes()


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("waiter", ["node", "constant"])
def test_what_waits_for_an_assertion_runs_it_even_after_saving(waiter, optimize, device):
    first = ndgraph.load(guarded(waiter), device, optimize=optimize)
    for graph in (first, ndgraph.load(first.to_bytes(), device, optimize=optimize)):
        with pytest.raises(ndgraph.Error, match=r"node 'check' \(Assert\): the assertion failed: too small \[2, 0.5\]"):
            graph.run({"x": [2, 0.5]}, "y")
        assert graph.run({"x": [2, 3]}, "y")["y"].tolist() == [3, 4]
        assert graph.gradients({"x": [2, 3]}, "x", {"y": np.float32([5, 6])})["x"].tolist() == [5, 6]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda **on: ops.check_numerics([1, np.inf], np.array("in layer 2"), **on), "NaN or an infinity: in layer 2"),
        (lambda **on: ops.invert_permutation([0, 0], **on), "expected each index once"),
        (lambda **on: ops.broadcast_dynamic_shape([2], [3], **on), "the shapes do not broadcast"),
        (lambda **on: ops.unsorted_segment_sum([1.0], [3], 3, **on).tolist(), "3"),
        (lambda **on: ops.solve(np.ones([2, 2]), np.ones([2, 1]), **on), "matrix 0 is singular"),
        (lambda **on: ops.cholesky([np.eye(2), -np.eye(2)], **on), "matrix 1 is not positive definite"),
        (lambda **on: ops.sqrtm(-np.eye(2), **on), "no real principal root"),
    ],
)
def test_an_op_refuses_values_that_have_no_answer(call, message, device):
    with pytest.raises(ndgraph.Error, match=message):
        call(device=device)


def endless(**options):
    builder = ndgraph.Builder()
    step = builder.placeholder("step", [1])
    total = builder.while_loop(lambda total: total < 5, lambda total: total + step, [builder.constant(np.float32([0]))])
    return builder.build(total, **options)


@pytest.mark.parametrize("optimize", [True, False])
def test_a_deadline_stops_a_run_and_leaves_the_graph_usable(optimize, device):
    graph = endless(optimize=optimize, device=device)
    with (
        pytest.raises(ndgraph.Error, match=r"the run passed its deadline of 0\.05 s"),
        ndgraph.Limit(),
        ndgraph.Limit(0.05),
    ):
        graph.run({"step": [0]})
    with ndgraph.Limit(1e6):
        assert [each.item() for each in graph.run({"step": [2]}).values()] == [6]


def ones(*shape, dtype="float32"):
    return np.broadcast_to(np.ones([], dtype), shape)


def points(count):
    return np.repeat(np.arange(count, dtype="float32")[:, None], 4, axis=1)


# Each is one kernel, which would take from several seconds to days.
LONG_KERNELS = {
    "one row": (ops.reduce_sum, lambda: [ones(1 << 48)]),
    "many rows": (lambda x: ops.reduce_max(x, axes=[1]), lambda: [ones(1 << 16, 1 << 32)]),
    "product": (ops.matmul, lambda: [ones(6000, 6000, dtype="int64")] * 2),
    "attention": (ops.attention, lambda: [ones(1, 1 << 20, 4)] * 3),
    "pooling": (lambda x: ops.max_pool(x, window=[256, 256]), lambda: [ones(1, 8, 1500, 1500)]),
    "convolution": (ops.convolution, lambda: [ones(1, 4, 1500, 1500), ones(4, 4, 200, 200)]),
    "suppression": (lambda *x: ops.non_max_suppression(*x, most=1 << 20), lambda: [points(1 << 20), ones(1 << 20)]),
    "beam search": (
        lambda *x: ops.ctc_beam(*x, width=500)[0],
        lambda: [ones(1, 20000, 100), np.int32([20000])],
    ),
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("kind", LONG_KERNELS)
def test_a_deadline_stops_a_long_kernel(kind, threads):
    op, make_inputs = LONG_KERNELS[kind]
    feeds = {f"x{number}": array for number, array in enumerate(make_inputs())}
    builder = ndgraph.Builder()
    inputs = [builder.placeholder(name, array.shape, array.dtype) for name, array in feeds.items()]
    graph = builder.build(op(*inputs), threads=threads)
    with pytest.raises(ndgraph.Error, match="the run passed its deadline"), ndgraph.Limit(0.3):
        graph.run(feeds)


def test_another_thread_cancels_a_run_and_not_its_own():
    graph, limit, own = endless(), ndgraph.Limit(), []
    other = threading.Timer(0.05, lambda: (limit.cancel(), own.extend(graph.run({"step": [2]}).values())))
    other.start()
    with pytest.raises(ndgraph.Error, match="the run was cancelled"), limit:
        graph.run({"step": [0]})
    other.join()
    assert own[0].item() == 6


def test_a_bad_timeout_is_refused():
    for timeout in (-1, float("nan"), "soon"):
        with pytest.raises(ndgraph.Error, match="timeout: expected"):
            ndgraph.Limit(timeout)


def test_the_command_line_takes_a_timeout_and_nd4js_array_files(tmp_path):
    endless().save(tmp_path / "endless.fb")
    ndgraph.save_array(tmp_path / "step.bin", np.float32([0]))
    assert "deadline" in fail(
        "run", tmp_path / "endless.fb", "--input", f"step={tmp_path / 'step.bin'}", "--timeout", "0.05"
    )
