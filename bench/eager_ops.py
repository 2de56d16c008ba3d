"""Time a tiny eager op from Python beside PyTorch's, and from Java beside ND4J's, and a user's op beside a built-in.

Usage: eager_ops.py [--device cuda]. It needs torch. Java is timed if NDGRAPH_TEST_JAR and NDGRAPH_ND4J_JARS are set.
"""

import os

for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

import argparse
import statistics
import subprocess
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import ndgraph
from engines import cpu_name
from ndgraph import ops

ROUNDS = 9


@ndgraph.op
def squared_gap(x: Any, y: Any) -> Any:
    return (x - y) * (x - y)


@ndgraph.op
def own_swish(x: Any) -> Any:
    return x * ops.sigmoid(x)


@ndgraph.op
def own_hard_sigmoid(x: Any) -> Any:
    return ops.minimum(ops.maximum(0.2 * x + 0.5, 0), 1)


@ndgraph.op
def own_norm(x: Any) -> Any:
    return ops.sqrt(ops.reduce_sum(x * x, axes=-1))


@ndgraph.op
def own_softmax(x: Any) -> Any:
    grown = ops.exp(x - ops.reduce_max(x, axes=-1, keep_dims=True))
    return grown / ops.reduce_sum(grown, axes=-1, keep_dims=True)


def in_turns(calls: int, *functions: Callable[[], Any]) -> list[float]:
    """The median microseconds of each."""

    def timed(function: Callable[[], Any]) -> float:
        start = timeit.default_timer()
        timeit.timeit(function, number=calls)
        ndgraph.synchronize()
        return (timeit.default_timer() - start) / calls * 1e6

    return [statistics.median(each) for each in zip(*([*map(timed, functions)] for _ in range(ROUNDS)), strict=True)]


def report(title: str, ours: float, theirs: float) -> None:
    print(f"| {title} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)


def time_tiny_ops() -> None:
    print("| 4 elements | ndgraph, µs | peer, µs | ratio |")
    x, t = ndgraph.asarray(np.ones(4, np.float32)), torch.ones(4)
    report("add(x, x)", *in_turns(50_000, lambda: ops.add(x, x), lambda: torch.add(t, t)))
    report("x * x", *in_turns(50_000, lambda: x * x, lambda: t * t))
    report("x * 2", *in_turns(50_000, lambda: x * 2, lambda: t * 2))
    report("tanh(x)", *in_turns(50_000, lambda: ops.tanh(x), lambda: torch.tanh(t)))
    report("softmax(x, axis=0)", *in_turns(50_000, lambda: ops.softmax(x, axis=0), lambda: torch.softmax(t, 0)))
    if "NDGRAPH_TEST_JAR" in os.environ:
        path = f"{os.environ['NDGRAPH_TEST_JAR']}:{os.environ['NDGRAPH_ND4J_JARS']}/*"
        program = [Path(__file__).with_name("EagerOps.java"), Path(__file__).parents[1] / "examples" / "moons.fb"]
        times = [float(each) for each in subprocess.check_output(["java", "-cp", path, *program], text=True).split()]
        report("add(x, x) from Java, beside ND4J", *times[:2])
        report("a run of moons.fb on INDArrays, beside one on NDArrays", *times[2:])


def time_users_ops(device: str, rows: int, calls: int) -> None:
    print(f"| {rows} x 1024 | a user's op, µs | built-in, µs | ratio |")
    random = np.random.default_rng(0)
    x, y = (ndgraph.asarray(random.standard_normal([rows, 1024], np.float32), device=device) for _ in range(2))
    pairs: list[tuple[str, Callable[[], Any], Callable[[], Any]]] = [
        ("squared difference", lambda: squared_gap(x, y), lambda: ops.squaredsubtract(x, y)),
        ("swish", lambda: own_swish(x), lambda: ops.swish(x)),
        ("hard sigmoid", lambda: own_hard_sigmoid(x), lambda: ops.hardsigmoid(x)),
        ("norm of rows", lambda: own_norm(x), lambda: ops.reduce_norm2(x, axes=-1)),
        ("softmax", lambda: own_softmax(x), lambda: ops.softmax(x)),
    ]
    for title, own, built_in in pairs:
        np.testing.assert_allclose(own(), built_in(), 1e-4, 1e-6)
        report(title, *in_turns(calls, own, built_in))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    chosen = parser.parse_args().device
    print(cpu_name() if chosen == "cpu" else torch.cuda.get_device_name())
    if chosen == "cpu":
        time_tiny_ops()
    for size, count in ((1, 2000), (256, 200), (16384, 10 if chosen == "cpu" else 200)):
        time_users_ops(chosen, size, count)
