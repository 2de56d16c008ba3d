"""Lists of arrays: eagerly, in built graphs, and as ND4J's files hold them."""

import numpy as np
import pytest

import ndgraph
from ndgraph import ops
from samediff_writer import GraphWriter

X = np.arange(24, dtype=np.float32).reshape(6, 4)
CONTROL_DEPENDENCIES = 19


def test_writing_gives_a_new_list(device):
    first = ops.write_list(ops.create_list(size=2), 0, X[0], device=device)
    second = ops.write_list(ops.write_list(first, 0, X[1]), 300, X[:2])
    assert [ops.size_list(each).item() for each in (first, second)] == [2, 301]
    assert [ops.read_list(each, 0).tolist() for each in (first, second)] == X[:2].tolist()
    assert ops.read_list(second, index=300).shape == (2, 4)
    assert ops.size_list(ops.delete_list(second)).item() == 0
    assert "a list" in repr(first)


def test_slices_go_in_and_come_out(device):
    rows = ops.unstack_list(ndgraph.asarray(X, device=device))
    np.testing.assert_array_equal(ops.gather_list(rows, device=device), X)
    np.testing.assert_array_equal(ops.gather_list(rows, [4, 1, 4], device=device), X[[4, 1, 4]])
    np.testing.assert_array_equal(ops.pick_list(rows, index_list=[2], device=device), X[[2]])
    np.testing.assert_array_equal(ops.stack_list(rows, device=device), X.ravel())
    assert ops.gather_list(rows, np.int32([])).shape == (0, 4)
    order = [5, 0, 3, 1, 2, 4]
    np.testing.assert_array_equal(ops.gather_list(ops.scatter_list(ops.create_list(), order, X), order), X)
    pieces = ops.split_list(ops.create_list(), X, [1, 0, 5])
    assert [ops.read_list(pieces, i).shape[0] for i in range(3)] == [1, 0, 5]
    np.testing.assert_array_equal(ops.stack_list(ops.clone_list(pieces), device=device), X)
    assert ops.gather_list(ops.unstack_list(np.array(["a", "bé"])), [1, 1]).tolist() == ["bé", "bé"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: ops.read_list(rows, 6), "read_list: index: the list has 6 entries, and none at 6"),
        (lambda rows: ops.gather_list(ops.write_list(rows, 7, X[0])), "entry 6 of the list was never written"),
        (lambda rows: ops.gather_list(ops.write_list(rows, 1, X)), r"entry 1 is float32\[6, 4\], and entry 0 is"),
        (lambda rows: ops.write_list(rows, 2**40, X), "index: expected 0 to 16777215"),
        (lambda rows: ops.split_list(rows, X, [1, 2]), "expected a total of 6, got 3"),
        (lambda rows: ops.size_list(X), "input 'list': expected a list, got an array"),
        (lambda rows: ops.neg(rows), "input 'x': expected an array, got a list"),
        (np.asarray, "expected an array, got a list"),
    ],
)
def test_a_bad_call_names_its_cause(call, message):
    with pytest.raises(ndgraph.Error, match=message):
        call(ops.unstack_list(X))


@pytest.mark.parametrize("optimize", [True, False])
def test_a_loop_collects_entries_of_growing_length_and_is_saved(optimize, device):
    builder = ndgraph.Builder()
    x, count = builder.placeholder("x", [None, 4]), builder.placeholder("count", [], np.int64)
    _, filled = builder.while_loop(
        lambda i, _: i < count,
        lambda i, entries: (i + 1, ops.write_list(entries, i, 2 * ops.gather(x, ops.range(0, i + 1)))),
        [builder.constant(np.int64(0)), builder.call("create_list")],
    )
    graph = ndgraph.load(builder.build({"y": ops.stack_list(filled)}).to_bytes(), device, optimize=optimize)
    for steps in (3, 1, 6):
        expected = np.concatenate([2 * X[: i + 1] for i in range(steps)])
        np.testing.assert_array_equal(graph.run({"x": X, "count": steps})["y"], expected)


def test_no_gradient_passes_silently():
    builder = ndgraph.Builder()
    graph = builder.build(ops.gather_list(ops.unstack_list(builder.variable("x", X))))
    with pytest.raises(ndgraph.Error, match="no gradient passes through a list"):
        graph.gradients()


@pytest.mark.parametrize("optimize", [True, False])
def test_control_dependencies_order_nd4js_writes_as_flows_do(optimize):
    writer = GraphWriter().placeholder("x", [4]).constant("y", X[1]).node("handle", "create_list", [], "bool")
    for index, value in enumerate("xy"):
        writer.constant(f"at {index}", np.int32(index)).node(
            f"write {index}", "write_list", ["handle", f"at {index}", value, "y"]
        )
    writer.constant("all", np.int32([-1]))
    writer.node("both", "gather_list", ["handle", "all"], "bool", slots={CONTROL_DEPENDENCIES: ["write 0", "write 1"]})
    (result,) = ndgraph.load(writer.to_bytes(), optimize=optimize).run({"x": X[0]}).values()
    np.testing.assert_array_equal(result, X[:2], strict=True)
