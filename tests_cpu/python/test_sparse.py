"""Making sparse matrices, and the ops on them."""

import itertools
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from scipy import sparse, special

import ndgraph
from ndgraph import ops
from references import CASES
from sparse_cases import FORMS, SPARSE, expect, holey, in_form

X = holey([7, 9])


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_scipys_matrices_come_and_go(kind, family, device):
    matrix = ndgraph.asarray(getattr(sparse, f"{kind}_{family}")(X), device=device)
    expect(matrix, X, "csc" if kind == "csc" else "csr")
    assert matrix.device.startswith(device)
    np.testing.assert_array_equal(matrix.to_scipy().toarray(), X)
    np.testing.assert_array_equal(np.asarray(matrix), X)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16, ml_dtypes.bfloat16, np.float32])
@pytest.mark.parametrize("shape", [[7, 9], [1, 5], [0, 3], [3, 0]])
def test_every_form_converts_to_every_other(shape, dtype, device):
    array = holey(shape, dtype=dtype)
    for source, target in itertools.product(FORMS, SPARSE):
        expect(in_form(array, source, device).to_sparse(target), array, target)


def test_blocks_hold_only_the_lines_that_are_used(device):
    parts = in_form(X, "block_column", device).sparse_parts()
    used = np.flatnonzero(X.any(0))
    np.testing.assert_array_equal(parts["indices"], used)
    np.testing.assert_array_equal(parts["values"], X[:, used].T)


def test_indices_may_be_unsorted_and_repeated(device):
    parts = np.float32([1, 2, 3, 4, 5]), [2, 0, 2, 1, 1], [0, 3, 3, 5]
    expected = np.float32([[2, 0, 4], [0, 0, 0], [0, 9, 0]])
    expect(ops.sparse_matrix(*parts, shape=[3, 3], device=device), expected, "csr")
    expect(ndgraph.asarray(sparse.csc_array(parts, (3, 3)), device=device), expected.T, "csc")
    blocks = ops.sparse_matrix([[1, 2], [3, 4], [5, 6]], [2, 0, 2], shape=[2, 3], format="block_column", device=device)
    expect(blocks, [[3, 0, 6], [4, 0, 8]])
    for form in SPARSE:
        made = ops.sparse_from_coordinates(
            parts[0], [0, 0, 0, 2, 2], parts[1], shape=[3, 3], format=form, device=device
        )
        expect(made, expected, form)


def test_a_matrix_is_apart_from_its_parts(device):
    source = sparse.csr_array(X)
    matrix = ndgraph.asarray(source, device=device)
    source.indices[:], source.data[:] = 10**9, 0
    matrix.sparse_parts()["indices"].numpy()[:] = 10**9
    expect(pickle.loads(pickle.dumps(matrix)) @ np.eye(9), X)
    assert f"<csr of shape (7, 9), {np.count_nonzero(X)} stored>" in repr(matrix)


@pytest.mark.parametrize(
    ("parts", "attributes", "message"),
    [
        (([1, 2], [0, 3], [0, 1, 2]), {}, "'indices': expected 0 to 2, got 3 at 1"),
        (([1, 2], [0, 2**32], [0, 1, 2]), {}, "'indices': expected 0 to 2, got 4294967296 at 1"),
        (([1, 2], [-1, 0], [0, 1, 2]), {}, "'indices': expected 0 to 2, got -1 at 0"),
        (([1, 2], [0, 1], [0, 2]), {}, r"'offsets': expected the shape \[3\], got \[2\]"),
        (([1, 2], [0, 1], [0, 1, 1]), {}, "'offsets': expected them to run from 0 to 2, got 0 to 1"),
        (([1, 2], [0, 1], [0, 2, 1, 2]), {"format": "csc"}, "'offsets': expected them not to fall, got 1 after 2"),
        (([1], [0, 1], [0, 1, 2]), {}, r"'values': expected the shape \[2\], got \[1\]"),
        (([1, 2], [0, 1]), {}, "'offsets': the format csr needs them"),
        (([1, 2], [0, 1], [0, 1, 2]), {"format": "coo"}, "expected csr, csc, block_row or block_column"),
        (([1, 2], [0, 1], [0, 1, 2]), {"shape": [2, 2**31]}, "a sparse matrix has two sizes"),
        (([1, 2], [0, 1], [0, 1, 2]), {"shape": [2]}, "a sparse matrix has two sizes"),
    ],
)
def test_bad_parts_are_refused(parts, attributes, message):
    with pytest.raises(ndgraph.Error, match=f"sparse_matrix: .*{message}"):
        ops.sparse_matrix(*parts, **{"shape": [2, 3], **attributes})


@pytest.mark.parametrize(("left", "right"), itertools.product(FORMS, FORMS))
def test_products_and_sums_in_every_combination(left, right, device):
    a, b, c = holey([6, 9], 1), holey([9, 5], 2), holey([6, 5], 3)
    product = in_form(a, left, device) @ in_form(b, right, device)
    expect(product, a @ b)
    assert product.is_sparse == ("dense" not in (left, right))
    for form, turns_a, turns_b in itertools.product(FORMS, [False, True], [False, True]):
        operands = in_form(a.T if turns_a else a, left, device), in_form(b.T if turns_b else b, right, device)
        settings = {"transpose_a": turns_a, "transpose_b": turns_b, "alpha": 2}
        total = ops.multiply_and_add(*operands, in_form(c, form, device), beta=-3, **settings)
        expect(total, 2 * a @ b - 3 * c, form)
        expect(ops.multiply_and_add(*operands, in_form(c * np.nan, form, device), beta=0, **settings), 2 * a @ b, form)
    for added in (holey([6, 5], 4), holey([1, 5], 5, density=1), holey([6, 1], 6, density=1)):
        total = ops.scale_and_add(in_form(added, left, device), in_form(c, right, device), alpha=2, beta=-3)
        expect(total, 2 * added - 3 * c, right)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_products_at_every_width(form, dtype, device):
    a = holey([300, 200], dtype=dtype, density=0.1)
    for width in (1, 2, 7, 16, 67, 213):
        b = holey([200, width], width, dtype, density=0.8)
        expect(in_form(a, form, device) @ b, a @ b, "dense")
        expect(b.T @ in_form(a.T, form, device), b.T @ a.T, "dense")
        expect(in_form(a, form, device) @ in_form(b, form, device), a @ b, form)


@pytest.mark.parametrize(("size", "density"), [(3000, 0.01), (20_000, 0.0002), (5_000_000, 1e-9)])
def test_large_products_match_scipy(size, density, device):
    a, b = (sparse.random_array((size, size), density=density, format="csr", rng=seed) for seed in (1, 2))
    product = (ndgraph.asarray(a, device=device) @ b).to_scipy()
    assert product.has_canonical_format
    assert product.nnz == (a @ b).nnz > 0
    assert abs(product - a @ b).max() < 1e-12
    vector = np.cos(np.arange(size))
    for matrix in (a, a.T):
        expect(ndgraph.asarray(matrix, device=device) @ vector, matrix @ vector)


@pytest.mark.parametrize("form", SPARSE)
def test_products_with_vectors_batches_and_nothing(form, device):
    x, batch = in_form(X, form, device), np.random.default_rng(0).random([2, 3, 9, 7])
    expect(x @ batch, X @ batch)
    expect(batch @ x, batch @ X)
    expect(X[:, 0] @ x, X[:, 0] @ X)
    expect(x @ np.arange(9), X @ np.arange(9))
    for shapes in ([[0, 3], [3, 2]], [[2, 0], [0, 3]], [[2, 3], [3, 0]], [[2, 3], [3, 4]]):
        a, b = map(np.zeros, shapes)
        for other in FORMS:
            expect(in_form(a, form, device) @ in_form(b, other, device), a @ b)
    corner = in_form(np.eye(3, k=2), form, device)
    expect(corner @ corner, np.zeros([3, 3]))
    expect(corner @ np.ones([3, 5_000_000]), np.broadcast_to([[1.0], [0], [0]], [3, 5_000_000]))
    with pytest.raises(ndgraph.Error, match="9 columns against 7 rows"):
        x @ x


@pytest.mark.parametrize("form", SPARSE)
def test_slices_stay_sparse(form, device):
    x = in_form(X, form, device)
    for key in np.s_[2:5, ::-2, 4:4, [5, 0, 5, -1]] + (np.s_[1:, 2:8:3], np.s_[:, ::-1], np.s_[:, [8, 0, 0]]):
        expect(x[key], X[key], form)
    for key in (3, np.s_[:, -1], np.s_[2, 3]):
        expect(x[key], X[key], "dense")
    assert x.T.is_sparse
    expect(x.T, X.T)
    expect(x.reshape(21, 3), X.reshape(21, 3))
    expect(ops.concat(x, in_form(X * 2, "csc", device), X, axis=1), np.hstack([X, X * 2, X]), form)
    expect(ops.concat(x, x[:0], x), np.vstack([X, X]), form)
    expect(ops.matrix_diag_part(x), X.diagonal())
    expect(ops.trace(x), X.trace())
    expect(ops.zeros_as(x), X * 0, form)
    with pytest.raises(ndgraph.Error, match="7"):
        x[[7]].numpy()


@pytest.mark.parametrize("form", SPARSE)
def test_what_keeps_zeros_stays_sparse(form, device):
    x, y = in_form(X, form, device), holey([7, 9], 5)
    row, column, whole = np.arange(1.0, 10), np.arange(1.0, 8)[:, None], np.cos(X)
    for actual, expected in [
        (x * 3, X * 3), (-x / 4, -X / 4), (abs(x), abs(X)), (x**2, X**2), (ops.tanh(x), np.tanh(X)), (x > 1, X > 1),
        (ops.relu(x), np.maximum(X, 0)), (x.astype(np.int32), X.astype(np.int32)), (x * row, X * row),
        (x / column, X / column), (whole * x, whole * X), (x + in_form(y, form, device), X + y),
        (ops.soft_threshold(x, threshold=1), np.sign(X) * np.maximum(abs(X) - 1, 0)),
        (ops.clipbynorm(x, limit=1), X / np.linalg.norm(X)),
        (ops.with_sparse_values(x, ops.sparse_values(x) * 2), X * 2),
    ]:  # fmt: skip
        expect(actual, expected, form)
    for other in SPARSE:
        for op, reference in [(ops.subtract, np.subtract), (ops.multiply, np.multiply), (ops.maximum, np.maximum)]:
            result = op(x, in_form(y, other, device))
            assert result.is_sparse
            expect(result, reference(X, y))
    expect(x + whole, X + whole, "dense")
    assert (in_form(X, "csr", device) - in_form(X, "csc", device)).nnz == 0


@pytest.mark.parametrize(
    "action",
    [ops.exp, ops.sigmoid, ops.gelu_derivative, ops.softmax, ops.argmax, ops.cumsum, ops.svd, lambda x: x + 1,
     lambda x: x == 0, lambda x: x / x, lambda x: x + np.ones(9), lambda x: x.reshape(-1),
     lambda x: x + ops.broadcast_to(1.0, shape=[7, 9])],
)  # fmt: skip
def test_nothing_turns_dense_silently(action, device):
    with pytest.raises(ndgraph.Error, match=r"got a sparse matrix.*to_dense"):
        action(in_form(X, "csr", device))


@pytest.mark.parametrize("form", SPARSE)
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_reductions_count_the_absent_zeros(axis, form, device):
    for array in (X, abs(X) + (np.arange(9) < 3), np.where(X > 1.5, np.nan, X), np.zeros([7, 9])):
        for op, reference in {
            "reduce_sum": np.sum, "reduce_mean": np.mean, "reduce_max": np.max, "reduce_min": np.min,
            "reduce_prod": np.prod, "reduce_variance": np.var, "countNonZero": np.count_nonzero, "all": np.all,
            "any": np.any, "reduce_logsumexp": special.logsumexp,
            "hasnan": lambda x, axis: np.isnan(x).any(axis), "reduce_norm2": lambda x, axis: np.sqrt((x * x).sum(axis)),
        }.items():  # fmt: skip
            expect(getattr(ops, op)(in_form(array, form, device), axes=axis), reference(array, axis), "dense")
    integers = holey([7, 9], dtype=np.int64) * (2**53 + 1)
    total = ops.reduce_sum(in_form(integers, form, device), axes=axis, keep_dims=True)
    np.testing.assert_array_equal(total, integers.sum(axis, keepdims=True), strict=True)


def test_a_huge_matrix_costs_only_its_entries(device):
    size = 10**6
    x = ops.sparse_from_coordinates([1.0, 2, 3], [0, 5, size - 1], [7, 5, 0], shape=[size, size], device=device)
    assert ops.reduce_sum(ops.tanh(x @ x + x.T * 2)[::2]).item() == pytest.approx(np.tanh(6))
    assert ops.reduce_mean(x).item() == pytest.approx(6 / size**2, rel=1e-12)
    assert ops.trace(x).item() == 2


def listed_sparse_inputs():
    lines = Path(__file__).with_name("sparse_inputs.txt").read_text().splitlines()
    return {op: inputs for op, *inputs in (line.split() for line in lines if not line.startswith("#"))}


SPARSE_INPUTS = listed_sparse_inputs()


def takes_sparse(op, inputs, attributes, index, form, device):
    """Whether the op takes one input in a sparse form. If it does, it must give what it gives for the array."""
    call = getattr(ops, op)
    array = np.asarray(inputs[index])
    # Holes would make the systems of these two singular.
    if op not in ("lstsq", "solve_ls"):
        array = np.where(holey(array.shape, density=0.8) != 0, array, np.zeros_like(array))
    before, after = inputs[:index], inputs[index + 1 :]
    dense = call(*before, array, *after, **attributes, device=device)
    try:
        results = call(*before, in_form(array, form, device), *after, **attributes, device=device)
    except ndgraph.Error as error:
        if "sparse" not in str(error):
            raise
        return False
    pairs = zip(*([each] if hasattr(each, "shape") else each for each in (results, dense)), strict=True)
    for result, reference in pairs:
        if op.startswith("cntk_"):
            # CNTK's updaters have other formulas for a sparse gradient, which test_sparse_graphs.py checks.
            assert (result.shape, result.dtype) == (reference.shape, reference.dtype)
        elif op.endswith("_updater"):
            # An updater changes only the elements that its gradient stores.
            np.testing.assert_allclose(result.numpy()[array != 0], reference.numpy()[array != 0], 1e-6, 1e-6)
        else:
            expect(result, reference.numpy(), tolerance=1e-6)
    return True


def sparse_inputs_of(op, device):
    outcomes = {}
    for _, inputs, attributes, _ in (case for case in CASES if case[0] == op):
        matrices = [i for i, each in enumerate(inputs) if np.ndim(each) == 2 and np.asarray(each).dtype.kind != "U"]
        for index, form in zip(matrices, itertools.cycle(SPARSE)):
            outcomes.setdefault(index, []).append(takes_sparse(op, inputs, attributes, index, form, device))
    return [f"{index}{'' if all(taken) else '?'}" for index, taken in sorted(outcomes.items()) if any(taken)]


@pytest.mark.parametrize("op", sorted({case[0] for case in CASES} | SPARSE_INPUTS.keys()))
def test_the_listed_inputs_may_be_sparse_and_the_others_are_refused(op, device):
    assert sparse_inputs_of(op, device) == SPARSE_INPUTS.get(op, [])


@pytest.mark.parametrize("case", [each for each in CASES if each[0] in ("tensor_shuffle", "column_convolution")])
@pytest.mark.parametrize("form", SPARSE)
def test_cntks_sparse_forms(form, case, device):
    op, (*others, x), attributes, expected = case
    result = getattr(ops, op)(*others, in_form(x, form, device), **attributes)
    expect(result, expected)
    assert result.is_sparse == (op == "tensor_shuffle")
