"""Slopes at the kinks of activations and limits, and values far into their tails."""

import numpy as np
import pytest
from scipy import special

import ndgraph
from ndgraph import ops
from samediff_writer import GraphWriter

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
# ND4J's slopes for its own ops, and PyTorch's for the others.
KINKS = [
    ("elu", {}, [0], [1]), ("elu", {"alpha": 0.3}, [0], [1]), ("selu", {}, [0], [SELU_SCALE * SELU_ALPHA]),
    ("hardtanh", {}, [-1, 1], [1, 1]), ("hardsigmoid", {}, [-2.5, 2.5], [0.2, 0.2]), ("relu", {}, [0], [0]),
    ("relu6", {}, [0, 6], [0, 0]), ("lrelu", {}, [0], [1]), ("thresholdedrelu", {"cutoff": 1}, [1], [0]),
    ("rectifiedtanh", {}, [0], [0]), ("rationaltanh", {}, [0], [1.7159 * 2 / 3]), ("softplus", {}, [0], [0.5]),
    ("clipbyvalue", {"low": -1, "high": 2}, [-1, 2], [0, 0]), ("max_scalar", {"scalar": 1}, [1], [0]),
    ("scalar_min", {"scalar": 1}, [1], [0]), ("swish", {}, [0], [0.5]), ("gelu", {}, [0], [0.5]),
    ("hard_swish", {}, [-3, 3], [0, 1]), ("soft_threshold", {"threshold": 2}, [-2, 2], [0, 0]),
    ("truncate_at", {"threshold": 2}, [-2, 2], [1, 1]), ("truncate_at", {"threshold": 2, "side": "top"}, [2], [1]),
    ("tensor_op", {"function": "relu"}, [0], [0]),
]  # fmt: skip


def by_tanh(x, cubic):
    return x * special.expit(2 * np.sqrt(2 / np.pi) * (x + cubic * x**3))


def rational_tanh(x):
    odds = abs(x) * 2 / 3 + (x * 2 / 3) ** 2 + 1.41645 * (x * 2 / 3) ** 4
    return 1.7159 * np.sign(x) * odds / (1 + odds)


TAILS = {
    "sigmoid": (-80, special.expit), "softplus": (-80, lambda x: np.logaddexp(0, x)),
    "logsigmoid": (80, special.log_expit), "swish": (-86, lambda x: x * special.expit(x)),
    "mish": (-80, lambda x: x * np.tanh(np.logaddexp(0, x))), "gelu": (-48, lambda x: x * special.expit(1.702 * x)),
    "gelu_erf": (-12, lambda x: x * special.ndtr(x)), "precise_gelu": (-9, lambda x: by_tanh(x, 0.044715)),
    "nd4j_precise_gelu": (-40, lambda x: by_tanh(x, 0.044715**3)), "elu": (-1, np.expm1),
    "rationaltanh": (-1, rational_tanh), "hard_swish": (-2.99999, lambda x: x * (x + 3) / 6),
}  # fmt: skip


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("op", "attributes", "x", "expected"), KINKS, ids=[kink[0] for kink in KINKS])
def test_the_slope_at_a_kink_is_that_of_one_side(op, attributes, x, expected, dtype, device):
    builder = ndgraph.Builder()
    weight = builder.variable("x", np.array(x, dtype))
    graph = builder.build(losses=ops.reduce_sum(builder.call(op, weight, **attributes)), device=device)
    np.testing.assert_allclose(graph.gradients({})["x"], expected, 4 * np.finfo(dtype).eps)


def test_the_first_of_equal_arrays_gets_the_gradient_of_mergemax(device):
    gradients = ops.mergemax_bp(np.array([0.0, 1]), np.array([2.0, 1]), np.array([2.0, 1]), np.ones(2), device=device)
    assert [each.tolist() for each in gradients] == [[0, 1], [1, 0], [0, 0]]


@pytest.mark.parametrize(("op", "attributes"), [("max_scalar", ["scalar"]), ("clipbyvalue", ["low", "high"])])
def test_nan_passes_through_a_limit(op, attributes, device):
    assert np.isnan(getattr(ops, op)(np.float32([np.nan]), **dict.fromkeys(attributes, 1), device=device).item())
    assert np.isnan(getattr(ops, op)(np.float32([1]), **dict.fromkeys(attributes, np.nan), device=device).item())


def test_softplus_curves_at_zero():
    assert ndgraph.vjp(ops.softplus_bp, [np.zeros(1), np.ones(1)], np.ones(1))[0].tolist() == [0.25]


@pytest.mark.parametrize("op", TAILS)
def test_small_results_keep_their_digits(op, device):
    end, reference = TAILS[op]
    x = (end * np.geomspace(1e-30, 1, 3000)).astype(np.float32)
    np.testing.assert_allclose(getattr(ops, op)(x, device=device), reference(x.astype(np.float64)), 5e-5)


def test_the_slope_of_swish_keeps_its_digits(device):
    x = np.linspace(-80, -5, 76)
    expected = special.expit(x) * (1 + x * special.expit(-x))
    np.testing.assert_allclose(ops.swish_derivative(x.astype(np.float32), device=device), expected, 2e-5)


def test_a_confident_answer_keeps_its_small_loss(device):
    logits, labels = np.float32([30, -30]), np.float32([1, 0])
    losses = ops.sigm_cross_entropy_loss(logits, np.float32(1), labels, reduction=0, device=device)
    np.testing.assert_allclose(losses, [np.exp(-30)] * 2, 1e-6)


def test_nd4js_precise_gelu_is_its_own_function(device, tmp_path):
    """The numbers are real ND4J's."""
    saved = GraphWriter().placeholder("x", [-1], "float64").node("y", "precise_gelu", ["x"], "float64", legacy=(3, 55))
    graph, x = ndgraph.load(saved.to_bytes(), device=device), np.array([-3, -2, 0.5])
    graph.save(tmp_path / "again.fb")
    for each in (graph, ndgraph.load(tmp_path / "again.fb", device=device)):
        np.testing.assert_allclose(each.run({"x": x})["y"], [-0.024703368, -0.078884268, 0.344762802], 1e-7)
    slopes = ops.nd4j_precise_gelu_derivative(x, device=device)
    np.testing.assert_allclose(slopes, [-0.031039489, -0.081690086, 0.860352151], 1e-7)


def test_the_approximation_by_tanh_is_not_saved_as_nd4js(tmp_path):
    builder = ndgraph.Builder()
    graph = builder.build({"y": ops.precise_gelu(builder.placeholder("x", [1], np.float64))})
    assert graph.save(tmp_path / "tanh.fb") != []
    result = ndgraph.load(tmp_path / "tanh.fb").run({"x": np.array([-2.0])})["y"]
    np.testing.assert_allclose(result, [by_tanh(-2.0, 0.044715)])
