"""Java programs give the same results on ndgraph-nd4j as on nd4j-native. The programs are in ../jvm/backend."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = Path(__file__).parent.parent / "jvm" / "backend"

pytestmark = pytest.mark.skipif(
    not {"NDGRAPH_BACKEND_JAR", "NDGRAPH_ND4J_JARS"} <= set(os.environ), reason="it needs the back end and ND4J"
)

# docs/nd4j-backend.md lists these.
BROKEN_IN_LIBND4J = {"Eps", "Not", "ScalarAnd"}


def tool(name):
    return f"{os.environ['JAVA_HOME']}/bin/{name}"


def native_jars():
    return sorted(map(str, Path(os.environ["NDGRAPH_ND4J_JARS"]).glob("*.jar")))


def our_jars():
    """These hold neither libnd4j nor OpenBLAS."""
    is_native = ("nd4j-native-1.0.0-M2.1-linux", "nd4j-native-preset", "nd4j-presets", "openblas")
    kept = [jar for jar in native_jars() if not Path(jar).name.startswith(is_native)]
    return [os.environ["NDGRAPH_BACKEND_JAR"], *kept]


def results_in(output):
    rows = [line.split("\t") for line in output.splitlines() if line.count("\t") == 3]
    return {name: rest for name, *rest in rows}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    classes = tmp_path_factory.mktemp("classes")
    sources = sorted(PROGRAMS.glob("*.java"))
    subprocess.run([tool("javac"), "-nowarn", "-cp", ":".join(native_jars()), "-d", classes, *sources], check=True)

    def results_of(program, jars, *arguments, environment=None):
        options = ["-Xmx1g", "-XX:TieredStopAtLevel=1", "-Djava.util.concurrent.ForkJoinPool.common.parallelism=3"]
        command = [tool("java"), *options, "-cp", ":".join([str(classes), *jars]), program, *arguments]
        output = subprocess.check_output(command, text=True, cwd=classes, env=os.environ | (environment or {}))
        return results_in(output)

    return results_of


def numbers_in(result):
    kind, type_name, text = result
    assert kind == "numbers", result
    shape = json.loads(type_name[type_name.index("[") :]) if "[" in type_name else []
    return np.array(text.split(), float).reshape(shape)


def agree(ours, theirs):
    if ours[0] != "numbers" or ours[:2] != theirs[:2]:
        return ours == theirs and ours[0] != "error"
    return np.allclose(numbers_in(ours), numbers_in(theirs), rtol=2e-4, atol=2e-5, equal_nan=True)


def differences(ours, theirs):
    assert list(ours) == list(theirs)
    found = [name for name in ours if not agree(ours[name], theirs[name])]
    for name in found:
        print(f"{name}: ours {str(ours[name])[:150]}, theirs {str(theirs[name])[:150]}")
    return found


def test_arrays_give_the_results_of_nd4j_native(run, tmp_path):
    ours = run("ArrayProgram", our_jars(), tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "array.npy"), numbers_in(ours["npy"]))
    assert len(ours) > 250
    assert not differences(ours, run("ArrayProgram", native_jars(), tmp_path))


def test_each_legacy_op_gives_the_results_of_nd4j_native(run):
    ours = run("LegacyProgram", our_jars())
    assert len(ours) > 400
    assert {name.split()[0] for name in differences(ours, run("LegacyProgram", native_jars()))} == BROKEN_IN_LIBND4J


def test_networks_train_alike_and_each_back_end_restores_the_others(run, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()
    ours = run("NetworkProgram", our_jars(), first, first)
    theirs = run("NetworkProgram", native_jars(), second, first)
    assert len(ours) > 20
    assert not differences(ours, theirs)
    assert not differences(run("NetworkProgram", our_jars(), first, second), theirs)


@pytest.fixture(scope="module")
def own(run):
    return run("OwnProgram", our_jars())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("row past the end", "70000000"),
        ("small output", "add: output 0: expected the shape [3, 4], got [2]"),
        ("sizes that differ", "matmul"),
        ("huge strides", "reach outside its buffer of 48 bytes"),
        ("huge view", "reaches outside its buffer of 48"),
        ("closed", "closed"),
        ("too large", "out of memory"),
        ("missing method", "does not support NativeOps.createStream"),
    ],
)
def test_a_mistake_is_an_exception_with_its_cause(own, name, message):
    assert own[name][0] == "error"
    assert message in own[name][2]


def test_an_output_may_overlap_an_input(own):
    line, square = np.arange(3000.0), np.arange(3600.0).reshape(60, 60)
    np.testing.assert_array_equal(numbers_in(own["shifted"])[1:], line[1:] + line[:-1])
    np.testing.assert_array_equal(numbers_in(own["own transpose"]), square - square.T)


def test_samediff_gives_the_true_gradients_of_scans(own):
    x = numbers_in(own["scanned"])
    down, leftward = x.cumprod(0), x[:, ::-1].cumprod(1)[:, ::-1]
    expected = 1 + down[::-1].cumsum(0)[::-1] / x + 2 * leftward.cumsum(1) / x + 3 * np.arange(4)
    np.testing.assert_allclose(numbers_in(own["gradient of scans"]), expected, rtol=1e-4, atol=1e-5)


def test_blas_gives_the_results_of_numpy(own):
    a, b, x = (numbers_in(own[name]) for name in "abx")
    lower, upper = np.tril(a) + np.tril(a, -1).T, np.triu(a) + np.triu(a, 1).T
    expected = {
        "ger": a + 2 * np.outer(x, b[0]),
        "symv": 2 * upper @ x + 0.5 * x,
        "syr": a + np.tril(2 * np.outer(x, x)),
        "syr2": a + np.triu(2 * (np.outer(x, b[0]) + np.outer(b[0], x))),
        "trmv": (np.tril(a, -1) + np.eye(4)).T @ x,
        "trsv": np.linalg.solve(np.triu(a), x),
        "symm": 2 * b @ lower + 0.5 * b,
        "syrk": np.triu(2 * a.T @ a + 0.5 * b) + np.tril(b, -1),
        "syr2k": np.tril(2 * (a @ b.T + b @ a.T)) + np.triu(b, 1),
        "trmm": 2 * np.triu(a) @ b,
        "trsm": 2 * b @ np.linalg.inv(np.tril(a).T),
        "rot": 0.6 * x + 0.8 * b[0],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(numbers_in(own[name]), values, rtol=1e-4, atol=1e-5, err_msg=name)
    np.testing.assert_allclose(abs(numbers_in(own["eigenvectors"])), abs(np.linalg.eigh(lower)[1]), atol=1e-5)


def test_arrays_that_are_not_closed_do_not_fill_memory(own):
    """The program drops 4 GB of them."""
    assert numbers_in(own["growth"]) < 1 << 30


def test_a_view_keeps_its_memory(own):
    np.testing.assert_array_equal(numbers_in(own["kept views"]).T, [np.arange(99, 20000, 100)] * 2)


@pytest.mark.parametrize(("priority", "chosen"), [("", "NdgraphBackend"), ("100", "CpuBackend")])
def test_the_priority_chooses_between_the_back_ends(run, priority, chosen):
    jars = [os.environ["NDGRAPH_BACKEND_JAR"], *native_jars()]
    assert run("ChoiceProgram", jars, environment={"BACKEND_PRIORITY_CPU": priority})["back end"][2] == f"{chosen} 6.0"
