"""One program gives the same answers with ONNX Runtime's module and with ours."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import ndgraph
import ndgraph.onnxruntime

MODEL = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["": 19, "ai.onnx.ml": 3], producer_name: "tests", domain: "org.example",
 model_version: 3, doc_string: "A small model.", metadata_props: ["author": "nobody"]>
small (float[batch, 2] x, string[?] words, seq(int64[?]) parts, double factor, float[2] w)
    => (float[batch, 2] y, seq(map(int64, float)) scores, string[?] echoed, int64[?] joined, double doubled)
    <float[2] w = {2, 3}> {
  y = Mul(x, w)
  scores = ai.onnx.ml.ZipMap<classlabels_int64s = [5, 7]>(y)
  echoed = Identity(words)
  joined = ConcatFromSequence<axis = 0>(parts)
  doubled = Add(factor, factor)
}
""")
FEEDS = {
    "x": np.array([[1, 2], [3, 4]], "f"),
    "words": np.array(["a", "é"], object),
    "parts": [np.array([1]), np.array([2, 3])],
    "factor": np.array(0.5),
}


def program(ort, providers):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(MODEL.SerializeToString(), sess_options=options, providers=providers)
    said = session.get_modelmeta()
    results = session.run(None, FEEDS) + session.run(["doubled", "y"], FEEDS | {"w": np.ones(2, "f")}, ort.RunOptions())
    return (
        [(each.name, each.type, each.shape) for each in session.get_inputs() + session.get_outputs()],
        (said.producer_name, said.graph_name, said.domain, said.description, said.version, said.custom_metadata_map),
        [(each.dtype, each.tolist()) if isinstance(each, np.ndarray) else each for each in results],
    )


def test_a_program_changes_only_its_import(device):
    providers = ["CPUExecutionProvider"] if device == "cpu" else [("CUDAExecutionProvider", {"device_id": 0})]
    assert program(ndgraph.onnxruntime, providers) == program(onnxruntime, ["CPUExecutionProvider"])
    assert (
        ndgraph.onnxruntime.InferenceSession(MODEL, providers=providers).graph.run(FEEDS)["y"].device.startswith(device)
    )


def test_a_provider_that_is_missing_gets_a_warning():
    with pytest.warns(UserWarning, match="'CoreMLExecutionProvider' is not available"):
        session = ndgraph.onnxruntime.InferenceSession(MODEL, providers=["CoreMLExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_the_options_that_have_an_effect(tmp_path):
    options = ndgraph.onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    options.optimized_model_filepath = str(tmp_path / "copy.onnx")
    options.add_initializer("w", np.array([10, 100], "f"))
    session = ndgraph.onnxruntime.InferenceSession(MODEL, options)
    assert session.run(["y"], FEEDS)[0].tolist() == [[10, 200], [30, 400]]
    assert json.loads(Path(session.end_profiling()).read_text())["traceEvents"]
    assert onnxruntime.InferenceSession(tmp_path / "copy.onnx").run(["y"], FEEDS)[0].tolist() == [[10, 200], [30, 400]]
    stop = ndgraph.onnxruntime.RunOptions()
    stop.terminate = True
    with pytest.raises(ndgraph.Error, match="cancel"):
        session.run(["y"], FEEDS, stop)
    stop.terminate = False
    assert session.run(["doubled"], FEEDS, stop) == [1]


def test_load_takes_a_message_and_any_binary_file(tmp_path):
    model = onnx.load_from_string(MODEL.SerializeToString())
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.array([2, 3], "f"), "w"))
    onnx.save(model, tmp_path / "outside.onnx", save_as_external_data=True, size_threshold=0)
    (tmp_path / "late").write_bytes(b"header" + MODEL.SerializeToString())
    with zipfile.ZipFile(tmp_path / "models.zip", "w") as archive:
        archive.writestr("model.onnx", MODEL.SerializeToString())
    with (
        (tmp_path / "outside.onnx").open("rb") as with_external_data,
        (tmp_path / "late").open("rb") as begun,
        zipfile.ZipFile(tmp_path / "models.zip") as archive,
        archive.open("model.onnx") as member,
    ):
        begun.read(6)
        for source in (MODEL, io.BytesIO(MODEL.SerializeToString()), with_external_data, begun, member):
            assert ndgraph.load(source).run(FEEDS, "y")["y"].tolist() == [[2, 6], [6, 12]]
    with (tmp_path / "late").open() as text, pytest.raises(ndgraph.Error, match="binary mode"):
        ndgraph.load(text)
    with pytest.raises(ndgraph.Error, match="closed file"):
        ndgraph.load(begun)
