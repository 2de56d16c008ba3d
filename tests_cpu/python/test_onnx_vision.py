"""The ops of detectors and vocoders give ONNX Runtime's results on random inputs, beyond ONNX's few node tests."""

import itertools

import numpy as np
import pytest

from onnx_models import one_node
from onnx_runtime import assert_same, check_against_runtime
from onnx_writer import ModelWriter, load

RANDOM = np.random.default_rng(3)


def floats(*shape, low=-1, high=1):
    return RANDOM.uniform(low, high, shape).astype(np.float32)


def boxes(*shape, size=20):
    corners = floats(*shape, 2, low=-2, high=size)
    return np.concatenate([corners, corners + floats(*shape, 2, low=0, high=size / 2)], -1)


@pytest.mark.parametrize(
    ("count", "centred", "least"), list(itertools.product([0, 1, 300], [0, 1], [None, np.float32([0.3])]))
)
def test_non_max_suppression(count, centred, least, device):
    scores = floats(2, 3, count, low=0).round(2)
    limits = np.array([40]), np.float32([0.4]), least
    check_against_runtime(
        *one_node("NonMaxSuppression", [boxes(2, count), scores, *limits], fed=2, center_point_box=centred), device
    )


@pytest.mark.parametrize(("mode", "samples", "version"), list(itertools.product(["avg", "max"], [0, 1, 2], [11, 16])))
def test_roi_align(mode, samples, version, device):
    inputs = floats(2, 3, 9, 11), boxes(7), RANDOM.integers(0, 2, 7)
    sizes = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "sampling_ratio": samples}
    check_against_runtime(*one_node("RoiAlign", inputs, fed=3, version=version, mode=mode, **sizes), device)


def test_max_roi_pool(device):
    regions = np.concatenate([np.float32([[0], [1], [1], [0]]), boxes(4)], 1)
    check_against_runtime(
        *one_node("MaxRoiPool", [floats(2, 3, 9, 11), regions], fed=2, pooled_shape=[3, 2], spatial_scale=0.5), device
    )


@pytest.mark.parametrize(
    ("mode", "padding", "aligns"),
    list(itertools.product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1])),
)
def test_grid_sample(mode, padding, aligns, device):
    inputs = floats(2, 3, 5, 6), floats(2, 4, 7, 2, low=-1.7, high=1.7)
    check_against_runtime(
        *one_node("GridSample", inputs, fed=2, mode=mode, padding_mode=padding, align_corners=aligns), device
    )


@pytest.mark.parametrize("groups", [1, 2])
def test_deformable_convolution(groups, device):
    inputs = floats(2, 4, 6, 7), floats(6, 4 // groups, 3, 2), 2 * floats(2, 24, 3, 8), floats(6), floats(2, 12, 3, 8)
    windows = {"pads": [1] * 4, "strides": [2, 1], "group": groups, "offset_group": 2}
    check_against_runtime(*one_node("DeformConv", inputs, fed=3, version=19, **windows), device)


@pytest.mark.parametrize("length", [1, 2, 20, 97, 1009, 1024, 1200])
@pytest.mark.parametrize("inverse", [0, 1])
def test_a_fourier_transform_of_any_length(length, inverse, device):
    x = floats(3, length, 2)
    expected = (np.fft.ifft if inverse else np.fft.fft)(x.astype(np.float64) @ [1, 1j])
    writer = ModelWriter()
    result = load(writer.model(writer.DFT(writer.input("x", x.shape), inverse=inverse)), device=device).run({"x": x})
    assert_same(*result.values(), np.stack([expected.real, expected.imag], -1).astype(np.float32), 2e-6)


@pytest.mark.parametrize(("frame", "onesided"), list(itertools.product([16, 20], [0, 1])))
def test_short_time_fourier_transform(frame, onesided, device):
    inputs = floats(2, 100, 1), np.int64(5), floats(frame, low=0), np.int64(frame)
    check_against_runtime(*one_node("STFT", inputs, onesided=onesided), device, 1e-4)


@pytest.mark.parametrize(("axis", "is_sorted"), list(itertools.product([None, 0, -1], [0, 1])))
@pytest.mark.parametrize("dtype", [np.float32, np.int64, str])
def test_unique(axis, is_sorted, dtype, device):
    x = RANDOM.integers(0, 2 if axis is not None else 12, [9, 2]).astype(dtype)
    x = (x.T if axis == -1 else x).astype(object if dtype is str else dtype)
    check_against_runtime(*one_node("Unique", [x], 4, axis=axis, sorted=is_sorted), device)


def test_an_rms_norm_in_float16_does_not_overflow(device):
    """This is what ONNX Runtime's float16 converter leaves of a language model's norm."""
    x = (floats(2, 64) * 3000).astype(np.float16)
    writer = ModelWriter(17)
    squares = writer.Pow(writer.input("x", x.shape, np.float16), np.float16(2))
    root = writer.Sqrt(writer.Add(writer.ReduceMean(squares, axes=[-1]), np.float16(1e-5)))
    model = writer.model(writer.Mul("x", writer.Div(np.float16(1), root)), ir_version=10)
    wide = x.astype(np.float64)
    for optimize in (True, False):
        (result,) = load(model, device=device, optimize=optimize).run({"x": x}).values()
        assert_same(result, (wide / np.sqrt((wide**2).mean(-1, keepdims=True))).astype(np.float16), 2e-3)
