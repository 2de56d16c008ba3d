"""The cross build under test, which `tools/dev.py test --platform` names."""

import os
import subprocess

import builds
import packages
import platforms
import toolchain

TARGET = platforms.BY_NAME[os.environ["NDGRAPH_TEST_PLATFORM"]]
BUILD = builds.folder(TARGET)
PACKAGE = builds.site(TARGET) / "ndgraph"


def llvm(tool, *arguments):
    program = packages.from_conda(toolchain.BINARY_TOOLS) / "bin" / f"llvm-{tool}"
    return subprocess.check_output([program, *arguments], text=True)
