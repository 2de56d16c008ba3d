import codecs
import json
import os
import pty
import re
import subprocess
import sys

import numpy as np
import pytest

import ndgraph
from bad_files import EXAMPLE
from ndgraph import training
from networks import CLASSES, DATA, HIDDEN, OUTPUT, POINTS, accuracy, classifier
from onnx_writer import ModelWriter
from test_cli import PROGRAM, fail, succeed


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ndgraph.Trainer(classifier(has_modes=True), training.Adam(0.05)).save("model.fb")
    np.savez("data.npz", **DATA)


TRAIN = ["train", "model.fb", "--inputs", "data.npz", "--save", "trained.fb"]


def test_train_follows_the_files_configuration_as_fit_does(device):
    printed = succeed(*TRAIN, "--epochs", "3", "--batch-size", "40", "--device", device)
    trainer = ndgraph.Trainer(ndgraph.load("model.fb", device=device))
    losses = trainer.fit(DATA, epochs=3, batch_size=40)
    assert printed.splitlines() == [f"epoch {number}/3: loss {loss:.6g}" for number, loss in enumerate(losses, 1)]
    for name, weight in ndgraph.Trainer(ndgraph.load("trained.fb")).variables().items():
        np.testing.assert_array_equal(weight, trainer.variables()[name])


def test_options_replace_parts_of_the_configuration(tmp_path):
    settings = {"regularization": [{"@class": "WeightDecay", "coeff": 0.1}], "frozen": ["gamma"]}
    (tmp_path / "settings.json").write_bytes(
        codecs.BOM_UTF8 + json.dumps(settings, indent=1).replace("\n", "\r\n").encode()
    )
    succeed(*TRAIN, "--config", "settings.json", "--updater", "Nesterovs", "--learning-rate", "0.25", "--seed", "4")
    saved = ndgraph.Trainer(ndgraph.load("trained.fb")).configuration
    assert saved["updater"] == {
        "@class": "org.nd4j.linalg.learning.config.Nesterovs",
        "learningRate": 0.25,
        "momentum": 0.9,
    }
    assert (saved["regularization"][0]["coeff"]["value"], saved["seed"], saved["iterationCount"]) == (0.1, 4, 3)


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    subprocess.run([PROGRAM, *TRAIN], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    assert re.search(r"epoch 1/1 \[#+\.+\] 1/3, loss \d", os.read(ours, 999).decode())
    for each in (ours, theirs):
        os.close(each)


def test_convert_keeps_the_results_and_the_model_can_be_fine_tuned(tmp_path):
    writer = ModelWriter()
    logits = writer.MatMul(
        writer.Tanh(writer.MatMul(writer.input("in", ["batch", 5]), HIDDEN.astype("f"))), OUTPUT.astype("f")
    )
    (tmp_path / "model.onnx").write_bytes(writer.model(logits).SerializeToString())
    converted = subprocess.run(
        [PROGRAM, "convert", "model.onnx", "model.fb"], capture_output=True, text=True, check=True
    )
    assert f"ND4J would not, because of:\n  node '{writer.nodes[0].output[0]}' (MatMul)" in converted.stderr
    graph = ndgraph.load("model.fb")
    assert graph.inputs[0].shape == ("batch", 5)
    np.testing.assert_allclose(graph.run({"in": POINTS})[logits], np.tanh(POINTS @ HIDDEN) @ OUTPUT, 0, 1e-5)

    np.savez("data.npz", labels=CLASSES, **{"in": POINTS})
    options = ["--objective", "cross_entropy", "--updater", "Adam", "--learning-rate", "0.02", "--epochs", "200"]
    subprocess.run([PROGRAM, *TRAIN, *options, "--seed", "1"], capture_output=True, check=True)
    assert accuracy(graph, logits) < 0.5
    assert accuracy(ndgraph.load("trained.fb"), logits) > 0.9


def test_mistakes_are_named(tmp_path):
    np.save("short.npy", POINTS[:7])
    (tmp_path / "wide.json").write_text("{}", "utf-16")
    assert "'label' has 96 but 'in' has 7" in fail(*TRAIN, "--input", "in=short.npy")
    assert "wide.json: expected JSON in UTF-8" in fail(*TRAIN, "--config", "wide.json")
    assert "expected one of Sgd" in fail(*TRAIN, "--updater", "Newton")
    assert "no examples" in fail("train", "model.fb", "--save", "trained.fb")
    assert "only SameDiff files are written" in fail("convert", "model.fb", "model.onnx")
    assert not (tmp_path / "trained.fb").exists()


def test_the_digits_example_reaches_97_percent(device):
    command = [sys.executable, EXAMPLE.with_name("digits.py"), "--device", device, "--save", "digits.fb"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(printed.partition("%")[0]) >= 97
    assert ndgraph.load("digits.fb").save("again.fb") == []
