"""An engine and a model in a process of their own, which the benchmarks call on in turns."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

Feeds = dict[str, Any]
ENGINES = ("ndgraph", "onnxruntime")
# Both engines' threads spin for a while after a run, and would slow the other's turn.
PAUSE_SECONDS = 0.15


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    width = "AVX-512" if "avx512f" in fields.get("flags", "") else "no AVX-512"
    return f"{fields.get('model name', 'unknown CPU')} (model {fields.get('model')}, {width})"


def _loader(engine: str, threads: int, precision: str | None) -> Callable[[str], Callable[[Feeds], Any]]:
    if engine == "ndgraph":
        import ndgraph

        def load_graph(path: str) -> Callable[[Feeds], Any]:
            graph = ndgraph.load(path, threads=threads, precision=precision)
            return lambda feeds: np.asarray(next(iter(graph.run(feeds).values())))

        return load_graph

    import onnxruntime

    def load_session(path: str) -> Callable[[Feeds], Any]:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda feeds: session.run(None, feeds)[0]

    return load_session


def _peak_bytes() -> int:
    """Unlike getrusage, this does not count the parent's memory."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024


def _serve(pipe: Connection, engine: str, path: str, threads: int, precision: str | None) -> None:
    load = _loader(engine, threads, precision)
    feeds = pipe.recv()
    start = time.perf_counter()
    run = load(path)
    result = run(feeds)
    pipe.send((time.perf_counter() - start, result.shape, result.reshape(-1)[:: 1 + result.size // 100_000].copy()))
    del result
    while calls := pipe.recv():
        times = []
        for feeds in calls:
            start = time.perf_counter()
            run(feeds)
            times.append(time.perf_counter() - start)
        pipe.send((times, _peak_bytes()))


class Engine:
    """Loads a model, and runs it once. `sample` holds evenly spaced elements of its first result."""

    def __init__(self, name: str, path: Path, feeds: Feeds, threads: int, precision: str | None = None) -> None:
        for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
            os.environ.pop(variable, None)
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, name, str(path), threads, precision), daemon=True)
        self._process.start()
        theirs.close()
        self._pipe.send(feeds)
        self.first_seconds, self.shape, self.sample = self._pipe.recv()
        self.peak_bytes = 0
        time.sleep(PAUSE_SECONDS)

    def time(self, calls: list[Feeds]) -> list[float]:
        self._pipe.send(calls)
        times, self.peak_bytes = self._pipe.recv()
        time.sleep(PAUSE_SECONDS)
        return list(times)

    def close(self) -> None:
        self._pipe.send(None)
        self._process.join()


def median_seconds(engines: list[Engine], feeds: Feeds, rounds: int, seconds_in_turn: float = 0.3) -> list[float]:
    """Each engine's median over all its turns."""
    count = max(2, round(seconds_in_turn / max(min(engine.time([feeds] * 2)) for engine in engines)))
    times: list[list[float]] = [[] for _ in engines]
    for _ in range(rounds):
        for engine, own in zip(engines, times, strict=True):
            own += engine.time([feeds] * count)
    return [statistics.median(own) for own in times]
