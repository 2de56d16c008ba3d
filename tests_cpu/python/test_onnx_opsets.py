"""The early forms of ONNX's ops, against what their specifications say."""

import numpy as np
import onnx
import pytest
from onnx import helper

import ndgraph
from onnx_writer import ModelWriter, assert_close, load

X = np.random.default_rng(0).uniform(-2, 2, [2, 3, 3, 3]).astype(np.float32)
ROW = np.float32([0.5, 1, 2])
BY_CHANNEL = ROW.reshape(3, 1, 1)


@pytest.fixture
def run(device):
    """The results of one node, which are the same once it has been saved."""

    def run_node(opset, op, x, *others, results=1, **attributes):
        writer = ModelWriter(opset)
        outputs = getattr(writer, op)(writer.input("x", x.shape, x.dtype), *others, results=results, **attributes)
        graph = load(writer.model(*np.atleast_1d(outputs)), device=device)
        found = []
        for each in (graph, ndgraph.load(graph.to_bytes(), device)):
            ndgraph.seed(1)
            found.append([array.numpy() for array in each.run({"x": x}).values()])
        np.testing.assert_equal(*found)
        return found[0][0] if results == 1 else found[0]

    return run_node


def test_every_attribute_of_every_version_is_known():
    kinds = onnx.defs.OpSchema.AttrType
    examples = {kinds.INT: 1, kinds.FLOAT: 1.0, kinds.STRING: "FLOAT", kinds.INTS: [1], kinds.FLOATS: [1.0]}
    examples[kinds.STRINGS] = ["Tanh"]
    unknown, tried = [], 0
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain or schema.name in {"Constant", "If", "Loop", "Scan", "SequenceMap"}:
            continue
        writer = ModelWriter(schema.since_version)
        attributes = {name: examples[each.type] for name, each in schema.attributes.items() if each.type in examples}
        inputs = [writer.input(f"x{i}", None) for i in range(len(schema.inputs))]
        try:
            load(writer.model(getattr(writer, schema.name)(*inputs, **attributes)))
            tried += 1
        except ndgraph.Error as error:
            if "unknown op" not in str(error):
                unknown.append(f"{schema.name} {schema.since_version}: {error}")
    assert not unknown
    assert tried > 400


@pytest.mark.parametrize(
    ("op", "function"),
    [
        *[("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply), ("Div", np.divide), ("Pow", np.power)],
        *[("Greater", np.greater), ("Less", np.less), ("Equal", np.equal)],
        *[("And", np.logical_and), ("Or", np.logical_or), ("Xor", np.logical_xor)],
    ],
)
def test_broadcasting_starts_at_the_axis(op, function, run):
    x = X > 0 if op in {"And", "Or", "Xor"} else np.ceil(abs(X))
    for axis, shape, aligned in [(1, [3], [3, 1, 1]), (0, [2, 3], [2, 3, 1, 1]), (None, [3], [3]), (3, [1, 1], [])]:
        other = x.ravel()[: np.prod(shape)].reshape(shape)
        result = run(6, op, x, other, broadcast=1, axis=axis)
        np.testing.assert_allclose(result, function(x, other.reshape(aligned)), 1e-6, strict=True)


@pytest.mark.parametrize(
    ("opset", "op", "others", "attributes", "expected"),
    [
        (1, "Tanh", [], {"consumed_inputs": [0]}, np.tanh(X)),
        (1, "Cast", [], {"to": "DOUBLE"}, X.astype(np.float64)),
        (1, "Cast", [], {"to": "INT8"}, X.astype(np.int8)),
        (1, "Concat", [X], {}, np.concatenate([X, X], 1)),
        (1, "Pad", [], {"paddings": [0, 0, 1, 0, 0, 0, 0, 2]}, np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 2)])),
        (1, "Reshape", [], {"shape": [0, -1], "consumed_inputs": [0]}, X.reshape(2, -1)),
        (1, "Tile", [2.0, 1.0], {}, np.tile(X, [1, 2, 1, 1])),
        (1, "Upsample", [], {"height_scale": 2.0, "width_scale": 3.0}, X.repeat(2, 2).repeat(3, 3)),
        (1, "Selu", [], {}, 1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X))),
        (6, "PRelu", [ROW], {}, np.where(X > 0, X, X * BY_CHANNEL)),
        (7, "PRelu", [ROW], {}, np.where(X > 0, X, X * ROW)),
        (6, "Clip", [], {"min": -0.5}, np.maximum(X, -0.5)),
        (6, "Dropout", [], {"is_test": 1}, X),
        (7, "Dropout", [], {}, X),
    ],
)
def test_an_early_form(opset, op, others, attributes, expected, run):
    assert_close(run(opset, op, X, *others, **attributes), expected, 1e-6)


def test_bilinear_is_linear(run):
    first = run(1, "Upsample", X, mode="bilinear", height_scale=2.0, width_scale=1.5)
    assert_close(first, run(7, "Upsample", X, mode="linear", scales=[1.0, 1.0, 2.0, 1.5]), 0)


def test_split_took_its_sizes_as_floats(run):
    assert [each.shape[1] for each in run(1, "Split", X, np.float32([1, 2]), axis=1, results=2)] == [1, 2]


def test_dropout_outside_a_test_drops(run):
    result, mask = run(6, "Dropout", X, ratio=0.25, is_test=0, results=2)
    assert set(mask.ravel()) == {0, 1}
    assert_close(result, X * mask / np.float32(0.75))


@pytest.mark.parametrize(
    ("opset", "x", "shape", "attributes"),
    [
        (1, X, [3, 1, 1], {"is_test": 1, "consumed_inputs": [0, 0, 0, 1, 1]}),
        (6, X, [3, 1, 1], {"is_test": 1, "spatial": 0}),
        (7, X, [3, 3, 3], {"spatial": 0}),
        (15, X.ravel(), [1], {}),
    ],
)
def test_batch_norm_in_inference(opset, x, shape, attributes, run):
    scale, bias, mean, variance = each = np.random.default_rng(1).uniform(1, 2, [4, *shape]).astype(np.float32)
    given = each if opset == 7 else each.reshape(4, -1)
    expected = (x - mean) / np.sqrt(variance + np.float32(1e-5)) * scale + bias
    assert_close(run(opset, "BatchNormalization", x, *given, **attributes), expected)


@pytest.mark.parametrize("opset", [6, 9])
def test_batch_norm_with_five_outputs_is_in_training(opset, run):
    mean, variance = X.mean((0, 2, 3)), X.var((0, 2, 3))
    normalized = (X - mean.reshape(3, 1, 1)) / np.sqrt(variance.reshape(3, 1, 1) + np.float32(1e-5))
    expected = [(normalized + 1) * BY_CHANNEL, 0.9 * ROW + 0.1 * mean, 0.9 * ROW + 0.1 * variance, mean, variance]
    for result, reference in zip(run(opset, "BatchNormalization", X, *[ROW] * 4, results=5), expected, strict=True):
        assert_close(result, reference)


def test_the_first_ir_version_states_no_opset_or_kinds():
    writer = ModelWriter()
    model = writer.model(writer.LeakyRelu(writer.Transpose(writer.input("x", X.shape), perm=[1, 0, 2, 3]), alpha=0.5))
    model.ir_version = 1
    model.ClearField("opset_import")
    for node in model.graph.node:
        node.attribute[0].ClearField("type")
    assert_close(load(model).run({"x": X}).popitem()[1], np.maximum(X, X / 2).swapaxes(0, 1))


@pytest.mark.parametrize("imports", [[("", 6), ("ai.onnx", 7)], [("", 7), ("", 6)]])
def test_the_highest_import_holds(imports):
    writer = ModelWriter()
    model = helper.make_model(
        writer.graph(writer.PRelu(writer.input("x", X.shape), ROW)),
        opset_imports=[helper.make_opsetid(*each) for each in imports],
    )
    assert_close(load(model).run({"x": X}).popitem()[1], np.where(X > 0, X, X * ROW))
