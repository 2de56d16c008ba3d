"""Starts the ndgraph program, which lies in this package."""

import os
import signal
import subprocess
import sys
from pathlib import Path


def main() -> None:
    if sys.platform == "win32":
        # Windows has no exec. Ctrl-C reaches the program too, and is for it to handle.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call([Path(__file__).with_name("ndgraph.exe"), *sys.argv[1:]]))
    # Python ignores this signal, and the program would inherit that: `ndgraph ops | head` should end quietly.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = str(Path(__file__).with_name("ndgraph"))
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
