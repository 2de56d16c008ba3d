"""What a node costs beyond its arithmetic: chains of 1,000 that cannot fuse, on 4 x 4 arrays, against ONNX Runtime."""

import argparse
import itertools
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from engines import ENGINES, Engine, Setup, cpu_name, median_seconds

NODES = 1000
CONSTANTS = {
    "rotation": np.linalg.qr(np.random.default_rng(0).standard_normal([4, 4]))[0].astype(np.float32),
    "order": np.array([1, 2, 3, 0]),
    "gain": np.ones(4, np.float32),
    "axis": np.array(1),
}

# An op, its inputs after the first, and its attributes.
Link = tuple[str, list[str], dict[str, Any]]
PRODUCT: Link = ("MatMul", ["rotation"], {})
CHAINS: dict[str, list[Link]] = {
    "MatMul": [PRODUCT],
    "MatMul, Sin": [PRODUCT, ("Sin", [], {})],
    "MatMul, Softmax": [PRODUCT, ("Softmax", [], {})],
    "Softmax along each axis in turn": [("Softmax", [], {"axis": 0}), ("Softmax", [], {"axis": 1})],
    "Gather, Tanh": [("Gather", ["order"], {}), ("Tanh", [], {})],
    "CumSum, LayerNormalization": [("CumSum", ["axis"], {}), ("LayerNormalization", ["gain"], {})],
}


def chain_model(links: list[Link]) -> onnx.ModelProto:
    nodes = [
        helper.make_node(op, [f"v{place}", *others], [f"v{place + 1}"], **attributes)
        for place, (op, others, attributes) in zip(range(NODES), itertools.cycle(links))
    ]
    first, last = (helper.make_tensor_value_info(f"v{place}", onnx.TensorProto.FLOAT, [4, 4]) for place in (0, NODES))
    constants = [onnx.numpy_helper.from_array(array, name) for name, array in CONSTANTS.items()]
    graph = helper.make_graph(nodes, "chain", [first], [last], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{cpu_name()}, {options.threads} threads\n")
    print("| chain | ns a node | ONNX Runtime, ns | share of its time |\n" + "|---" * 4 + "|")
    feeds = {"v0": np.random.default_rng(1).standard_normal([4, 4], np.float32)}
    with tempfile.TemporaryDirectory() as folder:
        for name, links in CHAINS.items():
            path = Path(folder, "chain.onnx")
            onnx.save(chain_model(links), path)
            engines = [Engine(each, Setup(path, options.threads), feeds) for each in ENGINES]
            ours, peer = (seconds / NODES * 1e9 for seconds in median_seconds(engines, feeds, options.rounds))
            print(f"| {name} | {ours:.0f} | {peer:.0f} | {ours / peer:.2f} |", flush=True)
            for engine in engines:
                engine.close()


if __name__ == "__main__":
    main()
