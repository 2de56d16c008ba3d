"""Recurrent cells and layers."""

import itertools

import numpy as np
from scipy.special import expit, log_softmax

from .core import between, lstm, normal

TIME, BATCH, FEATURES, UNITS = 5, 3, 6, 4


def small(*shape):
    return between(-1, 1, *shape)


def over_time(step, steps, *state):
    """Each step gives the next state, and then its results."""
    results = []
    for each in steps:
        state, own = step(each, *state)
        results.append(own)
    return [np.array(each) for each in zip(*results, strict=True)]


def lstm_cases():
    x, (cell, output), bias = small(TIME, BATCH, FEATURES), small(2, BATCH, UNITS), small(4 * UNITS)
    weights, peepholes = small(FEATURES + UNITS, 4 * UNITS), small(3, UNITS)

    def block(x, old_cell, old_output):
        i, z, f, o = np.split(np.hstack([x, old_output]) @ weights + bias, 4, 1)
        i, z, f = expit(i + old_cell * peepholes[0]), np.tanh(z), expit(f + 0.7 + old_cell * peepholes[1])
        c = (z * i + old_cell * f).clip(-0.9, 0.9)
        o = expit(o + c * peepholes[2])
        return (c, o * np.tanh(c)), [i, c, f, o, z, np.tanh(c), o * np.tanh(c)]

    settings, rest = (
        {"peepholes": True, "forget_bias": 0.7, "cell_clip": 0.9},
        [cell, output, weights, *peepholes, bias],
    )
    yield "lstmBlockCell", [x[0], *rest], settings, block(x[0], cell, output)[1]
    for data_format, order in enumerate([(0, 1, 2), (1, 2, 0), (1, 0, 2)]):
        expected = [each.transpose(order) for each in over_time(block, x, cell, output)]
        yield (
            "lstmBlock",
            [np.int64(TIME), x.transpose(order), *rest],
            {**settings, "data_format": data_format},
            expected,
        )

    projection, recurrent, first = small(UNITS, 2), small(2, 4 * UNITS), small(BATCH, 2)

    def projected(x, old_output, old_cell):
        i, f, z, o = np.split(x @ weights[:FEATURES] + old_output @ recurrent + bias, 4, 1)
        c = expit(f + 0.7 + old_cell * peepholes[1]) * old_cell + expit(i + old_cell * peepholes[0]) * np.tanh(z)
        c = c.clip(-0.9, 0.9)
        h = (expit(o + c * peepholes[2]) * np.tanh(c) @ projection).clip(-0.3, 0.3)
        return (h, c), [h, c]

    settings = {**settings, "projection": True, "projection_clip": 0.3}
    rest = [first, cell, weights[:FEATURES], recurrent, peepholes.ravel(), projection, bias]
    yield "lstmCell", [x[0], *rest], settings, projected(x[0], first, cell)[1]
    yield "lstm", [x, *rest], settings, over_time(projected, x, first, cell)

    matrices = [weights[:FEATURES], weights[FEATURES:], bias]
    steps = [lstm(x[:1, each], *matrices, output[each], cell[each], peepholes.ravel()) for each in range(BATCH)]
    expected = [np.array([each[0][0] for each in steps]), np.array([each[1] for each in steps])]
    yield "lstmLayerCell", [x[0], *matrices, output, cell, peepholes.ravel()], {"cell_clip": 0.8}, expected


def gru_cases():
    x, state = small(TIME, BATCH, FEATURES), small(BATCH, UNITS)
    weights, bias = small(FEATURES + UNITS, 3 * UNITS), small(3 * UNITS)
    gates, own = np.split(weights, [2 * UNITS], 1)
    reset, update = np.split(expit(np.hstack([x[0], state]) @ gates + bias[: 2 * UNITS]), 2, 1)
    candidate = np.tanh(np.hstack([x[0], reset * state]) @ own + bias[2 * UNITS :])
    expected = [reset, update, candidate, update * state + (1 - update) * candidate]
    yield "gruCell", [x[0], state, gates, own, *np.split(bias, [2 * UNITS])], {}, expected

    def step(x, state):
        given, recurrent = np.split(x @ weights[:FEATURES] + bias, 3, 1), np.split(state @ weights[FEATURES:], 3, 1)
        reset, update = expit(given[0] + recurrent[0]), expit(given[1] + recurrent[1])
        state = update * state + (1 - update) * np.tanh(given[2] + reset * recurrent[2])
        return [state], [state]

    yield "gru", [x, state, weights[:FEATURES], weights[FEATURES:], bias], {}, over_time(step, x, state)[0]


def sru_cases():
    x, (first, mask), weights, bias = (
        small(TIME, BATCH, UNITS),
        small(2, BATCH, UNITS),
        small(UNITS, 3 * UNITS),
        small(2 * UNITS),
    )

    def step(x, cell, output_mask=1):
        candidate, forget, reset = np.split(x @ weights + np.append(np.zeros(UNITS), bias), 3, 1)
        cell = expit(forget) * cell + expit(-forget) * candidate
        return [cell], [expit(reset) * np.tanh(cell) * output_mask + expit(-reset) * x, cell]

    yield "sruCell", [x[0], first, weights, bias], {}, step(x[0], first)[1]
    expected = [each.transpose(1, 2, 0) for each in over_time(step, x * mask, first)]
    yield "sru", [x.transpose(1, 2, 0), weights.T, bias, first, mask], {}, expected
    forward, backward = (over_time(lambda x, cell: step(x, cell, mask), x[::way] * mask, first) for way in (1, -1))
    expected = [np.dstack([one[..., :2], other[::-1, :, 2:]]) for one, other in zip(forward, backward, strict=True)]
    yield "sru_bi", [x, weights.reshape(UNITS, 3, UNITS).mT.reshape(UNITS, -1), bias, first, mask], {}, expected


def plain_cases():
    x, lengths, firsts = small(TIME, BATCH, FEATURES), np.int32([5, 2, 3]), small(2, BATCH, UNITS)
    sides = [[small(FEATURES, UNITS), small(UNITS, UNITS), small(2 * UNITS)] for _ in range(2)]
    outputs, lasts = np.zeros([2, TIME, BATCH, UNITS]), firsts.copy()
    for side, example in np.ndindex(2, BATCH):
        given, recurrent, bias = sides[side]
        for time in range(lengths[example])[:: 1 - 2 * side]:
            total = x[time, example] @ given + lasts[side, example] @ recurrent + bias[:UNITS] + bias[UNITS:]
            outputs[side, time, example] = lasts[side, example] = np.tanh(total)
    one, both = [*sides[0], firsts[0], lengths], [*sides[0], *sides[1], *firsts, lengths]
    yield "static_rnn", [x, *one], {}, [outputs[0], lasts[0]]
    yield "dynamic_rnn", [x.swapaxes(0, 1), *one], {}, [outputs[0].swapaxes(0, 1), lasts[0]]
    yield "static_bidirectional_rnn", [x, *both], {}, [np.dstack(outputs), *lasts]
    yield "dynamic_bidirectional_rnn", [x, *both], {"time_major": True}, [*outputs, *lasts]


def decoding_cases():
    """A beam that holds every prefix finds what summing over every path does."""
    logits, totals = normal(1, 4, 3), {}
    for path in itertools.product(range(3), repeat=4):
        labels = tuple(label for label, _ in itertools.groupby(path) if label != 0)
        totals[labels] = np.logaddexp(totals.get(labels, -np.inf), log_softmax(logits[0], 1)[range(4), path].sum())
    best = sorted(totals, key=totals.get, reverse=True)[:3]
    expected = [
        np.int32([[(*each, 0, 0, 0, 0)[:4] for each in best]]),
        np.array([list(map(totals.get, best))]),
        np.int32([list(map(len, best))]),
    ]
    yield "ctc_beam", [logits, np.int32([4])], {"blank": 0, "width": 40, "count": 3, "normalize": True}, expected


def cases():
    for family in (lstm_cases, gru_cases, sru_cases, plain_cases, decoding_cases):
        yield from family()
