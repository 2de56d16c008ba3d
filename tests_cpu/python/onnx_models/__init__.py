"""ONNX models that the tests check and the fuzzer starts from. The fuzzer has no package, so none imports ndgraph."""

import numpy as np
from onnx import helper, numpy_helper


def one_node(op, inputs, results=1, domain="", fed=1, version=21, ml_version=3, **attributes):
    """The model, and its feeds. The first `fed` inputs are the graph's, and the others are initializers."""
    names = ["" if each is None else f"x{index}" for index, each in enumerate(inputs)]
    arrays = {name: np.asarray(each) for name, each in zip(names, inputs, strict=True) if name}
    feeds = {name: arrays.pop(name) for name in names[:fed] if name}
    outputs = [f"y{index}" for index in range(results)] if isinstance(results, int) else results
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, domain=domain, **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
            for name, each in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [numpy_helper.from_array(each, name) for name, each in arrays.items()],
    )
    opsets = [helper.make_opsetid(*each) for each in (("", version), ("ai.onnx.ml", ml_version), ("com.microsoft", 1))]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds
