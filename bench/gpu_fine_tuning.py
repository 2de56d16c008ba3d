"""A bfloat16 training step of BERT-base and of ResNet-50 on a GPU, beside compiled PyTorch: time, memory and loss."""

import argparse
import copy
import itertools
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import ndgraph
from engines import cpu_name
from first_output import FirstOutput
from gpu_networks import NETWORKS, Inputs, Network, padded_texts
from gpu_timing import milliseconds_in_turns, print_header
from loops import print_row
from ndgraph import ops, training

RATE = 2e-5
STEPS = 200
BATCHES = 20  # The steps go through these in turn, and the loss is reported for each such epoch.
MODES = ("default", "reduce-overhead")

Step = Callable[[], float]


def bert() -> Any:
    """With dropout, the two losses could not be compared."""
    config = transformers.BertConfig(hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    model = transformers.BertForSequenceClassification(config)
    # The exporter would save equal gains as one weight, and so tie them.
    for name, parameter in model.named_parameters():
        if name.endswith("LayerNorm.weight"):
            parameter.data.normal_(1, 0.02)
    return FirstOutput(model, "input_ids", "attention_mask")


TRAINED = {"bert": Network(bert, padded_texts, 32), "resnet50": NETWORKS["resnet50"]}


def export(network: Network, module: Any, path: Path) -> None:
    if not network.is_convolutional:
        network.export(module, path)
        return
    # The default exporter would fold the batch norms into the convolutions.
    inputs = network.inputs(2)
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        dynamic_axes={name: {0: "batch"} for name in inputs},
        dynamo=False,
        do_constant_folding=False,
        training=torch.onnx.TrainingMode.PRESERVE,
    )


def batches_of(network: Network) -> list[Inputs]:
    size = network.large_batch
    batches = (network.inputs(size) | {"labels": torch.randint(2, (size,))} for _ in range(BATCHES))
    return [{name: each.cuda() for name, each in batch.items()} for batch in batches]


def own_step(path: Path, batches: list[Inputs]) -> Step:
    graph = ndgraph.load(path)
    builder = ndgraph.Builder(graph)
    labels = builder.placeholder("labels", [None], np.int64)
    loss = ops.reduce_mean(ops.sparse_softmax_cross_entropy_loss_with_logits(labels, builder[graph.outputs[0].name]))
    trainer = ndgraph.Trainer(builder.build(losses=loss, device="cuda", precision="bfloat16"), training.Adam(RATE))
    feeds = itertools.cycle([{name: ndgraph.asarray(each) for name, each in batch.items()} for batch in batches])
    return lambda: trainer.step(next(feeds))


def in_nhwc(batches: list[Inputs]) -> Iterator[list[Any]]:
    for batch in batches:
        yield [each.to(memory_format=torch.channels_last) if each.ndim == 4 else each for each in batch.values()]


def compiled_step(module: Any, mode: str, batches: list[list[Any]]) -> Step:
    model = copy.deepcopy(module).cuda().to(memory_format=torch.channels_last).train()
    optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)
    compiled, turns = torch.compile(model, mode=mode), itertools.cycle(batches)

    def step() -> float:
        *inputs, labels = next(turns)
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(compiled(*inputs), labels)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def losses_of(step: Step, after_first_step: Callable[[], object]) -> list[float]:
    """Gives each epoch's mean."""
    losses = [step()]
    after_first_step()
    losses += [step() for _ in range(STEPS - 1)]
    return [statistics.mean(losses[start : start + BATCHES]) for start in range(0, STEPS, BATCHES)]


def train(name: str, folder: Path, modes: list[str]) -> tuple[list[Step], list[int], list[list[float]]]:
    """Gives the step, the peak bytes and the losses of each contender. The data and the first step do not count."""
    torch.manual_seed(0)
    network, path = TRAINED[name], folder / f"{name}.onnx"
    module, batches = network.module(), batches_of(network)
    export(network, module, path)
    before = ndgraph.memory_use("cuda").live
    steps = [own_step(path, batches)]
    losses = [losses_of(steps[0], lambda: ndgraph.set_memory_cap(None, "cuda"))]
    peaks = [ndgraph.memory_use("cuda").peak - before]
    arranged = list(in_nhwc(batches))
    for mode in modes:
        before = torch.cuda.memory_allocated()
        steps.append(compiled_step(module, mode, arranged))
        losses.append(losses_of(steps[-1], torch.cuda.reset_peak_memory_stats))
        peaks.append(torch.cuda.max_memory_allocated() - before)
    return steps, peaks, losses


def report(name: str, modes: list[str], steps: list[Step], peaks: list[int], losses: list[list[float]]) -> None:
    print_header(f"{name}, batch {TRAINED[name].large_batch}", "ms", "MiB", f"mean loss of each {BATCHES} steps")
    contenders = ["ndgraph", *(f"compiled, {mode}" for mode in modes)]
    for contender, time, peak, means in zip(contenders, milliseconds_in_turns(steps), peaks, losses, strict=True):
        print_row(contender, time, peak >> 20, " ".join(f"{mean:.3f}" for mean in means))
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=TRAINED, default=list(TRAINED))
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES), help="those of torch.compile")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name()}, {cpu_name()}, PyTorch {torch.__version__}\n")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            report(name, arguments.modes, *train(name, Path(folder), arguments.modes))


if __name__ == "__main__":
    main()
