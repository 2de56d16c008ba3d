"""CNTK's Matrix, written index by index from its definitions."""

import itertools

import numpy as np
from scipy.special import expit, log_expit, logsumexp

from .core import between, normal, random

product = itertools.product


def log_add(a, b):
    high, low = max(a, b), min(a, b)
    if low - high < -9.2103:
        return -1e11 if high < -5e9 else high
    return np.logaddexp(a, b)


def cell_cases():
    x = np.array([-2, -1e-31, 0, 1e-40, 1e-31, 3])
    divisors = np.array([-2, -1e-30, 1e-30, 1e-30, 1e-30, 3])
    yield "guarded_reciprocal", [x], {}, 1 / divisors
    yield "guarded_divide", [np.full(6, 1e-30), x], {}, 1e-30 / divisors
    yield "guarded_sqrt", [x], {}, np.sqrt(np.maximum(x, 0))
    yield "guarded_log", [x], {}, np.array([-85.1] * 4 + [np.log(1e-31), np.log(3)])
    yield "guarded_log10", [np.array([1e-38, 1e-3, 5])], {}, np.array([-37, -3, np.log10(5)])
    a, b = np.array([0, 1, -20, -6e9, -1e11]), np.array([0.5, -9, 3, -1e11, 2])
    yield "log_add", [a, b], {}, np.vectorize(log_add)(a, b)
    terms, total = np.array([[0, -10, -10], [0, 12, 1.0]]), -1e11
    for term in terms.ravel("F"):
        total = log_add(total, term)
    yield "log_add_sum", [terms], {}, np.float64(total)

    x = normal(4, 9)
    yield "soft_threshold", [x], {"threshold": 0.5}, np.sign(x) * np.maximum(abs(x) - 0.5, 0)
    yield "hard_threshold", [x], {"threshold": 0.5}, x * (abs(x) >= 0.5)
    yield "truncate_at", [x], {"threshold": -0.5}, np.clip(x, -0.5, 0.5)
    yield "truncate_at", [x], {"threshold": -0.5, "side": "bottom"}, np.maximum(x, -0.5)
    yield "truncate_at", [x], {"threshold": -0.5, "side": "top"}, np.minimum(x, -0.5)
    yield "truncate_at", [x], {"threshold": np.inf, "side": "bottom"}, x
    error, labels, outputs, posteriors = normal(4, 3, 5)
    expected = error - 2 * (labels - 0.75 * outputs - 0.25 * posteriors)
    yield "sequence_error", [error, labels, outputs, posteriors], {"alpha": 2, "smoothing": 0.25}, expected


def tensor_cases():
    a, b, c = np.round(2 * normal(3, 4, 5)) / 2, np.round(normal(4, 1)), between(1, 2, 5)
    b[:3, 0] = -1, 0, 1
    unary = {
        "copy": a, "negate": -a, "not": a == 0, "abs": abs(a), "sigmoid": expit(a), "tanh": np.tanh(a),
        "square": a * a, "sqrt": np.sqrt(a.clip(0)), "log": np.where(a > 0, np.log(a.clip(1e-9)), -85.1),
        "exp": np.exp(a), "relu": a.clip(0), "cos": np.cos(a),
    }  # fmt: skip
    binary = {
        "add": a + b, "subtract": a - b, "multiply": a * b, "divide": a / np.where(b == 0, -1e-30, b),
        "log_add": np.logaddexp(a, b), "max": np.maximum(a, b), "min": np.minimum(a, b), "equal": a == b,
        "not_equal": a != b, "less": a < b, "less_equal": a <= b, "greater": a > b, "greater_equal": a >= b,
        "and": np.logical_and(a, b), "or": np.logical_or(a, b), "xor": np.logical_xor(a, b),
        "squared_difference": (a - b) ** 2, "mask_negative": a * (b >= 0), "times_sigmoid_slope": a * b * (1 - b),
        "times_tanh_slope": a * (1 - b * b), "times_relu_slope": a * (b > 0), "times_log_slope": a * np.exp(-b),
        "times_cos_slope": -a * np.sin(b), "times_abs_slope": a * np.sign(b),
    }  # fmt: skip
    ternary = {"select": np.where(a, b, c), "clip": np.clip(a, b, c)}
    for count, functions in enumerate([unary, binary, ternary], 1):
        for name, expected in functions.items():
            yield "tensor_op", [a, b, c][:count], {"function": name}, expected.astype(float)
    settings = {"function": "multiply", "axes": [0, 2], "keep_dims": True, "alpha": 0.5}
    yield "tensor_op", [a, b], settings, 0.5 * (a * b).sum((0, 2), keepdims=True)


def optimizer_cases():
    g, v, a = normal(3, 4), normal(3, 4), between(0.5, 2, 3, 4)
    velocity = 0.9 * v + 0.1 * 0.3 * g
    yield "cntk_momentum", [g, v], {"rate": 0.3}, [velocity, velocity]
    yield "cntk_momentum", [g, v], {"rate": 0.3, "nesterov": True}, [0.9 * velocity + 0.1 * 0.3 * g, velocity]
    multiplier = 1 / np.sqrt(a + g * g + 1e-16)
    yield "cntk_adagrad", [g, a], {}, [g * multiplier, a + g * g, multiplier.mean()]

    keep, small = np.exp(-4096 / 720000), np.array([[0, 1e-9, 1, 1]] * 3)
    frames, squares = keep * 50 + (1 - keep) * 4096, keep * a * small + (1 - keep) * (g * small) ** 2
    scaled = g * small * np.minimum(10, 0.0025 * np.sqrt(frames) / np.sqrt(squares + (squares == 0)))
    state, smoothed = [g * small, a * small, v, np.float64(50)], 0.5 * v + 0.5 * scaled
    yield "cntk_fs_adagrad", state, {"samples": 4096, "rate": 3}, [3 * scaled, squares, v, frames]
    settings = {"samples": 4096, "rate": 3, "momentum": 0.5}
    yield "cntk_fs_adagrad", state, settings, [3 * smoothed, squares, smoothed, frames]

    given, squares, signs, sizes = [], g * g, 0, 0.02
    for gradient in (g, v):
        squares = 0.9 * squares + 0.1 * gradient**2
        sizes = np.where(signs * np.sign(gradient) > 0, np.minimum(sizes * 1.2, 0.017), np.maximum(sizes * 0.75, 0.012))
        multiplier, signs = sizes / np.sqrt(squares + 1e-6), np.sign(gradient)
        settings = {"decay": 0.9, "largest": 0.017, "smallest": 0.012}
        expected = [gradient * multiplier, squares, signs, sizes, multiplier.mean()]
        yield "cntk_rms_prop", [gradient, *given], settings, expected
        given = expected[1:4]


def by_column(function, *matrices):
    return np.column_stack([function(*columns) for columns in zip(*(each.T for each in matrices), strict=True)])


def column_cases():
    a, b, x = normal(3, 5), normal(2, 5), normal(6, 5)
    yield "khatri_rao", [a, b], {}, by_column(np.kron, b, a)
    yield "column_reshape_product", [x, b], {}, by_column(lambda g, b: g.reshape(3, 2, order="F") @ b, x, b)
    expected = by_column(lambda g, a: g.reshape(3, 2, order="F").T @ a, x, a)
    yield "column_reshape_product", [x, a], {"transpose": True}, expected
    yield "fold_rows", [x], {"repeats": 3}, x.reshape(2, 3, 5, order="F").sum(1)
    wide = normal(24, 10)
    shuffled = wide.reshape(2, 3, 2, 4, 5, order="F").transpose(0, 3, 2, 1, 4).reshape(24, 10, order="F")
    yield "tensor_shuffle", [wide], {"sizes": [2, 3, 2, 4, 5], "scale": 2}, 2 * shuffled

    other = normal(3, 5)
    products = [[a[:, j] @ other[:, (j + offset) % 5] for j in range(5)] for offset in (0, 3, 4, 5)]
    yield "shifted_inner_products", [a, other], {"shift": 3, "negatives": 3}, np.array(products)
    yield "shifted_product", [b[:1], a], {"shift": 7}, b[:1] * np.roll(a, -7, 1)
    yield "shifted_product", [b[:1], a], {"shift": 2, "shift_row": True}, np.roll(b[:1], -2, 1) * a
    settings = {"shift": 2, "positives": 2, "negatives": 2}
    yield "stack_shifted", [a], settings, np.vstack([a, a, np.roll(a, -2, 1), np.roll(a, -3, 1)])
    folded = x[:2] + np.roll(x[2:4], 2, 1) + np.roll(x[4:], 3, 1)
    yield "fold_shifted", [x], {"shift": 2, "negatives": 2}, folded
    for shift in (2, -1, 0, 9):
        yield "shift_columns", [a], {"shift": shift}, a @ np.eye(5, k=shift)

    guesses = np.array([[1.0, 2, 3], [2, 0, 4]])
    yield "count_differences", [guesses, np.full([2, 3], 2.0)], {}, np.int64(4)
    yield "count_differences", [np.array([[2.0, 2, 2]]), guesses], {"search": True}, np.int64(1)
    yield "mask_columns", [a, np.int8([[1, 0, 2, 1, 1]])], {"value": 7}, np.where([1, 0, 0, 1, 1], a, 7)
    labels = np.array([[1, 0, 0, 0.95, 1], [0, 1, 0.5, 1, 1]])
    posteriors = np.array([[0.1, 0.1, 0.1, 0.9, 0.2], [0.9, 0.9, 0.1, 0.1, 0.9]])
    yield "drop_frames", [a, labels, posteriors], {"threshold": 0.5}, a * [0, 1, 1, 1, 0]


def nce_cases():
    hidden, embedding, bias, samples = normal(3, 4), normal(3, 5), normal(5), between(0.5, 3, 6, 4)
    words = samples[::2] = random.integers(0, 5, [3, 4])
    samples[1] *= -1
    loss, residuals, gradients = 0, np.zeros([3, 4]), [0 * hidden, 0 * embedding, 0 * bias]
    for i, t in product(range(3), range(4)):
        word, noise = words[i, t], samples[1, t] if i == 0 else -samples[2 * i + 1, t]
        z = bias[word] + hidden[:, t] @ embedding[:, word] - np.log(2) - noise
        loss -= log_expit(z if i == 0 else -z)
        residuals[i, t] = (i == 0) - expit(z)
        gradients[0][:, t] -= residuals[i, t] * embedding[:, word]
        gradients[1][:, word] -= residuals[i, t] * hidden[:, t]
        gradients[2][word] -= residuals[i, t]
    yield "nce_loss", [hidden, embedding, bias, samples], {}, [loss, residuals]
    yield "nce_gradients", [hidden, embedding, residuals, samples], {}, gradients
    scores = hidden.T @ embedding + bias
    expected = -scores[range(4), words[0]].sum()
    yield "nce_evaluation", [hidden, embedding, bias, -samples], {}, expected
    yield "softmax_sum", [scores, samples], {}, expected


def crf_cases():
    """By listing every path, so that nothing here shares the recursions."""
    scores, transitions, truth = normal(3, 4), normal(3, 3), (2, 0, 0, 1)

    def counts(path):
        return sum(np.outer(np.eye(3)[after], np.eye(3)[before]) for before, after in itertools.pairwise(path))

    def score(path):
        return (counts(path) * transitions).sum() + sum(scores[label, t] for t, label in enumerate(path[1:]))

    for start, settings in [(2, {}), (1, {"start": 1})]:
        paths = [[(start, *rest) for rest in product(range(3), repeat=t + 1)] for t in range(4)]
        chances = {path: np.exp(score(path) - logsumexp([score(each) for each in paths[3]])) for path in paths[3]}
        forward, posteriors = np.zeros([2, 3, 4])
        for label, t in product(range(3), range(4)):
            forward[label, t] = logsumexp([score(path) for path in paths[t] if path[-1] == label])
            posteriors[label, t] = np.log(sum(chance for path, chance in chances.items() if path[t + 1] == label))
        yield "crf_posteriors", [forward, transitions], {}, posteriors
        gradient = sum(chance * counts(path) for path, chance in chances.items()) - counts((start, *truth))
        yield "crf_transition_gradient", [forward, transitions, posteriors, np.eye(3)[:, truth]], settings, gradient


def window_cases():
    x, geometry = np.round(normal(40, 3)), {"image": [2, 4, 5], "window": [3, 2], "strides": [1, 2]}
    for padded, (top, left), (rows, columns) in [(True, (1, 1), (4, 3)), (False, (0, 0), (2, 2))]:
        packed, given, unpacked = np.zeros([12, 3 * rows * columns]), normal(12, 3 * rows * columns), 0 * x
        for c, r, q, n, i, j in product(*map(range, [2, 3, 2, 3, rows, columns])):
            down, across = i + r - top, 2 * j + q - left
            if 0 <= down < 4 and 0 <= across < 5:
                place, cell = (c * 6 + r + 3 * q, (n * columns + j) * rows + i), (c + 2 * (down + 4 * across), n)
                packed[place] = x[cell]
                unpacked[cell] += given[place]
        yield "pack_windows", [x], {**geometry, "padded": padded}, packed
        yield "unpack_windows", [given], {**geometry, "padded": padded}, unpacked

    largest, means, upstream, gradient = np.zeros([8, 3]), np.zeros([8, 3]), normal(8, 3), 0 * x
    for c, i, j, n in product(*map(range, [2, 2, 2, 3])):
        cells = [c + 2 * (i + r + 4 * (2 * j + q)) for r in range(3) for q in range(2)]
        place = c + 2 * (i + 2 * j), n
        largest[place], means[place] = x[cells, n].max(), x[cells, n].mean()
        gradient[cells, n] += upstream[place] * (x[cells, n] == largest[place])
    yield "column_max_pool", [x], geometry, largest
    yield "column_average_pool", [x], geometry, means
    yield "column_max_pool_gradient", [x, upstream], geometry, gradient

    filters, signals = normal(3, 6), normal(14, 2)
    for padded, channelwise in product([False, True], repeat=2):
        order = [i % 2 * 3 + i // 2 if channelwise else i for i in range(6)]
        longer = np.pad(signals, [(0, 6), (0, 0)])
        expected = np.vstack([filters[:, order] @ longer[4 * s : 4 * s + 6] for s in range(4 if padded else 3)])
        settings = {"channels": 2, "stride": 2, "padded": padded, "channelwise": channelwise}
        yield "column_convolution", [filters, signals], settings, expected


def product_cases():
    a, b, c = normal(3, 4), normal(5, 4), normal(3, 5)
    yield "multiply_and_add", [a, b, c], {"transpose_b": True, "alpha": 2, "beta": -1}, 2 * a @ b.T - c
    yield "scale_and_add", [c[:1], c], {"alpha": 2, "beta": 3}, 2 * c[:1] + 3 * c
    yield "to_dense", [c], {}, c


def shared_cases():
    """The families that ND4J's ops serve."""
    x = np.array([[1.0, 7, 0], [4, 7, -2], [4, 3, -1]])
    yield "ismax", [x], {"axes": [0]}, np.array([[0.0, 1, 1], [1, 0, 0], [0, 0, 0]])
    yield "top_k", [x], {"k": 2, "axis": 0}, [np.array([[4.0, 7, 0], [4, 7, -1]]), np.array([[1, 0, 0], [2, 1, 2]])]


def cases():
    families = [cell_cases, tensor_cases, optimizer_cases, column_cases, nce_cases, crf_cases, window_cases]
    for family in [*families, product_cases, shared_cases]:
        yield from family()
