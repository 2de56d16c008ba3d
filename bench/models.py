"""Real ONNX models against ONNX Runtime on the CPU: agreement, speed, peak memory, and time to the first result.

export_models.py makes the folder.
"""

import argparse
import os
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from engines import ENGINES, Engine, Feeds, Setup, cpu_name, inputs_of, median_seconds

TEXT_LENGTH = 128
PHONEMES = 60
HEAD_SIZE = 64  # This is SmolLM2's, which onnxruntime-genai's files leave open.


def picture(random: np.random.Generator) -> Any:
    """Coloured squares, with a little noise."""
    squares = random.random((3, 12, 16), np.float32).repeat(40, 1).repeat(40, 2)
    return 0.9 * squares + 0.1 * random.random(squares.shape, np.float32)


def feeds_for(inputs: list[Any], batch: int, length: int, seed: int = 0) -> Feeds:
    random = np.random.default_rng(seed)
    is_speech = any(each.name in ("scales", "speed") for each in inputs)
    feeds: Feeds = {}
    for each in inputs:
        shape = [
            size if isinstance(size, int) else length if axis else batch for axis, size in enumerate(each.shape or ())
        ]
        if each.name == "scales":
            feeds[each.name] = np.array([0, 1, 0], np.float32)  # No noise, so that the engines can agree.
        elif each.name == "speed":
            feeds[each.name] = np.ones(shape, np.float32)
        elif each.name == "style":
            feeds[each.name] = random.standard_normal(shape, np.float32) / 10
        elif each.name == "image":
            feeds[each.name] = picture(random)[None].repeat(batch, 0) if len(shape) == 4 else picture(random)
        elif each.name == "input_lengths":
            feeds[each.name] = np.full(shape, length)
        elif each.name == "attention_mask":
            feeds[each.name] = (np.arange(length) < length - np.arange(batch)[:, None] * length // 16).astype(np.int64)
        elif each.name.startswith("past_key_values"):
            feeds[each.name] = np.zeros([*shape[:2], 0, shape[3] if shape[3] != length else HEAD_SIZE], each.dtype)
        elif each.name == "position_ids":
            feeds[each.name] = np.arange(length)[None].repeat(batch, 0)
        elif each.name == "token_type_ids":
            feeds[each.name] = np.zeros(shape, np.int64)
        elif each.dtype == np.float32:
            feeds[each.name] = random.standard_normal(shape, np.float32)
        else:
            feeds[each.name] = random.integers(1, 120 if is_speech else 20_000, shape)
    return feeds


def compare(path: Path, batch: int, options: argparse.Namespace) -> float:
    feeds = feeds_for(inputs_of(path), batch, PHONEMES if path.name.startswith(("piper", "kokoro")) else TEXT_LENGTH)
    setup = Setup(path, options.threads, options.precision)
    for file in path.parent.glob(f"{path.name}*"):  # So that the first engine does not wait for the disk.
        file.read_bytes()
    ours, peer = engines = [Engine(name, setup, feeds) for name in ENGINES]
    seconds, peer_seconds = median_seconds(engines, feeds, options.rounds)
    print(
        f"| {path.stem} | {batch} | {seconds * 1e3:.1f} | {peer_seconds * 1e3:.1f} | {peer_seconds / seconds:.2f} "
        f"| {ours.peak_bytes >> 20} / {peer.peak_bytes >> 20} | {ours.first_seconds:.2f} / {peer.first_seconds:.2f} "
        f"| {ours.error_against(peer):.0e} |",
        flush=True,
    )
    for engine in engines:
        engine.close()
    return peer_seconds / seconds


def compare_changing_lengths(path: Path, options: argparse.Namespace) -> None:
    """Each turn is a fresh pair of processes, so every length is new to them."""
    inputs = inputs_of(path)
    calls = [feeds_for(inputs, 1, length) for length in np.random.default_rng(0).permutation(np.arange(2, 202))]
    del calls[options.changing_lengths + 1 :]
    totals: dict[str, list[float]] = {name: [] for name in ENGINES}
    peaks = {}
    for _ in range(3):
        for name in ENGINES:
            engine = Engine(name, Setup(path, options.threads, options.precision), calls[0])
            totals[name].append(sum(engine.time(calls[1:])))
            peaks[name] = engine.peak_bytes >> 20
            engine.close()
    figures = "; ".join(f"{name} {statistics.median(totals[name]):.2f} s, {peaks[name]} MiB" for name in ENGINES)
    print(f"{path.stem}, {len(calls) - 1} calls of different lengths: {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="ONNX files")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--precision", help="for ndgraph alone")
    parser.add_argument(
        "--changing-lengths", type=int, nargs="?", const=199, metavar="CALLS", help="feed a new length on each call"
    )
    options = parser.parse_args()
    print(f"{cpu_name()}, {options.threads} threads\n")
    if options.changing_lengths:
        for path in options.models:
            compare_changing_lengths(path, options)
        return
    print(
        "| model | batch | ms | ONNX Runtime, ms | speed-up | peak MiB | first result, s | error |\n" + "|---" * 8 + "|"
    )
    gains = [compare(path, batch, options) for path in options.models for batch in options.batches]
    print(f"\ngeometric mean {statistics.geometric_mean(gains):.2f}, least {min(gains):.2f}")


if __name__ == "__main__":
    main()
