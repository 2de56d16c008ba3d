"""Ops that are made of other ops."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special

import ndgraph
from differences import assert_near, numeric_gradient
from ndgraph import ops
from onnx_writer import ModelWriter, load

random = np.random.default_rng(6)
X, Y = random.standard_normal([2, 3, 5])


@ndgraph.op
def squared_gap(x, y):
    """(x - y)^2."""
    return (x - y) * (x - y)


@ndgraph.op
def gated_norm(x, gate=None, *, epsilon=1e-6, axis=-1, centred=False):
    x = x - ops.reduce_mean(x, axes=axis, keep_dims=True) if centred else x
    scale = ops.rsqrt(ops.reduce_sum(x * x, axes=axis, keep_dims=True) / x.shape[axis] + epsilon)
    return x * scale if gate is None else x * scale * ops.sigmoid(gate), scale


@ndgraph.op(gradient=lambda upstream, result, x, *, steps: upstream * steps)
def rounded_through(x, *, steps=4):
    return ops.floor(x * steps) / steps


@ndgraph.op
def uses_the_others(*values):
    return squared_gap(rounded_through(values[0]), ops.mergemax(*values[1:]))


def reference_norm(x, gate=None, epsilon=1e-6, axis=-1, centred=False):
    x = x - x.mean(axis, keepdims=True) if centred else x
    scale = 1 / np.sqrt((x * x).mean(axis, keepdims=True) + epsilon)
    return x * scale * (1 if gate is None else special.expit(gate)), scale


def in_a_fresh_process(source, *arguments):
    result = subprocess.run([sys.executable, "-c", source, *arguments], capture_output=True, text=True, check=False)
    assert result.stderr == ""
    return result.stdout


def test_it_is_an_op_like_any_other(device):
    x = ndgraph.asarray(X, device=device)
    assert ops.squared_gap is squared_gap
    assert "squared_gap" in dir(ops)
    assert squared_gap.__doc__ == "(x - y)^2."
    assert_near(squared_gap(x, Y[0]), (X - Y[0]) ** 2)
    assert_near(ndgraph.execute("squared_gap", [x.T, 2.0])[0], (X.T - 2) ** 2)
    assert squared_gap(np.int8([100]), np.int8([90]), device=device).numpy().tolist() == [100]
    out = X.copy()
    squared_gap(out, Y, out=out[::-1])
    assert_near(out[::-1], (X - Y) ** 2)


def test_repeated_calls_on_small_arrays():
    first_of = ndgraph.op(lambda x, y: x, name="first_of")
    noisy = ndgraph.op(lambda x: ops.dropout_inverted(x, p=0.5), name="noisy")
    for turn in range(4):
        x, y = ndgraph.asarray(X + turn), ndgraph.asarray(Y[0, ::-1])
        assert_near(squared_gap(x, y), (X + turn - Y[0, ::-1]) ** 2)
        assert_near(squared_gap(x.T, x.T), np.zeros([5, 3]))
        assert_near(first_of(x, y), X + turn)
    assert len({noisy(ndgraph.asarray(np.ones(99))).numpy().tobytes() for _ in range(4)}) == 4


def test_it_fuses_with_its_neighbours():
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, 5])
    graph = builder.build(ops.exp(squared_gap(x + 1, ops.sin(x))))
    assert [step.kernel for step in graph.profile({"x": np.float32(X)})] == ["loop"]


def rows(reduce, x):
    return reduce(x, axes=-1, keep_dims=True)


@pytest.mark.parametrize(
    ("function", "reference", "loops"),
    [
        (lambda x: ops.sqrt(ops.reduce_sum(x * x, axes=0) + 1), lambda x: np.sqrt((x * x).sum(0) + 1), 1),
        (lambda x: x / (rows(ops.reduce_max, abs(x)) + 1), lambda x: x / (abs(x).max(-1, keepdims=True) + 1), 1),
        (
            lambda x: (lambda y: y - ops.log(rows(ops.reduce_sum, ops.exp(y))))(x - rows(ops.reduce_max, x)),
            lambda x: special.log_softmax(x, -1),
            1,
        ),
        (lambda x: ops.reduce_min(x * rows(ops.reduce_sum, x), axes=-1) * 2, lambda x: (x.T * x.sum(1)).min(0) * 2, 1),
        (lambda x: x - ops.reduce_sum(x, axes=0, keep_dims=True), lambda x: x - x.sum(0), 2),
        (lambda x: ops.reduce_max(x - rows(ops.reduce_sum, x), axes=0), lambda x: (x.T - x.sum(1)).max(1), 2),
        (lambda x: rows(ops.reduce_sum, x) * ops.ones_as(x), lambda x: x.sum(1)[:, None] + 0 * x, 1),
    ],
)
def test_reductions_of_rows_stay_in_the_loop(function, reference, loops, device):
    op = ndgraph.op(function, name="with_rows", replace=True)
    builder = ndgraph.Builder()
    graph = builder.build({"y": op(builder.placeholder("x", [None, None], np.float64))}, device=device)
    assert [step.kernel for step in graph.profile({"x": X}) if step.op != "transfer"] == ["loop"] * loops
    for x in (X, X.T, X[:1], X[:, :1], random.standard_normal([2, 70_000])):
        assert_near(graph.run({"x": x})["y"], reference(x))


@pytest.mark.parametrize("attributes", [{}, {"epsilon": 0.5}, {"axis": 0, "centred": True}])
@pytest.mark.parametrize("gate", [None, Y])
def test_attributes_optional_inputs_and_several_results(attributes, gate, device):
    for x in (X, X[:2] * 2):
        own_gate = None if gate is None else gate[: len(x)]
        results = gated_norm(x, own_gate, **attributes, device=device)
        for actual, expected in zip(results, reference_norm(x, own_gate, **attributes), strict=True):
            assert_near(actual, expected)


def test_each_type_of_attribute_reaches_the_function():
    seen = []

    @ndgraph.op
    def every_type(x, *, a=True, b=2, c=0.5, d=(1, 2), e=(0.5,), f=np.int8, g="é", h: int, i: str | None = None):
        seen.append((a, b, c, d, e, f, g, h, i))
        return x

    every_type(X, h=3)
    every_type(X, a=False, b=2**60, c=2, d=[], e=[1, 2.5], f="float16", g="", h=-1, i="x")
    assert seen == [
        (True, 2, 0.5, (1, 2), (0.5,), np.int8, "é", 3, None),
        (False, 2**60, 2.0, (), (1.0, 2.5), np.float16, "", -1, "x"),
    ]
    with pytest.raises(ndgraph.Error, match="every_type: attribute 'h' is required"):
        every_type(X)


def test_the_function_is_called_again_only_if_it_looked_at_what_changed():
    calls = []

    @ndgraph.op
    def counted(x, *, by_shape=False):
        calls.append(by_shape)
        return list(x) if by_shape else x * 2

    for size in (2, 3, 2, 4):
        assert_near(counted(np.ones(size)), np.full(size, 2))
        assert [float(each) for each in counted(np.arange(size * 1.0), by_shape=True)] == list(range(size))
    assert (calls.count(False), calls.count(True)) == (1, 3)


def test_results_are_the_callers_own():
    @ndgraph.op
    def passes_on(x):
        return x, x.builder.constant(np.zeros(2))

    x = X.copy()
    for _ in range(2):
        same, zeros = map(np.asarray, passes_on(x))
        assert zeros.tolist() == [0, 0]
        same[:] = zeros[:] = 1
    assert_near(x, X)


def test_gradients_are_derived(device):
    x, gate = ndgraph.vjp(lambda *a: gated_norm(*a)[0], [ndgraph.asarray(X, device=device), Y], Y)
    assert_near(x, numeric_gradient(lambda x: (reference_norm(x, Y)[0] * Y).sum(), X))
    assert_near(gate, numeric_gradient(lambda gate: (reference_norm(X, gate)[0] * Y).sum(), Y))


def test_its_own_gradient_holds_inside_another_op_and_its_branches(device):
    @ndgraph.op
    def rounded_twice(x):
        return x.builder.cond(ops.reduce_max(x) > 0, lambda: rounded_through(rounded_through(x)), lambda: x)

    x = ndgraph.asarray(X, device=device)
    assert_near(ndgraph.vjp(rounded_through, [x], steps=3)[0], np.full(X.shape, 3))
    assert_near(ndgraph.vjp(uses_the_others, [x, Y])[0], 4 * 2 * (np.floor(4 * X) / 4 - Y))
    assert_near(ndgraph.vjp(rounded_twice, [x])[0], np.full(X.shape, 16))


def test_sizes_that_vary_may_give_an_attribute():
    @ndgraph.op
    def shaped_like(x, model):
        return x.reshape(ops.shape_of(model))

    @ndgraph.op
    def shaped_by(x, sizes):
        return x.reshape(sizes)

    for model in (X, X.T):
        assert shaped_like(np.zeros(15), model).shape == model.shape
    with pytest.raises(ndgraph.Error, match="not from data"):
        shaped_by(X, [5, 3])


def test_a_builder_knows_the_sizes_that_do_not_vary():
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, 5])
    assert [each.shape for each in gated_norm(x)] == [(None, 5), (None, 1)]
    assert ndgraph.op(lambda x: x[:100], name="first_hundred")(x).shape == (None, 5)


def test_a_body_that_needs_a_size_that_varies_runs_and_cannot_be_saved():
    builder = ndgraph.Builder()
    row_share = ndgraph.op(lambda x: x * (1 / x.shape[0]), name="row_share")
    graph = builder.build(row_share(builder.placeholder("x", [None, 5], np.float64)))
    assert_near(graph.run({"x": X})["row_share"], X / 3)
    with pytest.raises(TypeError) as caught:
        graph.to_bytes()
    assert "a size that may vary is unknown" in caught.value.__notes__[0]


def graph_of_all():
    builder = ndgraph.Builder()
    x, w = builder.placeholder("x", [None, 5], np.float64), builder.variable("w", Y[0])
    normed, _ = gated_norm(x, w, epsilon=0.25)
    branch = builder.cond(ops.reduce_sum(x) > -99, lambda: uses_the_others(normed, w, -w), lambda: x)
    return builder.build({"y": branch, "slope": builder.gradients(branch, x)})


def expected_of_all(x):
    return (np.floor(4 * reference_norm(x, Y[0], 0.25)[0]) / 4 - abs(Y[0])) ** 2


def test_a_saved_graph_runs_where_the_ops_were_never_registered(tmp_path):
    graph = graph_of_all()
    assert any("gated_norm" in line for line in graph.save(tmp_path / "first.fb"))
    np.save(tmp_path / "x.npy", X)
    in_a_fresh_process(
        "import sys, os, numpy as np, ndgraph; os.chdir(sys.argv[1]);"
        "ndgraph.op(lambda x: x, name='gated_norm'); ndgraph.load('first.fb').save('second.fb');"
        "graph, feeds = ndgraph.load('second.fb'), {'x': np.load('x.npy')};"
        "np.savez('out.npz', **graph.run(feeds), **graph.gradients(feeds, upstream={'y': feeds['x']}))",
        tmp_path,
    )
    results = np.load(tmp_path / "out.npz")
    assert_near(results["y"], expected_of_all(X))
    assert_near(results["slope"], graph.run({"x": X})["slope"])
    assert_near(results["w"], graph.gradients({"x": X}, upstream={"y": X})["w"])


def test_graphs_trainers_and_arrays_pickle(device):
    graph = ndgraph.load(graph_of_all().to_bytes(), device=device, optimize=False)
    copy, x = pickle.loads(pickle.dumps((graph, ndgraph.asarray(X[:2], device=device))))
    result = copy.run({"x": x})["y"]
    assert result.device == x.device == ndgraph.asarray(X, device=device).device
    assert_near(result, expected_of_all(X[:2]))
    trainer = ndgraph.Trainer(graph, "Adam", losses="y")
    trainer.step({"x": X})
    resumed = pickle.loads(pickle.dumps(trainer))
    assert [resumed.step({"x": X}) for _ in range(2)] == [trainer.step({"x": X}) for _ in range(2)]


def test_a_damaged_definition_is_an_error():
    saved = graph_of_all().to_bytes()
    refused = 0
    for place in range(0, len(saved), 7):
        try:
            ndgraph.Builder(ndgraph.load(saved[:place] + b"\xfb" + saved[place + 1 :]))
        except ndgraph.Error:
            refused += 1
    assert refused > 100


def test_it_serves_an_onnx_domain_and_survives_conversion():
    writer = ModelWriter()
    result = writer.Shrunk(writer.Relu(writer.input("x", ["n", 5])), domain="local", by=2.0)
    model = writer.model(result)
    with pytest.raises(ndgraph.Error, match=r"unknown op 'local\.Shrunk'"):
        load(model)
    ndgraph.op(lambda x, *, by=1.0: x / (by * x.shape[1]), name="local.Shrunk")
    for graph in (load(model), ndgraph.load(load(model).to_bytes())):
        assert_near(graph.run({"x": X})[result], np.maximum(X, 0) / 10)


def test_a_taken_name_is_an_error_and_a_replaced_op_stays_in_its_graphs():
    with pytest.raises(ndgraph.Error, match="a built-in op is named 'add'"):
        ndgraph.op(lambda x: x, name="add", replace=True)
    builder = ndgraph.Builder()
    graph = builder.build({"y": ndgraph.op(lambda x: x + 1, name="edited")(builder.placeholder("x", []))})
    with pytest.raises(ndgraph.Error, match="'edited' is registered already"):
        ndgraph.op(lambda x: x + 2, name="edited")
    ndgraph.op(lambda x: x + 2, name="edited", replace=True)
    assert (float(ops.edited(1.0)), float(graph.run({"x": 1})["y"])) == (3, 2)


@pytest.mark.parametrize(
    ("function", "name", "message"),
    [
        (lambda x: x, None, "expected an identifier"),
        (lambda x: x, "a..b", "expected an identifier"),
        (lambda x, **more: x, "bad", r"cannot have the parameter '\*\*more'"),
        (lambda x, device: x, "bad", "cannot have the parameter 'device'"),
        (lambda x, *, table={}: x, "bad", "'table' cannot be a dict"),
        (lambda é: é, "bad", "expected an identifier"),
    ],
)
def test_a_bad_declaration_names_its_cause(function, name, message):
    with pytest.raises(ndgraph.Error, match=message):
        ndgraph.op(function, name=name)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: None, "expected its function to return arrays"),
        (lambda x: x if x > 0 else -x, "has no value until the graph runs"),
        (lambda x: np.asarray(x), "has no value until the graph runs"),
        (lambda x: x @ x, "faulty: matmul"),
        (lambda x: x + x.builder.placeholder("y"), "no placeholders of its own"),
        (lambda x: ops.faulty(x), "call each other more than 32 deep"),
    ],
)
def test_a_bad_body_names_its_cause(function, message):
    with pytest.raises(ndgraph.Error, match=message):
        ndgraph.op(function, name="faulty", replace=True)(X)


def test_the_registry_suite_passes_a_right_op_and_fails_a_wrong_gradient(device):
    for op in (squared_gap, "gated_norm"):
        assert set(ndgraph.check_op(op, device).values()) == {"passed"}
    with pytest.raises(ndgraph.Error, match="gradients: failed: sample 0: derivative 1 for input 0"):
        ndgraph.check_op(rounded_through, device)


def test_threads_share_an_op(device):
    def is_right(size):
        x = np.resize(X, [size % 7 + 1, size + 1])
        return np.allclose(gated_norm(x, device=device)[0], reference_norm(x)[0])

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(150)))
