"""Holds ndgraph to ONNX Runtime, on the models that it reads and on those that it writes."""

import os
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime

import ndgraph

STANDARD_DOMAINS = {"", "ai.onnx.ml"}
onnxruntime.set_default_logger_severity(4)


def session_of(model):
    """With no optimisation, each node runs on its own kernel."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def run_in_runtime(model, feeds):
    return session_of(model).run(None, feeds)


def assert_same(actual, expected, tolerance=2e-5, steps=0):
    """Floats are measured against the largest finite element. Integers may differ by `steps`, as quantised ones do."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, dict):
        assert set(actual) == set(expected)
        assert_same(np.array([actual[key] for key in expected]), np.array(list(expected.values())), tolerance)
    elif isinstance(expected, list):
        for one, other in zip(actual, expected, strict=True):
            assert_same(one, other, tolerance, steps)
    elif (expected := np.asarray(expected)).dtype.kind in "OU":
        assert (np.shape(actual), np.asarray(actual).tolist()) == (expected.shape, expected.tolist())
    else:
        actual = np.asarray(actual)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu" and not steps:
            np.testing.assert_array_equal(actual, expected)
        else:
            wide = expected.astype(np.float64)
            allowed = (
                steps if expected.dtype.kind in "iu" else tolerance * np.abs(wide[np.isfinite(wide)]).max(initial=0.1)
            )
            np.testing.assert_allclose(actual.astype(np.float64), wide, 0, allowed)


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def written(graph):
    """The graph as an ONNX model, which has passed the checker and has only standard ops."""
    with tempfile.TemporaryDirectory() as folder:
        graph.save(path := Path(folder) / "model.onnx")
        model = onnx.load(path)
    assert {node.domain for node in nodes_of(model.graph)} <= STANDARD_DOMAINS
    # The checker wants a shape for each input and output, which a model that was read need not have had.
    types = [each.type for each in [*model.graph.input, *model.graph.output]]
    if all(
        each.tensor_type.HasField("shape") or each.WhichOneof("value") not in (None, "tensor_type") for each in types
    ):
        onnx.checker.check_model(model, full_check=True)
    return model


def check_against_runtime(model, feeds, device="cpu", tolerance=2e-5, steps=0, is_writable=True):
    """The model gives ONNX Runtime's results: optimised, node by node, once saved, and once written back."""
    expected = run_in_runtime(model, feeds)
    graph = ndgraph.load(model.SerializeToString(), device)
    for each in (graph, ndgraph.load(graph.to_bytes(), device, optimize=False)):
        assert_same(list(each.run(feeds).values()), expected, tolerance, steps)
    if is_writable:
        assert_same(run_in_runtime(written(graph), feeds), expected, tolerance, steps)
