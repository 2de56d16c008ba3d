"""Diagonals, products and linear algebra."""

import numpy as np
from scipy import linalg

from .core import normal


def diagonal_cases():
    x, vectors = normal(2, 4, 5), normal(2, 4)
    yield "matrix_band_part", [x], {"below": 1, "above": 2}, np.tril(np.triu(x, -1), 2)
    yield "matrix_band_part", [x], {"below": -1, "above": 0}, np.tril(x)
    yield "triu", [x], {"diagonal": -1}, np.triu(x, -1)
    yield "tri", [], {"rows": 3, "columns": 5, "diagonal": 1}, np.tri(3, 5, 1, "f")
    yield "eye", [], {"rows": 3, "columns": 4, "batch": [2]}, np.array([np.eye(3, 4, dtype="f")] * 2)
    yield "matrix_diag", [vectors], {}, np.array(list(map(np.diag, vectors)))
    yield "matrix_diag_part", [x], {}, x.diagonal(0, 1, 2)
    yield "trace", [x], {}, x.trace(0, 1, 2)
    changed = x.copy()
    changed[:, range(4), range(4)] = vectors
    yield "matrix_set_diag", [x, vectors], {}, changed
    square = normal(3, 3)
    spread = np.diag(square.ravel()).reshape(3, 3, 3, 3)
    yield "diag", [square], {}, spread
    yield "diag_part", [spread], {}, square


def product_cases():
    a, b = normal(3, 4, 5), normal(5, 6, 3)
    yield "tensormmul", [a, b], {"axes_a": [2, 0], "axes_b": [0, 2]}, np.tensordot(a, b, [[2, 0], [0, 2]])
    x, weights, bias = normal(4, 5), normal(5, 6), normal(6)
    yield "xw_plus_b", [x, weights, bias], {}, x @ weights + bias
    yield "xw_plus_b", [x, weights.T, bias], {"transpose_weights": True}, x @ weights + bias
    yield "relu_layer", [x, weights, bias], {}, (x @ weights + bias).clip(0)
    scales = np.array([2.0, 3])
    yield "batched_gemm", [scales, 0 * scales, x, a[0], weights.T, b[..., 0].T], {"transpose_b": True}, [
        2 * x @ weights, 3 * a[0] @ b[..., 0]]  # fmt: skip
    yield "cross", [b, b[::-1]], {}, np.cross(b, b[::-1])


def algebra_cases():
    a, b = normal(3, 4, 4) / 2 + 3 * np.eye(4)[[2, 0, 1, 3]] * [1, 1, 1, -1], normal(3, 4, 2)
    a[1] = a[1, [1, 0, 2, 3]]
    dominant = normal(3, 4, 4) / 2 + 3 * np.eye(4)
    definite = dominant @ dominant.mT
    yield "solve", [a, b], {}, np.linalg.solve(a, b)
    yield "solve", [a, b], {"adjoint": True}, np.linalg.solve(a.mT, b)
    yield "triangular_solve", [dominant, b], {}, np.linalg.solve(np.tril(dominant), b)
    yield "triangular_solve", [dominant, b], {"lower": False, "adjoint": True}, np.linalg.solve(np.triu(dominant).mT, b)
    yield "matrix_inverse", [a], {}, np.linalg.inv(a)
    yield "matrix_determinant", [a], {}, np.linalg.det(a)
    yield "log_matrix_determinant", [a], {}, np.linalg.slogdet(a)[1]
    yield "logdet", [definite], {}, np.linalg.slogdet(definite)[1]
    yield "cholesky", [definite], {}, np.linalg.cholesky(definite)
    yield "sqrtm", [dominant], {}, np.array([linalg.sqrtm(each).real for each in dominant])
    rows, lower, upper = linalg.lu(a[0], p_indices=True)
    yield "lu", [a[0]], {}, [lower + upper - np.eye(4), np.argsort(rows).astype(np.int32)]

    tall, sides = normal(6, 3), normal(6, 2)
    yield "qr", [tall], {}, list(np.linalg.qr(tall))
    yield "qr", [tall], {"full": True}, list(np.linalg.qr(tall, "complete"))
    yield "svd", [a], {}, np.linalg.svdvals(a)
    yield "eigh", [a], {}, np.linalg.eigvalsh((a + a.mT) / 2)
    for op in ("lstsq", "solve_ls"):
        yield op, [tall, sides], {}, np.linalg.lstsq(tall, sides)[0]
        yield op, [tall, sides], {"l2": 0.5}, np.linalg.solve(tall.T @ tall + np.eye(3) / 2, tall.T @ sides)
    yield "lstsq", [tall.T, sides[:3]], {}, np.linalg.lstsq(tall.T, sides[:3])[0]
    yield "lstsq", [tall[:, [0, 1, 1]], sides], {"fast": False}, np.linalg.lstsq(tall[:, [0, 1, 1]], sides)[0]
    spiral = np.array([[1.0, 2], [-3, 1]])
    yield "eig", [spiral], {}, [np.stack([each.real, each.imag], -1) for each in np.linalg.eig(spiral)]


def cases():
    for family in (diagonal_cases, product_cases, algebra_cases):
        yield from family()
