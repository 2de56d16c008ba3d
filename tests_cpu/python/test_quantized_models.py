"""Each form that ONNX Runtime's quantisers make reaches the kernels for codes and small weights, and stays right."""

import logging

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import ndgraph
from onnx_runtime import assert_same, run_in_runtime
from onnx_writer import ModelWriter, check, load

random = np.random.default_rng(0)
FLOAT_KERNELS = {"packed gemm", "implicit gemm", "winograd", "depthwise", "batched gemm"}


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def codes(dtype, *shape):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def convnet():
    w = ModelWriter()
    x = w.Relu(w.Conv(w.input("x", [2, 3, 20, 20]), normal(24, 3, 3, 3) / 5, normal(24), pads=[1] * 4))
    x = w.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    y = w.Conv(x, normal(24, 1, 3, 3) / 3, normal(24), pads=[1] * 4, group=24)
    y = w.Conv(w.Mul(y, w.Sigmoid(y)), normal(24, 24, 1, 1) / 5, normal(24))
    y = w.Flatten(w.GlobalAveragePool(w.Relu(w.Add(x, y))))
    return w.model(w.Gemm(y, normal(10, 24) / 5, normal(10), transB=1), ir_version=10)


def perceptron():
    w = ModelWriter()
    x = w.input("x", [2, 9, 48])
    y = w.Gelu(w.Add(w.MatMul(x, normal(48, 70) / 7), normal(70)))
    y = w.Add(w.Add(w.MatMul(y, normal(70, 48) / 8), normal(48)), x)
    return w.model(w.MatMul(y, w.Transpose(y, perm=[0, 2, 1])), ir_version=10)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.left = [feeds]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantized(model, folder, quantize):
    logging.disable(logging.WARNING)
    feeds = {"x": normal(*(size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim))}
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    del model.opset_import[1:]
    onnx.save(model, folder / "float.onnx")
    quantize(folder / "float.onnx", folder / "small.onnx", feeds)
    logging.disable(logging.NOTSET)
    return onnx.load(folder / "small.onnx"), feeds


def kernels_of(graph, feeds):
    return [step.kernel for step in graph.profile(feeds) if step.kernel != "copy"]


@pytest.mark.parametrize("make", [convnet, perceptron])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(("form", "activations"), [("QDQ", "QInt8"), ("QDQ", "QUInt8"), ("QOperator", "QUInt8")])
def test_a_static_model_runs_on_integers(make, per_channel, form, activations, tmp_path, device):
    def quantize(source, target, feeds):
        quantization.quantize_static(
            source,
            target,
            Samples(feeds),
            quantization.QuantFormat[form],
            per_channel=per_channel,
            reduce_range=True,
            activation_type=quantization.QuantType[activations],
        )

    model, feeds = quantized(make(), tmp_path, quantize)
    [expected] = run_in_runtime(model, feeds)
    [actual] = load(model, device=device).run(feeds).values()
    # A sum that is rounded otherwise may fall to the next code.
    assert_same(actual, expected, 0.02)
    assert np.mean(np.asarray(actual) != expected) < 0.1
    assert not FLOAT_KERNELS & set(kernels_of(load(model), feeds))


def test_a_static_network_stays_in_codes_from_layer_to_layer(tmp_path):
    model, feeds = quantized(
        convnet(), tmp_path, lambda a, b, feeds: quantization.quantize_static(a, b, Samples(feeds))
    )
    assert kernels_of(load(model), feeds)[:5] == ["loop", "integer conv", "pool", "integer depthwise", "integer conv"]


@pytest.mark.parametrize("make", [convnet, perceptron])
def test_a_dynamic_model_runs_on_integers(make, tmp_path, device):
    model, feeds = quantized(make(), tmp_path, lambda a, b, _: quantization.quantize_dynamic(a, b, reduce_range=True))
    assert_same(list(load(model, device=device).run(feeds).values()), run_in_runtime(model, feeds), 5e-3)
    kernels = kernels_of(load(model), feeds)
    assert {"quantize", "integer gemm"} <= set(kernels)
    assert not (FLOAT_KERNELS - {"batched gemm"}) & set(kernels)


@pytest.mark.parametrize("seed", range(25))
def test_a_product_of_codes_is_numpys(seed, device):
    sizes = np.random.default_rng(seed)
    rows, depth, columns = sizes.integers(1, 150, 3)
    left, right = sizes.choice([np.uint8, np.int8], 2)
    a, b = codes(left, rows, depth), codes(right, depth, columns)
    a_zero, b_zero = codes(left), codes(right, columns)
    w = ModelWriter()
    graph = load(w.model(w.MatMulInteger(w.input("a", a.shape, left), b, a_zero, b_zero)), device=device)
    [actual] = graph.run({"a": a}).values()
    np.testing.assert_array_equal(actual, (a.astype(int) - a_zero) @ (b.astype(int) - b_zero))


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf, 3e38, 0])
def test_special_values_are_quantised_as_node_by_node(special):
    w = ModelWriter()
    x = w.input("x", [3, 40])
    totals = w.Cast(w.MatMulInteger(w.input("a", [3, 8], np.uint8), codes(np.int8, 8, 40)), to=onnx.TensorProto.FLOAT)
    fused = w.QuantizeLinear(w.Add(w.Mul(totals, 1e-3), x), np.float32(0.3), np.int8(-20))
    model = w.model(fused, *w.DynamicQuantizeLinear(x, results=3))
    feeds = {"a": codes(np.uint8, 3, 8), "x": normal(3, 40) * (special != 0)}
    feeds["x"][1, 35] = special
    for actual, expected in zip(
        *(load(model, optimize=each).run(feeds).values() for each in (True, False)), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


def test_codes_that_others_read_are_kept():
    w = ModelWriter()
    scale, zero = np.float32(0.5), np.uint8(100)
    x = w.DequantizeLinear(w.input("x", [4, 16], np.uint8), np.float32(1 / 16), zero)
    product = w.MatMul(x, w.DequantizeLinear(codes(np.int8, 16, 16), np.float32(1 / 64)))
    rounded = w.QuantizeLinear(product, scale, zero)
    real = w.DequantizeLinear(rounded, scale, zero)
    again = w.QuantizeLinear(w.Neg(real), scale, zero)
    for outputs in ([product, again], [rounded, again], [real, again], [w.Add(real, product)]):
        check(w.model(*outputs), {"x": codes(np.uint8, 4, 16)}, tolerance=0)


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize(("level", "tolerance"), [(0, 2e-5), (4, 1e-2)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_four_bit_weights_stay_packed(rows, level, tolerance, dtype):
    packed, scales = codes(np.uint8, 1000, 32, 16), (normal(1000, 32) / 50).astype(dtype)
    nibbles = np.stack([packed & 15, packed >> 4], -1).reshape(1000, 32, 32)
    weights = ((nibbles - 8.0) * scales[..., None]).reshape(1000, 1024)
    w = ModelWriter()
    attributes = {"K": 1024, "N": 1000, "block_size": 32, "accuracy_level": level, "domain": "com.microsoft"}
    model = w.model(w.MatMulNBits(w.input("x", [rows, 1024], dtype), packed, scales, **attributes))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    feeds = {"x": normal(rows, 1024).astype(dtype)}
    ndgraph.trim_memory()
    before = ndgraph.memory_use().live
    graph = load(model, threads=1)
    [actual] = graph.run(feeds).values()
    assert ndgraph.memory_use().live - before < 2.5 * packed.size
    assert_same(actual, (feeds["x"] @ weights.T).astype(dtype), max(tolerance, np.finfo(dtype).eps))
    assert "small weights gemm" in kernels_of(graph, feeds)
    assert any(np.array_equal(each, packed) for each in graph.weights().values())


@pytest.mark.parametrize(
    ("axis", "block_size", "blocks"), [(0, 0, [50]), (1, 0, [64]), (1, 16, [50, 4]), (0, 10, [5, 64])]
)
def test_rows_are_taken_from_a_quantised_table(axis, block_size, blocks, device):
    w = ModelWriter(21)
    table = w.DequantizeLinear(
        codes(np.uint8, 50, 64), normal(*blocks), codes(np.uint8, *blocks), axis=axis, block_size=block_size
    )
    model = w.model(w.Gather(table, w.input("i", [2, 3], np.int64)))
    check(model, {"i": random.integers(-50, 50, [2, 3])}, load(model, device=device), 0)
