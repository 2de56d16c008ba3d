"""Draws the progress bar of a fit."""

import sys
import time

WIDTH = 30
SECONDS_BETWEEN_DRAWINGS = 0.1


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class ProgressBar:
    """The bar is one line of standard error. It is redrawn in place if someone is watching, and else written once."""

    def __init__(self, title: str, total: int | None) -> None:
        self._title = title
        self._total = total
        self._redraws = is_watched()
        self._next_drawing = 0.0
        self._line = title

    def show(self, done: int, loss: float) -> None:
        count = (
            f"[{'#' * (WIDTH * done // self._total):.<{WIDTH}}] {done}/{self._total}" if self._total else f"step {done}"
        )
        self._line = f"{self._title} {count}, loss {loss:<11.6g}"
        if self._redraws and time.monotonic() >= self._next_drawing:
            self._next_drawing = time.monotonic() + SECONDS_BETWEEN_DRAWINGS
            print(self._line, end="\r", file=sys.stderr, flush=True)

    def close(self) -> None:
        print(self._line, file=sys.stderr, flush=True)
