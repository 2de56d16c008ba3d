"""One training step with Adam, against PyTorch's eager mode and ND4J 1.0.0-M2.1, on the CPU."""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from engines import Engine, Feeds, Loaded, Setup, cpu_name, median_seconds, nd4j_array, start_nd4j
from networks import NETWORKS, NdgraphLayers, TorchLayers, batch_of, weights_of

RATE = 1e-4
# Long enough for the JVM to compile what it runs.
WARMING_ROUNDS = 4


def save_network(path: Path) -> None:
    import ndgraph

    builder = ndgraph.Builder()
    x, label = (
        builder.placeholder(name, [None, *each.shape[1:]], each.dtype) for name, each in batch_of(path.stem).items()
    )
    layers = NdgraphLayers({name: builder.variable(name, each) for name, each in weights_of(path.stem).items()})
    loss = ndgraph.ops.softmax_cross_entropy_loss(getattr(layers, path.stem)(x), 1.0, label, name="loss")
    mappings = {"dataSetFeatureMapping": ["in"], "dataSetLabelMapping": ["label"]}
    ndgraph.Trainer(builder.build(losses=loss), ndgraph.training.Adam(RATE), configuration=mappings).save(path)


def _ndgraph(setup: Setup) -> Callable[[], Loaded]:
    import ndgraph

    def load() -> Loaded:
        trainer = ndgraph.Trainer(ndgraph.load(setup.path, threads=setup.threads))
        return lambda feeds: lambda: trainer.step(feeds)

    return load


def _pytorch(setup: Setup) -> Callable[[], Loaded]:
    import torch

    torch.set_num_threads(setup.threads)
    torch.optim.Adam([torch.zeros(1)])  # This imports much, which is no part of training's memory.

    def load() -> Loaded:
        layers = TorchLayers(weights_of(setup.path.stem), "cpu")
        optimizer = torch.optim.Adam(layers.weights.values(), RATE, fused=True)

        def step(feeds: Feeds) -> Any:
            optimizer.zero_grad()
            logits = getattr(layers, setup.path.stem)(torch.from_numpy(feeds["in"]))
            loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(feeds["label"]))
            loss.backward()
            optimizer.step()
            return loss.item()

        return lambda feeds: lambda: step(feeds)

    return load


def _nd4j(setup: Setup) -> Callable[[], Loaded]:
    java = start_nd4j(setup)

    def load() -> Loaded:
        graph = java("org.nd4j.autodiff.samediff.SameDiff").load(java("java.io.File")(str(setup.path)), True)

        def bind(feeds: Feeds) -> Callable[[], Any]:
            batch = java("org.nd4j.linalg.dataset.DataSet")(nd4j_array(feeds["in"]), nd4j_array(feeds["label"]))
            return lambda: float(graph.fit(batch) is not None)

        return bind

    return load


def compare(path: Path, options: argparse.Namespace) -> None:
    save_network(path)
    feeds, setup = batch_of(path.stem), Setup(path, options.threads, jars=options.jars)
    engines = [Engine(each, setup, feeds) for each in (_ndgraph, _pytorch, _nd4j)[: 3 if options.jars else 2]]
    for _ in range(WARMING_ROUNDS):
        median_seconds(engines[2:], feeds, 1, 1)
    seconds = median_seconds(engines, feeds, options.rounds)
    cells = [
        path.stem,
        f"{NETWORKS[path.stem].batch}",
        " / ".join(f"{each * 1e3:.3g}" for each in seconds),
        " / ".join(f"{each / seconds[0]:.2f}" for each in seconds[1:]),
        " / ".join(f"{each.peak_bytes >> 20}" for each in engines[:2]),
        " / ".join(f"{each.peak_bytes - each.idle_bytes >> 20}" for each in engines[:2]),
        f"{engines[0].error_against(engines[1]):.0e}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    for engine in engines:
        engine.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS), help=", ".join(NETWORKS))
    parser.add_argument("--jars", type=Path, help="the folder of ND4J's jars; without it, ND4J is left out")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print(f"{cpu_name()}, {options.threads} threads. Each cell has ndgraph, PyTorch and ND4J in that order.\n")
    print(
        "| network | batch | ms | speed-up | peak MiB | of that, after the imports | error of the loss |\n"
        + "|---" * 7
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in options.networks:
            compare(Path(folder, f"{name}.fb"), options)


if __name__ == "__main__":
    main()
