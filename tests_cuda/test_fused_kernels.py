"""A GPU's fused kernels, in each precision, give what ONNX's reference evaluator does in float32."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from onnx_writer import load
from small_models import TOLERANCES, model_of, normal

LOWEST = float(np.finfo(np.float32).min)


def kernels_of(build, precision, tolerance=None, **feeds):
    """The third run is a replay."""
    model = model_of(build, feeds)
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, feeds)
    graph = load(model, device="cuda", precision=precision)
    for _ in range(3):
        (actual,) = map(np.asarray, graph.run(feeds).values())
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        error = np.linalg.norm(actual.astype(float) - expected) / np.linalg.norm(expected.astype(float))
        assert error < (tolerance or TOLERANCES[precision])
    return [step.kernel for step in graph.profile(feeds) if step.op != "transfer" and step.kernel != "copy"]


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize(("depth", "width"), [(64, 64), (37, 37)])
@pytest.mark.parametrize(
    "activation", [lambda w, x: w.Relu(x), lambda w, x: w.Gelu(x), lambda w, x: w.Gelu(x, approximate="tanh")]
)
def test_a_product_takes_its_scale_bias_residual_and_activation(precision, depth, width, activation):
    def build(w, x):
        return activation(w, w.Add(x, w.Add(w.Mul(w.MatMul(x, normal(depth, width)), normal(width)), normal(width))))

    assert kernels_of(build, precision, x=normal(3, 9, depth)) == ["gemm", *["loop"] * (precision == "float32")]


def test_float32_is_not_rounded_and_keeps_nan():
    x = np.full((64, 64), 1 + 2**-20, np.float32)
    x[0, 0] = np.nan
    graph = load(model_of(lambda w, x: w.Relu(w.MatMul(x, np.eye(64, dtype="f"))), {"x": x}), device="cuda")
    (result,) = map(np.asarray, graph.run({"x": x}).values())
    assert np.isnan(result[0]).all()
    np.testing.assert_array_equal(result[1:], x[1:])


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_products_of_one_value_are_merged(precision):
    def build(w, x):
        parts = w.Add(w.MatMul(x, normal(32, 24)), normal(24)), w.MatMul(x, normal(32, 24)), w.MatMul(x, normal(32, 1))
        return w.Mul(w.Mul(parts[0], w.Sigmoid(parts[1])), parts[2])

    assert kernels_of(build, precision, x=normal(2, 5, 32)) == ["gemm", "loop"]


CONVOLUTIONS = {
    "3 x 3": ((2, 16, 13, 11), (72, 16, 3, 3), {"pads": [1] * 4}, "conv"),
    "of colours": ((2, 3, 30, 30), (16, 3, 9, 9), {"pads": [3] * 4, "strides": [2, 2]}, "conv"),
    "uneven": ((1, 10, 9, 9), (7, 10, 3, 2), {"pads": [0, 1, 2, 0], "dilations": [2, 1]}, "conv"),
    "in groups": ((2, 12, 8, 8), (18, 4, 3, 3), {"group": 3}, "conv"),
    "1 x 1 by 2": ((2, 16, 9, 9), (24, 16, 1, 1), {"strides": [2, 2]}, "conv"),
    "in one dimension": ((2, 16, 40), (24, 16, 5), {"pads": [2, 2]}, "conv"),
    "in three": ((1, 8, 5, 6, 7), (16, 8, 3, 3, 3), {"pads": [1] * 6}, "conv"),
    "1 x 1": ((2, 16, 9, 9), (24, 16, 1, 1), {}, "patch gemm"),
    "patches": ((2, 6, 18, 17), (24, 6, 4, 4), {"strides": [4, 4]}, "patch gemm"),
    "depthwise": ((2, 24, 9, 9), (24, 1, 3, 3), {"group": 24, "pads": [1, 1, 0, 0], "strides": [2, 1]}, "depthwise"),
    "depthwise, odd": ((2, 5, 20), (5, 1, 9), {"group": 5, "dilations": [2]}, "depthwise"),
}


@pytest.mark.parametrize("precision", ["tf32", "float16", "bfloat16"])
@pytest.mark.parametrize("has_residual", [False, True])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_takes_its_batch_norm_residual_and_activation(name, has_residual, precision):
    image, filters, attributes, kernel = CONVOLUTIONS[name]
    count = filters[0]

    def convolve(w, x):
        return w.Conv(x, normal(*filters), normal(count), **attributes)

    def build(w, x):
        residual = [convolve(w, x)] * has_residual
        y = w.BatchNormalization(convolve(w, x), normal(count), normal(count), normal(count), normal(count) ** 2 + 0.5)
        return w.Relu(w.Add(y, *residual) if has_residual else y)

    kernels = kernels_of(build, precision, x=normal(*image))
    # Without Hopper's GEMM, the kernel for narrow convolutions takes some of these.
    assert [each.removeprefix("narrow ") for each in kernels if each != "fill"] == [kernel] * (1 + has_residual)


def causal(queries, keys):
    return np.tri(queries, keys, keys - queries, dtype=bool)


MASKS = {
    "none": (lambda w, scores, mask, sizes: scores, "flash attention"),
    "all ones": (lambda w, scores, mask, sizes: w.Where(np.ones(sizes, bool), scores, LOWEST), "flash attention"),
    "causal": (lambda w, scores, mask, sizes: w.Where(causal(*sizes), scores, -np.inf), "causal flash attention"),
    "of keys": (lambda w, scores, mask, sizes: w.Add(scores, w.Where(mask, 0.0, LOWEST)), "masked flash attention"),
    "of positions": (lambda w, scores, mask, sizes: w.Add(scores, normal(3, *sizes)), "masked flash attention"),
}


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    "sizes", [(128, 128, 64, 64), (197, 197, 64, 64), (2, 70, 128, 128), (67, 300, 40, 24)], ids=str
)
def test_attention_is_one_step(sizes, mask, precision, architecture):
    queries, keys, features, value_features = sizes
    apply_mask, kernel = MASKS[mask]

    def build(w, q, k, v, kept):
        scores = w.Mul(w.MatMul(w.Transpose(q, perm=[0, 2, 1, 3]), w.Transpose(k, perm=[0, 2, 3, 1])), features**-0.5)
        return w.MatMul(w.Softmax(apply_mask(w, scores, kept, (queries, keys))), v)

    kept = np.arange(keys) >= np.array([0, 66]).reshape(2, 1, 1, 1)
    feeds = {"q": normal(2, queries, 3, features), "k": normal(2, keys, 3, features)}
    kernels = kernels_of(build, precision, **feeds, v=normal(2, 1, keys, value_features), kept=kept)
    assert kernels[-1] == (kernel if architecture >= 80 or precision == "float16" else "batched gemm")


def test_attention_in_a_float16_graph():
    def build(w, q, k, v):
        return w.MatMul(w.Softmax(w.MatMul(q, k)), v)

    feeds = {"q": normal(5, 16), "k": normal(16, 9), "v": normal(9, 8)}
    halves = {name: each.astype(np.float16) for name, each in feeds.items()}
    assert kernels_of(build, "float32", 5e-3, **halves) == ["flash attention"]


def test_a_constant_beyond_float16_saturates():
    x, bias = normal(4, 16), np.where(np.arange(16) < 8, 0, LOWEST).astype(np.float32)
    model = model_of(lambda w, x: w.Add(w.MatMul(x, normal(16, 16) / 8), bias), {"x": x})
    (result,) = load(model, device="cuda", precision="float16").run({"x": x}).values()
    np.testing.assert_allclose(np.asarray(result)[:, 8:], -65504, 1e-3)


def test_what_no_layer_touches_stays_float32():
    def build(w, x):
        return w.Add(w.ReduceSum(w.Exp(w.Abs(w.MatMul(x, np.eye(16, dtype="f")))), [1]), 0.25)

    kernels_of(build, "float16", 1e-6, x=np.full((4, 16), 12, np.float32))


def test_tuning_is_kept_on_disk(tmp_path, monkeypatch):
    """Only NVIDIA's libraries take layers of these widths."""
    monkeypatch.setenv("NDGRAPH_KERNEL_CACHE", str(tmp_path))
    feeds = {"x": normal(2, 16, 20, 20)}
    model = model_of(lambda w, x: w.Conv(w.Conv(x, normal(72, 16, 3, 3) / 12), normal(60, 72, 1, 1) / 8), feeds)
    results = []
    for tune in (False, True):
        results += load(model, device="cuda", precision="float16", tune=tune).run(feeds).values()
        assert any(tmp_path.glob("*.choice")) == tune
    np.testing.assert_allclose(*map(np.asarray, results), atol=2e-2)
