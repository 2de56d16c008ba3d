"""Puts a model through each of ONNX Runtime's optimisers and quantisers, as its users do before they ship it."""

import argparse
import logging
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import matmul_bnb4_quantizer, matmul_nbits_quantizer
from onnxruntime.transformers import float16, optimizer

from engines import inputs_of
from models import feeds_for

Converter = Callable[[Path, Path], Any]


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        inputs = inputs_of(path)
        self._feeds = iter([feeds_for(inputs, 1, 32, seed) for seed in range(4)])

    def get_next(self) -> Any:
        return next(self._feeds, None)


def optimize_session(level: str, source: Path, target: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level.upper()}")
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def optimize_transformer(level: int, is_half: bool, source: Path, target: Path) -> None:
    model = optimizer.optimize_model(str(source), "bert", opt_level=level)
    if is_half:
        model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(str(target))


def convert_to_float16(source: Path, target: Path) -> None:
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def quantize_static(source: Path, target: Path, **options: Any) -> None:
    """A mask's infinity would make a scale NaN, so the samples have no padding, and the nodes that hold it are left."""
    masks = [node.name for node in onnx.load(source).graph.node if node.op_type == "Where"]
    quantization.quantize_static(source, target, Samples(source), nodes_to_exclude=masks, **options)


def quantize_weights(make: Callable[[Any], Any], source: Path, target: Path) -> None:
    quantizer = make(onnx.load(source))
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def converters() -> Iterator[tuple[str, str, Converter]]:
    """Each has its name, and the name of the one whose result it starts from."""
    for name in ("basic", "extended", "all"):
        yield name, "", partial(optimize_session, name)
    for level in (0, 1, 2, 99):
        yield f"o{level}", "", partial(optimize_transformer, level, False)
    yield "float16", "", convert_to_float16
    yield "o0-float16", "", partial(optimize_transformer, 0, True)
    # With the whole range of weights, ONNX Runtime's own products saturate on AVX2.
    dynamic = partial(
        quantization.quantize_dynamic, reduce_range=True, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT}
    )
    yield "dynamic", "", dynamic
    yield "o0-dynamic", "o0", dynamic
    yield "dynamic-uint8", "", partial(quantization.quantize_dynamic, weight_type=quantization.QuantType.QUInt8)
    static = partial(
        quantize_static, reduce_range=True, per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    # The static quantiser asks for a model that has been optimised.
    yield "qdq", "basic", partial(static, quant_format=quantization.QuantFormat.QDQ)
    yield "qoperator", "basic", partial(static, quant_format=quantization.QuantFormat.QOperator)
    yield "qdq-int8", "basic", quantize_static  # These are the quantiser's defaults.
    yield "qdq-matmul", "basic", partial(static, op_types_to_quantize=["MatMul", "Gemm", "Gather"])
    for name in ("dynamic", "qdq"):
        yield f"{name}-extended", name, partial(optimize_session, "extended")
    blocks = partial(matmul_nbits_quantizer.MatMulNBitsQuantizer, block_size=32)
    yield "int4", "", partial(quantize_weights, partial(blocks, op_types_to_quantize=("MatMul", "Gather")))
    yield "int4-level4", "", partial(quantize_weights, partial(blocks, accuracy_level=4))
    yield "int4-qdq", "", partial(quantize_weights, partial(blocks, quant_format=quantization.QuantFormat.QDQ))
    yield "int8-blocks", "", partial(quantize_weights, partial(blocks, bits=8, is_symmetric=True))
    yield "nf4", "", partial(quantize_weights, lambda model: matmul_bnb4_quantizer.MatMulBnb4Quantizer(model, 1, 64))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", help="the names of some conversions, with those that they start from")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    paths = {"": options.model}
    for name, start, convert in converters():
        if options.only and name not in options.only:
            continue
        paths[name] = options.folder / f"{options.model.stem}-{name}.onnx"
        convert(paths[start], paths[name])


if __name__ == "__main__":
    main()
