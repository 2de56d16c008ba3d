"""Writes the small ONNX models of random weights that the GPU's kernels are tested on."""

import numpy as np

from onnx_writer import ModelWriter

random = np.random.default_rng(0)
TOLERANCES = {"float32": 1e-5, "tf32": 2e-3, "float16": 3e-3, "bfloat16": 2e-2}


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def model_of(build, feeds):
    writer = ModelWriter()
    inputs = [writer.input(name, each.shape, each.dtype) for name, each in feeds.items()]
    return writer.model(build(writer, *inputs), ir_version=10)
