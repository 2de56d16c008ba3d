import operator

import numpy as np
import pytest

import ndgraph
from bad_files import EXAMPLE
from ndgraph import ops

BLOCK = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)


def both_ways(function, array, device):
    """The function's result on an NDArray, and in a graph in which the first size may vary."""
    yield function(ndgraph.asarray(array, device=device))
    builder = ndgraph.Builder()
    result = function(builder.placeholder("x", [None, *array.shape[1:]], array.dtype))
    yield builder.build(result, device=device).run({"x": array})[result.name]


@pytest.mark.parametrize(
    "key",
    [1, -1, np.s_[:], np.s_[..., 2], np.s_[1, ::-1], np.s_[:, 1:, None, -3:9:2], np.s_[None, ..., None], np.s_[:, 5:],
     np.s_[0, 1, 2, np.int64(3)], np.s_[..., 3:0:-2], [1, 0, -1], np.s_[:, [[0], [2]]], np.s_[..., [4, 4], :1][:2],
     np.s_[:, [0, 2], [[1], [3]]], np.s_[[0, 1], :, [1, 3]], np.s_[0, :, [1, 3]], np.s_[:, 1, [1, 3]],
     np.s_[None, [], 1:], np.s_[::-1, None, ..., -2::-1, 1],
     BLOCK[:, :, 0, 0] > 30, np.s_[..., BLOCK[0, 0] % 3 == 0], np.s_[:, None, [True, False, True], ..., 1]],
    ids=lambda key: " ".join(repr(key).split())[:40],
)  # fmt: skip
def test_indexing_is_numpys(key, device):
    for result in both_ways(lambda x: x[key], BLOCK, device):
        np.testing.assert_array_equal(result, BLOCK[key], strict=True)


def test_a_computed_mask_or_index(device):
    for function in (lambda x: x[x % 7 == 0], lambda x: x[:, (x[0, :, 0, 0] // 30).astype(np.int32)]):
        for result in both_ways(function, BLOCK, device):
            np.testing.assert_array_equal(result, function(BLOCK), strict=True)


@pytest.mark.parametrize(
    ("key", "message"),
    [(1.5, "expected integers"), ((0,) * 5, "at most 4 indices"), ((..., ...), "at most one"), (np.s_[::0], "step"),
     (np.s_[:, 3], "size 3, and so no element 3"), (np.ones(7, bool), r"mask of the shape \[2\], got \[7\]")],
)  # fmt: skip
def test_bad_indices(key, message):
    with pytest.raises(ndgraph.Error, match=message):
        ndgraph.asarray(BLOCK)[key]


@pytest.mark.parametrize("name", "add sub mul truediv floordiv mod pow lt le gt ge eq ne".split())  # noqa: SIM905
def test_operators_are_numpys(name, device):
    apply, x = getattr(operator, name), np.float32([[0.5, 2, 3], [4, 1.5, 2]])
    for function in (
        lambda a: apply(a, 2),
        lambda a: apply(2.5, a),
        lambda a: apply(x[0], a),
        lambda a: apply(a, a[::-1]),
    ):
        for result in both_ways(function, x, device):
            np.testing.assert_allclose(np.asarray(result), function(x), 1e-6, strict=True)


def test_other_operators_and_methods(device):
    x = np.int32([[1, -2, 3], [4, 5, -6]])
    for function in (lambda a: -abs(a) @ a.T, lambda a: ~(a > 1) & (a < 0) | (a == 5), lambda a: ~a ^ 6 & a,
                     lambda a: a.reshape(3, -1).transpose(1, 0).astype(np.int8)):  # fmt: skip
        for result in both_ways(function, x, device):
            np.testing.assert_array_equal(result, function(x), strict=True)


def test_shapes_are_known_as_far_as_they_can_be():
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, 3, 8, 8])
    y = ops.conv2d(x, builder.variable("w", np.ones([3, 3, 3, 5]), np.float32), name="features")
    assert repr(y) == "Symbol('features', float32[?, 5, 6, 6])"
    assert y.reshape(-1, 180).shape == (None, 180)
    assert [each.shape for each in ops.split(y, count=2, axis=2)] == [(None, 5, 3, 6)] * 2
    assert (x + np.ones([7, 1, 1, 1])).dtype == np.float64
    anything = builder.placeholder("anything", dtype=np.float16)
    assert repr(ops.softmax(anything) > 0) == "Symbol('greater', bool[...])"
    assert len(ops.split(anything, count=7)) == 7


def test_mistakes_are_named_at_once_and_leave_the_builder_sound():
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, 4])
    inner = []
    builder.cond(True, lambda: inner.append(x + 1) or x, lambda: x)
    for mistake, message in [
        (lambda: x @ np.ones([5, 2], "f"), "matmul: .*4 columns against 5 rows"),
        (lambda: builder.placeholder("x"), "another value is named 'x'"),
        (lambda: builder.variable("n", [1, 2]), "expected a floating type, got int64"),
        (lambda: ops.relu(x, colour=1), "relu: unknown attribute 'colour'"),
        (lambda: x + ndgraph.Builder().placeholder("z"), "'z' belongs to another builder"),
        (lambda: inner[0] * 2, "used outside the branch or loop"),
        (lambda: builder.cond(x, lambda: x, lambda: x), "expected one bool"),
        (lambda: builder.cond(True, lambda: x, lambda: (x, x)), "expected 1 results, got 2"),
        (lambda: builder.while_loop(lambda i: i < 3, lambda i: i + 0.5, 0), "expected int64 for result 0, got float"),
        (lambda: builder.cond(True, lambda: builder["nothing"], lambda: x), "no value 'nothing'"),
        (lambda: bool(x > 0), "use Builder.cond"),
    ]:
        with pytest.raises(ndgraph.Error, match=message):
            mistake()
    assert builder.build({"y": x * 2}).run({"x": np.ones([1, 4])})["y"].tolist() == [[2] * 4]


def test_a_weight_is_copied_and_a_loaded_graph_can_be_extended():
    original = ndgraph.load(EXAMPLE)
    builder, offset = ndgraph.Builder(original), np.array(10)
    extended = builder.build({"shifted": builder["moon"] + offset})
    offset[...] = 0
    feeds = {"points": np.load(EXAMPLE.with_name("points.npy"))}
    np.testing.assert_array_equal(extended.run(feeds)["shifted"], original.run(feeds, "moon")["moon"].numpy() + 10)
