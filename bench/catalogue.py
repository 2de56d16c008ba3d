"""Time the catalogue's heavy ops beside PyTorch, in turns, at the sizes that users bring. Prints a Markdown table."""

# First, as it clears the settings that slow the peers.
from loops import Work, print_row, time_in_turns  # isort: skip

import argparse
import functools
from collections.abc import Iterator

import torch
from torch.nn import functional

import ndgraph
from engines import cpu_name
from ndgraph import ops

Case = tuple[str, Work, Work]


def recurrent_cases(device: str) -> Iterator[Case]:
    x = torch.randn(100, 32, 256, device=device)
    lstm, gru = torch.nn.LSTM(256, 256, device=device), torch.nn.GRU(256, 256, device=device)
    for layer in (lstm, gru):
        layer.bias_hh_l0.zero_()
    of_lstm, of_gru = (
        [ndgraph.asarray(each.T.contiguous()) for each in (layer.weight_ih_l0.data, layer.weight_hh_l0.data)]
        + [layer.bias_ih_l0.data]
        for layer in (lstm, gru)
    )
    first = torch.zeros(32, 256, device=device)
    yield "LSTM, 100 steps of 32 x 256", lambda: ops.lstmLayer(x, *of_lstm), lambda: lstm(x)[0]
    yield "GRU, the same", lambda: ops.gru(x, first, *of_gru), lambda: gru(x)[0]


def torch_resize(pixels: torch.Tensor, size: list[int]) -> torch.Tensor:
    return functional.interpolate(pixels.permute(0, 3, 1, 2), size, mode="bilinear").permute(0, 2, 3, 1)


def image_cases(device: str) -> Iterator[Case]:
    images = torch.randn(8, 128, 56, 56, device=device)
    depth, up = torch.randn(128, 1, 3, 3, device=device), torch.randn(128, 64, 4, 4, device=device) / 30
    yield (
        "depthwise 3 x 3, 8 x 128 x 56 x 56",
        lambda: ops.depthwise_conv2d(images, depth.transpose(0, 1), padding=1, weights_format=1),
        lambda: functional.conv2d(images, depth, padding=1, groups=128),
    )
    yield (
        "transposed 4 x 4 by 2, to 64 channels",
        lambda: ops.deconv2d(images, up, strides=2, padding=1, weights_format=1),
        lambda: functional.conv_transpose2d(images, up, stride=2, padding=1),
    )
    for name, pixels, size in (
        ("bilinear, 8 x 480 x 640 x 3 to 224 x 224", torch.randn(8, 480, 640, 3, device=device), [224, 224]),
        ("bilinear, 8 x 56 x 56 x 128 by 2", images.permute(0, 2, 3, 1).contiguous(), [112, 112]),
    ):
        yield (
            name,
            functools.partial(ops.resize_bilinear, pixels, size=size, half_pixel_centers=True),
            functools.partial(torch_resize, pixels, size),
        )


def indexing_cases(device: str) -> Iterator[Case]:
    table, rows = torch.randn(50_000, 256, device=device), torch.randint(50_000, [100_000], device=device)
    updates = torch.randn(100_000, 256, device=device)
    scores = torch.randn(256, 32_000, device=device)
    yield "gather 100,000 rows of 256", lambda: ops.gather(table, rows), lambda: table.index_select(0, rows)
    yield (
        "scatter-add of them",
        lambda: ops.scatter_add(table, rows, updates),
        lambda: table.index_add(0, rows, updates),
    )
    yield "top 50 of 256 x 32,000", lambda: ops.top_k(scores, k=50)[0], lambda: scores.topk(50)[0]
    yield "sort of them", lambda: ops.top_k(scores, k=32_000)[0], lambda: scores.sort(descending=True)[0]
    yield "cumsum along their rows", lambda: ops.cumsum(scores, axis=1), lambda: scores.cumsum(1)
    yield "cumsum along their columns", lambda: ops.cumsum(scores, axis=0), lambda: scores.cumsum(0)


def algebra_cases(device: str, *shape: int) -> Iterator[Case]:
    a = torch.randn(shape, device=device) + shape[-1] ** 0.5 * 3 * torch.eye(shape[-1], device=device)
    b, name = torch.randn(*shape[:-1], 16, device=device), " x ".join(map(str, shape))
    yield f"SVD with vectors, {name}", lambda: ops.svd(a, with_vectors=True)[0], lambda: torch.linalg.svd(a, False)[1]
    yield f"solve, {name}", lambda: ops.solve(a, b), lambda: torch.linalg.solve(a, b)


def all_cases(device: str) -> Iterator[Case]:
    for family in (recurrent_cases, image_cases, indexing_cases):
        yield from family(device)
    yield from algebra_cases(device, 512, 512)
    yield from algebra_cases(device, 256, 32, 32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", default="", help="a part of the names to time")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    print(f"{cpu_name()}, {ndgraph.get_threads()} threads, on {options.device}\n")
    print_row("work", "ndgraph, ms", "PyTorch, ms", "ratio")
    print_row(*["---"] * 4)
    for name, ours, theirs in all_cases(options.device):
        if options.only in name:
            torch.testing.assert_close(torch.from_dlpack(ours()).to(options.device), theirs(), rtol=1e-3, atol=1e-3)
            times = time_in_turns([ours, theirs], options.device, options.rounds)
            print_row(name, *times, times[0] / times[1])


if __name__ == "__main__":
    main()
