"""NumPy's methods, assignment and formatting on our arrays, with NumPy as the reference."""

import copy
import operator

import numpy as np
import pytest

import ndgraph
from ndgraph._assignment import assign_by_ops

RANDOM = np.random.default_rng(26)
BLOCK = RANDOM.normal(size=(3, 4, 5)) * 40
METHODS = {
    "sum": lambda a: (a.sum(), a.sum(1), a.sum((0, -1), keepdims=True), a.sum(dtype=np.float64), a.sum(())),
    "prod": lambda a: (a[:, :2].prod(1), a[:0].prod()),
    "mean": lambda a: (a.mean(), a.mean(axis=-1, keepdims=True)),
    "var": lambda a: (a.var(), a.var(0, ddof=1), a.std((0, 2), ddof=2.5)),
    "extremes": lambda a: (a.max(), a.min(1), a.argmax(), a.argmin(-1, keepdims=True)),
    "truth": lambda a: (a.all(), a.any(0), *a.nonzero()),
    "running": lambda a: (a.cumsum(), a.cumsum(1), a[:, :2].cumprod(1)),
    "shapes": lambda a: (a.ravel(), a.T.flatten(), a[:1, :, :1].squeeze(), a[:1].squeeze(0), a.swapaxes(0, -1), a.mT),
    "picking": lambda a: (a.take([7, -1]), a.take([1, 0], axis=2), a.repeat(2), a.repeat([1, 0, 2], 0)),
    "diagonals": lambda a: (a.diagonal(), a.diagonal(-1, 2, 0), a.diagonal(9), a.trace(1)),
}


def assert_same(actual, expected):
    assert isinstance(actual, ndgraph.NDArray)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual.numpy(), expected, rtol=2e-5, atol=1e-4 if expected.dtype == "f" else 1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint16, np.bool_])
@pytest.mark.parametrize("group", METHODS)
def test_methods_give_numpys_values_and_dtypes(group, dtype, device):
    source = BLOCK.astype(dtype) if np.dtype(dtype).kind == "f" else BLOCK.astype(int).astype(dtype)
    for actual, expected in zip(
        METHODS[group](ndgraph.asarray(source, device=device)), METHODS[group](source), strict=True
    ):
        assert_same(actual, expected)


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_methods_for_numbers(dtype, device):
    def results(a):
        rounded = a.round(), a.round(1), a.round(-1), a.clip(-3, 20), a.clip(max=a[0])
        return *rounded, a.dot(a[0, 0]), a.dot(a.mT), a[0].dot(dtype(2)), +a, *divmod(a, 7)

    source = BLOCK.astype(dtype)
    ours = ndgraph.asarray(source, device=device)
    for actual, expected in zip(results(ours), results(source), strict=True):
        assert_same(actual, expected)
    assert_same(ours.argsort(1), source.argsort(1, kind="stable"))
    expected = np.sort(source, 0)
    ours.sort(0)
    assert_same(ours, expected)


def test_symbols_have_the_methods_and_their_gradients(device):
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, 5], np.float64)
    y = (x - x.mean(0)).clip(-50, 50).std(0, ddof=1).sum()
    graph = builder.build({"y": y, "slope": builder.gradients((x * x).sum(), x)}, device=device)
    results = graph.run({"x": BLOCK[0]})
    assert_same(results["y"], (BLOCK[0] - BLOCK[0].mean(0)).clip(-50, 50).std(0, ddof=1).sum())
    assert_same(results["slope"], 2 * BLOCK[0])


def test_numpys_functions_still_give_numpys_arrays(device):
    ours = ndgraph.asarray(BLOCK, device=device)
    for function in (np.sum, np.mean, np.amax, np.argmax, np.around, np.std, np.cumsum, np.squeeze, np.median):
        assert isinstance(function(ours), np.ndarray | np.generic)
        np.testing.assert_array_equal(function(a=ours), function(BLOCK))
    np.testing.assert_array_equal(np.concatenate([ours, BLOCK]), np.concatenate([BLOCK, BLOCK]))
    assert np.max(ours, initial=1e9) == 1e9


KEYS = [
    (1, 2, 3),
    -1,
    (slice(None), slice(None, None, -2)),
    (..., None, slice(1, 4)),
    slice(2, 1),
    [2, 0],
    ([0, 2], slice(None), [1, 3]),
    BLOCK > 0,
    (slice(1, None), np.array(True)),
    (slice(None), np.array([True, False, False, True])),
]


@pytest.mark.parametrize("by_ops", [False, True])
@pytest.mark.parametrize("key", KEYS)
def test_assignment(key, by_ops, device):
    for value in (7.5, RANDOM.normal(size=BLOCK[key].shape), RANDOM.normal(size=BLOCK[key].shape[-1:])):
        expected, ours = BLOCK.copy(), ndgraph.asarray(BLOCK.T.copy(), device=device).T
        expected[key] = value
        if by_ops:
            assign_by_ops(ours, key if isinstance(key, tuple) else (key,), ndgraph.asarray(value, device=device))
        else:
            ours[key] = value
        assert_same(ours, expected)


def test_assignment_reaches_views_and_may_overlap(device):
    a = ndgraph.asarray(np.arange(6), device=device)
    a[1:] = a[:-1]
    a.reshape(2, 3)[1].fill(9.9)
    a[a == 0] = -1
    a[::2] += 10
    assert a.tolist() == [9, -1, 11, 9, 19, 9]
    for duplicate in (a.copy(), copy.copy(a), copy.deepcopy(a), a.flatten()):
        duplicate[...] = 0
    assert a.sum().item() == 56


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"])
def test_augmented_operators_work_in_place(name, device):
    for other in (np.full((2, 2), 2, "f"), np.full((2, 2), 2.0), *([] if name == "matmul" else [2, 0.5])):
        expected = np.array([[1, 2], [3, 4]], "f")
        ours = ndgraph.asarray(expected.copy(), device=device)
        view = ours[:1]
        getattr(operator, f"i{name}")(expected, other)
        given = ndgraph.asarray(other, device=device) if isinstance(other, np.ndarray) else other
        assert getattr(operator, f"i{name}")(ours, given) is ours
        assert_same(view, expected[:1])


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        (lambda a: operator.setitem(a, 3, 0), IndexError, "3"),
        (lambda a: a[0, -4], IndexError, "axis 1 has the size 3, and so no element -4"),
        (lambda a: operator.setitem(a, 0, [1, 2]), ValueError, "broadcast"),
        (lambda a: operator.setitem(a, 0, 300), ValueError, "a number that uint8 holds, got 300"),
        (lambda a: operator.iadd(a, 0.5), TypeError, r"\+=: the array holds uint8, and the result is float32"),
        (lambda a: operator.iadd(a[0], a), ValueError, r"the shape \(3,\), and the result \(2, 3\)"),
        (lambda a: ndgraph.ops.broadcast_to(a, [2, 2, 3]).fill(1), ValueError, "read-only or broadcast"),
        (lambda a: a.astype("f").to_sparse().fill(1), TypeError, "expected a dense array of numbers, got csr"),
        (lambda a: ndgraph.asarray(["a"]).fill("b"), TypeError, "expected a dense array of numbers"),
        (lambda a: a.squeeze(0), ValueError, "expected size 1"),
        (lambda a: range(a[0]), TypeError, "expected an integer scalar"),
    ],
)
def test_mistakes_change_nothing(change, kind, message, device):
    a = ndgraph.asarray(np.ones((2, 3), np.uint8), device=device)
    with pytest.raises(kind, match=message) as caught:
        change(a)
    assert isinstance(caught.value, ndgraph.Error)
    assert a.tolist() == [[1] * 3] * 2


def test_formatting_and_pythons_protocols(device):
    a = ndgraph.asarray(np.array([[0.125, 2], [-3, 1000]], "f"), device=device)
    assert f"{a.sum():.2f}|{a[0, 0]:8.1%}|{a.argmax():03d}|{a[0, 1]}" == "999.12|   12.5%|003|2.0"
    assert f"{a:.1f}" == "[[0.1 2.0]\n [-3.0 1000.0]]"
    assert str(a) == str(a.numpy())
    assert ["a", "b", "c", "d"][a.argmax()] == "d"
    assert (round(a[0, 0], 1), 2 in a, 5 in a, a.nbytes, a.tobytes()) == (0.1, True, False, 16, a.numpy().tobytes())
    assert (a.astype(int) << 2 >> 1).tolist() == [[0, 4], [-6, 2000]]
