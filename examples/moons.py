"""Sort points into two interleaved half-moons, with a small network that ND4J trained and saved."""

from pathlib import Path

import numpy as np

import ndgraph

graph = ndgraph.load(Path(__file__).with_name("moons.fb"))
results = graph.run({"points": np.array([[0, 1], [1, -0.5], [0.5, 0.25]])})
print("moons:", np.asarray(results["moon"]))
print("confidence:", np.asarray(ndgraph.ops.reduce_max(results["probabilities"], axes=1)))
