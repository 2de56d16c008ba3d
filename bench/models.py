"""ONNX models against ONNX Runtime and OpenVINO on the CPU: speed, peak memory, time to the first result, and error.

export_models.py makes the folder.
"""

import argparse
import contextlib
import os
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from arithmetic import multiply_adds, peak_rate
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


class Race:
    """Times the three engines in turns. OpenVINO is left out if it refuses the file."""

    HEADINGS = "ms | ONNX Runtime | OpenVINO | speed-up | peak MiB"

    def __init__(self, setup: Setup, feeds: Feeds, rounds: int) -> None:
        for file in setup.path.parent.glob(
            f"{setup.path.name}*"
        ):  # So that the first engine does not wait for the disk.
            file.read_bytes()
        self.ours, self.onnxruntime = engines = [Engine(name, setup, feeds) for name in ENGINES]
        with contextlib.suppress(EOFError):
            engines.append(Engine("openvino", setup, feeds))
        self.seconds = median_seconds(engines, feeds, rounds)
        self.speed_up = min(self.seconds[1:]) / self.seconds[0]
        for engine in engines:
            engine.close()

    def cells(self) -> str:
        times = [f"{each * 1e3:.{2 if each < 0.01 else 1}f}" for each in self.seconds]
        peaks = f"{self.ours.peak_bytes >> 20} / {self.onnxruntime.peak_bytes >> 20}"
        return " | ".join([*[*times, "refused"][:3], f"{self.speed_up:.2f}", peaks])


def print_summary(speed_ups: list[float]) -> None:
    print(f"\ngeometric mean {statistics.geometric_mean(speed_ups):.2f}, least {min(speed_ups):.2f}")


def compare(path: Path, batch: int, peak: float, options: argparse.Namespace) -> float:
    feeds = feeds_for(inputs_of(path), batch, PHONEMES if path.name.startswith(("piper", "kokoro")) else TEXT_LENGTH)
    race = Race(Setup(path, options.threads, options.precision, options.weights), feeds, options.rounds)
    ours, peer = race.ours, race.onnxruntime
    print(
        f"| {path.stem} | {batch} | {race.cells()} | {multiply_adds(path, feeds) / race.seconds[0] / peak:.0%} "
        f"| {ours.first_seconds:.2f} / {peer.first_seconds:.2f} | {ours.error_against(peer):.0e} |",
        flush=True,
    )
    return race.speed_up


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
    parser.add_argument("--weights", help="for ndgraph alone")
    parser.add_argument(
        "--changing-lengths", type=int, nargs="?", const=199, metavar="CALLS", help="feed a new length on each call"
    )
    options = parser.parse_args()
    print(f"{cpu_name()}, {options.threads} threads\n")
    if options.changing_lengths:
        for path in options.models:
            compare_changing_lengths(path, options)
        return
    peak = peak_rate(options.threads)
    print(f"The peak rate is {peak / 1e9:.0f} billion multiply-adds a second.\n")
    print(f"| model | batch | {Race.HEADINGS} | of peak rate | first result, s | error |\n" + "|---" * 10 + "|")
    print_summary([compare(path, batch, peak, options) for path in options.models for batch in options.batches])


if __name__ == "__main__":
    main()
