"""Saves a file of each kind into a folder, or records what the files of a folder give.

Usage: exchange.py save FOLDER, or exchange.py run FOLDER RESULTS.npz
"""

import sys
from pathlib import Path

import numpy as np

import ndgraph
from ndgraph import ops

random = np.random.default_rng(5)
IMAGES = random.normal(size=[6, 3, 12, 12]).astype("f")


def network():
    builder = ndgraph.Builder()
    images = builder.placeholder("images", [None, 3, 12, 12], np.float32)

    def weights(name, *shape):
        return builder.variable(name, random.normal(0, 0.1, shape).astype("f"))

    features = ops.relu(ops.convolution(images, weights("filters", 16, 3, 3, 3))).reshape([-1, 1600])
    logits = (ops.tanh(features @ weights("hidden", 1600, 128)) @ weights("last", 128, 10)).named("logits")
    return builder.build(logits, losses=ops.reduce_mean(logits * logits))


def save(folder):
    trainer = ndgraph.Trainer(network(), updater="Adam")
    trainer.step({"images": IMAGES})
    trainer.save(folder / "trained.fb")
    graph = ndgraph.load(folder / "trained.fb")
    graph.save(folder / "float32.onnx")
    for weights in ("int8", "int4", "float16"):
        ndgraph.load(folder / "float32.onnx", weights=weights).save(folder / f"{weights}.onnx")
    matrix = np.int64([[2**40 + 1, -3], [5, -(2**50)]])
    for ending in ("npy", "bin", "csv"):
        ndgraph.save_array(folder / f"matrix.{ending}", matrix)
    for ending in ("npz", "safetensors"):
        ndgraph.save_arrays(folder / f"arrays.{ending}", {"größe": matrix, "images": IMAGES})


def run(folder):
    for path in sorted(folder.iterdir()):
        if path.suffix in (".fb", ".onnx"):
            yield path.name, ndgraph.load(path).run({"images": IMAGES}, "logits")["logits"]
        elif path.stem == "matrix":
            yield path.name, ndgraph.load_array(path)
        elif path.stem == "arrays":
            yield from ((f"{path.name} {name}", array) for name, array in ndgraph.load_arrays(path).items())
    resumed = ndgraph.Trainer(ndgraph.load(folder / "trained.fb"))
    yield "resumed losses", [float(resumed.step({"images": IMAGES})) for _ in range(3)]
    ndgraph.seed(7)
    yield "seeded", ops.random_normal(shape=[100])


if sys.argv[1] == "save":
    save(Path(sys.argv[2]))
else:
    np.savez(sys.argv[3], **{name: np.asarray(array) for name, array in run(Path(sys.argv[2]))})
