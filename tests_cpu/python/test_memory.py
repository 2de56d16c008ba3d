import subprocess

import numpy as np
import pytest

import ndgraph
from installed import EXAMPLES, PACKAGE
from ndgraph import ops

MIB = 1 << 20


@pytest.fixture
def cap_above_live(device):
    yield lambda room: ndgraph.set_memory_cap(ndgraph.memory_use(device).live + room, device)
    ndgraph.set_memory_cap(None, device)


def test_the_counters_follow_an_array(device):
    ndgraph.set_memory_cap(None, device)
    ndgraph.trim_memory(device)
    before = ndgraph.memory_use(device)
    array = ops.fill(shape=[MIB], value=1, dtype=np.float64, device=device)
    assert 8 * MIB <= ndgraph.memory_use(device).live - before.live < 9 * MIB
    del array
    after = ndgraph.memory_use(device)
    assert after.cap is None
    assert after.live - before.live < MIB
    assert min(after.peak - before.live, after.cached) >= 8 * MIB
    ndgraph.trim_memory(device)
    assert ndgraph.memory_use(device).cached == 0


def test_a_run_past_the_cap_fails_and_leaves_the_graph_usable(cap_above_live, device):
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, 1])
    graph = builder.build({"y": ops.reduce_sum((x @ x.T) @ (x @ x.T))}, device=device)
    cap_above_live(8 * MIB)
    with pytest.raises(ndgraph.Error, match=r"out of memory: \d+ bytes more on \S+ would pass its cap of"):
        graph.run({"x": np.ones([2048, 1])})
    assert graph.run({"x": np.ones([16, 1])})["y"].item() == 16**3
    assert ndgraph.memory_use(device).peak <= ndgraph.memory_use(device).cap


def test_what_is_cached_makes_way(cap_above_live, device):
    cap_above_live(16 * MIB)
    for size in (5, 7, 9, 11, 13):
        ops.fill(shape=[size * MIB], value=1, dtype=np.int8, device=device)
    assert 13 * MIB <= ndgraph.memory_use(device).cached <= 16 * MIB


def test_a_bad_cap():
    with pytest.raises(ndgraph.Error, match="cap: expected a count of bytes, or 0 for none, got -1"):
        ndgraph.set_memory_cap(-1)


def test_the_command_lines_cap():
    def bench(cap):
        command = [PACKAGE / "ndgraph", "bench", EXAMPLES / "moons.fb", "--size", "points_dim0=1000000", "--runs", "1"]
        return subprocess.run([*command, "--memory-cap", cap], capture_output=True, text=True, check=False)

    assert "would pass its cap of 1048576" in bench("1MiB").stderr
    assert bench("1GB").returncode == 0
