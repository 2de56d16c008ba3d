"""Many threads that share one MiniLM, as in a server: throughput and latency, against ONNX Runtime."""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from engines import Setup, Starter, cpu_name, start_ndgraph, start_onnxruntime

CORES = len(os.sched_getaffinity(0))
TOKENS = 32


def serve(start: Starter, setup: Setup, callers: int, seconds: float) -> list[float]:
    """Each caller asks again as soon as it has its answer. Calls a second, and the median and 99th percentile in ms."""
    ids = np.random.default_rng(0).integers(1000, 30000, [1, TOKENS])
    call = start(setup)()({"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)})
    call()
    # The first seconds start the threads, and give each its memory.
    first = time.perf_counter() + 2
    last = first + seconds

    def keep_calling(_: int) -> list[float]:
        latencies = []
        while (began := time.perf_counter()) < last:
            call()
            if first < (ended := time.perf_counter()) < last:
                latencies.append(ended - began)
        return latencies

    with ThreadPoolExecutor(callers) as pool:
        latencies = np.concatenate(list(pool.map(keep_calling, range(callers))))
    return [len(latencies) / seconds, *np.percentile(latencies * 1e3, [50, 99])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--callers", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    contenders = {
        "ndgraph": (start_ndgraph, Setup(model, CORES)),
        f"ONNX Runtime, {CORES} threads": (start_onnxruntime, Setup(model, CORES)),
        "ONNX Runtime, 1 thread": (start_onnxruntime, Setup(model, 1)),
    }
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        turns = [
            [pool.apply(serve, [*each, options.callers, options.seconds]) for each in contenders.values()]
            for _ in range(options.turns)
        ]
    print(f"{cpu_name()}, {CORES} cores\n| engine | calls a second | median, ms | 99th percentile, ms |")
    for name, figures in zip(contenders, np.median(turns, axis=0), strict=True):
        print(f"| {name} | {' | '.join(f'{each:.0f}' for each in figures)} |")


if __name__ == "__main__":
    main()
