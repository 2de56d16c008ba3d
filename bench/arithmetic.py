"""How many multiply-adds a model needs, and how many the CPU can do."""

import math
import os
import subprocess
import tempfile
from pathlib import Path

from engines import Feeds, has_avx512


def peak_rate(threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder) / "peak_rate", Path(__file__).with_name("peak_rate.c")
        flags = ["-mavx512f", "-DVECTOR_BYTES=64"] if has_avx512() else ["-mavx2", "-DVECTOR_BYTES=32"]
        # The compiler handles SIGSEGV itself, so it cannot run under hide_avx512.c.
        plain = os.environ | {"LD_PRELOAD": ""}
        subprocess.run(["cc", "-O2", "-mfma", "-fopenmp", *flags, source, "-o", program], check=True, env=plain)
        return float(subprocess.check_output(program, env=os.environ | {"OMP_NUM_THREADS": str(threads)}))


def multiply_adds(path: Path, feeds: Feeds) -> int:
    """Counts those of the matmuls and convolutions as the file has them, but for any of constants alone."""
    import onnx

    import ndgraph

    graph = onnx.load(path, load_external_data=False).graph
    varying = set(feeds)
    for node in graph.node:
        if node.op_type != "Shape" and varying.intersection(node.input):
            varying.update(node.output)
    kinds = ("MatMul", "Gemm", "Conv", "ConvTranspose")
    nodes = [node for node in graph.node if node.op_type in kinds and node.output[0] in varying]
    names = {name for node in nodes for name in [*node.input[:2], node.output[0]]}
    shapes = {name: array.shape for name, array in ndgraph.load(path).run(feeds, sorted(names)).items()}
    total = 0
    for node in nodes:
        x, weights, result = (shapes[name] for name in [*node.input[:2], node.output[0]])
        if node.op_type.startswith("Conv"):
            total += math.prod(result if node.op_type == "Conv" else x) * math.prod(weights[1:])
        else:
            total += math.prod(result) * (x[-1] if node.op_type == "MatMul" else math.prod(x) // result[0])
    return total
