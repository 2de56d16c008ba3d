"""Element-wise ops and reductions, most of which ND4J knows by number."""

import functools
import math

import numpy as np
from scipy import special, stats
from scipy.spatial import distance

from .core import between, normal


def slope(function, x):
    """By a complex step, which is exact to rounding."""
    return function(x + 1e-30j).imag * 1e30


def rational_tanh(x):
    sign = np.sign(x.real)
    y = sign * x * 2 / 3
    return 1.7159 * sign * (1 - 1 / (1 + y + y**2 + 1.41645 * y**4))


def logistic(x):
    return 1 / (1 + np.exp(-x))


def unary_cases():
    x, positive = between(-3, 3), between(0.1, 30)
    yield "oneminus", [x], {}, 1 - x
    yield "timesoneminus", [x], {}, x * (1 - x)
    yield "log_x", [positive], {"base": 3}, np.emath.logn(3, positive)
    yield "step", [x], {"cutoff": 0.5}, (x > 0.5) * 1.0
    yield "rationaltanh", [x], {}, rational_tanh(x)
    yield "rectifiedtanh", [x], {}, np.tanh(x).clip(0)
    yield "crelu", [x], {}, np.concatenate([x, -x], -1).clip(0)
    yield "stabilize", [x], {"k": 40}, x.clip(*np.log(float(np.finfo("f").tiny)) / [40, -40])
    yield "setrange", [x], {"low": -1, "high": 1}, np.where(abs(x) <= 1, x, np.floor(2 * x) - 1)
    block, alpha = normal(3, 4, 5), normal(4)
    yield "prelu", [block, alpha], {"shared_axes": [2]}, np.where(block < 0, block * alpha[:, None], block)
    whole = np.arange(-3, 9, dtype=np.int16).clip(0)
    for name, dtype in {"double": "d", "float16": "e", "float32": "f", "int32": "i", "int64": "i8", "uint32": "I",
                        "uint64": "u8"}.items():  # fmt: skip
        yield f"to_{name}", [whole], {}, whole.astype(dtype)

    functions = {
        "tanh": np.tanh, "sigmoid": logistic, "tan": np.tan, "cube": lambda x: x**3, "rationaltanh": rational_tanh,
        "hardtanh": lambda x: x * (abs(x.real) < 1), "softsign": lambda x: x / (1 + x * np.sign(x.real)),
        "hardsigmoid": lambda x: x / 5 * (abs(x.real) < 2.5), "rectifiedtanh": lambda x: np.tanh(x) * (x.real > 0),
        "selu": lambda x: 1.0507009873554805 * np.where(x.real > 0, x, 1.6732632423543772 * np.exp(x)),
        "swish": lambda x: x * logistic(x), "gelu": lambda x: x * logistic(1.702 * x),
        "precise_gelu": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
        "mish": lambda x: x * np.tanh(np.log(1 + np.exp(x))),
    }  # fmt: skip
    for name, function in functions.items():
        at = x / 3 if name == "tan" else x
        yield f"{name}_derivative", [at], {}, slope(function, at)
    angle = 0.797885 * x + (0.0356774 * x) ** 3
    bump = (0.398942 * x + (0.0535161 * x) ** 3) / np.cosh(angle) ** 2
    yield "nd4j_precise_gelu_derivative", [x], {}, (1 + np.tanh(angle)) / 2 + bump
    yield "pow_derivative", [x], {"scalar": 3}, 3 * x**2
    yield "lrelu_derivative", [x], {"scalar": 0.25}, np.where(x < 0, 0.25, 1)


def special_cases():
    positive, orders = between(0.1, 30), np.arange(7.0).repeat(37).reshape(7, 37)
    around_zero = np.arange(-40, 40) / 4 + 0.125
    yield "digamma", [positive], {}, special.digamma(positive)
    yield "digamma", [around_zero], {}, special.digamma(around_zero)
    yield "polygamma", [orders, positive + 1], {}, special.polygamma(orders.astype(int), positive + 1)
    yield "zeta", [orders + 1.5, positive + 0.5], {}, special.zeta(orders + 1.5, positive + 0.5)
    a, b, x = between(0.2, 20), between(0.2, 20), between(0, 1)
    x[0, :2] = 0, 1
    yield "betainc", [a, b, x], {}, special.betainc(a, b, x)


def pairwise_cases():
    x, y = np.arange(-12, 12)[:, None] / 4, np.array([-2, -0.75, 0.5, 1.25, 2])
    x, y = map(np.array, np.broadcast_arrays(x, y))
    error = abs(x - y) / (abs(x) + abs(y))
    remainder = np.vectorize(math.remainder)
    yield "truncatediv", [x, y], {}, np.trunc(x / y)
    yield "reversemod", [y, x], {}, x % y
    yield "remainder", [x, y], {}, remainder(x, y)
    yield "amax_pairwise", [x, y], {}, np.where(abs(x) > abs(y), x, y)
    yield "amin_pairwise", [x, y], {}, np.where(abs(x) < abs(y), x, y)
    yield "axpy", [x, y], {"a": 3}, 3 * x + y
    yield "assign", [x, y[0]], {}, y
    yield "RelativeError", [x, y], {}, error
    yield "BinaryRelativeError", [x, y], {"threshold": 0.45}, (error > 0.45) * 1.0
    yield (
        "BinaryMinimalRelativeError",
        [x, y],
        {"threshold": 0.45, "least_gap": 1.1},
        (error > 0.45) * (abs(x - y) > 1.1) * 1.0,
    )
    yield "eps", [x + 1e-6, y], {}, x == y
    with_scalar = {
        "set": np.full_like(x, 1.5), "remainder": remainder(x, 1.5), "fmod": np.fmod(x, 1.5), "eps": x == 1.5,
        "and": x != 0, "or": x == x, "xor": x == 0,
    }  # fmt: skip
    for name, expected in with_scalar.items():
        yield f"{name}_scalar", [x], {"scalar": 1.5}, expected
    yield "replace_nans", [np.array([1, np.nan])], {"scalar": 3}, np.array([1.0, 3])
    for name, expected in {"eq": False, "neq": True, "lt": True, "lte": True, "gt": False, "gte": False}.items():
        yield f"{name}_scalar", [np.float64(1), np.float64(2)], {}, np.bool_(expected)

    block, along = normal(3, 4, 5).round(1) + 0.05, normal(3, 5).round(1) + 0.05
    broadcasts = {
        "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "rdiv": lambda x, y: y / x,
        "rsub": lambda x, y: y - x, "copy": lambda x, y: y + 0 * x, "_min": np.minimum, "_max": np.maximum,
        "_amin": lambda x, y: np.where(abs(x) < abs(y), x, y), "_amax": lambda x, y: np.where(abs(x) > abs(y), x, y),
        "_equalto": np.equal, "_greaterthan": np.greater, "_lessthan": np.less, "_notequal": np.not_equal,
        "_greaterthanorequal": np.greater_equal, "_lessthanorequal": np.less_equal,
    }  # fmt: skip
    block, along = (each.astype("f").astype("d") for each in (block, along))
    for name, function in broadcasts.items():
        yield f"broadcast{name}", [block, along], {"axes": [0, 2]}, function(block, along[:, None])


def condition_cases():
    x = np.array([[-2, -1, 0, 1, 2, np.inf, np.nan]])
    conditions = [x == 1, x != 1, x < 1, x > 1, x <= 1, x >= 1, abs(x) < 1, abs(x) > 1, np.isinf(x), np.isnan(x),
                  abs(x) == 1, x != 1, abs(x) >= 1, abs(x) <= 1, np.isfinite(x), ~np.isfinite(x)]  # fmt: skip
    for mode, expected in enumerate(conditions):
        yield "match_condition_transform", [x], {"compare": 1, "mode": mode}, expected
    x, y = normal(2, 6, 7)
    above = {"compare": 1, "mode": 3}
    yield "cas", [x], {**above, "replacement": -5}, np.where(x > 1, -5, x)
    yield "cas", [x, y], above, np.where(y > 1, y, x)
    yield "car", [x, y], above, np.where(x > 1, y, x)
    yield "match_condition", [x], {**above, "axes": 1}, (x > 1).sum(1)
    yield "first_index", [x], {**above, "axes": 1}, np.array([min(np.flatnonzero(row > 1), default=-1) for row in x])
    yield "last_index", [x], {**above, "axes": 1}, np.array([max(np.flatnonzero(row > 1), default=-1) for row in x])
    yield "choose", [x], above, [x[x > 1], np.int64((x > 1).sum())]


def reduction_cases():
    x, p = normal(4, 5, 6), between(0.05, 0.9, 4, 5, 6)
    over = {"axes": [0, 2]}
    for op, function in {
        "amean": np.mean,
        "asum": np.sum,
        "amax": np.max,
        "amin": np.min,
        "reduce_norm_max": np.max,
    }.items():
        yield op, [x], over, function(abs(x), (0, 2))
    entropy = special.entr(p).sum((0, 2))
    yield "entropy", [p], over, entropy
    yield "logentropy", [p], over, np.log(entropy)
    yield "shannonentropy", [p], over, entropy / np.log(2)
    yield "countZero", [x.round()], over, (x.round() == 0).sum((0, 2))
    yield "zero_fraction", [x.round().astype(np.int32)], {}, (x.round() == 0).mean()
    strange = np.array([[1, np.nan], [np.inf, 0], [2, 3]])
    yield "hasnan", [strange], {"axes": 1}, np.isnan(strange).any(1)
    yield "hasinf", [strange], {"axes": 1}, np.isinf(strange).any(1)
    yield "argamax", [x], {"axes": 1}, abs(x).argmax(1)
    yield "argamin", [x], {"axes": 1}, abs(x).argmin(1)
    yield "ismax", [x], {"axes": 1}, (x == x.max(1, keepdims=True)) * 1.0
    yield "moments", [x], over, [x.mean((0, 2)), x.var((0, 2))]
    sums = [np.float64(24), x.sum((0, 2)), (x * x).sum((0, 2))]
    yield "sufficient_statistics", [x], over, sums
    yield "normalize_moments", sums, {"shift": 2}, [x.mean((0, 2)) + 2, x.var((0, 2))]
    for mode, order in {0: 2, 2: 1, 4: np.inf, 5: 3}.items():
        yield "norm", [x], {"axes": 1, "mode": mode, "p": 3}, np.linalg.norm(x, order, 1)
    for interpolation, method in enumerate(["lower", "higher", "nearest"]):
        yield (
            "percentile",
            [x],
            {**over, "q": 40, "interpolation": interpolation},
            np.percentile(x, 40, (0, 2), method=method),
        )
    yield "histogram", [x], {"bins": 7}, np.histogram(x, 7)[0]
    yield "histogram_fixed_width", [x, np.array([-1.0, 2])], {"bins": 5}, np.histogram(x.clip(-1, 2), 5, (-1, 2))[0]
    normalized = stats.zscore(x.reshape(-1, 6)).reshape(1, 4, 5, 6) * p[0, 0] + p[0, 1]
    expected = [normalized, x.mean((0, 1)), x.var((0, 1), ddof=1)]
    yield "fused_batch_norm", [x[None], p[0, 0], p[0, 1]], {"training": True, "epsilon": 0}, expected

    a, b = between(0.5, 4, 2, 4, 9).round()
    distances = {
        "manhattan": distance.cityblock, "euclidean": distance.euclidean, "cosinedistance": distance.cosine,
        "cosinesimilarity": lambda a, b: 1 - distance.cosine(a, b), "reduce_dot": np.dot,
        "hammingdistance": distance.hamming,
        "jaccarddistance": lambda a, b: 1 - np.minimum(a, b).sum() / np.maximum(a, b).sum(),
    }  # fmt: skip
    for op, function in distances.items():
        yield op, [a, b], {"axes": 1}, np.array(list(map(function, a, b)))
        yield op, [a, b[:3]], {"axes": 1, "all_pairs": True}, distance.cdist(a, b[:3], function)
    yield "equals_with_eps", [a, a + np.arange(4)[:, None] / 10], {"axes": 1, "epsilon": 0.15}, np.array([1.0, 1, 0, 0])


def java_hash(numbers):
    return functools.reduce(lambda total, number: (31 * total + number) % 2**64, numbers, 1)


def bit_cases():
    for dtype in (np.int8, np.uint16, np.int32, np.int64):
        x, counts = np.arange(-128, 128, 7).astype(dtype)[:, None], np.array([0, 1, 5, 7], dtype)
        width = x.itemsize * 8
        texts = [np.binary_repr(each, width) for each in x.ravel()]
        for op, sign in {"cyclic_shift_bits": 1, "cyclic_rshift_bits": -1}.items():
            turned = [[int(text[sign * by :] + text[: sign * by], 2) for by in counts.tolist()] for text in texts]
            yield op, [x, counts], {}, np.array(turned, f"u{x.itemsize}").view(dtype)
        yield "bits_hamming_distance", [x, x[::-1]], {}, np.int64(np.unpackbits((x ^ x[::-1]).view("B")).sum())
    words = np.int32([[1, -2], [2**30, 77]])
    yield "bitcast", [words], {"dtype": "uint8"}, words.view("B").reshape(2, 2, 4)
    yield "bitcast", [words], {"dtype": "int64"}, words.view("i8")[:, 0]
    x = normal(3, 16)
    yield "compare_and_bitpack", [x, np.float64(0.25)], {}, np.packbits(x > 0.25, -1)
    yield "hashcode", [np.float32([1, -2])], {}, np.int64(31952208833)  # From ND4J 1.0.0-M2.1.
    blocks = [java_hash(range(start, min(start + 32, 70))) for start in (0, 32, 64)]
    yield "hashcode", [np.arange(70, dtype=np.int32)], {}, np.uint64(java_hash(blocks)).view(np.int64)


def cases():
    for family in (unary_cases, special_cases, pairwise_cases, condition_cases, reduction_cases, bit_cases):
        yield from family()
