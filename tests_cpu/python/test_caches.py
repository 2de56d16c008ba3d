"""What is kept to save time is bounded, serves large graphs, and goes at a trim."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import ndgraph
from differences import assert_near
from ndgraph import ops
from networks import DATA, classifier
from processes import run_alone
from systems import needs_real_linux

PRELUDE = """
    import os, threading
    import numpy as np, ndgraph
    from ndgraph import ops

    def resident_megabytes():
        return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
"""


@needs_real_linux
def test_the_kernels_of_eager_products_are_bounded_and_go_at_a_trim():
    program = """
        ops.matmul(*np.ones([2, 3, 3], np.float32))
        before = resident_megabytes()
        for n in range(1200):
            ops.matmul(np.ones([2 + n % 37, 2 + n % 41], np.float32), np.ones([2 + n % 41, 5], np.float32))
        assert resident_megabytes() - before < 120
        ndgraph.trim_memory()
        assert resident_megabytes() - before < 20
    """
    run_alone(PRELUDE, program)


@needs_real_linux
def test_the_pages_of_small_arrays_go_at_a_trim():
    program = """
        before, row = resident_megabytes(), np.ones(8000, np.float32)
        arrays = [ops.neg(row) for _ in range(4000)][::200]
        ndgraph.trim_memory()
        assert resident_megabytes() - before < 30
    """
    run_alone(PRELUDE, program)


def test_a_trim_frees_the_workspaces_and_prepared_calls_of_idle_threads():
    program = """
        @ndgraph.op
        def shifted(x):
            return x + ops.exp(x.builder.constant(np.ones([100, 100], np.float32)))
        def work():
            for _ in range(3):
                shifted(np.ones([100, 100], np.float32)), ops.softmax(np.ones([300, 3000]))
        work()
        ndgraph.trim_memory()
        before, has_worked = ndgraph.memory_use().live, threading.Event()
        threading.Thread(target=lambda: (work(), has_worked.set(), threading.Event().wait()), daemon=True).start()
        has_worked.wait()
        assert ndgraph.memory_use().live > before
        ndgraph.trim_memory()
        assert ndgraph.memory_use().live == before
    """
    run_alone(PRELUDE, program)


def test_a_trim_frees_what_an_idle_graph_has_folded(device):
    def live_after_a_trim():
        ndgraph.trim_memory(device)
        return ndgraph.memory_use(device).live

    builder = ndgraph.Builder()
    folded = ops.exp(builder.constant(np.zeros([1000, 1], np.float32)) + np.zeros(1000, np.float32))
    graph = builder.build({"y": ops.reduce_sum(builder.placeholder("x", []) * folded)}, device=device)
    before = live_after_a_trim()
    for _ in range(2):
        assert graph.run({"x": 2})["y"].item() == 2e6
        assert live_after_a_trim() < before + 100_000


def test_trims_while_other_threads_run(device):
    graph, is_done = classifier(device=device), threading.Event()
    expected = graph.run(DATA, "logits")["logits"].numpy()

    def serve():
        while not is_done.is_set():
            assert_near(ops.neg(graph.run(DATA, "logits")["logits"]), -expected)

    with ThreadPoolExecutor(2) as pool:
        servers = [pool.submit(serve) for _ in range(2)]
        for _ in range(100):
            ndgraph.trim_memory(device)
            graph.run(DATA, "logits")
        is_done.set()
        for server in servers:
            server.result()


def test_a_long_chain_of_branches_keeps_what_its_last_nodes_and_its_caller_need(device):
    """A stage sees only the next few hundred nodes."""
    builder = ndgraph.Builder()
    x, late = builder.placeholder("x", [2], np.float64), builder.placeholder("late", [2], np.float64)
    early, folded = x * 3, builder.constant(np.array([1.0, 2.0])) * 5
    y, links = x, []
    for _ in range(400):
        y = builder.cond(ops.reduce_sum(y) > 0, lambda y=y: y - 2.5, lambda y=y: y + 3)
        links.append(y)
    outputs = {"y": y + links[7] * early + folded * late, "link": links[200], "folded": folded, "aside": late + 1}
    graph = builder.build(outputs, device=device)
    for start in np.array([[1.0, 2], [-40, 7]]):
        steps = [start]
        for _ in range(400):
            steps.append(steps[-1] + (-2.5 if steps[-1].sum() > 0 else 3))
        results = {name: array.tolist() for name, array in graph.run({"x": start, "late": [2, 4]}).items()}
        last = steps[-1] + steps[8] * 3 * start + [10, 40]
        assert results == {"y": last.tolist(), "link": steps[201].tolist(), "folded": [5, 10], "aside": [3, 5]}


def test_hundreds_of_stages_are_traced_only_once(device):
    traces = []

    @ndgraph.kernel(shapes=lambda x: traces.append(x) or ndgraph.ArrayType(x.shape, x.dtype), replace=True)
    def noted(x):
        return np.array(x)

    def traces_in_a_third_run(branches):
        builder = ndgraph.Builder()
        y = noted(builder.placeholder("x", [2]))
        for _ in range(branches):
            y = builder.cond(ops.reduce_sum(y) > 0, lambda y=y: y + 1, lambda y=y: -y)
        graph = builder.build({"y": y}, device=device)
        for _ in range(3):
            traces.clear()
            assert graph.run({"x": [1, 2]})["y"].tolist() == [1 + branches, 2 + branches]
        return len(traces)

    assert traces_in_a_third_run(300) == traces_in_a_third_run(3)
