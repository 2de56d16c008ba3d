"""Sequences, maps and optionals as a model's inputs and outputs, and models that cannot run."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import ndgraph
from onnx_runtime import assert_same, check_against_runtime, written
from onnx_writer import ModelWriter, load
from test_cli import succeed

FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
SEQUENCE = helper.make_sequence_type_proto(FLOATS)
OPTIONAL = helper.make_optional_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, [2]))
MAP = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
ROW = np.float32([1, 2])


def model_of(nodes, inputs, outputs):
    declared = ([helper.make_value_info(*each) for each in group.items()] for group in (inputs, outputs))
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(helper.make_graph(nodes, "graph", *declared), opset_imports=opsets, ir_version=10)


APPEND = model_of(
    [helper.make_node("SequenceInsert", ["list", "x"], ["longer"])],
    {"list": SEQUENCE, "x": FLOATS},
    {"longer": SEQUENCE},
)
VECTORIZE = model_of(
    [
        helper.make_node("DictVectorizer", ["map"], ["row"], domain="ai.onnx.ml", string_vocabulary=["a", "b", "é"]),
        helper.make_node("ZipMap", ["row"], ["maps"], domain="ai.onnx.ml", classlabels_strings=["x", "y", "z"]),
    ],
    {"map": MAP},
    {"maps": helper.make_sequence_type_proto(MAP)},
)
PASS_ON = model_of(
    [helper.make_node("Identity", ["x"], ["y"]), helper.make_node("OptionalHasElement", ["x"], ["has"])],
    {"x": OPTIONAL},
    {"y": OPTIONAL, "has": helper.make_tensor_type_proto(TensorProto.BOOL, [])},
)


@pytest.mark.parametrize("entries", [[], [ROW], [np.ones([2, 3], np.float32), np.float32([])]])
def test_a_sequence_is_a_list(entries, device):
    check_against_runtime(APPEND, {"list": entries, "x": ROW}, device)


def test_the_entries_of_a_sequence_are_cast_and_copied():
    (first, second, last) = load(APPEND).run({"list": [[1, 2], ROW], "x": ROW})["longer"]
    assert_same(first, ROW)
    assert not any(np.shares_memory(each.numpy(), ROW) for each in (second, last))


@pytest.mark.parametrize("items", [{"é": 2.5, "a": 1.0, "unknown": 9.0}, {"b": 3.0}])
def test_a_map_is_a_dict(items, device):
    check_against_runtime(VECTORIZE, {"map": items}, device)


def test_an_empty_map_gives_zeros():
    assert load(VECTORIZE).run({"map": {}})["maps"] == [{"x": 0, "y": 0, "z": 0}]


@pytest.mark.parametrize("feeds", [{"x": ROW}, {"x": None}, {}])
def test_an_empty_optional_is_none(feeds, device):
    results = load(PASS_ON, device=device).run(feeds)
    assert_same(list(results.values()), [feeds.get("x"), np.array(feeds.get("x") is not None)])


def test_a_graph_says_what_it_takes():
    text, floats = np.dtype(str), np.dtype(np.float32)
    assert load(APPEND).inputs[0] == ndgraph.ValueInfo("list", floats, None, "sequence")
    assert load(PASS_ON).inputs == [ndgraph.ValueInfo("x", floats, (2,), optional=True)]
    assert [(each.kind, each.key_dtype) for each in (*load(VECTORIZE).inputs, *load(VECTORIZE).outputs)] == [
        ("map", text),
        ("map_sequence", text),
    ]
    for model in (APPEND, PASS_ON, VECTORIZE):
        assert [each.type for each in written(load(model)).graph.input] == [each.type for each in model.graph.input]


@pytest.mark.parametrize(
    ("model", "feeds", "message"),
    [
        (APPEND, {"list": ROW, "x": ROW}, "input 'list': expected a list, got ndarray"),
        (APPEND, {"list": [["a"]], "x": ROW}, "input 'list': expected float32, got utf8"),
        (VECTORIZE, {"map": [1.0]}, "input 'map': expected a dict, got list"),
        (VECTORIZE, {"map": {1: 1.0}}, "input 'map': its keys: expected utf8, got int64"),
        (VECTORIZE, {"map": {1: 1.0, "a": 2.0}}, "input 'map': expected keys that are all strings or all numbers"),
        (PASS_ON, {"x": np.ones(3)}, r"input 'x': expected the shape \[2\]"),
    ],
)
def test_a_wrong_feed_is_named(model, feeds, message):
    with pytest.raises(ndgraph.Error, match=message):
        load(model).run(feeds)


def with_missing_ops():
    writer = ModelWriter()
    fine = x = writer.Relu(writer.input("x", [2]))
    for op in ["Mystery"] * 300 + ["Riddle"]:
        x = getattr(writer, op)(x, domain="local")
    return writer.model(x), fine


def test_a_refusal_counts_the_missing_ops():
    with pytest.raises(ndgraph.Error, match=r"local.Mystery.*300(.|\n)*local.Riddle(.|\n)*op of your own") as raised:
        load(with_missing_ops()[0])
    assert len(str(raised.value).splitlines()) <= 5


def test_what_needs_no_missing_op_still_runs(tmp_path):
    model, fine = with_missing_ops()
    graph = load(model, allow_missing_ops=True)
    assert graph.run({"x": [-1, 2]}, fine)[fine].tolist() == [0, 2]
    for attempt in (lambda: graph.run({"x": ROW}), graph.to_bytes, lambda: graph.save(tmp_path / "model.onnx")):
        with pytest.raises(ndgraph.Error, match=r"local\.Mystery"):
            attempt()
    assert not list(tmp_path.iterdir())


def test_the_command_line_keeps_them_in_parts(tmp_path):
    for name, model in (("append", APPEND), ("vectorize", VECTORIZE)):
        (tmp_path / f"{name}.onnx").write_bytes(model.SerializeToString())
    np.savez(feeds := tmp_path / "in.npz", **{"list/0": ROW * 3, "x": ROW})
    shown = succeed("run", tmp_path / "append.onnx", "--inputs", feeds, "--save", out := tmp_path / "out.safetensors")
    assert shown.startswith("longer: a sequence of 2\n")
    assert {name: each.tolist() for name, each in ndgraph.load_arrays(out).items()} == {
        "longer/0": [3, 6],
        "longer/1": [1, 2],
    }
    np.savez(feeds, **{"map/keys": ["b"], "map/values": [4.0]})
    shown = succeed("run", tmp_path / "vectorize.onnx", "--inputs", feeds)
    assert shown == 'maps/keys: utf8[3]\n  "x" "y" "z"\nmaps/values: float32[1, 3]\n  0 4 0\n'
    assert "  maps: sequence<map<utf8, float32[]>>\n" in succeed("inspect", tmp_path / "vectorize.onnx")


def test_inspect_describes_a_model_that_cannot_run(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(with_missing_ops()[0].SerializeToString())
    shown = succeed("inspect", path)
    for part in (
        "  ai.onnx: 20\n",
        "  x: float32[2]\n",
        "  Mystery: 300\n",
        "cannot run, because of:\n  unknown op 'local.Mystery', in 300",
    ):
        assert part in shown
