"""The errors of BERT-base in int8 and float8, on its real weights and English text.

The int8 files are ONNX Runtime's, and run on the device that is asked for. float8 is emulated in PyTorch, so that it
needs no GPU; gpu_quantized.py shows how near the emulation is to the kernels.
"""

import argparse
import copy
import logging
import os
import pydoc_data.topics
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy
import onnx
import torch
import transformers
from onnxruntime import quantization

import ndgraph
from first_output import FirstOutput

LENGTH = 128
LARGEST_CODE = 448
MASKED_SHARE = 0.15
FORMS = ("static", "dynamic")
Feeds = dict[str, Any]


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Feeds) -> None:
        self._left = iter([feeds])

    def get_next(self) -> Any:
        return next(self._left, None)


def encoder_of(bert: Any) -> Any:
    return FirstOutput(bert, "input_ids", "attention_mask").eval()


def export(encoder: Any, feeds: Feeds, path: Path) -> None:
    inputs = tuple(torch.from_numpy(each[:2]) for each in feeds.values())
    shapes = (tuple({0: "batch", 1: "length"} for _ in inputs),)
    torch.onnx.export(encoder, inputs, input_names=list(feeds), dynamic_shapes=shapes, verbose=False).save(path)
    model = onnx.load(path)
    del model.graph.value_info[:]  # The quantiser's own shape inference disagrees with the exporter's.
    onnx.save(model, path)


def quantize(source: Path, form: str, samples: Feeds) -> Path:
    """Both forms quantise the two factors of each product with weights, which have a scale for each column."""
    target = source.with_stem(f"{source.stem}-{form}")
    logging.disable(logging.WARNING)
    options = {"op_types_to_quantize": ["MatMul"], "per_channel": True}
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, **options)
        return target
    graph = onnx.load(source).graph
    weights = {each.name for each in graph.initializer}
    quantization.quantize_static(
        source,
        target,
        Samples(samples),
        nodes_to_quantize=[each.name for each in graph.node if each.op_type == "MatMul" and each.input[1] in weights],
        extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
        **options,
    )
    return target


def norms(x: Any) -> Any:
    return x.norm(dim=-1, keepdim=True)


def rounded(x: Any, bounds: Any) -> Any:
    scales = bounds / LARGEST_CODE + 2.0**-60
    return (x / scales).to(torch.float8_e4m3fn).float() * scales


def in_float8(encoder: Any) -> Any:
    """Returns a copy that rounds as precision="float8" does."""
    encoder = copy.deepcopy(encoder)
    for layer in encoder.model.encoder.layer:
        up, down = layer.intermediate.dense, layer.output.dense
        growth = norms(up.weight).max()
        layer.intermediate.register_forward_hook(
            lambda _, x, y, up=up, growth=growth: rounded(y, norms(x[0]) * growth + up.bias.abs().max())
        )
        for linear in (each for each in layer.modules() if isinstance(each, torch.nn.Linear)):
            linear.weight.data = rounded(linear.weight, norms(linear.weight))
            if linear is not down:
                linear.register_forward_pre_hook(lambda _, x: rounded(x[0], norms(x[0])))
    return encoder


def passages(tokenizer: Any, count: int) -> Any:
    """The text is Python's language reference, which comes with the interpreter."""
    text = " ".join(" ".join(pydoc_data.topics.topics.values()).split())
    tokens = numpy.array(tokenizer(text, add_special_tokens=False, verbose=False).input_ids)
    starts = numpy.linspace(0, len(tokens) - LENGTH, count, dtype=int)
    return numpy.array(
        [[tokenizer.cls_token_id, *tokens[at : at + LENGTH - 2], tokenizer.sep_token_id] for at in starts]
    )


def results_of(encoder: Any, feeds: Feeds, samples: Feeds, device: str) -> Iterator[tuple[str, Any]]:
    inputs = [torch.from_numpy(each) for each in feeds.values()]
    yield "float32", encoder(*inputs)
    yield "float8, emulated", in_float8(encoder)(*inputs)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bert.onnx"
        export(encoder, feeds, path)
        runs = [(f"int8, {form}", quantize(path, form, samples), None) for form in FORMS]
        for name, file, precision in runs + [(each, path, each) for each in ("float16", "float8") if device != "cpu"]:
            [result] = ndgraph.load(file, device, precision=precision).run(feeds).values()
            yield name, torch.from_dlpack(result).cpu()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-bert/bert-base-uncased", help="a name on Hugging Face, or a folder")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, default=64)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    model = transformers.BertForMaskedLM.from_pretrained(options.model).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    words = passages(tokenizer, options.batch + 8)
    is_masked = numpy.random.default_rng(0).random(words.shape) < MASKED_SHARE
    is_masked[:, [0, -1]] = False
    tokens = numpy.where(is_masked, tokenizer.mask_token_id, words)
    samples, feeds = ({"tokens": each, "mask": numpy.ones_like(each)} for each in (tokens[:8], tokens[8:]))

    print(f"{is_masked[8:].sum()} masked tokens\n\n| form | error | same guess | right guess |\n" + "|---" * 4 + "|")
    exact = None
    for name, hidden in results_of(encoder_of(model.bert), feeds, samples, options.device):
        guesses = model.cls(hidden[is_masked[8:]]).argmax(-1).numpy()
        exact = exact or (hidden, guesses)
        same, right = numpy.mean(guesses == exact[1]), numpy.mean(guesses == words[8:][is_masked[8:]])
        print(f"| {name} | {(hidden - exact[0]).norm() / exact[0].norm():.3f} | {same:.1%} | {right:.1%} |", flush=True)


if __name__ == "__main__":
    main()
