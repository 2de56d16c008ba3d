"""Quantised models against ONNX Runtime and OpenVINO on the CPU: speed, peak memory, and the error against float32.

convert_models.py makes the files. Each is named as its float32 original is, with an ending for its form.
"""

import argparse
import os
from pathlib import Path

from engines import Engine, Setup, cpu_name, inputs_of
from models import TEXT_LENGTH, Race, feeds_for, print_summary


def original_of(path: Path, folder: Path) -> Path:
    candidates = [each for each in folder.glob("*.onnx") if path.stem.startswith(f"{each.stem}-")]
    return max(candidates, key=lambda each: len(each.stem))


def compare(path: Path, batch: int, options: argparse.Namespace) -> float:
    feeds = feeds_for(inputs_of(path), batch, TEXT_LENGTH)
    exact = Engine("onnxruntime", Setup(original_of(path, options.originals), options.threads), feeds)
    exact.close()
    race = Race(Setup(path, options.threads, allows_int8=path.stem.endswith("level4")), feeds, options.rounds)
    errors = " / ".join(f"{engine.error_against(exact):.3g}" for engine in (race.ours, race.onnxruntime))
    print(f"| {path.stem} | {batch} | {race.cells()} | {errors} |", flush=True)
    return race.speed_up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("originals", type=Path, help="the folder of float32 models")
    parser.add_argument("models", type=Path, nargs="+", help="ONNX files")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"{cpu_name()}, {options.threads} threads\n")
    print(f"| model | batch | {Race.HEADINGS} | error |\n" + "|---" * 8 + "|")
    print_summary([compare(path, batch, options) for path in options.models for batch in options.batches])


if __name__ == "__main__":
    main()
