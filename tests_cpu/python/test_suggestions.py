"""A mistake's message says what was probably meant, and shows no size that the engine made up."""

import re
import subprocess

import numpy as np
import pytest

import ndgraph
from installed import PACKAGE, ROOT
from ndgraph import ops

X = np.ones((2, 3), "f")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("sum", "reduce_sum"),
        ("silu", "swish"),
        ("clamp", "clipbyvalue"),
        ("sofmtax", "softmax"),
        ("MatMul", "matmul"),
        ("LayerNormalization", "layer_normalization"),
        ("count_nonzero", "countNonZero"),
        ("logsumexp", "reduce_logsumexp"),
    ],
)
def test_an_op(typed, meant):
    with pytest.raises(AttributeError, match=f"unknown op '{typed}'; did you mean '{meant}'"):
        getattr(ops, typed)
    printed = subprocess.run([PACKAGE / "ndgraph", "ops", typed], capture_output=True, text=True, check=False).stderr
    assert f"did you mean '{meant}'" in printed


def test_every_op_in_the_table_of_other_names_exists():
    table = (ROOT / "ir" / "suggestions.cpp").read_text().split("kOtherOpNames")[1].split("});")[0]
    rows = [row.split() for row in re.findall(r'"(.*)"', table)]
    assert rows
    assert [row[0] for row in rows if not hasattr(ops, row[0])] == []
    assert [name for row in rows for name in row[1:] if hasattr(ops, name)] == []


def graph():
    builder = ndgraph.Builder()
    ids = builder.placeholder("input_ids", [None, 3])
    return builder.build(losses=(ids * builder.variable("encoder.weight", X[0])).named("logits"))


@pytest.mark.parametrize(
    ("mistake", "ending"),
    [
        (lambda: ops.reduce_sum(X, axis=0), "did you mean 'axes'?"),
        (lambda: ops.reduce_sum(X, keepdims=True), "did you mean 'keep_dims'?"),
        (lambda: ops.softmax(X, dim=0), "did you mean 'axis'?"),
        (lambda: ops.layer_normalization(X, epslion=0.1), "did you mean 'epsilon'?"),
        (lambda: ops.add(X, other=X), "did you mean the input 'y'?"),
        (lambda: ops.convolution(X, weigths=X), "did you mean the input 'weights'?"),
        (lambda: graph().run({"input_id": X}), "did you mean 'input_ids'?"),
        (lambda: graph().run({"input_ids": X}, "Logit"), "did you mean 'logits'?"),
        (lambda: ndgraph.Builder(graph())["logist"], "did you mean 'logits'?"),
        (lambda: ndgraph.Trainer(graph(), "Sgd", frozen="encoder.weights"), "did you mean 'encoder.weight'?"),
        (lambda: ndgraph.Trainer(graph(), "Sgd", frozen="log*"), "'log*' matches no weight or running statistic"),
        (lambda: ops.softmax(X, temperature=2), "the attributes are [axis]"),
        (lambda: ops.frobnicate, "unknown op 'frobnicate'"),
        (lambda: ndgraph.Builder(graph())["logits"] + np.ones(4, "f"), "the shapes [?, 3] and [4] do not broadcast"),
        (lambda: ops.concat(X, ndgraph.Builder().placeholder("y", [None] * 3)), "[?, ?, ?]"),
    ],
)
def test_messages(mistake, ending):
    with pytest.raises(ndgraph.Error) as caught:
        mistake()
    assert str(caught.value).endswith(ending)


def test_bench_shows_the_shapes_that_it_made_up(tmp_path):
    builder = ndgraph.Builder()
    rows = builder.placeholder("rows", [None, None])
    builder.build(rows @ np.ones((5, 2), "f")).save(tmp_path / "model.fb")
    command = [PACKAGE / "ndgraph", "bench", tmp_path / "model.fb", "--runs=1"]
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert (
        "These inputs were made up:\n  rows: float32[rows_dim0=1, rows_dim1=128]\nChoose a size with --size" in printed
    )
    subprocess.run([*command, "--size", "rows_dim1=5"], capture_output=True, check=True)
