import filecmp
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import ndgraph
from differences import assert_near
from dtypes import DTYPES
from ndgraph import ops
from networks import classifier
from op_graphs import CALLS, one_node_graph
from programs import PROGRAMS, OnArrays, W, X, start
from systems import needs_linux, needs_posix


def reloaded(graph, folder):
    graph.save(folder / "graph.fb")
    return ndgraph.load(folder / "graph.fb")


@pytest.mark.parametrize(("op", "inputs", "attributes"), CALLS, ids=[call[0] for call in CALLS])
def test_every_op_reads_back(op, inputs, attributes, tmp_path):
    graph, feeds = one_node_graph(op, inputs, attributes)
    again = reloaded(graph, tmp_path)
    assert (again.inputs, again.outputs) == (graph.inputs, graph.outputs)
    for name, result in graph.run(feeds).items():
        np.testing.assert_array_equal(again.run(feeds)[name], result, strict=True)


@pytest.mark.parametrize("program", PROGRAMS)
def test_branches_and_loops_read_back(program, tmp_path):
    builder, _, _, y = start(program)
    graph = reloaded(reloaded(builder.build(y), tmp_path), tmp_path)
    for x in (X, -X):
        assert_near(graph.run({"x": x})["y"], program(OnArrays, x, W))


def test_a_draw_stays_in_its_loop_and_is_shared_by_a_branchs_results(tmp_path):
    builder = ndgraph.Builder()

    def draw():
        return builder.call("distribution_uniform", shape=[50])

    def twice():
        value = draw()
        return value, -value

    _, last, before = builder.while_loop(lambda i, a, b: i < 2, lambda i, a, b: (i + 1, draw(), a), [0, draw(), draw()])
    plus, minus = builder.cond(builder.placeholder("taken", [], bool), twice, twice)
    results = reloaded(builder.build({"gap": last - before, "zero": plus + minus}), tmp_path).run({"taken": True})
    assert results["gap"].numpy().all()
    assert not results["zero"].numpy().any()


def test_arrays_of_every_dtype_and_layout(tmp_path):
    arrays = {np.dtype(dtype).name: np.arange(6).reshape(2, 3).astype(dtype).T for dtype in DTYPES if dtype.kind != "U"}
    arrays.update(text=np.array([["", "naïve"], ["a", "日本"]]), empty=np.zeros([0, 3], np.int8), scalar=np.float16(2))
    builder = ndgraph.Builder()
    graph = builder.build([builder.constant(array, name=name) for name, array in arrays.items()])
    assert graph.save(tmp_path / "graph.fb") == ["variable 'uint32' (uint32)", "variable 'uint64' (uint64)"]
    for name, result in ndgraph.load(tmp_path / "graph.fb").run().items():
        np.testing.assert_array_equal(result.numpy(), arrays[name], strict=True)


def test_saving_reports_what_nd4j_lacks_and_is_repeatable(tmp_path):
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, 4])
    graph = builder.build(ops.standardize(ops.gelu_erf(ops.tanh(x), name="ours"), epsilon=0.1, name="unusual"))
    assert graph.save(tmp_path / "first.fb") == ["node 'ours' (gelu_erf)", "node 'unusual' (normalize)"]
    ndgraph.load(tmp_path / "first.fb").save(tmp_path / "second.fb")
    assert filecmp.cmp(tmp_path / "first.fb", tmp_path / "second.fb", shallow=False)
    with pytest.raises(ndgraph.Error, match=r"cannot write .*absent.*No such file"):
        graph.save(tmp_path / "absent" / "graph.fb")


# A limit on a file's size stops the write half way: with an error, as a full disk does, or else with a fatal signal.
INTERRUPTED_SAVE = """
import resource, signal, sys, numpy, ndgraph
builder = ndgraph.Builder()
graph = builder.build(builder.variable("w", numpy.ones(1 << 20)))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
graph.save(sys.argv[1])
"""


@needs_posix
@pytest.mark.parametrize("is_killed", [False, True])
def test_an_interrupted_save_leaves_the_old_file_whole(is_killed, tmp_path):
    path = tmp_path / "model.fb"
    classifier().save(path)
    before = path.read_bytes()
    command = [sys.executable, "-c", INTERRUPTED_SAVE, path, "SIG_DFL" if is_killed else "SIG_IGN"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert path.read_bytes() == before
    if is_killed:
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert f"ndgraph.Error: cannot write {path}" in result.stderr
        assert os.listdir(tmp_path) == ["model.fb"]


@needs_linux
def test_a_full_device_is_an_error():
    with pytest.raises(ndgraph.Error, match="No space left"):
        classifier().save("/dev/full")


@pytest.mark.skipif(not os.environ.get("NDGRAPH_TEST_LARGE"), reason="it needs 8 GiB; set NDGRAPH_TEST_LARGE=1")
def test_a_graph_past_two_gibibytes(tmp_path):
    count, path = (1 << 29) + 1000, tmp_path / "large.fb"
    builder = ndgraph.Builder()
    large = builder.constant(np.arange(count, dtype=np.int32))
    graph = builder.build({"ends": large[:: count - 1], "sum": ops.reduce_sum(builder.variable("w", np.ones(999)))})
    assert graph.save(path) == ["the file's size, which is past 2 GiB"]
    del builder, large, graph
    assert {name: each.tolist() for name, each in ndgraph.load(path).run().items()} == {
        "ends": [0, count - 1],
        "sum": 999,
    }
    os.truncate(path, path.stat().st_size - 8)
    with pytest.raises(ndgraph.Error, match="truncated"):
        ndgraph.load(path)
    path.unlink()


def test_a_precise_gelu_that_the_first_release_saved_is_still_the_tanh_form():
    """That release wrote it as ND4J's numbered op, under ND4J's name."""
    builder, x = ndgraph.Builder(), np.array([-2.0, 0.5])
    saved = builder.build({"y": ops.nd4j_precise_gelu(builder.placeholder("x", [2], x.dtype))}).to_bytes()
    now, then = b"\x11\0\0\0nd4j_precise_gelu", b"\x0c\0\0\0precise_gelu\0\0\0\0\0"
    assert now in saved
    expected = x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
    assert_near(ndgraph.load(saved.replace(now, then)).run({"x": x})["y"], expected)
