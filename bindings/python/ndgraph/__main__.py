"""Starts the ndgraph program, which lies in this package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores this signal, and the program would inherit that: `ndgraph ops | head` should end quietly.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("ndgraph"), ["ndgraph", *sys.argv[1:]])


if __name__ == "__main__":
    main()
