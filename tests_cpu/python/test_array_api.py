"""The array API namespace gives NumPy's results, and scikit-learn's estimators run on it.

The standard's own suite is far more thorough, and docs/development.md says how to run it.
"""

import os
import subprocess
import sys

import numpy as np
import pytest

import ndgraph
from ndgraph import array_api

RANDOM = np.random.default_rng(26)
TALL = RANDOM.normal(size=(2, 5, 3))
SQUARE = RANDOM.normal(size=(2, 40, 40))
EDGES = np.array([0.0, -0.0, 1, -1, 2.5, -2.5, 3, 4, 1000, 1e-30, 3e38, np.inf, -np.inf, np.nan])
WHOLE = RANDOM.integers(-4, 5, size=(4, 6))


def compare(compute, *sources, device, tolerance=1e-9):
    with np.errstate(all="ignore"):
        expected = compute(np, *sources)
    actual = compute(array_api, *(ndgraph.asarray(each, device=device) for each in sources))
    for position, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert (position, ours.dtype, ours.shape) == (position, theirs.dtype, theirs.shape)
        assert ours.device.startswith(device)
        np.testing.assert_allclose(ours.numpy(), theirs, rtol=tolerance, atol=tolerance * 1e-3, err_msg=str(position))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["atan2", "copysign", "divide", "hypot", "logaddexp", "nextafter"])
def test_functions_of_two_floats(name, dtype, device):
    tolerance = 0 if name in ("copysign", "nextafter") else 8 * np.finfo(dtype).eps
    values = EDGES.astype(dtype)
    compare(
        lambda xp, x: [getattr(xp, name)(x[:, None], x), getattr(xp, name)(2.0, x)],
        values,
        device=device,
        tolerance=tolerance,
    )


def test_whole_results_are_exact(device):
    def compute(xp, x):
        return xp.log10(10.0**x), xp.log2(2.0**x), xp.hypot(3 * x, 4 * x), xp.trunc(x / -4), xp.signbit(-x)

    compare(compute, np.arange(16.0), device=device, tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_peaks_and_signed_zeros(dtype, device):
    def compute(xp, turns, zeros):
        signs = [xp.signbit(each) for each in (xp.sin(zeros), xp.expm1(zeros), xp.sign(zeros), zeros % 2, zeros % -2)]
        return xp.cos(turns * np.pi), xp.sin((turns + 0.5) * np.pi), *signs

    compare(compute, np.arange(-40, 40, dtype=dtype), np.array([0.0, -0.0, 4, -4], dtype), device=device, tolerance=0)


def test_creation(device):
    def compute(xp, x):
        on = {"device": x.device}
        ranges = xp.arange(2**62, 2**62 - 9, -4, **on), xp.arange(0.5, 3, **on), xp.linspace(0, 1, 7, **on)
        filled = xp.full((2, 1), 2**63 + 1, dtype=xp.uint64, **on), xp.ones(3, **on), xp.zeros_like(x)
        return *ranges, *filled, xp.eye(3, 4, k=-1, **on), xp.tril(x, k=1), xp.triu(x), *xp.meshgrid(x[0], x[:, 0])

    compare(compute, WHOLE, device=device)


def test_searching_and_sets(device):
    def compute(xp, whole, edges):
        found = [xp.searchsorted(xp.sort(x), x, side=side) for x in (whole[0], edges) for side in ("left", "right")]
        chosen = xp.isin(whole, whole[0, :2]), xp.where(whole > 0, whole, 9), xp.count_nonzero(whole, axis=0)
        return *found, *chosen, *xp.unique_all(whole), xp.argsort(whole, stable=True), xp.diff(whole, n=2, axis=0)

    compare(compute, WHOLE, EDGES, device=device)


def test_manipulation(device):
    def compute(xp, x):
        joined = (
            xp.concat([x, x], axis=None),
            xp.stack([x, x], axis=-1),
            xp.tile(x, (2, 1, 1, 2)),
            *xp.unstack(x, axis=1),
        )
        moved = xp.roll(x, 2, axis=(1, 2)), xp.flip(x), xp.moveaxis(x, (0, 1), (-1, 0)), xp.expand_dims(x, axis=(0, -1))
        picked = xp.take_along_axis(x, xp.argsort(x[:1], axis=1), axis=1)
        return *joined, *moved, picked, xp.cumulative_sum(x, axis=1, include_initial=True)

    compare(compute, TALL, device=device)


@pytest.mark.parametrize("size", [3, 40])
def test_linear_algebra(size, device):
    def compute(xp, tall, square):
        la = xp.linalg
        positive = square @ square.mT + xp.eye(size, device=square.device)
        values, vectors = la.eigh(square)
        u, s, vh = la.svd(tall, full_matrices=False)
        norms = [la.matrix_norm(tall, ord=order) for order in ("fro", "nuc", 1, -1, 2, -2, xp.inf, -xp.inf)]
        norms += [la.vector_norm(tall, axis=(0, 2), ord=order) for order in (0, 1, 2, 3, -1, xp.inf, -xp.inf)]
        factors = la.cholesky(positive, upper=True), values, abs(vectors), la.eigvalsh(square), u * s[:, None] @ vh
        inverses = la.pinv(tall), la.solve(positive, square[0, 0]), la.matrix_power(positive, -3), la.matrix_rank(tall)
        products = la.cross(tall, tall[0, 0]), la.vecdot(tall, tall[0], axis=-2), la.tensordot(tall, tall[0], axes=2)
        return *norms, *factors, *inverses, *products, *la.slogdet(square), la.det(square), la.trace(tall, offset=-1)

    compare(compute, TALL, SQUARE[:, :size, :size], device=device, tolerance=1e-7)


def test_copies_are_made_only_as_asked(device):
    a = array_api.asarray(np.arange(6.0).reshape(2, 3), device=device)
    assert a.__array_namespace__(api_version="2024.12") is array_api
    array_api.asarray(a, copy=True).fill(-1)
    array_api.reshape(a, (6,), copy=True).fill(-1)
    array_api.reshape(a.T, (3, 1, 2), copy=False)[0] = 9
    assert a.tolist() == [[9, 1, 2], [9, 4, 5]]
    with pytest.raises(ValueError, match="allow no view"):
        array_api.reshape(a.T, (6,), copy=False)
    with pytest.raises(ValueError, match="must be converted"):
        array_api.asarray(a, dtype=array_api.float32, copy=False)
    assert a.device in array_api.__array_namespace_info__().devices()


ESTIMATORS = """
import sys
import numpy as np, sklearn, ndgraph
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

sklearn.set_config(array_api_dispatch=True)
random = np.random.default_rng(0)
labels = random.integers(0, 3, 200)
for dtype, tolerance in ((np.float64, 1e-9), (np.float32, 2e-4)):
    x = (random.normal(size=(200, 6)) * np.arange(1, 7) + labels[:, None]).astype(dtype)
    for estimator, y, methods in [
        (Ridge(solver="svd"), x @ np.arange(6, dtype=dtype) + labels.astype(dtype), ["predict"]),
        (Ridge(), x[:, :2] * 2, ["predict"]),
        (PCA(3, svd_solver="full"), labels, ["transform", "score_samples"]),
        (PCA(3, svd_solver="covariance_eigh", whiten=True), labels, ["transform"]),
        (PCA(3, svd_solver="randomized", power_iteration_normalizer="QR", random_state=0), labels, ["transform"]),
        (LinearDiscriminantAnalysis(), labels, ["predict", "predict_proba"]),
        (make_pipeline(StandardScaler(), PCA(4), LinearDiscriminantAnalysis()), labels, ["decision_function"]),
    ]:
        features, targets = (ndgraph.asarray(each.copy(), device=sys.argv[1]) for each in (x, y))
        ours, theirs = sklearn.clone(estimator).fit(features, targets), estimator.fit(x, y)
        for method in methods:
            result, expected = getattr(ours, method)(features), getattr(theirs, method)(x)
            assert (type(result), result.device, result.dtype) == (ndgraph.NDArray, features.device, expected.dtype)
            np.testing.assert_allclose(result.numpy(), expected, rtol=tolerance, atol=tolerance, err_msg=str(estimator))
        np.testing.assert_array_equal(features.numpy(), x)
"""


def test_scikit_learns_estimators_give_numpys_results(device):
    """SciPy reads this variable only as it is imported, so the estimators need a process of their own."""
    pytest.importorskip("sklearn", "1.8")
    subprocess.run([sys.executable, "-c", ESTIMATORS, device], env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True)
