"""Sizes at which sorting, scattering and factorising take other kernels than they do for the small cases."""

import numpy as np
import pytest

from ndgraph import ops

random = np.random.default_rng(0)


def keys_of(kind, shape):
    if kind == "ties":
        return random.integers(-3, 3, shape).astype(np.int32)
    if np.dtype(kind).kind != "f":
        return random.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind)
    special = random.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], shape)
    return np.where(random.random(shape) < 0.01, special, random.standard_normal(shape)).astype(kind)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("kind", ["float32", "float64", "int64", "uint64", "ties"])
@pytest.mark.parametrize(
    ("shape", "count"),
    [((5, 700), 700), ((3, 5000), 5000), ((3, 5000), 1024), ((2, 4096), 1), ((1, 200_003), 90)],
    ids=str,
)
def test_long_rows_are_ranked_stably(shape, count, kind, descending, device):
    keys = keys_of(kind, shape)
    ranks = np.unique(keys, return_inverse=True)[1].reshape(shape)
    expected = np.argsort(-ranks if descending else ranks, kind="stable")[:, :count]
    np.testing.assert_array_equal(ops.argsort(keys, count=count, descending=descending, device=device), expected)


@pytest.mark.parametrize(("rows", "width"), [(7, 8), (256, 3), (70_000, 4)])
def test_many_updates_are_applied_in_order(rows, width, device):
    table, places = np.zeros((rows, width), np.float32), random.integers(-rows, rows, 9000)
    updates = random.integers(100, size=(9000, width)).astype(np.float32)
    added, replaced = table.copy(), table.copy()
    np.add.at(added, places, updates)
    replaced[places] = updates
    np.testing.assert_array_equal(ops.put(table, places, updates, combine="add", device=device), added)
    np.testing.assert_array_equal(ops.put(table, places, updates, device=device), replaced)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("shape", [(2, 70, 45), (45, 70), (300, 20, 32)], ids=str)
@pytest.mark.parametrize("scale", [1, 1e30])
def test_singular_vectors_restore_the_matrix(shape, full, scale, device):
    a = (random.standard_normal(shape) * np.logspace(0, -9, shape[-1]) * scale).astype(np.float32)
    s, u, v = (np.asarray(each, float) for each in ops.svd(a, full=full, with_vectors=True, device=device))
    pairs = s.shape[-1]
    np.testing.assert_allclose(s / scale, np.linalg.svdvals(a.astype(float)) / scale, atol=2e-4)
    np.testing.assert_allclose(u[..., :pairs] * s[..., None, :] @ v[..., :pairs].mT / scale, a / scale, atol=2e-4)
    for vectors in (u, v):
        np.testing.assert_allclose(vectors.mT @ vectors - np.eye(vectors.shape[-1]), 0, atol=1e-4)
    assert (v[..., :pairs].max(-2) + v[..., :pairs].min(-2) >= 0).all()


@pytest.mark.parametrize("shape", [(2, 300, 300), (50, 40, 40), (100, 100)], ids=str)
def test_large_systems_are_solved(shape, device):
    a, b = random.standard_normal(shape), random.standard_normal((*shape[:-1], 3))
    np.testing.assert_allclose(ops.solve(a, b, device=device), np.linalg.solve(a, b), atol=1e-7)
    square = a @ a.mT + np.eye(shape[-1])
    np.testing.assert_allclose(ops.cholesky(square, device=device), np.linalg.cholesky(square), atol=1e-9)
