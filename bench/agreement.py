"""How far the outputs of some ONNX models are from ONNX Runtime's, as they are and once ndgraph has written them."""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime

import ndgraph
from engines import Feeds, inputs_of
from models import feeds_for

LENGTH = 24


def run_peer(path: Path, feeds: Feeds) -> list[Any]:
    """Its optimiser would fuse quantised ops into ones that round differently."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return list(onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run(None, feeds))


def cut_apart(path: Path, ops: list[str], feeds: Feeds, target: Path) -> Feeds:
    """Each float that goes into or out of such an op becomes an output, and its readers are fed the peer's value.

    No rounding error then passes through an op that magnifies it. This returns the feeds of the model that it writes.
    """
    model = onnx.load(path)
    graph = model.graph
    computed = {name for node in graph.node if node.op_type != "Constant" for name in node.output if name}
    computed -= {each.name for each in graph.output}
    names = sorted(
        computed & {name for node in graph.node if node.op_type in ops for name in (*node.input, *node.output)}
    )
    own = len(graph.output)
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    onnx.save(model, target)
    values = zip(names, run_peer(target, feeds)[own:], strict=True)
    floats = {name: value for name, value in values if value.dtype.kind == "f" and value.size > 1}
    del graph.output[own:]
    for node in graph.node:
        node.output[:] = [f"{name}/computed" if name in floats else name for name in node.output]
    for name, value in floats.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, value.shape))
        graph.output.append(onnx.helper.make_empty_tensor_value_info(f"{name}/computed"))
    onnx.save(model, target)
    return feeds | floats


def largest_error(results: list[Any], expected: list[Any]) -> str:
    """It is a relative L2 distance, or two shapes that differ."""
    errors = []
    for result, reference in zip(results, expected, strict=True):
        ours, theirs = (np.asarray(each).astype(np.float64) for each in (result, reference))
        if ours.shape != theirs.shape:
            return f"{ours.shape} for {theirs.shape}"
        differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
        errors.append(
            np.linalg.norm(ours[differs] - theirs[differs]) / (np.linalg.norm(theirs[np.isfinite(theirs)]) or 1)
        )
    return f"{np.max(errors):.0e}"


def compare(path: Path, options: argparse.Namespace, folder: Path) -> str:
    inputs = inputs_of(path)
    given = feeds_for(inputs, 1, LENGTH)
    feeds = {each.name: given[each.name].astype(each.dtype) for each in inputs}
    if options.cut_at:
        feeds = cut_apart(path, options.cut_at, feeds, folder / "cut.onnx")
        path = folder / "cut.onnx"
    expected = run_peer(path, feeds)
    graph = ndgraph.load(path, options.device)
    found = largest_error(list(graph.run(feeds).values()), expected)
    try:
        graph.save(written := folder / "written.onnx")
    except ndgraph.Error as error:
        return f"{found} | {error}"
    return f"{found} | {largest_error(run_peer(written, feeds), expected)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--cut-at", nargs="+", metavar="OP", help="compare the pieces between these ops one by one")
    options = parser.parse_args()
    print("| model | ndgraph's error | ONNX Runtime's on the written file |\n|---|---|---|")
    for path in options.models:
        try:
            with tempfile.TemporaryDirectory() as folder:
                print(f"| {path.stem} | {compare(path, options, Path(folder))} |", flush=True)
        except ndgraph.Error as error:
            print(f"| {path.stem} | {error} | |", flush=True)


if __name__ == "__main__":
    main()
