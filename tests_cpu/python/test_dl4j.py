"""DL4J's networks give what real DL4J gives, and train as they do there.

A machine with no JVM can compare with the files that another left in the folder NDGRAPH_DL4J_RECORDS.
"""

import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import ndgraph
from dl4j import real
from dl4j.cases import BATCH, CASES, plain
from real_nd4j import Nd4j

HAS_DL4J = "NDGRAPH_ND4J_JARS" in os.environ
TRAINED = [name for name, case in CASES.items() if case.trains]
needs_dl4j = pytest.mark.skipif(not HAS_DL4J, reason="tools/dev.py test fetches DL4J")


@pytest.fixture(scope="module")
def dl4j():
    yield (process := Nd4j())
    process.close()


@pytest.fixture(scope="module")
def recorded(dl4j, tmp_path_factory):
    """Gives a function from a case's name to its zip, and to what DL4J computes from that."""
    folder = Path(os.environ.get("NDGRAPH_DL4J_RECORDS") or tmp_path_factory.mktemp("dl4j"))

    def find(name):
        path = folder / f"{name}.zip"
        if not path.with_suffix(".npz").exists():
            if not HAS_DL4J:
                pytest.skip("tools/dev.py test fetches DL4J")
            dl4j(real.record, CASES[name], path)
        return path, dict(np.load(path.with_suffix(".npz")))

    return find


def assert_close(actual, expected, case):
    """DL4J computes parts of some float64 layers in float32."""
    tolerance = 2e-6 if case.dtype == np.float64 else 2e-4
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=1))


def assert_outputs(results, expected, case):
    assert list(results) == case.labels
    for name in case.labels:
        assert_close(results[name], expected[name], case)


def vectors_in(path):
    with zipfile.ZipFile(path) as archive:
        entries = [each for each in ("coefficients.bin", "updaterState.bin") if each in archive.namelist()]
        vectors = [np.ravel(ndgraph.load_array(archive.extract(each, path.parent))) for each in entries]
    return [*vectors, np.zeros(0)][:2]


def train(trainer, case):
    """This is real.fit's training. It returns the first loss."""
    first = trainer.step(case.feeds)
    trainer.end_epoch()
    for _ in range(real.STEPS - 1):
        trainer.step(case.feeds)
    return first


@pytest.mark.parametrize("name", CASES)
def test_outputs(name, recorded, device):
    path, expected = recorded(name)
    for optimize in (True, False):
        assert_outputs(ndgraph.load(path, device, optimize=optimize).run(CASES[name].inputs), expected, CASES[name])


@pytest.mark.parametrize("name", TRAINED)
def test_training(name, recorded, device, tmp_path):
    path, expected = recorded(name)
    trainer = ndgraph.Trainer(ndgraph.load(path, device))
    loss = train(trainer, case := CASES[name])
    trainer.save(tmp_path / "trained.zip")
    for vector, key in zip(vectors_in(tmp_path / "trained.zip"), ("params", "state"), strict=True):
        assert_close(vector, expected[key], case)
    # DL4J's score has the penalties too, and only the last segment of a sequence.
    if not case.truncation and not any(each["regularization"] for each in trainer.configuration["parameterGroups"]):
        assert_close(loss, expected["score"], case)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.has_samediff])
def test_gradients_of_samediff_layers(name, recorded, device):
    """DL4J 1.0.0-M2.1 doubles the gradient each time that it passes through such a layer."""
    (path, expected), case = recorded(name), CASES[name]
    for weight, gradient in ndgraph.load(path, device).gradients(case.feeds).items():
        summed = np.asarray(gradient) * BATCH
        doublings = np.round(np.log2(np.abs(expected[weight]).sum() / np.abs(summed).sum()))
        assert 0 <= doublings <= 3
        assert_close(summed * 2**doublings, expected[weight], case)


@needs_dl4j
@pytest.mark.parametrize(
    "name",
    [
        "schedules",
        "bias_updater",
        "AMSGrad",
        "autoencoders",
        "frozen_batch_norm",
        "truncated",
        "convolutions_NHWC",
        "convolution_1d_Same",
        "frozen_vertex",
        "two_outputs",
    ],
)
def test_dl4j_goes_on_from_our_zip_as_we_do(name, recorded, dl4j, tmp_path):
    trainer = ndgraph.Trainer(ndgraph.load(recorded(name)[0]))
    train(trainer, case := CASES[name])
    trainer.save(tmp_path / "half.zip")
    train(trainer, case)
    trainer.save(tmp_path / "whole.zip")
    theirs = dl4j(real.train_on, case, tmp_path / "half.zip")
    for vector, expected in zip(vectors_in(tmp_path / "whole.zip"), theirs, strict=False):
        assert_close(vector, expected, case)


@needs_dl4j
def test_dl4j_takes_the_updater_and_the_penalty_that_replaced_its_own(recorded, dl4j, tmp_path):
    graph = ndgraph.load(recorded("bias_updater")[0])
    trainer = ndgraph.Trainer(graph, ndgraph.training.Nesterovs(0.05, 0.7), l2=0.2)
    train(trainer, case := CASES["bias_updater"])
    trainer.save(tmp_path / "half.zip")
    train(trainer, case)
    trainer.save(tmp_path / "whole.zip")
    assert_close(vectors_in(tmp_path / "whole.zip")[0], dl4j(real.train_on, case, tmp_path / "half.zip")[0], case)


@pytest.mark.parametrize("name", CASES)
def test_a_samediff_file_keeps_the_whole_network(name, recorded, tmp_path):
    path, expected = recorded(name)
    graph = pickle.loads(pickle.dumps(ndgraph.load(path)))
    assert_outputs(graph.run(CASES[name].inputs), expected, CASES[name])
    graph.save(tmp_path / "again.zip")
    (tmp_path / "first.zip").write_bytes(path.read_bytes())
    np.testing.assert_equal(vectors_in(tmp_path / "again.zip"), vectors_in(tmp_path / "first.zip"))


@pytest.mark.parametrize("name", CASES)
def test_onnx_runtime_runs_the_converted_network(name, recorded, tmp_path, capfd):
    onnxruntime = pytest.importorskip("onnxruntime")
    # ONNX Runtime has few kernels for float64.
    with zipfile.ZipFile(recorded(name)[0]) as source, zipfile.ZipFile(tmp_path / "single.zip", "w") as single:
        single.writestr("configuration.json", source.read("configuration.json").replace(b'"DOUBLE"', b'"FLOAT"'))
        vector = ndgraph.load_array(source.extract("coefficients.bin", tmp_path)).astype(np.float32)
        ndgraph.save_array(tmp_path / "single.bin", vector)
        single.write(tmp_path / "single.bin", "coefficients.bin")
    graph = ndgraph.load(tmp_path / "single.zip")
    graph.save(tmp_path / "network.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "network.onnx")
    assert "initializer" not in capfd.readouterr().err
    feeds = {each: np.float32(CASES[name].feeds[each]) for each in CASES[name].features}
    if name == "embedding_sequence":
        feeds["input"] = feeds["input"][:, 0]
    for result, expected in zip(session.run(None, feeds), graph.run(feeds).values(), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["truncated", "truncated_backward", "dense_between"])
def test_a_session_is_rnn_time_step(name, recorded, dl4j, device):
    path, case, lengths = recorded(name)[0], CASES[name], [1, 3, 2]
    graph, whole = ndgraph.load(path, device), case.feeds["input"]
    session = graph.session()
    results = [session.run({"input": part})["output"] for part in np.split(whole, np.cumsum(lengths)[:-1], 2)]
    assert_close(np.concatenate(results, 2), np.asarray(graph.run({"input": whole})["output"]), case)
    session.reset()
    assert_close(session.run({"input": whole[:1, :, :1]})["output"], np.asarray(results[0])[:1], case)
    if HAS_DL4J:
        assert_close(
            np.concatenate(results, 2), np.concatenate(dl4j(real.time_steps, case, path, whole, lengths), 2), case
        )


@needs_dl4j
@pytest.mark.parametrize(
    ("name", "normalizer"),
    [
        ("layer_norm", real.New("NormalizerStandardize", built=False, fitLabel=True)),
        ("time_distributed", real.New("NormalizerMinMaxScaler", -1.0, 2.0, built=False, fitLabel=True)),
        ("pools_NCHW", plain("NormalizerStandardize")),
        ("flat_image", plain("ImagePreProcessingScaler", -1.0, 1.0, 2)),
        ("two_outputs", real.New("MultiNormalizerStandardize", built=False, fitLabel=True)),
        ("two_outputs", plain("MultiNormalizerMinMaxScaler", -2.0, 1.0)),
        (
            "two_outputs",
            real.New(
                "MultiNormalizerHybrid",
                built=False,
                standardizeAllInputs=(),
                minMaxScaleInput=(1, -1.0, 3.0),
                minMaxScaleOutput=0,
            ),
        ),
    ],
)
def test_normalizers(name, normalizer, recorded, dl4j, tmp_path):
    case, path = CASES[name], tmp_path / "normalized.zip"
    outputs, params = dl4j(real.normalize, case, recorded(name)[0], path, normalizer)
    graph = ndgraph.load(path, normalize=True)
    assert_outputs(graph.run(case.inputs), dict(zip(case.labels, outputs, strict=True)), case)
    trainer = ndgraph.Trainer(graph)
    trainer.step(case.feeds)
    trainer.save(tmp_path / "trained.zip")
    assert_close(vectors_in(tmp_path / "trained.zip")[0], params, case)
    assert zipfile.ZipFile(tmp_path / "trained.zip").read("normalizer.bin") == zipfile.ZipFile(path).read(
        "normalizer.bin"
    )
