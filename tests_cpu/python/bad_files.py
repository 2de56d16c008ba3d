"""Files that are no graph, each with what its error must say."""

import gzip
import io
import zipfile
from pathlib import Path

import numpy as np

from samediff_writer import GraphWriter, Table, flat_array, to_bytes

EXAMPLE = Path(__file__).parents[2] / "examples" / "moons.fb"


def archive(entries):
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in entries.items():
            file.writestr(name, data)
    return contents.getvalue()


def spoiled(change):
    writer = GraphWriter().placeholder("x", [2]).constant("c", np.float32([1, 2])).node("sum", "add", ["x", "c"])
    change(writer)
    return writer.to_bytes()


def bad_files():
    whole = EXAMPLE.read_bytes()
    old_variable = Table({0: Table({0: np.int32(1)}), 1: "x", 3: flat_array(np.float32([1])), 4: np.int32(-1)})
    return {
        "empty": (b"", "an empty file"),
        "truncated": (whole[: len(whole) // 2], "truncated or damaged"),
        "damaged": (whole[:100] + b"\xff" * 1000 + whole[1100:], "truncated or damaged"),
        "noise": (np.random.default_rng(1).bytes(5000), "not a SameDiff graph"),
        "text": (b'{"model": "graph"}\r\n', "but text"),
        "gzip": (gzip.compress(whole), "gzip"),
        "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        "npy": (EXAMPLE.with_name("points.npy").read_bytes(), r"\.npy"),
        "onnx": (b"\x08\x08\x12\x07pytorch\x1a\x03", "ONNX model is truncated"),
        "sdnb": (b"SDNB\0\0\0\1" + bytes(24) + whole, r"\.sdnb"),
        "sdz": (archive({"model.sdnb": b"SDNB"}), r"\.sdz"),
        "dl4j": (
            archive({"configuration.json": "{}", "coefficients.bin": b"0"}),
            "expected a MultiLayerNetwork's confs",
        ),
        "zipped": (archive({"graph.fb": whole}), "unpack it first"),
        "2018": (
            to_bytes(Table({1: [old_variable], 2: [Table({1: "node", 2: np.int8(11)})]})),
            "before 2019.*re-export",
        ),
        "unknown op": (
            spoiled(lambda w: w.node("a", "frobnicate", ["x"]).node("b", "twiddle", ["x"])),
            "unknown op 'frobnicate' in node 'a'; unknown op 'twiddle'",
        ),
        "control flow": (spoiled(lambda w: w.node("a", "switch", ["x"], legacy=(119, 30))), "expected two inputs"),
        "cycle": (spoiled(lambda w: w.nodes[0].update({6: [w.variables["sum"][0]]})), "cycle"),
        "loose edge": (
            spoiled(lambda w: w.nodes[0].update({6: [Table({0: np.int32(99)})]})),
            r"node 'sum' \(add\).*no variable has the id \(99, 0\)",
        ),
        "short array": (
            spoiled(lambda w: w.variables["c"][4].update({0: np.int64([1, 2**40, 1, 0, 1, 99])})),
            "variable 'c'.*needs 4398046511104 bytes",
        ),
        "wild strides": (
            spoiled(lambda w: w.variables["c"][4].update({0: np.int64([1, 2, -9, 0, 1, 99])})),
            "variable 'c'.*strides",
        ),
    }


BAD_FILES = bad_files()
