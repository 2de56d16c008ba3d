"""What the references cannot hold exactly: factors that are unique only up to sign, and the edges."""

import concurrent.futures

import numpy as np
import pytest

from differences import assert_near
from ndgraph import ops

random = np.random.default_rng(8)
SHAPES = [(2, 5, 3), (2, 3, 5), (4, 4), (300, 200), (2, 0, 3), (3, 0), (0, 2, 2)]


def assert_orthonormal(columns):
    np.testing.assert_allclose(columns.mT @ columns - np.eye(columns.shape[-1]), 0, atol=1e-12)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_factors_have_numpys_shapes_and_multiply_back(shape, full, device):
    a = random.standard_normal(shape)
    s, u, v = map(np.asarray, ops.svd(a, full=full, with_vectors=True, device=device))
    assert [u.shape, s.shape, v.mT.shape] == [each.shape for each in np.linalg.svd(a, full)]
    np.testing.assert_allclose(u[..., : s.shape[-1]] * s[..., None, :] @ v.mT[..., : s.shape[-1], :], a, atol=1e-12)
    q, r = map(np.asarray, ops.qr(a, full=full, device=device))
    np.testing.assert_allclose(q @ r, a, atol=1e-12)
    np.testing.assert_array_equal(np.triu(r), r)
    for columns in (u, v, q):
        assert_orthonormal(columns)


@pytest.mark.parametrize(("size", "dtype"), [(2, "float32"), (6, "float32"), (4, "float64"), (40, "float64")])
def test_a_singular_vector_is_positive_at_the_first_of_its_largest_elements(size, dtype, device):
    # The eigenvectors of the second difference are sines, which are symmetric or antisymmetric about the middle.
    a = 2 * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)
    steps = np.arange(1, size + 1)
    sines = np.sin(np.outer(steps, steps[::-1]) * np.pi / (size + 1)) * np.sqrt(2 / (size + 1))
    expected = sines * np.sign(sines[np.abs(sines).round(9).argmax(0), np.arange(size)])
    _, u, v = ops.svd(a.astype(dtype), with_vectors=True, device=device)
    np.testing.assert_allclose(v, expected, atol=1e-4)
    np.testing.assert_allclose(u, expected, atol=1e-4)


def test_eigenvectors_are_stretched_by_their_values(device):
    a = random.standard_normal([3, 9, 9])
    values, vectors = (np.asarray(each) @ [1, 1j] for each in ops.eig(a, device=device))
    np.testing.assert_allclose(a @ vectors, vectors * values[:, None], atol=1e-12)
    np.testing.assert_allclose(np.sort(values), np.sort(np.linalg.eigvals(a)))


def test_a_singular_matrix_has_a_determinant_and_may_have_a_root(device):
    tall = random.standard_normal([5, 2])
    root = ops.sqrtm(tall @ tall.T, device=device).numpy()
    assert_near(root @ root, tall @ tall.T, 1e-10)
    assert ops.matrix_determinant(np.ones([3, 3]), device=device).item() == 0
    assert ops.matrix_determinant(np.ones([0, 0]), device=device).item() == 1


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("op", ["svd", "qr", "eig", "sqrtm"])
def test_a_matrix_that_is_not_finite_spoils_only_itself_and_prints_nothing(op, bad, capfd):
    a = np.array([np.eye(3)] * 2)
    a[0, 1, 0] = bad
    results = getattr(ops, op)(a)
    first = np.asarray(results[0] if isinstance(results, tuple) else results)
    assert np.isnan(first[0]).all()
    assert np.isfinite(first[1]).all()
    assert capfd.readouterr() == ("", "")


def test_threads_solve_at_once():
    a, b = random.standard_normal([2, 8, 200, 200])
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert_near(list(pool.map(lambda *system: ops.solve(*system).numpy(), a, b)), np.linalg.solve(a, b), 1e-8)
