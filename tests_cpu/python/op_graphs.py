"""A graph of one node for each case of each op that is not random."""

import numpy as np

import ndgraph
from backprop_cases import BACKPROP_CASES
from references import CASES

CALLS = [case[:3] for case in CASES] + [
    (each.op, [*each.inputs, *each.upstream], each.attributes) for each in BACKPROP_CASES
]


def one_node_graph(op, inputs, attributes):
    """The graph, and its feeds. Floating inputs are float32 placeholders, and others are constants."""
    builder, feeds, operands = ndgraph.Builder(), {}, []
    for each in inputs:
        if np.asarray(each).dtype == np.float64:
            name = f"x{len(feeds)}"
            feeds[name] = np.asarray(each, np.float32)
            each = builder.placeholder(name, np.shape(each))
        operands.append(each)
    return builder.build(builder.call(op, *operands, **attributes)), feeds
