"""These stages of Spark ML score and train graphs. They need PySpark, and ndgraph on every executor."""

from ._estimator import GraphEstimator
from ._transformer import GraphTransformer

# A saved pipeline names its stages' classes, and should not depend on private modules.
GraphEstimator.__module__ = GraphTransformer.__module__ = __name__

__all__ = ["GraphEstimator", "GraphTransformer"]
