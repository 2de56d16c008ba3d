"""A graph that is written as ONNX passes the checker, and gives the same results in ONNX Runtime."""

import os
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.backend.test.loader import load_model_tests

import ndgraph
from ndgraph import ops
from onnx_models import one_node
from onnx_runtime import assert_same, check_against_runtime, run_in_runtime, session_of, written
from onnx_writer import ModelWriter, load
from op_graphs import CALLS, one_node_graph

ROOT = Path(__file__).parents[2]
NETWORKS = sorted(ROOT.parent.glob("shared/conformance/models/*/graph.fb"))
UNWRITABLE = set(Path(__file__).with_name("onnx_unwritable.txt").read_text().split())
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def check_written(graph, *all_feeds, tolerance=2e-5):
    """Both ONNX Runtime and our own reader give the graph's results."""
    model = written(graph)
    names = {each.name for each in model.graph.input}
    for given in all_feeds:
        feeds = {name: each for name, each in given.items() if name in names}
        expected = [each.numpy() for each in graph.run(given).values()]
        assert_same(run_in_runtime(model, feeds), expected, tolerance)
        assert_same(list(load(model).run(feeds).values()), expected, tolerance)
    return model


@pytest.mark.parametrize("op", sorted({call[0] for call in CALLS}))
def test_every_op_is_written_or_refused_by_name(op):
    refusals = []
    for call in (each for each in CALLS if each[0] == op):
        # ONNX does not say what a pool makes of NaN or an infinity.
        if op == "max_pool" and not np.isfinite(call[1][0]).all():
            continue
        graph, feeds = one_node_graph(*call)
        try:
            check_written(graph, feeds, tolerance=1e-4)
        except ndgraph.Error as error:
            refusals.append(str(error))
    assert all(each.startswith("the graph cannot be written as ONNX: node '") for each in refusals), refusals
    assert bool(refusals) == (op in UNWRITABLE), refusals


@pytest.mark.parametrize("op", sorted({call[0] for call in CALLS} - UNWRITABLE))
def test_a_size_that_may_vary_is_never_written_as_a_number(op):
    """With every size free, the op is either refused or right for other first sizes too."""
    _, inputs, attributes = next(each for each in CALLS if each[0] == op)
    builder = ndgraph.Builder()
    feeds = {
        f"x{index}": np.asarray(each, np.float32)
        for index, each in enumerate(inputs)
        if np.asarray(each).dtype == np.float64
    }
    operands = [
        builder.placeholder(f"x{index}", [None, *np.shape(each)[1:]][: np.ndim(each)]) if f"x{index}" in feeds else each
        for index, each in enumerate(inputs)
    ]
    graph = builder.build(builder.call(op, *operands, **attributes))
    runnable = [feeds]
    for change in (lambda x: np.concatenate([x, x[-1:]]), lambda x: x[:1]):
        other = {name: change(each) if each.ndim else each for name, each in feeds.items()}
        try:
            graph.run(other)
            runnable.append(other)
        except ndgraph.Error:
            continue
    try:
        check_written(graph, *runnable, tolerance=1e-4)
    except ndgraph.Error as error:
        if not str(error).startswith("the graph cannot be written as ONNX: node '"):
            raise


@pytest.mark.skipif(not NETWORKS, reason="the conformance cases are not beside the project")
@pytest.mark.parametrize("path", NETWORKS, ids=lambda each: each.parent.name)
def test_a_network_of_nd4j(path):
    feeds, expected = (dict(np.load(path.with_name(name))) for name in ("inputs.npz", "expected.npz"))
    builder = ndgraph.Builder(ndgraph.load(path))
    model = written(builder.build([builder[name] for name in expected]))
    results = session_of(model).run(list(expected), {each.name: feeds[each.name] for each in model.graph.input})
    assert_same(results, list(expected.values()), 1e-4)


def test_onnxs_node_tests_keep_their_results():
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    faults, count = {}, 0
    for case in cases:
        try:
            graph = load(case.model)
            model = written(graph)
        except ndgraph.Error:
            continue
        except onnx.checker.ValidationError as error:
            faults[case.name] = str(error)[:200]
            continue
        given = [
            onnx.numpy_helper.to_array(each) if isinstance(each, TensorProto) else each for each in case.data_sets[0][0]
        ]
        feeds = {each.name: value for each, value in zip(graph.inputs, given, strict=True)}
        try:
            results = []
            for each in (graph, load(model)):
                ndgraph.seed(1)
                results.append(list(each.run(feeds).values()))
            assert_same(*reversed(results), tolerance=1e-3)
            count += 1
        except (AssertionError, ndgraph.Error) as error:
            faults[case.name] = " ".join(str(error).split())[:200]
    assert not faults, "\n".join(f"{name}: {error}" for name, error in faults.items())
    assert count > 0.97 * len(cases)


@pytest.mark.parametrize(
    ("version", "op", "others", "attributes"),
    [
        (9, "Slice", [], {"starts": [1], "ends": [3], "axes": [2]}),
        (9, "TopK", [], {"k": 2, "results": 2}),
        (9, "Upsample", [np.float32([1, 1, 2, 1.5])], {}),
        (7, "Upsample", [], {"scales": [1.0, 1.0, 2.0, 2.0], "mode": "linear"}),
        (10, "Resize", [np.float32([1, 1, 0.6, 0.5])], {}),
        (11, "Resize", [np.float32([]), np.float32([]), np.array([2, 3, 5, 7])], {"mode": "cubic"}),
        (10, "Clip", [], {"max": 0.5}),
        (10, "Pad", [], {"pads": [0, 0, 1, 2, 0, 0, 0, 1], "value": 3.0}),
        (10, "Scatter", [np.zeros([1, 1, 1, 2], np.int64), np.ones([1, 1, 1, 2], np.float32)], {"axis": 1}),
        (11, "Dropout", [], {"ratio": 0.2}),
        (11, "Softmax", [], {}),
        (11, "LogSoftmax", [], {"axis": 2}),
        (11, "Unsqueeze", [], {"axes": [0, -1]}),
        (11, "Split", [], {"split": [1, 2], "axis": 1, "results": 2}),
        (13, "Split", [], {"axis": 2, "results": 2}),
        (11, "ReduceSum", [], {"axes": [1], "keepdims": 0}),
        (17, "ReduceMax", [], {"axes": [0, 2]}),
        (16, "GridSample", [floats(2, 2, 2, 2)], {"mode": "bilinear"}),
        (9, "BatchNormalization", [floats(3), floats(3), floats(3), np.ones(3, np.float32)], {}),
    ],
)
def test_an_old_form_is_brought_up_to_date(version, op, others, attributes):
    model, feeds = one_node(op, [floats(2, 3, 4, 6), *others], version=version, **attributes)
    check_against_runtime(model, feeds)


def test_a_size_that_the_data_decides_leaves_later_ranks_known():
    writer = ModelWriter(17)
    x = writer.input("x", [None])
    count = writer.Cast(writer.ReduceMax(x, keepdims=0), to=TensorProto.INT64)
    steps = writer.Cast(writer.Range(np.int64(0), count, np.int64(1)), to=TensorProto.FLOAT)
    model = writer.model(writer.Gelu(steps, domain="com.microsoft"))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    check_written(load(model), {"x": np.float32([1, 3])}, {"x": np.float32([5])})


def test_names_and_metadata_are_kept():
    writer = ModelWriter(14)
    result = writer.Relu(writer.MatMul(writer.input("x", ["batch", None, 3]), floats(3, 2), name="layer"), name="end")
    model = writer.model(
        result, producer_name="maker", producer_version="2", doc_string="Notes", model_version=7, domain="org.example"
    )
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(result, TensorProto.FLOAT, ["batch", "length", 2]))
    helper.set_model_props(model, {"labels": "cat, chien, 猫", "": ""})
    graph = load(model)
    assert graph.metadata == {
        "producer": "maker",
        "producer_version": "2",
        "domain": "org.example",
        "description": "Notes",
        "graph_name": "graph",
        "version": 7,
        "opsets": {"ai.onnx": 14, "local": 1},
        "metadata_props": {"labels": "cat, chien, 猫", "": ""},
    }
    again = written(ndgraph.load(graph.to_bytes()))
    for part in ("input", "output", "initializer", "node"):
        assert getattr(again.graph, part) == getattr(model.graph, part)
    assert load(again).metadata == graph.metadata | {"opsets": {"ai.onnx": 19}}


def test_a_users_op_a_branch_and_a_loop():
    scaled = ndgraph.op(
        lambda x: x * ops.sigmoid(x) / ops.reduce_sum(x * x, axes=-1, keep_dims=True), name="written_op", replace=True
    )
    builder = ndgraph.Builder()
    x, most = builder.placeholder("x", [None, 3]), builder.placeholder("most", [], np.int64)
    _, grown = builder.while_loop(
        lambda count, _: count < most,
        lambda count, value: [count + 1, ops.concat([scaled(value), x], axis=0)],
        [np.int64(0), x],
    )
    graph = builder.build({"y": builder.cond(ops.reduce_sum(x) > 0, lambda: ops.softmax(grown, axis=0), lambda: grown)})
    check_written(
        graph,
        *(
            {"x": sign * np.abs(floats(rows, 3)), "most": np.array(trips)}
            for sign, rows, trips in ((1, 2, 0), (1, 1, 3), (-1, 5, 2))
        ),
    )


def test_a_new_head_is_trained_and_written():
    writer = ModelWriter(13)
    features = writer.Tanh(writer.MatMul(writer.input("x", ["batch", "length", 3]), floats(3, 4)))
    builder = ndgraph.Builder(load(writer.model(features)))
    scores = ops.reduce_mean(builder[features], axes=1) @ builder.variable("head", floats(4, 2))
    loss = ops.reduce_mean(ops.square(scores - builder.placeholder("labels", [None, 2])))
    trainer = ndgraph.Trainer(builder.build({"scores": scores}, losses=loss), ndgraph.training.Adam(0.1))
    trainer.step({"x": floats(2, 5, 3), "labels": floats(2, 2)})
    model = check_written(trainer.graph(), {"x": floats(1, 7, 3)}, {"x": floats(4, 1, 3)})
    assert [each.name for each in model.graph.input] == ["x"]
    assert load(model).outputs == [ndgraph.ValueInfo("scores", np.dtype(np.float32), ("batch", 2))]


def test_a_plan_of_systemml():
    graph = ndgraph.load(ROOT / "examples" / "fit_line.txt")
    with pytest.raises(ndgraph.Error, match="cannot be written as ONNX: node '"):
        written(graph)


def test_a_refusal_names_the_node_and_keeps_the_old_file(tmp_path):
    builder = ndgraph.Builder()
    graph = builder.build({"factor": ops.cholesky(builder.placeholder("x", [2, 2]))})
    (path := tmp_path / "model.onnx").write_text("old")
    with pytest.raises(ndgraph.Error, match=r"node '\w+' \(cholesky\): ONNX has no form of cholesky"):
        graph.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(not os.environ.get("NDGRAPH_TEST_LARGE"), reason="it writes 2 GiB; set NDGRAPH_TEST_LARGE=1")
def test_large_weights_go_to_external_data(tmp_path):
    import onnxruntime

    table = np.zeros([2**19 + 1, 1024], np.float32)
    table[-1] = np.arange(1024)
    builder = ndgraph.Builder()
    rows = ops.take(builder.constant(table, name="table"), builder.placeholder("ids", [None], np.int64))
    builder.build({"rows": rows}).save(path := tmp_path / "model.onnx")
    assert path.stat().st_size < 1000 < 2**31 < (tmp_path / "model.onnx.data").stat().st_size
    onnx.checker.check_model(path)
    feeds = {"ids": np.array([2**19, 0])}
    # The loaded graph reads its table from the file that it replaces.
    ndgraph.load(path).save(path)
    assert_same(onnxruntime.InferenceSession(path).run(None, feeds), [table[feeds["ids"]]])
