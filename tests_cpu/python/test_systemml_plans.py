"""A plan's text, its variables, and who may touch its files."""

import json
import pickle

import numpy as np
import pytest

import ndgraph
from installed import EXAMPLES
from test_cli import fail, succeed

PLAN = """\
------CP createvar pREADA my data.csv false MATRIX csv 2 2 -1 -1 copy false , true 0.0 NA.?.
------CP createvar _mVar0 tmp/temp0 true MATRIX binary 2 2 1000 -1 copy
------GPU * pREADA.MATRIX.FP64 0.5.SCALAR.FP64.true _mVar0.MATRIX.FP64
------CP cpvar _mVar0 B, CP rmvar _mVar0
------CP uak+ B.MATRIX.FP64 _Var1.SCALAR.FP64 2
------CP + ½ of it, CP says,
is .SCALAR.STRING.true _Var1.SCALAR.FP64.false _Var2.SCALAR.STRING
------CP print _Var2.SCALAR.STRING.false _Var3.SCALAR.STRING 2
------CP write B.MATRIX.FP64 new/B.csv.SCALAR.STRING.true csv.SCALAR.STRING.true true   true .SCALAR.STRING.true -1
------CP rmvar B _Var1 _Var2 _Var3
"""
INTERNAL = """\
CP°createvar°pREADA°my data.csv°false°MATRIX°csv°2°2°-1°-1°-1°copy°false°,°true°0.0
GPU°*°pREADA·MATRIX·DOUBLE°0.5·SCALAR·DOUBLE·true°_mVar0·MATRIX·DOUBLE‡CP°mvvar°_mVar0°B‡
CP°uak+°B·MATRIX·DOUBLE°_Var1·SCALAR·DOUBLE°2
# A note
CP°+°½ of it, CP says,
is ·SCALAR·STRING·true°_Var1·SCALAR·DOUBLE·false°_Var2·SCALAR·STRING
CP°print°_Var2·SCALAR·STRING·false°_Var3·SCALAR·STRING
CP°write°B·MATRIX·DOUBLE°new/B.csv·SCALAR·STRING·true°csv·SCALAR·STRING·true°true° °true°·SCALAR·STRING·true
"""
PRINTED = "½ of it, CP says,\nis 4.0"
READ = "CP createvar A a.csv false MATRIX csv -1 -1 -1 -1 copy\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my data.csv").write_text("1,0\n3,4\n")
    (tmp_path / "plan.txt").write_text(PLAN, encoding="utf-8")
    return tmp_path


@pytest.mark.parametrize("plan", [PLAN, INTERNAL], ids=["explained", "internal"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_the_command_reads_prints_and_writes(plan, encoding, newline, folder):
    (folder / "plan.txt").write_text(f"{plan}\n\n", encoding=encoding, newline=newline)
    assert succeed("run", "plan.txt") == f"{PRINTED}\n"
    assert (folder / "new/B.csv").read_text() == "C1 C2\n0.5 \n1.5 2.0\n"
    assert json.loads((folder / "new/B.csv.mtd").read_text())["nnz"] == 3


def test_the_command_takes_an_input_and_shows_a_variable(folder):
    (folder / "other.csv").write_text("a;b\n2;NaN\n2;2\n")
    shown = succeed("run", "plan.txt", "--input", "A=other.csv", "--output", "B")
    assert shown == f"B: float64[2, 2]\n  1 nan 1 1\n{PRINTED.replace('4.0', 'NaN')}\n"
    assert "reads:\n  my data.csv\nwrites:\n  new/B.csv\n" in succeed("inspect", "plan.txt")


def test_a_library_caller_must_allow_files(folder, capfd):
    graph = ndgraph.load("plan.txt")
    with pytest.raises(ndgraph.Error, match="input 'A'"):
        graph.run()
    fed = {name: array.tolist() for name, array in graph.run({"A": 4 * np.eye(2)}).items()}
    assert fed == {"new/B.csv": [[2, 0], [0, 2]], "printed": [PRINTED]}
    assert not (folder / "new").exists()
    assert graph.run(allow_files=True)["printed"].tolist() == [PRINTED]
    assert (folder / "new/B.csv").exists()
    assert capfd.readouterr() == ("", "")


def test_a_saved_plan_touches_no_file(folder):
    ndgraph.load("plan.txt").save("plan.fb")
    assert "input 'A'" in fail("run", "plan.fb")
    assert "new/B.csv: float64[2, 2]" in succeed("run", "plan.fb", "--input", "A=my data.csv")
    assert not (folder / "new").exists()


@pytest.mark.parametrize(
    "copy",
    [
        lambda graph: ndgraph.load(graph.to_bytes()),
        lambda graph: pickle.loads(pickle.dumps(graph)),
        lambda graph: ndgraph.load(ndgraph.load(graph.to_bytes()).to_bytes()),
    ],
    ids=["saved", "pickled", "saved twice"],
)
def test_a_copy_of_a_plan_does_not_pretend_to_write_its_files(folder, copy):
    graph = copy(ndgraph.load("plan.txt"))
    feeds = {"A": 4 * np.eye(2)}
    with pytest.raises(ndgraph.Error, match="expected a plan with its files"):
        graph.run(feeds, allow_files=True)
    assert graph.run(feeds)["new/B.csv"].tolist() == [[2, 0], [0, 2]]
    assert not (folder / "new").exists()


def test_a_plan_is_fused_and_differentiated():
    steps = [f"GPU {op} A.MATRIX.FP64 A.MATRIX.FP64" for op in ("exp", "sqrt", "log")]
    graph = ndgraph.load((READ + "\n".join(steps)).encode())
    assert len(graph.profile({"A": np.ones([3, 3])})) == 1
    np.testing.assert_allclose(graph.gradients({"A": np.ones([1, 2])}, "A")["A"], [[0.5, 0.5]])


def test_missing_values_and_a_file_that_was_just_written(folder):
    (folder / "my data.csv").write_text("NA,\n?,4\n")
    again = """------CP mvvar pREADA moved.mtx mm
------CP createvar C ./moved.mtx false MATRIX mm 2 2 -1 -1 copy
------CP isna C.MATRIX.FP64 D.MATRIX.FP64 2"""
    results = ndgraph.load(f"{PLAN}{again}".encode()).run(outputs="D", allow_files=True)
    assert results["D"].tolist() == [[1, 0], [1, 0]]
    np.testing.assert_array_equal(ndgraph.load_array("moved.mtx"), [[np.nan, 0], [np.nan, 4]])


def test_the_example_fits_a_line(monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    points = np.loadtxt("examples/heights.csv", delimiter=",", skiprows=1)
    slope, offset = np.polyfit(points[:, 0], points[:, 1], 1)
    assert succeed("run", "examples/fit_line.txt") == f"{slope:.3f} {offset:.3f}\n\n"


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (f"{READ}\nCP frobnicate A.MATRIX.FP64 B.MATRIX.FP64", 'line 3: "frobnicate": the opcode is unknown'),
        ("PROGRAM ( size CP/SP = 1/0 )\n--MAIN PROGRAM\n----WHILE (lines 1-2)\n------CP rmvar x", "line 3: .* WHILE"),
        ("--FUNCTIONS\n----FUNCTION f\n------CP rmvar x", "line 1: expected a straight-line plan"),
        (f"{READ}SPARK mapmm A.MATRIX.FP64 B.MATRIX.FP64", "line 2: .*-exec singlenode"),
        (f"{READ}CP rmvar A\nCP exp A.MATRIX.FP64 B.MATRIX.FP64", 'line 3: "exp": the variable "A" has no value'),
        (f"{READ}CP + A.MATRIX.FP64 B.MATRIX.FP64", "line 2: .*expected 2 fields before the result, got 1"),
        (f"{READ}CP exp", "line 2: .*expected a field for each result"),
        (f"{READ}oops\nCP rmvar A", 'line 2: expected an instruction, got "oops"'),
        ("CP°rmvar°A\noops", 'line 2: expected an instruction such as .*, got "oops"'),
        (
            f"{READ}CP groupedagg target=A groups=A weights=A fn=sum B.MATRIX.FP64",
            'line 2: .*"weights" is not supported',
        ),
        (READ.replace("csv -1", "binary -1"), 'line 1: .*expected the format csv, mm or text, got "binary"'),
        (READ.replace("MATRIX", "FRAME"), 'line 1: .*expected a MATRIX, got "FRAME"'),
        ("CP sinit 2 2 1000 1 2 3 A.MATRIX.FP64", "line 1: .*expected 4 values, got 3"),
        ("CP assignvar x.SCALAR.INT64.true y.SCALAR.INT64", 'line 1: .*expected a literal of type "INT64", got "x"'),
        (INTERNAL.encode("utf-16"), "got UTF-16"),
        (PLAN.encode("utf-16"), "got UTF-16"),
        ("CP°rmvar°A".encode("latin-1"), "line 1: expected UTF-8, got Latin-1"),
    ],
)
def test_a_bad_plan_is_refused_with_its_line(plan, message):
    with pytest.raises(ndgraph.Error, match=message):
        ndgraph.load(plan if isinstance(plan, bytes) else plan.encode())


def whole(*numbers):
    return " ".join(f"{each}.SCALAR.INT64.true" for each in numbers)


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        (f"rightIndex A.MATRIX.FP64 {whole(1, 3, 1, 1)} B.MATRIX.FP64", "expected rows within 1 to 2, got 1 to 3"),
        ("castdts A.MATRIX.FP64 s.SCALAR.FP64", r"\[1, 1\]"),
        (f"cov {whole(1)} A.MATRIX.FP64 s.SCALAR.FP64", "input 'x': expected"),
        ("cholesky A.MATRIX.FP64 B.MATRIX.FP64", "expected a symmetric matrix"),
        ("ctable A.MATRIX.FP64 A.MATRIX.FP64 1.SCALAR.FP64.true -1.true -1.true B.MATRIX.FP64 false", "1 or more"),
        (f"seq -1 1 1000 {whole(1, 5, -1)} B.MATRIX.FP64", "expected a step that leads from 1 to 5"),
        ("print A.MATRIX.FP64 s.SCALAR.STRING", "expected a scalar"),
        (f"printf %d %d.SCALAR.STRING.true {whole(1)} s.SCALAR.STRING", "more conversions than the 1 values"),
    ],
)
@pytest.mark.parametrize("optimize", [True, False])
def test_a_failing_instruction_names_its_line(instruction, message, optimize, device):
    graph = ndgraph.load(f"{READ}CP {instruction}".encode(), device, optimize=optimize)
    with pytest.raises(ndgraph.Error, match=f"node 'line 2'.*{message}"):
        graph.run({"A": [[1, 0], [3, 4]]})


def test_a_checkpoint_and_the_older_name_for_a_slice():
    corners = " ".join(f"{each}.SCALAR.INT64.true" for each in (2, 3, 1, 2))
    plan = (
        f"{READ}CP chkpoint A.MATRIX.FP64 B.MATRIX.FP64 MEMORY_AND_DISK\n"
        f"CP rangeReIndex B.MATRIX.FP64 {corners} C.MATRIX.FP64"
    )
    a = np.arange(12.0).reshape(4, 3)
    np.testing.assert_array_equal(ndgraph.load(plan.encode()).run({"A": a}, "C")["C"], a[1:3, :2])


def test_scalars_are_appended_as_lines():
    plan = (
        "CP append total.SCALAR.STRING.true 2.5.SCALAR.FP64.true -1.SCALAR.INT64.true T.SCALAR.STRING true\n"
        "CP print T.SCALAR.STRING.false U.SCALAR.STRING"
    )
    assert ndgraph.load(plan.encode()).run()["printed"].tolist() == ["total\n2.5"]
