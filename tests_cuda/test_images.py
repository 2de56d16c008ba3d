"""Depthwise convolutions, their means, and concatenations whose parts are written in place."""

import numpy as np
import pytest

from onnx_runtime import run_in_runtime
from onnx_writer import load
from small_models import TOLERANCES, model_of, normal


def steps_of(build, precision, **feeds):
    """Compares three runs with ONNX Runtime's, and returns the kernels, copies among them."""
    model = model_of(build, feeds)
    (expected,) = run_in_runtime(model, feeds)
    graph = load(model, device="cuda", precision=precision)
    for _ in range(3):
        (actual,) = map(np.asarray, graph.run(feeds).values())
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, atol=4 * TOLERANCES[precision] * np.abs(expected).max())
    return [step.kernel for step in graph.profile(feeds) if step.op != "transfer"]


def convolve(w, x, channels, filters, size, group=1, **attributes):
    weights = normal(filters, channels // group, *size) / np.float32(np.sqrt(np.prod(size) * channels / group))
    attributes.setdefault("pads", [each // 2 for each in size] * 2)
    return w.Conv(x, weights, normal(filters), group=group, **attributes)


def swish(w, x):
    return w.Mul(x, w.Sigmoid(x))


@pytest.mark.parametrize("seed", range(24))
def test_a_depthwise_convolution_of_any_geometry(seed):
    random = np.random.default_rng(seed)
    axes = 1 if seed % 6 == 5 else 2
    size, strides, dilations = (random.integers(1, limit, axes).tolist() for limit in (8, 3, 4))
    pads = random.integers(0, 9, 2 * axes).tolist()
    channels, batch = int(random.choice([3, 10, 64])), int(random.choice([1, 70]))
    image = [(k - 1) * d + int(random.integers(1, 24)) for k, d in zip(size, dilations, strict=True)]

    def build(w, x):
        return convolve(w, x, channels, channels, size, channels, strides=strides, dilations=dilations, pads=pads)

    steps_of(build, list(TOLERANCES)[seed % 4], x=normal(batch, channels, *image))


@pytest.mark.parametrize(("size", "strides"), [((11, 11), [1, 1]), ((3, 3), [3, 3]), ((3, 2, 3), [1, 1, 1])], ids=str)
def test_a_depthwise_filter_that_is_not_tiled(size, strides):
    def build(w, x):
        return w.Relu(convolve(w, x, 16, 16, size, 16, strides=strides))

    steps_of(build, "float16", x=normal(2, 16, *[12] * len(size)))


ACTIVATIONS = {
    "swish": swish,
    "hard swish": lambda w, x: w.HardSwish(x),
    "relu6": lambda w, x: w.Clip(x, 0.0, 6.0),
    "leaky": lambda w, x: w.LeakyRelu(x, alpha=0.1),
    "gelu": lambda w, x: w.Gelu(x),
    "tanh": lambda w, x: w.Tanh(x),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_depthwise_convolution_takes_any_activation_and_a_mean(activation):
    def build(w, x):
        y = ACTIVATIONS[activation](w, w.Add(x, convolve(w, x, 24, 24, (5, 5), 24)))
        return w.Mul(y, w.GlobalAveragePool(y))

    steps = steps_of(build, "float16", x=normal(3, 24, 17, 15))
    assert [each for each in steps if each != "copy"] == ["depthwise", "mean", "loop"]


@pytest.mark.parametrize(("channels", "groups"), [(64, 64), (3, 1)])
def test_nan_reaches_only_the_windows_that_hold_it(channels, groups):
    x = normal(40, channels, 20, 20)
    x[1, 2, 9, 11] = np.nan
    model = model_of(lambda w, x: convolve(w, x, channels, 64, (7, 7), groups), {"x": x})
    expected = np.zeros((40, 64, 20, 20), bool)
    expected[1, 2 if groups > 1 else slice(None), 6:13, 8:15] = True
    for precision in ("float32", "float16"):
        (result,) = load(model, device="cuda", precision=precision).run({"x": x}).values()
        np.testing.assert_array_equal(np.isnan(np.asarray(result)), expected)


@pytest.mark.parametrize("precision", ["tf32", "float16", "bfloat16"])
def test_branches_write_their_parts_of_a_concatenation(precision):
    def build(w, x):
        stem = w.Relu(convolve(w, x, 8, 32, (3, 3)))
        first, second = w.Slice(stem, [0], [16], [1]), w.Slice(stem, [16], [32], [1])
        branches = [
            w.Relu(convolve(w, first, 16, 16, (1, 1))),
            w.Relu(convolve(w, second, 16, 24, (3, 3))),
            swish(w, convolve(w, second, 16, 16, (3, 3), 16)),
            w.MaxPool(first, kernel_shape=[3, 3], pads=[1] * 4),
            w.Softplus(second),
        ]
        return convolve(w, w.Concat(*branches, axis=1), 88, 8, (3, 3))

    # The input and the result change their layout.
    assert steps_of(build, precision, x=normal(2, 8, 10, 9)).count("copy") == 2


def test_a_growing_list_of_features_is_one_array():
    def build(w, x):
        features = [convolve(w, x, 8, 16, (3, 3))]
        for count in range(1, 4):
            joined = w.Relu(w.Mul(w.Concat(*features, axis=1), normal(16 * count, 1, 1)))
            features.append(convolve(w, joined, 16 * count, 16, (3, 3)))
        return w.GlobalAveragePool(w.Concat(*features, axis=1))

    assert steps_of(build, "float16", x=normal(2, 8, 6, 7)).count("copy") == 1


@pytest.mark.parametrize("seed", range(12))
def test_any_graph_of_concatenations(seed):
    random = np.random.default_rng(seed)

    def build(w, x):
        values = [(x, (16, 16))]
        for _ in range(14):
            value, shape = values[random.integers(len(values))]
            axis = int(random.integers(2))
            fitting = [each for each in values if each[1][1 - axis] == shape[1 - axis] and each[1][axis] < 100]
            if random.random() < 0.5 or not fitting:
                values.append((w.Add(w.Abs(value), normal(1)), shape))
                continue
            parts = [fitting[i] for i in random.integers(len(fitting), size=random.integers(1, 4))]
            length = sum(each[1][axis] for each in parts)
            joined = w.Concat(*(each[0] for each in parts), axis=axis)
            values.append((joined, (length, shape[1]) if axis == 0 else (shape[0], length)))
        return w.Concat(*(w.Reshape(value, [-1]) for value, _ in values[5:]), axis=0)

    steps_of(build, "float32", x=normal(16, 16))


def test_windows_are_the_strides_of_the_loops_beside_them():
    def build(w, x):
        y = w.LayerNormalization(x, normal(32))
        y = w.Reshape(w.Transpose(w.Reshape(y, [2, 2, 3, 4, 2, 32]), perm=[0, 1, 3, 2, 4, 5]), [16, 6, 32])
        y = w.MatMul(y, normal(32, 32) / 6)
        y = w.Reshape(w.Transpose(w.Reshape(y, [2, 2, 4, 3, 2, 32]), perm=[0, 1, 3, 2, 4, 5]), [2, 6, 8, 32])
        return w.LayerNormalization(w.Reshape(w.Add(x, y), [2, 48, 32]), normal(32))

    assert steps_of(build, "float16", x=normal(2, 6, 8, 32)) == ["loop", "gemm", "loop"]


@pytest.mark.parametrize("seed", range(24))
def test_any_shuffle_between_loops(seed):
    random = np.random.default_rng(seed)

    def any_shape():
        factors = np.split(random.permutation([2, 2, 3, 3, 5]), np.sort(random.choice(6, 2)))
        return [int(np.prod(each)) for each in factors]

    def build(w, x):
        for _ in range(3):
            keeps_rows = random.random() < 0.8
            order = [*random.permutation(3), 3] if keeps_rows else random.permutation(4)
            x = w.Transpose(w.Reshape(x, [*any_shape(), 16]), perm=[int(each) for each in order])
            shape = [*any_shape(), 16]
            x = w.Add(w.Reshape(x, shape), normal(shape[1], 1, 16))
            x = w.Softmax(x, axis=int(random.integers(4))) if random.random() < 0.6 else x
        return x

    steps_of(build, "float32", x=normal(180, 16))


@pytest.mark.parametrize("seed", range(10))
def test_the_first_convolution_reads_its_image_as_it_is(seed):
    random = np.random.default_rng(seed)
    size, strides, pads = (random.integers(*limits).tolist() for limits in ((1, 9, 2), (1, 5, 2), (0, 4, 4)))
    channels, filters = int(random.integers(1, 5)), 8 * int(random.integers(1, 13))

    def build(w, x):
        return swish(w, convolve(w, x, channels, filters, size, strides=strides, pads=pads))

    steps_of(build, ("float16", "bfloat16")[seed % 2], x=normal(3, channels, *random.integers(8, 90, 2)))


@pytest.mark.parametrize("seed", range(16))
def test_a_convolution_of_few_filters_in_each_group(seed):
    random = np.random.default_rng(seed)
    size, strides, dilations = (random.integers(1, limit, 2).tolist() for limit in (6, 3, 3))
    groups, batch = int(random.choice([1, 2, 5])), int(random.choice([1, 3, 90]))
    channels, filters = (8 * int(each) * groups for each in random.choice([1, 2, 3, 4, 7, 11], 2))

    def build(w, x):
        def layer():
            return convolve(
                w, x, channels, filters, size, groups, strides=strides, dilations=dilations, pads=[4, 3, 4, 5]
            )

        return swish(w, w.Add(layer(), layer()) if seed % 2 else layer())

    steps_of(build, ("float16", "bfloat16")[seed % 3 == 0], x=normal(batch, channels, *random.integers(1, 30, 2)))


@pytest.mark.parametrize(
    ("image", "size"), [((3, 72, 13, 9), (3, 3)), ((2, 80, 301), (5,)), ((1, 32, 1, 1), (3, 3))], ids=str
)
@pytest.mark.parametrize("stride", [1, 2])
def test_a_wide_convolution_with_any_activation(image, size, stride):
    def build(w, x):
        return swish(w, convolve(w, x, image[1], 136, size, strides=[stride] * len(size)))

    steps_of(build, "float16", x=normal(*image))


@pytest.mark.parametrize(("channels", "filters", "side"), [(32, 16, 12), (96, 200, 30), (144, 136, 5), (20, 10, 7)])
def test_squeeze_and_excitation(channels, filters, side):
    def build(w, x):
        y = swish(w, convolve(w, x, channels, channels, (3, 3), channels))
        squeezed = swish(w, convolve(w, w.GlobalAveragePool(y), channels, 6, (1, 1)))
        gate = w.Sigmoid(convolve(w, squeezed, 6, channels, (1, 1)))
        return convolve(w, w.Mul(y, gate), channels, filters, (1, 1))

    steps_of(build, "float16", x=normal(5, channels, side, side))


def test_a_layer_that_mixes_tokens_keeps_the_layout_of_its_residual():
    def build(w, x):
        y = w.Gelu(w.MatMul(w.Transpose(w.LayerNormalization(x, normal(32)), perm=[0, 2, 1]), normal(20, 24) / 4))
        y = w.Add(w.MatMul(y, normal(24, 20) / 5), normal(20))
        return w.LayerNormalization(w.Add(x, w.Transpose(y, perm=[0, 2, 1])), normal(32))

    assert steps_of(build, "float16", x=normal(3, 20, 32))[-3:] == ["transposed gemm", "loop", "loop"]
