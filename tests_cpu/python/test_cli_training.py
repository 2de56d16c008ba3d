import codecs
import json
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

import ndgraph
from bad_files import EXAMPLE
from ndgraph import training
from networks import CLASSES, DATA, HIDDEN, OUTPUT, POINTS, accuracy, classifier
from onnx_writer import ModelWriter
from systems import needs_posix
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


@pytest.mark.parametrize("precision", ["float32", "tf32", "bfloat16", "float16", "float8"])
def test_train_takes_every_precision_that_the_device_has(precision, device):
    arguments = [*TRAIN, "--batch-size", "40", "--device", device, "--precision", precision]
    if device == "cpu" and precision not in ("float32", "bfloat16"):
        assert f"on the CPU, got {precision}" in fail(*arguments)
        return
    (loss,) = ndgraph.Trainer(ndgraph.load("model.fb", device=device, precision=precision)).fit(DATA, batch_size=40)
    assert succeed(*arguments).splitlines() == [f"epoch 1/1: loss {loss:.6g}"]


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


@needs_posix
def test_a_terminal_gets_a_progress_bar():
    ours, theirs = os.openpty()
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
    assert "whose ending means a PyTorch file" in fail("convert", "model.fb", "model.pt")
    assert not (tmp_path / "trained.fb").exists()


def test_a_step_that_is_not_finite_leaves_the_file_alone(tmp_path):
    before = (tmp_path / "model.fb").read_bytes()
    np.save("bad.npy", np.where(np.arange(96)[:, None] == 50, np.nan, POINTS))
    assert "not finite" in fail(
        "train", "model.fb", "--inputs", "data.npz", "--input", "in=bad.npy", "--save", "model.fb"
    )
    assert (tmp_path / "model.fb").read_bytes() == before


def test_training_outlives_the_reader_of_its_log():
    reading, writing = os.pipe()
    os.close(reading)
    subprocess.run([PROGRAM, *TRAIN, "--epochs", "3"], stdout=writing, check=True)
    os.close(writing)
    assert ndgraph.Trainer(ndgraph.load("trained.fb")).configuration["epochCount"] == 3


@needs_posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_is_saved_and_goes_on_from_there(number):
    np.savez("data.npz", **{name: np.tile(array, [10, 1]) for name, array in DATA.items()})
    command = [PROGRAM, *TRAIN, "--batch-size", "1", "--epochs", "100000"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as run:
        run.stdout.readline()
        run.send_signal(number)
        assert run.wait() == -number
    epochs = ndgraph.Trainer(ndgraph.load("trained.fb")).configuration["epochCount"] + 1
    succeed("train", "trained.fb", "--inputs", "data.npz", "--batch-size", "1", "--save", "resumed.fb")
    succeed(*TRAIN, "--batch-size", "1", "--epochs", str(epochs))
    resumed, whole = (ndgraph.Trainer(ndgraph.load(name)) for name in ("resumed.fb", "trained.fb"))
    assert resumed.state().tolist() == whole.state().tolist()


def test_an_epoch_that_fit_began_is_finished():
    def batches():
        yield from ({name: array[start : start + 32] for name, array in DATA.items()} for start in (0, 32, 64))

    whole, stopped = (ndgraph.Trainer(ndgraph.load("model.fb")) for _ in range(2))
    losses = whole.fit(batches())
    loss = stopped.step(next(batches()))
    progress = {"size": 96, "steps": 1, "examples": 32, "loss": loss}
    ndgraph.Trainer(stopped.graph(), configuration={"epochProgress": progress}).save("model.fb")
    assert succeed(*TRAIN, "--no-shuffle") == f"epoch 1/1: loss {losses[0]:.6g}\n"
    assert ndgraph.Trainer(ndgraph.load("trained.fb")).state().tolist() == whole.state().tolist()


def test_the_numbers_of_classes_may_come_from_a_text_file():
    builder = ndgraph.Builder()
    logits = builder.placeholder("in", [None, 5]) @ builder.variable("w", np.zeros([5, 3], "f"))
    builder.build({"logits": logits + builder.variable("bias", np.zeros(3, "f"))}).save("model.fb")
    np.save("in.npy", POINTS)
    np.savetxt("labels.csv", CLASSES, "%d")
    data = ["--input", "in=in.npy", "--input", "labels=labels.csv", "--epochs", "30", "--save", "trained.fb"]
    first = ["train", "model.fb", *data, "--objective", "cross_entropy", "--updater", "Adam", "--learning-rate", "0.1"]
    for command in (first, ["train", "trained.fb", *data]):
        subprocess.run([PROGRAM, *command], capture_output=True, check=True)
        assert accuracy(ndgraph.load("trained.fb")) > 0.7
    np.savetxt("labels.csv", [*CLASSES[1:], -100], "%d")
    assert "labels: index -100 is out of range" in fail(*first)


def test_the_digits_example_reaches_97_percent(device):
    command = [sys.executable, EXAMPLE.with_name("digits.py"), "--device", device, "--save", "digits.fb"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(printed.partition("%")[0]) >= 97
    assert ndgraph.load("digits.fb").save("again.fb") == []
