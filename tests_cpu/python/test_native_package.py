"""Programs and plug-ins that the machine's own compiler builds against the installed library."""

import re
import subprocess

import numpy as np
import pytest

import ndgraph
from differences import assert_near
from installed import EXAMPLES, MOONS, PACKAGE, PREFIX, ROOT, build_flags, output_of, system_tool
from onnx_writer import ModelWriter
from systems import needs_linux
from test_cli import fail, succeed

pytestmark = needs_linux


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, cmake = tmp_path_factory.mktemp("examples"), system_tool("cmake")
    system_tool("c++")
    output_of(cmake, "-S", EXAMPLES, "-B", folder, f"-DCMAKE_PREFIX_PATH={PREFIX}")
    output_of(cmake, "--build", folder, "--parallel")
    return folder


@pytest.fixture
def c_plugin(tmp_path):
    def build(*flags):
        library = tmp_path / f"plugin{len(list(tmp_path.iterdir()))}.so"
        source = ROOT / "tests_cpu" / "plugins" / "scaled.c"
        strict = ["-std=c99", "-pedantic-errors", "-shared", "-fPIC"]
        output_of(system_tool("cc"), *strict, *flags, source, "-o", library, *build_flags())
        return library

    return build


@pytest.mark.parametrize("program", ["moons_c", "moons_cpp"])
def test_the_examples_run_a_graph(built, program):
    assert output_of(built / program, MOONS) == "moon 1\n"


@pytest.mark.parametrize("op", ["leaky_gap", "com.example.Hypot"])
def test_the_command_line_checks_a_plugins_op(built, op, device):
    report = succeed("ops", op, "--check", "--device", device, "--plugin", built / "libexample_ops.so")
    assert {line.split(": ")[1] for line in report.splitlines()} == {"passed"}
    assert f"unknown op '{op}'" in fail("ops", op, "--check")


def test_a_plugin_serves_an_onnx_domain_only_on_request(built, tmp_path, device):
    writer = ModelWriter()
    result = writer.Hypot(writer.input("x", [2]), np.float32([4, 12]), domain="com.example")
    model, plugin = tmp_path / "model.onnx", built / "libexample_ops.so"
    model.write_bytes(writer.model(result).SerializeToString())
    np.save(tmp_path / "x.npy", np.float32([3, 5]))
    feed = ["--input", f"x={tmp_path / 'x.npy'}"]
    assert "unknown op 'com.example.Hypot'" in fail("run", model, *feed)
    assert "5 13" in succeed("--plugin", plugin, "run", model, *feed, "--device", device)

    for _ in range(2):
        ndgraph.load_plugin(plugin)
    graph = ndgraph.load(model, device=device)
    assert_near(graph.gradients({"x": [3, 5]}, "x")["x"], [3 / 5, 5 / 13])
    assert_near(ndgraph.ops.leaky_gap([3.0, 0.0], 1, slope=0.5, device=device), [4, 0.5])
    with pytest.raises(ndgraph.Error, match="Hypot: expected float32 or float64"):
        ndgraph.execute("com.example.Hypot", [[1], [2]])


def test_a_plugin_in_c(c_plugin):
    report = succeed("ops", "scaled", "--check", "--plugin", c_plugin())
    assert "failed" not in report
    assert "gradients: passed" in report
    assert (
        "gradients: failed"
        in subprocess.run(
            [PACKAGE / "ndgraph", "ops", "scaled", "--check", "--plugin", c_plugin("-DSLOPE=2")],
            capture_output=True,
            text=True,
            check=False,
        ).stdout
    )


def test_a_bad_plugin_names_its_cause_and_leaves_nothing(c_plugin, tmp_path):
    for library, message in [
        (c_plugin("-DVERSION=99"), "built for ABI version 99, and this ndgraph has version 1"),
        (c_plugin('-DSECOND_NAME="add"'), "a built-in op is named 'add'"),
        (c_plugin("-Dndg_plugin_entry=other"), "has no NDG_PLUGIN"),
        (tmp_path / "missing.so", "No such file"),
        (MOONS, "invalid ELF header"),
    ]:
        with pytest.raises(ndgraph.Error, match=f"plug-in '{library}': .*{message}"):
            ndgraph.load_plugin(library)
    assert not hasattr(ndgraph.ops, "scaled")


def statements_of(header):
    """Each declaration without its comments. A struct or an enum is one statement."""
    text = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL).replace("\\\n", "")
    macros = re.findall(r"^#define NDG_(?:MAX_RANK|NO_SYMBOL).*", text, re.MULTILINE)
    text = re.sub(r'^(#.*|extern "C" \{|\})$', "", text, flags=re.MULTILINE)
    return macros + [" ".join(each.split()) for each in re.findall(r"(?:[^;{]|\{[^}]*\})+;", text)]


def test_the_abi_has_only_grown():
    """abi.txt may gain lines at its end, and a struct or an enum in it may gain members at its own. Nothing else."""
    declared = statements_of((PREFIX / "include/ndgraph/ndgraph.h").read_text())
    assert declared == (ROOT / "tests_cpu" / "abi.txt").read_text().splitlines()
    library = next(PREFIX.rglob("libndgraph.so"))
    symbols = output_of(system_tool("nm"), "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert sorted(symbols) == sorted(re.findall(r"NDG_API [^(]*?(ndg_\w+)\(", " ".join(declared)))


def test_nothing_needs_a_glibc_newer_than_2_28():
    binaries = [*PACKAGE.glob("*.so*"), PACKAGE / "ndgraph"]
    needed = re.findall(r"GLIBC_2\.(\d+)", output_of(system_tool("objdump"), "--private-headers", *binaries))
    assert max(map(int, needed)) <= 28
