"""The quantised core ops, and the Fourier transform."""

import numpy as np
from scipy import signal

random = np.random.default_rng(5)


def codes(*shape, high=256):
    return random.integers(0, high, shape).astype(np.uint8)


def nibbles(packed):
    return np.stack([packed & 15, packed >> 4], -1).reshape(len(packed), -1).astype(np.int32)


def cases():
    packed, scales, zeros = codes(5, 8), random.uniform(0.05, 0.1, [5, 2]), codes(5, 2, high=16)
    weights = (nibbles(packed) - zeros.repeat(8, 1)) * scales.repeat(8, 1)
    blocks = {"block_size": 8, "bits": 4}
    yield "dequantize", [packed, scales, zeros], blocks, weights
    yield (
        "dequantize",
        [packed, scales[:, 0], zeros[:, 0]],
        {"axis": 0},
        (packed - zeros[:, :1].astype(int)) * scales[:, :1],
    )
    rows = np.array([[4, -5], [2, 2]])
    yield "quantized_gather", [packed, rows, scales, zeros], blocks, weights[rows]

    x, a, b, b_zeros = random.normal(size=[3, 16]), codes(3, 300), codes(300, 5), codes(5)
    yield "quantized_matmul", [x, packed, None, zeros, scales], blocks | {"transpose_b": True}, x @ weights.T
    yield (
        "quantized_matmul",
        [a, b, np.uint8(7), b_zeros],
        {},
        (a.astype(np.int32) - 7) @ (b.astype(np.int32) - b_zeros),
    )

    images, filters = codes(2, 3, 6, 5), codes(4, 3, 3, 2)
    planes = [
        [signal.correlate(each.astype(np.int32) - 9, one.astype(np.int32), "valid", "direct")[0] for one in filters]
        for each in images
    ]
    yield "quantized_conv", [images, filters, np.uint8(9)], {}, np.int32(planes)

    for length in (12, 17):
        pairs = random.normal(size=[3, length, 2])
        for inverse, spectrum in (
            (False, np.fft.fft(pairs @ [1, 1j])),
            (True, np.fft.ifft(pairs @ [1, 1j], norm="forward")),
        ):
            yield "fft", [pairs], {"inverse": inverse}, np.stack([spectrum.real, spectrum.imag], -1)
