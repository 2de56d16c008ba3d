"""Plain ND4J, SameDiff and DL4J code on ndgraph-nd4j, against nd4j-native with as many threads.

Each back end has a JVM of its own, and they take turns. It needs NDGRAPH_BACKEND_JAR and NDGRAPH_ND4J_JARS.
"""

import argparse
import atexit
import os
import re
import signal
import statistics
import subprocess
from pathlib import Path

from engines import cpu_name


class Side:
    """A JVM that times the cases of BackendCalls.java. It is paused between turns, and its collector with it."""

    def __init__(self, jars: list[str], threads: int, coretype: str | None = None) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
        environment |= {"OMP_NUM_THREADS": str(threads)} | ({"OPENBLAS_CORETYPE": coretype} if coretype else {})
        program = Path(__file__).with_name("BackendCalls.java")
        command: list[str | Path] = [f"{os.environ['JAVA_HOME']}/bin/java", "-Xmx4g", "-cp", ":".join(jars), program]
        self.process = subprocess.Popen(
            command, env=environment, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1
        )
        self.cases = self.read_line().split(";")
        self.process.send_signal(signal.SIGSTOP)
        atexit.register(self.process.kill)

    def read_line(self) -> str:
        assert self.process.stdout is not None
        return next(line[1:].strip() for line in self.process.stdout if line.startswith(">"))

    def measure(self, case: str, seconds: float) -> tuple[float, int]:
        """Return the seconds of one call, and the bytes of the process afterwards."""
        self.process.send_signal(signal.SIGCONT)
        print(seconds, case, file=self.process.stdin)
        each, size = self.read_line().split()
        self.process.send_signal(signal.SIGSTOP)
        return float(each), int(size)


def compare(ours: Side, theirs: Side, options: argparse.Namespace) -> None:
    print("| call | µs | nd4j-native, µs | speed-up |\n" + "|---" * 4 + "|")
    gains = []
    for case in filter(re.compile(options.cases).search, ours.cases):
        seconds = options.seconds * (1 if "," in case else 3)
        # A longer first round lets the JIT compiler, the workspaces and the allocators settle.
        lengths = [3 * seconds] + [seconds] * options.rounds
        rounds = [[side.measure(case, length)[0] for side in (ours, theirs)] for length in lengths]
        # The best round leaves out the longest pauses for collections, which are mostly the peer's.
        own, peer = map(min, zip(*rounds, strict=True))
        gains.append(peer / own)
        print(f"| {case} | {own * 1e6:,.1f} | {peer * 1e6:,.1f} | {peer / own:.2f} |", flush=True)
    print(f"\n{statistics.geometric_mean(gains):.2f} in the geometric mean, and at least {min(gains):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="?", default="", help="a regular expression")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--seconds", type=float, default=0.4, help="for a round of one call; a network has three times as long"
    )
    parser.add_argument("--coretype", help="OpenBLAS's kernels for the peer, if it does not know this CPU")
    parser.add_argument("--memory", type=float, help="instead, run the cases for these seconds, and show the memory")
    options = parser.parse_args()
    threads = len(os.sched_getaffinity(0))
    jars = [f"{os.environ['NDGRAPH_ND4J_JARS']}/*"]
    print(f"{cpu_name()}, {threads} threads\n")
    ours = Side([os.environ["NDGRAPH_BACKEND_JAR"], *jars], threads)
    if options.memory is None:
        return compare(ours, Side(jars, threads, options.coretype), options)
    for case in filter(re.compile(options.cases).search, ours.cases):
        sizes = [ours.measure(case, options.memory / 10)[1] >> 20 for _ in range(10)]
        print(f"{case}, MiB after each tenth: {sizes}", flush=True)


if __name__ == "__main__":
    main()
