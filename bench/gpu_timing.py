"""Times calls on a GPU, each with its wait, in turns."""

import statistics
import time
from collections.abc import Sequence
from typing import Any

import torch

from loops import Work, print_row

WARMING_CALLS = 5


def milliseconds_in_turns(contenders: Sequence[Work], rounds: int = 5, calls: int = 20) -> list[float]:
    """The median of each one's calls."""
    for work in contenders:
        for _ in range(WARMING_CALLS):
            work()
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for work, own in zip(contenders, times, strict=True):
            torch.cuda.synchronize()
            for _ in range(calls):
                start = time.perf_counter()
                work()
                torch.cuda.synchronize()
                own.append((time.perf_counter() - start) * 1e3)
    return [statistics.median(each) for each in times]


def relative_error(actual: Any, expected: Any) -> float:
    actual, expected = (torch.from_dlpack(each).cpu().double() for each in (actual, expected))
    return float((actual - expected).norm() / expected.norm())


def print_header(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))
