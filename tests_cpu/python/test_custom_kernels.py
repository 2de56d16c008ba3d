"""Ops whose bodies are Python's functions of arrays, or CUDA source."""

import signal
import threading

import numpy as np
import pytest

import ndgraph
from differences import assert_near
from dtypes import DTYPES
from ndgraph import ArrayType, ops
from test_custom_ops import in_a_fresh_process

X = np.random.default_rng(7).standard_normal([3, 5])


def same(x, **_):
    return x


def sorted_gradient(upstream, results, x, *, descending):
    return ops.reduce_sum((results[1][..., None] == np.arange(x.shape[-1])) * upstream[0][..., None], axes=-2)


@ndgraph.kernel(shapes=lambda x, **_: (x, ArrayType(x.shape, np.int64)), gradient=sorted_gradient)
def sorted_rows(x, *, descending=False):
    order = np.argsort(x, kind="stable")[..., :: -1 if descending else 1]
    return np.take_along_axis(x, order, -1), order


WEIGHTED_SUM = """
__device__ void run(const Call& call, long i) {
  double total = call.offset + (call.bias.count > 0 ? call.bias[0] : 0) + call.first.shape[call.first.rank - 1];
  for (long k = 0; k < call.rest.count; ++k) total += call.weights[k] * call.rest[k][i];
  call.output0[i] = call.first[i];
  call.output0[i] = call.output0[i] + total;
}"""


@ndgraph.kernel(shapes=lambda first, *_, **__: first, cuda_source=WEIGHTED_SUM)
def weighted_sum(first, bias=None, *rest, weights=(2.0, 3.0), offset=0):
    total = offset + (0 if bias is None else bias[0]) + first.shape[-1]
    return first + total + sum(weight * each.astype(float) for weight, each in zip(weights, rest, strict=True))


@pytest.mark.parametrize("optimize", [True, False])
def test_it_runs_alone_and_among_other_nodes(optimize, device):
    assert_near(sorted_rows(ndgraph.asarray(X, device=device).T, descending=True)[0], -np.sort(-X.T))
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, 5], np.float64)
    graph = builder.build({"y": sorted_rows(x * 2)[0] * np.arange(5.0)}, device=device, optimize=optimize)
    for rows in (X, X[:1]):
        assert_near(graph.run({"x": rows})["y"], np.sort(rows * 2) * np.arange(5))
        assert_near(graph.gradients({"x": rows}, "x")["x"], 2 * rows.argsort().argsort())
    assert ("host fallback" in [step.kernel for step in graph.profile({"x": X})]) == (device != "cpu")


@pytest.mark.parametrize("dtype", [each for each in DTYPES if np.dtype(each).kind not in "bU"])
def test_cuda_source_sees_arrays_and_attributes_by_name(dtype, device):
    x = np.arange(6).reshape(3, 2).astype(dtype).T
    for bias in (None, np.float32([4])):
        result = weighted_sum(x, bias, x, x[::-1], offset=1, device=device)
        expected = 3 * x.astype(float) + 3 * x[::-1].astype(float) + 4 + (0 if bias is None else 4)
        np.testing.assert_array_equal(result, expected.astype(dtype), strict=True)


def test_a_cuda_function_gets_arrays_on_the_gpu_and_the_stream(device):
    def on_gpu(x, *, stream):
        assert (x.device, stream) == ("cuda:0", 1)
        return x * 3

    tripled = ndgraph.kernel(shapes=same, cuda=on_gpu, name="tripled")(lambda x: x * 3)
    assert_near(tripled(X, device=device), X * 3)


def test_it_may_keep_what_it_is_given():
    kept = []
    keeping = ndgraph.kernel(shapes=same, name="keeping", has_effects=True)(lambda x: kept.append(x) or x)
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [3, 5], np.float64) + 1
    graph = builder.build(keeping(x) + keeping(x))
    graph.run({"x": X})
    graph.run({"x": -X})
    del graph
    assert_near(kept, [X + 1, X + 1, 1 - X, 1 - X])


class RefusalError(Exception):
    pass


@pytest.mark.parametrize("raised", [RefusalError("no", 7), KeyboardInterrupt()], ids=repr)
def test_its_exception_comes_back_and_the_graph_still_runs(raised):
    @ndgraph.kernel(shapes=same, replace=True)
    def picky(x):
        if x.min() < 0:
            raise raised
        return x

    builder = ndgraph.Builder()
    graph = builder.build(picky(builder.placeholder("x", [3, 5]), name="door"))
    with pytest.raises(type(raised)) as caught:
        graph.run({"x": X})
    assert caught.value is raised
    assert caught.value.__notes__ == ["in ndgraph: node 'door' (picky)"]
    assert_near(graph.run({"x": abs(X)})["door"], abs(X))


@pytest.mark.parametrize(
    ("shapes", "function", "message"),
    [
        (same, lambda x: x.T, r"faulty: result 0: expected the shape \[3, 5\], got \[5, 3\]"),
        (same, lambda x: (x, x), "expected 1 results, got 2"),
        (same, lambda x: None, "expected 1 results, got 0"),
        (same, lambda x: x.astype(str), "utf8"),
        (lambda x: x.shape, same, "expected an ArrayType"),
        (lambda x: ArrayType([-1], x.dtype), same, "-1"),
        (lambda x: [], same, "declared no output"),
    ],
)
def test_a_wrong_result_is_an_error(shapes, function, message):
    faulty = ndgraph.kernel(shapes=shapes, name="faulty", replace=True)(lambda x: function(x))
    with pytest.raises(ndgraph.Error, match=message):
        faulty(X)


def test_a_missing_or_misshapen_gradient_is_an_error():
    with pytest.raises(ndgraph.Error, match="weighted_sum has no gradient"):
        ndgraph.vjp(weighted_sum, [X, None, X, X])
    misshapen = ndgraph.kernel(shapes=same, gradient=lambda up, y, x: up.T, name="misshapen")(lambda x: x)
    with pytest.raises(ndgraph.Error, match=r"the gradient of input 0: expected the shape \[3, 5\]"):
        ndgraph.vjp(misshapen, [X])


def test_a_file_knows_it_only_by_name(tmp_path):
    builder = ndgraph.Builder()
    builder.build({"y": sorted_rows(builder.placeholder("x", [3, 5], np.float64))[0]}).save(tmp_path / "sort.fb")
    assert_near(ndgraph.load(tmp_path / "sort.fb").run({"x": X})["y"], np.sort(X))
    source = "import sys, ndgraph\ntry: ndgraph.load(sys.argv[1])\nexcept ndgraph.Error as error: print(error)"
    assert "unknown op 'sorted_rows' (a user's kernel" in in_a_fresh_process(source, tmp_path / "sort.fb")


def test_the_registry_suite_finds_a_kernel_that_does_not_repeat(device):
    assert ndgraph.check_op(sorted_rows, device)["gradients"] == "passed"
    drifting = ndgraph.kernel(shapes=same, name="drifting")(lambda x: x + np.random.default_rng().random())
    with pytest.raises(ndgraph.Error, match="dtypes and layouts: failed"):
        ndgraph.check_op(drifting, device)


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with Ctrl-C ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("optimize", [True, False])
def test_ctrl_c_stops_an_endless_run(optimize, device):
    builder = ndgraph.Builder()
    start = builder.placeholder("start", [])
    graph = builder.build(
        {"y": builder.while_loop(lambda x: x > 0, lambda x: abs(x), start)}, device=device, optimize=optimize
    )
    # The timer's thread runs only if the run has released the GIL.
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt), ndgraph.Limit(60):
        graph.run({"start": 1})
    assert float(graph.run({"start": -1})["y"]) == -1
