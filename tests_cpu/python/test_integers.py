"""Integers that float32 or float64 cannot hold stay exact, even on their way to a result that is a float."""

import operator

import numpy as np
import pytest

import ndgraph
from ndgraph import ops

PAST_FLOAT32, PAST_FLOAT64 = 2**24 + 1, 2**60 + 1
LARGE = [np.int32([PAST_FLOAT32, PAST_FLOAT32 + 2]), np.int64([PAST_FLOAT64, PAST_FLOAT64 + 2]),
         np.uint64([2**64 - 3, 2**64 - 1])]  # fmt: skip
COMPARISONS = {
    ("equals", "equals_scalar"): operator.eq, ("not_equals", "notequals_scalar"): operator.ne,
    ("less", "lessthan_scalar"): operator.lt, ("less_equal", "lessthanorequal_scalar"): operator.le,
    ("greater", "greaterthan_scalar"): operator.gt, ("greater_equal", "greaterthanorequal_scalar"): operator.ge,
}  # fmt: skip
each_large = pytest.mark.parametrize("x", LARGE, ids=[each.dtype.name for each in LARGE])


@pytest.mark.parametrize("names", COMPARISONS, ids=operator.itemgetter(0))
def test_comparisons_are_pythons(names, device):
    general, with_scalar, compare = getattr(ops, names[0]), getattr(ops, names[1]), COMPARISONS[names]
    arrays = [*LARGE, np.int8([-1, 2]), np.float32([2**24, 2]), np.float16([2048, 2]), np.int16([2049, 2])]
    for x in arrays:
        for y in arrays:
            expected = [compare(a, b) for a, b in zip(x.tolist(), y.tolist(), strict=True)]
            assert general(x, y, device=device).tolist() == expected, (x, y)
        for number in (2**24 + 0.5, 2 + 1e-9, -1, PAST_FLOAT64) if x.dtype.kind != "f" else ():
            expected = [compare(each, number) for each in x.tolist()]
            assert with_scalar(x, scalar=number, device=device).tolist() == expected, (x, number)


@each_large
def test_neighbours_are_told_apart(x, device):
    y, first = x - 1, int(x[0]) if x.dtype.kind == "i" else 0
    assert not np.any(ops.eps(x, y, device=device))
    assert not np.any(ops.match_condition_transform(x, y, mode=0, device=device))
    assert not np.any(ops.eps_scalar(x, scalar=first - 1, device=device))
    assert ops.match_condition(x, compare=first - 1, mode=0, device=device).item() == 0
    distances = {"manhattan": 2, "euclidean": 2**0.5, "hammingdistance": 1, "equals_with_eps": 0}
    for op, expected in distances.items():
        assert getattr(ops, op)(y, x, device=device).item() == pytest.approx(expected)
    np.testing.assert_allclose(ops.RelativeError(x, y, device=device), 0.5 / x.astype(float), 1e-6)


@each_large
def test_elements_that_stay_are_not_rounded(x, device):
    for result in (
        ops.clipbyvalue(x, low=-np.inf, high=np.inf, device=device),
        ops.clipbyvalue(x, low=-1e30, high=1e30, device=device),
        ops.cas(x, compare=0.5, mode=2, replacement=1.5, device=device),
        ops.car(x, np.float32([1, 2]), compare=0.5, mode=2, device=device),
        ops.cumsum(x[:, None], axis=1, device=device).reshape(-1),
        ops.max_pool(x[None, None], window=1, device=device).reshape(-1),
        ops.segment_max(x, [0, 1], device=device),
    ):
        np.testing.assert_array_equal(result, x, strict=True)


def test_numbers_that_fill_are_not_rounded(device):
    assert ops.pad(np.int64([1]), paddings=[0, 1], value=PAST_FLOAT64, device=device).tolist() == [1, PAST_FLOAT64]
    assert ops.fill_as(np.int64([1]), value=PAST_FLOAT64, device=device).tolist() == [PAST_FLOAT64]
    assert ops.range(start=PAST_FLOAT64, limit=PAST_FLOAT64 + 1, device=device).tolist() == [PAST_FLOAT64]


def test_what_cancels_in_a_mean_leaves_the_rest(device):
    x = np.int32([PAST_FLOAT32, -(2**24), 2])
    assert ops.reduce_mean(x, device=device).item() == 1
    assert ops.segment_mean(x, [0, 0, 0], device=device).tolist() == [1]
    assert ops.mergeavg(*x[:, None], device=device).tolist() == [1]
    assert ops.reduce_dot(x, np.ones_like(x), device=device).item() == 3
    assert ops.sufficient_statistics(x[:1], np.int32(2**24), axes=[0], device=device)[1].item() == 1


def test_equal_fractions_are_their_own_mean(device):
    x = np.linspace(0.1, 9, 50, dtype=np.float32)[:, None].repeat(768, 1)
    mean, variance = ops.moments(x, axes=[1], device=device)
    assert (mean.tolist(), variance.tolist()) == (x[:, 0].tolist(), [0] * 50)


def test_the_nearest_remainder_of_integers(device):
    x = [*range(-9, 10), PAST_FLOAT64, PAST_FLOAT64 + 1, -PAST_FLOAT64 - 5]
    for y in (-4, 3, 4):
        # Of two multiples that are as near, the even one is taken.
        nearest = [min(a // y, a // y + 1, key=lambda n, a=a, y=y: (abs(a - n * y), n % 2)) for a in x]
        expected = [a - n * y for a, n in zip(x, nearest, strict=True)]
        assert ops.remainder(np.int64(x), np.int64(y), device=device).tolist() == expected
        assert ops.remainder_scalar(np.int64(x), scalar=y, device=device).tolist() == expected


def test_every_digit_is_printed(capfd):
    ops.print_variable(np.int64([PAST_FLOAT64]))
    assert str(PAST_FLOAT64) in capfd.readouterr().out


@pytest.mark.parametrize("label", [-100, -1, 1000])
def test_a_label_that_is_no_class_is_named(label, device):
    with pytest.raises(ndgraph.Error, match=f"labels.* {label} is out of range for an axis of size 1000"):
        ops.sparse_softmax_cross_entropy_loss_with_logits([3, label], np.zeros([2, 1000]), device=device)
