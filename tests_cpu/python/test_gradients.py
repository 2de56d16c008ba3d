"""Gradients of whole graphs, against finite differences of the same functions in NumPy."""

import numpy as np
import pytest

import ndgraph
from differences import assert_near, numeric_gradient
from ndgraph import ops
from onnx_writer import ModelWriter, assert_close, load
from programs import PROGRAMS, OnArrays, W, X, start

random = np.random.default_rng(5)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("program", PROGRAMS)
def test_the_product_with_an_upstream_gradient(program, optimize, device):
    builder, _, _, y = start(program)
    graph = builder.build(y, device=device, optimize=optimize)
    upstream = random.standard_normal(X.shape)
    for x in (X, -X):
        assert_near(graph.run({"x": x})["y"], program(OnArrays, x, W))
        gradients = graph.gradients({"x": x}, ["x", "w"], {"y": upstream})
        assert_near(gradients["x"], numeric_gradient(lambda moved: (program(OnArrays, moved, W) * upstream).sum(), x))
        assert_near(gradients["w"], numeric_gradient(lambda w, x=x: (program(OnArrays, x, w) * upstream).sum(), W))


@pytest.mark.parametrize("program", PROGRAMS)
def test_second_derivatives_which_a_file_keeps(program, device, tmp_path):
    builder, x, _, y = start(program)
    penalty = ops.reduce_sum(builder.gradients(y * y, x) ** 2)
    graph = builder.build(losses=penalty, device=device)
    graph.save(tmp_path / "penalty.fb")

    def reference(w):
        return (numeric_gradient(lambda moved: (program(OnArrays, moved, w) ** 2).sum(), X, 1e-5) ** 2).sum()

    expected = numeric_gradient(reference, W, 1e-4)
    for each in (graph, ndgraph.load(tmp_path / "penalty.fb", device=device)):
        assert_near(each.gradients({"x": X})["w"], expected, 1e-4)


def test_integers_booleans_and_stop_gradient_end_a_path(device):
    def function(x):
        return x * (x > 0.5) + x.astype(np.int32) + ops.stop_gradient(x * x) + ops.argmax(x) + ops.floor(3 * x)

    (gradient,) = ndgraph.vjp(function, [ndgraph.asarray(X, device=device)])
    assert_near(gradient, X > 0.5)


def test_a_query_with_all_its_keys_masked_has_no_gradient(device):
    q, k, v = (ndgraph.asarray(random.standard_normal([3, 4]), device=device) for _ in range(3))
    bias = np.zeros([3, 3])
    bias[2] = -np.inf
    masked = ndgraph.vjp(lambda *x: ops.attention(*x, bias, nan_to_zero=True), [q, k, v])
    expected = ndgraph.vjp(lambda q, k, v: ops.attention(q[:2], k, v), [q, k, v])
    for actual, each in zip(masked, expected, strict=True):
        assert_near(actual, each)


def test_the_product_of_one_op_with_attributes():
    upstream = random.standard_normal([3, 2])
    gradient, no_gradient = ndgraph.vjp(ops.take, [X, np.array([1, 1])], upstream, axis=1)
    assert no_gradient is None
    assert_near(gradient, np.pad(upstream.sum(1, keepdims=True), [(0, 0), (1, 2)]))


@pytest.mark.parametrize(
    ("op", "cause"), [(lambda a, name: ops.igamma(a, a, name=name), "no derivative"), (ops.random_shuffle, "random")]
)
@pytest.mark.parametrize("is_in_loop", [False, True])
def test_an_op_with_no_gradient_is_named(op, cause, is_in_loop):
    builder = ndgraph.Builder()
    w = builder.variable("w", X)
    body = lambda i, h: (i + 1, op(h, name="culprit"))  # noqa: E731
    y = builder.while_loop(lambda i, h: i < 2, body, [0, w])[1] if is_in_loop else body(0, w)[1]
    with pytest.raises(ndgraph.Error, match=f"node 'culprit' .*no gradient.*{cause}"):
        builder.build(y).gradients()


def test_an_op_with_no_gradient_may_lie_off_the_path():
    builder = ndgraph.Builder()
    y = builder.variable("w", X) * ops.igammac(builder.constant(np.ones(4)), 2.0)
    assert_near(builder.build(y).gradients()["w"], np.full(X.shape, np.exp(-2)))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("place", ["alone", "branch", "loop"])
def test_a_gradient_reuses_the_forward_draw(place, optimize, device):
    builder = ndgraph.Builder()
    w, taken = builder.variable("w", random.uniform(1, 2, 500)), builder.placeholder("taken", [], bool)

    def dropped(h):
        return ops.dropout(h, p=0.8) * builder.call("randomuniform", shape=[500], dtype=np.float64)

    y = {
        "alone": lambda: dropped(w),
        "branch": lambda: builder.cond(taken, lambda: dropped(w), lambda: dropped(dropped(w))),
        "loop": lambda: builder.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, dropped(h)), [0, w])[1],
    }[place]()
    graph = builder.build({"y": y, "rebuilt": builder.gradients(y, w) * w}, device=device, optimize=optimize)
    for value in (True, False):
        results = graph.run({"taken": value})
        assert 30 < np.count_nonzero(results["y"].numpy() == 0) < 350
        assert_near(results["rebuilt"], results["y"])


@pytest.mark.parametrize(
    ("channels", "filters", "settings"),
    [(1, 20, {}), (16, 24, {"pads_before": 1, "pads_after": 1}), (6, 4, {"strides": 2, "groups": 2, "pads_after": 1}),
     (8, 8, {"groups": 8, "dilations": 2}), (5, 7, {"strides": [2, 1], "pads_before": 2}),
     (3, 9, {"strides": 2, "dilations": 2})],
)  # fmt: skip
@pytest.mark.parametrize("pooling", [{"window": 2, "strides": 2}, {"window": 3, "pads_before": 1}])
def test_planned_float32_layers_agree_with_unplanned_float64(channels, filters, settings, pooling, device):
    image = random.standard_normal([5, channels, 13, 12])
    weights = random.standard_normal([filters, channels // settings.get("groups", 1), 3, 3]) / 4

    def gradients(dtype, **options):
        builder = ndgraph.Builder()
        x, w = builder.placeholder("x", image.shape, dtype), builder.placeholder("w", weights.shape, dtype)
        bias = builder.placeholder("b", [filters], dtype)
        y = ops.max_pool(ops.relu(ops.convolution(x, w, bias, **settings)), **pooling)
        return builder.build(y * y, **options).gradients(
            {"x": image, "w": weights, "b": weights.sum((1, 2, 3))}, list("xwb")
        )

    expected = gradients(np.float64, optimize=False)
    for name, gradient in gradients(np.float32, device=device).items():
        assert_close(gradient, expected[name].numpy().astype(np.float32))


def test_a_scan_of_an_onnx_model(device):
    body, writer = ModelWriter(), ModelWriter()
    weights = writer.constant(W)
    state = body.Tanh(body.Add(body.MatMul(body.input("h", [4], float), weights), body.input("row", [4], float)))
    results = writer.Scan(np.zeros(4), writer.input("x", [3, 4], float), results=2, num_scan_inputs=1,
                          body=body.graph(state, body.Neg(state)))  # fmt: skip

    def reference(w):
        h, total = np.zeros(4), 0
        for row in X:
            h = np.tanh(h @ w + row)
            total -= h.sum()
        return total

    gradients = load(writer.model(results[1]), device=device).gradients({"x": X})
    assert_near(gradients[weights], numeric_gradient(reference, W))
