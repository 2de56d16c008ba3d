"""Runs that are replayed, run side by side, or share the GPU with other libraries."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgraph
from ndgraph import ops

random = np.random.default_rng(0)
WEIGHTS = [random.standard_normal((96, 96), np.float32) / 9 for _ in range(4)]


def network(x, tanh, between=lambda x: x):
    for weights in WEIGHTS:
        x = between(tanh(x @ weights))
    return x


def graph_of(body, dtype="float32", shape=(None, 96)):
    builder = ndgraph.Builder()
    return builder.build([ops.identity(body(builder.placeholder("x", list(shape), dtype)), name="y")], device="cuda")


def assert_network(result, x):
    np.testing.assert_allclose(np.asarray(result), network(x, np.tanh), atol=1e-5)


def test_each_replay_reads_its_own_input_and_keeps_earlier_results():
    graph = graph_of(lambda x: network(x, ops.tanh))
    inputs = [random.standard_normal((rows, 96), np.float32) for rows in (8, 8, 8, 8, 300, 8, 300, 300, 300, 8)]
    for result, x in zip([graph.run({"x": x})["y"] for x in inputs], inputs, strict=True):
        assert_network(result, x)


def test_a_replay_takes_views():
    graph, whole = graph_of(lambda x: network(x, ops.tanh)), random.standard_normal((30, 200), np.float32)
    on_gpu = ndgraph.asarray(whole, device="cuda")
    for start in range(5):
        view = np.s_[start + 8 : start : -1, start : start + 192 : 2]
        assert_network(graph.run({"x": on_gpu[view]})["y"], whole[view])


def test_a_replay_draws_afresh():
    graph = graph_of(lambda x: network(x, ops.tanh, lambda y: ops.dropout(y, p=0.5)))
    results = [np.asarray(graph.run({"x": np.ones((8, 96), np.float32)})["y"]) for _ in range(5)]
    assert len({each.tobytes() for each in results}) == len(results)


def test_a_replay_reports_a_bad_index():
    graph = graph_of(lambda x: network(ops.gather(WEIGHTS[0], x, name="rows"), ops.tanh), "int64", [3])
    for _ in range(4):
        assert_network(graph.run({"x": np.array([1, 2, 3])})["y"], WEIGHTS[0][1:4])
    with pytest.raises(ndgraph.Error, match=r"'rows'.*index 96"):
        np.asarray(graph.run({"x": np.array([1, 96, 3])})["y"])
    assert_network(graph.run({"x": np.array([4, 5, 6])})["y"], WEIGHTS[0][4:7])


def test_a_bad_index_fails_its_own_call_and_no_other():
    graph = graph_of(lambda x: network(ops.gather(WEIGHTS[0], x), ops.tanh), "int64", [1])
    table = ndgraph.asarray(WEIGHTS[0], device="cuda")

    def outcome(index):
        try:
            graph.run({"x": np.array([index])}) if index % 2 else ops.gather(table, np.array([index]))
        except ndgraph.Error as error:
            return str(error).partition("index ")[2].split()[0]
        return "fine"

    indices = random.integers(0, 128, 2000).tolist()
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(outcome, indices)) == ["fine" if index < 96 else str(index) for index in indices]


def test_threads_get_the_serial_results():
    graph = graph_of(lambda x: network(x, ops.tanh))
    inputs = random.standard_normal((400, 512, 96), np.float32)

    def run_twice(x):
        return np.asarray(graph.run({"x": graph.run({"x": x})["y"]})["y"])

    with ThreadPoolExecutor(8) as threads:
        np.testing.assert_array_equal(list(threads.map(run_twice, inputs)), [run_twice(x) for x in inputs])


def test_the_profile_shows_transfers_and_host_work():
    graph = graph_of(lambda x: ops.sqrtm(x * 2) + 1, shape=(3, 3))
    feeds = {"x": np.eye(3, dtype=np.float32)}
    graph.run(feeds)
    kernels = [step.kernel for step in graph.profile(feeds)]
    assert kernels == ["upload", "loop", "download", "upload", "host fallback", "loop"]


def test_the_engine_works_after_the_gpu_is_full():
    graph = graph_of(lambda x: network(x, ops.tanh))
    x = random.standard_normal((8, 96), np.float32)
    with pytest.raises(ndgraph.Error, match="out of memory"):
        graph.run({"x": ops.broadcast_to(ndgraph.asarray(x[:1], device="cuda"), shape=[2**31, 96])})
    for _ in range(3):
        assert_network(graph.run({"x": x})["y"], x)


def test_pytorch_streams_are_honoured():
    torch = pytest.importorskip("torch")
    graph, stream = graph_of(lambda x: network(x, ops.tanh)), torch.cuda.Stream()
    for value in range(5):
        with torch.cuda.stream(stream):
            x = torch.zeros(4096, 96, device="cuda")
            torch.cuda._sleep(20_000_000)
            result = torch.from_dlpack(graph.run({"x": x.add_(value)})["y"]).cpu()
        assert_network(result, np.full((4096, 96), value, np.float32))


def test_cupy_streams_are_honoured():
    cupy = pytest.importorskip("cupy")
    graph = graph_of(lambda x: network(x, ops.tanh))
    for value in range(5):
        with cupy.cuda.Stream(non_blocking=True):
            large = cupy.full((4096, 4096), 2.0**-12, cupy.float32)
            x = (large @ large)[:, :96] * (4096 * value)
            result = cupy.from_dlpack(graph.run({"x": x})["y"]).get()
        assert_network(result, np.full((4096, 96), value, np.float32))
