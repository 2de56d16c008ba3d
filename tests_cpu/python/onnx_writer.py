"""Writes small ONNX models, one call for each node."""

import itertools

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import ndgraph

_numbers = itertools.count()


class ModelWriter:
    """writer.Add(x, 1.5) adds a node, and gives the name of its result. Anything but a name becomes an initializer."""

    def __init__(self, opset=20):
        self.opset = opset
        self.inputs = []
        self.initializers = []
        self.nodes = []

    def input(self, name, shape, dtype=np.float32):
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
        return name

    def constant(self, value):
        array = np.asarray(value, np.float32 if type(value) is float else None)
        self.initializers.append(numpy_helper.from_array(array, f"c{next(_numbers)}"))
        return self.initializers[-1].name

    def __getattr__(self, op):
        def add_node(*inputs, results=1, **attributes):
            names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
            outputs = [f"v{next(_numbers)}" for _ in range(results)]
            self.nodes.append(helper.make_node(op, names, outputs, **attributes))
            return outputs[0] if results == 1 else outputs

        return add_node

    def graph(self, *outputs):
        declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(self.nodes, "graph", self.inputs, declared, self.initializers)

    def model(self, *outputs, **fields):
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("local", 1)]
        return helper.make_model(self.graph(*outputs), opset_imports=opsets, **fields)


def load(model: onnx.ModelProto, **options):
    return ndgraph.load(model.SerializeToString(), **options)


def assert_close(actual, expected, tolerance=2e-5):
    """Errors are measured against the largest finite element."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(
        actual, expected, 0, tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=0.1)
    )


def check(model, feeds, graph=None, tolerance=2e-5):
    """Holds a model to ONNX's reference evaluator, and gives the kernels that ran."""
    graph = graph or load(model)
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(model).run(None, feeds)
    for result, reference in zip(graph.run(feeds).values(), expected, strict=True):
        assert_close(result, reference, tolerance)
    return graph.profile(feeds)
