"""Every op gets seeded, well-formed arguments that make little sense. NDGRAPH_TEST_TRIES sets how many."""

import json
import os
import zlib

import numpy as np
import pytest

import ndgraph
from op_graphs import CALLS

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
        ndgraph.synchronize()  # Reading an empty result would not wait for a card.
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
