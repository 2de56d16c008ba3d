"""Writes a Llama with random weights as onnxruntime-genai's builder would, in float16 or in 4 bits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper

POSITIONS = 8192
BLOCK = 32
MICROSOFT = "com.microsoft"


@dataclass(frozen=True)
class Sizes:
    width: int
    hidden: int
    layers: int
    head: int
    heads: int = 32
    key_heads: int = 8
    vocabulary: int = 128_256

    def bytes_of_a_token(self, bits: int) -> float:
        """These are the weights that one step reads. A block of codes has a float16 scale."""
        layer = self.width * (2 * (self.heads + self.key_heads) * self.head + 3 * self.hidden)
        return (self.layers * layer + self.vocabulary * self.width) * (2 if bits == 16 else bits / 8 + 2 / BLOCK)


LLAMA_1B = Sizes(width=2048, hidden=8192, layers=16, head=64)
LLAMA_8B = Sizes(width=4096, hidden=14_336, layers=32, head=128)


class Writer:
    """Every weight is a stretch of one random pool, since drawing billions of numbers would take minutes."""

    def __init__(self, sizes: Sizes, bits: int, data: BinaryIO) -> None:
        self.sizes, self.bits, self.data = sizes, bits, data
        self.random = np.random.default_rng(0)
        self.normals = (0.02 * self.random.standard_normal(4_000_037)).astype(np.float16)
        self.codes = self.random.integers(256, size=4_000_037, dtype=np.uint8)
        self.graph = helper.make_graph([], "llama", [], [])

    def weights(self, pool: Any, *shape: int) -> str:
        name, count = f"weights.{len(self.graph.initializer)}", int(np.prod(shape))
        place = {"location": Path(self.data.name).name, "offset": self.data.tell(), "length": count * pool.itemsize}
        while count > 0:
            start = self.random.integers(len(pool) - count + 1 if count <= len(pool) else len(pool) // 2)
            count -= self.data.write(pool[start : start + count].data) // pool.itemsize
        dtype = helper.np_dtype_to_tensor_dtype(pool.dtype)
        tensor = self.graph.initializer.add(name=name, dims=shape, data_type=dtype, data_location=TensorProto.EXTERNAL)
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        return name

    def node(self, op: str, *inputs: str, outputs: list[str] | None = None, **attributes: Any) -> str:
        outputs = outputs or [f"value.{len(self.graph.node)}"]
        self.graph.node.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs[0]

    def linear(self, x: str, depth: int, columns: int, outputs: list[str] | None = None) -> str:
        if self.bits == 16:
            return self.node("MatMul", x, self.weights(self.normals, depth, columns), outputs=outputs)
        codes = self.weights(self.codes, columns, depth // BLOCK, BLOCK * self.bits // 8)
        scales = self.weights(self.normals[:500_009] * (4 / 2**self.bits), columns, depth // BLOCK)
        sizes = {"K": depth, "N": columns, "bits": self.bits, "block_size": BLOCK}
        return self.node("MatMulNBits", x, codes, scales, outputs=outputs, domain=MICROSOFT, **sizes)

    def gains(self) -> str:
        return self.weights(1 + self.normals[: self.sizes.width], self.sizes.width)

    def add_and_norm(self, x: str, change: str) -> tuple[str, str]:
        names = [f"normed.{change}", "", "", f"sum.{change}"]
        self.node("SkipSimplifiedLayerNormalization", x, change, self.gains(), outputs=names, domain=MICROSOFT)
        return names[3], names[0]

    def attention(self, x: str, layer: int, shared: list[str]) -> str:
        sizes = self.sizes
        past, present = (
            [f"{kind}.{layer}.{part}" for part in ("key", "value")] for kind in ("past_key_values", "present")
        )
        for ends, names, length in ((self.graph.input, past, "past"), (self.graph.output, present, "total")):
            shape: list[int | str] = ["batch", sizes.key_heads, length, sizes.head]
            ends.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT16, shape) for name in names)
        news = self.linear(x, sizes.width, (sizes.heads + 2 * sizes.key_heads) * sizes.head)
        heads: dict[str, Any] = {"num_heads": sizes.heads, "kv_num_heads": sizes.key_heads, "do_rotary": 1}
        outputs = [f"heads.{layer}", *present]
        self.node("GroupQueryAttention", news, "", "", *past, *shared, outputs=outputs, domain=MICROSOFT, **heads)
        return self.linear(outputs[0], sizes.heads * sizes.head, sizes.width)

    def feed_forward(self, x: str) -> str:
        gate, up = (self.linear(x, self.sizes.width, self.sizes.hidden) for _ in range(2))
        inner = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
        return self.linear(inner, self.sizes.hidden, self.sizes.width)

    def lengths(self) -> list[str]:
        one, ones = self.node("Constant", value_int=1), self.node("Constant", value_ints=[1])
        last = self.node("Sub", self.node("ReduceSum", "attention_mask", ones, keepdims=0), ones)
        total = self.node("Gather", self.node("Shape", "attention_mask"), one)
        return [self.node("Cast", each, to=TensorProto.INT32) for each in (last, total)]

    def rotary_tables(self) -> list[str]:
        angles = np.outer(np.arange(POSITIONS), 5e5 ** -np.linspace(0, 1, self.sizes.head // 2, endpoint=False))
        return [self.weights(wave(angles).astype(np.float16).ravel(), *angles.shape) for wave in (np.cos, np.sin)]

    def model(self) -> onnx.ModelProto:
        sizes = self.sizes
        for name, length in (("input_ids", "time"), ("attention_mask", "total")):
            self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", length]))
        logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT16, ["batch", "time", sizes.vocabulary])
        self.graph.output.append(logits)
        shared = self.lengths() + self.rotary_tables()
        x = self.node("Gather", self.weights(self.normals, sizes.vocabulary, sizes.width), "input_ids")
        normed = self.node("SimplifiedLayerNormalization", x, self.gains(), axis=-1, epsilon=1e-5)
        for layer in range(sizes.layers):
            x, normed = self.add_and_norm(x, self.attention(normed, layer, shared))
            x, normed = self.add_and_norm(x, self.feed_forward(normed))
        self.linear(normed, sizes.width, sizes.vocabulary, ["logits"])
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=10)


def write_llama(folder: Path, sizes: Sizes, bits: int) -> None:
    with (folder / "model.onnx.data").open("wb") as data:
        onnx.save(Writer(sizes, bits, data).model(), folder / "model.onnx")
