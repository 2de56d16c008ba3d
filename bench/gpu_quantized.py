"""BERT-base on a GPU in int8 and in float8, beside float16. The weights are random.

The errors are relative L2 distances from float32. Beside each is that of the form's reference, which is ONNX Runtime
for a quantised file, and PyTorch's emulation for float8.
"""

import argparse
import functools
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy
import torch

import ndgraph
from gpu_models import CHECKED_EXAMPLES
from gpu_networks import NETWORKS
from gpu_timing import milliseconds_in_turns, print_header, relative_error
from loops import print_row
from quantized_bert import FORMS, Feeds, export, in_float8, quantize

import onnxruntime  # isort: skip (quantized_bert turns its telemetry off first)


def contenders(encoder: Any, checked: Feeds, path: Path) -> dict[str, tuple[ndgraph.Graph, Any]]:
    """Gives each form's graph, and its reference's result."""
    inputs = [torch.from_numpy(each) for each in checked.values()]
    export(encoder, checked, path)
    found = {
        "float16": (ndgraph.load(path, "cuda", precision="float16"), encoder(*inputs)),
        "float8": (ndgraph.load(path, "cuda", precision="float8"), in_float8(encoder)(*inputs)),
    }
    for form in FORMS:
        file = quantize(path, form, checked)
        [reference] = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"]).run(None, checked)
        for precision in ("float16", "float32"):
            found[f"int8, {form}, with {precision}"] = ndgraph.load(file, "cuda", precision=precision), reference
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=64)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    encoder, inputs = NETWORKS["bert"].module(), NETWORKS["bert"].inputs(options.batch)
    checked = {name: numpy.asarray(each[:CHECKED_EXAMPLES]) for name, each in inputs.items()}
    feeds = {name: ndgraph.asarray(each, device="cuda") for name, each in inputs.items()}
    with tempfile.TemporaryDirectory() as folder:
        forms = contenders(encoder, checked, Path(folder) / "bert.onnx")
        results = [next(iter(graph.run(feeds).values()))[:CHECKED_EXAMPLES] for graph, _ in forms.values()]
        times = milliseconds_in_turns([functools.partial(graph.run, feeds) for graph, _ in forms.values()])
    print(f"{torch.cuda.get_device_name()}\n")
    print_header("form", "ms", "speed-up", "error", "the reference's error")
    for (name, (_, reference)), result, time in zip(forms.items(), results, times, strict=True):
        errors = (f"{relative_error(each, forms['float16'][1]):.4f}" for each in (result, reference))
        print_row(name, time, times[0] / time, *errors)


if __name__ == "__main__":
    main()
