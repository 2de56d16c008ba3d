"""Every op gets seeded, well-formed arguments that make little sense. NDGRAPH_TEST_TRIES sets how many."""

import json
import os
import zlib

import numpy as np
import pytest

import ndgraph
from op_graphs import CALLS
from sparse_cases import SPARSE, holey

TRIES = int(os.environ.get("NDGRAPH_TEST_TRIES", "12"))
DTYPES = [np.bool_, np.int8, np.uint8, np.int32, np.int64, np.uint64, np.float16, np.float32, np.float64]
INTEGERS = [0, 1, -1, 2, -2, 3, 7, 33, -40, 2**31 - 1, -(2**31), 2**32, 2**62, 2**63 - 1, -(2**63)]
NUMBERS = [0.0, -1.0, 0.5, 1e30, np.inf, -np.inf, np.nan]
ATTRIBUTES = {op["name"]: op["attributes"] for op in json.loads(ndgraph._native.describe_ops())}


def pick(random, choices):
    return choices[random.integers(len(choices))]


def changed_array(random, array):
    array = np.array(array)
    if array.dtype.kind == "U":
        return pick(random, [np.zeros(array.shape), array[None], array.ravel()[:0]])
    match random.integers(5):
        case 0:
            with np.errstate(all="ignore"):
                return array.astype(pick(random, DTYPES))
        case 1:
            return pick(random, [array[None], array[..., None], array.ravel(), array.T, np.resize(array, ())])
        case 2 if array.ndim:
            shape = list(array.shape)
            shape[random.integers(array.ndim)] = pick(random, [0, 1, 2, 5])
            return np.resize(array, shape)
        case 3:
            return np.broadcast_to(np.resize(array, ()), array.shape)
    with np.errstate(all="ignore"):
        odd = np.array(pick(random, NUMBERS if array.dtype.kind == "f" else INTEGERS)).astype(array.dtype)
    return np.where(random.random(array.shape) < 0.5, odd, array)


def changed_attribute(random, kind, value):
    if kind == "list of int":
        items = np.ravel([] if value is None else value).tolist()
        place = random.integers(len(items) + 1)
        return [*items[:place], *[pick(random, INTEGERS)] * random.integers(2), *items[place + 1 :]]
    return pick(random, {"bool": [False, True], "int": INTEGERS, "number": NUMBERS, "dtype": DTYPES}.get(kind, [""]))


def outcome_of(op, inputs, attributes, device):
    """None for a refusal."""
    try:
        with ndgraph.Limit(timeout=5):
            results = getattr(ndgraph.ops, op)(*inputs, **attributes, device=device)
        return [np.asarray(each) for each in (results if isinstance(results, tuple) else [results])]
    except ndgraph.Error as error:
        message = str(error)
    assert "internal error" not in message
    return None


@pytest.fixture(autouse=True)
def capped(device):
    """So that a size that is huge, but possible, is refused and not computed."""
    ndgraph.set_memory_cap(ndgraph.memory_use(device).live + (64 << 20), device)
    yield
    ndgraph.set_memory_cap(None, device)


@pytest.mark.parametrize("op", sorted({op for op, _, _ in CALLS}))
def test_a_call_is_refused_or_answered_whatever_the_layout(op, device):
    random = np.random.default_rng(zlib.crc32(op.encode()))
    calls = [call[1:] for call in CALLS if call[0] == op]
    for _ in range(TRIES):
        inputs, attributes = (kind(each) for kind, each in zip((list, dict), pick(random, calls), strict=True))
        for _ in range(random.integers(1, 3)):
            if ATTRIBUTES[op] and (not inputs or random.random() < 0.4):
                name, kind = (lambda spec: (spec["name"], spec["type"]))(pick(random, ATTRIBUTES[op]))
                attributes[name] = changed_attribute(random, kind, attributes.get(name))
            elif inputs and inputs[place := random.integers(len(inputs))] is not None:
                inputs[place] = changed_array(random, inputs[place])
        mirrored = [np.flip(np.flip(each).copy()) if np.ndim(each) else each for each in inputs]
        mirrored = [new if isinstance(old, np.ndarray) else old for old, new in zip(inputs, mirrored, strict=True)]
        first, second = (outcome_of(op, each, attributes, device) for each in (inputs, mirrored))
        assert (first is None) == (second is None), (inputs, attributes)
        for one, other in zip(first or [], second or [], strict=True):
            assert (one.dtype, one.shape) == (other.dtype, other.shape), (inputs, attributes)
            if one.dtype.kind != "f":
                np.testing.assert_array_equal(one, other, str((inputs, attributes)))


SPARSE_CALLS = [
    *[(op, 1, {"axes": [0]}) for op in ("reduce_sum", "reduce_max", "reduce_variance", "reverse", "squeeze")],
    *[(op, 1, {}) for op in ("tanh", "to_sparse", "sparse_values", "zeros_as", "matrix_diag_part", "permute")],
    *[(op, 2, {}) for op in ("matmul", "multiply", "add", "concat", "take", "scale_and_add", "with_sparse_values")],
    *[(op, 3, {}) for op in ("multiply_and_add", "adam_updater", "select")],
    *[(op, 3, {"shape": [4, 4]}) for op in ("sparse_matrix", "sparse_from_coordinates")],
    ("narrow", 1, {"axis": 1, "start": 1, "count": 2}),
    ("reshape", 1, {"shape": [-1, 2]}),
    ("tensor_shuffle", 1, {"sizes": [1, 2, 1, 2, 4]}),
    ("column_convolution", 2, {"padded": True}),
    ("cntk_momentum", 2, {"rate": 0.1}),
]


@pytest.mark.parametrize(("op", "count", "usual"), SPARSE_CALLS, ids=[call[0] for call in SPARSE_CALLS])
def test_a_call_on_sparse_matrices_is_refused_or_answered_as_for_arrays(op, count, usual, device):
    random = np.random.default_rng(zlib.crc32(op.encode()))
    for seed in range(TRIES * 4):
        inputs, attributes = [holey([4, 4], seed + place, density=0.7) for place in range(count)], dict(usual)
        if op == "take" or op.startswith("sparse_"):
            inputs = [each if op == "take" and place == 0 else each[0].astype(int) for place, each in enumerate(inputs)]
        for _ in range(random.integers(3)):
            if ATTRIBUTES[op] and random.random() < 0.4:
                spec = pick(random, ATTRIBUTES[op])
                attributes[spec["name"]] = changed_attribute(random, spec["type"], attributes.get(spec["name"]))
            else:
                place = random.integers(count)
                inputs[place] = changed_array(random, inputs[place])
        chosen = [each.ndim == 2 and random.random() < 0.7 for each in inputs]
        matrices = [
            ndgraph.asarray(each).to_sparse(pick(random, SPARSE)) if is_chosen else each
            for each, is_chosen in zip(inputs, chosen, strict=True)
        ]
        first, second = (outcome_of(op, each, attributes, device) for each in (matrices, inputs))
        if first and "sparse_values" not in op:
            assert second, (inputs, attributes)
            assert (first[0].dtype, first[0].shape) == (second[0].dtype, second[0].shape), (inputs, attributes)
            is_tame = all((abs(each.astype(float)) < 100).all() for each in [*inputs, second[0]])
            if is_tame and op not in ("adam_updater", "cntk_momentum"):
                np.testing.assert_allclose(
                    first[0].astype(float), second[0].astype(float), 1e-2, 1e-2, err_msg=str((inputs, attributes))
                )
