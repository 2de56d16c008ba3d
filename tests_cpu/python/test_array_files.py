"""Nd4j.write's files. test_nd4j.py passes them to and from ND4J itself."""

import struct

import numpy as np
import pytest

import ndgraph
from ndgraph._dtypes import NUMBERS

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def block(name, elements, mode="MIXED_DATA_TYPES"):
    count = struct.pack(">q" if "_" in mode else ">i", elements.size)
    texts = [struct.pack(">H", len(each)) + each.encode() for each in (mode, name)]
    return texts[0] + count + texts[1] + elements.astype(elements.dtype.newbyteorder(">")).tobytes()


SHAPE = block("LONG", np.int64([2, 2, 3, 3, 1, 8192, 1, 99]))


@pytest.mark.parametrize("ending", ["bin", "npy"])
@pytest.mark.parametrize("dtype", [each for each in NUMBERS if each.kind not in "UO"], ids=str)
def test_each_dtype_comes_back(dtype, ending, tmp_path, device):
    ndgraph.save_array(tmp_path / f"x.{ending}", ndgraph.asarray(X.astype(dtype).T, device=device))
    np.testing.assert_array_equal(ndgraph.load_array(tmp_path / f"x.{ending}"), X.astype(dtype).T, strict=True)


def test_an_old_file_in_fortran_order_is_read(tmp_path):
    old = block("INT", np.int32([2, 2, 3, 1, 2, 0, 1, 102]), "JAVACPP") + block("FLOAT", X.T.ravel(), "JAVACPP")
    (tmp_path / "old.bin").write_bytes(old)
    np.testing.assert_array_equal(ndgraph.load_array(tmp_path / "old.bin"), X, strict=True)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (SHAPE + block("COMPRESSED", X), '"COMPRESSED" is not supported'),
        (SHAPE + block("FLOAT", X[0]), "3 elements for the shape"),
        (block("LONG", np.int64([1, 2**40, 1, 8192, 1, 99])) + block("FLOAT", X), "6 elements for the shape"),
        (block("LONG", np.zeros(999, np.int64)), "its shape is 999 words"),
        (b"1, 2, three", 'line 1: field 3: expected a number, got "three"'),
    ],
)
def test_a_bad_file_names_its_cause(contents, message, tmp_path):
    (tmp_path / "bad.bin").write_bytes(contents)
    with pytest.raises(ndgraph.Error, match=f"bad.bin: .*{message}"):
        ndgraph.load_array(tmp_path / "bad.bin")


def test_every_truncation_is_refused(tmp_path):
    whole = SHAPE + block("FLOAT", X)
    for length in range(len(whole)):
        (tmp_path / "cut.bin").write_bytes(whole[:length])
        with pytest.raises(ndgraph.Error):
            ndgraph.load_array(tmp_path / "cut.bin")


def test_text_is_refused_and_leaves_no_file(tmp_path):
    with pytest.raises(ndgraph.Error, match="cannot hold text"):
        ndgraph.save_array(tmp_path / "text.bin", np.array(["a"]))
    assert not list(tmp_path.iterdir())
