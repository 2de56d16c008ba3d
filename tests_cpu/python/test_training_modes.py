"""Dropout and batch norm train alike wherever they stand."""

import numpy as np
import pytest
from onnx import helper

import ndgraph
from differences import assert_near
from ndgraph import Trainer, ops, training
from onnx_writer import ModelWriter, load

random = np.random.default_rng(17)
X, SLOPES = (random.standard_normal([2, 8, 3]) * [1, 2, 3] + 5).astype(np.float32)


def as_op(function, **options):
    return ndgraph.op(function, name="block_under_test", replace=True, **options)


def in_op(layer):
    return as_op(lambda *inputs: layer(*inputs))


def in_op_that_reads_sizes(layer):
    return as_op(lambda *inputs: layer(inputs[0].reshape([*inputs[0].shape]), *inputs[1:]))


def in_branch(layer):
    return lambda x, *rest: x.builder.cond(ops.reduce_sum(x) > -1e9, lambda: layer(x, *rest), lambda: x)


def in_loop(layer, trips=1):
    return lambda x, *rest: x.builder.while_loop(
        lambda trip, _: trip < trips, lambda trip, value: (trip + 1, layer(value, *rest)), [0, x]
    )[1]


PLACES = {
    "top": lambda layer: layer,
    "op": in_op,
    "op that reads sizes": in_op_that_reads_sizes,
    "op in op": lambda layer: in_op(ndgraph.op(lambda *inputs: layer(*inputs), name="inner_block", replace=True)),
    "branch": in_branch,
    "loop": in_loop,
    "branch in op": lambda layer: in_op(in_branch(layer)),
    "op in branch in loop": lambda layer: in_loop(in_branch(in_op(layer))),
    "loop in loop": lambda layer: in_loop(in_loop(layer)),
}
SAVED_PLACES = [(place, False) for place in PLACES] + [(place, True) for place in PLACES if "sizes" not in place]


def normalised(x):
    return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)


def norm_graph(layer, **options):
    builder = ndgraph.Builder()
    statistics = builder.constant([0.0] * 3, name="mean"), builder.variable("variance", [1.0] * 3)
    y = layer(builder.placeholder("x", [None, 3]), *statistics, builder.variable("gamma", [1.0] * 3))
    return builder.build({"y": y}, ops.reduce_sum(y * SLOPES), **options)


def values_of(trainer, *names):
    return [each.numpy() for each in trainer.graph().run(outputs=names).values()]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(("place", "is_saved"), SAVED_PLACES)
def test_batch_norm_uses_the_batch_and_updates_its_statistics(place, is_saved, optimize, device):
    graph = norm_graph(PLACES[place](ops.batch_normalization), device=device, optimize=optimize)
    graph = ndgraph.load(graph.to_bytes(), device, optimize=optimize) if is_saved else graph
    trainer = Trainer(graph, training.Sgd(0.5))
    assert_near(trainer.step({"x": X}), (normalised(X) * SLOPES).sum(), 1e-4)
    mean, variance, gamma = values_of(trainer, "mean", "variance", "gamma")
    assert_near(mean, 0.1 * X.mean(0))
    assert_near(variance, 0.9 + 0.1 * X.var(0))
    assert_near(gamma, 1 - 0.5 * (normalised(X) * SLOPES).sum(0), 1e-4)
    assert_near(trainer.graph().run({"x": X})["y"], (X - mean) / np.sqrt(variance + 1e-5) * gamma, 1e-5)


@pytest.mark.parametrize("place", PLACES)
def test_frozen_statistics_serve_as_in_inference(place):
    trainer = Trainer(norm_graph(PLACES[place](ops.batch_normalization)), "Sgd", frozen=["mean", "variance"])
    assert_near(trainer.step({"x": X}), (X * SLOPES).sum(), 1e-4)
    assert not values_of(trainer, "mean")[0].any()


def test_each_trip_updates_the_statistics_and_an_untaken_branch_does_not(device):
    def layer(x, *rest):
        skipped = x.builder.cond(ops.reduce_sum(x) < -1e9, lambda: ops.batch_normalization(x, *rest), lambda: x)
        return in_loop(lambda *inputs: ops.batch_normalization(*inputs) + 2, trips=3)(skipped, *rest)

    trainer = Trainer(norm_graph(layer, device=device), "Sgd")
    trainer.step({"x": X})
    assert_near(values_of(trainer, "mean")[0], 0.081 * X.mean(0) + 0.09 * 2 + 0.1 * 2, 1e-5)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "layer",
    [lambda x: ops.dropout_layer(x, rate=0.25), lambda x: ops.dropout_inverted(x, p=0.75)],
    ids=["ours", "nd4j"],
)
def test_dropout_drops_and_its_gradient_sees_the_same_draw(layer, place, optimize, device):
    builder = ndgraph.Builder()
    loss = ops.reduce_sum(PLACES[place](layer)(builder.variable("w", np.ones(4000))))
    trainer = Trainer(builder.build(losses=loss, device=device, optimize=optimize), training.Sgd(0.75), seed=1)
    loss = trainer.step()
    moved = 1 - trainer.variables()["w"].numpy()
    assert set(moved.round(6)) == {0, 1}
    assert 0.72 < moved.mean() < 0.78
    assert_near(loss, moved.sum() / 0.75)


def test_an_op_with_its_own_gradient_is_given_the_result_that_was_drawn(device):
    block = as_op(lambda x: ops.dropout_layer(x, rate=0.5), gradient=lambda upstream, result, x: upstream * result)
    builder = ndgraph.Builder()
    graph = builder.build(losses=ops.reduce_sum(block(builder.variable("w", np.ones(999)))), device=device)
    trainer = Trainer(graph, training.Sgd(1), seed=1)
    loss = trainer.step()
    assert_near((1 - trainer.variables()["w"].numpy()).sum(), loss)
    assert loss != 999


def test_what_cannot_be_trained_is_an_error():
    own_statistics = as_op(lambda x, mean, variance, gamma: ops.batch_normalization(x, [0.0] * 3, [1.0] * 3, gamma))
    with pytest.raises(ndgraph.Error, match="make them inputs of that op"):
        Trainer(norm_graph(own_statistics), "Sgd")
    builder = ndgraph.Builder()
    w = builder.variable("w", X)
    slope = builder.gradients(in_op(ops.dropout_layer)(w * w), w)
    with pytest.raises(ndgraph.Error, match="gradient of a user's op that has dropout"):
        Trainer(builder.build(losses=slope), "Sgd")


def test_a_gradient_in_the_loss_passes_through_the_batch_norm_that_the_step_ran():
    def with_slope(x, *rest):
        return x.builder.gradients(ops.batch_normalization(x, *rest), x)

    # The sum of normalised values is 0 for any batch, so it has no slope.
    assert abs(Trainer(norm_graph(with_slope), "Sgd").step({"x": X})) < 1e-3


def test_a_subgraphs_batch_norm_is_untied_from_what_an_exporter_merged(device):
    outer, inner = ModelWriter(), ModelWriter()
    x, scale, mean = outer.input("x", ["n", 3]), outer.constant(np.ones(3, "f")), outer.constant(np.zeros(3, "f"))
    variance, shift = outer.Identity(scale), outer.Identity(mean)
    side = inner.graph(inner.BatchNormalization(x, scale, shift, mean, variance))
    y = outer.If(True, then_branch=side, else_branch=side)
    trainer = Trainer(load(outer.model(y), device=device), training.Sgd(1), losses=y)
    trainer.step({"x": X})
    expected = [np.ones(3), np.full(3, -8), 0.1 * X.mean(0), 0.9 + 0.1 * X.var(0)]
    assert_near(values_of(trainer, scale, shift, mean, variance), expected, 1e-5)


def onnx_layers(writer, x, owner):
    """The owner has the statistics, whose names it also gives."""
    mean, variance = owner.constant(np.zeros(3, "f")), owner.constant(np.ones(3, "f"))
    scale, shift = owner.constant(np.ones(3, "f")), owner.constant(np.zeros(3, "f"))
    return writer.Dropout(writer.BatchNormalization(x, scale, shift, mean, variance), owner.constant(0.5)), mean


def onnx_model(place, is_local):
    outer, inner = ModelWriter(), ModelWriter()
    x = outer.Mul(outer.input("x", ["n", 3]), np.ones(3, "f"))
    y, mean = onnx_layers(inner, "carried" if place == "Loop" else x, inner if is_local else outer)
    if place == "If":
        other = ModelWriter()
        sides = {"then_branch": inner.graph(y), "else_branch": other.graph(other.Identity(x))}
        return outer.model(outer.If(outer.Greater(outer.ReduceSum(x, keepdims=0), 0.0), **sides)), mean
    if place == "Loop":
        inner.input("trip", [], np.int64), inner.input("goes_on", [], bool), inner.input("carried", ["n", 3])
        return outer.model(outer.Loop(1, True, x, body=inner.graph(inner.Identity("goes_on"), y))), mean
    arguments = [x, *(each.name for each in outer.initializers[1:])]
    function = helper.make_function("local", "Block", arguments, [y], inner.nodes, [helper.make_opsetid("", 20)])
    return outer.model(outer.Block(*arguments, domain="local"), functions=[function]), mean


@pytest.mark.parametrize(
    ("place", "is_local"), [("If", False), ("If", True), ("Loop", False), ("Loop", True), ("function", False)]
)
def test_onnx_subgraphs_and_functions(place, is_local, device):
    model, mean = onnx_model(place, is_local)
    builder = ndgraph.Builder(load(model))
    zeros = ops.reduce_mean(ops.cast(builder[model.graph.output[0].name] == 0, dtype=np.float32))
    loss = zeros + 0 * ops.reduce_sum(builder[model.graph.output[0].name])
    trainer, x = Trainer(builder.build(losses=loss, device=device), "Sgd", seed=1), np.tile(X, [100, 1])
    assert 0.45 < trainer.step({"x": x}) < 0.55
    resumed = Trainer(ndgraph.load(trainer.graph().to_bytes(), device))
    resumed.step({"x": x})
    assert_near(values_of(resumed, mean)[0], 0.19 * X.mean(0), 1e-5)
