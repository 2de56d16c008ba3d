"""precision="float8" gives what NumPy does with the same codes, whatever the size of a row's numbers."""

import ml_dtypes
import numpy as np
import pytest

from onnx_writer import ModelWriter, load

random = np.random.default_rng(0)
ROWS, WIDTH, INNER = 700, 264, 520


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def norms(x, axis):
    return np.linalg.norm(x, axis=axis, keepdims=True)


def rounded(x, bounds):
    """Each bound becomes the largest code."""
    scales = bounds / 448 + 2.0**-60
    return (x / scales).astype(ml_dtypes.float8_e4m3fn).astype(np.float32) * scales


def product(x, weights):
    return rounded(x, norms(x, -1)) @ rounded(weights, norms(weights, 0))


def run(build, x):
    """Gives the result of a replay, and how many products were in float8."""
    w = ModelWriter()
    graph = load(w.model(build(w, w.input("x", x.shape, x.dtype))), device="cuda", precision="float8")
    results = [np.asarray(*graph.run({"x": x}).values()) for _ in range(3)]
    return results[-1], [step.kernel for step in graph.profile({"x": x})].count("float8 gemm")


def errors_of_rows(actual, expected):
    return norms(actual - expected, -1) / norms(expected, -1)


@pytest.fixture
def hopper(architecture):
    if architecture != 90:
        pytest.skip("only Hopper multiplies in float8")


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_each_row_and_column_has_its_own_scale(dtype):
    x = (normal(ROWS, WIDTH) * np.geomspace(1e-2, 1e3, ROWS)[:, None]).astype(dtype)
    weights = (normal(WIDTH, INNER) * np.geomspace(1e-3, 0.3, INNER)).astype(dtype)
    actual, products = run(lambda w, x: w.MatMul(x, weights), x)
    x, weights = x.astype(np.float32), weights.astype(np.float32)
    assert products == 1
    assert errors_of_rows(actual, product(x, weights)).max() < 0.01
    assert errors_of_rows(actual, x @ weights).max() < 0.06


@pytest.mark.usefixtures("hopper")
def test_a_product_writes_the_codes_of_the_next():
    x, up, bias, down = normal(2, ROWS, WIDTH), normal(WIDTH, INNER) / 16, normal(INNER), normal(INNER, WIDTH) / 23
    actual, products = run(lambda w, x: w.Add(w.MatMul(w.Relu(w.Add(w.MatMul(x, up), bias)), down), x), x)
    hidden = rounded(np.maximum(product(x, up) + bias, 0), norms(x, -1) * norms(up, 0).max() + np.abs(bias).max())
    assert products == 2
    assert errors_of_rows(actual, hidden @ rounded(down, norms(down, 0)) + x).mean() < 0.005


@pytest.mark.usefixtures("hopper")
def test_the_bound_holds_for_a_row_that_lies_along_a_column():
    up, down = normal(WIDTH, INNER), normal(INNER, WIDTH) / 23
    x = np.tile(up.T, (2, 1))
    actual, _ = run(lambda w, x: w.MatMul(w.Relu(w.MatMul(x, up)), down), x)
    assert errors_of_rows(actual, np.maximum(x @ up, 0) @ down).max() < 0.1


@pytest.mark.usefixtures("hopper")
def test_a_gate():
    x, gate, up = normal(ROWS, WIDTH), normal(WIDTH, INNER) / 16, normal(WIDTH, INNER) / 16
    actual, products = run(lambda w, x: w.Mul(w.Mul(y := w.MatMul(x, gate), w.Sigmoid(y)), w.MatMul(x, up)), x)
    assert products == 1
    assert errors_of_rows(actual, product(x, gate) / (1 + np.exp(-product(x, gate))) * product(x, up)).mean() < 0.003


def test_a_bias_may_mask_columns():
    x, up, down = normal(ROWS, WIDTH), normal(WIDTH, INNER) / 16, normal(INNER, WIDTH) / 23
    mask = np.where(np.arange(INNER) % 5 == 0, np.finfo("f").min, 0).astype(np.float32)
    actual, _ = run(lambda w, x: w.MatMul(w.Relu(w.Add(w.MatMul(x, up), mask)), down), x)
    assert errors_of_rows(actual, np.maximum(x @ up + mask, 0) @ down).max() < 0.1


def test_zeros_and_nan_stay_in_their_rows():
    x, up, down = normal(ROWS, WIDTH), normal(WIDTH, INNER) / 16, normal(INNER, WIDTH) / 23
    x[0], x[1, 5], up[:, 3] = 0, np.nan, 0
    actual, _ = run(lambda w, x: w.MatMul(w.Tanh(w.MatMul(x, up)), down), x)
    np.testing.assert_array_equal(actual[:2], np.broadcast_to([[0], [np.nan]], (2, WIDTH)))
    assert errors_of_rows(actual[2:], np.tanh(x[2:] @ up) @ down).max() < 0.1


@pytest.mark.parametrize("rows", [8, ROWS])
def test_few_rows_and_other_gpus_use_float16(rows, architecture):
    x, weights = normal(rows, WIDTH), normal(WIDTH, INNER)
    actual, products = run(lambda w, x: w.MatMul(x, weights), x)
    assert products == (architecture == 90 and rows == ROWS)
    assert errors_of_rows(actual, x @ weights).max() < (0.06 if products else 1e-3)
