"""The gradient of a value that many nodes read, and of a node that reads many values."""

import numpy as np
import pytest
import scipy.sparse

import ndgraph
from differences import assert_near
from ndgraph import ops
from references import numbered

COUNT = 300
X = np.random.default_rng(3).standard_normal([COUNT, 256])
WEIGHTS = np.arange(1.0, COUNT + 1)
KEYS = {
    "rows": lambda i: i,
    "columns": lambda i: (slice(None), slice(i % 256, i % 256 + 1)),
    "reversed tiles": lambda i: (slice(i, i + 3), slice(None, None, -5)),
    "lookups": lambda i: np.array([i, -1, i]),
    "wide windows": lambda i: slice(i // 3, i // 3 + 50),
}


def sum_of_squares(pieces):
    return [ops.reduce_sum(piece * piece) * (weight / 2) for piece, weight in zip(pieces, WEIGHTS, strict=True)]


def expected_for(key):
    expected = np.zeros_like(X)
    for i, weight in enumerate(WEIGHTS):
        np.add.at(expected, key(i), weight * X[key(i)])
    return expected


def gradient_in_little_memory(cut, device, optimize):
    """A whole array for each piece would take 180 MB."""
    builder = ndgraph.Builder()
    graph = builder.build(
        losses=sum_of_squares(cut(builder.placeholder("x", X.shape, np.float64))), device=device, optimize=optimize
    )
    ndgraph.set_memory_cap(ndgraph.memory_use(device).live + (80 << 20), device)
    try:
        return graph.gradients({"x": X}, "x")["x"]
    finally:
        ndgraph.set_memory_cap(None, device)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("kind", KEYS)
def test_many_selections(kind, optimize, device):
    gradient = gradient_in_little_memory(lambda x: [x[KEYS[kind](i)] for i in range(COUNT)], device, optimize)
    assert_near(gradient, expected_for(KEYS[kind]))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    "cut", [ops.unstack, lambda x: ops.split(x, count=COUNT), lambda x: [x.T[:, i] for i in range(COUNT)]]
)
def test_one_op_that_cuts_many_pieces(cut, optimize, device):
    assert_near(gradient_in_little_memory(cut, device, optimize), X * WEIGHTS[:, None])


def test_a_loop_that_carries_its_sequence_does_not_stack_it(device):
    def step(i, total, rows):
        return i + 1, total + rows[i], rows

    def cut(x):
        _, total, rows = x.builder.while_loop(lambda i, *_: i < COUNT, step, [0, np.zeros(256), x])
        return [total, rows[0], *[total * 0] * (COUNT - 2)]

    expected = np.tile(X.sum(0), [COUNT, 1])
    expected[0] += 2 * X[0]
    assert_near(gradient_in_little_memory(cut, device, True), expected)


LOOKUPS = {
    "rows": lambda x, i: x[i],
    "columns": lambda x, i: x[:, i % 7],
    "repeats": lambda x, i: x[i * np.array([0, 1, 1])],
    "cells": lambda x, i: x[i, i % 5],
    "two rows": lambda x, i: x[i] * x[i // 2],
    "a row beside the whole": lambda x, i: x[i] * x,
    "most rows": lambda x, i: x[(i + np.arange(30)) % 40],
    "a product": lambda x, i: x @ x[i],
}


def sum_in_a_loop(x, steps, read):
    def step(i, total):
        return i + 1, total + ops.reduce_sum(ops.sin(read(x, i)))

    return x.builder.while_loop(lambda i, _: i < steps, step, [np.int64(0), np.float64(0)])[1]


def exact_gradient(function, x):
    units = np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([numbered.slope(lambda t, unit=unit: function(x + t * unit), 0) for unit in units], x.shape)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("kind", LOOKUPS)
def test_a_loop_that_looks_up_a_piece_at_each_step(kind, optimize, device):
    builder, read, points = ndgraph.Builder(), LOOKUPS[kind], X[:40, :9]
    x, steps = builder.placeholder("x", [None, 9], np.float64), builder.placeholder("steps", [], np.int64)
    graph = builder.build(losses=[sum_in_a_loop(x, steps, read)], device=device, optimize=optimize)
    for count in (12, 0, 1):
        expected = exact_gradient(lambda x, count=count: sum(np.sin(read(x, i)).sum() for i in range(count)), points)
        assert_near(graph.gradients({"x": points, "steps": count}, "x")["x"], expected)


def test_a_loop_whose_pieces_change_their_shape(device):
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [40, 9], np.float64)
    loss = sum_in_a_loop(x, 4, lambda x, i: x[builder.constant(np.arange(40)) <= i])
    expected = np.cos(X[:40, :9]) * np.maximum(4 - np.arange(40), 0)[:, None]
    assert_near(builder.build(losses=[loss], device=device).gradients({"x": X[:40, :9]}, "x")["x"], expected)


def test_the_pieces_of_a_loop_are_saved_and_differentiated_again(device):
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, 9], np.float64)
    slope = builder.gradients(sum_in_a_loop(x, 12, LOOKUPS["rows"]), x)
    graph = ndgraph.load(builder.build({"slope": slope, "bend": builder.gradients(slope, x)}).to_bytes(), device)
    results, is_read = graph.run({"x": X[:40, :9]}), np.arange(40)[:, None] < 12
    assert_near(results["slope"], np.cos(X[:40, :9]) * is_read)
    assert_near(results["bend"], -np.sin(X[:40, :9]) * is_read)


def test_a_long_loop_over_the_rows_of_a_large_array(device):
    """A whole gradient at each step would come to 300 GB of zeros."""
    builder, points = ndgraph.Builder(), np.tile(X, [40, 1])
    x = builder.placeholder("x", [None, 256], np.float64)
    graph = builder.build(losses=[sum_in_a_loop(x, len(points), LOOKUPS["rows"])], device=device)
    assert_near(graph.gradients({"x": points}, "x")["x"], np.cos(points))


def test_pieces_are_saved_and_differentiated_again_and_stop_where_gradients_do(device):
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, 4], np.float64)
    doubled = ndgraph.op(lambda x: x[0], name="first_row", gradient=lambda up, y, x: up + 0 * x, replace=True)
    stopped = ndgraph.op(lambda x: ops.stop_gradient(x[0]), name="stopped_row", replace=True)
    slope = builder.gradients([*(x[i] ** 3 for i in range(20)), doubled(x), stopped(x)], x)
    graph = ndgraph.load(builder.build({"slope": slope, "bend": builder.gradients(slope, x)}).to_bytes(), device)
    for rows in (20, 31):
        points, is_read = X[:rows, :4], np.arange(rows)[:, None] < 20
        results = graph.run({"x": points})
        assert_near(results["slope"], 3 * points**2 * is_read + 1)
        assert_near(results["bend"], 6 * points * is_read)


def test_many_products_with_one_sparse_matrix(device):
    builder = ndgraph.Builder()
    w, a = builder.variable("w", X[:4, :3]), builder.placeholder("a", [3, 3], np.float64)
    graph = builder.build(losses=[w @ a * i for i in range(20)], device=device)
    assert_near(graph.gradients({"a": scipy.sparse.eye_array(3)})["w"], np.full([4, 3], 190))


def test_merges_of_many_arrays(device):
    arrays = [ndgraph.asarray(each, device=device) for each in X[:40, :9].round()]
    is_first_largest = np.arange(40)[:, None] == X[:40, :9].round().argmax(0)
    for op, expected in [(ops.mergeadd, 1), (ops.mergeavg, 1 / 40), (ops.mergemax, 1.0 * is_first_largest)]:
        assert_near([each.numpy() for each in ndgraph.vjp(op, arrays)], np.broadcast_to(expected, [40, 9]))
