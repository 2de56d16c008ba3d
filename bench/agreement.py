"""How far each output of some ONNX models is from ONNX Runtime's, as they are and once ndgraph has written them."""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

import ndgraph
from engines import Feeds
from models import feeds_for

LENGTH = 24


def run_peer(path: Path, feeds: Feeds) -> list[Any]:
    """Its optimiser would fuse quantised ops into ones that round differently."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return list(onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run(None, feeds))


def errors(results: list[Any], expected: list[Any]) -> str:
    """Each is a relative L2 distance, or the two shapes if they differ."""
    described = []
    for result, reference in zip(results, expected, strict=True):
        ours, theirs = (np.asarray(each).astype(np.float64) for each in (result, reference))
        if ours.shape != theirs.shape:
            described.append(f"{ours.shape} for {theirs.shape}")
        else:
            described.append(f"{np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1):.0e}")
    return ", ".join(described)


def compare(path: Path, device: str) -> str:
    graph = ndgraph.load(path, device)
    given = feeds_for(graph.inputs, 1, LENGTH)
    feeds = {each.name: given[each.name].astype(each.dtype) for each in graph.inputs}
    expected = run_peer(path, feeds)
    found = errors(list(graph.run(feeds).values()), expected)
    with tempfile.TemporaryDirectory() as folder:
        try:
            graph.save(written := Path(folder) / "written.onnx")
        except ndgraph.Error as error:
            return f"{found} | {error}"
        return f"{found} | {errors(run_peer(written, feeds), expected)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    print("| model | ndgraph's errors | ONNX Runtime's on the written file |\n|---|---|---|")
    for path in options.models:
        try:
            print(f"| {path.stem} | {compare(path, options.device)} |", flush=True)
        except ndgraph.Error as error:
            print(f"| {path.stem} | {error} | |", flush=True)


if __name__ == "__main__":
    main()
