"""Train a small CNN on the handwritten digits that scikit-learn ships, and save it for ndgraph or ND4J.

The images are from the UCI optical digits data set, by E. Alpaydin and C. Kaynak.
"""

import argparse
import math

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import ndgraph
from ndgraph import Symbol, ops, training


def build_network(device: str) -> ndgraph.Graph:
    builder = ndgraph.Builder()
    random = np.random.default_rng(0)

    def weights(name: str, *shape: int) -> Symbol:
        return builder.variable(name, random.normal(0, math.sqrt(2 / math.prod(shape[:-1])), shape), np.float32)

    x = builder.placeholder("image", [None, 8, 8]).reshape(-1, 1, 8, 8) / 16
    for name, channels, filters in [("first", 1, 16), ("second", 16, 32)]:
        x = ops.conv2d(x, weights(name, 3, 3, channels, filters), padding=1)
        ones, zeros = [1.0] * filters, [0.0] * filters
        statistics = builder.constant(zeros), builder.constant(ones)
        scale, shift = builder.variable(f"{name}_scale", ones), builder.variable(f"{name}_shift", zeros)
        x = ops.relu(ops.batch_normalization(x, *statistics, scale, shift))
    features = ops.dropout_layer(ops.maxpool2d(x, window=2, strides=2).reshape(-1, 512), rate=0.3)
    logits = features @ weights("last", 512, 10) + builder.variable("last_bias", [0.0] * 10)

    losses = ops.sparse_softmax_cross_entropy_loss_with_logits(builder.placeholder("label", [None], np.int64), logits)
    return builder.build({"digit": ops.argmax(logits, axes=1)}, losses=ops.reduce_mean(losses), device=device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--save", metavar="OUT.fb")
    options = parser.parse_args()

    digits = load_digits()
    images, test_images, labels, test_labels = train_test_split(digits.images, digits.target, random_state=0)
    rate = training.ExponentialSchedule(0.005, 0.85, schedule_type="EPOCH")
    trainer = ndgraph.Trainer(build_network(options.device), training.Adam(rate), weight_decay=0.01, seed=0)
    trainer.fit(images, labels, epochs=15, progress=True)

    guesses = trainer.graph().run({"image": test_images})["digit"].numpy()
    print(f"{np.mean(guesses == test_labels):.1%} of {len(test_labels)} unseen digits are right")
    if options.save:
        trainer.save(options.save)


if __name__ == "__main__":
    main()
