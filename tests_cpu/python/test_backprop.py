"""ND4J's gradient ops, against finite differences of the forward ops, which test_ops.py holds to NumPy."""

import numpy as np
import pytest

import ndgraph
from backprop_cases import BACKPROP_CASES, IRREGULAR, forward_of
from differences import assert_near
from ndgraph import _calls, ops
from references import CASES

random = np.random.default_rng(3)


def as_list(results):
    return [np.asarray(each) for each in (results if isinstance(results, tuple) else [results])]


@pytest.mark.parametrize("case", BACKPROP_CASES, ids=[case.op for case in BACKPROP_CASES])
def test_gradients_give_the_slope_in_any_direction(case, device):
    # The cases sit on kinks and ties on purpose.
    inputs = [
        each + random.uniform(1e-3, 2e-3, np.shape(each)) if np.asarray(each).dtype == np.float64 else each
        for each in case.inputs
    ]
    gradients = as_list(getattr(ops, case.op)(*inputs, *case.upstream, **case.attributes, device=device))

    def total(place, shift):
        moved = [each + shift if i == place else each for i, each in enumerate(inputs)]
        results = as_list(getattr(ops, case.forward)(*moved, **case.attributes))
        return sum((result * weight).sum() for result, weight in zip(results, case.upstream or [1], strict=True))

    places = [1] if case.op.startswith(("sparse", "ctc")) else [i for i, each in enumerate(inputs) if each is not None]
    for place, gradient in zip(places, gradients, strict=False):
        assert gradient.shape == np.shape(inputs[place])
        if gradient.dtype == np.float64:
            shift = 1e-7 * random.standard_normal(gradient.shape)
            assert_near((gradient * shift).sum() / 1e-7, (total(place, shift) - total(place, -shift)) / 2e-7, 3e-5)


def test_every_gradient_op_has_a_case():
    declared = {op["name"] for op in _calls.declarations().values() if forward_of(op["name"])}
    assert declared - {case.op for case in BACKPROP_CASES} == {"dropout_bp", "alpha_dropout_bp", *IRREGULAR}


def assert_are_slopes(gradients, total, inputs):
    for place, gradient in enumerate(gradients):
        shift = 1e-7 * random.standard_normal(inputs[place].shape)
        ahead, behind = (total(*inputs[:place], inputs[place] + each, *inputs[place + 1 :]) for each in (shift, -shift))
        assert_near((gradient.numpy() * shift).sum() / 1e-7, (ahead - behind) / 2e-7, 3e-5)


def case_of(op):
    return next(case[1:] for case in CASES if case[0] == op)


@pytest.mark.parametrize("op", ["sru", "sru_bi"])
def test_an_srus_gradient_takes_those_of_the_outputs_and_the_last_cell(op, device):
    inputs, _, (outputs, cells) = case_of(op)
    of_outputs, of_last = random.standard_normal(outputs.shape), random.standard_normal(inputs[3].shape)

    def total(*inputs):
        outputs, cells = as_list(getattr(ops, op)(*inputs))
        last = cells[..., -1] if op == "sru" else np.hstack([cells[-1, :, :2], cells[0, :, 2:]])
        return (outputs * of_outputs).sum() + (last * of_last).sum()

    gradients = list(ndgraph.execute(f"{op}_bp", [*inputs[:4], cells, of_last, of_outputs, inputs[4]], device=device))
    if op == "sru":
        assert (gradients[1].shape, gradients[2].shape) == ((len(outputs), *inputs[1].shape), (1, *inputs[2].shape))
        gradients[1:3] = (ops.reduce_sum(each, axes=[0]) for each in gradients[1:3])
    assert_are_slopes(gradients, total, inputs)


def test_an_lstm_cells_gradient_takes_that_of_the_output(device):
    inputs, attributes, (output, _) = case_of("lstmLayerCell")
    upstream = random.standard_normal(output.shape)
    gradients = ndgraph.execute("lstmLayerCellBp", [*inputs, upstream], [2, 0, 0], [0.8], [True, True], device=device)
    assert len(gradients) == 7
    assert_are_slopes(
        gradients, lambda *inputs: (ops.lstmLayerCell(*inputs, **attributes)[0].numpy() * upstream).sum(), inputs
    )


@pytest.mark.parametrize("op", ["upsampling2d", "upsampling3d"])
def test_upsamplings_gradient_finds_the_factors(op, device):
    inputs, attributes, result = case_of(op)
    upstream = random.standard_normal(result.shape)
    gradients = ndgraph.execute(f"{op}_bp", [*inputs, upstream], [int("channels_first" in attributes)], device=device)
    assert_are_slopes(gradients, lambda x: (getattr(ops, op)(x, **attributes).numpy() * upstream).sum(), inputs)


def test_dropouts_gradient_keeps_what_its_seed_kept(device):
    x, upstream = random.uniform(1, 2, [2, 300])
    kept = ops.dropout(x, p=0.25, seed=9, device=device).numpy() != 0
    assert_near(ndgraph.execute("dropout_bp", [x, upstream], [9], [0.25], device=device)[0], kept * upstream * 4)
    kept = ops.alpha_dropout(x, p=0.25, seed=9, device=device).numpy() > 0
    assert_near(ops.alpha_dropout_bp(x, upstream, p=0.25, a=3, seed=9, device=device), kept * upstream * 3)


def test_the_inputs_are_in_nd4js_order(device):
    x, upstream = random.standard_normal([3, 4]), random.standard_normal(3)
    column = np.pad(upstream[:, None], [(0, 0), (1, 2)])

    def first(op, inputs, *lists):
        return ndgraph.execute(op, inputs, *lists, device=device)[0]

    assert_near(first("reduce_sum_bp", [x, upstream, [1]]), np.tile(upstream[:, None], 4))
    assert_near(first("slice_bp", [x, [0, 1], [3, 1], upstream[:, None]]), column)
    assert_near(first("strided_slice_bp", [x, upstream, [0, 1], [3, 2], [1, 1]], [0, 0, 0, 0, 2]), column)
    assert_near(first("concat_bp", [x[:, :1], x[:, 1:], 2 * x, 1], [], [], [True]), 2 * x[:, :1])
    image, weights, gradient = (random.standard_normal(shape) for shape in ([1, 2, 4, 4], [3, 3, 2, 5], [1, 5, 2, 2]))
    window = [3, 3, 1, 1, 0, 0, 1, 1, 0, 0]
    expected = first("conv2d_bp", [image, weights, gradient], window)
    assert_near(first("conv2d_input_bp", [image.shape, weights, gradient], window), expected)


def test_a_misshapen_upstream_gradient_is_refused():
    with pytest.raises(ndgraph.Error, match=r"tanh_bp: input 'gradient': expected the shape \[2, 3\], got \[3, 2\]"):
        ops.tanh_bp(np.ones([2, 3]), np.ones([3, 2]))
