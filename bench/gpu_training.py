"""On a GPU: a training step beside PyTorch's eager mode, and a user's op with its gradient beside torch.compile."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch

import ndgraph
import ndgraph.torch
from engines import cpu_name
from gpu_timing import milliseconds_in_turns, print_header, relative_error
from loops import Work, print_row
from ndgraph import ops
from networks import NETWORKS, TorchLayers, batch_of, weights_of
from training import RATE, save_network

EPSILON = 1e-6


def compare_steps(path: Path) -> None:
    name = path.stem
    save_network(path)
    trainer = ndgraph.Trainer(ndgraph.load(path, device="cuda"))
    layers = TorchLayers(weights_of(name), "cuda")
    optimizer = torch.optim.Adam(layers.weights.values(), RATE, fused=True)
    batch = {key: torch.from_numpy(each).cuda() for key, each in batch_of(name).items()}
    feeds = {key: ndgraph.asarray(each) for key, each in batch.items()}

    def step() -> Any:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(getattr(layers, name)(batch["in"]), batch["label"])
        loss.backward()
        optimizer.step()
        return loss.item()

    own, theirs = milliseconds_in_turns([lambda: trainer.step(feeds), step])
    print_row(name, NETWORKS[name].batch, own, theirs, theirs / own, f"{abs(trainer.step(feeds) / step() - 1):.0e}")


@ndgraph.op
def gated_norm(x: Any, residual: Any, weight: Any, gate: Any) -> Any:
    total = x + residual
    scale = ops.rsqrt(ops.reduce_mean(total * total, axes=-1, keep_dims=True) + EPSILON)
    return total * scale * weight * (gate * ops.sigmoid(gate))


def torch_gated_norm(x: Any, residual: Any, weight: Any, gate: Any) -> Any:
    total = x + residual
    scale = torch.rsqrt((total * total).mean(-1, keepdim=True) + EPSILON)
    return total * scale * weight * (gate * torch.sigmoid(gate))


def compare_op(rows: int, columns: int) -> None:
    shapes = [(rows, columns), (rows, columns), (columns,), (rows, columns)]
    inputs = [torch.randn(shape, device="cuda", dtype=torch.bfloat16, requires_grad=True) for shape in shapes]
    upstream = torch.randn(rows, columns, device="cuda", dtype=torch.bfloat16)

    def both_ways(function: Any, given: list[Any]) -> Work:
        return lambda: torch.autograd.grad(function(*given), given, upstream.to(given[0].dtype))

    forms = [ndgraph.torch.function(gated_norm), torch.compile(torch_gated_norm, dynamic=False), torch_gated_norm]
    works = [both_ways(each, inputs) for each in forms]
    expected = both_ways(torch_gated_norm, [each.float() for each in inputs])()
    error = max(map(relative_error, works[0](), expected))
    own, compiled, eager = milliseconds_in_turns(works)
    print_row(f"{rows} x {columns}", own, compiled, eager, own / compiled, f"{error:.0e}")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"{torch.cuda.get_device_name()}, {cpu_name()}, PyTorch {torch.__version__}\n")
    print_header("network", "batch", "ndgraph, ms", "PyTorch, ms", "speed-up", "difference of the last loss")
    with tempfile.TemporaryDirectory() as folder:
        for name in NETWORKS:
            compare_steps(Path(folder, f"{name}.fb"))
    print()
    print_header("gated norm, bfloat16", "ndgraph, ms", "compiled, ms", "eager, ms", "ratio to compiled", "error")
    for rows, columns in ((4096, 1024), (8192, 4096), (32768, 4096)):
        compare_op(rows, columns)


if __name__ == "__main__":
    main()
