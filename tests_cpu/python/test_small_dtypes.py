"""The dtypes of 8 bits and fewer that only store values, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

import ndgraph
from ndgraph import ops

FLOATS = [
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
]
INTEGERS = ["int4", "uint4", "int2", "uint2"]


def every_value(name):
    dtype = getattr(ml_dtypes, name)
    bits = (ml_dtypes.finfo if name in FLOATS else ml_dtypes.iinfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


@pytest.mark.parametrize("name", FLOATS + INTEGERS)
def test_every_value_widens_exactly(name, device):
    values = every_value(name)
    np.testing.assert_array_equal(ops.cast(values, dtype=np.float32, device=device), values.astype(np.float32))


@pytest.mark.parametrize("name", FLOATS)
def test_a_float_rounds_to_the_nearest_value(name, device):
    values = np.unique(every_value(name).astype(np.float32))
    values = values[np.isfinite(values) & (np.abs(values) < 1e38) & ((np.abs(values) > 1e-37) | (values == 0))]
    ties = (values[:-1] + values[1:]) / 2
    x = np.concatenate([values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), values * 1.5])
    if name.startswith("float8"):
        x = np.concatenate([x, np.float32([np.nan, np.inf, -np.inf])])
    with np.errstate(all="ignore"):
        expected = x.astype(getattr(ml_dtypes, name))
    result = ops.cast(x, dtype=name, device=device).numpy()
    assert result.dtype == expected.dtype
    np.testing.assert_array_equal(result.astype(np.float32), expected.astype(np.float32))


@pytest.mark.parametrize("name", INTEGERS)
def test_an_integer_wraps(name, device):
    x = np.arange(-20, 20)
    assert ops.cast(x, dtype=name, device=device).tolist() == x.astype(getattr(ml_dtypes, name)).tolist()


@pytest.mark.parametrize("name", FLOATS + INTEGERS)
def test_they_are_moved_saved_and_written(name, device, tmp_path):
    values = every_value(name)[:-1]
    builder = ndgraph.Builder()
    graph = builder.build(
        {"y": ops.take(builder.constant(values), builder.placeholder("at", [None], np.int64))}, device=device
    )
    order = np.arange(len(values))[::-1]
    for saved in (tmp_path / "graph.fb", tmp_path / "graph.onnx"):
        graph.save(saved)
        result = ndgraph.load(saved, device).run({"at": order})["y"].numpy()
        assert result.dtype == values.dtype
        np.testing.assert_array_equal(result.astype(np.float32), values[order].astype(np.float32))


def test_no_op_computes_in_them():
    values = every_value("float8_e5m2")
    with pytest.raises(ndgraph.Error, match=r"add.*float8_e5m2"):
        ops.add(values, values)
