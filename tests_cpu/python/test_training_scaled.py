"""Gradient accumulation, loss scaling and master weights."""

import numpy as np
import pytest

import ndgraph
from differences import assert_near
from ndgraph import Trainer, ops, training
from networks import DATA, HIDDEN, POINTS, classifier

START = HIDDEN[:, 0].astype(np.float32)
THIRDS = [POINTS[start : start + 32] for start in (0, 32, 64)]


def least_squares(device, dtype=np.float32):
    builder = ndgraph.Builder()
    squares = (builder.placeholder("in", [None, 5], dtype) @ builder.variable("w", START, dtype)) ** 2
    return builder.build(losses=ops.reduce_mean(squares), device=device)


def gradient_at(weight, points):
    return 2 * (points @ weight) @ points / len(points)


def resumed(trainer, path, device, **changes):
    trainer.save(path / "trainer.fb")
    return Trainer(ndgraph.load(path / "trainer.fb", device=device), **changes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_update_follows_the_mean_of_the_accumulated_gradients(dtype, device):
    rate = training.ExponentialSchedule(0.1, 0.5)
    trainer = Trainer(least_squares(device, dtype), training.Sgd(rate), accumulate=3, clip_global_norm=0.5)
    weight = START
    for update in range(3):
        for points in THIRDS:
            assert_near(trainer.variables()["w"], weight, 1e-5)
            assert_near(trainer.step({"in": points}), ((points @ weight) ** 2).mean(), 1e-5)
        gradient = gradient_at(weight, POINTS)
        weight = weight - 0.1 * 0.5**update * gradient * min(1, 0.5 / np.linalg.norm(gradient))
    assert_near(trainer.variables()["w"], weight, 1e-5)


def test_adam_counts_updates_and_not_steps(device):
    whole, parted = (Trainer(least_squares(device), training.Adam(0.1), accumulate=count) for count in (1, 3))
    for _ in range(4):
        whole.step({"in": POINTS})
        for points in THIRDS:
            parted.step({"in": points})
    assert_near(parted.state(), whole.state().numpy(), 1e-5)


def test_a_failed_step_leaves_the_accumulated_gradients(device):
    trainer = Trainer(least_squares(device), training.Sgd(0.1), accumulate=3)
    for points in THIRDS:
        with pytest.raises(ndgraph.Error, match="not finite"):
            trainer.step({"in": points * np.nan})
        trainer.step({"in": points})
    assert_near(trainer.variables()["w"], START - 0.1 * gradient_at(START, POINTS), 1e-5)


@pytest.mark.parametrize("stop", [1, 3, 5])
def test_resuming_gives_the_bits_of_one_run(stop, device, tmp_path):
    settings = {"accumulate": 3, "loss_scaling": True, "seed": 1, "configuration": {"lossScaleInterval": 2}}
    whole, stopped = (Trainer(classifier(has_modes=True, device=device), "Adam", **settings) for _ in range(2))
    for step in range(9):
        stopped = resumed(stopped, tmp_path, device) if step == stop else stopped
        assert stopped.step(DATA) == whole.step(DATA)
    np.testing.assert_array_equal(stopped.state(), whole.state())
    assert stopped.configuration["lossScale"] == 2**20


def test_another_count_starts_the_accumulation_again(device, tmp_path):
    trainer = Trainer(least_squares(device), training.Sgd(0.1), accumulate=3)
    trainer.step({"in": THIRDS[0]})
    trainer = resumed(trainer, tmp_path, device, accumulate=1)
    trainer.step({"in": THIRDS[1]})
    assert_near(trainer.variables()["w"], START - 0.1 * gradient_at(START, THIRDS[1]), 1e-5)


@pytest.mark.parametrize("in_parts", [False, True])
def test_an_overflow_halves_the_scale_and_changes_no_weight(in_parts, device):
    """The gradient is near 2^100, so it overflows float32 at scales from 2^28 or so."""
    points = POINTS * np.float32(2**50)
    gradient = gradient_at(START.astype(float), points.astype(float))
    settings = {"loss_scaling": True, "configuration": {"lossScale": 2**32}}
    trainer = Trainer(least_squares(device), training.Sgd(2**-104), **settings)
    worker = Trainer(least_squares(device), "Sgd", loss_scaling=True)
    scale = 2**32
    while True:
        feeds = {"in": points}
        loss = trainer.apply(worker.share(trainer.state(), feeds, fraction=1)) if in_parts else trainer.step(feeds)
        assert np.isfinite(loss)
        if np.abs(gradient).max() * scale < np.finfo("f").max:
            break
        scale /= 2
        assert trainer.configuration["lossScale"] == scale
        np.testing.assert_array_equal(trainer.variables()["w"], START)
    assert trainer.configuration["lossScale"] == scale < 2**32
    assert_near(trainer.variables()["w"], START - 2**-104 * gradient, 1e-5)


def test_a_trainer_in_bfloat16_keeps_steps_that_bfloat16_could_not_show(device):
    builder = ndgraph.Builder()
    totals = builder.placeholder("in", [None, 16]) @ builder.variable("w", np.ones([16, 16], "f"))
    graph = builder.build(losses=ops.reduce_sum(totals), device=device, precision="bfloat16")
    trainer = Trainer(graph, training.Sgd(2**-20))
    for _ in range(5):
        trainer.step({"in": np.ones([16, 16], "f")})
    np.testing.assert_array_equal(trainer.variables()["w"], np.full([16, 16], 1 - 5 * 2**-16, "f"), strict=True)
    assert "lossScale" not in trainer.configuration


def test_a_gradient_that_no_scale_makes_finite_is_an_error_in_the_end(device):
    builder = ndgraph.Builder()
    graph = builder.build(losses=ops.reduce_sum(ops.sqrt(builder.variable("w", [0.0, 1.0]))), device=device)
    trainer = Trainer(graph, "Sgd", loss_scaling=True)
    for _ in range(32):
        assert trainer.step() == 1
    with pytest.raises(ndgraph.Error, match="the gradient of 'w' is not finite"):
        trainer.step()


def test_a_weight_of_a_half_type_gets_a_gradient_that_it_could_not_hold(device):
    builder = ndgraph.Builder()
    loss = ops.reduce_sum(ops.cast(builder.variable("w", [1.0], np.float16), dtype="float32")) * 2**-30
    trainer = Trainer(builder.build(losses=loss, device=device), training.Sgd(2**29), loss_scaling=True)
    trainer.step()
    np.testing.assert_array_equal(trainer.variables()["w"], [0.5])


@pytest.mark.parametrize(
    ("configuration", "message"),
    [
        ({"gradientAccumulation": 0}, "gradientAccumulation: expected 1 or more, got 0"),
        ({"gradientAccumulation": 1.5}, "gradientAccumulation: expected a whole number"),
        ({"gradientAccumulation": 2, "sparse": ["hidden"]}, "either sparse or gradientAccumulation"),
        ({"lossScaling": 1}, "lossScaling: expected true or false"),
        ({"lossScale": 8}, "need lossScaling"),
        ({"lossScaling": True, "lossScale": 0}, "lossScale: expected a number above 0"),
        ({"lossScaling": True, "lossScale": 1e30}, "lossScale: expected 2\\^-16 up to 2\\^32"),
        ({"lossScaling": True, "lossScaleInterval": 0}, "lossScaleInterval: expected 1 or more"),
    ],
)
def test_bad_settings_are_refused(configuration, message):
    with pytest.raises(ndgraph.Error, match=message):
        Trainer(classifier(), "Sgd", configuration=configuration)
