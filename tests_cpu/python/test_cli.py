import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ndgraph
from bad_files import BAD_FILES, EXAMPLE, archive
from dtypes import DTYPES
from onnx_writer import ModelWriter
from samediff_writer import GraphWriter
from systems import needs_linux

PROGRAM = Path(ndgraph.__file__).with_name("ndgraph")
POINTS = f"points={EXAMPLE.with_name('points.npy')}"


def succeed(*arguments):
    result = subprocess.run([PROGRAM, *arguments], capture_output=True, encoding="utf-8", check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def fail(*arguments):
    result = subprocess.run(
        [PROGRAM, *arguments],
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
        check=False,
    )
    assert result.returncode in (1, 2)
    assert result.stdout == ""
    return result.stderr


def npy_bytes(array, **options):
    contents = io.BytesIO()
    np.lib.format.write_array(contents, array, **options)
    return contents.getvalue()


def test_run_prints_and_saves(tmp_path, device):
    printed = succeed(
        "run", "--input", POINTS, EXAMPLE, "--save", tmp_path / "out.npz", "--threads", "1", "--device", device
    )
    assert "moon: int64[3]\n  0 1 1\n" in printed
    with np.load(tmp_path / "out.npz") as saved:
        assert list(saved) == ["probabilities", "moon"]
        assert saved["moon"].tolist() == [0, 1, 1]
    assert succeed("run", EXAMPLE, "--input", POINTS, "--output", "hidden", "--no-optimize").startswith(
        "hidden: float32[3, 8]"
    )


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_every_array_that_numpy_saves_comes_back(save, tmp_path):
    block = np.arange(24).reshape(2, 3, 4)
    arrays = {dtype.name: block.astype(dtype) for dtype in DTYPES}
    arrays.update(
        {
            "fortran": np.asfortranarray(block),
            "big/endian:0": block.astype(">f8"),
            "scalar": np.float32(3),
            "empty": block[:0],
            "größe": np.array(["naïve", "", "日本語 🙂"]),
        }
    )
    writer = GraphWriter()
    for name, array in arrays.items():
        writer.placeholder(name, [], array.dtype)
    (tmp_path / "graph.fb").write_bytes(writer.to_bytes())
    save(tmp_path / "in.npz", **arrays)
    succeed(
        "run",
        tmp_path / "graph.fb",
        "--inputs",
        tmp_path / "in.npz",
        "--save",
        tmp_path / "out.npz",
        *(f"--output={name}" for name in arrays),
    )
    with np.load(tmp_path / "out.npz") as saved:
        for name, array in arrays.items():
            returned = saved[name].view(array.dtype) if name == "bfloat16" else saved[name]
            assert (returned.shape, returned.tolist()) == (array.shape, array.tolist()), name


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version_of_npy_is_read(version, tmp_path):
    (tmp_path / "a b.npy").write_bytes(npy_bytes(np.array([[1, -0.5]]), version=version))
    assert (
        succeed("run", EXAMPLE, "--input", f"points={tmp_path / 'a b.npy'}", "--output", "moon")
        == "moon: int64[1]\n  1\n"
    )


@pytest.mark.parametrize(
    ("flag", "contents", "message"),
    [
        ("--input=points=", npy_bytes(np.ones([3, 2]))[:-1], "truncated"),
        ("--input=points=", npy_bytes(np.ones([3, 2]))[:20], "truncated"),
        ("--input=points=", npy_bytes(np.ones([3, 5])), r"expected the shape \[-1, 2\]"),
        ("--input=points=", npy_bytes(np.ones([3, 2], complex)), "'<c16' is not supported"),
        ("--input=points=", npy_bytes(np.array([None])), "pickled"),
        ("--input=points=", npy_bytes(np.zeros(2, [("a", "f4")])), "records"),
        ("--input=points=", b"0.5,0.25\n1\n", "line 2: expected 2 fields"),
        ("--input=points=", archive({"points.npy": b""}), r"got a NumPy \.npz archive"),
        ("--inputs=", npy_bytes(np.ones([3, 2])), r"or a NumPy \.npz archive, got a NumPy \.npy"),
        ("--inputs=", archive({"points.npy": npy_bytes(np.ones([3, 2]))})[:-30], "truncated or damaged"),
        ("--inputs=", archive({"arr_0.npy": npy_bytes(np.ones([3, 2]))}), "no input 'arr_0'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_input_file_names_its_cause(flag, contents, message, tmp_path):
    (tmp_path / "input").write_bytes(contents)
    assert re.search(message, fail("run", EXAMPLE, f"{flag}{tmp_path / 'input'}"))


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_graph_names_the_file_and_the_cause(kind, tmp_path):
    contents, message = BAD_FILES[kind]
    (tmp_path / "model.fb").write_bytes(contents)
    assert re.search(rf"model\.fb: .*{message}", fail("run", tmp_path / "model.fb"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.fb"], "cannot read absent.fb: No such file"),
        (["run", EXAMPLE.parent], "Is a directory"),
        (["run", EXAMPLE], "missing input 'points'"),
        (["run", EXAMPLE, "--input", "points.npy"], "expected NAME=FILE.npy"),
        (["run", EXAMPLE, "--input", POINTS, "--device", "cuda"], "CUDA is not available"),
        (["run", EXAMPLE, "--input", POINTS, "--threads", "-2"], "threads: expected 1 to"),
        (["run", EXAMPLE, "--input", POINTS, "--save", EXAMPLE.parent / "absent" / "out.npz"], "cannot write"),
        (["bench", EXAMPLE, "--size", "rows=3"], "no size 'rows'"),
        (["bench", EXAMPLE, "--size", "points_dim0"], "expected NAME=N"),
        (["bench", EXAMPLE, "--runs", "0"], "--runs"),
        (["run"], "GRAPH is required"),
        (["ops", "no_such_op"], "unknown op 'no_such_op'"),
        (["walk"], "walk"),
        ([], "SUBCOMMAND"),
    ],
)
def test_a_bad_command_names_its_cause(arguments, message):
    assert message in fail(*arguments)


def test_inspect():
    assert "points: float32[points_dim0, 2]" in succeed("inspect", EXAMPLE)
    described = json.loads(succeed("inspect", EXAMPLE, "--json"))
    assert {"name": "w0", "dtype": "float32", "shape": [2, 8], "trainable": True} in described["variables"]
    assert [node["op"] for node in described["nodes"]][:3] == ["matmul", "add", "tanh"]


def test_inspect_draws_before_and_after_and_keeps_names_as_text(tmp_path):
    writer = ModelWriter()
    product = writer.MatMul(writer.input("x", ["rows", 4]), np.ones([4, 4], "f"), name='a"]; \\N &lt;\n')
    (tmp_path / "model.onnx").write_bytes(writer.model(writer.Relu(writer.Add(product, 1.0))).SerializeToString())
    drawing = succeed("inspect", tmp_path / "model.onnx", "--dot")
    assert re.findall(r"(\w+) optimising: (\d+)", drawing) == [("before", "3"), ("after", "1")]
    assert drawing.count(r'\na\"]; \\N &amp;lt; ", shape=box') == 2
    assert drawing.count(" -> ") == 4 + 2


def test_bench(tmp_path, device):
    arguments = ["bench", EXAMPLE, "--size", "points_dim0=5", "--runs", "3", "--profile", "--device", device]
    printed = succeed(*arguments, "--trace", tmp_path / "trace.json")
    assert "input points: float32[5, 2]" in printed
    assert re.search(r"3 runs on .* median", printed)
    figures = json.loads(succeed(*arguments, "--json"))
    assert figures["runs"] == 3
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sorted(step["node"] for step in figures["steps"]) == sorted(event["name"] for event in events)
    assert all(event["name"] in printed for event in events)


@needs_linux
def test_the_thread_count_follows_the_affinity_mask():
    printed = subprocess.check_output(
        [PROGRAM, "bench", EXAMPLE, "--runs", "1", "--json"],
        env={name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"},
        preexec_fn=lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}),
    )
    assert json.loads(printed)["threads"] == 1


def test_ops():
    listed = json.loads(succeed("ops", "--json"))
    assert len(listed) == len(succeed("ops").splitlines())
    assert all({"name", "aliases", "devices", "differentiable"} <= op.keys() for op in listed)
    assert [op["name"] for op in json.loads(succeed("ops", "mmul", "--json"))] == ["matmul"]
    assert "transpose_a: bool = false; in ND4J, iargs[0]" in succeed("ops", "matmul")


def test_help_and_version():
    assert all(
        flag in succeed("run", "--help") for flag in ("--inputs", "--output", "--save", "--device", "--no-optimize")
    )
    assert (
        subprocess.check_output([sys.executable, "-m", "ndgraph", "--version"], text=True)
        == f"ndgraph {ndgraph.__version__}\n"
    )


def test_doctor_says_what_it_found_or_how_to_mend_it():
    findings = {each["name"]: each for each in json.loads(succeed("doctor", "--json"))}
    assert findings["threads"]["found"] == str(ndgraph.get_threads())
    assert findings["LAPACK"]["found"] == "loaded"
    for name in ("driver for CUDA", "CUDA runtime", "NVRTC", "cuBLASLt", "cuDNN"):
        assert findings[name].keys() in ({"name", "found"}, {"name", "problem", "remedy"})
    text = succeed("doctor")
    assert all(name in text and each.get("remedy", "") in text for name, each in findings.items())
