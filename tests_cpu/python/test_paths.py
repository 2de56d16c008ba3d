"""Names of files as users have them, and files that are open while they are saved over."""

import os
import shutil

import numpy as np
import onnx
import pytest

import ndgraph
from installed import MOONS
from systems import IS_EMULATED, IS_WINDOWS, needs_windows
from test_cli import succeed

POINTS = {"points": np.float32([[0, 1], [1, -0.5]])}
NAMES = ["Zoë's 模型 🙂", "Данные", "long" * 50 + "/" + "longer" * 30]


def long_form(path):
    """Python itself needs this on Windows, for a path of more than 260 characters."""
    return f"\\\\?\\{path}" if os.name == "nt" else path


@pytest.fixture(params=NAMES, ids=["mixed", "cyrillic", "long"])
def folder(request, tmp_path):
    os.makedirs(long_form(tmp_path / request.param))
    yield tmp_path / request.param
    shutil.rmtree(long_form(tmp_path / request.param))


@pytest.mark.parametrize("name", ["größe.fb", "größe.onnx"])
def test_a_graph_is_saved_under_its_name_and_loaded_from_it(folder, name):
    for _ in range(2):
        ndgraph.load(MOONS).save(folder / name)
    assert os.listdir(long_form(folder)) == [name]
    assert ndgraph.load(folder / name).run(POINTS)["moon"].tolist() == [0, 1]


def test_the_command_line_takes_such_names(folder):
    np.savez(long_form(folder / "点.npz"), **POINTS)
    succeed("run", MOONS, "--inputs", folder / "点.npz", "--save", folder / "結果.npz")
    with np.load(long_form(folder / "結果.npz")) as results:
        assert results["moon"].tolist() == [0, 1]


def test_an_error_shows_the_name(folder):
    with pytest.raises(ndgraph.Error, match=r"größe\.fb: No such file"):
        ndgraph.load(folder / "größe.fb")


def lookup_model(table, location):
    """The engine reads the rows of so large a table only as they are wanted, and so keeps its file open."""
    weights = onnx.TensorProto(name="table", data_type=onnx.TensorProto.FLOAT, dims=table.shape, data_location=1)
    weights.external_data.add(key="location", value=location)
    rows = onnx.helper.make_tensor_value_info("rows", onnx.TensorProto.INT64, [1])
    result = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, table.shape[1]])
    node = onnx.helper.make_node("Gather", ["table", "rows"], ["y"])
    return onnx.helper.make_model(onnx.helper.make_graph([node], "", [rows], [result], [weights])).SerializeToString()


def test_saving_over_a_file_that_a_graph_has_open_leaves_that_graph_its_weights(folder):
    if IS_WINDOWS and IS_EMULATED and len(str(folder)) > 260:
        pytest.skip("Wine cannot resolve the links of a long path")
    table = np.arange(1 << 23, dtype=np.float32).reshape(-1, 256)
    for name, contents in {"m.onnx": lookup_model(table, "重み.data"), "重み.data": table.tobytes()}.items():
        with open(long_form(folder / name), "wb") as file:
            file.write(contents)
    graph = ndgraph.load(folder / "m.onnx")
    assert graph.run({"rows": [1]})["y"].tolist() == table[[1]].tolist()
    ndgraph.load(MOONS).save(folder / "重み.data")
    assert graph.run({"rows": [9000]})["y"].tolist() == table[[9000]].tolist()
    assert ndgraph.load(folder / "重み.data").run(POINTS)["moon"].tolist() == [0, 1]


@needs_windows
def test_a_file_that_another_program_holds_stays_whole(tmp_path):
    (path := tmp_path / "m.fb").write_bytes(b"kept")
    with (
        path.open("rb"),
        pytest.raises(ndgraph.Error, match="it is open in a program that does not let it be replaced"),
    ):
        ndgraph.load(MOONS).save(path)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"kept", ["m.fb"])


@needs_windows
@pytest.mark.parametrize("location", [r"..\other.data", r"\other.data", "C:other.data", r"\\?\C:\other.data"])
def test_external_data_cannot_leave_the_models_folder_by_windowss_paths(location, tmp_path):
    (tmp_path / "m.onnx").write_bytes(lookup_model(np.ones([2, 2], np.float32), location))
    with pytest.raises(ndgraph.Error, match="lies outside the model's folder"):
        ndgraph.load(tmp_path / "m.onnx")
