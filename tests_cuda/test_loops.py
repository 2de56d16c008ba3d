"""Loops that only a GPU's plans make."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import ndgraph
from ndgraph import ops

random = np.random.default_rng(0)


def kernels_of(graph, feeds):
    return [step.kernel for step in graph.profile(feeds) if step.op != "transfer"]


@pytest.mark.parametrize("shape", [(5000, 1024), (7, 3001, 77), (300, 8192), (40_000, 8)], ids=str)
@pytest.mark.parametrize("offset", [0, 1])
def test_a_norm_sums_the_gradient_of_its_gain_on_the_way(shape, offset):
    builder = ndgraph.Builder()
    x, upstream = (builder.placeholder(name, [None] * len(shape), "float32") for name in ("x", "upstream"))
    gain = builder.placeholder("gain", [None], "float32")
    y = x * ops.rsqrt(ops.reduce_mean(x * x, axes=-1, keep_dims=True) + 0.5) * gain
    graph = builder.build(list(builder.gradients([y], [x, gain], [upstream])), device="cuda")

    x, upstream = random.standard_normal((2, *shape), np.float32)
    gain = random.standard_normal(shape[-1], np.float32)
    misaligned = ndgraph.asarray(np.concatenate([np.zeros(offset, "f"), x.ravel()]), device="cuda")[offset:]
    feeds = {"x": misaligned.reshape(shape), "upstream": upstream, "gain": gain}
    of_x, of_gain = map(np.asarray, graph.run(feeds).values())
    scale = ((x.astype(float) ** 2).mean(-1, keepdims=True) + 0.5) ** -0.5
    weighted = upstream * gain
    np.testing.assert_allclose(
        of_x, scale * (weighted - x * scale**2 * (weighted * x).mean(-1, keepdims=True)), atol=1e-5
    )
    np.testing.assert_allclose(of_gain, (upstream * x * scale).reshape(-1, shape[-1]).sum(0), atol=2e-3)
    if shape == (5000, 1024):
        assert kernels_of(graph, feeds) == ["loop with partial sums", "loop"]


def test_a_map_of_stretched_arrays_is_stretched_afterwards():
    builder = ndgraph.Builder()
    row, whole = builder.placeholder("row", [1, 50], "float32"), builder.placeholder("whole", [50, 3], "float32")
    graph = builder.build({"y": ops.exp(ops.broadcast_to(row, shape=[40, 50])) @ whole}, device="cuda")
    feeds = {"row": random.random((1, 50), np.float32), "whole": random.random((50, 3), np.float32)}
    np.testing.assert_allclose(graph.run(feeds)["y"], np.tile(np.exp(feeds["row"]) @ feeds["whole"], (40, 1)), 1e-5)


@pytest.mark.parametrize("shape", [(40_001, 64), (13_003, 200), (30_002, 77), (1500, 4104), (70, 24)], ids=str)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_map_with_a_vector_for_its_columns_is_summed_as_it_is_stored(shape, dtype):
    builder = ndgraph.Builder()
    x, factors = builder.placeholder("x", [None, None], dtype), builder.placeholder("factors", [None], "float32")
    y = x * (factors + 1)
    graph = builder.build({"y": y, "sums": ops.reduce_sum(y, axes=0, keep_dims=True)}, device="cuda")
    feeds = {"x": random.integers(-8, 8, shape).astype(dtype), "factors": random.integers(0, 4, shape[1]).astype("f")}
    expected = feeds["x"] * (feeds["factors"] + 1)
    results = graph.run(feeds)
    np.testing.assert_array_equal(results["y"], expected)
    np.testing.assert_array_equal(results["sums"], expected.sum(0, keepdims=True))
    np.testing.assert_array_equal(graph.run(feeds, "y")["y"], expected)


def test_a_gelu_in_a_half_type_is_right_to_its_last_place_far_into_the_tail():
    x = np.linspace(-5.25, 6, 20_001).astype(np.float16)
    expected = x.astype(float) / 2 * special.erfc(-x.astype(float) / 2**0.5)
    actual = ops.gelu_erf(ndgraph.asarray(x, device="cuda")).numpy()
    np.testing.assert_allclose(actual, expected, rtol=2**-11 * 1.02, atol=2**-25 * 1.02)


@pytest.mark.parametrize("shape", [(200_003, 64), (5001, 1000)], ids=str)
def test_the_statistics_of_a_batch_of_halves(shape):
    x = (random.standard_normal(shape, np.float32) + np.linspace(-30, 30, shape[1], dtype="f")).astype(np.float16)
    x[:, 0] = 1.1
    zeros = np.zeros(shape[1], "f")
    y, mean, variance = ops.batch_normalization(
        ndgraph.asarray(x, device="cuda"), zeros, zeros, momentum=0, training_mode=True
    )
    np.testing.assert_allclose(mean, x.mean(0, dtype=float), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(variance, x.var(0, dtype=float), rtol=2e-4, atol=1e-5)
    assert not y.numpy()[:, 0].any()


@pytest.mark.parametrize("width", [12, 96, 100, 768, 1280, 5000])
@pytest.mark.parametrize("count", [20_000, 1_500_000])
def test_a_layer_norm_of_halves(width, count):
    x = (random.standard_normal((count // width, width)) + 3).astype(np.float16)
    x[0] = 0.7
    gain, bias = random.standard_normal((2, width), np.float32)
    builder = ndgraph.Builder()
    wide = ops.cast(builder.placeholder("x", x.shape, "float16"), dtype="float32")
    y = ops.layer_normalization(wide, builder.constant(gain), builder.constant(bias))
    [actual] = map(np.asarray, builder.build([ops.cast(y, dtype="float16")], device="cuda").run({"x": x}).values())
    centred = x - x.mean(1, float, keepdims=True)
    np.testing.assert_allclose(
        actual, centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5) * gain + bias, 1e-3, 1e-5
    )
    np.testing.assert_array_equal(actual[0], bias.astype(np.float16))


def test_a_loop_saturates_only_the_finite_values_that_a_matmul_reads():
    x = np.repeat(np.float32([1.5, 65_519, 1e5, -3e38, np.inf, -np.inf, np.nan])[:, None], 8, 1)
    builder = ndgraph.Builder()
    y = ops.matmul(-builder.placeholder("x", x.shape, "float32"), builder.constant(np.full((8, 1), -1 / 8, "f")))
    [actual] = builder.build([y], device="cuda", precision="float16").run({"x": x}).values()
    np.testing.assert_array_equal(np.ravel(actual), [1.5, 65_504, 65_504, -65_504, np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("order", [np.sort, np.random.default_rng(0).permutation])
def test_casts_to_bytes_round_and_overflow_as_on_the_cpu(order):
    x = order(np.arange(1 << 16, dtype=np.uint16)).view(np.float16).astype(np.float32)
    on_gpu = ndgraph.asarray(x, device="cuda")
    with np.errstate(all="ignore"):
        expected = {"float8_e4m3fn": x.astype(ml_dtypes.float8_e4m3fn).astype(np.float32)}
        expected |= {
            each: np.trunc(np.nan_to_num(x)).clip(np.iinfo(each).min, np.iinfo(each).max) for each in ("int8", "uint8")
        }
    for dtype, values in expected.items():
        np.testing.assert_array_equal(ops.cast(ops.cast(on_gpu, dtype=dtype), dtype="float32"), values)
