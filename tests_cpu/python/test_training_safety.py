"""A trainer keeps its model through bad numbers, stops, re-entry and settings that would do nothing."""

import contextlib
import signal
import threading

import numpy as np
import pytest

import ndgraph
from differences import assert_near
from ndgraph import Trainer, ops, training
from networks import DATA, classifier
from systems import needs_posix


def weighted(function, start=(1.0, 2.0), dtype=np.float32, **options):
    builder = ndgraph.Builder()
    x, w = builder.placeholder("x", [None], dtype), builder.variable("w", start, dtype)
    return builder.build(losses=function(x, w), **options)


@contextlib.contextmanager
def refused(trainer, message):
    before = trainer.graph().to_bytes()
    with pytest.raises(ndgraph.Error, match=message):
        yield
    assert trainer.graph().to_bytes() == before


@pytest.mark.parametrize("in_parts", [False, True])
@pytest.mark.parametrize(
    ("function", "x", "settings", "message"),
    [
        (lambda x, w: x * w, [1, np.nan], {"updater": "Sgd"}, "step 1: the loss is -?nan"),
        (lambda x, w: x + w, [1, np.inf], {"updater": "Adam"}, "the loss is inf"),
        (lambda x, w: ops.sqrt(w - x), [1, 0], {"updater": "Adam"}, "the gradient of 'w'"),
        (lambda x, w: ops.sqrt(w - x), [1, 0], {"updater": "Sgd", "clip_value": 1}, "the gradient of 'w'"),
        (lambda x, w: ops.sqrt(w - x), [1, 0], {"updater": "Sgd", "clip_global_norm": 1}, "the gradient of 'w'"),
        (lambda x, w: x * w, [1, 1e30], {"updater": "Adam"}, "the updater's next state for 'w'"),
        (lambda x, w: x * w, [1, 1e30], {"updater": training.Sgd(1e30)}, "the next value of 'w'"),
    ],
)
def test_numbers_that_are_not_finite_change_nothing(function, x, settings, message, in_parts, device):
    trainer = Trainer(weighted(function, device=device), **settings)
    with refused(trainer, message):
        trainer.apply(trainer.share(trainer.state(), {"x": x}, fraction=1)) if in_parts else trainer.step({"x": x})
    assert np.isfinite(trainer.step({"x": [0, 0]}))


@pytest.mark.parametrize(
    "kind", ["Sgd", "Nesterovs", "AdaGrad", "AdaDelta", "RmsProp", "Adam", "AdaMax", "Nadam", "AMSGrad", "AdaBelief"]
)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_no_updater_hides_a_bad_gradient(kind, bad, device):
    trainer = Trainer(weighted(lambda x, w: x * w, device=device), kind)
    with refused(trainer, "the gradient of 'w'"):
        trainer.apply(np.float32([1, bad, 0]))


def test_a_weight_may_not_outgrow_a_half_type(device):
    trainer = Trainer(weighted(lambda x, w: x * w, dtype=np.float16, device=device), training.Sgd(1000))
    with refused(trainer, "the next value of 'w'"):
        trainer.step({"x": [1, 100]})


def test_running_statistics_may_not_overflow(device):
    builder = ndgraph.Builder()
    statistics = builder.constant([0.0]), builder.constant([1.0], name="variance")
    y = ops.batch_normalization(builder.placeholder("x", [None, 1]), *statistics)
    trainer = Trainer(builder.build(losses=y + builder.variable("w", 0.0), device=device), "Sgd")
    with refused(trainer, "the next value of 'variance'"):
        trainer.step({"x": [[1e30], [-1e30]]})


def test_one_bad_weight_is_found_among_many(device):
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None])
    losses = [ops.sqrt(builder.variable(f"w{i}", [float(i)] * (1 + i % 2)) - x) ** (1 + (i != 0)) for i in range(40)]
    trainer = Trainer(builder.build(losses=losses[::-1], device=device), "Sgd")
    with refused(trainer, "the gradient of 'w0'"):
        trainer.step({"x": [0]})


def test_a_mask_of_minus_infinity_may_be_among_the_weights(device):
    graph = weighted(lambda x, w: ops.softmax(x + w)[0], [0, 0, -np.inf], device=device)
    trainer = Trainer(graph, training.Sgd(1))
    trainer.step({"x": [0, 0, 0]})
    assert trainer.variables()["w"].tolist() == [-0.25, 0.25, -np.inf]


def embedding(**options):
    builder = ndgraph.Builder()
    rows = builder.variable("table", np.ones([50, 4], np.float32))[builder.placeholder("words", [None], int)]
    return builder.build(losses=ops.sqrt(rows - builder.placeholder("x", [])), **options)


def test_bad_blocks_are_not_written(device):
    trainer = Trainer(embedding(device=device), "Adam", sparse="table")
    with refused(trainer, "the gradient of 'table'"):
        trainer.step({"words": [3, 7], "x": 1})


def test_a_sparse_weight_is_whole_after_memory_runs_out():
    builder, feeds = ndgraph.Builder(), {"words": [3, 7]}
    words = builder.placeholder("words", [None], int)
    tables = [builder.variable(name, np.ones([rows, 64], np.float16)) for name, rows in [("a", 10), ("b", 100_000)]]
    graph = builder.build(losses=[each[words] for each in tables])
    trainer = Trainer(graph, training.Sgd(0.25), sparse=["a", "b"])
    ndgraph.trim_memory()  # Other graphs' idle arenas would be given up to make room.
    trainer.step(feeds)
    # A half type is written through a wider copy, for which the second table has no room.
    ndgraph.set_memory_cap(ndgraph.memory_use().live + (4 << 20))
    try:
        with pytest.raises(ndgraph.Error, match="out of memory"):
            trainer.step(feeds)
    finally:
        ndgraph.set_memory_cap(None)
    assert [each.numpy()[3, 0] for each in trainer.variables().values()] == [0.75, 0.75]


def test_an_empty_batch_is_an_error(device):
    trainer = Trainer(classifier(has_modes=True, device=device), "Adam", l2=0.1)
    empty = {name: array[:0] for name, array in DATA.items()}
    with refused(trainer, "no examples: input 'in' is empty"):
        trainer.step(empty)
    with refused(trainer, "no examples"):
        trainer.share(trainer.state(), empty, fraction=0.5)


def test_a_batch_norm_that_no_example_reaches_keeps_its_statistics(device):
    builder = ndgraph.Builder()
    gamma = builder.variable("gamma", [1.0])
    statistics = builder.constant([2.0], name="mean"), builder.constant([1.0])
    y = ops.batch_normalization(builder.placeholder("boxes", [None, 1]), *statistics, gamma)
    graph = builder.build(losses=[y, builder.placeholder("x", [None]) * gamma], device=device)
    trainer = Trainer(graph, training.Sgd(1))
    trainer.step({"boxes": np.zeros([0, 1]), "x": [3]})
    assert [each.item() for each in trainer.graph().run(outputs=["mean", "gamma"]).values()] == [2, -2]


SCHEDULE = {"@class": "Exponential", "initialValue": 0.1, "gamma": 0.5}
ADAM = "org.nd4j.linalg.learning.config.Adam"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"updater": {"@class": ADAM, "lr": 1}}, 'unknown key "lr"'),
        ({"updater": {"@class": ADAM, "learningRate": None}}, "learningRate: expected a number, got null"),
        ({"updater": training.Adam(None)}, "learningRate: expected a number, got null"),
        ({"updater": {"@class": ADAM, "learningRate": 0.5, "learningRateSchedule": SCHEDULE}}, "got both"),
        ({"updater": {"@class": ADAM, "learningRate": SCHEDULE, "learningRateSchedule": SCHEDULE}}, "got both"),
        ({"updater": {"@class": "Nesterovs", "momentum": 0.5, "momentumISchedule": SCHEDULE}}, "got both"),
        (
            {"updater": training.Sgd({"@class": "org.nd4j.linalg.schedule.FixedSchedule", "value": 1, "valeu": 2})},
            'unknown key "valeu"',
        ),
        ({"updater": "Sgd", "frozen": "in"}, "frozen: expected a weight or a running statistic, and 'in' is not"),
        ({"updater": "Sgd", "frozen": "logits"}, "'logits' is not one"),
        ({"updater": "Sgd", "frozen": "hiden"}, "frozen: the graph has no value 'hiden'"),
        ({"updater": "Sgd", "sparse": "bias"}, "sparse: expected a weight of rank 2"),
    ],
)
def test_a_setting_that_would_do_nothing_is_an_error(settings, message):
    with pytest.raises(ndgraph.Error, match=message):
        Trainer(classifier(), **settings)


def test_a_trainers_own_configuration_is_taken_back():
    trainer = Trainer(classifier(), training.Adam(training.CycleSchedule(0.1, 0.5, 10)), l2=0.1, frozen="bias")
    trainer.step(DATA)
    assert Trainer(classifier(), configuration=trainer.configuration).configuration == trainer.configuration


def test_whole_batches_cannot_be_cut_or_shuffled():
    for options in ({"batch_size": 8}, {"shuffle": True}):
        with pytest.raises(ndgraph.Error, match="are for arrays"):
            Trainer(classifier(), "Sgd").fit([DATA], **options)


@pytest.mark.parametrize("kind", ["Adam", "AdaMax", "Nadam", "AMSGrad", "AdaBelief"])
def test_a_weight_counts_only_its_own_steps(kind):
    builder = ndgraph.Builder()
    graph = builder.build(losses=[(builder.variable(name, np.zeros(2)) - [1, 2]) ** 2 for name in "aw"])
    alone = Trainer(graph, kind, frozen="a")
    for _ in range(6):
        alone.step()
    for frozen, steps in [("w", 50), ([], 3), ("w", 20), ("a", 3)]:
        trainer = Trainer(graph, kind, frozen=frozen)
        for _ in range(steps):
            trainer.step()
        graph = ndgraph.load(trainer.graph().to_bytes())
    assert_near(trainer.variables()["w"], alone.variables()["w"], 1e-12)


class Calling:
    """A graph whose kernel calls `action` in the middle of each step."""

    def __init__(self, device):
        self.action = lambda: None

        @ndgraph.kernel(shapes=lambda x: x, has_effects=True, replace=True)
        def calls_back(x):
            self.action()
            return x

        builder = ndgraph.Builder(classifier(has_modes=True))
        self.graph = builder.build(losses=builder["loss"] + 0 * calls_back(builder["in"])[0, 0], device=device)


@pytest.mark.parametrize("stop", [1, 2, 4])
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_checkpoint_from_inside_a_step_resumes_in_mid_epoch(is_cut, stop, device):
    calling, saved = Calling(device), []
    batches = [{name: array[start : start + 32] for name, array in DATA.items()} for start in (0, 32, 64)]
    data = batches if is_cut else DATA
    whole = Trainer(calling.graph, "Adam", seed=3)
    calling.action = lambda: saved.append(whole.graph().to_bytes())
    losses = whole.fit(data, epochs=2)
    calling.action = lambda: None
    resumed = Trainer(ndgraph.load(saved[stop], device))
    done = resumed.configuration["epochCount"]
    assert resumed.fit(data, epochs=2 - done) == losses[done:]
    assert resumed.state().tolist() == whole.state().tolist()
    assert resumed.configuration == whole.configuration


def test_steps_of_ones_own_are_no_part_of_an_epoch():
    trainer = Trainer(classifier(), "Sgd")
    trainer.step(DATA)
    trainer.fit(DATA)
    assert trainer.configuration["iterationCount"] == 4


def test_other_threads_read_a_trainer_during_a_step_and_a_step_inside_it_is_an_error():
    calling, seen = Calling("cpu"), []
    trainer = Trainer(calling.graph, "Sgd")
    before = trainer.state().tolist()

    def read_on_another_thread():
        reader = threading.Thread(target=lambda: seen.append((trainer.state().tolist(), len(trainer.variables()))))
        reader.start()
        reader.join()

    calling.action = read_on_another_thread
    trainer.step(DATA)
    assert seen == [(before, 4)]
    calling.action = lambda: trainer.step(DATA)
    with refused(trainer, "inside another step"):
        trainer.step(DATA)


@needs_posix
def test_a_signal_handler_saves_the_trainer_that_it_interrupts(tmp_path):
    def endless(x, w):
        return x.builder.while_loop(lambda value: value[0] > 0, lambda value: value * 1, [x * w])

    def save_and_stop(*_):
        trainer.save(tmp_path / "checkpoint.fb")
        raise KeyboardInterrupt

    trainer = Trainer(weighted(endless), "Sgd")
    previous = signal.signal(signal.SIGVTALRM, save_and_stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    with pytest.raises(KeyboardInterrupt):
        trainer.step({"x": [1, 1]})
    signal.signal(signal.SIGVTALRM, previous)
    assert Trainer(ndgraph.load(tmp_path / "checkpoint.fb")).variables()["w"].tolist() == [1, 2]
