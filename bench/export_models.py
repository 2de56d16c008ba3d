"""Downloads or makes the benchmark's models, and exports each with both of PyTorch's ONNX exporters."""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
import transformers

from first_output import FirstOutput

EXPORTERS = ("torchscript", "dynamo")


@dataclass
class Source:
    module: Any
    inputs: dict[str, Any]
    free_axes: dict[int, str]


def image_model(name: str, *, pretrained: bool = True) -> Source:
    model = timm.create_model(name, pretrained=pretrained)
    if not pretrained:
        # Without the statistics of some data, a new network's activations fade from layer to layer.
        torch.optim.swa_utils.update_bn([torch.randn(4, 3, 224, 224)], model)
    return Source(model, {"pixels": torch.randn(2, 3, 224, 224)}, {0: "batch"})


def transformer(model: Any, inputs: dict[str, Any], free_axes: dict[int, str]) -> Source:
    model.config.use_cache = False
    return Source(FirstOutput(model, *inputs), inputs, free_axes)


def text_model(model: Any) -> Source:
    mask = torch.ones(2, 16, dtype=torch.int64)
    mask[1, 12:] = 0
    inputs = {"input_ids": torch.randint(1000, (2, 16)), "attention_mask": mask}
    return transformer(model, inputs, {0: "batch", 1: "length"})


def pretrained_text(name: str, kind: Any = transformers.AutoModel) -> Source:
    return text_model(kind.from_pretrained(name, dtype=torch.float32))


def deberta() -> Source:
    """It has the settings of DeBERTa-v3-small."""
    config = transformers.DebertaV2Config(
        hidden_size=768,
        num_hidden_layers=6,
        num_attention_heads=12,
        intermediate_size=3072,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
        share_att_key=True,
        norm_rel_ebd="layer_norm",
    )
    return text_model(transformers.DebertaV2Model(config))


SOURCES: dict[str, Callable[[], Source]] = {
    "resnet18": lambda: image_model("resnet18.a1_in1k"),
    "resnet50": lambda: image_model("resnet50.a1_in1k"),
    "vit": lambda: transformer(
        transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224"),
        {"pixel_values": torch.randn(2, 3, 224, 224)},
        {0: "batch"},
    ),
    "minilm": lambda: pretrained_text("sentence-transformers/all-MiniLM-L6-v2"),
    "bert": lambda: pretrained_text("google-bert/bert-base-uncased"),
    "distilgpt2": lambda: pretrained_text("distilbert/distilgpt2", transformers.AutoModelForCausalLM),
    "smollm2": lambda: pretrained_text("HuggingFaceTB/SmolLM2-135M-Instruct", transformers.AutoModelForCausalLM),
    "whisper": lambda: transformer(
        transformers.AutoModel.from_pretrained("openai/whisper-tiny").encoder,
        {"input_features": torch.randn(2, 80, 3000)},
        {0: "batch"},
    ),
    # These have random weights.
    "swin": lambda: transformer(
        transformers.SwinForImageClassification(transformers.SwinConfig(num_labels=1000)),
        {"pixel_values": torch.randn(2, 3, 224, 224)},
        {0: "batch"},
    ),
    "convnext": lambda: image_model("convnext_tiny", pretrained=False),
    "mobilenetv3": lambda: image_model("mobilenetv3_large_100", pretrained=False),
    "efficientnet": lambda: image_model("efficientnet_b0", pretrained=False),
    "deberta": deberta,
}

DOWNLOADS = {
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "kokoro-quantized": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"),
    "minilm-xenova": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-xenova-quantized": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


def export(source: Source, path: Path, *, dynamo: bool) -> None:
    names = list(source.inputs)
    free: dict[str, Any] = {"dynamic_axes": dict.fromkeys(names, source.free_axes)}
    if dynamo:
        shapes = tuple(dict(source.free_axes) for _ in names)
        free = {"dynamic_shapes": (shapes,) if isinstance(source.module, FirstOutput) else shapes}
    arguments = tuple(source.inputs.values())
    torch.onnx.export(
        source.module.eval(), arguments, path, input_names=names, output_names=["output"], dynamo=dynamo, **free
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*SOURCES, *DOWNLOADS])
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name in options.names:
        if name in DOWNLOADS:
            link = options.folder / f"{name}.onnx"
            link.unlink(missing_ok=True)
            link.symlink_to(huggingface_hub.hf_hub_download(*DOWNLOADS[name]))
            continue
        torch.manual_seed(0)
        source = SOURCES[name]()
        for exporter in options.exporters:
            if (name, exporter) != ("swin", "dynamo"):  # torch.export refuses a branch on data in Swin's code.
                export(source, options.folder / f"{name}-{exporter}.onnx", dynamo=exporter == "dynamo")


if __name__ == "__main__":
    main()
