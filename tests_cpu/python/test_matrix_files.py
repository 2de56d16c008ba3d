"""CSV, MatrixMarket, ijv and CNTK's binary form."""

import json
import struct

import numpy as np
import pytest
from scipy import io, sparse

import ndgraph
from installed import EXAMPLES
from test_cli import succeed

MATRIX = np.array([[1.5, 0, -2], [0, 1e-9, 3e20]])
BANNER = "%%MatrixMarket matrix coordinate real general\n"


def load(folder, name, contents, **stated):
    (folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    if stated:
        (folder / f"{name}.mtd").write_text(json.dumps(stated), encoding="utf-8-sig")
    return ndgraph.load_array(folder / name).numpy()


@pytest.mark.parametrize(
    "text",
    [
        "1.5,0,-2\n0,1e-9,3e20",
        "\ufeff1.5,0,-2\r\n0,1E-09,3.00E+20\r\n\r\n\r\n",
        "a,b,c\r1.5, 0 ,-2\r0,1e-9,+3e20\r,,\r",
        '"size; in m","b","say ""c"""\n"1.5","0","-2"\n0,1e-9,3e20\n',
        "\ufeffgröße;b;c\r\n1,5;0;-2\r\n0;1e-9;3,0E+20\r\n;;\r\n",
        "größe;b;c\n1.5;0;-2\n0;1e-9;3e20\n".encode("cp1252"),
        "sep=|\n1.5|0|-2\n0|1e-9|3e20\n",
        "1.5\t0\t-2\n0\t1e-9\t3e20\n",
    ],
)
def test_csv_as_spreadsheets_save_it(text, tmp_path):
    np.testing.assert_array_equal(load(tmp_path, "m.csv", text), MATRIX, strict=True)


def test_metadata_gives_what_the_text_cannot(tmp_path):
    stated = {"format": "csv", "header": True, "sep": " ", "default": 7, "naStrings": ["?"], "rows": 2}
    np.testing.assert_array_equal(load(tmp_path, "a", "1 2\n? 4\n \n", **stated), [[np.nan, 4], [7, 7]])
    stated = {"format": "text", "rows": 2, "cols": 2}
    assert load(tmp_path, "b", "2 1 5\n", **stated).tolist() == [[0, 0], [5, 0]]
    assert load(tmp_path, "c", "0 0 0\n", **stated).tolist() == [[0, 0], [0, 0]]
    assert load(tmp_path, "d", "", **stated).tolist() == [[0, 0], [0, 0]]


def test_a_folder_of_parts_is_one_matrix(tmp_path):
    (folder := tmp_path / "m").mkdir()
    for name, text in {"part-1": "3,4\n", "part-0": "1,2", "_SUCCESS": "", ".part-0.crc": "crc"}.items():
        (folder / name).write_text(text)
    (tmp_path / "m.mtd").write_text('{"format": "csv"}')
    assert ndgraph.load_array(folder).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize(
    "matrix", [MATRIX, MATRIX.T @ MATRIX, np.array([[0, 2, 1], [-2, 0, 5], [-1, -5, 0]]), np.zeros([2, 3])]
)
def test_matrix_market_passes_to_and_from_scipy(matrix, form, tmp_path):
    io.mmwrite(tmp_path / "theirs.mtx", form(matrix), comment="A note")
    np.testing.assert_array_equal(ndgraph.load_array(tmp_path / "theirs.mtx"), matrix)
    ndgraph.save_array(tmp_path / "ours.mtx", matrix)
    np.testing.assert_array_equal(io.mmread(tmp_path / "ours.mtx").toarray(), matrix)


def test_a_pattern_is_ones(tmp_path):
    text = BANNER.replace("real general", "PATTERN Symmetric") + "2 2 1\n2 1\n"
    assert load(tmp_path, "m", text).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("name", ["m.csv", "m.mtx", "m.IJV", "m.bmat"])
@pytest.mark.parametrize("matrix", [np.array([[np.nan, -np.inf, 0], [5e-324, 1 / 3, 1e7]]).T, np.zeros([0, 2])])
def test_every_bit_comes_back(name, matrix, tmp_path):
    ndgraph.save_array(tmp_path / name, matrix)
    np.testing.assert_array_equal(ndgraph.load_array(tmp_path / name), matrix, strict=True)


def cntk_bytes(matrix, name=""):
    def text(letters):
        return f"{letters}\0".encode("utf-16-le")

    header = struct.pack("<Q", matrix.itemsize) + text(name) + struct.pack("<iQQ", 0, *matrix.shape)
    return b"d" + text("BMAT") + header + matrix.tobytes("F") + text("EMAT")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cntks_form(dtype, tmp_path):
    matrix = MATRIX.astype(dtype)
    np.testing.assert_array_equal(load(tmp_path, "m", cntk_bytes(matrix, "weights")), matrix, strict=True)
    ndgraph.save_array(tmp_path / "m.bmat", matrix)
    assert (tmp_path / "m.bmat").read_bytes() == cntk_bytes(matrix)


@pytest.mark.parametrize(
    ("name", "contents", "stated", "message"),
    [
        ("m.csv", "1,2\n3\n", {}, 'line 2: expected 2 fields with "," between them, got 1'),
        ("m.csv", "1,2\n\n3,4\n", {}, "line 2: expected 2 fields"),
        ("m.csv", "1,2\n3,\n", {}, "line 2: field 2: expected a number, got an empty field"),
        ("m.csv", "1,2\n3,#DIV/0!\n", {}, 'line 2: field 2: expected a number, got "#DIV/0!"'),
        ("m.csv", "1;1.234,5\n", {}, 'line 1: field 2: expected a number, got "1.234,5"'),
        ("m.csv", '1,"2\n', {}, "line 1: a quote is not closed"),
        ("m.csv", "a,b\n", {}, "expected rows of numbers, got none"),
        ("m.csv", "1\t2\n".encode("utf-16"), {}, "line 1: expected UTF-8, got UTF-16"),
        ("m.csv", "a,b\n1,2\n", {"header": False}, "line 1: .*said to have no header"),
        (
            "m.csv",
            "1;2\n",
            {"sep": ",", "cols": 2, "header": False},
            'line 1: expected 2 fields with "," between them, got 1: "1;2"',
        ),
        ("m.csv", "1,2\n", {"rows": 3}, "expected a matrix of 3 x 2, got 1 x 2"),
        ("m.csv", "1,2\n", {"rows": "3"}, "mtd: expected a JSON object of metadata"),
        ("m.ijv", "1 1 1\n", {}, "needs an .mtd file"),
        ("m.ijv", "1 3 1\n", {"rows": 2, "cols": 2}, 'line 1: expected a column from 1 to 2, got "3"'),
        ("m.mtx", f"{BANNER}2 2 2\n1 1 1\n", {}, "line 2: it declares 2 entries, and the file has 1"),
        ("m.mtx", f"{BANNER}2 2 1\n1 1\n", {}, "line 3: expected a row, a column and a value"),
        ("m.mtx", f"{BANNER}100000000 1000 0\n", {}, "expected a sparse matrix of at most 33554432 rows"),
        ("m.mtx", f"{BANNER}1 1000000000 0\n", {}, "expected sizes from 0 to 268435456"),
        ("m.mtx", BANNER.replace("real", "complex") + "1 1 0\n", {}, "line 1: expected a banner"),
        ("m.bmat", cntk_bytes(MATRIX)[:-12], {}, "expected 48 bytes for the shape"),
    ],
)
def test_a_bad_file_names_its_line_and_cause(name, contents, stated, message, tmp_path):
    with pytest.raises(ndgraph.Error, match=f"{name}.*{message}"):
        load(tmp_path, name, contents, **stated)


def test_any_graph_takes_a_matrix_file(tmp_path):
    (tmp_path / "points.csv").write_text("x,y\n0,1\n1,-0.5\n")
    shown = succeed("run", EXAMPLES / "moons.fb", "--input", f"points={tmp_path / 'points.csv'}", "--output", "moon")
    assert shown == "moon: int64[2]\n  0 1\n"
