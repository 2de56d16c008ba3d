"""Quantisation, and what DL4J needs for sharing gradients, t-SNE and word2vec."""

import numpy as np
from scipy import sparse, special

from .core import between, normal


def quantization_cases():
    x = np.arange(-12, 12).reshape(8, 3) / 3 + 0.01
    steps = np.array([0.5, 0.25, 1])
    yield "fake_quant_with_min_max_vars", [x], {"low": -1.1, "high": 2.4, "bits": 3}, (x * 2).round().clip(-2, 5) / 2
    yield (
        "fake_quant_with_min_max_vars_per_channel",
        [x, -2 * steps, 4 * steps],
        {"bits": 3, "narrow": True},
        (x / steps).round().clip(-2, 4) * steps,
    )


def compression_cases():
    """The encodings are those of ND4J 1.0.0-M2.1."""
    half = np.float32(0.5).view(np.int32)
    x, steps = np.array([0.1, -0.7, 0.9, 0, 2, 0.6]), np.array([0, -0.5, 0.5, 0, 0.5, 0.5])
    encoded = np.int32([4, 6, half, 0, -2, 3, 5, 6])
    yield "encode_threshold", [x], {"threshold": 0.5}, [x - steps, encoded]
    yield "decode_threshold", [x, encoded], {}, x + steps
    x, steps = np.array([0.1, -0.7, 0.9, -0.3, 2, 0.3]), np.array([0, -0.5, 0.5, -0.25, 0.5, 0])
    encoded = np.int32([6, 6, half, 1, 655382])
    yield "encode_bitmap", [x], {"threshold": 0.5}, [x - steps, encoded, np.int32(4)]
    yield "decode_bitmap", [x, encoded], {}, x + steps


def tsne_cases():
    gains, gradient, step = between(0, 1, 9), normal(9), normal(9)
    yield (
        "barnes_gains",
        [gains, gradient, step],
        {},
        np.where(gradient * step < 0, gains + 0.2, gains * 0.8).clip(0.01),
    )
    matrix, points = sparse.csr_array([[0, 1.0, 2], [3, 0, 0], [0, 4, 0]]), normal(3, 2)
    arrays, gaps = [matrix.indptr, matrix.indices, matrix.data], points[:, None] - points
    pulls = gaps * (matrix.toarray() / (1 + (gaps**2).sum(2)))[..., None]
    yield "barnes_edge_forces", [*arrays, points], {}, pulls.sum(1)
    mean = (matrix + matrix.T) / 2
    yield "barnes_symmetrized", arrays, {}, [mean.indptr[None], mean.indices[None], mean.data[None]]
    ones = np.ones(2)
    for point in ([1, -0.5], [1.5, 0]):
        yield "cell_contains", [0 * ones, ones, np.array(point)], {}, (np.abs(point) <= 1).all()
    yield "knn_mindistance", [np.array([0.0, 5]), ones, 2 * ones], {}, np.hypot(1, 3)


def word2vec_cases():
    syn0, syn1, negative = between(-0.5, 0.5, 3, 8, 5)
    table, samples = special.expit(np.linspace(-6, 6, 1000, endpoint=False)), np.arange(8.0).repeat(3)
    path, codes, rate, seed, positive = np.int32([2, 5]), np.int8([0, 1]), np.float64(0.1), np.int64(119), np.int32(6)
    others, state = [], int(seed)
    for _ in range(2):
        state = (state * 25214903917 + 11) % 2**64
        others.append(int(samples[abs(int(np.uint64(state).view(np.int64)) >> 16) % len(samples)]))

    def learn(word):
        tables, errors = [syn1.copy(), negative.copy()], 0
        rows = [(0, row, 1 - code) for row, code in zip(path, codes, strict=True)]
        for which, row, label in [*rows, (1, positive, 1), *((1, each, 0) for each in others if each != positive)]:
            step = (label - table[int((word @ tables[which][row] + 6) / 12 * 1000)]) * rate
            errors = errors + step * tables[which][row]
            tables[which][row] += step * word
        return errors, tables

    nothing, target, context = np.zeros(0, np.int32), np.int32(1), np.int32([0, 3, 7])
    before, after = [target, positive, path, codes], [table, samples, rate, seed]
    errors, tables = learn(syn0[target])
    trained = syn0 + np.outer(np.arange(8) == target, errors)
    yield (
        "skipgram",
        [*before, syn0, syn1, negative, *after, nothing],
        {"negatives": 2},
        [*before, trained, *tables, *after, nothing],
    )
    errors, tables = learn(syn0[context].mean(0))
    trained = syn0 + np.outer(np.isin(range(8), [0, 7]), errors)
    before, after = [target, positive, context, path, codes], [*after, np.int32(0), np.int32([0, 1, 0]), nothing]
    yield "cbow", [*before, syn0, syn1, negative, *after], {"negatives": 2}, [*before, trained, *tables, *after]


def cases():
    for family in (quantization_cases, compression_cases, tsne_cases, word2vec_cases):
        yield from family()
