"""Exports a language model of transformers by PyTorch, with its KV cache as inputs and outputs."""

from pathlib import Path
from typing import Any

import torch
import transformers


class FlatCache(torch.nn.Module):  # type: ignore[misc]
    """A language model whose cache is a flat list of keys and values, which is what an exporter can follow."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, past: list[Any]) -> tuple[Any, ...]:
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        logits = self.model(input_ids, attention_mask, position_ids, past_key_values=cache, use_cache=True).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))


def export_with_cache(model: Any, folder: Path, *, dynamo: bool, opset: int) -> None:
    config, batch, old, new = model.config, 2, 5, 3
    caches = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    past = [torch.randn(batch, config.num_key_value_heads, old, config.head_dim, dtype=model.dtype) for _ in caches]
    mask = torch.ones(batch, old + new, dtype=torch.int64)
    mask[1, :2] = 0
    tokens = torch.randint(config.vocab_size, (batch, new))
    positions = torch.arange(old, old + new).repeat(batch, 1)

    inputs = ["input_ids", "attention_mask", "position_ids", *(f"past_key_values.{name}" for name in caches)]
    token_axes = [{0: "batch", 1: "length"}, {0: "batch", 1: "total_length"}, {0: "batch", 1: "length"}]
    cache_axes = [{0: "batch", 2: "past_length"} for _ in caches]
    free: dict[str, Any] = {"dynamic_axes": dict(zip(inputs, token_axes + cache_axes, strict=True))}
    if dynamo:
        free = {"dynamic_shapes": (*token_axes, cache_axes)}
    torch.onnx.export(
        FlatCache(model).eval(),
        (tokens, mask, positions, past),
        folder / "model.onnx",
        input_names=inputs,
        output_names=["logits", *(f"present.{name}" for name in caches)],
        opset_version=opset,
        dynamo=dynamo,
        **free,
    )
