"""Gradients and training in half types, against PyTorch in float64."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgraph
from ndgraph import Trainer, ops, training

torch = pytest.importorskip("torch")
functional = torch.nn.functional

random = np.random.default_rng(0)
TOLERANCES = {"float32": 2e-5, "float16": 3e-3, "bfloat16": 2e-2}


def normal(*shape, scale=1.0):
    return (random.standard_normal(shape) * scale).astype(np.float32)


def error_of(actual, expected):
    expected = np.asarray(expected)
    return np.linalg.norm(np.asarray(actual, float) - expected) / np.linalg.norm(expected)


def tensors_of(arrays):
    return {name: torch.tensor(array, dtype=torch.float64, requires_grad=True) for name, array in arrays.items()}


def compare_gradients(ours, theirs, arrays, precision, tolerance=None):
    """Returns the names of the kernels that found them."""
    tensors = tensors_of(arrays)
    result = theirs(**tensors)
    upstream = normal(*result.shape)
    expected = torch.autograd.grad(result, list(tensors.values()), torch.tensor(upstream).double())

    builder = ndgraph.Builder()
    feeds = arrays | {"upstream": upstream}
    *sources, arriving = (builder.placeholder(name, array.shape, "float32") for name, array in feeds.items())
    gradients = builder.gradients([ours(*sources)], sources, [arriving])
    graph = builder.build(list(gradients), device="cuda", precision=precision)
    for name, actual, wanted in zip(arrays, graph.run(feeds).values(), expected, strict=True):
        assert error_of(actual, wanted) < (tolerance or TOLERANCES[precision]), name
    return [step.kernel for step in graph.profile(feeds)]


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize(
    ("image", "weights", "stride", "pad", "dilation"),
    [
        ((4, 16, 14, 15), (24, 16, 3, 3), 1, 1, 1),
        ((4, 16, 14, 15), (24, 16, 3, 3), 2, 1, 1),
        ((4, 32, 9, 10), (16, 32, 1, 1), 1, 0, 1),
        ((4, 13, 9, 10), (7, 13, 1, 1), 1, 0, 1),
        ((4, 32, 10, 10), (16, 32, 1, 1), 2, 0, 1),
        ((2, 3, 32, 32), (16, 3, 7, 7), 2, 3, 1),
        ((2, 13, 12, 12), (5, 13, 3, 3), 1, 2, 2),
        ((2, 16, 12, 12), (16, 1, 5, 5), 1, 2, 1),
        ((2, 16, 12, 12), (32, 8, 3, 3), 2, 1, 1),
        ((3, 8, 40), (16, 8, 5), 3, 2, 1),
        ((2, 8, 5, 6, 7), (8, 8, 3, 3, 3), 1, 1, 1),
    ],
    ids=str,
)
def test_gradients_of_a_convolution(image, weights, stride, pad, dilation, precision):
    groups = image[1] // weights[1]
    settings = {"strides": stride, "pads_before": pad, "pads_after": pad, "dilations": dilation, "groups": groups}
    convolve = getattr(functional, f"conv{len(image) - 2}d")
    kernels = compare_gradients(
        lambda x, w: ops.convolution(x, w, **settings),
        lambda x, w: convolve(x, w, None, stride, pad, dilation, groups),
        {"x": normal(*image), "w": normal(*weights)},
        precision,
    )
    assert any(kernel.startswith("input gradient") for kernel in kernels) == (precision != "float32")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("channels", [16, 5])
@pytest.mark.parametrize(
    ("window", "stride", "pad", "dilation"), [(3, 2, 1, 1), (2, 2, 0, 1), (3, 1, 1, 3), (4, 3, 2, 1)]
)
def test_the_first_of_equal_maxima_gets_the_gradient(window, stride, pad, dilation, channels, dtype):
    pixels = random.integers(-3, 3, (3, 13, 14, channels)).astype(dtype)
    x = torch.tensor(pixels).double().permute(0, 3, 1, 2).requires_grad_()
    pooled = functional.max_pool2d(x, window, stride, pad, dilation)
    upstream = random.integers(-9, 9, pooled.shape).astype(dtype)
    pooled.backward(torch.tensor(upstream).double())
    settings = {"window": window, "strides": stride, "pads_before": pad, "pads_after": pad, "dilations": dilation}
    nhwc = ops.permute(ndgraph.asarray(pixels, device="cuda"), axes=[0, 3, 1, 2])
    for image in (nhwc, ops.contiguous(nhwc)):
        (actual,) = ndgraph.vjp(ops.max_pool, [image], ndgraph.asarray(upstream, device="cuda"), **settings)
        np.testing.assert_array_equal(actual, x.grad)


@pytest.mark.parametrize("shape", [(64, 24, 24, 64), (9, 41, 43, 96), (33, 31, 29, 70), (5, 3, 3, 8)], ids=str)
def test_batch_norm_over_pixels_with_a_relu(shape):
    def ours(x, gamma, beta):
        statistics = np.zeros(shape[-1], "f"), np.ones(shape[-1], "f")
        return ops.relu(ops.batch_normalization(x, *statistics, gamma, beta, axes=-1, training_mode=True)[0])

    def theirs(x, gamma, beta):
        return functional.batch_norm(x.movedim(-1, 1), None, None, gamma, beta, training=True).relu().movedim(1, -1)

    arrays = {"x": normal(*shape) + 3, "gamma": normal(shape[-1]), "beta": normal(shape[-1])}
    assert len(compare_gradients(ours, theirs, arrays, "float32", 2e-3)) <= 8


def test_an_embedding_whose_rows_are_used_many_times():
    tokens = np.where(random.random((7, 300)) < 0.6, 3, random.integers(0, 9, (7, 300)))
    compare_gradients(
        lambda table: ops.take(table, tokens), lambda table: table[tokens], {"table": normal(11, 24)}, "float32"
    )


WEIGHTS = {
    "stem": normal(32, 3, 3, 3, scale=0.2),
    "narrow": normal(16, 32, 1, 1, scale=0.2),
    "wide": normal(32, 16, 3, 3, scale=0.1),
    "gamma": normal(32, scale=0.1) + 1,
    "beta": normal(32, scale=0.1),
    "head": normal(32, 8, scale=0.2),
    "bias": normal(8, scale=0.1),
}
DATA = {"pixels": normal(32, 3, 32, 32), "labels": random.integers(0, 8, 32)}
PADS = {"pads_before": 1, "pads_after": 1}


def residual_network(precision, factor=1.0):
    builder = ndgraph.Builder()
    w = {name: builder.variable(name, array) for name, array in WEIGHTS.items()}

    def normed(x, name):
        statistics = builder.constant([0.0] * 32, name=f"{name} mean"), builder.constant([1.0] * 32)
        return ops.batch_normalization(x, *statistics, w["gamma"], w["beta"])

    x = ops.relu(normed(ops.convolution(builder.placeholder("pixels", [None, 3, 32, 32]), w["stem"], **PADS), "stem"))
    x = ops.max_pool(x, window=3, strides=2, **PADS)
    x = ops.relu(x + normed(ops.convolution(ops.relu(ops.convolution(x, w["narrow"])), w["wide"], **PADS), "wide"))
    logits = ops.reduce_mean(x, axes=[2, 3]) @ w["head"] + w["bias"]
    losses = ops.sparse_softmax_cross_entropy_loss_with_logits(builder.placeholder("labels", [None], np.int64), logits)
    return builder.build(losses=ops.reduce_mean(losses) * factor, device="cuda", precision=precision)


def loss_in_pytorch(w):
    def normed(x):
        return functional.batch_norm(x, None, None, w["gamma"], w["beta"], training=True)

    x = normed(functional.conv2d(torch.tensor(DATA["pixels"]).double(), w["stem"], padding=1)).relu()
    x = functional.max_pool2d(x, 3, 2, 1)
    x = (x + normed(functional.conv2d(functional.conv2d(x, w["narrow"]).relu(), w["wide"], padding=1))).relu()
    return functional.cross_entropy(x.mean([2, 3]) @ w["head"] + w["bias"], torch.tensor(DATA["labels"]))


@pytest.mark.parametrize("precision", TOLERANCES)
def test_a_residual_network_follows_pytorch(precision):
    trainer = Trainer(residual_network(precision), training.Sgd(0.2))
    weights = tensors_of(WEIGHTS)
    optimizer = torch.optim.SGD(weights.values(), 0.2)
    for _ in range(8):
        optimizer.zero_grad()
        loss = loss_in_pytorch(weights)
        loss.backward()
        optimizer.step()
        assert trainer.step(DATA) == pytest.approx(loss.item(), TOLERANCES[precision] * 2)
    for name, actual in trainer.variables().items():
        assert actual.dtype == np.float32
        moved = weights[name].detach().numpy() - WEIGHTS[name]
        assert error_of(actual.numpy() - WEIGHTS[name], moved) < TOLERANCES[precision] ** 0.5 * 1.5, name
    assert ("lossScale" in trainer.configuration) == (precision == "float16")


def test_loss_scaling_keeps_gradients_that_float16_would_lose():
    weights = tensors_of(WEIGHTS)
    loss_in_pytorch(weights).backward()
    errors = {}
    for scales in (True, False):
        trainer = Trainer(residual_network("float16", 1e-5), training.Sgd(1e5), loss_scaling=scales)
        trainer.step(DATA)
        errors[scales] = error_of(WEIGHTS["stem"] - trainer.variables()["stem"].numpy(), weights["stem"].grad)
    assert errors[True] < 0.1
    assert errors[False] > 0.5


def test_an_overflow_in_float16_skips_the_update_and_lowers_the_scale():
    weights = tensors_of(WEIGHTS)
    loss_in_pytorch(weights).backward()
    trainer = Trainer(residual_network("float16"), training.Sgd(1), configuration={"lossScale": 2**26})
    scales = [2**26]
    while np.array_equal(trainer.variables()["stem"], WEIGHTS["stem"]):
        trainer.step(DATA)
        scales.append(trainer.configuration["lossScale"])
    assert scales[:3] == [2**26, 2**25, 2**24]
    assert scales[-1] == scales[-2]
    # A gradient that had saturated on its way would give a wrong update here.
    for name, actual in trainer.variables().items():
        assert error_of(WEIGHTS[name] - actual.numpy(), weights[name].grad) < 0.1, name


def test_a_snapshot_and_a_failed_step_are_safe_from_the_update_in_place():
    trainer, other = (Trainer(residual_network("bfloat16"), "Adam") for _ in range(2))
    for _ in range(6):
        snapshot, before = trainer.graph(), trainer.state().numpy()
        with pytest.raises(ndgraph.Error, match="not finite"):
            trainer.step(DATA | {"pixels": DATA["pixels"] * np.nan})
        np.testing.assert_array_equal(trainer.state(), before)
        assert trainer.step(DATA) == other.step(DATA)
        np.testing.assert_array_equal(Trainer(snapshot).state(), before)
    np.testing.assert_array_equal(trainer.state(), other.state())


def test_a_reader_in_another_thread_sees_whole_steps():
    builder = ndgraph.Builder()
    losses = [ops.reduce_sum(builder.variable(f"w{i}", np.zeros(1000, "f"))) for i in range(20)]
    trainer = Trainer(builder.build(losses=losses, device="cuda"), training.Sgd(1))
    with ThreadPoolExecutor(1) as pool:
        stepping = pool.submit(lambda: [trainer.step() for _ in range(2000)])
        while not stepping.done():
            snapshot = Trainer(trainer.graph())
            np.testing.assert_array_equal(snapshot.state(), -snapshot.configuration["iterationCount"])
        stepping.result()
    np.testing.assert_array_equal(trainer.state(), -2000)


def test_many_weights_of_odd_sizes_are_updated_together():
    arrays = {f"w{i}": normal(size) for i, size in enumerate([0, 5000, *range(1, 140)])}
    builder = ndgraph.Builder()
    losses = [ops.reduce_sum(ops.square(builder.variable(name, array))) for name, array in arrays.items()]
    trainer = Trainer(builder.build(losses=losses, device="cuda"), training.Adam(0.1, epsilon=1e-12))
    weights = tensors_of(arrays)
    optimizer = torch.optim.Adam(weights.values(), 0.1, eps=1e-12)
    for _ in range(4):
        optimizer.zero_grad()
        sum(each.square().sum() for each in weights.values()).backward()
        optimizer.step()
        trainer.step()
    for name, actual in trainer.variables().items():
        np.testing.assert_allclose(actual, weights[name].detach(), atol=1e-4)
