"""All that the limits allow works on a thread with very little stack."""

import pytest

from processes import run_alone

PRELUDE = """
    import os, threading
    import numpy as np, ndgraph
    from ndgraph import ops

    device = os.environ.get("NDGRAPH_TEST_DEVICE", "cpu")
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [2])

    def check(y, value, slope):
        for optimize in (True, False):
            graph = ndgraph.load(builder.build({"y": y}).to_bytes(), optimize=optimize, device=device)
            np.testing.assert_allclose(graph.run({"x": [1, 1]})["y"], value, 1e-4)
            np.testing.assert_allclose(graph.gradients({"x": [1, 1]}, "x")["x"], slope, 1e-4)
"""

WORK = {
    "large constants": """
        y = builder.constant(np.zeros([10_000, 2], np.float32))
        for _ in range(200):
            y = y + 1
        work = lambda: check(x + y, 201, 10_000)
    """,
    "nested branches": """
        def nested(depth):
            return builder.cond(ops.reduce_sum(x) > -depth, lambda: nested(depth - 1), lambda: x) if depth else x * 3
        y = nested(16)
        work = lambda: check(y, 3, 3)
    """,
    "the deepest branches": """
        from test_bombs import onnx_branches
        file = onnx_branches(64)
        def work():
            graph = ndgraph.load(ndgraph.load(file).to_bytes(), device=device)
            assert graph.run({"x": [1, 2], "go": True})["y63"].tolist() == [-1, -2]
    """,
    "nested ops": """
        def wrapped(inner, depth):
            return ndgraph.op(lambda x: inner(x) + 1, name=f"level{depth}")
        outer = ops.square
        for depth in range(30):
            outer = wrapped(outer, depth)
        work = lambda: check(outer(x), 31, 2)
    """,
    "factorisations": """
        a = np.random.default_rng(3).standard_normal([300, 300])
        inverse = np.linalg.inv(a)
        work = lambda: np.testing.assert_allclose(ops.matrix_inverse(a), inverse, atol=1e-8)
    """,
    "an error in a kernel": """
        @ndgraph.kernel(shapes=lambda x: ndgraph.ArrayType(x.shape, x.dtype))
        def failing(x):
            return ops.reshape(x, [7])
        work = lambda: np.testing.assert_raises_regex(ndgraph.Error, "reshape", failing, np.ones(2))
    """,
}


@pytest.mark.parametrize("kind", WORK)
def test_on_128_kib(kind):
    on_a_thread = """
        threading.stack_size(128 << 10)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    """
    run_alone(PRELUDE, WORK[kind], on_a_thread)
