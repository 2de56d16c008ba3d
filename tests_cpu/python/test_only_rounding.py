"""By default, an optimisation changes a result only by rounding. Expected values come from NumPy and SciPy."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import ndgraph
from ndgraph import ops
from onnx_writer import ModelWriter, load

random = np.random.default_rng(0)
f32 = np.float32


def normal(*shape):
    return random.standard_normal(shape, f32)


def graph_of(build, device, **feeds):
    writer = ModelWriter()
    results = build(writer, *(writer.input(name, each.shape, each.dtype) for name, each in feeds.items()))
    return load(writer.model(*([results] if isinstance(results, str) else results)), device=device)


def run(build, device, **feeds):
    return [np.asarray(each) for each in graph_of(build, device, **feeds).run(feeds).values()]


def cpu_kernels(build, **feeds):
    return [step.kernel for step in graph_of(build, "cpu", **feeds).profile(feeds)]


NUMPY = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
HEADS = {
    "matmul": (lambda w, x: w.MatMul(x, np.eye(40, dtype=f32)), (6, 40), (40,)),
    "conv": (lambda w, x: w.Conv(x, np.eye(40, dtype=f32)[..., None]), (2, 40, 3), (40, 1)),
    "depthwise": (lambda w, x: w.Conv(x, np.ones((40, 1, 1), f32), group=40), (2, 40, 3), (40, 1)),
}


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("seed", range(40))
def test_arithmetic_after_a_layer_gives_numpys_bits(seed, head, device):
    layer, shape, per_channel = HEADS[head]
    own = np.random.default_rng(seed)
    values = f32([1e5, -1e5, 100001, 0.3, 121, 1e-20, 1e20, 0, -1, np.inf])
    x, residual = own.choice(values[:-1], (2, *shape))
    steps = [
        (own.choice(list(NUMPY)), own.choice(values, [(), per_channel][own.integers(2)]))
        for _ in range(own.integers(1, 5))
    ]
    steps.insert(own.integers(len(steps) + 1), ("Add", residual))

    def build(w, x, fed):
        y = layer(w, x)
        for op, operand in steps:
            y = getattr(w, op)(y, fed if operand is residual else operand)
        return y

    expected = x
    with np.errstate(all="ignore"):
        for op, operand in steps:
            expected = NUMPY[op](expected, operand)
    np.testing.assert_array_equal(*run(build, device, x=x, residual=residual), expected)


def test_a_bias_a_scale_a_shift_and_a_residual_are_still_one_step():
    def build(w, x):
        return w.Relu(w.Add(w.Sub(w.Mul(w.Add(w.MatMul(x, normal(40, 40)), normal(40)), normal(40)), 2.0), x))

    assert cpu_kernels(build, x=normal(9, 40)) == ["packed gemm"]


READERS = {
    "a comparison": lambda w, y: w.Greater(w.Relu(y), 0.0),
    "a floor": lambda w, y: w.Floor(w.Mul(y, 2.0)),
    "a cast": lambda w, y: w.Cast(w.Transpose(y), to=7),
    "a divisor": lambda w, y: w.Div(1.0, y),
    "a ranking": lambda w, y: w.TopK(y, [1], results=2)[1],
}


@pytest.mark.parametrize("reader", READERS)
def test_winograd_is_not_used_where_exactness_shows(reader):
    x, weights = normal(1, 32, 34, 34), normal(32, 32, 3, 3)
    assert "winograd" in cpu_kernels(lambda w, x: w.Clip(w.LeakyRelu(w.Conv(x, weights)), -1.0, 6.0), x=x)
    assert "winograd" not in cpu_kernels(lambda w, x: READERS[reader](w, w.Conv(x, weights)), x=x)


def test_a_convolution_that_counts_is_exact(device):
    x = random.integers(0, 2, (1, 32, 34, 34)).astype(f32)
    counts = np.lib.stride_tricks.sliding_window_view(x.sum(1), (3, 3), (1, 2)).sum((-1, -2))
    assert (run(lambda w, x: w.Conv(x, np.ones((32, 32, 3, 3), f32)), device, x=x)[0] == counts).all()


def test_a_spike_in_one_channel_stays_in_its_windows_when_filters_read_one_channel_each(device):
    x, taps = normal(1, 32, 34, 34), normal(32, 3, 3)
    x[0, 5, 13, 18], x[0, 6] = 1e8, 1e12
    windows = np.lib.stride_tricks.sliding_window_view(x[0].astype("d"), (3, 3), (1, 2))
    (y,) = run(lambda w, x: w.Conv(x, np.eye(32, dtype=f32)[..., None, None] * taps), device, x=x)
    np.testing.assert_allclose(y[0, 5], np.einsum("yxij,ij->yx", windows[5], taps[5]), 1e-4, 1e-3)


def test_a_written_out_norm_still_divides_before_a_floor(device):
    x = np.arange(1, 200, dtype=f32)[:, None] * f32([1, -1])

    def build(w, x):
        return w.Floor(w.Div(x, w.Sqrt(w.Add(w.ReduceMean(w.Mul(x, x), [-1]), 1e-20))))

    assert run(build, device, x=x)[0].tolist() == [[1, -1]] * 199


def gelu_by_tanh(x):
    return x * special.expit(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))


TAILS = {
    "sigmoid": (lambda w, x: w.Sigmoid(x), special.expit, -87),
    "swish": (lambda w, x: w.Mul(x, w.Sigmoid(x)), lambda x: x * special.expit(x), -87),
    "tanh": (lambda w, x: w.Tanh(x), np.tanh, -87),
    "gelu": (lambda w, x: w.Gelu(x), lambda x: x * special.ndtr(x), -12.5),
    "gelu by tanh": (lambda w, x: w.Gelu(x, approximate="tanh"), gelu_by_tanh, -9.5),
}


@pytest.mark.parametrize("follows_matmul", [False, True])
@pytest.mark.parametrize("name", TAILS)
def test_an_activation_keeps_its_relative_accuracy(name, follows_matmul, device):
    activation, reference, lowest = TAILS[name]
    tiny = np.logspace(-30, 0, 200)
    x = f32([*np.linspace(lowest, -lowest, 4001), *tiny, *-tiny, 1e30, -1e30, np.inf, np.nan])[:, None]
    (y,) = run(lambda w, x: activation(w, w.MatMul(x, f32([[1]])) if follows_matmul else x), device, x=x)
    np.testing.assert_allclose(y, reference(x.astype("d")), 3e-5)


def test_a_key_with_little_weight_still_counts(device):
    k, v = f32([[0, -75]]), f32([[0], [1]])
    (y,) = run(lambda w, q, k, v: w.MatMul(w.Softmax(w.MatMul(q, k)), v), device, q=f32([[1]]), k=k, v=v)
    np.testing.assert_allclose(y, np.exp(-75), 1e-4)


@pytest.mark.parametrize("dtype", [f32, np.float16])
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("hidden", [np.nan, np.inf, 6e4])
def test_a_masked_key_may_hold_anything(hidden, is_causal, dtype, device):
    q, k, v = (normal(*shape).astype(dtype) for shape in [(70, 16), (16, 70), (70, 8)])
    kept = np.tri(70, dtype=bool) if is_causal else np.arange(70) < 40
    expected = special.softmax(np.where(kept, q.astype("d") @ k, -np.inf), 1) @ v
    k[0, 40:] = hidden

    def build(w, q, k, v, fed):
        return w.MatMul(w.Softmax(w.Where(kept if is_causal else fed, w.MatMul(q, k), dtype(-np.inf))), v)

    (y,) = run(build, device, q=q, k=k, v=v, fed=kept)
    np.testing.assert_allclose(y[:40], expected[:40], atol=1e-2 if dtype == np.float16 else 1e-5)


def test_a_mean_of_huge_values_stays_finite(device):
    feeds = {"q": np.zeros((1, 2), f32), "k": np.zeros((2, 8), f32), "v": np.full((8, 1), 3e38, f32)}
    (y,) = run(lambda w, q, k, v: w.MatMul(w.Softmax(w.MatMul(q, k)), v), device, **feeds)
    np.testing.assert_allclose(y, 3e38, 1e-6)


def test_a_norm_keeps_small_elements_beside_huge_ones_that_cancel(device):
    x = f32([[1e6, 1e-3, -1e-3, 2e-3, -1e6]])
    (y,) = run(lambda w, x: w.LayerNormalization(x, np.ones(5, f32)), device, x=x)
    np.testing.assert_allclose(y, (x - x.mean(dtype="d")) / x.std(dtype="d"), 1e-5)


def test_two_masks_are_added_in_turn(device):
    def build(w, q, k, v):
        return w.MatMul(w.Softmax(w.Add(w.Add(w.MatMul(q, k), f32([1e9, 1e9])), f32([-1e9, -1e9]))), v)

    assert run(build, device, q=f32([[1]]), k=f32([[0, 9]]), v=f32([[0], [1]]))[0].tolist() == [[0.5]]


LOOKALIKES = {
    "a factor": (
        lambda w, x, n: w.Mul(w.Mul(x, n(1 + 1e-12)), w.Sigmoid(x)),
        lambda x: x * (1 + 1e-12) * special.expit(x),
    ),
    "a slope": (
        lambda w, x, n: w.Mul(x, w.Sigmoid(w.Mul(x, n(1 + 1e-9)))),
        lambda x: x * special.expit(x * (1 + 1e-9)),
    ),
    "terms that cancel": (
        lambda w, x, n: w.Mul(x, w.Sigmoid(w.Add(w.Add(x, n(1e17)), n(-1e17)))),
        lambda x: x * special.expit(x + 1e17 - 1e17),
    ),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_pattern_matches_to_its_dtypes_precision(name, device):
    build, reference = LOOKALIKES[name]
    x = np.linspace(-5, 5, 20)
    np.testing.assert_allclose(*run(lambda w, x: build(w, x, np.float64), device, x=x), reference(x), 1e-14)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_reader_of_a_half_sees_one_number(dtype, device):
    x, d = (np.abs(normal(50, 1)).astype(dtype) for _ in range(2))
    for through in (lambda w, q: q, lambda w, q: w.Relu(q), lambda w, q: w.Transpose(w.Transpose(w.Abs(q)))):

        def build(w, x, d, through=through):
            quotient = w.Div(x, d)
            return w.Sub(quotient, w.TopK(through(w, quotient), [1], results=2)[0])

        assert not run(build, device, x=x, d=d)[0].any()
    quotient, gap = run(lambda w, x, d: [q := w.Div(x, d), w.Sub(q, x)], device, x=x, d=d)
    np.testing.assert_array_equal(gap, quotient - x)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_half_is_rounded_before_a_floor_or_a_comparison(dtype, device):
    x, step = (np.arange(200) / 10).astype(dtype), np.array(0.1, dtype)
    (whole,) = run(lambda w, x: w.Floor(w.Div(x, step)), device, x=x)
    np.testing.assert_array_equal(whole, np.floor(x / step))
    assert run(lambda w, x, total: w.Equal(w.Add(x, step), total), device, x=x, total=x + step)[0].all()


NORMS = {
    "standardize": lambda x: ops.standardize(x, axes=[1]),
    "layer norm": lambda x: ops.layer_normalization(x, epsilon=1e-30),
    "less the mean": lambda x: x - ops.reduce_mean(x, axes=[1], keep_dims=True),
    "standard deviation": lambda x: ops.reduce_stdev(x, axes=[1]),
}


@pytest.mark.parametrize("dtype", [np.float16, f32, np.float64])
@pytest.mark.parametrize("length", [3, 768, 30_001])
@pytest.mark.parametrize("name", NORMS)
def test_equal_values_have_no_spread(name, length, dtype, device):
    values = np.array([0.1, 1 / 3, -1000.1, 7e-4], dtype)[:, None]
    builder = ndgraph.Builder()
    graph = builder.build({"y": NORMS[name](builder.placeholder("x", [None, None], dtype))}, device=device)
    for x in (values.repeat(length, 1), values.T.repeat(length, 0).T):
        assert not np.any(NORMS[name](ndgraph.asarray(x, device=device)))
        assert not np.any(graph.run({"x": x})["y"])


def test_tiny_values_are_standardized(device):
    builder = ndgraph.Builder()
    graph = builder.build({"y": ops.standardize(builder.placeholder("x", [1, 2]), axes=[1])}, device=device)
    np.testing.assert_allclose(graph.run({"x": f32([[1e-19, -1e-19]])})["y"], [[1, -1]], 1e-5)
