"""A forked child can use the engine, whatever its parent's other threads were doing."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgraph
from processes import run_alone
from systems import needs_posix

pytestmark = needs_posix
PRELUDE = """
    import itertools, os, signal, threading, traceback
    import numpy as np, numpy.testing, ndgraph  # A child would wait for an import that another thread had begun.
    from ndgraph import ops
    from networks import DATA, classifier

    ndgraph.set_threads(3)
    square = np.random.default_rng(1).standard_normal([200, 200]).astype(np.float32) + 20 * np.eye(200, dtype="f")
    product, inverse = square @ square, np.linalg.inv(square)

    def use_every_team():
        np.testing.assert_allclose(ops.tanh(np.ones([600, 600], "f")), np.tanh(1), 1e-5)
        np.testing.assert_allclose(ops.matmul(square, square), product, atol=1e-2)
        np.testing.assert_allclose(ops.matrix_inverse(square), inverse, atol=1e-4)

    def in_a_child(work):
        if (child := os.fork()) == 0:
            signal.alarm(60)
            try:
                work()
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
"""

WORK = {
    "planning": """
        graph, rows = classifier(), itertools.cycle(range(1, 40))
        def work():
            graph.run({"in": DATA["in"][: next(rows)]}, "logits")
    """,
    "loading": """
        file = classifier().to_bytes()
        def work():
            ndgraph.load(file).gradients(DATA)
            ndgraph.trim_memory()
    """,
    "libraries": "work = use_every_team",
    "training": """
        trainer = ndgraph.Trainer(classifier(), "Adam")
        def work():
            trainer.step(DATA)
    """,
    "ending threads": """
        def work():
            thread = threading.Thread(target=ops.tanh, args=[square])
            thread.start()
            thread.join()
    """,
    "users' kernels": """
        @ndgraph.kernel(shapes=lambda x: ndgraph.ArrayType(x.shape, x.dtype))
        def doubled(x):
            return np.asarray(x) * 2
        def work():
            builder = ndgraph.Builder()
            y = doubled(builder.constant(square)) + doubled(builder.placeholder("x", []))
            np.testing.assert_array_equal(builder.build({"y": y}).run({"x": 0})["y"], 2 * square)
    """,
}


@pytest.mark.parametrize("kind", WORK)
def test_while_other_threads_work(kind):
    forks = """
        is_done = threading.Event()
        def repeat():
            while not is_done.is_set():
                work()
        threads = [threading.Thread(target=repeat, daemon=True) for _ in range(2)]
        for thread in threads:
            thread.start()
        for _ in range(15):
            in_a_child(work)
        is_done.set()
        for thread in threads:
            thread.join()
    """
    run_alone(PRELUDE, WORK[kind], forks)


def test_after_the_teams_and_a_graph_have_run():
    program = """
        graph = classifier()
        def logits():
            return [graph.run({"in": np.resize(DATA["in"], [rows, 5])}, "logits")["logits"] for rows in (3, 50_000)]
        expected = logits()
        use_every_team()
        def work():
            use_every_team()
            for result, before in zip(logits(), expected):
                np.testing.assert_array_equal(result, before)
        in_a_child(work)
        work()
    """
    run_alone(PRELUDE, program)


def test_while_another_thread_is_in_an_endless_run():
    program = """
        builder = ndgraph.Builder()
        trips = builder.placeholder("trips", [], np.int64)
        graph = builder.build({"i": builder.while_loop(lambda i: i < trips, lambda i: i + 1, [np.int64(0)])})
        threading.Thread(target=graph.run, args=[{"trips": 2**62}], daemon=True).start()
        for _ in range(5):
            in_a_child(lambda: np.testing.assert_equal(graph.run({"trips": 7})["i"].item(), 7))
    """
    run_alone(PRELUDE, program)


def test_while_another_thread_waits_in_a_users_body():
    program = """
        is_waiting, parent = threading.Event(), os.getpid()
        @ndgraph.op
        def slow(x):
            if x.shape == (3,) and os.getpid() == parent:
                is_waiting.set()
                threading.Event().wait()
            return x + 1
        builder = ndgraph.Builder()
        graph = builder.build({"y": slow(builder.placeholder("x", [None]))})
        for _ in range(2):
            threading.Thread(target=graph.run, args=[{"x": [1, 2, 3]}], daemon=True).start()
        is_waiting.wait()
        in_a_child(lambda: np.testing.assert_array_equal(graph.run({"x": [1, 2, 3]})["y"], [2, 3, 4]))
    """
    run_alone(PRELUDE, program)


@pytest.mark.parametrize("imports", ["import torch, ndgraph", "import ndgraph, torch"])
def test_beside_pytorch(imports):
    pytest.importorskip("torch")
    program = """
        torch.set_num_threads(4)
        for _ in range(2):
            torch.ones(1000, 1000).exp()
            in_a_child(use_every_team)
            use_every_team()
            in_a_child(lambda: in_a_child(use_every_team))
        assert torch.get_num_threads() == 4
    """
    run_alone(imports, PRELUDE, program)


def test_a_new_shape_stalls_no_caller_with_a_known_one(device):
    is_tracing, may_go_on = threading.Event(), threading.Event()

    @ndgraph.op(replace=True)
    def slow_for_three(x):
        if x.shape == (3,):
            is_tracing.set()
            assert may_go_on.wait(60)
        return x + 1

    builder = ndgraph.Builder()
    graph = builder.build({"y": slow_for_three(builder.placeholder("x", [None]))}, device=device)
    graph.run({"x": [1]})
    with ThreadPoolExecutor(1) as pool:
        new = pool.submit(graph.run, {"x": np.zeros(3)})
        assert is_tracing.wait(60)
        assert graph.run({"x": [1]})["y"].tolist() == [2]
        may_go_on.set()
        assert new.result()["y"].tolist() == [1, 1, 1]
