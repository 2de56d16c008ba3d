"""A file computes what the users' ops of its graph do, and their weights last no longer than their graphs."""

import pickle

import numpy as np
import pytest

import ndgraph
from differences import assert_near
from ndgraph import ops

X = np.arange(12.0).reshape(4, 3)


def declared(function, name="saved_op", **options):
    return ndgraph.op(function, name=name, replace=True, **options)


def graph_of(op, shape=(None, 3)):
    builder = ndgraph.Builder()
    return builder.build({"y": op(*(builder.placeholder(name, shape, np.float64) for name in "xz"))})


def result(graph, x=X, z=X):
    return graph.run({"x": x, "z": z})["y"].numpy()


@pytest.mark.parametrize("shape", [(None, 3), (4, 3)])
@pytest.mark.parametrize("has_run", [False, True])
def test_what_a_function_closes_over_is_saved_as_the_graph_has_it(has_run, shape):
    table, slope = np.ones(3), [2.0]
    inner = declared(lambda x: x / x.shape[1], name="inner_saved_op")
    op = declared(lambda x, z: inner(x * table), gradient=lambda upstream, result, x, z: (upstream * slope[0], None))
    graph, feeds = graph_of(op, shape), {"x": X, "z": X}
    if has_run:
        graph.gradients(feeds, "x")
    table[:], slope[0] = 5, 7
    copy = pickle.loads(pickle.dumps(graph))
    slope[0] = 9
    for each in (graph, copy):
        assert_near(result(each), X / 3)
        assert_near(each.gradients(feeds, "x")["x"], np.full(X.shape, 2 if has_run else 7))


def test_a_body_that_is_no_longer_known_is_not_replaced_in_silence():
    scale = [2.0]
    op = declared(lambda x, z, *, layer=0: x * scale[0])
    graph = graph_of(op)
    result(graph)
    for layer in range(1, 70):
        op(X, X, layer=layer)
    assert_near(result(ndgraph.load(graph.to_bytes())), 2 * X)
    for layer in range(1, 140):
        op(X, X, layer=layer)
    scale[0] = 3
    with pytest.raises(ndgraph.Error, match="two bodies for the same call"):
        graph.to_bytes()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, z: x if x.shape[0] == 1 else -x,
        lambda x, z: x if x.shape[0] in (7, 9) else -x,
        lambda x, z: x if x.shape[0] == 137 else -x,
        lambda x, z: x if (x.shape[0] or 0) > 50_000 else -x,
        lambda x, z: x / (x.shape[0] or 1),
        lambda x, z: x if x.shape == z.shape else -x,
    ],
)
def test_a_body_that_treats_sizes_apart_cannot_be_saved(function):
    graph = graph_of(declared(function))
    result(graph, np.ones([137, 3]))
    with pytest.raises(ndgraph.Error, match=r"does something else for float64\[\d+, 3\]"):
        graph.to_bytes()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, z: x.reshape([-1 if x.shape[0] is None else x.shape[0], 1, x.shape[1]]),
        lambda x, z: x[:, None] * (x.ndim - 1),
    ],
)
def test_a_body_that_allows_for_sizes_that_vary_is_saved(function):
    assert_near(result(ndgraph.load(graph_of(declared(function)).to_bytes())), X[:, None])


def test_a_replaced_kernel_cannot_be_saved_under_its_name():
    declare = ndgraph.kernel(shapes=lambda x, z: x, name="saved_kernel", replace=True)
    graph = graph_of(declare(lambda x, z: x + z))
    declare(lambda x, z: x - z)
    with pytest.raises(ndgraph.Error, match="another op has replaced this one"):
        graph.to_bytes()


def heavy_graph(number):
    inner = declared(lambda x: x[:, :1] * np.full(1 << 16, float(number)), name="inner_saved_op")
    return graph_of(declared(lambda x, z: ops.reduce_mean(inner(x), axes=1)))


@pytest.mark.parametrize("optimize", [True, False])
def test_ops_that_were_loaded_or_replaced_are_freed_with_their_graphs(optimize):
    # The first run also makes this thread's scratch memory.
    result(ndgraph.load(heavy_graph(0).to_bytes(), optimize=optimize))
    before = ndgraph.memory_use().live
    for number in range(12):
        assert_near(result(ndgraph.load(heavy_graph(number).to_bytes(), optimize=optimize)), X[:, 0] * number)
    assert ndgraph.memory_use().live - before < 1 << 20


def test_whatever_was_made_from_a_graph_keeps_its_ops():
    saved = heavy_graph(2).to_bytes()
    builder = ndgraph.Builder(ndgraph.load(saved))
    trainer = ndgraph.Trainer(builder.build(losses=builder["y"] * builder.variable("w", np.array(1.0))), "Sgd")
    del builder
    assert_near(trainer.step({"x": X, "z": X}), 2 * X[:, 0].sum())
    graph = trainer.graph()
    del trainer
    assert_near(result(ndgraph.load(graph.to_bytes())), 2 * X[:, 0])


def test_a_replaced_op_keeps_its_body_in_its_graphs():
    scale = [2.0]
    graph = graph_of(declared(lambda x, z: x * scale[0]))
    declared(lambda x, z: x)
    scale[0] = 3
    assert_near(result(graph), 2 * X)
