"""A small classifier, and data for it."""

import numpy as np

import ndgraph
from ndgraph import ops

random = np.random.default_rng(6)
POINTS = random.standard_normal([96, 5]).astype(np.float32)
CLASSES = (POINTS[:, 0] > 0) * 1 + (POINTS[:, 1] > 0.5)
DATA = {"in": POINTS, "label": np.eye(3, dtype=np.float32)[CLASSES]}
HIDDEN, OUTPUT = random.standard_normal([5, 8]) / 2, random.standard_normal([8, 3]) / 2


def classifier(has_modes=False, **options):
    builder = ndgraph.Builder()
    hidden = builder.placeholder("in", [None, 5]) @ builder.variable("hidden", HIDDEN, np.float32)
    if has_modes:
        statistics = builder.constant([0.0] * 8, name="mean"), builder.constant([1.0] * 8, name="variance")
        hidden = ops.batch_normalization(hidden, *statistics, builder.variable("gamma", [1.0] * 8))
        hidden = ops.dropout_layer(hidden, rate=0.2)
    logits = ops.tanh(hidden + builder.variable("bias", [0.1] * 8)) @ builder.variable("output", OUTPUT, np.float32)
    loss = ops.softmax_cross_entropy_loss(logits, 1.0, builder.placeholder("label", [None, 3]), name="loss")
    return builder.build({"logits": logits}, loss, **options)


def accuracy(graph, output="logits"):
    return np.mean(graph.run({"in": POINTS}, output)[output].numpy().argmax(1) == CLASSES)
