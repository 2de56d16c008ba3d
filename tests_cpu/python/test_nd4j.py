"""Real ND4J loads what we save, and we resume what it saves."""

import os

import numpy as np
import pytest

import ndgraph
import real_nd4j
from differences import assert_near
from ndgraph import training
from networks import DATA, HIDDEN, OUTPUT, POINTS, classifier
from op_graphs import CALLS, one_node_graph
from programs import PROGRAMS, OnArrays, W, X, start

pytestmark = pytest.mark.skipif("NDGRAPH_ND4J_JARS" not in os.environ, reason="ND4J is absent; tools/dev.py installs it")

UPDATERS = ["Sgd", "Nesterovs", "AdaGrad", "AdaDelta", "RmsProp", "Adam", "AdaMax", "Nadam", "AMSGrad", "AdaBelief"]
# It loads these, and then fails or gives something else for the case. docs/semantics.md lists the differences.
DIFFERS = set()


@pytest.fixture(scope="module")
def nd4j():
    process = real_nd4j.Nd4j()
    yield process
    process.close()


@pytest.mark.parametrize(("op", "inputs", "attributes"), CALLS, ids=[call[0] for call in CALLS])
def test_it_runs_each_op_that_saving_does_not_report(op, inputs, attributes, nd4j, tmp_path):
    graph, feeds = one_node_graph(op, inputs, attributes)
    if obstacles := graph.save(tmp_path / "op.fb"):
        assert obstacles[0].startswith(("node", "variable"))
        return
    expected = {} if op in DIFFERS else graph.run(feeds)
    for name, result in nd4j(real_nd4j.run, tmp_path / "op.fb", feeds, list(expected) or list(feeds)[:1]).items():
        reference = np.asarray(expected.get(name, feeds.get(name)))
        np.testing.assert_allclose(result, reference, 2e-4, 2e-4, strict=True)


@pytest.mark.parametrize("program", PROGRAMS)
def test_it_runs_our_branches_and_loops(program, nd4j, tmp_path):
    builder, _, _, y = start(program)
    assert builder.build(y).save(tmp_path / "frames.fb") == []
    for x in (X, -X):
        assert_near(nd4j(real_nd4j.run, tmp_path / "frames.fb", {"x": x}, ["y"])["y"], program(OnArrays, x, W))


def test_it_runs_what_we_trained_with_dropout_and_batch_norm(nd4j, tmp_path):
    trainer = ndgraph.Trainer(classifier(has_modes=True), training.Adam(0.05), clip_norm=1)
    trainer.fit(DATA, epochs=3)
    assert trainer.save(tmp_path / "trained.fb") == []
    theirs = nd4j(real_nd4j.run, tmp_path / "trained.fb", {"in": POINTS}, ["logits"])
    assert_near(theirs["logits"], trainer.graph().run({"in": POINTS})["logits"], 1e-5)


def assert_follows(trainer, losses, weights):
    assert_near([trainer.step(DATA) for _ in losses], losses, 1e-5)
    for name, value in trainer.variables().items():
        assert_near(value, weights[name], 1e-4)


@pytest.mark.parametrize("updater", UPDATERS)
def test_it_resumes_our_training(updater, nd4j, tmp_path):
    mappings = {"dataSetFeatureMapping": ["in"], "dataSetLabelMapping": ["label"]}
    decay = training.StepSchedule(0.1, 0.5, 2)
    trainer = ndgraph.Trainer(classifier(), updater, l1=1e-3, weight_decay=decay, configuration=mappings)
    trainer.fit([DATA] * 3)
    assert trainer.save(tmp_path / "ours.fb") == []
    assert_follows(trainer, *nd4j(real_nd4j.resume, tmp_path / "ours.fb", DATA, 4))


@pytest.mark.parametrize("updater", UPDATERS[:-1])  # It cannot start AdaBelief.
def test_we_resume_its_training(updater, nd4j, device, tmp_path):
    expected = nd4j(real_nd4j.train_and_save_half_way, tmp_path / "theirs.fb", updater, [HIDDEN, OUTPUT], DATA, 4)
    assert_follows(ndgraph.Trainer(ndgraph.load(tmp_path / "theirs.fb", device=device)), *expected)
