"""Time sparse products beside PyTorch and SciPy, in turns. Prints a Markdown table, and a huge one's peak memory."""

# First, as it clears the settings that slow the peers.
from loops import Work, print_row, time_in_turns  # isort: skip

import argparse
import functools
import operator
import subprocess
import sys
import warnings
from typing import Any

import numpy as np
import scipy.sparse
import torch

import ndgraph
from engines import cpu_name

HUGE_PRODUCT = """
import re, numpy as np, scipy.sparse, ndgraph
size, random = 10**6, np.random.default_rng(0)
columns = random.integers(size, size=10 * size, dtype=np.int32)
parts = random.random(10 * size), columns, np.arange(size + 1, dtype=np.int32) * 10
matrix, vector = scipy.sparse.csr_array(parts, (size, size)), random.random(size)
np.testing.assert_allclose(ndgraph.asarray(matrix) @ vector, matrix @ vector)
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 // 10**6)
"""


def to_torch(matrix: Any, device: str) -> torch.Tensor:
    if isinstance(matrix, np.ndarray):
        return torch.from_numpy(matrix).to(device)
    return torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape, device=device)


def compare(name: str, a: Any, b: Any, device: str, rounds: int) -> None:
    pairs = [
        [ndgraph.asarray(each, device=device) for each in (a, b)],
        [to_torch(each, device) for each in (a, b)],
        [a, b],
    ]
    contenders: list[Work] = [functools.partial(operator.matmul, *pair) for pair in pairs]
    ours, expected = contenders[0](), a @ b
    assert abs((ours.to_scipy() if ours.is_sparse else ours.numpy()) - expected).max() < 1e-3
    del ours, expected
    times = time_in_turns(contenders[: 3 if device == "cpu" else 2], device, rounds)
    print_row(name, times[0], times[1], times[0] / times[1], *times[2:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--size", type=int, default=10_000)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")
    random, size = np.random.default_rng(0), options.size
    print(f"{cpu_name()}, {ndgraph.get_threads()} threads, on {options.device}, float32, {size} x {size}\n")
    names = ["work", "ndgraph, ms", "PyTorch, ms", "ratio"] + ["SciPy, ms"] * (options.device == "cpu")
    print_row(*names)
    print_row(*["---"] * len(names))
    for density in (0.001, 0.01):
        a, b = (
            scipy.sparse.random_array((size, size), density=density, format="csr", dtype=np.float32, rng=random)
            for _ in range(2)
        )
        others = {"a vector": random.random(size, np.float32)}
        others |= {f"{width} columns": random.random((size, width), np.float32) for width in (64, 512)}
        for name, other in (others | {"sparse": b}).items():
            compare(f"{density:.1%} x {name}", a, other, options.device, options.rounds)
    if options.device == "cpu":
        peak = subprocess.run([sys.executable, "-c", HUGE_PRODUCT], capture_output=True, text=True, check=True).stdout
        print(f"\n10^6 x 10^6 with 10^7 entries, times a vector: {peak.strip()} MB at the peak, with SciPy's own copy")


if __name__ == "__main__":
    main()
