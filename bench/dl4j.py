"""LeNet, ResNet-50, TinyYOLO and the text-generating LSTM of DL4J's zoo, against DL4J on nd4j-native.

The comparison runs in one JVM, with NDGRAPH_TEST_JAR and NDGRAPH_ND4J_JARS, and leaves the networks in the folder.
With --device, it times those networks from Python instead, and needs no JVM.
"""

import argparse
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import ndgraph
from engines import cpu_name

NETWORKS = ["LeNet", "ResNet-50", "TinyYOLO", "LSTM"]


def compare(options: argparse.Namespace) -> None:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    path = f"{os.environ['NDGRAPH_TEST_JAR']}:{os.environ['NDGRAPH_ND4J_JARS']}/*"
    java = [f"{os.environ['JAVA_HOME']}/bin/java", "-Dorg.bytedeco.javacpp.maxphysicalbytes=0", "-cp", path]
    program = [Path(__file__).with_name("Dl4jZoo.java"), options.folder, str(options.rounds), *options.networks]
    options.folder.mkdir(exist_ok=True)
    print(f"{cpu_name()}, {len(os.sched_getaffinity(0))} threads\n")
    print("| network | call | batch | ms | DL4J, ms | speed-up | error |\n" + "|---" * 7 + "|")
    gains: dict[str, list[float]] = {"output": [], "fit": []}
    for line in subprocess.check_output([*java, *program], env=environment, text=True).splitlines():
        name, call, batch, *numbers = line.split()
        ours, theirs, error = map(float, numbers)
        gains[call].append(theirs / ours)
        shown = f"{error:.0e}" if call == "output" else ""
        print(f"| {name} | {call} | {batch} | {ours * 1e3:.3g} | {theirs * 1e3:.4g} | {theirs / ours:.1f} | {shown} |")
    for call, each in gains.items():
        print(f"\n{call}: {statistics.geometric_mean(each):.1f} in the geometric mean, and at least {min(each):.1f}")


def median_seconds(call: Callable[[], Any], rounds: int) -> float:
    seconds = []
    for _ in range(3 + 4 * rounds):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[3:])


def time_alone(name: str, options: argparse.Namespace) -> None:
    """The arrays start and end on the host, as DL4J's do."""
    graph = ndgraph.load(options.folder / f"{name}.zip", options.device)
    arrays = [np.asarray(ndgraph.load_array(options.folder / f"{name}.{each}.bin")) for each in ("features", "labels")]
    feeds = {each.name: array for each, array in zip(graph.inputs, arrays, strict=True)}
    trainer, features = ndgraph.Trainer(graph), arrays[0]

    def output(batch: int) -> Callable[[], Any]:
        return lambda: [each.numpy() for each in graph.run({graph.inputs[0].name: features[:batch]}).values()]

    calls = [("output", 1, output(1)), ("output", len(features), output(len(features)))]
    for call, batch, run in [*calls, ("fit", len(features), lambda: trainer.step(feeds))]:
        print(f"| {name} | {call} | {batch} | {median_seconds(run, options.rounds) * 1e3:.3g} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    parser.add_argument("--device")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.device is None:
        return compare(options)
    print("| network | call | batch | ms |\n" + "|---" * 4 + "|")
    for name in options.networks:
        time_alone(name, options)


if __name__ == "__main__":
    main()
