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

pytestmark = pytest.mark.skipif(
    "NDGRAPH_ND4J_JARS" not in os.environ, reason="ND4J is absent; tools/dev.py installs it"
)

UPDATERS = ["Sgd", "Nesterovs", "AdaGrad", "AdaDelta", "RmsProp", "Adam", "AdaMax", "Nadam", "AMSGrad", "AdaBelief"]
ONES, SHAPE = np.ones([100, 200]), {"shape": [100, 200]}
RANDOM_CALLS = [
    ("dropout", [ONES], {"p": 0.7}), ("dropout_unscaled", [ONES], {"p": 0.7}), ("dropout_inverted", [ONES], {"p": 0.7}),
    ("alpha_dropout", [ONES], {"p": 0.7}), ("probabilistic_merge", [ONES, 3 * ONES], {"threshold": 0.3}),
    ("distribution_uniform", [], {**SHAPE, "high": 3}), ("distribution_gaussian", [], {**SHAPE, "mean": 2}),
    ("distribution_lognormal", [], {**SHAPE, "stddev": 0.3}), ("distribution_truncated", [], SHAPE),
    ("distribution_bernoulli", [], {**SHAPE, "p": 0.2}), ("distribution_binomial", [], {**SHAPE, "trials": 5}),
    ("choice", [ONES[0, :4].cumsum(), ONES[0, :4] / 4], SHAPE),
    ("randomuniform", [], {**SHAPE, "high": 3}), ("random_normal", [], {**SHAPE, "mean": 2}),
    ("random_bernoulli", [], {**SHAPE, "p": 0.2}), ("random_exponential", [], {**SHAPE, "rate": 2}),
    # It repeats its Poisson draws for equal rates, so the sample is long and the rates are few.
    ("random_gamma", [ONES[0, :2]], {"sample_shape": [20_000]}),
    ("random_poisson", [ONES[0, :2]], {"sample_shape": [20_000]}),
    ("random_shuffle", [ONES.cumsum(0)], {}), ("random_crop", [ONES], {"shape": [3, 4]}),
]  # fmt: skip
# It fails or errs in some cases of these, as at ties, overflow and broadcasting. docs/semantics.md has the kinds.
DIFFERS = {
    "argamin", "argmax", "Assert", "axpy", "batchnorm_bp", "bits_hamming_distance", "boolean_and", "boolean_or",
    "boolean_xor", "broadcastgradientargs", "cbow", "check_numerics", "clipbyavgnorm", "clipbyavgnorm_bp",
    "clipbynorm_bp", "compat_sparse_to_dense", "compat_string_split", "create_view", "ctc_beam", "cumprod_bp",
    "cyclic_rshift_bits", "cyclic_shift_bits", "decode_bitmap", "decode_threshold", "dot_product_attention",
    "dot_product_attention_bp", "eig", "encode_bitmap", "encode_threshold", "fill", "floormod_bp",
    "fmod", "gather_nd", "gru_bp", "gruCell_bp", "hashcode", "igamma", "igammac", "knn_mindistance", "logsigmoid",
    "lrn_bp", "lstmLayer_bp", "lstsq", "match_condition_transform", "matmul", "matmul_bp", "max_pool_with_argmax",
    "maximum_bp", "mergemax_bp", "minimum_bp", "mod_bp", "multi_head_dot_product_attention_bp", "non_max_suppression",
    "non_max_suppression_overlaps", "noop", "norm", "normalize_moments", "order", "pnormpool2d_bp",
    "qr", "range", "reduce_logsumexp", "reduce_max_bp", "reduce_min_bp", "reduce_prod_bp", "reduce_sum_bp",
    "reversemod", "reversemod_bp", "roll", "rshift_bits", "scatter_update", "set_shape", "shift_bits", "skipgram",
    "softmax_cross_entropy_loss", "softplus", "softplus_bp", "split_string", "split_v", "sqrtm", "sru_bi",
    "strided_slice", "strided_slice_bp", "tensormmul_bp", "tile_to_shape", "tile_to_shape_bp", "to_uint32", "to_uint64",
    "truncatediv",
}  # fmt: skip


@pytest.fixture(scope="module")
def nd4j():
    process = real_nd4j.Nd4j()
    yield process
    process.close()


@pytest.mark.parametrize(("op", "inputs", "attributes"), CALLS, ids=[call[0] for call in CALLS])
def test_it_runs_each_op_as_saved_or_else_its_native_op_does(op, inputs, attributes, nd4j, tmp_path):
    graph, feeds = one_node_graph(op, inputs, attributes)
    if obstacles := graph.save(tmp_path / "op.fb"):
        assert obstacles[0].startswith(("node", "variable"))
        is_comparable = op not in DIFFERS and not obstacles[0].startswith("variable")
        theirs = is_comparable and nd4j(real_nd4j.run_by_position, tmp_path / "op.fb", feeds)
        for result, expected in zip(theirs or [], graph.run(feeds).values(), strict=bool(theirs)):
            np.testing.assert_allclose(result, expected.numpy(), 2e-4, 2e-4, strict=True)
        return
    if op in DIFFERS:
        assert set(nd4j(real_nd4j.names_in, tmp_path / "op.fb")) >= {each.name for each in graph.outputs}
        return
    expected = graph.run(feeds)
    for name, result in nd4j(real_nd4j.run, tmp_path / "op.fb", feeds, list(expected)).items():
        np.testing.assert_allclose(result, expected[name].numpy(), 2e-4, 2e-4, strict=True)


@pytest.mark.parametrize(("op", "inputs", "attributes"), RANDOM_CALLS, ids=[call[0] for call in RANDOM_CALLS])
def test_it_draws_what_we_draw(op, inputs, attributes, nd4j, tmp_path):
    graph, feeds = one_node_graph(op, inputs, attributes)
    assert graph.save(tmp_path / "op.fb") == []
    ((name, ours),) = ndgraph.load(tmp_path / "op.fb").run(feeds).items()
    theirs = nd4j(real_nd4j.run, tmp_path / "op.fb", feeds, [name])[name]
    assert (theirs.dtype, theirs.shape) == (ours.dtype, ours.shape)
    assert_near([theirs.mean(), theirs.std()], [ours.numpy().mean(), ours.numpy().std()], 0.1)


@pytest.mark.parametrize("dtype", real_nd4j.DTYPES.values())
def test_array_files_pass_both_ways(dtype, nd4j, tmp_path):
    for array in (np.arange(24).reshape(2, 3, 4).astype(dtype), np.ones([], dtype), np.ones([2, 0], dtype)):
        ndgraph.save_array(tmp_path / "ours.bin", array.T)
        theirs = nd4j(real_nd4j.read_and_write_transposed, tmp_path / "ours.bin", tmp_path / "theirs.bin")
        np.testing.assert_array_equal(theirs, array.T, strict=True)
        np.testing.assert_array_equal(ndgraph.load_array(tmp_path / "theirs.bin"), array, strict=True)


@pytest.mark.parametrize("op", ["skipgram", "cbow"])
def test_its_word2vec_changes_its_inputs_into_our_results(op, nd4j):
    inputs = next(call[1] for call in CALLS if call[0] == op)
    inputs = [each.astype("f") if each.dtype == np.float64 or each.size == 0 else each for each in inputs]
    arguments = [1, 2], [], [op == "cbow", False]
    for theirs, ours in zip(
        nd4j(real_nd4j.run_in_place, op, inputs, *arguments), ndgraph.execute(op, inputs, *arguments), strict=True
    ):
        np.testing.assert_allclose(theirs, ours, 0, 1e-6)


@pytest.mark.parametrize(
    ("family", "method", "inputs", "arguments", "expected"),
    [
        ("", "scatterUpdate", [np.zeros([2, 2]), np.int32([1]), np.array([[0.5, 2]])], [], [[0, 0], [0.5, 2]]),
        ("", "sparseToDense", [np.int64([[0, 1]]), np.int64([2, 2]), np.array([0.5])], [], [[0, 0.5], [0, 0]]),
        ("nn", "topK", [np.array([1.0, 3, 2])], [2.0, True], [3.0, 2]),
        ("nn", "topK", [np.array([1.0, 3, 2])], [2.0, False], [3.0, 2]),
        ("cnn", "upsampling2d", [np.ones([1, 3, 1, 2])], [2], np.ones([1, 3, 2, 4])),
    ],
)
def test_we_run_the_calls_that_it_saves_amiss(family, method, inputs, arguments, expected, nd4j, tmp_path):
    name = nd4j(real_nd4j.save_call, tmp_path / "call.fb", family, method, inputs, arguments)
    result = ndgraph.load(tmp_path / "call.fb").run({}, outputs=[name])[name]
    np.testing.assert_array_equal(result.numpy(), expected, strict=True)


def test_it_runs_pythons_operators_and_indexing(nd4j, tmp_path):
    def results(x):
        return [x[1, ::-1], x[..., None, 1:3], x[:, -1], x[-1, -1], x[:-1], x[:, [2, 0]], x[[0, 1], [3, 2]],
                x.T @ x, x.reshape(2, -1) ** 2,
                ~(x > 0.5) | (x < 0.3) & (x[0] < 0.9), (1 - abs(-x) / 3 // 0.1 % 2).astype(np.int32)]  # fmt: skip

    builder = ndgraph.Builder()
    symbols = results(builder.placeholder("x", [None, 4], np.float64))
    assert builder.build(symbols).save(tmp_path / "operators.fb") == []
    theirs = nd4j(real_nd4j.run, tmp_path / "operators.fb", {"x": X}, [each.name for each in symbols])
    for result, expected in zip(theirs.values(), results(X), strict=True):
        np.testing.assert_allclose(result, expected, strict=True)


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
