"""Matrices in every form, for the sparse tests."""

import numpy as np

import ndgraph

SPARSE = ["csr", "csc", "block_row", "block_column"]
FORMS = ["dense", *SPARSE]


def holey(shape, seed=0, dtype=np.float64, density=0.3):
    """Mostly zeros, with some whole rows and columns of them."""
    random = np.random.default_rng(seed)
    cells = random.integers(1, 9, shape) * random.choice([-1, 1], shape) * (random.random(shape) < density)
    cells[1::3], cells[:, 2::4] = 0, 0
    return (cells / 4 if np.dtype(dtype).kind not in "iub" else cells).astype(dtype)


def in_form(array, form, device):
    placed = ndgraph.asarray(array, device=device)
    return placed if form == "dense" else placed.to_sparse(form)


def expect(actual, expected, form=None, tolerance=1e-12):
    expected = np.asarray(expected)
    assert (actual.format, actual.shape, actual.dtype) == (form or actual.format, expected.shape, expected.dtype)
    np.testing.assert_allclose(actual.numpy().astype(float), expected.astype(float), tolerance, tolerance)
    if actual.format in ("csr", "csc"):
        matrix = actual.to_scipy()
        matrix.check_format()
        assert matrix.has_canonical_format
    elif actual.is_sparse:
        assert (np.diff(actual.sparse_parts()["indices"].numpy()) > 0).all()
