"""SystemML's 69 GPU opcodes against NumPy, and where the host, the GPU and the two eras differ."""

import itertools

import numpy as np
import pytest
from scipy import special

import ndgraph
from plan_writer import OUT, SCALAR_OUT, PlanWriter

random = np.random.default_rng(0)
A, B = random.standard_normal([2, 6, 4])
UNIT, HOLES, HALVES = np.tanh(A), A * (B > 0), np.arange(-6, 6).reshape(3, 4) / 2
NAN = np.array([[np.nan, 2, -1]])


def cell_cases():
    for opcode, function in {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power,
                             "%/%": np.floor_divide, "%%": np.mod, "1-*": lambda a, b: 1 - a * b}.items():  # fmt: skip
        a = abs(A) if opcode == "^" else A
        for left, right in [(a, B), (a, B[:1]), (a[:, :1], B), (a[:, :1], B[:1]), (a, -0.7), (2, B)]:
            yield opcode, [left, right, OUT], function(left, right)
    yield "^2", [A, 2, OUT], A * A
    yield "*2", [A, 2, OUT], A + A
    yield "-nz", [HOLES, 0.5, OUT], np.where(HOLES, HOLES - 0.5, 0)
    yield "+*", [A, 0.5, B[:1], OUT], A + 0.5 * B[:1]
    yield "-*", [A, 0.5, B, OUT], A - 0.5 * B
    for opcode in ["exp", "abs", "floor", "ceil", "sin", "cos", "tan", "sinh", "cosh", "tanh", "sign"]:
        yield opcode, [3 * HOLES, OUT], getattr(np, opcode)(3 * HOLES)
    for opcode, function in {"asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "sigmoid": special.expit}.items():
        yield opcode, [UNIT, OUT], function(UNIT)
    yield "log", [abs(A), OUT], np.log(abs(A))
    yield "sqrt", [abs(A), OUT], np.sqrt(abs(A))
    yield "sel+", [A, OUT], A.clip(0)
    yield "round", [HALVES, OUT], np.trunc(HALVES + np.sign(HALVES) / 2)
    yield "softmax", [400 * A, OUT], special.softmax(400 * A, 1)


def matrix_cases():
    yield "r'", [A, OUT], A.T
    yield "tsmm", [A, OUT, "LEFT"], A.T @ A
    yield "tsmm", [A, OUT, "RIGHT"], A @ A.T
    yield "ba+*", [A, B, OUT, "true", "false"], A.T @ B
    yield "ba+*", [A, B, OUT, "-1", "false", "true"], A @ B.T
    yield "append", [A, B, 4, OUT, "true"], np.hstack([A, B])
    yield "append", [A, B, 6, OUT, "false"], np.vstack([A, B])
    yield "solve", [A[:4], B[:4, :1], OUT], np.linalg.solve(A[:4], B[:4, :1])
    yield "solve", [A, B[:, :1], OUT], np.linalg.lstsq(A, B[:, :1])[0]
    yield "ua*", [A, SCALAR_OUT], A.prod()
    for name, function in {"k+": np.sum, "+": np.sum, "mean": np.mean, "max": np.max, "min": np.min,
                           "sqk+": lambda a, **how: np.sum(a * a, **how),
                           "var": lambda a, **how: np.var(a, ddof=1, **how)}.items():  # fmt: skip
        yield f"ua{name}", [A, SCALAR_OUT], function(A)
        yield f"uar{name}", [A, OUT], function(A, axis=1, keepdims=True)
        yield f"uac{name}", [A, OUT], function(A, axis=0, keepdims=True)


def network_cases():
    """Two images of 2 x 5 x 4, under three filters of 3 x 2, with strides of 2 and 1, and a row of padding."""
    x, filters, bias = np.round(random.standard_normal([2, 2, 5, 4])), random.standard_normal([3, 2, 3, 2]), A[:3, :1]
    geometry, dy = [2, 1, 1, 0, 2, 2, 5, 4, 3, 2, 3, 2], random.standard_normal([2, 3, 3, 3])
    y, dx, df, largest, routed = 0 * dy, 0 * x, 0 * filters, np.full([2, 2, 3, 3], -np.inf), 0 * x
    winners = {}
    for n, c, p, q, r, s in itertools.product(*map(range, [2, 2, 3, 3, 3, 2])):
        if 0 <= (cell := (n, c, 2 * p - 1 + r, q + s))[2] < 5:
            y[n, :, p, q] += filters[:, c, r, s] * x[cell]
            dx[cell] += filters[:, c, r, s] @ dy[n, :, p, q]
            df[:, c, r, s] += x[cell] * dy[n, :, p, q]
            if x[cell] > largest[n, c, p, q]:
                largest[n, c, p, q], winners[n, c, p, q] = x[cell], cell
    for place, cell in winners.items():
        routed[cell] += dy[place]
    x, filters, y, dy, dx, df, largest, routed, pooled_dy = (
        each.reshape(len(each), -1) for each in (x, filters, y, dy, dx, df, largest, routed, dy[:, :2])
    )
    yield "bias_add", [y, bias, OUT, "0.0"], y + bias.repeat(9)
    yield "bias_multiply", [y, bias, OUT, "0.0"], y * bias.repeat(9)
    yield "relu_backward", [HOLES, B, OUT, "0.0"], B * (HOLES > 0)
    yield "conv2d", [x, filters, *geometry, OUT, "0.0"], y
    yield "conv2d_bias_add", [x, bias, filters, *geometry, OUT, "0.0"], y + bias.repeat(9)
    yield "conv2d_backward_filter", [x, dy, *geometry, OUT, "0.0"], df
    yield "conv2d_backward_data", [filters, dy, *geometry, OUT, "0.0"], dx
    yield "maxpooling", [x, *geometry, OUT, "0.0"], largest
    yield "maxpooling_backward", [x, pooled_dy, *geometry, OUT, "0.0"], routed
    yield "maxpooling_backward", [x, pooled_dy, *geometry, largest, OUT, "0.0"], routed


GPU_CASES = [*cell_cases(), *matrix_cases(), *network_cases()]


def result_of(writer, **options):
    return ndgraph.load(writer.to_bytes(), **options).run(writer.feeds)["out"].numpy()


def test_there_are_cases_for_69_opcodes():
    assert len({case[0] for case in GPU_CASES}) == 69


@pytest.mark.parametrize(("opcode", "fields", "expected"), GPU_CASES, ids=[case[0] for case in GPU_CASES])
def test_a_gpu_opcode_matches_numpy(opcode, fields, expected, device):
    for is_early, is_explained in itertools.product([True, False], repeat=2):
        writer = PlanWriter(is_early, is_explained).add("GPU", opcode, *fields)
        result = result_of(writer, device=device, optimize=is_early != is_explained)
        np.testing.assert_allclose(result, expected, 1e-11, 1e-13, strict=True)


SEVENS, TWOS, ONE = np.array([[-7.0, 7, 7]]), np.array([[2.0, -2, 0]]), np.ones([1, 1])
FLOORED, REMAINDERS = [[-4, -4, np.inf]], [[1, -1, np.nan]]


@pytest.mark.parametrize(
    ("opcode", "fields", "on_gpu", "on_early_host", "on_host"),
    [
        ("%/%", [SEVENS, TWOS, OUT], FLOORED, FLOORED, [[-3, -3, np.inf]]),
        ("%%", [SEVENS, TWOS, OUT], REMAINDERS, REMAINDERS, [[-1, 1, np.nan]]),
        ("round", [np.array([[-2.5, 2.5, 0.49999999999999994]]), OUT], [[-3, 3, 0]], [[-2, 3, 0]], [[-2, 3, 0]]),
        ("sign", [NAN, OUT], [[1, 1, -1]], [[np.nan, 1, -1]], [[np.nan, 1, -1]]),
        ("uamax", [NAN, SCALAR_OUT], 2, np.nan, np.nan),
        ("uarmin", [NAN, OUT], [[-1]], [[np.nan]], [[np.nan]]),
        ("uavar", [ONE, SCALAR_OUT], np.nan, 0, 0),
        ("castvti", [-2.5, SCALAR_OUT], -2, -3, -2),
        ("solve", [np.ones([2, 1]), np.array([[1.0], [3]]), OUT], [[2]], [[2]], None),
        ("+", [SEVENS, ONE, OUT], SEVENS + 1, SEVENS + 1, SEVENS + 1),
        ("+", [A, ONE, OUT], A + 1, None, None),
        ("+", [B[:1], A, OUT], A + B[:1], None, None),
    ],
)
def test_each_line_follows_its_place_and_era(opcode, fields, on_gpu, on_early_host, on_host, device):
    for place, is_early, expected in [("GPU", False, on_gpu), ("CP", True, on_early_host), ("CP", False, on_host)]:
        writer = PlanWriter(is_early).add(place, opcode, *fields)
        if expected is None:
            with pytest.raises(ndgraph.Error, match=r"node 'line 3' \(.*expected"):
                result_of(writer, device=device)
        else:
            np.testing.assert_allclose(result_of(writer, device=device), expected, 1e-12)


@pytest.mark.parametrize(
    ("opcode", "fields", "expected"),
    [
        ("n+", [A, B, 2.0, OUT], A + B + 2),
        ("n*", [A, B, A, OUT], A * B * A),
        ("log_nz", [abs(HOLES), OUT, "2"], np.log(abs(HOLES) + (HOLES == 0))),
        ("tack+*", [A, B, 1, OUT, "2"], (A * B).sum(0, keepdims=True)),
        ("round", [NAN, OUT, "2", "false"], [[0, 2, -1]]),
        ("rand", ["2", "3", "1000", "1000", "0.5", "0.5", "1.0", "-1", "uniform", "", "2", OUT], np.full([2, 3], 0.5)),
        ("seq", ["3", "1", "1000", "1000", "1", "0.2", "-0.4", OUT], [[1], [0.6], [0.2]]),
        ("sinit", ["1", "2", "1000", "1000", "3 4", OUT], [[3, 4]]),
        ("castdtm", [3, OUT], [[3]]),
    ],
)
@pytest.mark.parametrize("is_explained", [True, False])
def test_the_forms_that_systemds_does_not_print_for_our_scripts(opcode, fields, expected, is_explained, device):
    writer = PlanWriter(True, is_explained).add("CP", opcode, *fields)
    np.testing.assert_allclose(result_of(writer, device=device), expected, 1e-12)


def test_overlapping_windows_add_their_gradients_under_a_relu(device):
    """SystemDS 3.4.0 may keep only the last, so the windows in dml/ do not overlap."""
    fields = [np.array([[-2.0, -1, 5, 3]]), np.array([[10.0, 20, 40]]), 1, 1, 0, 0, 1, 1, 1, 4, 1, 1, 1, 2, OUT]
    writer = PlanWriter().add("CP", "relu_maxpooling_backward", *fields)
    assert result_of(writer, device=device).tolist() == [[0, 0, 60, 0]]


def test_eigenvectors_are_orthogonal_where_eigenvalues_repeat(device):
    matrix = np.ones([4, 4]) - np.eye(4)
    writer = PlanWriter().add("CP", "eigen", matrix, "values", "vectors", "2")
    values, vectors = map(np.asarray, ndgraph.load(writer.to_bytes(), device).run(writer.feeds).values())
    np.testing.assert_allclose(values, [[-1], [-1], [-1], [3]], 1e-12)
    np.testing.assert_allclose(vectors * values.T @ vectors.T, matrix, 0, 1e-12)


@pytest.mark.parametrize(("seed", "repeats"), [("0", True), ("7", True), ("-1", False)])
def test_rand_repeats_only_for_a_seed(seed, repeats, device):
    writer = PlanWriter().add("CP", "rand", 4, 4, "1000", "0", "1", "0.9", seed, "uniform", "1.0", "2", OUT)
    graph = ndgraph.load(writer.to_bytes(), device)
    assert (graph.run()["out"].tolist() == graph.run()["out"].tolist()) == repeats


@pytest.mark.parametrize(("sizes", "shape"), [(["3.true", "-1.true"], [2, 3]), (["3.true", "2.true"], [3, 2])])
def test_a_table_has_its_stated_size_only_if_both_are_known(sizes, shape, device):
    rows, columns = np.array([[1.0], [2], [2]]), np.array([[1.0], [3], [3]])
    plan = PlanWriter(is_explained=True).add("CP", "ctable", rows, columns, 1.0, *sizes, OUT, "false")
    counts = np.array([[1, 0, 0], [0, 0, 2], [0, 0, 0]])
    table = ndgraph.load(plan.to_bytes(), device=device).run(plan.feeds)["out"]
    np.testing.assert_array_equal(table, counts[: shape[0], : shape[1]])
