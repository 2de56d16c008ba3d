"""Attention alone on a GPU, forward and with its gradients, beside the fastest back end of PyTorch's SDPA."""

import argparse
import dataclasses
import functools
import itertools
import warnings
from typing import Any

import torch
from onnx import TensorProto, helper
from torch.nn.attention import SDPBackend, sdpa_kernel

import ndgraph
from gpu_timing import milliseconds_in_turns, print_header, relative_error
from loops import Work, print_row

TOKENS = 16_384
WIDTH = 2_048
WINDOW = 1_024
CALLS_IN_A_ROW = 4
BACK_ENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
DTYPES = {"float16": TensorProto.FLOAT16, "bfloat16": TensorProto.BFLOAT16, "float32": TensorProto.FLOAT}


@dataclasses.dataclass(frozen=True)
class Case:
    """As in the FlashAttention papers, the batch has 16,384 tokens, and the heads are 2,048 wide together."""

    dtype: str
    features: int
    mask: str
    group: int
    length: int
    with_gradients: bool

    def tensors(self) -> dict[str, Any]:
        heads = WIDTH // self.features
        counts = {"q": heads, "k": heads // self.group, "v": heads // self.group, "slopes": heads}
        dtype, batch = getattr(torch, self.dtype), max(TOKENS // self.length, 1)
        return {
            name: torch.randn(batch, count, self.length, self.features, dtype=dtype, device="cuda")
            for name, count in counts.items()
        }

    def operations(self) -> float:
        """The gradients count as two and a half forward passes."""
        window = min(WINDOW, self.length)
        keys = {"none": self.length, "causal": self.length / 2, "window": window * (1 - window / self.length / 2)}
        return 4 * max(TOKENS, self.length) * WIDTH * keys[self.mask] * (3.5 if self.with_gradients else 1)


def own_work(case: Case, tensors: dict[str, Any], tune: bool) -> Work:
    window: dict[str, Any] = {"left_window_size": WINDOW - 1} if case.mask == "window" else {}
    node = helper.make_node("Attention", list("qkv"), ["result"], is_causal=case.mask != "none", **window)
    inputs = [
        helper.make_tensor_value_info(name, DTYPES[case.dtype], ["batch", each.shape[1], "length", case.features])
        for name, each in tensors.items()
    ]
    model = helper.make_model(
        helper.make_graph([node], "attention", inputs, [helper.make_empty_tensor_value_info("result")]),
        opset_imports=[helper.make_opsetid("", 24)],
    )
    b = ndgraph.Builder(ndgraph.load(model.SerializeToString()))
    outputs = b.gradients(b["result"], [b[name] for name in "qkv"], b["slopes"]) if case.with_gradients else ["result"]
    graph = b.build(outputs, device="cuda", tune=tune)
    feeds = {name: ndgraph.asarray(each, device="cuda") for name, each in tensors.items()}
    return lambda: next(iter(graph.run(feeds).values()))


def peers_of(case: Case, tensors: dict[str, Any], back_ends: list[str]) -> dict[str, Work]:
    """SDPA has no window but as a mask."""
    operands = [tensors[name].detach().requires_grad_(case.with_gradients) for name in "qkv"]
    options: dict[str, Any] = {"is_causal": case.mask == "causal", "enable_gqa": case.group > 1}
    if case.mask == "window":
        is_seen = torch.ones(case.length, case.length, dtype=torch.bool, device="cuda").tril().triu(1 - WINDOW)
        options["attn_mask"] = torch.where(is_seen, 0.0, -torch.inf).to(tensors["q"].dtype)

    def work(back_end: SDPBackend) -> Any:
        with sdpa_kernel(back_end):
            result = torch.nn.functional.scaled_dot_product_attention(*operands, **options)
        return torch.autograd.grad(result, operands, tensors["slopes"])[0] if case.with_gradients else result

    peers: dict[str, Work] = {}
    for name in back_ends:
        try:
            work(BACK_ENDS[name])
            peers[name] = functools.partial(work, BACK_ENDS[name])
        except RuntimeError as error:
            if "No available kernel" not in str(error):
                raise
    return peers


def in_a_row(work: Work) -> None:
    """The GPU then has no need to wait for Python."""
    for _ in range(CALLS_IN_A_ROW):
        work()


def compare(case: Case, options: argparse.Namespace) -> None:
    tensors = case.tensors()
    own, peers = own_work(case, tensors, options.tune), peers_of(case, tensors, options.back_ends)
    contenders = [functools.partial(in_a_row, each) for each in (own, *peers.values())]
    ours, *others = (each / CALLS_IN_A_ROW for each in milliseconds_in_turns(contenders, options.rounds, calls=3))
    best, name = min(zip(others, peers, strict=True))
    error = f"{relative_error(own(), peers[name]()):.0e}"
    print_row(
        *dataclasses.astuple(case), ours, case.operations() / ours / 1e9, f"{best:.3g} ({name})", ours / best, error
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=["bfloat16"])
    parser.add_argument("--features", nargs="+", type=int, default=[64, 128, 256])
    parser.add_argument("--masks", nargs="+", choices=["none", "causal", "window"], default=["none", "causal"])
    parser.add_argument("--groups", nargs="+", type=int, default=[1], help="how many query heads share a key head")
    parser.add_argument("--lengths", nargs="+", type=int, default=[512, 2_048, 16_384])
    parser.add_argument("--back-ends", nargs="+", choices=BACK_ENDS, default=list(BACK_ENDS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tune", action="store_true", help="gives smaller work to cuDNN too")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    names = [field.name.replace("_", " ") for field in dataclasses.fields(Case)]
    print_header(*names, "ndgraph, ms", "TFLOP/s", "PyTorch's fastest, ms", "ratio of times", "difference")
    choices = options.dtypes, options.features, options.masks, options.groups, options.lengths, (False, True)
    for values in itertools.product(*choices):
        compare(Case(*values), options)


if __name__ == "__main__":
    main()
