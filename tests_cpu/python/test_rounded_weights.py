"""The `weights` option of a load, and of `ndgraph convert`."""

import pickle
import re
import subprocess

import numpy as np
import onnx
import pytest

import ndgraph
from installed import PACKAGE
from ndgraph import ops
from onnx_runtime import assert_same, run_in_runtime, written
from onnx_writer import ModelWriter, load
from systems import IS_X86

random = np.random.default_rng(0)
# Each has the least and the most relative error to expect, and the most bytes for a weight.
FORMS = {
    "int8": (1e-3, 2e-2, 1.1),
    "int4": (2e-2, 0.25, 0.8),
    "float16": (1e-5, 1e-3, 2.1),
    "bfloat16": (1e-4, 1e-2, 2.1),
}


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def only_result(graph, feeds):
    [result] = graph.run(feeds).values()
    return np.asarray(result)


def onnx_network():
    w = ModelWriter(17)
    x = w.Gather(normal(100, 128), w.input("tokens", ["batch"], np.int64))
    x = w.Relu(w.Gemm(x, normal(200, 128) / 11, normal(200), transB=1))
    x = w.MatMul(x, w.Transpose(normal(144, 200) / 14))
    x = w.Conv(w.Reshape(x, np.array([-1, 16, 3, 3])), normal(32, 16, 3, 3) / 12)
    return w.model(x, ir_version=10).SerializeToString(), {"tokens": np.arange(7)}


def samediff_network():
    builder = ndgraph.Builder()
    x = ops.tanh(builder.placeholder("x", [None, 100]) @ builder.variable("first", normal(100, 90) / 10))
    y = ops.matmul(x, builder.variable("second", normal(70, 90)), transpose_b=True)
    return builder.build({"y": y}).to_bytes(), {"x": normal(5, 100)}


def bytes_of_weights(graph):
    return sum(
        np.prod(each.shape) * (2 if "16" in str(each.dtype) else 1 if "8" in str(each.dtype) else 4)
        for each in graph.weights().values()
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("make", [onnx_network, samediff_network])
def test_a_rounded_graph_is_small_and_near_and_is_saved_as_it_runs(make, form, device):
    least, most, size = FORMS[form]
    file, feeds = make()
    original, graph = ndgraph.load(file), ndgraph.load(file, device, weights=form)
    exact, result = only_result(original, feeds), only_result(graph, feeds)
    assert least < np.linalg.norm(result - exact) / np.linalg.norm(exact) < most
    assert bytes_of_weights(graph) < size * bytes_of_weights(original) / 4

    model = written(graph)
    assert_same(run_in_runtime(model, feeds), [result])
    for other in (load(model), ndgraph.load(file, optimize=False, weights=form), pickle.loads(pickle.dumps(graph))):
        assert_same(only_result(other, feeds), result)
    for other in (load(model), ndgraph.load(file, weights=form)):
        kernels = [step.kernel for step in other.profile(feeds)]
        assert (kernels.count("small weights gemm"), kernels.count("packed gemm")) == (2, 0)


@pytest.mark.parametrize("transposed", [False, True])
def test_int8_has_a_scale_for_each_column(transposed):
    weights = normal(80, 60) * np.logspace(-20, 20, 60, dtype=np.float32)
    weights[:, 7] = 0
    w = ModelWriter()
    model = w.model(w.Gemm(w.input("x", [80, 80]), weights.T if transposed else weights, transB=int(transposed)))
    scales = np.abs(weights).max(0).clip(1e-30) / np.float32(127)
    result = only_result(load(model, weights="int8"), {"x": np.eye(80)})
    np.testing.assert_array_equal(result, np.rint(weights / scales) * scales)


def test_int4_is_within_half_a_step_of_each_blocks_range():
    weights = normal(80, 60) * np.repeat([1, 1e3, 1e-3], 32)[:80, None].astype(np.float32)
    w = ModelWriter()
    result = only_result(load(w.model(w.MatMul(w.input("x", [80, 80]), weights)), weights="int4"), {"x": np.eye(80)})
    for start in (0, 32, 64):
        block = weights[start : start + 32]
        step = (block.max(0).clip(0) - block.min(0).clip(None, 0)) / 15
        assert np.all(np.abs(result[start : start + 32] - block) <= 0.501 * step)


@pytest.mark.parametrize(("form", "outlier"), [("int8", np.inf), ("int4", np.nan), ("float16", 1e5)])
def test_what_would_not_survive_or_is_no_weight_of_a_product_is_left_alone(form, outlier):
    weights = normal(70, 70)
    weights[3, 4] = outlier
    w = ModelWriter()
    x = w.input("x", [70, 70])
    model = w.model(w.Add(w.Add(w.MatMul(x, weights), normal(70, 70)), w.MatMul(x, normal(70, 1))))
    feeds = {"x": normal(70, 70)}
    np.testing.assert_array_equal(only_result(load(model, weights=form), feeds), only_result(load(model), feeds))


def test_a_model_in_float16_is_rounded_too():
    w = ModelWriter()
    weights, x = normal(128, 64).astype(np.float16), normal(3, 128).astype(np.float16)
    graph = load(w.model(w.MatMul(w.input("x", [3, 128], np.float16), weights), ir_version=10), weights="int8")
    assert_same(only_result(graph, {"x": x}), x @ weights, 2e-2)
    # On Arm, ONNX Runtime also keeps the sums in float16.
    assert_same(run_in_runtime(written(graph), {"x": x}), [only_result(graph, {"x": x})], 2e-3 if IS_X86 else 1e-2)
    assert "small weights gemm" in [step.kernel for step in graph.profile({"x": x})]


def test_an_unknown_form_is_refused():
    with pytest.raises(ndgraph.Error, match="weights: expected 'int8', 'int4', 'float16' or 'bfloat16', got 'uint8'"):
        ndgraph.load(samediff_network()[0], weights="uint8")


def test_convert_reports_the_change_in_size_and_in_the_outputs(tmp_path):
    file, feeds = samediff_network()
    (tmp_path / "big.fb").write_bytes(file)
    np.savez(tmp_path / "samples.npz", **feeds)
    command = [PACKAGE / "ndgraph", "convert", "big.fb", "small.onnx", "--weights", "int8", "--inputs", "samples.npz"]
    report = subprocess.check_output(command, cwd=tmp_path, text=True)
    exact, [small] = only_result(ndgraph.load(file), feeds), run_in_runtime(onnx.load(tmp_path / "small.onnx"), feeds)
    assert report.startswith("weights: 0.06 MiB before, 0.02 MiB after\n")
    error, largest = map(float, re.search(r"y: relative error (\S+), largest difference (\S+)\n", report).groups())
    assert error == pytest.approx(np.linalg.norm(small - exact) / np.linalg.norm(exact), 1e-2)
    assert largest == pytest.approx(np.abs(small - exact).max(), 1e-2)
    assert (tmp_path / "small.onnx").stat().st_size < len(file) / 3
