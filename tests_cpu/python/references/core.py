"""The general ops, and the commonest of ND4J's."""

import itertools

import numpy as np
from scipy import signal, special

random = np.random.default_rng(0)


def between(low, high, *shape):
    return random.uniform(low, high, shape or (7, 37))


def normal(*shape):
    return random.standard_normal(shape)


def elementwise_cases():
    wide, positive, unit = between(-9, 9), between(0.01, 30), between(-0.99, 0.99)
    halves = np.arange(-12, 12) / 4
    special_values = np.array([np.nan, np.inf, -np.inf, 0, 1])
    unary = {
        "abs": (wide, np.abs), "sign": (halves, np.sign), "neg": (wide, np.negative), "cube": (wide, lambda x: x**3),
        "Reciprocal": (wide, np.reciprocal), "square": (wide, np.square), "sqrt": (positive, np.sqrt),
        "rsqrt": (positive, lambda x: x**-0.5), "round": (halves, lambda x: np.trunc(x + np.copysign(0.5, x))),
        "rint": (halves, np.rint), "ceil": (halves, np.ceil), "Floor": (halves, np.floor), "exp": (wide, np.exp),
        "expm1": (unit, np.expm1), "log": (positive, np.log), "Log1p": (unit, np.log1p), "sin": (wide, np.sin),
        "cos": (wide, np.cos), "tan": (unit, np.tan), "asin": (unit, np.arcsin), "acos": (unit, np.arccos),
        "atan": (wide, np.arctan), "sinh": (wide, np.sinh), "cosh": (wide, np.cosh), "tanh": (wide, np.tanh),
        "asinh": (wide, np.arcsinh), "acosh": (positive + 1, np.arccosh), "atanh": (unit, np.arctanh),
        "erf": (wide, special.erf), "erfc": (wide, special.erfc), "lgamma": (positive, special.gammaln),
        "relu": (wide, lambda x: x.clip(0)), "relu6": (wide, lambda x: x.clip(0, 6)),
        "lrelu": (wide, lambda x: np.maximum(x, x / 100)), "thresholdedrelu": (wide, lambda x: x * (x > 0)),
        "elu": (wide, lambda x: np.where(x > 0, x, np.expm1(x))),
        "selu": (wide, lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x))),
        "softplus": (wide * 20, lambda x: np.logaddexp(0, x)), "sigmoid": (wide * 20, special.expit),
        "logsigmoid": (wide * 20, special.log_expit), "hardsigmoid": (wide, lambda x: (x / 5 + 0.5).clip(0, 1)),
        "hardtanh": (wide, lambda x: x.clip(-1, 1)), "softsign": (wide, lambda x: x / (1 + abs(x))),
        "swish": (wide, lambda x: x * special.expit(x)), "mish": (wide, lambda x: x * np.tanh(np.logaddexp(0, x))),
        "gelu": (wide, lambda x: x * special.expit(1.702 * x)), "gelu_erf": (wide, lambda x: x * special.ndtr(x)),
        "precise_gelu": (wide, lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))),
        "nd4j_precise_gelu": (wide, lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + (0.044715 * x) ** 3)))),
        "hard_swish": (wide, lambda x: x * (x + 3).clip(0, 6) / 6),
        "boolean_not": (halves, np.logical_not), "isinf": (special_values, np.isinf),
        "isnan": (special_values, np.isnan), "isfinite": (special_values, np.isfinite),
    }  # fmt: skip
    for op, (x, function) in unary.items():
        yield op, [x], {}, function(x)

    x, y = halves[:, None], np.array([-2, -0.75, 0.5, 1.25, 2])
    binary = {
        ("add", "add_scalar"): np.add, ("subtract", "sub_scalar"): np.subtract, ("multiply", "mul_scalar"): np.multiply,
        ("divide", "realdiv", "divide_no_nan", "div_scalar"): np.divide, ("maximum", "max_scalar"): np.maximum,
        ("reversesubtract", "rsub_scalar"): lambda x, y: y - x, ("minimum", "scalar_min"): np.minimum,
        ("floordiv",): np.floor_divide, ("floormod",): np.mod, ("squaredsubtract",): lambda x, y: (x - y) ** 2,
        ("tf_atan2",): np.arctan2, ("equals", "equals_scalar"): np.equal, ("less", "lessthan_scalar"): np.less,
        ("not_equals", "notequals_scalar"): np.not_equal, ("greater", "greaterthan_scalar"): np.greater,
        ("less_equal", "lessthanorequal_scalar"): np.less_equal, ("logical_and",): np.logical_and,
        ("greater_equal", "greaterthanorequal_scalar"): np.greater_equal, ("logical_or",): np.logical_or,
        ("logical_xor",): np.logical_xor, ("fmod",): np.fmod,
    }  # fmt: skip
    for names, function in binary.items():
        for op in names:
            yield op, [x, y], {}, function(x, y)
            if "scalar" in op:
                yield op, [x], {"scalar": 1.25}, function(x, 1.25)
    truths = np.array([0.0, 1])
    for word in ("and", "or", "xor"):
        yield f"boolean_{word}", [truths[:, None], truths], {}, 1.0 * getattr(np, f"logical_{word}")([[0], [1]], [0, 1])
    yield "reversedivide", [y, x], {}, x / y
    yield "rdiv_scalar", [y], {"scalar": 3}, 3 / y
    yield "divide_no_nan", [y, 0 * y], {}, 0 * y
    yield "Pow", [positive, unit], {}, positive**unit
    yield "pow", [wide], {"scalar": 3}, wide**3
    yield "igamma", [positive, positive[::-1]], {}, special.gammainc(positive, positive[::-1])
    yield "igammac", [positive, positive[::-1]], {}, special.gammaincc(positive, positive[::-1])
    yield "clipbyvalue", [wide], {"low": -1, "high": 2.5}, wide.clip(-1, 2.5)
    yield "cast", [halves], {"dtype": "int8"}, halves.astype(np.int8)
    yield "biasadd", [wide, wide[0]], {}, wide + wide[0]
    yield "where_broadcast", [wide[0] > 0, wide, unit], {}, np.where(wide[0] > 0, wide, unit)
    yield "select", [wide[:, 0] > 0, wide, unit], {}, np.where(wide[:, :1] > 0, wide, unit)

    whole, counts = np.arange(-128, 128, 7, dtype=np.int8)[:, None], np.int8([0, 1, 5, 7, 8, 100])
    bitwise = {"bitwise_and": np.bitwise_and, "bitwise_or": np.bitwise_or, "bitwise_xor": np.bitwise_xor,
               "shift_bits": np.left_shift, "rshift_bits": np.right_shift}  # fmt: skip
    for (op, function), dtype in itertools.product(bitwise.items(), [np.int8, np.uint16, np.int32, np.uint64]):
        yield op, [whole.astype(dtype), counts.astype(dtype)], {}, function(whole.astype(dtype), counts.astype(dtype))
    yield "toggle_bits", [whole], {}, ~whole

    arrays = list(normal(9, 7, 37).round(1))
    yield "mergeadd", arrays, {}, np.sum(arrays, 0)
    yield "mergeavg", arrays, {}, np.mean(arrays, 0)
    yield "mergemax", arrays, {}, np.max(arrays, 0)
    yield "mergemaxindex", arrays, {}, np.argmax(arrays, 0).astype(np.int32)


def reduction_cases():
    x = normal(5, 6, 70).round(1)
    reductions = {
        "reduce_sum": np.sum, "reduce_max": np.max, "reduce_min": np.min, "reduce_mean": np.mean, "any": np.any,
        "all": np.all, "countNonZero": np.count_nonzero, "reduce_variance": np.var, "reduce_stdev": np.std,
        "reduce_logsumexp": special.logsumexp, "reduce_norm1": lambda x, **how: np.sum(abs(x), **how),
        "reduce_sqnorm": lambda x, **how: np.sum(x * x, **how),
        "reduce_norm2": lambda x, **how: np.sum(x * x, **how) ** 0.5,
    }  # fmt: skip
    for (op, function), axes, keep in itertools.product(reductions.items(), [None, (0,), (-1,), (0, 2)], [False, True]):
        yield op, [x], {"axes": axes, "keep_dims": keep}, function(x, axis=axes, keepdims=keep)
    yield "reduce_sum", [x], {"axes": []}, x
    yield "reduce_sum", [x[:0]], {}, 0.0
    yield "reduce_prod", [x], {"axes": 1}, x.prod(1)
    yield "reduce_variance", [x], {"axes": 1, "bias_corrected": True}, x.var(1, ddof=1)
    for axis in (None, 0, 2):
        yield "argmax", [x], {"axes": axis}, x.argmax(axis)
        yield "argmin", [x], {"axes": axis}, x.argmin(axis)
    yield "argmax", [np.array([1, np.nan, 9, np.nan])], {}, np.int64(1)
    yield "running_sum", [x], {"axis": 1}, x.cumsum(1)
    yield "cumsum", [x], {"axis": 2, "reverse": True, "exclusive": True}, x[..., ::-1].cumsum(2)[..., ::-1] - x

    yield "softmax", [x], {"axis": 1}, special.softmax(x, 1)
    yield "softmax", [np.array([1000.0, 1000, -np.inf])], {}, np.array([0.5, 0.5, 0])
    yield "log_softmax", [x], {}, special.log_softmax(x, -1)
    yield "log_softmax", [np.array([3.0, 3, -np.inf])], {}, np.array([-np.log(2), -np.log(2), -np.inf])
    deviation, gain, bias = x - x.mean(-1, keepdims=True), normal(70), normal(70)
    yield "normalize", [x], {"axes": -1, "epsilon": 0.1}, deviation / np.sqrt(x.var(-1, keepdims=True) + 0.1)
    standard = deviation / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    yield "layer_normalization", [x, gain, bias], {}, standard * gain + bias
    yield "rms_normalization", [x, gain], {"axis": 1}, x / np.sqrt((x * x).mean((1, 2), keepdims=True) + 1e-5) * gain
    yield (
        "layer_norm",
        [x, gain, bias],
        {"axes": 2, "channels_first": False},
        deviation / x.std(-1, keepdims=True) * gain + bias,
    )
    yield (
        "batchnorm",
        [x, bias, gain**2, gain, bias],
        {"epsilon": 0.1},
        (x - bias) / np.sqrt(gain**2 + 0.1) * gain + bias,
    )


def shape_cases():
    x = normal(4, 1, 6)
    indices = np.array([[5, 0], [-1, 2]])
    yield "reshape", [x], {"shape": [3, -1]}, x.reshape(3, -1)
    yield "reshape", [x.T, np.array([8, 3])], {}, x.T.reshape(8, 3)
    yield "permute", [x], {"axes": [2, 0, 1]}, x.transpose(2, 0, 1)
    yield "broadcast_to", [x], {"shape": [2, 4, 3, 6]}, np.broadcast_to(x, [2, 4, 3, 6])
    yield "narrow", [x], {"axis": 2, "start": 4, "count": 3, "step": -2}, x[..., 4::-2]
    yield "slice", [x], {"begin": [1, 0, 2], "size": [2, 1, -1]}, x[1:3, :, 2:]
    masks = {"ellipsis_mask": 2, "new_axis_mask": 4, "shrink_axis_mask": 1, "end_mask": 8}
    yield "strided_slice", [x, [-1, 0, 0, 99], [0, 0, 0, 0], [1, 1, 1, -4]], masks, x[-1, ..., None, 99::-4]
    yield "tile", [x], {"repeats": [2, 3, 1]}, np.tile(x, [2, 3, 1])
    for number, mode in enumerate(["constant", "reflect", "symmetric"]):
        yield "pad", [x, [[1, 3], [0, 0], [2, 0]]], {"mode": number}, np.pad(x, [[1, 3], [0, 0], [2, 0]], mode)
    yield "range", [], {"start": 2**60 + 9, "limit": 2**60, "step": -4}, np.arange(2**60 + 9, 2**60, -4)
    yield "range", [], {"start": 1, "limit": 2.1, "step": 0.25}, np.arange(1, 2.1, 0.25, np.float32)
    yield "identity", [x], {}, x
    yield "contiguous", [x.T], {}, x.T
    yield "expand_dims", [x, -1], {}, x[..., None]
    yield "squeeze", [x], {}, x.squeeze()
    yield "squeeze", [np.ones([1, 2, 1])], {"axes": [0, 1]}, np.ones([2, 1])
    yield "reverse", [x], {"axes": [0, 2]}, x[::-1, :, ::-1]
    yield "take", [x, indices], {"axis": 2}, x.take(indices, 2)
    yield "gather", [x, np.array([2])], {}, x[[2]]
    yield "searchsorted", [np.arange(5.0), np.array([-1, 0, 2.5, 4])], {}, np.array([0, 1, 3, 5])
    yield "nonzero", [x > 0], {}, np.argwhere(x > 0)
    yield "concat", [x, x[:0], x[:2]], {}, np.concatenate([x, x[:2]])
    yield "stack", [x, -x], {"axis": -2}, np.stack([x, -x], -2)
    yield "unstack", [x], {"axis": 2}, list(np.moveaxis(x, 2, 0))
    yield "split", [x], {"axis": 2, "count": 3}, np.split(x, 3, 2)
    yield "fill", [], {"shape": [2, 3], "value": 2**60 + 1, "dtype": "int64"}, np.full([2, 3], 2**60 + 1)
    yield "zeros_as", [x], {}, np.zeros_like(x)
    yield "ones_as", [x], {"dtype": "uint8"}, np.ones_like(x, np.uint8)
    yield "number_beside", [np.uint8([1]), np.int16([1])], {"value": 300}, np.int16(300)
    yield "iota", [], {"count": 2000}, np.arange(2000)
    yield "integer_list", [], {"values": [3, -4]}, np.array([3, -4])
    yield "shape_of", [x], {}, np.array(x.shape)
    yield "size", [x], {}, np.int64(24)
    yield "rank", [x], {}, np.int32(3)
    yield "lin_space", [], {"start": -1, "stop": 2, "count": 7, "dtype": "float64"}, np.linspace(-1, 2, 7)
    yield "linspace_random", [], {"shape": [7], "low": -1, "high": 2, "dtype": "float64"}, np.linspace(-1, 2, 7)
    yield "linspace_random", [], {"shape": [2, 2], "low": 1, "step": 3, "dtype": "int8"}, np.int8([[1, 4], [7, 10]])


def updated(combine, x, places, updates):
    result = x.copy()
    combine.at(result, places, updates)
    return result


def indexing_cases():
    x, updates = normal(3, 5, 40).round(1), normal(3, 7, 40)
    indices = random.integers(-5, 5, [3, 7, 40])
    elements = (np.arange(3)[:, None, None], indices, np.arange(40))
    coordinates = random.integers(-3, 3, [3, 7, 2])
    pairs = (coordinates[..., 0], coordinates[..., 1])
    yield "take_along_axis", [x, indices], {"axis": 1}, np.take_along_axis(x, indices, 1)
    yield "gather_nd", [x, coordinates], {}, x[pairs]
    yield "gather_nd", [x, coordinates], {"batch_axes": 1}, x[np.arange(3)[:, None], *pairs]
    for name, combine in {"add": np.add, "multiply": np.multiply, "max": np.maximum, "min": np.minimum}.items():
        rows = indices[0, :, 0]
        yield "put", [x, rows, updates], {"axis": 1, "combine": name}, updated(combine, x, (slice(None), rows), updates)
        yield (
            "put_along_axis",
            [x, indices, updates],
            {"axis": 1, "combine": name},
            updated(combine, x, elements, updates),
        )
        yield "put_nd", [x, coordinates, updates], {"combine": name}, updated(combine, x, pairs, updates)
    yield "put", [np.zeros(3), np.array([2, 0, -1]), np.array([1.0, 2, 3])], {}, np.array([2.0, 0, 3])

    descending = np.argsort(-x, 1, kind="stable")[:, :2]
    yield "argsort", [x], {}, np.argsort(x, kind="stable")
    yield "argsort", [np.array([1, np.nan, -np.inf, 1])], {"descending": True, "count": 3}, np.array([1, 0, 3])
    yield "top_k", [x], {"k": 2, "axis": 1}, [np.take_along_axis(x, descending, 1), descending]

    places = np.array([-0.5, 0, 0.25, 17.75, 39, 41])
    yield "resample", [x, places], {}, np.apply_along_axis(lambda row: np.interp(places, np.arange(40), row), 2, x)
    # With this coefficient, Keys' kernel is exact for a parabola.
    cubic = {"filter": "cubic", "cubic_coefficient": -0.5}
    yield "resample", [np.arange(9.0) ** 2, np.array([1.25, 4.5, 6])], cubic, np.array([1.25, 4.5, 6]) ** 2


def correlate(x, weights, stride=1, padding=(0, 0), dilation=1, groups=1):
    """Over [batch, channels, spatial...], with [filters, channels, window...]."""
    axes = x.ndim - 2
    dilated = np.zeros([*weights.shape[:2], *((np.array(weights.shape[2:]) - 1) * dilation + 1)])
    dilated[(..., *[slice(None, None, dilation)] * axes)] = weights
    parts = np.split(np.pad(x, [(0, 0), (0, 0), *[padding] * axes]), groups, 1)
    planes = [
        signal.correlate(parts[i * groups // len(weights)], each[None], "valid") for i, each in enumerate(dilated)
    ]
    return np.concatenate(planes, 1)[(..., *[slice(None, None, stride)] * axes)]


def pool(reduce, x, window, stride=1, padding=(0, 0), filler=np.nan):
    axes = tuple(range(2, x.ndim))
    padded = np.pad(x, [(0, 0), (0, 0), *[padding] * len(axes)], constant_values=filler)
    windows = np.lib.stride_tricks.sliding_window_view(padded, [window] * len(axes), axes)
    return reduce(windows, tuple(range(-len(axes), 0)))[(..., *[slice(None, None, stride)] * len(axes))]


def window_cases():
    for axes in (1, 2, 3, 4):
        x, weights, bias = normal(2, 4, *[6] * axes), normal(6, 2, *[2] * axes), normal(6)
        sides = {"strides": 2, "pads_before": 1, "pads_after": 0}
        expected = correlate(x, weights, 2, (1, 0), 2, 2) + bias.reshape(-1, *[1] * axes)
        yield "convolution", [x, weights, bias], {"groups": 2, "dilations": 2, **sides}, expected
        yield "max_pool", [x], {"window": 3, **sides}, pool(np.nanmax, x, 3, 2, (1, 0))
        yield "average_pool", [x], {"window": 3, **sides}, pool(np.nanmean, x, 3, 2, (1, 0))
        yield "average_pool", [x], {"window": 3, "count_padding": True, **sides}, pool(np.mean, x, 3, 2, (1, 0), 0)

    x, weights, bias = normal(2, 4, 5, 6), normal(4, 3, 3, 2), normal(6)
    spaced = np.zeros([2, 4, 9, 11])
    spaced[..., ::2, ::2] = x
    flipped = weights.reshape(2, 2, 3, 3, 2).swapaxes(1, 2).reshape(6, 2, 3, 2)[..., ::-1, ::-1]
    expected = correlate(spaced, flipped, 1, (2, 2), 1, 2)[..., 1:, 2:-1] + bias[:, None, None]
    yield "transposed_convolution", [x, weights, bias], {"strides": 2, "groups": 2, "pads_before": 1}, expected

    extremes = np.array([[[1, np.nan, np.nan, 1, -np.inf, -np.inf, np.inf, 1]]])
    yield "max_pool", [extremes], {"window": 2, "strides": 2}, pool(np.max, extremes, 2, 2)

    same = {"strides": 2, "padding_mode": 1}
    for axes, convolution, suffix in [(2, "conv2d", "2d"), (3, "conv3dnew", "3dnew")]:
        x, weights = normal(2, 4, *[6] * axes), normal(5, 4, *[3] * axes)
        last, expected = np.moveaxis(x, 1, -1), correlate(x, weights, 2, (0, 1))
        yield convolution, [x, np.moveaxis(weights, [0, 1], [-1, -2])], same, expected
        yield (
            convolution,
            [last, weights],
            {"channels_last": True, "weights_format": 1, **same},
            np.moveaxis(expected, 1, -1),
        )
        yield (
            convolution,
            [x, np.moveaxis(weights, 1, -1)],
            {"padding": 2, "weights_format": 2},
            correlate(x, weights, 1, (2, 2)),
        )
        yield f"maxpool{suffix}", [x], {"window": 3, **same}, pool(np.nanmax, x, 3, 2, (0, 1))
        yield f"avgpool{suffix}", [x], {"window": 3, "padding": 1}, pool(np.nanmean, x, 3, 1, (1, 1))
    x, weights = normal(2, 4, 6, 6), normal(3, 3, 4, 2)
    yield (
        "depthwise_conv2d",
        [x, weights],
        {},
        correlate(x, weights.transpose(2, 3, 0, 1).reshape(8, 1, 3, 3), groups=4),
    )


def lstm(x, input_weights, recurrent_weights, bias, output, cell, peepholes):
    """One example, forward. Gives each step's output, and the last cell."""
    outputs = []
    for step in x:
        enter, forget, candidate, leave = np.split(step @ input_weights + output @ recurrent_weights + bias, 4)
        peeps = np.split(peepholes, 3)
        kept = special.expit(forget + peeps[1] * cell) * cell
        cell = (kept + special.expit(enter + peeps[0] * cell) * np.tanh(candidate)).clip(-0.8, 0.8)
        output = special.expit(leave + peeps[2] * cell) * np.tanh(cell)
        outputs.append(output)
    return np.array(outputs), cell


def layer_cases():
    a, b = normal(3, 1, 5, 9), normal(2, 9, 4)
    yield "matrix_product", [a, b], {}, a @ b
    yield "matmul", [a[0, 0].T, b], {"transpose_a": True, "transpose_result": True, "alpha": 3}, 3 * (a[0, 0] @ b).mT
    yield "matmul", [a, b[0, :, 0]], {}, a @ b[0, :, 0]

    for equation, arrays in [
        ("...ij,bjk->kb...", [a[:, 0], b]),
        ("iji", [a[:, 0, :, :3]]),
        ("ij,j,k->ki", [a[0, 0], b[0, :, 0], b[0, 0]]),
    ]:
        yield "einsum", arrays, {"equation": equation}, np.einsum(equation, *arrays)

    q, k, v, mask = normal(2, 5, 8), normal(2, 7, 8), normal(2, 7, 8), between(0, 1, 2, 7) > 0.3
    weights = special.softmax(np.where(mask[:, None], q @ k.mT / 8**0.5, -np.inf), -1)
    yield "attention", [q, k, v], {"scale": 0.5}, special.softmax(q @ k.mT / 2, -1) @ v
    yield "dot_product_attention", [q.mT, k.mT, v.mT, mask], {"with_weights": True}, [(weights @ v).mT, weights.mT]
    projections, joiner = normal(3, 4, 3, 8), normal(12, 6)
    queries, keys, values = (
        np.einsum("hpf,btf->bhtp", each, x) for each, x in zip(projections, (q, k, v), strict=True)
    )
    heads = special.softmax(queries @ keys.mT / 3**0.5, -1) @ values
    expected = np.einsum("bhtp,hpo->bot", heads, joiner.reshape(4, 3, 6))
    yield "multi_head_dot_product_attention", [q.mT, k.mT, v.mT, *projections, joiner], {}, expected

    x, lengths = normal(2, 5, 6), np.array([5, 3])
    wx, wr, bias, first, cell, peeps = (
        normal(2, 6, 12),
        normal(2, 3, 12),
        normal(2, 12),
        normal(2, 2, 3),
        normal(2, 2, 3),
        normal(2, 9),
    )
    outputs, cells = np.zeros([2, 5, 2, 3]), np.zeros([2, 2, 3])
    for side, example in itertools.product(range(2), range(2)):
        steps = np.arange(lengths[example])[:: 1 - 2 * side]
        state = first[side, example], cell[side, example]
        outputs[example, steps, side], cells[side, example] = lstm(
            x[example, steps], wx[side], wr[side], bias[side], *state, peeps[side]
        )
    settings = {"data_format": 1, "direction": 3, "cell_clip": 0.8, "return_last_cell": True}
    yield "lstmLayer", [x, wx, wr, bias, lengths, first, cell, peeps], settings, [outputs.reshape(2, 5, 6), cells]

    p, labels, weights = between(0.1, 0.9, 4, 6), between(0, 1, 4, 6), np.array([[2], [0], [0.5], [1]])
    losses = {
        "mean_sqerr_loss": (p - labels) ** 2,
        "absolute_difference_loss": abs(p - labels),
        "log_loss": -labels * np.log(p + 1e-7) - (1 - labels) * np.log(1 - p + 1e-7),
    }
    for op, loss in losses.items():
        total = (loss * weights).sum()
        for reduction, expected in enumerate([loss * weights, total, total / 21, total / 18]):
            yield op, [p, weights, labels], {"reduction": reduction}, expected
    expected = -((0.7 * labels + 0.05) * special.log_softmax(p, 1)).sum(1) * weights[:, 0]
    yield "softmax_cross_entropy_loss", [p, weights[:, 0], labels], {"reduction": 0, "label_smoothing": 0.3}, expected


CASES = [
    *elementwise_cases(),
    *reduction_cases(),
    *shape_cases(),
    *indexing_cases(),
    *window_cases(),
    *layer_cases(),
]
