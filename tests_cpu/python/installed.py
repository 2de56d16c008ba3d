"""The installed package, and the machine's own tools, as a user has them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import ndgraph
from systems import IS_EMULATED

ROOT = Path(__file__).parents[2]
PACKAGE = Path(ndgraph.__file__).parent
PREFIX = Path(os.environ.get("NDGRAPH_TEST_PREFIX", PACKAGE))
EXAMPLES = ROOT / "examples"
MOONS = EXAMPLES / "moons.fb"


def system_tool(name):
    if IS_EMULATED:
        pytest.skip("this machine's tools are for another platform")
    return shutil.which(name, path=os.defpath) or pytest.skip(f"the machine has no {name}")


def output_of(*command, cwd=None, **environment):
    """With none of the build's environment."""
    systems = {name: value for name, value in os.environ.items() if name.startswith(("QEMU", "SYSTEMROOT", "TEMP"))}
    plain = {"PATH": os.defpath, "HOME": str(Path.home()), **systems, **environment}
    result = subprocess.run(command, cwd=cwd, env=plain, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_flags():
    found = output_of(
        system_tool("pkg-config"), "--cflags", "--libs", "ndgraph", PKG_CONFIG_PATH=PREFIX / "lib/pkgconfig"
    )
    return found.split()
