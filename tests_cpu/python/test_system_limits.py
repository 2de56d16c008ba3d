"""When the system refuses memory or threads, a call is right or fails with an Error, and the process lives on."""

import pytest

from processes import run_alone
from systems import needs_real_linux

pytestmark = needs_real_linux
PRELUDE = """
    import os, resource
    import numpy as np, ndgraph
    from ndgraph import ops

    ndgraph.set_threads(6)
    random = np.random.default_rng(2)
    square = (random.standard_normal([200, 200]) + 20 * np.eye(200)).astype(np.float32)
    ones, small = np.ones([600, 600], np.float32), np.ascontiguousarray(np.broadcast_to(square[:40, :40], [60, 40, 40]))
    images, filters = np.ones([2, 8, 32, 32], np.float32), np.ones([8, 8, 3, 3], np.float32)
    CASES = {
        "loop": (lambda: ops.tanh(ones)[0], np.tanh(ones[0])),
        "matmul": (lambda: ops.matmul(square, square)[0], square[0] @ square),
        "convolution": (lambda: ops.convolution(images, filters)[0, 0, 5, 5], 72),
        "inverse": (lambda: ops.matrix_inverse(square)[0], np.linalg.inv(square)[0]),
        "batch": (lambda: ops.matrix_inverse(small)[59, 0], np.linalg.inv(small[0])[0]),
    }
    ops.tanh(square[0])[0].tolist()

    def is_right(name):
        compute, expected = CASES[name]
        return np.allclose(compute().tolist(), expected, rtol=1e-3, atol=1e-3)
"""


@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
@pytest.mark.parametrize("is_warm", [False, True])
def test_too_little_memory(limit, is_warm):
    program = f"""
        assert not {is_warm} or all(map(is_right, CASES))
        for megabytes in (2, 6, 12, 24, 48, 100, 200, 330, 400, 500, 700, 4000):
            pages = open("/proc/self/statm").read().split()[{5 if limit == "RLIMIT_DATA" else 0}]
            resource.setrlimit(resource.{limit}, (int(pages) * resource.getpagesize() + (megabytes << 20), -1))
            for name in CASES:
                try:
                    assert is_right(name), name
                except ndgraph.Error as error:
                    assert megabytes < 700 and "out of memory" in str(error), error
    """
    run_alone(PRELUDE, program)


@pytest.mark.parametrize("spare", [0, 1, 3, 7])
@pytest.mark.parametrize("is_warm", [False, True])
def test_too_few_threads(spare, is_warm):
    program = f"""
        ops.matrix_inverse(square[:2, :2])
        assert not {is_warm} or all(map(is_right, CASES))
        if os.getuid() == 0:
            os.setuid(54321)  # The limit does not hold for root.
        resource.setrlimit(resource.RLIMIT_NPROC, (len(os.listdir("/proc/self/task")) + {spare},) * 2)
        for threads in (6, 2, 16, 6):
            ndgraph.set_threads(threads)
            assert all(map(is_right, CASES))
    """
    run_alone(PRELUDE, program)
