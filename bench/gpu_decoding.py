"""Times a token of random Llamas on a GPU, read on the host, beside compiled PyTorch with a static cache."""

import argparse
import functools
import itertools
import multiprocessing
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
import transformers

import ndgraph
from cached_export import export_with_cache
from gpu_timing import WARMING_CALLS, milliseconds_in_turns, print_header, relative_error
from loops import print_row
from random_llama import LLAMA_1B, LLAMA_8B, Sizes, write_llama

TOKENS = 64
ROUNDS = 3
EXPORTED = "1B, float16, PyTorch's export"
# Each has its sizes, and the bits of its weights.
MODELS = {
    "1B, float16, genai's form": (LLAMA_1B, 16),
    EXPORTED: (LLAMA_1B, 16),
    "8B, 4 bits, genai's form": (LLAMA_8B, 4),
}
Stream = Callable[[], Iterator[Any]]


def torch_llama(sizes: Sizes) -> Any:
    config = transformers.LlamaConfig(
        vocab_size=sizes.vocabulary,
        hidden_size=sizes.width,
        intermediate_size=sizes.hidden,
        num_hidden_layers=sizes.layers,
        num_attention_heads=sizes.heads,
        num_key_value_heads=sizes.key_heads,
        max_position_embeddings=8192,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float16).eval()


def write_model(name: str, folder: Path) -> None:
    warnings.simplefilter("ignore")
    folder.mkdir()
    sizes, bits = MODELS[name]
    if name == EXPORTED:
        export_with_cache(torch_llama(sizes).cpu(), folder, dynamo=True, opset=18)
    else:
        write_llama(folder, sizes, bits)


def copy_bandwidth() -> float:
    """This is in bytes a millisecond, and counts those read and those written."""
    source = torch.randint(256, (4 << 30,), dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    return 2 * len(source) / milliseconds_in_turns([lambda: target.copy_(source)], rounds=2)[0]


def our_stream(graph: ndgraph.Graph, prompts: Any) -> Stream:
    session = graph.session(capacity=prompts.shape[1] + TOKENS)

    def tokens() -> Iterator[Any]:
        session.reset()
        return ndgraph.generate(graph, prompts, TOKENS, session=session)

    return tokens


def torch_stream(model: Any, prompts: Any) -> Stream:
    """The step and its argmax are one CUDA graph."""
    length = prompts.shape[1]
    cache = transformers.StaticCache(config=model.config, max_cache_len=length + TOKENS)

    def step(ids: Any, positions: Any) -> tuple[Any, Any]:
        logits = model(ids, position_ids=positions[None], cache_position=positions, past_key_values=cache).logits
        return logits[:, -1:].argmax(-1), positions[-1:] + 1

    compiled = torch.compile(step, mode="reduce-overhead", fullgraph=True)

    def tokens() -> Iterator[Any]:
        cache.reset()
        ids, positions = step(prompts.cuda(), torch.arange(length, device="cuda"))
        for _ in range(TOKENS - 1):
            yield ids.tolist()
            ids, positions = compiled(ids.clone(), positions.clone())

    return tokens


def milliseconds_of(streams: list[Stream]) -> list[tuple[float, float]]:
    """Gives the medians of the time to the first token, and of that between two later ones."""
    prompts: list[list[float]] = [[] for _ in streams]
    steps: list[list[float]] = [[] for _ in streams]
    for _ in range(1 + ROUNDS):
        for stream, own_prompts, own_steps in zip(streams, prompts, steps, strict=True):
            moments = [time.perf_counter(), *(time.perf_counter() for _ in stream())]
            gaps = [(later - earlier) * 1e3 for earlier, later in itertools.pairwise(moments)]
            own_prompts.append(gaps[0])
            own_steps += gaps[WARMING_CALLS:]
    return [(statistics.median(a[1:]), statistics.median(b)) for a, b in zip(prompts, steps, strict=True)]


def error_of(graph: ndgraph.Graph, model: Any, prompts: Any) -> float:
    """This is that of the logits of one token after a prompt."""
    session = graph.session()
    session.run({"input_ids": prompts[:, :-1].numpy()})
    logits = session.run({"input_ids": prompts[:, -1:].numpy()})["logits"]
    return relative_error(logits, model(prompts.cuda()).logits[:, -1:])


def kernels_of_a_token(graph: ndgraph.Graph) -> int:
    session = graph.session()
    session.run({"input_ids": [[1, 2, 3]]})
    return sum(step.kernel not in ("upload", "download", "unplanned") for step in session.profile({"input_ids": [[4]]}))


def compare(options: argparse.Namespace) -> None:
    folders = {name: options.folder / str(number) for number, name in enumerate(MODELS)}
    prompts_of = functools.cache(lambda batch, length: torch.randint(LLAMA_1B.vocabulary, (batch, length)))
    model = torch_llama(LLAMA_1B)
    peer = torch_stream(model, prompts_of(1, options.prompts[0]))
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(write_model, name, folder) for name, folder in folders.items() if not folder.exists()]
        list(peer())  # It is compiled while the files are written.
        for job in jobs:
            job.result()

    bandwidth = copy_bandwidth()
    graphs = {name: ndgraph.load(folder / "model.onnx", "cuda") for name, folder in folders.items()}
    print(f"{torch.cuda.get_device_name()} copies {bandwidth / 1e9:.2f} TB/s. PyTorch is {torch.__version__}.")
    print(f"The export's logits differ from PyTorch's by {error_of(graphs[EXPORTED], model, prompts_of(1, 200)):.1e}.")
    print("Kernels for a token's logits:", {name: kernels_of_a_token(graph) for name, graph in graphs.items()}, "\n")
    print_header("model", "sequences", "prompt", "first token, ms", "a token, ms", "weights / copy bandwidth")
    for length, batch in itertools.product(options.prompts, options.batches):
        streams = {name: our_stream(graph, prompts_of(batch, length)) for name, graph in graphs.items()}
        if (batch, length) == (1, options.prompts[0]):
            streams["1B, float16, compiled PyTorch"] = peer
        for name, (first, each) in zip(streams, milliseconds_of(list(streams.values())), strict=True):
            sizes, bits = MODELS.get(name, MODELS[EXPORTED])
            share = sizes.bytes_of_a_token(bits) / each / bandwidth
            print_row(name, str(batch), str(length), f"{first:.1f}", f"{each:.3f}", f"{share:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the models, which take 13 GB")
    parser.add_argument("--prompts", type=int, nargs="+", default=[128, 1024], help="PyTorch is timed for the first")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16])
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as temporary:
        options.folder = options.folder or Path(temporary)
        compare(options)


if __name__ == "__main__":
    main()
