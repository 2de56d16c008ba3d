"""ONNX's own node tests. Each is answered rightly, or refused by name."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import ndgraph
from ndgraph import onnx_backend

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = load_model_tests(kind="node")

NEEDS_NUMPYS_STREAM = re.compile("training_dropout|bernoulli")
# Written out and rounded at each node, these miss their tolerances. The CPU's plans keep half types wide.
NEEDS_FEW_ROUNDINGS = re.compile("(small_log_probability|small_loss|causal_fp16).*expanded")
MIN_PASSES = 1700


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def passes(case, device, optimize):
    try:
        prepared = onnx_backend.prepare(case.model, device.upper(), optimize=optimize)
    except ndgraph.Error as error:
        if "the model needs what is not supported:\n" not in str(error):
            raise
        return False
    for inputs, outputs in case.data_sets:
        results = prepared.run([as_array(each) for each in inputs])
        Runner.assert_similar_outputs([as_array(each) for each in outputs], results, case.rtol, case.atol)
    return True


@pytest.mark.parametrize("optimize", [True, False])
def test_no_case_is_answered_wrongly(optimize, device):
    passed, wrong = 0, {}
    rounds_often = not optimize or device != "cpu"
    for case in CASES:
        if NEEDS_NUMPYS_STREAM.search(case.name) or (rounds_often and NEEDS_FEW_ROUNDINGS.search(case.name)):
            continue
        try:
            passed += passes(case, device, optimize)
        except (AssertionError, ndgraph.Error) as error:
            wrong[case.name] = " ".join(str(error).split())[:300]
    assert not wrong, "\n".join(f"{name}: {error}" for name, error in wrong.items())
    assert passed >= MIN_PASSES


def test_conversion_keeps_every_result(tmp_path):
    converted = 0
    for case in CASES:
        try:
            graph = ndgraph.load(case.model.SerializeToString())
        except ndgraph.Error:
            continue
        graph.save(tmp_path / "case.fb")
        again = ndgraph.load(tmp_path / "case.fb")
        assert (again.inputs, again.outputs) == (graph.inputs, graph.outputs), case.name
        feeds = {each.name: as_array(value) for each, value in zip(graph.inputs, case.data_sets[0][0], strict=True)}
        results = []
        for each in (graph, again):
            ndgraph.seed(1)
            results.append([(array.dtype, array.shape, array.numpy().tobytes()) for array in each.run(feeds).values()])
        assert results[0] == results[1], case.name
        converted += 1
    assert converted >= MIN_PASSES


def test_the_backend_runs_one_node():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    results = onnx_backend.run_node(node, [np.float32([1, 5]), np.float32(3)])
    assert results[0].tolist() == results["y"].tolist() == [1, 3]
    assert onnx_backend.supports_device("CPU")
