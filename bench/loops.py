"""Time the loop engines beside NumPy and PyTorch, in turns, on arrays well past the cache. Prints a Markdown table."""

import os

# These slow the peers, and are read when their libraries load.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.special
import torch

import ndgraph
from engines import cpu_name
from ndgraph import ops

Work = Callable[[], Any]


@dataclass
class Case:
    name: str
    arrays_moved: float  # Read and written, if each crosses memory once.
    ours: Work
    torch: Work
    numpy: Work
    is_random: bool = False


def fold(combine: Callable[..., Any], arrays: list[Any]) -> Any:
    """In place after the first step, which is the peers' fastest way."""
    result = combine(arrays[0], arrays[1])
    for array in arrays[2:]:
        combine(result, array, out=result)
    return result


def index_of_largest(library: Any, arrays: list[Any]) -> Any:
    """Faster in both peers than an argmax over stacked arrays."""
    largest, index = arrays[0], library.zeros_like(arrays[0], dtype=library.int32)
    for number, array in enumerate(arrays[1:], 1):
        index = library.where(array > largest, number, index)
        largest = library.maximum(largest, array)
    return index


def numpy_softmax(x: Any) -> Any:
    weights = x - x.max(-1, keepdims=True)
    np.exp(weights, out=weights)
    weights /= weights.sum(-1, keepdims=True)
    return weights


def numpy_gelu(x: Any) -> Any:
    return x * scipy.special.ndtr(x)


def make_cases(rows: int, columns: int, device: str) -> list[Case]:
    shape = (rows, columns)
    t = [torch.randn(shape, device=device) for _ in range(8)]
    n = [each.numpy() if device == "cpu" else None for each in t]
    g = [ndgraph.asarray(each) for each in t]
    x: Any = n[0]
    row, transposed = ndgraph.asarray(t[1][0]), ops.transpose(g[0])
    generator = np.random.default_rng()
    return [
        Case("mergemax of 8", 9, lambda: ops.mergemax(*g), lambda: fold(torch.maximum, t), lambda: fold(np.maximum, n)),
        Case(
            "mergemaxindex of 8",
            9,
            lambda: ops.mergemaxindex(*g),
            lambda: index_of_largest(torch, t),
            lambda: index_of_largest(np, n),
        ),
        Case("mergeadd of 8", 9, lambda: ops.mergeadd(*g), lambda: fold(torch.add, t), lambda: fold(np.add, n)),
        Case(
            "mergeavg of 8",
            9,
            lambda: ops.mergeavg(*g),
            lambda: fold(torch.add, t).div_(8),
            lambda: fold(np.add, n).__itruediv__(8),
        ),
        Case("add a row", 2, lambda: ops.add(g[0], row), lambda: t[0] + t[1][0], lambda: x + np.asarray(row)),
        Case(
            "GELU by erf", 2, lambda: ops.gelu_erf(g[0]), lambda: torch.nn.functional.gelu(t[0]), lambda: numpy_gelu(x)
        ),
        Case(
            "GELU by sigmoid",
            2,
            lambda: ops.gelu(g[0]),
            lambda: (t[0] * 1.702).sigmoid_().mul_(t[0]),
            lambda: x / (1 + np.exp(-1.702 * x)),
        ),
        Case("sum, first axis", 1, lambda: ops.reduce_sum(g[0], axes=0), lambda: t[0].sum(0), lambda: x.sum(0)),
        Case("sum, last axis", 1, lambda: ops.reduce_sum(g[0], axes=1), lambda: t[0].sum(1), lambda: x.sum(1)),
        Case("softmax", 2, lambda: ops.softmax(g[0]), lambda: t[0].softmax(-1), lambda: numpy_softmax(x)),
        Case(
            "transposed copy",
            2,
            lambda: ops.contiguous(transposed),
            lambda: t[0].T.contiguous(),
            lambda: np.ascontiguousarray(x.T),
        ),
        Case(
            "uniform fill",
            1,
            lambda: ops.randomuniform(shape=shape, device=device),
            lambda: torch.rand(shape, device=device),
            lambda: generator.random(shape, np.float32),
            is_random=True,
        ),
        Case(
            "normal fill",
            1,
            lambda: ops.random_normal(shape=shape, device=device),
            lambda: torch.randn(shape, device=device),
            lambda: generator.standard_normal(shape, np.float32),
            is_random=True,
        ),
    ]


def time_once(work: Work, device: str) -> float:
    """Milliseconds for one call, the result's allocation included. On a GPU, that is the mean of a queue of them."""
    calls = 20 if device == "cuda" else 1
    time.sleep(0.02)  # So that the last contender's threads have stopped spinning.
    start = time.perf_counter()
    for _ in range(calls):
        work()
    if device == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls * 1e3


def time_in_turns(contenders: list[Work], device: str, rounds: int) -> list[float]:
    """The median for each, after a round to warm up."""
    times = [[time_once(work, device) for work in contenders] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def check(case: Case) -> None:
    if not case.is_random:
        torch.testing.assert_close(torch.from_dlpack(case.ours()), case.torch(), rtol=1e-4, atol=1e-3)


def print_row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def report_cpu(cases: list[Case], rounds: int) -> None:
    print(f"{cpu_name()}, {ndgraph.get_threads()} threads\n")
    print_row("work", "ndgraph, ms", "PyTorch, ms", "NumPy, ms", "times faster than the better")
    print_row(*["---"] * 5)
    for case in cases:
        check(case)
        ours, *peers = time_in_turns([case.ours, case.torch, case.numpy], "cpu", rounds)
        print_row(case.name, ours, *peers, min(peers) / ours)


def report_cuda(cases: list[Case], elements: int, rounds: int) -> None:
    source, target = torch.zeros(2, elements, device="cuda")
    copy = functools.partial(target.copy_, source)
    (copying,) = time_in_turns([copy], "cuda", rounds)
    print(f"{torch.cuda.get_device_name()}, whose plain copy moves {2 * source.nbytes / copying / 1e6:.0f} GB/s\n")
    print_row("work", "ndgraph, ms", "PyTorch, ms", "share of the copy's bandwidth")
    print_row(*["---"] * 4)
    for case in cases:
        check(case)
        ours, peer, copying = time_in_turns([case.ours, case.torch, copy], "cuda", rounds)
        print_row(case.name, ours, peer, f"{case.arrays_moved / 2 * copying / ours:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=ndgraph.get_threads())
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--shape", type=int, nargs=2, help="by default 4096 4096 on the CPU, and 32768 4096 on CUDA")
    options = parser.parse_args()
    ndgraph.set_threads(options.threads)
    torch.set_num_threads(options.threads)
    rows, columns = options.shape or (4096 if options.device == "cpu" else 32768, 4096)
    print(f"float32 [{rows}, {columns}]; PyTorch {torch.__version__}, NumPy {np.__version__}")
    cases = make_cases(rows, columns, options.device)
    if options.device == "cpu":
        report_cpu(cases, options.rounds)
    else:
        report_cuda(cases, rows * columns, options.rounds)


if __name__ == "__main__":
    main()
