"""A decoder's layers, with weights of every size, give on a GPU what ONNX Runtime gives for them in float32."""

from dataclasses import dataclass

import numpy as np
import pytest
from onnx import TensorProto, helper

import ndgraph
from onnx_runtime import run_in_runtime
from onnx_writer import ModelWriter, load

MICROSOFT = {"domain": "com.microsoft"}
POSITIONS = 256
TOLERANCES = {"float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


@dataclass(frozen=True)
class Layers:
    dtype: str = "float16"
    bits: int = 0
    block: int = 32
    has_zero_points: bool = False
    has_bias: bool = False
    is_packed: bool = True
    activation: str = "swiglu"
    width: int = 192
    hidden: int = 328
    head: int = 32
    vocabulary: int = 101


class DecoderWriter(ModelWriter):
    """It writes two layers as onnxruntime-genai's builder does. The reference has the same weights as plain float32."""

    def __init__(self, layers, is_reference=False):
        super().__init__(20)
        self.layers, self.is_reference = layers, is_reference
        self.dtype = np.dtype("float32" if is_reference else layers.dtype)
        self.random = np.random.default_rng(0)

    def floats(self, values):
        return values.astype(self.layers.dtype).astype(self.dtype)

    def packed(self, codes):
        if self.layers.bits == 8:
            return codes
        codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, codes.shape[-1] % 2)])
        return codes[..., ::2] | codes[..., 1::2] << 4

    def product(self, x, depth, columns):
        bits, block = self.layers.bits, self.layers.block
        if not bits:
            return self.MatMul(x, self.floats(self.random.standard_normal((depth, columns)) / depth**0.5))
        shape = (columns, -(-depth // block))
        codes = self.random.integers(1 << bits, size=(*shape, block), dtype=np.uint8)
        scales = self.floats(self.random.uniform(-4, 4, shape) / (1 << bits) / depth**0.5)
        zero_points = np.full(shape, 1 << bits - 1, np.uint8)
        if self.layers.has_zero_points:
            zero_points = self.random.integers(1 << bits, size=shape, dtype=np.uint8)
        if self.is_reference:
            weights = (codes.astype(np.float32) - zero_points[..., None]) * scales[..., None]
            return self.MatMul(x, weights.reshape(columns, -1)[:, :depth].T)
        parameters = [scales, self.packed(zero_points)] if self.layers.has_zero_points else [scales]
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
        return self.MatMulNBits(x, self.packed(codes), *parameters, **sizes, **MICROSOFT)

    def linear(self, x, depth, columns):
        sums = self.product(x, depth, columns)
        return self.Add(sums, self.floats(self.random.uniform(-1, 1, columns))) if self.layers.has_bias else sums

    def gains(self):
        return self.floats(self.random.uniform(0.5, 1.5, self.layers.width))

    def add_and_norm(self, x, change):
        normed, _, _, total = self.SkipSimplifiedLayerNormalization(x, change, self.gains(), results=4, **MICROSOFT)
        self.nodes[-1].output[1:3] = ["", ""]
        return total, normed

    def feed_forward(self, x):
        width, hidden, activation = self.layers.width, self.layers.hidden, self.layers.activation
        first = self.linear(x, width, hidden)
        if activation == "swiglu":
            inner = self.Mul(self.Mul(first, self.Sigmoid(first)), self.linear(x, width, hidden))
        elif activation == "geglu":
            inner = self.Mul(self.linear(x, width, hidden), self.Gelu(first, approximate="tanh"))
        else:
            inner = getattr(self, activation)(first)
        return self.linear(inner, hidden, width)

    def decoder(self):
        width, head = self.layers.width, self.layers.head
        x = self.input("x", ["batch", "time", width], self.dtype)
        lengths = (
            self.input("last", ["batch"], np.int32),
            self.Cast(self.Gather(self.Shape(x), 1), to=TensorProto.INT32),
        )
        angles = np.outer(np.arange(POSITIONS), 100.0 ** -np.linspace(0, 1, head // 2))
        tables = [self.floats(wave(angles)) for wave in (np.cos, np.sin)]
        widths = [10 * head] if self.layers.is_packed else [6 * head, 2 * head, 2 * head]
        normed = self.SimplifiedLayerNormalization(x, self.gains(), axis=-1, epsilon=1e-5)
        for _ in range(2):
            news = [*(self.linear(normed, width, each) for each in widths), "", "", "", ""][:5]
            heads = {"num_heads": 6, "kv_num_heads": 2, "do_rotary": 1}
            rows, _, _ = self.GroupQueryAttention(*news, *lengths, *tables, results=3, **heads, **MICROSOFT)
            x, normed = self.add_and_norm(x, self.linear(rows, 6 * head, width))
            x, normed = self.add_and_norm(x, self.feed_forward(normed))
        model = self.model(
            self.Cast(self.linear(normed, width, self.layers.vocabulary), to=TensorProto.FLOAT), ir_version=10
        )
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model


def feeds_for(layers, batch, time):
    x = np.random.default_rng(1).standard_normal((batch, time, layers.width)).astype(layers.dtype)
    return {"x": x, "last": np.full(batch, time - 1, np.int32)}


def assert_near(actual, expected, tolerance):
    """Each row is held to its own size, so that one wrong row among many shows."""
    errors = np.linalg.norm(np.asarray(actual) - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert errors.max() < tolerance


def kernels_of(graph, feeds):
    """A plain run also copies each cache."""
    steps = [step for step in graph.profile(feeds) if step.op in ("fused_projection", "cached_attention")]
    return [step.kernel for step in steps if step.kernel != "copy"]


def check(layers, batch, time, precision=None):
    """The third run is a replay, in which the kernels overlap."""
    feeds = feeds_for(layers, batch, time)
    reference = DecoderWriter(layers, is_reference=True).decoder()
    (expected,) = run_in_runtime(reference, feeds | {"x": feeds["x"].astype(np.float32)})
    graph = load(DecoderWriter(layers).decoder(), device="cuda", precision=precision)
    results = [np.asarray(*graph.run(feeds).values()) for _ in range(3)]
    assert_near(results[0], expected, TOLERANCES[precision or layers.dtype])
    np.testing.assert_array_equal(results[2], results[0])
    return kernels_of(graph, feeds)


WEIGHTS = [{}, {"bits": 4}, {"bits": 4, "block": 128, "has_zero_points": True}, {"bits": 8, "has_zero_points": True}]


@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
@pytest.mark.parametrize(("dtype", "precision"), [("float16", None), ("float32", None), ("float32", "bfloat16")])
@pytest.mark.parametrize(("batch", "time"), [(1, 1), (13, 1), (1, 27), (2, 40)])
def test_a_layer_with_few_rows_is_five_kernels(weights, dtype, precision, batch, time):
    kernels = check(Layers(dtype, **weights), batch, time, precision)
    if time == 1:
        product = "projection of codes" if weights else "projection"
        assert kernels == [product, "cached attention", product, product, product] * 2 + [product]


@pytest.mark.parametrize("activation", ["geglu", "Gelu", "Relu"])
@pytest.mark.parametrize(("dtype", "precision", "bits"), [("float16", None, 0), ("float32", "float16", 4)])
@pytest.mark.parametrize("time", [3, 70])
def test_biases_and_other_activations_are_fused(activation, dtype, precision, bits, time):
    kernels = check(Layers(dtype, bits, has_bias=True, is_packed=False, activation=activation), 1, time, precision)
    assert sum(kernel.startswith(("projection", "gemm")) for kernel in kernels) == 9


@pytest.mark.parametrize("bits", [0, 4])
@pytest.mark.parametrize("batch", [1, 6, 16])
def test_rows_and_tiles_may_outgrow_a_block(bits, batch):
    check(Layers(bits=bits, width=2304, hidden=4360, vocabulary=9001), batch, 1)


@pytest.mark.parametrize("weights", WEIGHTS[1:], ids=str)
@pytest.mark.parametrize(("batch", "precision"), [(11, None), (50, None), (16, "bfloat16")])
def test_a_block_takes_several_tiles_of_codes_for_many_rows(weights, batch, precision):
    layers = Layers("float32" if precision else "float16", hidden=4360, vocabulary=25001, has_bias=True, **weights)
    check(layers, batch, 1, precision)


@pytest.mark.parametrize("width", [20000, 33000])
def test_rows_too_long_for_shared_memory_are_normed_first(width):
    check(Layers(width=width, hidden=64), 8, 1)


def test_blocks_too_short_for_the_tensor_cores_are_widened_once():
    assert "projection" in check(Layers(bits=4, block=16), 2, 1)


@pytest.mark.parametrize("weights", ["int4", "int8", "float16", "bfloat16"])
@pytest.mark.parametrize("time", [2, 70])
def test_weights_that_are_rounded_at_load_give_what_the_cpu_gives(weights, time):
    layers = Layers("float32", is_packed=False)
    model, feeds = DecoderWriter(layers).decoder(), feeds_for(layers, 1, time)
    (expected,) = load(model, weights=weights, optimize=False).run(feeds).values()
    (actual,) = load(model, device="cuda", weights=weights).run(feeds).values()
    assert_near(actual, np.asarray(expected), TOLERANCES["float32"])


@pytest.mark.parametrize(("dtype", "bits"), [("float16", 0), ("float16", 4), ("float32", 4)])
def test_weights_are_on_the_gpu_once_and_stay_small(dtype, bits):
    layers = Layers(dtype, bits, width=1024, hidden=4096)
    model = DecoderWriter(layers).decoder()
    ndgraph.trim_memory("cuda")
    before = ndgraph.memory_use("cuda").live
    graph = load(model, device="cuda")
    for batch, time in [(1, 1), (1, 70), (16, 1)]:
        graph.run(feeds_for(layers, batch, time))
    uploaded = ndgraph.memory_use("cuda").uploaded_bytes
    graph.run(feeds_for(layers, 2, 50))
    assert ndgraph.memory_use("cuda").uploaded_bytes - uploaded < model.ByteSize() / 10
    # An arena holds the widened weights of one product, which here are a third of them all.
    arena = 2 * layers.hidden * layers.width * np.dtype(dtype).itemsize if bits else 0
    assert ndgraph.memory_use("cuda").live - before < 1.3 * (model.ByteSize() + arena) + (8 << 20)


def test_a_lone_product_of_few_rows_reads_its_codes():
    def model_of(writer):
        return writer.model(writer.product(writer.input("x", ["rows", 200]), 200, 50), ir_version=10)

    layers = Layers("float32", 4)
    model, reference = (model_of(DecoderWriter(layers, is_reference)) for is_reference in (False, True))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    graph = load(model, device="cuda")
    for rows, kernels in [(3, ["projection of codes"]), (40, [])]:
        feeds = {"x": np.random.default_rng(rows).standard_normal((rows, 200), np.float32)}
        assert_near(*graph.run(feeds).values(), *run_in_runtime(reference, feeds), TOLERANCES["float32"])
        assert kernels_of(graph, feeds) == kernels
