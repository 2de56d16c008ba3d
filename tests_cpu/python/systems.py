"""Marks for the tests that need what only some systems have."""

import os
import platform
import sys

import pytest

IS_WINDOWS = sys.platform == "win32"
IS_LINUX = sys.platform == "linux"
IS_EMULATED = "NDGRAPH_TEST_EMULATED" in os.environ
IS_X86 = platform.machine() in ("x86_64", "AMD64")
HAS_ONEDNN = IS_LINUX and IS_X86

needs_posix = pytest.mark.skipif(IS_WINDOWS, reason="Windows has no fork, and other signals, terminals and permissions")
needs_linux = pytest.mark.skipif(not IS_LINUX, reason="it uses what only Linux has")
needs_windows = pytest.mark.skipif(not IS_WINDOWS, reason="it is about Windows")
needs_real_linux = pytest.mark.skipif(
    not IS_LINUX or IS_EMULATED, reason="it measures or limits a process, which needs Linux with no emulator"
)
needs_links = pytest.mark.skipif(IS_WINDOWS and IS_EMULATED, reason="Wine cannot make symbolic links")
