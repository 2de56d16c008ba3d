import concurrent.futures
import functools

import numpy as np
import pytest
from onnx import numpy_helper

import ndgraph
from differences import assert_near
from ndgraph import Trainer, ops, training
from networks import CLASSES, DATA, HIDDEN, POINTS, accuracy, classifier
from onnx_writer import ModelWriter, load
from references.training import UPDATERS, updated

START = np.array([1.0, -2.0, 0.0, 0.5])
TARGET = np.array([0.3, 4.0, -1.0, 0.6])
LIKE_ADAM = (0.05, 0.6, 0.9, 0.01)
CLASSES_OF_UPDATERS = {
    "sgd": training.Sgd(0.05),
    "nesterovs": training.Nesterovs(0.05, 0.8),
    "ada_grad": training.AdaGrad(0.05, 0.01),
    "rms_prop": training.RmsProp(0.05, 0.7, 0.01),
    "ada_delta": training.AdaDelta(0.7, 0.01),
    "adam": training.Adam(*LIKE_ADAM),
    "ada_max": training.AdaMax(*LIKE_ADAM),
    "nadam": training.Nadam(*LIKE_ADAM),
    "ams_grad": training.AMSGrad(*LIKE_ADAM),
    "adabelief": training.AdaBelief(*LIKE_ADAM),
}


def bowl(**options):
    """The gradient of w is w - TARGET, and that of v is 12."""
    builder = ndgraph.Builder()
    builder.variable("unused", [1.0])
    losses = [(builder.variable("w", START) - TARGET) ** 2 / 2, builder.variable("v", np.array(0.0)) * 12]
    return builder.build(losses=losses, **options)


@pytest.mark.parametrize("kind", UPDATERS)
def test_each_updater_with_every_penalty(kind, device):
    trainer = Trainer(bowl(device=device), CLASSES_OF_UPDATERS[kind], l1=0.1, l2=0.2, weight_decay=0.3, frozen="v")
    w, state = START, [np.full(4, {"ada_grad": 1e-6, "rms_prop": 0.01}.get(kind, 0))] * 3
    for t in range(1, 6):
        assert_near(trainer.step(), ((w - TARGET) ** 2).sum() / 2)
        step, state = updated(kind, w - TARGET + 0.1 * np.sign(w) + 0.2 * w, state, t)
        w = w - step - 0.3 * (1 if kind == "ada_delta" else 0.05) * w
    variables = trainer.variables()
    assert_near(variables["w"], w, 1e-12)
    assert (variables["v"].item(), variables["unused"].item()) == (0, 1)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (training.ExponentialSchedule(8, 0.5), [8, 4, 2, 1]),
        (training.ExponentialSchedule(8, 0.5, schedule_type="EPOCH"), [8, 8, 4, 4, 2]),
        (training.InverseSchedule(36, 1, 2), [36, 9, 4]),
        (training.StepSchedule(8, 0.25, 2), [8, 8, 2, 2, 0.5]),
        (training.SigmoidSchedule(4, np.log(3), 1), [1, 2, 3]),
        (training.PolySchedule(4, 2, 2), [4, 9, 0]),
        (training.MapSchedule({0: 5, 2: 7}), [5, 5, 7, 7]),
        (training.CycleSchedule(1, 5, 6, 2, 0.5), [1, 3, 5, 3, 1, 0.5, 1, 3]),
        (training.RampSchedule(6, 3), [2, 4, 6, 6]),
    ],
    ids=repr,
)
def test_schedules(schedule, rates):
    trainer = Trainer(bowl(), training.Sgd(schedule), frozen="w")
    places = [0]
    for step in range(len(rates)):
        trainer.step()
        if step % 2:
            trainer.end_epoch()
        places.append(trainer.variables()["v"].item())
    assert_near(np.diff(places) / -12, rates)


@pytest.mark.parametrize(
    ("settings", "clipped"),
    [
        ({"clip_value": 0.8}, lambda g: g.clip(-0.8, 0.8)),
        ({"clip_norm": 2}, lambda g: 2 * g / np.linalg.norm(g)),
        ({"clip_global_norm": 2}, lambda g: 2 * g / np.linalg.norm([*g, 12])),
        ({"clip_global_norm": 99}, lambda g: g),
        ({"configuration": {"minimize": False}}, lambda g: -g),
    ],
)
def test_clipping_and_maximising(settings, clipped, device):
    trainer = Trainer(bowl(device=device), training.Sgd(1), **settings)
    trainer.step()
    assert_near(trainer.variables()["w"], START - clipped(START - TARGET))


@pytest.mark.parametrize("kind", UPDATERS)
def test_resuming_equals_an_uninterrupted_run(kind, device, tmp_path):
    def begin():
        settings = {
            "weight_decay": training.ExponentialSchedule(0.1, 0.5, schedule_type="EPOCH"),
            "clip_global_norm": 1,
        }
        return Trainer(classifier(has_modes=True, device=device), CLASSES_OF_UPDATERS[kind], seed=5, **settings)

    whole, interrupted = begin(), begin()
    losses = interrupted.fit(DATA, epochs=2, batch_size=40)
    assert interrupted.save(tmp_path / "half.fb") == []
    ndgraph.seed(99)
    resumed = Trainer(ndgraph.load(tmp_path / "half.fb", device=device))
    assert losses + resumed.fit(DATA, epochs=2, batch_size=40) == whole.fit(DATA, epochs=4, batch_size=40)
    names = [*whole.variables(), "mean", "variance"]
    for name, value in whole.graph().run(outputs=names).items():
        np.testing.assert_array_equal(resumed.graph().run(outputs=name)[name], value)


def test_another_updater_starts_afresh_and_another_rate_does_not():
    trainer = Trainer(bowl(), "Adam")
    trainer.step()
    assert Trainer(trainer.graph(), training.Adam(0.5)).configuration["iterationCount"] == 1
    assert Trainer(trainer.graph(), training.Nadam()).configuration["iterationCount"] == 0


def test_dropout_and_batch_norm_know_training_from_inference(device):
    graph = classifier(has_modes=True, device=device)
    trainer = Trainer(graph, training.Sgd(0))
    assert trainer.step(DATA) != trainer.step(DATA)
    after = trainer.graph().run(outputs=["mean", "variance"])
    assert_near(after["mean"], 0.19 * (POINTS @ HIDDEN).mean(0))
    assert_near(after["variance"], 0.81 + 0.19 * (POINTS @ HIDDEN).var(0))
    assert graph.run(DATA, "loss")["loss"].item() == graph.run(DATA, "loss")["loss"].item()
    assert not graph.run(outputs="mean")["mean"].numpy().any()

    frozen = Trainer(graph, "Sgd", frozen=["mean", "variance"])
    frozen.step(DATA)
    assert not frozen.graph().run(outputs="mean")["mean"].numpy().any()


def test_fit_takes_each_form_of_data_and_shows_progress(device, capsys):
    batches = [{name: array[start : start + 32] for name, array in DATA.items()} for start in (0, 32, 64)]
    trainers = [Trainer(classifier(device=device), training.Adam(0.05)) for _ in range(3)]
    losses = trainers[0].fit(DATA, epochs=30, shuffle=False)
    assert trainers[1].fit(np.asfortranarray(POINTS), DATA["label"], epochs=30, shuffle=False) == losses
    assert capsys.readouterr() == ("", "")
    assert trainers[2].fit(batches, epochs=30, progress=True) == losses
    last_bar = capsys.readouterr().err.strip().split("\r")[-1]
    assert last_bar.startswith("epoch 30/30: 100%")
    assert last_bar.endswith(f"loss {losses[-1]:.6g}]")
    assert accuracy(trainers[0].graph()) > 0.97
    assert repr(trainers[0]) == "Trainer(Adam, steps=90, epochs=30)"


def test_an_onnx_model_is_fine_tuned_after_conversion(device, tmp_path):
    writer = ModelWriter()
    scale, mean = writer.constant(np.ones(8, "f")), writer.constant(np.zeros(8, "f"))
    variance, shift = writer.Identity(scale), writer.Identity(mean)  # As PyTorch exports a new network.
    hidden = writer.MatMul(writer.input("in", ["batch", 5]), HIDDEN.astype("f"))
    hidden = writer.Dropout(writer.Relu(writer.BatchNormalization(hidden, scale, shift, mean, variance)), 0.1)
    logits = writer.Gemm(hidden, np.zeros([3, 8], "f"), transB=1)
    load(writer.model(logits)).save(tmp_path / "model.fb")
    graph = ndgraph.load(tmp_path / "model.fb", device=device)
    names = {each.name for each in graph.trainables}
    assert (len(names), names & {scale, shift, mean, variance}) == (4, {scale, shift})

    builder = ndgraph.Builder(graph)
    losses = ops.sparse_softmax_cross_entropy_loss_with_logits(
        builder.placeholder("class", [None], int), builder[logits]
    )
    trainer = Trainer(builder.build(losses=ops.reduce_mean(losses)), training.Adam(0.05))
    trainer.fit({"in": POINTS, "class": CLASSES}, epochs=40)
    assert accuracy(trainer.graph(), logits) > 0.95
    assert trainer.graph().run(outputs=mean)[mean].numpy().all()


def test_the_numbers_of_an_exported_models_code_are_not_trained():
    writer = ModelWriter()
    arrays = {"val_7": np.float32(0.125), "val_8": np.ones(5, "f"), "val_scale": np.float32(2)}
    writer.initializers += [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    scaled = functools.reduce(writer.Mul, arrays, writer.input("in", [5]))
    assert {each.name for each in load(writer.model(scaled)).trainables} == {"val_8", "val_scale"}


def test_a_bad_batch_changes_nothing(device):
    builder = ndgraph.Builder()
    loss = builder.variable("w", START)[builder.placeholder("place", [], int)]
    trainer = Trainer(builder.build(losses=loss, device=device), training.Sgd(1), l2=1)
    for feeds, message in [({"place": 4}, "4"), ({}, "missing input 'place'"), ({"w": START}, "no input 'w'")]:
        with pytest.raises(ndgraph.Error, match=message):
            trainer.step(feeds)
    assert (trainer.variables()["w"].tolist(), trainer.configuration["iterationCount"]) == (START.tolist(), 0)


def test_threads_take_turns():
    trainer = Trainer(bowl(), training.Sgd(1), frozen="w")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: trainer.step(), range(200)))
    assert trainer.variables()["v"].item() == -2400


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "names no updater"),
        ({"updater": "adam"}, 'updater: @class: expected one of Sgd, .*got "adam"'),
        ({"updater": {"@class": "Adam", "lr": 1}}, 'updater: unknown key "lr"; the keys are .*learningRate'),
        ({"updater": training.Adam(beta1=1)}, "beta1: expected 0 up to 1, got 1"),
        ({"updater": training.Sgd("fast")}, 'learningRate: expected a number, got "fast"'),
        ({"updater": training.Sgd(training.MapSchedule({1: 2}))}, "values: expected a value for 0"),
        ({"updater": "Sgd", "clip_norm": -1}, "norm: expected a number above 0, got -1"),
        ({"updater": "Sgd", "frozen": ["w", "v"]}, "depends on no trainable"),
        ({"updater": "Sgd", "losses": "nothing"}, "no value 'nothing'"),
        ({"updater": "Sgd", "configuration": {"epochs": 3}}, 'unknown key "epochs"'),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ndgraph.Error, match=message):
        Trainer(bowl(), **settings)


def test_frozen_takes_patterns_and_the_graphs_trainables(device):
    builder = ndgraph.Builder()
    names = ["encoder.0.w", "encoder.1.w", "encoder.1.b", "head[0]", "head*"]
    graph = builder.build(losses=[builder.variable(name, [1.0]) * 2 for name in names], device=device)

    def unchanged(frozen):
        trainer = Trainer(graph, training.Sgd(0.5), frozen=frozen)
        resumed = Trainer(ndgraph.load(trainer.graph().to_bytes(), device))
        resumed.step()
        return [name for name in names if resumed.variables()[name].item() == 1]

    assert unchanged("encoder.*") == names[:3]
    assert unchanged(["*.1.*", "head[*"]) == names[1:4]
    assert unchanged("head*") == ["head*"]
    assert unchanged(each for each in graph.trainables if each.name.endswith(".w")) == names[:2]
    assert unchanged(graph.trainables[0]) == [graph.trainables[0].name]
