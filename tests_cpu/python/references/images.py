"""Windows, colours, resizing and boxes."""

import colorsys
import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal

from .core import between, normal


def transposed(x, weights, stride):
    """For [channels, filters, window...] weights."""
    spread = np.zeros([*x.shape[:2], *((size - 1) * stride + 1 for size in x.shape[2:])])
    spread[(..., *[slice(None, None, stride)] * (x.ndim - 2))] = x
    return np.array([[sum(map(signal.convolve, image, own)) for own in weights.swapaxes(0, 1)] for image in spread])


def convolution_cases():
    line, weights, bias = normal(2, 3, 9), normal(4, 3, 3), normal(4)
    expected = np.einsum("bctk,fck->bft", sliding_window_view(np.pad(line, [(0, 0), (0, 0), (2, 0)]), 3, 2), weights)
    yield "conv1d", [line, weights.T, bias], {"padding_mode": 2}, expected + bias[:, None]

    image, depth, point = normal(2, 3, 6, 7), normal(3, 2, 3, 2), normal(1, 1, 6, 4)
    separate = np.einsum("bcyxij,ijcm->bcmyx", sliding_window_view(image, (3, 2), (2, 3)), depth).reshape(2, 6, 4, 6)
    mixed = np.einsum("bcyx,cf->bfyx", separate, point[0, 0]) + bias[:, None, None]
    yield "sconv2d", [image, depth, point, bias], {}, mixed
    yield "sconv2d", [image, depth], {}, separate
    windows = sliding_window_view(np.pad(image, [(0, 0), (0, 0), (2, 2), (1, 1)]), (5, 2), (2, 3))[..., ::2, :]
    expected = np.einsum("bcyxij,ijcm->bcmyx", windows, depth).reshape(2, 6, 6, 8)
    yield "depthwise_conv2d", [image, depth], {"padding": [2, 1], "dilations": [2, 1]}, expected
    yield "pointwise_conv2d", [separate, point, bias], {}, mixed

    weights = normal(3, 4, 3, 3)
    whole = transposed(image, weights, 2)
    yield (
        "deconv2d",
        [image, weights.transpose(2, 3, 1, 0), bias],
        {"strides": 2, "padding": 1},
        whole[..., 1:-1, 1:-1] + bias[:, None, None],
    )
    yield "deconv2d", [image, weights], {"strides": 2, "padding_mode": 1, "weights_format": 1}, whole[..., :-1, :-1]
    yield "deconv2d_tf", [weights.transpose(2, 3, 1, 0), image], {"strides": 2, "input_shape": whole.shape}, whole
    volume, weights = normal(2, 2, 3, 4, 3), normal(2, 3, 2, 3, 2)
    yield "deconv3d", [volume, weights.transpose(2, 3, 4, 1, 0)], {"strides": 2}, transposed(volume, weights, 2)
    yield "upsampling2d", [image], {"factors": [2, 3], "channels_first": True}, image.repeat(2, 2).repeat(3, 3)
    yield "upsampling3d", [volume], {"factors": [2, 1, 3]}, volume.repeat(2, 1).repeat(3, 3)

    squares = ndimage.convolve1d(image**2, np.ones(5), mode="constant")
    yield "lrn", [image], {"radius": 2, "bias": 2, "alpha": 0.3, "beta": 0.6}, image / (2 + 0.3 * squares) ** 0.6


def patch_cases():
    image = normal(2, 3, 6, 7)
    windows = sliding_window_view(np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 2), (2, 3))[:, :, ::2, ::2]
    settings = {"strides": 2, "padding": 1}
    columns = windows.transpose(0, 1, 4, 5, 2, 3)
    yield "im2col", [image], {**settings, "window": [3, 2]}, columns
    yield "pnormpool2d", [image], {**settings, "window": [3, 2], "p": 3}, (abs(windows) ** 3).sum((4, 5)) ** (1 / 3)
    total = np.zeros([2, 3, 8, 9])
    for i, j in np.ndindex(3, 2):
        total[:, :, i : i + 6 : 2, j : j + 8 : 2] += columns[:, :, i, j]
    yield "col2im", [columns], {**settings, "size": [6, 7]}, total[:, :, 1:-1, 1:-1]

    image, weights = normal(2, 6, 7, 3), normal(2, 3, 3)
    windows = np.moveaxis(sliding_window_view(image, (3, 3), (1, 2))[:, :, ::2, :, ::2], 3, 5)
    yield (
        "extract_image_patches",
        [image],
        {"window": [2, 3], "strides": [1, 2], "dilations": [2, 1]},
        windows.reshape(2, 4, 3, 18),
    )
    settings = {"all_strides": [1, 1, 2, 1], "all_dilations": [1, 2, 1, 1]}
    yield "dilation2d", [image, weights], settings, (windows + weights).max((3, 4))
    largest = sliding_window_view(image, (2, 2), (1, 2))[:, ::2, ::2].max((4, 5))
    places = [
        [each.ravel().tolist().index(value) for value in own.ravel()] for each, own in zip(image, largest, strict=True)
    ]
    yield (
        "max_pool_with_argmax",
        [image],
        {"window": 2, "strides": 2, "channels_last": True},
        [largest, np.reshape(places, largest.shape)],
    )


def by_pixel(function, image):
    return np.apply_along_axis(lambda pixel: function(*pixel), -1, image)


def colour_cases():
    rgb = between(0, 1, 2, 4, 5, 3)
    rgb[0, 0, :2] = [[0, 0, 0], [0.5, 0.5, 0.5]]
    hsv = by_pixel(colorsys.rgb_to_hsv, rgb)
    yield "rgb_to_hsv", [rgb], {}, hsv
    yield "hsv_to_rgb", [hsv.T], {"axis": 0}, rgb.T
    yield "adjust_hue", [rgb], {"delta": -0.3}, by_pixel(lambda h, s, v: colorsys.hsv_to_rgb((h - 0.3) % 1, s, v), hsv)
    yield (
        "adjust_saturation",
        [rgb],
        {"factor": 1.5},
        by_pixel(lambda h, s, v: colorsys.hsv_to_rgb(h, min(1.5 * s, 1), v), hsv),
    )
    for op, axes in {"adjust_contrast": (0, 1, 2), "adjust_contrast_v2": (1, 2)}.items():
        yield op, [rgb], {"factor": 1.5}, 1.5 * rgb - 0.5 * rgb.mean(axes, keepdims=True)
    yield "rgb_to_grs", [rgb], {}, rgb @ [[0.2989], [0.587], [0.114]]
    # TensorFlow's matrices, of which ND4J shortens one element.
    luma = [0.299, 0.587, 0.114]
    matrices = {
        "rgb_to_yiq": [luma, [0.59590059, -0.27455667, -0.32134392], [0.2115, -0.52273617, 0.31119955]],
        "rgb_to_yuv": [luma, [-0.14714119, -0.28886916, 0.43601035], [0.61497538, -0.51496512, -0.10001026]],
        "yiq_to_rgb": [[1, 0.95598634, 0.6208248], [1, -0.27201283, -0.64720424], [1, -1.10674021, 1.70423049]],
        "yuv_to_rgb": [[1, 0, 1.13988303], [1, -0.394642334, -0.58062185], [1, 2.03206185, 0]],
    }
    for op, matrix in matrices.items():
        yield op, [rgb], {}, rgb @ np.transpose(matrix)


def keys(x, a):
    return np.select([x < 1, x < 2], [(a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4)])


def filtered(image, size, kernel, antialias=False):
    for axis, new in zip((1, 2), size, strict=True):
        scale = image.shape[axis] / new
        gaps = np.arange(image.shape[axis]) + 0.5 - (np.arange(new)[:, None] + 0.5) * scale
        weights = kernel(abs(gaps) / (max(scale, 1) if antialias else 1))
        image = np.moveaxis(np.tensordot(weights / weights.sum(1, keepdims=True), image, [1, axis]), 0, axis)
    return image


def resizing_cases():
    image, size = normal(2, 4, 10, 3), {"size": [8, 4]}
    factors = [1, 2, 0.4, 1]
    corners = ndimage.zoom(image, factors, order=1)
    yield "resize_bilinear", [image], {**size, "align_corners": True}, corners
    yield "resize_images", [image], {**size, "align_corners": True}, np.float32(corners)
    centres = ndimage.zoom(image, factors, order=1, mode="nearest", grid_mode=True)
    yield "resize_bilinear", [image], {**size, "half_pixel_centers": True}, centres
    yield "image_resize", [image], size, np.float32(centres)
    # ND4J rounds the width of 4.5 up.
    yield "image_resize", [np.ones([1, 4, 6, 1])], {"size": [3, 8], "keep_aspect": True}, np.ones([1, 3, 5, 1], "f")
    yield "resize_nearest_neighbor", [image], size, image.repeat(2, 1)[:, :, [0, 2, 5, 7]]
    yield "resize_area", [image], size, np.float32(image.repeat(2, 1).repeat(2, 2).reshape(2, 8, 4, 5, 3).mean(3))
    yield (
        "resize_bicubic",
        [image],
        {**size, "half_pixel_centers": True},
        np.float32(filtered(image, size["size"], lambda x: keys(x, -0.5))),
    )
    kernels = {
        0: lambda x: (1 - x).clip(0), 2: lambda x: keys(x, -0.5), 4: lambda x: np.exp(-2 * x * x) * (x < 1.5),
        5: lambda x: np.sinc(x) * np.sinc(x / 3) * (x < 3), 6: lambda x: np.sinc(x) * np.sinc(x / 5) * (x < 5),
        7: lambda x: np.select([x < 1, x < 2], [21 * x**3 - 36 * x**2 + 16, -7 * x**3 + 36 * x**2 - 60 * x + 32]),
    }  # fmt: skip
    for method, kernel in kernels.items():
        yield (
            "image_resize",
            [image],
            {"size": [7, 4], "method": method, "antialias": True},
            np.float32(filtered(image, [7, 4], kernel, True)),
        )

    boxes, owners = np.array([[0.1, 0.2, 0.9, 0.7], [0.8, -0.3, 0.2, 0.6]]), np.int32([1, 0])
    for method, order in enumerate([1, 0]):
        crops = [
            ndimage.map_coordinates(
                image[owner],
                np.meshgrid(np.linspace(top, bottom, 4) * 3, np.linspace(left, right, 5) * 9, range(3), indexing="ij"),
                order=order, cval=7,
            )
            for (top, left, bottom, right), owner in zip(boxes, owners, strict=True)
        ]  # fmt: skip
        yield (
            "crop_and_resize",
            [image, boxes, owners],
            {"size": [4, 5], "method": method, "outside": 7},
            np.array(crops),
        )


def box_cases():
    corners, scores = between(0, 2, 12, 2), between(0, 1, 12)
    boxes = np.hstack([corners, corners + 2])
    shared = (2 - abs(corners[:, None] - corners)).prod(2)
    overlaps, kept = shared / (8 - shared), []
    for box in np.argsort(-scores):
        kept += [box] if scores[box] > 0.1 and (overlaps[box, kept] <= 0.4).all() else []
    settings = {"most": 9, "overlap_threshold": 0.4, "score_threshold": 0.1}
    for ending, first in {"": boxes, "_v3": boxes, "_overlaps": overlaps}.items():
        yield f"non_max_suppression{ending}", [first, scores], settings, np.int32(kept)

    image, colours = normal(1, 9, 9, 3), normal(2, 3)
    edges, drawn = np.array([[1, 1, 5, 4], [0, 3, 8, 7], [4, 0, 6, 2]]), image.copy()
    for (top, left, bottom, right), colour in zip(edges, itertools.cycle(colours)):
        drawn[0, [top, bottom], left : right + 1] = drawn[0, top : bottom + 1, [left, right]] = colour
    yield "draw_bounding_boxes", [image, edges[None] / 8, colours], {}, drawn


def cases():
    for family in (convolution_cases, patch_cases, colour_cases, resizing_cases, box_cases):
        yield from family()
