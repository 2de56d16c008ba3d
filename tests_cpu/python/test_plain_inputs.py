"""Python's own numbers and lists, as the inputs of ops and graphs."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import ndgraph
from ndgraph import Builder, ops

# The array's dtype, the number, and the dtype that they meet in.
MEETINGS = [
    (np.uint8, 1, np.uint8),
    (np.uint8, 256, np.int64),
    (np.uint8, -1, np.int64),
    (np.int8, -128, np.int8),
    (np.int32, 2**40, np.int64),
    (np.int64, 2**53 + 1, np.int64),
    (np.uint64, 2**63 + 1, np.uint64),
    (np.int32, 2.0, np.float32),
    (np.bool_, 3, np.int64),
    (np.float16, 0.1, np.float16),
    (np.float16, 65504, np.float16),
    (np.float16, -np.inf, np.float16),
    (np.float16, 1e5, np.float32),
    (np.float32, 10**20, np.float32),
    (np.float32, 1e300, np.float64),
    (np.float64, 0.1, np.float64),
]


def only_result(graph, **feeds):
    (result,) = graph.run(feeds).values()
    return result


def eagerly(function, x, device):
    function(ndgraph.asarray(x, device=device))  # The second call is a prepared one.
    return function(ndgraph.asarray(x, device=device))


def from_numpy(function, x, device):
    return function(x)


def in_a_graph(function, x, device):
    builder = Builder()
    return only_result(builder.build(function(builder.placeholder("x", [None], x.dtype)), device=device), x=x)


def in_a_users_op(function, x, device):
    return ndgraph.op(lambda x: function(x), name="with_a_number", replace=True)(x, device=device)


def before_the_dtype_is_known(function, x, device):
    untyped = [helper.make_tensor_value_info(name, TensorProto.UNDEFINED, None) for name in "xy"]
    model = helper.make_model(helper.make_graph([helper.make_node("Identity", "x", "y")], "", untyped[:1], untyped[1:]))
    builder = Builder(ndgraph.load(model.SerializeToString()))
    assert builder["y"].dtype is None
    return only_result(builder.build(function(builder["y"]), device=device), x=x)


@pytest.mark.parametrize("way", [eagerly, from_numpy, in_a_graph, in_a_users_op, before_the_dtype_is_known])
@pytest.mark.parametrize(("dtype", "number", "met"), MEETINGS)
def test_a_number_has_one_rule(way, dtype, number, met, device):
    x = np.array([0, 1], dtype)
    typed = np.array(number, met)
    np.testing.assert_array_equal(way(lambda x: ops.add(x, number), x, device), x.astype(met) + typed, strict=True)
    np.testing.assert_array_equal(way(lambda x: ops.less(number, x), x, device), typed < x.astype(met), strict=True)


def test_a_number_that_waits_for_a_dtype_is_differentiated(device):
    def slope(x):
        return x.builder.gradients(x * 0.1, x)

    assert before_the_dtype_is_known(slope, np.float64([3]), device).tolist() == [0.1]


def test_numbers_that_are_equal_as_keys_stay_apart(device):
    x = ndgraph.asarray(np.float32([1]), device=device)
    assert [(x / zero).item() for zero in (0.0, -0.0, 0, -0.0)] == [np.inf, -np.inf, np.inf, -np.inf]


def test_an_index_stays_an_integer_in_nd4js_order_too():
    x = np.float16([5, 6])
    assert ndgraph.execute("gather", [x, 1])[0].item() == 6
    assert ndgraph.execute("subtract", [1, x])[0].dtype == np.float16


def test_an_integer_past_float64_is_an_error():
    with pytest.raises(ndgraph.Error, match="range of float64"):
        ndgraph.asarray([1.0]) * 10**400


A, B = np.arange(6, dtype=np.float32).reshape(2, 3), np.full([2, 3], 7, np.float32)


@pytest.mark.parametrize(
    "join",
    [
        lambda a, b: ops.concat([a, b], axis=0),
        lambda a, b: ops.concat((a, b), axis=0),
        lambda a, b: ops.concat([a, B.tolist()], axis=0),
        lambda a, b: ops.concat([A, b], axis=0),
        lambda a, b: ops.concat([a], [b], axis=0),
        lambda a, b: ops.concat(**{ndgraph._calls.declaration("concat")["inputs"][0]["name"]: [a, b]}, axis=0),
        lambda a, b: ndgraph.op(lambda *xs: ops.concat(xs, axis=0), name="joined", replace=True)([a, b]),
    ],
)
def test_a_list_of_arrays_is_a_variadic_ops_inputs(join, device):
    expected = np.concatenate([A, B])
    np.testing.assert_array_equal(join(A, B), expected)
    np.testing.assert_array_equal(join(*(ndgraph.asarray(each, device=device) for each in (A, B))), expected)
    builder = Builder()
    joined = join(builder.placeholder("a", [2, 3]), builder.placeholder("b", [2, 3]))
    np.testing.assert_array_equal(only_result(builder.build(joined, device=device), a=A, b=B), expected)


def test_a_list_of_arrays_in_the_other_ways_of_calling():
    np.testing.assert_array_equal(ndgraph.execute("stack", [[A, B]], iargs=[1])[0], np.stack([A, B], 1))
    assert Builder().call("concat", [A, B], axis=1).shape == (2, 6)
    assert [each.shape for each in ndgraph.vjp(ops.concat, [[A, B[:1]]], axis=0)] == [(2, 3), (1, 3)]
    with pytest.raises(ndgraph.Error, match="concat: expected no number after a list of arrays, got 0"):
        ops.concat([A[0], B[0]], 0)


def test_a_list_of_numbers_is_one_array():
    assert ops.concat([1, 2], [np.int64(3)], axis=0).tolist() == [1, 2, 3]
    assert ops.concat([[1], [2]], axis=0).tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("dtype", "feed"),
    [(np.int64, [2**53 + 1, 2.0]), (np.uint64, [[2**63 + 1], [1]]), (np.int64, [np.int64(2**53 + 1), np.uint64(1)])],
)
def test_a_list_of_whole_numbers_is_fed_exactly(dtype, feed):
    builder = Builder()
    graph = builder.build(ops.identity(builder.placeholder("x", None, dtype)))
    assert only_result(graph, x=feed).tolist() == np.array(feed, object).tolist()


def test_a_fed_integer_past_64_bits_is_named():
    builder = Builder()
    graph = builder.build(ops.identity(builder.placeholder("x", None, np.int64)))
    with pytest.raises(ndgraph.Error, match=rf"input 'x': .*{-(2**63) - 1}"):
        graph.run({"x": -(2**63) - 1})


@pytest.mark.parametrize(("value", "shown"), [(2**32 + 5, "4294967301"), ([1, 0.5], "0.5"), (np.nan, "nan")])
def test_no_constant_or_kernels_result_is_cut(value, shown, device):
    with pytest.raises(ndgraph.Error, match=f"value: .*int32.* {shown}"):
        Builder().constant(value, np.int32)
    declare = ndgraph.kernel(shapes=lambda x: ndgraph.ArrayType(x.shape, np.int32), name="as_int32", replace=True)
    as_int32 = declare(lambda x: x)
    assert as_int32([2.0], device=device).tolist() == [2]
    with pytest.raises(ndgraph.Error, match=f"as_int32: result 0: .*int32.* {shown}"):
        as_int32(value, device=device)
