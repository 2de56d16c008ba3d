"""Sorts and prefix sums agree with NumPy's on both sides of each length at which the kernel changes."""

import numpy as np
import pytest

import ndgraph
from ndgraph import ops

random = np.random.default_rng(0)
SORTED = [(70, 64), (9, 65), (5, 129), (4, 500), (3, 1024), (3, 2048), (2, 4096), (3, 4097), (40, 9000), (1, 3_000_001)]
SCANNED = [
    ((1000, 12), 1),
    ((77, 13), 1),
    ((9, 33), 1),
    ((9, 161), 1),
    ((5, 2048), 1),
    ((3, 2049), 1),
    ((7, 3841), 1),
    ((3, 6913), 1),
    ((2, 2_100_000), 1),
    ((127, 70), 0),
    ((300_001, 3), 0),
    ((3, 1000, 50), 1),
]


def elements(shape, dtype):
    """There are ties, both signs and every bit in use."""
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        values = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        special = np.array([limits.min, limits.max, 0], dtype)
    else:
        values = (random.standard_normal(shape) * 10.0 ** random.integers(-7, 3, shape)).astype(dtype)
        special = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0], dtype)
    return np.where(random.random(shape) < 0.1, random.choice(special, shape), values)


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "int64", "uint8"])
@pytest.mark.parametrize("shape", SORTED, ids=str)
def test_a_sort_is_stable(shape, dtype):
    x = elements(shape, dtype)
    np.testing.assert_array_equal(ops.argsort(x, device="cuda"), np.argsort(x, kind="stable"))
    descending = shape[1] - 1 - np.argsort(x[:, ::-1], kind="stable")[:, ::-1]
    for count in (3, min(shape[1] // 3, 1024), shape[1] // 2):
        np.testing.assert_array_equal(
            ops.argsort(x, descending=True, count=count, device="cuda"), descending[:, :count]
        )


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize(("shape", "axis"), SCANNED, ids=str)
def test_prefix_sums(shape, axis, dtype):
    x = random.integers(-1000, 1000, shape).astype(dtype)
    sums = np.cumsum(x, axis, np.int64)
    np.testing.assert_array_equal(ops.running_sum(x, axis=axis, device="cuda"), sums.astype(dtype))
    before = ops.running_sum(x, axis=axis, exclusive=True, device="cuda")
    np.testing.assert_array_equal(before, (sums - x.astype(np.int64)).astype(dtype))


def test_prefix_sums_repeat_to_the_bit():
    x = random.standard_normal(20_000_000)
    on_gpu = ndgraph.asarray(x, device="cuda")
    first = np.asarray(ops.running_sum(on_gpu))
    np.testing.assert_allclose(first, np.cumsum(x), atol=1e-7)
    for _ in range(5):
        np.testing.assert_array_equal(ops.running_sum(on_gpu), first)
