"""Declares an op, checks it, and runs it alone and in a graph."""

from typing import Any

import numpy as np

import ndgraph


@ndgraph.op
def squared_gap(x: Any, y: Any, *, scale: float = 1.0) -> Any:
    """scale (x - y)^2."""
    return scale * (x - y) * (x - y)


print(ndgraph.check_op(squared_gap)["gradients"])
print(squared_gap(np.array([1.0, 5.0]), 2, scale=2).tolist())

builder = ndgraph.Builder()
graph = builder.build({"gap": squared_gap(builder.placeholder("x", [None]), 2)})
print(graph.gradients({"x": [1, 5]}, "x")["x"].tolist())
