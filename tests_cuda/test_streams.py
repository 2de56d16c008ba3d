"""Memory that is shared with PyTorch is not reused while either library has work queued on it, on any stream."""

import itertools

import pytest

import ndgraph
from ndgraph import ops

torch = pytest.importorskip("torch")
COUNT = 1 << 20
CYCLES = 100_000_000


def streams():
    """The stream on which a tensor changes hands, and the one on which PyTorch uses its memory."""
    side, other, default = torch.cuda.Stream(), torch.cuda.Stream(), torch.cuda.default_stream()
    for handed, used in itertools.product([default, side], [default, side, other]):
        torch.cuda.synchronize()
        yield torch.cuda.stream(handed), torch.cuda.stream(used)


@pytest.mark.parametrize("negate", [ops.neg, ndgraph.torch.function("neg")], ids=["op", "function"])
def test_pytorch_does_not_reuse_a_tensor_that_we_are_yet_to_read(negate):
    for on_handed, on_used in streams():
        with on_used:
            x = torch.ones(COUNT, device="cuda")
        torch.cuda.synchronize()
        torch.cuda._sleep(CYCLES)
        with on_handed:
            y = negate(x)
        del x
        with on_used:
            others = [torch.full([COUNT], 7.0, device="cuda") for _ in range(4)]
        torch.cuda.synchronize()
        assert torch.from_dlpack(y).unique().tolist() == [-1]
        del others


def test_we_do_not_reuse_an_array_that_pytorch_is_yet_to_read():
    ones = ndgraph.asarray(torch.ones(COUNT, device="cuda"))
    for on_handed, on_used in streams():
        with on_handed:
            x = torch.from_dlpack(ops.neg(ones))
        y = torch.empty_like(x)
        torch.cuda.synchronize()
        with on_used:
            torch.cuda._sleep(CYCLES)
            y.copy_(x)
        del x
        others = [ops.exp(ones) for _ in range(4)]
        torch.cuda.synchronize()
        assert y.unique().tolist() == [-1]
        del others
