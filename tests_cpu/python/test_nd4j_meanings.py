"""Calls whose meaning in ND4J is not the one that their names suggest."""

import os

import numpy as np
import pytest

import ndgraph
import real_nd4j
from differences import assert_near
from ndgraph import ops

random = np.random.default_rng(17)


def normal(*shape):
    return random.standard_normal(shape)


def hot(*shape):
    return np.eye(shape[-1], dtype=np.int32)[random.integers(shape[-1], size=shape[:-1])]


IMAGE, SIZE, SQUARE = normal(1, 4, 7, 2).astype(np.float32), np.int32([9, 5]), normal(4, 4)
RNN = [normal(3, 2, 4), normal(4, 2), normal(2, 2), normal(4), normal(2, 2), np.int32([0, 2])]
# Each is an op, its inputs, and then its iargs, targs and bargs.
CALLS = [
    ("Pow_bp", [np.array([-2.0, 3]), np.array([2.0, 0.5]), normal(2)]),
    ("Where", [np.array([[True, False, False, True]]), SQUARE, -SQUARE]),
    ("select", [np.array([[True, False], [False, True]]), SQUARE, -SQUARE]),
    ("boolean_or", [np.array([0.0, 1, 0]), np.array([0.0, 1, 1])]),
    ("choose", [np.array([[1.0, 5], [3, 0]]), np.array([2.0, 2, 2, 2, 9])], [3]),
    ("concat", [normal(), normal(2), normal()], [0]),
    ("diag", [normal(1, 3)]), ("diag", [normal(2, 1)]), ("diag", [normal()]), ("diag", [normal(2, 1, 1)]),
    ("dynamic_partition", [normal(4, 2), np.array([1.0, 0, 1, 1])], [2]),
    ("embedding_lookup", [*normal(5, 2, 2), np.int64([[4, 0], [1, 1]])], [0]),
    ("firas_sparse", [np.array([[3.5, 1, 1, 3, 3, -1, -2, 1, 1]])], [3, 1]),
    ("gather", [normal(2, 3, 2)], [1, 2]), ("gather", [normal(2, 3, 2)], [1, 2, 0]),
    ("histogram_fixed_width", [normal(9), np.array([[-1.0], [2]])], [4]),
    ("im2col", [normal(1, 2, 5, 4)], [3, 3, 1, 2, 0, 1, 1, 1, 1]),
    ("col2im", [normal(1, 2, 3, 3, 4, 4)], [1, 1, 0, 1, 4, 4, 1, 1, 1]),
    *(("image_resize", [IMAGE, SIZE], [1, places, rounding]) for places in range(3) for rounding in range(4)),
    *(("image_resize", [IMAGE, SIZE], [2, places], [-0.6], [False, False, excludes])
      for places in range(2) for excludes in (False, True)),
    ("image_resize", [IMAGE.astype(float), SIZE], [0]),
    ("resize_images", [IMAGE], [6, 3, 0], [], [False, True]),
    ("resize_area", [IMAGE.astype(float), SIZE]), ("resize_bicubic", [IMAGE.astype(float), SIZE]),
    ("invert_permutation", [np.array([[2.0, 0, 1]])]), ("ismax", [normal()], [0]),
    ("lin_space", [np.array(0.1), np.array(0.9), np.int32(4)]),
    ("range", [np.array(0.1), np.array(0.9), np.array(0.3)]), ("range", [np.int64(3)]),
    *(("prelu", [normal(2, 3, 3, 3), normal(3, 3)], [axis]) for axis in (-2, -1, 0, 1)),
    ("reshape", [np.zeros([6, 0, 2])], [-99, 0, -1, 3]),
    ("rgb_to_grs", [random.integers(-255, 255, [5, 3], np.int32)]), ("rgb_to_yiq", [100 * np.eye(3)]),
    *(("softmax_cross_entropy_loss", [normal(3, 4), weights, hot(3, 4)], [reduction], [0.2])
      for weights in (normal(), normal(1, 1), normal(3, 1), normal(1, 3)) for reduction in (0, 2)),
    ("softmax_cross_entropy_loss", [normal(2, 3, 4), normal(2, 3), hot(2, 3, 4)], [0], [0.2]),
    ("softmax_cross_entropy_loss_grad", [normal(3, 4), normal(3), hot(3, 4)], [1], [0.0]),
    ("split", [SQUARE, np.int32(1)], [2]), ("split", [np.int32(1), SQUARE], [2]),
    ("sru_bp", [normal(2, 3, 4), normal(9, 3), normal(1, 6), normal(2, 3), normal(2, 3, 4), normal(2, 3),
                normal(2, 3, 4), normal(2, 3)]),
    ("static_rnn", RNN), ("dynamic_rnn", RNN, [1]),
    ("toggle_bits", [np.int32([1, 2]), np.int32([[3]])]),
    ("top_k", [normal(2, 7)], [3], [], [False]), ("top_k", [normal(2, 7)], [3, 1]),
]  # fmt: skip


@pytest.fixture(scope="module")
def nd4j():
    if "NDGRAPH_ND4J_JARS" not in os.environ:
        pytest.skip("ND4J is absent; tools/dev.py installs it")
    process = real_nd4j.Nd4j()
    yield process
    process.close()


@pytest.mark.parametrize("call", CALLS, ids=[call[0] for call in CALLS])
def test_a_call_by_position_gives_nd4js_results(call, nd4j, device):
    theirs = nd4j(real_nd4j.execute, *call)
    for result, expected in zip(ndgraph.execute(*call, device=device), theirs, strict=True):
        np.testing.assert_allclose(result.numpy(), expected, 1e-5, 1e-5, strict=True)


def test_a_scalar_has_only_an_empty_slice():
    assert ops.strided_slice(np.float32(3), begin=[0], end=[0]).shape == (0,)
    with pytest.raises(ndgraph.Error, match="too many values"):
        ops.strided_slice(np.float32(3), begin=[0], end=[1])


def test_an_id_with_a_fraction_is_refused(device):
    with pytest.raises(ndgraph.Error, match="input 'ids': expected whole numbers"):
        ops.dynamic_partition(np.ones(2), np.array([0, 0.5]), device=device)


@pytest.mark.parametrize("optimize", [False, True])
def test_scalars_are_joined_in_a_graph_and_get_gradients(optimize, device):
    builder = ndgraph.Builder()
    a, b = builder.variable("a", np.array(2.0)), builder.variable("b", np.array([3.0, 4]))
    joined = ops.concat(a * builder.placeholder("x", [], np.float64), b, a)
    graph = builder.build({"y": joined}, losses=ops.reduce_sum(joined * [1.0, 2, 3, 4]))
    graph = ndgraph.load(graph.to_bytes(), device=device, optimize=optimize)
    assert graph.run({"x": np.array(5.0)}, ["y"])["y"].tolist() == [10, 3, 4, 2]
    assert {name: each.tolist() for name, each in graph.gradients({"x": np.array(5.0)}).items()} == {
        "a": 9,
        "b": [2, 3],
    }


@pytest.mark.parametrize(("attributes", "expected"), [({"index": 2}, SQUARE[2]), ({"index_list": [2]}, SQUARE[[2]])])
def test_a_saved_gather_of_one_index_keeps_its_rank(attributes, expected):
    builder = ndgraph.Builder()
    graph = builder.build({"y": ops.gather(builder.placeholder("x", [4, 4], np.float64), **attributes)})
    np.testing.assert_array_equal(ndgraph.load(graph.to_bytes()).run({"x": SQUARE})["y"].numpy(), expected, strict=True)


def test_a_product_with_a_beta_adds_to_its_output(device):
    a, b, c = normal(3, 4), normal(4, 2), normal(3, 2)
    assert_near(ops.matmul(a, b, c, alpha=2, beta=3, device=device), 2 * a @ b + 3 * c)
    assert_near(ops.matmul(a, b, beta=3, device=device), a @ b)
    for run in (
        lambda out: ops.matmul(a, b, alpha=2, beta=3, out=out, device=device),
        lambda out: ndgraph.execute("matmul", [a, b], targs=[2, 3], out=[out], device=device),
        lambda out: ndgraph.execute("batched_gemm", [np.array([2.0]), np.array([3.0]), a, b], out=[out], device=device),
    ):
        run(out := c.copy())
        assert_near(out, 2 * a @ b + 3 * c)


def test_a_beta_of_zero_does_not_read_the_output(device):
    a, outputs = normal(2, 2), np.full([2, 2, 2], np.nan)
    ops.matmul(a, a, out=outputs[0], device=device)
    ndgraph.execute("batched_gemm", [np.ones(1), np.zeros(1), a, a], out=[outputs[1]], device=device)
    assert_near(outputs, [a @ a] * 2)
