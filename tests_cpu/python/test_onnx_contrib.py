"""ONNX Runtime's own ops, of the domain com.microsoft, give its results."""

import numpy as np
import pytest

from onnx_models.contrib import CASES, LIMITS, f32, floats, i32, integers, model_of, scales
from onnx_runtime import assert_same, check_against_runtime, onnxruntime, session_of
from onnx_writer import load


@pytest.mark.parametrize(("op", "inputs", "settings"), CASES)
def test_op_gives_the_results_of_onnx_runtime(op, inputs, settings, device):
    check_against_runtime(
        *model_of(op, inputs, settings), device, **{name: settings[name] for name in LIMITS if name in settings}
    )


def test_each_row_of_packed_weights_may_name_its_block(device):
    """This is held to the specification, from which ONNX Runtime's CPU kernel differs here."""
    x, packed, factors, zeros, blocks = (
        floats(3, 32),
        integers(5, 2, 8),
        scales(5, 2),
        integers(5, 1),
        i32(np.arange(32) % 2),
    )
    codes, zero_points = (np.stack([each & 15, each >> 4], -1).reshape(5, -1).astype(f32) for each in (packed, zeros))
    model, feeds = model_of("MatMulNBits", [x, packed, factors, zeros, blocks], {"K": 32, "N": 5, "block_size": 16})
    assert_same(
        load(model, device=device).run(feeds)["y0"], x @ ((codes - zero_points[:, blocks]) * factors[:, blocks]).T
    )


@pytest.mark.parametrize("gates", [{}, {"gate_activation": "qwen", "beta_activation": "sigmoid"}])
def test_the_gated_delta_net(gates, device):
    tokens = [floats(2, 3, 2, 4), floats(2, 3, 2, 4), floats(2, 3, 4, 5), None]
    others = [floats(2, 3, 4, high=0), floats(2, 3, 4, low=0), floats(2, 4, 5, 4), *[floats(4)] * 2 * bool(gates)]
    settings = {"results": 2, "fed": 3, "qk_l2_norm": 1}
    check_against_runtime(*model_of("GatedDeltaNet", tokens + others, settings | gates), device)


def test_sparse_attention(device):
    """ONNX Runtime's kernel runs only if each cache's past and present are one buffer."""
    layouts = [i32([[0, 1, 2, 4], [0, 1, 3, 5]]), i32([[0, 1, 0, 2, -1], [0, 0, 1, 1, 2]])]
    tokens = [floats(1, 40, 32), floats(1, 40, 16), floats(1, 40, 16), *np.zeros([2, 1, 1, 48, 16], f32)]
    settings = {"results": 3, "fed": 5, "num_heads": 2, "kv_num_heads": 1, "sparse_block_size": 16}
    model, feeds = model_of("SparseAttention", [*tokens, *layouts, i32(40), i32([40])], settings)
    results = list(load(model, device=device).run(feeds).values())
    session = session_of(model)
    binding = session.io_binding()
    binding.bind_output("y0")
    for name, array in feeds.items():
        binding.bind_ortvalue_input(name, value := onnxruntime.OrtValue.ortvalue_from_numpy(array))
        if name in ("x3", "x4"):
            binding.bind_ortvalue_output(f"y{int(name[1]) - 2}", value)
    session.run_with_iobinding(binding)
    assert_same(results, binding.copy_outputs_to_cpu())
