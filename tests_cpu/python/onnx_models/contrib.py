"""A node of each op of the domain com.microsoft, in each of its forms."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from . import one_node

RANDOM = np.random.default_rng(19)
f32, i32, u8 = np.float32, np.int32, np.uint8


def floats(*shape, low=-1, high=1):
    return RANDOM.uniform(low, high, shape).astype(f32)


def scales(*shape):
    return floats(*shape, low=0.01, high=0.03)


def integers(*shape, low=0, high=256, dtype=u8):
    return RANDOM.integers(low, high, shape).astype(dtype)


def weights(*shape):
    """Larger ones would saturate ONNX Runtime's products on AVX2."""
    return integers(*shape, low=-63, high=64, dtype=np.int8)


def case(op, *inputs, **settings):
    return pytest.param(op, inputs, settings, id=op)


def activations():
    x, line = floats(2, 3, 8, low=-4, high=4), floats(8)
    yield case("Gelu", x)
    yield case("BiasGelu", x, line)
    yield case("FastGelu", x)
    yield case("FastGelu", x, line)
    yield case("QuickGelu", x, alpha=1.3)
    yield case("ExpandDims", x, i32(-2))
    yield case("UnfoldTensor", x, dim=2, size=3, step=2)
    yield case("Trilu", x, np.int64(1), upper=0)
    yield case("GatherND", x, i32([[1, 2], [0, 0]]))
    yield case("Unique", f32([2, 1, 1, 3, 4, 3]), results=3)
    yield case("Inverse", floats(2, 3, 3) + 3 * np.eye(3, dtype=f32), is_writable=False)
    for seed, positive in ((0, 1), (42, 0)):
        for keys in (i32([3, -4, 0]), np.array(["foo", "", "a longer one", "é"], object)):
            yield case("MurmurHash3", keys, seed=seed, positive=positive, is_writable=False)
    for name in ("Affine", "ParametricSoftplus", "ScaledTanh"):
        yield case(name, x, domain="", version=9, alpha=0.7, beta=1.4)


def norms():
    x, skip, gain, shift, bias = floats(2, 3, 8), floats(2, 3, 8), floats(8), floats(8), floats(8)
    with_sum = ["y", "", "", "sum"]
    yield case("SkipLayerNormalization", x, skip, gain, shift, bias, fed=2, results=with_sum, epsilon=1e-5)
    yield case("SkipLayerNormalization", x, skip[0], gain)
    yield case("SkipSimplifiedLayerNormalization", x, skip, gain, fed=2, results=with_sum)
    yield case("SkipSimplifiedLayerNormalization", x, skip, gain, bias)
    yield case("SimplifiedLayerNormalization", x, gain, domain="", epsilon=1e-6)
    yield case("LayerNormalization", x, gain, shift, domain="", version=12)
    ids, segments, mask = (
        integers(2, 3, high=10, dtype=i32),
        integers(2, 3, high=2, dtype=i32),
        i32([[1, 1, 1], [1, 1, 0]]),
    )
    tables = floats(10, 8), floats(5, 8), floats(2, 8)
    yield case("EmbedLayerNormalization", ids, segments, *tables, gain, shift, mask, fed=2, results=3)
    yield case("EmbedLayerNormalization", ids, None, *tables[:2], None, gain, shift, mask, i32([[4, 0, 2]]), results=2)
    codes = [integers(*each.shape) for each in (*tables, gain, shift)]
    yield case("QEmbedLayerNormalization", ids, segments, *codes, mask, *scales(5), *integers(5), fed=2, results=2)


def products():
    for first, second in itertools.product((0, 1), repeat=2):
        yield case("FusedMatMul", floats(2, 4, 4), floats(2, 4, 4), alpha=0.5, transA=first, transB=second)
        yield case(
            "FusedMatMul", floats(3, 3, 3), floats(3, 3, 3), transBatchA=first, transBatchB=second, transA=second
        )
    yield case("FusedMatMul", floats(4), floats(5, 4), transB=1)
    yield case("FusedGemm", floats(3, 4), floats(4, 5), floats(5), activation="LeakyRelu", activation_alpha=0.2)
    yield case("FusedGemm", floats(3, 4), floats(5, 4), transB=1, activation="Tanh")
    for metric in ("euclidean", "sqeuclidean"):
        yield case("CDist", floats(3, 4), floats(5, 4), metric=metric)
    images, filters = floats(2, 3, 6, 6), floats(4, 3, 3, 3)
    yield case("FusedConv", images, filters, floats(4), floats(2, 4, 6, 6), pads=[1] * 4, activation="Relu")
    yield case("FusedConv", images, filters, strides=[2, 1], activation="Clip", activation_params=[-0.5, 0.7])
    yield case("FusedConv", images, filters, activation="HardSigmoid", activation_params=[0.3, 0.4])


def quantized():
    x, images = integers(3, 8), integers(2, 4, 6, 6)
    given, wanted = (f32(0.02), u8(120)), (f32(0.03), u8(100))
    for op in ("QLinearAdd", "QLinearMul"):
        yield case(op, x, *given, integers(8), *given, *wanted, steps=1)
    yield case("QLinearLeakyRelu", x, *given, *wanted, alpha=0.1, steps=1)
    yield case("QLinearSigmoid", x, *given, f32(1 / 256), u8(0), steps=1)
    yield case("QLinearSoftmax", x, *given, f32(1 / 256), u8(0), axis=-1, opset=13, steps=1)
    yield case("QLinearConcat", *wanted, x, *given, x, *wanted, fed=3, axis=1, steps=1)
    yield case("QLinearWhere", x > 100, x, *given, x[::-1], *wanted, *wanted, steps=1)
    for last in (0, 1):
        yield case("QLinearAveragePool", images, *given, *wanted, kernel_shape=[2, 3], channels_last=last, steps=1)
        yield case("QLinearGlobalAveragePool", images, *given, *wanted, channels_last=last, steps=1)
    yield case("NhwcMaxPool", images, kernel_shape=[2, 2], strides=[2, 2])
    filters = weights(5, 6, 3, 3), scales(5), np.zeros(5, np.int8)
    yield case(
        "QLinearConv", images, *given, *filters, f32(0.1), u8(128), integers(5, dtype=i32), channels_last=1, steps=1
    )
    matrix, columns, zeros = weights(8, 5), scales(5), np.zeros(5, np.int8)
    yield case("QGemm", x, *given, matrix, columns, zeros, integers(5, dtype=i32), alpha=0.5)
    yield case("QGemm", x, *given, matrix.T, columns, zeros, None, f32(0.1), u8(128), transB=1, steps=1)
    yield case("MatMulIntegerToFloat", x, matrix, f32(0.02), columns, u8(120), zeros + 3, floats(5))
    yield case("DynamicQuantizeMatMul", floats(2, 3, 8), matrix, columns, zeros, floats(5))
    yield case("DynamicQuantizeMatMul", floats(3, 8), integers(8, 5), f32(0.02), u8(130))
    yield case("MatMulInteger16", *(integers(*each, low=-999, high=999, dtype=np.int16) for each in ((3, 8), (8, 5))))
    yield case("QuantizeLinear", floats(3, 8), f32(1e-4), np.int16(5))
    yield case("DequantizeLinear", x, scales(8), integers(8), axis=1)
    for directions, direction in ((1, "forward"), (2, "bidirectional")):
        cell = weights(directions, 8, 16), weights(directions, 4, 16), floats(directions, 32)
        factors = scales(directions), np.zeros(directions, np.int8)
        yield case(
            "DynamicQuantizeLSTM",
            floats(5, 1, 8),
            *cell,
            *[None] * 4,
            *factors,
            *factors,
            results=3,
            hidden_size=4,
            direction=direction,
            tolerance=2e-2,
        )


def small_weights():
    for bits, depth, zero_points in itertools.product((2, 4, 8), (64, 40), ("none", "packed")):
        blocks = -(-depth // 16)
        zeros = integers(5, -(-blocks * bits // 8)) if zero_points == "packed" else None
        packed = integers(5, blocks, 2 * bits), floats(5, blocks) / 20, zeros
        yield case("MatMulNBits", floats(2, 3, depth), *packed, None, floats(5), K=depth, N=5, bits=bits, block_size=16)
    sizes = {"K": 32, "N": 5, "block_size": 16}
    yield case("MatMulNBits", floats(3, 32), integers(5, 2, 8), scales(10), floats(10) + 8, **sizes)
    for kind in (0, 1):
        yield case("MatMulBnb4", floats(3, 32), integers(80), scales(10), quant_type=kind, **sizes)
    rows = np.array([[3, -1], [0, 3]])
    for bits in (4, 8):
        for zeros in (None, integers(6, bits // 4)):
            yield case(
                "GatherBlockQuantized",
                integers(6, 4 * bits),
                rows,
                scales(6, 2),
                zeros,
                fed=0,
                bits=bits,
                block_size=16,
            )
    for dtype, low in ((ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)):
        table, zeros = (integers(6, each, low=low, high=low + 16, dtype=np.int8).astype(dtype) for each in (32, 2))
        yield case("GatherBlockQuantized", table, rows, scales(6, 2), None, fed=0, block_size=16)
        yield case("GatherBlockQuantized", table, rows, scales(6, 2), zeros, fed=0, block_size=16)


def attention():
    x, matrix, bias = floats(2, 3, 8), floats(8, 24), floats(24)
    padding = i32([[1, 1, 1], [1, 1, 0]])
    for mask in (None, i32([3, 2]), i32([3, 3, 0, 1]), padding, np.tril(np.ones([2, 3, 3], i32))):
        yield case("Attention", x, matrix, bias, mask, num_heads=2)
    yield case("Attention", x, matrix, bias, None, None, floats(1, 2, 3, 3), num_heads=2, scale=0.3, unidirectional=1)
    yield case(
        "Attention",
        x,
        matrix,
        bias,
        np.ones([2, 7], i32),
        floats(2, 2, 2, 4, 4),
        results=2,
        num_heads=2,
        unidirectional=1,
    )
    yield case("Attention", x, floats(8, 20), floats(20), num_heads=2, qkv_hidden_sizes=[8, 8, 4])
    yield case(
        "QAttention",
        integers(2, 3, 8),
        weights(8, 24),
        bias,
        f32(0.01),
        scales(24),
        i32([3, 2]),
        u8(128),
        np.zeros(24, np.int8),
        num_heads=2,
    )
    keys, values = floats(2, 5, 8), floats(2, 5, 8)
    yield case("MultiHeadAttention", x, keys, values, bias, i32([5, 2]), fed=3, num_heads=2)
    yield case("MultiHeadAttention", x, floats(2, 2, 5, 4), floats(2, 2, 5, 4), fed=3, num_heads=2, scale=0.2)
    yield case("MultiHeadAttention", x, x, x, None, padding, floats(2, 1, 3, 3), fed=3, num_heads=2)
    past = floats(2, 2, 4, 4), floats(2, 2, 4, 4)
    yield case("MultiHeadAttention", x, x, x, None, None, None, *past, fed=3, results=3, num_heads=2, unidirectional=1)


def decoding():
    angles = floats(16, 8, low=-3, high=3)
    caches = np.cos(angles), np.sin(angles)
    for interleaved in (0, 1):
        yield case(
            "RotaryEmbedding",
            floats(2, 3, 32),
            integers(2, 3, high=16, dtype=np.int64),
            *caches,
            fed=2,
            interleaved=interleaved,
        )
        yield case(
            "RotaryEmbedding",
            floats(2, 2, 3, 24),
            np.array([5]),
            *caches,
            fed=2,
            interleaved=interleaved,
            num_heads=2,
            rotary_embedding_dim=16,
        )
    heads = {"num_heads": 4, "kv_num_heads": 2, "results": 3, "fed": 7}

    def step(batch, new, past, lengths, *rotary, packs=False, **attributes):
        given = (floats(batch, new, 128), None, None) if packs else [floats(batch, new, each) for each in (64, 32, 32)]
        cache = floats(batch, 2, past, 16), floats(batch, 2, past, 16)
        return case(
            "GroupQueryAttention", *given, *cache, i32(lengths) - 1, i32(past + new), *rotary, **heads, **attributes
        )

    yield step(2, 5, 0, [5, 5])
    yield step(1, 1, 6, [7])
    yield step(1, 3, 4, [7], softcap=0.8, scale=0.5)
    yield step(1, 6, 0, [6], local_window_size=3)
    yield step(1, 1, 6, [7], local_window_size=3, smooth_softmax=1)
    yield step(1, 4, 0, [4], *caches, packs=True, do_rotary=1)
    yield step(2, 1, 6, [7, 7], *caches, packs=True, do_rotary=1, rotary_interleaved=1)


def experts():
    x, router = floats(5, 32), floats(5, 4, low=-2, high=2)
    for activation, normalises in (("relu", 0), ("gelu", 1), ("silu", 1)):
        layers = floats(4, 16, 32), floats(4, 16), floats(4, 32, 16), floats(4, 32)
        yield case(
            "MoE", x, router, *layers, fed=2, k=2, activation_type=activation, normalize_routing_weights=normalises
        )
    gated = {"fed": 2, "k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
    gated |= {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 2.0}
    yield case("MoE", x, router, floats(4, 64, 32), None, floats(4, 32, 32), **gated)
    for bits in (4, 8):
        first, second = (integers(4, rows, 4 * bits) for rows in (64, 32))
        yield case(
            "QMoE",
            x,
            router,
            first,
            scales(4, 64) / bits,
            None,
            second,
            scales(4, 32),
            expert_weight_bits=bits,
            **gated,
        )
        # With blocks of 8 bits, ONNX Runtime rounds the activations too.
        blocks = first, scales(4, 64, 2) / bits, floats(4, 64), second, scales(4, 32, 2), floats(4, 32)
        yield case(
            "QMoE",
            x,
            router,
            *blocks,
            expert_weight_bits=bits,
            block_size=16,
            tolerance=2e-5 if bits == 4 else 2e-2,
            **gated,
        )


def text():
    texts = np.array(["Hello, wide  world", "", "ünï çödé;x", "a"], object)
    common = {"pad_value": "#", "is_writable": False}
    for mark, least in ((0, 1), (1, 2)):
        yield case("Tokenizer", texts, separators=[" ", "[,;]"], mark=mark, mincharnum=least, **common)
        yield case("Tokenizer", texts.reshape(2, 2), tokenexp="[a-zA-Z0-9_]+", mark=mark, mincharnum=least, **common)
    yield case("Tokenizer", texts, separators=[""], mark=1, mincharnum=1, **common)
    yield case("Tokenizer", texts, tokenexp=r"\b\w\w+\b", mark=0, mincharnum=1, **common)


FAMILIES = (activations, norms, products, quantized, small_weights, attention, decoding, experts, text)


CASES = [each for family in FAMILIES for each in family()]
LIMITS = ("tolerance", "steps", "is_writable")


def model_of(op, inputs, settings):
    return one_node(
        op,
        inputs,
        **{"domain": "com.microsoft"} | {name: each for name, each in settings.items() if name not in LIMITS},
    )


def small_models():
    """The fuzzer starts from these."""
    return [model_of(*each.values)[0] for each in CASES]
