"""Matmuls of half types, with each epilogue and in each tiling, give what NumPy does."""

import math

import ml_dtypes
import numpy as np
import pytest

from onnx_writer import ModelWriter, load

random = np.random.default_rng(0)
HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
erfc = np.vectorize(math.erfc)


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


ACTIVATIONS = {
    "none": (lambda w, x: x, lambda x: x),
    "clip": (lambda w, x: w.Clip(x, -0.5, 1.0), lambda x: np.clip(x, -0.5, 1)),
    "leaky": (lambda w, x: w.LeakyRelu(x, alpha=0.25), lambda x: np.where(x < 0, x / 4, x)),
    "sigmoid": (lambda w, x: w.Sigmoid(x), sigmoid),
    "tanh": (lambda w, x: w.Tanh(x), np.tanh),
    "swish": (lambda w, x: w.Mul(x, w.Sigmoid(x)), lambda x: x * sigmoid(x)),
    "hard swish": (lambda w, x: w.HardSwish(x), lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    "gelu": (lambda w, x: w.Gelu(x), lambda x: x * erfc(-x / 2**0.5) / 2),
    "tanh gelu": (
        lambda w, x: w.Gelu(x, approximate="tanh"),
        lambda x: x * sigmoid(2 * (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)),
    ),
}


def halves(precision, *shape, scale=1.0):
    """Random numbers that the half type holds exactly."""
    return (random.standard_normal(shape, np.float32) * scale).astype(HALVES[precision]).astype(np.float32)


def result_of(build, precision, **feeds):
    """The third run is a replay."""
    w = ModelWriter()
    model = w.model(build(w, *(w.input(name, each.shape, each.dtype) for name, each in feeds.items())))
    graph = load(model, device="cuda", precision=precision)
    first, _, third = (np.asarray(*graph.run(feeds).values()) for _ in range(3))
    np.testing.assert_array_equal(first, third)
    return first


def assert_rounded(actual, expected, precision):
    unit = float(ml_dtypes.finfo(HALVES[precision]).eps)
    np.testing.assert_allclose(actual, expected, 3 * unit, 3 * unit)


@pytest.mark.parametrize("precision", HALVES)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_activation_follows_a_bias_and_a_residual(name, precision):
    write, compute = ACTIVATIONS[name]
    x, weights, bias, residual = (halves(precision, *each) for each in [(3, 50, 72), (72, 40), (40,), (3, 50, 40)])
    weights /= 8

    def build(w, x, residual):
        return write(w, w.Add(w.Add(w.MatMul(x, weights), bias), residual))

    expected = compute(x.astype(float) @ weights + bias + residual)
    assert_rounded(result_of(build, precision, x=x, residual=residual), expected, precision)


# These have partial tiles on every side, more tiles than SMs, and more blocks of depth than stages.
SIZES = [
    (1, 8, 8),
    (70, 520, 24),
    (40_000, 16, 96),
    (20_001, 24, 144),
    (5000, 1000, 1048),
    (1100, 2056, 3000),
    (300, 37, 50),
]


@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_sizes(sizes):
    rows, depth, columns = sizes
    x, residual = halves("float16", rows, depth), halves("float16", rows, columns)
    weights, bias = halves("float16", depth, columns, scale=depth**-0.5), halves("float16", columns)

    def build(w, x, residual):
        return w.HardSwish(w.Add(w.Add(w.MatMul(x, weights), bias), residual))

    expected = ACTIVATIONS["hard swish"][1](x @ weights + bias + residual)
    assert_rounded(result_of(build, "float16", x=x, residual=residual), expected, "float16")


@pytest.mark.parametrize("start", [8, 3])
def test_rows_may_be_part_of_wider_ones(start):
    x, weights = halves("float16", 200, 96), halves("float16", 64, 48, scale=1 / 8)

    def build(w, x):
        return w.Tanh(w.MatMul(w.Slice(x, [start], [start + 64], [1]), weights.astype(np.float16)))

    actual = result_of(build, "float32", x=x.astype(np.float16))
    assert_rounded(actual, np.tanh(x[:, start : start + 64] @ weights), "float16")


@pytest.mark.parametrize("name", ["swish", "gelu", "tanh gelu"])
@pytest.mark.parametrize(("rows", "columns"), [(3, 72), (150, 72), (3000, 1032), (150, 20)])
def test_a_gate_multiplies_paired_columns(name, rows, columns):
    write, compute = ACTIVATIONS[name]
    x, bias = halves("float16", rows, 256), halves("float16", columns)
    gate, up = (halves("float16", 256, columns, scale=1 / 16) for _ in range(2))

    def build(w, x):
        return w.Mul(write(w, w.Add(w.MatMul(x, gate), bias)), w.MatMul(x, up))

    assert_rounded(result_of(build, "float16", x=x), compute((x @ gate + bias).astype(float)) * (x @ up), "float16")


@pytest.mark.parametrize("name", ["sigmoid", "swish", "gelu", "tanh gelu"])
def test_a_float16_graph_keeps_the_tails_of_an_activation_and_nan(name):
    write, compute = ACTIVATIONS[name]
    x = np.linspace(-12, 12, 4096).astype(np.float16).reshape(-1, 8)
    x[-1, -1], x[-2, -1], x[-3, -1] = np.nan, 60_000, -60_000
    actual = result_of(lambda w, x: write(w, w.MatMul(x, np.eye(8, dtype=np.float16))), "float32", x=x)
    assert np.isnan(actual[-1]).all()
    np.testing.assert_allclose(actual[:-1], compute(x[:-1].astype(float)), 1.5e-3, 1e-7)
