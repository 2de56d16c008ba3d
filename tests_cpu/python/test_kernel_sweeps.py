"""Every vendor's and tuned kernel, over seeded random geometry and on each instruction set, against NumPy in float64.

NDGRAPH_TEST_SWEEPS sets the number of cases of each kind.
"""

import os
import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

import ndgraph
from ndgraph import ops
from onnx_writer import ModelWriter, load
from systems import IS_X86

SEEDS = range(int(os.environ.get("NDGRAPH_TEST_SWEEPS", "120")))
SIZES = (1, 1, 2, 2, 3, 4, 7, 8, 16, 17, 33, 64)


class Draws:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def normal(self, *shape):
        """In any order of axes in memory."""
        order = self.pick(np.arange(len(shape)), self.random.permutation(len(shape)))
        return self.random.standard_normal(np.take(shape, order), np.float32).transpose(np.argsort(order))

    def with_outlier(self, array):
        if self.pick(True, False, False):
            array[tuple(self.random.integers(array.shape))] = self.pick(np.nan, np.inf, 1e20, 1e7)
        return array


class Windows(Draws):
    """A third of the windows cover the whole image, as those of a weight's gradient do."""

    def __init__(self, seed, may_cover_image=True):
        super().__init__(seed)
        axes = self.pick(1, 2, 2, 2, 3)
        self.image = self.random.integers(1, (90, 30, 8)[axes - 1], axes)
        self.window = np.full(axes, self.pick(1, 2, 3, 3, 3, 5))
        self.strides, self.dilations = (np.array([self.pick(1, 1, 1, 2, 3) for _ in range(axes)]) for _ in range(2))
        kind = self.pick("any", "plain", "whole")
        if kind != "any":
            self.strides[:] = self.dilations[:] = 1
        if kind == "whole" and may_cover_image:
            self.window = self.image = np.minimum(self.image, (90, 9, 4)[axes - 1])
        self.before, self.after = self.random.integers(0, self.window, (2, axes)) * (kind != "whole")
        span = (self.window - 1) * self.dilations + 1
        self.image = np.maximum(self.image, span)
        self.result = (self.image + self.before + self.after - span) // self.strides + 1
        settings = zip(
            ("strides", "dilations", "pads_before", "pads_after"),
            (self.strides, self.dilations, self.before, self.after),
            strict=True,
        )
        self.attributes = {name: value.tolist() for name, value in settings}

    def padded(self, x, value=0):
        return np.pad(x, [(0, 0), (0, 0), *zip(self.before, self.after, strict=True)], constant_values=value)

    def unpadded(self, x):
        return x[(..., *map(slice, self.before, self.before + self.image))]

    def taps(self):
        """Each place in the window, and the elements of the padded image that it meets."""
        for tap in np.ndindex(*self.window):
            first = tap * self.dilations
            yield (..., *tap), (..., *map(slice, first, first + (self.result - 1) * self.strides + 1, self.strides))


class Convolution(Windows):
    def __init__(self, seed):
        super().__init__(seed)
        self.batch, self.groups = self.pick(1, 2, 3, 17), self.pick(1, 1, 1, 2, 5)
        channels, filters = self.pick(*SIZES), self.pick(*SIZES)
        if self.pick(True, False, False, False):
            self.groups, channels, filters = channels, 1, self.pick(1, 1, 2)
        self.batch = min(self.batch, 1 + 300_000 // (self.groups * max(channels, filters) * self.image.prod()))
        self.x = self.normal(self.batch, self.groups * channels, *self.image)
        self.weights = self.normal(self.groups * filters, channels, *self.window)
        self.upstream = self.normal(self.batch, self.groups * filters, *self.result)
        self.attributes["groups"] = self.groups

    def by_groups(self, x):
        return x.reshape(self.batch, self.groups, x.shape[1] // self.groups, -1)

    def matrices(self, weights, tap):
        return weights[tap].reshape(self.groups, -1, weights.shape[1])

    def forward(self, x, weights):
        x = self.padded(x)
        terms = (self.matrices(weights, tap) @ self.by_groups(x[met]) for tap, met in self.taps())
        return sum(terms).reshape(self.upstream.shape)

    def adjoint(self, upstream, weights):
        total = self.padded(np.zeros(self.x.shape))
        for tap, met in self.taps():
            total[met] += (self.matrices(weights, tap).mT @ self.by_groups(upstream)).reshape(total[met].shape)
        return self.unpadded(total)

    def weights_gradient(self, x, upstream):
        x, total = self.padded(x), np.zeros(self.weights.shape)
        for tap, met in self.taps():
            total[tap] = (self.by_groups(upstream) @ self.by_groups(x[met]).mT).sum(0).reshape(total.shape[:2])
        return total


def assert_sums(actual, reference, *operands, tolerance=1e-4):
    """Each element is held to the size of its own terms, so one that is spoilt by a larger neighbour fails."""
    with np.errstate(invalid="ignore"):
        expected = reference(*(each.astype(np.float64) for each in operands))
        size = reference(*(np.abs(each).astype(np.float64) for each in operands))
        actual, is_finite = np.asarray(actual, np.float64), np.isfinite(expected)
        assert actual.shape == expected.shape
        np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])
        assert (np.abs(actual - expected) <= tolerance * size)[is_finite].all()


def each_way(function, x, *others, device, **options):
    """Called eagerly, planned with the others as constants, and planned with them as inputs."""
    if not options:
        yield function(*(ndgraph.asarray(each, device=device) for each in (x, *others)))
    for fed in (1, 1 + len(others)) if others else (1,):
        builder = ndgraph.Builder()
        feeds = {f"x{place}": each for place, each in enumerate((x, *others)[:fed])}
        symbols = [builder.placeholder(name, each.shape, each.dtype) for name, each in feeds.items()]
        result = function(*symbols, *map(builder.constant, (x, *others)[fed:]))
        yield builder.build({"y": result}, device=device, **options).run(feeds)["y"]


def gradient(op, wrt, inputs, upstream, **attributes):
    if isinstance(upstream, ndgraph.NDArray):
        return ndgraph.vjp(op, inputs, upstream, **attributes)[wrt]
    return upstream.builder.gradients([op(*inputs, **attributes)], [inputs[wrt]], [upstream])[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_convolution(seed, device):
    case = Convolution(seed)
    x = case.with_outlier(case.x)
    for y in each_way(lambda *inputs: ops.convolution(*inputs, **case.attributes), x, case.weights, device=device):
        assert_sums(y, case.forward, x, case.weights)


@pytest.mark.parametrize("seed", SEEDS)
def test_convolution_in_bfloat16(seed, device):
    case = Convolution(seed)
    arrays, options = (case.x, case.weights), {"device": device, "precision": "bfloat16"}
    for y in each_way(lambda *inputs: ops.convolution(*inputs, **case.attributes), *arrays, **options):
        assert_sums(y, case.forward, *arrays, tolerance=2e-2)


@pytest.mark.parametrize("seed", SEEDS)
def test_convolution_gradients(seed, device):
    case = Convolution(seed + 10_000)

    def gradients(wrt, upstream):
        def find(upstream, *inputs):
            return gradient(ops.convolution, wrt, list(inputs), upstream, **case.attributes)

        return each_way(find, upstream, case.x, case.weights, device=device)

    for result in gradients(1, case.upstream):
        assert_sums(result, case.weights_gradient, case.x, case.upstream)
    upstream = case.with_outlier(case.upstream)
    for result in gradients(0, upstream):
        assert_sums(result, case.adjoint, upstream, case.weights)


@pytest.mark.parametrize("seed", SEEDS)
def test_transposed_convolution(seed, device):
    case = Convolution(seed + 20_000)
    covered = (case.result - 1) * case.strides + (case.window - 1) * case.dilations + 1
    attributes = case.attributes | {"pads_after": (covered - case.before - case.image).tolist()}
    arrays = case.with_outlier(case.upstream), case.weights, case.normal(case.x.shape[1])

    def expected(x, weights, bias):
        return case.adjoint(x, weights) + bias.reshape(-1, *np.ones_like(case.image))

    for y in each_way(lambda *inputs: ops.transposed_convolution(*inputs, **attributes), *arrays, device=device):
        assert_sums(y, expected, *arrays)


@pytest.mark.parametrize("seed", SEEDS)
def test_winograd(seed, device):
    """The images have the holes, spikes and unlike channels that the method would smear."""
    case = Convolution(0)
    Draws.__init__(case, seed)
    case.image, case.window = case.random.integers(24, 40, 2), np.array([3, 3])
    case.strides = case.dilations = np.array([1, 1])
    case.before, case.after = case.random.integers(0, 3, (2, 2))
    case.result, case.batch, case.groups = case.image + case.before + case.after - 2, case.pick(1, 2), 1
    channels, filters = case.pick(32, 40, 70), case.pick(32, 33, 50)
    scales = np.float32(10) ** case.random.integers(-6, 7, (channels, 1, 1)).astype("f") ** case.pick(0, 1)
    x, weights = case.normal(case.batch, channels, *case.image), case.normal(filters, channels, 3, 3) / scales
    case.upstream = np.empty((case.batch, filters, *case.result))
    row, column = case.random.integers(18, size=2)
    x[..., row : row + case.pick(0, 3, 9), column : column + case.pick(3, 9)] *= case.pick(0, 1e-6)
    x = case.with_outlier(case.with_outlier(x)) * scales
    if case.pick(True, False, False):
        weights[..., 2, :] = 0
    pads = {"pads_before": case.before.tolist(), "pads_after": case.after.tolist()}
    for y in each_way(lambda *inputs: ops.convolution(*inputs, **pads), x, weights, device=device):
        assert_sums(y, case.forward, x, weights)


@pytest.mark.parametrize("seed", SEEDS)
def test_pooling(seed, device):
    case = Windows(seed)
    x = case.with_outlier(case.normal(case.pick(1, 2, 3), case.pick(*SIZES), *case.image))
    attributes = {**case.attributes, "window": case.window.tolist()}
    largest = np.max([case.padded(x, -np.inf)[met] for _, met in case.taps()], 0)
    for y in each_way(lambda x: ops.max_pool(x, **attributes), x, device=device):
        np.testing.assert_array_equal(y, largest, strict=True)

    counts_padding = case.pick(True, False)
    counts = sum(case.padded(np.ones_like(x), counts_padding)[met] for _, met in case.taps())
    for y in each_way(lambda x: ops.average_pool(x, **attributes, count_padding=counts_padding), x, device=device):
        assert_sums(y, lambda x: sum(case.padded(x)[met] for _, met in case.taps()) / counts, x)


@pytest.mark.parametrize("seed", SEEDS)
def test_max_pool_gradient(seed, device):
    case = Windows(seed)
    x = case.normal(case.pick(1, 2, 3), case.pick(*SIZES), *case.image)
    upstream = case.with_outlier(case.normal(*x.shape[:2], *case.result))
    chosen = np.argmax([case.padded(x, -np.inf)[met] for _, met in case.taps()], 0)

    def routed(upstream):
        total = case.padded(np.zeros(x.shape))
        for number, (_, met) in enumerate(case.taps()):
            total[met] += np.where(chosen == number, upstream, 0)
        return case.unpadded(total)

    def find(upstream, x):
        return gradient(ops.max_pool, 0, [x], upstream, **case.attributes, window=case.window.tolist())

    for result in each_way(find, upstream, x, device=device):
        assert_sums(result, routed, upstream)


@pytest.mark.parametrize("seed", SEEDS)
def test_matmul(seed, device):
    draws = Draws(seed)
    rows, columns, depth = draws.pick(*SIZES, 130), draws.pick(*SIZES, 300), draws.pick(*SIZES, 512, 1100)
    batch = draws.pick((), (), (3,), (2, 5))
    a = draws.normal(*draws.pick(batch, batch[1:]), rows, depth)
    b = draws.normal(*draws.pick(batch, ()), depth, columns)
    for y in each_way(ops.matmul, a, b, device=device, precision="bfloat16"):
        assert_sums(y, np.matmul, a, b, tolerance=2e-2)
    a, b = draws.with_outlier(a), draws.with_outlier(b).clip(max=1e10)
    for y in each_way(ops.matmul, a, b, device=device):
        assert_sums(y, np.matmul, a, b, tolerance=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_attention(seed, device):
    draws = Draws(seed)
    queries, keys, features, value_features = (draws.pick(*SIZES, 130) for _ in range(4))
    q, k, v = draws.normal(3, queries, features), draws.normal(3, features, keys), draws.normal(keys, value_features)
    kept = draws.random.random(draws.pick((keys,), (queries, keys), (3, 1, keys))) < 0.7
    bias, fill = draws.normal(queries, keys), np.float32(draws.pick(-np.inf, -1e9, -3e38, -5))
    k = draws.with_outlier(k)

    def weigh(v):
        scores = np.where(kept, q.astype(np.float64) @ k * 0.125, fill) + bias
        powers = np.exp(scores.astype(np.float32) - scores.astype(np.float32).max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True) @ v

    def attend(q, k, v, kept, bias):
        return ops.softmax(ops.where_broadcast(kept, q @ k * 0.125, fill) + bias) @ v

    for y in each_way(attend, q, k, v, kept, bias, device=device):
        assert_sums(y, weigh, v)


@pytest.mark.parametrize("seed", SEEDS)
def test_attention_with_few_queries(seed, device):
    draws = Draws(seed)
    queries, keys, features = draws.pick(1, 1, 2, 4), draws.pick(64, 65, 130, 1100), draws.pick(*SIZES, 130)
    q = np.ascontiguousarray(draws.normal(3, queries, features))
    k, v = (np.ascontiguousarray(draws.normal(draws.pick(1, 3), keys, size)) for size in (features, draws.pick(*SIZES)))
    hidden = np.arange(keys) < draws.pick(0, keys // 2, keys - 1)
    bias = np.where(hidden, -np.inf, draws.normal(queries, keys)).astype(np.float32)

    def weigh(v):
        scores = q.astype(np.float64) @ k.swapaxes(1, 2) * 0.125 + bias
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True) @ v

    for y in each_way(lambda *inputs: ops.attention(*inputs, scale=0.125), q, k, v, bias, device=device):
        assert_sums(y, weigh, v)


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_attention_over_a_cache(seed, device):
    draws = Draws(seed)
    batch, key_heads, group, features = draws.pick(1, 2), draws.pick(1, 3), draws.pick(1, 3, 4), draws.pick(6, 16, 72)
    window, cache_dtype = draws.pick(-1, -1, 5, 70), draws.pick("float32", "float32", "float16")
    w = ModelWriter()
    news = [w.input(name, [None] * 3) for name in ("inputs_embeds", "keys", "values")]
    pasts = [w.input(f"past_{part}", [None, key_heads, None, features]) for part in "kv"]
    mask = w.input("attention_mask", [None, None], np.int64)
    lengths = (w.Cast(each, to=6) for each in (w.Sub(w.ReduceSum(mask, [1]), 1), w.Gather(w.Shape(mask), 1)))
    heads = {"num_heads": key_heads * group, "kv_num_heads": key_heads, "local_window_size": window}
    y, *presents = w.GroupQueryAttention(*news, *pasts, *lengths, results=3, domain="com.microsoft", **heads)
    model = w.model(y, *presents)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    session = load(model, device=device).session(dict(zip(pasts, presents, strict=True)), cache_dtype=cache_dtype)

    times = [draws.pick(1, 1, 2, 4, 5, 37, 150) for _ in range(5)]
    q = draws.normal(batch, sum(times), key_heads, group, features)
    k, v = draws.normal(2, batch, sum(times), key_heads, features).astype(cache_dtype).astype(np.float32)
    age = np.arange(sum(times))[:, None] - np.arange(sum(times))
    scores = np.einsum("bqhgf,bkhf->bhgqk", q.astype(np.float64), k) / np.sqrt(features)
    powers = np.exp(scores) * ((age >= 0) & ((age < window) | (window < 0)))
    expected = np.einsum("bhgqk,bkhf->bqhgf", powers / powers.sum(-1, keepdims=True), v)
    for time, end in zip(times, np.cumsum(times), strict=True):
        *arrays, own = (each[:, end - time : end].reshape(batch, time, -1) for each in (q, k, v, expected))
        tolerance = 1e-5 if cache_dtype == "float32" or device == "cpu" else 5e-3
        np.testing.assert_allclose(session.run(dict(zip(news, arrays, strict=True)))[y], own, 0, tolerance)


@pytest.mark.parametrize("seed", SEEDS)
def test_layer_norm(seed, device):
    draws = Draws(seed)
    x = draws.normal(draws.pick(*SIZES), draws.pick(*SIZES, 768, 5000)) + np.float32(draws.pick(0, 3))
    gain, bias = draws.normal(2, x.shape[1])
    wide = x.astype(np.float64)
    expected = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 0.01) * gain + bias
    for y in each_way(lambda *inputs: ops.layer_normalization(*inputs, epsilon=0.01), x, gain, bias, device=device):
        np.testing.assert_allclose(y, expected, 2e-5, 2e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_argmax_and_argmin(seed, device):
    draws = Draws(seed)
    x = draws.normal(draws.pick(1, 3), draws.pick(5, 70), draws.pick(31, 32, 33, 64, 1000)) * draws.pick(1, 300)
    x = x.round().astype(draws.pick(np.float32, np.float64, np.float16, np.int32, np.int64))
    if x.dtype.kind == "f":
        x[draws.normal(*x.shape) > 2.7] = draws.pick(np.nan, np.inf, -np.inf)
    axis = draws.pick(2, 2, 2, 1)
    for name in ("argmax", "argmin"):
        for y in each_way(lambda values, name=name: getattr(ops, name)(values, axis), x, device=device):
            np.testing.assert_array_equal(y, getattr(np, name)(x, axis))


@pytest.mark.parametrize(("ours", "onednn"), [("", "AVX512_CORE"), ("avx2", "AVX2"), ("baseline", "SSE41")])
def test_the_older_instruction_sets(ours, onednn, device):
    if device != "cpu" or not IS_X86:
        pytest.skip("these are x86-64's")
    limits = {"NDGRAPH_CPU_VECTORS": ours, "ONEDNN_MAX_CPU_ISA": onednn, "NDGRAPH_TEST_SWEEPS": str(len(SEEDS) // 3)}

    def output_of(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", *arguments], env=os.environ | limits, capture_output=True, text=True
        )
        return done.stdout + done.stderr, done.returncode

    assert not ours or "AVX-512" not in output_of("ndgraph", "doctor")[0]
    text, status = output_of("pytest", __file__, "-k", "not instruction_sets")
    assert status == 0, text
