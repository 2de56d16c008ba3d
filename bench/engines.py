"""An engine and a model in a process of their own, which the benchmarks call on in turns."""

import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

Feeds = dict[str, Any]
# A loaded model takes feeds, and gives the call that is timed.
Loaded = Callable[[Feeds], Callable[[], Any]]
# It imports an engine, and gives the call that loads the model.
Starter = Callable[["Setup"], Callable[[], Loaded]]
ENGINES = ("ndgraph", "onnxruntime")
# Every engine's threads spin for a while after a run, and would slow the other's turn.
PAUSE_SECONDS = 0.15


@dataclass(frozen=True)
class Setup:
    path: Path
    threads: int
    precision: str | None = None  # For ndgraph alone.
    weights: str | None = None  # So is this.
    allows_int8: bool = False  # For OpenVINO, which does not read this from the file's MatMulNBits.
    output: str | None = None
    jars: Path | None = None  # ND4J's.


def has_avx512() -> bool:
    return "avx512f" in Path("/proc/cpuinfo").read_text() and "hide_avx512" not in os.environ.get("LD_PRELOAD", "")


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    width = "AVX-512" if has_avx512() else "no AVX-512"
    return f"{fields.get('model name', 'unknown CPU')} (model {fields.get('model')}, {width})"


def inputs_of(path: Path) -> list[Any]:
    import ndgraph  # Not at the top of a script, which the peer's process imports too.

    return ndgraph.load(path).inputs


def start_ndgraph(setup: Setup) -> Callable[[], Loaded]:
    import ndgraph

    def load() -> Loaded:
        graph = ndgraph.load(setup.path, threads=setup.threads, precision=setup.precision, weights=setup.weights)
        return lambda feeds: lambda: np.asarray(next(iter(graph.run(feeds, setup.output).values())))

    return load


def start_onnxruntime(setup: Setup) -> Callable[[], Loaded]:
    import onnxruntime

    def load() -> Loaded:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = setup.threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(str(setup.path), options, providers=["CPUExecutionProvider"])
        return lambda feeds: lambda: session.run(None, feeds)[0]

    return load


def start_openvino(setup: Setup) -> Callable[[], Loaded]:
    """It compiles for the shapes of the first feeds. By default it would lower float32 to bfloat16, and round the
    activations of any matmul with small weights."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": setup.threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 32 if setup.allows_int8 else 0,
    }

    def load() -> Loaded:
        core = openvino.Core()
        requests: list[Any] = []

        def bind(feeds: Feeds) -> Callable[[], Any]:
            if not requests:
                model = core.read_model(setup.path)
                model.reshape({name: array.shape for name, array in feeds.items()})
                requests.append(core.compile_model(model, "CPU", settings).create_infer_request())
            return lambda: requests[0].infer(feeds, share_inputs=True, share_outputs=True)[0]

        return bind

    return load


def start_nd4j(setup: Setup) -> Callable[[str], Any]:
    """It returns the function that finds a Java class."""
    import jpype

    os.environ["OMP_NUM_THREADS"] = str(setup.threads)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # It prints as it works.
    jpype.startJVM(classpath=[f"{setup.jars}/*"])
    jpype.JClass("org.nd4j.linalg.factory.Nd4j")
    return lambda name: jpype.JClass(name)


def nd4j_array(array: Any) -> Any:
    import jpype

    flat = jpype.JClass("org.nd4j.linalg.factory.Nd4j").createFromArray(jpype.JArray.of(array.ravel()))
    return flat.reshape(jpype.JLong[:](array.shape))


def _nd4j(setup: Setup) -> Callable[[], Loaded]:
    """Its feeds become its own arrays before the clock starts."""
    java = start_nd4j(setup)

    def load() -> Loaded:
        graph = java("org.nd4j.autodiff.samediff.SameDiff").fromFlatFile(java("java.io.File")(str(setup.path)))

        def bind(feeds: Feeds) -> Callable[[], Any]:
            arrays = java("java.util.HashMap")({name: nd4j_array(array) for name, array in feeds.items()})
            return lambda: graph.outputSingle(arrays, setup.output).data().asFloat()

        return bind

    return load


def _peak_bytes() -> int:
    """Unlike getrusage, this does not count the parent's memory."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024


def _seconds_of(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _serve(pipe: Connection, engine: str | Starter, setup: Setup) -> None:
    starters = {"ndgraph": start_ndgraph, "onnxruntime": start_onnxruntime, "openvino": start_openvino, "nd4j": _nd4j}
    load = (starters[engine] if isinstance(engine, str) else engine)(setup)
    feeds = pipe.recv()
    pipe.send(_peak_bytes())
    start = time.perf_counter()
    bind = load()
    result = np.asarray(bind(feeds)())
    pipe.send((time.perf_counter() - start, result.size, result.reshape(-1)[:: 1 + result.size // 100_000].copy()))
    del result
    while order := pipe.recv():
        calls, repeats = order
        pipe.send(([_seconds_of(call) for call in map(bind, calls) for _ in range(repeats)], _peak_bytes()))


class Engine:
    """Loads a model, and runs it once."""

    def __init__(self, name: str | Starter, setup: Setup, feeds: Feeds) -> None:
        for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
            os.environ.pop(variable, None)
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, name, setup), daemon=True)
        self._process.start()
        theirs.close()
        self._pipe.send(feeds)
        self.idle_bytes: int = self._pipe.recv()
        self.first_seconds, self._size, self._sample = self._pipe.recv()
        self.peak_bytes = 0
        time.sleep(PAUSE_SECONDS)

    def error_against(self, peer: "Engine") -> float:
        """The relative L2 error of the first result, over evenly spaced elements."""
        if self._size != peer._size:
            return np.inf
        return float(np.linalg.norm(self._sample - peer._sample) / np.linalg.norm(peer._sample))

    def time(self, calls: list[Feeds], repeats: int = 1) -> list[float]:
        self._pipe.send((calls, repeats))
        times, self.peak_bytes = self._pipe.recv()
        time.sleep(PAUSE_SECONDS)
        return list(times)

    def close(self) -> None:
        self._pipe.send(None)
        self._process.join()


def median_of_turns(engines: list[Engine], calls: list[Feeds], repeats: list[int], rounds: int) -> list[float]:
    """Each engine's median over all its turns. In a turn it makes each call as often as its entry of `repeats` says."""
    times: list[list[float]] = [[] for _ in engines]
    for _ in range(rounds):
        for engine, count, own in zip(engines, repeats, times, strict=True):
            own += engine.time(calls, count)
    return [statistics.median(own) for own in times]


def median_seconds(engines: list[Engine], feeds: Feeds, rounds: int, seconds_in_turn: float = 0.3) -> list[float]:
    repeats = [max(2, round(seconds_in_turn / min(engine.time([feeds], 2)))) for engine in engines]
    return median_of_turns(engines, [feeds], repeats, rounds)
