"""Work runs on the stream that the caller names, and can be captured in the caller's CUDA graph."""

import gc

import numpy as np
import pytest

import ndgraph
from ndgraph import ops

torch = pytest.importorskip("torch")
function = ndgraph.torch.function
A_LONG_SLEEP = 1_000_000_000  # This is half a second or so, in cycles.


def normal(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.float64)


def loss_of(x, weights, indices, matmul, softmax, take, cumsum):
    return (cumsum(take(softmax(matmul(x, weights)), indices)) ** 2).sum()


def step_of(*functions):
    def step(x, weights, indices):
        loss = loss_of(x, weights, indices, *functions)
        return loss.detach(), *torch.autograd.grad(loss, [x, weights])

    return step


def our_step():
    take, cumsum = function("take"), function("running_sum")
    return step_of(function("matmul"), function("softmax"), lambda x, i: take(x, i, axis=0), cumsum)


their_step = step_of(torch.matmul, lambda x: x.softmax(-1), lambda x, i: x[i], lambda x: x.cumsum(-1))


def arguments():
    return normal(40, 24).requires_grad_(), normal(24, 5000).requires_grad_(), torch.randint(40, [90], device="cuda")


def captured(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = work()
    return graph, results


def test_a_function_and_its_gradient_wait_for_no_other_stream():
    step, side = our_step(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        given = arguments()
        for _ in range(3):
            step(*given)
    torch.cuda.synchronize()
    torch.cuda._sleep(A_LONG_SLEEP)
    with torch.cuda.stream(side):
        results = step(*given)
    side.synchronize()
    assert not torch.cuda.default_stream().query()
    with torch.cuda.stream(side):
        torch.testing.assert_close(results, their_step(*given))


def test_the_default_stream_does_not_wait_for_a_function_on_another():
    negate, x = function("neg"), normal(1000)
    negate(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda._sleep(A_LONG_SLEEP)
        negate(x)
    negate(x)
    torch.cuda.default_stream().synchronize()
    assert not side.query()


def test_streams_do_not_share_temporary_memory():
    argsort, streams = function("argsort"), [torch.cuda.Stream() for _ in range(3)]
    rows = [normal(1_000_000) for _ in streams]
    torch.cuda.synchronize()
    results = []
    for stream, row in 5 * list(zip(streams, rows, strict=True)):
        with torch.cuda.stream(stream):
            results.append((argsort(row), row))
    torch.cuda.synchronize()
    assert all(torch.equal(order, row.argsort(stable=True)) for order, row in results)


@pytest.mark.parametrize("warms_up", [True, False])
def test_a_captured_step_follows_its_inputs_after_all_else_has_gone(warms_up):
    step, given = our_step(), arguments()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        (step if warms_up else their_step)(*given)
    graph, results = captured(lambda: step(*given))  # noqa: F821
    del step
    gc.collect()
    ndgraph.trim_memory("cuda")
    for _ in range(3):
        litter = [ops.fill(shape=[1 << bits], value=7, device="cuda") for bits in range(4, 23)]
        for tensor, fresh in zip(given, arguments(), strict=True):
            tensor.detach().copy_(fresh)
        graph.replay()
        torch.testing.assert_close(results, their_step(*given))
        assert all((np.asarray(each) == 7).all() for each in litter)


def test_a_graphs_memory_comes_back_once_it_is_destroyed():
    argsort, x = function("argsort"), normal(1_000_000)
    argsort(x)
    ndgraph.trim_memory("cuda")
    before = ndgraph.memory_use("cuda").live
    graph, _ = captured(lambda: [argsort(x) for _ in range(10)])
    ndgraph.trim_memory("cuda")
    assert 1e7 < ndgraph.memory_use("cuda").live - before < 4e7
    del graph
    for _ in range(100):  # CUDA tells of a graph's end on a thread of its own.
        torch.cuda._sleep(A_LONG_SLEEP // 100)
        torch.cuda.synchronize()
        ndgraph.trim_memory("cuda")
    assert ndgraph.memory_use("cuda").live == before


def test_a_bad_index_in_a_replay_is_reported_at_the_next_wait():
    take, x, indices = function("take"), normal(5), torch.tensor([1], device="cuda")
    graph, _ = captured(lambda: take(x, indices, axis=0))
    indices.fill_(9)
    graph.replay()
    torch.cuda.synchronize()
    with pytest.raises(ndgraph.Error, match="index 9 is out of range"):
        ndgraph.synchronize()
    ndgraph.synchronize()


@pytest.mark.parametrize(("op", "attributes"), [("dropout", {"p": 0.5}), ("unique", {}), ("matrix_inverse", {})])
def test_what_a_graph_would_not_repeat_is_refused(op, attributes):
    x = normal(4, 4)
    given = x.flatten() if op == "unique" else x
    function(op)(given, **attributes)

    def work():
        with pytest.raises(ndgraph.Error, match="cannot be captured"):
            function(op)(given, **attributes)
        return function("neg")(x)

    graph, negated = captured(work)
    graph.replay()
    assert torch.equal(negated, -x)


def test_a_size_that_depends_on_data_and_a_library_of_the_main_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(3, 3, device="cuda")
        torch.cuda._sleep(A_LONG_SLEEP // 10)
        x += 2 * torch.eye(3, device="cuda")
        assert function("matrix_inverse")(x).diag().tolist() == [0.5] * 3
        assert function("unique")(x.flatten())[0].tolist() == [2, 0]


def network():
    builder, weights = ndgraph.Builder(), np.random.default_rng(0).standard_normal((6, 64, 64)) / 8
    x = builder.placeholder("x", [None, 64], "float64")
    for each in weights:
        x = ops.tanh(x @ builder.constant(each))

    def reference(x):
        for each in torch.from_numpy(weights).cuda():
            x = (x @ each).tanh()
        return x

    return builder.build([x.named("y")], device="cuda"), reference


def test_work_outside_a_block_follows_the_work_inside():
    (model, reference), x, side = network(), normal(8, 64), torch.cuda.Stream()
    torch.cuda.synchronize()
    for _ in range(3):
        with torch.cuda.stream(side), ndgraph.on_stream(side):
            torch.cuda._sleep(A_LONG_SLEEP // 20)
            y = model.run({"x": x.add_(1)})["y"]
        np.testing.assert_allclose(ops.neg(y), -reference(x).cpu().numpy(), atol=1e-12)


def test_a_whole_model_can_be_captured():
    (model, reference), x, y = network(), normal(8, 64), normal(8, 64)

    def work():
        with ndgraph.on_stream(torch.cuda.current_stream()):
            model.run({"x": x}, out={"y": y})  # noqa: F821

    graph, _ = captured(work)
    del model
    ndgraph.trim_memory("cuda")
    litter = [ops.fill(shape=[64, 64], value=7, dtype="float64", device="cuda") for _ in range(20)]
    x.copy_(normal(8, 64))
    graph.replay()
    torch.testing.assert_close(y, reference(x))
    del litter


def test_our_own_arrays_follow_each_replay():
    x, y = (ndgraph.asarray(np.float32([1, 2]), device="cuda") for _ in range(2))

    def work():
        with ndgraph.on_stream(torch.cuda.current_stream()):
            ops.square(x, out=y)

    graph, _ = captured(work)
    for value in (3, 4, 5):
        ops.neg(np.float32([value, 1]), out=x, device="cpu")
        graph.replay()
        assert np.asarray(y).tolist() == [value**2, 1]
