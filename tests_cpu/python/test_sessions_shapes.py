"""Sessions of graphs whose state, masks or embeddings are not in the usual form."""

import numpy as np
import pytest

import ndgraph
from onnx_runtime import assert_same
from onnx_writer import ModelWriter, load


def test_a_state_that_grows_by_a_concat_starts_empty(device):
    w = ModelWriter()
    present = w.Concat(w.input("seen", [None, 2]), w.input("x", [None, 2]), axis=0)
    total = w.ReduceSum(present, [0], keepdims=0)
    session = load(w.model(total, present), device=device).session({"seen": present}, capacity=5)
    rows = np.arange(12, dtype=np.float32).reshape(6, 2)
    assert_same(session.run({"x": rows[:3]})[total], rows[:3].sum(0))
    with pytest.raises(ndgraph.Error, match="a length of 6, and its capacity is 5"):
        session.run({"x": rows[3:]})
    session.truncate(1)
    assert_same(session.run({"x": rows[3:]})[total], rows[0] + rows[3:].sum(0))
    assert session.length == 4


def test_a_state_whose_start_cannot_be_known_must_be_fed(device):
    w = ModelWriter()
    present = w.Concat(w.input("x", [None, 2]), w.input("seen", [None, 2]), axis=0)
    total = w.ReduceSum(present, [0], keepdims=0)
    session = load(w.model(total, present), device=device).session({"seen": present})
    x = np.ones([3, 2], np.float32)
    with pytest.raises(ndgraph.Error, match=r"input 'seen': a step turns the shape \[3, 2\] into \[6, 2\]"):
        session.run({"x": x})
    session.run({"x": x, "seen": np.empty([0, 2])})
    assert session.run({"x": x})[total].tolist() == [6, 6]


def test_a_recurrent_models_mask_covers_only_the_new_tokens(device):
    w = ModelWriter()
    ids, mask = (w.input(name, ["batch", "time"], np.int64) for name in ("input_ids", "attention_mask"))
    state = w.Add(w.input("sum", ["batch"], np.int64), w.ReduceSum(w.Mul(ids, mask), [1], keepdims=0))
    session = load(w.model(state), device=device).session({"sum": state})
    session.run({ids: [[1, 2, 3], [9, 4, 5]], mask: [[1, 1, 1], [0, 1, 1]]})
    assert session.run({ids: [[10, 20], [30, 40]]}, [state])[state].tolist() == [36, 79]
    assert session.lengths == [5, 4]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("vocabulary", [50, 3001])
def test_an_embedding_that_is_the_heads_transpose_is_never_copied(vocabulary, dtype, device):
    head = np.random.default_rng(0).standard_normal([24, vocabulary]).astype(dtype)
    w = ModelWriter()
    weights = w.constant(head)
    rows = w.Gather(w.Transpose(weights), w.input("ids", [None, None], np.int64))
    logits = w.MatMul(rows, weights)
    graph, ids = load(w.model(rows, logits), device=device), np.array([[0, -1, 33], [vocabulary - 1, 7, -vocabulary]])
    results = graph.run({"ids": ids})
    assert_same(results[rows], head.T[ids], 0)
    assert_same(results[logits], head.T[ids] @ head, 4 * np.finfo(dtype).eps)
    assert "copy" not in [step.kernel for step in graph.profile({"ids": ids}) if step.op == "take"]
    with pytest.raises(ndgraph.Error, match=str(vocabulary)):
        graph.run({"ids": [[vocabulary]]})
