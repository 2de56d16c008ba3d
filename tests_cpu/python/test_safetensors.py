"""safetensors files, against the format's own library, and a graph's weights."""

import json

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import ndgraph
from dtypes import NUMERIC
from test_cli import succeed

ARRAYS = {each.name: np.arange(6).reshape(2, 3).astype(each) for each in NUMERIC}
ARRAYS |= {"scalar": np.array(2.5), "empty": np.zeros([0, 4], np.int16), 'é "odd"/name': np.uint8([1, 2, 3])}


def assert_equal(actual, expected):
    described = (
        {name: (each.dtype, each.shape, np.asarray(each).tobytes()) for name, each in arrays.items()}
        for arrays in (actual, expected)
    )
    assert next(described) == next(described)


def file_of(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(begin, end, dtype="F32", shape=(2,)):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def test_it_reads_what_the_library_writes(tmp_path):
    safetensors.numpy.save_file(ARRAYS, path := tmp_path / "weights.bin", {"note": "anything"})
    assert_equal(ndgraph.load_arrays(path), ARRAYS)


def test_the_library_reads_what_it_writes(tmp_path, device):
    arrays = ARRAYS | {"view": np.arange(12.0).reshape(3, 4).T[::-1]}
    ndgraph.save_arrays(
        path := tmp_path / "a.safetensors",
        {name: ndgraph.asarray(each, device=device) for name, each in arrays.items()},
    )
    assert_equal(safetensors.numpy.load_file(path), arrays)


@pytest.mark.parametrize(
    ("dtype", "name", "saved"),
    [
        (ml_dtypes.float8_e4m3fn, "F8_E4M3", "38c4"),
        (ml_dtypes.float8_e5m2, "F8_E5M2", "3cc2"),
        (ml_dtypes.float4_e2m1fn, "F4", "d2"),
    ],
)
def test_small_floats(dtype, name, saved, tmp_path):
    arrays = {"x": np.array([1, -3], dtype)}
    ndgraph.save_arrays(path := tmp_path / "a.safetensors", arrays)
    assert safetensors.deserialize(path.read_bytes()) == [
        ("x", {"dtype": name, "shape": [2], "data": bytes.fromhex(saved)})
    ]
    assert_equal(ndgraph.load_arrays(path), arrays)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (file_of({"a": entry(0, 8)}, bytes(7)), "truncated"),
        (file_of({"a": entry(0, 8)}, bytes(9)), "too long"),
        (file_of({"a": entry(0, 8)})[:20], "header is truncated"),
        (file_of({"a": entry(0, 8), "b": entry(0, 8)}, bytes(8)), "array 'b': expected its elements to begin at 8"),
        (file_of({"a": entry(0, 4)}, bytes(4)), "array 'a': expected offsets 8 bytes apart"),
        (file_of({"a": entry(0, 8, shape=[-2])}), "array 'a': expected 'shape' to be a list of sizes"),
        (file_of({"a": entry(0, 8, shape=[2**40, 2**40])}), "array 'a'"),
        (file_of({"a": entry(0, 8, "C64")}), "array 'a': the dtype \"C64\" is not supported"),
        (file_of({"a": 1}), "array 'a': expected 'dtype'"),
        (file_of(b'{"a": {}, "a": {}}'), 'two arrays have the name "a"'),
        (file_of(b'{"a": ' + b"[" * 100_000), "nests too deeply"),
        (file_of(b"{nonsense"), "not a JSON object"),
        ((10**9).to_bytes(8, "little") + b"{}", "at most 100000000 bytes"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_damaged_file_is_an_error(contents, cause, tmp_path):
    (path := tmp_path / "a.safetensors").write_bytes(contents)
    with pytest.raises(ndgraph.Error, match=cause):
        ndgraph.load_arrays(path)


@pytest.mark.parametrize(
    ("name", "arrays", "cause"),
    [
        ("a.safetensors", {"x": ["text"]}, "array 'x': safetensors cannot hold utf8"),
        ("a.safetensors", {"__metadata__": 1}, "taken"),
        ("a.bin", {}, "ends in"),
    ],
)
def test_what_cannot_be_saved_leaves_no_file(name, arrays, cause, tmp_path):
    with pytest.raises(ndgraph.Error, match=cause):
        ndgraph.save_arrays(tmp_path / name, arrays)
    assert not list(tmp_path.iterdir())


def line(device="cpu"):
    builder = ndgraph.Builder()
    y = builder.placeholder("x", [None]) * builder.variable("slope", np.float32([2])) + builder.variable(
        "shift", np.float32([1])
    )
    return builder.build({"y": y}, losses=ndgraph.ops.reduce_sum(y), device=device)


def test_weights_go_out_and_come_back(tmp_path, device):
    graph = line(device)
    graph.save(path := tmp_path / "w.safetensors")
    assert_equal(safetensors.numpy.load_file(path), {"slope": np.float32([2]), "shift": np.float32([1])})
    with pytest.raises(ndgraph.Error, match="a safetensors file, which holds arrays and no graph"):
        ndgraph.load(path)
    slope = np.float32([5])
    changed = graph.with_weights({"slope": slope})
    slope[:] = graph.weights()["shift"].numpy()[:] = 100
    assert [each.run({"x": [1]})["y"].item() for each in (graph, changed, changed.with_weights(path))] == [3, 6, 3]


@pytest.mark.parametrize(
    ("weights", "cause"),
    [({"x": [1]}, "no weight 'x'"), ({"slope": [1, 2]}, r"weight 'slope': expected the shape \[1\], got \[2\]")],
)
def test_a_weight_must_fit(weights, cause):
    with pytest.raises(ndgraph.Error, match=cause):
        line().with_weights(weights)


def test_a_graph_is_saved_without_its_optimizers_state(tmp_path):
    trainer = ndgraph.Trainer(line(), ndgraph.training.Adam(0.1))
    trainer.step({"x": [1]})
    trainer.save(whole := tmp_path / "whole.fb")
    trainer.save(bare := tmp_path / "bare.fb", optimizer_state=False)
    assert bare.stat().st_size < whole.stat().st_size
    assert_equal(ndgraph.load(bare).weights(), trainer.graph().weights())
    # The moments start from zero, and the count of steps goes on, as in ND4J.
    resumed = ndgraph.Trainer(ndgraph.load(bare))
    resumed.step({"x": [1000]})
    assert resumed.graph().weights()["slope"].item() == pytest.approx(
        1.9 - 0.1 * (0.1 / 0.19) / (0.001 / 0.001999) ** 0.5
    )


def test_the_command_line_replaces_weights(tmp_path):
    line().save(graph := tmp_path / "line.fb")
    safetensors.numpy.save_file({"slope": np.float32([5])}, weights := tmp_path / "new.safetensors")
    changed = tmp_path / "line.onnx"
    assert succeed("convert", graph, changed, "--with-weights", weights, "--no-optimizer-state") == ""
    assert ndgraph.load(changed).run({"x": [1]})["y"].item() == 6
    succeed("convert", changed, weights)
    assert safetensors.numpy.load_file(weights) == {"slope": 5, "shift": 1}


@pytest.mark.parametrize("name", ["y.safetensors", "Y.SAFETENSORS"])
def test_the_command_line_saves_results(name, tmp_path):
    line().save(graph := tmp_path / "line.fb")
    np.save(x := tmp_path / "x.npy", np.float32([3]))
    succeed("run", graph, "--input", f"x={x}", "--save", tmp_path / name)
    assert safetensors.numpy.load_file(tmp_path / name) == {"y": 7}
