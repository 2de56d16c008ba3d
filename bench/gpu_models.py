"""Models in float16 on a GPU, beside PyTorch's eager, CUDA-graphed and compiled forms. The weights are random."""

import argparse
import copy
import functools
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy
import torch

import ndgraph
from engines import cpu_name
from gpu_networks import NETWORKS, Network
from gpu_timing import WARMING_CALLS, milliseconds_in_turns, print_header, relative_error
from loops import Work, print_row

CHECKED_EXAMPLES = 2
FIRST_RESULT = """
import sys, time, numpy, ndgraph
feeds = dict(numpy.load(sys.argv[2]))
start = time.perf_counter()
[numpy.asarray(each) for each in ndgraph.load(sys.argv[1], device="cuda", precision="float16").run(feeds).values()]
print(time.perf_counter() - start)
"""


def graphed(work: Work) -> Work:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        work()
    with torch.cuda.graph(graph, stream=stream):
        work()
    return graph.replay  # type: ignore[no-any-return]


def peers_of(network: Network, module: Any, inputs: dict[str, Any], compiles: bool) -> list[Work]:
    torch.backends.cudnn.benchmark = True
    layout = torch.channels_last if network.is_convolutional else torch.preserve_format
    module = copy.deepcopy(module).cuda().half().to(memory_format=layout)
    given = [
        each.cuda().half().to(memory_format=layout) if each.is_floating_point() else each.cuda()
        for each in inputs.values()
    ]
    forms = [module, *[torch.compile(module, mode="reduce-overhead") for _ in range(compiles)]]
    eager, *compiled = (functools.partial(form, *given) for form in forms)
    # As it records, torch.compile frees cuBLAS's workspaces, which a graph from before then would still use.
    for work in compiled * WARMING_CALLS:
        work()
    return [eager, graphed(eager), *compiled]


def seconds_to_first_result(path: Path, inputs: dict[str, Any]) -> float:
    """In a new process, with no kernel cache: neither ours, nor the driver's, which cuDNN uses."""
    numpy.savez(path.with_suffix(".npz"), **inputs)
    command: list[str | Path] = [sys.executable, "-c", FIRST_RESULT, path, path.with_suffix(".npz")]
    return float(
        subprocess.check_output(command, env=os.environ | {"NDGRAPH_KERNEL_CACHE": "", "CUDA_CACHE_DISABLE": "1"})
    )


def contend(name: str, batch: int, options: argparse.Namespace, pipe: Connection) -> None:
    """Each model is exported and compiled in a process of its own, and is timed once the others are ready."""
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    torch.set_num_threads(2)
    network = NETWORKS[name]
    module, inputs, path = network.module(), network.inputs(batch), options.folder / f"{name}-{batch}.onnx"
    network.export(module, path)
    expected = module(*(each[:CHECKED_EXAMPLES] for each in inputs.values()))
    feeds = {key: ndgraph.asarray(each, device="cuda") for key, each in inputs.items()}
    exact, half = (ndgraph.load(path, "cuda", precision=each, tune=options.tune) for each in (None, "float16"))
    peers = peers_of(network, module, inputs, not options.no_compile)
    pipe.send(None)
    pipe.recv()
    times = milliseconds_in_turns([lambda: half.run(feeds), *peers])
    errors = [
        relative_error(next(iter(each.run(feeds).values()))[:CHECKED_EXAMPLES], expected) for each in (exact, half)
    ]
    pipe.send((times, errors, seconds_to_first_result(path, inputs)))
    pipe.recv()  # Leaving the GPU would disturb the next one's timing.


def compare(options: argparse.Namespace) -> None:
    context, workers = multiprocessing.get_context("spawn"), {}
    for name in options.models:
        for batch in (1, NETWORKS[name].large_batch):
            workers[name, batch], far_end = context.Pipe()
            context.Process(target=contend, args=(name, batch, options, far_end)).start()
            far_end.close()
    try:
        report(workers)
    finally:
        for process in multiprocessing.active_children():
            process.kill()


def report(workers: dict[tuple[str, int], Any]) -> None:
    for (name, batch), pipe in list(workers.items()):
        try:
            pipe.recv()
        except EOFError:
            print(f"FAILED: {name} at batch {batch}, which is left out below")
            del workers[name, batch]
    print(f"{torch.cuda.get_device_name()}, {cpu_name()}, PyTorch {torch.__version__}\n")
    print_header(
        "model", "batch", "ndgraph, ms", "eager / graphed / compiled", "speed-up", "error, f32 / f16", "first result, s"
    )
    speed_ups = []
    for (name, batch), pipe in workers.items():
        pipe.send(None)
        (own, *others), errors, first = pipe.recv()
        speed_ups.append(min(others) / own)
        peers, differences = " / ".join(f"{each:.3g}" for each in others), " / ".join(f"{each:.0e}" for each in errors)
        print_row(name, batch, own, peers, speed_ups[-1], differences, first)
    print(f"\nThe geometric mean of the speed-ups is {statistics.geometric_mean(speed_ups):.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(NETWORKS), help=", ".join(NETWORKS))
    parser.add_argument("--folder", type=Path, help="where to leave the exported models")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes a minute")
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.folder = options.folder or Path(folder)
        compare(options)


if __name__ == "__main__":
    main()
