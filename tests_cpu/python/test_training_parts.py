"""A step that is taken in parts, which other trainers compute."""

import numpy as np
import pytest

import ndgraph
from differences import assert_near
from ndgraph import Trainer, ops, training
from networks import DATA, HIDDEN, POINTS, classifier

PARTS = [slice(0, 10), slice(10, 96)]


def summed_shares(worker, state, data, **options):
    parts = [{name: array[rows] for name, array in data.items()} for rows in PARTS]
    return sum(worker.share(state, part, fraction=len(part["in"]) / 96, **options).numpy() for part in parts)


@pytest.mark.parametrize("is_summed", [False, True])
def test_shares_add_up_to_the_gradient_which_is_then_clipped(is_summed, device):
    builder, weight = ndgraph.Builder(), HIDDEN[:, 0]
    squares = (builder.placeholder("in", [None, 5], np.float64) @ builder.variable("w", weight)) ** 2
    graph = builder.build(losses=(ops.reduce_sum if is_summed else ops.reduce_mean)(squares), device=device)
    trainer, worker = Trainer(graph, training.Sgd(0.1), clip_global_norm=0.5), Trainer(graph, "Sgd")
    for _ in range(3):
        scale = 1 if is_summed else 1 / 96
        gradient, loss = 2 * scale * (POINTS @ weight) @ POINTS, scale * ((POINTS @ weight) ** 2).sum()
        shares = summed_shares(worker, trainer.state(), {"in": POINTS}, is_summed=is_summed)
        assert_near(shares, [*gradient, loss], 1e-12)
        assert_near(trainer.apply(shares), loss, 1e-12)
        weight = weight - 0.1 * gradient * min(1, 0.5 / np.linalg.norm(gradient))
        assert_near(trainer.state(), weight, 1e-12)
    assert_near(worker.state(), HIDDEN[:, 0], 1e-12)


def test_running_statistics_follow_the_mean_of_the_parts(device):
    trainer = Trainer(classifier(has_modes=True, device=device), training.Sgd(0))
    trainer.apply(summed_shares(trainer, trainer.state(), DATA))
    after, hidden = trainer.graph().run(outputs=["mean", "variance"]), POINTS @ HIDDEN
    assert_near(after["mean"], 0.1 * hidden.mean(0))
    assert_near(after["variance"], 0.9 + 0.1 * sum(hidden[rows].var(0) * len(hidden[rows]) / 96 for rows in PARTS))


def test_one_part_is_a_whole_step_with_its_dropout(device):
    whole, parted = (Trainer(classifier(has_modes=True, device=device), "Adam", seed=4) for _ in range(2))
    for step in range(3):
        assert_near(parted.apply(parted.share(parted.state(), DATA, fraction=1, draw=step)), whole.step(DATA))
    assert_near(parted.state(), whole.state().numpy())


def test_what_is_refused_changes_nothing():
    trainer = Trainer(classifier(), "Adam")
    state = trainer.state().numpy()
    for call, message in [
        (lambda: trainer.share(state[1:], DATA, fraction=1), r"state: expected float32\[72\], got float32\[71\]"),
        (lambda: trainer.share(state, DATA, fraction=np.nan), "fraction: expected above 0 and up to 1"),
        (lambda: trainer.share(state, DATA, fraction=1, draw=-1), "draw: expected 0 or more, got -1"),
        (lambda: trainer.apply(state), r"shares: expected float32\[73\], got float32\[72\]"),
        (lambda: trainer.apply(np.zeros(73)), r"shares: expected float32\[73\], got float64\[73\]"),
    ]:
        with pytest.raises(ndgraph.Error, match=message):
            call()
    assert trainer.state().tolist() == state.tolist()
    assert trainer.configuration["iterationCount"] == 0
