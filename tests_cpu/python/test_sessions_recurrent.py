"""Sessions of graphs whose state is replaced at each step: an LSTM's cell, and a streaming filter's tail."""

import numpy as np
import pytest

import ndgraph
from decoders import lstm, streaming_filter
from onnx_runtime import assert_same, session_of
from onnx_writer import load

BATCH = 2


class Stream:
    """A session beside ONNX Runtime, to which the state is passed by hand."""

    def __init__(self, kind, device, **options):
        make, self.sizes, self.shape_of = KINDS[kind]
        model = make()
        self.runtime, self.random = session_of(model), np.random.default_rng(0)
        self.graph = load(model, device=device, optimize=options.pop("optimize", True))
        self.session = self.graph.session({name: f"new_{name}" for name in self.sizes}, **options)
        self.forget()

    def forget(self):
        self.state = {name: np.zeros(shape, np.float32) for name, shape in self.sizes.items()}

    def advance(self, *times, **state):
        for time in times:
            x = self.random.standard_normal(self.shape_of(time), np.float32)
            results = self.session.run({"x": x} | state)
            y, *news = self.runtime.run(None, {"x": x} | self.state | state)
            self.state, state = dict(zip(self.sizes, news, strict=True)), {}
            assert list(results) == ["y"]
            assert_same(results["y"], y)
        return self


# Each has its model, the shapes of its state, and the shape of its input for some time.
KINDS = {
    "lstm": (lstm, {"h": [1, BATCH, 8], "c": [1, BATCH, 8]}, lambda time: [time, BATCH, 3]),
    "filter": (streaming_filter, {"tail": [BATCH, 3, 4]}, lambda time: [BATCH, 3, time]),
}
pytestmark = pytest.mark.parametrize("kind", KINDS)


@pytest.mark.parametrize("optimize", [True, False])
def test_the_state_starts_as_zeros_and_the_length_counts_the_runs(kind, optimize, device):
    stream = Stream(kind, device, optimize=optimize).advance(5, 1, 1, 1, 1, 9, 2)
    assert stream.session.length == 7
    assert_same(stream.session.state(), stream.state)


def test_the_usual_names_are_found(kind, device):
    stream = Stream(kind, device)
    stream.session = stream.graph.session()
    stream.advance(3, 1, 2)


def test_feeding_the_state_sets_it_and_leaves_the_callers_array_alone(kind, device):
    stream = Stream(kind, device).advance(3)
    name, shape = next(iter(stream.sizes.items()))
    fed = np.full(shape, 0.5, np.float32)
    stream.advance(1, 1, 1, 2, **{name: fed})
    assert (fed == 0.5).all()


def test_a_copy_goes_its_own_way(kind, device):
    stream = Stream(kind, device).advance(3, 1, 1)
    session, state = stream.session.copy(), stream.state
    stream.advance(1, 1, 1)
    stream.session, stream.state = session, state
    assert stream.advance(1, 1).session.length == 5


def test_only_a_cut_to_nothing_or_to_the_whole_is_possible(kind, device):
    stream = Stream(kind, device).advance(2, 2, 2)
    with pytest.raises(ndgraph.Error, match="cannot be cut back"):
        stream.session.truncate(2)
    stream.session.truncate(3)
    stream.advance(1).session.truncate(0)
    stream.forget()
    stream.advance(2).session.reset()
    stream.forget()
    assert stream.advance(1).session.length == 1


def test_a_step_that_fails_leaves_the_session_whole(kind, device):
    stream, limit = Stream(kind, device, capacity=4).advance(1, 1), ndgraph.Limit()
    limit.cancel()
    with pytest.raises(ndgraph.Error, match="cancelled"), limit:
        stream.advance(1)
    with pytest.raises(ndgraph.Error, match="out 'y'"):
        stream.session.run({"x": np.ones(stream.shape_of(1), np.float32)}, out={"y": np.zeros(1, np.float32)})
    with pytest.raises(ndgraph.Error):
        stream.session.run({"x": np.ones([3, 3, 3], np.float32)})
    stream.advance(1, 1)
    with pytest.raises(ndgraph.Error, match="its capacity is 4"):
        stream.advance(1)
    assert stream.session.length == 4
    assert_same(stream.session.state(), stream.state)
