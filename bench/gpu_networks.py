"""The models that the GPU's benchmark runs, with random weights."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers

from first_output import FirstOutput

Inputs = dict[str, Any]


def images(batch: int) -> Inputs:
    return {"pixels": torch.randn(batch, 3, 224, 224)}


def spectrograms(batch: int) -> Inputs:
    return {"features": torch.randn(batch, 80, 3000)}


def texts(batch: int, length: int = 128) -> Inputs:
    return {"tokens": torch.randint(1000, 30_000, (batch, length))}


def padded_texts(batch: int, length: int = 128) -> Inputs:
    mask = torch.arange(length) < torch.randint(length // 2, length, (batch, 1))
    return texts(batch, length) | {"mask": mask.long()}


def calibrated(model: Any) -> Any:
    """Without the statistics of some data, a new network's activations fade or grow from layer to layer."""
    torch.optim.swa_utils.update_bn([images(4)["pixels"]], model)
    return model


def llama() -> Any:
    config = transformers.LlamaConfig(
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=4,
        num_attention_heads=16,
        num_key_value_heads=4,
        use_cache=False,
    )
    return FirstOutput(transformers.LlamaModel(config), "input_ids")


def whisper() -> Any:
    """It is the encoder of Whisper-base."""
    config = transformers.WhisperConfig(
        d_model=512, encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048, decoder_attention_heads=8
    )
    return FirstOutput(transformers.WhisperModel(config).encoder, "input_features")


@dataclass
class Network:
    make: Callable[[], Any]
    inputs: Callable[[int], Inputs]
    large_batch: int
    is_convolutional: bool = False  # PyTorch runs such a network fastest in NHWC.
    needs_torchscript: bool = False  # The newer exporter refuses it.

    def module(self) -> Any:
        """The exporter would leave out a bias of zeros, and a head of zeros would hide any error."""
        model = self.make().eval()
        for key, parameter in model.named_parameters():
            if key.endswith("bias") or not parameter.any():
                parameter.data.normal_(0, 0.02)
        return model

    def export(self, module: Any, path: Path) -> None:
        inputs = self.inputs(2)
        shapes = tuple({0: "batch"} if x.is_floating_point() else {0: "batch", 1: "length"} for x in inputs.values())
        free: dict[str, Any] = {"dynamic_shapes": (shapes,) if isinstance(module, FirstOutput) else shapes}
        if self.needs_torchscript:
            free = {"dynamo": False, "dynamic_axes": dict(zip(inputs, shapes, strict=True))}
        torch.onnx.export(module, tuple(inputs.values()), path, input_names=list(inputs), verbose=False, **free)


def convolutional(name: str) -> Network:
    return Network(lambda: calibrated(timm.create_model(name)), images, 64, is_convolutional=True)


NETWORKS = {
    "resnet50": Network(torchvision.models.resnet50, images, 64, is_convolutional=True),
    "convnext": convolutional("convnext_tiny"),
    "efficientnet": convolutional("efficientnet_b0"),
    "densenet": convolutional("densenet121"),
    "vit": Network(lambda: FirstOutput(transformers.ViTModel(transformers.ViTConfig()), "pixel_values"), images, 32),
    "swin": Network(lambda: timm.create_model("swin_tiny_patch4_window7_224"), images, 64),
    "mixer": Network(lambda: timm.create_model("mixer_b16_224"), images, 64),
    "bert": Network(
        lambda: FirstOutput(transformers.BertModel(transformers.BertConfig()), "input_ids", "attention_mask"),
        padded_texts,
        64,
    ),
    "t5": Network(
        lambda: FirstOutput(transformers.T5EncoderModel(transformers.T5Config()), "input_ids", "attention_mask"),
        lambda batch: padded_texts(batch, 512),
        32,
        needs_torchscript=True,
    ),
    "gpt2": Network(
        lambda: FirstOutput(transformers.GPT2Model(transformers.GPT2Config(use_cache=False)), "input_ids"), texts, 32
    ),
    "llama": Network(llama, lambda batch: texts(batch, 2048), 4),
    "whisper": Network(whisper, spectrograms, 16),
}
