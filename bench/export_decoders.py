"""Exports models that keep a KV cache, each into a folder of its own.

The real ones come from Optimum and from onnxruntime-genai's builder. The tiny Llamas have random weights, which are
saved beside them, and come from both of PyTorch's exporters. Optimum needs transformers 4, while the builder and the
TorchScript exporter need transformers 5.
"""

import argparse
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["USE_HUB_KERNELS"] = "0"

import gguf
import torch
import transformers

from cached_export import export_with_cache

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Each has a model's name on Hugging Face, and Optimum's task.
OPTIMUM_SOURCES = {
    "optimum-smollm2": (SMOLLM2, "text-generation"),
    "optimum-gpt2": ("openai-community/gpt2", "text-generation"),
    "optimum-t5": ("google-t5/t5-small", "text2text-generation"),
    "optimum-whisper": ("openai/whisper-tiny", "automatic-speech-recognition"),
}


def run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def export_by_optimum(model: str, task: str, folder: Path) -> None:
    run_module("optimum.exporters.onnx", "--model", model, "--task", f"{task}-with-past", folder)


def export_by_genai(precision: str, provider: str, folder: Path) -> None:
    settings: list[str | Path] = ["-m", SMOLLM2, "-p", precision, "-e", provider, "-c", folder.parent / "downloads"]
    run_module("onnxruntime_genai.models.builder", *settings, "-o", folder, "--extra_options", "hf_token=false")


def export_gguf(matrix_type: Any, folder: Path) -> None:
    """The file is for timing llama.cpp alone: it has no vocabulary, and the rotary pairs are in transformers' order."""
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    config = model.config
    folder.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        kind = matrix_type if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        data = gguf.quantize(weight.detach().numpy(), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tiny_llama(attention: str) -> Any:
    """Its weights are large enough that a token depends on those before it."""
    config = transformers.LlamaConfig(
        vocab_size=256,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.2,
        eos_token_id=None,
    )
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()


def export_by_torch(folder: Path, *, dynamo: bool, opset: int, attention: str, dtype: Any = torch.float32) -> None:
    model = tiny_llama(attention).to(dtype)
    model.save_pretrained(folder)
    export_with_cache(model, folder, dynamo=dynamo, opset=opset)


EXPORTS: dict[str, Callable[[Path], None]] = {
    **{name: partial(export_by_optimum, *source) for name, source in OPTIMUM_SOURCES.items()},
    "genai-int4-cpu": partial(export_by_genai, "int4", "cpu"),
    "genai-fp32-cpu": partial(export_by_genai, "fp32", "cpu"),
    "genai-int4-cuda": partial(export_by_genai, "int4", "cuda"),
    "genai-fp16-cuda": partial(export_by_genai, "fp16", "cuda"),
    "gguf-int4": partial(export_gguf, gguf.GGMLQuantizationType.Q4_0),
    "gguf-fp32": partial(export_gguf, gguf.GGMLQuantizationType.F32),
    "torch-script-sdpa": partial(export_by_torch, dynamo=False, opset=18, attention="sdpa"),
    "torch-script-eager": partial(export_by_torch, dynamo=False, opset=18, attention="eager"),
    "torch-dynamo-sdpa": partial(export_by_torch, dynamo=True, opset=18, attention="sdpa"),
    "torch-dynamo-eager": partial(export_by_torch, dynamo=True, opset=18, attention="eager"),
    "torch-dynamo-opset23": partial(export_by_torch, dynamo=True, opset=23, attention="sdpa"),
    "torch-dynamo-float16": partial(export_by_torch, dynamo=True, opset=18, attention="sdpa", dtype=torch.float16),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(EXPORTS), help=", ".join(EXPORTS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.names:
        EXPORTS[name](options.folder / name)


if __name__ == "__main__":
    main()
