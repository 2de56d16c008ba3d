"""ONNX's ops where numbers are easily lost: in resizing, in large integers, at kinks and beside NaN."""

import math
from fractions import Fraction

import numpy as np
import pytest

from onnx_writer import ModelWriter, assert_close, load

MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def model_of(op, x, *others, opset=20, **attributes):
    writer = ModelWriter(opset)
    return writer.model(getattr(writer, op)(writer.input("x", x.shape, x.dtype), *others, **attributes), ir_version=9)


@pytest.fixture
def run(device):
    def run_node(op, x, *others, **attributes):
        return load(model_of(op, x, *others, **attributes), device=device).run({"x": x}).popitem()[1].numpy()

    return run_node


def by_onnx_runtime(op, x, *others, **attributes):
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    model = model_of(op, x, *others, **attributes)
    return runtime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})[0]


def resizings(mode, count):
    random = np.random.default_rng(len(mode))
    for _ in range(count):
        x = random.random([1, 2, *random.choice([4, 7, 10, 13, 20, 30, 45], 2)], np.float32)
        scales = np.float32([1, 1, *random.integers(3, 31, 2) / 10])
        attributes = {"mode": mode, "coordinate_transformation_mode": random.choice(MAPPINGS).item()}
        if mode == "nearest":
            attributes["nearest_mode"] = random.choice(ROUNDINGS).item()
        if mode == "cubic":
            attributes |= {"exclude_outside": int(random.integers(2)), "cubic_coeff_a": random.choice([-0.5, -0.75])}
        yield x, scales, random.integers(1, 50, 2), attributes


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_gives_onnx_runtimes_sizes_and_pixels(mode, run):
    for x, scales, sizes, attributes in resizings(mode, 60):
        calls = [(("", scales), {})]
        if mode != "nearest":
            calls.append((("", "", sizes), {"axes": [2, 3]}))
        for policy in ("not_larger", "not_smaller"):
            calls.append((("", "", sizes + 12), {"axes": [2, 3], "keep_aspect_ratio_policy": policy}))
        for others, more in calls:
            assert_close(
                run("Resize", x, *others, **attributes, **more),
                by_onnx_runtime("Resize", x, *others, **attributes, **more),
            )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_the_early_forms_give_them_too(op, opset, mode, run):
    for x, scales, _, _ in resizings(mode, 30):
        given = np.maximum(scales, 1) if op == "Upsample" else scales
        assert_close(run(op, x, given, opset=opset, mode=mode), by_onnx_runtime(op, x, given, opset=opset, mode=mode))


def test_nearest_to_a_size_is_exact(run):
    """PyTorch and ONNX Runtime each miss a few of these by rounding, and never the same ones."""
    for old, new in np.random.default_rng(0).integers(1, 100, [100, 2]).tolist():
        x, places = np.arange(old, dtype=np.float32), np.arange(new)
        legacy = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        assert run("Resize", x, "", "", [new], **legacy).tolist() == (places * old // new).tolist()
        centred = run("Resize", x, "", "", [new], nearest_mode="round_prefer_ceil")
        assert centred.tolist() == ((2 * places + 1) * old // (2 * new)).tolist()


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
def test_integer_reductions_are_exact(dtype, run):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, [50, 3], dtype)
    x[:2] = [[limits.max], [limits.min]]
    assert run("ReduceMean", x, [1], keepdims=0).tolist() == [int(Fraction(sum(row), 3)) for row in x.tolist()]
    x = x // (4 if limits.bits == 32 else 1024)
    x[2:10, 1:] = 0
    for op, exact in {
        "ReduceL1": lambda row: sum(map(abs, row)),
        "ReduceL2": lambda row: math.isqrt(sum(n * n for n in row)),
    }.items():
        assert run(op, x, [1], keepdims=0).tolist() == [exact(row) for row in x.tolist()]


def test_other_integer_ops_are_exact(run):
    large = 2**60 + 1
    x = np.array([[large, -large, 0]])
    assert run("Gemm", x, np.eye(3, dtype=np.int64), x, alpha=2.0, beta=3.0).tolist() == (5 * x).tolist()
    assert run("Pow", x, 1.0).tolist() == x.tolist()
    assert run("Pow", np.array([16, 17]), 0.5).tolist() == [4, 4]
    assert run("Shrink", x, bias=1.5).tolist() == [[large - 2, 2 - large, 0]]
    assert run("ReduceLogSumExp", np.int32([2**30 + 1, 0]), keepdims=0) == 2**30 + 1
    assert run("Resize", np.int32([2**30 + 1] * 2), "", "", [3], mode="linear").tolist() == [2**30 + 1] * 3


# The slopes are PyTorch's.
@pytest.mark.parametrize(
    ("op", "others", "attributes", "slopes"),
    [
        ("Elu", [], {"alpha": 0.5}, {0: 0.5, 1000: 1}),
        ("Celu", [], {"alpha": 2.0}, {0: 1, 1000: 1, -2: math.exp(-1)}),
        ("Selu", [], {}, {0: 1.7580993}),
        ("LeakyRelu", [], {"alpha": 0.25}, {0: 0.25, 1: 1}),
        ("PRelu", [0.25], {}, {0: 0.25, 1: 1}),
        ("Relu", [], {}, {0: 0}),
        ("Clip", [0.0, 6.0], {}, {0: 0, 3: 1, 6: 0}),
        ("Clip", [], {"opset": 6, "max": 1.0}, {-1: 1, 1: 0}),
        ("HardSigmoid", [], {"alpha": 1 / 6}, {-3: 0, 0: 1 / 6, 3: 0}),
        ("HardSwish", [], {}, {-3: 0, 0: 0.5, 1.5: 1, 3: 1}),
        ("Softplus", [], {}, {0: 0.5}),
    ],
)
def test_the_slope_at_a_kink(op, others, attributes, slopes, device):
    x = np.float32(list(slopes))
    gradient = load(model_of(op, x, *others, **attributes), device=device).gradients({"x": x}, "x")["x"]
    np.testing.assert_allclose(gradient, list(slopes.values()), 1e-6)


def test_the_bounds_of_clip_have_gradients(device):
    writer = ModelWriter()
    model = writer.model(writer.Clip(writer.input("x", [6]), writer.input("low", []), writer.input("high", [])))
    gradients = load(model, device=device).gradients(
        {"x": [-2, 0, 2, 3, 4, 5], "low": -1, "high": 2.5}, ["low", "high"]
    )
    assert [each.item() for each in gradients.values()] == [1, 3]


@pytest.mark.parametrize(
    ("op", "exact"),
    [
        ("Elu", np.expm1),
        ("Celu", np.expm1),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("Softplus", lambda x: np.log1p(np.exp(x))),
        ("Mish", lambda x: x * np.tanh(np.log1p(np.exp(x)))),
    ],
)
def test_small_results_keep_their_digits(op, exact, run):
    x = -np.geomspace(1e-20, 80, 200, dtype=np.float32)
    np.testing.assert_allclose(run(op, x), exact(x.astype(np.float64)), 2e-5)


def test_nan_passes_through_all_but_a_threshold(run):
    x = np.float32([np.nan])
    for op in ("Elu", "Celu", "Selu", "LeakyRelu", "Relu", "HardSigmoid", "HardSwish", "Softplus", "Mish", "Gelu"):
        assert np.isnan(run(op, x)), op
    assert [run(op, x).item() for op in ("ThresholdedRelu", "Shrink")] == [0, 0]


def test_the_place_of_a_nan_in_a_pool(device):
    writer = ModelWriter()
    _, places = writer.MaxPool(writer.input("x", [1, 1, 4]), kernel_shape=[2], strides=[2], results=2)
    assert load(writer.model(places), device=device).run({"x": [[[1, np.nan, 3, 2]]]})[places].tolist() == [[[1, 2]]]


def test_attention_neither_hides_nor_spreads_nan(run):
    queries, keys, values = np.random.default_rng(0).random([3, 1, 1, 3, 8], np.float32)
    mask = np.array([[True, True, False], [True, False, False], [False, False, False]])
    weights = np.exp(keys[0, 0, :2] @ queries[0, 0, 0] / np.sqrt(np.float32(8)))
    expected = [weights / weights.sum() @ values[0, 0, :2], np.full(8, np.nan), np.zeros(8)]
    keys[..., 2, :] = queries[..., 1, :] = np.nan
    np.testing.assert_allclose(run("Attention", queries, keys, values, mask, opset=23)[0, 0], expected, 1e-5)
