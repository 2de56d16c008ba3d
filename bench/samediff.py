"""SameDiff graphs against ND4J 1.0.0-M2.1 on the CPU. tools/nd4j-pom.xml lists its jars."""

import argparse
import os
from pathlib import Path

import numpy as np

from engines import Engine, Setup, cpu_name, inputs_of, median_seconds

# Long enough for the JVM to compile what it runs.
WARMING_ROUNDS = 6


def compare(path: Path, batch: int, options: argparse.Namespace) -> None:
    (shape,) = (each.shape or () for each in inputs_of(path) if each.name == options.input)
    feeds = {options.input: np.random.default_rng(0).random([batch, *map(int, shape[1:])], np.float32)}
    setup = Setup(path, options.threads, output=options.output, jars=options.jars)
    ours, peer = engines = [Engine(name, setup, feeds) for name in ("ndgraph", "nd4j")]
    for _ in range(WARMING_ROUNDS):
        median_seconds([peer], feeds, 1, 1)
    seconds, peer_seconds = median_seconds(engines, feeds, options.rounds)
    print(
        f"| {path.parent.name} | {batch} | {seconds * 1e3:.3g} | {peer_seconds * 1e3:.3g} "
        f"| {peer_seconds / seconds:.1f} | {ours.error_against(peer):.0e} |",
        flush=True,
    )
    for engine in engines:
        engine.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jars", type=Path, help="the folder of ND4J's jars")
    parser.add_argument("graphs", type=Path, nargs="+")
    parser.add_argument("--input", default="in")
    parser.add_argument("--output", default="out")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 256])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{cpu_name()}, {options.threads} threads\n")
    print("| graph | batch | ms | ND4J, ms | speed-up | error |\n" + "|---" * 6 + "|")
    for path in options.graphs:
        for batch in options.batches:
            compare(path, batch, options)


if __name__ == "__main__":
    main()
