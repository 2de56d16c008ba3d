"""Sparse matrices in graphs and files, and block-sparse gradients."""

import struct
import subprocess

import numpy as np
import pytest
import scipy.io
from scipy import sparse

import ndgraph
from installed import PACKAGE
from ndgraph import ops, training
from plan_writer import OUT, PlanWriter
from sparse_cases import FORMS, SPARSE, expect, holey, in_form

X, W = holey([7, 9]), np.random.default_rng(0).normal(size=[9, 4])
WORDS = np.array([[3, 1], [3, -2]])
USED = [1, 3, 7]


def layer(device, **options):
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, 9], np.float64)
    hidden = ops.tanh(ops.xw_plus_b(x * 2, builder.variable("w", W), np.ones(4)))
    return builder.build({"y": hidden, "x3": x * 3}, losses=ops.reduce_sum(hidden), device=device, **options)


def embedding(device):
    builder = ndgraph.Builder()
    rows = ops.gather(builder.variable("w", W), builder.placeholder("words", [None, 2], np.int64))
    return builder.build(losses=ops.reduce_sum(rows * rows), device=device)


@pytest.mark.parametrize("optimize", [True, False])
def test_one_graph_takes_any_form(optimize, device):
    graph = layer(device, optimize=optimize)
    y = np.tanh(2 * X @ W + 1)
    for form in FORMS * 2:
        feeds = {"x": in_form(X.astype(np.float32), form, "cpu")}
        results = graph.run(feeds)
        expect(results["y"], y, "dense")
        expect(results["x3"], X * 3, form)
        expect(graph.gradients(feeds)["w"], 2 * X.T @ (1 - y * y), "dense")
        expect(
            graph.gradients(feeds, sparse=True)["w"], 2 * X.T @ (1 - y * y), "dense" if form == "dense" else "block_row"
        )
    with pytest.raises(ndgraph.Error, match=r"input 'x': expected the shape \[-1, 9\].*got \[9, 7\]"):
        graph.run({"x": sparse.csr_array(X.T)})


@pytest.mark.parametrize("form", SPARSE)
def test_a_sparse_constant_is_saved_as_one(form, device):
    square = holey([9, 9])
    builder = ndgraph.Builder()
    a, h = builder.constant(in_form(square, form, "cpu"), name="a"), builder.placeholder("h", [9, 4], np.float64)
    _, looped = builder.while_loop(lambda i, _: i < 2, lambda i, each: (i + 1, a @ each), [np.int64(0), h])
    graph = builder.build({"y": looped, "masked": a * (h @ h.T), "made": ops.to_sparse(h, format=form)}, device=device)
    again = ndgraph.load(graph.to_bytes(), device=device)
    for each in (graph, again, ndgraph.load(again.to_bytes(), device=device)):
        results = each.run({"h": W}, ["y", "masked", "made", "a"])
        expect(results["y"], square @ square @ W)
        expect(results["masked"], square * (W @ W.T), form)
        expect(results["made"], W, form)
        expect(results["a"], square, form)
        expect(each.gradients({"h": W}, "h", {"y": np.ones([9, 4])})["h"], (square @ square).T @ np.ones([9, 4]))
    assert "sparse_matrix" not in [step.op for step in again.profile({"h": W})]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [(["ba+*", X, W, OUT], X @ W), (["tsmm", X, OUT, "LEFT"], X.T @ X), (["r'", X, OUT], X.T),
     (["*", X, 2.0, OUT], 2 * X), (["uark+", X, OUT], X.sum(1, keepdims=True))],
)  # fmt: skip
def test_a_systemml_plan_takes_one(fields, expected, device):
    plan = PlanWriter().add("CP", *fields)
    feeds = plan.feeds | {"m0": sparse.csr_array(X)}
    expect(ndgraph.load(plan.to_bytes(), device=device).run(feeds)["out"], expected)


def test_a_users_op_passes_a_matrix_on(device):
    @ndgraph.op
    def scaled_gram(x):
        return x.T @ x * 2

    expect(scaled_gram(in_form(X, "csr", device)), X.T @ X * 2, "csr")


def test_an_embeddings_gradient_has_blocks(device):
    gradient = embedding(device).gradients({"words": WORDS}, sparse=True)["w"]
    expect(gradient, 2 * W * np.bincount(WORDS.ravel() % 9, minlength=9)[:, None], "block_row")
    assert gradient.sparse_parts()["indices"].tolist() == USED

    builder = ndgraph.Builder()
    columns = builder.variable("e", W.T) @ builder.placeholder("x", [9, 7], np.float64)
    gradient = builder.build(columns, device=device).gradients({"x": sparse.csc_array(X.T)}, sparse=True)["e"]
    expect(gradient, np.ones([4, 7]) @ X, "block_column")


@pytest.mark.parametrize("form", SPARSE)
def test_an_updater_changes_only_the_state_at_the_entries(form, device):
    gradient = in_form(X, form, device)
    stored = ops.with_sparse_values(gradient, ops.sparse_values(gradient) * 0 + 1).numpy() != 0
    old = np.cos(np.arange(63.0)).reshape(7, 9) + 2

    step, second, first = ops.adam_updater(gradient, old, old / 2, rate=0.1)
    v, m = 0.999 * old + 0.001 * X * X, 0.9 * old / 2 + 0.1 * X
    expect(step, stored * 0.1 * np.sqrt(0.001) / 0.1 * m / (np.sqrt(v) + 1e-8), form)
    expect(second, np.where(stored, v, old), "dense")
    expect(first, np.where(stored, m, old / 2), "dense")

    velocity = 0.9 * old + 0.1 * X
    for nesterov, push in [(False, velocity), (True, 0.9 * velocity + 0.1 * X)]:
        step, state = ops.cntk_momentum(gradient, old, rate=0.5, nesterov=nesterov)
        expect(step, stored * 0.5 * push, form)
        expect(state, np.where(stored, velocity, old))
    step, state = ops.cntk_momentum(gradient, old, rate=0.5, momentum=0, nesterov=True)
    expect(ops.subtract(old, step), old - 0.5 * X, "dense")
    expect(state, old)

    scaled, squares, mean = ops.cntk_adagrad(gradient, old)
    expect(scaled, X / np.sqrt(old + X * X), form)
    expect(squares, old + X * X)
    expect(mean, (1 / np.sqrt(old + X * X))[stored].mean())


def test_training_touches_only_the_rows_that_were_used(device):
    graph = embedding(device)
    trainer = ndgraph.Trainer(graph, training.Nesterovs(0.1, 0.9), sparse="w", clip_value=3)
    weights, velocity, snapshots = W.copy(), np.zeros_like(W), []
    for words in (WORDS, np.array([[0, 3]]), WORDS):
        snapshots.append((trainer.graph(), weights.copy()))
        rows, counts = np.unique(words % 9, return_counts=True)
        push = 0.1 * np.clip(2 * weights[rows] * counts[:, None], -3, 3)
        velocity[rows] = 0.9 * velocity[rows] - push
        weights[rows] += 0.9 * velocity[rows] - push
        trainer.step({"words": words})
        expect(trainer.variables()["w"], weights)
    for snapshot, then in [(graph, W), *snapshots]:
        expect(snapshot.run({}, "w")["w"], then)
    assert ndgraph.Trainer(ndgraph.load(trainer.graph().to_bytes())).configuration["sparse"] == ["w"]


def test_a_sparse_step_copies_no_table(device):
    builder = ndgraph.Builder()
    rows = ops.gather(builder.variable("w", np.ones([100_000, 64], np.float32)), builder.placeholder("words", [4], int))
    trainer = ndgraph.Trainer(builder.build(losses=ops.reduce_sum(rows), device=device), "Adam", sparse="w")
    trainer.step({"words": [1, 2, 3, 4]})
    ndgraph.set_memory_cap(None, device)
    before = ndgraph.memory_use(device).live
    trainer.step({"words": [5, 6, 7, 8]})
    assert ndgraph.memory_use(device).peak - before < 2 << 20


@pytest.mark.parametrize("settings", [{}, {"sparse": "w"}])
def test_fitting_sparse_features_matches_dense_ones(settings, device):
    trainers = [ndgraph.Trainer(layer(device), training.Sgd(0.01), seed=1, **each) for each in (settings, {})]
    for trainer, features in zip(trainers, (sparse.csc_array(X), X), strict=True):
        trainer.fit(features, epochs=2, batch_size=3)
    expect(trainers[0].variables()["w"], trainers[1].variables()["w"].numpy())


@pytest.mark.parametrize("suffix", ["mtx", "ijv", "bmat", "csv", "npz"])
@pytest.mark.parametrize("form", SPARSE)
def test_matrix_files_keep_a_matrix_sparse(form, suffix, tmp_path, device):
    for array in (X, X * 0):
        ndgraph.save_array(tmp_path / f"x.{suffix}", in_form(array, form, device))
        loaded = ndgraph.load_array(tmp_path / f"x.{suffix}", sparse=True)
        expect(loaded, array)
        assert loaded.is_sparse


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_scipys_files(kind, tmp_path):
    sparse.save_npz(tmp_path / "x.npz", kind(X))
    expect(ndgraph.load_array(tmp_path / "x.npz"), X)
    ndgraph.save_array(tmp_path / "x.npz", kind(X))
    np.testing.assert_array_equal(sparse.load_npz(tmp_path / "x.npz").toarray(), X)
    layer("cpu").save(tmp_path / "graph.fb")
    subprocess.run(
        [PACKAGE / "ndgraph", "run", "graph.fb", "--input", "x=x.npz", "--save", "out.npz"], check=True, cwd=tmp_path
    )
    saved = np.load(tmp_path / "out.npz")
    np.testing.assert_allclose(saved["y"], np.tanh(2 * X @ W + 1))
    parts = saved["x3.data"], saved["x3.indices"], saved["x3.indptr"]
    np.testing.assert_array_equal(
        getattr(sparse, f"{saved['x3.format']}_array")(parts, saved["x3.shape"]).toarray(), X * 3
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"indices": [0, 9]}, "'indices': expected 0 to 2, got 9"),
        ({"indices": [0.0, 1]}, "entry 'indices': expected integers, got float64"),
        ({"data": ["a", "b"]}, "entry 'data': expected numbers"),
        ({"indptr": None}, "the entry 'indptr' is missing"),
        ({"shape": [2]}, "expected a matrix"),
        ({"shape": [-2, 3]}, "a sparse matrix has two sizes"),
        ({"format": "bsr"}, "expected the format csr, csc or coo"),
        ({"format": "coo", "shape": [2**30, 3]}, "expected at most 33554432 rows"),
    ],
)
def test_a_bad_scipy_file_names_its_cause(changes, message, tmp_path):
    entries = {"format": "csr", "shape": [2, 3], "data": [1, 2], "indices": [0, 1], "indptr": [0, 1, 2]} | changes
    np.savez(tmp_path / "x.npz", **{name: each for name, each in entries.items() if each is not None})
    with pytest.raises(ndgraph.Error, match=rf"x\.npz.*{message}"):
        ndgraph.load_array(tmp_path / "x.npz")


def test_cntks_sparse_file(tmp_path):
    matrix = sparse.csc_array(X)
    head = b"s" + "BMAT\0".encode("utf-16-le") + struct.pack("<QHiQQQ", 8, 0, 6, matrix.nnz, 9, 7)
    body = matrix.data.tobytes() + np.concatenate([matrix.indices, matrix.indptr]).astype("<u8").tobytes()
    whole = head + body + "EMAT\0".encode("utf-16-le")
    ndgraph.save_array(tmp_path / "x.bmat", matrix)
    assert (tmp_path / "x.bmat").read_bytes() == whole
    expect(ndgraph.load_array(tmp_path / "x.bmat"), X, "csc")
    (tmp_path / "x.bmat").write_bytes(whole[:-20])
    with pytest.raises(ndgraph.Error, match="cut short"):
        ndgraph.load_array(tmp_path / "x.bmat")


def test_a_huge_file_of_coordinates_feeds_a_graph_as_it_is(tmp_path, device):
    size = 10**6
    scipy.io.mmwrite(tmp_path / "a.mtx", sparse.coo_array(([2.0, 3], ([0, 4], [4, 9])), (size, size)))
    builder = ndgraph.Builder()
    a = builder.placeholder("a", [None, None], np.float64)
    builder.build({"square": a @ a, "total": ops.reduce_sum(a)}).save(tmp_path / "graph.fb")
    command = [PACKAGE / "ndgraph", "run", "graph.fb", "--input", "a=a.mtx", "--device", device]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stdout
    assert shown == "square: float64[1000000, 1000000] as csr, with 1 stored\n  6\ntotal: float64[]\n  5\n"
