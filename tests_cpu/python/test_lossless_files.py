"""Files of arrays lose no row, digit or byte in silence."""

import numpy as np
import pytest
from scipy import io, sparse

import ndgraph
from onnx_writer import ModelWriter
from test_cli import succeed
from test_matrix_files import load

LARGE = [np.array([[2**53 + 1, 0], [-(2**63), 2**63 - 1]]), np.array([[2**64 - 1, 0], [1, 2**53 + 1]], np.uint64)]


@pytest.mark.parametrize(
    "first",
    [
        "NA",
        "#N/A",
        "#REF!",
        "null",
        "?",
        "-",
        '"1,234.5"',
        "\u22121.5",
        "€5",
        "5%",
        "1.5kg",
        "USD 1.5",
        "TRUE",
        "1e400",
        "NA,NA",
    ],
)
def test_a_bad_first_row_is_not_taken_for_a_header(first, tmp_path):
    row = "2,2\n" if first == "NA,NA" else "2\n"
    with pytest.raises(ndgraph.Error, match="line 1: field 1: expected a number"):
        load(tmp_path, "m.csv", f"{first}\n{row}{row}")


@pytest.mark.parametrize("header", ["x", "x1", "größe", "值", "é2", "# weight", '"price, in $"', "_id", "Q1 2024"])
def test_a_name_is_a_header(header, tmp_path):
    assert load(tmp_path, "m.csv", f"{header}\n2\n3\n").tolist() == [[2], [3]]


def test_a_tiny_number_is_zero(tmp_path):
    assert load(tmp_path, "m.csv", "1e-400\n2\n").tolist() == [[0], [2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x\n1\n""\n', "line 3: field 1: expected a number, got an empty field"),
        ("x\n1,5\n2,5\n", "line 1: expected a header of 2 fields"),
        ("0,5;2\n1.234;3\n", 'line 2: expected one decimal mark.*"1.234"'),
        ("0.5\n9007199254740993\n", "line 2: float64 would round 9007199254740993"),
    ],
)
def test_what_could_be_misread_is_refused(text, message, tmp_path):
    with pytest.raises(ndgraph.Error, match=message):
        load(tmp_path, "m.csv", text)


@pytest.mark.parametrize("name", ["m.csv", "m.mtx", "m.ijv"])
def test_a_file_that_has_lost_lines_is_refused(name, tmp_path):
    ndgraph.save_array(path := tmp_path / name, np.array([[1.0, 2], [0, 4], [5, 0]]))
    lines = path.read_text().splitlines(keepends=True)
    for kept in range(len(lines)):
        path.write_text("".join(lines[:kept]))
        with pytest.raises(ndgraph.Error):
            ndgraph.load_array(path)


@pytest.mark.parametrize("name", ["m.csv", "m.mtx", "m.ijv"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("matrix", LARGE)
def test_large_integers_come_back(name, form, matrix, tmp_path):
    ndgraph.save_array(tmp_path / name, form(matrix))
    np.testing.assert_array_equal(ndgraph.load_array(tmp_path / name).numpy(), matrix, strict=True)


@pytest.mark.parametrize("matrix", [*LARGE, np.uint32([[1, 2]]), np.array([[0, 2**60 + 1], [-(2**60) - 1, 0]])])
def test_integers_pass_to_and_from_scipy_and_numpy(matrix, tmp_path):
    for form in (np.asarray, sparse.coo_array):
        io.mmwrite(tmp_path / "theirs.mtx", form(matrix))
        assert ndgraph.load_array(tmp_path / "theirs.mtx").tolist() == matrix.tolist()
    for name in ("ours.mtx", "ours.csv"):
        ndgraph.save_array(tmp_path / name, matrix)
    assert io.mmread(tmp_path / "ours.mtx").toarray().tolist() == matrix.tolist()
    assert np.loadtxt(tmp_path / "ours.csv", matrix.dtype, delimiter=",", ndmin=2).tolist() == matrix.tolist()


@pytest.mark.parametrize("texts", [[b"ok", b"\xff\xfe"], ["ok", "a\ud800"]])
def test_text_that_is_not_unicode_is_refused(texts, tmp_path):
    np.save(tmp_path / "a.npy", np.array(texts))
    with pytest.raises(ndgraph.Error, match="element 1: expected"):
        ndgraph.load_array(tmp_path / "a.npy")


def test_an_archive_takes_any_name(tmp_path):
    names = ["plain", "/layer/Gemm_output_0", "_layer/Gemm_output_0", "onnx::Add_7", "//", "long" * 200]
    writer = ModelWriter()
    for name in names:
        writer.Neg(writer.input(f"{name}.in", [1]))
        writer.nodes[-1].output[0] = name
    (tmp_path / "m.onnx").write_bytes(writer.model(*names).SerializeToString())
    np.savez(tmp_path / "in.npz", **{f"{name}.in": np.float32([i]) for i, name in enumerate(names)})
    succeed("run", tmp_path / "m.onnx", "--inputs", tmp_path / "in.npz", "--save", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as saved:
        assert {name: array.item() for name, array in saved.items()} == {name: -i for i, name in enumerate(names)}
