"""Plans that real SystemDS prints for the scripts in dml/ give what it prints and writes itself."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse

import ndgraph
from test_cli import succeed

pytestmark = pytest.mark.skipif(
    "NDGRAPH_SYSTEMDS" not in os.environ, reason="SystemDS is absent; tools/dev.py installs it"
)

SCRIPTS = Path(__file__).with_name("dml")
ON_ONE_NODE = ["-exec", "singlenode"]
NUMBER = re.compile(r"-?\d+\.\d{7,}(?:E-?\d+)?")


def write_data(folder):
    random = np.random.default_rng(0)
    np.savetxt(folder / "X.csv", random.standard_normal([40, 5]), delimiter=",")
    io.mmwrite(folder / "y.mtx", sparse.coo_array(random.standard_normal([40, 1])))
    cells = np.ndenumerate(random.standard_normal([40, 24]))
    (folder / "images").write_text("".join(f"{row + 1} {column + 1} {value}\n" for (row, column), value in cells))
    (folder / "two").write_text("2.0\n")
    for name, stated in {
        "X.csv": {"data_type": "matrix", "format": "csv", "rows": 40, "cols": 5},
        "images": {"data_type": "matrix", "format": "text", "rows": 40, "cols": 24},
        "two": {"data_type": "scalar", "format": "text", "value_type": "double"},
    }.items():
        (folder / f"{name}.mtd").write_text(json.dumps(stated))


def run_systemds(script, folder, options):
    """Its plan, with all else that it printed. Each variable out_NAME is written to out/NAME."""
    writes = [f'write(out_{name}, "out/{name}");' for name in re.findall(r"^out_(\w+)", script, re.MULTILINE)]
    (folder / "script.dml").write_text("\n".join([script, *writes]))
    jars = os.environ["NDGRAPH_SYSTEMDS"]
    java = [Path(os.environ["JAVA_HOME"], "bin", "java"), "-Dfile.encoding=UTF-8", "--add-modules=jdk.incubator.vector"]
    program = ["-cp", f"{jars}/SystemDS.jar:{jars}/lib/*", "org.apache.sysds.api.DMLScript"]
    command = [*java, *program, "-explain", "runtime", *options, "-f", "script.dml"]
    text = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=True).stdout
    assert "Error Occurred" not in text, text
    return text


@pytest.fixture(
    scope="module",
    params=[*((each.stem, ON_ONE_NODE) for each in sorted(SCRIPTS.glob("*.dml"))), ("regression", [])],
    ids=lambda each: each[0] + ("" if each[1] else " in hybrid mode"),
)
def folder(request, tmp_path_factory):
    name, options = request.param
    write_data(folder := tmp_path_factory.mktemp(name))
    text = run_systemds((SCRIPTS / f"{name}.dml").read_text(), folder, options)
    (folder / "plan.txt").write_text(text, encoding="utf-8")
    (folder / "out").rename(folder / "theirs")
    return folder


def written_to(path):
    """Read without our readers."""
    if path.suffix == ".mtx":
        return io.mmread(path).toarray()
    stated = json.loads(Path(f"{path}.mtd").read_text())
    if stated["data_type"] == "scalar":
        return np.loadtxt(path)
    if stated["format"] == "csv":
        return np.loadtxt(path, delimiter=stated["sep"], skiprows=int(stated["header"]), ndmin=2)
    matrix = np.zeros([stated["rows"] + 1, stated["cols"] + 1])
    for row, column, value in np.loadtxt(path, ndmin=2):
        matrix[int(row), int(column)] = value
    return matrix[1:, 1:]


def results_in(folder):
    return {each.name: each for each in folder.iterdir() if each.suffix not in (".mtd", ".crc")}


def assert_prints_the_same(ours, folder):
    text = (folder / "plan.txt").read_text(encoding="utf-8")
    theirs = re.search(r"^------CP [^\n]*\n\n(?!.*^------CP)(.*)^SystemDS Statistics", text, re.DOTALL | re.MULTILINE)[
        1
    ]
    assert NUMBER.sub("#", ours) == NUMBER.sub("#", theirs)
    np.testing.assert_allclose(np.float64(NUMBER.findall(ours)), np.float64(NUMBER.findall(theirs)), 1e-9)


@pytest.mark.parametrize("options", [[], ["--no-optimize"]], ids=["optimised", "node by node"])
def test_the_command_prints_and_writes_the_same(folder, options, device, monkeypatch):
    monkeypatch.chdir(folder)
    shutil.rmtree("out", ignore_errors=True)
    assert_prints_the_same(succeed("run", "plan.txt", "--device", device, *options), folder)
    ours, theirs = results_in(folder / "out"), results_in(folder / "theirs")
    assert ours.keys() == theirs.keys()
    for name, path in theirs.items():
        np.testing.assert_allclose(written_to(ours[name]), written_to(path), 1e-9, 1e-11, err_msg=name, strict=True)


def test_a_saved_plan_gives_the_same_from_their_files(folder, device, monkeypatch):
    monkeypatch.chdir(folder)
    graph = ndgraph.load(ndgraph.load("plan.txt").to_bytes(), device)
    files = {"X": "X.csv", "y": "y.mtx"} if "images" not in (folder / "script.dml").read_text() else {"X": "images"}
    results = graph.run({each.name: ndgraph.load_array(files[each.name]) if each.shape else 2 for each in graph.inputs})
    for name, path in results_in(folder / "theirs").items():
        expected = ndgraph.load_array(path) if results[f"out/{name}"].shape else np.loadtxt(path)
        np.testing.assert_allclose(results[f"out/{name}"], expected, 1e-9, 1e-11, err_msg=name, strict=True)


def test_it_reads_what_we_write(tmp_path):
    matrix, names = np.array([[0, 1e-9, -2.5], [1 / 3, 0, 1e20]]), ["a.csv", "b.mtx", "c.ijv"]
    for name in names:
        ndgraph.save_array(tmp_path / name, matrix)
    ndgraph.save_array(tmp_path / "d.ijv", 0 * matrix)
    reads = "".join(f'{name[0]} = read("{name}");\n' for name in [*names, "d.ijv"])
    run_systemds(f"{reads}out_all = rbind(a, b, c, d);", tmp_path, ON_ONE_NODE)
    np.testing.assert_array_equal(written_to(tmp_path / "out" / "all"), np.vstack([matrix] * 3 + [0 * matrix]))
