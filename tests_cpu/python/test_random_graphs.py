"""Seeded random graphs give the same results optimised and not, at several batch sizes."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from onnx_writer import ModelWriter, assert_close, load


class RandomGraph:
    """The first axis of every value is the batch. Nothing jumps, so rounding cannot change a result by much."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.w = ModelWriter()
        self.example = [self.pick(1, 3, 8, 17, 32), *self.random.integers(1, 20, self.pick(0, 1, 2, 2, 2)).tolist()]
        self.shapes = {self.w.input("x", ["batch", *self.example]): (1, *self.example)}
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        while len(self.shapes) < 14:
            x = self.pick(*self.shapes) if self.random.random() < 0.25 else list(self.shapes)[-1]
            if result := self.pick(*steps)(x, self.shapes[x]):
                self.shapes[result[0]] = tuple(map(int, result[1]))
        names = list(self.shapes)
        self.model = self.w.model(*dict.fromkeys([names[-1], self.pick(*names[1:])]))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def normal(self, *shape, terms=1):
        return self.random.standard_normal(shape, np.float32) / np.float32(terms**0.5)

    def axis(self, shape):
        return int(self.random.integers(1, len(shape)))

    def twin(self, shape):
        return self.pick(*(name for name, other in self.shapes.items() if other == shape))

    def step_activation(self, x, shape):
        op = self.pick("Relu", "Relu", "Tanh", "Sigmoid", "Gelu", "HardSwish", "LeakyRelu", "Abs", "Neg", "Clip")
        return getattr(self.w, op)(x, *([-0.5, 1.0] if op == "Clip" else [])), shape

    def step_with_constant(self, x, shape):
        sizes = [self.pick(1, size) for size in shape][self.random.integers(len(shape) + 1) :]
        operands = [x, np.asarray(self.normal(*sizes))][:: self.pick(1, -1)]
        return getattr(self.w, self.pick("Add", "Sub", "Mul", "Max"))(*operands), shape

    def step_residual(self, x, shape):
        return getattr(self.w, self.pick("Add", "Add", "Add", "Sub", "Min"))(self.twin(shape), x), shape

    def step_gate(self, x, shape):
        return self.w.Mul(x, self.w.Sigmoid(self.twin(shape))), shape

    def step_product(self, x, shape):
        columns = self.pick(shape[-1], shape[-1], 1, 16, 37)
        return self.w.MatMul(x, self.normal(shape[-1], columns, terms=shape[-1])), (*shape[:-1], columns)

    def step_convolution(self, x, shape):
        if len(shape) < 3:
            return None
        axes, window, stride, dilation = len(shape) - 2, self.pick(1, 2, 3, 3), self.pick(1, 1, 2), self.pick(1, 1, 2)
        groups = self.pick(1, 1, shape[1], 2 - shape[1] % 2)
        filters = self.pick(shape[1], groups * self.pick(1, 5, 24)) if groups < 4 else shape[1]
        weights = self.normal(filters, shape[1] // groups, *[window] * axes, terms=shape[1] // groups * window**axes)
        span = (window - 1) * dilation
        pads = [span // 2] * axes + [span - span // 2] * axes
        bias = self.pick([], [self.normal(filters)])
        y = self.w.Conv(
            x, weights, *bias, group=groups, strides=[stride] * axes, dilations=[dilation] * axes, pads=pads
        )
        return y, (1, filters, *((size - 1) // stride + 1 for size in shape[2:]))

    step_another_convolution = step_convolution

    def step_pool(self, x, shape):
        if len(shape) != 4 or min(shape[2:]) < 3:
            return None
        pool = self.pick(self.w.MaxPool, self.w.AveragePool)
        return pool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), (
            *shape[:2],
            *((n + 1) // 2 for n in shape[2:]),
        )

    def step_batch_norm(self, x, shape):
        return self.w.BatchNormalization(x, *self.normal(3, shape[1]), self.normal(shape[1]) ** 2 + 0.5), shape

    def step_layer_norm(self, x, shape):
        axis = self.axis(shape)
        return self.w.LayerNormalization(x, *self.normal(2, *shape[axis:]), axis=axis, epsilon=0.1), shape

    def step_centre(self, x, shape):
        reduce = self.pick(self.w.ReduceMean, self.w.ReduceMax)
        return self.w.Sub(x, reduce(self.twin(shape), [self.axis(shape)])), shape

    def step_softmax(self, x, shape):
        return self.pick(self.w.Softmax, self.w.LogSoftmax)(x, axis=self.axis(shape)), shape

    def step_attention(self, x, shape):
        if len(shape) < 3:
            return None
        keys = self.w.Transpose(self.w.Tanh(x), perm=[*range(len(shape) - 2), len(shape) - 1, len(shape) - 2])
        scores = self.w.Mul(self.w.MatMul(self.twin(shape), keys), 1 / shape[-1])
        if self.pick(True, False):
            scores = self.w.Add(scores, self.normal(self.pick(1, shape[-2]), self.pick(1, shape[-2])))
        return self.w.MatMul(self.w.Softmax(scores), self.twin(shape)), shape

    def step_transpose(self, x, shape):
        order = [0, *(1 + self.random.permutation(len(shape) - 1)).tolist()]
        return self.w.Transpose(x, perm=order), [shape[axis] for axis in order]

    def step_reshape(self, x, shape):
        axis = self.axis(shape)
        if len(shape) > 2 and axis > 1:
            sizes = [*shape[1 : axis - 1], shape[axis - 1] * shape[axis], *shape[axis + 1 :]]
        else:
            part = self.pick(*(part for part in (1, 2, 3, 4) if shape[axis] % part == 0))
            sizes = [*shape[1:axis], part, shape[axis] // part, *shape[axis + 1 :]]
        return (self.w.Reshape(x, [0, *sizes]), (1, *sizes)) if len(sizes) < 5 and max(sizes) < 200 else None

    def step_slice(self, x, shape):
        axis, step = self.axis(shape), self.pick(1, 2, -1)
        start = shape[axis] // 3 if step > 0 else shape[axis] - 1
        size = len(range(shape[axis])[start::step])
        return self.w.Slice(x, [start], [999 * step], [axis], [step]), (*shape[:axis], size, *shape[axis + 1 :])

    def step_concat(self, x, shape):
        axis = self.axis(shape)
        return self.w.Concat(x, self.twin(shape), axis=axis), (*shape[:axis], 2 * shape[axis], *shape[axis + 1 :])


@pytest.mark.parametrize("seed", range(300))
def test_optimising_changes_no_result(seed, device):
    made = RandomGraph(seed)
    optimised, plain = load(made.model, device=device, threads=1 + seed % 3), load(made.model, optimize=False)
    for batch in (2, 1, 5):
        x = made.normal(batch, *made.example)
        feeds = {"x": np.asfortranarray(x) if batch == 5 else x}
        expected = list(plain.run(feeds).values())
        for result, reference in zip(optimised.run(feeds).values(), expected, strict=True):
            assert_close(result, reference, 3e-4)
        if batch == 1 and seed % 10 == 0:
            for result, reference in zip(expected, ReferenceEvaluator(made.model).run(None, feeds), strict=True):
                assert_close(result, reference.astype(np.float32), 3e-4)


def hostile_input(made, special):
    """Random numbers with a block of zeros, and one element that is not like the others."""
    x = made.normal(2, *made.example)
    x[(0, slice(None), *(slice(size // 3, size) for size in made.example[1:]))] = 0
    x[tuple(made.random.integers(x.shape))] = special
    return {"x": x}


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf, 1e12, 0])
@pytest.mark.parametrize("seed", range(1000, 1100))
def test_a_special_value_reaches_the_same_elements(seed, special, device):
    made = RandomGraph(seed)
    feeds = hostile_input(made, special)
    optimised, plain = load(made.model, device=device), load(made.model, optimize=False)
    # A huge value may cancel, so the oracle is believed only as far as it agrees with itself on slightly other inputs.
    nudged = [plain.run({"x": feeds["x"] * (1 + 1e-5 * made.normal(*feeds["x"].shape))}) for _ in range(6)]
    results = optimised.run(feeds)
    for name, expected in plain.run(feeds).items():
        actual, expected = np.asarray(results[name]), np.asarray(expected)
        is_finite = np.isfinite(expected)
        np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])
        with np.errstate(invalid="ignore"):
            doubt = np.max([np.abs(np.asarray(each[name]) - expected) for each in nudged], 0)
            assert (np.abs(actual - expected) <= 1e-3 * (1 + np.abs(expected)) + 10 * doubt)[is_finite].all()


class ExactGraph(RandomGraph):
    """Its numbers are small and whole, so it has one right answer, which its comparisons and floors would show."""

    step_gate = step_batch_norm = step_layer_norm = step_centre = step_softmax = step_attention = lambda *_: None

    def normal(self, *shape, terms=1):
        density = min(3 / terms, 0.7)
        return np.float32(self.random.integers(-2, 3, shape) * (self.random.random(shape) < density))

    def step_activation(self, x, shape):
        return getattr(self.w, self.pick("Relu", "Abs", "Neg", "Sign"))(x), shape

    def step_pool(self, x, shape):
        return self.w.Clip(x, -20.0, 20.0), shape

    def step_divide(self, x, shape):
        divisor = self.pick(3.0, 7.0, 41.0, 121.0)
        return self.w.Floor(self.w.Div(self.w.Mul(x, divisor), divisor)), shape

    def step_compare(self, x, shape):
        truths = self.pick(self.w.Equal, self.w.Greater, self.w.LessOrEqual)(x, self.pick(0.0, 1.0, self.twin(shape)))
        return self.w.Where(truths, self.twin(shape), 1.0), shape


@pytest.mark.parametrize("seed", range(150))
def test_what_is_exact_stays_exact(seed, device):
    made = ExactGraph(seed)
    feeds = {"x": made.normal(3, *made.example)}
    results = load(made.model, device=device).run(feeds).values()
    for result, expected in zip(results, ReferenceEvaluator(made.model).run(None, feeds), strict=True):
        np.testing.assert_array_equal(result, expected)
