"""Outputs that the caller owns."""

import numpy as np
import pytest

import ndgraph
from differences import assert_near
from ndgraph import ops

X = np.arange(12, dtype=np.float32).reshape(3, 4) / 8
W = np.linspace(-1, 1, 16, dtype=np.float32).reshape(4, 4)
EXPECTED = {"product": X @ W, "y": np.tanh(X @ W) + X, "flipped": X[::-1], "x": X, "w": W}


@pytest.fixture(params=[True, False], ids=["optimised", "node by node"])
def graph(request, device):
    builder = ndgraph.Builder()
    x = builder.placeholder("x", [None, 4])
    product = ops.matmul(x, builder.variable("w", W)).named("product")
    outputs = [(ops.tanh(product) + x).named("y"), x[::-1].named("flipped")]
    return builder.build(outputs, optimize=request.param, device=device)


@pytest.mark.parametrize("name", EXPECTED)
def test_any_value_goes_into_the_buffer_on_each_run(graph, name):
    buffers = [np.zeros_like(EXPECTED[name], order="C") for _ in range(3)]
    for buffer in buffers:
        results = graph.run({"x": X}, out={name: buffer})
        assert set(results) == {"y", "flipped", name}
        assert np.shares_memory(results[name].numpy(), buffer)
        assert_near(results["y"], EXPECTED["y"])
    graph.run({"x": X + 1})
    for buffer in buffers:
        assert_near(buffer, EXPECTED[name])
        buffer[...] = np.nan
    assert_near(graph.run({"x": X})["y"], EXPECTED["y"])


@pytest.mark.parametrize(
    "view", [lambda a: a[1:4, 2:6], lambda a: a[::2, ::2], lambda a: a[:4, :3].T, lambda a: a[2::-1, 3::-1]]
)
def test_a_strided_buffer_has_only_its_own_elements_written(graph, view):
    whole, expected = np.full([2, 6, 8], 7, np.float32)
    view(expected)[...] = EXPECTED["y"]
    graph.run({"x": X}, "y", out={"y": view(whole)})
    assert_near(whole, expected)


def test_an_ndarray_on_the_graphs_device(graph, device):
    buffer = ndgraph.asarray(np.zeros_like(X), device=device)
    assert graph.run({"x": X}, out={"y": buffer})["y"].device == buffer.device
    assert_near(buffer, EXPECTED["y"])


def test_a_tensor_of_pytorchs(graph, device):
    torch = pytest.importorskip("torch")
    buffer = torch.zeros(3, 4, device=device)
    assert torch.from_dlpack(graph.run({"x": X}, out={"y": buffer})["y"]).data_ptr() == buffer.data_ptr()
    assert_near(buffer.cpu(), EXPECTED["y"])
    with pytest.raises(ndgraph.Error, match=r"out 'y': .*negated view"):
        graph.run({"x": X}, out={"y": torch.zeros(3, 4, dtype=torch.complex64).conj().imag})
    with pytest.raises(ndgraph.Error, match="out 'y': cannot share"):
        graph.run({"x": X}, out={"y": torch.zeros(3, 4, requires_grad=True)})


@pytest.mark.parametrize("name", ["product", "y", "flipped"])
@pytest.mark.parametrize("shift", [0, 1])
def test_a_buffer_may_overlap_a_feed(graph, name, shift):
    memory = np.concatenate([X, X])
    results = graph.run({"x": memory[:3]}, out={name: memory[shift : shift + 3]})
    for each, result in results.items():
        assert_near(result, EXPECTED[each])


def test_two_buffers_may_share_an_array_but_not_an_element(graph):
    memory = np.zeros([6, 4], np.float32)
    graph.run({"x": X}, out={"y": memory[:3], "flipped": memory[3:]})
    assert_near(memory, np.concatenate([EXPECTED["y"], EXPECTED["flipped"]]))
    with pytest.raises(ndgraph.Error, match="shares memory with another"):
        graph.run({"x": X}, out={"y": memory[:3], "flipped": memory[2:5]})


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        (np.zeros([3, 4]), "float32.*float64"),
        (np.zeros([4, 3], np.float32), r"\[3, 4\].*\[4, 3\]"),
        (np.zeros([1, 3, 4], np.float32), r"\[3, 4\].*\[1, 3, 4\]"),
        (np.frombuffer(bytes(48), np.float32).reshape(3, 4), "read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(4, np.float32), [3, 4], [0, 4]), "an element in several places"),
        (np.zeros([3, 4], ">f4"), "expected an aligned numeric array"),
        (np.zeros(49, np.uint8)[1:].view(np.float32).reshape(3, 4), "expected an aligned numeric array"),
        (np.zeros([3, 4], np.float32).tolist(), "got list"),
        (ndgraph.asarray(np.zeros([3, 4], np.float32)).to_sparse(), "sparse|dense"),
        (np.float32(0), "expected an aligned numeric array"),
    ],
)
def test_a_buffer_that_cannot_take_the_result_is_refused_and_left_alone(graph, buffer, message):
    with pytest.raises(ndgraph.Error, match=f"'y'.*({message})"):
        graph.run({"x": X}, out={"y": buffer})
    assert not np.any(np.asarray(buffer))


def test_mistakes_in_the_argument_itself(graph):
    buffer = np.zeros_like(X)
    for options, message in [
        ({"out": buffer}, "out: expected a dict from names to arrays, got ndarray"),
        ({"out": {1: buffer}}, "out: expected a string, got 1"),
        ({"out": {"y": None}}, "out 'y': expected an aligned numeric array, got NoneType"),
        ({"out": {"nothing": buffer}}, "nothing"),
        ({"out": {"y": buffer}, "allow_files": True}, "out: expected none beside allow_files"),
    ]:
        with pytest.raises(ndgraph.Error, match=message):
            graph.run({"x": X}, **options)


def test_a_session_keeps_no_part_of_a_buffer(graph):
    session, buffer = graph.session({"x": "y"}), np.zeros_like(X)
    assert np.shares_memory(session.run({"x": X}, out={"y": buffer})["y"].numpy(), buffer)
    first = buffer.copy()
    buffer[...] = np.nan
    session.run(out={"y": buffer})
    assert_near(first, EXPECTED["y"])
    assert_near(buffer, np.tanh(first @ W) + first)
