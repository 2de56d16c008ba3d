"""What a host process does around the engine: threads, forks, exits, small stacks and long lives."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgraph
from differences import assert_near
from installed import EXAMPLES
from ndgraph import ops
from networks import POINTS, classifier
from onnx_writer import ModelWriter


def logits(graph, rows):
    return graph.run({"in": np.resize(POINTS, [rows, 5])}, "logits")["logits"].tolist()


def test_sixteen_threads_share_a_graph(device):
    sizes = [1 + turn * 37 % 500 for turn in range(320)]
    shared, serial = classifier(device=device), classifier(device=device)
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda rows: logits(shared, rows), sizes)) == [logits(serial, rows) for rows in sizes]


@pytest.mark.parametrize("pause", [0, 0.01, 0.1])
def test_an_exit_with_work_in_flight_is_clean(pause):
    program = f"""
import itertools, threading, time, numpy as np, ndgraph
@ndgraph.kernel(shapes=lambda x: ndgraph.ArrayType(x.shape, x.dtype))
def doubled(x):
    return x * 2
def work():
    for rows in itertools.count(20_000):
        ndgraph.load({str(EXAMPLES / "moons.fb")!r}).run({{"points": np.ones([rows, 2])}})
        doubled(ndgraph.ops.matmul(*np.ones([2, 200, 200], np.float32)))
for _ in range(4):
    threading.Thread(target=work, daemon=True).start()
time.sleep({pause})
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (finished.returncode, finished.stderr) == (0, "")


@pytest.mark.parametrize("optimize", [True, False])
def test_a_long_chain_needs_little_stack(optimize):
    writer, layers, x = ModelWriter(), 5000, np.float32([[0.1, 0.2]])
    value, swap = writer.input("x", [1, 2]), writer.constant(np.float32([[0, 1], [1, 0]]))
    for layer in range(layers):
        value = writer.Neg(writer.MatMul(value, swap) if layer < layers // 2 else writer.Neg(writer.Neg(value)))

    def load_save_and_run():
        graph = ndgraph.load(ndgraph.load(writer.model(value).SerializeToString()).to_bytes(), optimize=optimize)
        return graph.run({"x": x})[value], graph.gradients({"x": x}, wrt=["x"])["x"]

    usual = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            result, gradient = pool.submit(load_save_and_run).result()
    finally:
        threading.stack_size(usual)
    assert_near(result, x)
    assert_near(gradient, [[1, 1]])


def test_memory_does_not_grow_with_the_count_of_shapes():
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, None])
    graph = builder.build({"y": ops.softmax(x @ x.T)})

    def live_after(sizes):
        for rows, columns in sizes:
            graph.run({"x": np.ones([rows, columns], np.float32)})
        return ndgraph.memory_use().live

    early = live_after((40, columns) for columns in range(300, 0, -1))
    assert live_after((rows, columns) for rows in range(1, 41) for columns in range(1, 60)) < early + 20_000
