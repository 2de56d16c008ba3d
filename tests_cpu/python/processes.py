"""Programs that could hang or end their process, and so get one of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def run_alone(*parts, **environment):
    """Gives what the program printed. It must end well, with nothing on its standard error."""
    program = "\n".join(textwrap.dedent(part) for part in parts)
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    finished = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program],
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert (finished.returncode, finished.stderr) == (0, "")
    return finished.stdout
