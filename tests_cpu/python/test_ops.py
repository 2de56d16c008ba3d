import itertools
import json

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import ndgraph
from ndgraph import ops
from references import CASES

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
HALVES = [np.float16, ml_dtypes.bfloat16]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-11)])
@pytest.mark.parametrize(("op", "inputs", "attributes", "expected"), CASES, ids=[case[0] for case in CASES])
def test_op_matches_its_reference(op, inputs, attributes, expected, dtype, tolerance, device):
    has_reals = any(np.asarray(each).dtype == np.float64 for each in inputs)
    inputs = [each.astype(dtype) if np.asarray(each).dtype == np.float64 else each for each in inputs]
    results = getattr(ops, op)(*inputs, **attributes, device=device)
    pairs = zip(results, expected, strict=True) if isinstance(expected, list) else [(results, expected)]
    for result, reference in pairs:
        reference = np.asarray(reference)
        is_real = reference.dtype == np.float64 and has_reals
        assert (np.asarray(result).dtype, result.shape) == (dtype if is_real else reference.dtype, reference.shape)
        if reference.dtype == np.float64:
            np.testing.assert_allclose(
                result, reference, tolerance, tolerance * np.fmin(np.abs(reference).max(initial=0), 10)
            )
        elif reference.dtype == np.float32 and has_reals:
            np.testing.assert_allclose(result, reference, 2e-5, 2e-5)
        else:
            np.testing.assert_array_equal(result, reference)


def test_every_op_that_is_not_random_has_a_reference():
    built_in = [op for op in json.loads(ndgraph._native.describe_ops()) if op["one_result"] is not None]
    declared = {op["name"] for op in built_in if op["behaviour"] != "random" and op["kind"] not in ("list", "sparse")}
    tested_apart = {"get_seed", "set_seed", "print_variable"} | {
        op for op in declared if op.endswith(("_bp", "_grad", "Bp"))
    }
    assert declared - tested_apart == {case[0] for case in CASES}


@pytest.mark.parametrize(("dtype", "ulps"), [(np.float32, 4), (np.float64, 8)])
@pytest.mark.parametrize(
    ("op", "reference"),
    [("exp", np.exp), ("expm1", np.expm1), ("log", np.log), ("log1p", np.log1p), ("tanh", np.tanh),
     ("erf", special.erf), ("sin", np.sin), ("cos", np.cos)],
)  # fmt: skip
def test_transcendentals_are_accurate_over_the_whole_range(op, reference, dtype, ulps, device):
    limits = np.finfo(dtype)
    with np.errstate(all="ignore"):
        magnitudes = np.exp(np.linspace(np.log(float(limits.smallest_subnormal)), np.log(float(limits.max)), 20001))
        x = np.concatenate(
            [magnitudes, -magnitudes, np.linspace(-750, 750, 20001), [np.nan, np.inf, -np.inf, 0, -1]]
        ).astype(dtype)
        expected = reference(x.astype(np.float64)).astype(dtype)
    floor = limits.eps if op in ("sin", "cos") else limits.smallest_normal
    np.testing.assert_allclose(getattr(ops, op)(x, device=device), expected, ulps * limits.eps, floor)


@pytest.mark.parametrize(("dtype", "margin"), [(np.float16, 8), (np.float32, 30), (np.float64, 60)])
def test_log_softmax_keeps_a_probability_near_one(dtype, margin, device):
    result = ops.log_softmax(np.array([0, -margin], dtype), device=device).numpy()
    np.testing.assert_allclose(result[0], -np.log1p(np.exp(-margin)), 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_never_trap(dtype, device):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.min + 1, 0, 1, 2, 7, limits.max - 1, limits.max], dtype)
    y = np.append(x, ~dtype(0))[:, None]
    references = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "floordiv": np.floor_divide,
                  "floormod": np.mod, "maximum": np.maximum, "less": np.less}  # fmt: skip
    with np.errstate(all="ignore"):
        for op, reference in references.items():
            np.testing.assert_array_equal(getattr(ops, op)(x, y, device=device), reference(x, y), op, strict=True)
        np.testing.assert_array_equal(ops.pow(x, scalar=3, device=device), x**3, strict=True)
        assert ops.reduce_sum(x, device=device).item() == x.sum(dtype=dtype)


@pytest.mark.parametrize("half", HALVES)
def test_every_half_converts_exactly_and_others_round_to_the_nearest(half, device):
    every = np.arange(2**16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        np.testing.assert_array_equal(ops.cast(every, dtype=np.float64, device=device), wide)
        ties = ((wide[:-1].astype(np.float64) + wide[1:]) / 2).astype(np.float32)
        for x in (wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), wide * 1.3):
            np.testing.assert_array_equal(
                ops.cast(x, dtype=half, device=device).numpy().astype("f"), x.astype(half).astype("f")
            )


def test_float64_is_rounded_to_float16_once(device):
    just_past_a_tie = np.array([1 + 2**-11 + 2**-40])
    assert ops.cast(just_past_a_tie, dtype=np.float16, device=device).item() == 1 + 2**-10


@pytest.mark.parametrize("dtype", INTEGERS)
def test_floats_saturate_when_they_become_integers(dtype, device):
    limits = np.iinfo(dtype)
    x = np.float32([np.nan, np.inf, -np.inf, 1e30, -1e30, 2.9, -0.9])
    assert ops.cast(x, dtype=dtype, device=device).tolist() == [0, limits.max, limits.min, limits.max, limits.min, 2, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64, np.uint64])
@pytest.mark.parametrize("length", [5, 100, 3000])
def test_ranking_is_stable_for_any_count_with_nan_as_the_largest(length, dtype, device):
    x = np.random.default_rng(length).integers(-100, 100, [3, length]).astype(dtype)
    if x.dtype.kind == "f":
        x[1, ::7], x[1, 1::9], x[2, 2:] = np.nan, -0.0, np.nan
    ranks = np.unique(x, return_inverse=True)[1]
    for count, descending in itertools.product({1, 3, length // 3, length}, [False, True]):
        expected = np.argsort(-ranks if descending else ranks, stable=True)[:, :count]
        np.testing.assert_array_equal(ops.argsort(x, count=count, descending=descending, device=device), expected)


def test_wide_updates_of_one_slice_are_applied_in_order_by_many_threads(device):
    places, updates = np.arange(6000) * 7 % 101, np.arange(6000.0).repeat(40).reshape(-1, 40)
    expected = np.zeros([101, 40])
    expected[places] = updates
    np.testing.assert_array_equal(ops.scatter_upd(0 * expected, places, updates, device=device), expected)


def test_python_numbers_take_the_arrays_type():
    assert ops.add(np.float16([1]), 2.5).dtype == np.float16
    assert ops.add(np.int8([1]), 2).dtype == np.int8
    assert ops.add(np.int8([1]), 2.5).tolist() == [3.5]
    assert ops.add(np.int8([1]), 1000).tolist() == [1001]
    assert ops.gather(np.float32([5, 6]), 1).item() == 6


def test_text_passes_through_the_ops_that_only_move_elements():
    words = np.array([["a", "naïve"], ["", "日本語" * 9]])
    assert ops.concat(ops.transpose(words), ops.gather(words, [1])).tolist() == [*words.T.tolist(), words[1].tolist()]
    with pytest.raises(ndgraph.Error, match="add: input 'x': expected a numeric or boolean type, got utf8"):
        ops.add(words, words)


def test_print_variable_prints(capfd, device):
    assert ndgraph.execute("print_variable", [np.float32([[1, 2.5]]), np.array("x is")], device=device)[0].item() == 0
    assert capfd.readouterr().out == "x is float32[1, 2] [1, 2.5]\n"


def test_execute_takes_nd4js_positional_arguments(device):
    x, weights = np.ones([1, 3, 3, 2], "f"), np.ones([2, 2, 2, 1], "f")
    (result,) = ndgraph.execute("conv2d", [x, weights], iargs=[2, 2, 2, 2, 0, 0, 1, 1, 1, 1], device=device)
    assert result.numpy().squeeze().tolist() == [[8, 4], [4, 2]]
    assert ndgraph.execute("concat", [x, x, np.int32(-1)], bargs=[True])[0].shape == (1, 3, 3, 4)
    assert ndgraph.execute("reshape", [x], iargs=[-99, 9, -1])[0].shape == (9, 2)
    assert ndgraph.execute("mergemaxindex", [x, x], iargs=[10])[0].dtype == np.int64
    assert ndgraph.execute("cast", [x], dargs=[np.uint8])[0].dtype == np.uint8
    assert ndgraph.execute("bincount", [[0, 2, 2], 4, [1.0, 2, 3]])[0].tolist() == [1, 0, 5, 0]
    assert len(ndgraph.execute("split", [np.int32(1), x], iargs=[3])) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.add(x, x.T), r"add: the shapes \[2, 3\] and \[3, 2\] do not broadcast"),
        (lambda x: ops.mergemax(x, x, x[0]), r"mergemax: input 'arrays\[2\]': expected the shape \[2, 3\], got \[3\]"),
        (lambda x: ops.mergemax(), "is missing"),
        (lambda x: ops.matmul(x, x), "3 columns against 2 rows"),
        (lambda x: ops.softmax(x, axis=2), "softmax: axis: expected -2 to 1, got 2"),
        (lambda x: ops.softmax(x, axis=0.5), "attribute 'axis': expected int, got 0.5"),
        (lambda x: ops.softmax(x, axes=0), r"unknown attribute 'axes'; the attributes are \[axis\]"),
        (lambda x: ops.softmax(x, device="gpu"), "gpu"),
        (lambda x: ops.argmax(x[:0]), "empty"),
        (lambda x: ops.neg(x.astype(complex)), "complex128 is not supported"),
        (lambda x: ops.neg([[1], [2, 3]]), "cannot use a list as an array"),
        (lambda x: ops.neg(x, out=np.broadcast_to(x, x.shape)), "read-only"),
        (lambda x: ops.fill(shape=[2**40, 2**40], value=1), "fill: "),
        (lambda x: ops.no_such_op(x), "unknown op 'no_such_op'"),
        (lambda x: ndgraph.execute("no_such_op", [x]), "unknown op 'no_such_op'"),
        (lambda x: ndgraph.execute("softmax", [x], iargs=["last"]), "iargs: expected an integer"),
    ],
)
def test_a_bad_call_names_its_cause(call, message):
    with pytest.raises(ndgraph.Error, match=message):
        call(np.ones([2, 3], "f"))
