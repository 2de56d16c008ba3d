"""Each pattern becomes one step, and gives what ONNX's reference evaluator does."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import ndgraph
from bad_files import EXAMPLE
from onnx_writer import ModelWriter, assert_close, check, load
from systems import HAS_ONEDNN

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def kernels_of(build, *shape, **other_feeds):
    writer = ModelWriter()
    feeds = {"x": normal(*shape), **other_feeds}
    result = build(writer, *(writer.input(name, each.shape, each.dtype) for name, each in feeds.items()))
    return [step.kernel for step in check(writer.model(result), feeds)]


def tanh_gate(w, x):
    return w.Add(w.Tanh(w.Mul(w.Add(x, w.Mul(w.Pow(x, 3.0), 0.044715)), math.sqrt(2 / math.pi))), 1.0)


ACTIVATIONS = {
    "relu": lambda w, x: w.Relu(x),
    "clip": lambda w, x: w.Clip(x, -0.5, 6.0),
    "leaky": lambda w, x: w.LeakyRelu(x, alpha=0.2),
    "sigmoid": lambda w, x: w.Sigmoid(x),
    "tanh": lambda w, x: w.Tanh(x),
    "gelu": lambda w, x: w.Gelu(x),
    "gelu, halved last": lambda w, x: w.Mul(w.Mul(x, w.Add(w.Erf(w.Div(x, math.sqrt(2))), 1.0)), 0.5),
    "gelu, halved first": lambda w, x: w.Mul(w.Add(1.0, w.Erf(w.Mul(x, math.sqrt(0.5)))), w.Mul(0.5, x)),
    "gelu by tanh": lambda w, x: w.Mul(w.Mul(x, 0.5), tanh_gate(w, x)),
    "swish": lambda w, x: w.Mul(w.Sigmoid(x), x),
    "hard swish": lambda w, x: w.Mul(x, w.HardSigmoid(x, alpha=1 / 6)),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_product_takes_its_bias_residual_and_activation(activation):
    def build(w, x):
        return ACTIVATIONS[activation](w, w.Add(x, w.Add(w.MatMul(x, normal(40, 40)), normal(40))))

    assert kernels_of(build, 2, 9, 40) == ["packed gemm"]


@pytest.mark.parametrize("images", [1, 3])
def test_attention_is_found_with_two_masks_and_a_regrouped_batch(images):
    def build(w, x, shifted):
        scores = w.Add(w.MatMul(x, w.Transpose(x, perm=[0, 1, 3, 2])), normal(1, 2, 9, 9))
        scores = w.Add(w.Reshape(scores, np.array([-1, 4, 2, 9, 9])), shifted)
        return w.MatMul(w.Softmax(w.Reshape(scores, np.array([-1, 2, 9, 9]))), x)

    kernels = kernels_of(build, 4 * images, 2, 9, 8, shifted=np.float32(-100) * (normal(1, 4, 1, 9, 9) > 0))
    assert [each for each in kernels if each != "copy"] == ["loop", "attention"]


def test_attention_is_found_where_the_heads_are_part_of_the_batch():
    def build(w, x, kept):
        scores = w.Reshape(w.MatMul(x, w.Transpose(x, perm=[0, 2, 1])), np.array([2, 3, 9, 9]))
        return w.MatMul(w.Reshape(w.Softmax(w.Where(kept, scores, -1e9)), np.array([6, 9, 9])), x)

    assert "attention" in kernels_of(build, 6, 9, 8, kept=normal(2, 1, 1, 9) > -1)


def test_a_function_that_only_resembles_gelu_is_left_alone():
    def build(w, x):
        y = w.MatMul(x, normal(40, 40))
        return w.Mul(w.Mul(y, w.Add(w.Erf(w.Div(y, 1.42)), 1.0)), 0.5)

    assert kernels_of(build, 9, 40) == ["packed gemm", "loop"]


def test_convolutions_take_their_batch_norms_and_keep_their_layout():
    def layer(w, x, window, **attributes):
        y = w.Conv(
            x, normal(32, 32 // attributes.get("group", 1), window, window) / 9, pads=[window // 2] * 4, **attributes
        )
        return w.BatchNormalization(y, normal(32), normal(32), normal(32), normal(32) ** 2 + 0.5)

    def build(w, x):
        x = w.MaxPool(w.Relu(layer(w, x, 1)), kernel_shape=[2, 2])
        return w.Relu(w.Add(layer(w, w.Relu(layer(w, x, 3, group=32)), 3), x))

    assert kernels_of(build, 1, 32, 25, 25) == ["copy", "implicit gemm", "pool", "depthwise", "winograd", "copy"]


@pytest.mark.parametrize("shape", [(3, 37, 9, 11), (2, 1100, 3, 3), (1, 20, 50)])
def test_a_pointwise_convolution_takes_the_gate_of_its_input(shape):
    channels, ones = shape[1], [1] * (len(shape) - 2)

    def build(w, x, gate):
        return w.Add(w.Conv(w.Mul(gate, x), normal(channels, channels, *ones) / channels), x)

    kernels = kernels_of(build, *shape, gate=normal(*shape[:2], *ones))
    assert [each for each in kernels if each != "copy"] == ["gated conv"]


@pytest.mark.parametrize(
    ("gate", "window", "attributes"),
    [
        ((2, 8, 1, 1), 3, {}),
        ((2, 8, 1, 1), 1, {"strides": [2, 1]}),
        ((2, 8, 1, 1), 1, {"pads": [0, 1, 0, 0]}),
        ((2, 1, 6, 6), 1, {}),
        ((1, 8, 1, 1), 1, {}),
    ],
)
def test_other_products_before_a_convolution_stay_loops(gate, window, attributes):
    def build(w, x, gate):
        return w.Conv(w.Mul(x, gate), normal(8, 8, window, window), **attributes)

    assert "loop" in kernels_of(build, 2, 8, 6, 6, gate=normal(*gate))


def test_a_value_that_is_also_read_elsewhere_is_kept():
    writer = ModelWriter()
    first = writer.MatMul(writer.input("x", [9, 40]), normal(40, 40))
    residual = writer.Relu(first)
    total = writer.Add(writer.MatMul(first, normal(40, 40)), residual)
    check(writer.model(writer.Mul(total, writer.Transpose(writer.Transpose(residual))), first), {"x": normal(9, 40)})


def layer_norm(w, x):
    deviation = w.Sub(x, w.ReduceMean(x, [-1]))
    spread = w.Sqrt(w.Add(w.ReduceMean(w.Pow(deviation, 2.0), [-1]), 1e-5))
    return w.Add(w.Mul(w.Div(deviation, spread), normal(50)), normal(50))


def rms_norm(w, x):
    return w.Mul(normal(50), w.Mul(x, w.Reciprocal(w.Sqrt(w.Add(w.ReduceMean(w.Mul(x, x), [2]), 1e-6)))))


@pytest.mark.parametrize("norm", [layer_norm, rms_norm, lambda w, x: w.LayerNormalization(x, normal(7, 50), axis=1)])
def test_a_norm_is_one_step(norm):
    assert kernels_of(norm, 3, 7, 50) == ["norm"]


def test_a_scale_that_has_another_reader_is_computed_once():
    def build(w, x):
        scale = w.Reciprocal(w.Sqrt(w.Add(w.ReduceMean(w.Mul(x, x), [2]), 1e-6)))
        return w.Add(w.Mul(x, scale), scale)

    assert kernels_of(build, 3, 7, 50) == ["loop"]


def written_out_softmax(w, x):
    powers = w.Exp(w.Sub(x, w.ReduceMax(x, [-1])))
    return w.Div(powers, w.ReduceSum(powers, [-1]))


MASKINGS = {
    "none": lambda w, scores, mask: scores,
    "added": lambda w, scores, mask: w.Add(scores, w.Where(mask, 0.0, -1e4)),
    "chosen": lambda w, scores, mask: w.Where(mask, scores, float("-inf")),
    "causal too": lambda w, scores, mask: w.Add(
        w.Where(np.tri(37, dtype=bool), scores, float(np.finfo("f").min)), w.Where(mask, 0.0, -1e9)
    ),
}


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("softmax", [lambda w, x: w.Softmax(x), written_out_softmax], ids=["op", "written out"])
def test_attention_is_one_step_with_no_copy(masking, softmax):
    def build(w, x, mask):
        def heads(order):
            return w.Transpose(w.Reshape(w.MatMul(x, normal(60, 60) / 8), [0, 0, 3, 20]), perm=order)

        scores = w.Div(w.MatMul(w.Mul(heads([0, 2, 1, 3]), 0.5), heads([0, 2, 3, 1])), 2.0)
        mixed = w.MatMul(softmax(w, MASKINGS[masking](w, scores, mask)), heads([0, 2, 1, 3]))
        return w.MatMul(w.Reshape(w.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1]), normal(60, 60))

    kernels = kernels_of(build, 2, 37, 60, mask=np.arange(37) < np.reshape([37, 5], [2, 1, 1, 1]))
    assert [each for each in kernels if each != "loop"] == ["packed gemm"] * 3 + ["attention", "packed gemm"]


def test_constants_shapes_twins_and_unread_nodes_cost_no_step():
    writer = ModelWriter()
    x = writer.input("x", ["rows", 8])
    weights = writer.Transpose(writer.Exp(normal(8, 8)))
    writer.Erf(writer.MatMul(x, normal(8, 8)))
    twins = [writer.Reshape(writer.MatMul(x, weights), writer.Shape(x)) for _ in range(2)]
    steps = check(writer.model(writer.Sin(writer.Mul(*twins))), {"x": normal(5, 8) / 9})
    assert [step.kernel for step in steps] == ["packed gemm", "loop"]


def test_a_half_model_stays_in_float32_from_layer_to_layer():
    writer, x, weights = ModelWriter(), normal(9, 40).astype(np.float16), normal(40, 40).astype(np.float16)
    hidden = writer.Relu(writer.MatMul(writer.input("x", x.shape, x.dtype), weights * 2**13))
    graph = load(writer.model(writer.MatMul(hidden, weights / 2**10)))
    exact = (x.astype("d") @ (weights * 2**13)).clip(0)
    assert exact.max() > np.finfo(np.float16).max
    assert_close(*graph.run({"x": x}).values(), (exact @ (weights / 2**10)).astype(np.float16), 1e-3)
    assert [step.kernel for step in graph.profile({"x": x})].count("small weights gemm") == 2


def test_a_packed_weight_can_still_be_read():
    writer, weights = ModelWriter(), normal(300, 70)
    name = writer.constant(weights)
    graph = load(writer.model(writer.MatMul(writer.input("x", ["rows", 300]), name)))
    for rows in (1, 20):
        x = normal(rows, 300)
        assert_close(*graph.run({"x": x}).values(), x @ weights)
        assert graph.run(outputs=name)[name].tolist() == weights.tolist()


def test_samediff_graphs_gain_as_much(tmp_path):
    steps = ndgraph.load(EXAMPLE).profile({"points": normal(3, 2)}, "probabilities", trace=tmp_path / "trace.json")
    assert [step.kernel for step in steps] == ["packed gemm", "packed gemm", "loop"]
    assert steps[-1].results == "float32[3, 2]"
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(each["name"], each["ph"]) for each in events] == [(step.node, "X") for step in steps]


def test_bfloat16_is_used_only_on_request():
    if not HAS_ONEDNN or not {"avx512_bf16", "amx_bf16", "bf16"} & set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip("this CPU has no bfloat16 arithmetic, or this build no oneDNN")
    writer = ModelWriter()
    x = writer.input("x", ["batch", 20, 12, 12])
    image = writer.Relu(writer.Add(writer.Conv(x, normal(20, 20, 3, 3), normal(20), pads=[1] * 4), x))
    model = writer.model(writer.Gemm(writer.Flatten(image), normal(33, 2880), normal(33), transB=1))
    graph = load(model, precision="bfloat16")
    for batch in (1, 5):
        feeds = {"x": normal(batch, 20, 12, 12)}
        assert {"bfloat16 conv", "bfloat16 gemm"} <= {step.kernel for step in check(model, feeds, graph, 1e-2)}
        assert not any("bfloat16" in step.kernel for step in check(model, feeds))


@pytest.mark.parametrize("precision", ["float16", "tf32", "float8", "int8", "half precision"])
def test_another_precision_is_refused(precision):
    with pytest.raises(ndgraph.Error, match=precision):
        ndgraph.load(EXAMPLE, precision=precision)
