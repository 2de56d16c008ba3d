"""Fused attention and its gradients give what NumPy does in float64, under the masks that exporters write."""

import dataclasses

import numpy as np
import pytest

import ndgraph
from onnx_writer import ModelWriter, load

random = np.random.default_rng(0)
TOLERANCES = {"float32": 2e-6, "float16": 2e-3, "bfloat16": 1.5e-2}
LOWEST = float(np.finfo(np.float32).min)
WINDOW = 70
DROPOUT_SCALE = 1.25


@pytest.fixture(autouse=True)
def has_tensor_cores(request, architecture):
    precision = request.getfixturevalue("precision") if "precision" in request.fixturenames else "float16"
    if architecture < 80 and precision != "float16":
        pytest.skip("before Ampere, only float16 has flash attention")


@dataclasses.dataclass
class Sizes:
    queries: int
    keys: int
    features: int = 64
    value_features: int = 64
    heads: int = 3
    group: int = 1
    batch: int = 2

    def __str__(self):
        return "-".join(map(str, dataclasses.astuple(self)))


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def feeds_for(sizes):
    """The first example is padded on the right, and the others on the left."""
    batch, heads, queries, keys = sizes.batch, sizes.heads, sizes.queries, sizes.keys
    is_real = np.tile(np.arange(keys) >= keys // 3, (batch, 1, 1, 1))
    is_real[0] = np.arange(keys) < keys * 3 // 5
    return {
        "q": normal(batch, queries, heads, sizes.features),
        "k": normal(batch, keys, heads // sizes.group, sizes.features),
        "v": normal(batch, keys, heads // sizes.group, sizes.value_features),
        "slopes": normal(batch, heads, queries, sizes.value_features),
        "is_real": is_real,
    }


def distances(w):
    """Writes how far each key is behind each query, from their counts, as transformers does."""
    queries, keys = (w.Squeeze(w.Shape(name, start=1, end=2)) for name in "qk")
    return w.Sub(w.Unsqueeze(w.Range(w.Sub(keys, queries), keys, 1), [1]), w.Range(0, keys, 1))


def is_causal(w):
    return w.GreaterOrEqual(distances(w), 0)


def is_near(w):
    return w.Less(w.Abs(distances(w)), WINDOW)


def is_in_window(w):
    return w.And(is_causal(w), w.Less(distances(w), WINDOW))


def added(is_seen):
    return lambda w, scores: w.Add(scores, w.Where(is_seen(w), 0.0, LOWEST))


def chosen(is_seen, fill):
    return lambda w, scores: w.Where(is_seen(w), scores, fill)


def is_causal_and_real(w):
    return w.And(is_causal(w), "is_real")


def with_positions(w, scores):
    return w.Add(scores, w.Add("positions", w.Where("is_real", 0.0, LOWEST)))


# Each mask has its writer, the keys that it shows by their distance and padding, what the others' scores become, and
# the kernel.
MASKS = {
    "none": (lambda w, scores: scores, lambda d, real: True, 0, "flash attention"),
    "causal": (added(is_causal), lambda d, real: d >= 0, LOWEST, "causal flash attention"),
    "causal by choice": (chosen(is_causal, -np.inf), lambda d, real: d >= 0, -np.inf, "causal flash attention"),
    "window": (added(is_in_window), lambda d, real: (d >= 0) & (d < WINDOW), LOWEST, "windowed flash attention"),
    "near": (added(is_near), lambda d, real: abs(d) < WINDOW, LOWEST, "windowed flash attention"),
    "padding": (added(lambda w: "is_real"), lambda d, real: real, LOWEST, "masked flash attention"),
    "causal, padded": (added(is_causal_and_real), lambda d, real: (d >= 0) & real, LOWEST, "masked flash attention"),
    "chosen": (chosen(is_causal_and_real, LOWEST), lambda d, real: (d >= 0) & real, LOWEST, "masked flash attention"),
    "blind": (chosen(is_causal_and_real, -np.inf), lambda d, real: (d >= 0) & real, -np.inf, "masked flash attention"),
    "positions": (with_positions, lambda d, real: real, LOWEST, "masked flash attention"),
}


def graph_for(sizes, mask, feeds, precision, finds_gradients, **options):
    """Attention as PyTorch's exporter writes it, for any lengths."""
    w = ModelWriter()
    for name, each in feeds.items():
        w.input(name, [None if size in (sizes.queries, sizes.keys) else size for size in each.shape], each.dtype)

    def heads_of(name, group):
        heads = w.Transpose(name, perm=[0, 2, 1, 3])
        repeated = w.Expand(w.Unsqueeze(heads, [2]), [1, 1, group, 1, 1])
        return w.Reshape(repeated, [sizes.batch, sizes.heads, -1, feeds[name].shape[-1]]) if group > 1 else heads

    root = sizes.features**-0.25
    keys = w.Transpose(heads_of("k", sizes.group), perm=[0, 1, 3, 2])
    weights = w.Softmax(MASKS[mask][0](w, w.MatMul(w.Mul(heads_of("q", 1), root), w.Mul(keys, root))))
    weights = w.Where(w.IsNaN(weights), 0.0, weights)
    if "survivors" in feeds:
        weights = w.Where("survivors", w.Div(weights, 1 / DROPOUT_SCALE), 0.0)
    result = w.MatMul(weights, heads_of("v", sizes.group))
    b = ndgraph.Builder(load(w.model(result)))
    gradients = b.gradients(b[result], [b[name] for name in "qkv"], b["slopes"]) if finds_gradients else []
    return b.build([b[result], *gradients], device="cuda", precision=precision, **options)


def expected_for(sizes, mask, feeds):
    """Returns the result, and the gradients of q, k and v."""
    q, k, v = (feeds[name].astype(float).swapaxes(1, 2) for name in "qkv")
    k, v = (each.repeat(sizes.group, 1) for each in (k, v))
    scale, slopes = sizes.features**-0.5, feeds["slopes"].astype(float)
    distance = np.arange(sizes.keys - sizes.queries, sizes.keys)[:, None] - np.arange(sizes.keys)
    _, shows, fill, _ = MASKS[mask]
    is_seen = shows(distance, feeds["is_real"])
    with np.errstate(invalid="ignore"):
        scores = np.where(is_seen, q @ k.mT * scale + feeds.get("positions", 0), fill)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        weights = np.nan_to_num(weights / weights.sum(-1, keepdims=True))
    dropout = feeds["survivors"] * DROPOUT_SCALE if "survivors" in feeds else 1
    of_weights = slopes @ v.mT * dropout
    of_dots = weights * (of_weights - (weights * of_weights).sum(-1, keepdims=True)) * scale
    of_dots = of_dots * is_seen if mask == "chosen" else of_dots
    of_keys, of_values = (
        each.reshape(sizes.batch, -1, sizes.group, *each.shape[2:]).sum(2)
        for each in (of_dots.mT @ q, (weights * dropout).mT @ slopes)
    )
    return [weights * dropout @ v, *(each.swapaxes(1, 2) for each in (of_dots @ k, of_keys, of_values))]


def assert_near(actual, expected, tolerance):
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


def kernels_of(sizes, mask, precision, finds_gradients=False, drops=False):
    """The third run is a replay, and all give the same bits."""
    feeds = feeds_for(sizes)
    if mask == "positions":
        feeds["positions"] = normal(sizes.heads, sizes.queries, sizes.keys)
    if drops:
        feeds["survivors"] = random.random((sizes.batch, sizes.heads, sizes.queries, sizes.keys)) < 1 / DROPOUT_SCALE
    graph = graph_for(sizes, mask, feeds, precision, finds_gradients)
    first, *later = ([np.asarray(each) for each in graph.run(feeds).values()] for _ in range(3))
    for actual, expected in zip(first, expected_for(sizes, mask, feeds), strict=False):
        assert_near(actual, expected, TOLERANCES[precision])
    for results in later:
        assert all(map(np.array_equal, results, first))
    kernels = [step.kernel for step in graph.profile(feeds)]
    assert "gemm" not in kernels
    return kernels


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("sizes", [Sizes(200, 200), Sizes(131, 333)], ids=str)
def test_masks(sizes, mask, precision):
    kernels = kernels_of(sizes, mask, precision, finds_gradients=True)
    assert [each for each in kernels if "attention" in each] == [MASKS[mask][-1], "flash attention gradient"]


HEADS = [
    Sizes(49, 49, 32, 32),
    Sizes(17, 70, 8, 8),
    Sizes(67, 300, 40, 24),
    Sizes(150, 150, 80, 80, heads=4, group=2),
    Sizes(260, 260, 128, 128, heads=24, group=4),
    Sizes(130, 130, 192, 128),
    Sizes(140, 140, 256, 256, heads=2, group=2),
]


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("sizes", HEADS, ids=str)
def test_heads(sizes, precision):
    assert "flash attention gradient" in kernels_of(sizes, "causal", precision, finds_gradients=True)


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("sizes", [Sizes(128, 128, heads=48), Sizes(75, 101)], ids=str)
def test_dropout(sizes, precision):
    assert "flash attention gradient" in kernels_of(sizes, "padding", precision, finds_gradients=True, drops=True)


@pytest.mark.parametrize("mask", ["none", "causal", "window", "causal, padded"])
def test_grouped_heads_are_not_copied(mask):
    kernels = kernels_of(Sizes(300, 300, heads=8, group=4), mask, "float16")
    assert kernels.count("copy") == 4  # Three inputs are rounded, and the result is widened.


@pytest.mark.parametrize("mask", ["none", "causal", "window"])
def test_tuning_gives_long_sequences_to_cudnn(mask):
    sizes = Sizes(600, 700, 128, 128, heads=24, group=4)
    feeds = feeds_for(sizes)
    graph = graph_for(sizes, mask, feeds, "float16", finds_gradients=True, tune=True)
    for actual, expected in zip(graph.run(feeds).values(), expected_for(sizes, mask, feeds), strict=True):
        assert_near(np.asarray(actual), expected, TOLERANCES["float16"])
    assert {"cuDNN attention", "cuDNN attention gradient"} <= {step.kernel for step in graph.profile(feeds)}


def test_hopper_gives_large_work_of_round_lengths_to_cudnn(architecture):
    sizes = Sizes(2048, 2048, 256, 256, heads=4, group=2, batch=4)
    feeds = feeds_for(sizes)
    graph = graph_for(sizes, "causal", feeds, "float16", finds_gradients=True)
    for actual, expected in zip(graph.run(feeds).values(), expected_for(sizes, "causal", feeds), strict=True):
        assert_near(np.asarray(actual), expected, TOLERANCES["float16"])
    kernels = {step.kernel for step in graph.profile(feeds)}
    assert ({"cuDNN attention", "cuDNN attention gradient"} <= kernels) == (architecture >= 90)


@pytest.mark.parametrize(("precision", "tune"), [("float32", False), ("float16", False), ("float16", True)])
def test_a_query_of_nan_gives_zeros_and_a_key_of_nan_stays_behind_its_mask(precision, tune):
    sizes = Sizes(600, 600, heads=12)
    feeds = feeds_for(sizes)
    feeds["q"][0, 5, 1, 3] = feeds["k"][1, 300, 2, 7] = np.nan
    graph = graph_for(sizes, "causal by choice", feeds, precision, finds_gradients=False, tune=tune)
    (result,) = map(np.asarray, graph.run(feeds).values())
    assert not result[0, 1, 5].any()
    assert_near(result, expected_for(sizes, "causal by choice", feeds)[0], TOLERANCES[precision])


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_huge_scores_choose_one_key(precision):
    sizes = Sizes(64, 64)
    feeds = feeds_for(sizes)
    feeds["q"] = feeds["k"] = np.broadcast_to(np.eye(64, dtype=np.float32)[:, None] * 1e9, feeds["q"].shape).copy()
    (result,) = graph_for(sizes, "none", feeds, precision, finds_gradients=False).run(feeds).values()
    assert_near(np.asarray(result), feeds["v"].swapaxes(1, 2), TOLERANCES[precision])


def test_float32_keeps_an_infinite_value():
    sizes = Sizes(40, 40)
    feeds = feeds_for(sizes)
    feeds["v"][:, 7, :, 0] = np.inf
    (result,) = map(np.asarray, graph_for(sizes, "none", feeds, "float32", finds_gradients=False).run(feeds).values())
    assert np.isposinf(result[..., 0]).all()
    assert np.isfinite(result[..., 1:]).all()


@pytest.mark.parametrize(("dtype", "precision"), [(np.float16, "float16"), (np.float32, "float32")])
def test_the_gradients_alone_of_the_onnx_op(dtype, precision):
    sizes = Sizes(150, 150, heads=4, group=2)
    feeds = feeds_for(sizes)
    given = {name: feeds[name].swapaxes(1, 2).astype(dtype) for name in "qkv"} | {
        "slopes": feeds["slopes"].astype(dtype)
    }
    w = ModelWriter(opset=23)
    for name, each in given.items():
        w.input(name, [None, each.shape[1], None, 64], dtype)
    result = w.Attention("q", "k", "v", is_causal=1)
    b = ndgraph.Builder(load(w.model(result)))
    graph = b.build(b.gradients(b[result], [b[name] for name in "qkv"], b["slopes"]), device="cuda")
    for actual, expected in zip(graph.run(given).values(), expected_for(sizes, "causal", feeds)[1:], strict=True):
        assert_near(np.asarray(actual).swapaxes(1, 2), expected, TOLERANCES[precision])
    kernels = [step.kernel for step in graph.profile(given) if step.op != "transfer"]
    assert kernels[:2] == ["causal flash attention", "flash attention gradient"]
    assert kernels[2:] == ["loop"]  # It adds up the groups.


@pytest.mark.parametrize("interleaved", [0, 1])
def test_the_rotary_embedding_is_one_loop(interleaved):
    angles = normal(2, 33, 16)
    feeds = {"x": normal(2, 3, 33, 32), "cos": np.cos(angles), "sin": np.sin(angles)}
    w = ModelWriter(opset=23)
    inputs = (w.input(name, each.shape) for name, each in feeds.items())
    graph = load(w.model(w.RotaryEmbedding(*inputs, interleaved=interleaved)), device="cuda")
    first, second = (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., :16], np.s_[..., 16:])
    turned = (feeds["x"][first] + 1j * feeds["x"][second]) * np.exp(1j * angles.astype(float)[:, None])
    (result,) = map(np.asarray, graph.run(feeds).values())
    assert_near(result[first] + 1j * result[second], turned, TOLERANCES["float32"])
    assert [step.kernel for step in graph.profile(feeds)].count("loop") == 1
