"""Small functions of x [3, 4] and w [4, 4], each of which runs on NumPy's arrays and builds a graph from symbols."""

import numpy as np

import ndgraph
from ndgraph import ops

random = np.random.default_rng(4)
X, W = random.uniform(0.2, 1, [3, 4]), random.uniform(-0.6, 0.6, [4, 4])


class OnArrays:
    tanh, total = np.tanh, np.sum

    @staticmethod
    def cond(condition, if_true, if_false):
        return if_true() if condition else if_false()

    @staticmethod
    def while_loop(condition, body, values):
        while condition(*values):
            values = body(*values)
        return values


class OnSymbols(ndgraph.Builder):
    tanh, total = staticmethod(ops.tanh), staticmethod(ops.reduce_sum)


def fork(f, x, w):
    h = x @ w + w[0]
    return h @ w + h * x[:, :1]


def branch(f, x, w):
    return f.cond(f.total(x) > 0, lambda: f.tanh(x @ w), lambda: x * 2)


def branch_of_two_results(f, x, w):
    def shared():
        h = f.tanh(x @ w)
        return h * 2, h * h

    a, b = f.cond(f.total(x) > 0, shared, lambda: (x, x))
    return a * b + f.cond(f.total(x) < 0, lambda: a, lambda: x * x)


def nested_branches(f, x, w):
    is_positive = f.total(x) > 0
    inner = lambda: f.cond(f.total(w * w) > 100, lambda: x - 1, lambda: f.cond(is_positive, lambda: x @ w, lambda: -x))  # noqa: E731
    return f.cond(is_positive, inner, lambda: x * x)


def loop(f, x, w, steps=3):
    return f.while_loop(lambda i, h: i < steps, lambda i, h: (i + 1, f.tanh(h @ w) + x), [0, x])[1]


def loop_of_no_steps(f, x, w):
    return loop(f, x, w, 0) * w[0]


def loop_until_small(f, x, w):
    return f.while_loop(lambda h, last: f.total(h * h) > 0.05, lambda h, last: (h * 0.5 * w[1], x), [x, x * x])[0] + x


def nested_loops(f, x, w):
    def outer(i, h):
        scaled = h * 0.5
        return i + 1, f.while_loop(lambda j, g: j <= i, lambda j, g: (j + 1, f.tanh(g @ w) * scaled), [0, h])[1] + x

    return f.while_loop(lambda i, h: i < 3, outer, [0, x])[1]


def branch_in_loop(f, x, w):
    def body(i, h):
        return i + 1, f.cond(i > 1, lambda: h @ w, lambda: h * x)

    return f.while_loop(lambda i, h: i < 4, body, [0, x])[1]


def loop_in_branch(f, x, w):
    return f.cond(f.total(x) > 0, lambda: loop(f, x, w), lambda: x)


PROGRAMS = [fork, branch, branch_of_two_results, nested_branches, loop, loop_of_no_steps, loop_until_small,
            nested_loops, branch_in_loop, loop_in_branch]  # fmt: skip


def start(program):
    """A builder, x, w and the program's result, which is named y."""
    builder = OnSymbols()
    x, w = builder.placeholder("x", [None, 4], np.float64), builder.variable("w", W)
    return builder, x, w, program(builder, x, w).named("y")
