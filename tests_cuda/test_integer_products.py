"""Products of 8-bit codes are exact on a GPU, and what follows them rounds as ONNX Runtime's nodes do."""

import numpy as np
import onnx
import pytest

from onnx_runtime import run_in_runtime
from onnx_writer import ModelWriter, load

random = np.random.default_rng(0)
PAIRS = [(np.uint8, np.int8), (np.int8, np.int8), (np.uint8, np.uint8), (np.int8, np.uint8)]


def codes(dtype, *shape):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def run(model, feeds, kernel, precision="float32"):
    """The third run is a replay."""
    graph = load(model, device="cuda", precision=precision)
    first, _, third = (np.asarray(*graph.run(feeds).values()) for _ in range(3))
    np.testing.assert_array_equal(first, third)
    assert kernel in [step.kernel for step in graph.profile(feeds)]
    return first


@pytest.mark.parametrize(("left", "right"), PAIRS)
@pytest.mark.parametrize("sizes", [(1, 16, 8), (130, 37, 21), (3000, 1040, 776)], ids=str)
@pytest.mark.parametrize("fed", ["a", "a a_zero", "a b a_zero b_zero"])
def test_a_matmul_is_exact(left, right, sizes, fed):
    rows, depth, columns = sizes
    arrays = {"a": codes(left, rows, depth), "b": codes(right, depth, columns)}
    arrays |= {"a_zero": codes(left), "b_zero": codes(right, columns)}
    feeds = {name: arrays[name] for name in fed.split()}
    w = ModelWriter()
    operands = [w.input(name, each.shape, each.dtype) if name in feeds else each for name, each in arrays.items()]
    a, b, a_zero, b_zero = (each.astype(float) for each in arrays.values())
    actual = run(w.model(w.MatMulInteger(*operands)), feeds, "integer gemm")
    np.testing.assert_array_equal(actual, (a - a_zero) @ (b - b_zero))


CONVOLUTIONS = {
    "3 x 3": ((3, 64, 13, 11), (72, 64, 3, 3), {"pads": [1] * 4}),
    "deep": ((20, 144, 21, 20), (40, 144, 3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
    "uneven": ((2, 40, 9, 12), (7, 40, 3, 2), {"pads": [0, 1, 2, 0], "dilations": [2, 1], "strides": [1, 3]}),
    "of colours": ((2, 3, 30, 30), (16, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
    "1 x 1": ((2, 48, 9, 9), (24, 48, 1, 1), {}),
    "1 x 1 by 2": ((2, 64, 9, 9), (24, 64, 1, 1), {"strides": [2, 2]}),
    "in one dimension": ((2, 32, 40), (24, 32, 5), {"pads": [2, 2]}),
    "in three": ((1, 8, 5, 6, 7), (16, 8, 3, 3, 3), {"pads": [1] * 6}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
@pytest.mark.parametrize(("x_zero", "weights_zero"), [(0, 0), (117, 0), (117, 131)])
def test_a_convolution_is_exact(name, x_zero, weights_zero):
    image, filters, attributes = CONVOLUTIONS[name]
    w = ModelWriter()
    operands = w.input("x", image, np.uint8), codes(np.uint8, *filters), np.uint8(x_zero), np.uint8(weights_zero)
    model, feeds = w.model(w.ConvInteger(*operands, **attributes), ir_version=10), {"x": codes(np.uint8, *image)}
    np.testing.assert_array_equal(run(model, feeds, "integer conv"), *run_in_runtime(model, feeds))


def through_codes(w, x, scale, zero):
    return w.DequantizeLinear(w.QuantizeLinear(x, np.float32(scale), zero), np.float32(scale), zero)


ENDINGS = {
    "floats": lambda w, y, rest: w.Relu(w.Add(y, rest)),
    "codes": lambda w, y, rest: w.QuantizeLinear(y, np.float32(0.03), np.uint8(101)),
    "ties": lambda w, y, rest: w.QuantizeLinear(through_codes(w, y, 1 / 32, np.int8(0)), 1 / 16, np.int8(3)),
    "residual codes": lambda w, y, rest: w.QuantizeLinear(
        w.Add(through_codes(w, y, 0.04, np.int8(-9)), through_codes(w, rest, 0.03, np.uint8(120))), 0.05, np.uint8(128)
    ),
    "table": lambda w, y, rest: w.QuantizeLinear(w.Neg(through_codes(w, y, 0.04, np.int8(5))), 0.03, np.uint8(99)),
    "gelu": lambda w, y, rest: w.QuantizeLinear(w.Gelu(y), 0.02, np.int8(-110)),
}


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("columns", [136, 30])
@pytest.mark.parametrize("ending", ENDINGS)
def test_the_steps_after_a_product(ending, columns, precision):
    w = ModelWriter()
    feeds = {"x": codes(np.uint8, 2, 150, 80), "rest": normal(2, 150, columns)}
    x, rest = (w.input(name, each.shape, each.dtype) for name, each in feeds.items())
    totals = w.Cast(w.MatMulInteger(x, codes(np.int8, 80, columns) // 2, np.uint8(130)), to=onnx.TensorProto.FLOAT)
    y = w.Add(w.Mul(totals, (normal(columns) ** 2 + 1) / 50_000), normal(columns))
    model = w.model(ENDINGS[ending](w, y, rest), ir_version=10)
    actual, [expected] = run(model, feeds, "integer gemm", precision), run_in_runtime(model, feeds)
    if precision == "float32" and ending != "gelu":
        np.testing.assert_array_equal(actual, expected)
    elif ending == "floats":
        np.testing.assert_allclose(actual, expected, 1e-3, 2e-3)
    else:
        # A value at the edge of a code may fall to the next.
        np.testing.assert_allclose(actual.astype(int), expected, 0, 2)
        assert np.mean(actual != expected) < (0.3 if ending == "ties" else 0.03)


def test_products_of_the_same_codes_are_merged():
    w = ModelWriter()
    x, feeds = w.input("x", [2, 70, 48], np.uint8), {"x": codes(np.uint8, 2, 70, 48)}

    def product(columns, *zero_points):
        totals = w.MatMulInteger(x, codes(np.uint8, 48, columns), np.uint8(99), *zero_points)
        return w.Add(w.Mul(w.Cast(totals, to=onnx.TensorProto.FLOAT), normal(columns)), normal(columns))

    model = w.model(product(24, codes(np.uint8, 24)), product(40, np.uint8(7)), product(8), ir_version=10)
    graph = load(model, device="cuda")
    for actual, expected in zip(graph.run(feeds).values(), run_in_runtime(model, feeds), strict=True):
        np.testing.assert_array_equal(actual, expected)
    assert [step.kernel for step in graph.profile(feeds)].count("integer gemm") == 1


@pytest.mark.parametrize("shape", [(1,), (3, 41), (900, 1024)], ids=str)
@pytest.mark.parametrize("change", [np.abs, np.zeros_like, lambda x: x * 7 - 3, lambda x: x * 1e-30])
def test_dynamic_quantisation(shape, change):
    w = ModelWriter()
    model = w.model(*w.DynamicQuantizeLinear(w.input("x", shape), results=3), ir_version=10)
    feeds = {"x": change(normal(*shape))}
    results = load(model, device="cuda").run(feeds).values()
    for actual, expected in zip(results, run_in_runtime(model, feeds), strict=True):
        np.testing.assert_array_equal(actual, expected)
