import numpy as np
import pytest

import ndgraph
from ndgraph import ops
from test_custom_kernels import sorted_rows
from test_custom_ops import gated_norm, squared_gap

torch = pytest.importorskip("torch")


def tensors(device, *shapes):
    torch.manual_seed(1)
    return [torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "reference"),
    [
        (squared_gap, [(3, 4), (4,)], {}, lambda x, y: (x - y) ** 2),
        ("softmax", [(3, 4)], {"axis": 0}, lambda x: x.softmax(0)),
        (ops.matmul, [(3, 4), (4, 2)], {}, lambda a, b: a @ b),
        (ops.mergemax, [(3,), (3,), (3,)], {}, lambda a, b, c: a.maximum(b).maximum(c)),
        (ops.reshape, [(3, 4)], {"shape": [2, -1]}, lambda x: x.reshape(2, -1)),
        (gated_norm, [(3, 4)], {"epsilon": 0.5}, lambda x: torch.rms_norm(x, [4], eps=0.5)),
        (sorted_rows, [(3, 4)], {}, lambda x: x.sort().values),
    ],
)
def test_values_and_two_derivatives(op, shapes, attributes, reference, device):
    wrapped = ndgraph.torch.function(op)

    def function(*inputs):
        return wrapped(*inputs, **attributes)

    inputs = tensors(device, *shapes)
    results = function(*inputs)
    torch.testing.assert_close(results[0] if isinstance(results, tuple) else results, reference(*inputs))
    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs)


def test_numbers_indices_and_frozen_inputs(device):
    (x,) = tensors(device, (3, 4))
    picked = ndgraph.torch.function("take")(x.T, torch.tensor([1, 1], device=device), axis=0)
    ndgraph.torch.function(squared_gap)(picked, 2).sum().backward()
    np.testing.assert_allclose(x.grad.cpu(), (4 * (x.detach().cpu().numpy() - 2)) * [0, 1, 0, 0])


def test_a_gradient_reuses_the_forward_draw(device):
    (x,) = tensors(device, (50,))
    y = ndgraph.torch.function("dropout")(x, p=0.5)
    y.sum().backward()
    assert 0 < int((y == 0).sum()) < 50
    torch.testing.assert_close(x.grad * x.detach(), y.detach())


def test_it_keeps_its_place_on_a_side_stream(device):
    if device == "cpu":
        pytest.skip("it needs a GPU")
    function = ndgraph.torch.function(squared_gap)
    with torch.cuda.stream(torch.cuda.Stream()):
        totals = []
        for step in range(20):
            x = torch.zeros(1 << 22, device=device)
            torch.cuda._sleep(2_000_000)
            y = function(x.add_(step), 1)
            torch.cuda._sleep(2_000_000)
            totals.append(y.max() + y.min())
        assert torch.stack(totals).tolist() == [2 * (step - 1) ** 2 for step in range(20)]
