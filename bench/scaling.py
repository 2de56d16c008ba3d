"""How the time and the memory of a graph grow with its nodes, and whether memory grows with the runs.

NDGRAPH_TEST_JAR names the jar.
"""

import multiprocessing
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import ndgraph
from engines import cpu_name

HERE = Path(__file__).parent
RUNS = 100_000


def mebibytes(figure: str) -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[figure].split()[0]) / 1024


def residual_chain(nodes: int) -> onnx.ModelProto:
    """Blocks of four nodes, each with weights of its own."""
    steps, weights = [], []
    for block in range(nodes // 4):
        x, w, product, squashed, total = (f"{name}{block}" for name in "xwpst")
        weights.append(numpy_helper.from_array(np.full([4, 4], 1 / (block + 1), np.float32), w))
        calls = [("MatMul", [x, w], product), ("Tanh", [product], squashed), ("Add", [squashed, x], total)]
        steps += [helper.make_node(op, inputs, [result]) for op, inputs, result in calls]
        steps.append(helper.make_node("Softmax", [total], [f"x{block + 1}"]))
    first, last = (helper.make_tensor_value_info(f"x{at}", onnx.TensorProto.FLOAT, ["n", 4]) for at in (0, nodes // 4))
    return helper.make_model(helper.make_graph(steps, "chain", [first], [last], weights))


def measure_nodes(path: Path) -> str:
    idle, marks = mebibytes("VmHWM"), [time.perf_counter()]
    graph = ndgraph.load(path)
    for _ in range(2):
        marks.append(time.perf_counter())
        graph.run({"x0": np.ones([2, 4], np.float32)})
    load, first, later = np.diff([*marks, time.perf_counter()])
    return f"{load:.2f} | {first:.2f} | {later * 1e3:.1f} | {mebibytes('VmHWM') - idle:.0f}"


def attention() -> ndgraph.Graph:
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, None, 8])
    hidden = ndgraph.ops.tanh(x @ builder.variable("w", np.eye(8, dtype=np.float32)))
    return builder.build({"y": ndgraph.ops.attention(hidden, hidden, x)})


def measure_runs(path: Path) -> str:
    """Nearly every run has a shape that the caches no longer hold. changing_shapes.c and its Java twin do the same."""
    graph, random, resident = ndgraph.load(path), np.random.default_rng(0), []
    for _ in range(5):
        for shape in random.integers(1, 48, [RUNS // 5, 2]):
            graph.run({"x": np.ones([*shape, 8], np.float32)})
        resident.append(f"{mebibytes('VmRSS'):.0f}")
    return " ".join(resident)


def measure_runs_in_c(path: Path) -> str:
    package, program = Path(ndgraph.__file__).parent, path.with_name("changing_shapes")
    flags = [f"-I{package / 'include'}", f"-L{package}", f"-Wl,-rpath,{package}", "-lndgraph"]
    subprocess.check_call(["cc", HERE / "changing_shapes.c", "-o", program, *flags])
    return subprocess.check_output([program, path], text=True)


def measure_runs_in_java(path: Path) -> str:
    """The heap is touched at the start, so that only native memory can grow."""
    java = ["java", "-Xms128m", "-Xmx128m", "-XX:+AlwaysPreTouch", "-cp", os.environ["NDGRAPH_TEST_JAR"]]
    return subprocess.check_output([*java, HERE / "ChangingShapes.java", path], text=True)


def main() -> None:
    print(f"{cpu_name()}\n| nodes | file | load, s | first run, s | later run, ms | peak MiB |")
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch, context.Pool(1, maxtasksperchild=1) as pool:
        for nodes in (10_000, 100_000):
            onnx.save(residual_chain(nodes), model := Path(scratch, "chain.onnx"))
            ndgraph.load(model).save(model.with_suffix(".fb"))
            for path in (model, model.with_suffix(".fb")):
                print(f"| {nodes:,} | {path.suffix} | {pool.apply(measure_nodes, [path])} |", flush=True)
        print(f"MiB after each fifth of {RUNS:,} runs with changing shapes")
        attention().save(model := Path(scratch, "attention.fb"))
        for binding, measure in {"Python": measure_runs, "C": measure_runs_in_c, "Java": measure_runs_in_java}.items():
            print(f"| {binding} | {pool.apply(measure, [model])} |", flush=True)


if __name__ == "__main__":
    main()
