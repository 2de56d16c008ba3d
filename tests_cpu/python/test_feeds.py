"""A feed is cast to its input's dtype only if that leaves each element the number that it was."""

import re

import numpy as np
import pytest
from scipy import sparse

import ndgraph
from ndgraph import Builder, Trainer, ops

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(name) for name in ("float16", "float32", "float64")]
EDGES = sorted(
    {sign * 2**bits + step for sign in (1, -1) for bits in (0, 7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, 0)}
)


def echo(dtype, shape=None, **options):
    builder = Builder()
    return builder.build({"y": ops.identity(builder.placeholder("ids", shape, dtype))}, **options)


def holds(dtype, number):
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.isfinite(float(number)) and number == int(number) and low <= int(number) <= high


@pytest.mark.parametrize("declared", [np.dtype(bool), *INTEGERS], ids=str)
def test_each_edge_passes_whole_or_is_refused(declared, device):
    graph = echo(declared, device=device)
    for given in INTEGERS + FLOATS:
        numbers = [*EDGES, 0.5, -0.0, np.nan, np.inf] if given.kind == "f" else [n for n in EDGES if holds(given, n)]
        with np.errstate(over="ignore"):
            elements = np.array(numbers, given)
        for number in elements:
            feeds = {"ids": ndgraph.asarray(np.array([1, number], given), device=device)}
            if holds(declared, number.item()):
                assert graph.run(feeds)["y"].tolist() == [1, number.item()]
            else:
                with pytest.raises(ndgraph.Error, match=f"input 'ids': expected values that {declared} holds"):
                    graph.run(feeds)


@pytest.mark.parametrize(
    ("declared", "feed", "shown"),
    [
        (np.int32, np.array([[0, 1], [2**32 + 5, 2**40]]).T, "4294967301 in element 1"),
        (np.int64, np.float32(0.9), "0.9 in element 0"),
        (np.int64, np.r_[np.zeros(100_000), np.nan], "nan in element 100000"),
        (np.uint8, sparse.csr_array(np.array([[0, -3]])), "-3 "),
        (np.float16, np.array([1, 65520]), "65520 "),
    ],
)
def test_the_error_shows_the_first_lost_value(declared, feed, shown, device):
    with pytest.raises(ndgraph.Error, match=f"input 'ids'.* got {re.escape(shown)}"):
        echo(declared, device=device).run({"ids": feed})


@pytest.mark.parametrize("declared", FLOATS, ids=str)
def test_a_floating_input_rounds(declared, device):
    for feed in (np.array([0.1, 1e-60, -np.inf, np.nan, 65519]), np.array([2049, -7]), np.array([True]), np.zeros(0)):
        result = echo(declared, device=device).run({"ids": feed})["y"]
        np.testing.assert_array_equal(result.numpy(), feed.astype(declared), strict=True)


def test_gradients_and_training_take_feeds_alike(device):
    builder = Builder()
    rows = ops.gather(builder.variable("table", np.ones([4, 2], "f")), builder.placeholder("ids", [None], np.int32))
    graph = builder.build(losses=ops.reduce_sum(rows), device=device)
    for take in (graph.gradients, Trainer(graph, "Sgd").step):
        take({"ids": np.array([1.0, 3.0])})
        with pytest.raises(ndgraph.Error, match=r"input 'ids'.* 4294967297"):
            take({"ids": np.array([2**32 + 1])})
