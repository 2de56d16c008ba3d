"""Greedy decoding of SmolLM2 on the CPU, against onnxruntime-genai and llama.cpp: a token, a prompt, and peak memory.

export_decoders.py makes the folder.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np

from engines import PAUSE_SECONDS, Engine, Feeds, Loaded, Setup, Starter, cpu_name

# It takes a prompt and a count, and streams that many tokens.
Generate = Callable[[list[int], int], Iterator[int]]


class Seconds(NamedTuple):
    token: float
    prompt: float  # This lasts from making the cache until the first token is known.


def token_by_token(generate: Generate) -> Loaded:
    """Feeds with a prompt start a new text. Each call that is timed gives the text's next token."""
    stream: Iterator[int] = iter(())

    def bind(feeds: Feeds) -> Callable[[], Any]:
        nonlocal stream
        if feeds:
            stream = generate(feeds["prompt"], feeds["count"])
        return lambda: next(stream)

    return bind


def start_ndgraph(setup: Setup) -> Callable[[], Loaded]:
    import ndgraph

    def generate(graph: ndgraph.Graph, prompt: list[int], count: int) -> Iterator[int]:
        session = graph.session(capacity=len(prompt) + count)
        yield from ndgraph.generate(graph, prompt, max_tokens=count, session=session)

    return lambda: token_by_token(partial(generate, ndgraph.load(setup.path / "model.onnx", threads=setup.threads)))


def start_genai(setup: Setup) -> Callable[[], Loaded]:
    import onnxruntime_genai as genai

    def generate(model: Any, prompt: list[int], count: int) -> Iterator[int]:
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(do_sample=False, min_length=len(prompt) + count, max_length=len(prompt) + count)
        generator = genai.Generator(model, parameters)
        generator.append_tokens(prompt)
        for _ in range(count):
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    def load() -> Loaded:
        config = genai.Config(str(setup.path))
        config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": setup.threads}}}}))
        return token_by_token(partial(generate, genai.Model(config)))

    return load


class Decoder:
    """An engine that is called from Python, in a process of its own."""

    def __init__(self, starter: Starter, setup: Setup, length: int, tokens: int) -> None:
        prompt = np.random.default_rng(0).integers(100, 20_000, length).tolist()
        self._calls: list[Feeds] = [{"prompt": prompt, "count": 1 + tokens}, *[{}] * tokens]
        self.engine = Engine(starter, setup, self._calls[0])
        self.engine.time(self._calls[1:])

    def turn(self) -> Seconds:
        prompt, *tokens = self.engine.time(self._calls)
        return Seconds(statistics.mean(tokens), prompt)


def llama_turn(program: Path, setup: Setup, length: int, tokens: int) -> Seconds:
    """It warms up by itself, and chooses no token. A time is the better one, with flash attention or without."""

    def least_seconds(*test: object) -> float:
        command = [program, "-m", setup.path, "-t", setup.threads, "-r", 1, "-fa", "on,off", "-o", "json", *test]
        printed = subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout
        time.sleep(PAUSE_SECONDS)
        return float(min(each["avg_ns"] for each in json.loads(printed))) / 1e9

    return Seconds(least_seconds("-d", length, "-p", 0, "-n", tokens) / tokens, least_seconds("-p", length, "-n", 0))


def cells(seconds: tuple[float, ...], digits: int) -> str:
    times = " / ".join(f"{each * 1e3:.{digits}f}" for each in seconds)
    return f"{times} | {' / '.join(f'{each / seconds[0]:.2f}' for each in seconds[1:])}"


def compare(weights: str, length: int, options: argparse.Namespace) -> None:
    setup = Setup(options.folder / f"genai-{weights}-cpu", options.threads)
    decoders = [Decoder(starter, setup, length, options.tokens) for starter in (start_ndgraph, start_genai)]
    turns: list[Callable[[], Seconds]] = [decoder.turn for decoder in decoders]
    if options.llama_bench:
        file = Setup(options.folder / f"gguf-{weights}" / "model.gguf", options.threads)
        turns.append(partial(llama_turn, options.llama_bench, file, length, options.tokens))
    rounds = np.array([[turn() for turn in turns] for _ in range(options.rounds)])
    token, prompt = map(tuple, np.median(rounds, axis=0).T)
    peaks = " / ".join(str(decoder.engine.peak_bytes >> 20) for decoder in decoders)
    print(f"| {weights} | {length} | {cells(token, 2)} | {cells(prompt, 0)} | {peaks} |", flush=True)
    for decoder in decoders:
        decoder.engine.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--llama-bench", type=Path, metavar="PROGRAM", help="from a llama.cpp that has vector code")
    parser.add_argument("--weights", nargs="+", choices=["int4", "fp32"], default=["int4", "fp32"])
    parser.add_argument("--prompts", type=int, nargs="+", default=[128, 1024], metavar="LENGTH")
    parser.add_argument("--tokens", type=int, default=64, help="how many are timed in a turn")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{cpu_name()}, {options.threads} threads")
    print("A cell has ndgraph's figure, then onnxruntime-genai's, then llama.cpp's if it runs.\n")
    print("| weights | prompt | a token, ms | speed-up | the prompt, ms | speed-up | peak MiB |\n" + "|---" * 7 + "|")
    for weights in options.weights:
        for length in options.prompts:
            compare(weights, length, options)


if __name__ == "__main__":
    main()
