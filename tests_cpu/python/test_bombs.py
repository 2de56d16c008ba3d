"""Small files that ask for a great deal. Each is refused by the limit that it passes, within a gigabyte of memory."""

import io
import re
import struct
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

import ndgraph
from bad_files import archive
from installed import MOONS, PACKAGE
from onnx_writer import ModelWriter
from samediff_writer import GraphWriter, Table, to_bytes
from systems import IS_EMULATED, IS_LINUX

MIB = 1 << 20


def doubling_functions(*innermost, name=""):
    """Forty, each of which calls the next twice."""

    def function(level, nodes):
        return helper.make_function("local", f"F{level}", ["in"], ["out"], nodes, [helper.make_opsetid("", 20)])

    def calls(level):
        edges = [("in", "half"), ("half", "out")]
        return [helper.make_node(f"F{level}", [source], [result], name, domain="local") for source, result in edges]

    writer = ModelWriter()
    functions = [function(40, innermost), *(function(level, calls(level + 1)) for level in range(40))]
    return writer.model(writer.F0(writer.input("x", [2]), domain="local"), functions=functions).SerializeToString()


def onnx_nodes(count):
    writer = ModelWriter()
    writer.nodes = [onnx.NodeProto()] * count
    return writer.model().SerializeToString()


def onnx_rank(rank):
    writer = ModelWriter()
    return writer.model(writer.Neg(writer.input("x", [1] * rank))).SerializeToString()


def onnx_weight(shape):
    writer = ModelWriter()
    result = writer.Neg(np.float32([1]))
    writer.initializers[0].dims[:] = shape
    return writer.model(result).SerializeToString()


def onnx_cycle():
    writer = ModelWriter()
    writer.nodes += [helper.make_node("Neg", ["a"], ["b"]), helper.make_node("Neg", ["b"], ["a"])]
    return writer.model("a").SerializeToString()


def onnx_branches(depth):
    """Each branch's true side holds the next. They are joined by their fields' numbers, as protobuf would refuse to."""

    def field(number, contents):
        length = [len(contents) >> shift & 127 | 128 for shift in (0, 7, 14)] + [len(contents) >> 21]
        return bytes([number << 3 | 2, *length]) + contents

    writer = ModelWriter()
    other = writer.graph(writer.Neg("x"))
    graph = other.SerializeToString()
    for level in range(depth):
        attribute = onnx.AttributeProto(name="then_branch", type="GRAPH").SerializeToString() + field(6, graph)
        node = helper.make_node("If", ["go"], [f"y{level}"], else_branch=other).SerializeToString()
        graph = field(1, node + field(5, attribute)) + ModelWriter().graph(f"y{level}").SerializeToString()
    outer = ModelWriter()
    outer.input("x", [2])
    outer.input("go", [], bool)
    return outer.model().SerializeToString() + field(7, graph)


def samediff_branches(depth):
    writer, value = GraphWriter().placeholder("x", [2]), "x"
    for level in range(depth):
        writer.placeholder(f"condition{level}", [], "bool").switch(f"switch{level}", value, f"condition{level}")
        value = f"switch{level}:1"
    return writer.to_bytes()


def samediff_sharing(copies):
    """The variables' list has room for many, and each then points at the one variable with a long array."""
    variable = GraphWriter().constant("c", np.ones(MIB // 8)).variables["c"]
    state = Table({0: "c", 1: ["key"], 2: [variable[4]]})
    contents = bytearray(to_bytes(Table({1: [variable], 8: [state, *[Table({})] * copies]})))
    first = contents.index(struct.pack("<I", copies + 1)) + 4
    (distance,) = struct.unpack_from("<I", contents, first)
    struct.pack_into(f"<{copies}I", contents, first + 4, *(distance - 4 * (1 + each) for each in range(copies)))
    return bytes(contents)


def npy(shape):
    np.lib.format.write_array_header_2_0(file := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


def npz_sharing(copies):
    """Its directory lists one entry many times."""
    whole = archive({"points.npy": npy((4 * MIB,)) + bytes(16 * MIB)})
    start, end = whole.rindex(b"PK\1\2"), whole.rindex(b"PK\5\6")
    directory = whole[start:end] * copies
    return (
        whole[:start] + directory + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, copies, copies, len(directory), start, 0)
    )


def npz_claiming(size):
    whole = bytearray(archive({"points.npy": npy((0,))}))
    struct.pack_into("<I", whole, whole.rindex(b"PK\1\2") + 24, size)
    return bytes(whole)


NEGATION = helper.make_node("Neg", ["in"], ["out"])
LONG_CONSTANT = helper.make_node("Constant", [], ["unused"], value_ints=[1] * 100_000)
GRAPHS = {
    "many nodes": (lambda: onnx_nodes(600_000), "more than 524288 nodes"),
    "many calls": (lambda: doubling_functions(NEGATION), "functions come to more than"),
    "many constants": (lambda: doubling_functions(NEGATION, LONG_CONSTANT), "functions come to more than"),
    "long names": (lambda: doubling_functions(NEGATION, name="n" * 10_000), "functions come to more than"),
    "onnx rank": (lambda: onnx_rank(100_000), "rank"),
    "onnx weight": (lambda: onnx_weight([2**20, 2**20]), "needs 4398046511104 bytes"),
    "onnx overflow": (lambda: onnx_weight([2**40, 2**40]), r"more than 2\^56 elements"),
    "onnx cycle": (onnx_cycle, "cycle"),
    "onnx nesting": (lambda: onnx_branches(2000), "nest more than 64 deep"),
    "samediff rank": (lambda: GraphWriter().placeholder("x", [1] * 100_000).to_bytes(), "a rank is 100000"),
    "samediff nesting": (lambda: samediff_branches(1000), "nest more than 64 deep"),
    "samediff sharing": (lambda: samediff_sharing(10_000), "refers to the same data so often"),
}
ARRAYS = {
    "rank": ("--input=points=", lambda: npy((1,) * 100_000), "rank"),
    "size": ("--input=points=", lambda: npy((2**20, 2**20)), "needs 4398046511104 bytes"),
    "sharing": ("--inputs=", lambda: npz_sharing(10_000), "entries overlap"),
    "claim": ("--inputs=", lambda: npz_claiming(2**32 - 2), "more than it could hold"),
}


def limit_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


def refusal_of(*arguments):
    result = subprocess.run(
        [PACKAGE / "ndgraph", *arguments],
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=limit_memory if IS_LINUX and not IS_EMULATED else None,
    )
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize("kind", GRAPHS)
def test_a_graph(kind, tmp_path):
    make, message = GRAPHS[kind]
    (path := tmp_path / "bomb").write_bytes(make())
    assert re.search(message, refusal_of("inspect", path))


@pytest.mark.parametrize("kind", ARRAYS)
def test_an_array(kind, tmp_path):
    flag, make, message = ARRAYS[kind]
    (path := tmp_path / "bomb").write_bytes(make())
    assert re.search(message, refusal_of("run", MOONS, f"{flag}{path}"))


@pytest.mark.parametrize("optimize", [True, False])
def test_the_deepest_branches_that_are_allowed_run(optimize):
    graph = ndgraph.load(onnx_branches(64), optimize=optimize)
    assert graph.run({"x": [1, 2], "go": True})["y63"].tolist() == [-1, -2]
