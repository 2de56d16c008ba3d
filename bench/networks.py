"""The networks of the training benchmark, each in ndgraph and in PyTorch, over the same weights and batch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

Arrays = Mapping[str, Any]
CLASSES = 10
# The transformer takes patches, since with a table of embeddings ND4J's step is too slow to time.
TOKENS, PATCH, WIDTH, HEADS, BLOCKS = 64, 48, 128, 4, 2


@dataclass(frozen=True)
class Network:
    batch: int
    example: tuple[int, ...]
    layers: Mapping[str, tuple[int, ...]]  # Each has a weight of this shape, and a bias along its last axis.


def _block(number: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("query", "key", "value", "joined"), (WIDTH, WIDTH))
    shapes.update(up=(WIDTH, 4 * WIDTH), down=(4 * WIDTH, WIDTH), first_norm=(WIDTH,), second_norm=(WIDTH,))
    return {f"{name}{number}": shape for name, shape in shapes.items()}


NETWORKS = {
    "mlp": Network(128, (784,), {"first": (784, 512), "second": (512, 256), "last": (256, CLASSES)}),
    "lenet": Network(
        64, (1, 28, 28), {"first": (5, 5, 1, 20), "second": (5, 5, 20, 50), "third": (800, 500), "last": (500, CLASSES)}
    ),
    "transformer": Network(
        32,
        (TOKENS, PATCH),
        {
            "embedding": (PATCH, WIDTH),
            **{key: shape for i in range(BLOCKS) for key, shape in _block(i).items()},
            "last": (WIDTH, CLASSES),
        },
    ),
}


def weights_of(name: str) -> dict[str, Any]:
    random, weights = np.random.default_rng(0), {}
    for layer, shape in NETWORKS[name].layers.items():
        weight = random.standard_normal(shape) / np.sqrt(np.prod(shape[:-1])) if len(shape) > 1 else np.ones(shape)
        weights[layer], weights[f"{layer}_bias"] = weight.astype(np.float32), np.zeros(shape[-1], np.float32)
    return weights


def batch_of(name: str) -> dict[str, Any]:
    random, network = np.random.default_rng(1), NETWORKS[name]
    examples = random.random((network.batch, *network.example), np.float32)
    return {"in": examples, "label": np.eye(CLASSES, dtype=np.float32)[random.integers(CLASSES, size=network.batch)]}


class Layers:
    """The networks, in terms of what each engine gives."""

    def __init__(self, weights: Arrays) -> None:
        self.weights = weights

    def of(self, layer: str) -> tuple[Any, Any]:
        return self.weights[layer], self.weights[f"{layer}_bias"]

    def mlp(self: Any, x: Any) -> Any:
        return self.dense(self.relu(self.dense(self.relu(self.dense(x, "first")), "second")), "last")

    def lenet(self: Any, x: Any) -> Any:
        features = self.convolve_and_pool(self.convolve_and_pool(x, "first"), "second").reshape(-1, 800)
        return self.dense(self.relu(self.dense(features, "third")), "last")

    def transformer(self: Any, patches: Any) -> Any:
        x = self.dense(patches.reshape(-1, PATCH), "embedding")
        for i in range(BLOCKS):
            heads = [
                self.dense(x, f"{part}{i}").reshape(-1, TOKENS, HEADS, WIDTH // HEADS)
                for part in ("query", "key", "value")
            ]
            x = self.norm(x + self.dense(self.attend(*heads).reshape(-1, WIDTH), f"joined{i}"), f"first_norm{i}")
            x = self.norm(x + self.dense(self.relu(self.dense(x, f"up{i}")), f"down{i}"), f"second_norm{i}")
        return self.dense(self.mean_over_tokens(x.reshape(-1, TOKENS, WIDTH)), "last")


class NdgraphLayers(Layers):
    """It uses only ops that ND4J has, so that ND4J trains the very same file."""

    def __init__(self, weights: Arrays) -> None:
        from ndgraph import ops

        super().__init__(weights)
        self.ops, self.relu = ops, ops.relu

    def dense(self, x: Any, layer: str) -> Any:
        weight, bias = self.of(layer)
        return x @ weight + bias

    def convolve_and_pool(self, x: Any, layer: str) -> Any:
        return self.ops.maxpool2d(self.relu(self.ops.conv2d(x, *self.of(layer), window=5)), window=2, strides=2)

    def attend(self, *parts: Any) -> Any:
        queries, keys, values = (each.transpose(0, 2, 1, 3) for each in parts)
        scores = self.ops.matmul(queries, keys, transpose_b=True) * (WIDTH // HEADS) ** -0.5
        return (self.ops.softmax(scores) @ values).transpose(0, 2, 1, 3)

    def norm(self, x: Any, layer: str) -> Any:
        return self.ops.layer_norm(x, *self.of(layer), axes=1)

    def mean_over_tokens(self, x: Any) -> Any:
        return self.ops.reduce_mean(x, axes=1)


class TorchLayers(Layers):
    """Its weights are in the layouts of PyTorch's own modules."""

    def __init__(self, weights: Arrays, device: str) -> None:
        import torch

        def own_layout(array: Any) -> Any:
            return array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T

        super().__init__(
            {
                name: torch.tensor(own_layout(array).copy(), device=device, requires_grad=True)
                for name, array in weights.items()
            }
        )
        self.functions, self.relu = torch.nn.functional, torch.relu

    def dense(self, x: Any, layer: str) -> Any:
        return self.functions.linear(x, *self.of(layer))

    def convolve_and_pool(self, x: Any, layer: str) -> Any:
        return self.functions.max_pool2d(self.relu(self.functions.conv2d(x, *self.of(layer))), 2)

    def attend(self, *parts: Any) -> Any:
        return self.functions.scaled_dot_product_attention(*(each.transpose(1, 2) for each in parts)).transpose(1, 2)

    def norm(self, x: Any, layer: str) -> Any:
        return self.functions.layer_norm(x, [WIDTH], *self.of(layer), eps=0)

    def mean_over_tokens(self, x: Any) -> Any:
        return x.mean(1)
