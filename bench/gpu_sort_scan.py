"""Time our sort and scan beside PyTorch's and CuPy's, which are built on CUB. Prints a Markdown table."""

import functools
import statistics
from collections.abc import Iterator
from typing import Any

import cupy
import torch

import ndgraph
from gpu_timing import print_header
from loops import Work, print_row
from ndgraph import ops

ELEMENTS = 1 << 24
LENGTHS = [16, 64, 128, 1024, 4096, 50_000, 1 << 20, ELEMENTS]
SLEEP_CYCLES = 3_000_000

Case = tuple[str, Work, Work, Work | None]


def microseconds(work: Work, calls: int = 5) -> float:
    """The GPU sleeps while the host queues a call, so that only the GPU's time counts."""
    work()
    times: list[float] = []
    for _ in range(calls):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(SLEEP_CYCLES)
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3)
    return statistics.median(times)


def operands(shape: tuple[int, int], dtype: str) -> tuple[Any, Any, Any]:
    """Return one random array as each library takes it. CuPy has no bfloat16."""
    x = (torch.randn(shape, device="cuda", dtype=torch.float64) * (1 if "float" in dtype else 2**28)).to(
        getattr(torch, dtype)
    )
    return ndgraph.asarray(x), x, None if dtype == "bfloat16" else cupy.from_dlpack(x)


def sort_case(shape: tuple[int, int], dtype: str) -> Case:
    ours, theirs, cupys = operands(shape, dtype)
    return (
        f"argsort, {shape[0]} x {shape[1]}, {dtype}",
        functools.partial(ops.argsort, ours),
        functools.partial(torch.argsort, theirs, stable=True),
        None if cupys is None else functools.partial(cupy.argsort, cupys[0] if shape[0] == 1 else cupys),
    )


def top_case(shape: tuple[int, int], count: int) -> Case:
    ours, theirs, _ = operands(shape, "float32")
    return (
        f"top {count}, {shape[0]} x {shape[1]}, float32",
        functools.partial(ops.argsort, ours, descending=True, count=count),
        functools.partial(torch.topk, theirs, count),
        None,
    )


def scan_case(shape: tuple[int, int], dtype: str, axis: int = 1) -> Case:
    ours, theirs, cupys = operands(shape, dtype)
    return (
        f"scan, {shape[0]} x {shape[1]}, axis {axis}, {dtype}",
        functools.partial(ops.running_sum, ours, axis=axis),
        functools.partial(torch.cumsum, theirs, axis, dtype=theirs.dtype),
        functools.partial(cupy.cumsum, cupys, None if shape[0] == 1 else axis, cupys.dtype),
    )


def cases() -> Iterator[Case]:
    shapes = [*((ELEMENTS // length, length) for length in LENGTHS), (1, 1000), (1, 50_000), (1, 1 << 20)]
    yield from (sort_case(shape, "float32") for shape in shapes)
    for dtype in ("bfloat16", "float16", "int64", "float64"):
        yield from (sort_case(shape, dtype) for shape in [(ELEMENTS // 1024, 1024), (1, ELEMENTS)])
    yield from (top_case(shape, 50) for shape in [(1, 128_000), (64, 128_000), (4096, 4096), (1, ELEMENTS)])
    yield from (scan_case(shape, "float32") for shape in shapes)
    yield from (scan_case((1, ELEMENTS), dtype) for dtype in ("int32", "int64", "float64"))
    yield from (scan_case(shape, "float32", 0) for shape in [(4096, 4096), (16, 1 << 20), (1 << 16, 4)])


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CuPy {cupy.__version__}; microseconds\n")
    print_header("work", "ndgraph", "PyTorch", "CuPy", "best peer / ndgraph")
    for name, *contenders in cases():
        times = [microseconds(work) for work in contenders if work is not None]
        cells = [f"{each:.0f}" for each in times] + [""] * (len(contenders) - len(times))
        print_row(name, *cells, f"{min(times[1:]) / times[0]:.2f}")


if __name__ == "__main__":
    main()
