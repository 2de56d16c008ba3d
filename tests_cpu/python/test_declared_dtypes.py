"""A SameDiff file's dtypes are followed where they are a choice, and never where they would spoil a result."""

import numpy as np
import pytest

import ndgraph
from samediff_writer import GraphWriter

X = np.float64([0.1, -2.5, 3])


@pytest.fixture(params=[False, True], ids=["by node", "optimised"])
def check(request, device):
    def check(writer, expected, x=X):
        graph = ndgraph.load(writer.to_bytes(), device=device, optimize=request.param)
        for each in (graph, ndgraph.load(graph.to_bytes(), device=device, optimize=request.param)):
            np.testing.assert_allclose(each.run({"x": x}, ["y"])["y"].numpy(), expected, 1e-12, strict=True)

    return check


def start(dtype="float64"):
    return GraphWriter().placeholder("x", [-1], dtype)


@pytest.mark.parametrize("declared", ["bool", "float32", "int32"])
def test_what_follows_from_an_entry_of_a_list_has_the_dtype_that_was_written(declared, check):
    writer = start().constant("at", np.int32(0)).node("list", "create_list", [], "bool")
    writer.node("flow", "write_list", ["list", "at", "x"]).node("read", "read_list", ["list", "at", "flow"], declared)
    writer.node("same", "identity", ["read"], declared).node("zeros", "zeros_like", ["same"], declared)
    check(writer.node("y", "subtract", ["zeros", "same"], declared), -X)


@pytest.mark.parametrize("declared", ["bool", "int64"])
def test_fractions_are_not_cut(declared, check):
    writer = start().constant("count", np.int64(2)).node("sum", "add", ["count", "x"], declared)
    check(writer.node("y", "multiply", ["sum", "count"], declared), (X + 2) * 2)


def test_a_numbered_op_and_an_identity_choose_nothing(check):
    check(start().node("y", "tanh", ["x"], "float32", legacy=(3, 29)), np.tanh(X))
    check(start().node("y", "identity", ["x"], "float32"), X)


def test_a_cast_gives_the_dtype_that_it_names(check):
    check(start().node("y", "cast", ["x"], "int8", slots={9: np.int64([10])}), np.int64(X * 100), X * 100)


def test_a_declaration_chooses_a_width(check):
    check(start().node("y", "shape_of", ["x"], "int32"), np.int32([3]))
    check(start().constant("two", np.float32(2)).node("y", "multiply", ["two", "x"], "float32"), np.float32(X * 2))


def test_flags_take_any_dtype(check):
    check(start().node("y", "ismax", ["x"], "bool"), X == 3)


def test_numbers_are_made_in_the_declared_dtype(check):
    check(start().constant("shape", np.int64([1])).node("y", "fill", ["shape"], "float64", slots={8: X[:1]}), X[:1])
    count = np.float64([2**24 + 1])
    check(
        start().constant("shape", np.int64([1])).node("y", "fill", ["shape"], "int32", slots={8: count}),
        np.int32(count),
    )
    check(start().node("y", "ones_as", ["x"], "int8"), np.ones(3, np.int8))
    check(start().node("y", "range", [], "float64", slots={8: np.float64([0, 0.25, 0.1])}), np.arange(3) / 10)
